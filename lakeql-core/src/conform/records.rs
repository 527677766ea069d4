//! Records under other columns.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use futures::{StreamExt, TryStreamExt};

use super::cast::Caster;
use crate::model::task::blocking;
use crate::{Column, Error, Records, Result};

impl Records {
    /// The same rows under `columns`, matched by name and converted exactly, as a write does.
    /// Columns that the records lack are NULL. One that `columns` lacks is an error.
    pub fn cast(self, columns: &[Column]) -> Result<Self> {
        let mut casters = Vec::from_iter(columns.iter().map(|_| None));
        for (from, field) in self.schema().fields().iter().enumerate() {
            let Some(to) = columns.iter().position(|column| column.name.matches(field.name())) else {
                return Err(Error::schema(format!("column {:?} is not among those to cast to", field.name())));
            };
            casters[to] = Some((from, Caster::new(field, &columns[to], false)?));
        }
        let schema = Column::to_arrow_schema(columns);
        let target = Arc::new((schema.clone(), casters));
        let mut next_row = 1;
        let batches = self.map_ok(move |batch| {
            let (target, first_row) = (target.clone(), next_row);
            next_row += batch.num_rows() as u64;
            let cast = blocking(move || {
                let (schema, casters) = &*target;
                let arrays = casters.iter().zip(schema.fields()).map(|(caster, field)| match caster {
                    Some((from, caster)) => caster.cast(batch.column(*from), first_row),
                    None => Ok(new_null_array(field.data_type(), batch.num_rows())),
                });
                let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                Ok(RecordBatch::try_new_with_options(schema.clone(), arrays.collect::<Result<_>>()?, &options)?)
            });
            async { cast.await? }
        });
        Ok(Self::from_stream(schema, batches.try_buffered(2).boxed()))
    }
}
