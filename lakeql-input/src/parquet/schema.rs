//! The Arrow types in which a Parquet file's columns are decoded.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use lakeql_core::ColumnType;
use lakeql_storage::stored_layout;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::{BATCH_ROWS, bytes_of};
use crate::options::Options;
use crate::source::Cursor;

/// The file's Arrow schema, with its UUIDs marked and a unit that holds its INT96 timestamps. For a write, a column
/// that the file holds in a dictionary or as 64-bit decimals stays so.
pub(super) fn schema(cursor: &Cursor, options: &Options) -> Result<SchemaRef, ParquetError> {
    let file = ArrowReaderMetadata::load(cursor, ArrowReaderOptions::new())?;
    let mut leaves = file.parquet_schema().columns().iter().enumerate();
    let mut adjust = |field: &FieldRef| {
        let Some((index, leaf)) = leaves.next() else { return Ok(field.clone()) };
        if options.shaping.drops(&leaf.path().parts()[0].as_str().into()) {
            return Ok(field.clone());
        }
        let field = Field::clone(field).with_data_type(plain(field.data_type()));
        Ok(Arc::new(match (leaf.physical_type(), leaf.logical_type_ref(), field.data_type().clone()) {
            (Physical::INT96, _, DataType::Timestamp(_, zone)) => {
                field.with_data_type(DataType::Timestamp(int96_unit(cursor, file.metadata(), index, leaf)?, zone))
            }
            (_, Some(LogicalType::Uuid), _) => field.with_metadata(ColumnType::Uuid.to_field("").metadata().clone()),
            (_, _, ty)
                if !options.plain_layouts
                    && let Some(layout) = stored_layout(file.metadata(), index, &ty) =>
            {
                field.with_data_type(layout)
            }
            _ => field,
        }))
    };
    let fields = file.schema().fields().iter().map(|field| map_leaves(field, &mut adjust));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>, _>>()?)))
}

/// The layout that a write wants, whichever the file's writer had in memory.
fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        other => other.clone(),
    }
}

type Adjusted = Result<FieldRef, ParquetError>;

fn map_leaves(field: &FieldRef, adjust: &mut dyn FnMut(&FieldRef) -> Adjusted) -> Adjusted {
    let mut inner = |field| map_leaves(field, adjust);
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(inner(item)?),
        DataType::LargeList(item) => DataType::LargeList(inner(item)?),
        DataType::ListView(item) => DataType::ListView(inner(item)?),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)?),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item)?, *size),
        DataType::Map(entry, sorted) => DataType::Map(inner(entry)?, *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect::<Result<_, _>>()?),
        _ => return adjust(field),
    };
    Ok(Arc::new(Field::clone(field).with_data_type(data_type)))
}

/// INT96 has nanoseconds over any year. Arrow's nanoseconds wrap outside 1677 to 2262 and its
/// microseconds drop digits, both silently, so the values choose.
fn int96_unit(
    cursor: &Cursor,
    file: &ParquetMetaData,
    index: usize,
    leaf: &ColumnDescPtr,
) -> Result<TimeUnit, ParquetError> {
    let (mut has_nanos, mut is_far) = (false, false);
    for group in file.row_groups() {
        let cursor = cursor.expecting([bytes_of(group.column(index))]);
        let pages = SerializedPageReader::new(Arc::new(cursor), group.column(index), group.num_rows() as usize, None)?;
        let mut reader = ColumnReaderImpl::<Int96Type>::new(leaf.clone(), Box::new(pages));
        let mut values = Vec::new();
        while reader.read_records(BATCH_ROWS, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values)?.0 > 0 {
            for value in values.drain(..) {
                has_nanos |= value.to_nanos() != value.to_micros().wrapping_mul(1000);
                is_far |= value.to_seconds().unsigned_abs() >= i64::MAX as u64 / 1_000_000_000;
            }
        }
    }
    match (has_nanos, is_far) {
        (false, _) => Ok(TimeUnit::Microsecond),
        (true, false) => Ok(TimeUnit::Nanosecond),
        (true, true) => Err(ParquetError::General(format!(
            "column {} has both nanoseconds and years outside 1677 to 2262, which no one type holds",
            leaf.path()
        ))),
    }
}
