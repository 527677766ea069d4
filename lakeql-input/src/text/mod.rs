//! The two passes over text files: one that finds the types, and one that builds the batches.
//!
//! A guess cuts the first pass short, and has the second check every row against its types.

mod chunks;
pub(crate) mod csv;
pub(crate) mod json;
mod pointer;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{TryStreamExt, stream::BoxStream};
use lakeql_core::{Column, Condition, Error, Records, Result};
use lakeql_types::infer::Reading;

use self::chunks::{Chunk, Chunks};
use crate::align::Part;
use crate::open::Types;
use crate::parallel::{detached, in_order, side_by_side};
use crate::partitions::{Partitions, fill};
use crate::reader::Reader;
use crate::rejects::{Fault, Reject};
use crate::source::Source;

const CHUNK_BYTES: usize = 1 << 20;
/// A guess reads about this much of all files together, so that small ones are not parsed twice.
const SAMPLE_BYTES: usize = 16 << 20;
const LEAST_SAMPLE_BYTES: usize = 16 << 10;
/// Checking a chunk against a guess costs as much, for each column, as a first pass over this many bytes.
const CHECK_BYTES: usize = 64;
/// How many files are opened before their turn, so that a store has their first bytes on the way.
const FILES_AHEAD: usize = 4;

/// Text files of one format, read as one input.
pub(crate) trait TextFiles: Sized + Send + Sync + 'static {
    /// What rows show about their columns.
    type Seen: Default + Send + Sync + 'static;
    /// How the columns are read.
    type Plan: Send + Sync + 'static;
    /// What the start of a file says.
    type Head: Send + 'static;

    fn head(source: &Arc<Source>, reader: &Reader) -> Result<Self::Head>;
    fn new(heads: Vec<Self::Head>, reader: Arc<Reader>) -> Result<Self>;
    /// How many bytes of a file come before its rows.
    fn rows_start(&self, file: usize) -> usize;
    /// The length of the whole rows in these bytes.
    fn cut(&self, file: usize, bytes: &[u8], is_first: bool) -> usize;

    fn observe(&self, chunk: Chunk) -> Result<Self::Seen>;
    fn merge(seen: &mut Self::Seen, later: Self::Seen) -> Result<()>;
    /// Whether it has shown neither a column nor a row.
    fn is_blank(seen: &Self::Seen) -> bool;
    fn decide(&self, seen: &Self::Seen) -> Result<Self::Plan>;

    fn columns(&self, plan: &Self::Plan) -> Vec<Column>;
    fn readings(plan: &Self::Plan) -> Vec<&Reading>;
    /// The size of chunk that gives batches of a good size.
    fn chunk_bytes(&self, seen: &Self::Seen, plan: &Self::Plan) -> usize;
    /// The good rows and the bad. If the plan was guessed from `sample`, fails with [`wrong_guess`]
    /// where these rows would have changed it.
    fn parse(&self, chunk: Chunk, plan: &Self::Plan, schema: &SchemaRef, sample: Option<&Self::Seen>)
    -> Result<Parsed>;
}

pub(crate) struct Parsed {
    batch: RecordBatch,
    rejects: Vec<Reject>,
}

/// The rows of a chunk that cannot be loaded.
#[derive(Default)]
struct BadRows {
    /// Where each is in the chunk, and why it is bad.
    rows: Vec<(Range<usize>, Fault)>,
    /// The indexes of those that are in the batch.
    built: Vec<usize>,
}

impl BadRows {
    fn take_from(self, mut batch: RecordBatch, bytes: &[u8], place: &chunks::Place) -> Result<Parsed> {
        if !self.built.is_empty() {
            let mut keep = vec![true; batch.num_rows()];
            self.built.iter().for_each(|&row| keep[row] = false);
            batch = arrow::compute::filter_record_batch(&batch, &BooleanArray::from(keep))?;
        }
        Ok(Parsed { batch, rejects: place.rejects(bytes, self.rows) })
    }
}

fn wrong_guess() -> Error {
    Error::input("the first rows do not settle the types of the columns").with_condition(Condition::WrongGuess)
}

