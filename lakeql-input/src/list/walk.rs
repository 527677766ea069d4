//! Which files of a folder are data, and their order: the same on disk, in a bucket and in an archive.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use lakeql_core::Result;

use super::{shown, unreadable};
use crate::ReadProgress;
use crate::format::{is_container_name, is_data_name};
use crate::options::Options;

/// Folders nest no deeper than this, unless links form a loop.
pub(crate) const MAX_DEPTH: usize = 32;

/// A file or a folder.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
}

impl Entry {
    fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }
}

/// Something that has folders.
pub(crate) trait Tree {
    fn entries(&self, folder: &Path) -> io::Result<Vec<Entry>>;
}

/// The folders that a flat list of names implies.
#[derive(Default)]
pub(crate) struct Keys(HashMap<PathBuf, Vec<Entry>>);

impl Keys {
    pub fn new<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut keys = Self::default();
        for file in files {
            for (depth, (path, folder)) in file.ancestors().zip(file.ancestors().skip(1)).enumerate() {
                let entries = keys.0.entry(folder.into()).or_default();
                entries.push(Entry { path: path.into(), is_folder: depth > 0 });
                if entries.len() > 1 {
                    break;
                }
            }
        }
        keys
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().flatten()
    }
}

impl Tree for Keys {
    fn entries(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        Ok(self.0.get(folder).cloned().unwrap_or_default())
    }
}

#[derive(Clone)]
pub(crate) struct Rules {
    /// Whether every file in a folder is data, whatever its extension.
    any_extension: bool,
    /// Whether workbooks and archives count beside other files, of which they are often copies.
    any_container: bool,
    pub may_be_empty: bool,
    progress: ReadProgress,
}

/// Files, and for each whether it counts only where there is no other kind.
type Found = Vec<(PathBuf, bool)>;

impl Rules {
    pub fn new(options: &Options, progress: &ReadProgress) -> Self {
        Self {
            any_extension: options.format.is_some(),
            any_container: options.new_files || options.sheet.is_some(),
            may_be_empty: options.new_files,
            progress: progress.clone(),
        }
    }

    /// The data files at every depth of a folder.
    pub fn in_folder(&self, tree: &dyn Tree, folder: &Path) -> Result<Vec<PathBuf>> {
        self.in_matches(tree, vec![Entry { path: folder.into(), is_folder: true }])
    }

    /// The files that the matches of a pattern stand for.
    pub fn in_matches(&self, tree: &dyn Tree, mut matches: Vec<Entry>) -> Result<Vec<PathBuf>> {
        let mut found = Found::new();
        matches.sort_by_cached_key(|entry| by_value(&entry.path));
        for entry in matches {
            if entry.is_folder {
                self.walk(tree, &entry.path, 0, &mut found)?;
            } else if entry.name() != "_SUCCESS" && !entry.name().starts_with(LOCK_FILE) {
                found.push((entry.path, false));
            }
        }
        if found.iter().any(|(_, yields)| !yields) {
            found.extract_if(.., |(_, yields)| *yields).for_each(|(path, _)| self.leave_out(&path));
        }
        Ok(found.into_iter().map(|(path, _)| path).collect())
    }

    fn walk(&self, tree: &dyn Tree, folder: &Path, depth: usize, found: &mut Found) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(unreadable(folder, format!("folders nest deeper than the limit of {MAX_DEPTH}")));
        }
        let mut entries = tree.entries(folder).map_err(|error| unreadable(folder, error))?;
        if is_table(tree, &entries) {
            let why = "it is a Delta or Iceberg table, whose files include deleted rows; use `lakeql copy`";
            return Err(unreadable(folder, why));
        }
        entries.sort_by_cached_key(|entry| by_value(entry.name().as_ref().as_ref()));
        for entry in entries {
            let name = entry.name();
            let is_private = name.starts_with('_');
            if name.starts_with('.') || name.starts_with(LOCK_FILE) || (is_private && !name.contains(['=', '.'])) {
                continue;
            } else if entry.is_folder {
                self.walk(tree, &entry.path, depth + 1, found)?;
            } else if !is_private && (self.any_extension || is_data_name(&entry.path)) {
                let yields = !self.any_extension && !self.any_container && is_container_name(&entry.path);
                found.push((entry.path, yields));
            } else {
                self.leave_out(&entry.path);
            }
        }
        Ok(())
    }

    fn leave_out(&self, path: &Path) {
        self.progress.note(format!("{} was left out for its name; name it to read it", shown(path)));
    }
}

/// How the file starts that Excel keeps beside an open workbook.
const LOCK_FILE: &str = "~$";

fn is_table(tree: &dyn Tree, entries: &[Entry]) -> bool {
    let folder = |name: &str| entries.iter().find(|entry| entry.is_folder && entry.name() == name);
    let has_metadata = |folder: &Entry| {
        tree.entries(&folder.path).is_ok_and(|files| files.iter().any(|file| file.name().ends_with(".metadata.json")))
    };
    folder("_delta_log").is_some() || (folder("data").is_some() && folder("metadata").is_some_and(has_metadata))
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
