//! Turning input batches into batches of the sent columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, TimestampMillisecondArray};
use arrow::compute::{CastOptions, DatePart, cast_with_options, date_part};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use chrono::{DateTime, Utc};
use lakeql_types::cast::{Caster, Leeway, Nulls, relabel_array};

use super::fingerprint::fingerprint;
use super::flags::unsettled;
use super::keys::DistinctKeys;
use super::marker::Marker;
use super::{Fill, Shape, compact};
use crate::adapter::{Capabilities, Serializer, staged_columns};
use crate::{Column, ColumnType, Component, Error, Ident, Result, WriteOptions, text};

/// What a write asks of its batches, beside their shape.
pub(crate) struct Rules<'a> {
    pub capabilities: &'a Capabilities,
    pub options: &'a WriteOptions,
    pub keys: &'a [Ident],
    pub allows_repeats: bool,
    pub numbered: bool,
    /// What the batches go to, if they become files.
    pub serializer: Option<&'a dyn Serializer>,
}

pub(crate) struct Conformer {
    schema: SchemaRef,
    steps: Vec<Step>,
    /// How many of the steps say what the input holds, and not only what it lacks.
    values: usize,
    marker: Option<Marker>,
    /// As [`Shape::required`].
    required: Vec<(Ident, usize)>,
    numbered: bool,
    hashed: bool,
    distinct_keys: DistinctKeys,
}

/// How one sent column is made and checked.
struct Step {
    column: Column,
    source: Source,
    is_key: bool,
    /// Whether it orders a change feed's events.
    is_order: bool,
    /// Whether a compact layout of the input may go on to the files.
    compact: bool,
    /// Text that would read back as NULL from this partition column.
    lost_values: &'static [&'static str],
}

enum Source {
    Input(usize, Box<Caster>),
    Null,
    LoadTime(i64),
    Deletion,
    Component(usize, DatePart),
}

impl Conformer {
    /// Fails if an input column's type could never be stored.
    pub fn new(shape: &Shape, rules: &Rules<'_>, input: &Schema, load_time: DateTime<Utc>) -> Result<Self> {
        let Shape { sent, fills, .. } = shape;
        let levels = shape.partition_positions();
        let meant: std::collections::HashMap<_, _> = shape.meant.columns.iter().map(|it| (&it.name, &it.ty)).collect();
        let step = |(at, (column, fill)): (usize, (&Column, &Fill))| {
            let source = match *fill {
                Fill::Input(from) => {
                    let WriteOptions { truncate_timestamps: truncate, time_zone: zone, .. } = *rules.options;
                    let known =
                        |leaf: &ColumnType| if *leaf == ColumnType::Null { ColumnType::Text } else { leaf.clone() };
                    let ty = meant.get(&column.name).map_or_else(|| column.ty.clone(), |ty| ty.map_leaves(&known));
                    let (meant, leeway) =
                        (Column::new(column.name.clone(), ty), Leeway { truncate, zone, ..Leeway::default() });
                    Source::Input(from, Box::new(Caster::with(input.field(from), &meant, leeway)?))
                }
                Fill::Null => Source::Null,
                Fill::Deletion(_) => Source::Deletion,
                Fill::LoadTime => Source::LoadTime(load_time.timestamp_millis()),
                Fill::Component(from, component) => Source::Component(from, part(component)),
            };
            let lost_values = if levels.contains(&at) { rules.capabilities.partitioning.lost_values() } else { &[] };
            let is_key = rules.keys.contains(&column.name);
            let is_order = shape.deletion.is_some() && rules.options.version_column.as_ref() == Some(&column.name);
            let mut compact = false;
            if let Some(serializer) = rules.serializer {
                if !serializer.takes(&column.ty.to_arrow()) {
                    let (format, name, ty) = (serializer.format().name, &column.name, &column.ty);
                    return Err(Error::unsupported(format!("{format} files cannot hold column {name}, a {ty}")));
                }
                compact = matches!(*fill, Fill::Input(from) if compact::is_compact(input.field(from).data_type()))
                    && compact::layout(&column.ty).is_some_and(|layout| serializer.takes(&layout));
            }
            Ok(Step { column: column.clone(), source, is_key, is_order, compact, lost_values })
        };
        let steps: Vec<_> = sent.iter().zip(fills).enumerate().map(step).collect::<Result<_>>()?;
        let keys = steps.iter().filter(|step| step.is_key && !rules.allows_repeats).map(|step| &step.column.ty);
        let marker = fills.iter().find_map(|fill| match (*fill, &rules.options.delete_when) {
            (Fill::Deletion(at), Some((_, value))) => Some(Marker::new(at, &shape.input[at], value)),
            _ => None,
        });
        Ok(Self {
            marker: marker.transpose()?,
            required: shape.required.clone(),
            distinct_keys: DistinctKeys::new(&Vec::from_iter(keys), rules.capabilities),
            schema: Column::to_arrow_schema(&staged_columns(sent, rules.numbered)),
            steps,
            values: sent.len() - shape.presence.len(),
            numbered: rules.numbered,
            hashed: rules.options.load_id.is_some() && rules.options.files.is_none(),
        })
    }

    /// Whether the keys of all batches so far are known to differ.
    pub fn keys_are_distinct(&self) -> bool {
        self.distinct_keys.are_proven()
    }

