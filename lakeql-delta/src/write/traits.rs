//! The write half of the adapter, each method handed to the module that does the work.

use async_trait::async_trait;
use lakeql_core::adapter::{
    AddsColumns, Alteration, Commit, Effect, ExternalTable, KeyCheck, LoadIds, Merges, Restores, Rows, StorageKey,
    Writes,
};
use lakeql_core::{
    AsOf, Chore, Column, Error, LoadId, Maintenance, Restored, Result, SchemaId, TableId, TableInfo, TableKind,
    TableManager,
};

use super::{keys, staging};
use crate::{DeltaLake, catalog, maintain, sql};

#[async_trait]
impl Writes for DeltaLake {
    async fn create_schema(&self, schema: &SchemaId) -> Result<()> {
        catalog::create_schema(&self.storage, schema).await
    }

    async fn create_staging(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        self.staging.create(table, columns)
    }

    async fn stage(&self, table: &TableId, rows: &Rows) -> Result<Option<u64>> {
        staging::stage(self, table, rows).await.map(Some)
    }

    async fn count(&self, rows: &Rows) -> Result<u64> {
        staging::count(self, rows).await
    }

    async fn commit(&self, commit: &Commit) -> Result<Effect> {
        super::commit(self, commit).await
    }

    async fn drop_table(&self, _kind: TableKind, table: &TableId) -> Result<()> {
        if self.staging.remove(table) { Ok(()) } else { self.log(table)?.drop_table().await }
    }

    async fn put_note(&self, _name: &TableId, _text: &str) -> Result<()> {
        Err(Error::unsupported("the embedded lake keeps no notes, as its log orders writers and holds load ids"))
    }

    async fn read_note(&self, _name: &TableId) -> Result<Option<String>> {
        Ok(None)
    }

    async fn drop_note(&self, _name: &TableId) -> Result<()> {
        Ok(())
    }

    async fn query_columns(&self, sql: &str) -> Result<Option<Vec<Column>>> {
        // A query starts only when its records are polled.
        Column::from_arrow_schema(sql::query(self, sql).await?.schema()).map(Some)
    }

    async fn maintain(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
        maintain::maintain(self, table, options).await
    }
}

#[async_trait]
impl Merges for DeltaLake {
    async fn find_bad_key(&self, check: &KeyCheck) -> Result<Option<Vec<Option<String>>>> {
        keys::find_bad_key(self, check).await
    }
}

#[async_trait]
impl AddsColumns for DeltaLake {
    async fn add_columns(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        self.log(table)?.add_columns(columns).await
    }

    async fn alter(&self, table: &TableInfo, alteration: &Alteration) -> Result<()> {
        self.log(&table.id)?.alter(alteration).await
    }
}

#[async_trait]
impl LoadIds for DeltaLake {
    async fn find(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>> {
        match self.log(table)?.latest().await? {
            Some(table) => table.recorded_load(id).await,
            None => Ok(None),
        }
    }
}

#[async_trait]
impl Restores for DeltaLake {
    async fn restore(&self, table: &TableId, as_of: AsOf) -> Result<Restored> {
        self.log(table)?.restore(as_of).await
    }
}

#[async_trait]
impl TableManager for DeltaLake {
    fn folder(&self, table: &TableId) -> Result<StorageKey> {
        catalog::table_folder(&self.storage, table)
    }

    async fn create(&self, table: &ExternalTable) -> Result<()> {
        self.staging.declare(table)
    }

    async fn register_partitions(&self, _table: &TableId) -> Result<()> {
        // A staged folder is listed whenever it is read.
        Ok(())
    }
}
