//! Delimited text as rows of fields.

use std::ops::Range;

use lakeql_core::MAX_COLUMNS;
use lakeql_core::text::Span;
use memchr::{memchr, memchr2, memrchr2};

use super::escapes;

/// How a file sets its fields apart. Rows end at LF, CRLF or CR.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// It counts only at the start of a field, so `5" nail` needs no quoting.
    pub quote: Option<u8>,
    /// Spaces after a delimiter are not part of the next field.
    pub spaced: bool,
    /// A backslash escapes the next character: within quotes or, if there are none, anywhere.
    pub escapes: bool,
}

pub(super) const ESCAPED_QUOTE: &str = "a quote inside quotes has a backslash before it";

impl Dialect {
    /// Whether the file is a database's dump, in which only `\N` is NULL.
    pub fn is_dump(self) -> bool {
        self.escapes && self.quote.is_none()
    }

    /// The offset of the quote that closes a field, and whether the field has doubled quotes.
    #[inline]
    fn closing(self, bytes: &[u8], opening: usize, quote: u8) -> Option<(usize, bool)> {
        let (mut at, mut doubled) = (opening + 1, false);
        loop {
            at = if self.escapes {
                escapes::find(bytes, at, |byte| byte == quote)?
            } else {
                at + memchr(quote, &bytes[at..])?
            };
            if bytes.get(at + 1) != Some(&quote) {
                return Some((at, doubled));
            }
            (at, doubled) = (at + 2, true);
        }
    }

    /// The length of the whole rows in `bytes`, which start with a row.
    pub fn whole_rows(self, bytes: &[u8]) -> usize {
        if self.is_dump() {
            let line_end = |at| escapes::find(bytes, at, |byte| matches!(byte, b'\n' | b'\r')).map(|end| end + 1);
            return std::iter::successors(Some(0), |at| line_end(*at)).last().unwrap_or(0);
        }
        // The unquoted stretches are looked at from the last, which nearly always has a line end.
        let (mut unquoted, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(quote) = self.quote
            && let Some(found) = memchr(quote, &bytes[at..])
        {
            let opening = at + found;
            at = opening + 1;
            if self.starts_field(&bytes[..opening]) {
                unquoted.push(Span::new(start, opening));
                at = self.closing(bytes, opening, quote).map_or(bytes.len(), |(closing, _)| closing + 1);
                start = at;
            }
        }
        unquoted.push(Span::new(start, bytes.len()));
        let after_line = |span: &Span| memrchr2(b'\n', b'\r', span.of(bytes)).map(|at| span.start as usize + at + 1);
        unquoted.iter().rev().find_map(after_line).unwrap_or(0)
    }

    #[inline]
    fn starts_field(self, mut before: &[u8]) -> bool {
        let length = before.len();
        while let (true, [rest @ .., b' ']) = (self.spaced, before) {
            before = rest;
        }
        match before.last() {
            None | Some(b'\n' | b'\r') => before.len() == length,
            Some(&byte) => byte == self.delimiter,
        }
    }
}

#[derive(Debug)]
pub(super) struct Row {
    /// Where it is, without its line end.
    pub text: Range<usize>,
    pub fields: usize,
    /// It has only delimiters and spaces.
    pub is_blank: bool,
    pub flaw: Option<&'static str>,
}

pub(super) struct Rows {
    /// The text; then padding, and the fields that had doubled quotes.
    pub bytes: Vec<u8>,
    dialect: Dialect,
    /// A bit for each byte of the text: whether it is a delimiter or a line end.
    marks: Vec<u64>,
    at: usize,
    end: usize,
}

impl Rows {
    pub fn new(mut bytes: Vec<u8>, dialect: Dialect) -> Self {
        let end = bytes.len();
        // Line ends as padding close the last row, and stop every search.
        bytes.resize((end + 2).next_multiple_of(64), b'\n');
        let marks = bytes.as_chunks().0.iter().map(|block| marks(block, dialect.delimiter)).collect();
        Self { bytes, dialect, marks, at: 0, end }
    }

    /// The offset of the next row.
    pub fn offset(&self) -> usize {
        self.at.min(self.end)
    }

    /// Whether the field at this span is text even if it is empty, as it was in quotes or in a dump.
    #[inline]
    pub fn is_quoted(&self, span: Span) -> bool {
        span.start > 0 && (Some(self.bytes[span.start as usize - 1]) == self.dialect.quote || self.dialect.is_dump())
    }

    /// Adds the fields of the next row to `fields`, but no more than one past the limit on columns.
    #[inline(always)]
    pub fn next(&mut self, fields: &mut Vec<Span>) -> Option<Row> {
        let Dialect { delimiter, quote, spaced, escapes } = self.dialect;
        let (first, mut start, mut count, mut flaw) = (self.at, self.at, 0, None);
        if first >= self.end {
            return None;
        }
        let mut next = Marks::from(&self.marks, start);
        let end = loop {
            if !(spaced || escapes) {
                let (before, room) = (fields.len(), MAX_COLUMNS.saturating_sub(count));
                start = self.plain_fields(start, &mut next, room, fields);
                count += fields.len() - before;
            }
            let (field, end) = if Some(self.bytes[start]) == quote {
                let (field, end) = self.quoted(start, &mut flaw);
                next = Marks::from(&self.marks, end + 1);
                (field, end)
            } else if escapes {
                self.unquoted_with_escapes(start)
            } else {
                let end = next.take(&self.marks);
                (Span::new(start, end), end)
            };
            if count <= MAX_COLUMNS {
                fields.push(field);
            }
            count += 1;
            if self.bytes[end] != delimiter {
                break end;
            }
            start = end + 1;
            while spaced && self.bytes[start] == b' ' {
                start += 1;
            }
        };
        self.at = end + 1 + usize::from(self.bytes[end..].starts_with(b"\r\n"));
        let is_blank = self.bytes[first..end].iter().all(|&byte| byte == delimiter || matches!(byte, b' ' | b'\t'));
        Some(Row { text: first..end, fields: count, is_blank, flaw })
    }

