//! Cutting batches into row groups, which hold the values of their columns and little for NULLs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, NullBufferBuilder, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt, stream};
use lakeql_core::Result;
use lakeql_core::adapter::{Batches, array_bytes};
use parquet::errors::ParquetError;

use super::levels::without_nulls;
use super::{failed, schema};

const GROUP_ROWS: usize = 1 << 20;
/// What an array costs in memory beside its values.
const ARRAY_OVERHEAD: usize = 128;

/// A column's share of a row group.
#[derive(Default)]
pub(super) struct Gathered {
    /// They have all of its values, and some of its NULLs.
    pub arrays: Vec<ArrayRef>,
    /// The first row of each, its rows as it came, and the NULLs that it had then. Rows in none of them are NULL.
    places: Vec<(usize, usize, Option<NullBuffer>)>,
}

impl Gathered {
    fn add(&mut self, array: &ArrayRef, first_row: usize) -> Result<(), ParquetError> {
        if array.null_count() < array.len() {
            self.places.push((first_row, array.len(), array.nulls().filter(|it| it.null_count() > 0).cloned()));
            self.arrays.push(if is_sparse(array) { without_nulls(array)? } else { array.clone() });
        }
        Ok(())
    }

    /// Which of the group's rows are NULL.
    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        let mut all = NullBufferBuilder::new(rows);
        let skip_to = |row: usize, all: &mut NullBufferBuilder| {
            if row > all.len() {
                all.append_n_nulls(row - all.len());
            }
        };
        for (first_row, count, nulls) in &self.places {
            skip_to(*first_row, &mut all);
            match nulls {
                Some(nulls) => all.append_buffer(nulls),
                None => all.append_n_non_nulls(*count),
            }
        }
        skip_to(rows, &mut all);
        all.finish()
    }
}

/// Whether so few rows have a value that they are picked out at once. Otherwise a table of thousands of such
/// columns would have row groups of a few hundred rows, and a footer larger than its values.
fn is_sparse(array: &ArrayRef) -> bool {
    array.len() - array.null_count() < array.len() / 8
}

/// About what a group holds for these rows.
fn held_bytes(batch: &RecordBatch) -> usize {
    let held = |array: &ArrayRef| match array.len() - array.null_count() {
        0 => 0,
        values if is_sparse(array) => {
            let for_nulls = array.data_type().primitive_width().unwrap_or(4) * (array.len() - values);
            array_bytes(array).saturating_sub(for_nulls) + array.len() / 8 + 3 * ARRAY_OVERHEAD
        }
        _ => array_bytes(array) + ARRAY_OVERHEAD,
    };
    batch.columns().iter().map(held).sum()
}

pub(super) struct Group {
    pub rows: usize,
    pub columns: Vec<Gathered>,
}

pub(super) struct Gatherer {
    schema: SchemaRef,
    batches: Batches,
    rest: Option<RecordBatch>,
    most_bytes: usize,
    /// Counts this one while it lives.
    open_files: Arc<AtomicUsize>,
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.open_files.fetch_sub(1, Relaxed);
    }
}

impl Gatherer {
    pub fn new(schema: SchemaRef, batches: Batches, most_bytes: usize, open_files: Arc<AtomicUsize>) -> Self {
        open_files.fetch_add(1, Relaxed);
        Self { schema, batches, rest: None, most_bytes, open_files }
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<Group>> {
        stream::try_unfold(Some(self), |gatherer| async move {
            let Some(mut gatherer) = gatherer else { return Ok(None) };
            let columns = gatherer.schema.fields().iter().map(|_| Gathered::default()).collect();
            let mut group = Group { rows: 0, columns };
            let more = gatherer.fill(&mut group).await?;
            Ok((group.rows > 0).then(|| (group, more.then_some(gatherer))))
        })
    }

    /// Returns whether the input may have more.
    async fn fill(&mut self, group: &mut Group) -> Result<bool> {
        let mut bytes = 0;
        loop {
            // All open files together gather under two full groups.
            let least = self.most_bytes / 5;
            let target = (9 * least / self.open_files.load(Relaxed)).clamp(least, self.most_bytes);
            if bytes >= target || group.rows == GROUP_ROWS {
                return Ok(true);
            }
            let Some(batch) = self.next().await? else { return Ok(false) };
            let Some(row_bytes) = held_bytes(&batch).checked_div(batch.num_rows()) else { continue };
            let taken = batch.num_rows().min(GROUP_ROWS - group.rows).min((target - bytes).div_ceil(row_bytes.max(1)));
            self.rest = (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
            let part = if self.rest.is_some() { batch.slice(0, taken) } else { batch };
            for (column, array) in group.columns.iter_mut().zip(part.columns()) {
                column.add(array, group.rows).map_err(failed)?;
            }
            bytes += held_bytes(&part);
            group.rows += taken;
        }
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.rest.is_some() {
            return Ok(self.rest.take());
        }
        match self.batches.try_next().await? {
            Some(batch) if !schema::all_hold(batch.schema_ref().fields(), self.schema.fields()) => {
                Err(failed(ParquetError::General("a batch does not have the file's columns".into())))
            }
            batch => Ok(batch),
        }
    }
}
