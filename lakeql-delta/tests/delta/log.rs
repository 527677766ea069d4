//! What lakeql writes to the log, and what it makes of a log that a crash left.

use std::fs;

use lakeql_core::adapter::{Change, Commit, DataFile, Origin, Rows, Writes};
use lakeql_core::{LoadStrategy, Outcome, TableManager};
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
async fn a_staged_file_that_is_gone_cut_short_or_of_another_format_fails_the_commit() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    let table = lake.lake.describe("t").await.unwrap().unwrap();
    fs::write(lake.table("t").join("short.parquet"), [0; 399]).unwrap();
    fs::write(lake.table("t").join("rows.csv"), [0; 400]).unwrap();
    for (name, why) in [("gone.parquet", "vanished"), ("short.parquet", "not what was"), ("rows.csv", "not Parquet")] {
        let key = lake.delta.folder(&table.id).unwrap().join(name).unwrap();
        let rows = Rows::new(Origin::Files(vec![DataFile::new(key, 1, 400)]), table.definition.columns.clone());
        let commit = Commit::new(table.clone(), rows, Change::Replace { definition: None });
        let error = lake.delta.commit(&commit).await.unwrap_err();
        assert!(error.message().contains(why) && error.outcome() == Outcome::Unchanged, "{error}");
    }
    assert_eq!(lake.rows("SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn a_partition_keeps_one_spelling_from_its_addition_to_its_removal() {
    let lake = Fixture::new();
    let row = lake.query("SELECT 1 AS n, 'a+é' AS s, TIMESTAMP '2024-01-02 03:04:05' AS at").await;
    lake.lake.write("t", row, LoadStrategy::Append).partition_by("s/at").await.unwrap();
    lake.run("DELETE FROM t WHERE n = 1").await;
    let (added, removed) = (lake.action("t", 0, "add"), lake.action("t", 1, "remove"));
    assert!(added["path"].as_str().unwrap().starts_with("s=a%2B%C3%A9/at=2024-01-02%2003%253A04%253A05/"), "{added}");
    assert_eq!(added["partitionValues"], json!({ "s": "a+é", "at": "2024-01-02 03:04:05.000000" }));
    assert_eq!((&removed["path"], &removed["partitionValues"]), (&added["path"], &added["partitionValues"]));
}

#[tokio::test]
async fn a_load_id_does_not_count_once_another_writer_has_restored_the_table_to_before_it() {
    let lake = Fixture::new();
    let is_loaded_now = async |n: i64| {
        let write = lake.lake.write("t", lake.query(&format!("SELECT {n} AS n")).await, LoadStrategy::Append);
        !write.load_id(n.to_string()).await.unwrap().already_loaded
    };
    assert!(is_loaded_now(1).await && is_loaded_now(2).await);
    let url =
        lake.lake.source().location() + "/" + lake.delta.folder(&lake.lake.resolve("t").unwrap()).unwrap().as_str();
    let table = deltalake::open_table(deltalake::ensure_table_uri(url).unwrap()).await.unwrap();
    table.restore().with_version_to_restore(0).await.unwrap();
    assert!(!is_loaded_now(1).await && is_loaded_now(2).await && !is_loaded_now(2).await);
    assert_eq!(lake.rows("SELECT * FROM t ORDER BY n").await, ["1", "2"]);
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
