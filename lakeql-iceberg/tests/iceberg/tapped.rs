//! The real catalog, with something that happens just before the first commit.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::BoxFuture;
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use lakeql_core::adapter::StorageKey;
use lakeql_core::{Error, Result, SchemaId, StorageOps, TableId};
use lakeql_iceberg::{Catalog, LoadedTable, Names};

use crate::servers;

pub struct Tapped {
    catalog: Arc<dyn Catalog>,
    before_commit: Mutex<Option<BoxFuture<'static, Result<()>>>>,
    pub stages: bool,
    /// Whether each commit is sent twice, as by a proxy, and the next load is of the table before it.
    pub repeats: bool,
    stale: Mutex<Option<LoadedTable>>,
}

impl Tapped {
    /// If `before_commit` fails, that is the commit's reply, and it is not sent.
    pub fn new(before_commit: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        Self {
            catalog: servers::catalog(),
            before_commit: Mutex::new(Some(Box::pin(before_commit))),
            stages: true,
            repeats: false,
            stale: Mutex::default(),
        }
    }
}

#[async_trait]
impl Catalog for Tapped {
    fn location(&self) -> String {
        self.catalog.location()
    }

    async fn load(&self, table: &TableId) -> Result<Option<LoadedTable>> {
        let stale = self.stale.lock().unwrap().take();
        if stale.is_some() { Ok(stale) } else { self.catalog.load(table).await }
    }

    async fn list(&self, namespace: &SchemaId) -> Result<Option<Names>> {
        self.catalog.list(namespace).await
    }

    async fn create_namespace(&self, namespace: &SchemaId) -> Result<()> {
        self.catalog.create_namespace(namespace).await
    }

    async fn create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable> {
        self.catalog.create(namespace, table).await
    }

    async fn stage_create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable> {
        match self.stages {
            true => self.catalog.stage_create(namespace, table).await,
            false => Err(Error::unsupported("this catalog cannot stage")),
        }
    }

    async fn commit(&self, table: &TableId, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<()> {
        let first = self.before_commit.lock().unwrap().take();
        futures::future::OptionFuture::from(first).await.transpose()?;
        if self.repeats {
            let before = self.catalog.load(table).await?;
            *self.stale.lock().unwrap() = before;
            self.catalog.commit(table, requirements, updates).await?;
        }
        self.catalog.commit(table, requirements, updates).await
    }

    async fn drop_table(&self, table: &TableId, purge: bool) -> Result<()> {
        self.catalog.drop_table(table, purge).await
    }

    fn storage(&self, table: &LoadedTable, url: &str) -> Result<(Arc<dyn StorageOps>, StorageKey)> {
        self.catalog.storage(table, url)
    }
}
