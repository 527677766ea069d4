//! What is particular to Iceberg and Delta: definitions, history, queries as input and commits in doubt.

use std::time::Duration;

use arrow::array::{Date32Array, Float64Array, Int64Array, StringArray};
use futures::future::try_join_all;
use lakeql_core::adapter::{Change, Commit, ExternalTable, Origin, Rows, Statement, Tickets, WhenMatched, Writes};
use lakeql_core::{
    AsOf, Chore, Column, ColumnType, Condition, DataSource, ErrorKind, Input, LoadStrategy, Maintenance, Outcome,
    Serializer, StorageOps, TableDefinition, TableManager,
};
use lakeql_storage::ParquetSerializer;

use crate::servers::{self, Scratch, array, assert_says, batch, lines, named};

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_full_load_keeps_an_iceberg_definition_and_its_snapshots() {
    let scratch = Scratch::new("iceberg_rest").await;
    let options = "COMMENT 'all' WITH (format = 'ORC', partitioning = ARRAY['name', 'bucket(id, 2)'], sorted_by = ARRAY['id DESC'])";
    for (table, key, lake) in
        [("plain", "", scratch.by_insert()), ("strict", "NOT NULL COMMENT 'key'", scratch.by_storage())]
    {
        scratch.run(&format!("CREATE TABLE {table} (id bigint {key}, extra date, name varchar) {options}")).await;
        scratch.run(&format!("INSERT INTO {table} VALUES (1, NULL, 'a'), (2, NULL, NULL)")).await;
        let show = format!("SHOW CREATE TABLE {table}");
        let (before, first) = (scratch.rows(&show).await, lake.history(table).await.unwrap().pop().unwrap());
        lake.write(table, named(&[(3, "c")]), LoadStrategy::FullLoad).await.unwrap();

        assert_eq!(scratch.rows(&show).await, before);
        assert_eq!(lines(lake.read(table, None).await.unwrap()).await, ["3|NULL|c"]);
        for as_of in [AsOf::Version(first.version), AsOf::Time(first.time)] {
            assert_eq!(lines(lake.read(table, Some(as_of)).await.unwrap()).await, ["1|NULL|a", "2|NULL|NULL"]);
        }
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn too_many_partitions_fill_a_new_table_and_leave_an_existing_one_unchanged() {
    let scratch = Scratch::new("iceberg_rest").await;
    let days = batch([("day", array(Date32Array::from_iter((0..120).map(Some).chain([None]))))]);
    let write = || scratch.by_insert().write("t", days.clone(), LoadStrategy::Append).partition_by("day:day");
    write().await.unwrap();
    let error = write().await.unwrap_err();
    assert_says(&error, ErrorKind::Unsupported, "iceberg.max-partitions-per-writer");
    assert_eq!(scratch.rows("SELECT count(*), count(DISTINCT day) FROM t").await, ["121|120"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_new_delta_table_takes_more_partitions_than_the_default_writers() {
    // Trino starts a writer for each 256 MB of this, and rounds their number down to a power of two.
    let memory = ("query_max_memory_per_node".into(), "2GB".into());
    let scratch = Scratch::with("delta", |config| config.session_properties.extend([memory])).await;
    let days = batch([("day", array(Date32Array::from_iter_values(0..450)))]);
    let write = scratch.by_insert().write("t", days, LoadStrategy::Append);
    write.partition_by("day:year/day:month/day:day").await.unwrap();
    assert_eq!(scratch.rows("SELECT count(DISTINCT day) FROM t").await, ["450"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn nan_is_a_key_like_any_other() {
    let scratch = Scratch::new("iceberg_rest").await;
    let rows = |name: &str| {
        batch([
            ("k", array(Float64Array::from(vec![f64::NAN, 0.0]))),
            ("name", array(StringArray::from(vec![name; 2]))),
        ])
    };
    for name in ["old", "new"] {
        scratch.by_insert().write("t", rows(name), LoadStrategy::upsert(["k"])).await.unwrap();
    }
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["0.0|new", "NaN|new"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_query_runs_inside_the_engine_and_its_values_arrive_exactly_or_not_at_all() {
    let scratch = Scratch::new("iceberg_rest").await;
    let columns = "id integer NOT NULL, price decimal(5,2), at timestamp(6), tags array(row(a real, b varchar))";
    scratch.run(&format!("CREATE TABLE t ({columns})")).await;
    let write = |sql: &str, load| scratch.by_insert().write("t", Input::query(sql), load);
    let exact = "SELECT BIGINT '1' ID, 1.500 price, TIMESTAMP '2024-01-01 09:00:00.000001000 +09:00' at, \
                 CAST(ARRAY[ROW('x', 0.5), NULL] AS array(row(b varchar(1), a double))) tags; -- the end";
    let receipt = write(exact, LoadStrategy::Append).await.unwrap();
    assert_eq!((receipt.rows, receipt.bytes), (1, 0));

    for (sql, kind, words) in [
        ("SELECT 2 id, 1.505 price", ErrorKind::Input, "column price: 1.505"),
        ("SELECT 3000000000 id", ErrorKind::Input, "column id: 3000000000"),
        ("SELECT 2 id, TIMESTAMP '2024-01-01 00:00:00.0000001' at", ErrorKind::Input, "column at"),
        ("SELECT 2 id, CAST(ARRAY[ROW(0.1)] AS array(row(a double))) tags", ErrorKind::Input, "column tags"),
        ("SELECT 2 id, true price", ErrorKind::Schema, "price"),
        ("SELECT CAST(NULL AS integer) id", ErrorKind::Constraint, "id"),
    ] {
        assert_says(&write(sql, LoadStrategy::Append).await.unwrap_err(), kind, words);
    }
    let by_merge = write("SELECT CAST(NULL AS integer) id", LoadStrategy::FullLoad).await.unwrap_err();
    assert_says(&by_merge, ErrorKind::Constraint, "id");
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|1.50|2024-01-01T00:00:00.000001|[{a: 0.5, b: x}, NULL]"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn an_ordered_query_is_numbered_in_its_order() {
    let scratch = Scratch::new("iceberg_rest").await;
    let query = Input::query("SELECT name FROM tpch.tiny.region ORDER BY name DESC");
    scratch.by_insert().write("t", query, LoadStrategy::Append).auto_increment("id").await.unwrap();
    assert_eq!(scratch.rows("SELECT id, name FROM t WHERE id IN (1, 5)").await, ["1|MIDDLE EAST", "5|AFRICA"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn maintenance_compacts_and_names_the_minimum_retention() {
    for (catalog, minimum) in
        [("iceberg_rest", "iceberg_rest.expire_snapshots_min_retention"), ("delta", "delta.vacuum_min_retention")]
    {
        let scratch = Scratch::new(catalog).await;
        for id in 0..3 {
            let row = batch([("id", array(Int64Array::from(vec![id])))]);
            scratch.by_insert().write("t", row, LoadStrategy::Append).await.unwrap();
        }
        let files = async || scratch.rows("SELECT count(*), count(DISTINCT \"$path\") FROM t").await;
        let at_once = Maintenance::default().retain(Duration::ZERO);
        let planned = scratch.by_insert().maintain("t", at_once.dry_run(true)).await.unwrap();
        assert!(planned.contains(&Chore::Expire { retain: Duration::ZERO, versions: None }), "{planned:?}");
        assert_eq!(files().await, ["3|3"]);
        assert_says(&scratch.by_insert().maintain("t", at_once).await.unwrap_err(), ErrorKind::Query, minimum);
        assert_eq!(files().await, ["3|1"]);

        let mut config = servers::config("");
        config.session_properties.insert(minimum.into(), "0s".into());
        let trino = lakeql_trino::Trino::new(config).unwrap();
        trino.maintain(&scratch.id("t"), at_once).await.unwrap();
        // Delta removes old files, and keeps its log.
        assert_eq!(trino.history(&scratch.id("t")).await.unwrap().len() == 1, catalog == "iceberg_rest");
    }
}

async fn commit(scratch: &Scratch, origin: Origin, change: Change) -> Commit {
    let table = scratch.trino.describe(&scratch.id("t")).await.unwrap().unwrap();
    let mut rows = Rows::new(origin, table.definition.columns.clone());
    rows.count = Some(1);
    Commit::new(table, rows, change)
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_commit_is_settled_however_far_it_got() {
    for catalog in ["iceberg_rest", "delta"] {
        let scratch = Scratch::new(catalog).await;
        let (trino, table) = (&scratch.trino, scratch.id("t"));
        scratch.run("CREATE TABLE t (id bigint)").await;
        let append = async |sql: &str| {
            let origin = Origin::Query { sql: sql.into(), columns: vec![Column::new("id", ColumnType::Int64)] };
            let commit = Statement::Commit(Box::new(commit(&scratch, origin, Change::Append).await));
            (trino.submit(&commit).await.unwrap().unwrap(), commit)
        };

        let (ticket, late) = append("SELECT BIGINT '1' id").await;
        assert_eq!(trino.settle(&table, &ticket.id).await.unwrap(), Some(false));
        assert_eq!(trino.start(&late, &ticket).await.unwrap_err().kind(), ErrorKind::Cancelled);

        let (ticket, endless) = append("SELECT count(*) id FROM tpch.sf100000.lineitem").await;
        let id = ticket.id.split('/').next().unwrap();
        let settle = async {
            let state = format!("SELECT state FROM system.runtime.queries WHERE query_id = '{id}'");
            scratch.wait_for(&state, &["RUNNING"]).await;
            trino.settle(&table, &ticket.id).await.unwrap()
        };
        let (ended, settled) = tokio::join!(trino.start(&endless, &ticket), settle);
        assert_eq!((ended.unwrap_err().kind(), settled), (ErrorKind::Cancelled, Some(false)));

        let (ticket, quick) = append("SELECT BIGINT '2' id").await;
        assert_eq!(trino.start(&quick, &ticket).await.unwrap().inserted, Some(1));
        assert_eq!(trino.settle(&table, &ticket.id).await.unwrap(), Some(true));
        assert_eq!(scratch.rows("SELECT * FROM t").await, ["2"]);

        // A client that leaves after its first poll: the statement commits, and never ends.
        let (ticket, _) = append("SELECT BIGINT '3' id").await;
        scratch.bare_client("etl").get_next::<trino_rust_client::Row>(&ticket.handle).await.unwrap();
        scratch.wait_for("SELECT * FROM t", &["2", "3"]).await;
        assert_eq!(trino.settle(&table, &ticket.id).await.unwrap(), Some(true));

        // Statements that Trino has forgotten: one that the history reaches back to, and an older one.
        let forgotten = format!("{}_zzzzz", id.rsplit_once('_').unwrap().0);
        assert_eq!(trino.settle(&table, &forgotten).await.unwrap(), Some(false));
        assert_eq!(trino.settle(&table, "20200101_000000_00000_zzzzz").await.unwrap(), None);
        assert_eq!(trino.settle(&scratch.id("missing"), &forgotten).await.unwrap(), Some(false));
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_commit_fails_if_its_staged_files_are_gone() {
    let scratch = Scratch::new("iceberg_rest").await;
    let (staging, storage) = (Scratch::new("hive").await, servers::storage());
    scratch.run("CREATE TABLE t WITH (partitioning = ARRAY['name']) AS SELECT BIGINT '1' id, VARCHAR 'a' name").await;
    let (trino, id) = (&scratch.trino, staging.id("gone"));
    let columns = [Column::new("id", ColumnType::Int64), Column::new("name", ColumnType::Text)];
    let folder = trino.folder(&id).unwrap();
    let definition = TableDefinition::new(trino.staging_names(&columns));
    let (location, format) = (storage.url(&folder), ParquetSerializer::default().format());
    let external = ExternalTable { id: id.clone(), definition, folder, location, format, direct: false };
    trino.create(&external).await.unwrap();
    assert_eq!(trino.create(&external).await.unwrap_err().condition(), Some(Condition::AlreadyExists));

    let merge = |matched, insert| Change::Merge { keys: vec!["id".into()], matched, insert };
    for change in [
        Change::Append,
        Change::Replace { definition: None },
        Change::OverwritePartitions,
        merge(WhenMatched::Update { version: None }, false),
        merge(WhenMatched::Keep, true),
        merge(WhenMatched::Delete, false),
    ] {
        let commit = commit(&scratch, Origin::External(id.clone()), change).await;
        let error = trino.commit(&commit).await.unwrap_err();
        assert_says(&error, ErrorKind::Storage, "0 of the 1 staged rows");
    }
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn what_the_engine_cannot_store_is_refused_with_the_cause() {
    let (iceberg, delta) = (Scratch::new("iceberg_hms").await, Scratch::new("delta").await);
    let write = |scratch: &Scratch, sql: &str| scratch.by_insert().write("t", Input::query(sql), LoadStrategy::Append);
    let field = write(&iceberg, r#"SELECT CAST(ROW(1) AS row("a-b" integer)) r"#).await;
    assert_says(&field.unwrap_err(), ErrorKind::Unsupported, "struct's field");
    let moment =
        write(&iceberg, "SELECT TIMESTAMP '1969-12-31 23:59:59.5 UTC' at").table_property("format", "ORC").await;
    assert_says(&moment.unwrap_err(), ErrorKind::Input, "1969");
    for (value, cause) in [("", "NULL"), ("é", "ASCII")] {
        let partition = write(&delta, &format!("SELECT 1 id, '{value}' p")).partition_by("p").await;
        assert_says(&partition.unwrap_err(), ErrorKind::Input, cause);
    }
    assert!(iceberg.names().await.is_empty() && delta.names().await.is_empty());
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn an_overwrite_replaces_the_null_partition_like_any_other() {
    for catalog in ["iceberg_rest", "delta"] {
        let scratch = Scratch::new(catalog).await;
        let old = "SELECT CAST(id AS bigint) id, CAST(name AS varchar) name FROM (VALUES (1, 'a'), (2, NULL), (3, 'c')) t(id, name)";
        scratch
            .run(&format!(
                "CREATE TABLE t WITH ({} = ARRAY['name']) AS {old}",
                if catalog == "delta" { "partitioned_by" } else { "partitioning" }
            ))
            .await;
        let new = batch([
            ("id", array(Int64Array::from(vec![4, 5, 6]))),
            ("name", array(StringArray::from(vec![None, None, Some("a")]))),
        ]);
        let write = scratch.by_storage().write("t", new, LoadStrategy::OverwritePartitions);
        let receipt = write.await.unwrap();
        assert_eq!((receipt.inserted, receipt.deleted), (Some(3), Some(2)));
        assert_eq!(scratch.rows("SELECT * FROM t").await, ["3|c", "4|NULL", "5|NULL", "6|a"]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn writers_that_race_for_a_schema_a_table_and_its_rows_all_get_through() {
    for catalog in ["iceberg_rest", "iceberg_jdbc", "iceberg_hms", "iceberg_glue", "delta_hms"] {
        let scratch = Scratch::new(catalog).await;
        scratch.run(&format!("DROP SCHEMA {}", scratch.schema)).await;
        let write = |id, load| scratch.by_insert().write("t", named(&[(id, "a")]), load).into_future();
        try_join_all([1, 2, 3].map(|id| write(id, LoadStrategy::Append))).await.unwrap();
        assert_eq!(scratch.rows("SELECT id FROM t").await, ["1", "2", "3"], "{catalog}");
        let loads = [LoadStrategy::upsert(["id"]), LoadStrategy::upsert(["id"]), LoadStrategy::FullLoad];
        try_join_all(loads.map(|load| write(1, load))).await.unwrap();
        assert_eq!(scratch.rows("SELECT id FROM t").await, ["1"], "{catalog}");
    }
}

/// A table `t` as another engine creates it: with no snapshot, and properties of its own.
async fn with_a_foreign_table(format_version: u8) -> Scratch {
    let (scratch, storage) = (Scratch::new("iceberg_rest").await, servers::storage());
    let folder = scratch.trino.folder(&scratch.id("t")).unwrap();
    let location = storage.url(&folder);
    scratch.run(&format!("CREATE TABLE t (id bigint) WITH (location = '{location}')")).await;
    let metadata = serde_json::json!({
        "format-version": format_version, "table-uuid": "00000000-0000-4000-8000-000000000000", "location": location,
        "last-sequence-number": 0, "last-updated-ms": 1, "last-column-id": 1, "last-partition-id": 999,
        "current-schema-id": 0, "default-spec-id": 0, "default-sort-order-id": 0,
        "schemas": [{ "type": "struct", "schema-id": 0, "fields": [{ "id": 1, "name": "id", "required": false, "type": "long" }] }],
        "partition-specs": [{ "spec-id": 0, "fields": [] }], "sort-orders": [{ "order-id": 0, "fields": [] }],
        "properties": { "write.parquet.compression-codec": "snappy" },
    });
    let files = storage.list(&folder).await.unwrap();
    let file = files.iter().find(|file| file.key.name().ends_with(".metadata.json")).unwrap();
    let mut upload = storage.upload(&file.key).await.unwrap();
    upload.write(metadata.to_string().into()).await.unwrap();
    upload.finish().await.unwrap();
    scratch
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_table_of_the_first_format_takes_a_full_load_after_the_upgrade_that_its_refusal_names() {
    let scratch = with_a_foreign_table(1).await;
    let load = || scratch.by_insert().write("t", Input::query("SELECT 1 id"), LoadStrategy::FullLoad);
    assert_says(&load().await.unwrap_err(), ErrorKind::Unsupported, "SET PROPERTIES format_version = 2");
    scratch.run("ALTER TABLE t SET PROPERTIES format_version = 2").await;
    load().await.unwrap();
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_full_load_keeps_the_codec_and_the_line_of_snapshots_of_another_engines_table() {
    let scratch = with_a_foreign_table(2).await;

    let load = async |table, id: i64| {
        let rows = batch([("id", array(Int64Array::from(vec![id])))]);
        scratch.by_insert().write(table, rows, LoadStrategy::FullLoad).await.unwrap()
    };
    load("t", 1).await;
    let receipt = load("t", 2).await;
    assert_eq!((receipt.inserted, receipt.deleted), (Some(1), Some(1)));
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["2"]);
    let codec = r#"SELECT value FROM "t$properties" WHERE key LIKE '%codec'"#;
    assert_eq!(scratch.rows(codec).await, ["snappy"]);
    assert_eq!(scratch.rows(r#"SELECT bool_and(is_current_ancestor) FROM "t$history""#).await, ["true"]);

    // A table of Trino's own takes the faster statement, which does not count the old rows.
    load("own", 1).await;
    assert_eq!(load("own", 2).await.deleted, None);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_statement_that_is_plainly_rejected_leaves_no_doubt() {
    for (catalog, statement) in [
        ("delta", "CREATE TABLE u (id uuid)"),
        ("delta", "CREATE TABLE u AS SELECT uuid() id"),
        ("iceberg_rest", "ALTER TABLE t ALTER COLUMN id SET DATA TYPE date"),
        ("iceberg_rest", "CREATE TABLE u (pair row(a date, a date))"),
        ("iceberg_rest", "CALL system.rollback_to_snapshot(current_schema, 't', 1)"),
        ("iceberg_hms", r#"CREATE TABLE "a-b" (id bigint)"#),
        ("iceberg_glue", "CREATE VIEW no_schema.v AS SELECT 1 id"),
        ("postgres", r"INSERT INTO t VALUES (1, U&'\0000')"),
    ] {
        let scratch = Scratch::new(catalog).await;
        scratch.run("CREATE TABLE t (id bigint, name varchar)").await;
        let error = scratch.trino.run_sql(statement).await.unwrap_err();
        assert!(error.outcome() == Outcome::Unchanged && !error.is_retryable(), "{statement}: {error:?}");
    }
    let scratch = Scratch::new("postgres").await;
    scratch.run("CREATE TABLE t (id integer NOT NULL, name varchar)").await;
    for query in ["SELECT CAST(NULL AS integer) id", "SELECT 3000000000 id", r"SELECT 1 id, U&'\0000' name"] {
        let error = scratch.by_insert().write("t", Input::query(query), LoadStrategy::Append).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Unchanged, "{query}: {error}");
    }
    assert!(scratch.rows("SELECT * FROM t").await.is_empty());
}
