//! Listing files on disk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lakeql_core::{Error, Result};

use super::walk::{Entry, Tree};
use super::{Listed, Origin, Rules, is_pattern, no_data, shown, unreadable};
use crate::source::Stamp;

struct Disk;

impl Tree for Disk {
    fn entries(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
            Ok(Entry { is_folder: kind.is_dir() || (kind.is_symlink() && path.is_dir()), path })
        };
        fs::read_dir(folder)?.map(entry).collect()
    }
}

pub(super) fn list(paths: &[PathBuf], rules: &Rules, rejects: Option<&Path>) -> Result<Vec<Listed>> {
    let (mut listed, mut folders) = (Vec::new(), HashMap::new());
    let rejects = rejects.map(|path| path.canonicalize().unwrap_or_else(|_| path.into()));
    for path in paths {
        if rejects == Some(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return Err(Error::config(format!("{} is both an input and the rejects file", shown(path))));
        }
        let root = Arc::from(path.ancestors().find(|root| !is_pattern(root) || root.exists()).unwrap_or(path));
        let before = listed.len();
        for path in expand(path, rules)? {
            let (whole, origin) = look_up(&path, &mut folders).map_err(|error| unreadable(&path, error))?;
            if rejects.as_ref() != Some(&whole) {
                let identity = whole.to_str().map_or_else(|| format!("{whole:?}"), String::from);
                listed.push(Listed { path, root: Arc::clone(&root), identity, origin });
            }
        }
        if listed.len() == before && !rules.may_be_empty {
            return Err(no_data(path));
        }
    }
    Ok(listed)
}

fn expand(path: &Path, rules: &Rules) -> Result<Vec<PathBuf>> {
    if path != "-" && path.is_dir() {
        return rules.in_folder(&Disk, path);
    }
    if !is_pattern(path) || path.exists() {
        return Ok(vec![path.into()]);
    }
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&path.to_string_lossy(), options).map_err(|error| unreadable(path, error))?;
    let matches = matches.map(|found| found.map(|path| Entry { is_folder: path.is_dir(), path }));
    rules.in_matches(&Disk, matches.collect::<Result<_, _>>().map_err(|error| unreadable(path, error))?)
}

/// A file's whole path, without links, and its kind. `folders` has the whole paths of folders, which are slow to find.
fn look_up(path: &Path, folders: &mut HashMap<PathBuf, PathBuf>) -> io::Result<(PathBuf, Origin)> {
    if path == "-" {
        return Ok((path.into(), Origin::Stream));
    }
    let own = fs::symlink_metadata(path)?;
    let file = if own.is_symlink() { fs::metadata(path)? } else { own.clone() };
    if !file.is_file() {
        return Ok((path.into(), Origin::Stream));
    }
    let whole = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !own.is_symlink() => match folders.get(folder) {
            Some(whole) => whole.join(name),
            None => folders.entry(folder.into()).or_insert(Path::new(".").join(folder).canonicalize()?).join(name),
        },
        // A link may lead to a file that has no name, as `/dev/stdin` does.
        _ => path.canonicalize().unwrap_or_else(|_| path.into()),
    };
    Ok((whole, Origin::File(Stamp::of(&file))))
}
