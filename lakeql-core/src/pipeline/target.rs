//! One run's view of one table: its catalog, its scratch names, and the calls that every step makes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tokio_util::sync::CancellationToken;

use super::{Pipeline, Staging, Store};
use crate::scratch::{self, Names, Role, Run, Scratch};
use crate::{
    Capabilities, Condition, DataSource, Effect, Error, LoadId, Replace, Result, SchemaId, Statement, StorageKey,
    TableId, TableInfo, TableKind, Ticket,
};

/// After this long a silent run is dead, and its requests are no longer on their way.
/// It is the one thing that clocks must agree on, so it is far more than they differ by.
const STALE_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub(crate) struct Target {
    pub pipeline: Arc<Pipeline>,
    pub id: TableId,
    pub capabilities: Capabilities,
    pub run: Run,
    pub names: Names,
    pub cancel: CancellationToken,
    began: Instant,
    warnings: Arc<Mutex<Vec<String>>>,
}

/// A statement that has not started, with the engine's ticket for it if there is one.
pub(crate) struct Submitted<'a> {
    source: &'a dyn DataSource,
    statement: Statement,
    ticket: Option<Ticket>,
}

impl Submitted<'_> {
    pub fn ticket_id(&self) -> Option<String> {
        self.ticket.as_ref().map(|ticket| ticket.id.clone())
    }

    pub async fn start(&self) -> Result<Effect> {
        match &self.ticket {
            Some(ticket) => self.source.start(&self.statement, ticket).await,
            None => self.source.execute(&self.statement).await,
        }
    }
}

/// A scratch table, view or note that a listing showed.
#[derive(Debug, Clone)]
pub(crate) struct Found {
    pub id: TableId,
    pub kind: TableKind,
    pub scratch: Scratch,
}

impl Found {
    pub fn is(&self, role: Role) -> bool {
        self.scratch.role == role
    }

    /// The statement that removes it.
    pub fn removal(&self) -> Statement {
        match self.scratch.role {
            Role::Claim | Role::Beat | Role::Intent | Role::Ledger => Statement::DropNote(self.id.clone()),
            _ => Statement::Drop { kind: self.kind, table: self.id.clone() },
        }
    }
}

impl Target {
    pub async fn open(
        pipeline: Arc<Pipeline>,
        id: TableId,
        load: Option<&LoadId>,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let capabilities = until_cancelled(&cancel, pipeline.source.capabilities(&id.schema)).await?;
        let (names, run) = (Names::of(&id), Run::start(load, (pipeline.settings.clock)()));
        Ok(Self { names, run, pipeline, id, capabilities, cancel, began: Instant::now(), warnings: Arc::default() })
    }

    pub fn now(&self) -> DateTime<Utc> {
        (self.pipeline.settings.clock)()
    }

    /// Whether a run began so long ago that it is taken to be dead.
    pub fn is_abandoned(&self, run: &Run) -> bool {
        run.age(self.now()) > STALE_AFTER
    }

    /// Whether a claim, beat or intent was posted that long ago.
    pub fn is_stale(&self, note: &Scratch) -> bool {
        note.run.age(self.now()).saturating_sub(Duration::from_millis(note.stamp)) > STALE_AFTER
    }

