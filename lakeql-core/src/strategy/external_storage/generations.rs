//! A generation is the folder of one full set of files, and the external table over it. Only its markers let it be deleted.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::Store;
use super::route::append_folder;
use crate::adapter::StorageKey;
use crate::driver::Target;
use crate::model::scratch::{Role, Run, Scratch};
use crate::recovery::{IsDead, Leftover, Leftovers};
use crate::{Error, Result, TableInfo};

/// An object that marks a generation as not yet published.
pub(super) const PENDING: Role = Role::new("pending");
/// The stamp of a `Role::RETIRED` marker that was written after its generation lost the name. Format 1 wrote
/// markers without a stamp beforehand, so a failed load can have left one on a generation that is still read.
const PROVEN: u64 = 1;

impl Store {
    /// Marks a generation that has lost the public name, so that it goes after the grace period.
    pub async fn retire(&self, target: &Target, run: &Run) -> Result<()> {
        self.touch(&self.retired_marker(target, run)?).await
    }

    /// The folder to append to. A catalog that caches can name one that is superseded, and will be deleted.
    pub async fn live_folder(&self, target: &Target, table: &TableInfo) -> Result<StorageKey> {
        let folder = append_folder(self, target, table)?;
        let Some(run) = target.maker(table) else { return Ok(folder) };
        let marker = self.retired_marker(target, &run)?;
        if self.storage.list_level(&marker.parent()).await?.objects.iter().all(|object| object.key != marker) {
            return Ok(folder);
        }
        Err(Error::conflict(format!(
            "the catalog says that {} reads files which a full load has superseded",
            target.id
        ))
        .advise(format_args!(
            "Write again once its cache has expired, or if the table was pointed back at them on purpose, delete {}",
            self.storage.url(&marker)
        )))
    }

    fn retired_marker(&self, target: &Target, run: &Run) -> Result<StorageKey> {
        self.tables.folder(&target.id)?.join(&target.names.name(Role::RETIRED, run, PROVEN))
    }
}

/// Those that are proven to have been superseded for `grace`.
pub(super) fn retired(left: &Leftovers, now: DateTime<Utc>, grace: Duration) -> BTreeSet<Run> {
    marked(left, true, now, grace)
}

/// The same of those that a load marked beforehand, whether it then landed or not.
pub(super) fn announced(left: &Leftovers, now: DateTime<Utc>, grace: Duration) -> BTreeSet<Run> {
    marked(left, false, now, grace)
}

/// Those that may have been published, and are not proven to be superseded.
pub(super) fn unproven(left: &Leftovers, now: DateTime<Utc>) -> BTreeSet<Run> {
    let folders = left.iter().filter(|it| matches!(it, Leftover::Folder(scratch, _) if scratch.role == Role::DATA));
    let all: BTreeSet<_> = folders.map(|folder| folder.scratch().run.clone()).collect();
    let all = &(&all - &left.runs_with(PENDING)) | &announced(left, now, Duration::ZERO);
    &all - &(&retired(left, now, Duration::ZERO) | &left.unsettled_runs())
}

/// Those of dead runs that were never published, and their markers.
pub(super) fn take_unpublished(left: &mut Leftovers, is_dead: &IsDead<'_>, current: Option<&Run>) -> Vec<Leftover> {
    let (pending, retired) = (&left.runs_with(PENDING) - &left.unsettled_runs(), left.runs_with(Role::RETIRED));
    left.take(|Scratch { role, run, .. }| {
        let is_unread = *role == Role::DATA && !retired.contains(run) && current != Some(run);
        (is_unread || *role == PENDING) && pending.contains(run) && is_dead(run)
    })
}

/// The generations of these runs, with their markers.
pub(super) fn take(left: &mut Leftovers, runs: &BTreeSet<Run>) -> Vec<Leftover> {
    left.take(|scratch| matches!(scratch.role, Role::DATA | PENDING | Role::RETIRED) && runs.contains(&scratch.run))
}

fn marked(left: &Leftovers, proven: bool, now: DateTime<Utc>, grace: Duration) -> BTreeSet<Run> {
    let is_marked = |leftover: &&Leftover| match leftover {
        Leftover::Marker(Scratch { role: Role::RETIRED, stamp, .. }, _, written) => {
            (*stamp == PROVEN) == proven && (now - written).to_std().unwrap_or_default() >= grace
        }
        _ => false,
    };
    left.iter().filter(is_marked).map(|marker| marker.scratch().run.clone()).collect()
}
