//! What is particular to Hive: the view, partition folders, grants and rename swaps.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray, TimestampMicrosecondArray};
use lakeql_core::adapter::Renames;
use lakeql_core::{
    DataSource, ErrorKind, Guarantee, Input, InsertInto, Lake, LoadStrategy, Publish, SchemaMode, TableKind,
};
use lakeql_trino::Trino;

use crate::scripted::{Scripted, done, failure, id};
use crate::servers::{Scratch, array, assert_says, batch, config, named, rows};

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_filter_on_the_view_reads_only_its_partition_and_finds_awkward_values() {
    let scratch = Scratch::new("hive").await;
    let values = ["a/b", "a b", "a+b", "5%", "x=y", "why?", "é", ".."];
    let names: StringArray = values.into_iter().map(Some).chain([None]).collect();
    let months = TimestampMicrosecondArray::from_iter_values((0..9).map(|month| month * 31 * 86_400_000_000 + 1));
    let rows = batch([("name", array(names)), ("at", array(months.with_timezone("UTC")))]);
    scratch.by_storage().write("t", rows, LoadStrategy::Append).partition_by("name/at:month").await.unwrap();

    let searches = values.map(|value| format!("SELECT at_month FROM t WHERE name = '{value}'")).join(" UNION ALL ");
    let found = scratch.rows(&format!("{searches} UNION ALL SELECT at_month FROM t WHERE name IS NULL")).await;
    assert_eq!(found, ["1", "2", "3", "4", "5", "6", "7", "8", "9"]);

    let plan = scratch.rows("EXPLAIN ANALYZE SELECT max(at) FROM t WHERE at_month = 3").await.concat();
    let scan = &plan[plan.find("table = hive").unwrap()..];
    assert!(scan.contains("Input: 1 row") && scan.contains(":: [[a+b]]"), "{plan}");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn the_view_keeps_its_comments_through_a_full_load_and_a_new_column() {
    let scratch = Scratch::new("hive").await;
    let lake = scratch.by_storage();
    lake.write("t", named(&[(1, "a")]), LoadStrategy::FullLoad).await.unwrap();
    scratch.run("COMMENT ON VIEW t IS 'it''s ours'").await;
    scratch.run("COMMENT ON COLUMN t.name IS 'é'").await;
    lake.write("t", named(&[(2, "b")]), LoadStrategy::FullLoad).await.unwrap();
    let more =
        batch([("id", array(Int64Array::from(vec![3]))), ("at", array(TimestampMicrosecondArray::from(vec![1])))]);
    lake.write("t", more, LoadStrategy::Append).schema(SchemaMode::Evolve).await.unwrap();

    assert_eq!(scratch.rows("SELECT * FROM t").await, ["2|b|NULL", "3|NULL|1970-01-01T00:00:00.000001"]);
    let view = lake.describe("t").await.unwrap().unwrap().definition;
    assert_eq!((view.comment.as_deref(), view.columns[1].comment.as_deref()), (Some("it's ours"), Some("é")));
    let insert = scratch.by_insert().write("t", named(&[(4, "d")]), LoadStrategy::Append).await.unwrap_err();
    assert_says(&insert, ErrorKind::Unsupported, "storage");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_plain_table_stays_one_until_it_is_converted() {
    let scratch = Scratch::new("hive").await;
    for (id, publish, kind, guarantee) in [
        (1, Some(Publish::Table), TableKind::Table, None),
        (2, None, TableKind::Table, Some(Guarantee::BriefGap)),
        (3, Some(Publish::View), TableKind::View, Some(Guarantee::BriefGap)),
        (4, None, TableKind::View, Some(Guarantee::Atomic)),
        (5, Some(Publish::Table), TableKind::Table, Some(Guarantee::BriefGap)),
    ] {
        let lake = scratch.by_storage_with(|strategy| publish.into_iter().fold(strategy, |to, how| to.publish(how)));
        let receipt = lake.write("t", named(&[(id, "a")]), LoadStrategy::FullLoad).await.unwrap();
        assert!(guarantee.is_none_or(|guarantee| guarantee == receipt.guarantee), "{id}: {receipt:?}");
        assert_eq!(lake.describe("t").await.unwrap().unwrap().kind, kind);
        assert_eq!(scratch.rows("SELECT id FROM t").await, [id.to_string()]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_refused_rename_leaves_the_table_and_no_staging() {
    let scratch = Scratch::new("hive_no_rename").await;
    scratch.by_insert().write("t", named(&[(1, "a")]), LoadStrategy::Append).await.unwrap();
    let error = scratch.by_insert().write("t", named(&[(2, "b")]), LoadStrategy::FullLoad).await.unwrap_err();
    assert_says(&error, ErrorKind::Auth, "renam");
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a"]);
    assert_eq!(scratch.names().await, ["t"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_swapped_table_keeps_its_format_buckets_and_comments() {
    let scratch = Scratch::new("hive").await;
    let properties = "format = 'PARQUET', partitioned_by = ARRAY['name'], bucketed_by = ARRAY['id'], bucket_count = 2";
    scratch
        .run(&format!("CREATE TABLE t (id bigint COMMENT 'key', name varchar(3)) COMMENT 'all' WITH ({properties})"))
        .await;
    let before = scratch.rows("SHOW CREATE TABLE t").await;
    scratch.by_insert().write("t", named(&[(1, "a/b"), (2, "c")]), LoadStrategy::FullLoad).await.unwrap();
    assert_eq!(scratch.rows("SHOW CREATE TABLE t").await, before);
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a/b", "2|c"]);

    let lost = scratch.by_insert().write("t", Input::query(r"SELECT 3 id, '\N' name"), LoadStrategy::Append).await;
    assert_says(&lost.unwrap_err(), ErrorKind::Input, "would read back as NULL");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_reader_keeps_access_through_a_full_load() {
    // The file metastore gives the admin role to the user `admin`.
    let scratch = Scratch::with("hive_grants", |config| config.run_as = Some("admin".into())).await;
    let mut reader = config(&format!("hive_grants/{}", scratch.schema.name));
    reader.run_as = Some("reader".into());
    let reader = Trino::new(reader).unwrap();
    let plain = scratch.by_storage_with(|strategy| strategy.publish(Publish::Table));
    for (table, lake) in [("as_view", scratch.by_storage()), ("as_table", plain), ("managed", scratch.by_insert())] {
        let query = format!("SELECT * FROM {table}");
        lake.write(table, named(&[(1, "a")]), LoadStrategy::FullLoad).await.unwrap();
        assert_eq!(reader.query(&query).await.unwrap_err().kind(), ErrorKind::Auth);
        scratch.run(&format!("GRANT SELECT ON {table} TO reader")).await;
        lake.write(table, named(&[(2, "b")]), LoadStrategy::FullLoad).await.unwrap();
        assert_eq!(rows(&reader, &query).await, ["2|b"]);
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_swap_is_refused_where_the_grants_cannot_be_seen() {
    let scratch = Scratch::new("hive_grants").await;
    scratch.by_insert().write("t", named(&[(1, "a")]), LoadStrategy::Append).await.unwrap();
    let error = scratch.by_insert().write("t", named(&[(2, "b")]), LoadStrategy::FullLoad).await.unwrap_err();
    assert_says(&error, ErrorKind::Auth, "admin role");
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_value_that_the_format_would_change_is_refused() {
    let scratch = Scratch::new("hive").await;
    let write = |table, sql: &str| scratch.by_insert().write(table, Input::query(sql), LoadStrategy::Append);
    // The test server's zone skipped the second of these.
    let (late_1969, skipped) = ("TIMESTAMP '1969-12-31 23:59:59.999'", "TIMESTAMP '1950-05-07 00:30:00.000'");
    for (format, kept, lost) in [("orc", skipped, late_1969), ("parquet", late_1969, skipped)] {
        let rows = |value| format!("SELECT MAP(ARRAY[1], ARRAY[CAST(ROW({value}) AS row(at timestamp(3)))]) m");
        write(format, &rows(kept)).table_property("format", format).await.unwrap();
        assert_says(&write(format, &rows(lost)).await.unwrap_err(), ErrorKind::Input, "column m");
        assert_eq!(scratch.rows(&format!("SELECT m[1].at = {kept} FROM {format}")).await, ["true"]);
    }
    let text = write("text", "SELECT 'a' line").table_property("format", "TEXTFILE").await.unwrap_err();
    assert_says(&text, ErrorKind::Unsupported, "TEXTFILE");
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_catalog_that_refuses_renames_says_so_without_rows_and_keeps_nothing() {
    for (catalog, refusal) in [
        ("hive_hms", None),
        ("postgres", None),
        ("hive_glue", Some(ErrorKind::Unsupported)),
        ("hive_no_rename", Some(ErrorKind::Auth)),
    ] {
        let scratch = Scratch::new(catalog).await;
        match (scratch.trino.check_rename(&scratch.id("a"), &scratch.id("b")).await, refusal) {
            (Err(error), Some(kind)) => assert_says(&error, kind, "rename"),
            (checked, _) => assert!(checked.is_ok() && refusal.is_none(), "{catalog}: {checked:?}"),
        }
        assert!(scratch.names().await.is_empty(), "{catalog}");
    }
}

#[tokio::test]
async fn a_schema_without_a_location_is_probed_for_renames_with_a_view_and_only_once() {
    let server = Scripted::catalog("hive", "434", |request| match request {
        _ if request.contains("CREATE TABLE") => failure("HIVE_DATABASE_LOCATION_ERROR", "EXTERNAL", "not set", ""),
        _ if request.contains("RENAME") => failure("NOT_SUPPORTED", "USER_ERROR", "not yet supported by Glue", ""),
        _ => done(),
    })
    .await;
    let trino = server.trino(|_| ());
    for _ in 0..2 {
        assert_says(&trino.check_rename(&id("a"), &id("b")).await.unwrap_err(), ErrorKind::Unsupported, "Glue");
    }
    assert_eq!(server.statements("ALTER"), [r#"ALTER VIEW "db"."s"."a" RENAME TO "db"."s"."b""#]);
    assert_eq!(server.statements("DROP"), [r#"DROP VIEW IF EXISTS "db"."s"."a""#]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_user_who_does_not_own_a_table_describes_it_but_does_not_write() {
    let scratch = Scratch::new("hive_grants").await;
    scratch.run("CREATE TABLE t AS SELECT BIGINT '1' id, VARCHAR 'a' name").await;
    scratch.run("CREATE VIEW v AS SELECT * FROM t").await;
    let mut reader = config(&format!("hive_grants/{}", scratch.schema.name));
    reader.run_as = Some("reader".into());
    let reader = Arc::new(Trino::new(reader).unwrap());
    let reader = Lake::new(reader.clone(), Arc::new(InsertInto::new(reader)));
    for (name, kind) in [("t", TableKind::Table), ("v", TableKind::View)] {
        scratch.run(&format!("GRANT SELECT, INSERT ON {name} TO reader")).await;
        let info = reader.describe(name).await.unwrap().unwrap();
        let columns: Vec<_> =
            info.definition.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
        assert_eq!((info.kind, columns.join(", ")), (kind, "id bigint, name varchar".into()));
    }
    let error = reader.write("t", named(&[(2, "b")]), LoadStrategy::Append).await.unwrap_err();
    assert_says(&error, ErrorKind::Auth, "show create");
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a"]);
}
