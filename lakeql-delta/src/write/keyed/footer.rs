//! The types in which a table's files are decoded.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use lakeql_storage::stored_layout;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;

use crate::log::FileReader;

/// A footer whose timestamps are all instants, as writers disagree on how to mark them. Spark's INT96 would
/// otherwise be nanoseconds, which wrap outside the years 1677 to 2262.
pub(super) async fn footer(reader: &mut FileReader) -> Result<ArrowReaderMetadata, ParquetError> {
    fn as_instants(field: &FieldRef, has_int96: bool) -> FieldRef {
        let inner = |field| as_instants(field, has_int96);
        let data_type = match field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, None) if has_int96 => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            DataType::Timestamp(unit, None) => DataType::Timestamp(*unit, Some("UTC".into())),
            DataType::List(item) => DataType::List(inner(item)),
            DataType::Map(entry, sorted) => DataType::Map(inner(entry), *sorted),
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
            _ => return field.clone(),
        };
        Arc::new(field.as_ref().clone().with_data_type(data_type))
    }
    let plain = ArrowReaderMetadata::try_new(reader.get_metadata(None).await?, options())?;
    let has_int96 = plain.parquet_schema().columns().iter().any(|leaf| leaf.physical_type() == Physical::INT96);
    with_fields(&plain, plain.schema().fields().iter().map(|field| as_instants(field, has_int96)).collect())
}

/// The same footer, for decoding dictionaries and narrow decimals as they are stored.
pub(super) fn compact(footer: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let (mut fields, leaves) = (footer.schema().fields().to_vec(), footer.parquet_schema());
    for leaf in 0..leaves.num_columns() {
        if let Some(field) = fields.get_mut(leaves.get_column_root_idx(leaf))
            && let Some(layout) = stored_layout(footer.metadata(), leaf, field.data_type())
        {
            *field = Arc::new(field.as_ref().clone().with_data_type(layout));
        }
    }
    with_fields(footer, fields)
}

fn with_fields(footer: &ArrowReaderMetadata, fields: Vec<FieldRef>) -> Result<ArrowReaderMetadata, ParquetError> {
    match footer.schema().fields()[..] == fields {
        true => Ok(footer.clone()),
        false => {
            ArrowReaderMetadata::try_new(footer.metadata().clone(), options().with_schema(Schema::new(fields).into()))
        }
    }
}

fn options() -> ArrowReaderOptions {
    ArrowReaderOptions::new().with_skip_arrow_metadata(true)
}
