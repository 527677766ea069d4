//! Load ids in an Iceberg table's properties, and whether a table still descends from a load's commit.
//!
//! An anchor is a commit's version and its time in milliseconds, and on Iceberg a hash of the table's folder, joined by points.

use async_trait::async_trait;
use lakeql_core::adapter::{LoadIds, LoadMark, survives_restores};
use lakeql_core::{ErrorKind, LoadId, Result, TableId};

use crate::Trino;
use crate::catalog::Connector;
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
        let Some(value) = if_allowed(self.iceberg_property(table, &LoadMark::property(id)).await)? else {
            return Ok(None);
        };
        match LoadMark::anchor_in(&value) {
            Some(anchor) if !self.stands(table, anchor).await? => Ok(None),
            _ => Ok(LoadMark::fingerprint_in(&value)),
        }
    }

    fn are_in_commits(&self) -> bool {
        false
    }

    async fn anchor(&self, table: &TableId, ticket_id: &str) -> Result<Option<String>> {
        let Some(Log { table: log, version, time, query_id: made_by, .. }) = self.log(table).await? else {
            return Ok(None);
        };
        let folder = if self.is_iceberg(table).await? { FOLDER } else { "0" };
        let query = format!(
            "SELECT {version}, {}, {folder} FROM {log} WHERE {made_by} = {}",
            millis(time),
            sql::literal(query_id(ticket_id))
        );
        let rows = if_allowed(if_found(self.session()?.table::<3>(&query).await))?;
        Ok(rows.and_then(|mut rows| rows.pop()).map(|parts| parts.join(".")))
    }

    async fn stands(&self, table: &TableId, anchor: &str) -> Result<bool> {
        let numbers = Vec::from_iter(anchor.split('.').map_while(|number| number.parse::<i64>().ok()));
        let [version, time, ref folder @ ..] = numbers[..] else { return Ok(true) };
        let stands = match self.is_iceberg(table).await? {
            true => self.snapshot_stands(table, version, time, folder.first()).await,
            false => self.version_stands(table, version, time).await,
        };
        Ok(if_allowed(stands.map(Some))?.unwrap_or(true))
    }
}

impl Trino {
    async fn is_iceberg(&self, table: &TableId) -> Result<bool> {
        Ok(self.catalog(&table.schema).await?.connector == Connector::Iceberg)
    }

    /// A snapshot that is no ancestor has expired, or was replaced by a full load, unless an older one is.
    async fn snapshot_stands(&self, table: &TableId, id: i64, time: i64, folder: Option<&i64>) -> Result<bool> {
        let is_same_table = folder.map_or("true".into(), |folder| format!("snapshot_id = {id} OR {FOLDER} = {folder}"));
        let query = format!(
            "SELECT coalesce(bool_or(is_ancestor AND snapshot_id = {id}) \
             OR bool_or({is_same_table}) AND NOT bool_or(is_ancestor AND {} < {time}), false) \
             FROM (SELECT *, snapshot_id IN (SELECT snapshot_id FROM {} WHERE is_current_ancestor) is_ancestor FROM {})",
            millis("committed_at"),
            beside(table, "history"),
            beside(table, "snapshots"),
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

fn millis(time: &str) -> String {
    format!("CAST(to_unixtime({time}) * 1000 AS bigint)")
}

/// A writer may be denied the metadata tables, and then has only the ledger to go by.
fn if_allowed<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    result.or_else(|error| if error.kind() == ErrorKind::Auth { Ok(None) } else { Err(error) })
}
