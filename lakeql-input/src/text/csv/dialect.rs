//! Finding how a delimited file sets its fields apart.

use csv_nose::{Quote, Sniffer};
use lakeql_core::{Error, Result};

use super::header::{Line, find_header, sample};
use super::rows::Dialect;
use crate::options::Options;
use crate::source::SHEET_DELIMITER;
use crate::text::chunks::Chunk;
use crate::{Escape, Format};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// That of the text which a workbook's sheet becomes.
pub(super) const SHEET: Dialect =
    Dialect { delimiter: SHEET_DELIMITER, quote: Some(b'"'), spaced: false, escapes: true };

/// `text` is the part of `head` that may hold the table, and `declared` the delimiter that its first line names.
pub(super) fn find_dialect(head: &Chunk, text: &[u8], declared: Option<u8>, options: &Options) -> Result<Dialect> {
    let quote = options.quote.unwrap_or(Some('"')).map(|quote| ascii(quote, "quote")).transpose()?;
    let named = options.delimiter.map(|delimiter| ascii(delimiter, "delimiter")).transpose()?;
    let by_format = (head.place.source.format == Format::Tsv).then_some(b'\t');
    let escapes = options.escape == Some(Escape::Backslash);
    let dialect_of = |delimiter| {
        // A dump has tabs, and quotes nothing.
        let is_dump = escapes && delimiter == b'\t' && options.quote.is_none();
        Dialect { delimiter, quote: quote.filter(|_| !is_dump), spaced: false, escapes }
    };
    let delimiter =
        named.or(declared).or(by_format).unwrap_or_else(|| find_delimiter(text, &dialect_of, head.place.is_last));
    if Some(delimiter) == quote {
        return Err(Error::config("the delimiter and the quote must differ"));
    }
    Ok(dialect_of(delimiter))
}

fn find_delimiter(text: &[u8], dialect_of: &dyn Fn(u8) -> Dialect, is_whole: bool) -> u8 {
    let present = DELIMITERS.into_iter().filter(|delimiter| text.contains(delimiter));
    let samples = present.map(|delimiter| (delimiter, sample(text, dialect_of(delimiter), is_whole)));
    // A delimiter splits the header. One that only some values have, as in a single column, is none.
    let splits = |lines: &[Line]| lines.get(find_header(lines)).is_some_and(|header| header.cells.len() > 1);
    let (candidates, others): (Vec<_>, Vec<_>) = samples.partition(|(_, lines)| splits(lines));
    let is_even = |lines: &[Line]| {
        let table = &lines[find_header(lines)..];
        table.iter().all(|line| line.row.flaw.is_none() && line.cells.len() == table[0].cells.len())
    };
    let even = Vec::from_iter(candidates.iter().filter(|(_, lines)| is_even(lines)));
    let candidates = if even.is_empty() { Vec::from_iter(&candidates) } else { even };
    match candidates[..] {
        // Either one column or a title that hides the header: the rows that do not fit will tell.
        [] => {
            let splits_most =
                |lines: &[Line]| lines.iter().filter(|line| line.cells.len() > 2).count() * 2 > lines.len();
            others.iter().find(|(_, lines)| splits_most(lines)).map_or(b',', |(delimiter, _)| *delimiter)
        }
        [(only, _)] => *only,
        [(first, _), ..] => {
            let sniffed =
                Sniffer::new().quote(dialect_of(*first).quote.map_or(Quote::None, Quote::Some)).sniff_bytes(text);
            let sniffed = sniffed.ok().map(|metadata| metadata.dialect.delimiter);
            sniffed.filter(|sniffed| candidates.iter().any(|(delimiter, _)| delimiter == sniffed)).unwrap_or(*first)
        }
    }
}

fn ascii(letter: char, role: &str) -> Result<u8> {
    let byte = u8::try_from(letter).ok().filter(|byte| byte.is_ascii() && !matches!(byte, b'\r' | b'\n'));
    byte.ok_or_else(|| Error::config(format!("the {role} must be an ASCII character and no line end, not {letter:?}")))
}
