//! What the values of a column look like.

use std::sync::Arc;

use super::spelling::{is_null_word, trim};
use super::{Spelling, bytes, dates, numbers};
use crate::text::{self, Number};

/// The things that [`Evidence`] can have seen, a bit each.
pub(super) mod seen {
    pub const NULL_WORD: u64 = 1;
    pub const BOOLEAN: u64 = 1 << 1;
    /// A value of no type but text.
    pub const ODD: u64 = 1 << 2;
    /// Text that a type would take and change, such as `007`.
    pub const CODE: u64 = 1 << 3;

    pub const INTEGER: u64 = 1 << 4;
    pub const FRACTION: u64 = 1 << 5;
    /// A number only in the company of fractions, such as `0E8` or `+49`.
    pub const CODE_LIKE: u64 = 1 << 6;
    /// `NaN` or an infinity.
    pub const SPECIAL: u64 = 1 << 7;
    pub const NOT_BIGINT: u64 = 1 << 8;
    pub const NOT_DOUBLE: u64 = 1 << 9;
    /// A number that only a decimal point explains.
    pub const POINT: u64 = 1 << 10;
    /// A number that only a decimal comma explains.
    pub const COMMA: u64 = 1 << 11;
    /// `1.234`
    pub const EITHER_POINT: u64 = 1 << 12;
    /// `1,234`
    pub const EITHER_COMMA: u64 = 1 << 13;
    /// `1.234,5`
    pub const GROUPED_WITH_COMMA: u64 = 1 << 14;
    /// The column is in a file whose delimiter is the comma.
    pub const BETWEEN_COMMAS: u64 = 1 << 15;

    pub const DATE: u64 = 1 << 16;
    pub const WALL: u64 = 1 << 17;
    pub const ZONED: u64 = 1 << 18;
    pub const TIME: u64 = 1 << 19;
    pub const NANOS: u64 = 1 << 20;
    /// A date outside the reach of nanosecond timestamps.
    pub const FAR: u64 = 1 << 21;
    pub const DAY_FIRST: u64 = 1 << 22;
    pub const MONTH_FIRST: u64 = 1 << 23;
    pub const EITHER_ORDER: u64 = 1 << 24;
    pub const SHORT_YEAR: u64 = 1 << 25;
    /// An integer that the user's date pattern also reads.
    pub const INTEGER_OR_DATE: u64 = 1 << 26;
    /// A date that is no integer.
    pub const ONLY_DATE: u64 = 1 << 27;
    /// A number with a currency or percent sign, which only text keeps.
    pub const AMOUNT: u64 = 1 << 28;
    /// A number with zeros before it, even in a JSON string.
    pub const ZEROS: u64 = 1 << 29;
    pub const NOT_INT32: u64 = 1 << 30;

    pub const HEX: u64 = 1 << 31;
    pub const BASE64: u64 = 1 << 32;
    pub const HEX_OR_BASE64: u64 = 1 << 33;
    pub const BYTES: u64 = HEX | BASE64 | HEX_OR_BASE64;

    pub const NUMBER: u64 = INTEGER | FRACTION | CODE_LIKE | SPECIAL | EITHER_POINT | EITHER_COMMA;
    pub const MOMENT: u64 = DATE | WALL | ZONED;
    pub const UNCLEAR: u64 = EITHER_POINT | EITHER_COMMA | EITHER_ORDER | SHORT_YEAR | COMMA;
}
use seen::*;

/// With this many values of no type, a column is plainly text.
const MANY: u32 = 16;
/// No number, date or time is longer.
const LONGEST: usize = 1024;

/// What the values of a column look like. The order in which they are seen does not affect the type.
///
/// Each method takes a `place` that says where a value is, such as `a.csv line 3`. It is called for
/// the few values that a message may quote.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    pub(super) seen: u64,
    /// The most digits before and after a decimal mark.
    pub(super) whole: u32,
    pub(super) scale: u32,
    /// The same, without the zeros that say nothing.
    pub(super) needed: (u32, u32),
    typed: u32,
    untyped: u32,
    /// The first value that showed each of some things, and its place.
    examples: Vec<(u64, Arc<str>)>,
    scratch: Vec<u8>,
}

