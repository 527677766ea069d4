//! What a source knows about its tables.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use crate::{Column, Ident, LoadId, PartitionField, TableId};

/// Whether a name is a table or a view.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableKind {
    /// Holds rows.
    Table,
    /// A stored query.
    View,
}

/// One name in a schema.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableEntry {
    /// The name.
    pub name: Ident,
    /// Table or view.
    pub kind: TableKind,
}

/// The value of a table property.
#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
#[serde(untagged)]
pub enum PropertyValue {
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A fraction.
    Float(f64),
    /// Text.
    Text(String),
    /// A list of texts.
    List(Vec<String>),
}

impl From<&str> for PropertyValue {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Table properties by name.
pub type Properties = BTreeMap<String, PropertyValue>;

/// Everything needed to create a table.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableDefinition {
    /// The columns, partition columns included.
    pub columns: Vec<Column>,
    /// How it is partitioned; empty if it is not.
    pub partitioning: Vec<PartitionField>,
    /// The table's comment.
    pub comment: Option<String>,
    /// Properties to set on a new table.
    pub properties: Properties,
}

impl TableDefinition {
    /// A table of these columns and nothing else.
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    /// The column of this name.
    pub fn column(&self, name: &Ident) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == *name)
    }
}

/// An existing table or view. It may grow, so end its literal with [`..TableInfo::new(…)`](Self::new).
#[derive(Debug, Clone, PartialEq)]
pub struct TableInfo {
    /// Its full name.
    pub id: TableId,
    /// Table or view.
    pub kind: TableKind,
    /// Its columns, partitioning and comment.
    pub definition: TableDefinition,
    /// Its properties in the engine's own spelling. Only the adapter interprets them.
    pub engine_properties: BTreeMap<String, String>,
    /// The folder behind an external table, or behind a view that lakeql published.
    pub external: Option<ExternalFiles>,
}

impl TableInfo {
    /// A table that the engine manages.
    pub fn new(id: TableId, definition: TableDefinition) -> Self {
        Self { id, kind: TableKind::Table, definition, engine_properties: BTreeMap::new(), external: None }
    }
}

/// The files that an external table reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExternalFiles {
    /// The external table: the table itself, or the one behind the view.
    pub table: TableId,
    /// The folder's URL.
    pub location: String,
    /// The file format, as [`FileFormat::name`](crate::adapter::FileFormat::name) spells it.
    pub format: String,
    /// What the table demands of its files beyond partition folders, such as `bucketing`.
    pub special_layout: Option<String>,
}

/// One commit in a table's history.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// The number that [`AsOf::Version`] takes.
    pub version: i64,
    /// When it was committed.
    pub time: DateTime<Utc>,
    /// What was done, in the format's words.
    pub operation: String,
    /// The load that made it, if that had an id which is still on record.
    pub load_id: Option<LoadId>,
    /// The rows that it added, where the format tells. A row of a rewritten file is both removed and added.
    pub added: Option<u64>,
    /// The rows that it removed, where the format tells.
    pub removed: Option<u64>,
    /// The rows that the table then had, where the format tells.
    pub rows: Option<u64>,
    /// Whether readers see it now. If an adapter marks no version, it is the last.
    pub is_current: bool,
}

impl Version {
    /// A commit of this number, time and operation.
    pub fn new(version: i64, time: DateTime<Utc>, operation: impl Into<String>) -> Self {
        let (load_id, added, removed, rows, is_current) = Default::default();
        Self { version, time, operation: operation.into(), load_id, added, removed, rows, is_current }
    }
}

/// What a restore did. If the two versions are one, nothing changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Restored {
    /// The version whose rows the table has again.
    pub version: i64,
    /// The version that was current. Restoring it undoes this restore.
    pub previous: i64,
}

/// A point in a table's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AsOf {
    /// A [`Version::version`].
    Version(i64),
    /// The last version at or before this time.
    Time(DateTime<Utc>),
}
