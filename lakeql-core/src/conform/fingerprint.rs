//! A hash of a load's values, by which a rerun is told from another load under the same id.
//!
//! Tables record it, so it must stay the same on every machine and in every release.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal64Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time64MicrosecondType, Time64NanosecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use twox_hash::XxHash3_64;

use crate::Ident;

/// The wrapping sum of the hashes of the rows of these conformed columns.
pub(crate) fn fingerprint(columns: &[(&Ident, &ArrayRef)]) -> u64 {
    let mut rows = vec![0; columns.first().map_or(0, |(_, array)| array.len())];
    for (name, array) in columns {
        add_hashes(array, seed(name), &mut rows);
    }
    rows.into_iter().map(mix).fold(0, u64::wrapping_add)
}

/// A hash for each row of these columns, which must have the layouts of [`ColumnType::to_arrow`](crate::ColumnType::to_arrow).
/// The order of a map's entries does not count.
pub fn row_hashes<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, rows: usize) -> Vec<u64> {
    let mut hashes = vec![0; rows];
    columns.into_iter().zip(0u64..).for_each(|(column, at)| add_hashes(column, mix(at), &mut hashes));
    hashes
}

fn seed(name: &Ident) -> u64 {
    XxHash3_64::oneshot(name.to_lowercase().as_str().as_bytes())
}

/// SplitMix64's step: every bit of the input reaches every bit of the output.
#[inline]
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}

/// Adds each conformed value's hash to its row. NULL adds nothing, so a column of NULLs is like no
/// column, and a number's hash does not depend on how wide its type is.
fn add_hashes(array: &dyn Array, seed: u64, rows: &mut [u64]) {
    let mut sink = Sink { array, seed, rows };
    let wide = |value: i128| value as u64 ^ mix((value >> 64) as u64);
    let micros = |value: i64| wide(i128::from(value) * 1000);
    match array.data_type() {
        _ if array.null_count() == array.len() => {}
        DataType::Boolean => sink.add(array.as_boolean().values().iter().map(u64::from)),
        DataType::Int8 => sink.numbers::<Int8Type>(|value| value as u64),
        DataType::Int16 => sink.numbers::<Int16Type>(|value| value as u64),
        DataType::Int32 => sink.numbers::<Int32Type>(|value| value as u64),
        DataType::Int64 => sink.numbers::<Int64Type>(|value| value as u64),
        DataType::Float32 => sink.numbers::<Float32Type>(|value| f64::from(value).to_bits()),
        DataType::Float64 => sink.numbers::<Float64Type>(f64::to_bits),
        DataType::Decimal64(..) => sink.numbers::<Decimal64Type>(|value| wide(value.into())),
        DataType::Decimal128(..) => sink.numbers::<Decimal128Type>(wide),
        DataType::Date32 => sink.numbers::<Date32Type>(|value| value as u64),
        DataType::Time64(TimeUnit::Microsecond) => sink.numbers::<Time64MicrosecondType>(micros),
        DataType::Time64(_) => sink.numbers::<Time64NanosecondType>(|value| wide(value.into())),
        DataType::Timestamp(TimeUnit::Microsecond, _) => sink.numbers::<TimestampMicrosecondType>(micros),
        DataType::Timestamp(..) => sink.numbers::<TimestampNanosecondType>(|value| wide(value.into())),
        DataType::Utf8 => sink.bytes(array.as_string::<i32>().offsets(), array.as_string::<i32>().values()),
        DataType::Binary => sink.bytes(array.as_binary::<i32>().offsets(), array.as_binary::<i32>().values()),
        DataType::Dictionary(..) => {
            let dictionary = array.as_dictionary::<Int32Type>();
            let texts = dictionary.values().as_string::<i32>().iter();
            let hashes: Vec<_> = texts.map(|text| XxHash3_64::oneshot(text.unwrap_or_default().as_bytes())).collect();
            // The key of a NULL may point nowhere.
            sink.add(dictionary.keys().values().iter().map(|&key| hashes.get(key as usize).copied().unwrap_or(0)));
        }
        DataType::FixedSizeBinary(_) => {
            let values = array.as_fixed_size_binary();
            sink.add((0..values.len()).map(|row| XxHash3_64::oneshot(values.value(row))));
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            sink.items(list.offsets(), list.values(), |hash, item| mix(hash).wrapping_add(item));
        }
        // A map's entries have no order.
        DataType::Map(..) => sink.items(array.as_map().offsets(), array.as_map().entries(), u64::wrapping_add),
        DataType::Struct(fields) => {
            let mut hashes = vec![0; array.len()];
            for (field, values) in fields.iter().zip(array.as_struct().columns()) {
                add_hashes(values, self::seed(&field.name().into()), &mut hashes);
            }
            sink.add(hashes.into_iter());
        }
        DataType::Null => {}
        other => unreachable!("{other} is not a conformed type"),
    }
}

