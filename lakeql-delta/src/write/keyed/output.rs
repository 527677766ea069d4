//! The rows that a commit writes: the table's that stay in a changed file, and then the incoming ones.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, Scalar, TimestampMicrosecondArray, UInt32Array,
    new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{sort_to_indices, take, take_record_batch};
use arrow::datatypes::{DataType, Field, SchemaRef, UInt32Type};
use futures::channel::mpsc::Sender;
use futures::{SinkExt, TryStreamExt};
use lakeql_core::adapter::{batch_bytes, expand};
use lakeql_core::strategy::Caster;
use lakeql_core::{Column, Error, Result, VALID_FROM, VALID_TO};

use super::bounds::Bounds;
use super::buckets::{BUCKET_BYTES, Buckets};
use super::matching::Fates;
use super::scan::{Piece, Yields, spawned};
use super::{Keyed, only};
use crate::write::staging;

/// Makes rows of the table's columns from incoming ones.
pub(super) struct Builder {
    schema: SchemaRef,
    sources: Vec<Source>,
    /// The table's columns of which an updated row may keep the values.
    kept: Vec<usize>,
    /// The last auto-increment value that was given.
    last_number: i64,
    /// When versions end and begin, in microseconds.
    moment: Option<i64>,
}

enum Source {
    /// An incoming column, and the flag that says which rows have it.
    Incoming(usize, Option<usize>),
    /// NULL in a new row.
    Old,
    Number(Box<Caster>),
    Beginning,
    End,
}

impl Builder {
    pub async fn new(load: &Keyed<'_>) -> Result<Self> {
        let (rows, columns) = (&load.commit.rows, &load.target.definition.columns);
        let incoming = HashMap::<_, _>::from_iter(rows.columns.iter().enumerate().map(|(at, it)| (&it.name, at)));
        let flags = HashMap::<_, _>::from_iter(rows.presence.iter().map(|(name, flag)| (name, flag)));
        let source = |column: &Column| {
            Ok(match (&column.name, incoming.get(&column.name)) {
                (name, _) if load.keeps_versions() && name.matches(VALID_FROM) => Source::Beginning,
                (name, _) if load.keeps_versions() && name.matches(VALID_TO) => Source::End,
                (name, _) if load.commit.auto_increment.as_ref() == Some(name) => Source::Number(
                    Caster::new(&Field::new(name.as_str(), DataType::Int64, true), column, false)?.into(),
                ),
                (name, Some(at)) => Source::Incoming(*at, flags.get(name).and_then(|flag| incoming.get(flag).copied())),
                (_, None) => Source::Old,
            })
        };
        let sources = columns.iter().map(source).collect::<Result<Vec<_>>>()?;
        let is_kept = |at: &usize| match sources[*at] {
            Source::Incoming(_, flag) => flag.is_some(),
            Source::Number(_) => !load.keeps_versions(),
            Source::Old => true,
            Source::Beginning | Source::End => false,
        };
        let kept = (0..sources.len()).filter(is_kept).collect();
        let (mut last_number, mut moment) = (0, None);
        if let (Some(scan), Some(counter)) = (&load.scan, &load.commit.auto_increment) {
            last_number = scan.greatest(std::slice::from_ref(counter)).await?.unwrap_or(0);
        }
        if let Some(scan) = load.scan.as_ref().filter(|_| load.keeps_versions()) {
            let latest = scan.greatest(&[VALID_FROM.into(), VALID_TO.into()]).await?.unwrap_or(0);
            moment = Some(chrono::Utc::now().timestamp_millis().max(latest / 1000 + 1).saturating_mul(1000));
        }
        Ok(Self { schema: Column::to_arrow_schema(columns), sources, kept, last_number, moment })
    }

    pub fn keeps_old_values(&self) -> bool {
        !self.kept.is_empty()
    }

