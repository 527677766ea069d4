//! Committing: one new log entry, created only if its name is free.
//!
//! A writer that loses the name reads the table again. If its change would be the same there, it
//! tries the next name; if not, that is a conflict. So commits take effect in the order of the log.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use chrono::Utc;
use deltalake::kernel::{self, Action, CommitInfo, IsolationLevel};
use lakeql_core::adapter::{Alteration, LoadMark};
use lakeql_core::{Column, Condition, Error, ErrorKind, Outcome, Result};
use object_store::{ObjectStore, PutMode};
use serde_json::json;

use super::table::application_id;
use super::{LiveFile, Log, Metadata, NewFile, Table, entry_path};

/// How many entries a reader replays at most, unless the table says otherwise.
const CHECKPOINT_INTERVAL: u64 = 20;

/// One change to a table.
pub(crate) struct Transaction {
    /// What the history calls it.
    pub operation: &'static str,
    pub added: Vec<NewFile>,
    pub removal: Removal,
    /// The table's new columns, if they change.
    pub metadata: Option<Metadata>,
    pub load: Option<LoadMark>,
    /// Whether the change depends on the table's rows, and so can follow no commit that changed them.
    pub reads_rows: bool,
}

/// Which files a change removes.
pub(crate) enum Removal {
    /// None, whatever the table holds.
    Nothing,
    /// All that the table has when the change lands.
    Everything,
    /// All that it then has in the partitions of the added files.
    Partitions,
    /// These, whose rows it changes.
    Rewritten(Vec<LiveFile>),
    /// These, whose rows are in the added files. They must still be there.
    Compacted(Vec<LiveFile>),
}

impl Transaction {
    pub fn new(operation: &'static str, added: Vec<NewFile>, removal: Removal) -> Self {
        Self { operation, added, removal, metadata: None, load: None, reads_rows: false }
    }

    /// Commits as the first version of a table with [`Self::metadata`].
    pub async fn create(&self, log: &Log) -> Result<()> {
        let metadata = self.metadata.as_ref().ok_or_else(|| Error::missing_table(&log.id))?;
        let version = log.vacate(metadata).await?;
        if !log.put(version, self.entry(None, &[])).await? {
            return Err(log.already_exists());
        }
        log.confirm_creation(version, metadata).await
    }

    /// Commits on top of the version that the change was made for.
    pub async fn commit(&self, base: &Table) -> Result<()> {
        let log = &base.log;
        let mut table = base.clone();
        let mut backoff = Backoff::default();
        loop {
            if let Some(load) = &self.load
                && table.recorded_load(&load.id).await?.is_some()
            {
                return Err(Error::conflict(format!("another writer has loaded {} into {}", load.id, log.id)));
            }
            let removed = self.removed(&table).await?;
            if table.put_next(self.entry(Some(&table), &removed)).await? {
                return Ok(());
            }
            backoff.wait(log.conflict("kept committing to")).await?;
            table = match log.latest().await? {
                Some(table) if table.metadata == base.metadata => table,
                Some(_) => return Err(log.conflict("changed the definition of")),
                None => return Err(log.conflict("dropped")),
            };
            if self.reads_rows && table.files().await? != base.files().await? {
                return Err(log.conflict("changed the rows of"));
            }
        }
    }

    async fn removed(&self, table: &Table) -> Result<Vec<LiveFile>> {
        let files = match &self.removal {
            Removal::Nothing => Vec::new(),
            Removal::Everything => table.files().await?,
            Removal::Partitions => {
                let partitions: HashSet<_> = self.added.iter().map(|file| &file.partition).collect();
                let mut inside = Vec::new();
                for file in table.files().await? {
                    if partitions.contains(&file.partition(&table.definition)?) {
                        inside.push(file);
                    }
                }
                inside
            }
            Removal::Rewritten(removed) => removed.clone(),
            Removal::Compacted(removed) => {
                let live = table.files().await?;
                let is_live = |file: &LiveFile| {
                    live.binary_search_by(|live| live.path.cmp(&file.path)).is_ok_and(|at| live[at] == *file)
                };
                if !removed.iter().all(is_live) {
                    return Err(table.log.conflict("changed the rows of"));
                }
                return Ok(removed.clone());
            }
        };
        if !files.is_empty() {
            table.check_removable()?;
        }
        Ok(files)
    }

