//! A table's commits: listing them, and finding out whether a statement made one.

use std::collections::HashSet;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use lakeql_core::{AsOf, Error, ErrorKind, Records, Result, TableId, Version, text};

use crate::Trino;
use crate::catalog::Connector;
use crate::protocol::if_found;
use crate::row_counts::{Summary, count_rows};
use crate::sql::{self, beside};

/// No catalog lets younger history expire, unless it is told to.
const SHORTEST_RETENTION: TimeDelta = TimeDelta::days(7);

/// Where a table format lists its commits, and in which columns.
pub(crate) struct Log {
    pub table: String,
    pub version: &'static str,
    pub time: &'static str,
    pub query_id: &'static str,
    /// True of a commit that has none before it.
    is_first: &'static str,
}

/// What a table's history says of one statement.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trace {
    pub table_exists: bool,
    pub landed: bool,
    /// Whether the history reaches back to when the statement was submitted.
    pub is_complete: bool,
    /// Whether there is a commit from after the statement's end.
    pub has_later_commit: bool,
}

impl Trino {
    pub(crate) async fn log(&self, table: &TableId) -> Result<Option<Log>> {
        Ok(match self.catalog(&table.schema).await?.connector {
            Connector::Iceberg => Some(Log {
                table: beside(table, "snapshots"),
                version: "snapshot_id",
                time: "committed_at",
                query_id: "element_at(summary, 'trino_query_id')",
                is_first: "parent_id IS NULL",
            }),
            Connector::Delta => Some(Log {
                table: beside(table, "history"),
                version: "version",
                time: "\"timestamp\"",
                query_id: "element_at(operation_parameters, 'queryId')",
                is_first: "version = 0",
            }),
            _ => None,
        })
    }

    pub(crate) async fn versions(&self, table: &TableId) -> Result<Vec<Version>> {
        let Log { table: log, version, time, .. } = self.log(table).await?.ok_or_else(|| no_history(table))?;
        let (session, is_iceberg) = (self.session()?, self.is_iceberg(table).await?);
        let summary = if is_iceberg { Summary::columns() } else { "0".into() };
        let query =
            format!("SELECT {version}, {time} AT TIME ZONE 'UTC', operation, {summary} FROM {log} ORDER BY 2, 1");
        let current = async { if is_iceberg { self.current_snapshot(table).await } else { Ok(None) } };
        let listed = if_found(futures::try_join!(session.texts(&query), current))?;
        let (rows, current) = listed.ok_or_else(|| Error::missing_table(table))?;
        let version = |row: &Vec<Option<String>>| {
            let [Some(version), Some(time), operation, ..] = &row[..] else { return None };
            let time = text::timestamp(time.as_bytes()).ok()?;
            let time = DateTime::from_timestamp(time.seconds, time.nanos)?;
            let mut version = Version::new(version.parse().ok()?, time, operation.clone().unwrap_or_default());
            version.is_current = current == Some(version.version);
            Some(version)
        };
        let malformed = || Error::query(format!("the history of {table} has a commit without a version or a time"));
        let mut versions: Vec<_> = rows.iter().map(version).collect::<Option<_>>().ok_or_else(malformed)?;
        count_rows(
            versions.iter_mut().zip(&rows).filter_map(|(version, row)| Some((version, Summary::of(&row[3..])?))),
        );
        Ok(versions)
    }

    /// After a restore it is not the latest.
    async fn current_snapshot(&self, table: &TableId) -> Result<Option<i64>> {
        let query =
            format!("SELECT snapshot_id, parent_id FROM {} WHERE is_current_ancestor", beside(table, "history"));
        let ancestors = self.session()?.table::<2>(&query).await?;
        let parents = HashSet::<_>::from_iter(ancestors.iter().map(|[_, parent]| parent));
        Ok(ancestors.iter().find(|[id, _]| !parents.contains(id)).and_then(|[id, _]| id.parse().ok()))
    }

    pub(crate) async fn read_table(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        match (self.stream(&self.select_all(table, as_of).await?).await, as_of) {
            (Err(error), Some(AsOf::Time(time))) => {
                let last = AsOf::Version(self.before_replacement(table, time, error).await?);
                self.stream(&self.select_all(table, Some(last)).await?).await
            }
            (read, _) => read,
        }
    }

