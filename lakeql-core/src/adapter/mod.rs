//! For authors of adapters: what an engine, a storage and a file format implement.
//!
//! [`DataSource`] is the read half. Its [`writer`](DataSource::writer) gives the write half: the operations of
//! [`Writes`], and one more trait for each further thing that a catalog can do.

mod capabilities;
mod commit;
mod data_file;
mod evolution;
mod file_pages;
mod layout;
mod packer;
mod serializer;
mod source;
mod statement;
mod storage;
mod table_manager;
mod writer;

pub use lakeql_types::Anchor;
pub use lakeql_types::cursor::{Filter, Floor, LITERAL};

pub use self::capabilities::{Capabilities, Digits, FileSupport, Partitioning, Replace, TypeSupport};
pub use self::commit::{Change, Commit, Effect, KeySync, LoadMark, PartitionSlice, WhenMatched, survives_restores};
pub use self::data_file::{ColumnStatistics, DataFile, FileStatistics, partition_text};
pub use self::evolution::{Alteration, Evolution};
pub use self::file_pages::{FilePages, PAGE_PROPERTY_PREFIX};
pub use self::layout::{array_bytes, batch_bytes, expand, expanded_type};
pub use self::packer::{Packer, Payload, PayloadBody};
pub use self::serializer::{FileFormat, Serialized, Serializer};
pub use self::source::{DataSource, SqlOutput};
pub(crate) use self::statement::staged_columns;
pub use self::statement::{KeyCheck, Origin, Pick, ROW_NUMBER, Rows, Statement, View};
pub use self::storage::{Listing, StorageKey, StorageOps, StoredObject, Upload};
pub use self::table_manager::{ExternalTable, TableManager};
pub use self::writer::{AddsColumns, LoadIds, Merges, Renames, Restores, Ticket, Tickets, Views, Writer, Writes};
pub use crate::model::scratch;
pub use crate::model::task::{Batches, blocking};

/// `mockall` mocks of the traits.
#[cfg(any(test, feature = "mock"))]
pub(crate) mod mock {
    pub use super::serializer::MockSerializer;
    pub use super::source::MockDataSource;
    pub use super::storage::{MockStorageOps, MockUpload};
    pub use super::table_manager::MockTableManager;
    pub use super::writer::{
        MockAddsColumns, MockLoadIds, MockMerges, MockRenames, MockRestores, MockTickets, MockViews, MockWrites,
    };
}
