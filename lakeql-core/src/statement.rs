//! The typed statements that the pipeline sends to an adapter.
//!
//! Each variant's documentation is its contract. A failed statement's error says by its
//! [`Outcome`](crate::Outcome) whether it may have taken effect.

use arrow::array::RecordBatch;

use crate::{
    Column, ColumnType, DataFile, Ident, LoadId, PartitionField, SchemaId, TableDefinition, TableId, TableInfo,
    TableKind,
};

/// The staged column that holds each row's position in the input, from 1.
pub const ROW_NUMBER: &str = "lakeql_row";

/// One thing for an adapter to do.
#[derive(Debug, Clone)]
pub enum Statement {
    /// Creates a schema unless it exists.
    CreateSchema(SchemaId),
    /// Creates a staging table, empty. It needs no history, statistics or durability.
    CreateStaging {
        /// The new table.
        table: TableId,
        /// Its columns.
        columns: Vec<Column>,
    },
    /// Creates an empty table with another's columns, constraints, comments and properties.
    /// Sent only to catalogs that replace by [`Replace::RenameSwap`](crate::Replace::RenameSwap).
    CreateLike {
        /// The new table.
        table: TableId,
        /// The table to imitate.
        like: Box<TableInfo>,
    },
    /// Inserts rows into a staging table, whose columns are [`Rows::staged_columns`], whole or not at all.
    Stage {
        /// The staging table.
        table: TableId,
        /// A payload or a query.
        rows: Rows,
    },
    /// Counts the rows at an origin, ignoring [`Rows::pick`], into [`Effect::rows`].
    Count(Rows),
    /// Finds one key that has a NULL part or, unless `allow_repeats`, stands twice, into
    /// [`Effect::key`]. It ignores [`Rows::pick`].
    FindBadKey {
        /// The rows to search.
        rows: Rows,
        /// The key columns.
        keys: Vec<Ident>,
        /// Whether a key may stand twice.
        allow_repeats: bool,
    },
    /// Adds nullable columns to a table. A column that is already there is no error.
    AddColumns {
        /// The table.
        table: TableId,
        /// The new columns.
        columns: Vec<Column>,
    },
    /// Changes a table's rows in one step.
    Commit(Box<Commit>),
    /// Points a view at an external table, restoring the types that the table cannot declare.
    PublishView {
        /// The view.
        view: TableId,
        /// The external table.
        table: TableId,
        /// The view's columns and comments.
        definition: TableDefinition,
        /// Whether to replace a view that exists. If not, that is
        /// [`Condition::AlreadyExists`](crate::Condition::AlreadyExists).
        replace: bool,
    },
    /// Gives `to` the grants of `from`, or fails if one would be lost.
    CopyGrants {
        /// The table about to be replaced.
        from: TableId,
        /// Its replacement.
        to: TableId,
    },
    /// Renames within a schema. A missing name is [`Condition::NotFound`](crate::Condition::NotFound),
    /// and a taken one [`Condition::AlreadyExists`](crate::Condition::AlreadyExists).
    Rename {
        /// Table or view.
        kind: TableKind,
        /// The present name.
        from: TableId,
        /// The new name.
        to: TableId,
    },
    /// Drops a table or view if it exists. An external table's files stay.
    Drop {
        /// Table or view.
        kind: TableKind,
        /// Its name.
        table: TableId,
    },
    /// Stores a short text under a new name, in one step. A note shows in
    /// [`DataSource::tables`](crate::DataSource::tables) and is removed by [`Statement::DropNote`].
    /// Claims and the ledger of load ids are notes.
    PutNote {
        /// The note's name.
        name: TableId,
        /// Its text. A note with empty text is only ever listed, and never read.
        text: String,
    },
    /// Reads a note into [`Effect::text`], which stays `None` if there is none.
    ReadNote(TableId),
    /// Removes a note if it exists.
    DropNote(TableId),
}

/// Rows that a statement reads.
#[derive(Debug, Clone)]
pub struct Rows {
    /// Where they are.
    pub origin: Origin,
    /// Their columns, with the target's names and types. Other columns of the target are NULL
    /// in new rows and keep their values in updated ones.
    pub columns: Vec<Column>,
    /// Whether the origin has a last column, [`ROW_NUMBER`], that is not for the target.
    pub numbered: bool,
    /// How many rows the origin holds, if known. Where staged rows can vanish
    /// without an error, a commit must fail rather than read another number.
    pub count: Option<u64>,
    /// Which row stands for a key that is repeated. If set, the rows are numbered.
    pub pick: Option<Pick>,
}

