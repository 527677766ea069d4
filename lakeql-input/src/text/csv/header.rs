//! What the first lines of a delimited file say: its dialect, its column names, and where its rows start.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use lakeql_core::text::quote;
use lakeql_core::{Error, Ident, MAX_COLUMNS, Result};
use lakeql_types::infer::Evidence;

use super::dialect::{SHEET, find_dialect};
use super::rows::{Dialect, Row, Rows};
use crate::Format;
use crate::reader::Reader;
use crate::text::chunks::Chunk;

/// How many rows are looked at.
pub(super) const SAMPLE_ROWS: usize = 100;

pub(crate) struct Header {
    pub(super) dialect: Dialect,
    /// One for each field, empty where the file gives none.
    pub names: Vec<String>,
    pub rows_start: usize,
    /// Whether its first rows quote every field. Such a file has no other way to write NULL than `""`.
    pub quotes_all: bool,
}

/// A row that is not blank.
pub(super) struct Line {
    pub row: Row,
    /// The offset of the next row.
    next: usize,
    pub cells: Vec<String>,
    all_quoted: bool,
    after_blank: bool,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// From its first filled cell to its last.
    fn extent(&self) -> Range<usize> {
        let is_filled = |cell: &String| !cell.is_empty();
        self.cells.iter().position(is_filled).unwrap_or(0)
            ..self.cells.iter().rposition(is_filled).map_or(0, |at| at + 1)
    }

    fn has_data(&self) -> bool {
        self.cells.iter().any(|cell| is_data(cell))
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }
}

/// Whether a cell is a value, and no name. Years often are names.
fn is_data(cell: &str) -> bool {
    Evidence::glance(cell.as_bytes()) != (false, false)
        && !cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year))
}

impl Header {
    pub fn read(head: &Chunk, reader: &Reader) -> Result<Self> {
        let (options, file) = (&reader.options, &head.place.source.name);
        let (declared, mut start) = match head.bytes[..] {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (Some(delimiter), "sep=,".len()),
            _ => (None, 0),
        };
        if let Some(line @ 1..) = options.header_line {
            let newline = if head.bytes.contains(&b'\n') { b'\n' } else { b'\r' };
            let mut starts = std::iter::once(0).chain(memchr::memchr_iter(newline, &head.bytes).map(|at| at + 1));
            let found = starts.nth(line as usize - 1);
            start = found.ok_or_else(|| Error::input(format!("{file} has no line {line} for --header-line")))?;
        }
        let text = &head.bytes[start..];
        let is_sheet = head.place.source.format == Format::Excel;
        let mut dialect = if is_sheet { SHEET } else { find_dialect(head, text, declared, options)? };
        let delimiter = dialect.delimiter;
        let mut lines = sample(text, dialect, head.place.is_last);
        let at = if options.header_line.is_some() { 0 } else { find_header(&lines) };
        let Some(header) = lines.get(at) else {
            return match head.place.is_last {
                true => Ok(Self { dialect, names: Vec::new(), rows_start: head.bytes.len(), quotes_all: false }),
                false => Err(head.place.source.failed("its first 4 MiB have no whole row to take the names from")),
            };
        };
        let place = head.place.of(&head.bytes, start + header.row.text.start);
        let header_start = start + header.row.text.start;
        if at > 0 {
            reader.progress.note(format!("{place} is taken for the header, and what is above it is left out"));
        }
        let mut pieces = text[header.row.text.clone()].split(|&byte| byte == delimiter).skip(1).peekable();
        dialect.spaced = delimiter != b' ' && pieces.peek().is_some() && pieces.all(|piece| piece.starts_with(b" "));
        lines = sample(&head.bytes[header_start..], dialect, head.place.is_last);
        let quotes_all = !is_sheet && !dialect.is_dump() && lines.iter().all(|line| line.all_quoted);
        let (names, skipped) = names(&lines, reader).map_err(|error| error.context(place))?;
        Ok(Self { dialect, names, rows_start: header_start + skipped, quotes_all })
    }
}

/// The names that the first of `lines` gives, and how many bytes they take.
fn names(lines: &[Line], reader: &Reader) -> Result<(Vec<String>, usize)> {
    let Some((header, rows)) = lines.split_first() else { return Err(Error::input("the header is not a whole row")) };
    let width = header.row.fields;
    if header.cells.iter().any(|name| name.contains('\0')) {
        return Err(Error::input("the header has NUL bytes; name the file's encoding, as in --encoding utf-16le"));
    }
    if let Some(flaw) = header.row.flaw {
        return Err(Error::input(flaw));
    }
    if width > MAX_COLUMNS {
        return Err(Error::schema(format!("there are {width} columns; the limit is {MAX_COLUMNS}")));
    }
    let shown = |line: &str| if reader.options.shaping.hides() { "this".into() } else { quote(line.as_bytes()) };
    match reader.options.header_line {
        Some(0) if reader.table.len() == width => {
            return Ok((reader.table.iter().map(|column| column.name.as_str().to_owned()).collect(), 0));
        }
        Some(0) => return Ok(((1..=width).map(|at| format!("column_{at}")).collect(), 0)),
        None if rows.first().is_some_and(|row| is_like(header, row)) && !is_known(header, reader) => {
            return Err(Error::input(format!(
                "{} looks like a row, not like column names; pass --header-line 0 if the file has no header, \
                 or the number of the header's line",
                shown(&header.cells.join(", "))
            )));
        }
        None if rows.first().is_some_and(|row| may_be_title(header, row)) => {
            return Err(Error::input(format!(
                "{} could be a title, as it names fewer columns than the next line has; pass --header-line with the \
                 number of the header's line",
                shown(header.cells.join(", ").trim_end_matches([',', ' ']))
            )));
        }
        _ => {}
    }
    let mut names = header.cells.clone();
    let (mut taken, mut counts) = (HashSet::<_>::from_iter(names.iter().map(Ident::new)), HashMap::new());
    for name in names.iter_mut().filter(|name| !name.is_empty()) {
        let count = counts.entry(Ident::new(&*name)).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            while !taken.insert(format!("{name}_{count}").into()) {
                *count += 1;
            }
            let own = std::mem::replace(name, format!("{name}_{count}"));
            reader.progress.note(format!(
                "the header has {} more than once, so one is named {}",
                Ident::new(own),
                Ident::new(&*name)
            ));
        }
    }
    // Some programs end only the rows, or only the header, with a delimiter.
    let all = |test: &dyn Fn(&Line) -> bool| !rows.is_empty() && rows.iter().all(test);
    if rows.len() > 1 && all(&|row| row.cells.len() == width + 1 && row.cells[width].is_empty()) {
        names.push(String::new());
    } else if names[width - 1].is_empty() && all(&|row| row.cells.len() == width - 1) {
        names.pop();
    }
    Ok((names, header.next))
}

