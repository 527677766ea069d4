//! Commits that the engine makes from rows that it can read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;

use super::{StagingTable, swap};
use crate::adapter::{Alteration, Batches, Change, Commit, Effect, LoadMark, PartitionSlice, Rows, Statement};
use crate::conform::Shape;
use crate::driver::{Fate, Job, Load, Staged, Steps, Task, Terms, check_count};
use crate::model::scratch::{Role, Run};
use crate::recovery::{Guard, Naming, Proof, Recovery, Setback, is_refusal};
use crate::{Condition, Error, Guarantee, LoadStrategy, Result, SchemaMode, TableInfo, TableKind};

/// A way to put rows where the engine can read them. A table that it names by [`Role::STAGE`], in the target's
/// schema or the staging schema, is dropped for it.
#[async_trait]
pub trait Staging: Send + Sync {
    /// Says what [`stage`](Self::stage) would do, and returns the rows as the engine would read them.
    async fn plan(&self, job: &Job, steps: &mut Steps<'_>) -> Result<Rows>;

    /// Stages the rows, and makes them [`readable`](Staged::readable).
    async fn stage(&mut self, job: &Job, rows: Batches) -> Result<Staged>;

    /// Where the commit keeps the staged files: deletes those of the runs that are proven not to have landed.
    async fn discard(&self, _job: &Job, _is_unused: &(dyn Fn(Run) -> bool + Sync)) -> Result<()> {
        Ok(())
    }
}

/// A load that the engine commits from staged rows: by one statement, or where it has none for a full load, by a
/// rename swap. It takes the claim and keeps the ledger where the catalog needs them.
pub struct InsertFrom {
    job: Arc<Job>,
    guard: Guard,
    staging: Box<dyn Staging>,
    rows: Option<Rows>,
    creating: Creating,
    schema_created: bool,
}

/// How a table is built where there is none, or where a swap replaces it.
enum Creating {
    /// By one statement, under its public name.
    InPlace,
    /// By one statement under another name, then renamed.
    Aside,
    /// As `Aside`, a run of partitions at a time, because of this error.
    InSlices(Error),
}

#[async_trait]
impl Load for InsertFrom {
    async fn plan(&self, steps: &mut Steps<'_>) -> Result<()> {
        let (job, existing) = (&self.job, self.job.existing());
        let rows = self.staging.plan(job, steps).await?;
        steps.verify(Some(&rows)).await?;
        self.guard.plan(steps);
        let swaps = job.target.writer.swaps() && (job.is_full_load() || existing.is_none());
        let alteration = job.alteration(existing)?;
        if is_in_commit(job, &alteration) && !alteration.is_empty() && !job.shape.rewrites {
            steps.say("declare the new and wider columns in the same commit as the rows");
        } else if !swaps {
            steps.alter().await?;
        }
        let commit = |commit| Statement::Commit(Box::new(commit));
        match (existing, &job.load) {
            (None, LoadStrategy::Delete(_)) => steps.say("nothing: there is no table"),
            (None, LoadStrategy::Update(_)) => steps.say("create the table, empty"),
            _ if swaps => {
                let (like, fill) = fill_next(job, existing, &rows)?;
                if let Some(like) = like {
                    let create = Statement::CreateLike(fill.table.id.clone(), Box::new(like));
                    steps.send("create a table like it", create).await?;
                }
                steps.send("put the rows in a table of this write's own", commit(fill)).await?;
                swap::plan(job, TableKind::Table, steps).await?;
            }
            (None, _) => {
                steps.send("create the table with the rows", commit(job.create(&job.target.id, &rows))).await?
            }
            (Some(table), load) => {
                steps.send(format!("{load} in one commit"), commit(job.change(table, &rows))).await?
            }
        }
        Ok(())
    }

    async fn check(&self) -> Result<()> {
        swap::check(&self.job).await
    }

    async fn stage(&mut self, rows: Batches) -> Result<Staged> {
        let staged = self.staging.stage(&self.job, rows).await?;
        self.rows = staged.readable.clone();
        Ok(staged)
    }

    async fn recorded(&self) -> Result<Option<i64>> {
        self.guard.recovery.recorded(self.job.options.load_id.as_ref()).await
    }

    async fn commit(&mut self, mark: Option<&LoadMark>) -> Fate {
        loop {
            let attempt = self.attempt(mark).await;
            if let Some(fate) = self.guard.close(attempt).await {
                return fate;
            }
        }
    }

