//! What the operations of a [`Writer`](super::Writer) take.

use super::{Alteration, Commit, DataFile, Payload};
use crate::{Column, ColumnType, Ident, TableDefinition, TableId, TableInfo, TableKind};

/// The staged column that holds each row's position in the input, from 1.
pub const ROW_NUMBER: &str = "lakeql_row";

/// An operation as a value, for an adapter that can [explain](super::Writes::explain) it or
/// [submit](super::Tickets::submit) it. Neither is required of any.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Statement {
    /// [`Writes::create_staging`](super::Writes::create_staging).
    CreateStaging(TableId, Vec<Column>),
    /// [`Writes::stage`](super::Writes::stage).
    Stage(TableId, Rows),
    /// [`Writes::commit`](super::Writes::commit).
    Commit(Box<Commit>),
    /// [`Merges::find_bad_key`](super::Merges::find_bad_key).
    FindBadKey(KeyCheck),
    /// [`AddsColumns::add_columns`](super::AddsColumns::add_columns).
    AddColumns(TableId, Vec<Column>),
    /// [`AddsColumns::alter`](super::AddsColumns::alter).
    Alter(Box<TableInfo>, Alteration),
    /// [`Renames::create_like`](super::Renames::create_like).
    CreateLike(TableId, Box<TableInfo>),
    /// [`Renames::rename`](super::Renames::rename), from the first name to the second.
    Rename(TableKind, TableId, TableId),
    /// [`Views::publish_view`](super::Views::publish_view).
    PublishView(View),
}

/// A search for a key that has a NULL part or stands twice. It ignores [`Rows::pick`].
#[derive(Debug, Clone)]
pub struct KeyCheck {
    /// The rows to search.
    pub rows: Rows,
    /// The key columns.
    pub keys: Vec<Ident>,
    /// Whether a key may stand twice.
    pub allow_repeats: bool,
}

/// A view of an external table, which restores the types that the table cannot declare.
#[derive(Debug, Clone)]
pub struct View {
    /// The view's name.
    pub id: TableId,
    /// The external table.
    pub table: TableId,
    /// The view's columns and comments.
    pub definition: TableDefinition,
    /// Whether to replace a view that exists. If not, that is
    /// [`Condition::AlreadyExists`](crate::Condition::AlreadyExists).
    pub replace: bool,
}

/// Rows that a statement reads.
#[derive(Debug, Clone)]
#[non_exhaustive]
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
    /// Where the catalog [keeps missing values](super::Capabilities::keeps_missing): columns that a matched row keeps
    /// unless a flag is true, each with its flag. The flags are among [`Self::columns`], and are not for the target.
    pub presence: Vec<(Ident, Ident)>,
    /// Where the catalog [syncs](super::Capabilities::syncs): another such flag, which is never NULL. A row in which
    /// it is true deletes its key and is not inserted, not even into a new table.
    pub deletion: Option<Ident>,
}

impl Rows {
    /// Rows that are neither numbered nor counted.
    pub fn new(origin: Origin, columns: Vec<Column>) -> Self {
        Self { origin, columns, numbered: false, count: None, pick: None, presence: Vec::new(), deletion: None }
    }

    /// Whether a column is one of the flags of [`presence`](Self::presence) and [`deletion`](Self::deletion).
    pub fn is_flag(&self, column: &Ident) -> bool {
        self.deletion.as_ref() == Some(column) || self.presence.iter().any(|(_, flag)| flag == column)
    }

    /// The flag that says whether a row has a value for this column, if some rows have none.
    pub fn flag_of(&self, column: &Ident) -> Option<&Ident> {
        self.presence.iter().find(|(flagged, _)| flagged == column).map(|(_, flag)| flag)
    }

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
    /// In an external table that the [`TableManager`](super::TableManager) created for staging.
    External(TableId),
    /// In the statement itself.
    Payload(Payload),
    /// In files in the target's own folder, which become part of it. Never for a merge.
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
