use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lakeql_core::{FileSet, InputFile};

use crate::*;

pub fn set_of(files: Files) -> Arc<dyn FileSet> {
    OpenRecords::new_files(&files.new_files(true)).unwrap()
}

fn set_at(path: PathBuf) -> Arc<dyn FileSet> {
    set_of(Files::new([path]))
}

pub fn only(set: &dyn FileSet, files: &[usize], columns: &str) -> Result<String> {
    let input = set.only(files);
    assert!(input.guess().is_some() && input.new_files().is_none());
    let batch = run(async { input.open(&table(columns)).await?.into_batch().await })?;
    Ok([vec![types(&batch)], rows(&batch)].concat().join("\n"))
}

fn date(path: &PathBuf, seconds: u64) {
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

#[test]
fn the_hashes_that_tables_store_stay_as_they_are() {
    let folder = Folder::new();
    let path = folder.write("a.csv", "id\n1\n");
    let hashes = |seconds| {
        date(&path, seconds);
        let set = set_at(path.clone());
        (run(set.list()).unwrap()[0].stamp, run(set.digests(&[0])).unwrap()[0])
    };
    assert_eq!(hashes(1_700_000_000), (STAMP, DIGEST));
    assert!(matches!(hashes(5), (stamp, DIGEST) if stamp != STAMP));
}

const STAMP: u64 = 0x8d7611a8a2bc8b46;
const DIGEST: u64 = 0x3989cc18ac165964;

#[cfg(unix)]
#[test]
fn a_file_has_one_name_however_it_is_reached() {
    let folder = Folder::new();
    let name = folder.write("in/a.csv", "id\n1\n").canonicalize().unwrap();
    std::os::unix::fs::symlink(folder.path("in"), folder.path("link")).unwrap();
    std::os::unix::fs::symlink(&name, folder.path("b.csv")).unwrap();
    for path in ["in", "in/../in/a.csv", "link/*.csv", "b.csv", ""] {
        let listed = run(set_at(folder.path(path)).list()).unwrap();
        assert!(
            matches!(&listed[..], [InputFile { name: found, .. }] if *found == name.to_str().unwrap()),
            "{listed:?}"
        );
    }
}

#[test]
fn any_subset_can_be_read_while_its_files_are_as_listed() {
    let folder = Folder::new();
    folder.write("9.csv", "id\n9\n");
    folder.write("10.jsonl", r#"{"id":10}"#);
    folder.write("11.zip", archives::zip(&[("a.csv", b"id\n11"), ("b.csv", b"id\n12")]));
    let set = set_at(folder.path(""));
    assert_eq!(run(set.list()).unwrap().len(), 3);
    folder.write("0.csv", "id\n0\n");
    assert_eq!(only(&*set, &[0, 2], "").unwrap(), "id bigint\n9\n11\n12");
    assert_eq!(only(&*set, &[1], "").unwrap(), "id bigint\n10");
    folder.write("9.csv", "id\n99\n");
    assert_has(only(&*set, &[0], "").unwrap_err().message(), &["9.csv", "changed"]);
    assert_has(run(set.digests(&[0, 1])).unwrap_err().message(), &["9.csv", "changed"]);
}

#[test]
fn files_with_no_rows_load_as_nothing() {
    let folder = Folder::new();
    let files = [("1.csv", ""), ("2.parquet", ""), ("3.json", "[]"), ("4.csv", "id,v\n"), ("5.csv", "id,v\n1,a")];
    files.iter().for_each(|(name, text)| drop(folder.write(name, text)));
    let set = set_of(Files::new([folder.path("")]).set("n", "1"));
    let columns = "id bigint; v varchar; n bigint";
    for empty in [&[0][..], &[1], &[2], &[3], &[0, 1, 2, 3]] {
        assert_eq!(only(&*set, empty, columns).unwrap(), columns);
    }
    assert_eq!(only(&*set, &[0, 1, 2, 3, 4], "").unwrap(), format!("{columns}\n1|a|1"));

    folder.write("pages/n=1/a.json", r#"{"data":[]}"#);
    let set = set_of(Files::new([folder.path("pages")]).json_path("/data").exclude("ssn").file_column("v"));
    assert_eq!(only(&*set, &[0], columns).unwrap(), columns);
}

#[test]
fn no_file_is_an_empty_list_but_a_slip_or_a_stream_is_an_error() {
    let folder = Folder::new();
    for path in ["", "*.csv"] {
        assert_eq!(run(set_at(folder.path(path)).list()).unwrap(), []);
    }
    assert_has(run(set_at(folder.path("slip")).list()).unwrap_err().message(), &["cannot read", "slip"]);
    assert_has(run(set_at("-".into()).list()).unwrap_err().message(), &["standard input is a stream"]);
    assert_has(&shown(folder.file("a.csv", "a\n1").new_files(true), &[]), &["only a write"]);
    assert!(OpenRecords::new_files(&folder.file("a.csv", "a\n1")).is_none());
}
