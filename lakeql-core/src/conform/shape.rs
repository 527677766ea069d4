//! The table after a write, and the columns that the write sends. No I/O.

use std::collections::HashSet;

use crate::adapter::{Capabilities, Partitioning};
use crate::{Column, Component, Ident, TableDefinition};

/// Where a sent column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    /// The input column at this position.
    Input(usize),
    Null,
    LoadTime,
    /// Whether the input column at this position marks the row as a deletion.
    Deletion(usize),
    /// A component of the sent column at this position, which comes earlier.
    Component(usize, Component),
}

/// The table after a write, and the columns that the write sends.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Shape {
    pub definition: TableDefinition,
    /// The same with the types that are [meant](super::remarks), and without the columns of components.
    pub meant: TableDefinition,
    /// The columns that an existing table gains.
    pub added: Vec<Column>,
    /// Those that it declares with another type.
    pub widened: Vec<Column>,
    /// Whether its rows must be written again for that.
    pub rewrites: bool,
    pub input: Vec<Column>,
    /// The flags of `deletion` and `presence` are the last, in that order.
    pub sent: Vec<Column>,
    /// For each sent column, its source.
    pub fills: Vec<Fill>,
    /// The columns that only some rows have a value for, each with the flag that says which.
    pub presence: Vec<(Ident, Ident)>,
    /// The flag of the rows that delete their keys.
    pub deletion: Option<Ident>,
    /// The columns that only such rows may lack, each with the position of its flag in the input.
    pub required: Vec<(Ident, usize)>,
}

impl Shape {
    /// The sent columns that are the table's.
    pub fn values(&self) -> &[Column] {
        &self.sent[..self.sent.len() - self.presence.len() - usize::from(self.deletion.is_some())]
    }

    /// For a full load of the table's own rows, which needs every column: with this input if it `joins`, or with none.
    pub fn for_rewrite(&self, joins: bool) -> Self {
        let mut shape = Self { rewrites: false, ..self.clone() };
        if !joins {
            (shape.sent, shape.fills, shape.presence, shape.deletion) = Default::default();
        }
        let sent: HashSet<_> = shape.sent.iter().map(|column| column.name.clone()).collect();
        shape.sent.extend(self.definition.columns.iter().filter(|column| !sent.contains(&column.name)).cloned());
        shape.fills.resize(shape.sent.len(), Fill::Null);
        shape
    }

    /// The columns that get values.
    pub fn filled(&self) -> HashSet<&Ident> {
        let sent = self.sent.iter().zip(&self.fills);
        sent.filter(|(_, fill)| **fill != Fill::Null).map(|(column, _)| &column.name).collect()
    }

    /// The definition as the catalog's tables must declare it.
    pub fn declared(&self, capabilities: &Capabilities) -> TableDefinition {
        let mut definition = self.definition.clone();
        if capabilities.partitioning == Partitioning::Folders {
            let levels = &self.definition.partitioning;
            definition.columns.sort_by_key(|column| levels.iter().position(|field| field.column == column.name));
        }
        definition
    }

    /// The positions among the sent columns of those that name partition folders.
    pub fn partition_positions(&self) -> Vec<usize> {
        let position = |name: &Ident| self.sent.iter().position(|column| column.name == *name);
        self.definition.partitioning.iter().filter_map(|field| position(&field.column)).collect()
    }
}
