//! The adapter and its read half, each method handed to the module that does the work.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::adapter::{
    Capabilities, Digits, Evolution, FileSupport, Filter, Partitioning, Replace, StorageKey, TypeSupport, Writer,
};
use lakeql_core::{
    AsOf, DataSource, Ident, Records, Result, SchemaId, SqlOutput, StorageOps, TableEntry, TableId, TableInfo,
    TableKind, TableName, Version,
};
use lakeql_storage::{Storage, StorageOptions};

use crate::engine::{Session, quoted};
use crate::log::Log;
use crate::write::Staging;
use crate::{catalog, sql};

pub(crate) const TYPES: TypeSupport = TypeSupport {
    small_integers: true,
    uuid: false,
    time: None,
    timestamp: Digits::Exactly(6),
    zoned_timestamp: Some(Digits::Exactly(6)),
    nested: true,
};

/// Delta tables below one folder or object-store URL. Clones share their staged rows.
#[derive(Clone)]
pub struct DeltaLake {
    pub(crate) storage: Storage,
    pub(crate) staging: Arc<Staging>,
}

impl DeltaLake {
    /// Opens a folder, or a URL that [`Storage::open`] takes. It reads and creates nothing.
    pub fn open(url_or_folder: &str, options: &StorageOptions) -> Result<Self> {
        Ok(Self { storage: Storage::open(url_or_folder, options)?, staging: Arc::default() })
    }

    /// The lake's storage, for [`ExternalStorage`](lakeql_core::ExternalStorage).
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub(crate) fn log(&self, table: &TableId) -> Result<Log> {
        Log::open(&self.storage, table)
    }
}

#[async_trait]
impl DataSource for DeltaLake {
    fn location(&self) -> String {
        match self.storage.local_folder() {
            Some(folder) => folder.display().to_string(),
            None => self.storage.url(&StorageKey::default()),
        }
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        catalog::resolve(name)
    }

    async fn query(&self, sql: &str) -> Result<Records> {
        sql::query(self, sql).await
    }

    async fn catalogs(&self) -> Result<Vec<Ident>> {
        Ok(Vec::new())
    }

    async fn schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>> {
        catalog::refuse_catalog(catalog.as_ref())?;
        catalog::schemas(&self.storage).await
    }

    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        let prefix = Ident::new(prefix).to_lowercase();
        let wanted = |name: &Ident| name.to_lowercase().as_str().starts_with(prefix.as_str());
        let mut names = catalog::tables(&self.storage, schema, &wanted).await?;
        names.extend(self.staging.names_in(schema).into_iter().filter(wanted));
        Ok(names.into_iter().map(|name| TableEntry { name, kind: TableKind::Table }).collect())
    }

    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>> {
        Ok(self.log(table)?.latest().await?.map(|table| table.info()))
    }

    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        let log = self.log(table)?;
        let table = match as_of {
            Some(point) => log.as_of(point).await?,
            None => log.existing().await?,
        };
        Session::new(&self.storage).read(&table, None).await
    }

    async fn history(&self, table: &TableId) -> Result<Vec<Version>> {
        self.log(table)?.history().await
    }

    fn filter(&self, sql: &str, filter: &Filter) -> Result<String> {
        sql::filtered(sql, filter)
    }

    async fn greatest(&self, table: &TableId, column: &Ident) -> Result<Records> {
        self.query(&format!("SELECT max({}) FROM {}", quoted(column), full_name(table))).await
    }

    async fn read_filtered(&self, table: &TableId, filter: &Filter) -> Result<Records> {
        self.query(&self.filter(&format!("SELECT * FROM {}", full_name(table)), filter)?).await
    }

    async fn run_sql(&self, sql: &str) -> Result<SqlOutput> {
        sql::run(self, sql).await
    }

    async fn writer(&self, schema: &SchemaId) -> Result<Writer> {
        catalog::refuse_catalog(schema.catalog.as_ref())?;
        let capabilities = Capabilities {
            types: TYPES,
            replace: Replace::RowsAndSchema,
            atomic_append: true,
            compares_text_exactly: true,
            partitioning: Partitioning::Columns,
            files: FileSupport::Commits,
            // Delta's type widening is a feature that most readers lack.
            evolution: Evolution {
                comments: true,
                fields: true,
                within_collections: true,
                in_commits: true,
                exact_rewrites: true,
                ..Evolution::default()
            },
            keeps_missing: true,
            syncs: true,
            ..Capabilities::basic("embedded Delta")
        };
        let lake = Arc::new(self.clone());
        let mut writer = Writer::new(capabilities, lake.clone());
        writer.merges = Some(lake.clone());
        writer.columns = Some(lake.clone());
        writer.file_pages = Some(lake.clone());
        writer.restores = Some(lake.clone());
        writer.load_ids = Some(lake);
        Ok(writer)
    }
}

fn full_name(table: &TableId) -> String {
    format!("{}.{}", quoted(&table.schema.name), quoted(&table.name))
}

impl fmt::Debug for DeltaLake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeltaLake").field(&self.location()).finish()
    }
}
