//! Commit: one step that readers see whole, tried again while other writers get in the way.

mod columns;
mod external;
mod guard;
mod statement;
mod swap;

use std::time::Duration;

use self::guard::Guard;
use self::statement::Creating;
pub(crate) use self::swap::check_swap;
use crate::clean_up::Aftermath;
use crate::pipeline::{Job, Route, cancelled, clash_delays, empties_table, is_clash, until_cancelled};
use crate::recovery::{Held, Ledger, check_same_input};
use crate::stage::Staged;
use crate::{Condition, Effect, Error, Guarantee, Ident, Outcome, Result, Statement, TableInfo};

/// For this long, the description of the table that a write began with is taken to be current.
pub(crate) const FRESH: Duration = Duration::from_secs(1);
/// How often a table may be said to exist, and not be found.
const CREATE_ATTEMPTS: usize = 8;

pub(crate) enum Landing {
    Committed(Effect, Guarantee),
    AlreadyLoaded,
}

struct Committer<'a> {
    job: &'a Job,
    staged: &'a Staged,
    aftermath: &'a mut Aftermath,
    guarantee: Guarantee,
    creating: Creating,
    needs_claim: bool,
    attempts: usize,
    schema_created: bool,
    /// The error that made the table be built in slices.
    too_many_partitions: Option<Error>,
    /// Columns that the table may have gained.
    added: Vec<Ident>,
    /// What an error must say of the table's rows.
    outcome: Outcome,
    /// What failed after the commit had landed, such as making it durable.
    late_failure: Option<Error>,
}

pub(crate) async fn commit(job: &Job, staged: &Staged, aftermath: &mut Aftermath) -> Result<Landing> {
    if staged.rows == Some(0) && !empties_table(&job.target, &job.load, &job.options)? {
        return Ok(Landing::Committed(Effect::default(), job.guarantee));
    }
    let mut committer = Committer {
        job,
        staged,
        aftermath,
        guarantee: job.guarantee,
        creating: if job.target.swaps() { Creating::Aside } else { Creating::InPlace },
        needs_claim: job.needs_claim(job.existing.as_ref()),
        attempts: 0,
        schema_created: false,
        too_many_partitions: None,
        added: Vec::new(),
        outcome: Outcome::Unchanged,
        late_failure: None,
    };
    let result = committer.attempt_until_done().await;
    // A swap that was cut in two must not wait for the next write.
    if committer.outcome == Outcome::Unknown
        && job.target.swaps()
        && job.target.describe().await.is_ok_and(|table| table.is_none())
        && let Ok(held) = Held::take(&job.target).await
    {
        held.release().await;
    }
    committer.aftermath.load_is_in = result.is_ok();
    let landing = result.map_err(|error| committer.explain(error))?;
    committer.late_failure.map_or(Ok(landing), Err)
}

