//! Columns of text and bytes.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::Int32Type;
use lakeql_core::adapter::expand;
use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use twox_hash::XxHash3_64;

use super::chunk::Chunk;
use super::dictionary::Dictionary;
use super::pack;

/// Values up to this long are hashed and compared as three words, with no branch on their length.
const SHORT: usize = 24;
/// Longer bounds are cut, so that the footer stays small.
const BOUND_BYTES: usize = 64;
/// A bound that cannot be cut is left out beyond this.
const UNCUT_BOUND_BYTES: usize = 1024;

/// For each length, the words that keep so many bytes.
const MASKS: [[u64; 3]; SHORT + 1] = {
    let (mut masks, mut length) = ([[0; 3]; SHORT + 1], 1);
    while length <= SHORT {
        masks[length] = masks[length - 1];
        masks[length][(length - 1) / 8] |= 0xFF << ((length - 1) % 8 * 8);
        length += 1;
    }
    masks
};

#[derive(Clone, Copy, Eq)]
struct Key<'a> {
    /// The first bytes, padded with zeros.
    head: [u64; 3],
    value: &'a [u8],
}

impl PartialEq for Key<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs, length) = (self.head, other.head, self.value.len());
        let differs = (ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1]) | (ours[2] ^ theirs[2]);
        differs | (length ^ other.value.len()) as u64 == 0 && (length <= SHORT || self.value == other.value)
    }
}

/// The value between two offsets into `bytes`.
#[inline(always)]
fn key_between<'a>(ends: &[i32], bytes: &'a [u8]) -> Key<'a> {
    let from_start = &bytes[ends[0] as usize..];
    let value = &from_start[..(ends[1] - ends[0]) as usize];
    let spare;
    let head = match from_start.first_chunk::<SHORT>() {
        Some(head) => head,
        None => {
            spare = padded(from_start);
            &spare
        }
    };
    let (words, mask) = (head.as_chunks::<8>().0, &MASKS[value.len().min(SHORT)]);
    let word = |at: usize| u64::from_le_bytes(words[at]) & mask[at];
    Key { head: [word(0), word(1), word(2)], value }
}

#[cold]
fn padded(end_of_buffer: &[u8]) -> [u8; SHORT] {
    let mut head = [0; SHORT];
    head[..end_of_buffer.len()].copy_from_slice(end_of_buffer);
    head
}

/// A dictionary if at most half of the values differ; else each after its length, or compactly, all lengths first.
pub(super) fn encode(chunk: &mut Chunk) -> Result<()> {
    let given = std::mem::take(&mut chunk.values);
    let buffers: Vec<_> = given
        .iter()
        .map(|array| as_bytes(array.as_any_dictionary_opt().map_or(array, |coded| coded.values())))
        .collect();
    let mut bounds = Bounds::default();
    if chunk.count == 0 {
        bounds.record(chunk);
        return chunk.write_pages(Encoding::PLAIN, |_, _| {});
    }
    if let Some(dictionary) = dictionary(&given, &buffers, chunk.count) {
        let mut plain = Vec::new();
        for &key in &dictionary.keys {
            bounds.add(key);
            plain.extend_from_slice(&(key.value.len() as u32).to_le_bytes());
            plain.extend_from_slice(key.value);
        }
        bounds.record(chunk);
        return chunk.write_dictionary(&plain, dictionary.keys.len(), &dictionary.ids);
    }
    let arrays = given.iter().map(|array| expand(array).map(|array| as_bytes(&array)));
    let arrays = arrays.collect::<Result<Vec<_>, _>>().map_err(|error| ParquetError::External(error.into()))?;
    for array in &arrays {
        for ends in array.value_offsets().windows(2) {
            bounds.add(key_between(ends, array.value_data()));
        }
    }
    bounds.record(chunk);
    if !chunk.style.compact {
        return chunk.write_pages(Encoding::PLAIN, |span, out| parts(&arrays, span).for_each(|part| plain(part, out)));
    }
    chunk.write_pages(Encoding::DELTA_LENGTH_BYTE_ARRAY, |span, out| {
        let mut lengths = Vec::with_capacity(span.len());
        for (offsets, _) in parts(&arrays, span.clone()) {
            lengths.extend(offsets.iter().zip(&offsets[1..]).map(|(start, end)| i64::from(end - start)));
        }
        pack::deltas(&lengths, true, out);
        for (offsets, bytes) in parts(&arrays, span) {
            out.extend_from_slice(&bytes[offsets[0] as usize..offsets[offsets.len() - 1] as usize]);
        }
    })
}

