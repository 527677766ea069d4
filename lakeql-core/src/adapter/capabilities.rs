//! What a catalog is like. The driver reads this before any work.

use super::Evolution;
use crate::{ColumnType, Ident};

/// What one catalog is like. It will grow, so end its literal with [`..Capabilities::basic(…)`](Self::basic).
#[derive(Debug, Clone)]
pub struct Capabilities {
    /// What to call the catalog's kind in messages, such as `Iceberg`.
    pub label: String,
    /// The types that its tables hold.
    pub types: TypeSupport,
    /// Whether new columns get lower-case names.
    pub lowercase_names: bool,
    /// Whether two texts are one key only if they have the same bytes, with no collation or padding.
    pub compares_text_exactly: bool,
    /// Why a column name (or, if the flag is set, a struct field's) cannot be held, if it cannot.
    pub refuse_name: fn(&Ident, bool) -> Option<&'static str>,
    /// How all rows of a table are replaced.
    pub replace: Replace,
    /// Whether readers see an append, or a new table with its rows, whole or not at all.
    pub atomic_append: bool,
    /// Whether two [merges](super::Merges) conflict even if they write to different partitions. If not,
    /// one writer at a time makes them on a partitioned table.
    pub partitions_clash: bool,
    /// How its tables are partitioned.
    pub partitioning: Partitioning,
    /// How uploaded files can become a table's rows.
    pub files: FileSupport,
    /// Which changes to a table's columns it declares in place.
    pub evolution: Evolution,
    /// Whether its merges honour [`Rows::presence`](super::Rows::presence).
    pub keeps_missing: bool,
    /// Whether its commits honour [`Commit::sync`](super::Commit::sync) and [`Rows::deletion`](super::Rows::deletion).
    pub syncs: bool,
    /// How many statements may insert into one staging table at a time.
    pub parallel_inserts: usize,
}

impl Capabilities {
    /// A catalog that holds every type, and promises nothing more.
    pub fn basic(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            types: TypeSupport::ALL,
            lowercase_names: false,
            compares_text_exactly: false,
            refuse_name: |_, _| None,
            replace: Replace::RenameSwap,
            atomic_append: false,
            partitions_clash: true,
            partitioning: Partitioning::None,
            files: FileSupport::None,
            evolution: Evolution::default(),
            keeps_missing: false,
            syncs: false,
            parallel_inserts: 1,
        }
    }
}

/// How a catalog replaces all rows of a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replace {
    /// Only by [renaming](super::Renames) another table into its place.
    RenameSwap,
    /// In one commit, keeping the columns.
    Rows,
    /// In one commit, with new columns if asked.
    RowsAndSchema,
}

/// How a catalog partitions tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Partitioning {
    /// It does not.
    None,
    /// By the values of columns, which it stores as text. A date component is a column of its own.
    Columns,
    /// As [`Self::Columns`], with the partition columns last and their values only in folder names.
    Folders,
    /// By transforms of columns, down to the hour.
    Transforms,
}

impl Partitioning {
    /// The text that stands for NULL in the name of a partition's folder.
    pub const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

    /// The texts that, as a partition's value, would read back as NULL.
    pub fn lost_values(self) -> &'static [&'static str] {
        match self {
            Self::Folders => &["", "\\N", Self::NULL_FOLDER],
            Self::Columns => &["", Self::NULL_FOLDER],
            Self::None | Self::Transforms => &[],
        }
    }
}

/// How uploaded files can become a table's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileSupport {
    /// Only by copying from an external table in another catalog.
    None,
    /// It declares external tables over folders.
    ExternalTables,
    /// A commit takes files in the table's folder as they are, from [`Origin::Files`](super::Origin::Files).
    /// It also reads external tables, for changes that must look at the rows.
    Commits,
}

/// The digits after the second that a catalog keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Digits {
    /// Always this many.
    Exactly(u8),
    /// As many as a column declares, up to this.
    UpTo(u8),
}

impl Digits {
    fn fit(self, digits: u8) -> u8 {
        match self {
            Self::Exactly(fixed) => fixed,
            Self::UpTo(most) => digits.min(most),
        }
    }
}

/// The types that a catalog's tables hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypeSupport {
    /// 8- and 16-bit integers.
    pub small_integers: bool,
    /// UUIDs.
    pub uuid: bool,
    /// Times of day.
    pub time: Option<Digits>,
    /// Wall-clock timestamps.
    pub timestamp: Digits,
    /// Instants.
    pub zoned_timestamp: Option<Digits>,
    /// Lists, maps and structs. Without them, such a column is refused.
    pub nested: bool,
}

impl TypeSupport {
    /// Every type, to the nanosecond.
    pub const ALL: Self = Self {
        small_integers: true,
        uuid: true,
        time: Some(Digits::UpTo(9)),
        timestamp: Digits::UpTo(9),
        zoned_timestamp: Some(Digits::UpTo(9)),
        nested: true,
    };

    /// The type that a new column gets for input of type `input`.
    pub fn stored_type(&self, input: &ColumnType) -> ColumnType {
        input.map_leaves(&|leaf| match *leaf {
            ColumnType::Null => ColumnType::Text,
            ColumnType::Int8 | ColumnType::Int16 if !self.small_integers => ColumnType::Int32,
            ColumnType::Uuid if !self.uuid => ColumnType::Text,
            ColumnType::Time(digits) => self.time.map_or(ColumnType::Text, |kept| ColumnType::Time(kept.fit(digits))),
            ColumnType::Timestamp(digits) => ColumnType::Timestamp(self.timestamp.fit(digits)),
            ColumnType::ZonedTimestamp(digits) => match self.zoned_timestamp {
                Some(kept) => ColumnType::ZonedTimestamp(kept.fit(digits)),
                None => ColumnType::Timestamp(self.timestamp.fit(digits)),
            },
            _ => leaf.clone(),
        })
    }
}
