//! Commits that look at keys or numbers: keyed loads, and new rows that are picked or numbered.
//!
//! `matching` decides each row's fate from a few bytes of it. `output` then streams the changed files and the staged
//! rows into new files. So memory grows with neither side, and time only with their sum.

mod bounds;
mod buckets;
mod digest;
mod footer;
mod matching;
mod output;
mod scan;
mod sieve;

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use futures::{SinkExt, StreamExt, TryStreamExt};
use lakeql_core::adapter::{Change, Commit, Effect, KeySync, WhenMatched};
use lakeql_core::{Column, Error, Ident, Result};

use self::buckets::Buckets;
use self::matching::Fates;
use self::output::Builder;
use self::scan::Scan;
use super::{Target, Written, keys, staging};
use crate::log::Removal;

pub(super) struct Keyed<'a> {
    target: &'a Target,
    commit: &'a Commit,
    /// The table's files, if they are looked at.
    scan: Option<Arc<Scan>>,
    keys: &'a [Ident],
    matched: &'a WhenMatched,
    inserts: bool,
}

impl<'a> Keyed<'a> {
    pub async fn open(target: &'a Target, commit: &'a Commit) -> Result<Self> {
        let (keys, matched, inserts) = match &commit.change {
            Change::Merge { keys, matched, insert } => (&keys[..], matched, *insert),
            _ => (commit.rows.pick.as_ref().map_or(&[][..], |pick| &pick.keys), &WhenMatched::Keep, true),
        };
        let mut load = Self { target, commit, scan: None, keys, matched, inserts };
        if let Some(name) =
            keys.iter().chain(load.version()).find(|name| commit.rows.columns.iter().all(|it| it.name != **name))
        {
            return Err(Error::schema(format!("the input has no column {name}")));
        }
        if let Some(table) = target.table.as_ref().filter(|_| load.is_merge() || commit.auto_increment.is_some()) {
            if matches!(matched, WhenMatched::Update { .. } | WhenMatched::Delete) {
                table.check_rewritable()?;
            }
            load.scan = Some(Scan::open(table).await?);
        }
        Ok(load)
    }

    /// Matches the rows to the table's, and commits what changes.
    pub async fn merge(&self) -> Result<Effect> {
        let scan = self.scan.as_ref().ok_or_else(|| Error::missing_table(&self.target.log.id))?;
        let builder = self.until_cancelled(Builder::new(self)).await?;
        let fates = self.until_cancelled(self.decide(builder.keeps_old_values())).await?;
        if let Some(position) = fates.clash {
            return Err(self.clash(position).await?);
        }
        let (effect, touched) =
            (fates.effect(self.keeps_versions()), fates.hits.keys().map(|at| scan.files[*at].clone()).collect());
        if effect.rows > Some(0) || self.target.has_more_than_rows() {
            self.target.commit("MERGE", self.write(Some(fates), builder).await?, Removal::Rewritten(touched)).await?;
        }
        Ok(effect)
    }

    /// Writes the rows of a commit that matches none to the table's.
    pub async fn write_new(&self) -> Result<Written> {
        let builder = self.until_cancelled(Builder::new(self)).await?;
        let fates = if self.keys.is_empty() { None } else { Some(self.until_cancelled(self.decide(false)).await?) };
        self.write(fates, builder).await
    }

    async fn write(&self, mut fates: Option<Fates>, mut builder: Builder) -> Result<Written> {
        let (mut output, rows) = futures::channel::mpsc::channel(1);
        let send = async move {
            let sent = self.until_cancelled(async {
                let carried = match &mut fates {
                    Some(fates) => self.send_old(fates, &builder, &mut output).await?,
                    None => Buckets::new(0),
                };
                self.send_new(fates.map(|mut fates| fates.given.finish()), carried, &mut builder, &mut output).await
            });
            // The writer removes its files, and gives the error. If it is gone, it has its own.
            if let Err(error) = sent.await {
                _ = output.send(Err(error)).await;
            }
        };
        let schema = Column::to_arrow_schema(&self.target.definition.columns);
        futures::join!(send, self.target.write_batches(schema, rows.boxed())).1
    }

    /// The error for the incoming row at this position, whose key the table has.
    async fn clash(&self, mut position: u64) -> Result<Error> {
        let (rows, columns) = (&self.commit.rows, keys::columns(self.keys, &self.commit.rows));
        let mut batches = staging::read(&self.target.lake, rows, &columns).await?;
        let mut parts = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            if position < batch.num_rows() as u64 {
                let key = keys::first_key(&batch.slice(position as usize, 1))?.into_iter().flatten().flatten();
                parts.extend(
                    columns
                        .iter()
                        .zip(key)
                        .map(|(column, value)| format!("{} = {}", column.name, value.escape_debug())),
                );
                break;
            }
            position -= batch.num_rows() as u64;
        }
        Ok(Error::constraint(format!("{} already has a row with the key {}", self.target.log.id, parts.join(", "))))
    }

    async fn until_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.commit
            .cancel
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(Error::cancelled("the write was cancelled")))
    }

    fn is_merge(&self) -> bool {
        matches!(self.commit.change, Change::Merge { .. })
    }

    fn sync(&self) -> Option<&KeySync> {
        self.commit.sync.as_ref()
    }

    fn keeps_versions(&self) -> bool {
        self.sync().is_some_and(|sync| sync.keeps_versions)
    }

    fn version(&self) -> Option<&'a Ident> {
        match self.matched {
            WhenMatched::Update { version } => version.as_ref(),
            _ => self.commit.rows.pick.as_ref()?.version.as_ref(),
        }
    }

    /// The columns that tell whether a row changes, unless each update does. A change feed's versions are never NULL,
    /// so a higher one is a change.
    fn compared(&self) -> Option<&[Ident]> {
        self.sync()
            .filter(|_| self.version().is_none() || self.commit.rows.deletion.is_none())
            .map(|sync| &sync.compared[..])
    }
}

fn only(rows: &RecordBatch, wanted: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(wanted, None))?)
}
