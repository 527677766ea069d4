//! Adding files to the generation that a table reads.

use super::super::copies::Copies;
use super::super::store::storage_doubt;
use super::{Publication, Trace};
use crate::adapter::{Effect, StorageKey};
use crate::recovery::{Intent, Naming};
use crate::{Error, Guarantee, Result, TableInfo};

impl Publication {
    /// Finishes the upload into `folder`. A full load that commits after this look comes after the append.
    pub(super) async fn append_object(&mut self, folder: &StorageKey, table: &TableInfo) -> Result<Effect> {
        let (target, upload) = (&self.job.target, self.upload.get_mut());
        let Some(key) = self.files.first().map(|file| file.key.clone()) else { return Ok(Effect::default()) };
        let finish = async {
            let upload = upload.take().ok_or_else(|| Error::storage(format!("the upload of {key} has failed")))?;
            upload.finish().await.map_err(storage_doubt).map(|()| Effect::default())
        };
        if self.store.live_folder(target, table).await? == *folder {
            let intent = self.guard.intent(Trace::Object(key.clone()).into(), Naming::default());
            return self.guard.run(intent, finish).await;
        }
        if !target.run.wrote(key.name()) {
            // It has an earlier run's name, so finishing it would pass for that run's commit.
            let error = Error::storage(format!("a full load replaced {} during this write", target.id));
            return Err(error.advise("Write again").with_retryable(true));
        }
        // A full load has superseded the folder, so the object is only staging now.
        finish.await?;
        let effect = self.append_files(table).await?;
        if self.guard.is_settled()
            && let Err(error) = self.store.storage.delete(&[key]).await
        {
            tracing::warn!(%error, "a staged file is left in a superseded folder");
        }
        Ok(effect)
    }

    /// Copies the staged files into the table's folder. Readers see them arrive one by one.
    pub(super) async fn append_files(&mut self, table: &TableInfo) -> Result<Effect> {
        let ((), to) = futures::try_join!(self.check_files(), self.store.live_folder(&self.job.target, table))?;
        if self.files.len() > 1 {
            self.guard.guarantee = Guarantee::Incremental;
        }
        let partitioned = table.external.as_ref().filter(|_| !table.definition.partitioning.is_empty());
        let register = partitioned.map(|files| files.table.clone());
        let copies = Copies { from: self.folder()?, to, count: self.files.len(), register };
        let (store, keys) = (&self.store, self.files.iter().map(|file| file.key.clone()).collect());
        let intent =
            Intent { is_piecemeal: true, ..self.guard.intent(Trace::Files(copies.clone()).into(), Naming::default()) };
        self.guard.run(intent, async { copies.run(store, keys).await.map(|()| Effect::default()) }).await
    }
}
