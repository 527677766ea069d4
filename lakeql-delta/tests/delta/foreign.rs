//! Tables that other engines wrote, with features that lakeql does not write itself.

use std::fs;

use lakeql_core::{Chore, ErrorKind, LoadStrategy, Maintenance};
use serde_json::{Value, json};

use crate::fixture::Fixture;

/// A table of the numbers 0 to 29, whose second version has this metadata and protocol.
async fn table(properties: Value, field_metadata: Value, protocol: Value) -> Fixture {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT value AS n FROM generate_series(0, 29)"]).await;
    let mut metadata = lake.action("t", 0, "metaData");
    let field = json!({ "name": "n", "type": "long", "nullable": true, "metadata": field_metadata });
    metadata["schemaString"] = json!({ "type": "struct", "fields": [field] }).to_string().into();
    metadata["configuration"] = properties;
    lake.commit("t", 1, &[json!({ "protocol": protocol }), json!({ "metaData": metadata })]);
    lake
}

fn versions(reader: u8, writer: u8) -> Value {
    json!({ "minReaderVersion": reader, "minWriterVersion": writer })
}

#[tokio::test]
async fn a_table_with_a_rule_that_lakeql_cannot_keep_is_read_and_not_written() {
    let mapping = json!({ "delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1" });
    let mapped = json!({ "delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "n" });
    let future = json!({ "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["somethingNew"] });
    for (properties, field, protocol, cause) in [
        (json!({ "delta.constraints.small": "n < 50" }), json!({}), versions(1, 3), "CHECK constraint small"),
        (json!({}), json!({ "delta.generationExpression": "1" }), versions(1, 4), "generated value in column n"),
        (mapping, mapped, versions(2, 5), "column mapping"),
        (json!({}), json!({}), future, "somethingNew"),
    ] {
        let lake = table(properties, field, protocol).await;
        assert_eq!(lake.rows("SELECT sum(n) FROM t").await, ["435"]);
        assert_eq!(lake.refuses("INSERT INTO t VALUES (99)", cause).await.kind(), ErrorKind::Unsupported);
        let error = lake.lake.write("t", lake.query("SELECT 99 AS n").await, LoadStrategy::Append).await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
        assert_eq!(lake.data_files("t").len(), 1);
    }
}

#[tokio::test]
async fn append_only_tables_and_change_feeds_take_appends_and_no_updates() {
    for (property, cause) in [("delta.appendOnly", "append-only"), ("delta.enableChangeDataFeed", "change data feed")] {
        let lake = table(json!({ property: "true" }), json!({}), versions(1, 4)).await;
        lake.run("INSERT INTO t VALUES (30)").await;
        lake.refuses("UPDATE t SET n = 0", cause).await;
        let full_load = lake.lake.write("t", lake.query("SELECT 1 AS n").await, LoadStrategy::FullLoad).await;
        assert_eq!(full_load.is_err(), cause == "append-only");
    }
}

#[tokio::test]
async fn rows_under_a_deletion_vector_stay_deleted() {
    let features = json!(["deletionVectors"]);
    let protocol =
        json!({ "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features });
    for compact in [false, true] {
        let lake = table(json!({ "delta.enableDeletionVectors": "true" }), json!({}), protocol.clone()).await;
        let mut add = lake.action("t", 0, "add");
        // The rows 3, 4, 7, 11, 18 and 29.
        let bitmap = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L";
        add["deletionVector"] =
            json!({ "storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 44, "cardinality": 6 });
        lake.commit("t", 2, &[json!({ "remove": { "path": add["path"], "dataChange": true } }), json!({ "add": add })]);
        assert_eq!(lake.rows("SELECT count(*), sum(n) FROM t").await, ["24|363"]);
        if compact {
            let done = lake.lake.maintain("t", Maintenance::default()).await.unwrap();
            assert_eq!(done, [Chore::Compact { files: Some(1), into: Some(1) }]);
        }
        let rows = lake.query("SELECT * FROM (VALUES (18), (19), (20)) v (n)").await;
        let receipt = lake.lake.write("t", rows, LoadStrategy::upsert(["n"])).await.unwrap();
        assert_eq!((receipt.inserted, receipt.updated), (Some(1), Some(2)));
        assert_eq!(lake.rows("SELECT count(*), sum(n) FROM t").await, ["25|381"]);
        lake.lake.restore("t", lakeql_core::AsOf::Version(2)).await.unwrap();
        assert_eq!(lake.rows("SELECT count(*), sum(n) FROM t").await, ["24|363"]);
        assert_eq!(lake.lake.history("t").await.unwrap().pop().unwrap().rows, Some(24));
    }
}

#[tokio::test]
async fn a_file_is_removed_under_the_spelling_that_added_it() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    let entry = fs::read_to_string(lake.entry("t", 0)).unwrap();
    fs::write(lake.entry("t", 0), entry.replace("part-", "part%2D")).unwrap();
    lake.run("UPDATE t SET n = 2").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, ["2"]);
}

#[tokio::test]
async fn a_folder_in_another_spelling_is_the_same_table() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    fs::rename(lake.table("t"), lake.table("My Orders")).unwrap();
    lake.run(r#"INSERT INTO "my orders" VALUES (2)"#).await;
    assert_eq!(lake.data_files("My Orders").len(), 2);
    let tables = lake.lake.tables(&lake.lake.resolve("t").unwrap().schema).await.unwrap();
    assert_eq!(tables.iter().map(|table| table.name.as_str()).collect::<Vec<_>>(), ["my orders"]);
}

#[tokio::test]
async fn a_nan_outside_the_bounds_of_a_file_is_found() {
    let lake = Fixture::with(&["CREATE TABLE t AS SELECT 9e0 AS f, named_struct('g', 9e0) AS s"]).await;
    let rows = "SELECT f, named_struct('g', f) AS s FROM (VALUES (1e0), (CAST('NaN' AS double))) v (f)";
    let batch = lake.query(rows).await.into_batch().await.unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let file = writer.into_inner().unwrap();
    fs::write(lake.table("t").join("other.parquet"), &file).unwrap();
    let (bound, nulls) = (json!({ "f": 1.0, "s": { "g": 1.0 } }), json!({ "f": 0, "s": { "g": 0 } }));
    let stats = json!({ "numRecords": 2, "minValues": bound, "maxValues": bound, "nullCount": nulls }).to_string();
    let mut add = lake.action("t", 0, "add");
    (add["path"], add["size"], add["stats"]) = ("other.parquet".into(), file.len().into(), stats.into());
    lake.commit("t", 1, &[json!({ "add": add })]);
    for sql in [
        "SELECT f FROM t WHERE f > 10",
        "SELECT f FROM t WHERE s.g > 10",
        "SELECT f FROM t WHERE f NOT IN (1, 9)",
        "SELECT f FROM t ORDER BY f DESC LIMIT 1",
        "SELECT t.f FROM (VALUES (CAST('NaN' AS double))) v (f) JOIN t ON t.f = v.f",
        "SELECT max(f) FROM t",
    ] {
        assert_eq!(lake.rows(sql).await, ["NaN"], "{sql}");
    }
    assert_eq!(lake.run("DELETE FROM t WHERE f > 10").await, Some(1));
}
