//! Tables, records, requests and receipts. It imports nothing else of this crate.

mod chore;
pub(crate) mod file_record;
pub(crate) mod partition;
mod progress;
mod records;
mod report;
mod request;
pub mod scratch;
mod table;
pub(crate) mod task;

pub use lakeql_types::{
    Column, ColumnType, Condition, Error, ErrorKind, Ident, LoadId, MAX_COLUMNS, MAX_NESTING, Outcome, Result,
    SchemaId, TableId, TableName, split_name, text,
};

pub use self::chore::{Chore, Maintenance};
pub use self::partition::{Component, LOADED_AT, PartitionField, PartitionSpec, Transform};
pub use self::progress::{Phase, Progress};
pub use self::records::{Expected, FileSet, Input, InputFile, OpenRecords, Records};
pub use self::report::{ColumnChange, ColumnPlan, Guarantee, Plan, Receipt, Step, TablePlan};
pub use self::request::{LoadStrategy, Missing, SchemaMode, VALID_FROM, VALID_TO, WriteOptions, WriteRequest};
pub use self::table::{
    AsOf, ExternalFiles, Properties, PropertyValue, Restored, TableDefinition, TableEntry, TableInfo, TableKind,
    Version,
};
