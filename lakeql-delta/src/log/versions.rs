//! The history that users see: each version's load and rows.

use std::collections::HashMap;

use lakeql_core::{Result, Version};

use super::Log;
use super::history::Entry;
use super::table::load_id;

impl Log {
    pub async fn history(&self) -> Result<Vec<Version>> {
        let entries = self.own_entries().await?;
        let mut live = Live::default();
        // The files of expired entries are known by a checkpoint alone. A table that cannot be read still has a history.
        if let Some((oldest @ 1.., _)) = entries.first() {
            let files = async { self.load(Some(*oldest)).await.ok()??.files_with_statistics().await.ok() }.await;
            live.unknown = usize::from(files.is_none());
            files.iter().flatten().for_each(|file| live.add(&file.path, file.rows()));
        }
        Ok(entries.iter().map(|(version, entry)| live.follow(*version, entry)).collect())
    }
}

/// The rows of the files that the table has so far.
#[derive(Default)]
struct Live {
    files: HashMap<String, Option<u64>>,
    rows: u64,
    /// How many files do not tell.
    unknown: usize,
}

impl Live {
    fn follow(&mut self, number: u64, entry: &Entry) -> Version {
        let removed = Vec::from_iter(entry.removed.iter().map(|path| self.remove(path))).into_iter().sum();
        entry.added.iter().zip(&entry.added_rows).for_each(|(path, rows)| self.add(path, *rows));
        let mut version = Version::new(number as i64, entry.time, &entry.operation);
        (version.added, version.removed) =
            if entry.changes_data { (entry.added_rows.iter().copied().sum(), removed) } else { (Some(0), Some(0)) };
        version.rows = (self.unknown == 0).then_some(self.rows);
        version.load_id = entry.applications.iter().filter(|_| entry.restored.is_none()).find_map(|it| load_id(it));
        version
    }

    fn add(&mut self, path: &str, rows: Option<u64>) {
        self.remove(path);
        self.files.insert(path.into(), rows);
        self.rows = self.rows.wrapping_add(rows.unwrap_or(0));
        self.unknown += usize::from(rows.is_none());
    }

    fn remove(&mut self, path: &str) -> Option<u64> {
        let rows = self.files.remove(path)?;
        self.rows = self.rows.wrapping_sub(rows.unwrap_or(0));
        self.unknown -= usize::from(rows.is_none());
        rows
    }
}
