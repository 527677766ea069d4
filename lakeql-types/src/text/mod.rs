//! Exact parsers from text to values and Arrow arrays, for adapters and file readers.
//!
//! Nothing here rounds, trims or guesses: text gives the value that it spells, or a [`Problem`].
//!
//! ```
//! use lakeql_types::text::{self, Problem};
//!
//! assert_eq!(text::decimal(b"1.5", 9, 2), Ok(150));
//! assert_eq!(text::decimal(b"1.505", 9, 2), Err(Problem::Inexact));
//! ```

mod builder;
mod number;
mod plain;
mod temporal;
#[cfg(test)]
mod tests;
mod type_name;
mod zone;

use arrow::array::{Array, ArrayRef, StringArray};

pub use self::builder::ColumnBuilder;
pub use self::number::{Number, decimal, float32, float64, integer};
pub use self::temporal::{Moment, date, time, timestamp, timestamp_in};
pub use self::zone::TimeZone;
use crate::ColumnType;

/// Where a text is, in a buffer that holds many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    /// The offset of its first byte.
    pub start: u32,
    /// The offset after its last byte.
    pub end: u32,
}

impl Span {
    /// The text from `start` up to `end`, in a buffer of less than 4 GiB.
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// The text itself.
    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// Why a text is not a value of a type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// It is not spelled like one.
    Malformed,
    /// It is too large or too small.
    OutOfRange,
    /// It has digits that the type would lose.
    Inexact,
    /// It has more characters than the type holds.
    TooLong,
    /// It has no offset or zone, and the type is an instant.
    NoZone,
    /// Its zone skips or repeats that wall-clock time.
    AmbiguousInstant,
    /// It has an offset other than zero, and the type is a wall-clock time.
    Offset,
    /// It is a number only if something is dropped, such as a zero at its start.
    Code,
    /// It stands for bytes in a text file, and is not in the hex or Base64 of its column.
    NotBytes,
}

impl Problem {
    /// A sentence that quotes the start of `text` and says why it is not a `ty`.
    pub fn describe(self, text: &[u8], ty: &ColumnType) -> String {
        let text = quote(text);
        match self {
            Self::Malformed => format!("{text} is not a valid {ty}"),
            Self::OutOfRange => format!("{text} is outside the range of {ty}"),
            Self::Inexact => format!("{text} has more digits than {ty} holds"),
            Self::TooLong => format!("{text} is longer than {ty} holds"),
            Self::NotBytes => {
                format!("{text} is not in the column's hex or Base64, which is how a text file holds {ty}")
            }
            Self::Offset => format!("{text} has an offset, which {ty} does not keep"),
            Self::Code => format!("{text} looks like a code, whose spelling {ty} would not keep"),
            Self::NoZone => format!("{text} has no offset or zone, which {ty} needs"),
            Self::AmbiguousInstant => format!("{text} is skipped or repeated in its zone; give the offset"),
        }
    }
}

/// The start of `text` in quotes, with control characters escaped, for a message.
pub fn quote(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(SHOWN * 4 + 1)]);
    match start.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &start[..end]),
        None => format!("{start:?}"),
    }
}

/// `true` or `false`, in any case.
#[inline]
pub fn boolean(text: &[u8]) -> Result<bool, Problem> {
    match text.len() {
        4 if text.eq_ignore_ascii_case(b"true") => Ok(true),
        5 if text.eq_ignore_ascii_case(b"false") => Ok(false),
        _ => Err(Problem::Malformed),
    }
}

/// Whether a first load would keep `text` as it is, where a column of type `ty` would make a number of it.
pub fn is_code(text: &[u8], ty: &ColumnType) -> bool {
    Number::parse(text).is_some_and(|number| number.is_padded() || (ty.is_integer() && number.is_code_like(text)))
}

/// A UUID, with or without hyphens, braces or `urn:uuid:`.
pub fn uuid(text: &[u8]) -> Result<[u8; 16], Problem> {
    uuid::Uuid::try_parse_ascii(text).map(uuid::Uuid::into_bytes).map_err(|_| Problem::Malformed)
}

/// Parses every text as a [`ColumnBuilder`] of `ty` does, giving an array of `ty.to_arrow()`.
/// The error has the index of the first text that is refused, and a sentence that says why.
pub fn parse_array(texts: &StringArray, ty: &ColumnType) -> Result<ArrayRef, (usize, String)> {
    if matches!(ty, ColumnType::Text | ColumnType::Other(_)) {
        return Ok(std::sync::Arc::new(texts.clone()));
    }
    let mut builder = ColumnBuilder::new(ty, texts.len()).map_err(|error| (0, error.to_string()))?;
    match builder.extend(&mut texts.iter().map(|text| text.map(str::as_bytes))) {
        Ok(()) => builder.finish().map_err(|error| (0, error.to_string())),
        Err(problem) => Err((builder.len(), problem.describe(texts.value(builder.len()).as_bytes(), ty))),
    }
}
