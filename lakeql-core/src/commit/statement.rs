//! Commits that the engine makes from rows it can read.

use super::guard::Guard;
use super::{Committer, Setback};
use crate::pipeline::{is_refusal, until_cancelled};
use crate::recovery::Proof;
use crate::scratch::Role;
use crate::verify::check_count;
use crate::{
    Change, Commit, Condition, Effect, Guarantee, LoadStrategy, Outcome, PartitionSlice, Result, Rows, Statement,
    TableInfo, TableKind,
};

/// How a table is built where there is none, or where a swap replaces it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Creating {
    /// By one statement, under its public name.
    InPlace,
    /// By one statement under another name, then renamed.
    Aside,
    /// As `Aside`, a run of partitions at a time.
    InSlices,
}

impl Committer<'_> {
    pub(super) async fn commit_rows(
        &mut self,
        guard: &mut Guard<'_>,
        rows: &Rows,
        current: Option<&TableInfo>,
    ) -> Result<Effect, Setback> {
        let job = self.job;
        let rows = match (&job.load, current) {
            (_, Some(table)) if !(job.is_full_load() && job.target.swaps()) => {
                return Ok(self.send(guard, job.change(table, rows)).await?);
            }
            (LoadStrategy::Delete(_), None) => return Ok(Effect { deleted: Some(0), ..Effect::default() }),
            (LoadStrategy::Update(_), None) => &crate::stage::no_rows(job).await?,
            _ => rows,
        };
        let result = match self.creating {
            Creating::InPlace if current.is_none() => self.send(guard, job.create(&job.target.id, rows)).await,
            _ => self.build_and_swap(guard, rows, current).await,
        };
        let error = match result {
            Ok(effect) => return Ok(Effect { inserted: effect.inserted.or(effect.rows), ..effect }),
            Err(error) if self.aftermath.unsettled => return Err(error.into()),
            Err(error) => error,
        };
        let is_refusal = is_refusal(&error);
        if error.condition() == Some(Condition::TooManyPartitions) && self.creating != Creating::InSlices {
            (self.creating, self.too_many_partitions) = (Creating::InSlices, Some(error));
        } else if let Some(cause) = self.too_many_partitions.clone().filter(|_| is_refusal) {
            return Err(Setback::Final(cause.advise(format_args!("Writing it in parts failed too: {error}"))));
        } else if self.creating == Creating::Aside && current.is_none() && is_refusal {
            // A catalog that refuses renames can still get a new table.
            self.creating = Creating::InPlace;
            self.guarantee =
                if job.target.capabilities.atomic_append { self.guarantee } else { Guarantee::Incremental };
        } else {
            return Err(if current.is_none() { self.create_schema_after(error).await } else { error.into() });
        }
        Err(Setback::Again)
    }

    async fn send(&mut self, guard: &mut Guard<'_>, mut commit: Commit) -> Result<Effect> {
        let target = &self.job.target;
        commit.load = self.staged.mark.clone().filter(|_| target.records_load_ids());
        let commit = target.submit(Statement::Commit(Box::new(commit))).await?;
        let Some(ticket) = commit.ticket_id() else {
            // With no ticket to settle it by, a commit that was interrupted would have no known outcome.
            return self.guarded(guard, self.intent(Proof::None), commit.start()).await;
        };
        let start = async {
            let started = async { Ok(commit.start().await) };
            until_cancelled(&target.cancel, started).await.map_err(|error| error.with_outcome(Outcome::Unknown))?
        };
        self.guarded(guard, self.intent(Proof::Ticket(ticket)), start).await
    }

    async fn build_and_swap(
        &mut self,
        guard: &mut Guard<'_>,
        rows: &Rows,
        current: Option<&TableInfo>,
    ) -> Result<Effect> {
        let (job, target) = (self.job, &self.job.target);
        if self.attempts > 0 {
            target.execute(Statement::Drop { kind: TableKind::Table, table: target.scratch(Role::Next, 0) }).await?;
        }
        let (create, mut commit) = job.fill_next(current, rows);
        if let Some(create) = create {
            target.execute(create).await?;
        }
        let mut written = None;
        for index in 0.. {
            let by = commit.table.definition.partitioning.clone();
            commit.slice = (self.creating == Creating::InSlices).then_some(PartitionSlice { by, index });
            let added = target.execute_until_cancelled(Statement::Commit(Box::new(commit.clone()))).await?.rows;
            written = added.map(|added| added + written.unwrap_or_default());
            if commit.slice.is_none() || added.is_none_or(|added| added == 0) || written == rows.count {
                break;
            }
            commit.change = Change::Append;
        }
        if let Some(count) = rows.count.filter(|_| rows.pick.is_none() && written.is_some()) {
            check_count("reached the new table", written, count)?;
        }
        self.swap(guard, TableKind::Table, current, written).await?;
        Ok(Effect { rows: written, ..Effect::default() })
    }
}
