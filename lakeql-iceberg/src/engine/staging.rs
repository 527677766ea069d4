//! Staging in an Iceberg table of this run's own, so that no Hive catalog is needed.

use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::adapter::scratch::Role;
use lakeql_core::adapter::{Batches, Origin, Rows};
use lakeql_core::strategy::{Job, Staged, Staging, Steps};
use lakeql_core::{Column, Result, TableDefinition, TableId};

use crate::pairing::{Pairing, scratch_schema};
use crate::table::request::Request;
use crate::table::snapshot::Removal;
use crate::table::{FileSettings, Site, Upload, definition};

pub(super) struct StagedFiles {
    pairing: Arc<Pairing>,
    settings: FileSettings,
}

impl StagedFiles {
    pub fn new(pairing: Arc<Pairing>, settings: FileSettings) -> Self {
        // Only the engine reads these files.
        Self { pairing, settings: FileSettings { serializer: settings.serializer.compact_encodings(true), ..settings } }
    }
}

fn name(job: &Job) -> TableId {
    scratch_schema(&job.target).table(job.target.scratch(Role::STAGE, 0).name)
}

#[async_trait]
impl Staging for StagedFiles {
    async fn plan(&self, job: &Job, steps: &mut Steps<'_>) -> Result<Rows> {
        let (id, catalog) = (name(job), self.pairing.catalog.location());
        steps.say(format!("create the staging table {id} at {catalog}, and commit the rows to it as Parquet files"));
        Ok(job.rows(Origin::Table(id), None))
    }

    async fn stage(&mut self, job: &Job, rows: Batches) -> Result<Staged> {
        let (id, catalog) = (name(job), &self.pairing.catalog);
        let columns =
            Vec::from_iter(job.staged_columns().into_iter().map(|column| Column::new(column.name, column.ty)));
        self.pairing.ensure_schema(&job.target, &id.schema).await?;
        // The table comes before its files, so that a clean-up can always find them.
        let table =
            catalog.create(&id.schema, definition::creation(&id, &TableDefinition::new(columns.clone()))?).await?;
        let metadata = table.metadata.clone();
        let site = Site::new(catalog.clone(), table, None, job.target.run.file_stem())?;
        let mut upload = Upload::new(site, metadata.clone(), &columns)?;
        upload.write(rows, &self.settings, job.options.progress.clone()).await?;
        let prepared = upload.snapshot(&metadata, Removal::Nothing, false).await?;
        let request = Request::new(Some(&metadata), &metadata, prepared.snapshot)?;
        catalog.commit(&id, &request.requirements, &request.updates).await?;
        let staged = Staged::in_files(&upload.files);
        let count = staged.rows;
        Ok(staged.readable(job.rows(Origin::Table(id), count)))
    }
}