    async fn finish(self: Box<Self>, fate: &Fate) -> Result<()> {
        let (job, target, guard) = (&self.job, &self.job.target, &self.guard);
        guard.check_settled()?;
        let own = match fate {
            // A store that repeats a request can make a commit clash with itself.
            Fate::AlreadyLoaded(_) => job.terms.recorded.is_none() && guard.attempts <= 1,
            other => !other.is_loaded(),
        };
        // Only the commit's own reply shows whose files it was that landed.
        let twins = guard.was_acknowledged && fate.is_loaded() && job.options.load_id.is_some();
        if own {
            self.staging.discard(job, &|run| run == target.run).await?;
        } else if twins {
            self.discard_twins().await?;
        }
        guard.recovery.finish(fate).await
    }
}

impl InsertFrom {
    /// Deletes the files of the load's other runs, unless one of those landed and was undone: a restore may need them.
    async fn discard_twins(&self) -> Result<()> {
        let (job, target, is_seen) = (&self.job, &self.job.target, AtomicBool::new(false));
        let is_twin = |run: Run| target.is_twin(&run) && !target.is_abandoned(&run);
        let only_look = |run| {
            is_seen.fetch_or(is_twin(run), Relaxed);
            false
        };
        self.staging.discard(job, &only_look).await?;
        if !is_seen.into_inner() {
            return Ok(());
        }
        let history = target.source.history(&target.id).await;
        let versions = history.or_else(|error| if is_refusal(&error) { Ok(Vec::new()) } else { Err(error) })?;
        match versions.iter().filter(|version| version.load_id == job.options.load_id).count() {
            0 | 1 => self.staging.discard(job, &is_twin).await,
            _ => Ok(()),
        }
    }

    /// Completes what [`Recovery::look`] found with what this load promises.
    pub fn terms(task: &Task, found: Terms) -> Terms {
        let (writer, is_full_load) = (&task.target.writer, task.load == LoadStrategy::FullLoad);
        let guarantee = match is_full_load {
            true if writer.swaps() => Guarantee::BriefGap,
            false if !writer.capabilities.atomic_append => Guarantee::Incremental,
            _ => Guarantee::Atomic,
        };
        Terms { guarantee, runs_queries: true, ..found }
    }

    /// A load of the rows that `staging` stages.
    pub fn new(job: Arc<Job>, staging: Box<dyn Staging>) -> Self {
        Self::with_recovery(Recovery::new(&job.target), job, staging)
    }

    pub(crate) fn with_recovery(recovery: Recovery, job: Arc<Job>, staging: Box<dyn Staging>) -> Self {
        let creating = if job.target.writer.swaps() { Creating::Aside } else { Creating::InPlace };
        Self { guard: Guard::new(job.clone(), recovery), job, staging, rows: None, creating, schema_created: false }
    }

    async fn attempt(&mut self, mark: Option<&LoadMark>) -> Result<Effect, Setback> {
        let (job, mut current) = (self.job.clone(), self.guard.open(mark).await?);
        if let Some((doubt, _)) = self.guard.doubts().and_then(|doubts| doubts.kept(&job.target).next()) {
            return Err(Setback::Final(doubt.refusal(&job.target)));
        }
        let is_swap = job.is_full_load() && job.target.writer.swaps();
        if current.as_ref().is_some_and(|table| table.kind == TableKind::View || (is_swap && table.external.is_some()))
        {
            return Err(Setback::Final(job.changed("it is another kind of table")));
        }
        let mut alteration = job.alteration(current.as_ref()).map_err(Setback::Final)?;
        if let Some(table) =
            current.as_ref().filter(|_| !(alteration.is_empty() || is_swap || is_in_commit(&job, &alteration)))
        {
            job.alter(table, &std::mem::take(&mut alteration)).await?;
            current = job.target.describe().await?;
            job.check_altered(current.as_ref()).map_err(Setback::Final)?;
        }
        let rows = self.rows.clone().ok_or_else(|| Error::unsupported("the engine cannot read the staged rows"))?;
        match (&job.load, &current) {
            (_, Some(table)) if !is_swap => Ok(self.send(Commit { alteration, ..job.change(table, &rows) }).await?),
            (LoadStrategy::Delete(_), None) => Ok(Effect { deleted: Some(0), ..Effect::default() }),
            (LoadStrategy::Update(_), None) => self.create(&StagingTable::no_rows(&job).await?, None).await,
            _ => self.create(&rows, current.as_ref()).await,
        }
    }

