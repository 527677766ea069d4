//! Clean up: this write's staging, what dead writers left, and what has been superseded.
//!
//! Only scratch names of the table at hand are ever removed.

mod leftovers;
mod strays;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio_util::sync::CancellationToken;

use self::leftovers::{Chore, Leftovers};
use crate::pipeline::{Job, Pipeline, Route, Target};
use crate::recovery::Held;
use crate::scratch::Run;
use crate::{Error, Maintenance, Result, Statement, TableId};

/// What a write's commit did with its staging. The default is nothing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Aftermath {
    /// The load is in the table, by this run or another.
    pub load_is_in: bool,
    /// The engine said that this run's commit landed.
    pub files_are_in: bool,
    /// This run's files may be part of the table.
    pub files_may_be_in: bool,
    /// Settling the commit may still need the staging.
    pub unsettled: bool,
}

pub(crate) async fn clean_up(job: &Job, aftermath: Aftermath) -> Result<()> {
    if aftermath.unsettled {
        return Err(Error::conflict("its commit is not settled yet"));
    }
    let target = &job.target;
    // Once a load is in, no other run of it can commit.
    let is_twin = |run: &Run| aftermath.load_is_in && *run != target.run && run.is_same_load(&target.run);
    if job.route == Route::TableFiles {
        let own = !aftermath.files_may_be_in && job.recorded.is_none();
        let twins = aftermath.files_are_in && job.options.load_id.is_some();
        let is_unused = |run: Run| (own && run == target.run) || (twins && is_twin(&run) && !target.is_abandoned(&run));
        if own || twins {
            target
                .store()?
                .delete_below(&target.folder()?, |key| Run::of_file(key.name()).is_some_and(is_unused))
                .await?;
        }
    }
    let mut left = Leftovers::find(target).await?;
    run_all(target, left.take_staging(&|run| *run == target.run, None)).await?;
    if !target.cancel.is_cancelled() {
        let is_dead = |run: &Run| is_twin(run) || target.is_abandoned(run);
        sweep(target, left, &is_dead, target.pipeline.settings.grace_period, false).await?;
    }
    Ok(())
}

/// What [`WriteStrategy::recover`](crate::WriteStrategy::recover) does.
pub(crate) async fn recover(pipeline: Arc<Pipeline>, table: &TableId, options: Maintenance) -> Result<Vec<String>> {
    let target = Target::open(pipeline, table.clone(), None, CancellationToken::new()).await?;
    let grace = options.retain.unwrap_or(target.pipeline.settings.grace_period);
    let mut left = Leftovers::find(&target).await?;
    let mut done = Vec::new();
    // Every open commit is settled now, as the history that proves it is about to expire.
    if left.has_open_commit() && options.dry_run {
        done.push("wait for a writer's claim, or take it over and settle its commit".into());
    } else if left.has_open_commit() {
        let mut held = Held::take(&target).await?;
        done = std::mem::take(&mut held.done);
        held.release().await;
        left = Leftovers::find(&target).await?;
    }
    done.extend(sweep(&target, left, &|run| target.is_abandoned(run), grace, options.dry_run).await?);
    done.extend(strays::review(&target, None, &is_past(&target, grace), options.dry_run).await?);
    done.extend(target.take_warnings());
    Ok(done)
}

/// What [`WriteStrategy::drop_table`](crate::WriteStrategy::drop_table) does.
pub(crate) async fn drop_table(pipeline: Arc<Pipeline>, table: &TableId) -> Result<Vec<String>> {
    let target = Target::open(pipeline, table.clone(), None, CancellationToken::new()).await?;
    let left = Leftovers::find(&target).await?;
    if left.is_empty() && target.describe().await?.is_none() {
        return Err(Error::missing_table(table));
    }
    if !target.swaps() && !left.has_open_commit() {
        return drop_now(&target, None).await;
    }
    let held = Held::take(&target).await?;
    let result = drop_now(&target, Some(&held)).await;
    held.release().await;
    result.map(|done| [done, target.take_warnings()].concat())
}

async fn drop_now(target: &Target, held: Option<&Held>) -> Result<Vec<String>> {
    held.map_or(Ok(()), |held| held.doubts.check(target, false))?;
    let mut done = Vec::new();
    let mut last = None;
    if let Some(table) = target.describe().await? {
        last = target.generation(&table);
        target.execute(Statement::Drop { kind: table.kind, table: table.id }).await?;
        done.push(format!("drop {}", target.id));
        match (&last, table.external) {
            (Some(run), _) if target.store().is_ok() => target.retire(run).await?,
            (Some(_), Some(files)) => {
                done.push(format!("leave the files at {}, as no `storage` is set", files.location))
            }
            _ => {}
        }
    }
    let mut left = Leftovers::find(target).await?;
    let mut chores = left.take_staging(&|run| target.is_abandoned(run), None);
    let mut published = left.retired_runs(&|_| true);
    published.extend(last);
    chores.extend(left.take_ledger());
    chores.extend(left.take_generations(&published));
    done.extend(run_all(target, chores).await?);
    if !left.unproven_generations().is_empty() {
        done.extend(strays::review(target, held, &|_| true, false).await?);
    }
    Ok(done)
}

/// Removes the staging of dead runs. The caller holds the claim.
pub(crate) async fn discard(target: &Target, is_dead: &IsDead<'_>) -> Result<Vec<String>> {
    let mut left = Leftovers::find(target).await?;
    let current = if left.has_unpublished(is_dead) { target.current_generation().await? } else { None };
    run_all(target, left.take_staging(is_dead, current.as_ref())).await
}

type IsDead<'a> = dyn Fn(&Run) -> bool + Sync + 'a;

/// Removes what dead runs left, and generations superseded longer ago than `grace`.
async fn sweep(
    target: &Target,
    mut left: Leftovers,
    is_dead: &IsDead<'_>,
    grace: Duration,
    dry_run: bool,
) -> Result<Vec<String>> {
    let mut done = Vec::new();
    let mut chores = Vec::new();
    let needs_claim = left.has_dead_commit(target, is_dead) || left.has_unpublished(is_dead);
    if needs_claim && !dry_run {
        let mut held = Held::take(target).await?;
        let discarded = discard(target, is_dead).await;
        done = std::mem::take(&mut held.done);
        held.release().await;
        done.extend(discarded?);
    } else {
        let current = if needs_claim { target.current_generation().await? } else { None };
        chores = left.take_staging(is_dead, current.as_ref());
    }
    let mut retired = left.retired_runs(&is_past(target, grace));
    if !retired.is_empty() {
        // Someone may have pointed the table back at one.
        let current = target.current_generation().await?;
        retired.retain(|run| current.as_ref() != Some(run));
        chores.extend(left.take_generations(&retired));
    }
    match dry_run {
        true => done.extend(chores.iter().map(|chore| chore.describe(target))),
        false => done.extend(run_all(target, chores).await?),
    }
    Ok(done)
}

fn is_past(target: &Target, grace: Duration) -> impl Fn(DateTime<Utc>) -> bool + Sync {
    move |marked| (target.now() - marked).to_std().unwrap_or_default() >= grace
}

async fn run_all(target: &Target, chores: Vec<Chore>) -> Result<Vec<String>> {
    let mut done = Vec::new();
    for chore in chores {
        chore.run(target).await?;
        done.push(chore.describe(target));
    }
    Ok(done)
}
