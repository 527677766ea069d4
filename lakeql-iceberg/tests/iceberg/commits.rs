//! What one commit does, as Trino then sees it.

use lakeql_core::LoadStrategy::{Append, FullLoad, OverwritePartitions};
use lakeql_core::{Error, ErrorKind, Guarantee, LoadStrategy, Outcome, SchemaMode};

use crate::servers::{Scratch, catalog, ids};
use crate::tapped::Tapped;

/// The names of the files in one of the table's folders.
async fn stored(scratch: &Scratch, folder: &str) -> Vec<String> {
    let table = scratch.table().await.unwrap();
    let (storage, key) = catalog().storage(&table, &format!("{}/{folder}", table.metadata.location())).unwrap();
    storage.list(&key).await.unwrap().into_iter().map(|object| object.key.name().into()).collect()
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_year_of_days_is_one_commit_and_a_filter_reads_only_its_files() {
    let scratch = Scratch::new().await;
    scratch.run("CREATE TABLE t (id bigint, born date) WITH (partitioning = ARRAY['day(born)'])").await;
    let year = "SELECT n id, DATE '2026-01-01' + n / 10 * INTERVAL '1' DAY born FROM UNNEST(sequence(0, 3649)) u(n)";
    assert_eq!(scratch.load(year, Append, |write| write).await.files, 365);
    assert_eq!(scratch.rows("SELECT count(*), sum(record_count) FROM \"t$partitions\"").await, ["365|3650"]);

    // With every other file gone, a query that opened one would fail.
    let needed = scratch.rows("SELECT DISTINCT \"$path\" FROM t WHERE id IN (15, 3000)").await;
    let table = scratch.table().await.unwrap();
    let (storage, folder) = catalog().storage(&table, &format!("{}/data", table.metadata.location())).unwrap();
    let others = storage.list(&folder).await.unwrap().into_iter().map(|object| object.key);
    let others = Vec::from_iter(others.filter(|key| !needed.contains(&storage.url(key))));
    assert_eq!(others.len(), 363);
    storage.delete(&others).await.unwrap();
    assert_eq!(scratch.rows("SELECT sum(id) FROM t WHERE born = DATE '2026-01-02'").await, ["145"]);
    assert_eq!(scratch.rows("SELECT born FROM t WHERE id = 3000").await, ["2026-10-28"]);
    let all = async { scratch.lake.query("SELECT sum(id) FROM t").await?.into_batch().await };
    assert!(all.await.is_err());
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn manifests_are_merged_and_older_deletes_still_apply_to_older_rows_only() {
    let scratch = Scratch::new().await;
    scratch.lake.write("t", ids(0..3), Append).await.unwrap();
    scratch.run("DELETE FROM t WHERE id = 1").await;
    for id in 3..70 {
        scratch.lake.write("t", ids([id]), Append).load_id(format!("row {id}")).await.unwrap();
    }
    assert_eq!(scratch.rows("SELECT count(*), sum(id) FROM t").await, ["69|2414"]);
    assert_eq!(scratch.rows("SELECT count(*) < 16 FROM \"t$manifests\"").await, ["true"]);
    assert_eq!(
        scratch.rows("SELECT count(*) FROM \"t$files\" WHERE content = 0 AND lower_bounds[1] IS NOT NULL").await,
        ["68"]
    );
    assert_eq!(scratch.names().await, ["t"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn expiry_deletes_the_files_that_a_full_load_replaced() {
    let scratch = Scratch::new().await;
    scratch.load("SELECT 1 id", Append, |write| write).await;
    assert_eq!(scratch.load("SELECT 2 id", FullLoad, |write| write).await.deleted, Some(1));
    // Iceberg deletes a file when the snapshot that removed it expires.
    scratch.load("SELECT 3 id", Append, |write| write).await;
    scratch.expire().await;
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["2", "3"]);
    assert_eq!(stored(&scratch, "data").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn new_columns_and_their_rows_are_one_commit() {
    let scratch = Scratch::new().await;
    scratch.load("SELECT 1 id, 'a' name", Append, |write| write.partition_by("id")).await;
    let versions = async || scratch.table().await.unwrap().metadata.metadata_log().len();
    let before = versions().await;
    scratch.load("SELECT 2 id, ARRAY[1.5] more", Append, |write| write.schema(SchemaMode::Evolve)).await;
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a|NULL", "2|NULL|[1.5]"]);
    // Back to the first schema, and then on to one with another type and partitioning.
    scratch.load("SELECT 3 id, 'c' name", FullLoad, |write| write.schema(SchemaMode::Replace)).await;
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["3|c"]);
    scratch
        .load("SELECT true name, 4 id", FullLoad, |write| write.schema(SchemaMode::Replace).partition_by("name"))
        .await;
    assert_eq!(versions().await, before + 3);
    scratch.write("SELECT false name, 4 id", LoadStrategy::upsert(["id"])).await.await.unwrap();
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["false|4"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_conflict_is_retried_with_the_same_files() {
    let scratch = Scratch::new().await;
    scratch.lake.write("t", ids([1]), Append).await.unwrap();
    let rival = scratch.lake.write("t", ids([2]), Append);
    scratch.through(Tapped::new(async { rival.await.map(drop) })).write("t", ids([3]), Append).await.unwrap();
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1", "2", "3"]);
    let (data, metadata) = (stored(&scratch, "data").await, stored(&scratch, "metadata").await);
    assert!(data.len() == 3 && data.iter().all(|name| name[32..].starts_with("-0")), "{data:?}");
    assert_eq!(metadata.iter().filter(|name| name.ends_with(".avro")).count(), 6, "{metadata:?}");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn values_never_land_in_a_column_that_a_rival_gave_the_same_field_id() {
    let scratch = Scratch::new().await;
    scratch.load("SELECT 1 id", Append, |write| write).await;
    let rival = scratch.write("SELECT 2 id, 'theirs' a", Append).await.schema(SchemaMode::Evolve);
    let rows = scratch.batch("SELECT 3 id, 'ours' b, MAP(ARRAY[1], ARRAY[CAST(ROW(2) AS ROW(x int))]) c").await;
    let lake = scratch.through(Tapped::new(async { rival.await.map(drop) }));
    lake.write("t", rows, Append).schema(SchemaMode::Evolve).await.unwrap();
    let expected = ["1|NULL|NULL|NULL", "2|theirs|NULL|NULL", "3|NULL|ours|2"];
    assert_eq!(scratch.rows("SELECT id, a, b, c[1].x FROM t").await, expected);
    assert_eq!(stored(&scratch, "data").await.len(), 3);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_commit_whose_request_was_lost_is_sent_again() {
    let scratch = Scratch::new().await;
    let lost = Tapped::new(async { Err(Error::network("no reply").with_outcome(Outcome::Unknown)) });
    scratch.through(lost).write("t", ids([1]), Append).await.unwrap();
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_commit_that_clashes_with_itself_keeps_its_files() {
    let (scratch, mut catalog) = (Scratch::new().await, Tapped::new(async { Ok(()) }));
    scratch.lake.write("t", ids([1]), Append).await.unwrap();
    catalog.repeats = true;
    let lake = scratch.through(catalog);
    lake.write("t", ids([2]), Append).await.unwrap();
    assert!(!lake.write("t", ids([3]), Append).load_id("three").await.unwrap().already_loaded);
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1", "2", "3"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_rewrite_that_clashes_with_itself_keeps_its_files() {
    let (scratch, mut catalog) = (Scratch::new().await, Tapped::new(async { Ok(()) }));
    scratch.lake.write("t", ids([1]), Append).await.unwrap();
    catalog.repeats = true;
    let (lake, rows) = (scratch.through(catalog), scratch.batch("SELECT 'a' id").await);
    lake.write("t", rows, Append).schema(SchemaMode::Evolve).allow_rewrite(true).await.unwrap();
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1", "a"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_rewrite_gives_way_to_a_rival_and_leaves_no_files() {
    let scratch = Scratch::new().await;
    scratch.lake.write("t", ids([1]), Append).await.unwrap();
    let (rival, rows) = (scratch.lake.write("t", ids([2]), Append), scratch.batch("SELECT 'a' id").await);
    let lake = scratch.through(Tapped::new(async { rival.await.map(drop) }));
    let error = lake.write("t", rows, Append).schema(SchemaMode::Evolve).allow_rewrite(true).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Conflict, Outcome::Unchanged), "{error}");
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1", "2"]);
    assert_eq!(stored(&scratch, "data").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_catalog_that_cannot_stage_a_table_gives_the_weaker_guarantee() {
    let (scratch, mut catalog) = (Scratch::new().await, Tapped::new(async { Ok(()) }));
    catalog.stages = false;
    let receipt = scratch.through(catalog).write("t", ids([1]), FullLoad).await.unwrap();
    assert_eq!((receipt.guarantee, scratch.rows("SELECT * FROM t").await), (Guarantee::Incremental, vec!["1".into()]));
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_new_table_does_not_move_in_with_one_that_had_its_name() {
    let scratch = Scratch::unmade("iceberg_rest");
    scratch.load("SELECT 1 id", Append, |write| write.load_id("night")).await;
    let first = scratch.table().await.unwrap().metadata;
    scratch.run("ALTER TABLE t RENAME TO backup").await;
    scratch.load("SELECT 2 id", Append, |write| write.load_id("night")).await;
    assert_ne!(scratch.table().await.unwrap().metadata.location(), first.location());
    assert_eq!(scratch.rows("SELECT * FROM t, backup").await, ["2|1"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn the_catalog_of_another_trino_catalog_is_refused_before_any_commit() {
    let wrong = Scratch::unmade("iceberg_hms");
    let refuses = async |load| {
        let error = wrong.write("SELECT 9 id, 9 p", load).await.partition_by("p").await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Config, Outcome::Unchanged), "{error}");
        assert!(error.message().contains("is not the Iceberg catalog behind iceberg_hms"), "{error}");
    };
    refuses(Append).await;
    let twin = format!("iceberg_rest.{}", wrong.schema.name);
    wrong.run(&format!("CREATE SCHEMA {twin}")).await;
    refuses(Append).await;
    assert_eq!(wrong.names().await, [""; 0]);

    // Both have a table of the name.
    for table in ["t".into(), format!("{twin}.t")] {
        wrong.run(&format!("CREATE TABLE {table} WITH (partitioning = ARRAY['p']) AS SELECT 1 id, 9 p")).await;
    }
    for load in [FullLoad, OverwritePartitions, LoadStrategy::upsert(["id"])] {
        refuses(load).await;
    }
    assert_eq!(wrong.rows(&format!("SELECT a.id, b.id FROM t a, {twin}.t b")).await, ["1|1"]);
    assert_eq!((wrong.names().await, stored(&wrong, "data").await.len()), (vec!["t".into()], 1));
    let error = Scratch::unmade("hive").lake.write("t", ids([1]), Append).await.unwrap_err();
    assert!(error.message().contains("hive is a Hive catalog"), "{error}");
}
