//! What a strategy is built from, so that the checks see and disturb each of its calls.

use std::sync::Arc;

use lakeql_core::strategy::Settings;
use lakeql_core::{DataSource, Publish, Result, StorageOps, TableManager};

use crate::watch::{OWN_COMMIT, Watch};
use crate::watched::Watched;

/// The parts and settings of one writer, for [`Kit::strategy`](crate::Kit::strategy).
///
/// The checks fail, delay and count the calls that pass through it, so all of a strategy's calls must.
/// A call's `name` is the bare name of the table or file that it is about, or empty.
#[derive(Clone)]
#[non_exhaustive]
pub struct Rig {
    /// The kit's source, watched.
    pub source: Arc<dyn DataSource>,
    /// The lease, the clock and the staging catalog.
    pub settings: Settings,
    /// Whether to send as few as two rows at a time, so that a handful takes the way that many would.
    pub small_batches: bool,
    /// Whether what is superseded is to go at once, with no grace period.
    pub impatient: bool,
    pub(crate) publish: Option<Publish>,
    pub(crate) watch: Arc<Watch>,
}

impl Rig {
    /// Watches a storage. What is written through it counts as left over unless the write needs it.
    pub fn storage(&self, storage: Arc<dyn StorageOps>) -> Arc<dyn StorageOps> {
        Watched::new(storage, &self.watch)
    }

    /// Watches a table manager.
    pub fn tables(&self, tables: Arc<dyn TableManager>) -> Arc<dyn TableManager> {
        self.watch.log().manager = Some(tables.clone());
        Watched::new(tables, &self.watch)
    }

    /// Watches a call of the strategy's own client that changes nothing.
    pub async fn look<T>(&self, action: &'static str, name: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.watch.look(action, name, call).await
    }

    /// Watches one that changes something. It may be run long after its caller was told that it failed.
    pub async fn change<T: 'static>(
        &self,
        action: &'static str,
        name: &str,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.watch.change(action, name, call).await
    }

    /// Watches a change that creates a table or changes its rows. A rerun must be able to tell whether it landed.
    pub async fn commit<T: 'static>(
        &self,
        name: &str,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.change(OWN_COMMIT, name, call).await
    }
}
