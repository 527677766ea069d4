//! The record of loaded files as table properties, which no expiry of snapshots or removal of orphans takes away.

use std::sync::Arc;

use async_trait::async_trait;
use backon::Retryable;
use iceberg::{TableRequirement, TableUpdate};
use lakeql_core::adapter::{FilePages, PAGE_PROPERTY_PREFIX};
use lakeql_core::{Error, ErrorKind, Result, TableId};

use super::load_ids::{is_passing, short_delays};
use crate::Catalog;
use crate::catalog::if_readable;

pub(crate) struct PagesInProperties {
    pub catalog: Arc<dyn Catalog>,
    /// It serves for a table whose metadata only the engine can read.
    pub engine: Option<Arc<dyn FilePages>>,
}

#[async_trait]
impl FilePages for PagesInProperties {
    async fn pages(&self, table: &TableId) -> Result<Vec<(String, String)>> {
        let table = match (self.catalog.load(table).await, &self.engine) {
            (Err(error), Some(engine)) if error.kind() == ErrorKind::Unsupported => return engine.pages(table).await,
            (table, _) => table?,
        };
        let properties = table.iter().flat_map(|table| table.metadata.properties());
        Ok(properties
            .filter_map(|(key, text)| Some((key.strip_prefix(PAGE_PROPERTY_PREFIX)?.into(), text.clone())))
            .collect())
    }

    async fn put_pages(&self, id: &TableId, pages: &[(String, String)], removed: &[String]) -> Result<bool> {
        let key = |name: &String| format!("{PAGE_PROPERTY_PREFIX}{name}");
        let updates = pages.iter().map(|(name, text)| (key(name), text.clone())).collect();
        let removal = (!removed.is_empty())
            .then(|| TableUpdate::RemoveProperties { removals: removed.iter().map(key).collect() });
        let updates = Vec::from_iter([TableUpdate::SetProperties { updates }].into_iter().chain(removal));
        let attempt = || async {
            let Some(table) = if_readable(self.catalog.load(id).await)? else { return Ok(false) };
            self.catalog.commit(id, &[TableRequirement::UuidMatch { uuid: table.metadata.uuid() }], &updates).await?;
            Ok::<_, Error>(true)
        };
        attempt.retry(short_delays()).when(is_passing).await
    }
}
