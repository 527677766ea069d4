//! Files on disk and in stores, read as a write reads them.

mod archives;
mod changing;
mod csv;
mod inference;
mod json;
mod mock_store;
mod new_files;
mod objects;
mod several;
mod shaping;
mod typed;
mod workbooks;

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeql_core::{Column, Condition, OpenRecords, Result};
use lakeql_input::Files;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> Files {
        Files::new([self.write(name, content)])
    }
}

fn run<T>(future: impl Future<Output = T>) -> T {
    // A store's connections belong to the runtime that made them.
    thread_local!(static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().unwrap());
    RUNTIME.with(|runtime| runtime.block_on(future))
}

/// Columns from `a bigint; b date`.
fn table(columns: &str) -> Vec<Column> {
    let columns = columns.split("; ").filter_map(|column| column.split_once(' '));
    columns.map(|(name, ty)| Column::new(name, ty.parse().unwrap())).collect()
}

/// All rows, and whether a guess at the types held. A guess that holds must give the same rows.
fn read_both_ways(files: Files, table: &[Column]) -> (Result<RecordBatch>, bool) {
    let read = |input: Box<dyn OpenRecords>| run(async { input.open(table).await?.into_batch().await });
    let guessed = read(files.guess().unwrap());
    let exact = read(Box::new(files));
    match (&guessed, &exact) {
        (Ok(guessed), Ok(exact)) => assert!(guessed == exact, "{} and {} differ", types(guessed), types(exact)),
        (Ok(_), Err(error)) => panic!("the guess missed: {error}"),
        (Err(error), Ok(_)) => assert_eq!(error.condition(), Some(Condition::WrongGuess), "{error}"),
        (Err(_), Err(_)) => {}
    }
    (exact, guessed.is_ok())
}

fn read(files: Files, table: &[Column]) -> Result<RecordBatch> {
    read_both_ways(files, table).0
}

fn types(batch: &RecordBatch) -> String {
    let columns = Column::from_arrow_schema(batch.schema_ref()).unwrap();
    Vec::from_iter(columns.iter().map(|column| format!("{} {}", column.name, column.ty))).join("; ")
}

/// Each row as `1|a|∅`, the last being NULL.
fn rows(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("∅");
    let columns = Vec::from_iter(batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap()));
    let row = |row| Vec::from_iter(columns.iter().map(|column| column.value(row).to_string())).join("|");
    (0..batch.num_rows()).map(row).collect()
}

/// The types on one line and each row on another, or the error's message.
fn shown(files: Files, table: &[Column]) -> String {
    read(files, table)
        .map_or_else(|error| error.to_string(), |batch| [vec![types(&batch)], rows(&batch)].concat().join("\n"))
}

fn load(name: &str, content: impl AsRef<[u8]>) -> String {
    load_with(name, content, "", |files| files)
}

fn load_with(name: &str, content: impl AsRef<[u8]>, columns: &str, options: impl FnOnce(Files) -> Files) -> String {
    let folder = Folder::new();
    shown(options(folder.file(name, content)), &table(columns))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
