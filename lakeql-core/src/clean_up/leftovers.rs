//! A table's scratch tables, notes, folders and markers, and which of them may go.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::IsDead;
use crate::pipeline::{Found, Target};
use crate::recovery::seems_silent;
use crate::scratch::{PROVEN, Role, Run, Scratch};
use crate::{Result, StorageKey};

/// Whether the grace period of a marker of this time is over.
pub(super) type IsExpired<'a> = dyn Fn(DateTime<Utc>) -> bool + Sync + 'a;

#[derive(Debug, Default)]
pub(super) struct Leftovers {
    tables: Vec<Found>,
    stored: Vec<Stored>,
}

#[derive(Debug)]
struct Stored {
    scratch: Scratch,
    key: StorageKey,
    /// A marker's time; folders have none.
    written: Option<DateTime<Utc>>,
}

/// One thing to remove.
#[derive(Debug)]
pub(super) enum Chore {
    Drop(Found),
    DeleteFolder(StorageKey),
    DeleteMarker(StorageKey),
}

impl Chore {
    pub async fn run(&self, target: &Target) -> Result<()> {
        match self {
            Self::Drop(found) => target.execute(found.removal()).await.map(drop),
            Self::DeleteFolder(folder) => target.store()?.delete_below(folder, |_| true).await,
            Self::DeleteMarker(key) => target.store()?.storage.delete(std::slice::from_ref(key)).await,
        }
    }

    pub fn describe(&self, target: &Target) -> String {
        match self {
            Self::Drop(found) => format!("drop {}", found.id),
            Self::DeleteFolder(key) | Self::DeleteMarker(key) => {
                format!("delete {}", target.store().map_or_else(|_| key.to_string(), |store| store.storage.url(key)))
            }
        }
    }
}

impl Leftovers {
    pub async fn find(target: &Target) -> Result<Self> {
        let staging_schema = target.staging_schema();
        let elsewhere = async {
            if staging_schema == target.id.schema {
                Ok(Vec::new())
            } else {
                target.survey_schema(&staging_schema).await
            }
        };
        let listing = async {
            match target.store() {
                Ok(store) => store.storage.list_level(&target.folder()?).await,
                Err(_) => Ok(crate::Listing::default()),
            }
        };
        let (mut tables, elsewhere, listing) = futures::try_join!(target.survey(), elsewhere, listing)?;
        tables.extend(elsewhere);
        let folders = listing.folders.into_iter().map(|key| (key, None));
        let markers = listing.objects.into_iter().map(|object| (object.key, Some(object.modified)));
        let stored = folders
            .chain(markers)
            .filter_map(|(key, written)| Some(Stored { scratch: target.names.parse(key.name())?, key, written }));
        Ok(Self { tables, stored: stored.collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.stored.is_empty()
    }

    /// Whether some writer, live or dead, is at its commit.
    pub fn has_open_commit(&self) -> bool {
        self.tables.iter().any(|found| matches!(found.scratch.role, Role::Claim | Role::Intent | Role::Old))
    }

    /// Whether a writer that seems to be gone left its claim or its commit open.
    pub fn has_dead_commit(&self, target: &Target, is_dead: &IsDead<'_>) -> bool {
        let claimed = self.runs_with(Role::Claim);
        let is_gone = |run: &Run| is_dead(run) || seems_silent(target, &self.tables, run);
        claimed.iter().any(is_gone) || !self.unsettled_runs().is_subset(&claimed)
    }

    pub fn has_unpublished(&self, is_dead: &IsDead<'_>) -> bool {
        self.runs_with(Role::Pending).iter().any(is_dead)
    }

    /// The generations that are proven to be superseded, and whose grace period is over.
    pub fn retired_runs(&self, is_expired: &IsExpired<'_>) -> BTreeSet<Run> {
        self.marked(true, is_expired)
    }

    /// The same of those that a load marked beforehand, whether it then landed or not.
    pub fn announced_runs(&self, is_expired: &IsExpired<'_>) -> BTreeSet<Run> {
        self.marked(false, is_expired)
    }

    /// The generations that may have been published, and are not proven to be superseded.
    pub fn unproven_generations(&self) -> BTreeSet<Run> {
        let folders = self.stored.iter().filter(|stored| stored.scratch.role == Role::Data);
        let all: BTreeSet<_> = folders.map(|folder| folder.scratch.run.clone()).collect();
        let all = &(&all - &self.runs_with(Role::Pending)) | &self.announced_runs(&|_| true);
        &all - &(&self.retired_runs(&|_| true) | &self.unsettled_runs())
    }

    /// The staging of dead runs, and their generations that were never published.
    pub fn take_staging(&mut self, is_dead: &IsDead<'_>, current: Option<&Run>) -> Vec<Chore> {
        let (unsettled, pending, retired) =
            (self.unsettled_runs(), self.runs_with(Role::Pending), self.runs_with(Role::Retired));
        self.take(|Scratch { role, run, .. }| {
            is_dead(run)
                && !unsettled.contains(run)
                && match role {
                    Role::Stage | Role::Next | Role::Void | Role::Claim | Role::Beat | Role::Pending => true,
                    Role::Data => pending.contains(run) && !retired.contains(run) && current != Some(run),
                    Role::Old | Role::Intent | Role::Ledger | Role::Retired => false,
                }
        })
    }

    pub fn take_generations(&mut self, runs: &BTreeSet<Run>) -> Vec<Chore> {
        self.take(|scratch| {
            matches!(scratch.role, Role::Data | Role::Pending | Role::Retired) && runs.contains(&scratch.run)
        })
    }

    pub fn take_ledger(&mut self) -> Vec<Chore> {
        self.take(|scratch| scratch.role == Role::Ledger)
    }

    /// Tables go before their folders, and markers last, so that an interrupted clean-up is taken up again.
    fn take(&mut self, test: impl Fn(&Scratch) -> bool) -> Vec<Chore> {
        let tables = self.tables.extract_if(.., |found| test(&found.scratch)).map(Chore::Drop);
        let stored = self.stored.extract_if(.., |stored| test(&stored.scratch)).map(|stored| match stored.written {
            None => Chore::DeleteFolder(stored.key),
            Some(_) => Chore::DeleteMarker(stored.key),
        });
        tables.chain(stored).collect()
    }

    fn runs_with(&self, role: Role) -> BTreeSet<Run> {
        let all =
            self.tables.iter().map(|found| &found.scratch).chain(self.stored.iter().map(|stored| &stored.scratch));
        all.filter(|scratch| scratch.role == role).map(|scratch| scratch.run.clone()).collect()
    }

    fn unsettled_runs(&self) -> BTreeSet<Run> {
        &self.runs_with(Role::Intent) | &self.runs_with(Role::Old)
    }

    fn marked(&self, proven: bool, is_expired: &IsExpired<'_>) -> BTreeSet<Run> {
        let is_marker = |Scratch { role, stamp, .. }: &Scratch| *role == Role::Retired && (*stamp == PROVEN) == proven;
        let markers = self.stored.iter().filter(|stored| is_marker(&stored.scratch));
        markers
            .filter(|marker| marker.written.is_some_and(is_expired))
            .map(|marker| marker.scratch.run.clone())
            .collect()
    }
}
