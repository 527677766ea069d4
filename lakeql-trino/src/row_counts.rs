//! The rows of Iceberg snapshots, by their summaries. No I/O.
//!
//! A summary counts the rows in files, some of which delete files may hide, or once have hidden.

use std::collections::HashMap;

use lakeql_core::Version;

use crate::sql::list;

const ENTRIES: [&str; 6] = [
    "added-records",
    "deleted-records",
    "total-records",
    "added-position-deletes",
    "added-equality-deletes",
    "total-delete-files",
];

/// A snapshot's parent, and then its [`ENTRIES`].
pub(crate) struct Summary([Option<i64>; 7]);

impl Summary {
    pub fn columns() -> String {
        format!("parent_id, {}", list(ENTRIES.map(|entry| format!("element_at(summary, '{entry}')"))))
    }

    pub fn of(values: &[Option<String>]) -> Option<Self> {
        Vec::from_iter(values.iter().map(|value| value.as_ref()?.parse().ok())).try_into().ok().map(Self)
    }
}

/// Sets the counts that are certain. Parents come before their children.
pub(crate) fn count_rows<'a>(snapshots: impl Iterator<Item = (&'a mut Version, Summary)>) {
    // For each snapshot, its rows and whether its files hold no others.
    let mut known = HashMap::<i64, (Option<u64>, bool)>::new();
    for (version, Summary([parent, amounts @ ..])) in snapshots {
        let [added, dropped, in_files, hidden, by_equality, delete_files] =
            amounts.map(|amount| u64::try_from(amount?).ok());
        let Some(in_files) = in_files else { continue };
        let is_first = known.is_empty() && parent.is_none();
        let (before, was_plain) = parent.and_then(|it| known.get(&it).copied()).unwrap_or((None, false));
        let (mut added, is_plain) = (added.unwrap_or(0), delete_files == Some(0));
        let removed = match version.operation.as_str() {
            "replace" => {
                added = 0;
                Some(0)
            }
            // One that begins a new line has replaced the table, and does not say what that held.
            _ if parent.is_none() => is_first.then_some(0),
            _ if is_plain && before.is_some() => before.and_then(|before| (before + added).checked_sub(in_files)),
            _ if by_equality.is_some() || (dropped.is_some() && !was_plain) => None,
            _ => Some(dropped.unwrap_or(0) + hidden.unwrap_or(0)),
        };
        let followed = || (before? + added).checked_sub(removed?);
        (version.added, version.removed, version.rows) =
            (Some(added), removed, is_plain.then_some(in_files).or_else(followed));
        known.insert(version.version, (version.rows, is_plain));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_delete_files_leave_open_is_not_guessed() {
        let snapshots = [
            ("append", "- 10 - 10 - - 0", [Some(10), Some(0), Some(10)]),
            ("overwrite", "0 2 - 12 3 - 1", [Some(2), Some(3), Some(9)]),
            ("replace", "1 9 12 9 - - 1", [Some(0), Some(0), Some(9)]),
            ("delete", "2 - 4 5 - - 1", [Some(0), None, None]),
            ("overwrite", "1 1 12 1 - - 0", [Some(1), Some(9), Some(1)]),
            ("overwrite", "4 - - 1 - 7 1", [Some(0), None, None]),
            ("append", "- 4 - 4 - - 0", [Some(4), None, Some(4)]),
        ];
        let new = |(id, (operation, ..)): (i64, &(&str, _, _))| Version::new(id, Default::default(), *operation);
        let mut versions = Vec::from_iter((0..).zip(&snapshots).map(new));
        let summary = |text: &str| Summary::of(&Vec::from_iter(text.split(' ').map(|it| Some(it.into())))).unwrap();
        count_rows(versions.iter_mut().zip(snapshots.map(|(_, text, _)| summary(text))));
        let counts = Vec::from_iter(versions.iter().map(|it| [it.added, it.removed, it.rows]));
        assert_eq!(counts, snapshots.map(|(.., counts)| counts));
    }
}
