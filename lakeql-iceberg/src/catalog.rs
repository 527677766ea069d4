//! What the strategy needs of an Iceberg catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use lakeql_core::adapter::StorageKey;
use lakeql_core::{ErrorKind, Result, SchemaId, StorageOps, TableId};
use secrecy::SecretString;

/// An Iceberg catalog. A schema is a namespace of one level, and the catalog part of a name is not used.
/// Names are sent in lower case, as Trino sends them.
///
/// Calls that only read are retried, and their errors are [`Outcome::Unchanged`]. A call that changes something is
/// sent again only when it provably had no effect. Its error is `Unchanged` if it was never sent or the catalog
/// refused it, and otherwise [`Outcome::Unknown`]: it may have landed, or may yet.
///
/// [`Outcome::Unchanged`]: lakeql_core::Outcome::Unchanged
/// [`Outcome::Unknown`]: lakeql_core::Outcome::Unknown
#[async_trait]
pub trait Catalog: Send + Sync {
    /// Where the catalog is, for plans and messages. It holds no secret.
    fn location(&self) -> String;

    /// A table as it is now, with all its snapshots. `None` if it or its namespace is missing.
    async fn load(&self, table: &TableId) -> Result<Option<LoadedTable>>;

    /// The names in a namespace. `None` if it is missing.
    async fn list(&self, namespace: &SchemaId) -> Result<Option<Names>>;

    /// Creates a namespace. One that exists is [`Condition::AlreadyExists`](lakeql_core::Condition::AlreadyExists).
    async fn create_namespace(&self, namespace: &SchemaId) -> Result<()>;

    /// Creates an empty table. The catalog assigns the field ids anew, so take them from the result.
    ///
    /// A name in use is [`Condition::AlreadyExists`](lakeql_core::Condition::AlreadyExists), and a missing
    /// namespace [`Condition::NotFound`](lakeql_core::Condition::NotFound).
    async fn create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable>;

    /// As [`create`](Self::create), but only prepares the metadata and the location, so every error is unchanged.
    /// The table exists once a commit that requires [`TableRequirement::NotExist`] has spelled all of it out.
    ///
    /// A catalog that cannot stage gives [`ErrorKind::Unsupported`](lakeql_core::ErrorKind::Unsupported).
    async fn stage_create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable>;

    /// Applies all the updates if all the requirements hold, or else none.
    ///
    /// A requirement that fails, or a lost race, is [`ErrorKind::Conflict`](lakeql_core::ErrorKind::Conflict) and
    /// unchanged. It also has [`Condition::AlreadyExists`](lakeql_core::Condition::AlreadyExists) if the table was
    /// required not to exist. A missing table is [`Condition::NotFound`](lakeql_core::Condition::NotFound).
    /// After a server's failure or a lost reply the outcome is unknown, and the commit is not sent again.
    async fn commit(&self, table: &TableId, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<()>;

    /// Drops a table, and with `purge` asks the catalog to delete its files, which some refuse or put off.
    /// A missing table is [`Condition::NotFound`](lakeql_core::Condition::NotFound).
    async fn drop_table(&self, table: &TableId, purge: bool) -> Result<()>;

    /// The storage that holds a URL of this table, such as its location or a manifest's path, and the URL's key there.
    ///
    /// The storage's base is the bucket or a local folder, and its [`url`](StorageOps::url) spells keys as `url` is
    /// spelled, or with `file:///` if local. It renews its own credentials. This sends nothing, and is cheap to repeat.
    fn storage(&self, table: &LoadedTable, url: &str) -> Result<(Arc<dyn StorageOps>, StorageKey)>;
}

/// Takes a table whose metadata cannot be read for a missing one.
pub(crate) fn if_readable(loaded: Result<Option<LoadedTable>>) -> Result<Option<LoadedTable>> {
    loaded.or_else(|error| if error.kind() == ErrorKind::Unsupported { Ok(None) } else { Err(error) })
}

/// A table as a catalog gave it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LoadedTable {
    /// Its name.
    pub id: TableId,
    /// Its metadata.
    pub metadata: Arc<TableMetadata>,
    /// The URL of the metadata's file. A staged table has none.
    pub metadata_location: Option<String>,
    /// What the catalog said of its storage, for [`Catalog::storage`].
    pub access: Vec<StorageAccess>,
}

impl LoadedTable {
    /// A table with no file of metadata and no settings for storage.
    pub fn new(id: TableId, metadata: TableMetadata) -> Self {
        Self { id, metadata: Arc::new(metadata), metadata_location: None, access: Vec::new() }
    }
}

/// Settings and credentials for the URLs that start with a prefix. Those of a longer prefix win.
#[derive(Debug, Clone)]
pub struct StorageAccess {
    /// The start of the URLs; empty for all.
    pub prefix: String,
    /// Iceberg's properties, such as `s3.access-key-id`.
    pub config: BTreeMap<String, SecretString>,
}

/// What a namespace holds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Names {
    /// Its tables.
    pub tables: Vec<String>,
    /// Its views; none in a catalog that has no views.
    pub views: Vec<String>,
}
