//! How numbers, dates and missing values are written.

use std::sync::Arc;

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};

use super::dates;
use crate::{Error, Result};

/// How numbers and dates are written, as far as that is known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spelling {
    pub(super) decimal_mark: Option<u8>,
    pub(super) day_first: Option<bool>,
    pub(super) pattern: Option<Arc<[Item<'static>]>>,
}

impl Spelling {
    /// What a user said: `.` or `,`; and `dmy`, `mdy`, or a pattern such as `%d.%m.%y` or `DD.MM.YY`.
    pub fn new(decimal_mark: Option<char>, date_format: Option<&str>) -> Result<Self> {
        let decimal_mark = match decimal_mark {
            None => None,
            Some(mark @ ('.' | ',')) => Some(mark as u8),
            Some(other) => return Err(Error::config(format!("the decimal mark is '.' or ',', not {other:?}"))),
        };
        let (day_first, pattern) = match date_format {
            None => (None, None),
            Some(order) if order.eq_ignore_ascii_case("dmy") => (Some(true), None),
            Some(order) if order.eq_ignore_ascii_case("mdy") => (Some(false), None),
            Some(format) => {
                let items = pattern(format).ok_or_else(|| {
                    Error::config(format!(
                        "{format:?} is not a date format; use dmy, mdy, or a pattern with year, month and day \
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
        Ok(Self { decimal_mark, day_first, pattern })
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
