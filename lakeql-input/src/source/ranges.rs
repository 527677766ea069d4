//! Small blocking reads of an object, served from large requests that run ahead of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use lakeql_core::Result;

use super::Object;

/// About how much is asked for before it is needed, over all the ranges of one reader.
pub(crate) const AHEAD_BYTES: u64 = 16 << 20;
const LARGEST_BLOCK: u64 = 4 << 20;
const SMALLEST_BLOCK: u64 = 128 << 10;

type Block = Shared<BoxFuture<'static, Result<Bytes>>>;

pub(super) struct Ranges {
    pub object: Arc<Object>,
    /// In the order of their offsets.
    expected: Vec<Lane>,
    /// The whole object, for reads that were not expected.
    other: Lane,
}

/// A range that is read from its start to its end, in blocks of one size.
struct Lane {
    range: Range<u64>,
    block_bytes: u64,
    /// How many blocks are asked for after the one being read.
    ahead: u64,
    blocks: Mutex<BTreeMap<u64, Block>>,
}

impl Ranges {
    /// Asks for the first block of each expected range.
    pub fn new(object: Arc<Object>, mut ranges: Vec<Range<u64>>) -> Self {
        ranges.iter_mut().for_each(|range| range.end = range.end.min(object.size()));
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        let total = ranges.iter().map(|range| (range.end - range.start) as f64).sum::<f64>();
        let share = (AHEAD_BYTES as f64 / total).min(1.0);
        // Neighbours that fit in one block share a request.
        ranges.dedup_by(|next, range| {
            let fits = share == 1.0 && next.start == range.end && next.end - range.start <= LARGEST_BLOCK;
            range.end = if fits { next.end } else { range.end };
            fits
        });
        let lane = |range: Range<u64>| {
            let own = (((range.end - range.start) as f64 * share) as u64).max(SMALLEST_BLOCK);
            let lane = Lane::new(range, own.min(LARGEST_BLOCK), (own / LARGEST_BLOCK).saturating_sub(1).max(1));
            drop(lane.block(&object, 0, 0));
            lane
        };
        let expected = ranges.into_iter().map(lane).collect();
        Self { expected, other: Lane::new(0..object.size(), SMALLEST_BLOCK, 0), object }
    }

    /// Reads from an offset inside the object, up to the end of its block.
    pub fn read_at(&self, buffer: &mut [u8], at: u64) -> Result<usize> {
        let before = &self.expected[..self.expected.partition_point(|lane| lane.range.start <= at)];
        let lane = before.last().filter(|lane| at < lane.range.end).unwrap_or(&self.other);
        let offset = at - lane.range.start;
        let block = futures::executor::block_on(lane.block(&self.object, offset / lane.block_bytes, lane.ahead));
        let block = block.inspect_err(|error| _ = self.object.failure.set(error.clone()))?;
        let rest = &block[(offset % lane.block_bytes) as usize..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}

impl Lane {
    fn new(range: Range<u64>, block_bytes: u64, ahead: u64) -> Self {
        Self { range, block_bytes, ahead, blocks: Mutex::default() }
    }

    /// Keeps only this block and the next few, and asks for those that it lacks.
    fn block(&self, object: &Arc<Object>, index: u64, ahead: u64) -> Block {
        let mut blocks = self.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        blocks.retain(|kept, _| (index..=index + ahead).contains(kept));
        for index in index..=index + ahead {
            let start = self.range.start + index * self.block_bytes;
            let end = (start + self.block_bytes).min(self.range.end);
            if start < end {
                blocks.entry(index).or_insert_with(|| request(object, start..end));
            }
        }
        blocks[&index].clone()
    }
}

fn request(object: &Arc<Object>, range: Range<u64>) -> Block {
    let bytes = Vec::with_capacity((range.end - range.start) as usize);
    let filled = object.fetch(range, bytes, |bytes, piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    });
    filled.map_ok(Bytes::from).boxed().shared()
}
