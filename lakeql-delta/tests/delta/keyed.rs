//! Keyed loads: what they read and rewrite, and sizes that do not fit in memory.

use std::fs;
use std::sync::Arc;

use lakeql_core::{LoadStrategy, Receipt, SchemaMode, Write};
use parquet::data_type::{Int64Type, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::fixture::Fixture;

async fn upsert(lake: &Fixture, query: &str) -> Write {
    lake.lake.write("t", lake.query(query).await, LoadStrategy::upsert(["id"]))
}

fn counts(receipt: Receipt) -> [u64; 3] {
    [receipt.inserted, receipt.updated, receipt.deleted].map(Option::unwrap)
}

#[tokio::test]
async fn a_mirror_rewrites_only_files_with_a_change_and_without_one_commits_nothing() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS id, 'a' AS v", "INSERT INTO t VALUES (2, 'b')"]).await;
    for expected in [[0, 1, 0], [0, 0, 0]] {
        let mirror = upsert(&lake, "SELECT * FROM (VALUES (1, 'a'), (2, 'x')) s (id, v)").await.delete_missing(true);
        assert_eq!(counts(mirror.await.unwrap()), expected);
    }
    assert_eq!(lake.action("t", 2, "remove")["path"], lake.action("t", 1, "add")["path"]);
    assert_eq!((lake.data_files("t").len(), lake.entry("t", 3).exists()), (3, false));
}

#[tokio::test]
async fn rows_outside_the_range_of_the_keys_are_not_read() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT value AS id, 0 AS v FROM generate_series(1, 100)"]).await;
    let file = &lake.data_files("t")[0];
    let mut bytes = fs::read(file).unwrap();
    bytes[4..40].fill(0xFF);
    fs::write(file, bytes).unwrap();
    assert_eq!(counts(upsert(&lake, "SELECT 101 AS id").await.await.unwrap()), [1, 0, 0]);
    assert!(upsert(&lake, "SELECT 100 AS id").await.await.is_err());
}

#[tokio::test]
async fn keys_and_values_that_files_hold_as_codes_or_narrow_decimals_match_and_stay() {
    let columns =
        "'k' || (value % 5) AS a, CAST(value / 5 AS decimal(9,2)) AS b, nullif('v' || (value % 3), 'v0') AS v";
    let rows = |count| format!("SELECT {columns} FROM range({count})");
    let lake = Fixture::with(&[&format!("CREATE TABLE t AS {}", rows(5000))]).await;
    let write = async |query: &str| lake.lake.write("t", lake.query(query).await, LoadStrategy::upsert(["a", "b"]));
    let mirror = async |count| counts(write(&rows(count)).await.delete_missing(true).await.unwrap());
    assert_eq!(mirror(4990).await, [0, 0, 10]);
    let keys_alone = format!("SELECT a, b, 1 AS n FROM ({})", rows(7));
    assert_eq!(counts(write(&keys_alone).await.schema(SchemaMode::Evolve).await.unwrap()), [0, 7, 0]);
    assert_eq!(mirror(5000).await, [10, 0, 0]);
}

#[tokio::test]
async fn floats_are_one_key_if_sql_takes_them_for_equal() {
    let rows = |zero, v| format!("SELECT * FROM (VALUES ({zero}, {v}), (CAST('NaN' AS double), {v})) s (id, v)");
    let lake = Fixture::with(&[&format!("CREATE TABLE t AS {}", rows("0e0", 1))]).await;
    assert_eq!(counts(upsert(&lake, &rows("CAST('-0' AS double)", 2)).await.await.unwrap()), [0, 2, 0]);
}

#[tokio::test]
async fn a_file_of_sparks_keeps_its_far_timestamps_and_gains_a_column() {
    let lake = Fixture::with(&["CREATE TABLE t (id bigint, at timestamp with time zone, v bigint)"]).await;
    let schema = parse_message_type("message m { required int64 ID; required int96 at; }").unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[1, 2], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // The Julian day of 9999-12-31, and a microsecond.
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![1000, 0, 5_373_484]); 2], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let file = file.into_inner().unwrap();
    fs::write(lake.table("t").join("spark.parquet"), &file).unwrap();
    let add: Value = json!({ "path": "spark.parquet", "size": file.len(), "partitionValues": {}, "modificationTime": 0, "dataChange": true });
    lake.commit("t", 1, &[json!({ "add": add })]);

    upsert(&lake, "SELECT 2 AS id, 7 AS v").await.await.unwrap();
    assert_eq!(
        lake.rows("SELECT * FROM t").await,
        ["1|9999-12-31T00:00:00.000001Z|NULL", "2|9999-12-31T00:00:00.000001Z|7"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_updated_row_keeps_its_own_values_when_they_do_not_fit_in_memory() {
    let old = "SELECT value % 2999 AS id, value || repeat('k', 20000) AS body, value AS was, 0 AS v FROM generate_series(1, 3000)";
    let lake = Fixture::with(&[&format!("CREATE TABLE t AS {old}")]).await;
    let shuffled = "SELECT value * 7 % 30011 AS id, value * 7 % 30011 + 1 AS v FROM generate_series(1, 30010)";
    assert_eq!(counts(upsert(&lake, shuffled).await.await.unwrap()), [27_012, 2_999, 0]);
    let whole = "SELECT count(*) FROM t WHERE v = id + 1 AND was % 2999 = id AND body = was || repeat('k', 20000)";
    assert_eq!(lake.rows(whole).await, ["2999"]);
    assert_eq!(lake.rows("SELECT count(*), count(body), min(v) FROM t").await, ["30012|3000|0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upsert_larger_than_memory_allows_spills() {
    let lake = Fixture::new();
    let rows = |from: u32, letter: char| {
        format!("SELECT value AS id, repeat('{letter}', 20000) AS body FROM generate_series({from}, {from} + 3999)")
    };
    lake.run(&format!("CREATE TABLE t AS {}", rows(1, 'a'))).await;
    let receipt =
        lake.lake.write("t", lake.query(&rows(3001, 'b')).await, LoadStrategy::upsert(["id"])).keep_last(true);
    let receipt = receipt.await.unwrap();
    assert_eq!((receipt.updated, receipt.inserted), (Some(1000), Some(3000)));
    let sql = "SELECT substr(body, 1, 1), min(id), max(id), count(*) FROM t GROUP BY 1";
    assert_eq!(lake.rows(sql).await, ["a|1|3000|3000", "b|3001|7000|4000"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_larger_than_memory_allows_are_checked_and_merged() {
    let lake = Fixture::new();
    let rows = |from: u32, to: u32| {
        format!("SELECT value || repeat('k', 20000) AS id, {from} AS n FROM generate_series({from}, {to})")
    };
    lake.run(&format!("CREATE TABLE t AS {}", rows(1, 2000))).await;
    let twice = lake.query(&format!("{} UNION ALL {}", rows(1001, 5000), rows(5000, 5000))).await;
    let error = lake.lake.write("t", twice, LoadStrategy::upsert(["id"])).await.unwrap_err();
    assert!(error.message().contains("5000k"), "{error}");
    lake.lake.write("t", lake.query(&rows(1001, 5000)).await, LoadStrategy::upsert(["id"])).await.unwrap();
    assert_eq!(lake.rows("SELECT n, count(*) FROM t GROUP BY n").await, ["1001|4000", "1|1000"]);
}
