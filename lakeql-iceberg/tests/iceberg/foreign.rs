//! Tables that Trino made.

use iceberg::TableCreation;
use iceberg::spec::{FormatVersion, NestedField, PrimitiveType, Schema};
use lakeql_core::LoadStrategy::{Append, FullLoad, OverwritePartitions};
use lakeql_core::{ErrorKind, LoadStrategy, SchemaMode, Write};

use crate::servers::{Scratch, catalog};

const COLUMNS: &str = "n id, CAST(n * 7919 AS integer) i, CAST(n * 1.37 AS decimal(9, 2)) d, \
    CAST(n * 1234567.891 AS decimal(30, 3)) wide, 'é' || CAST(n * n AS varchar) s, to_utf8(CAST(n * n AS varchar)) b, \
    DATE '1970-01-01' + n * 40 * INTERVAL '1' DAY born, CAST(TIME '12:00:00' + n * INTERVAL '1' MINUTE AS time(6)) clock, \
    TIMESTAMP '1970-01-01 00:00:00.000001' + n * 11 * INTERVAL '1' HOUR wall, n % 2 = 0 flag, n * 0.5e0 f, \
    TIMESTAMP '1970-01-01 00:00:00.000000 UTC' + n * 500 * INTERVAL '1' HOUR instant, \
    CAST(md5(to_utf8(CAST(n AS varchar))) AS uuid) u";

fn rows(from: i32, to: i32) -> String {
    format!("SELECT {COLUMNS} FROM UNNEST(sequence({from}, {to}) || ARRAY[CAST(NULL AS bigint)]) u(n)")
}

