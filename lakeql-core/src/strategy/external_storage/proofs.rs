//! What shows that one of this strategy's commits landed, and what recovery asks of the strategy.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Store;
use super::copies::Copies;
use super::generations::{self, PENDING};
use crate::adapter::{StorageKey, StorageOps};
use crate::driver::Target;
use crate::model::scratch::Run;
use crate::recovery::{Inquiry, Intent, IsDead, Keeper, Leftover, Leftovers, Proof, Recovery, Verdict};
use crate::{Error, Result, TableId, TableKind};

/// A proof as an intent stores it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Trace {
    /// The public name reads the run's generation.
    Generation,
    /// This object exists.
    Object(StorageKey),
    /// All staged files are still there, so that copying them can be finished.
    Files(Copies),
}

impl Trace {
    pub fn read(proof: &serde_json::Value) -> Result<Self> {
        Self::deserialize(proof)
            .map_err(|error| Error::unsupported(format!("this lakeql cannot read an intent's proof: {error}")))
    }
}

impl From<Trace> for Proof {
    fn from(trace: Trace) -> Self {
        Self::Kept(serde_json::json!(trace))
    }
}

impl Store {
    pub fn recovery(&self, target: &Target) -> Recovery {
        Recovery::with_keeper(target, Arc::new(self.clone()))
    }

    async fn settle_generation(&self, inquiry: &Inquiry<'_>) -> Result<Verdict> {
        let (target, verdict) = (&inquiry.recovery.target, inquiry.settle_publication().await?);
        // A table that was created under its public name gets its partitions afterwards.
        if matches!(verdict, Verdict::Landed)
            && inquiry.intent.naming.ticket.is_none()
            && let Some(table) = target.describe().await?
            && table.kind == TableKind::Table
            && !table.definition.partitioning.is_empty()
        {
            self.tables.register_partitions(&table.id).await?;
        }
        Ok(verdict)
    }

    async fn settle_object(&self, inquiry: &Inquiry<'_>, key: &StorageKey) -> Result<Verdict> {
        // Looked at first: an object that arrives after its folder was superseded adds no row to the table.
        let is_read = self.is_read(&inquiry.recovery.target, &key.parent()).await?;
        Ok(match self.storage.list(&key.parent()).await?.iter().any(|object| object.key == *key) {
            true => Verdict::Landed,
            false if is_read && !inquiry.is_stale => Verdict::unanswered("its upload"),
            false => Verdict::Fenced,
        })
    }
}

#[async_trait]
impl Keeper for Store {
    fn storage(&self) -> &Arc<dyn StorageOps> {
        &self.storage
    }

    fn folder(&self, table: &TableId) -> Result<StorageKey> {
        self.tables.folder(table)
    }

    async fn settle(&self, inquiry: &Inquiry<'_>, proof: &serde_json::Value) -> Result<Verdict> {
        match Trace::read(proof)? {
            Trace::Generation => self.settle_generation(inquiry).await,
            _ if inquiry.is_recorded => Ok(Verdict::Landed),
            Trace::Object(key) => self.settle_object(inquiry, &key).await,
            Trace::Files(copies) => copies.settle(self, inquiry).await,
        }
    }

    /// A generation without a marker is never deleted, which is right for one that may have another name by now.
    async fn close(&self, target: &Target, intent: &Intent, run: &Run, landed: bool) -> Result<()> {
        match &intent.proof {
            Proof::Renamed => {}
            Proof::Kept(proof) if matches!(Trace::read(proof)?, Trace::Generation) => {}
            _ => return Ok(()),
        }
        self.storage.delete(&[self.key(target, PENDING, run)?]).await?;
        match intent.naming.supersedes.as_ref().filter(|_| landed) {
            Some(superseded) => self.retire(target, superseded).await,
            None => Ok(()),
        }
    }

    fn has_unpublished(&self, left: &Leftovers, is_dead: &IsDead<'_>) -> bool {
        left.runs_with(PENDING).iter().any(is_dead)
    }

    async fn take_unpublished(
        &self,
        target: &Target,
        left: &mut Leftovers,
        is_dead: &IsDead<'_>,
    ) -> Result<Vec<Leftover>> {
        let current = if self.has_unpublished(left, is_dead) { target.current_maker().await? } else { None };
        Ok(generations::take_unpublished(left, is_dead, current.as_ref()))
    }

    async fn take_superseded(
        &self,
        target: &Target,
        left: &mut Leftovers,
        retain: Option<Duration>,
    ) -> Result<Vec<Leftover>> {
        let mut retired = generations::retired(left, target.now(), retain.unwrap_or(self.grace_period));
        // Someone may have pointed the table back at one.
        if !retired.is_empty()
            && let Some(current) = target.current_maker().await?
        {
            retired.remove(&current);
        }
        Ok(generations::take(left, &retired))
    }
}
