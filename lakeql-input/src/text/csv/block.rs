//! The rows of a chunk, a few at a time, to be read by column.

use std::ops::Range;

use lakeql_core::text::{Span, quote};
use lakeql_core::{Error, Result};
use lakeql_types::infer::Evidence;
use memchr::memchr2;

use super::rows::{Row, Rows};
use super::{CsvColumn, CsvFile, CsvFiles};
use crate::open::Reader;
use crate::text::chunks::{Chunk, Place};

/// Rows are split this many fields at a time, which stay in the processor's cache while each column is read.
const BLOCK_FIELDS: usize = 4096;
const BLOCK_ROWS: usize = 32;

/// Some rows of a chunk, all with the header's number of fields.
pub(super) struct Block<'a> {
    pub file: &'a CsvFile,
    reader: &'a Reader,
    quotes_nulls: bool,
    pub rows: Rows,
    pub place: Place,
    /// Row after row.
    fields: Vec<Span>,
    /// Where each row is.
    pub ranges: Vec<Range<usize>>,
    /// The rows of the chunk so far that could not be split into those fields.
    pub misshapen: Vec<(Range<usize>, String)>,
}

impl<'a> Block<'a> {
    pub fn new(files: &'a CsvFiles, Chunk { bytes, place }: Chunk) -> Self {
        let file = &files.files[place.file];
        let rows = Rows::new(bytes, file.header.dialect);
        Self {
            file,
            reader: &files.reader,
            quotes_nulls: file.quotes_nulls(),
            rows,
            place,
            fields: Vec::new(),
            ranges: Vec::new(),
            misshapen: Vec::new(),
        }
    }

    /// Moves on to the next rows, if there are any.
    pub fn advance(&mut self) -> Result<bool> {
        let width = self.file.columns.len();
        self.fields.clear();
        self.ranges.clear();
        while (self.fields.len() < BLOCK_FIELDS || self.ranges.len() < BLOCK_ROWS)
            && let Some(row) = self.rows.next(&mut self.fields)
        {
            let is_blank = row.is_blank || (self.quotes_nulls && self.is_all_empty(&row));
            if row.fields == width && row.flaw.is_none() && !is_blank {
                self.ranges.push(row.text);
                continue;
            }
            self.fields.truncate(self.ranges.len() * width);
            // It may have swallowed any number of rows, which must not count as one that is bad.
            if let Some(flaw) = row.flaw.filter(|_| self.spans_lines(&row)) {
                return Err(Error::input(format!("{}: {flaw}", self.place.of(&self.rows.bytes, row.text.start))));
            }
            if !is_blank {
                let why = row.flaw.map_or_else(|| self.miscounted(&row), String::from);
                self.misshapen.push((row.text, why));
            }
        }
        Ok(!self.ranges.is_empty())
    }

    /// Of the row that was read last. A lone `""` is how a file of one column writes NULL.
    fn is_all_empty(&self, row: &Row) -> bool {
        let fields = &self.fields[self.ranges.len() * self.file.columns.len()..];
        row.fields > 1 && row.flaw.is_none() && fields.iter().all(|field| field.start == field.end)
    }

    fn spans_lines(&self, row: &Row) -> bool {
        memchr2(b'\n', b'\r', self.rows.bytes[row.text.clone()].trim_ascii_end()).is_some()
    }

    /// Whether these rows have a bare empty field, in a file that was taken to quote its NULLs.
    pub fn has_unexpected_null(&self) -> bool {
        self.quotes_nulls && self.fields.iter().any(|&field| field.start == field.end && !self.rows.is_quoted(field))
    }

    #[cold]
    fn miscounted(&self, row: &Row) -> String {
        let (text, width) = (quote(&self.rows.bytes[row.text.clone()]), self.file.columns.len());
        let fields = if row.fields == 1 { "field" } else { "fields" };
        let no_row_fits = self.place.is_first && row.text.start == 0;
        let advice = if no_row_fits { "; if the header was misread, pass --delimiter or --header-line" } else { "" };
        format!("{text} has {} {fields} where the header has {width}{advice}", row.fields)
    }

    /// One field of every row, with `None` for NULL.
    #[inline]
    pub fn cells(&self, field: usize) -> Cells<'_> {
        let (nulls, quotes_nulls) = (&self.reader.options.nulls[..], self.quotes_nulls);
        Cells { fields: &self.fields, at: field, width: self.file.columns.len(), rows: &self.rows, nulls, quotes_nulls }
    }

    pub fn show(&self, field: usize, column: &CsvColumn, evidence: &mut Evidence) {
        for (cell, row) in self.cells(field).zip(&self.ranges) {
            if !column.is_open(evidence) {
                return;
            }
            if let Some(span) = cell {
                let place = || self.place.of(&self.rows.bytes, row.start);
                evidence.observe(span.of(&self.rows.bytes), &self.reader.spelling, &place);
            }
        }
    }

    /// A spreadsheet's row of totals is loaded like any other, which doubles every sum.
    pub fn note_total(&self) {
        let (true, Some(row), Some(Some(cell))) = (self.place.is_last, self.ranges.last(), self.cells(0).last()) else {
            return;
        };
        let word = cell.of(&self.rows.bytes).trim_ascii();
        let is_total =
            ["total", "totals", "grand total", "sum"].iter().any(|total| total.as_bytes().eq_ignore_ascii_case(word));
        if is_total {
            let place = self.place.of(&self.rows.bytes, row.start);
            self.reader.progress.note(format!("{place} looks like a row of totals, and is read like any other row"));
        }
    }
}

/// This is the innermost loop. It is a type because a closure in its place does not get inlined.
pub(super) struct Cells<'a> {
    fields: &'a [Span],
    at: usize,
    width: usize,
    rows: &'a Rows,
    nulls: &'a [String],
    quotes_nulls: bool,
}

impl Cells<'_> {
    #[inline(never)]
    fn is_null(&self, span: Span) -> bool {
        let text = span.of(&self.rows.bytes);
        (text.is_empty() && (self.quotes_nulls || !self.rows.is_quoted(span)))
            || self.nulls.iter().any(|null| null.as_bytes() == text)
    }
}

impl Iterator for Cells<'_> {
    type Item = Option<Span>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let span = *self.fields.get(self.at)?;
        self.at += self.width;
        let may_be_null = span.start == span.end || !self.nulls.is_empty();
        Some(if may_be_null && self.is_null(span) { None } else { Some(span) })
    }
}
