//! The rename swap: the old table goes aside, and the new one takes its name.

use super::Committer;
use super::guard::Guard;
use crate::pipeline::{Job, is_refusal};
use crate::recovery::{Intent, Naming, Proof};
use crate::scratch::Role;
use crate::{Condition, Effect, Error, ErrorKind, Guarantee, Outcome, Result, Statement, TableInfo, TableKind};

/// Fails, before any row is sent, if a job has to rename its table in a catalog that cannot.
pub(crate) async fn check_swap(job: &Job) -> Result<()> {
    if !job.renames_its_table() || job.recorded.is_some() {
        return Ok(());
    }
    let target = &job.target;
    let [scratch, renamed] = [1, 2].map(|stamp| target.scratch(Role::Stage, stamp));
    target.source().check_rename(&scratch, &renamed).await.map_err(|error| explain_refusal(job, error))
}

impl Committer<'_> {
    /// Gives the public name to this run's `next` table or view, which has so many rows if that is known.
    pub(super) async fn swap(
        &mut self,
        guard: &mut Guard<'_>,
        kind: TableKind,
        current: Option<&TableInfo>,
        rows: Option<u64>,
    ) -> Result<Effect> {
        let (job, target) = (self.job, &self.job.target);
        let (public, next, old) = (&target.id, target.scratch(Role::Next, 0), target.scratch(Role::Old, 0));
        let mut intent = Intent { naming: Naming { rows, ..job.naming(current, None) }, ..self.intent(Proof::Renamed) };
        let Some(current) = current else {
            let rename = async { target.rename(kind, &next, public).await.map_err(unless_rejected) };
            return self.guarded(guard, intent, rename).await;
        };
        self.guarantee = self.guarantee.max(Guarantee::BriefGap);
        target.execute(Statement::CopyGrants { from: public.clone(), to: next.clone() }).await?;
        let aside = Statement::Rename { kind: current.kind, from: public.clone(), to: old.clone() };
        let aside = target.submit(aside).await?;
        intent.naming.ticket = aside.ticket_id();
        let renames = async {
            aside.start().await.map_err(|error| unless_rejected(explain_refusal(job, error)))?;
            // However this one fails, the first has to be undone.
            target.rename(kind, &next, public).await.map_err(|error| to_settle(&error))
        };
        guard.replaced = Some(Statement::Drop { kind: current.kind, table: old });
        self.guarded(guard, intent, renames).await
    }
}

fn explain_refusal(job: &Job, error: Error) -> Error {
    if !is_refusal(&error) {
        return error;
    }
    error.context(format_args!("a full load replaces {} by renaming it, which was refused", job.target.id)).advise(
        "Allow renames in the catalog, or use an Iceberg or Delta table, or a new name that the `storage` strategy \
         publishes as a view",
    )
}

/// A metastore can say "not found" of a slow rename that it made.
fn unless_rejected(error: Error) -> Error {
    let is_rejected = error.outcome() == Outcome::Unchanged && error.condition() != Some(Condition::NotFound);
    if is_rejected { error } else { to_settle(&error) }
}

/// Settling a swap voids its new table, so the error must not invite another attempt with it.
fn to_settle(error: &Error) -> Error {
    let retryable = error.is_retryable() && error.kind() != ErrorKind::Conflict;
    Error::new(error.kind(), error.message()).with_outcome(Outcome::Unknown).with_retryable(retryable)
}
