//! Rows that are read more than once: in memory while they are few, then in a temporary file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use deltalake::datafusion::catalog::streaming::StreamingTable;
use deltalake::datafusion::catalog::{MemTable, TableProvider};
use deltalake::datafusion::error::DataFusionError;
use deltalake::datafusion::execution::{SendableRecordBatchStream, TaskContext};
use deltalake::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use deltalake::datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::blocking;
use lakeql_core::strategy::{SpillFile, Spilled};
use lakeql_core::{Records, Result};

/// The most bytes of rows that a spool keeps in memory.
const IN_MEMORY: usize = 32 << 20;

/// The most bytes of a join's hash table, and what it adds to each row.
const HASH_TABLE: usize = 64 << 20;
const HASH_ENTRY: usize = 24;

/// A sort holds many batches at once, so each must be small.
const BATCH_BYTES: usize = 2 << 20;
const BATCH_ROWS: usize = 8192;

#[derive(Debug, Clone)]
pub(crate) struct Spool {
    schema: SchemaRef,
    parts: Vec<Part>,
    held: usize,
    file: SpillFile,
}

#[derive(Debug, Clone)]
struct Part {
    rows: usize,
    /// The size of each column in memory.
    sizes: Vec<usize>,
    place: Place,
}

#[derive(Debug, Clone)]
enum Place {
    Held(RecordBatch),
    Spilled(Spilled),
}

impl Part {
    fn new(batch: &RecordBatch) -> Result<Self, ArrowError> {
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        Ok(Self { rows: batch.num_rows(), sizes: sizes.collect::<Result<_, _>>()?, place: Place::Held(batch.clone()) })
    }

    fn bytes(&self) -> usize {
        self.sizes.iter().sum()
    }

    fn in_hash_table(&self, columns: Option<&[usize]>) -> usize {
        columns.map_or(self.bytes(), |columns| columns.iter().map(|at| self.sizes[*at]).sum()) + self.rows * HASH_ENTRY
    }
}

impl Spool {
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, parts: Vec::new(), held: 0, file: SpillFile::default() }
    }

    pub async fn of(rows: Records) -> Result<Self> {
        let mut spool = Self::new(rows.schema().clone());
        spool.append(rows).await?;
        Ok(spool)
    }

    /// Adds all of the rows or none, and says how many.
    pub async fn append(&mut self, mut records: Records) -> Result<u64> {
        let mut parts = Vec::new();
        while let Some(batch) = records.try_next().await? {
            let batch = RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())?;
            let part = Part::new(&batch)?;
            let size = part.bytes();
            if self.held + size <= IN_MEMORY {
                self.held += size;
                parts.push(part);
                continue;
            }
            let file = self.file.clone();
            parts.extend(blocking(move || spill(&file, &batch, size)).await??);
        }
        let rows = parts.iter().map(|part| part.rows as u64).sum();
        self.parts.append(&mut parts);
        Ok(rows)
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows as u64).sum()
    }

    /// How many of these rows make a batch.
    pub(super) fn batch_rows(&self) -> usize {
        let row = self.parts.iter().map(Part::bytes).sum::<usize>() / self.rows().max(1) as usize;
        (BATCH_BYTES / row.max(1)).clamp(1, BATCH_ROWS)
    }

    /// Whether a join may hold these columns, or all of them.
    pub(super) fn fits_hash_table(&self, columns: Option<&[usize]>) -> bool {
        self.parts.iter().map(|part| part.in_hash_table(columns)).sum::<usize>() <= HASH_TABLE
    }

    /// The rows, in runs that a join may hold.
    pub fn chunks(&self) -> Vec<Self> {
        let (mut chunks, mut size) = (vec![Self::new(self.schema.clone())], 0);
        for part in &self.parts {
            if size > 0 && size + part.in_hash_table(None) > HASH_TABLE {
                chunks.push(Self::new(self.schema.clone()));
                size = 0;
            }
            size += part.in_hash_table(None);
            chunks.last_mut().expect("there is a first chunk").parts.push(part.clone());
        }
        chunks
    }

    pub fn records(&self) -> Records {
        let load = |part: Part| async move {
            match part.place {
                Place::Held(batch) => Ok(batch),
                Place::Spilled(spilled) => blocking(move || load(&spilled)).await?,
            }
        };
        Records::from_stream(self.schema.clone(), stream::iter(self.parts.clone()).map(load).buffered(2))
    }

    pub(super) fn provider(&self) -> Result<Arc<dyn TableProvider>, DataFusionError> {
        let held = self.parts.iter().map(|part| match &part.place {
            Place::Held(batch) => Some(batch.clone()),
            Place::Spilled(_) => None,
        });
        Ok(match held.collect() {
            Some(batches) => Arc::new(MemTable::try_new(self.schema.clone(), vec![batches])?),
            None => Arc::new(StreamingTable::try_new(self.schema.clone(), vec![Arc::new(self.clone())])?),
        })
    }
}

impl PartitionStream for Spool {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.records().map_err(|error| DataFusionError::External(error.into()));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

fn spill(file: &SpillFile, batch: &RecordBatch, size: usize) -> Result<Vec<Part>> {
    let step = batch.num_rows().div_ceil(size.div_ceil(BATCH_BYTES).max(1)).clamp(1, BATCH_ROWS);
    let write = |offset: usize| {
        let piece = batch.slice(offset, step.min(batch.num_rows() - offset));
        Ok(Part { place: Place::Spilled(file.write(&piece)?), ..Part::new(&piece)? })
    };
    (0..batch.num_rows()).step_by(step).map(write).collect()
}

fn load(spilled: &Spilled) -> Result<RecordBatch> {
    let batch = spilled.read()?;
    // Decoded columns share one buffer, which DataFusion would count in full for each of them.
    let columns = batch.columns().iter().map(|column| {
        arrow::array::make_array(deltalake::datafusion::common::scalar::copy_array_data(&column.to_data()))
    });
    Ok(RecordBatch::try_new(batch.schema(), columns.collect())?)
}
