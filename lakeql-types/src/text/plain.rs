//! The fast path: values in their plainest spelling, read eight bytes at a time.

use super::Span;

const ZEROS: u64 = u64::from_ne_bytes([b'0'; 8]);
const POINT: u64 = (b'.' ^ b'0') as u64;
pub(super) const TENS: [u64; 19] = {
    let (mut tens, mut at) = ([1; 19], 1);
    while at < tens.len() {
        tens[at] = tens[at - 1] * 10;
        at += 1;
    }
    tens
};

/// A number of at most 16 characters with no plus, exponent or leading zero.
#[derive(Debug, PartialEq)]
pub(super) struct Plain {
    pub negative: bool,
    pub digits: u64,
    /// How many of the digits follow the point.
    pub places: usize,
}

impl Plain {
    /// Also gives `None` within eight bytes of the end of `bytes`.
    #[inline(always)]
    pub fn parse(bytes: &[u8], span: Span) -> Option<Self> {
        let negative = *bytes.get(span.start as usize)? == b'-';
        let start = span.start as usize + usize::from(negative);
        let length = (span.end as usize).wrapping_sub(start);
        let first = word(bytes, start)?;
        if (first & 0xFF == 0) & (length > 1) & ((first >> 8) & 0xFF != POINT) {
            return None;
        }
        let (digits, point) = match length {
            1..=8 => eight(first, length)?,
            9..=16 => match (eight(first, length - 8)?, eight(word(bytes, start + length - 8)?, 8)?) {
                ((high, None), (low, None)) => (high * TENS[8] + low, None),
                ((high, None), (low, point)) => (high * TENS[7] + low, point),
                ((high, Some(places)), (low, None)) => (high * TENS[8] + low, Some(places + 8)),
                _ => return None,
            },
            _ => return None,
        };
        (point != Some(0)).then_some(Self { negative, digits, places: point.unwrap_or(0) })
    }

    #[inline(always)]
    pub fn signed(&self) -> i64 {
        if self.negative { -(self.digits as i64) } else { self.digits as i64 }
    }
}

/// Eight bytes, in which each digit has become its value.
#[inline(always)]
fn word(bytes: &[u8], start: usize) -> Option<u64> {
    Some(u64::from_le_bytes(bytes.get(start..start + 8)?.try_into().ok()?) ^ ZEROS)
}

/// The digits among the first `length` bytes of a word, and how many follow its point if it has one.
#[inline(always)]
fn eight(word: u64, length: usize) -> Option<(u64, Option<usize>)> {
    let mut word = word << (64 - 8 * length);
    let others = (word.wrapping_add(0x7676_7676_7676_7676) | word) & 0x8080_8080_8080_8080;
    let mut point = None;
    if others != 0 {
        let shift = others.trailing_zeros() - 7;
        if others & (others - 1) != 0 || (word >> shift) & 0xFF != POINT {
            return None;
        }
        let before = (1 << shift) - 1;
        word = (word & before) << 8 | word & (!before << 8);
        point = Some(7 - shift as usize / 8);
    }
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32, point))
}
