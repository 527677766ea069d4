//! Fitting staged rows to the table as it is at the commit.

use std::sync::PoisonError;

use super::Job;
use crate::adapter::Alteration;
use crate::conform::remarks;
use crate::{Column, Error, Ident, Result, SchemaMode, TableDefinition, TableInfo};

impl Job {
    /// What the table must declare to take the staged rows. Fails if another writer has changed it so that they no
    /// longer fit.
    pub fn alteration(&self, current: Option<&TableInfo>) -> Result<Alteration> {
        let mut alteration = Alteration::default();
        let Some(table) = current else {
            return if self.existing().is_none() { Ok(alteration) } else { Err(self.changed("it was dropped")) };
        };
        if self.options.schema == SchemaMode::Replace {
            return Ok(alteration);
        }
        let (planned, is_same) =
            (&self.shape.definition, self.existing().is_some_and(|it| it.definition == table.definition));
        if is_same {
            let comment = Some(planned.comment.clone()).filter(|comment| *comment != table.definition.comment);
            return Ok(Alteration { added: self.shape.added.clone(), widened: self.shape.widened.clone(), comment });
        }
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
        let before = |name| self.existing().and_then(|existing| existing.definition.column(name));
        for column in self.shape.values().iter().chain(self.auto_increment().and_then(|name| planned.column(name))) {
            let may_add = self.options.schema == SchemaMode::Evolve || self.shape.added.contains(column);
            match table.definition.column(&column.name) {
                Some(found) if found.ty == column.ty && (found.nullable || !column.nullable) => {}
                Some(found) if before(&found.name) == Some(found) && !self.shape.rewrites => {
                    alteration.widened.push(column.clone())
                }
                Some(found) => return Err(self.changed(&format!("its column {} is now a {}", found.name, found.ty))),
                None if may_add => alteration.added.push(column.clone()),
                None => return Err(self.changed(&format!("it has no column {}", column.name))),
            }
        }
        alteration.comment = self.comment_for(&table.definition, &alteration)?;
        Ok(alteration)
    }

    /// The comment of a table that a rival has changed, if this write changes it too.
    fn comment_for(&self, table: &TableDefinition, alteration: &Alteration) -> Result<Option<Option<String>>> {
        let (mut meant, before) =
            (remarks::meant(&alteration.applied_to(table)), self.existing().map(|it| remarks::meant(&it.definition)));
        for column in &mut meant.columns {
            let Some(ours) = self.shape.meant.column(&column.name) else { continue };
            let was_untyped = |table: &TableDefinition| table.column(&column.name).is_some_and(|it| it.ty.is_untyped());
            let is_widened = alteration.widened.iter().any(|it| it.name == column.name);
            if is_widened && before.as_ref().is_some_and(was_untyped) && !was_untyped(&remarks::meant(table)) {
                return Err(self.changed(&format!("its column {} now holds text", column.name)));
            }
            let is_added = alteration.added.iter().any(|it| it.name == column.name);
            column.ty =
                if is_added { Some(ours.ty.clone()) } else { column.ty.wider(&ours.ty) }.unwrap_or(column.ty.clone());
        }
        let capabilities = &self.target.writer.capabilities;
        let comment = remarks::stored(&meant, self.terms.types.unwrap_or(capabilities.types), true).comment;
        Ok(Some(comment).filter(|comment| capabilities.evolution.comments && *comment != table.comment))
    }

    /// Makes the change ahead of the commit, to the table or to the one behind the view.
    /// If the write then fails, its error says that it stays.
    pub async fn alter(&self, table: &TableInfo, alteration: &Alteration) -> Result<()> {
        let (columns, holder) =
            (self.target.writer.columns()?, table.external.as_ref().map_or(&table.id, |it| &it.table));
        if !alteration.added.is_empty() {
            columns.add_columns(holder, &alteration.added).await?;
            self.did_early(&alteration.added);
        }
        // A view's comment comes with the view.
        let rest = Alteration { added: Vec::new(), ..alteration.clone() };
        if !rest.is_empty() && *holder == table.id {
            columns.alter(table, &rest).await?;
            self.did_early(&rest.widened);
        }
        Ok(())
    }

    pub(super) fn did_early(&self, columns: &[Column]) {
        let mut changed = self.changed_early.lock().unwrap_or_else(PoisonError::into_inner);
        changed.extend(columns.iter().map(|column| column.name.clone()));
    }

    /// Fails unless the table now has the columns. Another writer may have added one first, with another type.
    pub(crate) fn check_altered(&self, current: Option<&TableInfo>) -> Result<()> {
        let Alteration { added, widened, .. } = self.alteration(current)?;
        let lost = |column: &Column| Err(self.changed(&format!("it lost the column {}", column.name)));
        added.iter().chain(&widened).next().map_or(Ok(()), lost)
    }

    pub(super) fn mention_changed(&self, error: Error) -> Error {
        let changed = self.changed_early.lock().unwrap_or_else(PoisonError::into_inner);
        let done = if self.shape.widened.is_empty() { "added" } else { "added or widened" };
        match Vec::from_iter(changed.iter().map(Ident::to_string)).join(", ") {
            none if none.is_empty() => error,
            names => error.advise(format!("These columns had already been {done}, and stay: {names}")),
        }
    }

    /// The error for a table that has changed so, since the write began, that the staged rows cannot land.
    pub fn changed(&self, how: &str) -> Error {
        Error::conflict(format!("another writer changed {} during this write: {how}", self.target.id))
            .advise("Write again")
    }
}
