//! Paths, URLs, folders and patterns as a list of files.

mod local;
mod remote;
mod walk;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::{Error, Result};

pub(crate) use self::walk::{Keys, MAX_DEPTH, Rules};
use crate::ReadProgress;
use crate::options::Options;
use crate::parallel::{AT_ONCE, detached};
use crate::source::{Object, Stamp};

/// A file that has not been opened.
#[derive(Debug, Clone)]
pub(crate) struct Listed {
    pub path: PathBuf,
    /// The part of the path that the user spelled out.
    pub root: Arc<Path>,
    /// What it is known by, however it was reached.
    pub identity: String,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub(crate) enum Origin {
    File(Stamp),
    Object(Arc<Object>),
    /// Standard input or a pipe, which can be read only once.
    Stream,
}

/// The files in order. One that is named twice is listed once.
pub(crate) async fn list(paths: &[PathBuf], options: &Options, progress: &ReadProgress) -> Result<Vec<Listed>> {
    if paths.is_empty() {
        return Err(Error::config("no input file was named"));
    }
    let (rules, mut stores) = (Rules::new(options, progress), remote::Stores::new(options));
    let mut lists = Vec::new();
    for run in paths.chunk_by(|one, next| as_url(one).is_none() && as_url(next).is_none()) {
        let (rules, rejects, run) = (rules.clone(), options.rejects.clone(), run.to_vec());
        let place = as_url(&run[0]).map(|url| stores.place(url)).transpose()?;
        lists.push(async move {
            match place {
                Some(place) => place.list(&rules).await,
                None => detached(move || local::list(&run, &rules, rejects.as_deref())).await,
            }
        });
    }
    let mut listed: Vec<Listed> = stream::iter(lists).buffered(AT_ONCE).try_concat().await?;
    let mut seen = HashSet::new();
    listed.retain(|file| {
        let is_new = seen.insert(file.identity.clone());
        if !is_new {
            progress.note(format!("{} is named more than once, and is read once", shown(&file.path)));
        }
        is_new
    });
    Ok(listed)
}

/// The path, if it starts with a scheme.
pub(crate) fn as_url(path: &Path) -> Option<&str> {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.to_str().filter(|text| text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)))
}

fn is_pattern(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.contains(['*', '?', '[']))
}

pub(crate) fn no_data(path: &Path) -> Error {
    Error::input(format!("there is no CSV, JSON, Parquet, Arrow or Excel file at {}", shown(path)))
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
