//! What surrounds the step that commits: a saved intent before it, and a true outcome after it.

use super::Committer;
use crate::pipeline::{Store, cancelled, unchanged};
use crate::recovery::{Ending, Fate, Held, Inquiry, Intent, Ledger, Naming, Proof};
use crate::scratch::Role;
use crate::{Condition, Effect, Error, LoadStrategy, Outcome, Result, Statement};

/// The claim and ledger of one attempt, where it has them.
pub(super) struct Guard<'a> {
    pub held: Option<&'a Held>,
    pub ledger: Option<Ledger>,
    /// Drops the table that a swap renames aside, once the swap has landed.
    pub replaced: Option<Statement>,
}

impl Guard<'_> {
    pub async fn confirm(&self) -> Result<()> {
        match self.held {
            Some(held) => held.confirm().await,
            None => Ok(()),
        }
    }
}

impl Committer<'_> {
    /// The intent to commit this job's load.
    pub(super) fn intent(&self, proof: Proof) -> Intent {
        let job = self.job;
        Intent {
            load: self.staged.mark.clone().filter(|_| job.uses_ledger()),
            repeatable: !matches!(job.load, LoadStrategy::Append | LoadStrategy::InsertStrict(_)),
            proof,
            naming: Naming::default(),
            storage: job.target.store().ok().map(Store::base_url),
        }
    }

    /// Runs the step that commits. If its reply leaves doubt, the intent's proof settles its fate.
    pub(super) async fn guarded(
        &mut self,
        guard: &mut Guard<'_>,
        intent: Intent,
        step: impl Future<Output = Result<Effect>>,
    ) -> Result<Effect> {
        let target = &self.job.target;
        // Whoever takes the claim over needs the note, to stop this commit or to record it.
        let note = guard.held.map(|_| target.scratch(Role::Intent, target.stamp()));
        let saved = match &note {
            Some(note) => intent.save(target, note).await,
            None => Ok(()),
        };
        // Should the note turn up later, the staging shows that its commit never began.
        self.aftermath.unsettled |= saved.as_ref().is_err_and(|error| error.outcome() != Outcome::Unchanged);
        let run = async {
            saved.map_err(unchanged)?;
            guard.confirm().await.map_err(unchanged)?;
            if target.cancel.is_cancelled() { Err(cancelled()) } else { step.await }
        };
        let result = run.await;
        let fate = match &result {
            Ok(_) => Fate::Landed,
            Err(error) if error.outcome() == Outcome::Committed => {
                self.late_failure = Some(error.clone());
                Fate::Landed
            }
            Err(error) => self.settle(guard, &intent, error).await.unwrap_or_else(Fate::InDoubt),
        };
        self.aftermath.files_are_in = result.is_ok();
        self.aftermath.files_may_be_in = !matches!(fate, Fate::Fenced);
        if let Fate::InDoubt(cause) = &fate {
            tracing::warn!(%cause, "the commit may still land");
        }
        if matches!(fate, Fate::Untold | Fate::InDoubt(_)) {
            (self.outcome, self.aftermath.unsettled) = (Outcome::Unknown, true);
            return result;
        }
        if let Some(note) = &note {
            let ending = Ending { note, run: &target.run, fate: &fate, replaced: guard.replaced.take() };
            if let Err(error) = intent.close(target, ending, guard.ledger.get_or_insert_default()).await {
                // The next writer settles the intent again, and needs the same traces to do so.
                tracing::warn!(%error, "the commit's intent is left for the next write");
                self.aftermath.unsettled = true;
            }
        }
        match fate {
            Fate::Landed => result.or_else(|_| Ok(Effect::default())),
            _ => result.map_err(unchanged),
        }
    }

    async fn settle(&self, guard: &Guard<'_>, intent: &Intent, error: &Error) -> Result<Fate> {
        let target = &self.job.target;
        let inquiry =
            Inquiry { target, intent, run: &target.run, held: guard.held, is_recorded: false, is_stale: false };
        if error.outcome() == Outcome::Unchanged {
            match &intent.proof {
                // Some of the copies may have landed.
                Proof::Files(copies) => {
                    inquiry.confirm().await?;
                    copies.withdraw(target).await?;
                }
                _ if error.condition() == Some(Condition::AlreadyExists) && inquiry.took_the_name_itself().await? => {}
                _ => return Ok(Fate::Fenced),
            }
        }
        if let Some(mark) = self.staged.mark.as_ref().filter(|_| target.records_load_ids())
            && target.source().recorded_load(&target.id, &mark.id).await? == Some(mark.fingerprint)
        {
            return Ok(Fate::Landed);
        }
        // Settling a swap or copies changes things, which is for the claim's holder alone.
        if matches!(intent.proof, Proof::Renamed | Proof::Files(_)) {
            inquiry.confirm().await?;
        }
        inquiry.settle().await
    }
}
