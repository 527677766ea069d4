//! Load ids in an Iceberg table's properties, and whether a table still descends from a load's commit.

use std::collections::HashMap;

use async_trait::async_trait;
use chrono::NaiveDateTime;
use lakeql_core::adapter::{Anchor, LoadIds, LoadMark, survives_restores};
use lakeql_core::{ErrorKind, LoadId, Result, TableId, Version};

use crate::Trino;
use crate::catalog::Connector;
use crate::describe::again_if_changed;
use crate::history::Log;
use crate::protocol::{if_found, query_id};
use crate::sql::{self, beside};

const FOLDER: &str = "crc32(to_utf8(regexp_replace(manifest_list, '/metadata(/[^/]*)?/[^/]*$')))";

#[async_trait]
impl LoadIds for Trino {
    /// The ids that direct commits have left.
    async fn find(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>> {
        if !self.is_iceberg(table).await? {
            return Ok(None);
        }
        // A load that was undone and made again has a property for each commit.
        for value in self.load_properties(table, &LoadMark::property(id)).await? {
            match LoadMark::anchor_in(&value) {
                Some(anchor) if !self.stands(table, &anchor.to_string()).await? => {}
                _ => return Ok(LoadMark::fingerprint_in(&value)),
            }
        }
        Ok(None)
    }

    fn are_in_commits(&self) -> bool {
        false
    }

    async fn anchor(&self, table: &TableId, ticket_id: &str) -> Result<Option<String>> {
        let Some(Log { table: log, version, time, query_id: made_by, .. }) = self.log(table).await? else {
            return Ok(None);
        };
        let is_iceberg = self.is_iceberg(table).await?;
        let folder = if is_iceberg { FOLDER } else { "0" };
        let query = format!(
            "SELECT {version}, {}, {folder} FROM {log} WHERE {made_by} = {}",
            millis(time),
            sql::literal(query_id(ticket_id))
        );
        let rows = if_allowed(if_found(self.session()?.table::<3>(&query).await))?;
        match rows.as_deref() {
            Some([]) if is_iceberg => self.borrowed_anchor(table, query_id(ticket_id)).await,
            rows => Ok(rows.and_then(<[_]>::last).map(|parts| parts.join("."))),
        }
    }

    async fn stands(&self, table: &TableId, anchor: &str) -> Result<bool> {
        let Some(Anchor { version, time, folder, .. }) = Anchor::parse(anchor) else { return Ok(true) };
        let stands = match self.is_iceberg(table).await? {
            true => self.snapshot_stands(table, version, time, folder).await,
            false => self.version_stands(table, version, time).await,
        };
        Ok(if_allowed(stands.map(Some))?.unwrap_or(true))
    }

    async fn pin(&self, table: &TableId, anchors: Vec<String>) -> Result<Vec<String>> {
        let query = format!(
            "SELECT snapshot_id, {}, IF(is_ancestor, IF(parent_id IS NULL, 'first', 'later')) FROM {}",
            millis("committed_at"),
            snapshots(table)
        );
        let rows = if_allowed(if_found(self.session()?.table::<3>(&query).await))?.unwrap_or_default();
        let snapshot = |[id, time, line]: &[String; 3]| Some((id.parse().ok()?, (time.parse().ok()?, line.clone())));
        let all = HashMap::<i64, (i64, String)>::from_iter(rows.iter().filter_map(snapshot));
        let (oldest, latest) = (all.values().filter(|(_, line)| !line.is_empty()).min(), all.values().max());
        let pin = |anchor: &String| {
            let mut anchor = Anchor::parse(anchor).filter(|anchor| anchor.folder.is_some())?;
            let ((time, line), (oldest, start)) = (all.get(&anchor.version)?, oldest?);
            // A full load from before the restore had replaced it, and undoes no load.
            let was_replaced = start == "first" && time < oldest && anchor.undone_at.is_some_and(|at| *oldest <= at);
            (anchor.time, anchor.undone_at) = match !line.is_empty() || was_replaced {
                true => (*time, None),
                false if oldest < time && anchor.undone_at.is_none() => (Anchor::UNDONE, Some(latest?.0)),
                false => return None,
            };
            Some(anchor.to_string())
        };
        Ok(anchors.into_iter().map(|old| pin(&old).unwrap_or(old)).collect())
    }

    async fn label(&self, table: &TableId, mut all: Vec<Version>, ledger: &[(String, LoadId)]) -> Result<Vec<Version>> {
        let is_iceberg = self.is_iceberg(table).await?;
        let values =
            if is_iceberg { self.load_properties(table, LoadMark::PROPERTY_PREFIX).await? } else { Vec::new() };
        let own = values.iter().filter_map(|value| LoadMark::anchor_in(value).zip(LoadMark::id_in(value)));
        let loads = ledger.iter().filter_map(|(anchor, id)| Some((Anchor::parse(anchor)?, id.clone()))).chain(own);
        let mut versions = HashMap::<_, _>::from_iter(all.iter_mut().map(|version| (version.version, version)));
        for (anchor, id) in loads.filter(|(anchor, _)| !anchor.is_borrowed) {
            // A new Delta table repeats the numbers of an old one.
            if let Some(version) = versions.get_mut(&anchor.version)
                && (is_iceberg || version.time.timestamp_millis() == anchor.time)
            {
                version.load_id.get_or_insert(id);
            }
        }
        Ok(all)
    }
}

impl Trino {
    /// The anchor of the snapshot that was current in the second at which the query's id starts.
    async fn borrowed_anchor(&self, table: &TableId, query_id: &str) -> Result<Option<String>> {
        let Ok((second, _)) = NaiveDateTime::parse_and_remainder(query_id, "%Y%m%d_%H%M%S") else { return Ok(None) };
        let (time, end) = (millis("committed_at"), second.and_utc().timestamp_millis() + 1000);
        let query = format!(
            "SELECT snapshot_id, {time}, {FOLDER} FROM {} WHERE is_ancestor AND {time} < {end} ORDER BY 2 DESC LIMIT 1",
            snapshots(table)
        );
        let rows = if_allowed(if_found(self.session()?.table::<3>(&query).await))?;
        Ok(rows
            .and_then(|mut rows| rows.pop())
            .and_then(|parts| Some(Anchor::parse(&parts.join("."))?.borrowed().to_string())))
    }

