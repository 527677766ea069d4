//! The driver: all of a write that does not differ between strategies. `run.rs` has one from top to bottom.

mod destination;
mod explain;
mod fate;
mod job;
mod new_files;
mod pages;
mod part;
mod refit;
mod refusals;
mod rewrite;
mod run;
mod settings;
mod strategy;
mod target;
#[cfg(test)]
mod tests;
mod verify;

use async_trait::async_trait;

pub use self::explain::Steps;
pub use self::fate::{Fate, Landing};
pub(crate) use self::fate::{clash_delays, is_clash, unchanged};
pub use self::job::Job;
pub use self::settings::Settings;
pub use self::strategy::{Load, Staged, Strategy, Task, Terms};
pub(crate) use self::target::STALE_AFTER;
pub use self::target::Target;
pub(crate) use self::verify::check_count;
use crate::{Chore, Maintenance, Plan, Receipt, Result, TableId, WriteOptions, WriteRequest};

/// Gets rows into tables. Every [`Strategy`] is one.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait WriteStrategy: Send + Sync {
    /// Says what [`write`](Self::write) would do, changing nothing.
    async fn plan(&self, request: WriteRequest) -> Result<Plan>;

    /// Completes the write, or returns an error whose outcome says what became of the table.
    async fn write(&self, request: WriteRequest) -> Result<Receipt>;

    /// Finishes or undoes what dead writers left of a table, and removes what is superseded.
    async fn recover(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>>;

    /// Drops a table with everything that lakeql keeps for it.
    async fn drop_table(&self, table: &TableId) -> Result<Vec<Chore>>;
}

#[async_trait]
impl<S: Strategy> WriteStrategy for S {
    async fn plan(&self, request: WriteRequest) -> Result<Plan> {
        explain::plan(self, request).await
    }

    async fn write(&self, request: WriteRequest) -> Result<Receipt> {
        run::write(self.clone(), request).await
    }

    async fn recover(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
        let target = Target::open(self, table.clone(), &WriteOptions::default()).await?;
        self.sweep(&target, options).await.map(|()| std::mem::take(&mut target.journal().chores))
    }

    async fn drop_table(&self, table: &TableId) -> Result<Vec<Chore>> {
        let target = Target::open(self, table.clone(), &WriteOptions::default()).await?;
        self.remove(&target).await.map(|()| std::mem::take(&mut target.journal().chores))
    }
}
