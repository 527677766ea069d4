//! A table's past versions.

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::{AsOf, Error, Result, Version};
use object_store::ObjectMeta;
use serde::Deserialize;

use super::{Log, REQUESTS_AT_ONCE, Table, dropping};

/// What one log entry did.
pub(crate) struct Entry {
    pub time: DateTime<Utc>,
    pub operation: String,
    /// The paths of the files that it added, and of those that it removed.
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    commit_info: Option<CommitInfo>,
    add: Option<File>,
    remove: Option<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitInfo {
    in_commit_timestamp: Option<i64>,
    timestamp: Option<i64>,
    operation: Option<String>,
}

#[derive(Deserialize)]
struct File {
    path: String,
}

impl Entry {
    pub(super) fn parse(bytes: &[u8], object: &ObjectMeta) -> serde_json::Result<Self> {
        let mut entry =
            Self { time: object.last_modified, operation: "UNKNOWN".into(), added: Vec::new(), removed: Vec::new() };
        for action in serde_json::Deserializer::from_slice(bytes).into_iter::<Action>() {
            let action = action?;
            entry.added.extend(action.add.map(|add| add.path));
            entry.removed.extend(action.remove.map(|remove| remove.path));
            if let Some(info) = action.commit_info {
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

    pub async fn history(&self) -> Result<Vec<Version>> {
        if !self.exists().await? {
            return Err(Error::missing_table(&self.id));
        }
        let version = |(version, entry): (u64, Entry)| Version::new(version as i64, entry.time, entry.operation);
        Ok(self.read_entries().await?.into_iter().map(version).collect())
    }

    /// The table as it was, if its files are still there.
    pub async fn as_of(&self, point: AsOf) -> Result<Table> {
        let (id, history) = (&self.id, self.history().await?);
        let (Some(oldest), Some(newest)) = (history.first(), history.last()) else {
            return Err(Error::missing_table(id));
        };
        let version = match point {
            AsOf::Version(version) => history.iter().find(|it| it.version == version).ok_or_else(|| {
                Error::query(format!("{id} has versions {} to {}, not {version}", oldest.version, newest.version))
            }),
            AsOf::Time(time) => history.iter().rfind(|it| it.time <= time).ok_or_else(|| {
                Error::query(format!("{id} has no version as old as {time}; its oldest is of {}", oldest.time))
            }),
        }?;
        let table = self.load(Some(version.version as u64)).await?.ok_or_else(|| Error::missing_table(id))?;
        let present: std::collections::HashSet<_> = self.list(None).await?.into_iter().map(|it| it.location).collect();
        if table.files().await?.iter().any(|file| self.locate(&file.path).is_ok_and(|path| !present.contains(&path))) {
            return Err(Error::query(format!("version {} of {id} has expired: its files are gone", version.version)));
        }
        Ok(table)
    }
}
