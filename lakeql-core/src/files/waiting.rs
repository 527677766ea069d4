//! Rows that wait for their partition's turn: in memory while they are few, then in a temporary file.

use std::collections::HashMap;

use arrow::array::RecordBatch;

use super::spill::{SpillFile, Spilled};
use super::split::Piece;
use crate::Result;
use crate::adapter::batch_bytes;

/// What an array costs in memory beside its values.
const ARRAY_OVERHEAD: usize = 256;

pub(super) struct Waiting {
    memory_left: usize,
    file: SpillFile,
    parked: HashMap<usize, Vec<Parked>>,
}

enum Parked {
    Memory(RecordBatch),
    File(Spilled),
}

impl Waiting {
    pub fn new(memory_bytes: usize) -> Self {
        Self { memory_left: memory_bytes, file: SpillFile::default(), parked: HashMap::new() }
    }

    pub fn add(&mut self, Piece { partition, rows }: Piece) -> Result<()> {
        let parked = match self.memory_left.checked_sub(batch_bytes(&rows) + rows.num_columns() * ARRAY_OVERHEAD) {
            Some(left) => {
                self.memory_left = left;
                Parked::Memory(rows)
            }
            None => Parked::File(self.file.write(&rows)?),
        };
        self.parked.entry(partition).or_default().push(parked);
        Ok(())
    }

    /// Takes about `most_bytes` of a partition's rows, in their order; none once it has no more.
    pub fn take(&mut self, partition: usize, most_bytes: usize) -> Result<Vec<RecordBatch>> {
        let mut parked = self.parked.remove(&partition).unwrap_or_default().into_iter();
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while bytes < most_bytes
            && let Some(next) = parked.next()
        {
            let rows = match next {
                Parked::Memory(rows) => rows,
                Parked::File(spilled) => spilled.read()?,
            };
            bytes += batch_bytes(&rows);
            batches.push(rows);
        }
        self.parked.insert(partition, parked.collect());
        Ok(batches)
    }
}
