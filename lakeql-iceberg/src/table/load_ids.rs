//! Load ids as table properties, which outlive the snapshots that brought them.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use chrono::Utc;
use iceberg::spec::{Snapshot, SnapshotRef, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use lakeql_core::adapter::scratch::forgotten_loads;
use lakeql_core::adapter::{LoadIds, LoadMark};
use lakeql_core::{Error, ErrorKind, LoadId, Result, TableId};

use crate::Catalog;
use crate::catalog::if_readable;

/// The fingerprint that the table has for a load id.
pub(crate) fn recorded(table: &TableMetadata, id: &LoadId) -> Option<i64> {
    let value = table.properties().get(&LoadMark::property(id))?;
    LoadMark::fingerprint_in(value).filter(|_| !undoing(table)(value))
}

/// The current snapshot, and those before it as far as they have not expired.
pub(crate) fn ancestors(table: &TableMetadata) -> impl Iterator<Item = &SnapshotRef> {
    let parent = |snapshot: &&SnapshotRef| table.snapshot_by_id(snapshot.parent_snapshot_id()?);
    std::iter::successors(table.current_snapshot(), parent).take(table.snapshots().len())
}

/// Tells by a property's value whether the table was rolled back past that load. A snapshot that is no ancestor
/// has only expired, or was replaced by a full load, unless an older one is.
fn undoing(table: &TableMetadata) -> impl Fn(&str) -> bool {
    let ids = HashSet::<_>::from_iter(ancestors(table).map(|snapshot| snapshot.snapshot_id()));
    let oldest = ancestors(table).last().map_or(i64::MAX, |snapshot| snapshot.timestamp_ms());
    move |value| {
        let anchor = LoadMark::anchor_in(value).and_then(|anchor| anchor.split_once('.'));
        let anchor = anchor.and_then(|(id, time)| id.parse::<i64>().ok().zip(time.parse::<i64>().ok()));
        anchor.is_some_and(|(id, time)| !ids.contains(&id) && oldest < time)
    }
}

/// The updates that record the load of a snapshot, and forget the oldest and those that were undone.
pub(crate) fn record(table: &TableMetadata, mark: &LoadMark, snapshot: Option<&Snapshot>) -> Vec<TableUpdate> {
    let order = |value: &str| value.split(' ').nth(1).and_then(|order| order.parse::<i64>().ok()).unwrap_or_default();
    let (own, is_undone) = (LoadMark::property(&mark.id), undoing(table));
    let loads =
        table.properties().iter().filter(|(name, _)| name.starts_with(LoadMark::PROPERTY_PREFIX) && **name != own);
    let (undone, mut loads): (Vec<_>, Vec<_>) = loads.partition(|(_, value)| is_undone(value));
    loads.sort_by_cached_key(|(_, value)| order(value));
    let next = loads.last().map_or(0, |(_, value)| order(value).saturating_add(1)).max(Utc::now().timestamp());
    let anchor = snapshot.map(|it| format!(" {}.{}", it.snapshot_id(), it.timestamp_ms())).unwrap_or_default();
    let names = loads.iter().map(|(name, _)| *name).chain([&own]);
    let hashes = Vec::from_iter(names.map(|name| &name[LoadMark::PROPERTY_PREFIX.len()..]));
    let forgotten = forgotten_loads(hashes.into_iter()).into_iter().map(|at| &loads[at]).chain(&undone);
    let removals = Vec::from_iter(forgotten.map(|(name, _)| (*name).clone()));
    let forget = (!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals });
    let updates = [(own, format!("{} {next}{anchor}", mark.fingerprint))].into();
    forget.into_iter().chain([TableUpdate::SetProperties { updates }]).collect()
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
                let by_engine = |it: &&SnapshotRef| it.summary().additional_properties.contains_key("trino_query_id");
                let snapshot = ancestors(&table.metadata).find(by_engine).map(|it| &**it);
                self.catalog.commit(id, &[same], &record(&table.metadata, mark, snapshot)).await?;
            }
            Ok::<_, Error>(true)
        };
        attempt.retry(short_delays()).when(is_passing).await
    }
}

/// The waits between attempts to set properties, which does no harm twice.
pub(super) fn short_delays() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(std::time::Duration::from_millis(50)).with_max_times(6).with_jitter()
}

pub(super) fn is_passing(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict || error.is_retryable()
}
