//! What lakeql writes to the log, and what it makes of a log that a crash left.

use std::fs;

use lakeql_core::adapter::{Change, Commit, DataFile, Effect, Origin, Rows, Statement};
use lakeql_core::{DataSource, LoadStrategy, Outcome, TableManager};
use serde_json::json;

use crate::fixture::{Fixture, files_in};

#[tokio::test]
async fn files_are_committed_with_true_statistics() {
    let lake = Fixture::new();
    let rows = "SELECT * FROM (VALUES
        (1, 12345678901234567890.01, 0.1, 'b', TIMESTAMP '2024-01-01 00:00:00.000001', 1e0),
        (NULL, -0.01, -1234567890123.45, 'a', TIMESTAMP '1969-12-31 23:59:59.999999', 2e0)) v (n, d, e, s, t, f)";
    lake.lake.write("t", lake.query(rows).await, LoadStrategy::Append).await.unwrap();
    assert_eq!(
        lake.action("t", 0, "add")["stats"],
        concat!(
            r#"{"numRecords":2,"#,
            r#""minValues":{"e":-1234567890123.45,"n":1,"s":"a","t":"1969-12-31T23:59:59.999"},"#,
            r#""maxValues":{"e":0.10,"n":1,"s":"b","t":"2024-01-01T00:00:00.001"},"#,
            r#""nullCount":{"d":0,"e":0,"f":0,"n":1,"s":0,"t":0}}"#
        )
    );
    assert_eq!(lake.action("t", 0, "protocol")["readerFeatures"], json!(["timestampNtz"]));
    assert_eq!(files_in(&lake.root).len(), 2);
    assert_eq!(lake.rows("SELECT s FROM t WHERE d = 12345678901234567890.01").await, ["b"]);
}

#[tokio::test]
async fn a_staged_file_that_has_vanished_fails_the_commit() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    let table = lake.lake.describe("t").await.unwrap().unwrap();
    let key = lake.delta.folder(&table.id).unwrap().join("gone.parquet").unwrap();
    let origin = Origin::Files(vec![DataFile { key, partition: Vec::new(), rows: 1, size: 400 }]);
    let rows = Rows { origin, columns: table.definition.columns.clone(), numbered: false, count: Some(1), pick: None };
    let change = Change::Replace { definition: None };
    let commit = Commit { table, rows, change, auto_increment: None, load: None, slice: None };
    let result: lakeql_core::Result<Effect> = lake.delta.execute(&Statement::Commit(Box::new(commit))).await;
    let error = result.unwrap_err();
    assert!(error.message().contains("vanished") && error.outcome() == Outcome::Unchanged, "{error}");
    assert_eq!(lake.rows("SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn a_drop_that_died_leaves_no_half_table() {
    for first_entry_left in [true, false] {
        let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n", "INSERT INTO t VALUES (2)"]).await;
        lake.commit("t", 2, &[json!({ "commitInfo": { "timestamp": 1, "operation": "DROP TABLE" } })]);
        files_in(&lake.root).iter().for_each(|file| crate::fixture::age(file, 3));
        crate::fixture::age(&lake.entry("t", 2), 1);
        if !first_entry_left {
            fs::remove_file(lake.entry("t", 0)).unwrap();
        }
        assert_eq!(lake.lake.describe("t").await.unwrap(), None);
        assert_eq!(lake.lake.tables(&lake.lake.resolve("t").unwrap().schema).await.unwrap(), []);

        lake.lake.write("t", lake.query("SELECT 'new' AS s").await, LoadStrategy::Append).await.unwrap();
        assert_eq!(lake.rows("SELECT * FROM t").await, ["new"]);
        assert_eq!(lake.data_files("t").len(), 1);
        assert!(!lake.entry("t", 1).exists());
    }
}

#[tokio::test]
async fn a_damaged_log_is_an_error_and_not_a_missing_table() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    fs::write(lake.entry("t", 1), "{\"add\":{\"pa").unwrap();
    lake.refuses("SELECT * FROM t", "main.t").await;
    lake.refuses("INSERT INTO t VALUES (1)", "main.t").await;
    lake.run("DROP TABLE t").await;
    assert_eq!(files_in(&lake.table("t")), [lake.entry("t", 2)]);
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
