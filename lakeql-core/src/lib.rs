//! Records, traits and write strategies of lakeql, with no engine in them.
//!
//! Pipelines use the `lakeql` crate, which re-exports this one. Authors of adapters also need [`adapter`],
//! and authors of write strategies, [`strategy`].

// In the order of their layers: each imports only those above it. The names at the root are the model's.
mod model;

pub mod adapter;

mod conform;

mod files;

mod driver;

mod recovery;

pub mod strategy;

mod cursor;
mod lake;
mod write;

pub use arrow;
pub use tokio_util::sync::CancellationToken;

pub use crate::adapter::{DataSource, Serializer, SqlOutput, StorageOps, TableManager};
pub use crate::driver::WriteStrategy;
pub use crate::lake::Lake;
pub use crate::model::{
    AsOf, Chore, Column, ColumnChange, ColumnPlan, ColumnType, Component, Condition, Error, ErrorKind, Expected,
    ExternalFiles, FileSet, Guarantee, Ident, Input, InputFile, LOADED_AT, LoadId, LoadStrategy, MAX_COLUMNS,
    MAX_NESTING, Maintenance, Missing, OpenRecords, Outcome, PartitionField, PartitionSpec, Phase, Plan, Progress,
    Properties, PropertyValue, Receipt, Records, Restored, Result, SchemaId, SchemaMode, Step, TableDefinition,
    TableEntry, TableId, TableInfo, TableKind, TableName, TablePlan, Transform, VALID_FROM, VALID_TO, Version,
    WriteOptions, WriteRequest, split_name, text,
};
pub use crate::strategy::external_storage::{ExternalStorage, Publish};
pub use crate::strategy::insert_into::InsertInto;
pub use crate::write::Write;

/// `mockall` mocks of the traits, for unit tests of pipelines, adapters and strategies.
#[cfg(any(test, feature = "mock"))]
pub mod mock {
    pub use crate::adapter::mock::*;
    pub use crate::driver::MockWriteStrategy;
}