impl Committer<'_> {
    async fn attempt_until_done(&mut self) -> Result<Landing> {
        let target = &self.job.target;
        let mut delays = clash_delays();
        loop {
            let held = if self.needs_claim { Some(Held::take(target).await?) } else { None };
            let result = self.attempt(held.as_ref()).await;
            if let Some(held) = held {
                held.release().await;
            }
            self.attempts += 1;
            let error = match result {
                Err(Setback::Failed(error)) if !self.aftermath.unsettled => error,
                Err(Setback::Failed(error) | Setback::Final(error)) => return Err(error),
                Err(Setback::Again) => continue,
                Ok(landing) => return Ok(landing),
            };
            let lost_create = error.condition() == Some(Condition::AlreadyExists) && self.attempts < CREATE_ATTEMPTS;
            let delay = delays.next().filter(|_| lost_create || is_clash(&error)).ok_or(error.clone())?;
            tracing::info!(%error, "another writer got in the way; trying again");
            until_cancelled(&target.cancel, async {
                tokio::time::sleep(delay).await;
                Ok(())
            })
            .await?;
        }
    }

    async fn attempt(&mut self, held: Option<&Held>) -> Result<Landing, Setback> {
        let (job, target) = (self.job, &self.job.target);
        if target.cancel.is_cancelled() {
            return Err(cancelled().into());
        }
        let fresh = self.attempts == 0 && held.is_none() && !job.is_full_load() && target.run.age(target.now()) < FRESH;
        let current = if fresh { job.existing.clone() } else { target.describe().await? };
        if held.is_none() && job.needs_claim(current.as_ref()) {
            self.needs_claim = true;
            return Err(Setback::Again);
        }
        let mut guard = Guard { held, ledger: None, replaced: None };
        if let Some(mark) = &self.staged.mark {
            let recorded = match held.filter(|_| job.uses_ledger()) {
                Some(held) => guard.ledger.insert(Ledger::read(target, &held.found).await?).find(target, &mark.id)?,
                None => target.source().recorded_load(&target.id, &mark.id).await?,
            };
            if let Some(recorded) = recorded {
                check_same_input(target, Some(mark), recorded)?;
                // A store that repeats a request can make a commit clash with itself.
                self.aftermath.files_may_be_in = self.attempts > 0;
                return Ok(Landing::AlreadyLoaded);
            }
        }
        if let Some(Held { doubts, .. }) = held {
            let objects = doubts.check_objects(target, self.staged.files(), self.staged.mark.as_ref());
            doubts.check(target, job.misses_rivals(current.as_ref())).and(objects).map_err(Setback::Final)?;
            if current.is_some() && doubts.may_create(target) {
                return Err(
                    Error::conflict(format!("an earlier run of this load may have created {}", target.id)).into()
                );
            }
        }
        let current = self.fit_columns(&mut guard, current).await?;
        let effect = self.act(&mut guard, current.as_ref()).await?;
        Ok(Landing::Committed(effect, self.guarantee))
    }

    async fn act(&mut self, guard: &mut Guard<'_>, current: Option<&TableInfo>) -> Result<Effect, Setback> {
        let job = self.job;
        match (&job.route, &self.staged.readable, current) {
            (Route::AppendObject(folder), _, Some(table)) => Ok(self.append_object(guard, folder, table).await?),
            (Route::Generation(_) | Route::AppendFiles, _, Some(table)) if !job.is_full_load() => {
                Ok(self.append_files(guard, table).await?)
            }
            (Route::Generation(publish), ..) => Ok(self.publish_generation(guard, *publish, current).await?),
            (_, Some(rows), _) => self.commit_rows(guard, rows, current).await,
            (_, None, _) => Err(Setback::Final(Error::missing_table(&job.target.id))),
        }
    }

    /// Creates the table's schema, once, if that is what an error says is missing.
    async fn create_schema_after(&mut self, error: Error) -> Setback {
        if error.condition() != Some(Condition::NotFound) || std::mem::replace(&mut self.schema_created, true) {
            return error.into();
        }
        let target = &self.job.target;
        target
            .execute(Statement::CreateSchema(target.id.schema.clone()))
            .await
            .map_or_else(Setback::Final, |_| Setback::Again)
    }

    fn explain(&self, error: Error) -> Error {
        let mut error = error.with_outcome(self.outcome);
        if self.outcome == Outcome::Unknown {
            error = error.advise(match self.job.options.load_id {
                Some(_) => "The outcome is unknown: run the load again under the same load id to settle it".into(),
                None => format!(
                    "The outcome is unknown, and the rows may still arrive: look for them in {} before writing them \
                     again. A load id makes a rerun safe",
                    self.job.target.id
                ),
            });
        }
        if !self.added.is_empty() {
            let names: Vec<_> = self.added.iter().map(Ident::to_string).collect();
            error = error.advise(format!("These columns had already been added, and stay: {}", names.join(", ")));
        }
        error
    }
}

/// Why an attempt did not land.
enum Setback {
    /// A statement failed. The error says whether another attempt can help.
    Failed(Error),
    /// No attempt with these staged rows can land.
    Final(Error),
    /// The next attempt takes another way.
    Again,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
