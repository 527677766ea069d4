//! Rows from Rust, into the table that an earlier load made.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakeql::LoadStrategy::Append;
use lakeql::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampSecondArray};
use lakeql::{ColumnChange, LoadStrategy, Missing, Records, SchemaMode, Write};
use serde_json::{Value, json};

use crate::tables::Tables;

macro_rules! on_both {
    ($($case:ident),*) => {
        mod embedded {$(
            #[tokio::test]
            async fn $case() {
                super::$case(super::Tables::embedded().await).await;
            }
        )*}
        mod iceberg {$(
            #[tokio::test]
            #[ignore = "needs scripts/servers"]
            async fn $case() {
                super::$case(super::Tables::iceberg().await).await;
            }
        )*}
    };
}

on_both!(
    none_and_empty_vectors_leave_the_type_open,
    json_values_are_read_as_a_file_is,
    a_key_that_only_some_rows_have_must_be_explained,
    a_string_that_is_a_code_stays_one,
    instants_and_wall_clocks_meet_only_in_a_named_zone,
    new_columns_and_fields_come_in_the_commit_of_their_rows,
    text_that_another_engine_wrote_is_never_dropped_for_a_first_type
);

fn write(tables: &Tables, rows: Value, load: LoadStrategy) -> Write {
    tables.lake.write("t", Records::from_json(rows.as_array().unwrap()).unwrap(), load)
}

async fn holds(tables: &Tables, columns: &[&str]) {
    assert_eq!(tables.columns("t").await.unwrap(), columns);
}

async fn refuses(write: Write, words: &str) {
    let error = write.await.unwrap_err();
    assert!(error.message().contains(words) && error.outcome() == lakeql::Outcome::Unchanged, "{error}");
}

fn one(id: i64, value: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![id])) as ArrayRef), ("v", value)]).unwrap()
}

async fn none_and_empty_vectors_leave_the_type_open(tables: Tables) {
    #[derive(serde::Serialize)]
    struct Place {
        zip: i32,
    }
    #[derive(serde::Serialize)]
    struct Row {
        id: i64,
        place: Option<Place>,
        sizes: Vec<f64>,
    }
    for row in
        [Row { id: 1, place: None, sizes: vec![] }, Row { id: 2, place: Some(Place { zip: 7 }), sizes: vec![1.5] }]
    {
        tables.lake.write("t", Records::from_rows(&[row]).unwrap(), Append).await.unwrap();
    }
    holds(&tables, &["place row(zip integer): NULL | {zip: 7}", "sizes array(double): [] | [1.5]"]).await;
    assert_eq!(tables.lake.describe("t").await.unwrap().unwrap().definition.comment, None);
}

async fn json_values_are_read_as_a_file_is(tables: Tables) {
    write(&tables, json!([{ "id": 1, "code": "a", "n": 1 }]), Append).await.unwrap();
    write(&tables, json!([{ "id": 2, "code": 5, "n": "2" }]), Append).await.unwrap();
    refuses(write(&tables, json!([{ "id": 3, "n": 2.5 }]), Append), "--allow-rewrite").await;
    write(&tables, json!([{ "id": 3, "n": 2.5 }]), Append)
        .schema(SchemaMode::Evolve)
        .allow_rewrite(true)
        .await
        .unwrap();
    holds(&tables, &["code varchar: a | 5 | NULL", "n double: 1.0 | 2.0 | 2.5"]).await;
}

async fn a_key_that_only_some_rows_have_must_be_explained(tables: Tables) {
    write(&tables, json!([{ "id": 1, "a": 1, "b": 1 }, { "id": 2, "a": 2, "b": 2 }]), Append).await.unwrap();
    let patches = [BTreeMap::from([("id", 1), ("a", 10)]), BTreeMap::from([("id", 2), ("b", 20)])];
    let upsert = || tables.lake.write("t", Records::from_rows(&patches).unwrap(), LoadStrategy::upsert(["id"]));
    refuses(upsert(), "--missing keep").await;
    refuses(upsert().missing(Missing::Keep).keep_last(true), "--keep-last").await;
    upsert().missing(Missing::Keep).await.unwrap();
    holds(&tables, &["a bigint: 10 | 2", "b bigint: 1 | 20"]).await;
    upsert().missing(Missing::Null).await.unwrap();
    holds(&tables, &["a bigint: 10 | NULL", "b bigint: NULL | 20"]).await;
}

