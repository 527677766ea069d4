//! Taking a table's claim, and settling what dead writers left.
//!
//! Intents and half-done swaps are only made under the claim. So whoever gets it and
//! finds one knows that its writer is gone, and settles it before doing anything else.

use std::collections::BTreeSet;

use super::claim::Claim;
use super::doubt::{Doubt, Doubts};
use super::intent::Ending;
use super::ledger::Ledger;
use super::notes::find;
use super::{Found, Inquiry, Intent, Proof, Recovery, Verdict, swap};
use crate::model::scratch::{Role, Run};
use crate::{Chore, Result};

/// The claim on a table, after all that can be settled of dead writers' commits has been.
pub(crate) struct Held {
    claim: Claim,
    /// The table's scratch names after recovery.
    pub(super) found: Vec<Found>,
    pub(super) doubts: Doubts,
}

impl Held {
    /// Waits for the claim, taking it over from a silent writer, and settles what others left.
    pub async fn take(recovery: &Recovery) -> Result<Self> {
        let (claim, found, silent) = Claim::acquire(&recovery.target).await?;
        let mut held = Self { claim, found, doubts: Doubts::default() };
        match held.recover(recovery, silent).await {
            Ok(()) => Ok(held),
            Err(error) => {
                held.release().await;
                Err(error.context(format_args!("recovering {} from an earlier write", recovery.target.id)))
            }
        }
    }

    /// Fails as a conflict if there is a claim, and another writer has taken it over.
    pub(super) async fn confirm(held: Option<&Self>) -> Result<()> {
        match held {
            Some(held) => held.claim.confirm().await,
            None => Ok(()),
        }
    }

    pub async fn release(self) {
        self.claim.release().await;
    }

    pub async fn release_any(held: Option<Self>) {
        if let Some(held) = held {
            held.release().await;
        }
    }

    async fn recover(&mut self, recovery: &Recovery, mut dead: BTreeSet<Run>) -> Result<()> {
        let (target, found) = (&recovery.target, self.found.clone());
        dead.iter().for_each(|_| target.did(Chore::TakeOver));
        // A table comes back first, as a later commit is judged by what has the name.
        let is_stray = |old: &&Found| old.is(Role::OLD) && find(&found, Role::INTENT, &old.scratch.run).is_none();
        for old in found.iter().filter(is_stray) {
            swap::restore(target, old).await?;
            dead.insert(old.scratch.run.clone());
        }
        for note in found.iter().filter(|found| found.is(Role::INTENT)) {
            self.settle(recovery, note).await?;
            dead.insert(note.scratch.run.clone());
        }
        if !dead.is_empty() {
            dead.remove(&target.run);
            // Without its staging, a writer that was only slow can no longer commit.
            recovery.discard(&|run| dead.contains(run)).await?;
            self.found = target.survey().await?;
        }
        let has = |found: &[Found], role| found.iter().any(|found| found.is(role));
        // A table that a late rename has only just put aside is not dropped.
        if has(&self.found, Role::LEDGER)
            && target.describe().await?.is_none()
            && !has(&target.survey().await?, Role::OLD)
        {
            target.did(Chore::ForgetLoadIds);
            for note in self.found.extract_if(.., |found| found.is(Role::LEDGER)).collect::<Vec<_>>() {
                note.remove(target).await?;
            }
        }
        Ok(())
    }

    /// Settles another attempt's intent, and closes it unless its commit may still land.
    async fn settle(&mut self, recovery: &Recovery, note: &Found) -> Result<()> {
        let (target, run) = (&recovery.target, &note.scratch.run);
        let Some(intent) = Intent::read(target, note).await? else { return Ok(()) };
        let mut ledger = Ledger::read(target, &target.survey().await?).await?;
        if let Some(mark) = &intent.load {
            ledger.forget_if_undone(target, &mark.id).await?;
        }
        let is_recorded = match &intent.load {
            Some(mark) => ledger.has(&mark.id) || target.writer.recorded_load(&target.id, &mark.id).await?.is_some(),
            None => false,
        };
        let (held, is_stale) = (Some(&*self), target.is_stale(&note.scratch));
        let verdict = Inquiry { recovery, intent: &intent, run, held, is_recorded, is_stale, was_refused: false }
            .settle()
            .await?;
        target.did(match &verdict {
            Verdict::Landed => Chore::Settle(Some(true)),
            Verdict::Fenced => Chore::Settle(Some(false)),
            Verdict::Untold => Chore::Settle(None),
            Verdict::InDoubt(cause) => Chore::LeaveOpen(cause.to_string()),
        });
        if let Verdict::InDoubt(cause) = verdict {
            self.doubts.0.push(Doubt { run: run.clone(), intent, cause });
            return Ok(());
        }
        let found = if matches!(intent.proof, Proof::Renamed) { target.survey().await? } else { Vec::new() };
        let aside = find(&found, Role::OLD, run).map(|old| old.kind);
        intent.close(recovery, Ending { note: &note.id, run, verdict: &verdict, aside }, &mut ledger).await
    }
}
