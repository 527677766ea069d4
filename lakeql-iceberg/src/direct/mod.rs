//! A load that is one commit of lakeql's own files to the catalog.

mod creation;
mod settle;
mod twins;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use iceberg::spec::TableMetadata;
use lakeql_core::adapter::{Batches, LoadMark};
use lakeql_core::strategy::{Fate, Job, Landing, Load, Recovery, Staged, Steps, Target, Task};
use lakeql_core::{Condition, Error, Guarantee, LoadStrategy, Progress, Result, SchemaMode};

use self::creation::Creation;
use crate::engine::with_staged_files;
use crate::pairing::Pairing;
use crate::table::request::Request;
use crate::table::snapshot::Removal;
use crate::table::{FileSettings, Site, Upload, definition, load_ids};
use crate::{LoadedTable, Names, route};

/// For this long, the metadata that a write began with is worth a first attempt.
const FRESH: Duration = Duration::from_secs(1);
/// After this many lost attempts, manifests are left for a quieter time to merge.
const MERGING_ATTEMPTS: usize = 2;

/// What the catalog showed when the write began.
pub(crate) struct Sighting {
    pub task: Task,
    pub table: Option<LoadedTable>,
    pub has_schema: bool,
    /// Whether writers that commit through the engine keep anything for the table.
    pub has_scratch: bool,
}

pub(crate) fn has_scratch(target: &Target, names: &Names) -> bool {
    names.tables.iter().chain(&names.views).any(|name| target.names.parse(name).is_some())
}

pub(crate) struct Direct {
    job: Arc<Job>,
    pairing: Arc<Pairing>,
    settings: FileSettings,
    seen: Sighting,
    creation: Option<Creation>,
    /// The last is the one to commit. Others are left if a rival changed the table under them.
    uploads: Vec<Upload>,
    attempts: usize,
    /// The table before the last request, and the metadata files that it names.
    last_sent: Option<(LoadedTable, Vec<String>)>,
}

#[async_trait]
impl Load for Direct {
    async fn plan(&self, steps: &mut Steps<'_>) -> Result<()> {
        let (job, catalog) = (&self.job, self.pairing.catalog.location());
        let table = &job.target.id;
        steps.say(format!("check that the engine reads the catalog at {catalog}"));
        steps.say(match &self.seen.table {
            Some(found) => format!("upload Parquet files and their manifests for {}", found.metadata.location()),
            None => "upload Parquet files and their manifests to where the catalog puts a new table".into(),
        });
        steps.verify(None).await?;
        if let Some(id) = &job.options.load_id {
            steps.say(format!("stop if load {id} is in {table}, and record it with the commit if not"));
        }
        let action = match &self.seen.table {
            None => "create the table with the rows".into(),
            Some(_) if job.options.schema == SchemaMode::Replace => "replace the columns and the rows".into(),
            Some(_) if job.alteration(job.existing())?.is_empty() => job.load.to_string(),
            Some(_) => format!("declare the new and wider columns, and {}", job.load),
        };
        steps.say(format!("{action} in one commit to the catalog"));
        Ok(())
    }

    async fn stage(&mut self, rows: Batches) -> Result<Staged> {
        let (job, pairing, table) = (self.job.clone(), self.pairing.clone(), self.seen.table.clone());
        if !self.seen.has_schema {
            pairing.ensure_schema(&job.target, &job.target.id.schema).await?;
        }
        let proof = async move { pairing.prove(&job.target, table.as_ref()).await }.boxed().shared();
        let verdict = proof.clone();
        let rows = rows.map(move |batch| verdict.peek().cloned().unwrap_or(Ok(())).and(batch)).boxed();
        let upload = async {
            let table = match self.seen.table.clone() {
                Some(table) => table,
                None => match Creation::begin(&self.job, &self.pairing.catalog, &self.settings, proof.clone()).await {
                    // A rival was first. Its table serves as well, if the rows fit it.
                    Err(error) if error.condition() == Some(Condition::AlreadyExists) => {
                        self.pairing.catalog.load(&self.job.target.id).await?.ok_or(error)?
                    }
                    creation => self.creation.insert(creation?).table.clone(),
                },
            };
            let after = self.planned(&table)?;
            self.upload(table, after, rows, self.job.options.progress.clone()).await
        };
        let (proven, staged) = futures::join!(proof.clone(), upload);
        proven.and(staged).map_err(|error| self.mention_creation(error))
    }

