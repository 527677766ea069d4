//! A write strategy of one's own: read the whole input into files first, and only then trouble the engine.
//!
//! A source that cannot wait, such as a cursor with a timeout, is drained at the speed of storage rather than of
//! INSERTs, and input with a bad last row never reaches the engine. The rows then land by one commit that records
//! the load id. So the catalog must order and record its commits, as the embedded lake does.

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql::adapter::scratch::{Role, Run};
use lakeql::adapter::{Batches, DataFile, Effect, LoadMark, Rows, Statement, StorageKey};
use lakeql::strategy::{
    Fate, FileWriter, Job, Load, Recovery, Settings, Staged, Staging, StagingTable, Steps, Strategy, Target, Task,
    Terms,
};
use lakeql::{Chore, Column, Condition, DataSource, Error, LoadStrategy, Maintenance, Result, StorageOps, TableInfo};

use crate::formats::ArrowStream;

/// A file is read back whole.
const FILE_BYTES: u64 = 32 << 20;

/// Spools the rows to storage, sends them to the engine from there, and commits once.
#[derive(Clone)]
pub struct Spool {
    /// The engine.
    pub source: Arc<dyn DataSource>,
    /// Where the files wait. The engine need not reach it.
    pub storage: Arc<dyn StorageOps>,
    /// The most rows in one statement. Unset, a statement carries as many as fit.
    pub batch_size: Option<NonZeroUsize>,
    /// The settings that every strategy has.
    pub settings: Settings,
}

#[async_trait]
impl Strategy for Spool {
    const NAME: &'static str = "spool";
    type Findings = ();

    fn source(&self) -> &Arc<dyn DataSource> {
        &self.source
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    async fn look(&self, task: &Task) -> Result<(Terms, ())> {
        let (writer, capabilities) = (&task.target.writer, &task.target.writer.capabilities);
        if !(writer.commits_record_load_ids() && capabilities.atomic_append && capabilities.partitions_clash) {
            let message = format!("a {} catalog does not order and record its commits", capabilities.label);
            return Err(Error::unsupported(message).advise("Use the `insert` strategy"));
        }
        let mut terms = Recovery::new(&task.target).look(task).await?;
        terms.serializer = Some(Arc::new(ArrowStream));
        Ok((terms, ()))
    }

    async fn begin(&self, job: Arc<Job>, (): ()) -> Result<Box<dyn Load>> {
        let folder = StorageKey::parse(&job.target.names.name(Role::STAGE, &job.target.run, 0))?;
        let staging = StagingTable::new(&job).await?.limited(self.batch_size, None);
        Ok(Box::new(SpooledLoad { spool: self.clone(), job, folder, staging, rows: None }))
    }

    async fn sweep(&self, target: &Target, options: Maintenance) -> Result<()> {
        self.delete_folders(target, |run| target.is_abandoned(run), options.dry_run).await?;
        Recovery::new(target).sweep(options).await
    }

    async fn remove(&self, target: &Target) -> Result<()> {
        self.delete_folders(target, |run| target.is_abandoned(run), false).await?;
        Recovery::new(target).drop_table().await
    }
}

impl Spool {
    /// A folder's scratch name tells its table and its run.
    async fn delete_folders(&self, target: &Target, is_over: impl Fn(&Run) -> bool, dry_run: bool) -> Result<()> {
        for folder in self.storage.list_level(&StorageKey::default()).await?.folders {
            if target.names.parse(folder.name()).is_some_and(|name| is_over(&name.run)) {
                if !dry_run {
                    self.storage.delete_below(&folder, |_| true).await?;
                }
                target.did(Chore::Delete(self.storage.url(&folder)));
            }
        }
        Ok(())
    }

