//! What surrounds the step that commits: a saved intent before it, and a true outcome after it.

use super::Committer;
use crate::pipeline::{cancelled, unchanged};
use crate::recovery::{Ending, Fate, Held, Inquiry, Intent, Ledger, Naming, Proof};
use crate::scratch::Role;
use crate::{Effect, LoadStrategy, Outcome, Result, Statement};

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
        let spans_steps = matches!(intent.proof, Proof::Files(_));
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
        let fate = match result.as_ref().map_err(|error| (error, error.outcome())) {
            Ok(_) => Fate::Landed,
            Err((error, Outcome::Committed)) => {
                self.late_failure = Some(error.clone());
                Fate::Landed
            }
            Err((_, Outcome::Unchanged)) if !spans_steps => Fate::Fenced,
            Err((_, outcome)) => self.settle(guard, &intent, outcome).await.unwrap_or_else(Fate::InDoubt),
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

    /// `said` is the outcome that the step's error gave.
    async fn settle(&self, guard: &Guard<'_>, intent: &Intent, said: Outcome) -> Result<Fate> {
        let target = &self.job.target;
        if let Some(mark) = self.staged.mark.as_ref().filter(|_| target.records_load_ids())
            && target.source().recorded_load(&target.id, &mark.id).await? == Some(mark.fingerprint)
        {
            return Ok(Fate::Landed);
        }
        // The traces of a commit mean nothing once another writer has been at them.
        if !matches!(intent.proof, Proof::Ticket(_)) {
            guard.confirm().await?;
        }
        if let (Proof::Files(copies), Outcome::Unchanged) = (&intent.proof, said) {
            copies.withdraw(target).await?;
        }
        Inquiry { target, intent, run: &target.run, is_recorded: false, is_stale: false }.settle().await
    }
}
