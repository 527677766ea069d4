//! What becomes of bad rows.

use std::fs::File;
use std::path::{Path, PathBuf};

use lakeql_core::{Error, Result};
use tempfile::{Builder, NamedTempFile};

use crate::ReadProgress;
use crate::list::{Cause, shown};
use crate::options::Options;

/// What is said of a malformed row whose text must not leave the process.
pub(crate) const UNQUOTED: &str = "the row cannot be split into its columns";

/// A row that cannot be loaded.
#[derive(Debug)]
pub(crate) struct Reject {
    pub line: u64,
    pub fault: Fault,
    /// As the file has it.
    pub row: Vec<u8>,
}

/// What is wrong with a row.
#[derive(Debug)]
pub(crate) struct Fault {
    pub why: String,
    /// What would load it, if the row itself is sound.
    pub remedy: Option<String>,
    /// Whether `why` may quote any of its columns, as it could not be split.
    pub is_whole: bool,
}

impl Fault {
    pub fn of_row(why: impl Into<String>) -> Self {
        Self { why: why.into(), remedy: None, is_whole: true }
    }
}

/// Lists bad rows in a file, up to a budget. With no file, the first is an error.
pub(crate) struct Rejects {
    target: Option<(PathBuf, u64)>,
    /// Takes the target's place at the end, so that a reading that is given up leaves nothing.
    draft: Option<csv::Writer<NamedTempFile>>,
    progress: ReadProgress,
    /// Whether some column must not leave the process.
    hides_rows: bool,
}

impl Rejects {
    pub fn new(options: &Options, progress: ReadProgress) -> Result<Self> {
        let target = match (options.rejects.clone(), options.max_rejects) {
            (None, None | Some(0)) => None,
            (None, Some(_)) => return Err(Error::config("--max-rejects needs --rejects, the file for the bad rows")),
            (Some(_), None) => return Err(Error::config("--rejects needs --max-rejects, how many rows may be bad")),
            (Some(path), Some(_)) if !folder(&path).is_dir() || (path.exists() && !path.is_file()) => {
                return Err(failed(&path, "it must be an ordinary file in a folder that exists"));
            }
            // A link stays a link.
            (Some(path), Some(budget)) if path.is_symlink() => Some((path.canonicalize().unwrap_or(path), budget)),
            (Some(path), Some(budget)) => Some((path, budget)),
        };
        Ok(Self { target, draft: None, progress, hides_rows: options.shaping.hides() })
    }

    pub fn add(&mut self, file: &str, reject: &Reject) -> Result<()> {
        let Fault { why, remedy, is_whole } = &reject.fault;
        let why = if self.hides_rows && *is_whole { UNQUOTED } else { why };
        let described = || format!("{file} line {}: {why}", reject.line);
        let Some((path, budget)) = self.target.clone() else {
            let advice = remedy.as_deref().unwrap_or("To load the other rows, pass --rejects FILE --max-rejects N");
            return Err(Error::input(described()).advise(advice));
        };
        let (line, row) = (reject.line.to_string(), if self.hides_rows { &[][..] } else { &reject.row });
        let fields = [file.as_bytes(), line.as_bytes(), why.as_bytes(), row].map(as_text);
        self.draft(&path)?.write_record(fields).map_err(|error| failed(&path, error))?;
        self.progress.add_rejected();
        if self.progress.rejected() <= budget {
            return Ok(());
        }
        self.finish()?;
        let advice = format!("That is more bad rows than --max-rejects {budget} allows; {} lists them", shown(&path));
        Err(remedy.iter().fold(Error::input(described()).advise(advice), Error::advise))
    }

    /// Puts the file in place, even if it lists no row: an earlier run's would mislead.
    pub fn finish(&mut self) -> Result<()> {
        let Some((path, _)) = self.target.take() else { return Ok(()) };
        self.draft(&path)?;
        self.draft.take().map_or(Ok(()), |draft| {
            let file = draft.into_inner().map_err(|error| failed(&path, error.into_error()))?;
            file.as_file().sync_all().map_err(|error| failed(&path, error))?;
            file.persist(&path).map(drop).map_err(|error| failed(&path, error.error))
        })
    }

    fn draft(&mut self, path: &Path) -> Result<&mut csv::Writer<NamedTempFile>> {
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None => {
                // Unlike a temporary file, it gets the permissions of any new file.
                let file = Builder::new().make_in(folder(path), |draft| File::create_new(draft));
                let file = file.map_err(|error| failed(path, error))?;
                let mut draft = csv::Writer::from_writer(file);
                draft.write_record(["file", "line", "reason", "row"]).map_err(|error| failed(path, error))?;
                draft
            }
        };
        Ok(self.draft.insert(draft))
    }
}

/// A cell that a spreadsheet will not take for a formula.
fn as_text(cell: &[u8]) -> Vec<u8> {
    let is_formula =
        matches!(cell.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]) || matches!(cell, [b'\t' | b'\r', ..]);
    [if is_formula { &b"'"[..] } else { b"" }, cell].concat()
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

fn failed(path: &Path, why: impl Into<Cause>) -> Error {
    let why = why.into();
    Error::config(format!("cannot write the rejects file {}: {why}", shown(path))).with_source(why)
}
