//! Rows on their way in or out: a schema and a stream of Arrow batches.

mod expected;
mod file_set;
mod rows;
#[cfg(test)]
mod tests;
mod typed;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

pub use self::expected::Expected;
pub use self::file_set::{FileSet, InputFile};
use self::rows::Kept;
use crate::{Column, Error, Result};

/// A schema and a stream of Arrow batches that have it.
pub struct Records {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
    /// The rows behind the batches, while none has been taken, if a table may want them otherwise.
    kept: Option<Box<Kept>>,
}

impl Records {
    /// Records from a stream. An error in it fails the write before any commit.
    pub fn from_stream(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        let expected = schema.clone();
        let checked = batches.map(move |batch| {
            let batch = batch?;
            let (found, wanted) = (batch.schema_ref().fields(), expected.fields());
            let same = found.len() == wanted.len()
                && found.iter().zip(wanted).all(|(a, b)| a.name() == b.name() && a.data_type() == b.data_type());
            if same {
                Ok(batch)
            } else {
                Err(Error::input(format!("a batch has the columns ({}), not ({expected})", batch.schema_ref())))
            }
        });
        Self { schema, batches: checked.boxed(), kept: None }
    }

    /// Records from batches in memory.
    pub fn from_batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::from_stream(schema, futures::stream::iter(batches.into_iter().map(Ok)))
    }

    /// The schema of every batch.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Reads all rows into one batch.
    pub async fn into_batch(self) -> Result<RecordBatch> {
        let batches: Vec<_> = self.batches.try_collect().await?;
        Ok(arrow::compute::concat_batches(&self.schema, &batches)?)
    }
}

impl Stream for Records {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.kept = None;
        self.batches.poll_next_unpin(context)
    }
}

impl From<RecordBatch> for Records {
    fn from(batch: RecordBatch) -> Self {
        Self::from_batches(batch.schema(), vec![batch])
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// Input that is read only once the target is known, so that the table's types can drive the parsing.
#[async_trait]
pub trait OpenRecords: Send {
    /// Opens the input. `table` has the existing table's columns, and is empty if there is none.
    async fn open(self: Box<Self>, table: &[Column]) -> Result<Records>;

    /// What a write calls. Input that can widen a column, or tell a missing value from NULL, implements it too.
    async fn open_as(self: Box<Self>, expected: &Expected) -> Result<Records> {
        self.open(&expected.declared_columns()).await
    }

    /// The same input, opened with types from its first rows where [`open`](Self::open) would read
    /// it all twice. If a later row proves them wrong, it fails with
    /// [`Condition::WrongGuess`](crate::Condition::WrongGuess), and the write starts again with `self`.
    fn guess(&self) -> Option<Box<dyn OpenRecords>> {
        None
    }

    /// Its files, if only those that the table has not had are to be loaded. A write then opens those alone.
    fn new_files(&self) -> Option<Arc<dyn FileSet>> {
        None
    }
}

/// What a write reads.
pub enum Input {
    /// Records.
    Records(Records),
    /// Input such as files, opened once the target is known.
    Deferred(Box<dyn OpenRecords>),
    /// A query on the source being written to. It runs inside the engine where the target allows.
    Query(String),
}

impl Input {
    /// A query on the source being written to.
    pub fn query(sql: impl Into<String>) -> Self {
        Self::Query(sql.into())
    }
}

impl From<Records> for Input {
    fn from(records: Records) -> Self {
        Self::Records(records)
    }
}

impl From<RecordBatch> for Input {
    fn from(batch: RecordBatch) -> Self {
        Self::Records(batch.into())
    }
}

impl<T: OpenRecords + 'static> From<T> for Input {
    fn from(input: T) -> Self {
        Self::Deferred(Box::new(input))
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Records(records) => records.fmt(f),
            Self::Deferred(_) => f.write_str("Deferred"),
            Self::Query(sql) => f.debug_tuple("Query").field(sql).finish(),
        }
    }
}