impl Evidence {
    /// Takes in a field of a delimited file.
    pub fn observe(&mut self, text: &[u8], spelling: &Spelling, place: &dyn Fn() -> String) {
        let found = self.classify(trim(text), spelling);
        self.record(found, text, place);
        self.observe_bytes(text, spelling, place);
    }

    /// Takes in a workbook's cell. Text is no number there, and a number's point is a decimal point.
    pub fn observe_cell(&mut self, text: &[u8], is_text: bool, spelling: &Spelling, place: &dyn Fn() -> String) {
        if is_text {
            return self.observe_string(text, spelling, place);
        }
        let found = self.classify(text, spelling);
        self.record(if found == EITHER_POINT { FRACTION | POINT } else { found }, text, place);
    }

    #[inline]
    fn observe_bytes(&mut self, text: &[u8], spelling: &Spelling, place: &dyn Fn() -> String) {
        let new = if spelling.expects_bytes { bytes::classify(trim(text)) & !self.seen } else { 0 };
        if new != 0 {
            self.examples.push((new, format!("{} at {}", text::quote(text), place()).into()));
            self.seen |= new;
        }
    }

    /// What one value looks like.
    pub(super) fn kind_of(text: &[u8], spelling: &Spelling) -> u64 {
        Self::default().classify(trim(text), spelling)
    }

    /// Notes that the column's file is delimited by commas, where `1,2` is likelier a list than a number.
    pub fn between_commas(&mut self) {
        self.seen |= BETWEEN_COMMAS;
    }

    /// Whether the column is text, whatever else it holds.
    pub fn is_text(&self) -> bool {
        self.untyped >= MANY
    }

    /// Whether a value was seen.
    pub fn has_values(&self) -> bool {
        self.seen & !BETWEEN_COMMAS != 0
    }

    /// Whether `text` is a number, and whether it is some other value that is not text: a date, a time or a boolean.
    pub fn glance(text: &[u8]) -> (bool, bool) {
        let found = Self::kind_of(text, &Spelling::default());
        (found & NUMBER & !SPECIAL != 0, found & (MOMENT | TIME | BOOLEAN) != 0)
    }

    /// Adds what was seen later in the same column.
    pub fn merge(&mut self, later: &Self) {
        self.examples.extend(later.examples.iter().filter(|(kind, _)| kind & !self.seen != 0).cloned());
        self.seen |= later.seen;
        self.whole = self.whole.max(later.whole);
        self.scale = self.scale.max(later.scale);
        self.need(later.needed.0, later.needed.1);
        self.typed = self.typed.saturating_add(later.typed);
        self.untyped = self.untyped.saturating_add(later.untyped);
    }

    /// Takes in a JSON string, which may be a date but is not a number or a boolean.
    pub(crate) fn observe_string(&mut self, text: &[u8], spelling: &Spelling, place: &dyn Fn() -> String) {
        self.observe_bytes(text, spelling, place);
        // A table may still want it as a number or a date, so those go on showing their spelling.
        let could_matter = |byte: &u8| !byte.is_ascii_alphabetic() || matches!(byte, b'e' | b'E');
        if !self.is_text() || text.iter().take(4).all(could_matter) && text.len() < 48 {
            let found = self.classify(trim(text), spelling);
            let quoted = found & (NUMBER & !SPECIAL | BOOLEAN) != 0;
            self.record(if quoted { found | CODE } else { found }, text, place);
        }
    }

    /// Takes in the text of a number that is known to be one.
    pub(crate) fn observe_number(&mut self, text: &[u8]) {
        self.seen |= Number::parse(text).map_or(SPECIAL | FRACTION, |number| self.measure(&number, text));
        self.typed = self.typed.saturating_add(1);
    }