    async fn recorded(&self) -> Result<Option<i64>> {
        let Job { target, options, .. } = &*self.job;
        match options.load_id.as_ref().filter(|_| self.pairing.is_proven(target)) {
            Some(id) => target.writer.recorded_load(&target.id, id).await,
            None => Ok(None),
        }
    }

    async fn commit(&mut self, mark: Option<&LoadMark>) -> Fate {
        // An attempt returns an error only before its request is sent.
        let fate = self.attempt(mark).await.unwrap_or_else(Fate::Fenced);
        self.attempts += 1;
        match fate {
            Fate::Fenced(error) => Fate::Fenced(self.mention_creation(error)),
            Fate::Landed(mut landing) if self.creation.as_ref().is_some_and(|it| !it.is_staged) => {
                landing.guarantee = Guarantee::Incremental;
                Fate::Landed(landing)
            }
            fate => fate,
        }
    }

    async fn has_landed(&self) -> Result<bool> {
        self.is_in(self.pairing.catalog.load(&self.job.target.id).await?.as_ref()).await
    }

    async fn finish(mut self: Box<Self>, fate: &Fate) -> Result<()> {
        let mut done = Ok(());
        let landed = self.last_sent.take().filter(|_| matches!(fate, Fate::Landed(_)));
        if let Some((_, kept)) = &landed
            && let Some(upload) = self.uploads.pop()
        {
            done = upload.site.delete_metadata(kept).await;
        }
        for upload in &self.uploads {
            done = done.and(upload.delete().await);
        }
        let (target, catalog) = (&self.job.target, &self.pairing.catalog);
        if fate.is_loaded() && self.job.options.load_id.is_some() {
            done = done.and(match (&landed, &self.seen.table) {
                (Some((before, files)), _) => twins::clear(target, catalog, before, files.last()).await,
                (None, Some(table)) => twins::clear(target, catalog, table, None).await,
                (None, None) => Ok(()),
            });
        }
        if self.seen.has_scratch {
            done = done.and(with_staged_files(target, catalog, Recovery::new(target).finish(fate)).await);
        }
        done
    }
}

impl Direct {
    pub fn new(job: Arc<Job>, pairing: Arc<Pairing>, settings: FileSettings, seen: Sighting) -> Self {
        Self { job, pairing, settings, seen, creation: None, uploads: Vec::new(), attempts: 0, last_sent: None }
    }

    /// The metadata that the commit is to give the table, without its snapshot. Fails if the rows cannot land there.
    fn planned(&self, table: &LoadedTable) -> Result<Arc<TableMetadata>> {
        let (job, metadata) = (&self.job, &table.metadata);
        if self.creation.as_ref().is_some_and(|creation| Arc::ptr_eq(&creation.table.metadata, metadata)) {
            return Ok(metadata.clone());
        }
        if self.seen.table.as_ref().is_some_and(|seen| seen.metadata.uuid() != metadata.uuid()) {
            return Err(job.changed("it was dropped"));
        }
        let current = |table: &LoadedTable| table.metadata.current_snapshot_id();
        if job.is_pinned() && self.seen.table.as_ref().map(current) != Some(current(table)) {
            return Err(job.changed("it was written to while its columns were widened"));
        }
        let obstacle = route::table_obstacle(metadata, &job.load);
        if let Some(obstacle) = obstacle.or_else(|| route::definition_obstacle(job, Some(metadata))) {
            return Err(job.changed(&obstacle));
        }
        match job.options.schema {
            SchemaMode::Replace => definition::redefined(metadata, &job.definition()),
            _ => definition::altered(metadata, &job.alteration(Some(&definition::describe(table)))?),
        }
    }

