//! The builder that names the files and says how to read them.

use std::fmt;
use std::path::PathBuf;

use lakeql_core::{Column, ColumnType, Ident, OpenRecords, Records, Result};
use lakeql_storage::StorageOptions;

use crate::list::as_url;
use crate::open::Input;
use crate::{Escape, Format, ReadProgress, Totals};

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
#[must_use]
pub struct Files(pub(crate) Input);

impl Files {
    /// Files, folders or glob patterns, on disk or at `s3://`, `abfss://`, `az://` or `gs://` URLs, or `-` for
    /// standard input. They are read in this order.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self(Input { paths: paths.into_iter().map(Into::into).collect(), ..Input::default() })
    }

    /// The credentials and settings for URLs. The default is [`StorageOptions::from_env`].
    pub fn storage_options(mut self, options: StorageOptions) -> Self {
        self.0.options.storage = Some(options);
        self
    }

    /// Has a write load only the files that its table has not had (`--new-files`).
    pub fn new_files(mut self, only_new: bool) -> Self {
        self.0.options.new_files = only_new;
        self
    }

    /// The format of every file, whatever its name and first bytes say (`--input-format`).
    pub fn format(mut self, format: Format) -> Self {
        self.0.options.format = Some(format);
        self
    }

    /// Reads a column, or a field inside one such as `address.zip`, as this type (`--type`).
    pub fn column_type(mut self, column: impl Into<Ident>, ty: ColumnType) -> Self {
        self.0.options.types.push(Column::new(column, ty));
        self
    }

    /// Adds a text that means NULL in every column of a CSV file (`--null`).
    pub fn null(mut self, text: impl Into<String>) -> Self {
        self.0.options.nulls.push(text.into());
        self
    }

    /// The ASCII character between CSV fields (`--delimiter`).
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.0.options.delimiter = Some(delimiter);
        self
    }

    /// The ASCII character that quotes CSV fields, or `None` if none does (`--quote`). The default is `"`.
    pub fn quote(mut self, quote: Option<char>) -> Self {
        self.0.options.quote = Some(quote);
        self
    }

    /// What a backslash means in a CSV file (`--escape`). Unset, it is text, and a file that looks like a dump is an error.
    pub fn escape(mut self, escape: Escape) -> Self {
        self.0.options.escape = Some(escape);
        self
    }

    /// What becomes of a CSV file's last row if it looks like totals (`--totals`). Unset, it is an error.
    pub fn totals(mut self, totals: Totals) -> Self {
        self.0.options.totals = Some(totals);
        self
    }

    /// How text files write bytes: `hex` or `base64` (`--binary-format`).
    pub fn binary_format(mut self, format: impl Into<String>) -> Self {
        self.0.options.binary_format = Some(format.into());
        self
    }

    /// Keeps a column of the input, and so leaves out all that are not selected (`--select`).
    pub fn select(mut self, column: impl Into<Ident>) -> Self {
        self.0.options.shaping.selected.push(column.into());
        self
    }

    /// Leaves out a column of the input (`--exclude`). The rejects file then has no rows' text.
    pub fn exclude(mut self, column: impl Into<Ident>) -> Self {
        self.0.options.shaping.excluded.push(column.into());
        self
    }

    /// Gives a column of the input another name (`--rename`), which is the one that all else goes by.
    pub fn rename(mut self, from: impl Into<Ident>, to: impl Into<Ident>) -> Self {
        self.0.options.shaping.renamed.push((from.into(), to.into()));
        self
    }

    /// Adds a column with this value in every row, read as a CSV field is (`--set`).
    pub fn set(mut self, column: impl Into<Ident>, value: impl Into<String>) -> Self {
        self.0.options.constants.push((column.into(), value.into()));
        self
    }

    /// Adds a last column with the whole path or URL of each row's file (`--file-column`).
    pub fn file_column(mut self, column: impl Into<Ident>) -> Self {
        self.0.options.file_column = Some(column.into());
        self
    }

    /// Where the array of rows is in a JSON file, as a pointer such as `/data` (`--json-path`).
    pub fn json_path(mut self, pointer: impl Into<String>) -> Self {
        self.0.options.json_path = Some(pointer.into());
        self
    }

    /// The sheet to read, of a workbook that has several (`--sheet`).
    pub fn sheet(mut self, name: impl Into<String>) -> Self {
        self.0.options.sheet = Some(name.into());
        self
    }

    /// The line of a CSV file, from 1, that has the column names; 0 if none has (`--header-line`).
    pub fn header_line(mut self, line: u64) -> Self {
        self.0.options.header_line = Some(line);
        self
    }

    /// The encoding of text files with no byte-order mark, such as `windows-1252` (`--encoding`).
    /// The default is UTF-8.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.0.options.encoding = Some(name.into());
        self
    }

    /// How dates are written: `dmy`, `mdy`, a `strftime` pattern such as `%d.%m.%y`, or for a column that is
    /// known to hold times, `epoch_s`, `epoch_ms` or `epoch_us` (`--date-format`).
    pub fn date_format(mut self, format: impl Into<String>) -> Self {
        self.0.options.date_format = Some(format.into());
        self
    }

    /// Whether `.` or `,` comes before the fraction of a number (`--decimal-mark`).
    pub fn decimal_mark(mut self, mark: char) -> Self {
        self.0.options.decimal_mark = Some(mark);
        self
    }

    /// Leaves out the bad rows of CSV and JSON files, and lists them in this CSV file (`--rejects`).
    /// It needs [`max_rejects`](Self::max_rejects). The file is replaced when reading ends, so a
    /// plan leaves it alone.
    pub fn rejects(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.options.rejects = Some(file.into());
        self
    }

    /// How many rows may go to the [`rejects`](Self::rejects) file. One more fails the write (`--max-rejects`).
    pub fn max_rejects(mut self, rows: u64) -> Self {
        self.0.options.max_rejects = Some(rows);
        self
    }

    /// A handle that follows the reading. Take it before the files go to a write.
    pub fn progress(&self) -> ReadProgress {
        self.0.progress.clone()
    }

    /// Reads the files with no table to give the types.
    pub async fn read(mut self) -> Result<Records> {
        self.0.options.plain_layouts = true;
        Box::new(self).open(&[]).await
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A URL that is yet to be refused may hold a secret.
        let is_safe = |path: &&PathBuf| as_url(path).is_none_or(|url| !url.contains(['?', '@']));
        let paths = Vec::from_iter(self.0.paths.iter().filter(is_safe));
        f.debug_struct("Files").field("paths", &paths).field("options", &self.0.options).finish_non_exhaustive()
    }
}
