//! Columns of booleans, integers, decimals, floats and UUIDs.

use arrow::array::{Array, AsArray, BooleanBufferBuilder};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, Decimal128Type};
use parquet::basic::Encoding;
use parquet::data_type::FixedLenByteArray;
use parquet::errors::Result;

use super::chunk::Chunk;
use super::{dictionary, pack};

/// The widest range of integers that is numbered through a table, which should stay in the cache.
const TABLE_RANGE: usize = 1 << 16;

pub(super) fn booleans(chunk: &mut Chunk) -> Result<()> {
    let mut all = BooleanBufferBuilder::new(chunk.count);
    chunk.values.iter().for_each(|array| all.append_buffer(array.as_boolean().values()));
    let all = all.finish();
    let trues = all.count_set_bits();
    chunk.set_statistics(chunk.bounds((chunk.count > 0).then_some((trues == chunk.count, trues > 0))));
    chunk.write_pages(Encoding::PLAIN, |span, out| {
        out.extend_from_slice(&all.slice(span.start, span.len()).sliced()[..span.len().div_ceil(8)]);
    })
}

/// The bits of every value as a signed integer. Decimals that come here fit one.
fn take_words(chunk: &mut Chunk) -> ScalarBuffer<i64> {
    fn add<T: ArrowNativeType>(array: &dyn Array, words: &mut Vec<i64>, word: impl Fn(T) -> i64) {
        words.extend(array.to_data().buffer::<T>(0)[..array.len()].iter().map(|&value| word(value)));
    }
    if let [only] = &chunk.values[..]
        && only.data_type().primitive_width() == Some(8)
    {
        let only = only.to_data();
        return ScalarBuffer::new(only.buffers()[0].clone(), only.offset(), only.len());
    }
    let mut words = Vec::with_capacity(chunk.count);
    for array in std::mem::take(&mut chunk.values) {
        match array.data_type().primitive_width() {
            Some(1) => add::<i8>(&array, &mut words, i64::from),
            Some(2) => add::<i16>(&array, &mut words, i64::from),
            Some(4) => add::<i32>(&array, &mut words, i64::from),
            Some(8) => add::<i64>(&array, &mut words, |value| value),
            _ => add::<i128>(&array, &mut words, |value| value as i64),
        }
    }
    words.into()
}

fn plain_words(words: &[i64], width: usize, out: &mut Vec<u8>) {
    match width {
        4 => out.extend(words.iter().flat_map(|&word| (word as i32).to_le_bytes())),
        _ => out.extend(words.iter().flat_map(|word| word.to_le_bytes())),
    }
}

fn write_dictionary(chunk: &mut Chunk, (keys, ids): (Vec<i64>, Vec<u32>)) -> Result<()> {
    let mut plain = Vec::new();
    plain_words(&keys, chunk.width(), &mut plain);
    chunk.write_dictionary(&plain, keys.len(), &ids)
}

fn bounds<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let first = *values.first()?;
    Some(values.iter().fold((first, first), |(min, max), &value| (min.min(value), max.max(value))))
}

/// A dictionary if at most half of the values differ and it pays; else plain values, or deltas if allowed.
pub(super) fn integers(chunk: &mut Chunk) -> Result<()> {
    let (values, narrow) = (take_words(chunk), chunk.width() == 4);
    let bounds = bounds(&values);
    if narrow {
        chunk.set_statistics(chunk.bounds(bounds.map(|(min, max)| (min as i32, max as i32))));
    } else {
        chunk.set_statistics(chunk.bounds(bounds));
    }
    let Some((min, max)) = bounds else { return chunk.write_pages(Encoding::PLAIN, |_, _| {}) };

    let (range, count, width) = (max.abs_diff(min), values.len(), chunk.width());
    let most_keys = match pack::delta_bits(&values, narrow) {
        delta_bits if chunk.style.compact => keys_that_beat_deltas(count, range, delta_bits),
        // Plain values that creep compress to a fraction of what the ids of many keys take.
        ..8.0 => (count / 32).max(256),
        _ => count,
    };
    let most_keys = most_keys.min(count / 2);
    let dictionary = match usize::try_from(range) {
        _ if most_keys == 0 => None,
        Ok(range) if range < TABLE_RANGE.min(4 * count) => dictionary::of_range(&values, min, range, most_keys),
        _ => dictionary::of_numbers(&values, most_keys),
    };
    match dictionary {
        Some(dictionary) => write_dictionary(chunk, dictionary),
        None if chunk.style.compact => {
            chunk.write_pages(Encoding::DELTA_BINARY_PACKED, |span, out| pack::deltas(&values[span], narrow, out))
        }
        None => chunk.write_pages(Encoding::PLAIN, |span, out| plain_words(&values[span], width, out)),
    }
}

