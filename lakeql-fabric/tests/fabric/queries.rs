use std::sync::Mutex;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt};
use lakeql_core::{Condition, Error, ErrorKind, LoadStrategy, Maintenance, Records};
use lakeql_fabric_mock::{Reply, Server, numbered_rows};

use crate::{config, connect, fetch, open, rows};

/// More rows than one batch holds.
const MANY: u32 = 40_000;
const UPDATING: (u32, &str) = (24804, "Couldn't complete the operation due to a system update.");

fn in_turn(replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> Server {
    let replies = Mutex::new(replies.into_iter());
    Server::start(move |_| replies.lock().unwrap().next().unwrap_or_else(|| Reply::error(1, "one query too many")))
}

/// How many rows come before the error that must end these records.
async fn rows_until_error(mut records: Records) -> (usize, Error) {
    let mut count = 0;
    loop {
        match records.next().await.expect("the rows ended as if they were whole") {
            Ok(batch) => count += batch.num_rows(),
            Err(error) => return (count, error),
        }
    }
}

#[tokio::test]
async fn rows_arrive_in_order_in_batches_of_bounded_size() {
    for (count, width) in [(MANY, 10), (32_768, 10), (2_000, 8000), (0, 10)] {
        let server = in_turn([numbered_rows(0..count, width)]);
        let records = connect(&server).query("SELECT 1").await.unwrap();
        assert_eq!(records.schema().fields().len(), 3);
        let batches: Vec<_> = records.try_collect().await.unwrap();
        let ids = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
        assert!(ids.copied().eq(0..count.into()));
        for batch in batches {
            assert!((1..=32_768).contains(&batch.num_rows()) && batch.num_rows() * width < 5 << 20);
        }
    }
}

#[tokio::test]
async fn one_connection_serves_queries_in_turn_and_two_serve_them_at_once() {
    let server = Server::start(|sql| if sql == "SELECT 1" { rows(2) } else { rows(MANY).then_stall() });
    let lake = connect(&server);
    for _ in 0..3 {
        assert_eq!(fetch(&lake).await.unwrap().num_rows(), 2);
    }
    let _unfinished = lake.query("SELECT 2").await.unwrap();
    assert_eq!(server.seen().connections, 1);
    assert_eq!(fetch(&lake).await.unwrap().num_rows(), 2);
    assert_eq!(server.seen().connections, 2);
}

#[tokio::test]
async fn a_kept_connection_that_has_died_costs_no_retry() {
    let server = in_turn([rows(1), Reply::nothing().then_hang_up(), rows(2)]);
    let mut config = config(&server);
    config.retries = 0;
    let lake = open(config);
    fetch(&lake).await.unwrap();
    assert_eq!(fetch(&lake).await.unwrap().num_rows(), 2);
}

#[tokio::test]
async fn server_errors_keep_their_message_and_are_not_retried() {
    for (number, kind, condition) in [
        (8134, ErrorKind::Query, None),
        (208, ErrorKind::Query, Some(Condition::NotFound)),
        (229, ErrorKind::Auth, None),
    ] {
        let server = in_turn([Reply::error(number, "It\r\n\u{1b}[31mfailed."), rows(1)]);
        let lake = connect(&server);
        let error = fetch(&lake).await.unwrap_err();
        assert_eq!((error.kind(), error.condition(), error.is_retryable()), (kind, condition, false));
        assert!(error.message().ends_with(&format!("/Sales: It [31mfailed. (error {number})")), "{error}");
        assert_eq!(fetch(&lake).await.unwrap().num_rows(), 1);
    }
}

#[tokio::test]
async fn a_transient_failure_before_the_first_batch_is_retried_and_no_row_comes_twice() {
    let server = in_turn([rows(5).then_fail(UPDATING.0, UPDATING.1), rows(1000).then_hang_up(), rows(7)]);
    assert_eq!(fetch(&connect(&server)).await.unwrap().num_rows(), 7);
    assert_eq!(server.seen().queries.len(), 3);
}

#[tokio::test]
async fn retries_stop_at_the_configured_number() {
    let server = Server::start(|_| Reply::error(UPDATING.0, UPDATING.1));
    let mut config = config(&server);
    config.retries = 1;
    assert!(fetch(&open(config)).await.unwrap_err().is_retryable());
    assert_eq!(server.seen().queries.len(), 2);
}

#[tokio::test]
async fn a_failure_after_rows_were_handed_out_ends_them_with_an_error_and_no_retry() {
    for (reply, kind) in [
        (rows(MANY).then_fail(UPDATING.0, UPDATING.1), ErrorKind::Query),
        (rows(MANY).then_hang_up(), ErrorKind::Network),
        (rows(MANY).then(Reply::error(8134, "Divide by zero error encountered.")), ErrorKind::Query),
        (rows(MANY).then(rows(1)), ErrorKind::Unsupported),
    ] {
        let server = in_turn([reply, rows(1)]);
        let (count, error) = rows_until_error(connect(&server).query("SELECT 1").await.unwrap()).await;
        assert_eq!((count, error.kind(), server.seen().queries.len()), (32_768, kind, 1), "{error}");
    }
}

#[tokio::test]
async fn dropping_the_records_cancels_the_query() {
    for reply in [rows(u32::MAX), rows(MANY).then_stall()] {
        let server = in_turn([reply, rows(1)]);
        let lake = connect(&server);
        drop(lake.query("SELECT 1").await.unwrap());
        assert_eq!(server.wait_until(|seen| seen.closed == 1).cancels, 1);
        assert_eq!(fetch(&lake).await.unwrap().num_rows(), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn dropping_a_query_that_has_no_rows_yet_cancels_it() {
    let server = in_turn([Reply::nothing().then_stall()]);
    let lake = connect(&server);
    let query = tokio::spawn(async move { fetch(&lake).await });
    server.wait_until(|seen| seen.queries.len() == 1);
    query.abort();
    assert_eq!(server.wait_until(|seen| seen.closed == 1).cancels, 1);
}

#[tokio::test]
async fn a_silent_server_times_out_and_the_query_is_cancelled_and_not_repeated() {
    for reply in [Reply::nothing(), rows(1000)] {
        let server = in_turn([reply.then_stall()]);
        let mut config = config(&server);
        config.query_timeout = Duration::from_millis(500);
        let error = fetch(&open(config)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert!(error.message().contains("query_timeout of 500ms"), "{error}");
        let seen = server.wait_until(|seen| seen.closed == 1);
        assert_eq!((seen.cancels, seen.queries.len()), (1, 1));
    }
}

#[tokio::test]
async fn every_change_is_refused_before_any_connection() {
    let server = Server::start(|_| rows(1));
    let batch = fetch(&connect(&Server::start(|_| rows(1)))).await.unwrap();
    let lake = connect(&server);
    let schema = lake.resolve("t").unwrap().schema;
    let mut errors = vec![
        lake.write("t", batch, LoadStrategy::Append).await.unwrap_err(),
        lake.copy(&lake, "SELECT 1", "t", LoadStrategy::FullLoad).await.unwrap_err(),
        lake.drop_table("t").await.unwrap_err(),
        lake.maintain("t", Maintenance::default()).await.unwrap_err(),
        lake.source().writer(&schema).await.err().unwrap(),
    ];
    for sql in ["DELETE FROM t", "SELECT * INTO u FROM t", "EXEC p", "SELECT 1; SELECT 2", "SELECT 1 DROP TABLE t"] {
        errors.extend([lake.sql(sql).await.unwrap_err(), lake.source().run_sql(sql).await.unwrap_err()]);
    }
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
    lake.sql("\u{feff}SELECT [delete] FROM t").await.unwrap();
    let seen = server.seen();
    assert_eq!((seen.connections, seen.queries), (1, vec!["SELECT [delete] FROM t".to_owned()]));
}
