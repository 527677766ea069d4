//! Making an earlier version current: one entry that brings back its files, its definition and its load ids.
//!
//! A vacuum says in the log which files it will delete, so a restore cannot bring one back just before it goes.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use lakeql_core::adapter::LoadMark;
use lakeql_core::{AsOf, Restored, Result};

use super::history::Entry;
use super::table::{UNDONE, load_id};
use super::{Backoff, LiveFile, Log, Removal, Table, Transaction};
use crate::engine::Session;

/// The parameter of a vacuum's entry.
pub(super) const REMOVED_BY: &str = "lakeqlRemovedBy";

impl Log {
    pub async fn restore(&self, point: AsOf) -> Result<Restored> {
        let (old, mut backoff) = (self.as_of(point).await?, Backoff::default());
        loop {
            let table = self.existing().await?;
            if !table.metadata.is_same_table(&old.metadata) {
                return Err(self.conflict("dropped").with_retryable(false));
            }
            if table.version() == old.version() || table.become_again(&old).await? {
                return Ok(Restored { version: old.version() as i64, previous: table.version() as i64 });
            }
            backoff.wait(self.conflict("kept committing to")).await?;
        }
    }
}

impl Table {
    /// Whether it was the next commit.
    async fn become_again(&self, old: &Self) -> Result<bool> {
        self.check_writable()?;
        old.check_writable()?;
        let (now, then) = futures::try_join!(self.files_with_statistics(), old.files_with_statistics())?;
        let (removed, added) = (without(&now, &then), without(&then, &now));
        if !removed.is_empty() {
            self.check_removable()?;
        }
        let entries = self.log.read_entries().await?;
        // Only a whole run of entries shows all that has happened since.
        let later = entries.iter().position(|(version, _)| *version == old.version()).map(|at| &entries[at + 1..]);
        let later = later.filter(|later| !is_vacuumed(&added, later)).ok_or_else(|| old.expired())?;
        // A deletion vector is a file of its own, which only reading finds.
        let with_vectors = Vec::from_iter(added.iter().filter(|file| file.deletion_vector.is_some()).cloned());
        if !with_vectors.is_empty() {
            let rows = Session::new(&self.log.storage).read(old, Some(&with_vectors)).await?;
            rows.try_for_each(|_| async { Ok(()) }).await?;
        }
        let mut loads = Vec::new();
        let applications = later.iter().flat_map(|(_, entry)| &entry.applications);
        for id in HashSet::<_>::from_iter(applications.filter_map(|application| load_id(application))) {
            loads.push(LoadMark { fingerprint: old.recorded_load(&id).await?.unwrap_or(UNDONE), id });
        }
        let metadata = Some(old.metadata.with_protocol_of(&self.metadata)).filter(|it| *it != self.metadata);
        let restore = Transaction {
            metadata,
            ..Transaction::new("RESTORE", added.iter().map(LiveFile::again).collect(), Removal::Everything)
        };
        self.put_next(restore.entry_with(Some(self), &removed, Some(("version", old.version().to_string())), &loads))
            .await
    }

    /// Says that the files which were removed by this time are about to be deleted. It is a conflict if the table has moved on.
    pub async fn announce_vacuum(&self, removed_by: DateTime<Utc>) -> Result<()> {
        let start = Transaction::new("VACUUM START", Vec::new(), Removal::Nothing);
        let entry = start.entry_with(Some(self), &[], Some((REMOVED_BY, removed_by.to_rfc3339())), &[]);
        if self.put_next(entry).await? { Ok(()) } else { Err(self.log.conflict("kept committing to")) }
    }
}

/// Both lists are in the order of their paths.
fn without(files: &[LiveFile], others: &[LiveFile]) -> Vec<LiveFile> {
    let is_among = |file: &&LiveFile| {
        let found = others.binary_search_by(|other| other.path.cmp(&file.path));
        found.is_ok_and(|at| others[at].deletion_vector == file.deletion_vector)
    };
    files.iter().filter(|file| !is_among(file)).cloned().collect()
}

/// Whether one of these entries announces the deletion of one of the files.
fn is_vacuumed(files: &[LiveFile], entries: &[(u64, Entry)]) -> bool {
    let (paths, mut removed) = (HashSet::<_>::from_iter(files.iter().map(|file| &file.path)), HashMap::new());
    entries.iter().any(|(_, entry)| {
        removed.extend(entry.removed.iter().filter(|path| paths.contains(path)).map(|path| (path, entry.time)));
        entry.added.iter().for_each(|path| _ = removed.remove(path));
        entry.vacuums.is_some_and(|removed_by| removed.values().any(|time| *time <= removed_by))
    })
}
