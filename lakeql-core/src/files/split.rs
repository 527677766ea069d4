//! Sorting rows into their partitions.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};

use super::folder::{self, Partition};
use crate::conform::compact;
use crate::conform::fingerprint::key_hashes;
use crate::{Error, Result};

/// A batch whose partitions have this many rows each is split by itself, while it is in the cache.
const LARGE_PIECE_ROWS: usize = 512;

/// Rows of one partition, without the partition columns.
pub(super) struct Piece {
    /// Its position in [`Splitter::partitions`].
    pub partition: usize,
    pub rows: RecordBatch,
}

pub(super) struct Splitter {
    key_columns: Vec<usize>,
    stored_columns: Vec<usize>,
    most_partitions: usize,
    positions: HashMap<Vec<Option<String>>, usize>,
    /// In the order they were first seen.
    pub partitions: Vec<Partition>,
}

impl Splitter {
    pub fn new(key_columns: Vec<usize>, stored_columns: Vec<usize>, most_partitions: usize) -> Self {
        Self { key_columns, stored_columns, most_partitions, positions: HashMap::new(), partitions: Vec::new() }
    }

    /// Batches with few rows to a partition are split together, into one piece for each partition.
    pub fn split(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<Piece>> {
        let (mut pieces, mut mixed, mut mixed_rows) = (Vec::new(), Vec::new(), 0);
        let mut members = BTreeMap::<usize, Vec<u32>>::new();
        for batch in batches {
            let (keys, rows) = (batch.project(&self.key_columns)?, batch.project(&self.stored_columns)?);
            let groups = group(&keys)?.into_iter().map(|group| Ok((self.position(&keys, group[0] as usize)?, group)));
            let groups = groups.collect::<Result<Vec<_>>>()?;
            if let [(partition, _)] = groups[..] {
                pieces.push(Piece { partition, rows });
            } else if groups.len() * LARGE_PIECE_ROWS <= rows.num_rows() {
                pieces.extend(gather(vec![rows], groups)?);
            } else {
                for (partition, group) in groups {
                    members.entry(partition).or_default().extend(group.into_iter().map(|row| mixed_rows + row));
                }
                mixed_rows += rows.num_rows() as u32;
                mixed.push(rows);
            }
        }
        pieces.extend(gather(mixed, members)?);
        Ok(pieces)
    }

    fn position(&mut self, keys: &RecordBatch, row: usize) -> Result<usize> {
        let values = folder::values(keys, row)?;
        if let Some(&position) = self.positions.get(&values) {
            return Ok(position);
        }
        if self.partitions.len() == self.most_partitions {
            return Err(Error::input(format!(
                "the rows fall in more than {} partitions, the limit for one load; \
                 partition by something coarser, such as a date's month",
                self.most_partitions
            )));
        }
        self.partitions.push(Partition::new(keys, values.clone())?);
        self.positions.insert(values, self.partitions.len() - 1);
        Ok(self.partitions.len() - 1)
    }
}

/// A piece for each partition, of the rows that it names among all of `batches`.
fn gather(batches: Vec<RecordBatch>, members: impl IntoIterator<Item = (usize, Vec<u32>)>) -> Result<Vec<Piece>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(Vec::new()) };
    let mut columns = vec![Vec::<ArrayRef>::new(); schema.fields().len()];
    for batch in batches {
        columns.iter_mut().zip(batch.columns()).for_each(|(arrays, array)| arrays.push(array.clone()));
    }
    let mut pieces: Vec<_> = members.into_iter().map(|(at, rows)| (at, UInt32Array::from(rows), Vec::new())).collect();
    // A column at a time, which then stays in the cache, and is freed before the next.
    for arrays in columns {
        let column = compact::join(arrays)?;
        for (_, rows, taken) in &mut pieces {
            taken.push(compact::trim(take(&column, rows, None)?)?);
        }
    }
    let piece = |(partition, rows, taken): (_, UInt32Array, _)| {
        Ok(Piece { partition, rows: compact::batch(&schema, taken, rows.len())? })
    };
    pieces.into_iter().map(piece).collect()
}

/// The rows of each distinct key, so that a key is spelled once a batch and not once a row.
fn group(keys: &RecordBatch) -> Result<Vec<Vec<u32>>> {
    const FREE: u32 = u32::MAX;
    let hashes = key_hashes(keys.columns(), keys.num_rows());
    let comparators = keys.columns().iter().map(|column| make_comparator(column, column, SortOptions::default()));
    let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
    let same = |a: usize, b: usize| hashes[a] == hashes[b] && comparators.iter().all(|compare| compare(a, b).is_eq());
    let mut slots = vec![FREE; (2 * hashes.len()).next_power_of_two()];
    let (mask, mut groups) = (slots.len() - 1, Vec::<Vec<u32>>::new());
    for (row, &hash) in hashes.iter().enumerate() {
        let mut slot = hash as usize & mask;
        while slots[slot] != FREE && !same(groups[slots[slot] as usize][0] as usize, row) {
            slot = (slot + 1) & mask;
        }
        if slots[slot] == FREE {
            slots[slot] = groups.len() as u32;
            groups.push(Vec::new());
        }
        groups[slots[slot] as usize].push(row as u32);
    }
    Ok(groups)
}
