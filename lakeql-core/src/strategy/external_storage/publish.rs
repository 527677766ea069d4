//! Loads of external tables, whose rows are whatever files their folder holds.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::copies::Copies;
use super::generations::PENDING;
use super::route::{Route, Way, is_view};
use super::store::storage_doubt;
use super::{Publish, Store, Trace};
use crate::adapter::{Batches, DataFile, Effect, ExternalTable, LoadMark, Origin, Statement, StorageKey, Upload, View};
use crate::driver::{Fate, Job, Load, Staged, Steps};
use crate::model::scratch::Role;
use crate::recovery::{Guard, Intent, Naming, Proof, Setback, is_refusal};
use crate::strategy::insert_into::swap;
use crate::{Column, Error, Guarantee, Outcome, Result, TableDefinition, TableId, TableInfo, TableKind};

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
        if let Some(files) = existing.and_then(|table| table.external.as_ref())
            && !(job.shape.added.is_empty() || job.is_full_load())
        {
            steps
                .send("add the new columns", Statement::AddColumns(files.table.clone(), job.shape.added.clone()))
                .await?;
        }
        match self.way {
            Way::Generation(Publish::View) if existing.is_none_or(is_view) => {
                steps
                    .send(
                        "point the view at the new files",
                        Statement::PublishView(self.view(&target.id, existing.is_some())),
                    )
                    .await?;
            }
            Way::Generation(Publish::View) => {
                steps
                    .send(
                        "create a view of them",
                        Statement::PublishView(self.view(&target.scratch(Role::NEXT, 0), false)),
                    )
                    .await?;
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
        let (writer, schema) = (store.files(job, folder.clone()), Column::to_arrow_schema(&job.staged_columns()));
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
        guard.stands_alone = matches!(way, Way::AppendObject(_)) && job.shape.added.is_empty();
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
        let missing = self.missing_columns(current.as_ref()).map_err(Setback::Final)?;
        if let Some(table) = current.as_ref().filter(|_| !missing.is_empty() && !job.is_full_load()) {
            self.add_columns(table, missing).await?;
            current = job.target.describe().await?;
            self.missing_columns(current.as_ref())
                .and_then(|_| job.check_widened(current.as_ref()))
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

    fn missing_columns(&self, current: Option<&TableInfo>) -> Result<Vec<Column>> {
        let job = &self.job;
        let is_foreign_view = current.is_some_and(|table| is_view(table) && table.external.is_none());
        match Route::choose(&self.store, &job.target, current, &job.load, &job.options)? {
            Route::Folder(_) if !is_foreign_view => job.missing_columns(current),
            _ => Err(job.changed("it is another kind of table")),
        }
    }

    async fn add_columns(&mut self, table: &TableInfo, columns: Vec<Column>) -> Result<(), Setback> {
        self.store.live_folder(&self.job.target, table).await?;
        self.job.add_columns(table, &columns).await?;
        if let Some(files) = table.external.as_ref().filter(|_| is_view(table)) {
            let mut definition = table.definition.clone();
            definition.columns.extend(columns);
            // If this came late, it would point the view back at files that a full load has superseded.
            let view = View { id: table.id.clone(), table: files.table.clone(), definition, replace: true };
            self.flip(view, Intent { load: None, ..self.guard.intent(Proof::None, Naming::default()) }).await?;
        }
        self.guard.late_failure.take().map_or(Ok(()), |error| Err(Setback::Final(error)))
    }

    async fn flip(&mut self, view: View, mut intent: Intent) -> Result<Effect> {
        let (target, views) = (&self.job.target, self.job.target.writer.views()?);
        let flip = target.submit(Statement::PublishView(view.clone())).await?;
        intent.naming.ticket = flip.ticket_id();
        let unticketed = async { views.publish_view(&view).await.map(|()| Effect::default()) };
        self.guard.run(intent, flip.start(target, unticketed)).await
    }

    /// Puts this run's generation under the public name.
    async fn publish(&mut self, publish: Publish, current: Option<&TableInfo>) -> Result<Effect> {
        let job = self.job.clone();
        let (target, naming) = (&job.target, || Naming { publishes: true, ..swap::naming(&job, current) });
        self.check_files().await?;
        match publish {
            Publish::Table => {
                match (swap::swap(&job, &mut self.guard, TableKind::Table, current, naming()).await, self.generation()?)
                {
                    (Err(error), Some(table)) if current.is_none() && is_refusal(&error) && self.guard.is_settled() => {
                        self.create_in_place(ExternalTable { id: target.id.clone(), ..table }, naming()).await
                    }
                    (swapped, _) => swapped,
                }
            }
            Publish::View if current.is_none_or(is_view) => {
                self.flip(
                    self.view(&target.id, current.is_some()),
                    self.guard.intent(Trace::Generation.into(), naming()),
                )
                .await
            }
            Publish::View => {
                let next = target.scratch(Role::NEXT, 0);
                target.writer.tables.drop_table(TableKind::View, &next).await?;
                target.writer.views()?.publish_view(&self.view(&next, false)).await?;
                swap::swap(&job, &mut self.guard, TableKind::View, current, naming()).await
            }
        }
    }

    /// A catalog that refuses renames can still get a new table, though its partitions then arrive after it.
    async fn create_in_place(&mut self, table: ExternalTable, naming: Naming) -> Result<Effect> {
        let (tables, has_partitions) = (&self.store.tables, self.has_partitions(&table));
        if has_partitions {
            self.guard.guarantee = Guarantee::Incremental;
        }
        let create = async {
            tables.create(&table).await?;
            if has_partitions {
                tables.register_partitions(&table.id).await.map_err(|error| error.with_outcome(Outcome::Unknown))?;
            }
            Ok(Effect::default())
        };
        self.guard.run(self.guard.intent(Trace::Generation.into(), naming), create).await
    }

    /// Finishes the upload into `folder`. A full load that commits after this look comes after the append.
    async fn append_object(&mut self, folder: &StorageKey, table: &TableInfo) -> Result<Effect> {
        let (target, upload) = (&self.job.target, self.upload.get_mut());
        let Some(key) = self.files.first().map(|file| file.key.clone()) else { return Ok(Effect::default()) };
        let finish = async {
            let upload = upload.take().ok_or_else(|| Error::storage(format!("the upload of {key} has failed")))?;
            upload.finish().await.map_err(storage_doubt).map(|()| Effect::default())
        };
        if self.store.live_folder(target, table).await? == *folder {
            return self
                .guard
                .run(self.guard.intent(Trace::Object(key.clone()).into(), Naming::default()), finish)
                .await;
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
    async fn append_files(&mut self, table: &TableInfo) -> Result<Effect> {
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
