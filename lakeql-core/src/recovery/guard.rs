//! What surrounds an attempt to commit: the claim and a saved intent before it, and a true fate after it.

use std::sync::Arc;
use std::time::Duration;

use super::intent::Ending;
use super::ledger::Ledger;
use super::{Doubts, Held, Inquiry, Intent, Naming, Proof, Recovery, Verdict};
use crate::adapter::{Effect, LoadMark};
use crate::driver::{Fate, Job, Landing, Steps, is_clash, unchanged};
use crate::model::scratch::Role;
use crate::model::task::cancelled;
use crate::{Condition, Error, Guarantee, LoadStrategy, Outcome, Result, TableInfo, TableKind};

/// For this long, the description of the table that a write began with is taken to be current.
const FRESH: Duration = Duration::from_secs(1);
/// How often a table may be said to exist, and not be found.
const CREATE_ATTEMPTS: usize = 8;

/// One load's attempts to commit. Each is an [`open`](Self::open), a [`run`](Self::run) and a [`close`](Self::close).
pub(crate) struct Guard {
    job: Arc<Job>,
    pub recovery: Recovery,
    /// Whether the commit is one that rivals cannot get in the way of, even in a catalog that swaps.
    pub stands_alone: bool,
    pub guarantee: Guarantee,
    /// How many attempts have ended.
    pub attempts: usize,
    /// Whether the last step itself said that it landed.
    pub was_acknowledged: bool,
    /// The kind of what the next step renames aside, to be dropped once it has landed.
    pub aside: Option<TableKind>,
    pub late_failure: Option<Error>,
    mark: Option<LoadMark>,
    takes_claim: bool,
    held: Option<Held>,
    ledger: Ledger,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Settled,
    /// The fate is known, but the intent may still be there, and whoever finds it needs the same traces.
    NoteLeft,
    InDoubt,
}

/// Why an attempt did not land.
pub(crate) enum Setback {
    /// An operation failed. The error says whether another attempt can help.
    Failed(Error),
    /// No attempt with these staged rows can land.
    Final(Error),
    /// The next attempt takes another way.
    Again,
    AlreadyLoaded(i64),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Job {
    /// Whether the load id is kept in the ledger, rather than by the commit itself.
    pub(crate) fn uses_ledger(&self) -> bool {
        self.options.load_id.is_some() && !self.target.writer.commits_record_load_ids()
    }

    /// Whether the commit depends on all partitions, and would not clash with one that wrote to others.
    fn misses_rivals(&self, table: Option<&TableInfo>) -> bool {
        (self.load.keys().is_some() || self.is_full_load() || self.auto_increment().is_some())
            && !self.target.writer.capabilities.partitions_clash
            && table.is_some_and(|table| !table.definition.partitioning.is_empty())
    }
}

impl Guard {
    pub fn new(job: Arc<Job>, recovery: Recovery) -> Self {
        Self {
            guarantee: job.terms.guarantee,
            job,
            recovery,
            stands_alone: false,
            attempts: 0,
            was_acknowledged: false,
            aside: None,
            late_failure: None,
            mark: None,
            takes_claim: false,
            held: None,
            ledger: Ledger::default(),
            standing: Standing::Settled,
        }
    }

    pub fn plan(&self, steps: &mut Steps<'_>) {
        let table = &self.job.target.id;
        if self.needs_claim(self.job.existing()) {
            steps.say(format!("wait for the claim on {table}"));
        }
        if let Some(id) = &self.job.options.load_id {
            steps.say(format!("stop if load {id} is in {table}, and record it with the commit if not"));
        }
    }

    /// Whether the commit needs the table to itself, because the engine does not order its writers.
    fn needs_claim(&self, table: Option<&TableInfo>) -> bool {
        self.job.uses_ledger()
            || (self.job.target.writer.swaps() && !self.stands_alone)
            || self.job.misses_rivals(table)
    }

    /// Takes the claim if it is needed, and returns the table as it is now.
    pub async fn open(&mut self, mark: Option<&LoadMark>) -> Result<Option<TableInfo>, Setback> {
        let (job, target) = (&self.job, &self.job.target);
        self.mark = mark.cloned();
        if self.takes_claim || self.needs_claim(job.existing()) {
            self.held = Some(Held::take(&self.recovery).await.map_err(Setback::Final)?);
        }
        if target.cancel.is_cancelled() {
            return Err(cancelled().into());
        }
        let is_first = self.attempts == 0 && self.held.is_none() && !job.shape.rewrites;
        let fresh = is_first && !job.is_full_load() && target.run.age(target.now()) < FRESH;
        let current = if fresh { job.existing().cloned() } else { target.describe().await? };
        if self.held.is_none() && self.needs_claim(current.as_ref()) {
            self.takes_claim = true;
            return Err(Setback::Again);
        }
        let recorded;
        (self.ledger, recorded) = match (mark, self.held.as_ref().filter(|_| job.uses_ledger())) {
            (Some(mark), Some(held)) => Ledger::look_up(target, &held.found, &mark.id).await?,
            (Some(mark), None) => (Ledger::default(), target.writer.recorded_load(&target.id, &mark.id).await?),
            (None, _) => Default::default(),
        };
        if let Some(recorded) = recorded {
            return Err(Setback::AlreadyLoaded(recorded));
        }
        if let Some(doubts) = self.doubts() {
            doubts.check(target, job.misses_rivals(current.as_ref())).map_err(Setback::Final)?;
        }
        Ok(current)
    }

    /// The commits that may still land, if this attempt has the claim.
    pub fn doubts(&self) -> Option<&Doubts> {
        self.held.as_ref().map(|held| &held.doubts)
    }

