//! Lists, maps and structs, cast by casting what they hold.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericListViewArray, ListArray, MapArray, OffsetSizeTrait, StructArray, UInt64Array,
    make_comparator, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;

use super::{Cast, Caster, Refusal, leaf};

pub(super) fn list(array: &ArrayRef, item: &Caster, target: &DataType) -> Cast {
    let DataType::List(field) = target else { unreachable!("a list is cast to a list") };
    let (spans, items) = match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            (Spans::of_offsets(array, list.offsets())?, list.values())
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            (Spans::of_offsets(array, list.offsets())?, list.values())
        }
        DataType::ListView(_) => Spans::of_views(array.as_list_view::<i32>())?,
        DataType::LargeListView(_) => Spans::of_views(array.as_list_view::<i64>())?,
        _ => {
            let list = array.as_fixed_size_list();
            let size = list.value_length() as usize;
            (Spans::new(array, |row| row * size..(row + 1) * size)?, list.values())
        }
    };
    let items = spans.cast(items, item)?;
    Ok(Arc::new(ListArray::try_new(field.clone(), spans.offsets, items, array.nulls().cloned())?))
}

pub(super) fn map(array: &MapArray, key: &Caster, value: &Caster, target: &DataType) -> Cast {
    let DataType::Map(entry, _) = target else { unreachable!("a map is cast to a map") };
    let DataType::Struct(pair) = entry.data_type() else { unreachable!("a map's entries are structs") };
    let spans = Spans::of_offsets(array, array.offsets())?;
    let keys = spans.cast(array.keys(), key)?;
    check_keys(&keys, &spans)?;
    let entries = StructArray::try_new(pair.clone(), vec![keys, spans.cast(array.values(), value)?], None)?;
    Ok(Arc::new(MapArray::try_new(entry.clone(), spans.offsets, entries, array.nulls().cloned(), false)?))
}

pub(super) fn fields(array: &StructArray, casters: &[Option<(usize, Caster)>], target: &DataType) -> Cast {
    let DataType::Struct(fields) = target else { unreachable!("a struct is cast to a struct") };
    let columns = casters.iter().zip(fields).map(|(caster, field)| match caster {
        Some((position, caster)) => caster.cast_below(array.column(*position), array.nulls()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    });
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Cast<_>>()?, array.nulls().cloned())?))
}

/// NULLs of another type, where a column that had no type was stored as text.
pub(super) fn nulls(array: &ArrayRef, target: &DataType) -> Cast {
    match (0..array.len()).find(|at| array.logical_null_count() < array.len() && array.is_valid(*at)) {
        Some(at) => Err(Refusal::at(at, "it had no type yet, but holds text; to keep it as text, give it that --type")),
        None => Ok(new_null_array(target, array.len())),
    }
}

pub(super) fn empty_objects(array: &MapArray, target: &DataType) -> Cast {
    let DataType::Struct(fields) = target else { unreachable!("an object is cast to a struct") };
    if let Some(at) = (0..array.len()).find(|at| array.is_valid(*at) && array.value_length(*at) > 0) {
        return Err(Refusal::at(at, "a map with keys is not a struct"));
    }
    let columns = fields.iter().map(|field| new_null_array(field.data_type(), array.len())).collect();
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, array.nulls().cloned())?))
}

/// Keys are compared after their cast, which can make two of them one.
fn check_keys(keys: &ArrayRef, spans: &Spans) -> Cast<()> {
    if let Some(at) = keys.logical_nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
        return Err(Refusal::at(spans.row_of(at), "a map has a NULL key"));
    }
    let comparable = if keys.data_type().is_floating() {
        // To an engine, both zeros are one key, and so are all NaNs.
        let one_spelling = |key: f64| if key.is_nan() { f64::NAN } else { key + 0.0 };
        Arc::new(cast(keys, &DataType::Float64)?.as_primitive::<Float64Type>().unary::<_, Float64Type>(one_spelling))
    } else {
        keys.clone()
    };
    let compare = make_comparator(&comparable, &comparable, SortOptions::default())?;
    let mut order = Vec::new();
    for (row, ends) in spans.offsets.windows(2).enumerate().filter(|(_, ends)| ends[1] - ends[0] > 1) {
        order.clear();
        order.extend(ends[0] as usize..ends[1] as usize);
        order.sort_unstable_by(|&left, &right| compare(left, right));
        if let Some(pair) = order.windows(2).find(|pair| compare(pair[0], pair[1]).is_eq()) {
            return Err(Refusal::at(row, format!("a map has the key {} twice", leaf::show(keys, pair[0]))));
        }
    }
    Ok(())
}

/// The items that rows hold: none outside a slice, and none under a NULL.
struct Spans {
    /// From zero.
    offsets: OffsetBuffer<i32>,
    items: Items,
}

enum Items {
    Together(Range<usize>),
    Scattered(UInt64Array),
}

impl Spans {
    fn of_offsets<Offset: OffsetSizeTrait>(array: &dyn Array, offsets: &[Offset]) -> Cast<Self> {
        Self::new(array, |row| offsets[row].as_usize()..offsets[row + 1].as_usize())
    }

    fn of_views<Offset: OffsetSizeTrait>(list: &GenericListViewArray<Offset>) -> Cast<(Self, &ArrayRef)> {
        let (starts, sizes) = (list.value_offsets(), list.value_sizes());
        let span = |row: usize| starts[row].as_usize()..starts[row].as_usize() + sizes[row].as_usize();
        Ok((Self::new(list, span)?, list.values()))
    }

    fn new(array: &dyn Array, span: impl Fn(usize) -> Range<usize>) -> Cast<Self> {
        let nulls = array.nulls();
        let spans =
            || (0..array.len()).map(|row| if nulls.is_some_and(|nulls| nulls.is_null(row)) { 0..0 } else { span(row) });
        let start = spans().find(|span| !span.is_empty()).map_or(0, |span| span.start);
        let (mut offsets, mut total, mut together) = (Vec::with_capacity(array.len() + 1), 0, true);
        offsets.push(0);
        for span in spans() {
            together &= span.is_empty() || span.start == start + total;
            total += span.len();
            offsets.push(i32::try_from(total).map_err(|_| ArrowError::OffsetOverflowError(total))?);
        }
        let items = if together {
            Items::Together(start..start + total)
        } else {
            Items::Scattered(UInt64Array::from_iter_values(spans().flatten().map(|at| at as u64)))
        };
        Ok(Self { offsets: OffsetBuffer::new(offsets.into()), items })
    }

    fn cast(&self, items: &ArrayRef, caster: &Caster) -> Cast {
        let held = match &self.items {
            Items::Together(span) => items.slice(span.start, span.len()),
            Items::Scattered(positions) => take(items, positions, None)?,
        };
        caster
            .cast_below(&held, None)
            .map_err(|refusal| Refusal { at: refusal.at.map(|at| self.row_of(at)), ..refusal })
    }

    fn row_of(&self, item: usize) -> usize {
        self.offsets.partition_point(|&start| start as usize <= item) - 1
    }
}
