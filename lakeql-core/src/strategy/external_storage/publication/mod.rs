//! Loads of external tables, whose rows are whatever files their folder holds.

mod append;
mod naming;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::generations::PENDING;
use super::route::{Route, Way, is_view};
use super::{Publish, Store, Trace};
use crate::adapter::{
    Alteration, Batches, DataFile, Effect, ExternalTable, LoadMark, Origin, Statement, StorageKey, Upload, View,
};
use crate::driver::{Fate, Job, Load, Staged, Steps};
use crate::model::scratch::Role;
use crate::recovery::{Guard, Setback};
use crate::strategy::insert_into::swap;
use crate::{Column, Error, Result, TableDefinition, TableId, TableInfo, TableKind};

pub(super) struct Publication {
    job: Arc<Job>,
    store: Store,
    guard: Guard,
    way: Way,
    /// The object that an earlier run of this load may still write. Under the same name, both can land.
    late_object: Option<StorageKey>,
    files: Vec<DataFile>,
    /// The upload whose finish is the commit.
    upload: Mutex<Option<Box<dyn Upload>>>,
}

#[async_trait]
impl Load for Publication {
    async fn plan(&self, steps: &mut Steps<'_>) -> Result<()> {
        let (job, target, existing, table) = (&self.job, &self.job.target, self.job.existing(), self.generation()?);
        self.store.plan(&self.folder()?, table.as_ref(), steps).await?;
        steps.verify(table.map(|table| job.rows(Origin::External(table.id), None)).as_ref()).await?;
        self.guard.plan(steps);
        if !job.is_full_load() {
            steps.alter().await?;
        }
        let view = |id, replace| Statement::PublishView(self.view(id, replace));
        match self.way {
            Way::Generation(Publish::View) if existing.is_none_or(is_view) => {
                steps.send("point the view at the new files", view(&target.id, existing.is_some())).await?;
            }
            Way::Generation(Publish::View) => {
                steps.send("create a view of them", view(&target.scratch(Role::NEXT, 0), false)).await?;
                swap::plan(job, TableKind::View, steps).await?;
            }
            Way::Generation(Publish::Table) => swap::plan(job, TableKind::Table, steps).await?,
            Way::AppendObject(_) => steps.say("finish the upload, which shows all its rows at once"),
            Way::AppendFiles => steps.say("copy the files into the table's partitions, and register new ones"),
        }
        Ok(())
    }

    async fn check(&self) -> Result<()> {
        let flips = self.way == Way::Generation(Publish::View) && self.job.existing().is_some_and(is_view);
        if flips { Ok(()) } else { swap::check(&self.job).await }
    }

    async fn stage(&mut self, rows: Batches) -> Result<Staged> {
        let (job, target, store, folder) = (&self.job, &self.job.target, &self.store, self.folder()?);
        let (writer, schema) =
            (store.files(job, folder.clone()).without_statistics(), Column::to_arrow_schema(&job.staged_columns()));
        if let Way::AppendObject(_) = self.way {
            let own = folder.join(&format!("{}.{}", target.run.file_stem(), store.serializer.format().extension))?;
            let key = self.late_object.clone().filter(|key| key.parent() == folder).unwrap_or(own);
            if let Some((file, upload)) = writer.write_unfinished(key, schema, rows).await? {
                (self.files, self.upload) = (vec![file], Mutex::new(Some(upload)));
            }
            return Ok(Staged::in_files(&self.files));
        }
        let table = self.generation()?;
        if table.is_some() {
            store.touch(&store.key(target, PENDING, &target.run)?).await?;
        }
        self.files = writer.partition_columns(job.partition_columns()).write(schema, rows).await?;
        let staged = Staged::in_files(&self.files);
        let Some(table) = table else { return Ok(staged) };
        if self.files.is_empty() {
            // Engines refuse a folder that does not exist, and skip names that start with an underscore.
            store.touch(&folder.join("_keep")?).await?;
        }
        store.declare(target, &table).await?;
        if self.has_partitions(&table) {
            store.tables.register_partitions(&table.id).await?;
        }
        let rows = job.rows(Origin::External(table.id), staged.rows);
        Ok(staged.readable(rows))
    }

    async fn recorded(&self) -> Result<Option<i64>> {
        self.guard.recovery.recorded(self.job.options.load_id.as_ref()).await
    }

    async fn commit(&mut self, mark: Option<&LoadMark>) -> Fate {
        loop {
            let attempt = self.attempt(mark).await;
            match self.guard.close(attempt).await {
                Some(fate @ Fate::InDoubt(_)) => {
                    self.abort_upload().await;
                    return fate;
                }
                Some(fate) => return fate,
                None => {}
            }
        }
    }

    async fn finish(mut self: Box<Self>, fate: &Fate) -> Result<()> {
        self.abort_upload().await;
        self.guard.check_settled()?;
        self.guard.recovery.finish(fate).await
    }
}