    pub fn mark(&self) -> Option<&LoadMark> {
        self.mark.as_ref()
    }

    /// Whether nothing of an earlier step is open, so that another may be tried.
    pub fn is_settled(&self) -> bool {
        self.standing == Standing::Settled
    }

    /// The intent to commit this job's load.
    pub fn intent(&self, proof: Proof, naming: Naming) -> Intent {
        Intent {
            load: self.mark.clone().filter(|_| self.job.uses_ledger()),
            repeatable: !matches!(self.job.load, LoadStrategy::Append | LoadStrategy::InsertStrict(_)),
            proof,
            naming,
            storage: self.recovery.storage_url(),
            is_piecemeal: false,
        }
    }

    /// Runs the step that commits. If its reply leaves doubt, the intent's proof settles it.
    pub async fn run(&mut self, intent: Intent, step: impl Future<Output = Result<Effect>>) -> Result<Effect> {
        let target = &self.recovery.target;
        // Whoever takes the claim over needs the note, to stop this commit or to record it.
        let note = self.held.as_ref().map(|_| target.scratch(Role::INTENT, target.stamp()));
        let saved = match &note {
            Some(note) => intent.save(target, note).await,
            None => Ok(()),
        };
        if saved.as_ref().is_err_and(|error| error.outcome() != Outcome::Unchanged) {
            // Should the note turn up later, the staging shows that its commit never began.
            self.standing = Standing::NoteLeft;
        }
        let run = async {
            saved.map_err(unchanged)?;
            Held::confirm(self.held.as_ref()).await.map_err(unchanged)?;
            if target.cancel.is_cancelled() { Err(cancelled()) } else { step.await }
        };
        let (result, aside) = (run.await, self.aside.take());
        self.was_acknowledged = result.is_ok();
        let verdict = match &result {
            Ok(_) => Verdict::Landed,
            Err(error) if error.outcome() == Outcome::Committed => {
                self.late_failure = Some(error.clone());
                Verdict::Landed
            }
            Err(error) => self.settle(&intent, error).await.unwrap_or_else(Verdict::InDoubt),
        };
        if let Verdict::InDoubt(cause) = &verdict {
            tracing::warn!(%cause, "the commit may still land");
        }
        if matches!(verdict, Verdict::Untold | Verdict::InDoubt(_)) {
            self.standing = Standing::InDoubt;
            return result;
        }
        if let Some(note) = &note {
            let ending = Ending { note, run: &target.run, verdict: &verdict, aside };
            if let Err(error) = intent.close(&self.recovery, ending, &mut self.ledger).await {
                tracing::warn!(%error, "the commit's intent is left for the next write");
                self.standing = Standing::NoteLeft;
            }
        }
        match verdict {
            Verdict::Landed => result.or_else(|_| Ok(Effect::default())),
            _ => result.map_err(unchanged),
        }
    }

    async fn settle(&self, intent: &Intent, error: &Error) -> Result<Verdict> {
        let (recovery, target, held) = (&self.recovery, &self.job.target, self.held.as_ref());
        let was_refused = error.outcome() == Outcome::Unchanged;
        let inquiry =
            Inquiry { recovery, intent, run: &target.run, held, is_recorded: false, is_stale: false, was_refused };
        let is_taken = error.condition() == Some(Condition::AlreadyExists);
        if was_refused && !intent.is_piecemeal && !(is_taken && inquiry.took_the_name_itself().await?) {
            return Ok(Verdict::Fenced);
        }
        if let Some(mark) = self.mark.as_ref().filter(|_| target.writer.commits_record_load_ids())
            && target.writer.recorded_load(&target.id, &mark.id).await? == Some(mark.fingerprint)
        {
            return Ok(Verdict::Landed);
        }
        // Settling these changes things, which is for the claim's holder alone.
        if intent.is_piecemeal || matches!(intent.proof, Proof::Renamed) {
            inquiry.confirm().await?;
        }
        inquiry.settle().await
    }

    /// Ends an attempt, and gives its fate unless the next is to follow at once.
    pub async fn close(&mut self, attempt: Result<Effect, Setback>) -> Option<Fate> {
        let target = &self.job.target;
        Held::release_any(self.held.take()).await;
        self.attempts += 1;
        Some(match attempt {
            Ok(effect) => {
                Fate::Landed(Landing { effect, guarantee: self.guarantee, late_failure: self.late_failure.take() })
            }
            Err(Setback::Again) => return None,
            Err(Setback::AlreadyLoaded(recorded)) => Fate::AlreadyLoaded(recorded),
            Err(Setback::Failed(error) | Setback::Final(error)) if self.standing == Standing::InDoubt => {
                // A swap that was cut in two must not wait for the next write.
                if target.writer.swaps() && target.describe().await.is_ok_and(|table| table.is_none()) {
                    Held::release_any(Held::take(&self.recovery).await.ok()).await;
                }
                Fate::InDoubt(error)
            }
            Err(Setback::Failed(error)) if self.is_settled() && self.may_go_again(&error) => Fate::Clashed(error),
            Err(Setback::Failed(error) | Setback::Final(error)) => Fate::Fenced(error),
        })
    }

    fn may_go_again(&self, error: &Error) -> bool {
        is_clash(error) || (error.condition() == Some(Condition::AlreadyExists) && self.attempts < CREATE_ATTEMPTS)
    }

    /// Fails while an intent may be left, as that keeps its staging.
    pub fn check_settled(&self) -> Result<()> {
        if self.is_settled() { Ok(()) } else { Err(Error::conflict("its commit is not settled yet")) }
    }
}