pub(crate) async fn open<T: TextFiles>(
    sources: Vec<Arc<Source>>,
    reader: Arc<Reader>,
    partitions: &Partitions,
    types: Types,
) -> Result<Part> {
    let name = sources[0].name.clone();
    let own_reader = reader.clone();
    let heads = side_by_side(sources.clone(), move |source| T::head(&source, &own_reader)).await?;
    let input = Arc::new(Input { files: T::new(heads, reader.clone())?, sources, reader });

    let (size, most) = match types {
        Types::FromAllRows => (CHUNK_BYTES, usize::MAX),
        Types::FromFirstRows => ((SAMPLE_BYTES / input.sources.len()).clamp(LEAST_SAMPLE_BYTES, CHUNK_BYTES), 1),
    };
    let (mut seen, mut ends) = (T::Seen::default(), 0);
    let mut observed = input.each_chunk(size, most, |files, chunk| Ok((chunk.place.is_last, files.observe(chunk)?)));
    while let Some((is_last, later)) = observed.try_next().await? {
        ends += usize::from(is_last);
        T::merge(&mut seen, later)?;
    }
    let guessing = ends < input.sources.len();
    let plan = input.files.decide(&seen).map_err(|error| if guessing { wrong_guess() } else { error })?;
    let (size, readings) = (input.files.chunk_bytes(&seen, &plan), T::readings(&plan));
    // Beside decimal commas, a value as plain as 1.234 is in doubt, and the check sees only unusual ones.
    let is_unsafe = readings.iter().any(|reading| reading.has_decimal_comma());
    if guessing && (is_unsafe || size < readings.len() * CHECK_BYTES) {
        return Err(wrong_guess());
    }
    readings.into_iter().filter_map(|reading| reading.note.clone()).for_each(|note| input.reader.progress.note(note));

    // With only its folder's columns, an empty new file would seem to lack all the others.
    let is_blank = input.reader.options.new_files && !guessing && T::is_blank(&seen);
    let partitions = if is_blank { &Partitions::default() } else { partitions };
    let columns = input.files.columns(&plan);
    let (own, shared) = (Column::to_arrow_schema(&columns), partitions.within(&columns));
    let (added, schema) = partitions.beside(&own);
    let with = schema.clone();
    let parsed = input.each_chunk(size, usize::MAX, move |files, chunk| {
        let source = chunk.place.source.clone();
        let Parsed { batch, rejects } = files.parse(chunk, &plan, &own, guessing.then_some(&seen))?;
        Ok((added.add_to(fill(batch, &source, &shared)?, &source, &with)?, rejects, source))
    });
    let batches = parsed.try_filter_map(move |(batch, rejects, source)| {
        let reader = input.reader.clone();
        async move {
            if !rejects.is_empty() {
                detached(move || rejects.iter().try_for_each(|reject| reader.rejects().add(&source.name, reject)))
                    .await?;
            }
            Ok((batch.num_rows() > 0).then_some(batch))
        }
    });
    Ok(Part { name, records: Records::from_stream(schema, batches) })
}

struct Input<T> {
    files: T,
    sources: Vec<Arc<Source>>,
    reader: Arc<Reader>,
}

impl<T: TextFiles> Input<T> {
    /// Does `work` on the first `most` chunks of each file.
    fn each_chunk<R: Send + 'static>(
        self: &Arc<Self>,
        size: usize,
        most: usize,
        work: impl Fn(&T, Chunk) -> Result<R> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<R>> {
        let (input, shared) = (self.clone(), Arc::new((self.clone(), work)));
        let produce = move |send: &dyn Fn(Chunk) -> Result<()>| {
            let wanted = (size as u64).saturating_mul(most as u64).saturating_add(LEAST_SAMPLE_BYTES as u64);
            let mut later = input.sources.iter().map(|source| source.cursor().map(|it| it.expecting_first(wanted)));
            let mut cursors = VecDeque::from_iter(later.by_ref().take(FILES_AHEAD));
            let cursors = std::iter::from_fn(|| {
                cursors.extend(later.next());
                cursors.pop_front()
            });
            for ((file, source), cursor) in input.sources.iter().enumerate().zip(cursors) {
                let cursor = cursor?.counted_in(input.reader.progress.clone());
                let mut chunks = Chunks::open(source, file, &input.reader, cursor)?;
                chunks.skip(input.files.rows_start(file))?;
                let next = || chunks.next(size, |bytes, is_first| input.files.cut(file, bytes, is_first)).transpose();
                std::iter::from_fn(next).take(most).try_for_each(|chunk| send(chunk?))?;
            }
            Ok(())
        };
        in_order(produce, move |chunk: Chunk| chunk.check().and_then(|()| (shared.1)(&shared.0.files, chunk)))
    }
}