    async fn upload(
        &mut self,
        table: LoadedTable,
        after: Arc<TableMetadata>,
        rows: Batches,
        progress: Progress,
    ) -> Result<Staged> {
        let is_first_tenant = self.uploads.is_empty() && self.creation.as_ref().is_some_and(|it| it.is_vacant);
        let owner = (!is_first_tenant).then(|| table.metadata.uuid());
        let folder = self.job.options.load_id.as_ref().map(|id| twins::folder(id, owner));
        let stem = format!("{}-{}", self.job.target.run.file_stem(), self.uploads.len());
        let site = Site::new(self.pairing.catalog.clone(), table, folder.as_deref(), stem)?;
        let upload = self.uploads.push_mut(Upload::new(site, after, &self.job.staged_columns())?);
        upload.write(rows, &self.settings, progress).await?;
        Ok(Staged::in_files(&upload.files))
    }

    async fn attempt(&mut self, mark: Option<&LoadMark>) -> Result<Fate> {
        let (job, catalog) = (self.job.clone(), self.pairing.catalog.clone());
        let target = &job.target;
        let is_fresh = self.attempts == 0 && target.run.age(target.now()) < FRESH;
        let current = match self.seen.table.clone().filter(|_| is_fresh) {
            Some(table) => Some(table),
            None => catalog.load(&target.id).await?,
        };
        if self.is_in(current.as_ref()).await? {
            return Ok(Fate::Landed(Landing::default()));
        }
        if let (Some(mark), Some(table)) = (mark, &current)
            && let Some(fingerprint) = self.recorded_in(table, mark, is_fresh).await?
        {
            return Ok(Fate::AlreadyLoaded(fingerprint));
        }
        let staged = self.creation.as_ref().filter(|it| it.is_staged).map(|creation| creation.table.clone());
        let table = current.clone().or(staged).ok_or_else(|| job.changed("it was dropped"))?;
        let after = self.planned(&table)?;
        if let Some(misfit) = self.uploads.last().filter(|upload| !upload.fits(&after, &job.staged_columns())) {
            tracing::info!("another writer gave the columns other ids; writing the files again");
            self.upload(table.clone(), after.clone(), misfit.read_back(), Progress::default()).await?;
        }
        let upload = self.uploads.last().ok_or_else(|| Error::unsupported("no rows were staged"))?;
        let removal = match job.load {
            _ if current.is_none() => Removal::Nothing,
            LoadStrategy::FullLoad => Removal::Everything,
            LoadStrategy::OverwritePartitions => Removal::Partitions,
            _ => Removal::Nothing,
        };
        let prepared = upload.snapshot(&after, removal, self.attempts < MERGING_ATTEMPTS).await?;
        let record = mark.map(|mark| load_ids::record(&after, mark, Some(load_ids::anchor(&prepared.snapshot))));
        let mut request = Request::new(current.as_ref().map(|it| &*it.metadata), &after, prepared.snapshot)?;
        request.updates.extend(record.into_iter().flatten());
        if target.cancel.is_cancelled() {
            return Err(Error::cancelled("the write was cancelled"));
        }
        self.last_sent = Some((table, prepared.metadata_files));
        let mut landing = Landing::default();
        landing.effect.deleted = prepared.deleted;
        Ok(settle::send(target, &*catalog, &request).await.unwrap_or(Fate::Landed(landing)))
    }

    /// Whether a request that was sent has put the files in the table.
    async fn is_in(&self, table: Option<&LoadedTable>) -> Result<bool> {
        match (table, self.uploads.last(), &self.last_sent) {
            (Some(table), Some(upload), Some(_)) => upload.is_in(table).await,
            _ => Ok(false),
        }
    }

    /// The fingerprint that the table has for the load, or that a run which went through the engine has kept beside it.
    async fn recorded_in(&mut self, table: &LoadedTable, mark: &LoadMark, is_fresh: bool) -> Result<Option<i64>> {
        let (target, own) = (&self.job.target, load_ids::recorded(&table.metadata, &mark.id));
        if own.is_some() || is_fresh {
            return Ok(own);
        }
        let names = self.pairing.catalog.list(&target.id.schema).await?.unwrap_or_default();
        if !has_scratch(target, &names) {
            return Ok(None);
        }
        self.seen.has_scratch = true;
        Ok(Recovery::new(target).look(&self.seen.task).await?.recorded)
    }

    fn mention_creation(&self, error: Error) -> Error {
        match self.creation.as_ref().is_some_and(|creation| !creation.is_staged) {
            true => error.advise(format!("{} had already been created without rows, and stays", self.job.target.id)),
            false => error,
        }
    }
}