    /// `old` has the kept columns of the rows that these update. `positions` are theirs among the incoming rows.
    fn build(&mut self, new: &RecordBatch, old: Option<&RecordBatch>, positions: &[u32]) -> Result<RecordBatch> {
        let (count, mut arrays) = (new.num_rows(), Vec::new());
        for (at, (source, field)) in self.sources.iter().zip(self.schema.fields()).enumerate() {
            let old = old.zip(self.kept.binary_search(&at).ok()).map(|(old, at)| old.column(at));
            arrays.push(match (source, old) {
                (Source::Incoming(at, Some(flag)), Some(old)) => {
                    zip(new.column(*flag).as_boolean(), new.column(*at), old)?
                }
                (Source::Incoming(at, _), _) => new.column(*at).clone(),
                (_, Some(old)) => old.clone(),
                (Source::Old | Source::End, None) => new_null_array(field.data_type(), count),
                (Source::Beginning, None) => instants(self.moment.unwrap_or(0), count, field),
                (Source::Number(caster), None) => {
                    // New versions come in two runs, so they go by their positions.
                    let steps = (1..)
                        .zip(positions)
                        .map(|(step, at)| if self.moment.is_some() { i64::from(*at) + 1 } else { step });
                    let numbers = steps.map(|step| self.last_number.checked_add(step)).collect::<Option<Vec<_>>>();
                    let numbers = numbers
                        .ok_or_else(|| Error::constraint(format!("column {} has no numbers left", field.name())))?;
                    self.last_number += if self.moment.is_some() { 0 } else { count as i64 };
                    caster.cast(&(Arc::new(Int64Array::from(numbers)) as ArrayRef), 1)?
                }
            });
        }
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }
}

fn instants(micros: i64, count: usize, field: &Field) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_value(micros, count).with_data_type(field.data_type().clone()))
}

type Output = Sender<Result<RecordBatch>>;

async fn send(output: &mut Output, rows: RecordBatch) -> Result<()> {
    match rows.num_rows() {
        0 => Ok(()),
        _ => output.send(Ok(rows)).await.map_err(|_| Error::cancelled("the files were abandoned")),
    }
}

