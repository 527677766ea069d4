//! A table's scratch tables, notes, folders and markers, and which of them may go.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::IsDead;
use crate::pipeline::{Found, Target};
use crate::recovery::is_long_silent;
use crate::scratch::{PROVEN, Role, Run, Scratch};
use crate::{Result, StorageKey};

/// Whether the grace period of a marker of this time is over.
type IsExpired<'a> = dyn Fn(DateTime<Utc>) -> bool + Sync + 'a;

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

    /// Whether a writer that is known to be gone left its claim or its commit open.
    pub fn has_dead_commit(&self, target: &Target, is_dead: &IsDead<'_>) -> bool {
        let claimed = self.runs_with(Role::Claim);
        let is_gone = |run: &Run| is_dead(run) || is_long_silent(target, &self.tables, run);
        claimed.iter().any(is_gone) || !self.unsettled_runs().is_subset(&claimed)
    }

    pub fn has_unpublished(&self, is_dead: &IsDead<'_>) -> bool {
        self.runs_with(Role::Pending).iter().any(is_dead)
    }

    /// Whether [`take_retired`](Self::take_retired) may have anything to do.
    pub fn has_retired(&self, is_expired: &IsExpired<'_>) -> bool {
        !self.expired_runs(is_expired).is_empty() || self.stored.iter().any(|stored| is_unproven(&stored.scratch))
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

    /// The generations whose grace period is over, and a marker that a failed load left on the current one.
    pub fn take_retired(&mut self, is_expired: &IsExpired<'_>, current: Option<&Run>) -> Vec<Chore> {
        let expired = self.expired_runs(is_expired);
        self.take(|scratch| match current == Some(&scratch.run) {
            true => is_unproven(scratch),
            false => is_of_generation(scratch) && expired.contains(&scratch.run),
        })
    }

    /// The ledger and generations of a dropped table whose last generation was `last`.
    pub fn take_all_published(&mut self, last: Option<&Run>) -> Vec<Chore> {
        let retired = self.runs_with(Role::Retired);
        let was_published = |run: &Run| last == Some(run) || retired.contains(run);
        self.take(|scratch| scratch.role == Role::Ledger || (is_of_generation(scratch) && was_published(&scratch.run)))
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

    fn expired_runs(&self, is_expired: &IsExpired<'_>) -> BTreeSet<Run> {
        let markers = self.stored.iter().filter(|stored| stored.scratch.role == Role::Retired);
        let (expired, recent): (Vec<_>, Vec<_>) = markers.partition(|marker| marker.written.is_some_and(is_expired));
        let runs = |markers: Vec<&Stored>| markers.iter().map(|marker| marker.scratch.run.clone()).collect();
        BTreeSet::difference(&runs(expired), &runs(recent)).cloned().collect()
    }
}

fn is_unproven(scratch: &Scratch) -> bool {
    scratch.role == Role::Retired && scratch.stamp != PROVEN
}

fn is_of_generation(scratch: &Scratch) -> bool {
    matches!(scratch.role, Role::Data | Role::Pending | Role::Retired)
}
