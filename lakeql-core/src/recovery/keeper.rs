//! What recovery asks of a strategy that keeps scratch folders and markers in storage.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Inquiry, Intent, IsDead, Leftover, Leftovers, Verdict};
use crate::adapter::{StorageKey, StorageOps};
use crate::driver::Target;
use crate::model::scratch::Run;
use crate::{Result, TableId};

#[async_trait]
pub(crate) trait Keeper: Send + Sync {
    fn storage(&self) -> &Arc<dyn StorageOps>;

    /// The folder that holds a table's scratch folders and markers.
    fn folder(&self, table: &TableId) -> Result<StorageKey>;

    /// Settles a commit by a proof of the strategy's own.
    async fn settle(&self, inquiry: &Inquiry<'_>, proof: &serde_json::Value) -> Result<Verdict>;

    /// Brings the markers up to date after a commit that landed, or may have.
    async fn close(&self, target: &Target, intent: &Intent, run: &Run, landed: bool) -> Result<()>;

    /// Whether dead runs left something that only the holder of the claim may remove.
    fn has_unpublished(&self, left: &Leftovers, is_dead: &IsDead<'_>) -> bool;

    /// What dead runs made for the table and never gave to it.
    async fn take_unpublished(
        &self,
        target: &Target,
        left: &mut Leftovers,
        is_dead: &IsDead<'_>,
    ) -> Result<Vec<Leftover>>;

    /// What the table has not read for `retain`, or else for the strategy's own period.
    async fn take_superseded(
        &self,
        target: &Target,
        left: &mut Leftovers,
        retain: Option<Duration>,
    ) -> Result<Vec<Leftover>>;
}
