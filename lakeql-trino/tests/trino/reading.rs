//! Results and metadata, on the real server.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use lakeql_core::{Column, DataSource, ErrorKind, Ident, SqlOutput, TableKind};
use lakeql_trino::Trino;

use crate::servers::{Scratch, assert_says, config, lines};

fn tpch() -> Trino {
    Trino::new(config("tpch/tiny")).unwrap()
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn every_type_is_read_exactly() {
    let trino = tpch();
    let cases = [
        ("true", "boolean", "true"),
        ("TINYINT '-128'", "tinyint", "-128"),
        ("SMALLINT '32767'", "smallint", "32767"),
        ("-9223372036854775808", "bigint", "-9223372036854775808"),
        ("REAL '7.038531e-26'", "real", "7.038531e-26"),
        ("ARRAY[nan(), -infinity(), -0e0, 5e-324, NULL]", "array(double)", "[NaN, -inf, -0.0, 5e-324, NULL]"),
        (
            "DECIMAL '-9999999999999999999999999999.0000000003'",
            "decimal(38,10)",
            "-9999999999999999999999999999.0000000003",
        ),
        ("U&'a\\0000\\+01F600\"'", "varchar", "a\0😀\""),
        ("CAST('a' AS char(3))", "varchar", "a  "),
        ("X'00ff'", "varbinary", "00ff"),
        ("DATE '0001-01-01'", "date", "0001-01-01"),
        ("TIME '23:59:59.999999999'", "time(9)", "23:59:59.999999999"),
        ("TIMESTAMP '1969-12-31 23:59:59.999999'", "timestamp(6)", "1969-12-31T23:59:59.999999"),
        ("TIMESTAMP '2024-06-01 00:30:00 +02:00'", "timestamp(6) with time zone", "2024-05-31T22:30:00Z"),
        ("TIMESTAMP '2024-06-01 09:00:00 Asia/Tokyo'", "timestamp(6) with time zone", "2024-06-01T00:00:00Z"),
        ("UUID '12151fd2-7586-11e9-8f9e-2a86e4085a59'", "uuid", "12151fd2758611e98f9e2a86e4085a59"),
        (
            "MAP(ARRAY[X'ff'], ARRAY[MAP(ARRAY[nan()], ARRAY[1])])",
            "map(varbinary, map(double, integer))",
            "{ff: {NaN: 1}}",
        ),
        (
            "MAP(ARRAY[-1], ARRAY[MAP(ARRAY[true], ARRAY['a'])])",
            "map(integer, map(boolean, varchar))",
            "{-1: {true: a}}",
        ),
        (
            "CAST(ARRAY[ROW(NULL), NULL] AS array(row(\"a, B\" date)))",
            "array(row(\"a, B\" date))",
            "[{a, B: NULL}, NULL]",
        ),
        ("JSON '{\"a\": [1]}'", "varchar", "{\"a\":[1]}"),
        ("INTERVAL '1' DAY", "varchar", "1 00:00:00.000"),
        ("NULL", "unknown", "NULL"),
    ];
    let values: Vec<_> = cases.iter().map(|case| case.0).collect();
    let records = trino.query(&format!("SELECT {};", values.join(", "))).await.unwrap();
    let types: Vec<_> = Column::from_arrow_schema(records.schema()).unwrap().iter().map(|c| c.ty.to_string()).collect();
    assert_eq!(types, cases.map(|case| case.1));
    assert_eq!(lines(records).await[0].split('|').collect::<Vec<_>>(), cases.map(|case| case.2));
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_value_that_cannot_be_read_exactly_is_an_error_with_a_remedy() {
    let trino = tpch();
    for (value, remedy) in [
        ("TIMESTAMP '2024-01-01 00:00:00.000000000001'", "fewer digits"),
        ("TIMESTAMP '2024-10-27 02:30:00 Europe/Berlin'", "AT TIME ZONE 'UTC'"),
        ("MAP(ARRAY[ARRAY['a, b']], ARRAY[1])", "map_entries"),
        ("tdigest_agg(1e0)", "CAST"),
    ] {
        let error = async { trino.query(&format!("SELECT {value}")).await?.into_batch().await }.await.unwrap_err();
        assert!(error.message().contains(remedy), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_large_result_streams_whole_and_in_order_and_an_empty_one_has_its_columns() {
    let trino = tpch();
    let query = "SELECT orderkey * 8 + linenumber, comment FROM lineitem ORDER BY 1";
    let batches: Vec<_> = trino.query(query).await.unwrap().try_collect().await.unwrap();
    let keys: Vec<_> = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values()).collect();
    assert!(batches.len() > 1 && keys.len() == 60_175 && keys.is_sorted());

    let empty = trino.query("SELECT * FROM region WHERE false").await.unwrap().into_batch().await.unwrap();
    assert_eq!((empty.num_rows(), empty.num_columns()), (0, 3));
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn tables_and_views_are_listed_and_described() {
    let scratch = Scratch::new("iceberg").await;
    let trino = &scratch.trino;
    scratch
        .run(
            r#"CREATE TABLE "a_""b" ("select" bigint NOT NULL COMMENT 'it''s é', "at time" timestamp(6) with time zone,
               m map(varchar, row("x y" decimal(9,3), "not" array(uuid)))) COMMENT 'a (table)'
               WITH (partitioning = ARRAY['month("at time")', 'bucket("select", 4)'])"#,
        )
        .await;
    scratch.run("CREATE VIEW axb COMMENT 'a view' AS SELECT DATE '2024-01-01' d").await;
    assert!(matches!(scratch.run(r#"INSERT INTO "a_""b" ("select") VALUES 1, 2"#).await, SqlOutput::Done(Some(2))));

    assert!(trino.catalogs().await.unwrap().contains(&Ident::new("iceberg_rest")));
    assert!(trino.schemas(None).await.unwrap().contains(&scratch.schema));
    let listed = trino.tables(&scratch.schema, "").await.unwrap();
    assert_eq!(listed.iter().map(|entry| entry.kind).collect::<Vec<_>>(), [TableKind::Table, TableKind::View]);
    assert_eq!(trino.tables(&scratch.schema, "a_").await.unwrap(), listed[..1]);

    let table = trino.describe(&scratch.id("A_\"b")).await.unwrap().unwrap().definition;
    let columns: Vec<_> =
        table.columns.iter().map(|c| format!("{} {} {} {:?}", c.name, c.ty, c.nullable, c.comment)).collect();
    let expected = [
        "select bigint false Some(\"it's é\")",
        "\"at time\" timestamp(6) with time zone true None",
        "m map(varchar, row(\"x y\" decimal(9,3), not array(uuid))) true None",
    ];
    assert_eq!(columns, expected);
    assert_eq!(table.comment.as_deref(), Some("a (table)"));
    assert_eq!(table.partitioning[0].to_string(), "\"at time\":month");

    let view = trino.describe(&scratch.id("axb")).await.unwrap().unwrap();
    assert_eq!((view.kind, view.definition.comment.as_deref(), view.external), (TableKind::View, Some("a view"), None));
    assert_eq!(view.definition.columns[0].ty.to_string(), "date");

    for missing in ["nothing", "no_schema.nothing"] {
        assert_eq!(trino.describe(&trino.resolve(&missing.parse().unwrap()).unwrap()).await.unwrap(), None);
    }
    let elsewhere = trino.resolve(&"icberg.a.b".parse().unwrap()).unwrap();
    assert_says(&trino.describe(&elsewhere).await.unwrap_err(), ErrorKind::Config, "iceberg_rest");
}
