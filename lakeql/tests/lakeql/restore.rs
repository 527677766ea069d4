//! Undoing loads, and the history that shows them.

use lakeql::LoadStrategy::{self, Append, FullLoad};
use lakeql::{AsOf, Condition, ErrorKind, Files, Lake, Records, Restored, SchemaMode, Write};
use serde_json::json;

use crate::tables::Tables;

fn write(lake: &Lake, ids: &[i64], load: LoadStrategy) -> Write {
    lake.write("t", Records::from_json(&Vec::from_iter(ids.iter().map(|id| json!({ "id": id })))).unwrap(), load)
}

async fn undoes_loads_and_restores(tables: Tables) {
    let lake = &tables.lake;
    let load = async |id: &str, ids: &[i64]| write(lake, ids, Append).load_id(id).await.map(|it| !it.already_loaded);
    load("day 1: é", &[1]).await.unwrap();
    load("b", &[2, 3]).await.unwrap();
    let history = lake.history("t").await.unwrap();
    let shown = history.iter().map(|it| (it.load_id.as_ref().unwrap().as_str(), it.added, it.rows, it.is_current));
    assert_eq!(Vec::from_iter(shown), [("day 1: é", Some(1), Some(1), false), ("b", Some(2), Some(3), true)]);

    let (first, second) = (history[0].version, history[1].version);
    let undone = lake.restore("t", AsOf::Time(history[0].time)).await.unwrap();
    assert_eq!((undone, tables.ids().await), (Restored { version: first, previous: second }, vec![1]));
    let now = lake.restore("t", AsOf::Time(chrono::Utc::now() + chrono::Days::new(1))).await.unwrap();
    assert_eq!(now.version, now.previous, "the time of a restore counts");
    assert!(!load("day 1: é", &[1]).await.unwrap() && load("b", &[4]).await.unwrap() && load("c", &[5]).await.unwrap());

    // The first "b" is back, with its own input, and "c" is undone.
    let redone = lake.restore("t", AsOf::Version(undone.previous)).await.unwrap();
    assert!(!load("b", &[2, 3]).await.unwrap());
    assert_eq!(load("b", &[4]).await.unwrap_err().condition(), Some(Condition::LoadIdTaken));
    assert!(load("c", &[6]).await.unwrap());
    assert_eq!(tables.ids().await, [1, 2, 3, 6]);
    lake.restore("t", AsOf::Version(redone.previous)).await.unwrap();
    assert!(!load("b", &[4]).await.unwrap() && !load("c", &[5]).await.unwrap());
    assert_eq!(tables.ids().await, [1, 4, 5]);

    let history = lake.history("t").await.unwrap();
    assert_eq!(Vec::from_iter(history.iter().filter(|it| it.is_current).map(|it| it.rows)), [Some(3)]);
    let ids = Vec::from_iter(history.iter().filter_map(|it| Some(it.load_id.as_ref()?.as_str())));
    assert_eq!(ids, ["day 1: é", "b", "b", "c", "c"]);
    assert!(lake.restore("t", AsOf::Version(99)).await.unwrap_err().message().contains("99"));
}

