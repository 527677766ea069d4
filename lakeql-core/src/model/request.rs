//! What a caller asks of a write.

use std::fmt;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Progress;
use super::file_record::FileBatch;
use crate::text::TimeZone;
use crate::{Error, Ident, Input, LoadId, PartitionSpec, Properties, Result, TableName};

/// What a write does with its rows. There is no default.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadStrategy {
    /// Adds the rows, with no check for duplicates.
    Append,
    /// Replaces all rows.
    FullLoad,
    /// Adds the rows to `<table>_all`, then replaces `<table>_latest`.
    FullLoadAppend,
    /// Replaces the partitions that the rows fall in.
    OverwritePartitions,
    /// By key: updates matches and inserts the rest.
    Upsert(Vec<Ident>),
    /// By key: updates matches only.
    Update(Vec<Ident>),
    /// By key: inserts new keys and skips known ones.
    InsertIgnore(Vec<Ident>),
    /// By key: fails, changing nothing, if any key exists.
    InsertStrict(Vec<Ident>),
    /// Removes the rows whose keys are in the input.
    Delete(Vec<Ident>),
    /// By key: a changed row ends its current version and starts a new one, in [`VALID_FROM`] and [`VALID_TO`].
    Scd2(Vec<Ident>),
}

/// The column in which `scd2` keeps when a row's version began.
pub const VALID_FROM: &str = "_valid_from";
/// The column in which `scd2` keeps when it ended, or NULL while it is current.
pub const VALID_TO: &str = "_valid_to";

macro_rules! keyed {
    ($($name:ident => $variant:ident),*) => {$(
        #[doc = concat!("[`LoadStrategy::", stringify!($variant), "`] by these key columns.")]
        pub fn $name(keys: impl IntoIterator<Item = impl Into<Ident>>) -> Self {
            Self::$variant(keys.into_iter().map(Into::into).collect())
        }
    )*};
}

impl LoadStrategy {
    keyed!(upsert => Upsert, update => Update, insert_ignore => InsertIgnore, insert_strict => InsertStrict, delete => Delete);
    keyed!(scd2 => Scd2);

    /// All ten, the keyed ones with these keys.
    pub fn all(keys: &[Ident]) -> Vec<Self> {
        let keyed = [Self::Upsert, Self::Update, Self::InsertIgnore, Self::InsertStrict, Self::Delete, Self::Scd2];
        [Self::Append, Self::FullLoad, Self::FullLoadAppend, Self::OverwritePartitions]
            .into_iter()
            .chain(keyed.map(|strategy| strategy(keys.to_vec())))
            .collect()
    }

    /// The strategy with this [`name`](Self::name). Keys are for the keyed strategies alone.
    pub fn from_name(name: &str, keys: &[Ident]) -> Result<Self> {
        let all = Self::all(keys);
        let Some(strategy) = all.iter().find(|strategy| strategy.name() == name) else {
            let names: Vec<_> = all.iter().map(Self::name).collect();
            return Err(Error::config(format!("{name:?} is not a load strategy: use {}", names.join(", "))));
        };
        match (strategy.keys(), keys.is_empty()) {
            (None, false) => Err(Error::config(format!("{name} takes no key"))),
            (Some(_), true) => Err(Error::config(format!("{name} needs a key"))),
            _ => Ok(strategy.clone()),
        }
    }