    /// The conformed batch and, under a load id, the hash of its input values.
    /// `first_row` is the position of its first row in the input, from 1.
    pub fn conform(&self, batch: &RecordBatch, first_row: u64) -> Result<(RecordBatch, u64)> {
        let rows = batch.num_rows();
        let deletions = self.marker.as_ref().map(|marker| marker.marks(batch.columns())).transpose()?;
        let is_stored = |row: usize| deletions.as_ref().is_none_or(|deletions| !deletions.value(row));
        for (name, flag) in &self.required {
            let mut flags = batch.column(*flag).as_boolean().iter().enumerate();
            if flags.any(|(row, is_present)| is_present != Some(true) && is_stored(row)) {
                return Err(unsettled(name));
            }
        }
        let mut arrays: Vec<ArrayRef> = Vec::with_capacity(self.schema.fields().len());
        let mut nulls = Nulls::new(rows);
        for (step, field) in self.steps.iter().zip(self.schema.fields()) {
            let array = match &step.source {
                Source::Input(from, _) if Nulls::is_all(batch.column(*from)) => nulls.of(field.data_type()),
                Source::Input(from, caster) => match step.as_compact(batch.column(*from)) {
                    Some(kept) => kept,
                    None => relabel_array(&caster.cast(batch.column(*from), first_row)?, field.data_type())?,
                },
                Source::Null => nulls.of(field.data_type()),
                Source::Deletion => Arc::new(deletions.clone().expect("a flag of deletions has its marker")),
                Source::LoadTime(millis) => load_time(*millis, rows, &step.column.ty)?,
                Source::Component(from, part) => {
                    exactly(&date_part(&in_utc(&arrays[*from])?, *part)?, &step.column.ty.to_arrow())?
                }
            };
            step.check(&array, first_row, &is_stored)?;
            arrays.push(array);
        }
        let keys = self.steps.iter().zip(&arrays).filter(|(step, _)| step.is_key);
        self.distinct_keys.add(keys.map(|(_, array)| array), rows);
        let inputs = self.steps[..self.values]
            .iter()
            .zip(&arrays)
            .filter(|(step, _)| matches!(step.source, Source::Input(..) | Source::Deletion));
        let inputs: Vec<_> = inputs.map(|(step, array)| (&step.column.name, array)).collect();
        let hash = if self.hashed { fingerprint(&inputs) } else { 0 };
        if self.numbered {
            arrays.push(Arc::new(Int64Array::from_iter_values((first_row as i64..).take(rows))));
        }
        Ok((compact::batch(&self.schema, arrays, rows)?, hash))
    }
}

impl Step {
    /// A dictionary with a lost value is expanded, so that the check finds whether a row has it.
    fn as_compact(&self, input: &ArrayRef) -> Option<ArrayRef> {
        let kept = self.compact.then(|| compact::keep(input, &self.column.ty))??;
        kept.as_any_dictionary_opt()
            .is_none_or(|texts| self.first_lost(texts.values(), &|_| true).is_none())
            .then_some(kept)
    }

    fn first_lost<'a>(&self, array: &'a ArrayRef, is_stored: &dyn Fn(usize) -> bool) -> Option<(usize, &'a str)> {
        let texts = array.as_string_opt::<i32>().filter(|_| !self.lost_values.is_empty())?;
        let mut texts = texts.iter().enumerate().filter_map(|(at, value)| Some((at, value?)));
        texts.find(|(at, value)| self.lost_values.contains(value) && is_stored(*at))
    }

    /// A row that is not stored needs only its key and its place among the events.
    fn check(&self, array: &ArrayRef, first_row: u64, is_stored: &dyn Fn(usize) -> bool) -> Result<()> {
        let (name, is_needed) = (&self.column.name, self.is_key || self.is_order);
        if (is_needed || !self.column.nullable)
            && array.null_count() > 0
            && let Some(at) = (0..array.len()).find(|at| array.is_null(*at) && (is_needed || is_stored(*at)))
        {
            let row = first_row + at as u64;
            return Err(Error::constraint(match self {
                Self { is_key: true, .. } => format!("the key column {name} is NULL in row {row}"),
                Self { is_order: true, .. } => {
                    format!("the version column {name} is NULL in row {row}, so that event has no order")
                }
                _ => format!("column {name} is NOT NULL, and row {row} has no value for it"),
            }));
        }
        match self.first_lost(array, is_stored) {
            Some((at, value)) => Err(Error::input(format!(
                "column {name}, row {}: the partition value {} would read back as NULL",
                first_row + at as u64,
                text::quote(value.as_bytes()),
            ))),
            None => Ok(()),
        }
    }
}

fn load_time(millis: i64, rows: usize, ty: &ColumnType) -> Result<ArrayRef> {
    let step = match ty {
        ColumnType::Timestamp(digits @ ..3) | ColumnType::ZonedTimestamp(digits @ ..3) => {
            10i64.pow(u32::from(3 - digits))
        }
        _ => 1,
    };
    let array = TimestampMillisecondArray::from_value(millis - millis % step, rows).with_timezone("UTC");
    exactly(&array, &ty.to_arrow())
}

/// The same instants without a zone, whose components need no zone lookup.
fn in_utc(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Timestamp(unit, Some(_)) => exactly(array, &DataType::Timestamp(*unit, None)),
        _ => Ok(array.clone()),
    }
}

fn exactly(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn part(component: Component) -> DatePart {
    match component {
        Component::Year => DatePart::Year,
        Component::Month => DatePart::Month,
        Component::Day => DatePart::Day,
        Component::Hour => DatePart::Hour,
        Component::Minute => DatePart::Minute,
        Component::Second => DatePart::Second,
    }
}
