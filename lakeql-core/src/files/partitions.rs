//! Partitioned rows into few files, in whatever order they come.
//!
//! A partition with a large share of the rows gets one of a few open files at once. The rows of
//! the others wait until the input ends, and are then written one partition after another.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::array::RecordBatch;
use futures::TryStreamExt;

use super::Limits;
use super::split::{Piece, Splitter};
use super::waiting::Waiting;
use super::writer::{OPEN_FILES, OpenFile, Writer};
use crate::Result;
use crate::adapter::{Batches, batch_bytes, blocking};

/// What sorting a row costs in memory.
const ROW_OVERHEAD: usize = 32;

pub(super) async fn write(
    writer: &mut Writer<'_>,
    mut splitter: Splitter,
    batches: Batches,
    limits: Limits,
) -> Result<()> {
    let mut rounds = Rounds { batches, rest: None, ended: false, bytes: limits.round_bytes };
    let mut waiting = Waiting::new(limits.waiting_bytes);
    let mut open = OpenFiles::default();
    let mut next = rounds.next().await?;
    while let Some(round) = next {
        let (sorted, pieces);
        let sort = blocking(move || splitter.split(round).map(|pieces| (splitter, pieces)));
        (sorted, next) = futures::try_join!(async { sort.await? }, rounds.next())?;
        (splitter, pieces) = sorted;
        for idle in open.admit(&pieces) {
            writer.close(idle).await?;
        }
        let mut later = Vec::new();
        for piece in pieces {
            match open.files.get_mut(&piece.partition) {
                Some(file) => writer.write(file, &splitter.partitions[piece.partition], piece.rows).await?,
                None => later.push(piece),
            }
        }
        // With no file open there is memory to spare, and longer rounds make fewer, larger pieces.
        rounds.bytes = limits.round_bytes * if open.files.is_empty() { 4 } else { 1 };
        if !later.is_empty() {
            let park = move || later.into_iter().try_for_each(|piece| waiting.add(piece)).map(|()| waiting);
            waiting = blocking(park).await??;
        }
    }

    let unopened: Vec<_> = (0..splitter.partitions.len()).filter(|at| !open.files.contains_key(at)).collect();
    for (partition, mut file) in open.files.into_iter().chain(unopened.into_iter().map(|at| (at, None))) {
        loop {
            let take = move || waiting.take(partition, limits.round_bytes).map(|batches| (waiting, batches));
            let batches;
            (waiting, batches) = blocking(take).await??;
            if batches.is_empty() {
                break;
            }
            for rows in batches {
                writer.write(&mut file, &splitter.partitions[partition], rows).await?;
            }
        }
        writer.close(file).await?;
    }
    Ok(())
}

#[derive(Default)]
struct OpenFiles {
    files: BTreeMap<usize, Option<OpenFile>>,
    /// A partition gets a file early only once, or rows that come in waves would make a file a wave.
    admitted: HashSet<usize>,
}

impl OpenFiles {
    /// Makes places for the round's large partitions, and returns the idle files that gave up theirs.
    fn admit(&mut self, pieces: &[Piece]) -> Vec<Option<OpenFile>> {
        let mut rows = HashMap::<usize, usize>::new();
        for piece in pieces {
            *rows.entry(piece.partition).or_default() += piece.rows.num_rows();
        }
        let large = rows.values().sum::<usize>() / (2 * OPEN_FILES);
        let mut displaced = Vec::new();
        for partition in pieces.iter().map(|piece| piece.partition) {
            if rows[&partition] < large || self.admitted.contains(&partition) {
                continue;
            }
            if self.files.len() == OPEN_FILES {
                let Some(&idle) = self.files.keys().find(|open| !rows.contains_key(open)) else { break };
                displaced.extend(self.files.remove(&idle));
            }
            self.files.insert(partition, None);
            self.admitted.insert(partition);
        }
        displaced
    }
}

/// The input, about `bytes` at a time.
struct Rounds {
    batches: Batches,
    rest: Option<RecordBatch>,
    ended: bool,
    bytes: usize,
}

impl Rounds {
    async fn next(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        let (mut round, mut bytes) = (Vec::new(), 0);
        while bytes < self.bytes && !self.ended {
            let next = match self.rest.take() {
                None => self.batches.try_next().await?,
                rest => rest,
            };
            let Some(batch) = next else {
                self.ended = true;
                break;
            };
            let row_bytes = batch_bytes(&batch) / batch.num_rows() + ROW_OVERHEAD;
            let rows = batch.num_rows().min((self.bytes - bytes).div_ceil(row_bytes));
            self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            round.push(batch.slice(0, rows));
            bytes += rows * row_bytes;
        }
        Ok(Some(round).filter(|round| !round.is_empty()))
    }
}
