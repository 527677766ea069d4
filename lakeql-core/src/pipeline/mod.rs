//! One write, from top to bottom: conform, stage, verify, commit, clean up.

mod destination;
mod explain;
mod job;
pub(crate) mod route;
mod settings;
mod target;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::join_all;
use tracing::{Instrument, info_span};

use self::destination::{Destination, Opened};
pub(crate) use self::explain::plan;
pub(crate) use self::job::{Job, empties_table};
pub(crate) use self::route::Route;
pub(crate) use self::settings::{Pipeline, Staging, Store, strategy};
pub(crate) use self::target::{Found, Target, cancelled, until_cancelled};
use crate::clean_up::{Aftermath, clean_up};
use crate::commit::{Landing, check_swap, commit};
use crate::conform::{Conformer, Feed, first_rows, share};
use crate::recovery::{check_same_input, recorded_load};
use crate::stage::{Staged, Supply, stage};
use crate::verify::verify;
use crate::{Column, Condition, Error, ErrorKind, Input, Outcome, Receipt, Result, WriteRequest};

/// Runs a write in a task of its own, so that it cleans up even if the caller drops it.
pub(crate) async fn write(pipeline: Arc<Pipeline>, mut request: WriteRequest) -> Result<Receipt> {
    request.options.cancel = request.options.cancel.child_token();
    let _cancel_on_drop = request.options.cancel.clone().drop_guard();
    let span = info_span!("write", table = %request.table.table, load = %request.load);
    joined(tokio::spawn(run_guess_first(pipeline, request).instrument(span)))
        .await
        .map_err(|error| error.with_outcome(Outcome::Unknown))?
}

/// Saves a pass over the input by trying the types of its first rows, where staging is cheap enough to waste.
async fn run_guess_first(pipeline: Arc<Pipeline>, request: WriteRequest) -> Result<Receipt> {
    if let (Input::Deferred(input), Staging::Files(_)) = (&request.input, &pipeline.staging)
        && let Some(guess) = input.guess()
    {
        let (table, load, options) = (request.table.clone(), request.load.clone(), request.options.clone());
        let may_be_the_guess = |error: &Error| {
            let of_types = matches!(error.kind(), ErrorKind::Schema | ErrorKind::Unsupported);
            error.outcome() == Outcome::Unchanged && (of_types || error.condition() == Some(Condition::WrongGuess))
        };
        match run(pipeline.clone(), WriteRequest { table, input: Input::Deferred(guess), load, options }).await {
            Err(error) if may_be_the_guess(&error) => request.options.progress.reset(),
            result => return result,
        }
    }
    run(pipeline, request).await
}

async fn run(pipeline: Arc<Pipeline>, request: WriteRequest) -> Result<Receipt> {
    let (mut receipt, jobs, supplies) =
        conform(pipeline, request).instrument(info_span!("conform")).await.map_err(unchanged)?;
    let ready = match join_all(jobs.iter().map(check_swap)).await.into_iter().collect::<Result<()>>() {
        Ok(()) => join_all(jobs.iter().zip(supplies).map(|(job, supply)| stage_and_verify(job, supply))).await,
        Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
    };

    let mut aftermaths = vec![Aftermath::default(); jobs.len()];
    let result = match first_failure(&ready) {
        Some(error) => Err(unchanged(error)),
        None => commit_in_order(&jobs, ready.iter().flatten(), &mut aftermaths, &mut receipt).await,
    };

    for ((job, ready), aftermath) in jobs.iter().zip(ready).zip(aftermaths) {
        if let Ok(Ready::Staged(staged)) = ready {
            staged.abort_upload().await;
        }
        if let Err(error) = clean_up(job, aftermath).instrument(info_span!("clean_up")).await {
            tracing::warn!(%error, "clean-up is left for the next write");
            receipt.warnings.push(format!("clean-up is left for the next write or `maintain`: {error}"));
        }
        receipt.warnings.extend(job.target.take_warnings());
    }
    result.map(|()| receipt)
}

/// Looks at the tables, opens the input and matches the two. A table that needs no change gets no job.
async fn conform(pipeline: Arc<Pipeline>, request: WriteRequest) -> Result<(Receipt, Vec<Job>, Vec<Supply>)> {
    let mut destinations = Destination::all(pipeline, &request.table, &request.load, &request.options, true).await?;
    let receipt = Receipt {
        tables: destinations.iter().map(|destination| destination.target.id.clone()).collect(),
        guarantee: destinations.iter().map(Destination::guarantee).max().unwrap_or_default(),
        ..Receipt::default()
    };
    let options = request.options;
    let records = match Destination::open(&destinations, request.input).await? {
        Opened::Query(job, supply) => return Ok((receipt, vec![*job], vec![supply])),
        Opened::Records(records) => records,
    };
    let mut schema = records.schema().clone();
    let batches = match until_cancelled(&options.cancel, first_rows(records, options.progress.clone())).await? {
        Some(batches) => batches,
        None => {
            (destinations, schema) = Destination::for_empty_input(destinations, schema).await?;
            if destinations.is_empty() {
                return Ok((receipt, Vec::new(), Vec::new()));
            }
            Box::pin(futures::stream::empty())
        }
    };
    let (columns, load_time) = (Column::from_arrow_schema(&schema)?, chrono::Utc::now());
    let (mut jobs, mut supplies) = (Vec::new(), Vec::new());
    for (batches, destination) in share(batches, destinations.len()).into_iter().zip(destinations) {
        let job = destination.into_job(&columns).await?;
        let conformer = Conformer::new(&job, &schema, load_time)?;
        supplies.push(Supply::Feed(Feed::new(batches, conformer, options.cancel.clone())));
        jobs.push(job);
    }
    Ok((receipt, jobs, supplies))
}

