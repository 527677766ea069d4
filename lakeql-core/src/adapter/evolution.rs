//! Changing a table's columns without writing its rows again.

use crate::{Column, TableDefinition};

/// What a catalog can declare in place, beyond new columns. Any other change takes a rewrite.
/// It will grow, so end its literal with `..Evolution::default()`, which is nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Evolution {
    /// It keeps a table's comment and can change it. That is where lakeql notes the columns that have no type yet.
    pub comments: bool,
    /// It adds fields to structs.
    pub fields: bool,
    /// It widens a type to one that it [is promoted to](crate::ColumnType::is_promoted_to).
    pub promotions: bool,
    /// It does those two within lists and maps as well.
    pub within_collections: bool,
    /// It gives any type to a column that holds only NULLs.
    pub empty_columns: bool,
    /// A [`Commit`](super::Commit) makes the change together with its rows.
    pub in_commits: bool,
    /// A full load that gives the table new columns keeps their NOT NULL, and honours [`Commit::base`](super::Commit::base).
    pub exact_rewrites: bool,
}

/// A change that a catalog makes in place. It has only what the catalog's [`Evolution`] allows.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Alteration {
    /// New columns, which are nullable.
    pub added: Vec<Column>,
    /// Columns that the table has, with their new types.
    pub widened: Vec<Column>,
    /// The table's comment, if it changes.
    pub comment: Option<Option<String>>,
}

impl Alteration {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The definition that it makes of another.
    pub fn applied_to(&self, definition: &TableDefinition) -> TableDefinition {
        let widened = |old: &Column| {
            let new = self.widened.iter().find(|new| new.name == old.name);
            Column { ty: new.unwrap_or(old).ty.clone(), ..old.clone() }
        };
        TableDefinition {
            columns: definition.columns.iter().map(widened).chain(self.added.iter().cloned()).collect(),
            comment: self.comment.clone().unwrap_or_else(|| definition.comment.clone()),
            ..definition.clone()
        }
    }
}
