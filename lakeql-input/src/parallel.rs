//! Blocking work as streams, off the async runtime and never far ahead of the reader.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakeql_core::{Error, Result};
use tokio::sync::{mpsc, oneshot};

/// More jobs than this at once would cost memory and gain nothing: one thread reads for them all.
const MOST_JOBS: usize = 16;

/// How many files are listed or looked into at once, which is mostly waiting.
pub(crate) const AT_ONCE: usize = 16;

/// Runs `produce` on a thread of its own once the stream is polled. It hands over items with the function
/// that it is given, which waits while `ahead` are unread, and fails when the stream is dropped.
pub(crate) fn on_thread<T: Send + 'static>(
    ahead: usize,
    produce: impl FnOnce(&dyn Fn(T) -> Result<()>) -> Result<()> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let start = async move {
        let (sender, mut receiver) = mpsc::channel(ahead);
        let run = move || {
            let send = |item| sender.blocking_send(Ok(item)).map_err(|_| Error::cancelled("reading was stopped"));
            if let Err(error) = guarded(|| produce(&send)) {
                // With no reader left, nobody needs the error.
                let _ = sender.blocking_send(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name("lakeql-input".into()).spawn(run);
        thread
            .map_err(|error| Error::input(format!("cannot start a thread to read on: {error}")).with_source(error))?;
        Ok::<_, Error>(stream::poll_fn(move |context| receiver.poll_recv(context)))
    };
    stream::once(start).try_flatten().boxed()
}

/// The result of blocking work on a thread that nobody joins. So, unlike with core's `blocking`, a wait for
/// standard input does not keep the runtime from shutting down.
pub(crate) async fn detached<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    on_thread(1, |send| send(work()?)).try_next().await?.ok_or_else(lost)
}

/// Does `work` on each item of `produce`, on all cores, and gives the results in order.
pub(crate) fn in_order<I: Send + 'static, T: Send + 'static>(
    produce: impl FnOnce(&dyn Fn(I) -> Result<()>) -> Result<()> + Send + 'static,
    work: impl Fn(I) -> Result<T> + Clone + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let started = on_thread((rayon::current_num_threads() + 1).min(MOST_JOBS), move |send| {
        produce(&|item| {
            let (work, (sender, receiver)) = (work.clone(), oneshot::channel());
            rayon::spawn(move || drop(sender.send(guarded(|| work(item)))));
            send(receiver)
        })
    });
    started.and_then(|result| async { result.await.map_err(|_| lost())? }).boxed()
}

/// Does `work` on each item on this thread, helped by the pool's threads as they fall idle, and gives the results in
/// order. Left to the pool alone, it would wait behind the encoding of the rows before, which would then wait for it.
pub(crate) fn with_help<I: Send + 'static, T: Send + 'static>(
    items: Vec<I>,
    work: fn(I) -> Result<T>,
) -> Result<Vec<T>> {
    let (count, (sender, receiver)) = (items.len(), std::sync::mpsc::channel());
    let queue = Arc::new(Mutex::new(items.into_iter().enumerate()));
    let take_turns = move || {
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        std::iter::from_fn(next).for_each(|(at, item)| drop(sender.send((at, guarded(|| work(item))))));
    };
    (1..rayon::current_num_threads().min(count)).for_each(|_| rayon::spawn(take_turns.clone()));
    take_turns();
    let mut results = Vec::from_iter(receiver.iter().take(count));
    results.sort_unstable_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Does `work`, which may wait for a disk or a store, on several items at once, and gives the results in order.
pub(crate) async fn side_by_side<I: Send + 'static, T: Send + 'static>(
    items: Vec<I>,
    work: impl Fn(I) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let work = Arc::new(work);
    let start = move |item| {
        let work = work.clone();
        tokio::task::spawn_blocking(move || guarded(|| work(item))).map(|result| result.map_err(|_| lost())?)
    };
    stream::iter(items).map(start).buffered(AT_ONCE).boxed().try_collect().await
}

/// The Parquet and Arrow decoders panic on some corrupt files.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let why = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::input(format!(
            "the data cannot be decoded, and may be corrupt: {}",
            why.unwrap_or("no reason given")
        )))
    })
}

fn lost() -> Error {
    Error::input("a reading thread ended without a result")
}
