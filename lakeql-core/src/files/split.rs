//! Sorting rows into their partitions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take, take_arrays};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::row::{RowConverter, SortField};

use super::folder;
use crate::adapter::{expand, expanded_type};
use crate::conform::compact;
use crate::conform::fingerprint::row_hashes;
use crate::{Error, Ident, Result};

/// A batch whose partitions have this many rows each is split by itself, while it is in the cache.
const LARGE_PIECE_ROWS: usize = 512;

/// Gives a batch's partition keys.
pub(super) type Keys = Arc<dyn Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Send + Sync>;

#[derive(Default)]
pub(super) struct Partition {
    pub values: Vec<ArrayRef>,
    /// Empty, or ending in `/`.
    pub folder: String,
}

/// Rows of one partition, with the columns that its files hold.
pub(super) struct Piece {
    /// Its position in [`Splitter::partitions`].
    pub partition: usize,
    pub rows: RecordBatch,
}

pub(super) struct Splitter {
    keys: Keys,
    /// The name of each key, if the keys name folders.
    folders: Vec<Ident>,
    stored_columns: Vec<usize>,
    most_partitions: usize,
    positions: HashMap<Vec<u8>, usize>,
    /// In the order they were first seen.
    pub partitions: Vec<Partition>,
}

impl Splitter {
    pub fn new(keys: Keys, folders: Vec<Ident>, stored_columns: Vec<usize>, most_partitions: usize) -> Self {
        Self { keys, folders, stored_columns, most_partitions, positions: HashMap::new(), partitions: Vec::new() }
    }

    /// Batches with few rows to a partition are split together, into one piece for each partition.
    pub fn split(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<Piece>> {
        let (mut pieces, mut mixed, mut mixed_rows) = (Vec::new(), Vec::new(), 0);
        let mut members = BTreeMap::<usize, Vec<u32>>::new();
        for batch in batches {
            let groups = self.group(&(self.keys)(&batch)?, batch.num_rows())?;
            let rows = batch.project(&self.stored_columns)?;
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

    /// The rows of each partition. A key is looked up once a batch and not once a row.
    fn group(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<(usize, Vec<u32>)>> {
        keys.iter().try_for_each(|key| check_key(key, rows))?;
        let groups = equal_rows(keys, rows)?;
        let firsts = UInt32Array::from_iter_values(groups.iter().map(|group| group[0]));
        let keys = take_arrays(keys, &firsts, None)?.iter().map(expand).collect::<Result<Vec<_>>>()?;
        let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
        let encoded = RowConverter::new(fields)?.convert_columns(&keys)?;
        let place = |(at, group)| {
            let id = if keys.is_empty() { &[] } else { encoded.row(at).data() };
            let known = self.positions.get(id).copied();
            Ok((known.map_or_else(|| self.add(id, &keys, at), Ok)?, group))
        };
        groups.into_iter().enumerate().map(place).collect()
    }

    fn add(&mut self, id: &[u8], keys: &[ArrayRef], row: usize) -> Result<usize> {
        if self.partitions.len() == self.most_partitions {
            return Err(Error::input(format!(
                "the rows fall in more than {} partitions, the limit for one load; \
                 partition by something coarser, such as a date's month",
                self.most_partitions
            )));
        }
        // Copies, as a slice would keep all of the batch's keys in memory.
        let values = take_arrays(keys, &UInt32Array::from(vec![row as u32]), None)?;
        self.partitions.push(Partition { folder: folder::path(&self.folders, &values)?, values });
        self.positions.insert(id.to_vec(), self.partitions.len() - 1);
        Ok(self.partitions.len() - 1)
    }
}

fn check_key(key: &ArrayRef, rows: usize) -> Result<()> {
    use DataType::*;
    match expanded_type(key.data_type()) {
        _ if key.len() != rows => Err(Error::config(format!("{rows} rows were given {} partition keys", key.len()))),
        Null | Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Decimal128(..) => Ok(()),
        Utf8 | Binary | FixedSizeBinary(_) | Date32 | Time64(_) => Ok(()),
        Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _) => Ok(()),
        other => Err(Error::unsupported(format!("rows cannot be partitioned by values of type {other}"))),
    }
}

/// A piece for each partition, of the rows that it names among all of `batches`.
fn gather(batches: Vec<RecordBatch>, members: impl IntoIterator<Item = (usize, Vec<u32>)>) -> Result<Vec<Piece>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(Vec::new()) };
    let mut pieces: Vec<_> = members.into_iter().map(|(at, rows)| (at, UInt32Array::from(rows), Vec::new())).collect();
    // A column at a time, which then stays in the cache, and is freed before the next.
    let column = |at| Vec::from_iter(batches.iter().map(|batch| batch.column(at).clone()));
    let columns = Vec::from_iter((0..schema.fields().len()).map(column));
    drop(batches);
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

/// The rows of each distinct key.
fn equal_rows(keys: &[ArrayRef], rows: usize) -> Result<Vec<Vec<u32>>> {
    const FREE: u32 = u32::MAX;
    let hashes = row_hashes(keys, rows);
    let comparators = keys.iter().map(|column| make_comparator(column, column, SortOptions::default()));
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
