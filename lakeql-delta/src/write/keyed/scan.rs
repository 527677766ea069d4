//! Reading a table's files with the position of each row, which a query does not tell.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, max, take};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use lakeql_core::strategy::{Caster, compact_batch, keep_compact};
use lakeql_core::{Column, ColumnType, Error, Ident, Result};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;

use super::bounds::Bounds;
use super::footer::{compact, footer};
use crate::engine::Session;
use crate::log::{FileReader, LiveFile, Table};

const BATCH_ROWS: usize = 16_384;
const BATCH_BYTES: i64 = 2 << 20;
const FOOTERS_AT_ONCE: usize = 8;
/// About the batches of a row group.
const SUMMARIES_AHEAD: usize = 12;

/// The files of one version of a table.
pub(super) struct Scan {
    table: Table,
    pub files: Vec<LiveFile>,
    /// For each file with a deletion vector, whether each of its first rows is still there.
    masks: HashMap<usize, Vec<bool>>,
}

/// Rows that follow each other in a file.
pub(super) struct Piece {
    pub file: usize,
    /// The position of the first in its file.
    pub first: u32,
    /// A column may have the denser layout that its file has.
    pub rows: RecordBatch,
    /// Which of them no deletion vector hides.
    pub live: BooleanBuffer,
}

/// What the work on a piece gives, which decides how far a scan may run ahead of its reader.
#[derive(Clone, Copy)]
pub(super) enum Yields {
    Rows,
    /// A few bytes for each row, so that each core can take a row group of its own.
    Summaries,
}

/// A file, and how each wanted column comes from it.
struct Opened {
    file: usize,
    reader: FileReader,
    footer: ArrowReaderMetadata,
    projection: ProjectionMask,
    fills: Vec<Fill>,
}

enum Fill {
    Stored(usize, ColumnType, Box<Caster>),
    /// A partition's value, or the NULL of a column that the file is too old to have.
    Constant(ArrayRef),
}

impl Scan {
    pub async fn open(table: &Table) -> Result<Arc<Self>> {
        let (files, mut masks) = (table.files().await?, HashMap::new());
        if files.iter().any(|file| file.deletion_vector.is_some()) {
            let mut by_url = Session::new(&table.log.storage).deletion_vectors(table).await?;
            for (at, file) in files.iter().enumerate().filter(|(_, file)| file.deletion_vector.is_some()) {
                let mask = table.log.root.join(&file.path).ok().and_then(|url| by_url.remove(url.as_str()));
                let unread = || Error::unsupported(format!("cannot read a deletion vector of {}", table.log.id));
                masks.insert(at, mask.ok_or_else(unread)?);
            }
        }
        Ok(Arc::new(Self { table: table.clone(), files, masks }))
    }

