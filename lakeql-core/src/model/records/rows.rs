//! Records from serde structs and JSON values.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use lakeql_types::infer::Spelling;
use lakeql_types::json::{Layout, Shape, Tape};
use rayon::prelude::*;
use serde::Serialize;

use super::Records;
use crate::{Column, Error, Result};

/// A batch ends at this many rows, or once they take this much memory.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

impl Records {
    /// Records from structs, or from maps with text keys.
    ///
    /// Every row is looked at, so an `Option` may be `None` until the last. Integers and floats keep
    /// their width, and `u64` is a `decimal(20,0)`. The dates and times of `chrono` and `jiff`, `Uuid`,
    /// `Decimal` and `BigDecimal` get their own types. Sequences are lists, structs and maps stay so, and
    /// enums are as in JSON. Any other string is text, which a write converts to the table's type.
    ///
    /// ```
    /// # use lakeql_core::Records;
    /// #[derive(serde::Serialize)]
    /// struct Order {
    ///     id: i64,
    ///     note: Option<String>,
    /// }
    ///
    /// let records = Records::from_rows(&[Order { id: 1, note: None }])?;
    /// assert_eq!(records.schema().fields().len(), 2);
    /// # Ok::<(), lakeql_core::Error>(())
    /// ```
    pub fn from_rows<T: Serialize + Sync>(rows: &[T]) -> Result<Self> {
        // Each part is built as its own rows suggest, and again if the others need wider types.
        let parts = Vec::from_iter(rows.chunks(BATCH_ROWS).zip((0..).step_by(BATCH_ROWS)));
        let drafts = parts.par_iter().map(|&(rows, before)| {
            let tapes = Tapes { rows: rows.iter(), before }.collect::<Result<Vec<_>>>()?;
            let shape = shape_of(&tapes)?;
            let target = Target::new(&shape, &[])?;
            let batches = tapes.iter().map(|part| target.build(part)).collect::<Result<Vec<_>>>()?;
            Ok((shape, target.layout, batches))
        });
        let drafts = drafts.collect::<Vec<Result<_>>>().into_iter().collect::<Result<Vec<_>>>()?;
        let mut shape = Shape::default();
        drafts.iter().try_for_each(|(part, ..)| shape.merge(part))?;
        let target = Target::new(&shape, &[])?;
        let batches = drafts.into_par_iter().zip(parts).map(|((_, layout, batches), (rows, before))| {
            if layout == target.layout {
                return Ok(batches);
            }
            Tapes { rows: rows.iter(), before }.map(|part| target.build(&part?)).collect()
        });
        let batches = batches.collect::<Result<Vec<Vec<_>>>>()?.concat();
        Ok(Self::from_batches(target.schema, batches))
    }

    /// Records from JSON objects, with a column for every key that any of them has.
    ///
    /// A column of numbers gets a type that holds them all exactly. Strings are text, which a write
    /// converts to the table's type. Objects and arrays keep their nesting. Values of different kinds
    /// in one column become text, nested ones as JSON. Keys that differ only in case are an error.
    pub fn from_json(rows: &[serde_json::Value]) -> Result<Self> {
        Self::from_rows(rows)
    }

    /// Records from an iterator of what [`from_rows`](Self::from_rows) takes, in bounded memory.
    ///
    /// The first 8,192 rows are taken at once and give the columns, except for those in `types`. The
    /// rest are taken on a blocking thread as the write needs them. One that does not fit fails the write.
    pub fn from_row_iter<I>(rows: I, types: &[Column]) -> Result<Self>
    where
        I: IntoIterator<Item: Serialize, IntoIter: Send + 'static>,
    {
        let mut tapes = Tapes { rows: rows.into_iter(), before: 0 };
        let first = Vec::from_iter(tapes.next().transpose()?);
        let mut shape = shape_of(&first)?;
        types.iter().for_each(|column| shape.expect(column.name.as_str()));
        let target = Arc::new(Target::new(&shape, types)?);
        let schema = target.schema.clone();
        let first = first.iter().map(|part| target.build(part)).collect::<Vec<_>>();
        let rest = futures::stream::try_unfold((tapes, target), |(mut tapes, target)| async move {
            let next = tokio::task::spawn_blocking(move || {
                let advice = "The first rows gave the types; name this column's in the call to from_row_iter";
                let batch =
                    tapes.next().transpose()?.map(|part| target.build(&part).map_err(|error| error.advise(advice)));
                Ok(batch.transpose()?.map(|batch| (batch, (tapes, target))))
            });
            next.await
                .map_err(|error| Error::input(format!("the iterator of rows failed: {error}")).with_source(error))?
        });
        Ok(Self::from_stream(schema, futures::stream::iter(first).chain(rest)))
    }
}

/// Some rows, and how many came before them.
struct Part {
    tape: Tape,
    before: usize,
}

struct Tapes<I> {
    rows: I,
    before: usize,
}

impl<I: Iterator<Item: Serialize>> Iterator for Tapes<I> {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut part = Part { tape: Tape::new(Vec::new()), before: self.before };
        while part.tape.row_count() < BATCH_ROWS && part.tape.size() < BATCH_BYTES {
            let Some(row) = self.rows.next() else { break };
            self.before += 1;
            if let Err(why) = part.tape.push_row(&row) {
                return Some(Err(Error::input(format!("row {}: {why}", self.before))));
            }
            if part.tape.row_count() == 64 {
                part.tape.reserve_like(BATCH_ROWS.min(BATCH_BYTES * 64 / part.tape.size()));
            }
        }
        (part.tape.row_count() > 0).then_some(Ok(part))
    }
}

fn shape_of(parts: &[Part]) -> Result<Shape> {
    let mut shape = Shape::default();
    for part in parts {
        shape.observe(&part.tape, &Spelling::default(), &|row| format!("row {}", part.before + row + 1))?;
    }
    Ok(shape)
}

struct Target {
    layout: Layout,
    schema: SchemaRef,
}

impl Target {
    fn new(shape: &Shape, types: &[Column]) -> Result<Self> {
        let layout = shape.decide(types, &Spelling::default())?;
        Ok(Self { schema: Column::to_arrow_schema(&layout.columns()), layout })
    }

    fn build(&self, part: &Part) -> Result<RecordBatch> {
        let (batch, bad) = self.layout.build(&part.tape, &self.schema)?;
        match bad.first() {
            Some(bad) => Err(Error::input(format!("row {}: {}", part.before + bad.row + 1, bad.why))),
            None => Ok(batch),
        }
    }
}
