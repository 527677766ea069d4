//! Where a column's values stand among its rows, as Parquet's repetition and definition levels.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullBufferBuilder};
use arrow::buffer::NullBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field};
use lakeql_core::Error;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::pack;

/// A leaf column's values that are not NULL, and their places.
pub(super) struct Leaf {
    pub values: Vec<ArrayRef>,
    pub levels: Levels,
}

/// There is a slot for each value, each NULL and each empty list.
pub(super) enum Levels {
    Flat { rows: usize, nulls: Option<NullBuffer> },
    Nested(Slots),
}

#[derive(Clone, Default)]
pub(super) struct Slots {
    /// How many lists a slot continues; none starts a row.
    repetition: Vec<u8>,
    /// How many optional or repeated fields on the way to a slot are there.
    definition: Vec<u8>,
}

impl Levels {
    pub fn slots(&self) -> usize {
        match self {
            Self::Flat { rows, .. } => *rows,
            Self::Nested(slots) => slots.definition.len(),
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Flat { rows, .. } => *rows,
            Self::Nested(slots) => count(&slots.repetition, 0),
        }
    }

    /// The first slot from `slot` on that starts a row, or the end.
    pub fn next_row(&self, slot: usize) -> usize {
        let slot = slot.min(self.slots());
        match self {
            Self::Flat { .. } => slot,
            Self::Nested(slots) => slot + slots.repetition[slot..].iter().take_while(|&&level| level > 0).count(),
        }
    }

    pub fn values_in(&self, span: Range<usize>, column: &ColumnDescriptor) -> usize {
        match self {
            Self::Flat { nulls: None, .. } => span.len(),
            Self::Flat { nulls: Some(nulls), .. } => nulls.inner().slice(span.start, span.len()).count_set_bits(),
            Self::Nested(slots) => count(&slots.definition[span], column.max_def_level() as u8),
        }
    }

    /// Adds the levels with which a page of these slots starts.
    pub fn write(&self, span: Range<usize>, column: &ColumnDescriptor, out: &mut Vec<u8>) {
        let mut section = |most: i16, encode: &dyn Fn(u32, &mut Vec<u8>)| {
            if most > 0 {
                let start = out.len();
                out.extend_from_slice(&[0; 4]);
                encode(pack::width_of(most as u64), out);
                let length = (out.len() - start - 4) as u32;
                out[start..start + 4].copy_from_slice(&length.to_le_bytes());
            }
        };
        match self {
            Self::Flat { nulls, .. } => {
                let nulls = nulls.as_ref().map(|nulls| nulls.slice(span.start, span.len()));
                section(column.max_def_level(), &|_, out| pack::validity(span.len(), nulls.as_ref(), out));
            }
            Self::Nested(Slots { repetition, definition }) => {
                section(column.max_rep_level(), &|width, out| pack::runs(&repetition[span.clone()], width, out));
                section(column.max_def_level(), &|width, out| pack::runs(&definition[span.clone()], width, out));
            }
        }
    }
}

fn count(levels: &[u8], wanted: u8) -> usize {
    levels.iter().filter(|&&level| level == wanted).count()
}

/// The leaves of a column of lists, maps, structs and flat types, in the order of the file's schema.
/// `arrays` have the values of the rows that `nulls` leaves, with or without NULLs between them.
pub(super) fn leaves(
    field: &Field,
    rows: usize,
    nulls: Option<NullBuffer>,
    arrays: Vec<ArrayRef>,
) -> Result<Vec<Leaf>> {
    if field.data_type().is_nested() {
        let (slots, mut leaves) = (Slots { repetition: vec![0; rows], definition: vec![0; rows] }, Vec::new());
        descend(field, nulls, arrays, slots, Depth::default(), &mut leaves)?;
        return Ok(leaves);
    }
    Ok(vec![Leaf { values: values(field, nulls.as_ref(), arrays)?, levels: Levels::Flat { rows, nulls } }])
}

