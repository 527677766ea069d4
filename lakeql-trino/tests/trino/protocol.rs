//! Retries, cancellation and secrets, against a scripted server.

use std::time::Duration;

use futures::StreamExt;
use lakeql_core::{Condition, DataSource, ErrorKind, Outcome, SqlOutput};
use lakeql_trino::{Trino, TrinoAuth, TrinoConfig};
use serde_json::{Value, json};

use crate::scripted::{Reply, Scripted, failure, next};
use crate::servers::{assert_says, rows};

const INSERT: &str = "INSERT INTO t VALUES 1";
const POST: &str = "POST /v1/statement INSERT INTO t VALUES 1";

fn numbers(data: Value, next: Option<&str>) -> Reply {
    Reply::Page(json!({ "columns": [{ "name": "n", "type": "bigint" }], "data": data, "nextUri": next }))
}

fn impatient(config: &mut TrinoConfig) {
    config.request_timeout = Duration::from_secs(1);
}

#[tokio::test]
async fn a_poll_is_repeated_and_followed_past_the_row_count_and_the_sql_is_sent_once() {
    let counted = json!({ "updateType": "INSERT", "updateCount": 7, "nextUri": "/2" });
    let server = Scripted::start([
        next("/1"),
        Reply::Status(200, ""),
        Reply::Status(429, "slow down"),
        Reply::Status(503, ""),
        Reply::HangUp,
        Reply::Page(counted),
        Reply::Status(502, ""),
        Reply::Page(json!({})),
    ])
    .await;
    let done = server.trino(|_| ()).run_sql(INSERT).await.unwrap();
    assert!(matches!(done, SqlOutput::Done(Some(7))), "{done:?}");
    assert_eq!(server.requests(), [POST, "GET /1", "GET /1", "GET /1", "GET /1", "GET /1", "GET /2", "GET /2"]);
}

#[tokio::test]
async fn a_poll_that_times_out_is_repeated() {
    let server = Scripted::start([next("/1"), Reply::Silence, numbers(json!([[1]]), None)]).await;
    assert_eq!(rows(&server.trino(impatient), "SELECT 1").await, ["1"]);
}

#[tokio::test]
async fn an_error_after_the_row_count_is_an_error() {
    let counted = Reply::Page(json!({ "updateType": "INSERT", "updateCount": 7, "nextUri": "/2" }));
    let failed = failure("HIVE_CONCURRENT_MODIFICATION_DETECTED", "EXTERNAL", "too late", "");
    let server = Scripted::start([next("/1"), counted, failed]).await;
    assert_says(&server.trino(|_| ()).run_sql(INSERT).await.unwrap_err(), ErrorKind::Conflict, "too late");
}

#[tokio::test]
async fn a_lost_reply_leaves_a_write_in_doubt_only_once_it_may_have_started() {
    let server = Scripted::start([Reply::HangUp]).await;
    assert_says(&server.trino(impatient).run_sql(INSERT).await.unwrap_err(), ErrorKind::Network, "127.0.0.1");
    assert_eq!(server.requests(), [POST]);

    for lost in [Reply::HangUp, Reply::Status(404, "")] {
        let server = Scripted::start([next("/1"), lost]).await;
        let error = server.trino(impatient).run_sql(INSERT).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::Network, Outcome::Unknown), "{error}");
        assert_eq!(server.requests().iter().filter(|request| *request == POST).count(), 1);
    }
}

#[tokio::test]
async fn a_failure_is_a_conflict_only_if_nothing_can_have_been_committed() {
    use {ErrorKind::*, Outcome::*};
    for (name, kind, message, cause, expected) in [
        ("DELTA_LAKE_BAD_WRITE", "EXTERNAL", "Failed", "a.TransactionConflictException", (Conflict, Unchanged)),
        ("DELTA_LAKE_BAD_WRITE", "EXTERNAL", "Failed", "a.writer.TransactionFailedException", (Conflict, Unchanged)),
        ("DELTA_LAKE_BAD_WRITE", "EXTERNAL", "Exceeded limit of 100 open writers", "", (Unsupported, Unchanged)),
        ("DELTA_LAKE_BAD_WRITE", "EXTERNAL", "Failed", "java.io.IOException", (Query, Unknown)),
        ("ICEBERG_COMMIT_ERROR", "EXTERNAL", "Failed", "a.CommitFailedException", (Conflict, Unchanged)),
        ("ICEBERG_COMMIT_ERROR", "EXTERNAL", "Failed", "a.CommitStateUnknownException", (Query, Unknown)),
        (
            "GENERIC_INTERNAL_ERROR",
            "INTERNAL_ERROR",
            "Snapshot 1 is not an ancestor of 2",
            "a.IllegalArgumentException",
            (Conflict, Unchanged),
        ),
        (
            "HIVE_METASTORE_ERROR",
            "EXTERNAL",
            "The following columns have types incompatible with the existing columns in their respective positions",
            "a.CommitStateUnknownException",
            (Config, Unchanged),
        ),
        ("QUERY_QUEUE_FULL", "INSUFFICIENT_RESOURCES", "Too many queued queries", "", (Query, Unchanged)),
        ("USER_CANCELED", "USER_ERROR", "Query was canceled", "", (Cancelled, Unknown)),
        ("PERMISSION_DENIED", "USER_ERROR", "Access Denied", "", (Auth, Unchanged)),
    ] {
        let server = Scripted::start([next("/1"), failure(name, kind, message, cause)]).await;
        let error = server.trino(|_| ()).run_sql(INSERT).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), expected, "{error}");
        assert_eq!(error.condition() == Some(Condition::TooManyPartitions), expected.0 == Unsupported);
    }
}

