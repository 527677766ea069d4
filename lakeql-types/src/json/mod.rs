//! Nested rows as columns, for JSON files, JSON values and serde structs alike.
//!
//! Rows go on a [`Tape`]. A [`Shape`] gathers what they look like and decides on a [`Layout`],
//! which turns tapes into batches.

mod build;
mod layout;
mod parse;
mod serialize;
mod shape;
mod tape;

pub use self::build::BadRow;
pub use self::layout::Layout;
pub use self::parse::Malformed;
pub(crate) use self::serialize::hint;
pub use self::shape::Shape;
pub(crate) use self::tape::Declared;
pub use self::tape::Tape;
