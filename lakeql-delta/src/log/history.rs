//! A table's past versions.

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::survives_restores;
use lakeql_core::{AsOf, Error, Result};
use object_store::ObjectMeta;
use serde::Deserialize;

use super::restore::REMOVED_BY;
use super::statistics::rows_in;
use super::{Log, REQUESTS_AT_ONCE, Table, dropping};

/// What one log entry did.
pub(crate) struct Entry {
    pub time: DateTime<Utc>,
    pub operation: String,
    /// The paths of the files that it added, and of those that it removed.
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// The rows of each added file, where its statistics tell.
    pub(super) added_rows: Vec<Option<u64>>,
    /// Whether its files change the table's rows, as a compaction's do not.
    pub(super) changes_data: bool,
    /// The applications whose transactions it recorded.
    pub(super) applications: Vec<String>,
    /// What it made current again, if it is a restore.
    pub(super) restored: Option<AsOf>,
    /// If it announces a vacuum: the files that were removed by this time may be deleted at any moment.
    pub(super) vacuums: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    commit_info: Option<CommitInfo>,
    add: Option<File>,
    remove: Option<File>,
    txn: Option<Application>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitInfo {
    in_commit_timestamp: Option<i64>,
    timestamp: Option<i64>,
    operation: Option<String>,
    #[serde(default)]
    operation_parameters: serde_json::Value,
}

impl CommitInfo {
    /// delta-rs gives a version or milliseconds, and Spark a version or a time, each as a number or as text.
    fn restored(&self) -> Option<AsOf> {
        let parameters = Some(&self.operation_parameters).filter(|_| self.operation.as_deref() == Some("RESTORE"))?;
        let number = |name: &str| parameters[name].as_i64().or_else(|| parameters[name].as_str()?.parse().ok());
        let spelled = || lakeql_core::text::timestamp(parameters["timestamp"].as_str()?.as_bytes()).ok()?.micros().ok();
        let time = || {
            DateTime::from_timestamp_micros(
                number("datetime").map(|millis| millis.saturating_mul(1000)).or_else(spelled)?,
            )
        };
        number("version").map(AsOf::Version).or_else(|| time().map(AsOf::Time))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Application {
    app_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    path: String,
    data_change: Option<bool>,
    stats: Option<String>,
    deletion_vector: Option<Hidden>,
}

#[derive(Deserialize)]
struct Hidden {
    cardinality: i64,
}

impl Entry {
    pub(super) fn parse(bytes: &[u8], object: &ObjectMeta) -> serde_json::Result<Self> {
        let (added, removed, added_rows, applications) = Default::default();
        let mut entry = Self {
            time: object.last_modified,
            operation: "UNKNOWN".into(),
            added,
            removed,
            added_rows,
            changes_data: false,
            applications,
            restored: None,
            vacuums: None,
        };
        for action in serde_json::Deserializer::from_slice(bytes).into_iter::<Action>() {
            let action = action?;
            entry.changes_data |= action.add.iter().chain(&action.remove).any(|it| it.data_change != Some(false));
            let rows =
                |add: &File| rows_in(add.stats.as_deref(), add.deletion_vector.as_ref().map(|it| it.cardinality));
            entry.added_rows.extend(action.add.as_ref().map(rows));
            entry.added.extend(action.add.map(|add| add.path));
            entry.removed.extend(action.remove.map(|remove| remove.path));
            entry.applications.extend(action.txn.map(|txn| txn.app_id));
            if let Some(info) = action.commit_info {
                entry.restored = info.restored();
                entry.vacuums = info.operation_parameters[REMOVED_BY].as_str().and_then(|time| time.parse().ok());
                // Unlike the file's time, the writer's survives a copy of the table.
                let time = info.in_commit_timestamp.or(info.timestamp).and_then(DateTime::from_timestamp_millis);
                entry.time = time.unwrap_or(entry.time);
                entry.operation = info.operation.unwrap_or(entry.operation);
            }
        }
        Ok(entry)
    }
}

impl Log {
    /// Every entry that the log still has of this table, with its version, oldest first.
    pub async fn read_entries(&self) -> Result<Vec<(u64, Entry)>> {
        let read = |(version, object): (u64, ObjectMeta)| async move {
            let Some(bytes) = self.get(&object.location).await? else { return Ok(None) };
            Ok(Some((version, Entry::parse(&bytes, &object).map_err(|error| self.malformed(error))?)))
        };
        let entries = stream::iter(self.entries().await?).map(read).buffered(REQUESTS_AT_ONCE);
        let entries: Result<Vec<_>> = entries.try_collect().await;
        let mut entries: Vec<_> = entries?.into_iter().flatten().collect();
        let dropped = entries.iter().rposition(|(_, entry)| entry.operation == dropping::OPERATION);
        Ok(entries.split_off(dropped.map_or(0, |at| at + 1)))
    }

    /// Whether by version `now` the table was restored to before an application's last transaction, which another
    /// engine's restore leaves on record.
    pub(super) async fn has_undone(&self, application: &str, now: u64) -> Result<bool> {
        let mut entries = self.read_entries().await?;
        entries.retain(|(version, _)| *version <= now);
        let last_where =
            |test: &dyn Fn(&Entry) -> bool| entries.iter().rfind(|(_, entry)| test(entry)).map(|(at, _)| *at as i64);
        let restore = |(at, entry): &(u64, Entry)| match entry.restored? {
            AsOf::Version(version) => Some((*at as i64, version)),
            AsOf::Time(time) => Some((*at as i64, last_where(&|entry| entry.time <= time)?)),
        };
        let restores = Vec::from_iter(entries.iter().filter_map(restore));
        let version = last_where(&|entry| entry.applications.iter().any(|recorded| recorded == application));
        Ok(version.is_some_and(|version| !survives_restores(version, &restores)))
    }

    /// The entries of a table that exists.
    pub(super) async fn own_entries(&self) -> Result<Vec<(u64, Entry)>> {
        if self.exists().await? { self.read_entries().await } else { Err(Error::missing_table(&self.id)) }
    }

    /// The table as it was, if its files are still there.
    pub async fn as_of(&self, point: AsOf) -> Result<Table> {
        let (id, history) = (&self.id, self.own_entries().await?);
        let (Some((oldest, first)), Some((newest, _))) = (history.first(), history.last()) else {
            return Err(Error::missing_table(id));
        };
        let (version, _) = match point {
            AsOf::Version(version) => history
                .iter()
                .find(|(at, _)| *at as i64 == version)
                .ok_or_else(|| Error::query(format!("{id} has versions {oldest} to {newest}, not {version}"))),
            AsOf::Time(time) => history.iter().rfind(|(_, entry)| entry.time <= time).ok_or_else(|| {
                Error::query(format!("{id} has no version as old as {time}; its oldest is of {}", first.time))
            }),
        }?;
        let table = self.load(Some(*version)).await?.ok_or_else(|| Error::missing_table(id))?;
        let present: std::collections::HashSet<_> = self.list(None).await?.into_iter().map(|it| it.location).collect();
        if table.files().await?.iter().any(|file| self.locate(&file.path).is_ok_and(|path| !present.contains(&path))) {
            return Err(table.expired());
        }
        Ok(table)
    }
}

impl Table {
    pub(super) fn expired(&self) -> Error {
        Error::query(format!("version {} of {} has expired: its files are gone", self.version(), self.log.id))
    }
}