    /// The name, as `--mode` takes it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::FullLoad => "full_load",
            Self::FullLoadAppend => "full_load_append",
            Self::OverwritePartitions => "overwrite_partitions",
            Self::Upsert(_) => "upsert",
            Self::Update(_) => "update",
            Self::InsertIgnore(_) => "insert_ignore",
            Self::InsertStrict(_) => "insert_strict",
            Self::Delete(_) => "delete",
            Self::Scd2(_) => "scd2",
        }
    }

    /// Whether it gives new values to rows that the table has.
    pub(crate) fn updates(&self) -> bool {
        matches!(self, Self::Upsert(_) | Self::Update(_) | Self::Scd2(_))
    }

    /// The columns that say when each version of a row was current, if it keeps versions.
    pub(crate) fn validity(&self) -> Vec<Ident> {
        if let Self::Scd2(_) = self { vec![VALID_FROM.into(), VALID_TO.into()] } else { Vec::new() }
    }

    /// The key columns of a keyed strategy.
    pub fn keys(&self) -> Option<&[Ident]> {
        match self {
            Self::Append | Self::FullLoad | Self::FullLoadAppend | Self::OverwritePartitions => None,
            Self::Upsert(keys)
            | Self::Update(keys)
            | Self::InsertIgnore(keys)
            | Self::InsertStrict(keys)
            | Self::Delete(keys)
            | Self::Scd2(keys) => Some(keys),
        }
    }
}

impl fmt::Display for LoadStrategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What happens when the input's columns are not the table's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SchemaMode {
    /// An unknown column is an error.
    #[default]
    Strict,
    /// Unknown columns and fields are added to the table, and narrow ones widened.
    Evolve,
    /// A full load gives the table the input's columns.
    Replace,
}

/// What it means, in an upsert or an update, that a row lacks a column which other rows have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// The table's row keeps its value.
    Keep,
    /// It becomes NULL.
    Null,
}

/// The options of one write. [`Write`](crate::Write) sets and explains them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The id under which the rows land once.
    pub load_id: Option<LoadId>,
    /// How a new table is partitioned.
    pub partition_by: Option<PartitionSpec>,
    /// What happens to unknown columns.
    pub schema: SchemaMode,
    /// Whether a widening that the catalog cannot declare may rewrite the table.
    pub allow_rewrite: bool,
    /// What a column means that only some rows have.
    pub missing: Option<Missing>,
    /// The zone of wall-clock times that meet instants.
    pub time_zone: Option<TimeZone>,
    /// Whether the last row of a repeated key wins.
    pub keep_last: bool,
    /// The column that says which of two rows is newer.
    pub version_column: Option<Ident>,
    /// The input column, and its value, that mark a row as the deletion of its key.
    pub delete_when: Option<(Ident, String)>,
    /// Whether keys that the input lacks are deleted.
    pub delete_missing: bool,
    /// The column that numbers new rows.
    pub auto_increment: Option<Ident>,
    /// Whether a full load, or one that deletes missing keys, may empty the table.
    pub allow_empty: bool,
    /// Whether a missing table is an error.
    pub no_create: bool,
    /// Whether digits that the target cannot keep are dropped from times and timestamps.
    pub truncate_timestamps: bool,
    /// Properties for a new table.
    pub table_properties: Properties,
    /// Counters that the write advances.
    pub progress: Progress,
    /// Stops the write when cancelled.
    pub cancel: CancellationToken,
    /// The new files that this write is to put on record, under its load id.
    pub(crate) files: Option<Arc<FileBatch>>,
}

impl WriteOptions {
    /// Whether the last of a key's rows stands for them all.
    pub(crate) fn picks_last(&self) -> bool {
        self.keep_last || (self.delete_when.is_some() && self.version_column.is_some())
    }

    /// Whether the write follows a source's changes, and so leaves alone the rows that have none.
    pub(crate) fn syncs(&self, load: &LoadStrategy) -> bool {
        self.delete_when.is_some() || self.delete_missing || matches!(load, LoadStrategy::Scd2(_))
    }
}

/// One write, as a [`WriteStrategy`](crate::WriteStrategy) receives it.
#[derive(Debug)]
#[non_exhaustive]
pub struct WriteRequest {
    /// The target.
    pub table: TableName,
    /// The rows.
    pub input: Input,
    /// What to do with them.
    pub load: LoadStrategy,
    /// Everything else.
    pub options: WriteOptions,
}
