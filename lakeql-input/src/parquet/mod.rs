//! Parquet files. Columns are decoded side by side, so memory does not grow with a row group.

mod schema;

use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use lakeql_core::{Error, Records, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use crate::ReadProgress;
use crate::align::batch_of;
use crate::parallel::{guarded, on_thread, with_help};
use crate::reader::Reader;
use crate::source::{AHEAD_BYTES, Cursor, Source};

const BATCH_ROWS: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;
/// The columns are shared among at most this many decoders.
const DECODERS: usize = 64;

pub(crate) fn open(source: Arc<Source>, reader: &Reader) -> Result<Records> {
    let (cursor, options) = (source.cursor()?, &reader.options);
    let stored = guarded(|| schema::schema(&cursor, options).map_err(invalid)).map_err(|error| source.failed(error))?;
    let (mut fields, mut columns) = (stored.fields().to_vec(), Vec::new());
    for (at, field) in fields.iter_mut().enumerate() {
        match options.shaping.drops(&field.name().into()) {
            true => *field = Arc::new(Field::new(field.name(), DataType::Null, true)),
            false => columns.push(at),
        }
    }
    let schema = Arc::new(Schema::new(fields));
    let decoding = Decoding { stored, schema: schema.clone(), columns, progress: reader.progress.clone() };
    // The footer is read again here, as those of many files would not fit in memory.
    let batches = on_thread(2, move |send| {
        let cursor = source.cursor()?;
        guarded(|| decoding.file(&cursor, send)).map_err(|error| source.failed(error))
    });
    Ok(Records::from_stream(schema, batches))
}

fn invalid(error: ParquetError) -> Error {
    Error::input(error.to_string()).with_source(error)
}

struct Decoding {
    stored: SchemaRef,
    /// That of the batches, in which a column that is left out has only its name.
    schema: SchemaRef,
    /// The positions of the others.
    columns: Vec<usize>,
    progress: ReadProgress,
}

impl Decoding {
    fn file(&self, cursor: &Cursor, send: &dyn Fn(RecordBatch) -> Result<()>) -> Result<()> {
        let mut file = ArrowReaderMetadata::load(cursor, ArrowReaderOptions::new()).map_err(invalid)?;
        if file.schema().fields() != self.stored.fields() {
            let options = ArrowReaderOptions::new().with_schema(self.stored.clone());
            file = ArrowReaderMetadata::try_new(file.metadata().clone(), options).map_err(invalid)?;
        }
        let groups = file.metadata().row_groups();
        let all_rows = groups.iter().map(|group| group.num_rows() as f64).sum::<f64>();
        let send = |batch: RecordBatch| {
            self.progress.add_read((cursor.size as f64 * batch.num_rows() as f64 / all_rows) as u64);
            send(batch)
        };
        let wanted = ProjectionMask::roots(file.parquet_schema(), self.columns.iter().copied());
        let mut next = 0;
        while next < groups.len() && !self.stored.fields().is_empty() {
            // Small row groups are fetched together.
            let (first, mut ranges, mut bytes) = (next, Vec::new(), 0_u64);
            while let Some(group) = groups.get(next).filter(|_| bytes < AHEAD_BYTES / 2) {
                let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| wanted.leaf_included(*leaf));
                for range in chunks.map(|(_, chunk)| bytes_of(chunk)) {
                    bytes = bytes.saturating_add(range.end - range.start);
                    ranges.push(range);
                }
                next += 1;
            }
            let cursor = cursor.expecting(ranges);
            (first..next).try_for_each(|index| self.group(&file, index, &cursor, &send))?;
        }
        Ok(())
    }

    fn group(
        &self,
        file: &ArrowReaderMetadata,
        index: usize,
        cursor: &Cursor,
        send: &dyn Fn(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let group = file.metadata().row_group(index);
        let decoder = |columns: &[usize]| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(cursor.clone(), file.clone())
                .with_row_groups(vec![index])
                .with_projection(ProjectionMask::roots(file.parquet_schema(), columns.iter().copied()))
                .with_batch_size(batch_rows(group))
                .build()
        };
        // A decoder of no columns still counts the rows.
        let shares = self.columns.chunks(self.columns.len().div_ceil(DECODERS).max(1));
        let decoders = shares.chain(self.columns.is_empty().then_some(&[][..])).map(decoder);
        let (mut decoders, mut rows) = (decoders.collect::<Result<Vec<_>, _>>().map_err(invalid)?, 0);
        loop {
            let pieces: Vec<_>;
            let decoded = with_help(decoders, |mut decoder| Ok((decoder.next().transpose()?, decoder)))?;
            (pieces, decoders) = decoded.into_iter().unzip();
            let pieces = Vec::from_iter(pieces.into_iter().flatten());
            let Some(count) = pieces.first().map(RecordBatch::num_rows) else { break };
            let mut arrays = vec![Arc::new(NullArray::new(count)) as ArrayRef; self.schema.fields().len()];
            for (at, array) in self.columns.iter().zip(pieces.iter().flat_map(RecordBatch::columns)) {
                arrays[*at] = array.clone();
            }
            rows += count as i64;
            send(batch_of(&self.schema, arrays, count)?)?;
        }
        match group.num_rows() {
            said if said == rows => Ok(()),
            said => Err(Error::input(format!("it is corrupt: a row group of {said} rows has {rows}"))),
        }
    }
}

fn bytes_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = chunk.byte_range();
    start..start.saturating_add(length)
}

fn batch_rows(group: &RowGroupMetaData) -> usize {
    let sizes = group.columns().iter().map(|column| {
        let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        column.uncompressed_size().max(text).max(column.num_values().saturating_mul(4)) as f64
    });
    ((BATCH_BYTES as f64 * group.num_rows() as f64 / sizes.sum::<f64>()) as usize).clamp(1, BATCH_ROWS)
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
