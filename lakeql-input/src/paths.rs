//! Paths, folders and patterns as a list of files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use lakeql_core::{Error, Result};

use crate::ReadProgress;
use crate::format::is_data_name;
use crate::partitions::{self, PartitionValues};

/// Folders nest no deeper than this, unless links form a loop.
const MAX_DEPTH: usize = 32;

#[derive(Debug)]
pub(crate) struct Listed {
    pub path: PathBuf,
    pub partitions: PartitionValues,
}

pub(crate) struct Lister<'a> {
    /// Whether every file in a folder is data, whatever its extension.
    pub any_extension: bool,
    pub rejects: Option<&'a Path>,
    pub progress: &'a ReadProgress,
}

impl Lister<'_> {
    /// The files in order. One that is named twice is listed once.
    pub fn list(&self, paths: &[PathBuf]) -> Result<Vec<Listed>> {
        if paths.is_empty() {
            return Err(Error::config("no input file was named"));
        }
        let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let rejects = self.rejects.map(identity);
        let (mut listed, mut seen) = (Vec::new(), HashSet::new());
        for path in paths {
            let (root, mut found) = self.expand(path)?;
            if rejects == Some(identity(path)) {
                return Err(Error::config(format!("{} is both an input and the rejects file", shown(path))));
            }
            found.retain(|file| rejects != Some(identity(file)));
            if found.is_empty() {
                return Err(Error::input(format!("there is no CSV, JSON, Parquet or Arrow file at {}", shown(path))));
            }
            for file in found {
                if seen.insert(identity(&file)) {
                    listed.push(Listed { partitions: partitions::around(&root, &file), path: file });
                } else {
                    self.progress.note(format!("{} is named more than once, and is read once", shown(&file)));
                }
            }
        }
        Ok(listed)
    }

    /// The part of `path` that the user spelled out, and the files that it stands for.
    fn expand(&self, path: &Path) -> Result<(PathBuf, Vec<PathBuf>)> {
        let is_pattern = |path: &Path| path.to_str().is_some_and(|text| text.contains(['*', '?', '[']));
        let mut found = Vec::new();
        if path != "-" && path.is_dir() {
            self.walk(path, 0, &mut found)?;
        } else if is_pattern(path) && !path.exists() {
            let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let matches = glob::glob_with(&path.to_string_lossy(), options).map_err(|error| unreadable(path, error))?;
            let mut matches = matches.collect::<Result<Vec<_>, _>>().map_err(|error| unreadable(path, error))?;
            matches.sort_by_cached_key(|path| by_value(path));
            for entry in matches {
                match entry {
                    marker if marker.ends_with("_SUCCESS") => {}
                    folder if folder.is_dir() => self.walk(&folder, 0, &mut found)?,
                    file => found.push(file),
                }
            }
        } else {
            found.push(path.into());
        }
        let root = path.ancestors().find(|root| !is_pattern(root) || root.exists()).unwrap_or(path);
        Ok((root.into(), found))
    }

    fn walk(&self, folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(unreadable(folder, format!("folders nest deeper than the limit of {MAX_DEPTH}")));
        }
        let is_iceberg = folder.join("data").is_dir() && has_iceberg_metadata(&folder.join("metadata"));
        if is_iceberg || folder.join("_delta_log").is_dir() {
            let why = "it is a Delta or Iceberg table, whose files include deleted rows; use `lakeql copy`";
            return Err(unreadable(folder, why));
        }
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.map_err(|error| unreadable(folder, error))?;
        entries.sort_by_cached_key(|path| by_value(path));
        for path in entries {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with('.') || (name.starts_with('_') && !name.contains('=') && !name.contains('.')) {
                continue;
            } else if path.is_dir() {
                self.walk(&path, depth + 1, found)?;
            } else if !name.starts_with('_') && (self.any_extension || is_data_name(&path)) {
                found.push(path);
            } else {
                self.progress.note(format!("{} was left out for its name; name it to read it", shown(&path)));
            }
        }
        Ok(())
    }
}

/// A path's place in the order of names, in which numbers count by their value: `part-9` comes before `part-10`.
fn by_value(path: &Path) -> (Vec<Vec<u8>>, PathBuf) {
    let padded = |run: &[u8]| {
        let zeros = if run[0].is_ascii_digit() { 40_usize.saturating_sub(run.len()) } else { 0 };
        [&vec![b'0'; zeros], run].concat()
    };
    let runs = |name: &std::ffi::OsStr| {
        name.as_encoded_bytes()
            .chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit())
            .flat_map(padded)
            .collect()
    };
    (path.iter().map(runs).collect(), path.into())
}

fn has_iceberg_metadata(folder: &Path) -> bool {
    let is_metadata = |entry: fs::DirEntry| entry.file_name().to_string_lossy().ends_with(".metadata.json");
    fs::read_dir(folder).is_ok_and(|entries| entries.flatten().any(is_metadata))
}

/// A path for messages, with control characters escaped.
pub(crate) fn shown(path: &Path) -> String {
    match path.to_string_lossy() {
        name if name == "-" => "standard input".into(),
        name if name.contains(char::is_control) => format!("{name:?}"),
        name => name.into(),
    }
}

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn unreadable(path: &Path, why: impl Into<Cause>) -> Error {
    let why = why.into();
    Error::input(format!("cannot read {}: {why}", shown(path))).with_source(why)
}
