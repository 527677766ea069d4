//! Work on other threads, and stopping it.

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// A stream of batches.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Runs work that computes or blocks, off the async runtime. A panic in it is passed on.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

/// Passes on the panic of a task, which is never aborted while anyone waits for it.
pub(crate) fn joined<T>(result: Result<T, JoinError>) -> Result<T> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Error::cancelled("the runtime is shutting down"),
    })
}

pub(crate) async fn until_cancelled<T>(cancel: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(cancelled()),
        result = work => result,
    }
}

pub(crate) fn cancelled() -> Error {
    Error::cancelled("the write was cancelled")
}