#[tokio::test]
async fn a_result_that_breaks_off_ends_in_an_error() {
    let server = Scripted::start([numbers(json!([[1]]), Some("/1")), Reply::Status(410, "")]).await;
    let batches: Vec<_> = server.trino(|_| ()).query("SELECT 1").await.unwrap().collect().await;
    assert!(matches!(batches[..], [Ok(_), Err(_)]), "{batches:?}");
}

#[tokio::test]
async fn dropping_records_or_a_waiting_call_cancels_the_query() {
    let server = Scripted::start([numbers(json!([[1]]), Some("/1")), Reply::Silence]).await;
    drop(server.trino(|_| ()).query("SELECT 1").await.unwrap());
    server.wait_for("DELETE /v1/query/q1").await;

    let server = Scripted::start([next("/v1/statement/queued/q1/slug/1"), Reply::Silence]).await;
    let trino = server.trino(|_| ());
    tokio::select! {
        done = trino.run_sql(INSERT) => panic!("{done:?}"),
        () = server.wait_for("GET /v1/statement/queued/q1/slug/1") => {}
    }
    server.wait_for("DELETE /v1/statement/queued/q1/slug/1").await;
    server.wait_for("DELETE /v1/query/q1").await;
}

#[tokio::test]
async fn a_statement_past_its_time_limit_is_cancelled() {
    let server = Scripted::start([next("/1"), Reply::Silence]).await;
    let trino = server.trino(|config| config.query_timeout = Some(Duration::from_millis(50)));
    let error = trino.run_sql(INSERT).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Timeout, Outcome::Unknown), "{error}");
    server.wait_for("DELETE /v1/query/q1").await;
}

fn with_password(config: &mut TrinoConfig) {
    (config.auth, config.allow_plain_credentials) = (TrinoAuth::Password("hunter2".into()), true);
}

#[tokio::test]
async fn nothing_is_sent_to_another_address() {
    let other = Scripted::start([]).await;
    let server = Scripted::start([next(&format!("http://127.0.0.1:{}/1", other.port))]).await;
    let error = server.trino(with_password).run_sql(INSERT).await.unwrap_err();
    assert_says(&error, ErrorKind::Config, &other.port.to_string());
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn secrets_stay_out_of_errors_and_debug() {
    for auth in [TrinoAuth::Password("hunter2".into()), TrinoAuth::Jwt("hunter2\n".into())] {
        let server = Scripted::start([Reply::Echo(401)]).await;
        let trino = server.trino(|config| (config.auth, config.allow_plain_credentials) = (auth, true));
        let error = trino.query("SELECT 1").await.unwrap_err();
        assert_says(&error, ErrorKind::Auth, "authorization");
        let shown = format!("{error:?} {trino:?} {}", trino.location());
        // The second is `etl:hunter2` in Base64.
        assert!(!shown.contains("hunter2") && !shown.contains("ZXRsOmh1bnRlcjI"), "{shown}");
    }
}

#[test]
fn credentials_need_tls_or_consent() {
    let mut config = TrinoConfig::from_url("trino+http://etl@127.0.0.1/db").unwrap();
    config.auth = TrinoAuth::Jwt("token".into());
    assert_says(&Trino::new(config).unwrap_err(), ErrorKind::Config, "allow_plain_credentials");
}

#[tokio::test]
async fn changes_and_session_statements_never_reach_the_server_as_queries() {
    let server = Scripted::start([]).await;
    let trino = server.trino(|_| ());
    let explained = trino.query("/* SELECT */ EXPLAIN ANALYZE DELETE FROM t").await.unwrap_err();
    assert_eq!(explained.condition(), Some(Condition::NotAQuery));
    assert_says(&trino.run_sql("START TRANSACTION").await.unwrap_err(), ErrorKind::Unsupported, "no effect");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_schema_without_a_location_is_named_with_the_remedy() {
    let refusal = failure("HIVE_DATABASE_LOCATION_ERROR", "EXTERNAL", "Database 's' location is not set", "");
    let server = Scripted::start([next("/1"), refusal]).await;
    let error = server.trino(|_| ()).run_sql("CREATE TABLE t (id bigint)").await.unwrap_err();
    assert_says(&error, ErrorKind::Config, "default-warehouse-dir");
}
