//! Load ids as table properties, which outlive the snapshots that brought them.

use std::sync::Arc;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use chrono::Utc;
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use lakeql_core::adapter::{LoadIds, LoadMark};
use lakeql_core::{Error, ErrorKind, LoadId, Result, TableId};

use crate::Catalog;
use crate::catalog::if_readable;

/// How many of a table's latest load ids are remembered.
const REMEMBERED: usize = 2_000;

/// The fingerprint that the table has for a load id.
pub(crate) fn recorded(table: &TableMetadata, id: &LoadId) -> Option<i64> {
    LoadMark::fingerprint_in(table.properties().get(&LoadMark::property(id))?)
}

/// The updates that record a load, and forget the oldest. After the fingerprint stands a number that only rises.
pub(crate) fn record(table: &TableMetadata, mark: &LoadMark) -> Vec<TableUpdate> {
    let order = |value: &str| value.split(' ').nth(1).and_then(|order| order.parse::<i64>().ok()).unwrap_or_default();
    let loads = table.properties().iter().filter(|(name, _)| name.starts_with(LoadMark::PROPERTY_PREFIX));
    let mut loads = Vec::from_iter(loads.map(|(name, value)| (order(value), name)));
    loads.sort_unstable();
    let next = loads.last().map_or(0, |(order, _)| order.saturating_add(1)).max(Utc::now().timestamp());
    let entry = (LoadMark::property(&mark.id), format!("{} {next}", mark.fingerprint));
    let forgotten = &loads[..(loads.len() + 1).saturating_sub(REMEMBERED)];
    let removals = Vec::from_iter(forgotten.iter().map(|(_, name)| (*name).clone()));
    let forget = (!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals });
    forget.into_iter().chain([TableUpdate::SetProperties { updates: [entry].into() }]).collect()
}

/// The same ids for the loads that the engine commits, which then need no ledger.
pub(crate) struct InProperties {
    pub catalog: Arc<dyn Catalog>,
    /// It serves for a table whose metadata only the engine can read.
    pub engine: Option<Arc<dyn LoadIds>>,
}

#[async_trait]
impl LoadIds for InProperties {
    async fn find(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>> {
        match (self.catalog.load(table).await, &self.engine) {
            (Err(error), Some(engine)) if error.kind() == ErrorKind::Unsupported => engine.find(table, id).await,
            (table, _) => Ok(table?.and_then(|table| recorded(&table.metadata, id))),
        }
    }

    fn are_in_commits(&self) -> bool {
        false
    }

    async fn record(&self, id: &TableId, mark: &LoadMark) -> Result<bool> {
        let attempt = || async {
            let Some(table) = if_readable(self.catalog.load(id).await)? else { return Ok(false) };
            if recorded(&table.metadata, &mark.id).is_none() {
                let same = TableRequirement::UuidMatch { uuid: table.metadata.uuid() };
                self.catalog.commit(id, &[same], &record(&table.metadata, mark)).await?;
            }
            Ok::<_, Error>(true)
        };
        let delays = ExponentialBuilder::new().with_min_delay(std::time::Duration::from_millis(50)).with_jitter();
        attempt.retry(delays).when(|error| error.kind() == ErrorKind::Conflict || error.is_retryable()).await
    }
}
