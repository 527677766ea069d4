//! File formats, and how a file's is told.

use std::path::Path;
use std::str::FromStr;

use lakeql_core::{Error, Result};

/// The format of a file, beneath any gzip or zstd compression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Delimited text.
    Csv,
    /// Text delimited by tabs.
    Tsv,
    /// JSON objects: in an array, one a line, or one after another.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC, as a file or a stream.
    Arrow,
    /// A sheet of an `.xlsx` or `.xlsm` workbook.
    Excel,
}

/// Reads a format's name or usual file extension, in any case.
impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "parquet" | "parq" | "pq" => Ok(Self::Parquet),
            "arrow" | "arrows" | "ipc" | "feather" => Ok(Self::Arrow),
            "xlsx" | "xlsm" => Ok(Self::Excel),
            _ => Err(Error::config(format!(
                "{name:?} is not a format; use csv, tsv, json, jsonl, parquet, arrow or xlsx"
            ))),
        }
    }
}

impl Format {
    /// The format that a file's extension names, beneath that of any compression.
    pub(crate) fn of_name(path: &Path) -> Option<Self> {
        extension(path)?.parse().ok()
    }

    /// The format that a file's first bytes prove.
    pub(crate) fn of_signature(start: &[u8]) -> Option<Self> {
        match start {
            // A header could start with these letters, but not go on with a control character.
            [b'P', b'A', b'R', b'1' | b'E', rest @ ..] if rest.iter().take(8).any(|byte| *byte < b'\t') => {
                Some(Self::Parquet)
            }
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => Some(Self::Arrow),
            _ => None,
        }
    }

    /// The format of text that starts like this.
    pub(crate) fn of_text(start: &[u8]) -> Self {
        // Byte-order marks, and the zeros in UTF-16, are passed over.
        let mut letters = start.iter().filter(|byte| byte.is_ascii_graphic());
        match (letters.next(), letters.next()) {
            (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')) => Self::Json,
            _ => Self::Csv,
        }
    }
}

/// Whether a file in a folder is taken for data. Hive and Trino write files with no extension.
pub(crate) fn is_data_name(path: &Path) -> bool {
    extension(path).is_none_or(|extension| extension.parse::<Format>().is_ok()) || is_container_name(path)
}

/// Whether it is the name of a workbook or an archive.
pub(crate) fn is_container_name(path: &Path) -> bool {
    Format::of_name(path) == Some(Format::Excel) || extension(path).is_some_and(|it| it.eq_ignore_ascii_case("zip"))
}

pub(crate) fn is_zip(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

fn extension(path: &Path) -> Option<&str> {
    let last = path.extension()?.to_str()?;
    match ["gz", "gzip", "zst", "zstd"].iter().any(|packed| packed.eq_ignore_ascii_case(last)) {
        true => Path::new(path.file_stem()?).extension()?.to_str(),
        false => Some(last),
    }
}

/// What a file that lakeql does not read is, and what to do about it.
pub(crate) fn foreign(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "an .xls workbook, or one with a password; save it as .xlsx, without one",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
        | [0xFD, b'7', b'z', b'X', b'Z', ..]
        | [4, 0x22, 0x4D, 0x18, ..] => "compressed with neither gzip nor zstd; unpack it, or pipe it in",
        [b'O', b'b', b'j', 1, ..] => "an Avro file; convert it to Parquet",
        [b'O', b'R', b'C', ..0x20, _, ..0x20, ..] => "an ORC file; convert it to Parquet",
        [b'F', b'E', b'A', b'1', 0, ..] => "a Feather file of version 1; save it as version 2",
        _ if start.get(257..263).is_some_and(|magic| matches!(magic, b"ustar\0" | b"ustar ")) && start.contains(&0) => {
            "a tar archive; unpack it"
        }
        _ => return None,
    })
}
