//! One write, from top to bottom: look, conform, stage, verify, commit, finish.

use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tracing::{Instrument, info_span};
use twox_hash::XxHash3_64;

use super::destination::{Destination, Opened};
use super::refusals::{check_same_input, empties_table};
use super::verify::{check_count, verify};
use super::{Fate, Job, Landing, Load, Staged, Strategy, clash_delays, unchanged};
use crate::adapter::{LoadMark, Origin};
use crate::conform::{Feed, Tally, first_rows, share};
use crate::model::task::{cancelled, joined, until_cancelled};
use crate::{Column, Condition, Error, ErrorKind, Input, Outcome, Receipt, Result, WriteRequest};

/// Runs a write in a task of its own, so that it cleans up even if the caller drops it.
pub(super) async fn write(strategy: impl Strategy, mut request: WriteRequest) -> Result<Receipt> {
    request.options.cancel = request.options.cancel.child_token();
    let _cancel_on_drop = request.options.cancel.clone().drop_guard();
    let span = info_span!("write", table = %request.table.table, load = %request.load);
    joined(tokio::spawn(run_guess_first(strategy, request).instrument(span)).await)
        .map_err(|error| error.with_outcome(Outcome::Unknown))?
}

/// Saves a pass over the input by trying the types of its first rows.
async fn run_guess_first<S: Strategy>(strategy: S, request: WriteRequest) -> Result<Receipt> {
    if let (Input::Deferred(input), true) = (&request.input, S::STAGES_CHEAPLY)
        && let Some(guess) = input.guess()
    {
        let (table, load, options) = (request.table.clone(), request.load.clone(), request.options.clone());
        let may_be_the_guess = |error: &Error| {
            let of_types = matches!(error.kind(), ErrorKind::Schema | ErrorKind::Unsupported);
            error.outcome() == Outcome::Unchanged && (of_types || error.condition() == Some(Condition::WrongGuess))
        };
        match run(&strategy, WriteRequest { table, input: Input::Deferred(guess), load, options }).await {
            Err(error) if may_be_the_guess(&error) => request.options.progress.reset(),
            result => return result,
        }
    }
    run(&strategy, request).await
}

async fn run(strategy: &impl Strategy, request: WriteRequest) -> Result<Receipt> {
    let (mut receipt, mut parts) =
        begin(strategy, request).instrument(info_span!("conform")).await.map_err(unchanged)?;
    let result = match stage_all(&mut parts).await {
        Ok(()) => commit_in_order(&mut parts, &mut receipt).await,
        Err(error) => Err(unchanged(error)),
    };
    for Part { job, load, fate, .. } in parts {
        // A commit that was never tried never can land.
        let fate = fate.unwrap_or_else(|| Fate::Fenced(result.clone().err().unwrap_or_else(cancelled)));
        if !matches!(fate, Fate::InDoubt(_))
            && let Err(error) = load.finish(&fate).instrument(info_span!("clean_up")).await
        {
            job.target.warn(format!("clean-up is left for the next write or `maintain`: {error}"));
        }
        receipt.warnings.append(&mut job.target.journal().warnings);
    }
    result.map(|()| receipt)
}

/// One table's share of a write.
struct Part {
    job: Arc<Job>,
    load: Box<dyn Load>,
    /// None for a query that runs inside the engine.
    feed: Option<Feed>,
    staged: Staged,
    mark: Option<LoadMark>,
    fate: Option<Fate>,
}

