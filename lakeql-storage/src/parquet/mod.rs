//! Parquet files, encoded on all cores while they upload.
//!
//! Rows are cut into row groups, and the columns of a group are encoded side by side. A
//! column is seen whole before its encoding is chosen, and is then written a slice at a time,
//! which takes a fraction of the work of the `parquet` crate's value-by-value writer. That crate
//! writes page headers and the footer.

mod bytes_column;
mod chunk;
mod codec;
mod dictionary;
mod gather;
mod layout;
mod levels;
mod number_column;
mod pack;
mod row_group;
mod schema;
mod statistics;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use lakeql_core::adapter::{FileFormat, Serialized};
use lakeql_core::{Error, Result, Serializer};
use parquet::errors::ParquetError;
use tokio::sync::{Semaphore, oneshot};

use self::chunk::{Encoded, Style};
pub use self::codec::Codec;
use self::gather::Gatherer;
pub use self::layout::stored_layout;
use self::row_group::{Encoder, File};

const GROUP_BYTES: usize = 20 << 20;

/// Writes Parquet that every engine reads: dictionary and plain encodings in version 1 pages, with statistics
/// for each row group. A field's `PARQUET:field_id` metadata becomes its id.
///
/// The files that a serializer and its clones write at one time share one memory budget.
#[derive(Debug, Clone)]
pub struct ParquetSerializer {
    style: Style,
    group_bytes: usize,
    /// A permit for each row group that may be encoded at a time.
    encoding: Arc<Semaphore>,
    /// How many files still take rows.
    open_files: Arc<AtomicUsize>,
}

impl Default for ParquetSerializer {
    fn default() -> Self {
        let encoding = Arc::new(Semaphore::new(*GROUPS_AT_ONCE));
        Self { style: Style::default(), group_bytes: GROUP_BYTES, encoding, open_files: Arc::default() }
    }
}

impl ParquetSerializer {
    /// Allows `DELTA_BINARY_PACKED` and `DELTA_LENGTH_BYTE_ARRAY`, which are smaller and quicker to write.
    /// Impala, Iceberg's vectorized reader for Spark, and Spark before 3.4 cannot read them.
    #[must_use]
    pub fn compact_encodings(self, compact: bool) -> Self {
        Self { style: Style { compact, ..self.style }, ..self }
    }

    /// Sets how pages are compressed.
    #[must_use]
    pub fn codec(self, codec: Codec) -> Self {
        Self { style: Style { codec, ..self.style }, ..self }
    }

    /// How pages are compressed.
    pub fn page_codec(&self) -> Codec {
        self.style.codec
    }

    /// Sets the most bytes of a row group's rows, as they lie in memory: 20 MiB unless set, and held to between
    /// 64 KiB and 1 GiB. A write holds several groups at once. They shrink to as little as a fifth while several
    /// files are open, and never have over 1,048,576 rows.
    #[must_use]
    pub fn row_group_bytes(self, bytes: usize) -> Self {
        Self { group_bytes: bytes.clamp(64 << 10, 1 << 30), ..self }
    }
}

/// A group's columns keep a few cores busy, and each further group costs memory.
static GROUPS_AT_ONCE: LazyLock<usize> =
    LazyLock::new(|| (std::thread::available_parallelism().map_or(1, usize::from) / 2).clamp(2, 4));

impl Serializer for ParquetSerializer {
    fn format(&self) -> FileFormat {
        FileFormat { name: "PARQUET", extension: "parquet" }
    }

    fn takes(&self, ty: &DataType) -> bool {
        schema::convert(&vec![Field::new("", ty.clone(), true)].into()).is_ok()
    }

    fn serialize(
        &self,
        schema: SchemaRef,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<Serialized>> {
        let encoder = Encoder::new(schema.clone(), self.style).map(Arc::new);
        let (file, encoder) = match encoder.and_then(|encoder| Ok((File::new(encoder.clone())?, encoder))) {
            Ok(started) => started,
            Err(error) => return stream::iter([Err(failed(error))]).boxed(),
        };
        let permits = self.encoding.clone();
        let groups = Gatherer::new(schema, batches, self.group_bytes, self.open_files.clone());
        let encoded = groups.into_stream().and_then(move |group| {
            let (encoder, permits) = (encoder.clone(), permits.clone());
            async move {
                let permit = permits.acquire_owned().await;
                Ok(on_pool(move || {
                    let _permit = permit;
                    encoder.encode(group)
                }))
            }
        });
        assemble(file, encoded.try_buffered(*GROUPS_AT_ONCE).boxed()).boxed()
    }
}

/// Gives each row group's bytes in turn, and then the footer's.
fn assemble(file: File, groups: BoxStream<'static, Result<Vec<Encoded>>>) -> impl Stream<Item = Result<Serialized>> {
    stream::try_unfold(Some((file, groups)), |state| async move {
        let Some((mut file, mut groups)) = state else { return Ok(None) };
        match groups.try_next().await? {
            Some(group) => Ok(Some((file.append(group).map_err(failed)?, Some((file, groups))))),
            None => Ok(Some((on_pool(move || file.finish()).await?, None))),
        }
    })
}

/// Starts `work` at once on the thread pool.
fn on_pool<T: Send + 'static, Work: FnOnce() -> parquet::errors::Result<T> + Send + 'static>(
    work: Work,
) -> impl Future<Output = Result<T>> + use<T, Work> {
    let (sender, receiver) = oneshot::channel();
    // A panic on the pool would abort the process; here it reaches the caller.
    rayon::spawn_fifo(move || _ = sender.send(catch_unwind(AssertUnwindSafe(work))));
    async {
        let done = receiver.await.map_err(|_| Error::cancelled("the encoding threads have stopped"))?;
        done.unwrap_or_else(|panic| resume_unwind(panic)).map_err(failed)
    }
}

fn failed(error: ParquetError) -> Error {
    let own = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref().cloned());
    own.unwrap_or_else(|| Error::storage(format!("cannot encode Parquet: {error}")).with_source(error))
}
