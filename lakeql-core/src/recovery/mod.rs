//! Writers that race or die: claims, intents and the ledger of load ids.
//!
//! Intents and half-done swaps are only made under a table's claim. So whoever gets the claim and
//! finds one knows that its writer is gone, and settles it before doing anything else.

mod claim;
mod copies;
mod doubt;
mod intent;
mod ledger;
mod proof;
mod swap;

use std::collections::BTreeSet;

use self::claim::Claim;
pub(crate) use self::claim::seems_silent;
pub(crate) use self::copies::Copies;
use self::doubt::{Doubt, Doubts};
pub(crate) use self::intent::{Ending, Intent, Naming};
pub(crate) use self::ledger::{Ledger, check_same_input};
pub(crate) use self::proof::{Fate, Inquiry, Proof};
use crate::pipeline::{Found, Target, until_cancelled};
use crate::scratch::{Role, Run};
use crate::{Result, StorageKey, TableInfo, WriteOptions};

/// The claim on a table, after all that can be settled of dead writers' commits has been.
pub(crate) struct Held {
    claim: Claim,
    /// The table's scratch names after recovery.
    pub found: Vec<Found>,
    pub doubts: Doubts,
    /// What recovery did, a line each.
    pub done: Vec<String>,
}

impl Held {
    /// Waits for the claim, taking it over from a silent writer, and settles what others left.
    pub async fn take(target: &Target) -> Result<Self> {
        let (claim, found, silent) = Claim::acquire(target).await?;
        let mut held = Self { claim, found, doubts: Doubts::default(), done: Vec::new() };
        match held.recover(target, silent).await {
            Ok(()) => Ok(held),
            Err(error) => {
                held.release().await;
                Err(error.context(format_args!("recovering {} from an earlier write", target.id)))
            }
        }
    }

    /// Fails as a conflict if another writer has taken over.
    pub async fn confirm(&self) -> Result<()> {
        self.claim.confirm().await
    }

    pub async fn release(self) {
        self.claim.release().await;
    }

    async fn recover(&mut self, target: &Target, mut dead: BTreeSet<Run>) -> Result<()> {
        self.done.extend(dead.iter().map(|_| "take over the claim of a silent writer".into()));
        let found = self.found.clone();
        // A table comes back first, as a later commit is judged by what has the name.
        let is_stray = |old: &&Found| old.is(Role::Old) && swap::find(&found, Role::Intent, &old.scratch.run).is_none();
        for old in found.iter().filter(is_stray) {
            swap::restore(target, old).await?;
            self.done.push("restore a table that a swap had renamed aside".into());
            dead.insert(old.scratch.run.clone());
        }
        for note in found.iter().filter(|found| found.is(Role::Intent)) {
            self.settle(target, note).await?;
            dead.insert(note.scratch.run.clone());
        }
        if !dead.is_empty() {
            dead.remove(&target.run);
            // Without its staging, a writer that was only slow can no longer commit.
            self.done.extend(crate::clean_up::discard(target, &|run| dead.contains(run)).await?);
            self.found = target.survey().await?;
        }
        let has = |found: &[Found], role| found.iter().any(|found| found.is(role));
        // A table that a late rename has only just put aside is not dropped.
        if has(&self.found, Role::Ledger)
            && target.describe().await?.is_none()
            && !has(&target.survey().await?, Role::Old)
        {
            self.done.push("forget the load ids of a table that was dropped".into());
            for note in self.found.extract_if(.., |found| found.is(Role::Ledger)).collect::<Vec<_>>() {
                target.execute(note.removal()).await?;
            }
        }
        Ok(())
    }

    /// Settles another attempt's intent, and closes it unless its commit may still land.
    async fn settle(&mut self, target: &Target, note: &Found) -> Result<()> {
        let Some(intent) = Intent::read(target, note).await? else { return Ok(()) };
        let run = &note.scratch.run;
        let mut ledger = Ledger::read(target, &target.survey().await?).await?;
        let is_recorded = intent.load.as_ref().is_some_and(|mark| ledger.has(&mark.id));
        let is_stale = target.is_stale(&note.scratch);
        let fate = Inquiry { target, intent: &intent, run, held: Some(self), is_recorded, is_stale }.settle().await?;
        self.done.push(match &fate {
            Fate::Landed => "finish the commit of an earlier write".into(),
            Fate::Fenced => "undo the commit of an earlier write".into(),
            Fate::Untold => "close the commit of an earlier write; the catalog cannot tell if it landed".into(),
            Fate::InDoubt(cause) => format!("leave the commit of an earlier write open, as it may still land: {cause}"),
        });
        if let Fate::InDoubt(cause) = fate {
            self.doubts.0.push(Doubt { run: run.clone(), intent, cause });
            return Ok(());
        }
        let found = if matches!(intent.proof, Proof::Renamed) { target.survey().await? } else { Vec::new() };
        let replaced = swap::find(&found, Role::Old, run).map(Found::removal);
        intent.close(target, Ending { note: &note.id, run, fate: &fate, replaced }, &mut ledger).await
    }
}

/// A table, and what earlier runs of a write's load have done to it.
#[derive(Default)]
pub(crate) struct Seen {
    pub table: Option<TableInfo>,
    /// The fingerprint that the table has for the load id.
    pub recorded: Option<i64>,
    /// The object that an earlier run may still write.
    pub late_object: Option<StorageKey>,
}

/// A table in the middle of a swap is not missing, and an open commit of this load is not "not loaded".
pub(crate) async fn look(target: &Target, options: &WriteOptions) -> Result<Seen> {
    let mut table = until_cancelled(&target.cancel, target.describe()).await?;
    let uses_ledger = options.load_id.is_some() && !target.records_load_ids();
    if target.records_load_ids() || !(uses_ledger || table.is_none()) {
        return Ok(Seen { table, recorded: recorded_load(target, options).await?, late_object: None });
    }
    let mut found = until_cancelled(&target.cancel, target.survey()).await?;
    let misleads = |found: &Found| match found.scratch.role {
        Role::Old | Role::Ledger => table.is_none(),
        Role::Claim | Role::Intent => {
            found.scratch.run.is_same_load(&target.run) || (table.is_none() && target.swaps())
        }
        _ => false,
    };
    let mut doubts = Doubts::default();
    if found.iter().any(misleads) {
        let mut held = Held::take(target).await?;
        (found, doubts) = (std::mem::take(&mut held.found), std::mem::take(&mut held.doubts));
        let described = target.describe().await;
        held.release().await;
        table = described?;
    }
    let recorded = match &options.load_id {
        Some(id) => Ledger::read(target, &found).await?.find(target, id)?,
        None => None,
    };
    if recorded.is_none() {
        doubts.check(target, false)?;
    }
    Ok(Seen { table, recorded, late_object: doubts.late_object(target).cloned() })
}

/// The fingerprint that the table has for the write's load id, if its commit is proven.
pub(crate) async fn recorded_load(target: &Target, options: &WriteOptions) -> Result<Option<i64>> {
    match &options.load_id {
        None => Ok(None),
        Some(id) if target.records_load_ids() => target.source().recorded_load(&target.id, id).await,
        Some(id) => Ledger::read(target, &target.survey().await?).await?.find(target, id),
    }
}
