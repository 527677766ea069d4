//! A query's result as rows of a table's columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use futures::StreamExt;
use lakeql_core::strategy::Caster;
use lakeql_core::{Column, Records, Result};

/// Fills each column from the result's column at its position in `sources`, or with NULL. A value that would
/// change is an error.
pub(crate) fn conform(rows: Records, sources: &[Option<usize>], columns: &[Column]) -> Result<Records> {
    let cast = |(source, column): (&Option<usize>, &Column)| {
        source.map(|at| Ok((at, Caster::new(rows.schema().field(at), column, false)?))).transpose()
    };
    let casts = sources.iter().zip(columns).map(cast).collect::<Result<Vec<_>>>()?;
    let schema = Column::to_arrow_schema(columns);
    let mut first_row = 1;
    Ok(Records::from_stream(
        schema.clone(),
        rows.map(move |batch| {
            let batch = batch?;
            let arrays = casts.iter().zip(schema.fields()).map(|(cast, field)| match cast {
                Some((at, cast)) => cast.cast(batch.column(*at), first_row),
                None => Ok(new_null_array(field.data_type(), batch.num_rows())),
            });
            let conformed = RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?;
            first_row += batch.num_rows() as u64;
            Ok(conformed)
        }),
    ))
}

/// Stores the result's columns in `columns`, by position, as SQL does: a decimal such as `0.1` becomes the
/// nearest float, and every other value stays exactly what it is.
pub(crate) fn assign(rows: Records, columns: &[Column]) -> Result<Records> {
    let stored = |(field, column): (&Arc<Field>, &Column)| match column.ty.to_arrow() {
        float if float.is_floating() && field.data_type().is_decimal() => {
            Arc::new(Field::new(field.name(), float, true))
        }
        _ => Arc::new(field.as_ref().clone().with_nullable(true)),
    };
    let fields: Vec<_> = rows.schema().fields().iter().zip(columns).map(stored).collect();
    let schema = Arc::new(arrow::datatypes::Schema::new(fields));
    let floated = Records::from_stream(
        schema.clone(),
        rows.map(move |batch| {
            let batch = batch?;
            let arrays = batch.columns().iter().zip(schema.fields()).map(|(array, it)| nearest(array, it.data_type()));
            Ok(RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?)
        }),
    );
    conform(floated, &(0..columns.len()).map(Some).collect::<Vec<_>>(), columns)
}

/// By way of text, as Arrow's own cast of a decimal can miss the nearest float.
fn nearest(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to { Ok(array.clone()) } else { Ok(cast(&cast(array, &DataType::Utf8)?, to)?) }
}
