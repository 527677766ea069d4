//! A query's rows as Rust values.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use futures::StreamExt;
use lakeql::{LoadStrategy, Records};
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::tables::Tables;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Status {
    Open,
    Paid(u32),
    Moved { to: String },
    Split(i8, i8),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    Card { digits: u64 },
    Cash,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    unit_price: Decimal,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gift_notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    order_id: u64,
    small: i8,
    huge: i128,
    ratio: f32,
    letter: char,
    day: NaiveDate,
    opens: NaiveTime,
    wall: Option<NaiveDateTime>,
    seen: DateTime<Utc>,
    key: uuid::Uuid,
    bytes: Vec<u8>,
    lines: Vec<Line>,
    counts: BTreeMap<i32, Option<u16>>,
    pair: (i64, String, bool),
    any_status: Status,
    data_status: Status,
    payment: Tagged,
    never: Option<Line>,
}

fn orders() -> [Order; 2] {
    let seen: DateTime<Utc> = "2027-03-28T01:30:00.123456Z".parse().unwrap();
    let line = |price: &str, gift_notes| Line { unit_price: price.parse().unwrap(), gift_notes };
    let first = Order {
        order_id: 0,
        small: i8::MIN,
        huge: -(10_i128.pow(37)),
        ratio: 0.1,
        letter: 'é',
        day: "0001-01-01".parse().unwrap(),
        opens: seen.time(),
        wall: Some("9999-12-31T23:59:59.999999".parse().unwrap()),
        seen,
        key: uuid::Uuid::from_u128(u128::MAX - 1),
        bytes: vec![0, 255],
        lines: vec![line("12345678901234567890.12345678", vec!["{".into()]), line("-0.1", Vec::new())],
        counts: [(-1, None), (2, Some(u16::MAX))].into(),
        pair: (i64::MIN, "007".into(), true),
        any_status: Status::Open,
        data_status: Status::Paid(u32::MAX),
        payment: Tagged::Card { digits: u64::MAX },
        never: None,
    };
    let second = Order {
        order_id: u64::MAX,
        wall: None,
        lines: Vec::new(),
        counts: BTreeMap::new(),
        any_status: Status::Moved { to: "\"x\"".into() },
        data_status: Status::Split(1, -1),
        payment: Tagged::Cash,
        ..first.clone()
    };
    [first, second]
}

async fn reads_back_what_was_written(tables: Tables) {
    let written = || Records::from_rows(&orders()).unwrap();
    assert_eq!(written().into_rows::<Order>().await.unwrap(), orders());
    tables.lake.write("t", written(), LoadStrategy::Append).await.unwrap();
    let stored = tables.lake.query("SELECT * FROM t ORDER BY 1").await.unwrap();
    assert_eq!(stored.into_rows::<Order>().await.unwrap(), orders());
}

#[tokio::test]
async fn the_embedded_lake_reads_back_what_was_written() {
    reads_back_what_was_written(Tables::embedded().await).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn iceberg_reads_back_what_was_written() {
    reads_back_what_was_written(Tables::iceberg().await).await;
}

#[derive(Debug, PartialEq, Deserialize)]
struct One<T> {
    v: T,
}

async fn read<T: DeserializeOwned + Send + 'static>(select: &str) -> lakeql::Result<Vec<T>> {
    lakeql::connect("memory://").await?.query(&format!("SELECT {select}")).await?.into_rows().await
}

async fn refuses<T: DeserializeOwned + Debug + Send + 'static>(value: &str, why: &str) {
    let error = read::<One<T>>(&format!("{value} AS v")).await.unwrap_err();
    assert!(error.message().starts_with("row 1, column v") && error.message().contains(why), "{value}: {error}");
}

#[tokio::test]
async fn a_value_is_never_rounded_cut_or_wrapped() {
    refuses::<u8>("256", "256").await;
    refuses::<u64>("-1", "-1").await;
    refuses::<i64>("1.5", "1.5").await;
    refuses::<i64>("1e19", "10000000000000000000").await;
    refuses::<f64>("9007199254740993", "9007199254740993").await;
    refuses::<f64>("0.12345678901234567891", "f64").await;
    refuses::<f32>("16777217", "f32").await;
    refuses::<f32>("123456789e-9", "f32").await;
    refuses::<Decimal>("1.00000000000000000000000000001", "Decimal").await;
    refuses::<Decimal>("1e-40", "Decimal").await;
    refuses::<NaiveDate>("TIMESTAMP '2027-01-02 10:00:00'", "10:00").await;
    refuses::<NaiveDateTime>("now()", "NaiveDateTime").await;
    refuses::<DateTime<Utc>>("TIMESTAMP '2027-01-02 10:00:00'", "10:00").await;
    refuses::<char>("'ab'", "ab").await;
    refuses::<(i32, i32)>("[1, 2, 3]", "3").await;
    refuses::<Status>("'Shut'", "Shut").await;
    refuses::<i64>("CAST(NULL AS bigint)", "NULL").await;
    refuses::<One<String>>("named_struct('V', NULL)", "column v.v: it is NULL").await;
    let error = read::<One<i64>>("1 AS other").await.unwrap_err();
    assert_eq!(error.message(), "row 1, column v: the result has no such column");
}

#[tokio::test]
async fn a_row_is_a_struct_a_tuple_or_a_map_of_any_types_that_hold_it() {
    assert_eq!(read::<One<f64>>("'x' AS other, 0.25 AS \"V\"").await.unwrap(), [One { v: 0.25 }]);
    assert_eq!(read::<(u8, String)>("2.00, 1.50").await.unwrap(), [(2, "1.50".into())]);
    assert_eq!(read::<HashMap<String, i8>>("1 AS a").await.unwrap(), [[("a".into(), 1)].into()]);
    assert!(read::<(u8,)>("1, 2").await.unwrap_err().message().contains("2 values"));
}

#[tokio::test]
async fn a_stream_counts_rows_across_batches_and_ends_at_its_error() {
    let rows = Vec::from_iter((1..=20_000).map(|n| BTreeMap::from([("v", if n == 10_000 { -1 } else { n })])));
    let read: Vec<_> = Records::from_rows(&rows).unwrap().into_row_stream::<One<u32>>().collect().await;
    let (last, before) = read.split_last().unwrap();
    assert!(last.as_ref().unwrap_err().message().starts_with("row 10000, column v"));
    assert!(!before.is_empty() && before.iter().zip(1..).all(|(row, n)| row.as_ref().is_ok_and(|row| row.v == n)));
}
