//! Files that the engine commits: by copying their rows, or as they are.

use async_trait::async_trait;
use futures::StreamExt;

use super::Store;
use crate::adapter::{Batches, ExternalTable, FileSupport, Origin, Rows};
use crate::conform::compact::relabel;
use crate::driver::{Job, Staged, Steps};
use crate::model::scratch::{Role, Run};
use crate::strategy::insert_into::Staging;
use crate::{Column, Error, Ident, Result, TableDefinition};

/// Files under a temporary external table.
pub(super) struct ExternalStaging(Store, ExternalTable);

impl ExternalStaging {
    pub async fn new(store: Store, job: &Job) -> Result<Self> {
        let (target, schema) = (&job.target, job.target.staging_schema());
        let capabilities = match schema.catalog == target.id.schema.catalog {
            true => target.writer.capabilities.clone(),
            false => {
                target.source.writer(&schema).await.map_err(|error| error.context("`staging_catalog`"))?.capabilities
            }
        };
        if capabilities.files == FileSupport::None {
            let catalog = schema.catalog.unwrap_or_else(|| Ident::new("the source"));
            return Err(Error::config(format!(
                "files reach {} through a temporary external table, which {catalog} ({}) cannot hold. Set \
                 `staging_catalog` to a catalog that can, such as a Hive one, or use the `insert` strategy",
                target.id, capabilities.label,
            )));
        }
        let definition = TableDefinition::new(store.tables.staging_names(&job.staged_columns()));
        let (id, folder) =
            (schema.table(target.scratch(Role::STAGE, 0).name), store.key(target, Role::STAGE, &target.run)?);
        let table = store.external_table(id, definition, folder);
        Ok(Self(store, table))
    }
}

#[async_trait]
impl Staging for ExternalStaging {
    async fn plan(&self, job: &Job, steps: &mut Steps<'_>) -> Result<Rows> {
        let Self(store, table) = self;
        store.plan(&table.folder, Some(table), steps).await?;
        Ok(job.rows(Origin::External(table.id.clone()), None))
    }

    async fn stage(&mut self, job: &Job, rows: Batches) -> Result<Staged> {
        let Self(store, table) = self;
        let schema = Column::to_arrow_schema(&table.definition.columns);
        let names = schema.clone();
        let rows = rows.map(move |batch| relabel(&batch?, &names)).boxed();
        let staged =
            Staged::in_files(&store.files(job, table.folder.clone()).without_statistics().write(schema, rows).await?);
        store.declare(&job.target, table).await?;
        let rows = job.rows(Origin::External(table.id.clone()), staged.rows);
        Ok(staged.readable(rows))
    }
}

/// Files in the table's own folder, which its commit names.
pub(super) struct TableFiles(pub Store);

#[async_trait]
impl Staging for TableFiles {
    async fn plan(&self, job: &Job, steps: &mut Steps<'_>) -> Result<Rows> {
        self.0.plan(&self.0.tables.folder(&job.target.id)?, None, steps).await?;
        Ok(job.rows(Origin::Files(Vec::new()), None))
    }

    async fn stage(&mut self, job: &Job, rows: Batches) -> Result<Staged> {
        let writer =
            self.0.files(job, self.0.tables.folder(&job.target.id)?).partition_columns(job.partition_columns());
        let files = writer.write(Column::to_arrow_schema(&job.staged_columns()), rows).await?;
        let staged = Staged::in_files(&files);
        let rows = job.rows(Origin::Files(files), staged.rows);
        Ok(staged.readable(rows))
    }

    async fn discard(&self, job: &Job, is_unused: &(dyn Fn(Run) -> bool + Sync)) -> Result<()> {
        let folder = self.0.tables.folder(&job.target.id)?;
        self.0.storage.delete_below(&folder, |key| Run::of_file(key.name()).is_some_and(is_unused)).await
    }
}