async fn a_string_that_is_a_code_stays_one(tables: Tables) {
    tables.lake.write("t", one(1, Arc::new(Int64Array::from(vec![7]))), Append).await.unwrap();
    let text = |id, text| tables.lake.write("t", one(id, Arc::new(StringArray::from(vec![text]))), Append);
    text(2, "8").await.unwrap();
    refuses(text(3, "007"), "--type v=bigint").await;
    text(3, "007").schema(SchemaMode::Evolve).allow_rewrite(true).await.unwrap();
    holds(&tables, &["v varchar: 7 | 8 | 007"]).await;
}

async fn instants_and_wall_clocks_meet_only_in_a_named_zone(tables: Tables) {
    let at =
        |id, zone: Option<&str>| one(id, Arc::new(TimestampSecondArray::from(vec![36_000]).with_timezone_opt(zone)));
    tables.lake.write("t", at(1, None), Append).await.unwrap();
    tables.lake.write("t", at(2, Some("UTC")), Append).await.unwrap();
    refuses(tables.lake.write("t", at(3, Some("+02:00")), Append), "--time-zone").await;
    tables.lake.write("t", at(3, Some("+02:00")), Append).time_zone("Europe/Berlin").await.unwrap();
    holds(&tables, &["v timestamp(6): 1970-01-01T10:00:00 | 1970-01-01T10:00:00 | 1970-01-01T11:00:00"]).await;

    tables.lake.drop_table("t").await.unwrap();
    tables.lake.write("t", at(1, Some("+02:00")), Append).await.unwrap();
    refuses(tables.lake.write("t", at(2, None), Append), "--time-zone").await;
    tables.lake.write("t", at(2, None), Append).time_zone("Europe/Berlin").await.unwrap();
    holds(&tables, &["v timestamp(6) with time zone: 1970-01-01T10:00:00Z | 1970-01-01T09:00:00Z"]).await;
}

async fn new_columns_and_fields_come_in_the_commit_of_their_rows(tables: Tables) {
    write(&tables, json!([{ "id": 1, "m": [{ "a": 1 }] }]), Append).await.unwrap();
    let next =
        || write(&tables, json!([{ "id": 2, "m": [{ "a": 2, "b": "x" }], "n": 1 }]), Append).schema(SchemaMode::Evolve);
    let (plan, receipt) = (next().plan().await.unwrap(), next().await.unwrap());
    assert_eq!(receipt.columns, plan.tables[0].columns[1..]);
    assert_eq!(
        Vec::from_iter(receipt.columns.iter().map(|it| it.change)),
        [ColumnChange::Widened, ColumnChange::Added]
    );
    assert_eq!((receipt.files, tables.lake.history("t").await.unwrap().len()), (1, 2));

    let patch = json!([{ "id": 1, "m": [{ "c": true }], "o": 5 }]);
    write(&tables, patch, LoadStrategy::upsert(["id"])).schema(SchemaMode::Evolve).await.unwrap();
    let list = "m array(row(a bigint, b varchar, c boolean)): [{a: NULL, b: NULL, c: true}] | [{a: 2, b: x, c: NULL}]";
    holds(&tables, &[list, "n bigint: NULL | 1", "o bigint: 5 | NULL"]).await;
    assert_eq!(tables.lake.history("t").await.unwrap().len(), 3);
}

async fn text_that_another_engine_wrote_is_never_dropped_for_a_first_type(tables: Tables) {
    write(&tables, json!([{ "id": 1, "v": null }]), Append).await.unwrap();
    tables.lake.sql("INSERT INTO t VALUES (2, 'theirs')").await.unwrap();
    refuses(write(&tables, json!([{ "id": 3, "v": 5 }]), Append), "holds text").await;
    tables.lake.write("t", one(3, Arc::new(StringArray::from(vec!["5"]))), Append).await.unwrap();
    write(&tables, json!([{ "id": 4, "v": 6 }]), Append).await.unwrap();
    holds(&tables, &["v varchar: NULL | theirs | 5 | 6"]).await;
}
