//! Input from object storage.

use std::env::var;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use lakeql_core::ErrorKind;
use lakeql_storage::object_store::{ObjectStoreExt, path::Path as Key};
use lakeql_storage::{Storage, StorageOptions};

use crate::mock_store::MockStore;
use crate::new_files::{only, set_of};
use crate::typed::{encodings, parquet, sample};
use crate::*;

/// Four columns that do not compress, of 13 MB or more together.
fn large() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    let mut column = || Arc::new(Int64Array::from_iter_values((0..400_000).map(|_| random.i64(..)))) as ArrayRef;
    RecordBatch::try_from_iter(["a", "b", "c", "d"].map(|name| (name, column()))).unwrap()
}

fn large_csv() -> String {
    String::from_iter(["id,text\n".into()].into_iter().chain((0..10_000).map(|id| format!("{id},x{id:999}\n"))))
}

/// `put` stores an object at a key below `base`.
fn reads_as_a_folder_does(base: &str, options: &StorageOptions, put: &dyn Fn(&str, Vec<u8>)) {
    let files = |path: &str| Files::new([format!("{base}/{path}")]).storage_options(options.clone());
    let objects = [
        ("in/day=1/part-10.csv", "id\n10"),
        ("in/day=1/part-9.csv", "id\n9"),
        ("in/day=a%2Fb/x y.jsonl", r#"{"id":11}"#),
        ("in/_SUCCESS", ""),
        ("in/_temporary/0.csv", "id\n0"),
        ("in/.hidden.csv", "id\n0"),
        ("in/README.md", "text"),
        ("inner.csv", "id\n0"),
        ("delta/_delta_log/0.json", "{}"),
        ("iceberg/data/0.csv", "id\n0"),
        ("iceberg/metadata/0.metadata.json", "{}"),
    ];
    objects.into_iter().for_each(|(key, text)| put(key, text.into()));
    for path in ["in", "in/", "in/day=*", "in/**/[px]*", "in/d?y*/*"] {
        assert_eq!(shown(files(path), &[]), "id bigint; day varchar\n9|1\n10|1\n11|a/b", "{path}");
    }
    let named = shown(files("in/day=1/part-9.csv").file_column("file"), &[]);
    assert_eq!(named, format!("id bigint; file varchar\n9|{base}/in/day=1/part-9.csv"));
    let wrong =
        [("delta", "deleted rows"), ("iceberg", "deleted rows"), ("a.csv", "no such object"), ("i", "there is no")];
    wrong.into_iter().for_each(|(path, why)| assert_has(&shown(files(path), &[]), &[path, why]));

    let (set, named) = (set_of(files("in")), set_of(files("in/day=1/part-9.csv")));
    assert_eq!(run(set.list()).unwrap()[0], run(named.list()).unwrap()[0]);
    assert_eq!(run(set_of(files("none/")).list()).unwrap(), []);
    put("in/day=1/part-9.csv", "id\n8".into());
    assert_has(only(&*set, &[0], "").unwrap_err().message(), &["part-9.csv", "changed while it was read"]);
    assert_ne!(run(set.digests(&[0])).unwrap(), run(set_of(files("in")).digests(&[0])).unwrap());

    put("a.zip", archives::zip(&[("a.xlsx", &workbooks::bytes("mac"))]));
    assert_has(&shown(files("a.zip"), &[]), &["2024-02-01|4"]);
    let batch = large();
    for bytes in encodings(&batch) {
        put("large", bytes);
        assert!(read(files("large"), &[]).unwrap().columns() == batch.columns());
    }
}

fn on_server(base: &str, options: &StorageOptions) {
    let base = format!("{base}/input-tests/{}", fastrand::u64(..));
    let storage = Storage::open(&base, options).unwrap();
    reads_as_a_folder_does(&base, options, &|key, bytes| {
        let key = Key::parse(format!("{}/{key}", storage.prefix())).unwrap();
        run(storage.object_store().put(&key, bytes.into())).unwrap();
    });
}

#[test]
#[ignore = "needs scripts/servers"]
fn s3_reads_as_a_folder_does() {
    let base = var("AWS_ENDPOINT").and(var("LAKEQL_TEST_STORAGE"));
    on_server(&base.expect("LAKEQL_TEST_STORAGE is not set; see scripts/servers"), &StorageOptions::from_env());
}

#[test]
#[ignore = "needs scripts/servers"]
fn azure_reads_as_a_folder_does() {
    let setting = |name| var(name).expect("LAKEQL_TEST_AZURE or its key is not set; see scripts/servers");
    let options = StorageOptions::new().set("azure_endpoint", setting("LAKEQL_TEST_AZURE")).set("allow_http", "true");
    let options = options.set("azure_storage_account_key", setting("LAKEQL_TEST_AZURE_KEY"));
    on_server("abfss://lake@lakeql.dfs.core.windows.net", &options);
    on_server("az://lake", &options.set("azure_storage_account_name", "lakeql"));
}

#[test]
fn a_mock_of_gcs_reads_as_a_folder_does() {
    let store = MockStore::start();
    reads_as_a_folder_does("gs://lake", &store.options(), &|key, bytes| store.put(key, bytes));
}

fn in_mock(store: &MockStore, path: &str) -> Files {
    Files::new([format!("s3://lake/{path}")]).storage_options(store.options())
}

#[test]
fn a_small_object_takes_one_request_however_often_it_is_read() {
    let store = MockStore::start();
    for at in 0..30 {
        store.put(&format!("in/a{at}.csv"), "id\n1");
        store.put(&format!("in/b{at}.jsonl"), r#"{"id":1}"#);
        store.put(&format!("in/c{at}.parquet"), parquet(&sample(1)));
    }
    ["in/", "in/empty/", "in/x.parquet/"].into_iter().for_each(|marker| store.put(marker, ""));
    store.put("in/x.parquet/0.csv", "id\n1");
    assert_eq!(run(set_of(in_mock(&store, "in")).list()).unwrap().len(), 91);
    assert_eq!(store.state().reads, [0; 0]);
    assert_eq!(read(in_mock(&store, "in"), &[]).unwrap().num_rows(), 91);
    assert_eq!(store.state().reads.len(), 91);
}

#[test]
fn a_pattern_lists_only_the_folders_that_it_can_match() {
    let store = MockStore::start();
    ["in/2024/a.csv", "in/archive/a.csv", "in/2025.csv"].into_iter().for_each(|key| store.put(key, "id\n1"));
    assert_eq!(shown(in_mock(&store, "in/20*"), &[]), "id bigint\n1\n1");
    assert_eq!(store.state().listings, ["in/", "in/2024/"]);
}

#[test]
fn a_large_object_is_read_in_large_ranges_and_parquet_only_where_needed() {
    let (store, batch) = (MockStore::start(), large());
    let reads = |files: Files| {
        let loaded = run(async { files.guess().unwrap().open(&[]).await?.into_batch().await }).unwrap();
        let reads = std::mem::take(&mut store.state().reads);
        assert!(reads.len() < 20 && reads.iter().all(|bytes| *bytes <= 4 << 20), "{reads:?}");
        (loaded, reads.iter().sum::<usize>())
    };
    let (csv, file) = (large_csv(), parquet(&batch));
    store.put("a.csv", &*csv);
    store.put("a.parquet", &*file);
    let (loaded, bytes) = reads(in_mock(&store, "a.csv"));
    assert!(loaded.num_rows() == 10_000 && bytes < csv.len() * 5 / 4, "{bytes}");
    let (loaded, bytes) = reads(in_mock(&store, "a.parquet"));
    assert!(loaded.columns() == batch.columns() && bytes < file.len() * 5 / 4, "{bytes}");
    let (loaded, bytes) = reads(in_mock(&store, "a.parquet").select("c"));
    assert!(loaded.columns() == &batch.columns()[2..3] && bytes < file.len() / 3, "{bytes}");
}

#[test]
fn a_read_fails_with_its_cause_if_the_object_changes_or_is_denied() {
    let store = MockStore::start();
    for bytes in encodings(&large()).into_iter().chain([large_csv().into()]) {
        let after = |change: &dyn Fn()| {
            store.state().denies_reads = false;
            store.put("a", &*bytes);
            let records = run(in_mock(&store, "a").guess().unwrap().open(&[])).unwrap();
            change();
            run(records.into_batch()).unwrap_err()
        };
        for ignores_conditions in [false, true] {
            store.state().ignores_conditions = ignores_conditions;
            assert_has(after(&|| store.put("a", &*bytes)).message(), &["s3://lake/a", "changed while it was read"]);
        }
        assert_eq!(after(&|| store.state().denies_reads = true).kind(), ErrorKind::Auth);
    }
}

#[test]
fn the_hashes_of_an_object_stay_as_they_are() {
    let store = MockStore::start();
    store.put("a.csv", "id\n1\n");
    let set = set_of(Files::new(["S3A://lake/*"]).storage_options(store.options()));
    assert_eq!(run(set.list()).unwrap(), [lakeql_core::InputFile::new("s3://lake/a.csv", 0xba09d3ca97f5027e)]);
    assert_eq!(run(set.digests(&[0])).unwrap(), [0xba09d3ca97f5027e]);
}

#[test]
fn a_url_with_a_secret_is_refused_without_repeating_it() {
    let store = MockStore::start();
    for url in ["s3://key:hunter2@lake/a", "s3://lake/a.csv?X-Amz-Signature=hunter2", "https://127.0.0.1/a?t=hunter2"] {
        let files = Files::new([url]).storage_options(store.options());
        let (debug, error) = (format!("{files:?}"), run(files.read()).unwrap_err());
        assert!(error.kind() == ErrorKind::Config && !format!("{debug} {error:?}").contains("hunter2"), "{error}");
    }
}
