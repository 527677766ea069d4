//! How numbers, dates and missing values are written.

use std::sync::Arc;

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};

use super::bytes::Notation;
use super::{Widening, dates};
use crate::text::TimeZone;
use crate::{Error, Result};

/// How numbers and dates are written, as far as that is known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spelling {
    pub(super) decimal_mark: Option<u8>,
    pub(super) day_first: Option<bool>,
    pub(super) pattern: Option<Arc<[Item<'static>]>>,
    /// The digits after the second in the unit of times that count from 1970.
    pub(super) epoch: Option<u8>,
    pub(super) bytes: Option<Notation>,
    /// The zone of wall-clock times.
    pub zone: Option<TimeZone>,
    /// Whether some column is given as bytes.
    pub expects_bytes: bool,
    /// Set if the given types are a table's and not the user's, to how far they may be widened.
    pub of_table: Option<Widening>,
    /// Whether Rust's strings show their spelling, as those of a JSON file do.
    pub reads_strings: bool,
}

impl Spelling {
    /// What a user said: `.` or `,`; and `dmy`, `mdy`, a unit such as `epoch_ms`, or a pattern such as `%d.%m.%y`.
    pub fn new(decimal_mark: Option<char>, date_format: Option<&str>) -> Result<Self> {
        let decimal_mark = match decimal_mark {
            None => None,
            Some(mark @ ('.' | ',')) => Some(mark as u8),
            Some(other) => return Err(Error::config(format!("the decimal mark is '.' or ',', not {other:?}"))),
        };
        let units = [("epoch_s", 0), ("epoch_ms", 3), ("epoch_us", 6)];
        let epoch = units.iter().find(|(name, _)| Some(*name) == date_format).map(|(_, digits)| *digits);
        let (day_first, pattern) = match date_format.filter(|_| epoch.is_none()) {
            None => (None, None),
            Some(order) if order.eq_ignore_ascii_case("dmy") => (Some(true), None),
            Some(order) if order.eq_ignore_ascii_case("mdy") => (Some(false), None),
            Some(format) => {
                let items = pattern(format).ok_or_else(|| {
                    Error::config(format!(
                        "{format:?} is not a date format; use dmy, mdy, epoch_s, epoch_ms, epoch_us, or a pattern with year, month and day \
                         and no zone name, such as %d.%m.%y"
                    ))
                })?;
                let day_first = items.iter().find_map(|item| match item {
                    Item::Numeric(Numeric::Day, _) => Some(Some(true)),
                    Item::Numeric(Numeric::Month, _) => Some(Some(false)),
                    Item::Numeric(Numeric::Year | Numeric::YearMod100, _) => Some(None),
                    _ => None,
                });
                (day_first.flatten(), Some(items.into()))
            }
        };
        Ok(Self { decimal_mark, day_first, pattern, epoch, ..Self::default() })
    }

    /// Says that bytes are in `hex` or in `base64`.
    pub fn with_bytes(self, format: Option<&str>) -> Result<Self> {
        let bytes = match format.map(str::to_lowercase).as_deref() {
            None => None,
            Some("hex") => Some(Notation::Hex),
            Some("base64") => Some(Notation::Base64),
            Some(other) => return Err(Error::config(format!("the binary format is hex or base64, not {other:?}"))),
        };
        Ok(Self { bytes, ..self })
    }

    /// For a column whose type the user has declared.
    #[must_use]
    pub fn declared(&self) -> Self {
        Self { of_table: None, ..self.clone() }
    }
}

fn pattern(format: &str) -> Option<Vec<Item<'static>>> {
    let mut format = format.to_owned();
    if !format.contains('%') {
        let letters = [("YYYY", "%Y"), ("YY", "%y"), ("MMM", "%b"), ("MM", "%m"), ("DD", "%d")];
        format = letters.iter().fold(format.to_ascii_uppercase(), |format, (from, to)| format.replace(from, to));
    }
    let items = StrftimeItems::new(&format).parse_to_owned().ok()?;
    // A pattern must read back what it prints. A zone's name would be skipped, and so misread.
    let mut sample = String::new();
    chrono::DateTime::UNIX_EPOCH.format_with_items(items.iter()).write_to(&mut sample).ok()?;
    let reads_back = dates::by_pattern(sample.as_bytes(), &items, &mut Vec::new()).is_some();
    (reads_back && !items.contains(&Item::Fixed(Fixed::TimezoneName))).then_some(items)
}

/// Whether this is one of the words that stand for a missing number, date or boolean.
pub(super) fn is_null_word(text: &[u8]) -> bool {
    const WORDS: [&[u8]; 9] = [b"", b"NA", b"N/A", b"NULL", b"None", b"#N/A", b"\\N", b"<NA>", b"NaT"];
    text.len() <= 4 && WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The text without the spaces around it, no-break spaces included.
#[inline]
pub(super) fn trim(text: &[u8]) -> &[u8] {
    match text {
        [0x21..0x80, .., 0x21..0x80] | [0x21..0x80] => text,
        _ => str::from_utf8(text).map_or(text, |text| text.trim().as_bytes()),
    }
}
