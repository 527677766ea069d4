//! The names, column types and errors of lakeql, and the exact reading of text, JSON and Arrow into those types.
//!
//! It lies below `lakeql-core`, which re-exports what adapters and pipelines need of it.

mod anchor;
mod declared;
mod error;
// The hidden modules serve `lakeql-core` and `lakeql-input` alone.
#[doc(hidden)]
pub mod cast;
pub mod cursor;
#[doc(hidden)]
pub mod infer;
#[doc(hidden)]
pub mod json;
mod name;
#[doc(hidden)]
pub mod rows;
pub mod text;
mod types;
mod widening;

pub use crate::anchor::Anchor;
pub use crate::error::{Condition, Error, ErrorKind, Outcome, Result};
pub use crate::name::{Ident, LoadId, SchemaId, TableId, TableName, split_name};
pub use crate::types::{Column, ColumnType, MAX_COLUMNS, MAX_NESTING};
