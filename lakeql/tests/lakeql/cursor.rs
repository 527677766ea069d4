//! Copies that go on from the target's greatest value.

use futures::future::try_join_all;
use lakeql::LoadStrategy::{self, Append};
use lakeql::{AsOf, ErrorKind, Input, SchemaMode, Write};

use crate::tables::Tables;

/// A query that gives these rows of `id` and `c`.
fn values(rows: &str) -> String {
    format!("SELECT * FROM (VALUES {rows}) s (id, c)")
}

fn copy(to: &Tables, from: &Tables, query: &str, load: LoadStrategy) -> Write {
    to.lake.copy(&from.lake, query, "t", load).cursor("C")
}

async fn appends_each_row_once(to: &Tables, from: &Tables) {
    let append = async |rows: &str| copy(to, from, &values(rows), Append).await.unwrap().rows;
    let first = "(1, 10), (2, 20), (2, 20), (3, NULL)";
    assert_eq!(append(first).await, 4);
    // A late twin, a late tie, a late NULL and a new row. One that comes below the cursor is not read.
    let second = format!("{first}, (2, 20), (4, 20), (5, NULL), (6, 21), (7, 19)");
    assert_eq!([append(&second).await, append(&second).await], [4, 0]);
    assert_eq!(to.ids().await, [1, 2, 2, 2, 3, 4, 5, 6]);
}