enum Ready {
    Staged(Box<Staged>),
    /// The load id is in the table already; the input had this many rows.
    AlreadyLoaded(u64),
}

async fn stage_and_verify(job: &Job, supply: Supply) -> Result<Ready> {
    let recorded = match job.recorded {
        Some(fingerprint) => fingerprint,
        None => {
            let attempt = async {
                let staged = stage(job, &supply).instrument(info_span!("stage", table = %job.target.id)).await?;
                verify(job, &staged).instrument(info_span!("verify")).await.map(|()| staged)
            };
            match attempt.await {
                Ok(staged) => return Ok(Ready::Staged(Box::new(staged))),
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                // Another run of this load may have finished first, and removed this one's staging.
                Err(error) => recorded_load(&job.target, &job.options).await.ok().flatten().ok_or(error)?,
            }
        }
    };
    let tally = supply.finish().await?;
    check_same_input(&job.target, job.mark(tally.hash).as_ref(), recorded)?;
    Ok(Ready::AlreadyLoaded(tally.rows))
}

async fn commit_in_order(
    jobs: &[Job],
    ready: impl Iterator<Item = &Ready>,
    aftermaths: &mut [Aftermath],
    receipt: &mut Receipt,
) -> Result<()> {
    receipt.already_loaded = !jobs.is_empty();
    let mut committed = None;
    for ((job, ready), aftermath) in jobs.iter().zip(ready).zip(aftermaths) {
        let staged = match ready {
            Ready::Staged(staged) => staged,
            Ready::AlreadyLoaded(rows) => {
                (receipt.rows, aftermath.load_is_in) = (*rows, true);
                continue;
            }
        };
        let landing = commit(job, staged, aftermath).instrument(info_span!("commit", table = %job.target.id)).await;
        let landing = landing.map_err(|error| match committed {
            None => error,
            Some(first) => {
                let outcome = if error.outcome() == Outcome::Unchanged { Outcome::Partial } else { error.outcome() };
                let advice = format!("The rows are in {first}; a rerun under the same load id does not repeat that");
                error.advise(advice).with_outcome(outcome)
            }
        })?;
        receipt.rows = staged.rows.unwrap_or_default();
        receipt.bytes += staged.bytes;
        receipt.files += staged.files().len() as u64;
        if let Landing::Committed(effect, guarantee) = landing {
            receipt.rows = staged.rows.or(effect.rows).unwrap_or_default();
            receipt.inserted = effect.inserted.or(job.load.keys().is_none().then_some(receipt.rows));
            (receipt.updated, receipt.deleted) = (effect.updated, effect.deleted);
            receipt.guarantee = receipt.guarantee.max(guarantee);
            receipt.already_loaded = false;
            committed = Some(&job.target.id);
        }
    }
    Ok(())
}

/// The cause, where one table's failure stopped the other's staging too.
fn first_failure(ready: &[Result<Ready>]) -> Option<Error> {
    let errors = ready.iter().filter_map(|ready| ready.as_ref().err());
    errors.min_by_key(|error| error.kind() == ErrorKind::Cancelled).cloned()
}

/// Whatever became of a statement before the commit, the table's rows are as they were.
pub(crate) fn unchanged(error: Error) -> Error {
    error.with_outcome(Outcome::Unchanged)
}

/// A request to storage may land after its error, unless that is a refusal.
pub(crate) fn storage_doubt(error: Error) -> Error {
    if error.kind() == ErrorKind::Auth { error } else { error.with_outcome(Outcome::Unknown) }
}

/// Whether the catalog will not do this, however often it is asked.
pub(crate) fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Auth | ErrorKind::Unsupported)
}

/// Whether a statement lost to another writer, changed nothing, and can be sent again.
pub(crate) fn is_clash(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && error.outcome() == Outcome::Unchanged && error.is_retryable()
}

/// The waits between attempts that clash: about two minutes in all.
pub(crate) fn clash_delays() -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(25)).with_max_times(40);
    delays.with_max_delay(Duration::from_secs(2)).with_jitter().build()
}

/// Runs work that computes, off the async runtime.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    joined(tokio::task::spawn_blocking(work)).await
}

async fn joined<T>(task: tokio::task::JoinHandle<T>) -> Result<T> {
    task.await.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => cancelled(),
    })
}

#[cfg(test)]
mod tests;
