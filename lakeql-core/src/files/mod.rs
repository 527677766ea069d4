//! Writing conformed batches as files, in bounded memory.

mod folder;
mod partitions;
mod spill;
mod split;
#[cfg(test)]
mod tests;
mod waiting;
mod writer;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};

pub use self::spill::{SpillFile, Spilled};
use self::split::{Keys, Partition, Splitter};
use self::writer::Writer;
use crate::adapter::{Batches, DataFile, Serializer, StorageKey, StorageOps, Upload};
use crate::{Error, Progress, Result};

/// Writes conformed batches as files in a folder, in bounded memory. Any strategy can use it.
#[derive(Clone)]
pub struct FileWriter {
    storage: Arc<dyn StorageOps>,
    serializer: Arc<dyn Serializer>,
    folder: StorageKey,
    stem: String,
    keys: Option<Keys>,
    /// The keys that name folders, and are left out of the files.
    partition_columns: Vec<usize>,
    keeps_statistics: bool,
    progress: Progress,
    limits: Limits,
}

/// The sizes that bound memory and files.
#[derive(Clone, Copy)]
struct Limits {
    /// A file is ended once this much of it has been uploaded.
    file_bytes: u64,
    /// Rows are sorted into partitions this many bytes at a time.
    round_bytes: usize,
    /// Rows that wait for their partition's turn go to disk beyond this many bytes.
    waiting_bytes: usize,
    partitions: usize,
}

const LIMITS: Limits =
    Limits { file_bytes: 256 << 20, round_bytes: 8 << 20, waiting_bytes: 24 << 20, partitions: 100_000 };

impl FileWriter {
    /// A writer of files in `folder`, whose names start with `stem`.
    pub fn new(
        storage: Arc<dyn StorageOps>,
        serializer: Arc<dyn Serializer>,
        folder: StorageKey,
        stem: String,
    ) -> Self {
        Self {
            storage,
            serializer,
            folder,
            stem,
            keys: None,
            partition_columns: Vec::new(),
            keeps_statistics: true,
            progress: Progress::default(),
            limits: LIMITS,
        }
    }

    /// Makes a folder for each value of the columns at these positions, and leaves those out of the files.
    #[must_use]
    pub fn partition_columns(self, partition_columns: Vec<usize>) -> Self {
        if partition_columns.is_empty() {
            return Self { keys: None, partition_columns, ..self };
        }
        let positions = partition_columns.clone();
        let writer = self.partition_by(move |batch| Ok(batch.project(&positions)?.into_parts().1));
        Self { partition_columns, ..writer }
    }

    /// Gives each file the rows of one partition, with all of their columns, and makes no folders.
    ///
    /// `keys` runs off the async runtime, and gives an array for each part of the key, with a row for each of the
    /// batch's. A part has the type of any conformed column but a list, map or struct. Both the batch and the keys
    /// may have a denser layout, which [`expand`](crate::adapter::expand) undoes. Floats are compared by their bits.
    #[must_use]
    pub fn partition_by(self, keys: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Send + Sync + 'static) -> Self {
        Self { keys: Some(Arc::new(keys)), partition_columns: Vec::new(), ..self }
    }

    /// Ends a file once this much of it has been uploaded: 256 MiB unless set. It grows by what the serializer
    /// still holds then.
    #[must_use]
    pub fn file_bytes(self, file_bytes: u64) -> Self {
        Self { limits: Limits { file_bytes, ..self.limits }, ..self }
    }

    /// Leaves [`DataFile::statistics`] empty, which saves about half a kilobyte for each column of each file.
    #[must_use]
    pub fn without_statistics(self) -> Self {
        Self { keeps_statistics: false, ..self }
    }

    /// Counts the uploaded bytes here.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Uploads the batches as finished files; none if there are no rows. After an error or a
    /// cancellation, no upload is open and no file of this call is left.
    ///
    /// The files get the names, nullability and field ids of `schema`, which the batches match by position.
    pub async fn write(&self, schema: SchemaRef, batches: Batches) -> Result<Vec<DataFile>> {
        let stored: Vec<_> = (0..schema.fields().len()).filter(|at| !self.partition_columns.contains(at)).collect();
        if stored.is_empty() {
            return Err(Error::schema("every column is a partition column; leave at least one for the files to hold"));
        }
        let mut writer = Writer::new(self, schema.project(&stored)?.into());
        let batches = with_rows(batches);
        let written = match self.keys.clone() {
            None => write_whole(&mut writer, batches).await,
            Some(keys) => {
                let names = schema.project(&self.partition_columns)?;
                let folders = names.fields().iter().map(|field| field.name().into()).collect();
                let splitter = Splitter::new(keys, folders, stored, self.limits.partitions);
                partitions::write(&mut writer, splitter, batches, self.limits).await
            }
        };
        writer.end(written).await
    }

    /// Uploads the batches as the one object `key`, and leaves finishing it to the caller; `None` if there are no rows.
    pub async fn write_unfinished(
        &self,
        key: StorageKey,
        schema: SchemaRef,
        batches: Batches,
    ) -> Result<Option<(DataFile, Box<dyn Upload>)>> {
        let mut batches = with_rows(batches);
        let Some(first) = batches.try_next().await? else { return Ok(None) };
        writer::upload(self, key, schema, stream::iter([Ok(first)]).chain(batches).boxed(), |_| ()).await.map(Some)
    }
}

async fn write_whole(writer: &mut Writer<'_>, mut batches: Batches) -> Result<()> {
    let (partition, mut file) = (Partition::default(), None);
    while let Some(batch) = batches.try_next().await? {
        writer.write(&mut file, &partition, batch).await?;
    }
    writer.close(file).await
}

fn with_rows(batches: Batches) -> Batches {
    batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
}
