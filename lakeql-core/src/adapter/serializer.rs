//! Turning records into the bytes of one file format.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::Result;

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileFormat {
    /// Its name in DDL, such as `PARQUET`.
    pub name: &'static str,
    /// Its file ending, without the dot.
    pub extension: &'static str,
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
    fn serialize(
        &self,
        schema: SchemaRef,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<Bytes>>;
}

/// About how many bytes a conformed batch's values take. Unlike Arrow's own measures, it counts
/// only what lies within a slice, at every depth.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| value_bytes(column)).sum()
}

fn value_bytes(array: &dyn Array) -> usize {
    let span = |offsets: &[i32]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
    let items = |offsets: &[i32], items: &dyn Array| value_bytes(&items.slice(offsets[0] as usize, span(offsets)));
    let (each, rest) = match array.data_type() {
        DataType::Utf8 => (4, span(array.as_string::<i32>().offsets())),
        DataType::Binary => (4, span(array.as_binary::<i32>().offsets())),
        DataType::Dictionary(..) => (4, value_bytes(array.as_any_dictionary().values())),
        DataType::FixedSizeBinary(width) => (*width as usize, 0),
        DataType::List(_) => (4, items(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())),
        DataType::Map(..) => (4, items(array.as_map().offsets(), array.as_map().entries())),
        DataType::Struct(_) => (0, array.as_struct().columns().iter().map(|field| value_bytes(field)).sum()),
        other => (other.primitive_width().unwrap_or(1), 0),
    };
    each * array.len() + rest
}
