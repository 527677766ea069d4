//! Files with different columns as one stream, lined up by name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakeql_core::{Column, Error, Ident, Records, Result};

use crate::added::FILE;
use crate::reader::Reader;

/// Records from one file, or from several that were read as one.
pub(crate) struct Part {
    /// The first file's name.
    pub name: String,
    pub records: Records,
}

/// `at_once` is how many parts may be started before the first of them has ended.
pub(crate) fn join(mut parts: Vec<Part>, reader: &Reader, at_once: usize) -> Result<Records> {
    let forced = &reader.options.types;
    let schema = parts.first().map_or_else(|| Arc::new(Schema::empty()), |part| part.records.schema().clone());
    let is_as_forced = |column: &Column| {
        let wanted = column.ty.to_arrow();
        schema.fields().iter().any(|field| column.name.matches(field.name()) && *field.data_type() == wanted)
    };
    if parts.iter().all(|part| part.records.schema().fields() == schema.fields()) && forced.iter().all(is_as_forced) {
        return Ok(match parts.len() {
            1 => parts.remove(0).records,
            _ => Records::from_stream(schema, chain(parts.into_iter().map(|part| part.records).collect(), at_once)),
        });
    }
    if reader.expected.presence {
        parts = with_presence(parts);
    }
    let columns = all_columns(&parts, reader)?;
    let declared = Vec::from_iter(columns.iter().filter(|it| forced.iter().any(|to| to.is_within(it))).cloned());
    let mut streams = Vec::new();
    for Part { name, records } in parts {
        let cast =
            records.cast_as(&columns, &declared, reader.expected.time_zone).map_err(|error| error.context(&name))?;
        // A reader's errors name the file, and a cast's do not.
        streams.push(
            cast.map_err(move |error| if error.message().starts_with("column") { error.context(&name) } else { error }),
        );
    }
    Ok(Records::from_stream(Column::to_arrow_schema(&columns), chain(streams, at_once)))
}

fn chain<S: Stream<Item: Send> + Send + Unpin + 'static>(
    streams: Vec<S>,
    at_once: usize,
) -> BoxStream<'static, S::Item> {
    let started = stream::iter(streams).map(StreamExt::into_future).buffered(at_once);
    started
        .flat_map(|(first, rest)| {
            let rest = first.is_some().then_some(rest);
            stream::iter(first).chain(stream::iter(rest).flatten())
        })
        .boxed()
}

/// Flags the columns that only some parts have. A part that lacks one lacks its flag too, which is then NULL.
fn with_presence(parts: Vec<Part>) -> Vec<Part> {
    let names =
        |part: &Part| HashSet::<Ident>::from_iter(part.records.schema().fields().iter().map(|it| it.name().into()));
    let all = Vec::from_iter(parts.iter().map(names));
    let flagged = |(Part { name, records }, own): (Part, &HashSet<Ident>)| {
        let columns = records.schema().fields().iter().filter(|it| Column::present(it.name()).is_none());
        let flags = columns.map(|it| (Ident::new(it.name()), Column::presence(&it.name().into())));
        let is_ragged = |(name, flag): &(Ident, Column)| {
            !own.contains(&flag.name) && all.iter().any(|other| !other.contains(name) || other.contains(&flag.name))
        };
        let flags = flags.filter(is_ragged).map(|(_, flag)| Arc::new(flag.to_arrow()));
        let schema = Arc::new(Schema::new(Vec::from_iter(records.schema().fields().iter().cloned().chain(flags))));
        let with = schema.clone();
        let batches = records.map(move |batch| {
            let (_, mut arrays, rows) = batch?.into_parts();
            arrays.resize(with.fields().len(), all_true(rows));
            batch_of(&with, arrays, rows)
        });
        Part { name, records: Records::from_stream(schema, batches) }
    };
    parts.into_iter().zip(&all).map(flagged).collect()
}

pub(crate) fn all_true(rows: usize) -> ArrayRef {
    Arc::new(BooleanArray::new(BooleanBuffer::new_set(rows), None))
}

/// A batch that has this many rows even if it has no column.
pub(crate) fn batch_of(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}

/// The first few of these names, for a message.
pub(crate) fn some_of<'a>(mut names: impl Iterator<Item = &'a Ident>) -> String {
    let first = Vec::from_iter(names.by_ref().take(20).map(Ident::to_string)).join(", ");
    if names.next().is_some() { first + " and more" } else { first }
}

/// Every column of the parts, with a type that takes the values of each.
fn all_columns(parts: &[Part], reader: &Reader) -> Result<Vec<Column>> {
    let (mut columns, mut known) = (Vec::<Column>::new(), HashMap::<Ident, (usize, &str)>::new());
    let (forced, mut found) = (&reader.options.types, HashSet::new());
    let in_table = |name: &Ident| {
        let mut typed = reader.expected.columns.iter().filter(|column| !column.ty.is_untyped());
        typed.find(|column| column.name == *name).map(|column| column.ty.clone())
    };
    for part in parts {
        let mut own = Column::from_arrow_schema(part.records.schema()).map_err(|error| error.context(&part.name))?;
        found.extend(forced.iter().filter(|forced| forced.declare_in(&mut own)).map(|forced| &forced.name));
        for column in own {
            let Some(&(at, first)) = known.get(&column.name) else {
                known.insert(column.name.clone(), (columns.len(), &part.name));
                columns.push(column);
                continue;
            };
            let Column { name, ty, .. } = &columns[at];
            columns[at].ty = ty.wider(&column.ty).or_else(|| in_table(name)).ok_or_else(|| {
                let both = format!("column {name} is {ty} in {first} and {} in {}", column.ty, part.name);
                Error::schema(format!("{both}; choose with --type {name}=TYPE"))
            })?;
        }
    }
    let names = || columns.iter().map(|column| &column.name).filter(|name| name.as_str() != FILE);
    match forced.iter().find(|forced| !found.contains(&forced.name) && names().next().is_some()) {
        Some(forced) => {
            let has = match columns.iter().find(|column| forced.is_within(column)) {
                Some(Column { name, ty, .. }) => format!("{name} is {ty}"),
                None => format!("the columns are {}", some_of(names())),
            };
            Err(Error::schema(format!("--type names {}, but {has}", forced.name.as_str())))
        }
        None => Ok(columns),
    }
}
