//! Statements whose reply is lost: views, renames, and commits that fail inside the catalog.

use std::time::Duration;

use lakeql_core::adapter::{Statement, Tickets, View};
use lakeql_core::{DataSource, ErrorKind, Outcome, TableKind};
use lakeql_trino::TrinoConfig;

use crate::scripted::{Reply, Scripted, done, failure, id, next, table};
use crate::servers::Scratch;

const PLACE: &str = "/v1/statement/queued/q1/slug/1";
const DDL: &str = "ddl:q1/slug/1";

fn impatient(config: &mut TrinoConfig) {
    config.request_timeout = Duration::from_secs(2);
}

/// A row of `system.runtime.queries` for a statement that had tasks, none of which still runs.
fn status(state: &str, error: [&str; 2], ended_at_once: bool, ended_long_ago: bool) -> Reply {
    let [ended_at_once, old] = [ended_at_once, ended_long_ago].map(|flag| flag.to_string());
    table(&[[state, error[0], error[1], "2027-01-01T00:00:00Z", &ended_at_once, "true", &old, "true", "false", "true"]])
}

fn was_cancelled(server: &Scripted) -> bool {
    server.requests().iter().any(|request| request.starts_with("DELETE") && request.contains("slug"))
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_view_or_a_rename_is_settled_however_far_it_got() {
    let scratch = Scratch::new("hive_hms").await;
    let trino = &scratch.trino;
    scratch.run("CREATE TABLE a (id bigint COMMENT 'key')").await;
    let definition = trino.describe(&scratch.id("a")).await.unwrap().unwrap().definition;
    let publish =
        Statement::PublishView(View { id: scratch.id("v"), table: scratch.id("a"), definition, replace: true });
    let rename = |from, to| Statement::Rename(TableKind::View, scratch.id(from), scratch.id(to));
    let submit = async |statement: &Statement| trino.submit(statement).await.unwrap().unwrap();
    let settle = async |ticket_id: &str| trino.settle(&scratch.id("v"), ticket_id).await.unwrap();

    let ticket = submit(&publish).await;
    assert_eq!(settle(&ticket.id).await, Some(false));
    trino.start(&publish, &ticket).await.unwrap_err();
    assert_eq!(scratch.names().await, ["a"]);

    let ticket = submit(&publish).await;
    trino.start(&publish, &ticket).await.unwrap();
    assert_eq!(settle(&ticket.id).await, Some(true));
    assert_eq!(scratch.rows("SHOW COLUMNS FROM v").await, ["id|bigint||key"]);

    // A client that leaves after its first poll.
    let ticket = submit(&rename("v", "w")).await;
    scratch.bare_client("etl").get_next::<trino_rust_client::Row>(&ticket.handle).await.unwrap();
    scratch.wait_for("SHOW TABLES", &["a", "w"]).await;
    assert_eq!((settle(&ticket.id).await, scratch.names().await), (Some(true), vec!["a".into(), "w".into()]));

    let wrong_kind = rename("a", "b");
    let ticket = submit(&wrong_kind).await;
    assert_eq!(trino.start(&wrong_kind, &ticket).await.unwrap_err().outcome(), Outcome::Unchanged);
    assert_ne!(settle(&ticket.id).await, Some(true));

    for forgotten in [ticket.id.replacen("ddl:20", "ddl:19", 1), "ddl:20200101_000000_00000_zzzzz/slug/1".into()] {
        assert_eq!(settle(&forgotten).await, None);
    }
}

/// On this catalog a statement often outruns its cancellation.
#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_rename_that_is_settled_before_its_start_changes_nothing_afterwards() {
    let scratch = Scratch::new("memory").await;
    for round in 0..5 {
        let (from, to) = (scratch.id(&format!("a{round}")), scratch.id(&format!("b{round}")));
        scratch.run(&format!("CREATE TABLE {from} (id bigint)")).await;
        let rename = Statement::Rename(TableKind::Table, from, to.clone());
        let ticket = scratch.trino.submit(&rename).await.unwrap().unwrap();
        let settled = scratch.trino.settle(&to, &ticket.id).await.unwrap();
        let names = scratch.names().await;
        assert!(settled != Some(true) || names.contains(&format!("b{round}")), "{settled:?} {names:?}");
        _ = scratch.trino.start(&rename, &ticket).await;
        assert_eq!(scratch.names().await, names);
    }
}

#[tokio::test]
async fn ddl_that_starts_just_before_its_cancellation_stays_unsettled() {
    let mut looks = 0;
    let server = Scripted::catalog("hive", "434", move |request| {
        looks += usize::from(request.contains("system.runtime"));
        match (request.contains("system.runtime"), looks) {
            (true, 1) => done(),
            (true, _) => status("FAILED", ["USER_ERROR", "USER_CANCELED"], false, false),
            _ => failure("USER_CANCELED", "USER_ERROR", "Query was canceled", ""),
        }
    })
    .await;
    assert!(server.trino(|_| ()).settle(&id("t"), DDL).await.unwrap_err().message().contains("may still land"));
    assert!(was_cancelled(&server));
}

