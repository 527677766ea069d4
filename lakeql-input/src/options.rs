//! How files are to be read.

use std::path::PathBuf;

use lakeql_core::{Column, Ident};
use lakeql_storage::StorageOptions;

use crate::Format;
use crate::shaping::Shaping;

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
    pub constants: Vec<(Ident, String)>,
    pub file_column: Option<Ident>,
    pub json_path: Option<String>,
    pub sheet: Option<String>,
    pub new_files: bool,
    pub storage: Option<StorageOptions>,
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