/// Looks at the tables, opens the input and matches the two. A table that needs no change gets no part.
async fn begin(strategy: &impl Strategy, request: WriteRequest) -> Result<(Receipt, Vec<Part>)> {
    let options = request.options.clone();
    let (mut destinations, opened) = Destination::all(strategy, request, false).await?;
    let receipt = Receipt {
        tables: destinations.iter().map(|destination| destination.task.target.id.clone()).collect(),
        guarantee: destinations.iter().map(|destination| destination.terms.guarantee).max().unwrap_or_default(),
        ..Receipt::default()
    };
    let part = |(job, load), feed| Part { job, load, feed, staged: Staged::default(), mark: None, fate: None };
    let records = match opened {
        Opened::Query(job) => {
            return Ok((receipt, vec![part(destinations.remove(0).begin(strategy, *job).await?, None)]));
        }
        Opened::Records(records) => records,
    };
    let mut schema = records.schema().clone();
    let batches = until_cancelled(&options.cancel, first_rows(records, options.progress.clone())).await?;
    let is_empty = batches.is_none();
    if is_empty {
        (destinations, schema) = Destination::for_empty_input(destinations, schema)?;
        if destinations.is_empty() {
            return Ok((receipt, Vec::new()));
        }
    }
    let (columns, load_time, mut parts) = (Column::from_arrow_schema(&schema)?, chrono::Utc::now(), Vec::new());
    let shares = share(batches.unwrap_or_else(|| stream::empty().boxed()), destinations.len());
    for (batches, destination) in shares.into_iter().zip(destinations) {
        let job = Job { is_empty, ..destination.job(&columns)? };
        let feed = Feed::new(batches, job.conformer(&schema, load_time)?, options.cancel.clone());
        parts.push(part(destination.begin(strategy, job).await?, Some(feed)));
    }
    Ok((receipt, parts))
}

async fn stage_all(parts: &mut [Part]) -> Result<()> {
    let unloaded = parts.iter().filter(|part| part.job.terms.recorded.is_none());
    join_all(unloaded.map(|part| part.load.check())).await.into_iter().collect::<Result<()>>()?;
    let errors = join_all(parts.iter_mut().map(Part::stage)).await.into_iter().filter_map(Result::err);
    // One table's failure cancels the other's input, and is the cause.
    errors.min_by_key(|error| error.kind() == ErrorKind::Cancelled).map_or(Ok(()), Err)
}

async fn commit_in_order(parts: &mut [Part], receipt: &mut Receipt) -> Result<()> {
    receipt.already_loaded = !parts.is_empty();
    let mut committed = None;
    for part in parts {
        let span = info_span!("commit", table = %part.job.target.id);
        let fate = match (&part.fate, part.has_rows_to_commit()) {
            (Some(fate), _) => fate.clone(),
            (None, Ok(true)) => {
                let fate = part.commit().instrument(span).await;
                part.fate.insert(fate).clone()
            }
            // The write has succeeded, but the load is not told of a commit that it never made.
            (None, Ok(false)) => Fate::Landed(Landing::default()),
            (None, Err(error)) => Fate::Fenced(error),
        };
        let landing = landing(&part.job, &fate).map_err(|error| match &committed {
            None => error,
            Some(first) => {
                let outcome = if error.outcome() == Outcome::Unchanged { Outcome::Partial } else { error.outcome() };
                let advice = format!("The rows are in {first}; a rerun under the same load id does not repeat that");
                error.advise(advice).with_outcome(outcome)
            }
        })?;
        receipt.rows = part.staged.rows.or(landing.and_then(|landing| landing.effect.rows)).unwrap_or_default();
        receipt.bytes += part.staged.bytes;
        receipt.files += part.staged.files;
        if let Some(Landing { effect, guarantee, .. }) = landing {
            receipt.inserted = effect.inserted.or(part.job.load.keys().is_none().then_some(receipt.rows));
            (receipt.updated, receipt.deleted) = (effect.updated, effect.deleted);
            receipt.guarantee = receipt.guarantee.max(*guarantee);
            receipt.already_loaded = false;
            part.job.warn_of_emptied_columns();
            committed = Some(part.job.target.id.clone());
        }
    }
    Ok(())
}

