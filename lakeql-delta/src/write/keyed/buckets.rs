//! Rows dealt out so that each share fits in memory.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakeql_core::Result;
use lakeql_core::adapter::blocking;
use lakeql_core::strategy::{SpillFile, Spilled};

/// About the most bytes of one bucket.
pub(super) const BUCKET_BYTES: usize = 16 << 20;
/// What all buckets together hold before they spill.
const HELD_BYTES: usize = 8 << 20;

pub(super) struct Buckets {
    held: Vec<Vec<RecordBatch>>,
    held_bytes: usize,
    spilled: Vec<Vec<Spilled>>,
    file: SpillFile,
}

impl Buckets {
    pub fn new(count: usize) -> Self {
        Self {
            held: vec![Vec::new(); count],
            held_bytes: 0,
            spilled: vec![Vec::new(); count],
            file: SpillFile::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// Puts each row into the bucket that `bucket_of` gives for its position in `rows`.
    pub async fn deal(&mut self, rows: &RecordBatch, bucket_of: impl Fn(usize) -> usize) -> Result<()> {
        let mut shares = vec![Vec::new(); self.len()];
        (0..rows.num_rows()).for_each(|at| shares[bucket_of(at)].push(at as u32));
        for (held, share) in self.held.iter_mut().zip(shares).filter(|(_, share)| !share.is_empty()) {
            self.held_bytes +=
                held.push_mut(take_record_batch(rows, &UInt32Array::from(share))?).get_array_memory_size();
        }
        if self.held_bytes > HELD_BYTES && self.len() > 1 {
            let (held, file) = (Vec::from_iter(self.held.iter_mut().map(std::mem::take)), self.file.clone());
            let spill = move |batches: Vec<RecordBatch>| {
                batches.first().map(|first| file.write(&concat_batches(first.schema_ref(), &batches)?)).transpose()
            };
            let written = blocking(move || held.into_iter().map(spill).collect::<Result<Vec<_>>>()).await??;
            self.spilled.iter_mut().zip(written).for_each(|(spilled, more)| spilled.extend(more));
            self.held_bytes = 0;
        }
        Ok(())
    }

    /// Takes a bucket's rows out, in the order that they came.
    pub fn drain(&mut self, bucket: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let (spilled, held) = (std::mem::take(&mut self.spilled[bucket]), std::mem::take(&mut self.held[bucket]));
        let read = stream::iter(spilled).then(|spilled| async { blocking(move || spilled.read()).await? });
        read.chain(stream::iter(held).map(Ok)).boxed()
    }

    /// The same as one batch, if there are any.
    pub async fn take(&mut self, bucket: usize) -> Result<Option<RecordBatch>> {
        let batches: Vec<_> = self.drain(bucket).try_collect().await?;
        Ok(batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?)
    }
}
