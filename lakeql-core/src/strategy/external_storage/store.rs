//! The strategy's parts, and the places of a table's files in storage.

use std::sync::Arc;
use std::time::Duration;

use super::Publish;
use crate::adapter::{ExternalTable, Serializer, StorageKey, StorageOps, TableManager};
use crate::driver::{Job, Steps, Target};
use crate::files::FileWriter;
use crate::model::scratch::{Role, Run};
use crate::{Error, ErrorKind, Outcome, Result, TableDefinition, TableId};

#[derive(Clone)]
pub(super) struct Store {
    pub storage: Arc<dyn StorageOps>,
    pub serializer: Arc<dyn Serializer>,
    pub private_serializer: Option<Arc<dyn Serializer>>,
    pub tables: Arc<dyn TableManager>,
    pub publish: Option<Publish>,
    pub grace_period: Duration,
    pub file_bytes: Option<u64>,
}

impl Store {
    /// A run's scratch folder or marker object.
    pub fn key(&self, target: &Target, role: Role, run: &Run) -> Result<StorageKey> {
        self.tables.folder(&target.id)?.join(&target.names.name(role, run, 0))
    }

    /// Whether the table reads this folder now.
    pub async fn is_read(&self, target: &Target, folder: &StorageKey) -> Result<bool> {
        let current = target.current_maker().await?.map(|run| self.key(target, Role::DATA, &run)).transpose()?;
        Ok(current.as_ref() == Some(folder))
    }

    /// Writes an empty object, or renews its time.
    pub async fn touch(&self, key: &StorageKey) -> Result<()> {
        self.storage.put(key, Default::default()).await
    }

    /// The writer of a job's files in `folder`.
    pub fn files(&self, job: &Job, folder: StorageKey) -> FileWriter {
        let serializer = job.terms.serializer.as_ref().unwrap_or(&self.serializer).clone();
        let writer = FileWriter::new(self.storage.clone(), serializer, folder, job.target.run.file_stem());
        self.file_bytes.into_iter().fold(writer.progress(job.options.progress.clone()), FileWriter::file_bytes)
    }

    /// A table over `folder` that users do not read themselves.
    pub fn external_table(&self, id: TableId, definition: TableDefinition, folder: StorageKey) -> ExternalTable {
        let (location, format) = (self.storage.url(&folder), self.serializer.format());
        ExternalTable { id, definition, folder, location, format, direct: false }
    }

    pub async fn declare(&self, target: &Target, table: &ExternalTable) -> Result<()> {
        target.creating_schema(&table.id.schema, || self.tables.create(table)).await
    }

    pub async fn plan(&self, folder: &StorageKey, table: Option<&ExternalTable>, steps: &mut Steps<'_>) -> Result<()> {
        steps.say(format!("upload the rows as {} to {}", self.serializer.format().name, self.storage.url(folder)));
        if let Some(table) = table {
            steps.show("declare an external table over them", self.tables.explain_create(table).await?);
            if !table.definition.partitioning.is_empty() {
                steps.say("register its partitions");
            }
        }
        Ok(())
    }
}

/// A request to storage may land after its error, unless that is a refusal.
pub(super) fn storage_doubt(error: Error) -> Error {
    if error.kind() == ErrorKind::Auth { error } else { error.with_outcome(Outcome::Unknown) }
}