    fn read_back(&self, files: Vec<DataFile>) -> Batches {
        let storage = self.storage.clone();
        let read = move |file: DataFile| {
            let storage = storage.clone();
            async move { ArrowStream::read(storage.read(&file.key).await?) }
        };
        stream::iter(files).then(read).try_flatten().boxed()
    }
}

struct SpooledLoad {
    spool: Spool,
    job: Arc<Job>,
    folder: StorageKey,
    staging: StagingTable,
    rows: Option<Rows>,
}

#[async_trait]
impl Load for SpooledLoad {
    async fn plan(&self, steps: &mut Steps<'_>) -> Result<()> {
        let job = &self.job;
        steps.say(format!("spool the rows to {}", self.spool.storage.url(&self.folder)));
        let rows = self.staging.plan(job, steps).await?;
        steps.verify(Some(&rows)).await?;
        let commit = match (job.existing(), &job.load) {
            (Some(table), _) => job.change(table, &rows),
            (None, LoadStrategy::Update(_) | LoadStrategy::Delete(_)) => {
                steps.say("change no row: there is no table");
                return Ok(());
            }
            (None, _) => job.create(&job.target.id, &rows),
        };
        steps.send(format!("{} in one commit", job.load), Statement::Commit(Box::new(commit))).await
    }

    async fn stage(&mut self, rows: Batches) -> Result<Staged> {
        let (job, storage) = (&self.job, self.spool.storage.clone());
        let writer = FileWriter::new(storage, Arc::new(ArrowStream), self.folder.clone(), job.target.run.file_stem());
        let files = writer.file_bytes(FILE_BYTES).write(Column::to_arrow_schema(&job.staged_columns()), rows).await?;
        let count = files.len() as u64;
        let mut staged = self.staging.stage(job, self.spool.read_back(files)).await?;
        (self.rows, staged.files) = (staged.readable.clone(), count);
        Ok(staged)
    }

    async fn recorded(&self) -> Result<Option<i64>> {
        Recovery::new(&self.job.target).recorded(self.job.options.load_id.as_ref()).await
    }

    async fn commit(&mut self, mark: Option<&LoadMark>) -> Fate {
        // What fails before the commit is sent can never land.
        let fate = self.attempt(mark).await.unwrap_or_else(Fate::Fenced);
        if fate.is_loaded() {
            return fate;
        }
        // A recorded id settles it, since no second commit of that id can land. A missing one proves nothing.
        match (self.recorded().await.ok().flatten(), fate) {
            (Some(found), Fate::InDoubt(_)) if mark.is_some_and(|mark| mark.fingerprint == found) => {
                Fate::from(Ok(Effect::default()))
            }
            (Some(found), _) => Fate::AlreadyLoaded(found),
            (None, Fate::Fenced(error)) if error.condition() == Some(Condition::AlreadyExists) => Fate::Clashed(error),
            (None, fate) => fate,
        }
    }

    async fn finish(self: Box<Self>, fate: &Fate) -> Result<()> {
        let target = &self.job.target;
        let is_over = |run: &Run| *run == target.run || (fate.is_loaded() && target.is_twin(run));
        self.spool.delete_folders(target, is_over, false).await?;
        Recovery::new(target).finish(fate).await
    }
}

impl SpooledLoad {
    async fn attempt(&self, mark: Option<&LoadMark>) -> Result<Fate> {
        let (job, target) = (&self.job, &self.job.target);
        let rows = self.rows.as_ref().ok_or_else(|| Error::storage("no rows are staged"))?;
        let mut commit = match (self.table_with_every_column().await?, &job.load) {
            (Some(table), _) => job.change(&table, rows),
            (None, LoadStrategy::Delete(_)) => return Ok(Fate::from(Ok(Effect::default()))),
            (None, LoadStrategy::Update(_)) => job.create(&target.id, &StagingTable::no_rows(job).await?),
            (None, _) => job.create(&target.id, rows),
        };
        commit.load = mark.cloned();
        Ok(target.creating_schema(&target.id.schema, || target.writer.tables.commit(&commit)).await.into())
    }

    /// The table as it is now, as other writers may have changed it since the write began.
    async fn table_with_every_column(&self) -> Result<Option<TableInfo>> {
        loop {
            let table = self.job.target.describe().await?;
            match (self.job.alteration(table.as_ref())?, &table) {
                (needed, Some(table)) if !needed.is_empty() => self.job.alter(table, &needed).await?,
                _ => return Ok(table),
            }
        }
    }
}
