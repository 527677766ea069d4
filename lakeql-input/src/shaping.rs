//! Leaving the input's columns out, and giving them other names.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use futures::StreamExt;
use lakeql_core::{Column, ColumnType, Error, Ident, Records, Result};

use crate::align::Part;

/// Both go by the input's own names.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shaping {
    pub excluded: Vec<Ident>,
    pub renamed: Vec<(Ident, Ident)>,
}

impl Shaping {
    /// The name that an input's column gets, unless it is left out.
    fn name(&self, own: &Ident) -> Option<Ident> {
        let renamed = self.renamed.iter().find(|(from, _)| from == own).map_or(own, |(_, to)| to);
        (!self.excluded.contains(own)).then(|| renamed.clone())
    }

    /// Gives the new name to a column that is declared by its old one, as messages name it so.
    pub fn rename_declared(&self, columns: &mut [Column]) {
        for column in columns.iter_mut().filter(|column| self.renamed.iter().all(|(_, to)| *to != column.name)) {
            column.name = self.name(&column.name).unwrap_or(column.name.clone());
        }
    }

    /// These columns under the names that they have in the input.
    pub fn unshaped(&self, columns: &[Column]) -> Vec<Column> {
        let origins: HashMap<_, _> = self.renamed.iter().map(|(from, to)| (to, from)).collect();
        let as_input = |column: &Column| Column {
            name: origins.get(&column.name).map_or(&column.name, |from| from).clone(),
            ..column.clone()
        };
        columns.iter().map(as_input).filter(|column| !self.excluded.contains(&column.name)).collect()
    }

    /// The columns that are left out, as text, which takes any value.
    pub fn ignored(&self) -> impl Iterator<Item = Column> {
        self.excluded.iter().map(|name| Column::new(name.clone(), ColumnType::Text))
    }

    pub fn apply(&self, parts: Vec<Part>) -> Result<Vec<Part>> {
        if self.excluded.is_empty() && self.renamed.is_empty() {
            return Ok(parts);
        }
        let names = Vec::from_iter(
            parts.iter().flat_map(|part| part.records.schema().fields()).map(|it| Ident::new(it.name())),
        );
        let mut named = self
            .excluded
            .iter()
            .map(|name| ("--exclude", name))
            .chain(self.renamed.iter().map(|it| ("--rename", &it.0)));
        if let Some((flag, name)) = named.find(|(_, name)| !names.is_empty() && !names.contains(name)) {
            let names = Vec::from_iter(names.iter().take(20).map(Ident::to_string)).join(", ");
            return Err(Error::schema(format!("{flag} names {name}, but the input has {names}")));
        }
        Ok(parts.into_iter().map(|Part { name, records }| Part { name, records: self.shaped(records) }).collect())
    }

    fn shaped(&self, records: Records) -> Records {
        let name = |own: &str| match Column::present(own) {
            Some(flagged) => self.name(&flagged).map(|name| Column::presence(&name).name),
            None => self.name(&own.into()),
        };
        let fields = records.schema().fields().iter().enumerate();
        let (kept, fields): (Vec<_>, Vec<_>) = fields
            .filter_map(|(at, field)| Some((at, field.as_ref().clone().with_name(name(field.name())?.as_str()))))
            .unzip();
        let schema = Arc::new(Schema::new(fields));
        let with = schema.clone();
        let batches = records.map(move |batch| {
            let (_, arrays, rows) = batch?.project(&kept)?.into_parts();
            Ok(RecordBatch::try_new_with_options(
                with.clone(),
                arrays,
                &RecordBatchOptions::new().with_row_count(Some(rows)),
            )?)
        });
        Records::from_stream(schema, batches)
    }
}
