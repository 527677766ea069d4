//! Builds a column from texts in the spelling that was decided.

use arrow::array::ArrayRef;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::spelling::{is_null_word, trim};
use super::{Reading, dates, numbers};
use crate::text::{ColumnBuilder, Problem, Span};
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
            Type::Binary => {
                out.clear();
                BASE64_STANDARD.decode_vec(word, out).map(|()| true).map_err(|_| Problem::NotBase64)?
            }
            _ if is_null_word(word) => return self.builder.push(None),
            Type::Boolean => return self.builder.push(Some(boolean(word))),
            Type::Uuid => false,
            Type::Time(_) => {
                out.clear();
                dates::push_time(word, out).is_some()
            }
            Type::Date | Type::Timestamp(_) | Type::ZonedTimestamp(_) => {
                spelling.pattern.as_ref().and_then(|pattern| dates::by_pattern(word, pattern, out)).is_some()
                    || dates::respell(word, spelling.day_first == Some(true), out)
                        .is_some_and(|date| spelling.day_first.is_some() || !(date.swappable || date.short_year))
            }
            _ if numbers::is_special(word) => false,
            _ => numbers::respell(word, spelling.decimal_mark.unwrap_or(b'.'), out)
                .ok_or(Problem::Malformed)
                .map(|_| true)?,
        };
        self.builder.push(Some(if respelled { out } else { word }))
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
