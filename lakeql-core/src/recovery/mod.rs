//! Claims, intents and the ledger of load ids, for strategies whose engine cannot order or record commits.

mod anchors;
mod claim;
mod clean_up;
mod doubt;
mod guard;
mod held;
mod inquiry;
mod intent;
mod keeper;
mod ledger;
mod leftovers;
mod notes;
mod swap;

use std::sync::Arc;

pub(crate) use self::anchors::with_load_ids;
pub(crate) use self::doubt::Doubts;
pub(crate) use self::guard::{Guard, Setback};
pub(crate) use self::held::Held;
pub(crate) use self::inquiry::{Inquiry, Verdict};
pub(crate) use self::intent::{Intent, Naming, Proof};
pub(crate) use self::keeper::Keeper;
use self::ledger::Ledger;
pub(crate) use self::leftovers::{IsDead, Leftover, Leftovers};
pub(crate) use self::notes::Found;
use crate::adapter::StorageKey;
use crate::driver::{Target, Task, Terms};
use crate::model::scratch::Role;
use crate::{Error, ErrorKind, LoadId, Result};

/// What writers keep for one table in its catalog: staging tables, claims, intents and the ledger.
/// A strategy that makes none of them uses it to honour those of others.
#[derive(Clone)]
pub struct Recovery {
    pub(crate) target: Target,
    keeper: Option<Arc<dyn Keeper>>,
}

impl Recovery {
    /// For this table.
    pub fn new(target: &Target) -> Self {
        Self { target: target.clone(), keeper: None }
    }

    pub(crate) fn with_keeper(target: &Target, keeper: Arc<dyn Keeper>) -> Self {
        Self { target: target.clone(), keeper: Some(keeper) }
    }

    /// The table, and what it has for the task's load id. What dead writers left is settled first where it could
    /// mislead: a table in the middle of a swap is not missing, and an open commit of this load is not "not loaded".
    pub async fn look(&self, task: &Task) -> Result<Terms> {
        let (terms, doubts) = self.look_and_doubt(task).await?;
        let open = doubts.kept(&self.target).next().filter(|_| terms.recorded.is_none());
        open.map_or(Ok(terms), |(doubt, _)| Err(doubt.refusal(&self.target)))
    }

    /// The same, leaving it to the caller to judge the commits of this load that only its keeper understands.
    pub(crate) async fn look_and_doubt(&self, task: &Task) -> Result<(Terms, Doubts)> {
        let (target, mut doubts) = (&self.target, Doubts::default());
        let id = task.options.load_id.as_ref();
        let mut table = target.until_cancelled(target.describe()).await?;
        if task.dry_run || target.writer.commits_record_load_ids() || (id.is_none() && table.is_some()) {
            let recorded = self.recorded(id.filter(|_| table.is_some())).await?;
            return Ok((Terms::new(table, recorded), doubts));
        }
        let mut found = target.until_cancelled(target.survey()).await?;
        let misleads = |found: &Found| match found.scratch.role {
            Role::OLD | Role::LEDGER => table.is_none(),
            Role::CLAIM | Role::INTENT => {
                found.scratch.run.is_same_load(&target.run) || (table.is_none() && target.writer.swaps())
            }
            _ => false,
        };
        if found.iter().any(misleads) {
            let mut held = Held::take(self).await?;
            (found, doubts) = (std::mem::take(&mut held.found), std::mem::take(&mut held.doubts));
            let described = target.describe().await;
            held.release().await;
            table = described?;
        }
        let recorded = match id.filter(|_| table.is_some()) {
            Some(id) => Ledger::look_up(target, &found, id).await?.1,
            None => None,
        };
        if recorded.is_none() {
            doubts.check(target, false)?;
        }
        Ok((Terms::new(table, recorded), doubts))
    }

    /// The fingerprint that the table has for a load id, if its commit is proven.
    pub async fn recorded(&self, id: Option<&LoadId>) -> Result<Option<i64>> {
        let target = &self.target;
        match id {
            None => Ok(None),
            Some(id) if target.writer.commits_record_load_ids() => target.writer.recorded_load(&target.id, id).await,
            Some(id) => Ok(Ledger::look_up(target, &target.survey().await?, id).await?.1),
        }
    }

    fn storage_url(&self) -> Option<String> {
        self.keeper.as_ref().map(|keeper| keeper.storage().url(&StorageKey::default()))
    }

    /// Fails unless this writer has the storage that a commit wrote to.
    fn keeper_of(&self, intent: &Intent) -> Result<&dyn Keeper> {
        match (&self.keeper, &intent.storage) {
            (Some(keeper), url) if url.is_none() || *url == self.storage_url() => Ok(keeper.as_ref()),
            (_, Some(url)) => Err(Error::config(format!("only a writer whose `storage` is {url} can settle it"))),
            (_, None) => Err(Error::config("only the storage strategy can settle it")),
        }
    }
}

/// Whether the catalog will not do this, however often it is asked.
pub(crate) fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Auth | ErrorKind::Unsupported)
}
