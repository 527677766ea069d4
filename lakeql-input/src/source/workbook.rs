//! A workbook's sheet as delimited text, a line for each row, so that the rules of CSV apply to it.

use std::io::BufReader;

use calamine::{DataRef, Reader as _, SheetType, SheetVisible, Xlsx, XlsxError};
use lakeql_core::{Error, MAX_COLUMNS, Result};

use super::archive::{Archive, MAX_SHEET_BYTES};
use super::cells::{self, Look, SHEET_DELIMITER};
use super::spool::Copy;
use super::{BUFFER_BYTES, Cursor, Source};
use crate::reader::Reader;

type Book = Xlsx<BufReader<Cursor>>;
/// A row and a column, from zero.
type Position = (u32, u32);

pub(super) fn write_sheet(source: &Source, reader: &Reader, copy: &mut Copy) -> Result<()> {
    let mut book = Book::new(Archive::bytes(source)?).map_err(|error| corrupt(source, error))?;
    let sheet = choose_sheet(&book, source, reader)?;
    let Survey { width, mut unsaved } = survey(&mut book, &sheet, source)?;
    let mut cells = book.worksheet_cells_reader(&sheet).map_err(|error| corrupt(source, error))?;
    let looks = Vec::from_iter(cells.styles().iter().map(Look::of));
    let (mut lines, plain) = (Lines { text: Vec::new(), at: None, width }, Look::default());
    unsaved.reverse();
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(|error| corrupt(source, error))? {
        if unsaved.pop_if(|next| *next == cell.get_position()).is_some() {
            lines.move_to(cell.get_position()).extend(cells::UNSAVED.as_bytes());
        } else if !is_blank(cell.get_value()) {
            let (look, mark) = (looks.get(style).unwrap_or(&plain), reader.options.decimal_mark);
            cells::write(cell.get_value(), look, mark, lines.move_to(cell.get_position()));
        }
        if lines.text.len() >= BUFFER_BYTES {
            copy.write(&lines.text)?;
            lines.text.clear();
        }
        if copy.size() > MAX_SHEET_BYTES {
            return Err(too_large(source));
        }
    }
    lines.end_row();
    copy.write(&lines.text)
}

fn choose_sheet(book: &Book, source: &Source, reader: &Reader) -> Result<String> {
    let sheets = Vec::from_iter(book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet));
    let listed = Vec::from_iter(sheets.iter().take(50).map(|sheet| format!("{:?}", sheet.name))).join(", ");
    let visible = Vec::from_iter(sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible));
    match (&reader.options.sheet, &visible[..]) {
        (Some(name), _) => match sheets.iter().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase()) {
            Some(sheet) => Ok(sheet.name.clone()),
            None => Err(source.failed(format!("--sheet names {name:?}, but its sheets are {listed}"))),
        },
        (None, [only]) => {
            if sheets.len() > 1 {
                reader.progress.note(format!("{} has hidden sheets; only {:?} is read", source.name, only.name));
            }
            Ok(only.name.clone())
        }
        (None, _) if sheets.is_empty() => Err(source.failed("it is not a workbook with a sheet of cells")),
        (None, _) => Err(source.failed(format!("it has the sheets {listed}")).advise("Choose one with --sheet NAME")),
    }
}

/// What must be known of a sheet before its first line is written.
struct Survey {
    width: u32,
    /// The formulas that have no result, as a program that does not calculate wrote them.
    unsaved: Vec<Position>,
}

fn survey(book: &mut Book, sheet: &str, source: &Source) -> Result<Survey> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(|error| corrupt(source, error))?;
    let (mut found, mut last, mut rows) = (Survey { width: 0, unsaved: Vec::new() }, None::<Position>, 0);
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(|error| corrupt(source, error))? {
        let (row, column) = cell.pos;
        if cell.value == DataRef::Empty && cell.formula.is_some() {
            found.unsaved.push(cell.pos);
        } else if is_blank(&cell.value) {
            continue;
        }
        let number = u64::from(row) + 1;
        if last >= Some(cell.pos) || number > MAX_ROWS {
            return Err(source.failed(format!("it is corrupt: a cell of row {number} is out of place")));
        }
        if column as usize >= MAX_COLUMNS {
            return Err(source.failed(format!("row {number} has a cell beyond the limit of {MAX_COLUMNS} columns")));
        }
        rows += u64::from(last.is_none_or(|(last, _)| last != row));
        (last, found.width) = (Some(cell.pos), found.width.max(column + 1));
        if rows * u64::from(found.width) > MAX_SHEET_BYTES {
            return Err(too_large(source));
        }
    }
    Ok(found)
}

/// Sixteen times as many as Excel has, as other programs write more.
const MAX_ROWS: u64 = 1 << 24;

/// A formula gives empty text to look blank.
fn is_blank(value: &DataRef<'_>) -> bool {
    matches!(value, DataRef::Empty | DataRef::SharedString("")) || matches!(value, DataRef::String(it) if it.is_empty())
}

struct Lines {
    text: Vec<u8>,
    /// That of the last cell.
    at: Option<Position>,
    width: u32,
}

impl Lines {
    /// Writes what comes between the last cell and a later one.
    fn move_to(&mut self, (row, column): Position) -> &mut Vec<u8> {
        let (last_row, mut last_column) = self.at.unwrap_or_default();
        if row > last_row {
            self.end_row();
            self.repeat(b'\n', row - last_row);
            last_column = 0;
        }
        self.repeat(SHEET_DELIMITER, column.saturating_sub(last_column));
        self.at = Some((row, column));
        &mut self.text
    }

    fn end_row(&mut self) {
        if let Some((_, column)) = self.at {
            self.repeat(SHEET_DELIMITER, self.width.saturating_sub(column + 1));
        }
    }

    fn repeat(&mut self, byte: u8, count: u32) {
        self.text.extend(std::iter::repeat_n(byte, count as usize));
    }
}

fn corrupt(source: &Source, error: XlsxError) -> Error {
    source.failed(format!("it is not a sound workbook: {error}"))
}

fn too_large(source: &Source) -> Error {
    source.failed(format!("as text, its sheet is larger than the limit of {} GiB", MAX_SHEET_BYTES >> 30))
}
