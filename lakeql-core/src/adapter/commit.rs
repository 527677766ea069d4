//! One change to a table's rows, and what it did.

use tokio_util::sync::CancellationToken;

use super::{Alteration, Rows};
use crate::model::scratch::load_hash;
use crate::{Ident, LoadId, PartitionField, TableDefinition, TableInfo};

/// One change to a table's rows.
///
/// A clash with another writer is an error of kind [`Conflict`](crate::ErrorKind::Conflict) that
/// changed nothing; the driver sends the commit again.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The table as it is, or for [`Change::Create`], as it is to be.
    pub table: TableInfo,
    /// The incoming rows.
    pub rows: Rows,
    /// What to do with them.
    pub change: Change,
    /// A column that is not among the rows'. New rows get values above the table's largest,
    /// in the order of [`ROW_NUMBER`](super::ROW_NUMBER); matched rows keep theirs.
    pub auto_increment: Option<Ident>,
    /// Where [commits record load ids](super::LoadIds::are_in_commits): the mark to
    /// record, even if no row changes. If the table has that id already, the commit is a conflict.
    pub load: Option<LoadMark>,
    /// If set, only these partitions of the rows are committed. Sent only after
    /// [`Condition::TooManyPartitions`](crate::Condition::TooManyPartitions), to fill a table that has no public name yet.
    /// Auto-increment values then follow [`ROW_NUMBER`](super::ROW_NUMBER) across all slices.
    pub slice: Option<PartitionSlice>,
    /// Where the catalog makes it [in commits](super::Evolution::in_commits): the change to [`Self::table`] that the rows need.
    pub alteration: Alteration,
    /// If set, the rows include the table's own as of this version, and the commit must follow no later one.
    pub base: Option<i64>,
    /// Where the catalog [syncs](super::Capabilities::syncs): what more a merge does that updates and inserts.
    pub sync: Option<KeySync>,
    /// Cancelled when the write is to stop. An adapter with no [tickets](super::Tickets) may heed it for as long as
    /// it can still fail with nothing changed.
    pub cancel: CancellationToken,
}

/// The rules of a merge that follows a source's changes. It also honours [`Rows::deletion`], which with a version
/// column applies unless the table's version is higher.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeySync {
    /// A matched row stays as it is unless one of these columns would change. NULL is the same as NULL.
    pub compared: Vec<Ident>,
    /// Whether rows are deleted if their key does not come in, which a key with a NULL never does.
    pub deletes_missing: bool,
    /// Whether only rows with no [`VALID_TO`](crate::VALID_TO) count, and get one in place of an update or a deletion.
    /// The updated row is then inserted, with a new auto-increment value. That time, and the
    /// [`VALID_FROM`](crate::VALID_FROM) of every inserted row, is now, or if later, 1 ms after the table's last.
    pub keeps_versions: bool,
}

impl Commit {
    /// A commit of all these rows, with no load id and no auto-increment column.
    pub fn new(table: TableInfo, rows: Rows, change: Change) -> Self {
        Self {
            table,
            rows,
            change,
            auto_increment: None,
            load: None,
            slice: None,
            alteration: Alteration::default(),
            base: None,
            sync: None,
            cancel: CancellationToken::new(),
        }
    }
}

/// What a commit does. Match it without a wildcard, so that the compiler shows what a new release asks for.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Creates the table with the rows, or fails with [`Condition::AlreadyExists`](crate::Condition::AlreadyExists).
    Create,
    /// Adds the rows.
    Append,
    /// Replaces all rows, keeping the table's definition and history.
    Replace {
        /// If set, the table takes these columns and this partitioning instead of its own.
        definition: Option<TableDefinition>,
    },
    /// Replaces the partitions that the rows fall in.
    OverwritePartitions,
    /// Matches rows to the table's by key.
    Merge {
        /// The key columns.
        keys: Vec<Ident>,
        /// What happens to a table row whose key comes in.
        matched: WhenMatched,
        /// Whether rows with new keys are inserted.
        insert: bool,
    },
}

/// What a merge does to a table row whose key comes in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WhenMatched {
    /// It takes the incoming values.
    Update {
        /// If set, only where the table's value in this column is lower, or NULL.
        version: Option<Ident>,
    },
    /// It stays.
    Keep,
    /// The commit fails as a [`Constraint`](crate::ErrorKind::Constraint) error that names the key.
    Fail,
    /// It is removed. Keys may be repeated.
    Delete,
}

/// A run of the rows' partitions, in an order that is the same for each statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionSlice {
    /// The partitioning.
    pub by: Vec<PartitionField>,
    /// Which run, from 0. The adapter makes each as long as the engine allows; one past the end has no rows.
    pub index: u64,
}

/// What proves that a load was committed.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct LoadMark {
    /// The caller's id.
    pub id: LoadId,
    /// A hash of the input's values, from 0 to `i64::MAX`.
    pub fingerprint: i64,
}

impl LoadMark {
    /// How the name of a table property that records a load id starts.
    pub const PROPERTY_PREFIX: &str = "lakeql.load.";

    /// The table property that records this id, in formats that keep ids so. Its value is
    /// the fingerprint in decimal, a number that orders the ids, the commit's [anchor](super::LoadIds::anchor) and
    /// the [escaped](LoadId::escaped) id, with spaces between. Commits of the id that were undone have longer names.
    pub fn property(id: &LoadId) -> String {
        format!("{}{}", Self::PROPERTY_PREFIX, load_hash(id))
    }

    /// The anchor in such a property's value.
    pub fn anchor_in(value: &str) -> Option<super::Anchor> {
        super::Anchor::parse(value.split(' ').nth(2)?)
    }

    /// The id in such a property's value.
    pub fn id_in(value: &str) -> Option<LoadId> {
        LoadId::from_escaped(value.split(' ').nth(3)?)
    }

    /// The number in such a property's value that orders the ids.
    pub fn order_in(value: &str) -> i64 {
        value.split(' ').nth(1).and_then(|order| order.parse().ok()).unwrap_or_default()
    }

    /// The fingerprint in such a property's value.
    pub fn fingerprint_in(value: &str) -> Option<i64> {
        value.split(' ').next()?.parse().ok()
    }
}

/// In a history of rising versions: whether the commit of `version` is an ancestor of the latest. Each of `restores`,
/// oldest first, is a version that made an earlier one current again, and that one.
pub fn survives_restores(version: i64, restores: &[(i64, i64)]) -> bool {
    let step = |ancestor, (at, to): &(i64, i64)| if version < *at && *at <= ancestor { *to } else { ancestor };
    restores.iter().rev().fold(i64::MAX, step) >= version
}

/// What a commit did. Each field is set where it applies and the engine tells.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Effect {
    /// Rows written.
    pub rows: Option<u64>,
    /// Rows added.
    pub inserted: Option<u64>,
    /// Rows changed.
    pub updated: Option<u64>,
    /// Rows removed.
    pub deleted: Option<u64>,
}