/// Adds each value after its length.
fn plain((offsets, bytes): (&[i32], &[u8]), out: &mut Vec<u8>) {
    /// A copy of a fixed size needs no call, and the next value overwrites its excess.
    const STRIDE: usize = 64;
    let mut at = out.len();
    let end = at + 4 * (offsets.len() - 1) + (offsets[offsets.len() - 1] - offsets[0]) as usize;
    out.resize(end + STRIDE, 0);
    for ends in offsets.windows(2) {
        let (from_start, length) = (&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize);
        out[at..][..4].copy_from_slice(&(length as u32).to_le_bytes());
        match from_start.first_chunk::<STRIDE>() {
            Some(stride) if length <= STRIDE => out[at + 4..][..STRIDE].copy_from_slice(stride),
            _ => out[at + 4..][..length].copy_from_slice(&from_start[..length]),
        }
        at += 4 + length;
    }
    out.truncate(end);
}

fn as_bytes(array: &ArrayRef) -> BinaryArray {
    array.as_string_opt::<i32>().map_or_else(|| array.as_binary().clone(), |texts| texts.clone().into())
}

/// `buffers` has each array's values, which for one that is coded are those of its own dictionary.
fn dictionary<'a>(arrays: &[ArrayRef], buffers: &'a [BinaryArray], count: usize) -> Option<Dictionary<Key<'a>>> {
    const UNSEEN: u32 = u32::MAX;
    let mut dictionary = Dictionary::new(count, count / 2);
    for (array, values) in arrays.iter().zip(buffers) {
        let (offsets, bytes) = (values.value_offsets(), values.value_data());
        let Some(coded) = array.as_dictionary_opt::<Int32Type>() else {
            for ends in offsets.windows(2) {
                add(&mut dictionary, key_between(ends, bytes))?;
            }
            continue;
        };
        let mut ids = vec![UNSEEN; values.len()];
        let (mut codes, mut unseen) = (coded.keys().values().iter().map(|&code| code as usize), ids.len());
        while unseen > 0
            && let Some(code) = codes.next()
        {
            if ids[code] == UNSEEN {
                (ids[code], unseen) = (add(&mut dictionary, key_between(&offsets[code..], bytes))?, unseen - 1);
            } else {
                dictionary.ids.push(ids[code]);
            }
        }
        dictionary.ids.extend(codes.map(|code| ids[code]));
    }
    Some(dictionary)
}

#[inline(always)]
fn add<'a>(dictionary: &mut Dictionary<Key<'a>>, key: Key<'a>) -> Option<u32> {
    let hash = match (key.head, key.value.len()) {
        ([first, second, third], length @ ..=SHORT) => {
            dictionary.hash(dictionary.hash(first, second), third).wrapping_add(length as u64)
        }
        _ => XxHash3_64::oneshot_with_seed(dictionary.seeds[0], key.value),
    };
    dictionary.add(key, hash)
}

/// The offsets and buffer of each array's share of a span of all their values.
fn parts(arrays: &[BinaryArray], span: Range<usize>) -> impl Iterator<Item = (&[i32], &[u8])> {
    let mut next = 0;
    arrays.iter().filter_map(move |array| {
        let first = next;
        next += array.len();
        let (start, end) = (span.start.max(first), span.end.min(next));
        (start < end).then(|| (&array.value_offsets()[start - first..=end - first], array.value_data()))
    })
}

/// The least and greatest value, each with its first eight bytes as a number, which settles most comparisons.
#[derive(Default)]
struct Bounds<'a>(Option<[(u64, &'a [u8]); 2]>);

impl<'a> Bounds<'a> {
    #[inline(always)]
    fn add(&mut self, key: Key<'a>) {
        let new = (key.head[0].swap_bytes(), key.value);
        let [min, max] = self.0.get_or_insert([new; 2]);
        if new.0 <= min.0 && new < *min {
            *min = new;
        }
        if new.0 >= max.0 && new > *max {
            *max = new;
        }
    }

    fn record(self, chunk: &mut Chunk) {
        let exact = self.0.map(|bounds| bounds.map(|(_, value)| value));
        let cut = exact.and_then(|[min, max]| Some((cut(min, 0)?, cut(max, 1)?)));
        let [min_is_exact, max_is_exact] = match (exact, &cut) {
            (Some([min, max]), Some((low, high))) => [min == low.data(), max == high.data()],
            _ => [false; 2],
        };
        chunk.set_statistics(chunk.bounds(cut).with_min_is_exact(min_is_exact).with_max_is_exact(max_is_exact));
    }
}

/// A long value up to an ASCII character, which keeps text valid; raising that gives an upper bound.
fn cut(value: &[u8], raise: u8) -> Option<ByteArray> {
    let last = value.get(..=BOUND_BYTES).and_then(|head| head[..BOUND_BYTES].iter().rposition(|&byte| byte < 0x7F));
    match last {
        Some(last) => Some([&value[..last], &[value[last] + raise]].concat().into()),
        None => (value.len() <= UNCUT_BOUND_BYTES).then(|| value.to_vec().into()),
    }
}
