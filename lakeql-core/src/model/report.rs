//! What a write says before it runs, and after.

use std::fmt;

use crate::{Column, PartitionField, TableId};

/// What readers can see while a write commits, from strongest to weakest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    /// The old rows or the new rows.
    #[default]
    Atomic,
    /// The old rows, the new rows, or for a moment no table.
    BriefGap,
    /// The old rows, and for a while only some of the new ones.
    Incremental,
}

impl Guarantee {
    /// The name, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Atomic => "atomic",
            Self::BriefGap => "brief_gap",
            Self::Incremental => "incremental",
        }
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What a finished write did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The tables written to: one, or for `full_load_append`, the history and then the latest.
    pub tables: Vec<TableId>,
    /// Rows read from the input.
    pub rows: u64,
    /// Rows added, where the engine tells.
    pub inserted: Option<u64>,
    /// Rows changed, where the engine tells.
    pub updated: Option<u64>,
    /// Rows removed, where the engine tells.
    pub deleted: Option<u64>,
    /// Bytes sent, as files or as statements.
    pub bytes: u64,
    /// Files uploaded.
    pub files: u64,
    /// The guarantee that applied; of two tables, the weaker.
    pub guarantee: Guarantee,
    /// Whether this load id, or every file of the input, had been committed before, so that nothing changed now.
    pub already_loaded: bool,
    /// How many files of the input were new, if only those were to be loaded.
    pub new_files: Option<u64>,
    /// The columns that an existing table gained, and those that were widened.
    pub columns: Vec<ColumnPlan>,
    /// Things worth telling a person, such as clean-up that is left for the next write.
    pub warnings: Vec<String>,
}

/// What a write would do.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The write strategy's name.
    pub strategy: String,
    /// The guarantee that would apply; of two tables, the weaker.
    pub guarantee: Guarantee,
    /// The tables, in the order of their commits.
    pub tables: Vec<TablePlan>,
}

/// What a write would do to one table.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TablePlan {
    /// The table.
    pub table: TableId,
    /// Whether it exists now.
    pub exists: bool,
    /// Its columns after the write, and those it would lose.
    pub columns: Vec<ColumnPlan>,
    /// Its partitioning after the write.
    pub partitioning: Vec<PartitionField>,
    /// The steps, in order.
    pub steps: Vec<Step>,
}

/// What a write would do to one column.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnPlan {
    /// The column as the table holds it.
    pub column: Column,
    /// The input column that fills it, if one does.
    pub input: Option<Column>,
    /// How it differs from the table as it is now.
    pub change: ColumnChange,
}

/// How a column differs from the table as it is now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnChange {
    /// The table has it.
    Kept,
    /// The table gains it.
    Added,
    /// It gets a type that holds its values and more, or more fields, or its first type.
    Widened,
    /// The table has it with another type.
    Retyped,
    /// The table loses it.
    Removed,
}

impl ColumnChange {
    /// The name, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Added => "added",
            Self::Widened => "widened",
            Self::Retyped => "retyped",
            Self::Removed => "removed",
        }
    }
}

/// One step of a plan.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// `stage`, `verify`, `commit` or `clean up`.
    pub phase: &'static str,
    /// What it does.
    pub description: String,
    /// Its SQL, on engines that take SQL.
    pub sql: Option<String>,
}
