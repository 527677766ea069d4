//! DDL for tables over folders of files.

use async_trait::async_trait;

use super::{FileFormat, StorageKey};
use crate::{Column, Result, TableDefinition, TableId};

/// A table over a folder of files.
#[derive(Debug, Clone, PartialEq)]
pub struct ExternalTable {
    /// Its name.
    pub id: TableId,
    /// Its columns, with the types in which the files hold them, and its partitioning.
    pub definition: TableDefinition,
    /// The folder.
    pub folder: StorageKey,
    /// The folder's URL.
    pub location: String,
    /// The files' format.
    pub format: FileFormat,
    /// Whether users read this table itself, so that it must declare the types as they are.
    /// If not, it may declare carrier types, which a view or a commit restores.
    pub direct: bool,
}

/// Declares external tables for [`ExternalStorage`](crate::ExternalStorage).
/// They are dropped like any table, by [`Writes::drop_table`](super::Writes::drop_table).
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait TableManager: Send + Sync {
    /// The folder for a table's files. No other table's folder is the same, inside it or around it.
    fn folder(&self, table: &TableId) -> Result<StorageKey>;

    /// The names under which staged files hold these columns. Only names may differ, at any depth.
    fn staging_names(&self, columns: &[Column]) -> Vec<Column> {
        columns.to_vec()
    }

    /// Creates the table, or fails with [`Condition::AlreadyExists`](crate::Condition::AlreadyExists).
    async fn create(&self, table: &ExternalTable) -> Result<()>;

    /// Makes every partition folder of an external table known to the engine.
    async fn register_partitions(&self, table: &TableId) -> Result<()>;

    /// The SQL that [`create`](Self::create) would send, for plans.
    async fn explain_create(&self, _table: &ExternalTable) -> Result<Option<String>> {
        Ok(None)
    }
}
