//! One write, from top to bottom: look, conform, stage, verify, commit, finish.

use futures::future::join_all;
use futures::{StreamExt, stream};
use tracing::{Instrument, info_span};

use super::destination::{Destination, Opened};
use super::explain::changed_columns;
use super::new_files::NewFiles;
use super::part::Part;
use super::{Fate, Job, Landing, Strategy, unchanged};
use crate::adapter::Effect;
use crate::conform::{Feed, first_rows, share};
use crate::model::task::{cancelled, joined, until_cancelled};
use crate::{Column, Condition, Error, ErrorKind, Input, Outcome, Phase, Receipt, Result, WriteRequest};

/// Runs a write in a task of its own, so that it cleans up even if the caller drops it.
pub(super) async fn write(strategy: impl Strategy, mut request: WriteRequest) -> Result<Receipt> {
    request.options.cancel = request.options.cancel.child_token();
    let _cancel_on_drop = request.options.cancel.clone().drop_guard();
    let span = info_span!("write", table = %request.table.table, load = %request.load);
    joined(tokio::spawn(run_on_new_files(strategy, request).instrument(span)).await)
        .map_err(|error| error.with_outcome(Outcome::Unknown))?
}

/// Where only new files are wanted, writes those, and again whatever is left if a rival lands first.
async fn run_on_new_files(strategy: impl Strategy, request: WriteRequest) -> Result<Receipt> {
    let Some(mut files) = NewFiles::of(&strategy, &request, false)? else {
        return run_guess_first(&strategy, request).await;
    };
    let options = request.options;
    while let Some((request, count)) = until_cancelled(&options.cancel, files.next()).await.map_err(unchanged)? {
        match run_guess_first(&strategy, request).await? {
            receipt if receipt.already_loaded => options.progress.reset(),
            receipt => return Ok(Receipt { new_files: Some(count), ..receipt }),
        }
    }
    Ok(Receipt { tables: vec![files.table], already_loaded: true, new_files: Some(0), ..Receipt::default() })
}

/// Saves a pass over the input by trying the types of its first rows.
async fn run_guess_first<S: Strategy>(strategy: &S, request: WriteRequest) -> Result<Receipt> {
    if let (Input::Deferred(input), true) = (&request.input, S::STAGES_CHEAPLY)
        && let Some(guess) = input.guess()
    {
        let (table, load, options) = (request.table.clone(), request.load.clone(), request.options.clone());
        let may_be_the_guess = |error: &Error| {
            let of_types = matches!(error.kind(), ErrorKind::Schema | ErrorKind::Unsupported);
            error.outcome() == Outcome::Unchanged && (of_types || error.condition() == Some(Condition::WrongGuess))
        };
        match run(strategy, WriteRequest { table, input: Input::Deferred(guess), load, options }).await {
            Err(error) if may_be_the_guess(&error) => request.options.progress.reset(),
            result => return result,
        }
    }
    run(strategy, request).await
}

async fn run(strategy: &impl Strategy, request: WriteRequest) -> Result<Receipt> {
    let progress = request.options.progress.clone();
    let (mut receipt, mut parts) =
        begin(strategy, request).instrument(info_span!("conform")).await.map_err(unchanged)?;
    progress.enter(Phase::Staging);
    let mut result = stage_all(&mut parts).await.map_err(unchanged);
    if result.is_ok() {
        progress.enter(Phase::Committing);
        result = commit_in_order(&mut parts, &mut receipt).await;
    }
    progress.enter(Phase::CleaningUp);
    let cause = result.clone().err().unwrap_or_else(cancelled);
    for part in parts {
        receipt.warnings.extend(part.finish(&cause).await);
    }
    result.map(|()| receipt)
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
    let part = |(job, load, before), feed| Part::new(job, load, feed, before);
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
        let begun = destination.begin(strategy, job).await?;
        let feed = Feed::new(batches, begun.0.conformer(&schema, load_time)?, options.cancel.clone());
        parts.push(part(begun, Some(feed)));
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
            // The rows that a rewrite carries over are neither new nor gone.
            let effect = if part.job.keeps_old_rows() { Effect::default() } else { *effect };
            receipt.inserted = effect.inserted.or(part.job.load.keys().is_none().then_some(receipt.rows));
            (receipt.updated, receipt.deleted) = (effect.updated, effect.deleted);
            receipt.guarantee = receipt.guarantee.max(*guarantee).max(part.job.terms.guarantee);
            receipt.columns = changed_columns(&part.job);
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
            _ if job.options.files.is_some() => "The outcome is unknown: run the load again to settle it".into(),
            Some(_) => "The outcome is unknown: run the load again under the same load id to settle it".into(),
            None => format!(
                "The outcome is unknown, and the rows may still arrive: look for them in {} before writing them \
                 again. A load id makes a rerun safe",
                job.target.id
            ),
        }),
    };
    Err(job.mention_changed(error))
}
