//! Column types from the texts of a file, with nothing lost.
//!
//! [`Evidence`] gathers what a column's values look like, in any order and on any thread. It decides
//! on a [`Reading`]: a type that holds them all, and their [`Spelling`]. A [`ColumnReader`] then
//! builds the column.

mod bytes;
mod dates;
mod decide;
mod evidence;
mod numbers;
mod outgrow;
mod reader;
mod spelling;

pub use self::decide::{Habits, Reading};
pub use self::evidence::Evidence;
pub use self::outgrow::{RELOAD, WIDEN, Widening, ZONE, code_remedy};
pub use self::reader::ColumnReader;
pub use self::spelling::Spelling;