/// What a fate means to the caller. Only a fenced commit is reported as unchanged.
fn landing<'a>(job: &Job, fate: &'a Fate) -> Result<Option<&'a Landing>> {
    let error = match fate {
        Fate::Landed(Landing { late_failure: Some(error), .. }) => {
            return Err(error.clone().with_outcome(Outcome::Committed));
        }
        Fate::Landed(landing) => return Ok(Some(landing)),
        Fate::AlreadyLoaded(_) => return Ok(None),
        Fate::Clashed(error) | Fate::Fenced(error) => unchanged(error.clone()),
        Fate::InDoubt(error) => error.clone().with_outcome(Outcome::Unknown).advise(match job.options.load_id {
            Some(_) => "The outcome is unknown: run the load again under the same load id to settle it".into(),
            None => format!(
                "The outcome is unknown, and the rows may still arrive: look for them in {} before writing them \
                 again. A load id makes a rerun safe",
                job.target.id
            ),
        }),
    };
    Err(job.mention_added(error))
}

impl Part {
    /// Stages and verifies the rows or, if the table has the load already, checks that they are the same.
    async fn stage(&mut self) -> Result<()> {
        // Dropped on failure, so that the other table stops waiting for this one to take its share.
        let (job, feed) = (self.job.clone(), self.feed.take());
        let recorded = match job.terms.recorded {
            Some(fingerprint) => fingerprint,
            None => match self.stage_and_verify(feed.as_ref()).await {
                Err(error) if error.kind() != ErrorKind::Cancelled => {
                    self.load.recorded().await.ok().flatten().ok_or(error)?
                }
                result => return result,
            },
        };
        let tally = tally(&job, feed.as_ref()).await?;
        check_same_input(&job.target.id, job.mark(tally.hash).as_ref(), recorded)?;
        (self.staged.rows, self.fate) = (Some(tally.rows), Some(Fate::AlreadyLoaded(recorded)));
        Ok(())
    }

    async fn stage_and_verify(&mut self, feed: Option<&Feed>) -> Result<()> {
        // An empty stream could pass for a query that has no rows.
        let inside_engine = || stream::iter([Err(Error::unsupported("a query's rows stay inside the engine"))]).boxed();
        let (job, rows) = (&self.job, feed.map_or_else(inside_engine, Feed::batches));
        let staged = self.load.stage(rows).instrument(info_span!("stage", table = %job.target.id)).await?;
        let tally = tally(job, feed).await?;
        if feed.is_some() {
            check_count("were staged", staged.rows.unwrap_or_default(), tally.rows)?;
        }
        let keys_are_distinct = feed.is_some_and(|feed| tally.rows == 1 || feed.conformer.keys_are_distinct());
        verify(job, &staged, keys_are_distinct).instrument(info_span!("verify")).await?;
        (self.staged, self.mark) = (staged, job.mark(tally.hash));
        Ok(())
    }

    fn has_rows_to_commit(&self) -> Result<bool> {
        let Job { target, load, options, .. } = &*self.job;
        Ok(self.staged.rows != Some(0) || empties_table(&target.id, load, options)?)
    }

    /// Commits, and again while other writers get in the way.
    async fn commit(&mut self) -> Fate {
        let target = &self.job.target;
        let mut delays = clash_delays();
        while !target.cancel.is_cancelled() {
            match (self.load.commit(self.mark.as_ref()).await, delays.next()) {
                (Fate::Clashed(error), Some(delay)) => {
                    tracing::info!(%error, "another writer got in the way; trying again");
                    target.cancel.run_until_cancelled(tokio::time::sleep(delay)).await;
                }
                (Fate::Clashed(error), None) => return Fate::Fenced(error),
                (Fate::AlreadyLoaded(recorded), _) => {
                    let same = check_same_input(&target.id, self.mark.as_ref(), recorded);
                    return same.map_or_else(Fate::Fenced, |()| Fate::AlreadyLoaded(recorded));
                }
                (fate, _) => return fate,
            }
        }
        Fate::Fenced(cancelled())
    }
}

/// Reads what is left of the input, and tallies it. A query is known by its text.
async fn tally(job: &Job, feed: Option<&Feed>) -> Result<Tally> {
    match (feed, &job.query) {
        (Some(feed), _) => feed.finish().await,
        (None, Some(Origin::Query { sql, .. })) => Ok(Tally { rows: 0, hash: XxHash3_64::oneshot(sql.as_bytes()) }),
        (None, _) => Ok(Tally::default()),
    }
}
