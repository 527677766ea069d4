//! What a strategy is made of, and the settings that both strategies share.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::{DataSource, Ident, Properties, Publish, Result, Serializer, StorageKey, StorageOps, TableManager};

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub source: Arc<dyn DataSource>,
    pub staging: Staging,
    pub settings: Settings,
}

#[derive(Clone)]
pub(crate) enum Staging {
    Files(Store),
    Statements,
}

#[derive(Clone)]
pub(crate) struct Store {
    pub storage: Arc<dyn StorageOps>,
    pub serializer: Arc<dyn Serializer>,
    pub tables: Arc<dyn TableManager>,
}

impl Store {
    pub fn base_url(&self) -> String {
        self.storage.url(&StorageKey::default())
    }

    /// Writes an empty object, or renews its time.
    pub async fn touch(&self, key: &StorageKey) -> Result<()> {
        self.storage.upload(key).await?.finish().await
    }

    /// Deletes the objects below a folder that pass `test`.
    pub async fn delete_below(&self, folder: &StorageKey, test: impl Fn(&StorageKey) -> bool) -> Result<()> {
        let objects = self.storage.list(folder).await?;
        let keys: Vec<_> = objects.into_iter().map(|object| object.key).filter(test).collect();
        if keys.is_empty() { Ok(()) } else { self.storage.delete(&keys).await }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub staging_catalog: Option<Ident>,
    pub staging_schema: Option<Ident>,
    pub table_properties: Properties,
    pub publish: Option<Publish>,
    pub grace_period: Duration,
    pub lease: Duration,
    pub batch_size: Option<usize>,
    pub concurrency: usize,
    pub clock: fn() -> DateTime<Utc>,
}

impl Pipeline {
    pub fn new(source: Arc<dyn DataSource>, staging: Staging) -> Self {
        let settings = Settings {
            staging_catalog: None,
            staging_schema: None,
            table_properties: Properties::new(),
            publish: None,
            grace_period: Duration::from_secs(3600),
            lease: Duration::from_secs(30),
            batch_size: None,
            concurrency: 4,
            clock: Utc::now,
        };
        Self { source, staging, settings }
    }
}

/// Gives a strategy, which is a pipeline with one way of staging, its trait and shared settings.
macro_rules! strategy {
    ($name:ident) => {
        impl $name {
            /// The catalog that holds staging tables. Unset, it is the target's.
            #[must_use]
            pub fn staging_catalog(mut self, catalog: impl Into<crate::Ident>) -> Self {
                self.pipeline.settings.staging_catalog = Some(catalog.into());
                self
            }

            /// The schema that holds staging tables. Unset, it has the name of the target's.
            #[must_use]
            pub fn staging_schema(mut self, schema: impl Into<crate::Ident>) -> Self {
                self.pipeline.settings.staging_schema = Some(schema.into());
                self
            }

            /// Properties for every table that a write creates. A write's own come on top.
            #[must_use]
            pub fn table_properties(mut self, properties: crate::Properties) -> Self {
                self.pipeline.settings.table_properties = properties;
                self
            }

            /// How long a writer that holds a table's claim may be silent before another takes
            /// over. The default is 30 seconds; all writers of a table should agree on it.
            #[must_use]
            pub fn lease(mut self, lease: std::time::Duration) -> Self {
                self.pipeline.settings.lease = lease;
                self
            }

            #[cfg(feature = "conformance")]
            pub(crate) fn clock(mut self, clock: fn() -> chrono::DateTime<chrono::Utc>) -> Self {
                self.pipeline.settings.clock = clock;
                self
            }
        }

        #[async_trait::async_trait]
        impl crate::WriteStrategy for $name {
            async fn plan(&self, request: crate::WriteRequest) -> crate::Result<crate::Plan> {
                crate::pipeline::plan(self.pipeline.clone().into(), request).await
            }

            async fn write(&self, request: crate::WriteRequest) -> crate::Result<crate::Receipt> {
                crate::pipeline::write(self.pipeline.clone().into(), request).await
            }

            async fn recover(&self, table: &crate::TableId, options: crate::Maintenance) -> crate::Result<Vec<String>> {
                crate::clean_up::recover(self.pipeline.clone().into(), table, options).await
            }

            async fn drop_table(&self, table: &crate::TableId) -> crate::Result<Vec<String>> {
                crate::clean_up::drop_table(self.pipeline.clone().into(), table).await
            }
        }
    };
}
pub(crate) use strategy;
