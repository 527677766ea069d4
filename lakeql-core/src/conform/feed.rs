//! The stream of conformed batches that staging reads, and what it tallies on the way.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

use super::Conformer;
use crate::model::task::{Batches, blocking, cancelled, until_cancelled};
use crate::{Progress, Records, Result};

/// Larger batches are cut, so that a cast never copies a whole table at once.
const MAX_BATCH_ROWS: usize = 128 * 1024;
/// Below this many values, a batch costs less to conform than to hand to another thread.
const INLINE_VALUES: usize = 4096;

/// The rows read so far, and the hash of their values.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub rows: u64,
    pub hash: u64,
}

/// Conformed batches. They outlive a failed staging, so that the rest can still be tallied.
#[derive(Clone)]
pub(crate) struct Feed {
    state: Arc<Mutex<State>>,
    pub conformer: Arc<Conformer>,
}

struct State {
    batches: BoxStream<'static, Result<(RecordBatch, u64)>>,
    tally: Result<Tally>,
    cancel: CancellationToken,
}

impl Feed {
    pub fn new(input: Batches, conformer: Conformer, cancel: CancellationToken) -> Self {
        let conformer = Arc::new(conformer);
        let (shared, mut next_row) = (conformer.clone(), 1);
        let conform = move |batch: RecordBatch| {
            let (conformer, first_row) = (shared.clone(), next_row);
            next_row += batch.num_rows() as u64;
            async move {
                if batch.num_rows() * batch.num_columns() < INLINE_VALUES {
                    return conformer.conform(&batch, first_row);
                }
                blocking(move || conformer.conform(&batch, first_row)).await?
            }
        };
        let batches = input.map_ok(conform).try_buffered(2).fuse().boxed();
        Self { state: Arc::new(Mutex::new(State { batches, tally: Ok(Tally::default()), cancel })), conformer }
    }

    /// The batches not yet read. Cancellation ends them with an error.
    pub fn batches(&self) -> Batches {
        stream::try_unfold(self.clone(), |feed| async move { Ok(feed.next().await?.map(|batch| (batch, feed))) })
            .fuse()
            .boxed()
    }

    /// Reads whatever is left, and tallies the whole input.
    pub async fn finish(&self) -> Result<Tally> {
        while self.next().await?.is_some() {}
        self.state.lock().await.tally.clone()
    }

    async fn next(&self) -> Result<Option<RecordBatch>> {
        let State { batches, tally, cancel } = &mut *self.state.lock().await;
        let so_far = tally.clone()?;
        let next =
            until_cancelled(cancel, batches.try_next()).await.inspect_err(|error| *tally = Err(error.clone()))?;
        Ok(next.map(|(batch, hash)| {
            *tally = Ok(Tally { rows: so_far.rows + batch.num_rows() as u64, hash: so_far.hash.wrapping_add(hash) });
            batch
        }))
    }
}

/// Waits for the input's first rows. Returns all its batches, none empty or huge, or `None` if it has no rows.
pub(crate) async fn first_rows(records: Records, progress: Progress) -> Result<Option<Batches>> {
    let cut = |batch: RecordBatch| {
        let rows = batch.num_rows();
        let piece = move |start: usize| Ok(batch.slice(start, MAX_BATCH_ROWS.min(rows - start)));
        stream::iter((0..rows).step_by(MAX_BATCH_ROWS).map(piece))
    };
    let count = move |batch: &RecordBatch| progress.add_rows(batch.num_rows() as u64);
    let mut batches: Batches = records.map_ok(cut).try_flatten().inspect_ok(count).boxed();
    Ok(batches.try_next().await?.map(|first| stream::iter([Ok(first)]).chain(batches).boxed()))
}

/// Gives each of `readers` every batch. If one stops early, the others get an error.
pub(crate) fn share(mut input: Batches, readers: usize) -> Vec<Batches> {
    if readers == 1 {
        return vec![input];
    }
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..readers).map(|_| mpsc::channel(1)).unzip();
    tokio::spawn(async move {
        let abandoned = || futures::future::select_all(senders.iter().map(|sender| Box::pin(sender.closed())));
        loop {
            let next = tokio::select! {
                next = input.try_next() => next,
                _ = abandoned() => return,
            };
            let last = !matches!(next, Ok(Some(_)));
            let sends = senders.iter().map(|sender| sender.send(next.clone()));
            if futures::future::try_join_all(sends).await.is_err() || last {
                return;
            }
        }
    });
    // The end is a message of its own, so that a sharer that is gone never looks like the end.
    let receive = |mut receiver: mpsc::Receiver<Result<Option<RecordBatch>>>| async move {
        Ok(receiver.recv().await.ok_or_else(cancelled)??.map(|batch| (batch, receiver)))
    };
    receivers.into_iter().map(|receiver| stream::try_unfold(receiver, receive).boxed()).collect()
}
