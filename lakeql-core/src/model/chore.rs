//! Upkeep: what is asked, and what was done.

use std::fmt;
use std::time::Duration;

use crate::TableId;

/// How to maintain a table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Maintenance {
    /// How long superseded data is kept. Unset, old versions stay for
    /// [`Self::DEFAULT_RETAIN`] and superseded external files for the strategy's grace period.
    pub retain: Option<Duration>,
    /// Only report what would be done.
    pub dry_run: bool,
}

impl Maintenance {
    /// Seven days.
    pub const DEFAULT_RETAIN: Duration = Duration::from_secs(7 * 24 * 3600);

    /// Sets how long superseded data is kept.
    #[must_use]
    pub fn retain(self, retain: impl Into<Option<Duration>>) -> Self {
        Self { retain: retain.into(), ..self }
    }

    /// Sets whether to only report.
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// One thing that `maintain` or `drop_table` did, or in a dry run would do. `Display` gives a line for people.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chore {
    /// Drops a table, view or note.
    Drop(TableId),
    /// Deletes the folder or object at this URL.
    Delete(String),
    /// Leaves the folder at this URL, for this reason.
    Keep(String, String),
    /// Rewrites small files as large ones.
    Compact {
        /// How many files, where the engine tells.
        files: Option<u64>,
        /// How many they became, where the engine tells.
        into: Option<u64>,
    },
    /// Forgets old versions.
    Expire {
        /// The age of the oldest that is kept.
        retain: Duration,
        /// How many go, where the engine tells.
        versions: Option<u64>,
    },
    /// Deletes files that no kept version reads.
    Vacuum {
        /// How many.
        files: u64,
        /// Their size.
        bytes: u64,
    },
    /// Takes the table's claim from a silent writer. In a dry run, the writer may still be alive.
    TakeOver,
    /// Closes the commit of an earlier write, which landed or did not, or of which nothing tells.
    Settle(Option<bool>),
    /// Leaves the commit of an earlier write open, as it may still land for this reason.
    LeaveOpen(String),
    /// Gives this name to a table that an interrupted swap had renamed aside.
    Restore(TableId),
    /// Forgets the load ids of a table that was dropped.
    ForgetLoadIds,
}

impl fmt::Display for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count: &u64, noun| format!("{count} {noun}{}", if *count == 1 { "" } else { "s" });
        match self {
            Self::Drop(table) => write!(f, "drop {table}"),
            Self::Delete(url) => write!(f, "delete {url}"),
            Self::Keep(url, reason) => write!(f, "keep {url}: {reason}"),
            Self::Compact { files, into } => {
                write!(f, "compact {}", files.map_or("small files".into(), |files| counted(&files, "file")))?;
                into.map_or(Ok(()), |into| write!(f, " into {into}"))
            }
            Self::Expire { retain, versions } => {
                let versions = versions.map_or("versions".into(), |versions| counted(&versions, "version"));
                write!(f, "expire {versions} older than {}", humantime::format_duration(*retain))
            }
            Self::Vacuum { files, bytes } => write!(f, "delete {} ({bytes} bytes)", counted(files, "unused file")),
            Self::TakeOver => f.write_str("take over the claim of a silent writer"),
            Self::Settle(Some(true)) => f.write_str("finish the commit of an earlier write"),
            Self::Settle(Some(false)) => f.write_str("undo the commit of an earlier write"),
            Self::Settle(None) => f.write_str("close the commit of an earlier write; nothing tells if it landed"),
            Self::LeaveOpen(why) => write!(f, "leave the commit of an earlier write open, as it may still land: {why}"),
            Self::Restore(table) => write!(f, "restore a table that a swap had renamed aside, as {table}"),
            Self::ForgetLoadIds => f.write_str("forget the load ids of a table that was dropped"),
        }
    }
}
