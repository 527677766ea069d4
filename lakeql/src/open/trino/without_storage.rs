//! Strategies for a Trino source whose storage is not at hand.

use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::adapter::scratch::Role;
use lakeql_core::{
    Chore, DataSource, Error, Maintenance, Plan, Receipt, Result, TableId, TableManager, WriteRequest, WriteStrategy,
};
use lakeql_storage::{Storage, StorageOptions};
use lakeql_trino::Trino;

use crate::config::WriteConfig;

/// Writes by INSERT, and still removes the files of a table that was written through storage.
pub(super) struct FindsFiles {
    pub trino: Arc<Trino>,
    pub write: WriteConfig,
    pub options: StorageOptions,
}

impl FindsFiles {
    fn inserts(&self) -> Arc<dyn WriteStrategy> {
        self.write.clone().through_inserts(self.trino.clone())
    }

    /// A table's location gives its base away if lakeql chose it. Without credentials for that
    /// base, the insert strategy does the rest and says that it left the files.
    async fn keeper_of(&self, table: &TableId) -> Result<Arc<dyn WriteStrategy>> {
        let own_folder = format!("/{}/", self.trino.folder(table)?);
        let files = self.trino.describe(table).await?.and_then(|table| table.external);
        // A local path is the server's, and may be something else on this machine.
        let files = files.filter(|files| !files.location.starts_with("file:"));
        let base = files.as_ref().and_then(|files| files.location.rsplit_once(&own_folder));
        let base = base.filter(|(_, name)| Role::of(name.trim_end_matches('/')) == Some(Role::DATA));
        Ok(match base.and_then(|(base, _)| Storage::open(base, &self.options).ok()) {
            Some(storage) => self.write.clone().through_storage(self.trino.clone(), storage),
            None => self.inserts(),
        })
    }
}

#[async_trait]
impl WriteStrategy for FindsFiles {
    async fn plan(&self, request: WriteRequest) -> Result<Plan> {
        self.inserts().plan(request).await
    }

    async fn write(&self, request: WriteRequest) -> Result<Receipt> {
        self.inserts().write(request).await
    }

    async fn recover(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
        self.keeper_of(table).await?.recover(table, options).await
    }

    async fn drop_table(&self, table: &TableId) -> Result<Vec<Chore>> {
        self.keeper_of(table).await?.drop_table(table).await
    }
}

/// Fails every write, so that someone who only runs SQL on the source needs no keys to its storage.
pub(super) struct NoCredentials(pub Error);

#[async_trait]
impl WriteStrategy for NoCredentials {
    async fn plan(&self, _: WriteRequest) -> Result<Plan> {
        Err(self.0.clone())
    }

    async fn write(&self, _: WriteRequest) -> Result<Receipt> {
        Err(self.0.clone())
    }

    async fn recover(&self, _: &TableId, _: Maintenance) -> Result<Vec<Chore>> {
        Err(self.0.clone())
    }

    async fn drop_table(&self, _: &TableId) -> Result<Vec<Chore>> {
        Err(self.0.clone())
    }
}
