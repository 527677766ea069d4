//! Records from serde structs and JSON values.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use lakeql_types::infer::Spelling;
use lakeql_types::json::{Layout, Shape, Tape};
use rayon::prelude::*;
use serde::Serialize;

use super::{Expected, Records};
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
        Self::from_slice(rows, false)
    }

    fn from_slice<T: Serialize + Sync>(rows: &[T], is_json: bool) -> Result<Self> {
        // Each part is built as its own rows suggest, and again if the others need wider types.
        let parts = Vec::from_iter(rows.chunks(BATCH_ROWS).zip((0..).step_by(BATCH_ROWS)));
        let record = |&(rows, before): &(&[T], usize)| Tapes { rows: rows.iter(), before }.collect::<Result<Vec<_>>>();
        let drafts = parts.par_iter().map(|part| {
            let tapes = record(part)?;
            let shape = shape_of(&tapes, &Spelling::default())?;
            let target = Target::new(&shape, &[])?;
            let batches = tapes.iter().map(|part| target.build(part)).collect::<Result<Vec<_>>>()?;
            Ok((shape, target.layout, batches, is_json.then_some(tapes)))
        });
        let drafts = drafts.collect::<Vec<Result<_>>>().into_iter().collect::<Result<Vec<_>>>()?;
        let mut shape = Shape::default();
        drafts.iter().try_for_each(|(part, ..)| shape.merge(part))?;
        let (target, keeps) = (Target::new(&shape, &[])?, is_json || !shape.ragged().is_empty());
        let built = drafts.into_par_iter().zip(&parts).map(|((_, layout, batches, tapes), part)| {
            let is_final = layout == target.layout;
            let tapes = tapes.map_or_else(|| if is_final && !keeps { Ok(Vec::new()) } else { record(part) }, Ok)?;
            let batches =
                if is_final { batches } else { tapes.iter().map(|part| target.build(part)).collect::<Result<_>>()? };
            Ok((batches, if keeps { tapes } else { Vec::new() }))
        });
        let (batches, tapes): (Vec<_>, Vec<_>) = built.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let kept = keeps.then(|| Box::new(Kept { parts: tapes.into_iter().flatten().collect(), shape, is_json }));
        Ok(Self { kept, ..Self::from_batches(target.schema, batches.concat()) })
    }

    /// The records as a file of the same rows would be read for this write.
    pub(crate) fn reread(mut self, expected: &Expected) -> Result<Self> {
        let Some(Kept { parts, mut shape, is_json }) = self.kept.take().map(|kept| *kept) else { return Ok(self) };
        let (table, mut spelling) =
            (if is_json { &expected.columns[..] } else { &[] }, expected.spelling(Spelling::default(), &[]));
        let decide = |shape: &Shape, spelling: &Spelling| {
            let layout = shape.decide(table, &[], spelling)?;
            Ok::<_, Error>(Target::of(if expected.presence { layout.reporting_absence(shape) } else { layout }))
        };
        if decide(&shape, &spelling).is_ok_and(|target| target.schema == self.schema) {
            return Ok(self);
        }
        if is_json {
            spelling.reads_strings = true;
            shape = shape_of(&parts, &spelling)?;
        }
        let target = decide(&shape, &spelling)?;
        let batches = parts.par_iter().map(|part| target.build(part)).collect::<Vec<_>>();
        Ok(Self::from_stream(target.schema, futures::stream::iter(batches)))
    }

    /// Whether [`reread`](Self::reread) has anything to do.
    pub(crate) fn can_be_reread(&self) -> bool {
        self.kept.is_some()
    }

    /// Records from JSON objects, with a column for every key that any of them has.
    ///
    /// A write reads them into a table's columns as it would a JSON file. In a new column, numbers get a type that
    /// holds them all exactly, and strings are text. Objects and arrays keep their nesting. Values of different kinds
    /// in one column become text, nested ones as JSON. Keys that differ only in case are an error.
    pub fn from_json(rows: &[serde_json::Value]) -> Result<Self> {
        Self::from_slice(rows, true)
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
        let mut shape = shape_of(&first, &Spelling::default())?;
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

/// Rows that may be laid out again: JSON values, or rows that differ in their keys.
pub(super) struct Kept {
    parts: Vec<Part>,
    shape: Shape,
    is_json: bool,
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

fn shape_of(parts: &[Part], spelling: &Spelling) -> Result<Shape> {
    let mut shape = Shape::default();
    for part in parts {
        shape.observe(&part.tape, spelling, &|row| format!("row {}", part.before + row + 1))?;
    }
    Ok(shape)
}

struct Target {
    layout: Layout,
    schema: SchemaRef,
}

impl Target {
    fn new(shape: &Shape, types: &[Column]) -> Result<Self> {
        shape.decide(&[], types, &Spelling::default()).map(Self::of)
    }

    fn of(layout: Layout) -> Self {
        Self { schema: Column::to_arrow_schema(&layout.columns()), layout }
    }

    fn build(&self, part: &Part) -> Result<RecordBatch> {
        let (batch, bad) = self.layout.build(&part.tape, &self.schema)?;
        match bad.first() {
            Some(bad) => {
                let error = Error::input(format!("row {}: {}", part.before + bad.row + 1, bad.why));
                Err(bad.remedy.iter().fold(error, Error::advise))
            }
            None => Ok(batch),
        }
    }
}
