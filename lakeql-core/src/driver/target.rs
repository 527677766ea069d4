//! One run's view of one table.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tokio_util::sync::CancellationToken;

use super::{Settings, Strategy};
use crate::adapter::{DataSource, Writer};
use crate::model::scratch::{Names, Role, Run};
use crate::model::task::until_cancelled;
use crate::{Chore, Condition, Outcome, Result, SchemaId, TableId, TableInfo, WriteOptions};

/// After this long a silent run is dead, and its requests are no longer on their way.
/// It is the one thing that clocks must agree on, so it is far more than they differ by.
pub(crate) const STALE_AFTER: Duration = Duration::from_secs(24 * 3600);

/// One run's view of one table. Clones share their warnings and chores.
#[derive(Clone)]
pub struct Target {
    /// The table.
    pub id: TableId,
    /// The adapter's read half.
    pub source: Arc<dyn DataSource>,
    /// Its write half, for the table's catalog.
    pub writer: Writer,
    /// The strategy's settings.
    pub settings: Settings,
    /// This run, whose name its files and scratch tables bear.
    pub run: Run,
    /// The table's scratch names.
    pub names: Names,
    /// Cancelled when the write is to stop.
    pub cancel: CancellationToken,
    began: Instant,
    journal: Arc<Mutex<Journal>>,
}

#[derive(Default)]
pub(super) struct Journal {
    pub warnings: Vec<String>,
    pub chores: Vec<Chore>,
}

impl Target {
    pub(super) async fn open(strategy: &impl Strategy, id: TableId, options: &WriteOptions) -> Result<Self> {
        let (source, settings, cancel) =
            (strategy.source().clone(), strategy.settings().clone(), options.cancel.clone());
        let writer = until_cancelled(&cancel, strategy.writer(&id.schema)).await?;
        let (names, run) = (Names::of(&id), Run::start(options.load_id.as_ref(), (settings.clock)()));
        Ok(Self { id, source, writer, settings, run, names, cancel, began: Instant::now(), journal: Arc::default() })
    }

    /// The time by the strategy's clock.
    pub fn now(&self) -> DateTime<Utc> {
        (self.settings.clock)()
    }

    /// Whether a run began so long ago, a day, that it is taken to be dead.
    pub fn is_abandoned(&self, run: &Run) -> bool {
        run.age(self.now()) > STALE_AFTER
    }

    /// Whether a run is another one of this run's load id.
    pub fn is_twin(&self, run: &Run) -> bool {
        *run != self.run && run.is_same_load(&self.run)
    }

    /// Keeps something that a person must hear of, for the receipt.
    pub fn warn(&self, warning: String) {
        tracing::warn!("{warning}");
        self.journal().warnings.push(warning);
    }

    /// Keeps something that was done, for `maintain` and `drop_table` to return.
    pub fn did(&self, chore: Chore) {
        self.journal().chores.push(chore);
    }

    pub(super) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// This run's scratch name in the table's schema.
    pub fn scratch(&self, role: Role, stamp: u64) -> TableId {
        self.id.schema.table(self.names.name(role, &self.run, stamp))
    }

    /// A stamp that this run has not used, as long as a statement takes a millisecond.
    pub(crate) fn stamp(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    /// The schema that the settings name for staging tables.
    pub fn staging_schema(&self) -> SchemaId {
        SchemaId {
            catalog: self.settings.staging_catalog.clone().or_else(|| self.id.schema.catalog.clone()),
            name: self.settings.staging_schema.clone().unwrap_or_else(|| self.id.schema.name.clone()),
        }
    }

    /// The table as it is now.
    pub async fn describe(&self) -> Result<Option<TableInfo>> {
        self.source.describe(&self.id).await
    }

    /// Runs work that may take long, and drops it if the write is cancelled. Its outcome is then unknown.
    pub async fn until_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        until_cancelled(&self.cancel, async { Ok(work.await) })
            .await
            .map_err(|error| error.with_outcome(Outcome::Unknown))?
    }

    /// Creates something, and its schema if that turns out to be missing. Asking for the schema
    /// first would need a right that most writers lack.
    pub async fn creating_schema<T, F>(&self, schema: &SchemaId, create: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match create().await {
            Err(error) if error.condition() == Some(Condition::NotFound) => {
                self.writer.tables.create_schema(schema).await?;
                create().await
            }
            result => result,
        }
    }
}
