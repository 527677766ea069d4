//! Commits to external tables, whose rows are whatever files their folder holds.

use super::Committer;
use super::guard::Guard;
use crate::pipeline::route::{append_folder, is_view};
use crate::pipeline::{Target, is_refusal, storage_doubt};
use crate::recovery::{Copies, Intent, Proof};
use crate::scratch::Role;
use crate::verify::check_files;
use crate::{
    Effect, Error, ExternalTable, Guarantee, Outcome, Publish, Result, Statement, StorageKey, TableInfo, TableKind,
};

impl Committer<'_> {
    /// Puts this run's generation under the public name.
    pub(super) async fn publish_generation(
        &mut self,
        guard: &mut Guard<'_>,
        publish: Publish,
        current: Option<&TableInfo>,
    ) -> Result<Effect> {
        let (job, target) = (self.job, &self.job.target);
        check_files(job, self.staged).await?;
        match publish {
            Publish::Table => match (self.swap(guard, TableKind::Table, current, None).await, job.external_table()?) {
                (Err(error), Some(table)) if current.is_none() && is_refusal(&error) && !self.aftermath.unsettled => {
                    self.create_in_place(guard, ExternalTable { id: target.id.clone(), ..table }).await
                }
                (swapped, _) => swapped,
            },
            Publish::View if current.is_none_or(is_view) => {
                let flip = target.submit(job.publish_view(&target.id, current.is_some())).await?;
                let intent = Intent { naming: job.naming(current, flip.ticket_id()), ..self.intent(Proof::Generation) };
                self.guarded(guard, intent, flip.start()).await
            }
            Publish::View => {
                let next = target.scratch(Role::Next, 0);
                target.execute(Statement::Drop { kind: TableKind::View, table: next.clone() }).await?;
                target.execute(job.publish_view(&next, false)).await?;
                self.swap(guard, TableKind::View, current, None).await
            }
        }
    }

    /// A catalog that refuses renames can still get a new table, though its partitions then arrive after it.
    async fn create_in_place(&mut self, guard: &mut Guard<'_>, table: ExternalTable) -> Result<Effect> {
        let tables = &self.job.target.store()?.tables;
        let has_partitions = !table.definition.partitioning.is_empty() && !self.staged.files().is_empty();
        if has_partitions {
            self.guarantee = Guarantee::Incremental;
        }
        let create = async {
            tables.create(&table).await?;
            if has_partitions {
                tables.register_partitions(&table.id).await.map_err(|error| error.with_outcome(Outcome::Unknown))?;
            }
            Ok(Effect::default())
        };
        let intent = Intent { naming: self.job.naming(None, None), ..self.intent(Proof::Generation) };
        self.guarded(guard, intent, create).await
    }

    /// Finishes the upload into `folder`. A full load that commits after this look comes after the append.
    pub(super) async fn append_object(
        &mut self,
        guard: &mut Guard<'_>,
        folder: &StorageKey,
        table: &TableInfo,
    ) -> Result<Effect> {
        let (target, staged) = (&self.job.target, self.staged);
        let Some(file) = staged.files().first() else { return Ok(Effect::default()) };
        let finish = async {
            let upload = staged.upload.lock().await.take();
            let upload = upload.ok_or_else(|| Error::storage(format!("the upload of {} has failed", file.key)))?;
            upload.finish().await.map_err(storage_doubt)?;
            Ok(Effect::default())
        };
        if live_folder(target, table).await? == *folder {
            return self.guarded(guard, self.intent(Proof::Object(file.key.clone())), finish).await;
        }
        if !target.run.wrote(&file.key) {
            // It has an earlier run's name, so finishing it would pass for that run's commit.
            return Err(Error::storage(format!("a full load replaced {} during this write", target.id))
                .advise("Write again")
                .with_retryable(true));
        }
        // A full load has superseded the folder, so the object is only staging now.
        finish.await?;
        let effect = self.append_files(guard, table).await?;
        if !self.aftermath.unsettled
            && let Err(error) = target.store()?.storage.delete(std::slice::from_ref(&file.key)).await
        {
            tracing::warn!(%error, "a staged file is left in a superseded folder");
        }
        Ok(effect)
    }

    /// Copies the staged files into the table's folder. Readers see them arrive one by one.
    pub(super) async fn append_files(&mut self, guard: &mut Guard<'_>, table: &TableInfo) -> Result<Effect> {
        let (job, target, files) = (self.job, &self.job.target, self.staged.files());
        let ((), to) = futures::try_join!(check_files(job, self.staged), live_folder(target, table))?;
        if files.len() > 1 {
            self.guarantee = Guarantee::Incremental;
        }
        let partitioned = table.external.as_ref().filter(|_| !table.definition.partitioning.is_empty());
        let register = partitioned.map(|files| files.table.clone());
        let copies = Copies { from: crate::stage::folder(job)?, to, count: files.len(), register };
        let keys = files.iter().map(|file| file.key.clone()).collect();
        let copy = async { copies.run(target, keys).await.map(|()| Effect::default()) };
        self.guarded(guard, self.intent(Proof::Files(copies.clone())), copy).await
    }
}

/// The folder to append to. A catalog that caches can name one that is superseded, and will be deleted.
pub(super) async fn live_folder(target: &Target, table: &TableInfo) -> Result<StorageKey> {
    let (folder, storage) = (append_folder(target, table)?, &target.store()?.storage);
    let Some(run) = target.generation(table) else { return Ok(folder) };
    let marker = target.retired_marker(&run)?;
    if storage.list_level(&target.folder()?).await?.objects.iter().all(|object| object.key != marker) {
        return Ok(folder);
    }
    Err(Error::conflict(format!("the catalog says that {} reads files which a full load has superseded", target.id))
        .advise(format_args!(
            "Write again once its cache has expired, or if the table was pointed back at them on purpose, delete {}",
            storage.url(&marker)
        )))
}
