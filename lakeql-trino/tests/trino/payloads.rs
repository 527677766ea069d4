//! INSERT statements at Trino's limits.

use arrow::array::{Float32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use lakeql_core::adapter::{PayloadBody, Writes};
use lakeql_core::{Column, ColumnType, ErrorKind, LoadStrategy};
use lakeql_trino::{Trino, TrinoConfig};

use crate::servers::{Scratch, array, assert_says, batch, lines};

fn texts(texts: impl IntoIterator<Item = Option<String>>) -> RecordBatch {
    let texts: StringArray = texts.into_iter().collect();
    let ids = Int64Array::from_iter_values(0..arrow::array::Array::len(&texts) as i64);
    batch([("id", array(ids)), ("text", array(texts))])
}

#[test]
fn payloads_are_full_and_never_too_long() {
    let mut config = TrinoConfig::from_url("trino://etl@127.0.0.1/db").unwrap();
    config.max_query_length = 40_000;
    let columns = [Column::new("id", ColumnType::Int64), Column::new("text", ColumnType::Text)];
    let mut packer = Trino::new(config).unwrap().packer(&columns, None).unwrap();
    // Runs that repeat go into a dictionary, which then meets values that do not.
    let text = |row: usize| format!("{}{}", if row % 900 < 300 { 0 } else { row }, "'😀é\"".repeat(row / 900));
    let mut payloads = packer.push(&texts((0..9000).map(|row| Some(text(row))))).unwrap();
    for payload in &payloads {
        let PayloadBody::Text(text) = &payload.body else { panic!("{payload:?}") };
        assert!((29_000..=30_000).contains(&text.encode_utf16().count()), "{}", text.encode_utf16().count());
    }
    payloads.extend(packer.flush());
    assert_eq!(payloads.iter().map(|payload| payload.rows).sum::<u64>(), 9000);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn rows_are_split_by_their_rendered_size() {
    let scratch = Scratch::new("memory").await;
    let long = (0..600).map(|row| Some(format!("{row:'>2000}")));
    let emoji = (0..600).map(|row| Some(format!("{row:😀>1000}")));
    let repeated = (0..3000).map(|row| (row % 5 > 0).then(|| format!("it's \\ {}", row % 7)));
    let rows = texts(long.chain(emoji).chain(repeated));
    let receipt = scratch.by_insert().write("t", rows.clone(), LoadStrategy::Append).await.unwrap();
    assert!(receipt.bytes > 4_000_000);
    assert!(scratch.rows("SELECT * FROM t").await == lines(rows.into()).await);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn repeated_texts_travel_once() {
    let scratch = Scratch::new("memory").await;
    let rows = texts((0..2000).map(|row| (row % 5 > 0).then(|| format!("{:'>100}", row % 7))));
    let receipt = scratch.by_insert().write("t", rows.clone(), LoadStrategy::Append).await.unwrap();
    assert!(receipt.bytes < 30_000, "{}", receipt.bytes);
    assert!(scratch.rows("SELECT * FROM t").await == lines(rows.into()).await);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_row_that_fits_no_statement_is_named_and_loads_by_storage() {
    let scratch = Scratch::new("iceberg_rest").await;
    let rows = texts(["a".into(), "b".into(), "x".repeat(1_100_000)].map(Some));
    let error = scratch.by_insert().write("t", rows.clone(), LoadStrategy::Append).await.unwrap_err();
    assert_says(&error, ErrorKind::Input, "row 3 ");
    assert_says(&error, ErrorKind::Input, "storage strategy");
    assert!(scratch.names().await.is_empty());

    scratch.by_storage().write("t", rows, LoadStrategy::Append).await.unwrap();
    assert_eq!(scratch.rows("SELECT count(*), max(length(text)) FROM t").await, ["3|1100000"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn five_hundred_columns_are_written_and_a_merge_that_trino_cannot_compile_says_so() {
    let scratch = Scratch::new("iceberg_rest").await;
    let wide = |ids: [i64; 2], shift: i64| {
        let column = |at: i64| match at % 10 {
            0 => array(Int64Array::from_iter_values(ids)),
            1 => array(TimestampMicrosecondArray::from(vec![at + shift, -at])),
            2 => array(Float32Array::from(vec![7.038531e-26, shift as f32])),
            _ => array(StringArray::from(vec![Some(format!("{at} {shift}")), None])),
        };
        RecordBatch::try_from_iter((0..500).map(|at| (format!("column_{at}"), column(at)))).unwrap()
    };
    scratch.by_insert().write("t", wide([1, 2], 0), LoadStrategy::Append).await.unwrap();
    let merged = scratch.by_insert().write("t", wide([2, 3], 1), LoadStrategy::upsert(["column_0"])).await;
    if let Err(error) = merged {
        assert_says(&error, ErrorKind::Unsupported, "500 columns");
        return assert_eq!(scratch.rows("SELECT * FROM t").await, lines(wide([1, 2], 0).into()).await);
    }
    let expected = [lines(wide([1, 2], 0).slice(0, 1).into()).await, lines(wide([2, 3], 1).into()).await];
    assert_eq!(scratch.rows("SELECT * FROM t").await, expected.concat());
}
