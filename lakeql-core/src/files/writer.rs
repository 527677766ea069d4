//! The files of one load, each serialized and uploaded by a task of its own.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::FileWriter;
use super::split::Partition;
use crate::adapter::{Batches, DataFile, Serialized, StorageKey, Upload, batch_bytes};
use crate::model::task::joined;
use crate::{Error, Result};

/// Files that take rows at a time.
pub(super) const OPEN_FILES: usize = 8;
/// Files that take rows or are still being finished.
const UNFINISHED_FILES: usize = OPEN_FILES + 4;
/// About the most rows that a serializer holds for a file. Only two such files are finished at a time.
const HELD_BYTES: usize = 20 << 20;

pub(super) struct Writer<'a> {
    files: &'a FileWriter,
    schema: SchemaRef,
    tasks: JoinSet<Result<DataFile>>,
    /// A permit for each byte of rows that closed files may still hold.
    finishing: Arc<Semaphore>,
    give_up: CancellationToken,
    started: Vec<StorageKey>,
    finished: Vec<DataFile>,
}

pub(super) struct OpenFile {
    /// `None` ends the file. A channel that just closes does not, so no file is finished short.
    batches: mpsc::Sender<Option<RecordBatch>>,
    held_bytes: usize,
    shared: Arc<Shared>,
}

/// It lives as long as the file's task.
#[derive(Default)]
struct Shared {
    uploaded: AtomicU64,
    finishing: OnceLock<OwnedSemaphorePermit>,
}

impl<'a> Writer<'a> {
    pub fn new(files: &'a FileWriter, schema: SchemaRef) -> Self {
        let (tasks, give_up) = (JoinSet::new(), CancellationToken::new());
        let finishing = Arc::new(Semaphore::new(2 * HELD_BYTES));
        Self { files, schema, tasks, finishing, give_up, started: vec![], finished: vec![] }
    }

    /// Adds rows to a partition's file, starting one if it has none or its file is full.
    pub async fn write(&mut self, file: &mut Option<OpenFile>, partition: &Partition, rows: RecordBatch) -> Result<()> {
        self.close(file.take_if(|file| file.shared.uploaded.load(Relaxed) >= self.files.limits.file_bytes)).await?;
        let file = match file {
            Some(file) => file,
            None => file.insert(self.open(partition).await?),
        };
        file.held_bytes = (file.held_bytes + batch_bytes(&rows)).min(HELD_BYTES);
        self.send(file, Some(rows)).await
    }

    /// Lets a file finish in the background.
    pub async fn close(&mut self, file: Option<OpenFile>) -> Result<()> {
        let Some(file) = file else { return Ok(()) };
        let permit =
            self.finishing.clone().acquire_many_owned(file.held_bytes as u32).await.map_err(|_| abandoned())?;
        file.shared.finishing.get_or_init(|| permit);
        self.send(&file, None).await
    }

    /// Waits for all files. If they or `written` failed, removes them.
    pub async fn end(mut self, written: Result<()>) -> Result<Vec<DataFile>> {
        let mut outcome = written;
        while !self.tasks.is_empty() {
            if outcome.is_err() {
                self.give_up.cancel();
            }
            let next = self.join_one().await;
            outcome = outcome.and(next);
        }
        if outcome.is_err()
            && !self.started.is_empty()
            && let Err(error) = self.files.storage.delete(&self.started).await
        {
            tracing::warn!(%error, "files of a failed load are left for a later clean-up");
        }
        self.finished.sort_by(|left, right| left.key.cmp(&right.key));
        outcome.map(|()| self.finished)
    }

    async fn join_one(&mut self) -> Result<()> {
        let Some(task) = self.tasks.join_next().await else { return Err(abandoned()) };
        self.finished.push(joined(task)??);
        Ok(())
    }

    async fn send(&mut self, file: &OpenFile, message: Option<RecordBatch>) -> Result<()> {
        while let Some(task) = self.tasks.try_join_next() {
            self.finished.push(joined(task)??);
        }
        if file.batches.send(message).await.is_ok() {
            return Ok(());
        }
        // Its task has failed, and knows why.
        loop {
            self.join_one().await?;
        }
    }

    async fn open(&mut self, partition: &Partition) -> Result<OpenFile> {
        while self.tasks.len() >= UNFINISHED_FILES {
            self.join_one().await?;
        }
        let (stem, extension) = (&self.files.stem, self.files.serializer.format().extension);
        let key =
            self.files.folder.join(&format!("{}{stem}-{:05}.{extension}", partition.folder, self.started.len()))?;
        self.started.push(key.clone());

        let (sender, receiver) = mpsc::channel::<Option<RecordBatch>>(1);
        let batches = stream::try_unfold((receiver, self.give_up.clone()), |(mut receiver, give_up)| async move {
            let message = give_up.run_until_cancelled(receiver.recv()).await.flatten().ok_or_else(abandoned)?;
            Ok(message.map(|batch| (batch, (receiver, give_up))))
        });
        let file = OpenFile { batches: sender, held_bytes: 0, shared: Arc::default() };
        let (files, schema) = (self.files.clone(), self.schema.clone());
        let (partition, shared) = (partition.values.clone(), file.shared.clone());
        self.tasks.spawn(async move {
            let count = |bytes| _ = shared.uploaded.fetch_add(bytes, Relaxed);
            let (file, upload) = upload(&files, key, schema, batches.boxed(), count).await?;
            upload.finish().await?;
            Ok(DataFile { partition, ..file })
        });
        Ok(file)
    }
}

fn abandoned() -> Error {
    Error::cancelled("the load was abandoned")
}

/// Serializes and uploads one file, short of finishing it. After an error the upload is aborted.
pub(super) async fn upload(
    files: &FileWriter,
    key: StorageKey,
    schema: SchemaRef,
    batches: Batches,
    count_bytes: impl Fn(u64),
) -> Result<(DataFile, Box<dyn Upload>)> {
    let mut upload = files.storage.upload(&key).await?;
    let (rows, mut file) = (Arc::new(AtomicU64::new(0)), DataFile::new(key, 0, 0));
    let counted = rows.clone();
    let batches = batches.inspect_ok(move |batch| _ = counted.fetch_add(batch.num_rows() as u64, Relaxed));
    let mut encoded = files.serializer.serialize(schema, batches.boxed());
    let sent: Result<()> = async {
        while let Some(Serialized { bytes, statistics }) = encoded.try_next().await? {
            let length = bytes.len() as u64;
            upload.write(bytes).await?;
            file.size += length;
            if let Some(statistics) = statistics.filter(|_| files.keeps_statistics) {
                file.statistics = statistics;
            }
            count_bytes(length);
            files.progress.add_bytes(length);
        }
        Ok(())
    }
    .await;
    if let Err(error) = sent {
        if let Err(error) = upload.abort().await {
            tracing::warn!(%error, "an unfinished upload is left in the store");
        }
        return Err(error);
    }
    Ok((DataFile { rows: rows.load(Relaxed), ..file }, upload))
}
