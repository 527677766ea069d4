//! The flags that say which files `write` reads, and how.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use lakeql::input::{Escape, Format, Totals};
use lakeql::{ColumnType, Error, Files};

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// CSV, TSV, JSON, JSON Lines, Parquet, Arrow or Excel files, plain, .gz, .zst or .zip; a folder; a glob; any of
    /// these at an s3://, abfss://, az:// or gs:// URL; or - for standard input
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::AnyPath, help_heading = None::<&str>)]
    files: Vec<PathBuf>,
    /// Load only the files that the table has not had
    #[arg(long)]
    new_files: bool,
    /// csv, tsv, json, jsonl, parquet, arrow or xlsx [default: by each file's name and first bytes]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    /// The sheet to read, of a workbook that has several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Where the array of rows is in a JSON file, such as /data
    #[arg(long, value_name = "POINTER")]
    json_path: Option<String>,
    /// Read a column or field as this type, such as address.zip=text or 'price=decimal(9,2)'; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    types: Vec<(String, ColumnType)>,
    /// Load only these columns of the input
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    select: Vec<String>,
    /// Leave these columns of the input out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Give a column of the input another name; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = renaming)]
    rename: Vec<(String, String)>,
    /// Add a column with this value in every row; may be repeated
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = constant)]
    set: Vec<(String, String)>,
    /// Add a column with the path or URL of each row's file
    #[arg(long, value_name = "NAME")]
    file_column: Option<String>,
    /// A text that means NULL in every CSV column; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_negative_numbers = true)]
    nulls: Vec<String>,
    /// The character between CSV fields, or tab [default: found from the file]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    delimiter: Option<char>,
    /// The character that quotes CSV fields, or none [default: "]
    #[arg(long, value_name = "CHAR", value_parser = quote)]
    quote: Option<Quote>,
    /// What a backslash means in a CSV file
    #[arg(long)]
    escape: Option<Escaping>,
    /// What to do with a last row that looks like totals
    #[arg(long)]
    totals: Option<LastRow>,
    /// How bytes are written [default: found from the file]
    #[arg(long, value_name = "FORMAT", value_parser = ["hex", "base64"])]
    binary_format: Option<String>,
    /// The line that has the column names, or 0 if none has [default: found from the file]
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// The encoding of text with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// How dates are written: dmy, mdy, a pattern such as %d.%m.%y, or epoch_s, epoch_ms or epoch_us
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// Whether . or , comes before a number's fraction [default: found from the file]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    decimal_mark: Option<char>,
    /// Leave bad rows out, and list them with line and reason in this CSV file
    #[arg(long, value_name = "FILE", requires = "max_rejects", value_hint = ValueHint::FilePath)]
    rejects: Option<PathBuf>,
    /// How many rows may be rejected; with one more, nothing is committed
    #[arg(long, value_name = "N", requires = "rejects")]
    max_rejects: Option<u64>,
}

#[derive(Clone, Copy)]
struct Quote(Option<char>);

#[derive(Clone, Copy, ValueEnum)]
enum Escaping {
    /// It escapes the next character, as in Spark's CSV and in dumps of MySQL and PostgreSQL
    Backslash,
    /// It is text
    None,
}

#[derive(Clone, Copy, ValueEnum)]
enum LastRow {
    /// Leave it out
    Skip,
    /// Load it like any other
    Keep,
}

impl InputArgs {
    pub fn files(&self) -> Files {
        let files = self.input_format.into_iter().fold(Files::new(&self.files), Files::format);
        let files = self.types.iter().fold(files, |files, (column, ty)| files.column_type(column, ty.clone()));
        let files = self.nulls.iter().fold(files, Files::null);
        let files = self.delimiter.into_iter().fold(files, Files::delimiter);
        let files = self.quote.into_iter().fold(files, |files, quote| files.quote(quote.0));
        let escape =
            self.escape.map(|escape| if let Escaping::Backslash = escape { Escape::Backslash } else { Escape::None });
        let totals = self.totals.map(|totals| if let LastRow::Skip = totals { Totals::Skip } else { Totals::Keep });
        let files = totals.into_iter().fold(escape.into_iter().fold(files, Files::escape), Files::totals);
        let files = self.binary_format.iter().fold(files, Files::binary_format);
        let files = self.sheet.iter().fold(files.new_files(self.new_files), Files::sheet);
        let files = self.json_path.iter().fold(files, Files::json_path);
        let files = self.set.iter().fold(files, |files, (column, value)| files.set(column, value));
        let files = self.file_column.iter().fold(files, Files::file_column);
        let files = self.select.iter().map(|name| name.trim()).fold(files, Files::select);
        let files = self.exclude.iter().map(|name| name.trim()).fold(files, Files::exclude);
        let files = self.rename.iter().fold(files, |files, (old, new)| files.rename(old, new));
        let files = self.header_line.into_iter().fold(files, Files::header_line);
        let files = self.encoding.iter().fold(files, Files::encoding);
        let files = self.date_format.iter().fold(files, Files::date_format);
        let files = self.decimal_mark.into_iter().fold(files, Files::decimal_mark);
        let files = self.rejects.iter().fold(files, Files::rejects);
        self.max_rejects.into_iter().fold(files, Files::max_rejects)
    }
}

fn column_type(text: &str) -> Result<(String, ColumnType), Error> {
    let (column, ty) = text.rsplit_once('=').ok_or_else(|| Error::config("write COLUMN=TYPE, such as zip=text"))?;
    Ok((column.trim().into(), ty.parse()?))
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    let names = text.rsplit_once('=').map(|(old, new)| (old.trim().to_owned(), new.trim().to_owned()));
    names.filter(|(old, new)| !old.is_empty() && !new.is_empty()).ok_or("write OLD=NEW, such as qty=quantity")
}

fn constant(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(column, value)| (column.trim().to_owned(), value.to_owned()));
    pair.filter(|(column, _)| !column.is_empty()).ok_or("write COLUMN=VALUE, such as vendor=acme")
}

fn character(text: &str) -> Result<char, &'static str> {
    if matches!(text, "tab" | "\\t") { Ok('\t') } else { text.parse().map_err(|_| "give one character") }
}

fn quote(text: &str) -> Result<Quote, &'static str> {
    (text != "none").then(|| character(text)).transpose().map(Quote)
}
