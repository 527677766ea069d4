//! Choosing among the input's columns, and giving them other names.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::StreamExt;
use lakeql_core::{Column, Error, Ident, Records, Result};

use crate::added::FILE;
use crate::align::{Part, batch_of, some_of};

/// All go by the input's own names.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shaping {
    /// None stands for all.
    pub selected: Vec<Ident>,
    pub excluded: Vec<Ident>,
    pub renamed: Vec<(Ident, Ident)>,
}

impl Shaping {
    /// Whether some column must not leave the process.
    pub fn hides(&self) -> bool {
        !self.selected.is_empty() || !self.excluded.is_empty()
    }

    pub fn drops(&self, own: &Ident) -> bool {
        self.excluded.contains(own) || !(self.selected.is_empty() || self.selected.contains(own))
    }

    /// The columns that the options name, each with its flag.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &Ident)> {
        let selected = self.selected.iter().map(|name| ("--select", name));
        let excluded = self.excluded.iter().map(|name| ("--exclude", name));
        selected.chain(excluded).chain(self.renamed.iter().map(|(name, _)| ("--rename", name)))
    }

    fn new_name(&self, own: &Ident) -> Option<&Ident> {
        self.renamed.iter().find(|(from, _)| from == own).map(|(_, to)| to)
    }

    fn old_name(&self, new: &Ident) -> Option<&Ident> {
        self.renamed.iter().find(|(_, to)| to == new).map(|(from, _)| from)
    }

    /// Gives the new name to a column that is declared by its old one, as messages name it so.
    pub fn rename_declared(&self, columns: &mut [Column]) {
        for column in columns {
            *column = renamed(column, |name| self.new_name(name).filter(|_| self.old_name(name).is_none()));
        }
    }

    /// These columns under the names that they have in the input.
    pub fn unshaped<'a>(&self, columns: impl Iterator<Item = &'a Column>) -> Vec<Column> {
        columns.map(|column| renamed(column, |name| self.old_name(name))).collect()
    }

    pub fn apply(&self, parts: Vec<Part>) -> Result<Vec<Part>> {
        if self.named().next().is_none() {
            return Ok(parts);
        }
        let fields = parts.iter().flat_map(|part| part.records.schema().fields());
        let own = fields.filter(|field| field.name() != FILE && Column::present(field.name()).is_none());
        let mut seen = HashSet::new();
        let names = Vec::from_iter(own.map(|field| Ident::new(field.name())).filter(|name| seen.insert(name.clone())));
        if let Some((flag, name)) = self.named().find(|(_, name)| !seen.is_empty() && !seen.contains(name)) {
            return Err(Error::schema(format!("{flag} names {name}, but the input has {}", some_of(names.iter()))));
        }
        if !names.is_empty() && names.iter().all(|name| self.drops(name)) {
            return Err(Error::config("--exclude leaves no column of the input"));
        }
        Ok(parts.into_iter().map(|Part { name, records }| Part { name, records: self.shaped(records) }).collect())
    }

    fn shaped(&self, records: Records) -> Records {
        let name = |own: &Ident| (!self.drops(own)).then(|| self.new_name(own).unwrap_or(own).clone());
        let name = |own: &str| match Column::present(own) {
            Some(flagged) => name(&flagged).map(|name| Column::presence(&name).name),
            None if own == FILE => Some(own.into()),
            None => name(&own.into()),
        };
        let mut fields = Vec::from_iter(records.schema().fields().iter().enumerate());
        let rank = |own: &str| self.selected.iter().position(|name| name.matches(own)).unwrap_or(usize::MAX);
        fields.sort_by_cached_key(|(_, field)| rank(field.name()));
        let (kept, fields): (Vec<_>, Vec<_>) = fields
            .into_iter()
            .filter_map(|(at, field)| Some((at, field.as_ref().clone().with_name(name(field.name())?.as_str()))))
            .unzip();
        let schema = Arc::new(Schema::new(fields));
        let with = schema.clone();
        let batches = records.map(move |batch| {
            let (_, arrays, rows) = batch?.project(&kept)?.into_parts();
            batch_of(&with, arrays, rows)
        });
        Records::from_stream(schema, batches)
    }
}

/// The column under the name that `other` has for it, or for the start of its path.
fn renamed<'a>(column: &Column, other: impl Fn(&Ident) -> Option<&'a Ident>) -> Column {
    let as_path = || {
        let mut path = column.path();
        path[0] = other(&path[0]).filter(|_| path.len() > 1)?.clone();
        Some(Column::spell_path(&path))
    };
    let name = other(&column.name).cloned().or_else(as_path);
    Column { name: name.unwrap_or_else(|| column.name.clone()), ..column.clone() }
}
