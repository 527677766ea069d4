//! Load ids as table properties, which outlive the snapshots that brought them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use chrono::Utc;
use iceberg::spec::{Snapshot, SnapshotRef, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use lakeql_core::adapter::scratch::forgotten_loads;
use lakeql_core::adapter::{Anchor, LoadIds, LoadMark};
use lakeql_core::{Error, ErrorKind, LoadId, Result, TableId};

use crate::Catalog;
use crate::catalog::if_readable;

/// The fingerprint that the table has for a load id.
pub(crate) fn recorded(table: &TableMetadata, id: &LoadId) -> Option<i64> {
    let (own, is_undone) = (LoadMark::property(id), undoing(table));
    let mut values = table.properties().iter().filter(|(name, _)| name.starts_with(&own)).map(|(_, value)| value);
    LoadMark::fingerprint_in(values.find(|value| !is_undone(value))?)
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
    move |value| LoadMark::anchor_in(value).is_some_and(|anchor| !ids.contains(&anchor.version) && oldest < anchor.time)
}

/// The anchor of a load that made this snapshot.
pub(crate) fn anchor(snapshot: &Snapshot) -> Anchor {
    Anchor::new(snapshot.snapshot_id(), snapshot.timestamp_ms())
}

/// The updates that record a load, and forget the oldest. One that was undone is kept while a restore can bring
/// its snapshot back.
pub(crate) fn record(table: &TableMetadata, mark: &LoadMark, anchor: Option<Anchor>) -> Vec<TableUpdate> {
    let (own, is_undone, old) = (LoadMark::property(&mark.id), undoing(table), table.properties());
    let is_load = |(name, _): &(&String, &String)| name.starts_with(LoadMark::PROPERTY_PREFIX);
    let kept = |(name, value): (&String, &String)| {
        let Some(old) = LoadMark::anchor_in(value) else {
            return (*name != own).then(|| (name.clone(), value.clone()));
        };
        let mut new = old;
        new.time = match (table.snapshot_by_id(old.version), is_undone(value)) {
            (None, true) => return None,
            (Some(_), true) => Anchor::UNDONE,
            (snapshot, false) => snapshot.map_or(old.time, |snapshot| snapshot.timestamp_ms()),
        };
        let name = if *name == own { format!("{own}.{}", old.version) } else { name.clone() };
        Some((name, value.replacen(&format!(" {old}"), &format!(" {new}"), 1)))
    };
    let mut loads = Vec::from_iter(old.iter().filter(is_load).filter_map(kept));
    loads.sort_by_cached_key(|(_, value)| LoadMark::order_in(value));
    let next = loads.last().map_or(0, |(_, value)| LoadMark::order_in(value).saturating_add(1));
    let commit = anchor.map(|anchor| format!(" {anchor} {}", mark.id.escaped()));
    loads.push((
        own,
        format!("{} {}{}", mark.fingerprint, next.max(Utc::now().timestamp()), commit.unwrap_or_default()),
    ));
    for at in forgotten_loads(loads.iter().map(|(name, _)| &name[LoadMark::PROPERTY_PREFIX.len()..])) {
        loads.remove(at);
    }
    let mut updates = HashMap::from_iter(loads);
    let forgotten = old.iter().filter(is_load).filter(|(name, _)| !updates.contains_key(*name));
    let removals = Vec::from_iter(forgotten.map(|(name, _)| name.clone()));
    updates.retain(|name, value| old.get(name) != Some(value));
    let forget = (!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals });
    forget.into_iter().chain([TableUpdate::SetProperties { updates }]).collect()
}

/// The same ids for the loads that the engine commits, which then need no ledger.
pub(crate) struct InProperties {
    pub catalog: Arc<dyn Catalog>,
    /// It serves for a table whose metadata only the engine can read.
    pub engine: Option<Arc<dyn LoadIds>>,
}

impl InProperties {
    /// The snapshot with which the engine's commit stands or falls. One that changed no row has made none of its own.
    async fn anchor_of(&self, id: &TableId, table: &TableMetadata, ticket_id: Option<&str>) -> Result<Option<Anchor>> {
        let mut by_engine = ancestors(table)
            .filter_map(|it| Some((anchor(it), it.summary().additional_properties.get("trino_query_id")?)));
        let (latest, query_id) = by_engine.next().unzip();
        let (Some(engine), Some(ticket_id)) = (&self.engine, ticket_id) else { return Ok(latest) };
        if query_id.is_some_and(|query_id| ticket_id.contains(query_id)) {
            return Ok(latest);
        }
        let told = engine.anchor(id, ticket_id).await?.and_then(|told| {
            let told = Anchor::parse(&told)?;
            let own = anchor(table.snapshot_by_id(told.version)?);
            Some(if told.is_borrowed { own.borrowed() } else { own })
        });
        Ok(told.or(latest.map(Anchor::borrowed)))
    }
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

    async fn pin(&self, table: &TableId, anchors: Vec<String>) -> Result<Vec<String>> {
        match &self.engine {
            Some(engine) => engine.pin(table, anchors).await,
            None => Ok(anchors),
        }
    }

    async fn record(&self, id: &TableId, mark: &LoadMark, ticket_id: Option<String>) -> Result<bool> {
        let attempt = || async {
            let Some(table) = if_readable(self.catalog.load(id).await)? else { return Ok(false) };
            if recorded(&table.metadata, &mark.id).is_none() {
                let same = TableRequirement::UuidMatch { uuid: table.metadata.uuid() };
                let anchor = self.anchor_of(id, &table.metadata, ticket_id.as_deref()).await?;
                self.catalog.commit(id, &[same], &record(&table.metadata, mark, anchor)).await?;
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