#[tokio::test]
async fn a_rename_past_its_time_limit_is_not_cancelled_and_stays_unsettled() {
    let server = Scripted::catalog("hive", "434", |request| match request {
        _ if request.contains("RENAME") => next(PLACE),
        _ if request.contains("system.runtime") => status("FINISHING", ["", ""], false, false),
        _ => Reply::Silence,
    })
    .await;
    let trino = server.trino(|config| {
        impatient(config);
        config.query_timeout = Some(Duration::from_millis(50));
    });
    let rename = Statement::Rename(TableKind::Table, id("a"), id("b"));
    let ticket = trino.submit(&rename).await.unwrap().unwrap();
    let error = trino.start(&rename, &ticket).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Timeout, Outcome::Unknown));
    assert!(trino.settle(&id("b"), &ticket.id).await.unwrap_err().message().contains("may still take effect"));
    assert!(!was_cancelled(&server));
}

#[tokio::test]
async fn failed_ddl_is_said_not_to_have_landed_only_if_it_never_can() {
    const UNSETTLED: Result<Option<bool>, ErrorKind> = Err(ErrorKind::Timeout);
    for (error, ended_at_once, is_old, expected) in [
        (["USER_ERROR", "USER_CANCELED"], true, false, Ok(None)),
        (["USER_ERROR", "NOT_SUPPORTED"], false, false, Ok(Some(false))),
        (["USER_ERROR", "NOT_FOUND"], false, false, Ok(None)),
        (["USER_ERROR", "USER_CANCELED"], false, false, UNSETTLED),
        (["USER_ERROR", "ABANDONED_QUERY"], false, false, UNSETTLED),
        (["EXTERNAL", "HIVE_METASTORE_ERROR"], false, false, UNSETTLED),
        (["EXTERNAL", "HIVE_METASTORE_ERROR"], false, true, Ok(None)),
    ] {
        let server = Scripted::catalog("hive", "434", move |request| match request.contains("system.runtime") {
            true => status("FAILED", error, ended_at_once, is_old),
            false => failure(error[1], error[0], "it failed", ""),
        })
        .await;
        let settled = server.trino(|_| ()).settle(&id("t"), DDL).await;
        assert_eq!(settled.map_err(|error| error.kind()), expected, "{error:?}");
        assert!(!was_cancelled(&server));
    }
}

#[tokio::test]
async fn a_commit_that_failed_inside_the_catalog_stays_unsettled_until_it_is_overtaken() {
    let (unknown, refused) = ("a.CommitStateUnknownException", "a.CommitFailedException");
    for (cause, [landed, overtaken], is_old, expected) in [
        (unknown, ["false", "false"], false, Err(ErrorKind::Timeout)),
        (unknown, ["true", "false"], false, Ok(Some(true))),
        (unknown, ["false", "true"], false, Ok(Some(false))),
        (unknown, ["false", "false"], true, Ok(Some(false))),
        (refused, ["false", "false"], false, Ok(Some(false))),
    ] {
        let server = Scripted::catalog("iceberg", "434", move |request| match request {
            _ if request.contains("system.runtime") => {
                status("FAILED", ["EXTERNAL", "ICEBERG_COMMIT_ERROR"], false, is_old)
            }
            _ if request.contains("$snapshots") => table(&[[landed, "true", overtaken]]),
            _ => failure("ICEBERG_COMMIT_ERROR", "EXTERNAL", "Failed to commit", cause),
        })
        .await;
        let settled = server.trino(|_| ()).settle(&id("t"), "q1/slug/1").await;
        assert_eq!(settled.map_err(|error| error.kind()), expected, "{cause} {landed} {overtaken}");
    }
}

#[tokio::test]
async fn no_later_commit_blocks_a_late_replace() {
    let server = Scripted::catalog("iceberg", "434", |request| match request {
        _ if request.contains("system.runtime") => {
            let (yes, no, ended) = ("true", "false", "2027-01-01T00:00:00Z");
            table(&[["FAILED", "EXTERNAL", "ICEBERG_COMMIT_ERROR", ended, no, yes, no, yes, no, yes, yes]])
        }
        _ if request.contains("$snapshots") => {
            table(&[["false", "true", if request.contains("2027-01-01") { "true" } else { "false" }]])
        }
        _ => failure("ICEBERG_COMMIT_ERROR", "EXTERNAL", "Failed to commit", "a.CommitStateUnknownException"),
    })
    .await;
    let unsettled = server.trino(|_| ()).settle(&id("t"), "q1/slug/1").await.unwrap_err();
    assert!(unsettled.message().contains("may still land"), "{unsettled}");
}

#[tokio::test]
async fn only_the_cluster_that_took_a_commit_can_say_that_it_ended_at_once() {
    // The scripted coordinator's id is `q1`.
    for (ticket, landed) in [("0_q1/slug/1", Ok(Some(false))), ("0_other/slug/1", Err(ErrorKind::Timeout))] {
        let server = Scripted::catalog("memory", "434", |_| done()).await;
        let settled = server.trino(impatient).settle(&id("t"), ticket).await;
        assert_eq!(settled.map_err(|error| error.kind()), landed);
    }
}