impl Keyed<'_> {
    /// Sends the rows of the changed files that stay. Returns the values that updated rows keep, with the position of
    /// each one's incoming row as a last column, in buckets that rise by it.
    pub(super) async fn send_old(&self, fates: &mut Fates, builder: &Builder, output: &mut Output) -> Result<Buckets> {
        let Some(scan) = &self.scan else { return Ok(Buckets::new(0)) };
        let (files, count) = (Vec::from_iter(fates.hits.keys().copied()), fates.given.len());
        let mut hits = std::mem::take(&mut fates.hits);
        hits.values_mut().for_each(|hits| hits.pairs.sort_unstable());
        let end = builder.sources.iter().position(|source| matches!(source, Source::End)).zip(builder.moment);
        let kept = builder.kept.clone();
        let split = move |Piece { file, first, rows, live }| {
            let (hits, range) = (&hits[&file], first as usize..first as usize + rows.num_rows());
            let hit = BooleanBuffer::collect_bool(range.len(), |at| {
                range.start + at < hits.rows.len() && hits.rows.get_bit(range.start + at)
            });
            let [from, to] =
                [range.start, range.end].map(|end| hits.pairs.partition_point(|pair| (pair.0 as usize) < end));
            let (old, new): (Vec<_>, Vec<_>) =
                hits.pairs[from..to].iter().map(|(old, new)| (old - first, *new)).unzip();
            let old = UInt32Array::from(old);
            let values =
                kept.iter().map(|at| expand(&take(rows.column(*at), &old, None)?)).collect::<Result<Vec<_>>>()?;
            let values = values.into_iter().chain([Arc::new(UInt32Array::from(new)) as ArrayRef]);
            let carried = RecordBatch::try_from_iter_with_nullable(values.map(|array| ("", array, true)))?;
            let changed = hit.count_set_bits() as u64;
            let stay = match end {
                Some((at, moment)) => {
                    let (schema, mut arrays, _) = rows.into_parts();
                    arrays[at] = zip(
                        &BooleanArray::new(hit, None),
                        &Scalar::new(instants(moment, 1, schema.field(at))),
                        &arrays[at],
                    )?;
                    only(&RecordBatch::try_new(schema, arrays)?, live)?
                }
                None => only(&rows, &live & &!&hit)?,
            };
            Ok((stay, carried, changed))
        };
        let mut pieces = scan.read(files, &self.target.definition.columns, Bounds::default(), Yields::Rows, split);
        let (mut buckets, mut changed) = (None, 0);
        while let Some((stay, carried, more)) = pieces.try_next().await? {
            send(output, stay).await?;
            changed += more;
            if let Some(bytes) = batch_bytes(&carried).checked_div(carried.num_rows()) {
                let rows = (BUCKET_BYTES / bytes).max(1);
                let (buckets, rows) = buckets.get_or_insert_with(|| (Buckets::new(count.div_ceil(rows)), rows));
                let positions = positions(&carried);
                buckets.deal(&carried, |at| positions[at] as usize / *rows).await?;
            }
        }
        if changed != fates.effect[1..].iter().sum::<u64>() {
            return Err(Error::storage(format!(
                "the files of {} had other rows when they were read again",
                self.target.log.id
            )));
        }
        Ok(buckets.map_or(Buckets::new(0), |(buckets, _)| buckets))
    }

    /// Sends the incoming rows that are `given`, or all that are no deletions, and those that update a `carried` one.
    pub(super) async fn send_new(
        &self,
        given: Option<BooleanBuffer>,
        mut carried: Buckets,
        builder: &mut Builder,
        output: &mut Output,
    ) -> Result<()> {
        let rows = &self.commit.rows;
        let deletion = rows.columns.iter().position(|column| rows.deletion.as_ref() == Some(&column.name));
        let mut batches = spawned(staging::read(&self.target.lake, rows, &rows.columns).await?);
        let (mut first, mut buckets, mut waiting) = (0, 0..carried.len(), None::<RecordBatch>);
        while let Some(batch) = batches.try_next().await? {
            let count = batch.num_rows();
            loop {
                let Some(old) = waiting.take().filter(|old| old.num_rows() > 0) else {
                    let Some(bucket) = buckets.next() else { break };
                    let in_order = |old: RecordBatch| {
                        take_record_batch(&old, &sort_to_indices(old.column(old.num_columns() - 1), None, None)?)
                    };
                    waiting = carried.take(bucket).await?.map(in_order).transpose()?;
                    continue;
                };
                let here = positions(&old).partition_point(|at| (*at as usize) < first + count);
                let (now, later) = (old.slice(0, here), old.slice(here, old.num_rows() - here));
                let new = take_record_batch(
                    &batch,
                    &positions(&now).iter().map(|at| at - first as u32).collect::<UInt32Array>(),
                )?;
                send(output, builder.build(&new, Some(&now), positions(&now))?).await?;
                if waiting.insert(later).num_rows() > 0 {
                    break;
                }
            }
            let wanted = match (&given, deletion) {
                (Some(given), _) if first + count <= given.len() => given.slice(first, count),
                (Some(_), _) => return Err(Error::storage("more rows are staged than were matched")),
                (None, Some(at)) => !batch.column(at).as_boolean().values(),
                (None, None) => BooleanBuffer::new_set(count),
            };
            let positions = Vec::from_iter(wanted.set_indices().map(|at| (first + at) as u32));
            send(output, builder.build(&only(&batch, wanted)?, None, &positions)?).await?;
            first += count;
        }
        Ok(())
    }
}

fn positions(carried: &RecordBatch) -> &[u32] {
    carried.column(carried.num_columns() - 1).as_primitive::<UInt32Type>().values()
}
