//! One table's share of a write: staging its rows, and committing them.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tracing::{Instrument, info_span};
use twox_hash::XxHash3_64;

use super::refusals::{check_same_input, empties_table};
use super::rewrite::Rewriting;
use super::verify::{check_count, verify};
use super::{Fate, Job, Landing, Load, Staged, clash_delays, unchanged};
use crate::adapter::{LoadMark, Origin};
use crate::conform::{Feed, Tally};
use crate::model::task::cancelled;
use crate::{Error, ErrorKind, Result};

pub(super) struct Part {
    pub job: Arc<Job>,
    pub load: Box<dyn Load>,
    /// None for a query that runs inside the engine, and for a rewrite that stands alone.
    feed: Option<Feed>,
    /// A rewrite that must land first.
    pub before: Option<Box<Part>>,
    pub staged: Staged,
    mark: Option<LoadMark>,
    pub fate: Option<Fate>,
}

impl Part {
    pub fn new(job: Arc<Job>, load: Box<dyn Load>, feed: Option<Feed>, before: Option<Rewriting>) -> Self {
        let before = before.map(|Rewriting { job, load }| Box::new(Self::new(job, load, None, None)));
        Self { job, load, feed, before, staged: Staged::default(), mark: None, fate: None }
    }

    /// Stages and verifies the rows or, if the table has the load already, checks that they are the same.
    pub async fn stage(&mut self) -> Result<()> {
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
        if job.options.files.is_none() {
            let tally = tally(&job, feed.as_ref()).await?;
            check_same_input(&job.target.id, job.mark(tally.hash).as_ref(), recorded)?;
            self.staged.rows = Some(tally.rows);
        }
        self.fate = Some(Fate::AlreadyLoaded(recorded));
        Ok(())
    }

    async fn stage_and_verify(&mut self, feed: Option<&Feed>) -> Result<()> {
        let job = &self.job;
        let rows = match (feed, &job.query) {
            (Some(feed), _) => feed.batches(),
            // An empty stream could pass for a query that has no rows.
            (None, Some(_)) => stream::iter([Err(Error::unsupported("a query's rows stay inside the engine"))]).boxed(),
            (None, None) => stream::empty().boxed(),
        };
        let span = info_span!("stage", table = %job.target.id);
        let mut staged = self.load.stage(job.after_old_rows(rows)).instrument(span).await?;
        let tally = tally(job, feed).await?;
        if job.query.is_none() {
            check_count("were staged", staged.rows.unwrap_or_default(), job.old_rows() + tally.rows)?;
        }
        let keys_are_distinct = feed.is_some_and(|feed| tally.rows == 1 || feed.conformer.keys_are_distinct());
        verify(job, &staged, keys_are_distinct).instrument(info_span!("verify")).await?;
        job.check_untyped().await?;
        staged.rows = staged.rows.map(|rows| rows - job.old_rows());
        (self.staged, self.mark) = (staged, job.mark(tally.hash));
        if let Some(before) = &mut self.before {
            before.load.check().await?;
            Box::pin(before.stage()).await?;
        }
        Ok(())
    }

    pub fn has_rows_to_commit(&self) -> Result<bool> {
        let Job { target, load, options, .. } = &*self.job;
        Ok(self.staged.rows != Some(0) || empties_table(&target.id, load, options)?)
    }

    /// Commits the rewrite that must come first, if there is one, and then the rows.
    pub async fn commit(&mut self) -> Fate {
        let has_notes = match self.job.store_files().await {
            Ok(as_notes) => as_notes,
            Err(error) => return Fate::Fenced(unchanged(error)),
        };
        if let Some(before) = &mut self.before {
            let fate = before.attempts().await;
            match before.fate.insert(fate) {
                Fate::Landed(_) | Fate::AlreadyLoaded(_) => self.job.did_early(&self.job.shape.widened),
                // Whether or not it lands, the table has the same rows.
                Fate::Clashed(error) | Fate::Fenced(error) | Fate::InDoubt(error) => {
                    return Fate::Fenced(unchanged(error.clone()));
                }
            }
        }
        let fate = self.attempts().await;
        if let (Fate::Landed(_), true) = (&fate, has_notes)
            && let Err(error) = self.job.adopt_files().await
        {
            tracing::warn!(%error, "the record of the files stays beside the table until its next load");
        }
        fate
    }

    /// Commits, and makes sure that the rival it gives way to is not its own commit.
    async fn attempts(&mut self) -> Fate {
        let mut has_clashed = false;
        match self.retry(&mut has_clashed).await {
            fate @ (Fate::Fenced(_) | Fate::AlreadyLoaded(_)) if has_clashed => match self.load.has_landed().await {
                Ok(true) => Fate::Landed(Landing::default()),
                Ok(false) => fate,
                Err(error) => Fate::InDoubt(error),
            },
            fate => fate,
        }
    }

    /// Commits, and again while other writers get in the way.
    async fn retry(&mut self, has_clashed: &mut bool) -> Fate {
        let (job, target) = (&self.job, &self.job.target);
        let mut delays = clash_delays();
        while !target.cancel.is_cancelled() {
            let mut fate = match job.check_unchanged().await {
                Ok(()) => self.load.commit(self.mark.as_ref()).await,
                Err(error) => Fate::Fenced(error),
            };
            // Another run of the load may be the cause, as it removes this one's staging once it has landed.
            if matches!(fate, Fate::Fenced(_)) && self.mark.is_some() && !target.cancel.is_cancelled() {
                fate = self.load.recorded().await.ok().flatten().map_or(fate, Fate::AlreadyLoaded);
            }
            *has_clashed |= matches!(fate, Fate::Clashed(_));
            match (fate, delays.next()) {
                (Fate::Clashed(error), Some(delay)) => {
                    tracing::info!(%error, "another writer got in the way; trying again");
                    target.cancel.run_until_cancelled(tokio::time::sleep(delay)).await;
                }
                (Fate::Clashed(error), None) => return Fate::Fenced(error),
                (Fate::AlreadyLoaded(recorded), _) if job.options.files.is_none() => {
                    let same = check_same_input(&target.id, self.mark.as_ref(), recorded);
                    return same.map_or_else(Fate::Fenced, |()| Fate::AlreadyLoaded(recorded));
                }
                (landed @ Fate::Landed(_), _) => {
                    job.warn_of_overtaken().await;
                    return landed;
                }
                (fate, _) => return fate,
            }
        }
        Fate::Fenced(cancelled())
    }

    /// Cleans up, and gives the warnings. A commit that was never tried never can land, because of `cause`.
    pub async fn finish(self, cause: &Error) -> Vec<String> {
        let Self { job, load, fate, before, .. } = self;
        let mut warnings = match before {
            Some(before) => Box::pin(before.finish(cause)).await,
            None => Vec::new(),
        };
        let fate = fate.unwrap_or_else(|| Fate::Fenced(cause.clone()));
        if !matches!(fate, Fate::InDoubt(_))
            && let Err(error) = load.finish(&fate).instrument(info_span!("clean_up")).await
        {
            job.target.warn(format!("clean-up is left for the next write or `maintain`: {error}"));
        }
        warnings.append(&mut job.target.journal().warnings);
        warnings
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
