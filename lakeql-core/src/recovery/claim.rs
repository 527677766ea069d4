//! The sole right to commit to a table, among writers that the engine does not order.
//!
//! A writer posts a note under a name of its own, then lists the notes: if it sees no other, the
//! claim is its own, since any later writer will see its note. Of two that see each other, the
//! later run withdraws. This needs no atomic create and no compare-and-swap from the catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Found;
use crate::driver::Target;
use crate::model::scratch::{Role, Run, Scratch};
use crate::model::task::cancelled;
use crate::{Error, Result, TableId};

/// How often a writer may find its own note missing.
const POSTS_LOST: usize = 5;
const LONGEST_POLL: Duration = Duration::from_secs(1);

pub(super) struct Claim {
    target: Target,
    note: TableId,
    /// By both clocks, as one stops while the machine sleeps and the other can be set back.
    posted: (Instant, SystemTime),
    stop_heart: DropGuard,
    /// Ends with the beats that may still exist.
    heart: JoinHandle<Vec<TableId>>,
}

impl Claim {
    /// Waits for the claim. Returns it, the table's scratch names, and the silent runs that it was taken from.
    pub async fn acquire(target: &Target) -> Result<(Self, Vec<Found>, BTreeSet<Run>)> {
        let mut contest = Contest { target, own: None, watched: BTreeMap::new(), silent: BTreeSet::new() };
        let result = contest.win().await;
        match (result, contest.own) {
            (Ok(found), Some(claim)) => Ok((claim, found, contest.silent)),
            (result, own) => {
                if let Some(claim) = own {
                    claim.release().await;
                }
                Err(result.err().unwrap_or_else(|| lost(target)))
            }
        }
    }

    fn new(target: &Target) -> Self {
        let stop = CancellationToken::new();
        Self {
            target: target.clone(),
            note: target.scratch(Role::CLAIM, target.stamp()),
            posted: (Instant::now(), SystemTime::now()),
            heart: tokio::spawn(beat(target.clone(), stop.clone())),
            stop_heart: stop.drop_guard(),
        }
    }

    pub async fn confirm(&self) -> Result<()> {
        // No rival gives up on a note this young.
        let age = self.posted.1.elapsed().map(|age| age.max(self.posted.0.elapsed()));
        let young = age.is_ok_and(|age| age < self.target.settings.lease / 2);
        if young || self.is_among(&self.target.survey().await?) { Ok(()) } else { Err(lost(&self.target)) }
    }

    pub async fn release(self) {
        drop(self.stop_heart);
        let beats = self.heart.await.unwrap_or_default();
        for note in [self.note].iter().chain(&beats) {
            if let Err(error) = self.target.drop_note(note).await {
                tracing::warn!(%error, "a claim is left to expire");
            }
        }
    }

    fn is_among(&self, found: &[Found]) -> bool {
        found.iter().any(|found| found.id == self.note)
    }
}

struct Contest<'a> {
    target: &'a Target,
    own: Option<Claim>,
    /// Each rival's latest stamp, and when it was first seen.
    watched: BTreeMap<Run, (u64, Instant)>,
    silent: BTreeSet<Run>,
}

impl Contest<'_> {
    async fn win(&mut self) -> Result<Vec<Found>> {
        let target = self.target;
        let (mut post, mut posts_lost, mut poll) = (true, 0, Duration::from_millis(20));
        loop {
            if post && self.own.is_none() {
                let claim = self.own.insert(Claim::new(target));
                target.put_note(&claim.note, "").await?;
            }
            let found = target.survey().await?;
            let rivals = self.live_rivals(&found).await?;
            let is_lost = self.own.as_ref().is_some_and(|own| !own.is_among(&found));
            if self.own.is_some() && !is_lost && rivals.is_empty() {
                return Ok(found);
            }
            post = rivals.iter().all(|rival| *rival > target.run);
            if let Some(own) = self.own.take_if(|_| is_lost || !post) {
                own.release().await;
            }
            posts_lost += usize::from(is_lost);
            if posts_lost == POSTS_LOST {
                return Err(lost(target).advise("Check that this user can list the views and tables that it creates"));
            }
            if !rivals.is_empty() {
                tracing::debug!("waiting for another writer's claim");
                let wait = tokio::time::sleep(poll.mul_f64(0.5 + fastrand::f64()));
                target.cancel.run_until_cancelled(wait).await.ok_or_else(cancelled)?;
                poll = (poll * 2).min(LONGEST_POLL).min(target.settings.lease / 4);
            }
        }
    }

    /// The other runs that ask for the claim. Those that have been silent for a lease lose their notes.
    async fn live_rivals(&mut self, found: &[Found]) -> Result<Vec<Run>> {
        let target = self.target;
        let claims = found.iter().filter(|note| note.is(Role::CLAIM) && note.scratch.run != target.run);
        let mut live = Vec::new();
        for run in claims.map(|note| &note.scratch.run).collect::<BTreeSet<_>>() {
            let stamp = latest_stamp(found, run);
            let watched = self.watched.entry(run.clone()).or_insert((stamp, Instant::now()));
            if stamp > watched.0 {
                *watched = (stamp, Instant::now());
            }
            if watched.1.elapsed() < target.settings.lease && !is_long_silent(target, found, run) {
                live.push(run.clone());
                continue;
            }
            tracing::warn!(table = %target.id, "taking over from a silent writer");
            for note in signs_of_life(found, run) {
                target.drop_note(&note.id).await?;
            }
            self.silent.insert(run.clone());
        }
        Ok(live)
    }
}

/// Whether a run is worth watching. Only its clock says so, which proves nothing.
pub(super) fn seems_silent<'a>(target: &Target, names: impl Iterator<Item = &'a Scratch>, run: &Run) -> bool {
    names.filter(|note| shows_life(note, run)).all(|note| target.age(note) > target.settings.lease.saturating_mul(4))
}

/// Whether a run's notes are so old that it need not be watched for a lease.
fn is_long_silent(target: &Target, found: &[Found], run: &Run) -> bool {
    signs_of_life(found, run).all(|note| target.is_stale(&note.scratch))
}

fn latest_stamp(found: &[Found], run: &Run) -> u64 {
    signs_of_life(found, run).map(|note| note.scratch.stamp).max().unwrap_or_default()
}

fn signs_of_life<'a>(found: &'a [Found], run: &'a Run) -> impl Iterator<Item = &'a Found> {
    found.iter().filter(move |note| shows_life(&note.scratch, run))
}

fn shows_life(name: &Scratch, run: &Run) -> bool {
    name.run == *run && matches!(name.role, Role::CLAIM | Role::BEAT)
}

/// Posts a note under a new name four times a lease, so that rivals see life in a mere listing.
async fn beat(target: Target, stop: CancellationToken) -> Vec<TableId> {
    let mut beats = Vec::new();
    while stop.run_until_cancelled(tokio::time::sleep(target.settings.lease / 4)).await.is_some() {
        let note = target.scratch(Role::BEAT, target.stamp());
        if target.put_note(&note, "").await.is_ok() {
            for old in std::mem::take(&mut beats) {
                if target.drop_note(&old).await.is_err() {
                    beats.push(old);
                }
            }
        }
        beats.push(note);
    }
    beats
}

fn lost(target: &Target) -> Error {
    Error::conflict(format!("this write lost its claim on {} to another", target.id))
}