impl Rows {
    /// The columns as the origin holds them: with [`ROW_NUMBER`] if the rows are numbered.
    pub fn staged_columns(&self) -> Vec<Column> {
        staged_columns(&self.columns, self.numbered)
    }
}

pub(crate) fn staged_columns(columns: &[Column], numbered: bool) -> Vec<Column> {
    let number = numbered.then(|| Column::new(ROW_NUMBER, ColumnType::Int64));
    columns.iter().map(|column| Column::new(column.name.clone(), column.ty.clone())).chain(number).collect()
}

/// Where a statement's rows are.
#[derive(Debug, Clone)]
pub enum Origin {
    /// In a staging table.
    Table(TableId),
    /// In an external table that the [`TableManager`](crate::TableManager) created for staging.
    External(TableId),
    /// In the statement itself.
    Payload(Payload),
    /// In files in the target's own folder, which become part of it. Only for
    /// [`Change::Create`], [`Change::Append`], [`Change::Replace`] and [`Change::OverwritePartitions`].
    Files(Vec<DataFile>),
    /// In the result of a query on this source. The adapter numbers them if asked.
    Query {
        /// The query.
        sql: String,
        /// For each of [`Rows::columns`], the result column that holds it. Where the types
        /// differ, a value that would change fails the statement.
        columns: Vec<Column>,
    },
}

/// As many rows as one statement carries.
#[derive(Debug, Clone)]
pub struct Payload {
    /// How many rows.
    pub rows: u64,
    /// The rows, as the adapter's [`Packer`](crate::Packer) left them.
    pub body: PayloadBody,
}

/// The form of a [`Payload`].
#[derive(Debug, Clone)]
pub enum PayloadBody {
    /// Conformed batches.
    Batches(Vec<RecordBatch>),
    /// Text in the adapter's own encoding.
    Text(std::sync::Arc<str>),
}

/// Chooses one row for each key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pick {
    /// The key columns.
    pub keys: Vec<Ident>,
    /// If set, the highest value of this column wins, and position only settles ties.
    pub version: Option<Ident>,
    /// Whether the last row by [`ROW_NUMBER`] wins, or the first.
    pub last: bool,
}

/// One change to a table's rows.
///
/// A clash with another writer is an error of kind [`Conflict`](crate::ErrorKind::Conflict) that
/// changed nothing; the pipeline sends the commit again.
#[derive(Debug, Clone)]
pub struct Commit {
    /// The table as it is, or for [`Change::Create`], as it is to be.
    pub table: TableInfo,
    /// The incoming rows.
    pub rows: Rows,
    /// What to do with them.
    pub change: Change,
    /// A column that is not among the rows'. New rows get values above the table's largest,
    /// in the order of [`ROW_NUMBER`]; matched rows keep theirs.
    pub auto_increment: Option<Ident>,
    /// For catalogs that [record load ids](crate::Capabilities::records_load_ids): the mark to
    /// record, even if no row changes. If the table has that id already, the commit is a conflict.
    pub load: Option<LoadMark>,
    /// If set, only these partitions of the rows are committed. Sent only after
    /// [`Condition::TooManyPartitions`](crate::Condition::TooManyPartitions), to fill a table that has no public name yet.
    /// Auto-increment values then follow [`ROW_NUMBER`] across all slices.
    pub slice: Option<PartitionSlice>,
}

/// What a commit does.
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

/// What a statement did or found. Each field is set where it applies and the engine tells.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effect {
    /// Rows written or counted.
    pub rows: Option<u64>,
    /// Rows that a commit added.
    pub inserted: Option<u64>,
    /// Rows that a commit changed.
    pub updated: Option<u64>,
    /// Rows that a commit removed.
    pub deleted: Option<u64>,
    /// The key that [`Statement::FindBadKey`] found, each part as text or NULL.
    pub key: Option<Vec<Option<String>>>,
    /// The text that [`Statement::ReadNote`] found.
    pub text: Option<String>,
}

/// A statement that the engine has accepted and not started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ticket {
    /// The id under which the engine records it.
    pub id: String,
    /// Whatever the adapter needs to start it.
    pub handle: String,
}
