//! Records under other columns.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::Field;
use futures::{StreamExt, TryStreamExt};
use lakeql_types::cast::{Caster, Leeway};

use crate::model::task::blocking;
use crate::text::TimeZone;
use crate::{Column, ColumnType, Error, Records, Result};

impl Records {
    /// The same rows under `columns`, matched by name and converted exactly, as a write does.
    /// Columns that the records lack are NULL. One that `columns` lacks is an error.
    pub fn cast(self, columns: &[Column]) -> Result<Self> {
        let leeway = Leeway { offsets: true, codes: true, ..Leeway::default() };
        self.cast_by(columns, |field, column| Caster::with(field, column, leeway))
    }

    /// The same for a write, in which only a column whose type is `declared` takes a code for a number.
    #[doc(hidden)]
    pub fn cast_as(self, columns: &[Column], declared: &[Column], zone: Option<TimeZone>) -> Result<Self> {
        self.cast_by(columns, |field, column| {
            let codes = declared.iter().any(|declared| declared.name == column.name);
            Caster::with(field, column, Leeway { zone, codes, ..Leeway::default() })
        })
    }

    fn cast_by(self, columns: &[Column], caster: impl Fn(&Field, &Column) -> Result<Caster>) -> Result<Self> {
        let mut casters = Vec::from_iter(columns.iter().map(|_| None));
        for (from, field) in self.schema().fields().iter().enumerate() {
            let Some(to) = columns.iter().position(|column| column.name.matches(field.name())) else {
                return Err(Error::schema(format!("column {:?} is not among those to cast to", field.name())));
            };
            casters[to] = Some((from, caster(field, &columns[to])?));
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

/// A table's own rows under its widened columns. `old` has the types that were [meant](super::remarks).
pub(crate) fn rewritten(rows: Records, old: &[Column], columns: &[Column]) -> Result<Records> {
    let leeway = Leeway { offsets: true, rewrites: true, ..Leeway::default() };
    rows.cast_by(columns, |field, column| {
        let read = Column::from_arrow_schema(&arrow::datatypes::Schema::new(vec![field.clone()]))?.remove(0).ty;
        let meant = old.iter().find(|old| old.name == column.name).map(|old| &old.ty);
        Caster::between(
            &meant.map_or(read.clone(), |meant| as_untyped(&read, meant, &column.ty)),
            &column.ty,
            column.name.to_string(),
            leeway,
        )
    })
}

/// The type `read`, with no type in the places that had none and now get one other than text.
fn as_untyped(read: &ColumnType, meant: &ColumnType, new: &ColumnType) -> ColumnType {
    use ColumnType::{List, Map, Null, Struct, Text};
    match (read, meant, new) {
        (_, Null, new) if *new != Text => Null,
        (_, _, Struct(_)) if meant.is_empty_object() => meant.clone(),
        (List(read), List(meant), List(new)) => List(as_untyped(read, meant, new).into()),
        (Map(key, read), Map(_, meant), Map(_, new)) => Map(key.clone(), as_untyped(read, meant, new).into()),
        (Struct(read), Struct(meant), Struct(new)) if read.len() == meant.len() => {
            let fields = read.iter().zip(meant).zip(new);
            Struct(
                fields
                    .map(|((read, meant), new)| {
                        Column::new(read.name.clone(), as_untyped(&read.ty, &meant.ty, &new.ty))
                    })
                    .collect(),
            )
        }
        _ => read.clone(),
    }
}