#[tokio::test]
async fn the_embedded_lake_undoes_loads_and_restores() {
    undoes_loads_and_restores(Tables::embedded().await).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn iceberg_undoes_loads_and_restores_by_its_catalog() {
    undoes_loads_and_restores(Tables::iceberg().await).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn iceberg_undoes_loads_and_restores_through_trino() {
    undoes_loads_and_restores(Tables::trino("iceberg_rest").await).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_full_load_by_trino_undoes_no_load_and_revives_none() {
    let Tables { lake, .. } = &Tables::trino("iceberg_rest").await;
    let is_new = async |id: &str| !write(lake, &[2], Append).load_id(id).await.unwrap().already_loaded;
    write(lake, &[1], Append).await.unwrap();
    let first = AsOf::Version(lake.history("t").await.unwrap()[0].version);
    assert!(is_new("a").await);
    // It begins a new line of snapshots, which says as little of the old one as an expired history does.
    write(lake, &[3], FullLoad).await.unwrap();
    let full = lake.restore("t", first).await.unwrap().previous;
    lake.restore("t", AsOf::Version(full)).await.unwrap();
    assert!(!is_new("a").await);
    lake.restore("t", first).await.unwrap();
    write(lake, &[4], FullLoad).await.unwrap();
    assert!(is_new("a").await);
}

async fn loads_the_files_that_were_undone(tables: Tables) {
    let folder = tempfile::tempdir().unwrap();
    let save = |id: i64| std::fs::write(folder.path().join(format!("{id}.csv")), format!("id\n{id}\n")).unwrap();
    let load = async || tables.lake.write("t", Files::new([folder.path()]).new_files(true), Append).await.unwrap().rows;
    for id in [1, 2] {
        save(id);
        load().await;
    }
    let first = AsOf::Version(tables.lake.history("t").await.unwrap()[0].version);
    let second = AsOf::Version(tables.lake.restore("t", first).await.unwrap().previous);
    save(3);
    assert_eq!(load().await, 2);
    tables.lake.restore("t", second).await.unwrap();
    assert_eq!((load().await, tables.ids().await), (1, vec![1, 2, 3]));
}

#[tokio::test]
async fn the_embedded_lake_loads_the_files_that_were_undone() {
    loads_the_files_that_were_undone(Tables::embedded().await).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn iceberg_loads_the_files_that_were_undone() {
    let both = [Tables::iceberg().await, Tables::trino("iceberg_rest").await];
    futures::future::join_all(both.map(loads_the_files_that_were_undone)).await;
}

fn named(lake: &Lake, load: LoadStrategy, mode: SchemaMode) -> Write {
    lake.write("t", Records::from_json(&[json!({ "name": "x" })]).unwrap(), load).schema(mode)
}

#[tokio::test]
async fn the_embedded_lake_brings_back_columns_and_partitions() {
    let tables = Tables::embedded().await;
    let rows = Records::from_json(&[json!({ "id": 1, "p": "a+b é%" }), json!({ "id": 2, "p": null })]).unwrap();
    tables.lake.write("t", rows, Append).partition_by("p").await.unwrap();
    let before = (tables.lake.describe("t").await.unwrap(), tables.columns("t").await);
    named(&tables.lake, FullLoad, SchemaMode::Replace).partition_by("@load_time").await.unwrap();
    tables.lake.restore("t", AsOf::Version(0)).await.unwrap();
    assert_eq!((tables.lake.describe("t").await.unwrap(), tables.columns("t").await), before);
    let history = tables.lake.history("t").await.unwrap();
    let counts = Vec::from_iter(history.iter().map(|it| [it.added, it.removed, it.rows].map(Option::unwrap)));
    assert_eq!(counts, [[2, 0, 2], [1, 2, 1], [2, 1, 2]]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn iceberg_refuses_a_version_whose_columns_or_files_are_gone() {
    let tables = Tables::trino("iceberg").await;
    let lake = &tables.lake;
    write(lake, &[1], Append).await.unwrap();
    let first = AsOf::Version(lake.history("t").await.unwrap()[0].version);
    named(lake, FullLoad, SchemaMode::Evolve).await.unwrap();
    let files = lake.query("SELECT \"$path\" FROM t").await.unwrap().into_rows::<(String,)>().await.unwrap();
    let second = AsOf::Version(lake.restore("t", first).await.unwrap().previous);
    assert_eq!(tables.ids().await, [1]);
    std::fs::remove_file(files[0].0.trim_start_matches("file://")).unwrap();
    assert!(lake.restore("t", second).await.unwrap_err().message().contains("files may be gone"));

    // The column has its name again, but not its values.
    named(lake, FullLoad, SchemaMode::Replace).await.unwrap();
    write(lake, &[2], FullLoad).schema(SchemaMode::Replace).await.unwrap();
    assert!(lake.restore("t", first).await.unwrap_err().message().contains("column id of version"));
    assert_eq!(tables.ids().await, [2]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn delta_on_trino_shows_its_load_ids_and_refuses_a_restore() {
    let Tables { lake, .. } = &Tables::trino("delta").await;
    write(lake, &[1], Append).load_id("a").await.unwrap();
    let history = lake.history("t").await.unwrap();
    assert_eq!((history[0].load_id.as_ref().unwrap().as_str(), history[0].is_current), ("a", true));
    for table in ["t", "hive.any.t"] {
        assert_eq!(lake.restore(table, AsOf::Version(0)).await.unwrap_err().kind(), ErrorKind::Unsupported);
    }
}