    /// The version of a time at which Trino failed to find one. Replacing an Iceberg table empties the log in which it
    /// looks times up, but keeps the snapshots.
    pub(crate) async fn before_replacement(&self, table: &TableId, time: DateTime<Utc>, error: Error) -> Result<i64> {
        if !error.message().starts_with("No version history") {
            return Err(error);
        }
        self.versions(table).await?.iter().rfind(|version| version.time <= time).map(|last| last.version).ok_or(error)
    }

    pub(crate) async fn select_all(&self, table: &TableId, as_of: Option<AsOf>) -> Result<String> {
        let point = match as_of {
            None => String::new(),
            Some(_) if self.log(table).await?.is_none() => return Err(no_history(table)),
            Some(AsOf::Version(version)) => format!(" FOR VERSION AS OF {version}"),
            // Commits are timed to the millisecond, and Trino would round a finer time up.
            Some(AsOf::Time(time)) => format!(" FOR TIMESTAMP AS OF {}", timestamp(time)),
        };
        Ok(format!("SELECT * FROM {}{point}", sql::table(table)))
    }

    /// Looks for the commit of the query `id`, which `ended` at an ISO 8601 time. `None` if the table keeps no history.
    pub(crate) async fn trace(&self, table: &TableId, id: &str, ended: Option<&str>) -> Result<Option<Trace>> {
        let Some(log) = self.log(table).await? else { return Ok(None) };
        // A query's id begins with when it was submitted, by the clock that also times the commits.
        let submitted = NaiveDateTime::parse_and_remainder(id, "%Y%m%d_%H%M%S").map(|(time, _)| time.and_utc());
        let reaches_back = submitted.map_or("false".into(), |submitted| {
            let is_recent = Utc::now() - submitted < SHORTEST_RETENTION;
            format!("{} <= {} OR ({is_recent} AND {})", log.time, timestamp(submitted), log.is_first)
        });
        let is_later = ended
            .map_or("false".into(), |ended| format!("{} > from_iso8601_timestamp({})", log.time, sql::literal(ended)));
        let query = format!(
            "SELECT bool_or({} = {}), coalesce(bool_or({reaches_back}), true), bool_or({is_later}) FROM {}",
            log.query_id,
            sql::literal(id),
            log.table
        );
        let found = if_found(self.session()?.table(&query).await)?.and_then(|mut rows| rows.pop());
        let table_exists = found.is_some();
        let [landed, is_complete, has_later_commit] =
            found.map_or([false, true, false], |row| row.map(|value| value == "true"));
        Ok(Some(Trace { table_exists, landed, is_complete, has_later_commit }))
    }

    /// Whether another engine has made an Iceberg table, written to it or chosen its codec.
    /// `CREATE OR REPLACE` resets the codec, and empties the log in which engines look times up.
    pub(crate) async fn is_foreign(&self, table: &TableId) -> Result<bool> {
        // Trino always names the format, and signs its commits.
        let query = format!(
            "SELECT count_if(key = 'write.format.default') = 0 \
             OR bool_or(key = 'write.parquet.compression-codec' AND lower(value) NOT IN ('zstd', '')) FROM {} \
             UNION ALL SELECT bool_or(element_at(summary, 'trino_query_id') IS NULL) FROM {}",
            beside(table, "properties"),
            beside(table, "snapshots")
        );
        match if_found(self.session()?.table(&query).await) {
            Err(error) if error.kind() == ErrorKind::Auth => Ok(true),
            signs => Ok(signs?.into_iter().flatten().any(|[sign]| sign == "true")),
        }
    }
}

pub(crate) fn timestamp(time: DateTime<Utc>) -> String {
    format!("TIMESTAMP '{} UTC'", time.format("%Y-%m-%d %H:%M:%S%.3f"))
}

fn no_history(table: &TableId) -> Error {
    Error::unsupported(format!("{table} keeps no history; Iceberg and Delta tables do"))
}