    /// The values of the properties whose names start so, in the order of their loads.
    async fn load_properties(&self, table: &TableId, prefix: &str) -> Result<Vec<String>> {
        let query = format!(
            "SELECT value FROM {} WHERE starts_with(key, {})",
            beside(table, "properties"),
            sql::literal(prefix)
        );
        let session = self.session()?;
        let rows = if_allowed(if_found(again_if_changed(|| session.table::<1>(&query)).await))?;
        let mut values = rows.unwrap_or_default().concat();
        values.sort_by_cached_key(|value| LoadMark::order_in(value));
        Ok(values)
    }

    pub(crate) async fn is_iceberg(&self, table: &TableId) -> Result<bool> {
        Ok(self.catalog(&table.schema).await?.connector == Connector::Iceberg)
    }

    /// A snapshot that is no ancestor has expired, or was replaced by a full load, unless an older one is.
    async fn snapshot_stands(&self, table: &TableId, id: i64, time: i64, folder: Option<i64>) -> Result<bool> {
        let is_same_table = folder.map_or("true".into(), |folder| format!("snapshot_id = {id} OR {FOLDER} = {folder}"));
        let query = format!(
            "SELECT coalesce(bool_or(is_ancestor AND snapshot_id = {id}) \
             OR bool_or({is_same_table}) AND NOT bool_or(is_ancestor AND {} < {time}), false) \
             FROM {}",
            millis("committed_at"),
            snapshots(table),
        );
        Ok(if_found(self.session()?.value(&query).await)?.flatten().is_some_and(|stands| stands == "true"))
    }

    async fn version_stands(&self, table: &TableId, version: i64, time: i64) -> Result<bool> {
        let query = format!(
            "SELECT version, {}, IF(operation = 'RESTORE', element_at(operation_parameters, 'version')) FROM {} \
             WHERE version >= {version} ORDER BY 1",
            millis("\"timestamp\""),
            beside(table, "history"),
        );
        let rows = if_found(self.session()?.table::<3>(&query).await)?.unwrap_or_default();
        let rows = Vec::from_iter(rows.iter().map(|row| row.each_ref().map(|number| number.parse::<i64>().ok())));
        let is_same_table = rows.first().is_some_and(|[first, made, _]| *first != Some(version) || *made == Some(time));
        Ok(is_same_table
            && survives_restores(version, &Vec::from_iter(rows.iter().filter_map(|[at, _, to]| at.zip(*to)))))
    }
}

/// The table's snapshots, with the column `is_ancestor`.
fn snapshots(table: &TableId) -> String {
    let ancestors = format!("SELECT snapshot_id FROM {} WHERE is_current_ancestor", beside(table, "history"));
    format!("(SELECT *, snapshot_id IN ({ancestors}) is_ancestor FROM {})", beside(table, "snapshots"))
}

fn millis(time: &str) -> String {
    format!("CAST(to_unixtime({time}) * 1000 AS bigint)")
}

/// A writer may be denied the metadata tables, and then has only the ledger to go by.
fn if_allowed<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    result.or_else(|error| if error.kind() == ErrorKind::Auth { Ok(None) } else { Err(error) })
}
