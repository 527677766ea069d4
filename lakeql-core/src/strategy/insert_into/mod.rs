//! Batched INSERTs into a staging table, and a commit by the engine: one statement, or a rename swap.

mod insert_from;
mod staging;
pub(super) mod swap;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::insert_from::{InsertFrom, Staging};
pub use self::staging::StagingTable;
use crate::adapter::DataSource;
use crate::driver::{Job, Load, Settings, Strategy, Target, Task, Terms};
use crate::recovery::Recovery;
use crate::{Error, LoadStrategy, Maintenance, Result, TableKind};

/// Sends the rows in statements to a staging table, and commits from there. It needs no object storage.
#[derive(Clone)]
pub struct InsertInto {
    source: Arc<dyn DataSource>,
    settings: Settings,
    batch_size: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
}

impl InsertInto {
    /// A strategy that writes to `source`.
    pub fn new(source: Arc<dyn DataSource>) -> Self {
        Self { source, settings: Settings::default(), batch_size: None, concurrency: None }
    }

    /// The most rows in one statement. Unset, a statement carries as many as fit.
    #[must_use]
    pub fn batch_size(self, rows: NonZeroUsize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// The most statements in flight; four by default. The catalog's own limit applies if it is lower.
    #[must_use]
    pub fn concurrency(self, statements: NonZeroUsize) -> Self {
        Self { concurrency: Some(statements), ..self }
    }

    super::settings!();
}

#[async_trait]
impl Strategy for InsertInto {
    const NAME: &'static str = "insert";
    type Findings = ();

    fn source(&self) -> &Arc<dyn DataSource> {
        &self.source
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    async fn look(&self, task: &Task) -> Result<(Terms, ())> {
        let terms = Recovery::new(&task.target).look(task).await?;
        let is_swap = task.target.writer.swaps() && task.load == LoadStrategy::FullLoad;
        let why = match terms.existing.as_ref().filter(|table| table.external.is_some()) {
            Some(view) if view.kind == TableKind::View => "a view over files that lakeql uploaded",
            Some(_) if is_swap => "an external table, and a swap would make it managed",
            _ => return Ok((InsertFrom::terms(task, terms), ())),
        };
        Err(Error::unsupported(format!("{} is {why}", task.target.id))
            .advise("Write to it with the `storage` strategy"))
    }

    async fn begin(&self, job: Arc<Job>, (): ()) -> Result<Box<dyn Load>> {
        let staging = StagingTable::new(&job).await?.limited(self.batch_size, self.concurrency);
        Ok(Box::new(InsertFrom::new(job, Box::new(staging))))
    }

    async fn sweep(&self, target: &Target, options: Maintenance) -> Result<()> {
        Recovery::new(target).sweep(options).await
    }

    async fn remove(&self, target: &Target) -> Result<()> {
        Recovery::new(target).drop_table().await
    }
}