impl Publication {
    pub fn new(job: Arc<Job>, store: Store, way: Way, late_object: Option<StorageKey>) -> Self {
        let mut guard = Guard::new(job.clone(), store.recovery(&job.target));
        guard.stands_alone =
            matches!(way, Way::AppendObject(_)) && job.alteration(job.existing()).is_ok_and(|it| it.is_empty());
        Self { job, store, guard, way, late_object, files: Vec::new(), upload: Mutex::default() }
    }

    /// The folder that the files are uploaded to.
    fn folder(&self) -> Result<StorageKey> {
        let target = &self.job.target;
        match &self.way {
            Way::AppendObject(folder) => Ok(folder.clone()),
            Way::Generation(_) => self.store.key(target, Role::DATA, &target.run),
            Way::AppendFiles => self.store.key(target, Role::STAGE, &target.run),
        }
    }

    /// The external table over this run's generation, if it makes one.
    fn generation(&self) -> Result<Option<ExternalTable>> {
        let Way::Generation(publish) = self.way else { return Ok(None) };
        let id = self.job.target.scratch(if publish == Publish::View { Role::DATA } else { Role::NEXT }, 0);
        let definition =
            TableDefinition { properties: self.job.options.table_properties.clone(), ..self.job.definition() };
        Ok(Some(ExternalTable {
            direct: publish == Publish::Table,
            ..self.store.external_table(id, definition, self.folder()?)
        }))
    }

    /// A view of this run's generation.
    fn view(&self, id: &TableId, replace: bool) -> View {
        let (table, definition) = (self.job.target.scratch(Role::DATA, 0), self.job.shape.definition.clone());
        View { id: id.clone(), table, definition, replace }
    }

    fn has_partitions(&self, table: &ExternalTable) -> bool {
        !table.definition.partitioning.is_empty() && !self.files.is_empty()
    }

    async fn abort_upload(&mut self) {
        if let Some(upload) = self.upload.get_mut().take()
            && let Err(error) = upload.abort().await
        {
            tracing::warn!(%error, "an unfinished upload could not be aborted");
        }
    }

    async fn attempt(&mut self, mark: Option<&LoadMark>) -> Result<Effect, Setback> {
        let mut current = self.guard.open(mark).await?;
        self.check_doubts(current.is_some())?;
        let job = self.job.clone();
        let alteration = self.alteration(current.as_ref()).map_err(Setback::Final)?;
        if let Some(table) = current.as_ref().filter(|_| !alteration.is_empty() && !job.is_full_load()) {
            self.alter(table, &alteration).await?;
            current = job.target.describe().await?;
            self.alteration(current.as_ref())
                .and_then(|_| job.check_altered(current.as_ref()))
                .map_err(Setback::Final)?;
        }
        Ok(match (self.way.clone(), &current) {
            (Way::AppendObject(folder), Some(table)) => self.append_object(&folder, table).await?,
            (_, Some(table)) if !job.is_full_load() => self.append_files(table).await?,
            (Way::Generation(publish), _) => self.publish(publish, current.as_ref()).await?,
            _ => return Err(Setback::Final(Error::missing_table(&job.target.id))),
        })
    }

    /// Fails unless what earlier runs of this load may still do would be harmless beside this commit.
    fn check_doubts(&self, exists: bool) -> Result<(), Setback> {
        let target = &self.job.target;
        for (doubt, proof) in self.guard.doubts().into_iter().flat_map(|doubts| doubts.kept(target)) {
            let is_same_input = doubt.intent.load.as_ref() == self.guard.mark();
            return Err(match Trace::read(proof)? {
                // It would only write these same rows over themselves.
                Trace::Object(key) if is_same_input && self.files.iter().any(|file| file.key == key) => continue,
                Trace::Object(_) => Setback::Final(
                    doubt
                        .refusal(target)
                        .advise("Until then the id stands for that run's input; give other rows a new id"),
                ),
                // Only one creation can land.
                Trace::Generation if !exists => continue,
                Trace::Generation => {
                    Error::conflict(format!("an earlier run of this load may have created {}", target.id)).into()
                }
                Trace::Files(_) => Setback::Final(doubt.refusal(target)),
            });
        }
        Ok(())
    }

    fn alteration(&self, current: Option<&TableInfo>) -> Result<Alteration> {
        let job = &self.job;
        let is_foreign_view = current.is_some_and(|table| is_view(table) && table.external.is_none());
        match Route::choose(&self.store, &job.target, current, &job.load, &job.options)? {
            Route::Folder(_) if !is_foreign_view => job.alteration(current),
            _ => Err(job.changed("it is another kind of table")),
        }
    }

    /// Fails unless every staged file is still there. A folder that is gone would read as an empty table.
    async fn check_files(&self) -> Result<()> {
        let objects = self.store.storage.list(&self.folder()?).await?;
        let sizes: HashMap<_, _> = objects.iter().map(|object| (&object.key, object.size)).collect();
        match self.files.iter().find(|file| sizes.get(&file.key) != Some(&file.size)) {
            Some(file) => {
                Err(Error::storage(format!("the staged file {} is gone or changed", file.key)).with_retryable(true))
            }
            None => Ok(()),
        }
    }
}
