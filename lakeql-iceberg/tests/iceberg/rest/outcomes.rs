//! What is sent again, and what an error says became of the table.

use std::time::Duration;

use iceberg::TableRequirement;
use lakeql_core::Outcome::{Unchanged, Unknown};
use lakeql_core::{Condition, ErrorKind};
use lakeql_iceberg::Catalog;
use serde_json::json;

use super::scripted::{Reply, Scripted, creation, id, ok, refusal, sales, table};

#[tokio::test]
async fn a_commit_is_sent_once_and_is_unchanged_only_when_refused() {
    let html = |status| Reply::Http(status, String::new(), "<html>".into());
    for (reply, kind, outcome, condition) in [
        (refusal(409, "CommitFailedException", "moved"), ErrorKind::Conflict, Unchanged, None),
        (refusal(404, "NoSuchTableException", "gone"), ErrorKind::Schema, Unchanged, Some(Condition::NotFound)),
        (refusal(400, "BadRequestException", "bad"), ErrorKind::Query, Unchanged, None),
        (refusal(403, "ForbiddenException", "no"), ErrorKind::Auth, Unchanged, None),
        (refusal(400, "CommitStateUnknownException", "?"), ErrorKind::Query, Unknown, None),
        (refusal(500, "CommitStateUnknownException", "?"), ErrorKind::Network, Unknown, None),
        (html(502), ErrorKind::Network, Unknown, None),
        (html(503), ErrorKind::Network, Unknown, None),
        (html(504), ErrorKind::Timeout, Unknown, None),
        (html(303), ErrorKind::Config, Unknown, None),
        (html(200), ErrorKind::Network, Unknown, None),
        (ok(json!({})), ErrorKind::Network, Unknown, None),
        (Reply::HangUp, ErrorKind::Network, Unknown, None),
    ] {
        let server = Scripted::giving([reply, table()]).await;
        let error = server.catalog(|_| ()).commit(&id(), &[], &[]).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome(), error.condition()), (kind, outcome, condition), "{error}");
        assert_eq!(server.seen("POST").len(), 1, "{error}");
    }
}

#[tokio::test]
async fn a_commit_that_times_out_is_in_doubt() {
    let server = Scripted::giving([Reply::Silence]).await;
    let catalog = server.catalog(|config| config.request_timeout = Duration::from_secs(2));
    let error = catalog.commit(&id(), &[], &[]).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome(), server.seen("POST").len()), (ErrorKind::Timeout, Unknown, 1));
}

#[tokio::test]
async fn a_commit_that_never_left_is_unchanged() {
    // The server answers for its configuration, and is gone with its runtime before the commit.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let server = runtime.spawn(Scripted::giving([table()])).await.unwrap();
    let catalog = server.catalog(|_| ());
    catalog.load(&id()).await.unwrap();
    tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
    let error = catalog.commit(&id(), &[], &[]).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Network, Unchanged), "{error}");

    let no_configuration = Scripted::start(|_| Reply::HangUp).await;
    let error = no_configuration.catalog(|_| ()).commit(&id(), &[], &[]).await.unwrap_err();
    assert_eq!((error.outcome(), no_configuration.seen("POST").len()), (Unchanged, 0));
}

#[tokio::test]
async fn a_throttled_commit_is_sent_again() {
    let server = Scripted::giving([refusal(429, "TooManyRequests", "slow down"), table()]).await;
    server.catalog(|_| ()).commit(&id(), &[], &[]).await.unwrap();
    assert_eq!(server.seen("POST").len(), 2);
}

#[tokio::test]
async fn reads_are_tried_again_but_not_for_ever() {
    let server = Scripted::giving([Reply::HangUp, refusal(503, "Busy", "busy"), table()]).await;
    assert!(server.catalog(|_| ()).load(&id()).await.unwrap().is_some());

    let broken = Scripted::giving([refusal(500, "Broken", "broken")]).await;
    let error = broken.catalog(|_| ()).load(&id()).await.unwrap_err();
    assert_eq!((error.outcome(), error.is_retryable(), broken.seen("GET /v1/namespaces").len()), (Unchanged, true, 6));
}

#[tokio::test]
async fn a_read_is_not_tried_before_the_server_asks() {
    let tomorrow = (chrono::Utc::now() + chrono::Days::new(1)).format("%a, %d %b %Y %T GMT").to_string();
    for (retry_after, succeeds) in [("0", true), ("3600", false), (&tomorrow, false), ("soon", true)] {
        let busy = Reply::Http(503, format!("Retry-After: {retry_after}\r\n"), String::new());
        let server = Scripted::giving([busy, table()]).await;
        assert_eq!(server.catalog(|_| ()).load(&id()).await.is_ok(), succeeds, "{retry_after}");
    }
}

#[tokio::test]
async fn a_create_is_in_doubt_after_a_failure_and_a_staged_one_is_tried_again() {
    let failure = || refusal(502, "BadGateway", "lost");
    let server = Scripted::giving([failure(), failure(), table(), refusal(409, "Conflict", "taken")]).await;
    let catalog = server.catalog(|_| ());
    assert_eq!(catalog.create(&sales(), creation("t")).await.unwrap_err().outcome(), Unknown);
    catalog.stage_create(&sales(), creation("t")).await.unwrap();
    for error in [
        catalog.create(&sales(), creation("t")).await.unwrap_err(),
        catalog.create_namespace(&sales()).await.unwrap_err(),
        catalog.commit(&id(), &[TableRequirement::NotExist], &[]).await.unwrap_err(),
    ] {
        assert_eq!((error.condition(), error.outcome()), (Some(Condition::AlreadyExists), Unchanged), "{error}");
    }
}