struct Sink<'a> {
    array: &'a dyn Array,
    seed: u64,
    rows: &'a mut [u64],
}

impl Sink<'_> {
    fn add(&mut self, values: impl Iterator<Item = u64>) {
        let seed = self.seed;
        let add = |(row, value): (&mut u64, u64)| *row = row.wrapping_add(mix(value ^ seed));
        let pairs = self.rows.iter_mut().zip(values);
        match self.array.nulls() {
            Some(nulls) => pairs.zip(nulls).filter(|(_, valid)| *valid).for_each(|(pair, _)| add(pair)),
            None => pairs.for_each(add),
        }
    }

    fn numbers<T: ArrowPrimitiveType>(&mut self, bits: impl Fn(T::Native) -> u64) {
        self.add(self.array.as_primitive::<T>().values().iter().map(|&value| bits(value)));
    }

    fn bytes(&mut self, offsets: &OffsetBuffer<i32>, bytes: &[u8]) {
        self.add(offsets.windows(2).map(|ends| XxHash3_64::oneshot(&bytes[ends[0] as usize..ends[1] as usize])));
    }

    fn items(&mut self, offsets: &[i32], items: &dyn Array, join: impl Fn(u64, u64) -> u64) {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        let mut hashes = vec![0; last - first];
        add_hashes(&items.slice(first, last - first), 0, &mut hashes);
        let row = |ends: &[i32]| &hashes[ends[0] as usize - first..ends[1] as usize - first];
        self.add(offsets.windows(2).map(|ends| row(ends).iter().copied().fold(0, &join)));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Arc;

    use arrow::array::{Float64Array, Int32Array, Int64Array, ListArray, StringArray};

    use super::*;

    fn of(columns: &[(&str, ArrayRef)]) -> u64 {
        let names: Vec<Ident> = columns.iter().map(|(name, _)| name.into()).collect();
        fingerprint(&names.iter().zip(columns).map(|(name, (_, array))| (name, array)).collect::<Vec<_>>())
    }

    fn numbers(values: &[i64]) -> ArrayRef {
        Arc::new(Int64Array::from(values.to_vec()))
    }

    fn lists(rows: &[Option<&[Option<i64>]>]) -> ArrayRef {
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(rows.iter().map(|row| row.map(<[_]>::to_vec))))
    }

    #[test]
    fn cuts_orders_case_and_integer_width_do_not_matter() {
        let tags = lists(&[Some(&[Some(1)]), None, Some(&[Some(2), None])]);
        let whole = of(&[("id", numbers(&[1, -2, 3])), ("tags", tags.clone())]);
        let narrow: ArrayRef = Arc::new(Int32Array::from(vec![1, -2, 3]));
        let part = |start, rows| of(&[("Tags", tags.slice(start, rows)), ("ID", narrow.slice(start, rows))]);
        assert_eq!(part(2, 1).wrapping_add(part(0, 2)), whole);
    }

    #[test]
    fn different_rows_differ() {
        let loads = [
            of(&[("a", numbers(&[1, 2])), ("b", numbers(&[3, 4]))]),
            of(&[("a", numbers(&[1, 2])), ("b", numbers(&[4, 3]))]),
            of(&[("a", numbers(&[3, 4])), ("b", numbers(&[1, 2]))]),
            of(&[("a", numbers(&[0]))]),
            of(&[("a", numbers(&[0, 0]))]),
            of(&[("a", numbers(&[]))]),
            of(&[("a", Arc::new(Float64Array::from(vec![-0.0])))]),
            of(&[("a", Arc::new(StringArray::from(vec![""])))]),
            of(&[("a", Arc::new(StringArray::new_null(1)))]),
            of(&[("b", lists(&[Some(&[])]))]),
            of(&[("b", lists(&[Some(&[None])]))]),
            of(&[("b", lists(&[Some(&[Some(1), Some(2)])]))]),
            of(&[("b", lists(&[Some(&[Some(2), Some(1)])]))]),
        ];
        assert_eq!(loads.iter().collect::<HashSet<_>>().len(), loads.len());
    }
}