    pub(super) fn entry(&self, table: Option<&Table>, removed: &[LiveFile]) -> Bytes {
        let overwrites = matches!(self.removal, Removal::Everything | Removal::Partitions);
        let mode = ("mode", if overwrites { "Overwrite" } else { "Append" }.into());
        self.entry_with(table, removed, (self.operation == "WRITE").then_some(mode), self.load.as_slice())
    }

    pub(super) fn entry_with(
        &self,
        table: Option<&Table>,
        removed: &[LiveFile],
        parameter: Option<(&str, String)>,
        loads: &[LoadMark],
    ) -> Bytes {
        let now = Utc::now().timestamp_millis();
        let information = CommitInfo {
            timestamp: Some(now),
            operation: Some(self.operation.into()),
            operation_parameters: Some(
                parameter.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            ),
            read_version: table.map(Table::version),
            isolation_level: Some(IsolationLevel::Serializable),
            is_blind_append: Some(matches!(self.removal, Removal::Nothing) && !self.reads_rows),
            engine_info: Some(concat!("lakeql/", env!("CARGO_PKG_VERSION")).into()),
            // No two entries are equal, so a writer can tell its own.
            info: [("txnId".into(), uuid::Uuid::new_v4().to_string().into())].into(),
            ..CommitInfo::default()
        };
        let data_change = !matches!(self.removal, Removal::Compacted(_));
        let load = |load: &LoadMark| {
            kernel::Transaction::new_with_last_update(application_id(&load.id), load.fingerprint, Some(now))
        };
        let actions = std::iter::once(json!(Action::CommitInfo(information)))
            .chain(self.metadata.iter().flat_map(|metadata| metadata.actions(table.map(|table| &table.metadata))))
            .chain(loads.iter().map(|mark| json!(Action::Txn(load(mark)))))
            .chain(removed.iter().map(|file| file.removal(data_change)))
            .chain(self.added.iter().map(|file| file.addition(data_change)));
        actions.map(|action| action.to_string() + "\n").collect::<String>().into()
    }
}

impl Table {
    /// Whether `entry` became the next version.
    pub(super) async fn put_next(&self, entry: Bytes) -> Result<bool> {
        let has_landed = self.take_next_name(entry).await?;
        if has_landed {
            self.checkpoint_next().await;
        }
        Ok(has_landed)
    }

    async fn take_next_name(&self, entry: Bytes) -> Result<bool> {
        let (log, next) = (&self.log, self.version() + 1);
        // The name is also free in a log that has since been dropped, or cut off above it.
        if log.head(self.version()).await? != self.entry || !log.put(next, entry.clone()).await? {
            return Ok(false);
        }
        if !log.head(self.version()).await.is_ok_and(|now| now != self.entry) {
            return Ok(true);
        }
        match log.latest().await {
            Ok(Some(table)) if table.metadata.is_same_table(&self.metadata) => match log.head(self.version()).await {
                Ok(Some(_)) => Ok(true),
                // The log has expired around the commit, which readers may or may not have passed.
                Ok(None) => Err(log.in_doubt(log.conflict("expired the log of"), next)),
                Err(error) => Err(log.in_doubt(error, next)),
            },
            // The drop may delete the files that this entry names, so they must not be committed again.
            Ok(_) => Err(log.conflict("dropped").with_retryable(false)),
            Err(error) => Err(log.in_doubt(error, next)),
        }
    }

    async fn checkpoint_next(&self) {
        let own = self.metadata.properties().get("delta.checkpointInterval").and_then(|text| text.parse().ok());
        let next = self.version() + 1;
        if next.is_multiple_of(own.unwrap_or(CHECKPOINT_INTERVAL))
            && let Err(error) = self.log.checkpoint(next).await
        {
            tracing::warn!(table = %self.log.id, %error, "the commit stands without its checkpoint");
        }
    }
}

