//! History and maintenance.

use std::fs;
use std::time::Duration;

use lakeql_core::{AsOf, Chore, LoadStrategy, Maintenance};

use crate::fixture::{Fixture, age, files_in, lines};

fn now() -> Maintenance {
    Maintenance::default().retain(Duration::ZERO)
}

fn compacted(files: u64, into: Option<u64>) -> [Chore; 1] {
    [Chore::Compact { files: Some(files), into }]
}

async fn load(lake: &Fixture, id: &str) -> bool {
    let write = lake.lake.write("t", lake.query("SELECT 0 AS n").await, LoadStrategy::Append).load_id(id);
    write.await.unwrap().already_loaded
}

#[tokio::test]
async fn every_version_can_be_read_until_it_expires() {
    let lake =
        Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n", "UPDATE t SET n = 2", "INSERT INTO t VALUES (3)"]).await;
    let history = lake.lake.history("t").await.unwrap();
    assert_eq!(history.iter().map(|it| it.operation.as_str()).collect::<Vec<_>>(), ["CREATE TABLE", "UPDATE", "WRITE"]);
    let read = async |point| lake.lake.read("t", Some(point)).await;
    assert_eq!(lines(read(AsOf::Time(history[1].time)).await.unwrap()).await, ["2"]);
    assert!(read(AsOf::Version(3)).await.unwrap_err().message().contains("versions 0 to 2"));
    let before = history[0].time - Duration::from_millis(1);
    assert!(read(AsOf::Time(before)).await.unwrap_err().message().contains("no version as old"));

    files_in(&lake.root)
        .iter()
        .filter(|file| !file.to_str().unwrap().contains("_delta_log"))
        .for_each(|it| age(it, 90));
    assert_eq!(lake.lake.maintain("t", Maintenance::default()).await.unwrap(), compacted(2, Some(1)));
    assert_eq!(lines(read(AsOf::Version(0)).await.unwrap()).await, ["1"]);
    lake.lake.maintain("t", now()).await.unwrap();
    assert!(read(AsOf::Version(0)).await.unwrap_err().message().contains("expired"));
    assert_eq!(lines(read(AsOf::Version(3)).await.unwrap()).await, ["2", "3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_small_appends_become_one_file() {
    let lake = Fixture::new();
    for n in 0..200 {
        let row = lake.query(&format!("SELECT {n} AS n")).await;
        lake.lake.write("t", row, LoadStrategy::Append).await.unwrap();
    }
    let before = files_in(&lake.root);
    assert!(before.iter().any(|file| file.ends_with("00000000000000000180.checkpoint.parquet")));
    assert_eq!(lake.lake.maintain("t", now().dry_run(true)).await.unwrap(), compacted(200, None));
    assert_eq!(files_in(&lake.root), before);

    lake.lake.maintain("t", now()).await.unwrap();
    assert_eq!(lake.data_files("t").len(), 1);
    assert_eq!(lake.rows("SELECT count(*), count(DISTINCT n), sum(n) FROM t").await, ["200|200|19900"]);
    assert_eq!(lake.lake.maintain("t", now()).await.unwrap(), []);
}

#[tokio::test]
async fn load_ids_outlive_the_log_entries_that_recorded_them() {
    let lake = Fixture::new();
    for id in ["a", "b", "c"] {
        assert!(!load(&lake, id).await);
    }
    files_in(&lake.root).iter().for_each(|file| age(file, 29));
    assert_eq!(lake.lake.maintain("t", Maintenance::default()).await.unwrap(), compacted(3, Some(1)));
    (0..3).for_each(|version| age(&lake.entry("t", version), 31));
    assert_eq!(
        lake.lake.maintain("t", Maintenance::default()).await.unwrap(),
        [Chore::Expire { retain: Duration::from_secs(30 * 24 * 3600), versions: Some(2) }]
    );
    assert!(!lake.entry("t", 0).exists());
    assert_eq!(lake.lake.history("t").await.unwrap()[0].version, 2);
    assert_eq!(lines(lake.lake.read("t", Some(AsOf::Version(2))).await.unwrap()).await.len(), 3);
    assert!(load(&lake, "a").await);
    assert!(!load(&lake, "A").await);
}

#[tokio::test]
async fn only_what_a_dead_writer_left_is_deleted() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    let files = [
        ("part-dead-00000.parquet", 2, false),
        ("lakeql_stage_dead/part-00000.parquet", 2, false),
        ("_delta_log/.lakeql-unfinished-1", 2, false),
        ("part-live-00000.parquet", 0, true),
        ("p=1/part-slow-00000.parquet", 2, true),
        ("p=2/part-slow-00001.parquet", 0, true),
        ("notes.txt", 2, true),
        ("backup/part-old-00000.parquet", 2, true),
    ];
    age(&lake.data_files("t")[0], 2);
    for (name, days, _) in files {
        let file = lake.table("t").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "x").unwrap();
        age(&file, days);
    }
    lake.lake.maintain("t", now()).await.unwrap();
    for (name, _, stays) in files {
        assert_eq!(lake.table("t").join(name).exists(), stays, "{name}");
    }
    assert_eq!(lake.rows("SELECT * FROM t").await, ["1"]);
}