    /// Makes a new table, which takes the place of `current`.
    async fn create(&mut self, rows: &Rows, current: Option<&TableInfo>) -> Result<Effect, Setback> {
        let job = self.job.clone();
        let target = &job.target;
        let result = match self.creating {
            Creating::InPlace if current.is_none() => self.send(job.create(&target.id, rows)).await,
            _ => self.build_and_swap(rows, current).await,
        };
        let error = match result {
            Ok(effect) => return Ok(Effect { inserted: effect.inserted.or(effect.rows), ..effect }),
            Err(error) if !self.guard.is_settled() => return Err(error.into()),
            Err(error) => error,
        };
        match (&self.creating, error.condition()) {
            (Creating::InPlace | Creating::Aside, Some(Condition::TooManyPartitions)) => {
                self.creating = Creating::InSlices(error)
            }
            (Creating::InSlices(cause), _) if is_refusal(&error) => {
                return Err(Setback::Final(
                    cause.clone().advise(format_args!("Writing it in parts failed too: {error}")),
                ));
            }
            // A catalog that refuses renames can still get a new table.
            (Creating::Aside, _) if current.is_none() && is_refusal(&error) => {
                self.creating = Creating::InPlace;
                if !target.writer.capabilities.atomic_append {
                    self.guard.guarantee = Guarantee::Incremental;
                }
            }
            (_, Some(Condition::NotFound)) if current.is_none() && !self.schema_created => {
                self.schema_created = true;
                target.writer.tables.create_schema(&target.id.schema).await.map_err(Setback::Final)?;
            }
            _ => return Err(error.into()),
        }
        Err(Setback::Again)
    }

    async fn send(&mut self, mut commit: Commit) -> Result<Effect> {
        let (target, guard) = (&self.job.target, &mut self.guard);
        commit.load = guard.mark().cloned().filter(|_| target.writer.commits_record_load_ids());
        let submitted = target.submit(Statement::Commit(Box::new(commit.clone()))).await?;
        let start = submitted.start(target, async { target.writer.tables.commit(&commit).await });
        let Some(ticket) = submitted.ticket_id() else {
            // With no ticket to settle it by, a commit that was interrupted would have no known outcome.
            return guard.run(guard.intent(Proof::None, Naming::default()), start).await;
        };
        guard.run(guard.intent(Proof::Ticket(ticket), Naming::default()), target.until_cancelled(start)).await
    }

    async fn build_and_swap(&mut self, rows: &Rows, current: Option<&TableInfo>) -> Result<Effect> {
        let (job, target, tables) = (&self.job, &self.job.target, &self.job.target.writer.tables);
        let (renames, (like, mut commit)) = (target.writer.renames()?, fill_next(job, current, rows)?);
        if self.guard.attempts > 0 {
            tables.drop_table(TableKind::Table, &commit.table.id).await?;
        }
        if let Some(like) = like {
            renames.create_like(&commit.table.id, &like).await?;
        }
        let mut written = None;
        for index in 0.. {
            let by = commit.table.definition.partitioning.clone();
            commit.slice = matches!(self.creating, Creating::InSlices(_)).then_some(PartitionSlice { by, index });
            let added = target.until_cancelled(tables.commit(&commit)).await?.rows;
            written = added.map(|added| added + written.unwrap_or_default());
            if commit.slice.is_none() || added.is_none_or(|added| added == 0) || written == rows.count {
                break;
            }
            commit.change = Change::Append;
        }
        if let (Some(written), Some(count), None, None) = (written, rows.count, &rows.pick, &rows.deletion) {
            check_count("reached the new table", written, count)?;
        }
        let naming = Naming { rows: written, ..swap::naming(job, current) };
        swap::swap(job, &mut self.guard, TableKind::Table, current, naming).await?;
        Ok(Effect { rows: written, ..Effect::default() })
    }
}

/// Whether the commit itself makes the change. It cannot if it reads a column that is not yet as it will be.
fn is_in_commit(job: &Job, alteration: &Alteration) -> bool {
    let is_read = alteration.added.iter().chain(&alteration.widened).any(|column| job.reads(&column.name));
    job.target.writer.capabilities.evolution.in_commits && !is_read
}

/// The commit that fills the table that a swap will put in the place of `current`, and
/// what that table is first created like, if the commit does not create it.
fn fill_next(job: &Job, current: Option<&TableInfo>, rows: &Rows) -> Result<(Option<TableInfo>, Commit)> {
    let next = job.target.scratch(Role::NEXT, 0);
    let Some(current) = current.filter(|_| job.options.schema != SchemaMode::Replace) else {
        return Ok((None, job.create(&next, rows)));
    };
    let altered =
        Shape { definition: job.alteration(Some(current))?.applied_to(&current.definition), ..job.shape.clone() };
    let like = TableInfo { definition: altered.declared(&job.target.writer.capabilities), ..current.clone() };
    let commit = job.commit(TableInfo { id: next, ..like.clone() }, rows, Change::Append);
    Ok((Some(like), commit))
}