#[tokio::test]
async fn an_append_loads_each_row_once_within_a_lake_or_from_another() {
    let (one, other) = (Tables::embedded().await, Tables::embedded().await);
    appends_each_row_once(&one, &one).await;
    appends_each_row_once(&other, &one).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn an_append_loads_each_row_once_on_trino() {
    let (embedded, iceberg) = (Tables::embedded().await, Tables::iceberg().await);
    let (delta, hive) = (Tables::trino("delta").await, Tables::hive_files().await);
    let [to_iceberg, to_delta, to_hive] =
        [(&iceberg, &embedded), (&delta, &delta), (&hive, &iceberg)].map(|(to, from)| appends_each_row_once(to, from));
    tokio::join!(to_iceberg, to_delta, to_hive);
}

#[tokio::test(flavor = "multi_thread")]
async fn appends_at_once_load_each_row_once() {
    let (to, from) = (Tables::embedded().await, Tables::embedded().await);
    for round in 0..4 {
        // Each run sees the source at another moment.
        let rows = |run| format!("SELECT value AS id, value / 3 AS c FROM generate_series(0, {})", round * 4 + run);
        let runs = (0..4).map(|run| tokio::spawn(copy(&to, &from, &rows(run), Append).into_future()));
        assert!(try_join_all(runs).await.unwrap().iter().all(|run| run.as_ref().is_ok_and(|it| !it.already_loaded)));
        assert_eq!(to.ids().await, Vec::from_iter(0..round * 4 + 4));
    }
}

#[tokio::test]
async fn rows_that_were_deleted_or_undone_are_copied_again() {
    let to = Tables::embedded().await;
    let append = async |rows| copy(&to, &to, &values(rows), Append).await.unwrap().rows;
    append("(1, 1)").await;
    for rows in ["(1, 1), (2, 2)", "(1, 1), (2, 2)", "(1, 1), (3, 3)"] {
        assert_eq!(append(rows).await, 1);
        to.lake.sql("DELETE FROM t WHERE id > 1").await.unwrap();
    }
    append("(4, 4)").await;
    to.lake.restore("t", AsOf::Version(0)).await.unwrap();
    assert_eq!((append("(1, 1), (4, 4)").await, to.ids().await), (1, vec![1, 4]));
}

/// Each case has a literal with `?` for the value, a lower value, the one that the target reaches, and any time zone.
async fn reads_from_the_exact_value(to: &Tables, from: &Tables, cases: &[(&str, &str, &str, &str)]) {
    for (at, (ty, low, high, zone)) in cases.iter().enumerate() {
        let table = format!("t{at}");
        let run = async |rows: &[(i32, &str)], load| {
            let rows = Vec::from_iter(rows.iter().map(|(id, c)| format!("({id}, {})", ty.replace('?', c))));
            let write = to.lake.copy(&from.lake, &values(&rows.join(", ")), &table, load).cursor("c");
            let write = if zone.is_empty() { write } else { write.time_zone(zone) };
            write.truncate_timestamps(ty.contains("(9)")).await.unwrap_or_else(|error| panic!("{ty}: {error}")).rows
        };
        if !zone.is_empty() {
            let other = if high.ends_with('Z') { "timestamp" } else { "timestamp with time zone" };
            to.lake.sql(&format!("CREATE TABLE {table} (id bigint, c {other})")).await.unwrap();
        }
        run(&[(1, low), (2, high)], Append).await;
        assert_eq!(run(&[(1, low), (2, high), (3, high)], Append).await, 1, "{ty}");
        assert_eq!(run(&[(1, low), (2, high), (3, high)], LoadStrategy::upsert(["id"])).await, 2, "{ty}");
    }
}

#[tokio::test]
async fn the_embedded_lake_is_read_from_the_exact_value() {
    let to = Tables::embedded().await;
    let instant = "arrow_cast('?', 'Timestamp(Microsecond, Some(\"UTC\"))')";
    let cases = [
        ("?", "9007199254740992", "9007199254740993", ""),
        ("?", "-1234567890123456789012345678.02", "-1234567890123456789012345678.01", ""),
        ("'?'", "it''s \\", "it''s \\'' OR 1 = 1 --\né", ""),
        ("DATE '?'", "9999-12-30", "9999-12-31", ""),
        ("CAST('?' AS timestamp(6))", "2027-01-02 10:00:00.123455", "2027-01-02 10:00:00.123456", ""),
        ("CAST('?' AS timestamp(9))", "2027-01-02 10:00:00.000000999", "2027-01-02 10:00:00.000001999", ""),
        (instant, "2027-01-02T10:00:00.000001Z", "2027-01-02T10:00:00.000002Z", ""),
        (instant, "2027-01-02T10:00:00Z", "2027-01-02T10:00:01Z", "Asia/Tokyo"),
        ("TIMESTAMP '?'", "2027-07-02 10:00:00", "2027-07-02 10:00:01", "America/New_York"),
    ];
    reads_from_the_exact_value(&to, &to, &cases).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn trino_is_read_from_the_exact_value() {
    let cases = [
        ("DECIMAL '?'", "-1234567890123456789012345678.02", "-1234567890123456789012345678.01", ""),
        ("'?'", "it''s \\", "it''s \\'' OR 1 = 1 --\né", ""),
        ("DATE '?'", "9999-12-30", "9999-12-31", ""),
        ("CAST('?' AS timestamp(9))", "2027-01-02 10:00:00.000000999", "2027-01-02 10:00:00.000001999", ""),
        ("TIMESTAMP '? Asia/Kolkata'", "2027-01-02 10:00:00.000001", "2027-01-02 10:00:00.000002", ""),
    ];
    reads_from_the_exact_value(&Tables::embedded().await, &Tables::trino("memory").await, &cases).await;
}

async fn keeps_a_querys_text_and_order(to: Tables, from: Tables) {
    for (last, end) in [(3, "; -- the end"), (4, "\n-- the end"), (5, ";;")] {
        let rows = values(&format!("(1, {last}), (1, 2), (2, 1)"));
        let query =
            format!("-- é;\nWITH a (id, c) AS ({rows}), b AS (SELECT ')' x) SELECT id, c FROM a ORDER BY c{end}");
        let receipt = copy(&to, &from, &query, LoadStrategy::upsert(["id"])).keep_last(true).await.unwrap();
        assert_eq!(receipt.rows, if last == 3 { 3 } else { 1 });
    }
    let ordered = format!("({} ORDER BY c)", values("(1, 9), (1, 8), (1, 7), (2, 2)"));
    copy(&to, &from, &ordered, LoadStrategy::upsert(["id"])).keep_last(true).await.unwrap();
    let by_alias = format!("{} ORDER BY s.id", values("(3, 9)"));
    copy(&to, &from, &by_alias, Append).await.unwrap();
    let rows = to.lake.query("SELECT * FROM t ORDER BY id").await.unwrap().into_rows::<(i8, i8)>().await.unwrap();
    assert_eq!(rows, [(1, 9), (2, 1), (3, 9)]);
}

#[tokio::test]
async fn an_embedded_query_keeps_its_text_and_order() {
    keeps_a_querys_text_and_order(Tables::embedded().await, Tables::embedded().await).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_trino_query_keeps_its_text_and_order() {
    keeps_a_querys_text_and_order(Tables::embedded().await, Tables::trino("memory").await).await;
}

#[tokio::test]
async fn a_tie_is_known_again_while_the_table_evolves() {
    let to = Tables::embedded().await;
    to.lake.sql("CREATE TABLE t (id int, c int)").await.unwrap();
    copy(&to, &to, &values("(1, 1), (2, 1)"), Append).await.unwrap();
    let wider = "SELECT *, 'new' AS note FROM (VALUES (1, 1), (5000000000, 1), (2, 1), (3, 5000000000)) s (id, c)";
    copy(&to, &to, wider, Append).schema(SchemaMode::Evolve).allow_rewrite(true).await.unwrap();
    assert_eq!(to.ids().await, [1, 2, 3, 5_000_000_000]);
}

#[tokio::test]
async fn what_would_lose_rows_is_refused() {
    let to = Tables::embedded().await;
    let (rows, upsert) = (values("(1, 1)"), || LoadStrategy::upsert(["id"]));
    copy(&to, &to, &rows, Append).await.unwrap();
    let refusals = [
        (copy(&to, &to, &rows, LoadStrategy::FullLoad), "full_load would drop"),
        (copy(&to, &to, &rows, LoadStrategy::FullLoadAppend), "full_load_append would drop"),
        (copy(&to, &to, &rows, LoadStrategy::OverwritePartitions), "overwrite_partitions would drop"),
        (copy(&to, &to, &rows, LoadStrategy::delete(["id"])), "delete_when"),
        (copy(&to, &to, &rows, upsert()).delete_missing(true), "delete the rest"),
        (copy(&to, &to, &rows, Append).load_id("a"), "a load id"),
        (copy(&to, &to, &format!("{rows} LIMIT 5"), Append), "LIMIT"),
        (copy(&to, &to, "DELETE FROM t", Append), "only a query"),
        (copy(&to, &to, "SELECT 1 AS id", Append), "result has no column C"),
        (copy(&to, &to, "SELECT 1 AS id, 2 AS d", Append).cursor("d"), "main.t has no column d"),
        (copy(&to, &to, &values("(1, 1e0)"), upsert()), "is double"),
        (copy(&to, &to, &values("(1, '10')"), upsert()), "sort differently"),
        (to.lake.write("t", Input::query(&rows), Append).cursor("c"), "for a copy"),
    ];
    for (write, cause) in refusals {
        let error = write.await.unwrap_err();
        assert!(error.message().contains(cause) && error.kind() != ErrorKind::Query, "{cause}: {error:?}");
    }
    assert_eq!(to.lake.history("t").await.unwrap().len(), 1);
}