fn values(field: &Field, nulls: Option<&NullBuffer>, arrays: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    // The format has no way to write such a NULL, and readers would move later values into its place.
    if nulls.is_some() && !field.is_nullable() {
        let refusal = Error::constraint(format!("{:?} is NOT NULL, and would get a NULL", field.name()));
        return Err(ParquetError::External(refusal.into()));
    }
    arrays.into_iter().map(|array| without_nulls(&array)).collect()
}

fn all_nulls(arrays: &[ArrayRef]) -> Option<NullBuffer> {
    let mut all = NullBufferBuilder::new(arrays.iter().map(|array| array.len()).sum());
    for array in arrays {
        match array.nulls() {
            Some(nulls) if nulls.null_count() > 0 => all.append_buffer(nulls),
            _ => all.append_n_non_nulls(array.len()),
        }
    }
    all.finish()
}

pub(super) fn without_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    match array.nulls() {
        Some(nulls) if nulls.null_count() > 0 => Ok(filter(array, &BooleanArray::new(nulls.inner().clone(), None))?),
        _ => Ok(array.clone()),
    }
}

#[derive(Clone, Copy, Default)]
struct Depth {
    repetition: u8,
    definition: u8,
}

/// `nulls` has one row for each slot that is defined down to `depth`.
fn descend(
    field: &Field,
    nulls: Option<NullBuffer>,
    arrays: Vec<ArrayRef>,
    mut slots: Slots,
    mut depth: Depth,
    out: &mut Vec<Leaf>,
) -> Result<()> {
    let arrays = values(field, nulls.as_ref(), arrays)?;
    if field.is_nullable() {
        let levels = slots.definition.iter_mut();
        match nulls {
            Some(nulls) => {
                let reached = levels.filter(|level| **level == depth.definition);
                reached.zip(&nulls).for_each(|(level, valid)| *level += u8::from(valid));
            }
            None => levels.for_each(|level| *level += u8::from(*level == depth.definition)),
        }
        depth.definition += 1;
    }
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().enumerate().try_for_each(|(at, field)| {
            let arrays = Vec::from_iter(arrays.iter().map(|array| array.as_struct().column(at).clone()));
            descend(field, all_nulls(&arrays), arrays, slots.clone(), depth, out)
        }),
        DataType::List(item) | DataType::Map(item, _) => {
            let (offsets, items): (Vec<_>, Vec<_>) = arrays.iter().map(offsets_and_items).unzip();
            let lengths =
                offsets.iter().flat_map(|offsets| offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize));
            let inner = Depth { repetition: depth.repetition + 1, definition: depth.definition + 1 };
            let slots = expand(&slots, lengths, items.iter().map(|items| items.len()).sum(), inner);
            descend(item, all_nulls(&items), items, slots, inner, out)
        }
        _ => {
            out.push(Leaf { values: arrays, levels: Levels::Nested(slots) });
            Ok(())
        }
    }
}

fn offsets_and_items(array: &ArrayRef) -> (&[i32], ArrayRef) {
    let (offsets, items): (&[i32], &dyn Array) = match array.as_map_opt() {
        Some(map) => (map.offsets(), map.entries()),
        None => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values()),
    };
    (offsets, items.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize))
}

/// Gives each list a slot for each of its items, which lie at the depth `inner`.
fn expand(outer: &Slots, mut lengths: impl Iterator<Item = usize>, items: usize, inner: Depth) -> Slots {
    let most = outer.definition.len() + items;
    let (mut repetition, mut definition) = (vec![inner.repetition; most], vec![inner.definition; most]);
    let mut at = 0;
    for (&repeated, &defined) in outer.repetition.iter().zip(&outer.definition) {
        let length = if defined + 1 == inner.definition { lengths.next().unwrap_or(0) } else { 0 };
        repetition[at] = repeated;
        definition[at] = defined + u8::from(length > 0);
        at += length.max(1);
    }
    repetition.truncate(at);
    definition.truncate(at);
    Slots { repetition, definition }
}