    /// Keeps something that a person must hear of, for the receipt.
    pub fn warn(&self, warning: String) {
        tracing::warn!("{warning}");
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn source(&self) -> &dyn DataSource {
        self.pipeline.source.as_ref()
    }

    pub fn store(&self) -> Result<&Store> {
        match &self.pipeline.staging {
            Staging::Files(store) => Ok(store),
            Staging::Statements => Err(Error::config(format!(
                "{} has files of an unfinished load, which only the storage strategy can settle",
                self.id
            ))),
        }
    }

    /// Whether the catalog replaces tables by renaming, and so leaves ordering writers to us.
    pub fn swaps(&self) -> bool {
        self.capabilities.replace == Replace::RenameSwap
    }

    /// Whether commits record load ids. A swap would lose them with the table.
    pub fn records_load_ids(&self) -> bool {
        self.capabilities.records_load_ids && !self.swaps()
    }

    /// This run's scratch name in the table's schema.
    pub fn scratch(&self, role: Role, stamp: u64) -> TableId {
        self.id.schema.table(self.names.name(role, &self.run, stamp))
    }

    /// A stamp that this run has not used, as long as a statement takes a millisecond.
    pub fn stamp(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    /// The schema that the settings name for staging tables.
    pub fn staging_schema(&self) -> SchemaId {
        let settings = &self.pipeline.settings;
        SchemaId {
            catalog: settings.staging_catalog.clone().or_else(|| self.id.schema.catalog.clone()),
            name: settings.staging_schema.clone().unwrap_or_else(|| self.id.schema.name.clone()),
        }
    }

    /// The folder for the table's files.
    pub fn folder(&self) -> Result<StorageKey> {
        self.store()?.tables.folder(&self.id)
    }

    /// A run's scratch folder or marker object.
    pub fn key(&self, role: Role, run: &Run) -> Result<StorageKey> {
        self.folder()?.join(&self.names.name(role, run, 0))
    }

    pub fn retired_marker(&self, run: &Run) -> Result<StorageKey> {
        self.folder()?.join(&self.names.name(Role::Retired, run, scratch::PROVEN))
    }

    /// Marks a generation that has lost the public name, so that it goes after the grace period.
    pub async fn retire(&self, run: &Run) -> Result<()> {
        self.store()?.touch(&self.retired_marker(run)?).await
    }

    /// The run whose generation a table reads, if it reads one of this table's.
    pub fn generation(&self, table: &TableInfo) -> Option<Run> {
        let folder = table.external.as_ref()?.location.trim_end_matches('/').rsplit('/').next()?;
        self.names.parse(folder).filter(|scratch| scratch.role == Role::Data).map(|scratch| scratch.run)
    }

    /// The run whose generation the table reads now.
    pub async fn current_generation(&self) -> Result<Option<Run>> {
        Ok(self.describe().await?.and_then(|table| self.generation(&table)))
    }

    /// Whether the table reads this folder now.
    pub async fn reads(&self, folder: &StorageKey) -> Result<bool> {
        let current = self.current_generation().await?.map(|run| self.key(Role::Data, &run)).transpose()?;
        Ok(current.as_ref() == Some(folder))
    }

    pub async fn describe(&self) -> Result<Option<TableInfo>> {
        self.source().describe(&self.id).await
    }

    pub async fn execute(&self, statement: Statement) -> Result<Effect> {
        self.source().execute(&statement).await
    }

    pub async fn submit(&self, statement: Statement) -> Result<Submitted<'_>> {
        let source = self.source();
        Ok(Submitted { source, ticket: source.submit(&statement).await?, statement })
    }

    /// Runs a statement that may take long, and stops it if the write is cancelled.
    pub async fn execute_until_cancelled(&self, statement: Statement) -> Result<Effect> {
        until_cancelled(&self.cancel, self.execute(statement)).await
    }

    pub async fn rename(&self, kind: TableKind, from: &TableId, to: &TableId) -> Result<Effect> {
        self.execute(Statement::Rename { kind, from: from.clone(), to: to.clone() }).await
    }

    /// Creates something, and its schema if that turns out to be missing. Asking for the schema
    /// first would need a right that most writers lack.
    pub async fn creating_schema<T, F>(&self, schema: &SchemaId, create: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match create().await {
            Err(error) if error.condition() == Some(Condition::NotFound) => {
                self.execute(Statement::CreateSchema(schema.clone())).await?;
                create().await
            }
            result => result,
        }
    }

    pub async fn put_note(&self, name: &TableId, text: &str) -> Result<()> {
        let put = || self.execute(Statement::PutNote { name: name.clone(), text: text.into() });
        self.creating_schema(&name.schema, put).await.map(drop)
    }

    /// This table's scratch names in its own schema.
    pub async fn survey(&self) -> Result<Vec<Found>> {
        self.survey_schema(&self.id.schema).await
    }

    pub async fn survey_schema(&self, schema: &SchemaId) -> Result<Vec<Found>> {
        let entries = self.source().tables(schema, scratch::PREFIX).await?;
        let found = entries.into_iter().filter_map(|entry| {
            let scratch = self.names.parse(entry.name.as_str())?;
            Some(Found { id: schema.table(entry.name), kind: entry.kind, scratch })
        });
        Ok(found.collect())
    }
}

pub(crate) async fn until_cancelled<T>(cancel: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(cancelled()),
        result = work => result,
    }
}

pub(crate) fn cancelled() -> Error {
    Error::cancelled("the write was cancelled")
}
