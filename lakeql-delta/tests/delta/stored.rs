//! A lake that the release 81e5713 wrote, by `sh make.sh <its lakeql>` in `tests/stored`. It must never be made
//! again by a later release.

use std::fs;
use std::path::Path;

use lakeql_core::{AsOf, Chore, LoadStrategy, Maintenance};

use crate::fixture::{Fixture, files_in, lines};

const EVENT: &str = "SELECT 1 AS n, TIMESTAMPTZ '2024-06-01T00:30:00.000001+02:00' AS at";

fn copy() -> Fixture {
    let (lake, stored) = (Fixture::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/lake"));
    for file in files_in(&stored) {
        let copy = lake.root.join(file.strip_prefix(&stored).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    lake
}

#[tokio::test]
async fn a_stored_lake_opens_whole() {
    let lake = copy();
    assert_eq!(
        lake.rows("SELECT * FROM orders").await,
        [
            "1|nüt|0.10|1.5|true|2024-02-29|2024-02-29T12:00:00.000001|[a, NULL]|{n: 1}",
            "2|bolt|-7.25|1e300|false|9999-12-31|0001-01-01T00:00:00|[b]|{n: 2}",
            "3|washer|NULL|NULL|NULL|NULL|NULL|NULL|{n: 3}",
        ]
    );
    let first = lines(lake.lake.read("orders", Some(AsOf::Version(0))).await.unwrap()).await;
    assert_eq!(first[2], "3|NULL|NULL|NULL|NULL|NULL|NULL|NULL|{n: 3}");
    assert_eq!(lake.rows("SELECT * FROM events").await, ["1|2024-05-31T22:30:00.000001Z"]);
}

#[tokio::test]
async fn a_stored_lake_remembers_its_load_ids() {
    let lake = copy();
    let before = files_in(&lake.root);
    for (table, input, strategy, id) in [
        ("orders", include_str!("../stored/orders.sql"), LoadStrategy::Append, "first"),
        ("orders", "SELECT 3 AS id, 'washer' AS name", LoadStrategy::upsert(["id"]), "second"),
        ("events", EVENT, LoadStrategy::Append, "third"),
    ] {
        let load = async |sql: &str| lake.lake.write(table, lake.query(sql).await, strategy.clone()).load_id(id).await;
        assert!(load(input).await.unwrap().already_loaded, "{id}");
        let error = load(&input.replace(".000001", ".000002").replace("washer", "pin")).await.unwrap_err();
        assert!(error.message().contains(id), "{error}");
    }
    assert_eq!(files_in(&lake.root), before);
}

#[tokio::test]
async fn a_stored_lake_takes_writes() {
    let lake = copy();
    assert_eq!(lake.run("UPDATE orders SET price = 1 WHERE paid IS NOT TRUE").await, Some(2));
    assert_eq!(lake.rows("SELECT sum(price) FROM orders").await, ["2.10"]);

    // The stored partition value has no `Z`, and is the same partition as one that has.
    lake.run(&format!("INSERT INTO events {EVENT}")).await;
    assert_eq!(lake.action("events", 2, "add")["partitionValues"]["at"], "2024-05-31T22:30:00.000001Z");
    assert_eq!(lake.rows("SELECT n FROM events WHERE at = '2024-05-31T22:30:00.000001Z'").await, ["1", "1"]);
    let compaction = lake.lake.maintain("events", Maintenance::default().dry_run(true)).await.unwrap();
    assert_eq!(compaction, [Chore::Compact { files: Some(2), into: None }]);
    let rows = lake.query(&EVENT.replace("1 AS n", "2 AS n")).await;
    lake.lake.write("events", rows, LoadStrategy::OverwritePartitions).await.unwrap();
    assert_eq!(lake.rows("SELECT n FROM events").await, ["2"]);
}
