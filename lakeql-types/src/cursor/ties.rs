//! Leaving out the rows that are read again: those that tie with the cursor's floor, or have NULL there.
//!
//! Rows are compared as the target stores them, and counted, so that a late twin of a loaded row is loaded too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, Scalar, StringArray};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::cmp;

use crate::cast::{Caster, Leeway};
use crate::{Column, ColumnType, Error, Ident, Result};

/// A hash for each of so many rows, whatever the order of a map's entries.
type Hash = fn(&[ArrayRef], usize) -> Vec<u64>;

/// The target's rows that a cursor's query gives again.
pub struct Ties {
    /// The columns that both sides have, the cursor first.
    columns: Vec<Compared>,
    floor: Option<Scalar<ArrayRef>>,
    hash: Hash,
    held: HashMap<u64, u64>,
    /// How many rows are held at the floor, with NULL, and above the floor.
    counts: [u64; 3],
}

struct Compared {
    name: Ident,
    /// Into one type, for each [`Side`].
    casters: [Caster; 2],
    is_padded: bool,
}

#[derive(Clone, Copy)]
enum Side {
    Source,
    Target,
}

impl Ties {
    /// `greatest` holds the floor as the target gave it. `leeway` is the write's.
    pub fn new(
        source: &[Column],
        target: &[Column],
        (cursor, greatest): (&Ident, &ArrayRef),
        leeway: Leeway,
        hash: Hash,
    ) -> Result<Self> {
        let shared = source.iter().filter_map(|from| Some((from, target.iter().find(|to| to.name == from.name)?)));
        let mut columns = shared.map(|(from, to)| Compared::new(from, to, leeway)).collect::<Result<Vec<_>>>()?;
        columns.sort_by_key(|column| column.name != *cursor);
        let floor = columns.first().filter(|_| greatest.logical_null_count() < greatest.len());
        let floor = floor.map(|cursor| cursor.cast(&greatest.slice(0, 1), Side::Target)).transpose()?.map(Scalar::new);
        Ok(Self { columns, floor, hash, held: HashMap::new(), counts: [0; 3] })
    }

    /// Takes note of target rows from the floor on.
    pub fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        let arrays = self.arrays(batch, Side::Target, usize::MAX)?;
        (self.hash)(&arrays, batch.num_rows()).into_iter().for_each(|row| *self.held.entry(row).or_default() += 1);
        let (nulls, above) = (arrays[0].null_count(), self.above(&arrays[0])?.true_count());
        let counts = [batch.num_rows() - nulls - above, nulls, above];
        self.counts.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count as u64);
        Ok(())
    }

    /// How many rows are held. `None` if they do not end at the floor, as the target has changed since that was read.
    pub fn count(&self) -> Option<u64> {
        let [tied, nulls, above] = self.counts;
        (above == 0 && (tied > 0) == self.floor.is_some()).then_some(tied + nulls)
    }

    /// The source rows that the target does not have.
    pub fn subtract(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut keep = Vec::with_capacity(batch.num_rows());
        self.judge(batch, &mut keep)?;
        Ok(filter_record_batch(batch, &keep.into())?)
    }

    fn judge(&mut self, batch: &RecordBatch, keep: &mut Vec<bool>) -> Result<()> {
        let rows = batch.num_rows();
        let is_all_new = |cursor: Vec<ArrayRef>| self.above(&cursor[0]).is_ok_and(|above| above.true_count() == rows);
        let arrays = match self.arrays(batch, Side::Source, 1).is_ok_and(is_all_new) {
            true => None,
            false => match self.arrays(batch, Side::Source, usize::MAX) {
                Err(_) if rows > 1 => {
                    self.judge(&batch.slice(0, rows / 2), keep)?;
                    return self.judge(&batch.slice(rows / 2, rows - rows / 2), keep);
                }
                // The target cannot have a row that its types do not hold. The write widens them, or fails.
                arrays => arrays.ok(),
            },
        };
        let Some(arrays) = arrays else {
            keep.extend(std::iter::repeat_n(true, rows));
            return Ok(());
        };
        let below = self.floor.as_ref().map(|floor| cmp::lt(&arrays[0], floor)).transpose()?;
        let below = |row| below.as_ref().is_some_and(|below| below.is_valid(row) && below.value(row));
        if arrays[0].as_string_opt::<i32>().is_some() && (0..rows).any(below) {
            return Err(Error::input(format!(
                "the source does not sort the cursor {} by its bytes, so an append cannot tell which rows are new",
                self.columns[0].name
            ))
            .advise("Use a mode with a key, or give the column a binary collation in the query"));
        }
        for (row, hash) in (self.hash)(&arrays, rows).into_iter().enumerate() {
            let held = self.held.get_mut(&hash).filter(|held| **held > 0).map(|held| *held -= 1);
            keep.push(held.is_none() && !below(row));
        }
        Ok(())
    }

    fn above(&self, cursor: &ArrayRef) -> Result<BooleanArray> {
        Ok(match &self.floor {
            Some(floor) => cmp::gt(cursor, floor)?,
            None => arrow::compute::is_not_null(cursor)?,
        })
    }

    /// The first `count` of the compared columns.
    fn arrays(&self, batch: &RecordBatch, side: Side, count: usize) -> Result<Vec<ArrayRef>> {
        let array = |column: &Compared| {
            let at = batch.schema_ref().fields().iter().position(|field| column.name.matches(field.name()));
            let gone = || Error::conflict(format!("column {} was removed during the copy", column.name));
            column.cast(batch.column(at.ok_or_else(gone)?), side)
        };
        self.columns.iter().take(count).map(array).collect()
    }
}

impl Compared {
    /// In the target's type, or in the source's if the write must widen the column to that.
    fn new(source: &Column, target: &Column, leeway: Leeway) -> Result<Self> {
        let is_bounded = |ty: &ColumnType| matches!(ty, ColumnType::Varchar(_) | ColumnType::Char(_));
        let stored = target.ty.map_leaves(&|leaf| if is_bounded(leaf) { ColumnType::Text } else { leaf.clone() });
        let casters = |common: &ColumnType| {
            let from = |ty, leeway| Caster::between(ty, common, target.name.to_string(), leeway);
            let own = Leeway { offsets: true, rewrites: true, ..Leeway::default() };
            Ok::<_, Error>([from(&source.ty, leeway)?, from(&stored, own)?])
        };
        let wider = || stored.wider(&source.ty).unwrap_or_else(|| source.ty.clone());
        let casters = casters(&stored).or_else(|error| casters(&wider()).map_err(|_| error))?;
        Ok(Self { name: target.name.clone(), casters, is_padded: matches!(target.ty, ColumnType::Char(_)) })
    }

    fn cast(&self, array: &ArrayRef, side: Side) -> Result<ArrayRef> {
        let array = self.casters[side as usize].cast(array, 1)?;
        Ok(match array.as_string_opt::<i32>().filter(|_| self.is_padded) {
            Some(texts) => Arc::new(StringArray::from_iter(texts.iter().map(|it| Some(it?.trim_end_matches(' '))))),
            None => array,
        })
    }
}