    /// The innermost loop. Adds up to `most` fields that have no quotes and end in a delimiter, and returns the
    /// start of the next.
    #[inline(always)]
    fn plain_fields(&self, mut start: usize, next: &mut Marks, most: usize, fields: &mut Vec<Span>) -> usize {
        let (bytes, marks, Dialect { delimiter, quote, .. }) = (&self.bytes[..], &self.marks[..], self.dialect);
        for _ in 0..most {
            let mut ahead = *next;
            let end = ahead.take(marks);
            if Some(bytes[start]) == quote || bytes[end] != delimiter {
                break;
            }
            fields.push(Span::new(start, end));
            (start, *next) = (end + 1, ahead);
        }
        start
    }

    /// The field at `start`, and the offset of the delimiter or line end after it.
    #[inline(never)]
    fn unquoted_with_escapes(&mut self, start: usize) -> (Span, usize) {
        let (delimiter, is_dump) = (self.dialect.delimiter, self.dialect.is_dump());
        let ends = |byte| byte == delimiter || matches!(byte, b'\n' | b'\r');
        let end = match is_dump {
            true => escapes::find(&self.bytes[..self.end], start, ends).unwrap_or(self.end),
            false => Marks::from(&self.marks, start).take(&self.marks),
        };
        let field = match &self.bytes[start..end] {
            b"\\N" => Span::default(),
            text if is_dump && (text.is_empty() || text.contains(&b'\\')) => self.unescape(start..end, None),
            _ => Span::new(start, end),
        };
        (field, end)
    }

    fn unescape(&mut self, field: Range<usize>, quote: Option<u8>) -> Span {
        let text = escapes::unescaped(&self.bytes[field], quote);
        self.bytes.push(quote.unwrap_or(b' '));
        self.bytes.extend_from_slice(&text);
        Span::new(self.bytes.len() - text.len(), self.bytes.len())
    }

    /// The field whose quote is at `opening`, and the offset of the delimiter or line end after it.
    #[inline]
    fn quoted(&mut self, opening: usize, flaw: &mut Option<&'static str>) -> (Span, usize) {
        let (quote, delimiter) = (self.bytes[opening], self.dialect.delimiter);
        let is_escaped = |field: &[u8]| !self.dialect.escapes && memchr::memmem::find(field, &[b'\\', quote]).is_some();
        let flaw_at = |field: &[u8], usual| Some(if is_escaped(field) { ESCAPED_QUOTE } else { usual });
        let Some((closing, doubled)) = self.dialect.closing(&self.bytes[..self.end], opening, quote) else {
            *flaw = flaw_at(
                &self.bytes[opening..self.end],
                "a quote is not closed; if quotes are plain text in this file, pass --quote none",
            );
            return (Span::default(), self.end);
        };
        let end = Marks::from(&self.marks, closing).take(&self.marks);
        if self.bytes[closing + 1..end].iter().any(|&byte| byte != b' ') {
            // Tab-separated files seldom quote, and have titles such as "Heroes" (live).
            if delimiter == b'\t'
                && memchr2(b'\t', b'\n', &self.bytes[opening..end]).is_none()
                && !is_escaped(&self.bytes[opening..end])
            {
                return (Span::new(opening, end), end);
            }
            *flaw = flaw_at(
                &self.bytes[opening..end],
                "a quote inside quotes is not doubled; if quotes are plain text in this file, pass --quote none",
            );
        }
        if self.dialect.escapes {
            return (self.unescape(opening + 1..closing, Some(quote)), end);
        }
        (if doubled { self.undouble(opening + 1..closing, quote) } else { Span::new(opening + 1, closing) }, end)
    }

    fn undouble(&mut self, mut field: Range<usize>, quote: u8) -> Span {
        self.bytes.push(quote);
        let start = self.bytes.len();
        while let Some(found) = memchr(quote, &self.bytes[field.clone()]) {
            self.bytes.extend_from_within(field.start..=field.start + found);
            field.start += found + 2;
        }
        self.bytes.extend_from_within(field);
        Span::new(start, self.bytes.len())
    }
}

/// Written so that the compiler compares many bytes at once.
#[inline]
fn marks(block: &[u8; 64], delimiter: u8) -> u64 {
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from((byte == delimiter) | (byte == b'\n') | (byte == b'\r'));
    }
    // The product gathers the low bits of eight bytes in its top byte.
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |marks, (at, eight)| marks | gather(eight) << (8 * at))
}

/// The marks that are still ahead in one block.
#[derive(Clone, Copy)]
struct Marks {
    block: usize,
    bits: u64,
}

impl Marks {
    #[inline(always)]
    fn from(marks: &[u64], offset: usize) -> Self {
        Self { block: offset / 64, bits: marks[offset / 64] & (u64::MAX << (offset % 64)) }
    }

    #[inline(always)]
    fn take(&mut self, marks: &[u64]) -> usize {
        while self.bits == 0 {
            self.block += 1;
            self.bits = marks[self.block];
        }
        let offset = self.block * 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        offset
    }
}