impl Log {
    /// Whether `entry` is now the log's entry for `version`, and not another writer's.
    pub(super) async fn put(&self, version: u64, entry: Bytes) -> Result<bool> {
        let (path, local) = (entry_path(version), self.storage.local_folder().is_some());
        let mut backoff = Backoff::default();
        // Whether a request that was not refused outright may still be on its way.
        let mut may_land = false;
        loop {
            let Err(cause) = self.store.put_opts(&path, entry.clone().into(), PutMode::Create.into()).await else {
                return Ok(true);
            };
            let error = self.cannot("commit to", &cause);
            let taken = matches!(cause, object_store::Error::AlreadyExists { .. });
            if taken && local {
                return Ok(false);
            }
            // The client repeats a request that timed out, and tells of that only in its message.
            let was_repeated = error.message().contains(" retries, max_retries");
            may_land |= !local && (was_repeated || error.kind() != ErrorKind::Auth);
            let error = match self.get(&path).await {
                Ok(Some(found)) if found != entry => return Ok(false),
                Ok(Some(_)) if local => return Err(error.with_outcome(Outcome::Committed)),
                // A client that repeats a request can run into its own first attempt.
                Ok(Some(_)) => return Ok(true),
                // S3 refuses a put while another to that name is under way, and asks for it again.
                Ok(None) if taken => match backoff.wait(self.conflict("was committing to")).await {
                    Ok(()) => continue,
                    Err(error) => error,
                },
                Err(_) if local && error.kind() != ErrorKind::Auth => return Err(self.in_doubt(error, version)),
                Ok(None) | Err(_) => error,
            };
            return Err(if may_land { self.in_doubt(error, version) } else { error });
        }
    }

    pub(super) fn in_doubt(&self, error: Error, version: u64) -> Error {
        let error = error.with_outcome(Outcome::Unknown).with_retryable(false);
        error.advise(format_args!("Look in the history of {} for version {version}", self.id))
    }

    pub async fn add_columns(&self, columns: &[Column]) -> Result<()> {
        let mut alteration = Alteration::default();
        alteration.added = columns.to_vec();
        self.alter(&alteration).await
    }

    pub async fn alter(&self, alteration: &Alteration) -> Result<()> {
        let mut backoff = Backoff::default();
        loop {
            let table = self.existing().await?;
            table.check_writable()?;
            let metadata = Some(table.metadata.altered(alteration)?).filter(|metadata| *metadata != table.metadata);
            if metadata.is_none() {
                return Ok(());
            }
            let change = Transaction { metadata, ..Transaction::new("ADD COLUMNS", Vec::new(), Removal::Nothing) };
            match change.commit(&table).await {
                Err(error) => backoff.wait(error).await?,
                Ok(()) => return Ok(()),
            }
        }
    }

    pub fn already_exists(&self) -> Error {
        Error::conflict(format!("table {} already exists", self.id))
            .with_condition(Condition::AlreadyExists)
            .with_retryable(false)
    }

    pub fn conflict(&self, deed: &str) -> Error {
        Error::conflict(format!("another writer {deed} {} during this write", self.id))
    }
}

/// Random, growing pauses between attempts that lost to another writer.
#[derive(Default)]
pub(crate) struct Backoff {
    attempts: u32,
}

impl Backoff {
    /// Each loss is another writer's commit, so this many mean a table that is never quiet.
    const ATTEMPTS: u32 = 100;

    /// Waits if `error` is a conflict that is worth another attempt, and returns it if not.
    pub async fn wait(&mut self, error: Error) -> Result<()> {
        self.attempts += 1;
        if error.kind() != ErrorKind::Conflict || !error.is_retryable() || self.attempts >= Self::ATTEMPTS {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..2 << self.attempts.min(8)))).await;
        Ok(())
    }
}