    /// What `work` makes of these columns of these files, in order. Rows outside the bounds may be left out.
    pub fn read<T: Send + 'static>(
        self: &Arc<Self>,
        files: impl IntoIterator<Item = usize>,
        columns: &[Column],
        bounds: Bounds,
        yields: Yields,
        work: impl Fn(Piece) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (schema, work) = (Column::to_arrow_schema(columns), Arc::new(work));
        let (scan, wanted) = (self.clone(), Arc::new((columns.to_vec(), bounds)));
        let open = move |file| {
            let (scan, wanted) = (scan.clone(), wanted.clone());
            async move { scan.row_groups(file, &wanted.0, &wanted.1).await.map(|groups| stream::iter(groups).map(Ok)) }
        };
        let scan = self.clone();
        let (at_once, ahead) = match yields {
            Yields::Rows => (cores().div_ceil(2), cores()),
            Yields::Summaries => (cores().min(8), SUMMARIES_AHEAD),
        };
        let decode = move |(opened, group, first)| {
            let (pieces, work) = (scan.clone().decode(opened, group, first, schema.clone()), work.clone());
            ready(pieces.map(|pieces| spawned_ahead(ahead, pieces.map(move |piece| work(piece?)))))
        };
        let groups = stream::iter(Vec::from_iter(files)).map(open).buffered(FOOTERS_AT_ONCE).try_flatten();
        groups.map_ok(decode).try_buffered(at_once).try_flatten().boxed()
    }

    /// The greatest value of any of these columns of integers or timestamps.
    pub async fn greatest(self: &Arc<Self>, names: &[Ident]) -> Result<Option<i64>> {
        let columns = Vec::from_iter(names.iter().filter_map(|name| self.table.definition.column(name).cloned()));
        let greatest = |piece: Piece| {
            let rows = super::only(&piece.rows, piece.live)?;
            let numbers = rows
                .columns()
                .iter()
                .map(|column| Ok(max(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>())));
            Ok(numbers.collect::<Result<Vec<_>>>()?.into_iter().flatten().max())
        };
        let each = self.read(0..self.files.len(), &columns, Bounds::default(), Yields::Summaries, greatest);
        each.try_fold(None, |all: Option<i64>, one| ready(Ok(all.max(one)))).await
    }

    /// Those of a file that may lie within the bounds, each with the position of its first row.
    async fn row_groups(
        &self,
        file: usize,
        columns: &[Column],
        bounds: &Bounds,
    ) -> Result<Vec<(Arc<Opened>, usize, u32)>> {
        let (log, live) = (&self.table.log, &self.files[file]);
        let partition = live.partition_values(&self.table.definition)?;
        if bounds.exclude_partition(&partition) {
            return Ok(Vec::new());
        }
        let mut reader = FileReader::new(&log.storage, &log.folder.join(log.locate(&live.path)?.as_ref())?, live.size)?;
        let footer = footer(&mut reader).await.map_err(|error| reader.failed(&error))?;
        if u32::try_from(footer.metadata().file_metadata().num_rows()).is_err() {
            return Err(Error::unsupported(format!("{} has a file of over 4 billion rows", log.id)));
        }
        let fields = footer.schema().fields();
        let stored = HashMap::<_, _>::from_iter(fields.iter().enumerate().map(|(at, it)| (Ident::new(it.name()), at)));
        let constant =
            |column: &Column| partition.iter().find(|(name, _)| *name == column.name).map(|(_, it)| it.clone());
        let source = |column: &Column| stored.get(&column.name).copied().filter(|_| constant(column).is_none());
        let mut roots = Vec::from_iter(columns.iter().filter_map(source));
        roots.sort_unstable();
        let fill = |column: &Column| match source(column) {
            Some(at) => Ok(Fill::Stored(
                roots.partition_point(|root| *root < at),
                column.ty.clone(),
                Caster::new(&fields[at], column, false)?.into(),
            )),
            None => Ok(Fill::Constant(constant(column).unwrap_or_else(|| new_null_array(&column.ty.to_arrow(), 1)))),
        };
        let fills = columns.iter().map(fill).collect::<Result<_>>()?;
        let projection = ProjectionMask::roots(footer.parquet_schema(), roots);
        let compact = compact(&footer).map_err(|error| reader.failed(&error))?;
        let opened = Arc::new(Opened { file, reader, footer: compact, projection, fills });
        let (mut groups, mut first) = (Vec::new(), 0u32);
        for (at, group) in footer.metadata().row_groups().iter().enumerate() {
            if !bounds.exclude_row_group(&footer, group) {
                groups.push((opened.clone(), at, first));
            }
            first = first.wrapping_add(group.num_rows() as u32);
        }
        Ok(groups)
    }

    fn decode(
        self: Arc<Self>,
        opened: Arc<Opened>,
        group: usize,
        mut next: u32,
        schema: SchemaRef,
    ) -> Result<BoxStream<'static, Result<Piece>>> {
        let about = opened.footer.metadata().row_group(group);
        let leaves = about.columns().iter().enumerate().filter(|(at, _)| opened.projection.leaf_included(*at));
        // Text in a dictionary is larger once it is decoded.
        let sizes = leaves.map(|(_, it)| {
            it.uncompressed_size()
                .max(it.unencoded_byte_array_data_bytes().unwrap_or(0))
                .max(it.num_values().saturating_mul(8))
        });
        let rows = BATCH_BYTES as f64 * about.num_rows() as f64 / sizes.map(|size| size as f64).sum::<f64>();
        let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(opened.reader.clone(), opened.footer.clone())
            .with_row_groups(vec![group])
            .with_projection(opened.projection.clone())
            .with_batch_size((rows as usize).clamp(1, BATCH_ROWS))
            .build();
        let batches = batches.map_err(|error| opened.reader.failed(&error))?;
        let piece = move |stored: Result<RecordBatch, ParquetError>| {
            let stored = stored.map_err(|error| opened.reader.failed(&error))?;
            let (file, first, count) = (opened.file, next, stored.num_rows());
            next = next.wrapping_add(count as u32);
            let arrays = opened.fills.iter().map(|fill| match fill {
                Fill::Stored(at, ty, caster) => match keep_compact(stored.column(*at), ty) {
                    Some(kept) => Ok(kept),
                    None => caster.cast(stored.column(*at), u64::from(first) + 1),
                },
                Fill::Constant(value) => Ok(take(value, &UInt32Array::from_value(0, count), None)?),
            });
            let rows = compact_batch(&schema, arrays.collect::<Result<_>>()?, count)?;
            let live = match self.masks.get(&file) {
                Some(mask) => BooleanBuffer::collect_bool(count, |at| mask.get(first as usize + at) != Some(&false)),
                None => BooleanBuffer::new_set(count),
            };
            Ok(Piece { file, first, rows, live })
        };
        Ok(batches.map(piece).boxed())
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(16)
}

/// The same items, made a few ahead in a task of their own.
pub(super) fn spawned<T: Send + 'static>(
    items: impl Stream<Item = Result<T>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    spawned_ahead(cores(), items)
}

fn spawned_ahead<T: Send + 'static>(
    ahead: usize,
    items: impl Stream<Item = Result<T>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = futures::channel::mpsc::channel(ahead);
    let task = tokio::spawn(items.map(Ok).forward(sender));
    // A task that dies must not pass for the end of the rows.
    let died = |error| Err(Error::storage("reading rows failed").with_source(error));
    receiver.chain(stream::once(task).filter_map(move |ended| ready(ended.err().map(died)))).boxed()
}
