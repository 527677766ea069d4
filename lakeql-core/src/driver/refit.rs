//! Fitting staged rows to the table as it is at the commit.

use std::sync::PoisonError;

use super::Job;
use crate::{Column, Error, Ident, Result, SchemaMode, TableInfo};

impl Job {
    /// The columns that the table must gain to take the staged rows. Fails if another writer has changed it
    /// so that they no longer fit.
    pub fn missing_columns(&self, current: Option<&TableInfo>) -> Result<Vec<Column>> {
        let Some(table) = current else {
            return if self.existing().is_none() { Ok(Vec::new()) } else { Err(self.changed("it was dropped")) };
        };
        if self.options.schema == SchemaMode::Replace {
            return Ok(Vec::new());
        }
        if self.existing().is_some_and(|existing| existing.definition == table.definition) {
            return Ok(self.shape.added.clone());
        }
        let planned = &self.shape.definition;
        let lays_out = self.terms.whole_rows || !planned.partitioning.is_empty();
        if lays_out && table.definition.partitioning != planned.partitioning {
            return Err(self.changed("it is partitioned differently"));
        }
        // Files that are swapped in bring their own columns.
        let redefines = self.is_full_load() && self.terms.whole_rows && self.target.writer.swaps();
        let mut gained = table.definition.columns.iter().filter(|column| planned.column(&column.name).is_none());
        if let Some(column) = gained.find(|column| redefines || !column.nullable) {
            return Err(self.changed(&format!("it has a new column {}", column.name)));
        }
        let mut missing = Vec::new();
        for column in self.shape.sent.iter().chain(self.auto_increment().and_then(|name| planned.column(name))) {
            let may_add = self.options.schema == SchemaMode::Evolve || self.shape.added.contains(column);
            match table.definition.column(&column.name) {
                Some(found) if found.ty == column.ty && (found.nullable || !column.nullable) => {}
                Some(found) => return Err(self.changed(&format!("its column {} is now a {}", found.name, found.ty))),
                None if may_add => missing.push(column.clone()),
                None => return Err(self.changed(&format!("it has no column {}", column.name))),
            }
        }
        Ok(missing)
    }

    /// Adds columns ahead of the commit, to the table or to the one behind the view.
    /// If the write then fails, its error says that they stay.
    pub async fn add_columns(&self, table: &TableInfo, columns: &[Column]) -> Result<()> {
        let holder = table.external.as_ref().map_or(&table.id, |files| &files.table);
        self.target.writer.columns()?.add_columns(holder, columns).await?;
        self.added_early
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(columns.iter().map(|it| it.name.clone()));
        Ok(())
    }

    /// Fails unless the table now has them. Another writer may have added one first, with another type.
    pub(crate) fn check_widened(&self, current: Option<&TableInfo>) -> Result<()> {
        let lost = |column: &Column| Err(self.changed(&format!("it lost the column {}", column.name)));
        self.missing_columns(current)?.first().map_or(Ok(()), lost)
    }

    pub(super) fn mention_added(&self, error: Error) -> Error {
        let added = self.added_early.lock().unwrap_or_else(PoisonError::into_inner);
        match Vec::from_iter(added.iter().map(Ident::to_string)).join(", ") {
            none if none.is_empty() => error,
            names => error.advise(format!("These columns had already been added, and stay: {names}")),
        }
    }

    /// The error for a table that has changed so, since the write began, that the staged rows cannot land.
    pub fn changed(&self, how: &str) -> Error {
        Error::conflict(format!("another writer changed {} during this write: {how}", self.target.id))
            .advise("Write again")
    }
}
