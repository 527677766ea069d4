use std::collections::BTreeMap;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;
use serde_json::json;

use super::*;
use crate::ColumnType;

/// Each column as `name type: last value`.
async fn last_row(records: Result<Records>) -> Result<Vec<String>> {
    let batch = records?.into_batch().await?;
    let columns = Column::from_arrow_schema(batch.schema_ref())?.into_iter().zip(batch.columns());
    let show = |(column, array): (Column, &arrow::array::ArrayRef)| {
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL")).unwrap();
        format!("{} {}: {}", column.name, column.ty, formatter.value(batch.num_rows() - 1))
    };
    Ok(columns.map(show).collect())
}

#[derive(Serialize)]
enum Status {
    Open,
    Moved { to: u8 },
}

#[derive(Serialize, Default)]
struct Point {
    x: f32,
}

#[tokio::test]
async fn rust_types_keep_their_width_and_nesting() {
    #[derive(Serialize)]
    struct Row {
        small: i8,
        big: u64,
        huge: i128,
        zero: f64,
        code: &'static str,
        bytes: &'static std::ffi::CStr,
        never: Option<i32>,
        unit: Status,
        data: Status,
        counts: BTreeMap<i32, Vec<u32>>,
        json: serde_json::Value,
        #[serde(flatten)]
        point: Point,
    }
    let row = Row {
        small: -128,
        big: u64::MAX,
        huge: 10_i128.pow(37),
        zero: -0.0,
        code: "2024-01-01",
        bytes: c"abcd",
        never: None,
        unit: Status::Open,
        data: Status::Moved { to: 255 },
        counts: [(1, vec![u32::MAX])].into(),
        json: json!({"k": 1}),
        point: Point { x: 0.1 },
    };
    let expected = [
        "small tinyint: -128",
        "big decimal(20,0): 18446744073709551615",
        "huge decimal(38,0): 10000000000000000000000000000000000000",
        "zero double: -0.0",
        "code varchar: 2024-01-01",
        "bytes varbinary: 61626364",
        "never integer: NULL",
        "unit varchar: Open",
        "data row(Moved row(to smallint)): {Moved: {to: 255}}",
        "counts map(integer, array(bigint)): {1: [4294967295]}",
        "json row(k bigint): {k: 1}",
        "x real: 0.1",
    ];
    assert_eq!(last_row(Records::from_rows(&[row])).await.unwrap(), expected);
}

#[tokio::test]
async fn dates_and_uuids_get_their_types() {
    #[derive(Serialize)]
    struct Row {
        day: chrono::NaiveDate,
        time: chrono::NaiveTime,
        wall: Option<chrono::NaiveDateTime>,
        at: Vec<chrono::DateTime<chrono::FixedOffset>>,
        id: uuid::Uuid,
    }
    let at = chrono::DateTime::parse_from_rfc3339("2024-06-01T00:30:00.000000001+02:00").unwrap();
    let row = Row { day: at.date_naive(), time: at.time(), wall: None, at: vec![at], id: uuid::Uuid::from_u128(1) };
    let expected = [
        "day date: 2024-06-01",
        "time time(9): 00:30:00.000000001",
        "wall timestamp(6): NULL",
        "at array(timestamp(9) with time zone): [2024-05-31T22:30:00.000000001Z]",
        "id uuid: 00000000000000000000000000000001",
    ];
    assert_eq!(last_row(Records::from_rows(&[row])).await.unwrap(), expected);
}

#[derive(Serialize)]
struct Late {
    n: Option<i64>,
    point: Option<Point>,
}

fn late_rows() -> impl Iterator<Item = Late> {
    (1..=20_000).map(|n| Late { n: (n == 20_000).then_some(n), point: (n == 20_000).then(Point::default) })
}

#[tokio::test]
async fn an_option_may_be_none_until_the_last_row() {
    let expected = ["n bigint: 20000", "point row(x real): {x: 0.0}"];
    assert_eq!(last_row(Records::from_rows(&Vec::from_iter(late_rows()))).await.unwrap(), expected);

    let error = last_row(Records::from_row_iter(late_rows(), &[])).await.unwrap_err();
    assert!(
        error.message().starts_with("row 20000: column point") && error.message().contains("from_row_iter"),
        "{error}"
    );
    let point = Column::new("point", ColumnType::Struct(vec![Column::new("x", ColumnType::Float32)]));
    assert_eq!(last_row(Records::from_row_iter(late_rows(), &[point])).await.unwrap(), expected);
}

#[tokio::test]
async fn json_values_lose_nothing() {
    let mut rows = vec![json!({"n": 1, "big": 0.5, "mixed": 1}); 10_000];
    rows.push(
        json!({"n": 1.9, "big": 9_007_199_254_740_993_u64, "mixed": {"a": "b"}, "late": [{"a": null}, {"a": "007"}]}),
    );
    let expected = [
        "n double: 1.9",
        "big decimal(38,1): 9007199254740993.0",
        r#"mixed varchar: {"a":"b"}"#,
        "late array(row(a varchar)): [{a: NULL}, {a: 007}]",
    ];
    assert_eq!(last_row(Records::from_json(&rows)).await.unwrap(), expected);
}

#[tokio::test]
async fn rows_that_make_no_columns_are_refused_and_no_rows_are_not() {
    let refusal = |rows: &[serde_json::Value]| Records::from_json(rows).unwrap_err().to_string();
    assert!(refusal(&[json!({"itemId": 1, "ItemID": 2})]).contains("itemId and ItemID"));
    assert!(refusal(&[json!({}), json!([1])]).starts_with("row 2: it is not a struct"));
    assert!(refusal(&[(0..40).fold(json!(1), |inner, _| json!({"a": inner}))]).contains("limit of 32"));
    assert_eq!(Records::from_rows::<Point>(&[]).unwrap().into_batch().await.unwrap().num_rows(), 0);
}

#[tokio::test]
async fn a_late_string_does_not_pass_for_a_number_unless_the_type_is_named() {
    let rows = || (0..10_000).map(|at| if at < 9999 { json!({ "id": at }) } else { json!({ "id": "007" }) });
    let error = last_row(Records::from_row_iter(rows(), &[])).await.unwrap_err();
    assert!(error.message().starts_with("row 10000: column id"), "{error}");
    let named = [Column::new("id", ColumnType::Int64)];
    assert_eq!(last_row(Records::from_row_iter(rows(), &named)).await.unwrap(), ["id bigint: 7"]);
}

#[tokio::test]
async fn only_bytes_and_base64_fill_a_binary_column() {
    let load =
        |value| last_row(Records::from_row_iter([json!({ "b": value })], &[Column::new("b", ColumnType::Binary)]));
    assert_eq!(load(json!("AP8=")).await.unwrap(), ["b varbinary: 00ff"]);
    for value in [json!([1, 2, 3]), json!(1234), json!(true), json!({})] {
        assert!(load(value).await.unwrap_err().message().contains("not a valid varbinary"));
    }
}

#[tokio::test]
async fn a_json_number_of_arbitrary_precision_is_a_number() {
    #[derive(Serialize)]
    #[serde(rename = "$serde_json::private::Number")]
    struct Number {
        digits: &'static str,
    }
    let rows = [BTreeMap::from([("a", Number { digits: "12" }), ("b", Number { digits: "0.5" })])];
    assert_eq!(last_row(Records::from_rows(&rows)).await.unwrap(), ["a bigint: 12", "b double: 0.5"]);
}