/// Whether a header has a value wherever the row below has one of the same kind.
fn is_like(header: &Line, row: &Line) -> bool {
    let kinds = header.cells.iter().zip(&row.cells).map(|(name, value)| (name, Evidence::glance(value.as_bytes())));
    let typed = Vec::from_iter(kinds.filter(|(name, kind)| *kind != (false, false) && !name.is_empty()));
    header.has_data()
        && !typed.is_empty()
        && typed.iter().all(|(name, kind)| Evidence::glance(name.as_bytes()) == *kind)
}

/// Whether the line below a header goes on past its names, and more speaks against it.
fn may_be_title(header: &Line, row: &Line) -> bool {
    let goes_on = header.cells.len() == row.cells.len() && row.extent().end > header.extent().end;
    goes_on && (header.filled() == 1 || header.has_data() || row.after_blank)
}

fn is_known(header: &Line, reader: &Reader) -> bool {
    header.cells.iter().all(|name| reader.knows(&Ident::new(name)))
}

/// The index of the header: the first line, unless that is plainly a title, a comment or the like.
pub(super) fn find_header(lines: &[Line]) -> usize {
    let mut widths = HashMap::new();
    lines[lines.len() / 2..].iter().for_each(|line| *widths.entry(line.cells.len()).or_insert(0) += 1);
    let width = widths.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |(width, _)| width);
    // Spreadsheets also save the empty columns beside a table.
    let is_used = |&at: &usize| lines.iter().any(|line| line.cells.get(at).is_some_and(|cell| !cell.is_empty()));
    let used = (0..width).filter(is_used).count();
    let is_names = |line: &Line| line.cells.len() == width && line.filled() * 2 > used.max(2) && !line.is_comment();
    let is_detail = |line: &Line| line.has_data() && line.extent().len() < used;
    let first = lines.iter().position(|line| is_names(line) && !is_detail(line));
    let Some(at) = first.filter(|&at| !lines[at].has_data()) else { return 0 };
    let (above, header, rows) = (&lines[..at], &lines[at], &lines[at + 1..]);
    // An index column with no name, or a first name such as `#`, is common in a header.
    let is_header = |line: &Line| line.cells.len() == width && line.cells[1..].iter().all(|cell| !cell.is_empty());
    // Of the lines right above a header, only one may have several cells: the names of groups of columns.
    let wide = Vec::from_iter(above.iter().filter(|line| !line.is_comment() && line.filled() > 1));
    let is_aside =
        header.after_blank || matches!(wide[..], [] | [_] if wide.iter().all(|line| line.filled() * 2 <= used));
    // A spreadsheet pads a title with empty cells.
    let is_title =
        |line: &Line| used > 2 && line.cells.len() == width && line.extent().end <= header.extent().start + 1;
    let is_set_off = header.after_blank
        || above.iter().all(|line| line.is_comment() || is_title(line))
        || rows.iter().any(Line::has_data);
    let stands_for_header = above.last().is_some_and(is_header) && !(header.after_blank && above[at - 1].has_data());
    if is_aside && is_set_off && !stands_for_header { at } else { 0 }
}

/// The first rows that are not blank. Unless the text is the whole file, its last row may be cut, and is left out.
pub(super) fn sample(text: &[u8], dialect: Dialect, is_whole: bool) -> Vec<Line> {
    let length = if is_whole { text.len() } else { dialect.whole_rows(text) };
    let mut rows = Rows::new(text[..length].to_vec(), dialect);
    let (mut lines, mut fields, mut after_blank) = (Vec::new(), Vec::new(), false);
    while lines.len() < SAMPLE_ROWS
        && let Some(row) = rows.next(&mut fields)
    {
        let all_quoted = fields.iter().all(|&field| rows.is_quoted(field));
        let cells = fields.drain(..).map(|field| String::from_utf8_lossy(field.of(&rows.bytes)).trim().to_owned());
        let line = Line { cells: cells.collect(), next: rows.offset(), all_quoted, after_blank, row };
        after_blank = line.row.is_blank;
        lines.extend((!after_blank).then_some(line));
    }
    lines
}
