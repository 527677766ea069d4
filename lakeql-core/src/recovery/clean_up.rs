//! Clean up: this write's staging, what dead writers left, and what has been superseded.
//!
//! Only scratch names of the table at hand are ever removed.

use super::{Held, IsDead, Leftover, Leftovers, Recovery};
use crate::driver::Fate;
use crate::model::scratch::{Role, Run};
use crate::{Chore, Error, Maintenance, Result, TableInfo};

impl Recovery {
    /// Removes this run's staging tables, and what dead runs left.
    pub async fn finish(&self, fate: &Fate) -> Result<()> {
        let target = &self.target;
        let mut left = self.leftovers().await?;
        self.remove(self.take_unused(&mut left, &|run| *run == target.run).await?, false).await?;
        if target.cancel.is_cancelled() {
            return Ok(());
        }
        // Once a load is in, no other run of it can commit, nor one of a batch of files before it.
        let is_overtaken = |run: &Run| target.is_twin(run) || run.is_earlier_batch(&target.run);
        let is_dead = |run: &Run| (fate.is_loaded() && is_overtaken(run)) || target.is_abandoned(run);
        self.clear(left, &is_dead, Maintenance::default()).await
    }

    /// Settles every open commit, as the history that proves it is about to expire, and removes what dead runs left.
    pub async fn sweep(&self, options: Maintenance) -> Result<()> {
        let mut left = self.leftovers().await?;
        if left.has_open_commit() && options.dry_run {
            self.target.did(Chore::TakeOver);
        } else if left.has_open_commit() {
            Held::take(self).await?.release().await;
            left = self.leftovers().await?;
        }
        self.clear(left, &|run| self.target.is_abandoned(run), options).await?;
        if options.dry_run { Ok(()) } else { self.pin_anchors().await }
    }

    /// Drops the table, its ledger and what dead runs left.
    pub async fn drop_table(&self) -> Result<()> {
        let held = self.claim_to_drop().await?;
        let dropped = async {
            if let Some(files) = self.drop_name(held.as_ref()).await?.and_then(|table| table.external) {
                self.target.did(Chore::Keep(files.location, "no `storage` is set".into()));
            }
            self.forget().await.map(drop)
        };
        let dropped = dropped.await;
        Held::release_any(held).await;
        dropped
    }

    /// The claim, if a drop needs it. Fails if there is nothing to drop.
    pub(crate) async fn claim_to_drop(&self) -> Result<Option<Held>> {
        let (target, left) = (&self.target, self.leftovers().await?);
        if left.iter().next().is_none() && target.describe().await?.is_none() {
            return Err(Error::missing_table(&target.id));
        }
        if target.writer.swaps() || left.has_open_commit() { Held::take(self).await.map(Some) } else { Ok(None) }
    }

    /// Drops whatever has the public name, and returns it.
    pub(crate) async fn drop_name(&self, held: Option<&Held>) -> Result<Option<TableInfo>> {
        let target = &self.target;
        held.map_or(Ok(()), |held| held.doubts.check(target, false))?;
        let table = target.describe().await?;
        if let Some(table) = &table {
            target.writer.tables.drop_table(table.kind, &table.id).await?;
            target.did(Chore::Drop(target.id.clone()));
        }
        Ok(table)
    }

    /// Removes a dropped table's ledger and what dead runs left. Returns the rest.
    pub(crate) async fn forget(&self) -> Result<Leftovers> {
        let mut left = self.leftovers().await?;
        let mut unused = self.take_unused(&mut left, &|run| self.target.is_abandoned(run)).await?;
        unused.extend(left.take(|scratch| matches!(scratch.role, Role::LEDGER | Role::FILES)));
        self.remove(unused, false).await.map(|()| left)
    }

    /// Removes the staging of dead runs. The caller holds the claim.
    pub(super) async fn discard(&self, is_dead: &IsDead<'_>) -> Result<()> {
        self.remove(self.take_unused(&mut self.leftovers().await?, is_dead).await?, false).await
    }

    async fn clear(&self, mut left: Leftovers, is_dead: &IsDead<'_>, options: Maintenance) -> Result<()> {
        let has_unpublished = self.keeper.as_ref().is_some_and(|keeper| keeper.has_unpublished(&left, is_dead));
        let mut unused = Vec::new();
        if (has_unpublished || left.has_dead_commit(&self.target, is_dead)) && !options.dry_run {
            let held = Held::take(self).await?;
            let discarded = self.discard(is_dead).await;
            held.release().await;
            discarded?;
        } else {
            unused = self.take_unused(&mut left, is_dead).await?;
        }
        if let Some(keeper) = &self.keeper {
            unused.extend(keeper.take_superseded(&self.target, &mut left, options.retain).await?);
        }
        self.remove(unused, options.dry_run).await
    }

    async fn take_unused(&self, left: &mut Leftovers, is_dead: &IsDead<'_>) -> Result<Vec<Leftover>> {
        let mut unused = left.take_staging(is_dead);
        if let Some(keeper) = &self.keeper {
            unused.extend(keeper.take_unpublished(&self.target, left, is_dead).await?);
        }
        Ok(unused)
    }
}
