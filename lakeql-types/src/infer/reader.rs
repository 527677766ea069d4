//! Builds a column from texts in the spelling that was decided.

use arrow::array::ArrayRef;

use super::bytes::{self, Notation};
use super::spelling::{is_null_word, trim};
use super::{Reading, dates, numbers};
use crate::text::{self, ColumnBuilder, Problem, Span};
use crate::{ColumnType, Result};

/// Builds the array of a [`Reading`].
#[derive(Debug)]
pub struct ColumnReader<'a> {
    reading: &'a Reading,
    pub(crate) builder: ColumnBuilder,
    scratch: Vec<u8>,
}

impl<'a> ColumnReader<'a> {
    /// A reader with room for `capacity` values.
    pub fn new(reading: &'a Reading, capacity: usize) -> Result<Self> {
        Ok(Self { reading, builder: ColumnBuilder::new(&reading.ty, capacity)?, scratch: Vec::new() })
    }

    /// Adds the values at these places in `bytes`, and NULL for `None`.
    ///
    /// Most take a fast path. `unusual` gets the others, which are all that could change the
    /// reading, with their index and any problem. A value with a problem is added as NULL.
    #[inline]
    pub fn extend(
        &mut self,
        bytes: &[u8],
        mut cells: impl Iterator<Item = Option<Span>>,
        mut unusual: impl FnMut(usize, &[u8], Option<Problem>),
    ) {
        let plain = !self.reading.has_decimal_comma() && self.reading.spelling.pattern.is_none();
        while let Some(span) = self.builder.extend_plain(bytes, &mut cells, plain) {
            let problem = self.push(span.of(bytes)).err();
            if problem.is_some() {
                self.builder.push_null();
            }
            unusual(self.builder.len() - 1, span.of(bytes), problem);
        }
    }

    /// The array.
    pub fn finish(self) -> Result<ArrayRef> {
        self.builder.finish()
    }

    pub(crate) fn push(&mut self, text: &[u8]) -> Result<(), Problem> {
        use ColumnType as Type;
        let (spelling, out) = (&self.reading.spelling, &mut self.scratch);
        let word = trim(text);
        let respelled = match self.reading.ty {
            Type::Null | Type::Text | Type::Varchar(_) | Type::Char(_) | Type::Other(_) => {
                return self.builder.push(Some(text));
            }
            Type::Binary => bytes::decode(word, spelling.bytes.unwrap_or(Notation::Base64), out).map(|()| true)?,
            _ if is_null_word(word) => return self.builder.push(None),
            Type::Boolean => return self.builder.push(Some(boolean(word))),
            Type::Uuid => false,
            Type::Time(_) => {
                out.clear();
                dates::push_time(word, out).is_some()
            }
            Type::Date | Type::Timestamp(_) | Type::ZonedTimestamp(_)
                if spelling.epoch.and_then(|digits| dates::by_epoch(word, digits, out)).is_some() =>
            {
                out.extend(self.reading.ty.is_timestamp().then_some(b'Z'));
                true
            }
            Type::Date | Type::Timestamp(_) | Type::ZonedTimestamp(_) => {
                spelling.pattern.as_ref().and_then(|pattern| dates::by_pattern(word, pattern, out)).is_some()
                    || dates::respell(word, spelling.day_first == Some(true), out)
                        .is_some_and(|date| spelling.day_first.is_some() || !(date.swappable || date.short_year))
            }
            _ if numbers::is_special(word) => false,
            ref ty => {
                let number =
                    numbers::respell(word, spelling.decimal_mark.unwrap_or(b'.'), out).ok_or(Problem::Malformed)?;
                let is_code_like = number.code_like && ty.is_integer() && spelling.decimal_mark.is_none();
                if spelling.of_table.is_some() && (is_code_like || text::is_code(out, ty)) {
                    return Err(Problem::Code);
                }
                true
            }
        };
        let plain = if respelled { out } else { word };
        match self.reading.ty {
            Type::Timestamp(_) => self.builder.push_moment(text::timestamp_in(plain, false, spelling.zone)?),
            Type::ZonedTimestamp(_) => self.builder.push_moment(text::timestamp_in(plain, true, spelling.zone)?),
            _ => self.builder.push(Some(plain)),
        }
    }
}

/// The spellings that a column known to be boolean may have.
fn boolean(word: &[u8]) -> &[u8] {
    let among = |words: [&str; 4]| words.iter().any(|other| other.as_bytes().eq_ignore_ascii_case(word));
    match (among(["1", "t", "y", "yes"]), among(["0", "f", "n", "no"])) {
        (true, _) => b"true",
        (_, true) => b"false",
        _ => word,
    }
}
