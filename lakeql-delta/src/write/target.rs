//! The table of one change: writing its new files, and committing them or taking them back.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use lakeql_core::adapter::{Alteration, Batches, DataFile, LoadMark};
use lakeql_core::strategy::FileWriter;
use lakeql_core::{Outcome, Records, Result, StorageOps, TableDefinition};
use lakeql_storage::ParquetSerializer;

use crate::DeltaLake;
use crate::log::{CREATION, Log, Metadata, Removal, Table, Transaction};

pub(crate) struct Target {
    pub lake: DeltaLake,
    pub log: Log,
    /// The table as it was read, unless it is being created.
    pub table: Option<Table>,
    /// What the table is after the change.
    pub definition: TableDefinition,
    metadata: Option<Metadata>,
    pub load: Option<LoadMark>,
    /// Whether the change depends on the table's rows.
    pub reads_rows: bool,
}

/// Files that wait for their commit.
#[derive(Default)]
pub(crate) struct Written {
    files: Vec<DataFile>,
    /// If not, they are the pipeline's, which may commit them again.
    own: bool,
}

impl Written {
    pub fn staged(files: &[DataFile]) -> Self {
        Self { files: files.to_vec(), own: false }
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }
}

impl Target {
    pub fn of(lake: &DeltaLake, table: Table) -> Result<Self> {
        table.check_writable()?;
        let (log, definition) = (table.log.clone(), table.definition.clone());
        Ok(Self {
            lake: lake.clone(),
            log,
            table: Some(table),
            definition,
            metadata: None,
            load: None,
            reads_rows: false,
        })
    }

    pub async fn create(lake: &DeltaLake, log: Log, definition: &TableDefinition) -> Result<Self> {
        let metadata = Metadata::new(definition)?;
        log.last_drop().await?;
        let (definition, metadata) = (metadata.definition(), Some(metadata));
        Ok(Self { lake: lake.clone(), log, table: None, definition, metadata, load: None, reads_rows: false })
    }

    /// The same table, with other columns once it is committed.
    pub fn redefine(self, definition: &TableDefinition) -> Result<Self> {
        self.with_metadata(|metadata| metadata.redefine(definition))
    }

    /// The same table, with more columns and fields once it is committed.
    pub fn alter(self, alteration: &Alteration) -> Result<Self> {
        if alteration.is_empty() { Ok(self) } else { self.with_metadata(|metadata| metadata.altered(alteration)) }
    }

    /// Whether the commit changes the table even if it changes no row.
    pub fn has_more_than_rows(&self) -> bool {
        self.load.is_some() || self.metadata.is_some()
    }

    fn with_metadata(self, change: impl FnOnce(&Metadata) -> Result<Metadata>) -> Result<Self> {
        let Some(table) = &self.table else { return Ok(self) };
        let metadata = change(&table.metadata)?;
        let definition = metadata.definition();
        let metadata = Some(metadata).filter(|metadata| *metadata != table.metadata);
        Ok(Self { definition, metadata, ..self })
    }

    /// Writes rows that have the table's columns.
    pub async fn write(&self, rows: Records) -> Result<Written> {
        self.write_batches(rows.schema().clone(), rows.boxed()).await
    }

    /// The same of batches whose columns may have a denser layout.
    pub async fn write_batches(&self, schema: SchemaRef, rows: Batches) -> Result<Written> {
        let TableDefinition { columns, partitioning, .. } = &self.definition;
        let partition_columns = partitioning.iter().filter_map(|by| columns.iter().position(|it| it.name == by.column));
        let (storage, serializer) = (Arc::new(self.lake.storage.clone()), Arc::new(ParquetSerializer::default()));
        let stem = format!("part-{}", uuid::Uuid::new_v4().simple());
        let writer = FileWriter::new(storage, serializer, self.log.folder.clone(), stem);
        let writer = writer.partition_columns(partition_columns.collect());
        Ok(Written { files: writer.write(schema, rows).await?, own: true })
    }

    pub async fn commit(&self, operation: &'static str, written: Written, removal: Removal) -> Result<()> {
        let committed = async {
            let transaction = Transaction {
                operation: if self.table.is_some() { operation } else { CREATION },
                added: self.log.inspect(&written.files, &self.definition).await?,
                removal,
                metadata: self.metadata.clone(),
                load: self.load.clone(),
                reads_rows: self.reads_rows,
            };
            match &self.table {
                Some(table) => transaction.commit(table).await,
                None => transaction.create(&self.log).await,
            }
        };
        let committed = committed.await;
        if committed.as_ref().is_err_and(|error| error.outcome() == Outcome::Unchanged) {
            self.discard(written).await;
        }
        committed
    }

    pub async fn discard(&self, written: Written) {
        let keys: Vec<_> = written.files.into_iter().filter(|_| written.own).map(|file| file.key).collect();
        if let Err(error) = self.lake.storage.delete(&keys).await {
            tracing::warn!(table = %self.log.id, %error, "uncommitted files are left for maintain");
        }
    }
}
