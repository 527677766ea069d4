//! The rename swap: the old table goes aside, and the new one takes its name.

use crate::adapter::{Effect, Statement};
use crate::driver::{Job, Steps};
use crate::model::scratch::Role;
use crate::recovery::{Guard, Naming, Proof, is_refusal};
use crate::{Condition, Error, ErrorKind, Guarantee, Outcome, Result, TableInfo, TableKind};

/// Fails, before any row is sent, if a full load has to rename its table in a catalog that cannot.
pub(crate) async fn check(job: &Job) -> Result<()> {
    let target = &job.target;
    if !(job.is_full_load() && target.writer.swaps() && job.existing().is_some()) {
        return Ok(());
    }
    let [scratch, renamed] = [1, 2].map(|stamp| target.scratch(Role::STAGE, stamp));
    let tried = async { target.writer.renames()?.check_rename(&scratch, &renamed).await };
    tried.await.map_err(|error| explain_refusal(job, error))
}

pub(crate) async fn plan(job: &Job, kind: TableKind, steps: &mut Steps<'_>) -> Result<()> {
    let (public, next, old) = (&job.target.id, job.target.scratch(Role::NEXT, 0), job.target.scratch(Role::OLD, 0));
    if let Some(existing) = job.existing() {
        steps.say("carry the grants over");
        steps.send("rename the old table aside", Statement::Rename(existing.kind, public.clone(), old)).await?;
    }
    steps.send("give the new table its name", Statement::Rename(kind, next, public.clone())).await
}

/// What a commit does that takes the public name from `current`.
pub(crate) fn naming(job: &Job, current: Option<&TableInfo>) -> Naming {
    Naming {
        replaces: current.is_some(),
        supersedes: current.and_then(|table| job.target.maker(table)),
        ..Naming::default()
    }
}

/// Gives the public name to this run's `next` table or view.
pub(crate) async fn swap(
    job: &Job,
    guard: &mut Guard,
    kind: TableKind,
    current: Option<&TableInfo>,
    naming: Naming,
) -> Result<Effect> {
    let (target, renames) = (&job.target, job.target.writer.renames()?);
    let (public, next, old) = (&target.id, target.scratch(Role::NEXT, 0), target.scratch(Role::OLD, 0));
    let rename = async |kind, from, to| renames.rename(kind, from, to).await.map(|()| Effect::default());
    let Some(current) = current else {
        let rename = async { rename(kind, &next, public).await.map_err(unless_rejected) };
        return guard.run(guard.intent(Proof::Renamed, naming), rename).await;
    };
    guard.guarantee = guard.guarantee.max(Guarantee::BriefGap);
    renames.copy_grants(public, &next).await?;
    let aside = target.submit(Statement::Rename(current.kind, public.clone(), old.clone())).await?;
    let both = async {
        let first = aside.start(target, rename(current.kind, public, &old));
        first.await.map_err(|error| unless_rejected(explain_refusal(job, error)))?;
        // However this one fails, the first has to be undone.
        rename(kind, &next, public).await.map_err(to_settle)
    };
    guard.aside = Some(current.kind);
    guard.run(guard.intent(Proof::Renamed, Naming { ticket: aside.ticket_id(), ..naming }), both).await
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
    if is_rejected { error } else { to_settle(error) }
}

/// Settling a swap voids its new table, so the error must not invite another attempt with it.
fn to_settle(error: Error) -> Error {
    let retryable = error.is_retryable() && error.kind() != ErrorKind::Conflict;
    error.with_condition(None).with_outcome(Outcome::Unknown).with_retryable(retryable)
}
