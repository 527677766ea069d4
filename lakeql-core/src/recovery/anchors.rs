//! The ledger beside a table's history.

use super::notes::survey;
use super::{Found, Held, Ledger, Recovery};
use crate::adapter::DataSource;
use crate::model::scratch::Names;
use crate::{Result, TableId, Version};

/// The versions with the ids of their loads, where the commits themselves do not have them.
pub(crate) async fn with_load_ids(source: &dyn DataSource, table: &TableId, all: Vec<Version>) -> Result<Vec<Version>> {
    let writer = source.writer(&table.schema).await?;
    let Some(ids) = writer.load_ids.as_ref().filter(|ids| !ids.are_in_commits()) else { return Ok(all) };
    let mut ledger = Ledger::of(&*writer.tables, &survey(source, &Names::of(table), &table.schema).await?).await?;
    ids.label(table, all, &Vec::from_iter(ledger.anchors().filter_map(|(anchor, id)| Some((anchor.clone(), id?)))))
        .await
}

impl Recovery {
    /// Writes down which loads are undone, while the history still shows it.
    pub(super) async fn pin_anchors(&self) -> Result<()> {
        let target = &self.target;
        if target.writer.restores.is_none()
            || target.writer.commits_record_load_ids()
            || self.pinned(&target.survey().await?).await?.is_none()
        {
            return Ok(());
        }
        let held = Held::take(self).await?;
        let saved = match self.pinned(&held.found).await {
            Ok(Some(mut ledger)) => ledger.save(target).await,
            unchanged => unchanged.map(drop),
        };
        held.release().await;
        saved
    }

    /// The ledger with its new anchors, if there are any.
    async fn pinned(&self, found: &[Found]) -> Result<Option<Ledger>> {
        let mut ledger = Ledger::read(&self.target, found).await?;
        let old = Vec::from_iter(ledger.anchors().map(|(anchor, _)| anchor.clone()));
        let Some(ids) = self.target.writer.load_ids.as_ref().filter(|_| !old.is_empty()) else { return Ok(None) };
        let new = ids.pin(&self.target.id, old.clone()).await?;
        ledger.anchors().zip(&new).for_each(|((anchor, _), new)| anchor.clone_from(new));
        Ok((new != old).then_some(ledger))
    }
}
