//! Files that change under the reader.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use arrow::ipc::writer::StreamWriter;
use futures::TryStreamExt;

use crate::typed::{encodings, parquet, sample};
use crate::*;

const CHANGED: &str = "changed while it was read";

/// Dated long ago, so that a change shows however coarse the file system's clock is.
fn old_file(folder: &Folder, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.write(name, bytes);
    writable(&path).set_modified(SystemTime::UNIX_EPOCH).unwrap();
    path
}

fn writable(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

fn overwrite(path: &Path) {
    writable(path).write_all(&fs::read(path).unwrap()).unwrap();
}

fn append(path: &Path) {
    File::options().append(true).open(path).unwrap().write_all(b"2\n").unwrap();
}

fn truncate(path: &Path) {
    writable(path).set_len(3).unwrap();
}

fn replace(path: &Path) {
    let new = path.with_extension("new");
    fs::copy(path, &new).and_then(|_| fs::rename(&new, path)).unwrap();
}

#[test]
fn a_file_that_changes_between_two_passes_is_refused() {
    let [parquet, arrow, stream] = encodings(&sample(5));
    let files = [
        ("a.csv", b"id\n1\n".to_vec()),
        ("a.csv.zst", zstd::encode_all(&b"id\n1\n"[..], 1).unwrap()),
        ("a.jsonl", b"{\"id\":1}\n".to_vec()),
        ("a.parquet", parquet),
        ("a.arrow", arrow),
        ("a.arrows", stream),
    ];
    for (name, bytes) in files {
        for change in [overwrite, append, truncate, replace] {
            let folder = Folder::new();
            let path = old_file(&folder, name, &bytes);
            let files = Files::new([&path]);
            let guessed = run(files.guess().unwrap().open(&[])).unwrap();
            change(&path);
            assert_has(run(guessed.into_batch()).unwrap_err().message(), &[name, CHANGED]);
            assert_has(run(files.read()).map(drop).unwrap_err().message(), &[name, CHANGED]);
        }
    }
}

#[test]
fn a_file_that_is_overwritten_after_its_first_rows_is_refused() {
    let batch = sample(100);
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    (0..100).for_each(|_| stream.write(&batch).unwrap());
    // Each is longer than its reader runs ahead.
    let files = [
        ("a.csv", format!("text\n{}", format!("{}\n", "x".repeat(999)).repeat(24_000)).into_bytes()),
        ("a.parquet", parquet(&sample(130_000))),
        ("a.arrows", stream.into_inner().unwrap()),
    ];
    for (name, bytes) in files {
        let folder = Folder::new();
        let path = old_file(&folder, name, &bytes);
        let mut records = run(Files::new([&path]).guess().unwrap().open(&[])).unwrap();
        run(records.try_next()).unwrap().unwrap();
        overwrite(&path);
        assert_has(run(records.into_batch()).map(drop).unwrap_err().message(), &[name, CHANGED]);
    }
}

#[cfg(unix)]
#[test]
fn a_change_that_keeps_the_size_and_the_date_is_noticed() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::new();
    let path = old_file(&folder, "a.csv", b"id\n1\n");
    let changed_at = || fs::metadata(&path).map(|file| (file.ctime(), file.ctime_nsec())).unwrap();
    let (records, first) = (run(Files::new([&path]).read()).unwrap(), changed_at());
    while changed_at() == first {
        old_file(&folder, "a.csv", b"id\n2\n");
    }
    assert_has(run(records.into_batch()).unwrap_err().message(), &["a.csv", CHANGED]);
}
