//! The rows of a chunk, a few at a time, to be read by column.

use std::ops::Range;

use lakeql_core::text::{Span, quote};
use lakeql_core::{Error, Result};
use lakeql_types::infer::Evidence;
use memchr::memchr2;

use super::escapes::signs_of_dump;
use super::rows::{ESCAPED_QUOTE, Row, Rows};
use super::{CsvColumn, CsvFile, CsvFiles};
use crate::reader::Reader;
use crate::rejects::Fault;
use crate::source::remedy_for_cell;
use crate::text::chunks::{Chunk, Place};
use crate::{Format, Totals};

/// Rows are split this many fields at a time, which stay in the processor's cache while each column is read.
const BLOCK_FIELDS: usize = 4096;
const BLOCK_ROWS: usize = 32;

/// Some rows of a chunk, all with the header's number of fields.
pub(super) struct Block<'a> {
    pub file: &'a CsvFile,
    reader: &'a Reader,
    columns: &'a [CsvColumn],
    /// Whether the text stands for a workbook's cells, of which those in quotes are text.
    is_sheet: bool,
    quotes_nulls: bool,
    pub rows: Rows,
    pub place: Place,
    /// The offset of the last byte that is in a row, if the file ends with this chunk.
    last_byte: Option<usize>,
    /// Row after row.
    fields: Vec<Span>,
    /// Where each row is.
    pub ranges: Vec<Range<usize>>,
    /// The rows of the chunk so far that could not be split into those fields.
    pub misshapen: Vec<(Range<usize>, Fault)>,
}

impl<'a> Block<'a> {
    pub fn new(files: &'a CsvFiles, Chunk { bytes, place }: Chunk) -> Result<Self> {
        let (file, dialect) = (&files.files[place.file], files.files[place.file].header.dialect);
        if dialect.delimiter == b'\t' && files.reader.options.escape.is_none() {
            let mut shown = file.signs_of_dump.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            shown.iter_mut().zip(signs_of_dump(&bytes, dialect)).for_each(|(shown, sign)| *shown |= sign);
            if *shown == [true; 2] {
                let advice = "Pass --escape backslash to read them so, or --escape none if backslashes are plain text";
                return Err(place
                    .source
                    .failed("it has \\N and escapes such as \\n, as a database's dump does")
                    .advise(advice));
            }
        }
        let last_row_end = place
            .is_last
            .then(|| bytes.iter().rposition(|byte| *byte != dialect.delimiter && !byte.is_ascii_whitespace()));
        let rows = Rows::new(bytes, dialect);
        Ok(Self {
            file,
            last_byte: last_row_end.flatten(),
            reader: &files.reader,
            columns: &files.columns,
            is_sheet: place.source.format == Format::Excel,
            quotes_nulls: file.quotes_nulls(),
            rows,
            place,
            fields: Vec::new(),
            ranges: Vec::new(),
            misshapen: Vec::new(),
        })
    }

    /// Moves on to the next rows, if there are any.
    pub fn advance(&mut self) -> Result<bool> {
        let width = self.file.columns.len();
        self.fields.clear();
        self.ranges.clear();
        while (self.fields.len() < BLOCK_FIELDS || self.ranges.len() < BLOCK_ROWS)
            && let Some(row) = self.rows.next(&mut self.fields)
        {
            let is_last = self.last_byte.is_some_and(|last| last < row.text.end);
            let is_blank = row.is_blank
                || (self.quotes_nulls && self.is_all_empty(&row))
                || (is_last && self.skips_totals(&row)?);
            if row.fields == width && row.flaw.is_none() && !is_blank {
                match self.is_sheet.then(|| self.cell_error()).flatten() {
                    Some(fault) => {
                        self.fields.truncate(self.ranges.len() * width);
                        self.misshapen.push((row.text, fault));
                    }
                    None => self.ranges.push(row.text),
                }
                continue;
            }
            self.fields.truncate(self.ranges.len() * width);
            // It may have swallowed any number of rows, which must not count as one that is bad.
            // Tabs alone would make it a dump, which has no quotes.
            let quote = if self.file.header.dialect.delimiter == b'\t' { " --quote '\"'" } else { "" };
            let remedy = (row.flaw == Some(ESCAPED_QUOTE))
                .then(|| format!("If that escapes it, pass --escape backslash{quote}"));
            if let Some(flaw) = row.flaw.filter(|_| self.spans_lines(&row)) {
                let error = Error::input(format!("{}: {flaw}", self.place.of(&self.rows.bytes, row.text.start)));
                return Err(remedy.iter().fold(error, Error::advise));
            }
            if !is_blank {
                let why = row.flaw.map_or_else(|| self.miscounted(&row), String::from);
                self.misshapen.push((row.text, Fault { remedy, ..Fault::of_row(why) }));
            }
        }
        Ok(!self.ranges.is_empty())
    }

    /// Of the row that was read last. A lone `""` is how a file of one column writes NULL.
    fn is_all_empty(&self, row: &Row) -> bool {
        let fields = &self.fields[self.ranges.len() * self.file.columns.len()..];
        row.fields > 1 && row.flaw.is_none() && fields.iter().all(|field| field.start == field.end)
    }

    /// The first error in the row of a sheet that was read last.
    #[inline(never)]
    fn cell_error(&self) -> Option<Fault> {
        let options = &self.reader.options;
        let fields = self.fields[self.ranges.len() * self.file.columns.len()..].iter().zip(&self.file.columns);
        let mut errors =
            fields.filter(|(span, _)| span.of(&self.rows.bytes).starts_with(b"#") && !self.rows.is_quoted(**span));
        errors.find_map(|(span, column)| {
            let (error, name) = (String::from_utf8_lossy(span.of(&self.rows.bytes)), &self.columns[*column].name);
            let why = format!("column {name}: the cell holds {}", error.trim_start_matches("#(").trim_end_matches(')'));
            let is_harmless = options.shaping.drops(name) || options.nulls.iter().any(|null| *null == error);
            (!is_harmless).then(|| Fault { why, remedy: remedy_for_cell(&error), is_whole: false })
        })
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
                let (text, spelling) = (span.of(&self.rows.bytes), &self.reader.spelling);
                match self.is_sheet {
                    true => evidence.observe_cell(text, self.rows.is_quoted(span), spelling, &place),
                    false => evidence.observe(text, spelling, &place),
                }
            }
        }
    }

    /// Of the file's last row, which was just read. Loaded like any other, a row of totals would double every sum.
    #[cold]
    fn skips_totals(&self, row: &Row) -> Result<bool> {
        let cells = self.fields[self.ranges.len() * self.file.columns.len()..].iter();
        let label = cells.map(|cell| cell.of(&self.rows.bytes).trim_ascii()).next().unwrap_or_default();
        let label = label.strip_suffix(b":").unwrap_or(label);
        let is_totals =
            ["total", "totals", "grand total", "sum"].iter().any(|word| word.as_bytes().eq_ignore_ascii_case(label));
        let seems = || format!("{} looks like a row of totals", self.place.of(&self.rows.bytes, row.text.start));
        match self.reader.options.totals {
            _ if !is_totals => Ok(false),
            Some(Totals::Keep) => Ok(false),
            Some(Totals::Skip) => {
                self.reader.progress.note(format!("{}, and is left out", seems()));
                Ok(true)
            }
            None => {
                Err(Error::input(seems()).advise("Pass --totals skip to leave it out, or --totals keep to load it"))
            }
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
