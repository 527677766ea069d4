//! The builder that names the files and says how to read them.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::{Column, ColumnType, Expected, Ident, OpenRecords, Records, Result};
use tokio::sync::OnceCell;

use crate::open::{Types, open};
use crate::shaping::Shaping;
use crate::source::Source;
use crate::{Format, ReadProgress};

/// Files to load. Pass it to a write, which opens it once the table's types are known.
///
/// Formats, compression, CSV dialects and column types are found from the files, and the options
/// settle what they leave open. A wrong option is reported when the files are opened.
///
/// ```
/// use lakeql_core::ColumnType;
/// use lakeql_input::Files;
///
/// let files = Files::new(["exports/*.csv.gz"]).null("NA").column_type("price", ColumnType::Decimal(9, 2));
/// let progress = files.progress();
/// assert_eq!(progress.rejected(), 0);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Files {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) options: Options,
    pub(crate) progress: ReadProgress,
    /// Shared with a guess, as standard input can be taken only once.
    pub(crate) sources: Arc<OnceCell<Vec<Arc<Source>>>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub format: Option<Format>,
    pub types: Vec<Column>,
    pub nulls: Vec<String>,
    pub delimiter: Option<char>,
    pub quote: Option<Option<char>>,
    pub escape: Option<Escape>,
    pub totals: Option<Totals>,
    pub binary_format: Option<String>,
    pub shaping: Shaping,
    pub header_line: Option<u64>,
    pub encoding: Option<String>,
    pub date_format: Option<String>,
    pub decimal_mark: Option<char>,
    pub rejects: Option<PathBuf>,
    pub max_rejects: Option<u64>,
    /// Whether the batches go to a caller, who expects one layout for each type, and not to a write.
    pub plain_layouts: bool,
}

/// What a backslash means in a delimited file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    /// It escapes the next character, and `\N` is NULL: Spark's CSV, and dumps of MySQL and PostgreSQL.
    Backslash,
    /// It is text, even in a file that looks like a dump.
    None,
}

/// What becomes of a last row that looks like totals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Totals {
    /// It is left out.
    Skip,
    /// It is a row like any other.
    Keep,
}

impl Files {
    /// Files, folders, glob patterns, or `-` for standard input, read in this order.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { paths, options: Options::default(), progress: ReadProgress::default(), sources: Arc::default() }
    }

    /// The format of every file, whatever its name and first bytes say (`--input-format`).
    pub fn format(mut self, format: Format) -> Self {
        self.options.format = Some(format);
        self
    }

    /// Reads a column as this type (`--type`).
    pub fn column_type(mut self, column: impl Into<Ident>, ty: ColumnType) -> Self {
        self.options.types.push(Column::new(column, ty));
        self
    }

    /// Adds a text that means NULL in every column of a CSV file (`--null`).
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.options.nulls.push(text.into());
        self
    }

    /// The ASCII character between CSV fields (`--delimiter`).
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.options.delimiter = Some(delimiter);
        self
    }

    /// The ASCII character that quotes CSV fields, or `None` if none does (`--quote`). The default is `"`.
    pub fn quote(mut self, quote: Option<char>) -> Self {
        self.options.quote = Some(quote);
        self
    }

    /// What a backslash means in a CSV file (`--escape`). Unset, it is text, and a file that looks like a dump is an error.
    pub fn escape(mut self, escape: Escape) -> Self {
        self.options.escape = Some(escape);
        self
    }

    /// What becomes of a CSV file's last row if it looks like totals (`--totals`). Unset, it is an error.
    pub fn totals(mut self, totals: Totals) -> Self {
        self.options.totals = Some(totals);
        self
    }

    /// How text files write bytes: `hex` or `base64` (`--binary-format`).
    pub fn binary_format(mut self, format: impl Into<String>) -> Self {
        self.options.binary_format = Some(format.into());
        self
    }

    /// Leaves out a column of the input (`--exclude`). The rejects file then has no rows' text.
    pub fn exclude(mut self, column: impl Into<Ident>) -> Self {
        self.options.shaping.excluded.push(column.into());
        self
    }

    /// Gives a column of the input another name (`--rename`), which is the one that all else goes by.
    pub fn rename(mut self, from: impl Into<Ident>, to: impl Into<Ident>) -> Self {
        self.options.shaping.renamed.push((from.into(), to.into()));
        self
    }

    /// The line of a CSV file, from 1, that has the column names; 0 if none has (`--header-line`).
    pub fn header_line(mut self, line: u64) -> Self {
        self.options.header_line = Some(line);
        self
    }

    /// The encoding of text files with no byte-order mark, such as `windows-1252` (`--encoding`).
    /// The default is UTF-8.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.options.encoding = Some(name.into());
        self
    }

    /// How dates are written: `dmy`, `mdy`, a `strftime` pattern such as `%d.%m.%y`, or for a column that is
    /// known to hold times, `epoch_s`, `epoch_ms` or `epoch_us` (`--date-format`).
    pub fn date_format(mut self, format: impl Into<String>) -> Self {
        self.options.date_format = Some(format.into());
        self
    }

    /// Whether `.` or `,` comes before the fraction of a number (`--decimal-mark`).
    pub fn decimal_mark(mut self, mark: char) -> Self {
        self.options.decimal_mark = Some(mark);
        self
    }

    /// Leaves out the bad rows of CSV and JSON files, and lists them in this CSV file (`--rejects`).
    /// It needs [`max_rejects`](Self::max_rejects). The file is replaced when reading ends, so a
    /// plan leaves it alone.
    pub fn rejects(mut self, file: impl Into<PathBuf>) -> Self {
        self.options.rejects = Some(file.into());
        self
    }

    /// How many rows may go to the [`rejects`](Self::rejects) file. One more fails the write (`--max-rejects`).
    pub fn max_rejects(mut self, rows: u64) -> Self {
        self.options.max_rejects = Some(rows);
        self
    }

    /// A handle that follows the reading. Take it before the files go to a write.
    pub fn progress(&self) -> ReadProgress {
        self.progress.clone()
    }

    /// Reads the files with no table to give the types.
    pub async fn read(mut self) -> Result<Records> {
        self.options.plain_layouts = true;
        Box::new(self).open(&[]).await
    }
}

#[async_trait]
impl OpenRecords for Files {
    async fn open(self: Box<Self>, table: &[Column]) -> Result<Records> {
        self.open_as(&Expected::new(table)).await
    }

    async fn open_as(self: Box<Self>, expected: &Expected) -> Result<Records> {
        open(*self, expected, Types::FromAllRows).await
    }

    fn guess(&self) -> Option<Box<dyn OpenRecords>> {
        let Self { paths, options, progress, sources } = self;
        let (paths, options, progress, sources) = (paths.clone(), options.clone(), progress.clone(), sources.clone());
        Some(Box::new(Guess(Self { paths, options, progress, sources })))
    }
}

struct Guess(Files);

#[async_trait]
impl OpenRecords for Guess {
    async fn open(self: Box<Self>, table: &[Column]) -> Result<Records> {
        self.open_as(&Expected::new(table)).await
    }

    async fn open_as(self: Box<Self>, expected: &Expected) -> Result<Records> {
        open(self.0, expected, Types::FromFirstRows).await
    }
}
