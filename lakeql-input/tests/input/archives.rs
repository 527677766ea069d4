use std::io::{Cursor, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

use crate::typed::{parquet, sample};
use crate::*;

pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The archive, with this as the unpacked size of every entry in its directory.
pub fn declare_size(mut archive: Vec<u8>, size: u32) -> Vec<u8> {
    for at in Vec::from_iter(memchr::memmem::find_iter(&archive, b"PK\x01\x02")) {
        archive[at + 24..at + 28].copy_from_slice(&size.to_le_bytes());
    }
    archive
}

#[test]
fn an_archive_is_read_as_a_folder() {
    let archive = zip(&[
        ("out/day=2/part-10.csv", b"id\n10\n"),
        ("out\\day=2\\part-9.csv.zst", &zstd::encode_all(&b"id\n9\n"[..], 1).unwrap()),
        ("__MACOSX/out/._part-10.csv", b"\0\x05"),
        ("out/.DS_Store", b"\0"),
        ("out/README.txt", b"not,data"),
        ("a.parquet", &parquet(&sample(1).project(&[0]).unwrap())),
    ]);
    let folder = Folder::new();
    let loaded = shown(folder.file("v=1.zip", archive).file_column("f"), &[]);
    let loaded = loaded.replace(folder.path("").canonicalize().unwrap().to_str().unwrap(), "");
    let expected = "id bigint; day bigint; f varchar\n0|∅|/v=1.zip/a.parquet\n\
        9|2|/v=1.zip/out/day=2/part-9.csv.zst\n10|2|/v=1.zip/out/day=2/part-10.csv";
    assert_eq!(loaded, expected);
    assert_has(&load("a.zip", zip(&[("a.xlsx", &workbooks::bytes("mac"))])), &["2024-02-01|4"]);
}

#[test]
fn an_archive_that_cannot_be_loaded_says_why() {
    let one = zip(&[("a.csv", b"id\n1\n2,3\n")]);
    assert_has(&load("a.zip", &one), &["a.zip/a.csv line 3"]);
    assert_has(&load("a.zip", &one[..one.len() - 9]), &["a.zip", "cut short"]);
    assert_has(&load("a.zip", declare_size(one.clone(), 4)), &["a.csv", "larger than its declared"]);
    assert_has(&load("a.zip", zip(&[("b.zip", &one)])), &["a.zip/b.zip", "inside an archive"]);
    assert_has(&load("a.zip", zip(&[("a.txt", b"id\n1")])), &["there is no CSV", "--input-format"]);
    assert_has(&load("a.zip", zip(&[("_delta_log/0.json", b"{}")])), &["deleted rows"]);
    assert_has(&load("a.zip", "<html>"), &["not a zip archive"]);
    let names = Vec::from_iter((0..9).map(|at| format!("{at}.csv")));
    let many = zip(&Vec::from_iter(names.iter().map(|name| (&**name, &b"id"[..]))));
    assert_has(&load("a.zip", declare_size(many, u32::MAX - 1)), &["the limit for an archive is 32 GiB"]);
}
