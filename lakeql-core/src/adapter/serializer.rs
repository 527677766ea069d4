//! Turning records into the bytes of one file format.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use futures::stream::BoxStream;

use super::FileStatistics;
use crate::Result;

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileFormat {
    /// Its name in DDL, such as `PARQUET`.
    pub name: &'static str,
    /// Its file ending, without the dot.
    pub extension: &'static str,
}

/// The next part of a file. A serializer that has no statistics makes each from its [`Bytes`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Serialized {
    /// The file's next bytes.
    pub bytes: Bytes,
    /// With the last part, the statistics of the whole file.
    pub statistics: Option<FileStatistics>,
}

impl From<Bytes> for Serialized {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, statistics: None }
    }
}

/// Writes conformed batches as files of one format.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
pub trait Serializer: Send + Sync {
    /// The format, which the table's DDL declares.
    fn format(&self) -> FileFormat;

    /// Whether its files hold a column of this type exactly. A write that has any other is refused before it starts.
    ///
    /// It is also asked about two denser layouts, which save a conversion where the input has them: text as
    /// `Dictionary(Int32, Utf8)`, and a decimal of up to 18 digits as `Decimal64`. If it takes one, any batch may
    /// have it. The schema that [`serialize`](Self::serialize) gets has `Utf8` and `Decimal128` either way.
    fn takes(&self, ty: &DataType) -> bool {
        !matches!(ty, DataType::Dictionary(..) | DataType::Decimal64(..))
    }

    /// Encodes batches as one file, off the async runtime, giving bytes as they are ready.
    ///
    /// Names, nullability and metadata are the schema's, at every depth. The batches match it by position.
    fn serialize(
        &self,
        schema: SchemaRef,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<Serialized>>;
}
