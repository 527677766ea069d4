//! A lake in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeql_core::{Error, ExternalStorage, Lake, Records, SqlOutput};
use lakeql_delta::DeltaLake;
use lakeql_storage::{ParquetSerializer, StorageOptions};
use serde_json::Value;
use tempfile::TempDir;

pub struct Fixture {
    pub lake: Lake,
    pub delta: Arc<DeltaLake>,
    pub root: PathBuf,
    pub folder: TempDir,
}

pub fn open(root: &Path) -> (Lake, Arc<DeltaLake>) {
    let delta = Arc::new(DeltaLake::open(root.to_str().unwrap(), &StorageOptions::new()).unwrap());
    let (storage, serializer) = (Arc::new(delta.storage().clone()), Arc::new(ParquetSerializer::default()));
    let strategy = ExternalStorage::new(delta.clone(), storage, serializer, delta.clone());
    (Lake::new(delta.clone(), Arc::new(strategy)), delta)
}

impl Fixture {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("the 100% läke #1");
        let (lake, delta) = open(&root);
        Self { lake, delta, root, folder }
    }

    pub async fn with(statements: &[&str]) -> Self {
        let fixture = Self::new();
        for statement in statements {
            fixture.run(statement).await;
        }
        fixture
    }

    /// Runs a change, and returns its row count.
    pub async fn run(&self, sql: &str) -> Option<u64> {
        match self.lake.sql(sql).await {
            Ok(SqlOutput::Done(rows)) => rows,
            other => panic!("{sql}: {other:?}"),
        }
    }

    /// Runs a statement that must fail with `cause` in its message, and change no file.
    pub async fn refuses(&self, sql: &str, cause: &str) -> Error {
        let before = files_in(&self.root);
        let error = match self.lake.sql(sql).await {
            Ok(SqlOutput::Rows(rows)) => rows.into_batch().await.expect_err(sql),
            other => other.expect_err(sql),
        };
        assert!(error.message().contains(cause), "{sql}: {error}");
        assert_eq!(files_in(&self.root), before, "{sql}");
        error
    }

    pub async fn query(&self, sql: &str) -> Records {
        self.lake.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub async fn rows(&self, sql: &str) -> Vec<String> {
        lines(self.query(sql).await).await
    }

    pub fn table(&self, name: &str) -> PathBuf {
        self.root.join("main").join(name)
    }

    pub fn data_files(&self, table: &str) -> Vec<PathBuf> {
        let mut files = files_in(&self.table(table));
        files.retain(|file| !file.parent().unwrap().ends_with("_delta_log"));
        files
    }

    pub fn entry(&self, table: &str, version: u64) -> PathBuf {
        self.table(table).join(format!("_delta_log/{version:020}.json"))
    }

    /// The first action of this kind in a log entry.
    pub fn action(&self, table: &str, version: u64, kind: &str) -> Value {
        let entry = fs::read_to_string(self.entry(table, version)).unwrap();
        let mut actions = entry.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        actions.find_map(|action| action.get(kind).cloned()).unwrap()
    }

    /// Writes a log entry as another engine would.
    pub fn commit(&self, table: &str, version: u64, actions: &[Value]) {
        let lines: Vec<_> = actions.iter().map(Value::to_string).collect();
        fs::write(self.entry(table, version), lines.join("\n")).unwrap();
    }
}

/// Each row with `|` between its values, sorted.
pub async fn lines(records: Records) -> Vec<String> {
    let mut lines = lines_in_order(&records.into_batch().await.unwrap());
    lines.sort();
    lines
}

pub fn lines_in_order(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> = batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(line).collect()
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub fn age(file: &Path, days: u64) {
    let time = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
    fs::File::options().write(true).open(file).unwrap().set_modified(time).unwrap();
}