    #[inline]
    pub(crate) fn observe_integer(&mut self, value: i64) {
        self.seen |= INTEGER | if value.unsigned_abs() < 10_u64.pow(f64::DIGITS) { 0 } else { NOT_DOUBLE };
        self.seen |= if i32::try_from(value).is_ok() { 0 } else { NOT_INT32 };
        self.whole = self.whole.max(i64::MAX.ilog10() + 1);
        self.need(value.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1), 0);
    }

    #[inline]
    fn need(&mut self, whole: u32, scale: u32) {
        self.needed = (self.needed.0.max(whole), self.needed.1.max(scale));
    }

    /// Takes in a binary float, whose digits are not known.
    pub(crate) fn observe_float(&mut self) {
        self.seen |= FRACTION | SPECIAL;
    }

    pub(crate) fn observe_boolean(&mut self) {
        self.seen |= BOOLEAN;
    }

    /// Takes in a value that is known to be text.
    pub(crate) fn observe_text(&mut self) {
        self.seen |= CODE;
    }

    /// The first value that showed one of these things, and its place.
    pub(super) fn example(&self, kinds: u64) -> &str {
        self.examples.iter().find(|(kind, _)| kind & kinds != 0).map_or("a value", |(_, example)| example)
    }

    /// Whether a few odd values are all that keeps the column from having a type.
    pub(super) fn is_nearly_typed(&self) -> bool {
        self.seen & (ODD | CODE) == ODD && !self.is_text() && self.typed >= self.untyped
    }

    /// Whether the first value of no type was an amount.
    pub(super) fn starts_with_amount(&self) -> bool {
        self.examples.iter().any(|(kind, _)| kind & (ODD | AMOUNT) == ODD | AMOUNT)
    }

    #[inline]
    fn record(&mut self, found: u64, text: &[u8], place: &dyn Fn() -> String) {
        let new = found
            & !self.seen
            & (UNCLEAR | ODD | AMOUNT | CODE_LIKE | POINT | DAY_FIRST | MONTH_FIRST | WALL | ZONED | DATE);
        if new != 0 {
            self.examples.push((new, format!("{} at {}", text::quote(text), place()).into()));
        }
        self.seen |= found;
        if found & (ODD | CODE) != 0 {
            self.untyped = self.untyped.saturating_add(1);
        } else if found != NULL_WORD {
            self.typed = self.typed.saturating_add(1);
        }
    }

    #[inline]
    fn classify(&mut self, text: &[u8], spelling: &Spelling) -> u64 {
        if text.len() > LONGEST {
            return ODD;
        }
        if let Some(pattern) = &spelling.pattern
            && dates::by_pattern(text, pattern, &mut self.scratch).is_some()
            && let Some(found) = moment(&self.scratch)
        {
            return match Number::parse(text).map(|number| self.unquoted_number(&number, text)) {
                Some(kind) if kind & !NOT_INT32 == INTEGER => found | INTEGER_OR_DATE,
                _ => found | ONLY_DATE,
            };
        }
        if spelling.decimal_mark != Some(b',')
            && let Some(number) = Number::parse(text)
        {
            let found = self.unquoted_number(&number, text);
            return match (number.whole, number.fraction, number.exponent) {
                (_, None, _) => found,
                _ if spelling.decimal_mark.is_some() => found,
                ([b'1'..=b'9', rest @ ..], Some([_, _, _]), None) if rest.len() < 3 => EITHER_POINT,
                _ => found | POINT,
            };
        }
        if matches!(text, [b'0'..=b'9', _, _, _, b'-', ..] | [b'+' | b'-', ..])
            && let Some(found) = moment(text)
        {
            return found | ONLY_DATE;
        }
        self.classify_unusual(text, spelling)
    }

    fn classify_unusual(&mut self, text: &[u8], spelling: &Spelling) -> u64 {
        if is_null_word(text) {
            NULL_WORD
        } else if text::boolean(text).is_ok() {
            BOOLEAN
        } else if numbers::is_special(text) {
            SPECIAL
        } else if let Some(nanos) = text::time(text).ok().filter(|_| text.len() >= "10:30:00".len()) {
            TIME | if nanos % 1000 == 0 { 0 } else { NANOS }
        } else {
            let mut out = std::mem::take(&mut self.scratch);
            let number = self.spelled_number(text, spelling, &mut out);
            let found = number.or_else(|| Some(spelled_date(text, spelling, &mut out)? | ONLY_DATE));
            self.scratch = out;
            found.unwrap_or_else(|| if numbers::is_amount(text) { ODD | AMOUNT } else { ODD })
        }
    }

    fn spelled_number(&mut self, text: &[u8], spelling: &Spelling, out: &mut Vec<u8>) -> Option<u64> {
        let (mark, vote) = match spelling.decimal_mark {
            Some(mark) => (mark, 0),
            None => match [b'.', b','].map(|mark| numbers::respell(text, mark, out)) {
                [Some(_), Some(_)] if text.contains(&b',') => return Some(EITHER_COMMA),
                [Some(_), Some(_)] if text.contains(&b'.') => return Some(EITHER_POINT),
                [Some(_), Some(_)] => (b'.', 0),
                [Some(_), None] => (b'.', POINT),
                [None, Some(number)] if number.grouped && text.contains(&b'.') => (b',', COMMA | GROUPED_WITH_COMMA),
                [None, Some(_)] => (b',', COMMA),
                [None, None] => return None,
            },
        };
        let code_like = numbers::respell(text, mark, out)?.code_like && spelling.decimal_mark.is_none();
        let found = self.unquoted_number(&Number::parse(out)?, out);
        Some(vote | if code_like { found & !INTEGER | CODE_LIKE } else { found })
    }

    /// A number with nothing around it to say that it is one.
    #[inline]
    fn unquoted_number(&mut self, number: &Number<'_>, text: &[u8]) -> u64 {
        let found = self.measure(number, text);
        if number.is_padded() {
            found | CODE | ZEROS
        } else if number.is_code_like(text) {
            found & !(INTEGER | FRACTION) | CODE_LIKE
        } else {
            found
        }
    }

    #[inline]
    fn measure(&mut self, number: &Number<'_>, text: &[u8]) -> u64 {
        let (mut whole, mut scale) = (number.whole.len() as i64, number.fraction.map_or(0, <[u8]>::len) as i64);
        let mut found = if number.fraction.is_none() && number.exponent.is_none() { INTEGER } else { FRACTION };
        if text.len() > f64::DIGITS as usize || number.exponent.is_some() {
            found |= if text::float64(text).is_err() { NOT_DOUBLE } else { 0 };
            found |= if found & INTEGER != 0 && text::integer(text).is_err() { NOT_BIGINT } else { 0 };
            if number.exponent.is_some() {
                let (digits, power) = number.significant();
                (whole, scale) = (digits.len() as i64 + power, -power);
            }
        }
        let (whole, scale) = match number.exponent {
            None if number.whole == b"0" => (0, scale.min(99) as u32),
            _ => (whole.clamp(0, 99) as u32, scale.clamp(0, 99) as u32),
        };
        (self.whole, self.scale) = (self.whole.max(whole), self.scale.max(scale));
        if whole > self.needed.0 || scale > self.needed.1 {
            self.need(whole, (-number.significant().1).clamp(0, 99) as u32);
        }
        let may_overflow = whole > i32::MAX.ilog10() && self.seen & NOT_INT32 == 0;
        found
            | if may_overflow && !text::integer(text).is_ok_and(|value| i32::try_from(value).is_ok()) {
                NOT_INT32
            } else {
                0
            }
    }
}

