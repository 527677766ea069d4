//! Parquet files. Columns are decoded side by side, so memory does not grow with a row group.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use lakeql_core::{ColumnType, Error, Records, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, Encoding, LogicalType, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use crate::ReadProgress;
use crate::parallel::{guarded, on_thread};
use crate::source::{Cursor, Source};

const BATCH_ROWS: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;
/// The columns are shared among at most this many decoders.
const DECODERS: usize = 64;

/// With `compact`, a column that the file holds in a dictionary or as 64-bit decimals stays so.
pub(crate) fn open(source: Arc<Source>, progress: ReadProgress, compact: bool) -> Result<Records> {
    let cursor = source.cursor()?;
    let schema = guarded(|| schema(&cursor, compact).map_err(invalid)).map_err(|error| source.failed(error))?;
    let wanted = schema.clone();
    // The footer is read again here, as those of many files would not fit in memory.
    let batches = on_thread(2, move |send| {
        let cursor = source.cursor()?;
        guarded(|| decode(&cursor, &wanted, &progress, send)).map_err(|error| source.failed(error))
    });
    Ok(Records::from_stream(schema, batches))
}

fn invalid(error: ParquetError) -> Error {
    Error::input(error.to_string()).with_source(error)
}

fn decode(
    cursor: &Cursor,
    schema: &SchemaRef,
    progress: &ReadProgress,
    send: &dyn Fn(RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut file = ArrowReaderMetadata::load(cursor, ArrowReaderOptions::new()).map_err(invalid)?;
    if file.schema().fields() != schema.fields() {
        let options = ArrowReaderOptions::new().with_schema(schema.clone());
        file = ArrowReaderMetadata::try_new(file.metadata().clone(), options).map_err(invalid)?;
    }
    let columns = Vec::from_iter(0..schema.fields().len());
    let groups = file.metadata().row_groups();
    let all_rows = groups.iter().map(|group| group.num_rows() as f64).sum::<f64>();
    for (index, group) in groups.iter().enumerate().filter(|_| !columns.is_empty()) {
        let decoder = |columns: &[usize]| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(cursor.clone(), file.clone())
                .with_row_groups(vec![index])
                .with_projection(ProjectionMask::roots(file.parquet_schema(), columns.iter().copied()))
                .with_batch_size(batch_rows(group))
                .build()
        };
        let decoders = columns.chunks(columns.len().div_ceil(DECODERS)).map(decoder);
        let (mut decoders, mut rows) = (decoders.collect::<Result<Vec<_>, _>>().map_err(invalid)?, 0);
        loop {
            let pieces: Vec<_> = decoders.par_iter_mut().with_max_len(1).filter_map(Iterator::next).collect();
            if pieces.is_empty() {
                break;
            }
            let pieces = pieces.into_iter().collect::<Result<Vec<_>, _>>()?;
            let batch =
                RecordBatch::try_new(schema.clone(), pieces.iter().flat_map(RecordBatch::columns).cloned().collect())?;
            rows += batch.num_rows() as i64;
            progress.add_read((cursor.size as f64 * batch.num_rows() as f64 / all_rows) as u64);
            send(batch)?;
        }
        if rows != group.num_rows() {
            let said = group.num_rows();
            return Err(Error::input(format!("it is corrupt: a row group of {said} rows has {rows}")));
        }
    }
    Ok(())
}

fn batch_rows(group: &RowGroupMetaData) -> usize {
    let sizes = group.columns().iter().map(|column| {
        let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        column.uncompressed_size().max(text).max(column.num_values().saturating_mul(4)) as f64
    });
    ((BATCH_BYTES as f64 * group.num_rows() as f64 / sizes.sum::<f64>()) as usize).clamp(1, BATCH_ROWS)
}

/// The file's Arrow schema, with its UUIDs marked and a unit that holds its INT96 timestamps.
fn schema(cursor: &Cursor, compact: bool) -> Result<SchemaRef, ParquetError> {
    let file = ArrowReaderMetadata::load(cursor, ArrowReaderOptions::new())?;
    let mut leaves = file.parquet_schema().columns().iter().enumerate();
    let mut adjust = |field: &FieldRef| {
        let Some((index, leaf)) = leaves.next() else { return Ok(field.clone()) };
        let field = Field::clone(field).with_data_type(plain(field.data_type()));
        let compact = compact && leaf.path().parts().len() == 1 && leaf.max_rep_level() == 0;
        Ok(Arc::new(match (leaf.physical_type(), leaf.logical_type_ref(), field.data_type().clone()) {
            (Physical::INT96, _, DataType::Timestamp(_, zone)) => {
                field.with_data_type(DataType::Timestamp(int96_unit(cursor, file.metadata(), index, leaf)?, zone))
            }
            (_, Some(LogicalType::Uuid), _) => field.with_metadata(ColumnType::Uuid.to_field("").metadata().clone()),
            (Physical::INT32 | Physical::INT64, _, DataType::Decimal128(precision @ ..=18, scale)) if compact => {
                field.with_data_type(DataType::Decimal64(precision, scale))
            }
            (_, _, DataType::Utf8) if compact && is_coded_text(file.metadata(), index, leaf) => {
                field.with_data_type(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
            }
            _ => field,
        }))
    };
    let fields = file.schema().fields().iter().map(|field| map_leaves(field, &mut adjust));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>, _>>()?)))
}

/// Whether a column is mostly codes into small dictionaries. A value in full would take over four bytes.
fn is_coded_text(file: &ParquetMetaData, index: usize, leaf: &ColumnDescPtr) -> bool {
    let chunks = || file.row_groups().iter().map(|group| group.column(index));
    let is_coded = |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let surplus = chunks().map(|chunk| chunk.uncompressed_size() as f64 - 2.0 * chunk.num_values() as f64);
    leaf.converted_type() == ConvertedType::UTF8
        && chunks().all(|chunk| chunk.encodings().any(is_coded))
        && surplus.sum::<f64>() < 0.0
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
        let pages =
            SerializedPageReader::new(Arc::new(cursor.clone()), group.column(index), group.num_rows() as usize, None)?;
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

impl Length for Cursor {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Cursor {
    type T = BufReader<Self>;

    /// Page headers are read this way, and are short.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes_at(start, length)?.into())
    }
}
