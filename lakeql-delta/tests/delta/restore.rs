//! Restores beside upkeep.

use std::fs;
use std::time::Duration;

use lakeql_core::{AsOf, LoadStrategy, Maintenance};

use crate::fixture::{Fixture, age, files_in};

#[tokio::test]
async fn a_version_is_refused_once_a_vacuum_has_begun_on_its_files() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    let file = lake.data_files("t").remove(0);
    let bytes = fs::read(&file).unwrap();
    lake.run("UPDATE t SET n = 2").await;
    lake.lake.maintain("t", Maintenance::default().retain(Duration::ZERO)).await.unwrap();
    for _gone_and_then_not_yet_deleted in 0..2 {
        assert!(lake.lake.restore("t", AsOf::Version(0)).await.unwrap_err().message().contains("expired"));
        fs::write(&file, &bytes).unwrap();
    }
    lake.run("UPDATE t SET n = 3").await;
    lake.lake.restore("t", AsOf::Version(1)).await.unwrap();
    assert_eq!(lake.rows("SELECT * FROM t").await, ["2"]);
}

#[tokio::test]
async fn what_a_restore_did_outlives_the_log_entries() {
    let lake = Fixture::new();
    let load = async |id: &str| {
        let write = lake.lake.write("t", lake.query("SELECT 0 AS n").await, LoadStrategy::Append).load_id(id);
        !write.await.unwrap().already_loaded
    };
    assert!(load("kept").await && load("undone").await);
    lake.run("DELETE FROM t").await;
    lake.lake.restore("t", AsOf::Version(0)).await.unwrap();
    assert!(load("later").await);
    files_in(&lake.root).iter().for_each(|file| age(file, 40));
    lake.lake.maintain("t", Maintenance::default()).await.unwrap();
    let history = lake.lake.history("t").await.unwrap();
    let counts = Vec::from_iter(history.iter().map(|it| (it.version, it.added, it.rows)));
    assert_eq!(counts, [(4, Some(1), Some(2)), (5, Some(0), Some(2))]);
    assert!(!load("kept").await && load("undone").await);
}

#[tokio::test]
async fn an_append_only_table_keeps_its_rows() {
    let create = "CREATE TABLE t (n int) WITH ('delta.appendOnly' = true)";
    let lake = Fixture::with(&[create, "INSERT INTO t VALUES (1)"]).await;
    assert!(lake.lake.restore("t", AsOf::Version(0)).await.unwrap_err().message().contains("append-only"));
}