fn keys_that_beat_deltas(count: usize, range: u64, delta_bits: f64) -> usize {
    // A compressed key takes about a byte more than the range needs.
    let key_bits = f64::from(pack::width_of(range) + 8);
    let paying = |id_bits: u32| {
        let affordable = (delta_bits - f64::from(id_bits)) * count as f64 / key_bits;
        (affordable as usize).min(1 << id_bits)
    };
    (1..=20).map(paying).max().unwrap_or(0)
}

pub(super) fn floats(chunk: &mut Chunk) -> Result<()> {
    let (bits, width) = (take_words(chunk), chunk.width());
    let dictionary = dictionary::of_numbers(&bits, bits.len() / 4);
    let distinct = dictionary.as_ref().map_or(&bits[..], |(keys, _)| keys);
    let single = |&bits: &i64| f64::from(f32::from_bits(bits as u32));
    let double = |&bits: &i64| f64::from_bits(bits as u64);
    let bounds =
        if width == 4 { float_bounds(distinct.iter().map(single)) } else { float_bounds(distinct.iter().map(double)) };
    if bounds.is_none() {
        let is_nan = |bits: &&i64| if width == 4 { single(bits) } else { double(bits) }.is_nan();
        chunk.nans = bits.iter().filter(is_nan).count() as u64;
    }
    if width == 4 {
        chunk.set_statistics(chunk.bounds(bounds.map(|(min, max)| (min as f32, max as f32))));
    } else {
        chunk.set_statistics(chunk.bounds(bounds));
    }
    match dictionary {
        Some(dictionary) => write_dictionary(chunk, dictionary),
        None => chunk.write_pages(Encoding::PLAIN, |span, out| plain_words(&bits[span], width, out)),
    }
}

/// None if there is a NaN: engines order it differently, and would skip rows by bounds that leave it out.
fn float_bounds(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let (min, max, nan) = values.fold((f64::INFINITY, f64::NEG_INFINITY, false), |(min, max, nan), value| {
        (if value < min { value } else { min }, if value > max { value } else { max }, nan | value.is_nan())
    });
    // The format wants bounds that hold both zeros.
    (!nan && min <= max).then_some((if min == 0.0 { -0.0 } else { min }, if max == 0.0 { 0.0 } else { max }))
}

/// Decimals of over 18 digits, which the format holds as big-endian bytes.
pub(super) fn wide_decimals(chunk: &mut Chunk) -> Result<()> {
    let mut values = Vec::with_capacity(chunk.count);
    for array in std::mem::take(&mut chunk.values) {
        values.extend_from_slice(array.as_primitive::<Decimal128Type>().values());
    }
    big_endian(chunk, &values, bounds(&values))
}

pub(super) fn uuids(chunk: &mut Chunk) -> Result<()> {
    let mut values = Vec::with_capacity(chunk.count);
    for array in std::mem::take(&mut chunk.values) {
        let uuids = array.as_fixed_size_binary().value_data().as_chunks().0;
        values.extend(uuids[..array.len()].iter().copied().map(u128::from_be_bytes));
    }
    let bounds = bounds(&values).map(|(min, max)| (min as i128, max as i128));
    big_endian(chunk, &Vec::from_iter(values.into_iter().map(u128::cast_signed)), bounds)
}

fn big_endian(chunk: &mut Chunk, values: &[i128], bounds: Option<(i128, i128)>) -> Result<()> {
    let width = chunk.width();
    let plain = |values: &[i128], out: &mut Vec<u8>| {
        for value in values {
            out.extend_from_slice(&(value << (8 * (16 - width))).to_be_bytes());
            out.truncate(out.len() - (16 - width));
        }
    };
    let bound = |value: i128| FixedLenByteArray::from(value.to_be_bytes()[16 - width..].to_vec());
    chunk.set_statistics(chunk.bounds(bounds.map(|(min, max)| (bound(min), bound(max)))));
    match dictionary::of_numbers(values, values.len() / 4) {
        Some((keys, ids)) => {
            let mut page = Vec::new();
            plain(&keys, &mut page);
            chunk.write_dictionary(&page, keys.len(), &ids)
        }
        None => chunk.write_pages(Encoding::PLAIN, |span, out| plain(&values[span], out)),
    }
}
