//! Notes and load ids, on catalogs with views and without.

use futures::future::join_all;
use lakeql_core::adapter::Writes;
use lakeql_core::{Condition, DataSource, ErrorKind, LoadStrategy, Maintenance, TableId};
use lakeql_trino::Trino;

use crate::scripted::{Reply, Scripted, done, failure, id, table};
use crate::servers::{Scratch, assert_says, named};

async fn read(trino: &Trino, name: &TableId) -> Option<String> {
    trino.read_note(name).await.unwrap()
}

async fn remove(trino: &Trino, name: &TableId) {
    trino.drop_note(name).await.unwrap();
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_note_is_listed_comes_back_exactly_and_goes() {
    let catalogs = ["hive", "delta", "memory", "iceberg", "iceberg_rest", "iceberg_jdbc", "iceberg_glue", "postgres"];
    for catalog in catalogs {
        let scratch = Scratch::new(catalog).await;
        let (trino, name) = (&scratch.trino, scratch.id("note"));
        let long = "it's \"é\" \\ 😀\r\n ".repeat(4000) + if catalog == "postgres" { "" } else { "\0" };
        for text in [&long, "it's \"é\" \\ 😀 ", ""] {
            trino.put_note(&name, text).await.unwrap();
            assert_eq!(trino.put_note(&name, text).await.unwrap_err().condition(), Some(Condition::AlreadyExists));
            assert_eq!(scratch.names().await, ["note"], "{catalog}");
            assert!(read(trino, &name).await.unwrap_or_default() == text, "{catalog}");
            remove(trino, &name).await;
            assert_eq!(read(trino, &name).await, None);
        }
        remove(trino, &name).await;
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_note_in_a_table_is_read_and_dropped_by_a_connection_that_did_not_put_it() {
    for catalog in ["iceberg_rest", "iceberg_hms", "postgres"] {
        let scratch = Scratch::new(catalog).await;
        scratch.run("CREATE TABLE note AS SELECT CAST('old' AS varchar) note").await;
        assert_eq!(read(&scratch.trino, &scratch.id("note")).await.as_deref(), Some("old"));
        remove(&scratch.trino, &scratch.id("note")).await;
        assert!(scratch.names().await.is_empty(), "{catalog}");
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn load_ids_follow_each_other_in_a_schema_that_does_not_exist_yet() {
    for catalog in ["iceberg_rest", "iceberg_jdbc", "iceberg_glue", "postgres"] {
        let scratch = Scratch::new(catalog).await;
        scratch.run(&format!("DROP SCHEMA {}", scratch.schema)).await;
        let lake = scratch.by_insert();
        for (id, is_rerun) in [(1, false), (2, false), (1, true)] {
            let write = lake.write("t", named(&[(id, "a")]), LoadStrategy::Append).load_id(format!("load-{id}"));
            let receipt = write.await.unwrap();
            assert_eq!((receipt.already_loaded, &receipt.warnings[..]), (is_rerun, &[][..]), "{catalog}");
        }
        assert_eq!(scratch.rows("SELECT id FROM t").await, ["1", "2"]);
        lake.maintain("t", Maintenance::default()).await.unwrap();
        lake.drop_table("t").await.unwrap();
        assert_eq!(scratch.names().await, [""; 0], "{catalog}");
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn notes_are_listed_read_and_dropped_while_rivals_drop_them() {
    for catalog in ["iceberg_rest", "iceberg_jdbc", "iceberg_hms", "iceberg_glue", "postgres"] {
        let scratch = Scratch::new(catalog).await;
        let (trino, text) = (&scratch.trino, "a row\n");
        trino.put_note(&scratch.id("stays"), text).await.unwrap();
        for round in 0..4 {
            let name = scratch.id(&format!("goes_{round}"));
            trino.put_note(&name, text).await.unwrap();
            let drops = join_all([(); 3].map(|()| remove(trino, &name)));
            let (_, names, found) = tokio::join!(drops, scratch.names(), read(trino, &name));
            assert!(names.contains(&"stays".into()) && found.is_none_or(|found| found == text), "{catalog}");
        }
        assert_eq!(scratch.names().await, ["stays"]);
    }
}

#[tokio::test]
async fn a_catalog_that_refuses_or_hides_views_is_asked_once_and_gets_tables() {
    let refusals: [fn() -> Reply; 3] = [
        || failure("NOT_SUPPORTED", "USER_ERROR", "createView is not supported", ""),
        || failure("GENERIC_INTERNAL_ERROR", "INTERNAL_ERROR", "Server does not support endpoint: POST /v1/views", ""),
        done,
    ];
    for on_view in refusals {
        let server = Scripted::catalog(
            "iceberg",
            "480",
            move |sql| if sql.contains("CREATE VIEW") { on_view() } else { done() },
        )
        .await;
        let trino = server.trino(|_| ());
        trino.put_note(&id("a"), "").await.unwrap();
        trino.put_note(&id("b"), "it's").await.unwrap();
        remove(&trino, &id("a")).await;
        let expected = [
            r#"CREATE TABLE "db"."s"."a" (note varchar)"#,
            r#"CREATE TABLE "db"."s"."b" (note varchar) COMMENT 'it''s'"#,
        ];
        assert_eq!(server.statements("CREATE TABLE"), expected);
        assert_eq!((server.statements("CREATE VIEW").len(), server.statements("DROP VIEW").len()), (1, 0));
    }
}

#[tokio::test]
async fn a_catalog_that_has_listed_a_view_needs_no_probe() {
    let listing = |sql: &str| if sql.contains("information_schema") { table(&[["v", "VIEW"]]) } else { done() };
    let server = Scripted::catalog("iceberg", "480", listing).await;
    let trino = server.trino(|_| ());
    trino.tables(&id("a").schema, "lakeql_").await.unwrap();
    trino.put_note(&id("a"), "text").await.unwrap();
    assert_eq!(server.statements("CREATE"), [r#"CREATE VIEW "db"."s"."a" AS SELECT CAST('text' AS varchar) note"#]);
}

#[tokio::test]
async fn where_drops_are_refused_the_next_write_fails_before_it_creates_anything() {
    let mut marker = None::<String>;
    let server = Scripted::catalog("iceberg", "480", move |sql| {
        let name = sql.split_whitespace().find(|word| word.starts_with('"')).map(String::from);
        if sql.contains("CREATE TABLE") && sql.contains("lakeql_") {
            marker = name;
        } else if sql.contains("DROP TABLE") && (!sql.contains("lakeql_") || name == marker) {
            return failure("ICEBERG_CATALOG_ERROR", "EXTERNAL", "Forbidden: Unable to purge entity: x", "");
        }
        done()
    })
    .await;
    let columns = vec![lakeql_core::Column::new("id", lakeql_core::ColumnType::Int64)];
    let staging = id("staging");
    let (first, setting) = (server.trino(|_| ()), "polaris.config.drop-with-purge.enabled");
    first.create_staging(&staging, &columns).await.unwrap();
    assert_says(
        &first.drop_table(lakeql_core::TableKind::Table, &staging).await.unwrap_err(),
        ErrorKind::Config,
        setting,
    );

    let created = server.statements("CREATE");
    for trino in [first, server.trino(|_| ())] {
        assert_says(&trino.create_staging(&staging, &columns).await.unwrap_err(), ErrorKind::Config, setting);
        assert_says(&trino.put_note(&id("note"), "").await.unwrap_err(), ErrorKind::Config, setting);
    }
    assert_eq!(server.statements("CREATE"), created);
}