/// The plan's reason for going through Trino, after which the write is made.
async fn reason(write: impl AsyncFn() -> Write) -> String {
    let plan = write().await.plan().await.unwrap();
    write().await.await.unwrap();
    plan.tables[0].steps[0].description.strip_prefix("go through the engine, because ").unwrap().into()
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn every_transform_puts_rows_where_trino_puts_them() {
    for levels in [
        "'bucket(id, 5)', 'bucket(i, 5)', 'bucket(d, 5)', 'bucket(wide, 5)', 'bucket(s, 5)', \
         'bucket(born, 5)', 'bucket(clock, 5)', 'bucket(wall, 5)', 'bucket(instant, 5)', 'bucket(u, 5)'",
        "'truncate(id, 3)', 'truncate(i, 10000)', 'truncate(d, 150)', 'truncate(s, 2)', \
         'year(born)', 'hour(wall)', 'month(instant)'",
        "'id', 'i', 'd', 'wide', 's', 'b', 'born', 'clock', 'wall', 'instant', 'flag', 'f'",
        "'month(born)', 'day(wall)', 'day(instant)', 'void(s)'",
    ] {
        let scratch = Scratch::new().await;
        let create = |name| format!("CREATE TABLE {name} WITH (partitioning = ARRAY[{levels}]) AS {}", rows(-6, 6));
        scratch.run(&create("theirs")).await;
        scratch.run(&create("t")).await;
        let partitions = |name| format!("SELECT partition, record_count FROM \"{name}$partitions\"");
        // An overwrite reads Trino's partition values, and then lakeql's own.
        let loads =
            if levels.contains("void") { vec![FullLoad] } else { vec![OverwritePartitions, OverwritePartitions] };
        for load in loads {
            assert_eq!(scratch.load(&rows(-6, 6), load, |write| write).await.deleted, Some(14), "{levels}");
            assert_eq!(scratch.rows(&partitions("t")).await, scratch.rows(&partitions("theirs")).await);
        }
        assert_eq!(scratch.rows("SELECT * FROM t").await, scratch.rows("SELECT * FROM theirs").await);
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_full_load_keeps_constraints_comments_and_the_codec_in_both_format_versions() {
    for version in [FormatVersion::V1, FormatVersion::V2] {
        let scratch = Scratch::new().await;
        let fields = [
            NestedField::required(1, "id", PrimitiveType::Long.into()).with_doc("key"),
            NestedField::optional(2, "gone", PrimitiveType::Int.into()),
            NestedField::optional(3, "old", PrimitiveType::String.into()),
        ];
        let schema = Schema::builder().with_fields(fields.map(Into::into)).build().unwrap();
        let creation = TableCreation::builder().name("t".into()).schema(schema).format_version(version).build();
        assert_eq!(catalog().create(&scratch.schema, creation).await.unwrap().metadata.format_version(), version);
        scratch.run("COMMENT ON TABLE t IS 'kept'").await;
        scratch.run("INSERT INTO t VALUES (1, 1, 'a')").await;
        scratch.run("ALTER TABLE t DROP COLUMN gone").await;
        scratch.run("ALTER TABLE t RENAME COLUMN old TO name").await;
        let table = scratch.table().await.unwrap();
        let folder = format!("{}/elsewhere", table.metadata.location());
        let updates = [("write.parquet.compression-codec".into(), "snappy".into()), ("write.data.path".into(), folder)];
        let update = iceberg::TableUpdate::SetProperties { updates: updates.into() };
        catalog().commit(&table.id, &[], &[update]).await.unwrap();
        let definition = scratch.rows("SHOW CREATE TABLE t").await;

        scratch.load("SELECT 'b' name, 2 id", Append, |write| write).await;
        assert_eq!(scratch.rows("SELECT * FROM t").await, ["1|a", "2|b"]);
        assert_eq!(scratch.rows("SELECT sum(added_data_files_count) FROM \"t$manifests\"").await, ["2"]);
        scratch.load("SELECT 'c' name, 3 id", FullLoad, |write| write).await;
        let error = scratch.write("SELECT CAST(NULL AS bigint) id", FullLoad).await.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Constraint, "{error}");
        assert_eq!(scratch.rows("SELECT * FROM t").await, ["3|c"]);
        assert_eq!(scratch.rows("SHOW CREATE TABLE t").await, definition);

        let path = scratch.rows("SELECT \"$path\" FROM t").await.remove(0);
        let (storage, key) = catalog().storage(&table, &path).unwrap();
        let footer =
            parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(&storage.read(&key).await.unwrap());
        assert_eq!(footer.unwrap().row_group(0).column(0).compression(), parquet::basic::Compression::SNAPPY);
        assert!(path.contains("/elsewhere/"), "{path}");
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn an_overwrite_finds_partitions_from_before_a_widening_and_drops_their_delete_files() {
    let scratch = Scratch::new().await;
    let values = "VALUES (1, 1), (2, 1), (3, 2), (4, 2)";
    scratch.run(&format!("CREATE TABLE t (id, p) WITH (partitioning = ARRAY['p']) AS {values}")).await;
    scratch.run("DELETE FROM t WHERE id IN (1, 3)").await;
    scratch.run("ALTER TABLE t ALTER COLUMN p SET DATA TYPE bigint").await;
    scratch.load("SELECT 5 id, 1 p", OverwritePartitions, |write| write).await;
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["4|2", "5|1"]);
    let counts =
        "SELECT element_at(summary, 'removed-delete-files'), summary['total-delete-files'] FROM \"t$snapshots\"";
    assert_eq!(scratch.rows(&format!("{counts} ORDER BY committed_at DESC LIMIT 1")).await, ["1|1"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn files_of_an_older_spec_send_only_an_overwrite_through_trino() {
    let scratch = Scratch::new().await;
    scratch.run("CREATE TABLE t (id, p) AS VALUES (1, 1), (2, 2)").await;
    scratch.run("ALTER TABLE t SET PROPERTIES partitioning = ARRAY['p']").await;
    scratch.load("SELECT 3 id, 1 p", Append, |write| write).await;
    let why = reason(async || scratch.write("SELECT 4 id, 1 p", OverwritePartitions).await).await;
    assert!(why.contains("older partitioning"), "{why}");
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["2|2", "4|1"]);
    scratch.load("SELECT 5 id, 1 p", FullLoad, |write| write).await;
    scratch.load("SELECT 6 id, 1 p", OverwritePartitions, |write| write).await;
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["6|1"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn what_cannot_be_committed_directly_goes_through_trino_and_the_plan_says_why() {
    let row = "SELECT 1 id, 2 \"a b\", UUID '12151fd2-7586-11e9-8f9e-2a86e4085a59' u";
    type Options = fn(Write) -> Write;
    let cases: [(_, _, Options, _); 6] = [
        (Some("format = 'ORC'"), Append, |write| write, "files are ORC"),
        (Some("partitioning = ARRAY['\"a b\"']"), Append, |write| write, "no plain name"),
        (Some("sorted_by = ARRAY['x']"), FullLoad, |write| write.schema(SchemaMode::Replace), "dropped or retyped"),
        (None, Append, |write| write.partition_by("u"), "is a UUID"),
        (None, Append, |write| write.table_property("format", "AVRO"), "format is the engine's"),
        (None, LoadStrategy::upsert(["id"]), |write| write, "by key"),
    ];
    for (properties, load, options, expected) in cases {
        let scratch = Scratch::new().await;
        if let Some(properties) = properties {
            scratch.run(&format!("CREATE TABLE t (id int, \"a b\" int, u uuid, x int) WITH ({properties})")).await;
        }
        let why = reason(async || options(scratch.write(row, load.clone()).await)).await;
        assert!(why.contains(expected), "{why}");
        assert_eq!(
            (scratch.rows("SELECT id, \"a b\" FROM t").await, scratch.names().await),
            (vec!["1|2".into()], vec!["t".into()])
        );
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_new_table_is_partitioned_by_a_column_of_any_name() {
    let scratch = Scratch::new().await;
    let rows = |id, day| format!("SELECT {id} id, DATE '2027-01-0{day}' \"1 jour é\"");
    scratch
        .load(&format!("{} UNION ALL {}", rows(1, 1), rows(2, 2)), Append, |write| write.partition_by("1 jour é"))
        .await;
    scratch.load(&rows(3, 1), OverwritePartitions, |write| write).await;
    scratch.run(&format!("INSERT INTO t {}", rows(4, 1))).await;
    assert_eq!(scratch.rows("SELECT id FROM t WHERE \"1 jour é\" = DATE '2027-01-01'").await, ["3", "4"]);
    assert_eq!(scratch.rows("SELECT count(*) FROM t").await, ["3"]);
}