/// What an ISO 8601 date or timestamp shows.
#[inline]
fn moment(text: &[u8]) -> Option<u64> {
    let moment = text::timestamp(text).ok()?;
    let kind = match moment.zoned {
        true => ZONED,
        false if text.len() > "+123456-01-01".len() => WALL,
        false => DATE,
    };
    let nanos = if moment.nanos.is_multiple_of(1000) { 0 } else { NANOS };
    Some(kind | nanos | if moment.nanos().is_ok() { 0 } else { FAR })
}

fn spelled_date(text: &[u8], spelling: &Spelling, out: &mut Vec<u8>) -> Option<u64> {
    let mut read = |day_first| dates::respell(text, day_first, out).and_then(|date| Some((date, moment(out)?)));
    if let Some(day_first) = spelling.day_first {
        return read(day_first).map(|(_, found)| found);
    }
    let (date, found) = match (read(true), read(false)) {
        (Some((date, found)), _) if !date.swappable => (date, found),
        // Nobody puts the month first between points.
        (Some((date, found)), Some((_, other))) if date.separator != Some(b'.') => (date, found | other | EITHER_ORDER),
        (Some((date, found)), _) => (date, found | DAY_FIRST),
        (None, other) => other.map(|(date, found)| (date, found | MONTH_FIRST))?,
    };
    Some(match (date.short_year, date.separator) {
        (false, _) => found,
        // 10.11.12 and 10-11-12 are versions and sort codes as often as dates.
        (true, Some(b'.' | b'-')) => found | SHORT_YEAR | CODE,
        (true, _) => found | SHORT_YEAR,
    })
}
