//! Queries that a poor plan makes quadratic or worse.

use crate::fixture::Fixture;

async fn lake() -> Fixture {
    Fixture::with(&[
        "CREATE TABLE t (id bigint, g bigint, k bigint NOT NULL)",
        "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3), (4, NULL, 4)",
    ])
    .await
}

/// Checks the `k` that these rows have, and returns the physical plan for them.
async fn plan(lake: &Fixture, rows: &str, right: &str) -> String {
    let sql = format!("SELECT a.k FROM t a {rows}");
    assert_eq!(lake.rows(&sql).await.join(" "), right, "{sql}");
    lake.rows(&format!("EXPLAIN {sql}")).await.into_iter().find(|row| row.starts_with("physical_plan")).unwrap()
}

#[tokio::test]
async fn nested_not_in_reads_each_table_once() {
    let lake = lake().await;
    for (column, rest, scans) in [("id", "", 5), ("k", " OR k = 0", 5), ("id", " OR k = 0", 31)] {
        let nest = |inner, _| format!("{column} NOT IN (SELECT {column} FROM t WHERE {inner}){rest}");
        let plan = plan(&lake, &format!("WHERE {}", (0..4).fold("g = 1".into(), nest)), "1").await;
        assert!((5..=scans).contains(&plan.matches("DeltaScanExec").count()), "{plan}");
    }
}

#[tokio::test]
async fn a_key_in_each_branch_of_an_or_is_hashed() {
    let lake = lake().await;
    for (rows, right) in [
        ("WHERE EXISTS (SELECT 1 FROM t b WHERE (b.id = a.id AND b.g = 1) OR (a.id = b.id AND b.g = 2))", "1 2"),
        ("WHERE (SELECT count(*) FROM t b WHERE (b.g = a.g AND k = 1) OR (b.g = a.g AND k = 3)) > 0", "1 3"),
        ("WHERE (SELECT max(g) FROM t b WHERE b.id IN (a.id)) > 1", "2 3"),
        ("JOIN t b ON (a.id = b.id AND a.g NOT IN (1, 2)) OR (a.id = b.id AND a.g NOT IN (3, 4))", "1 2 3"),
    ] {
        let plan = plan(&lake, rows, right).await;
        assert!(plan.contains("HashJoin") && !plan.contains("NestedLoopJoin"), "{plan}");
    }
}

#[tokio::test]
async fn only_rows_with_a_null_are_compared_with_every_other() {
    let plan = plan(&lake().await, "WHERE (id, g) NOT IN (SELECT id + 2, g FROM t)", "1 2 3").await;
    assert_eq!(plan.matches("NestedLoopJoin").count(), 1, "{plan}");
    // The loop is for the subquery's rows with a NULL. The outer rows with one are a key.
    assert_eq!(plan.matches("HashJoin").count(), 2, "{plan}");
    assert!(plan.lines().any(|line| line.contains("FilterExec") && line.contains("IS NULL")), "{plan}");
}

#[tokio::test]
async fn a_long_list_of_rows_is_looked_up() {
    let (lake, pairs) = (lake().await, (2..100).map(|n| format!("({n}, {n})")).collect::<Vec<_>>().join(", "));
    let listed = plan(&lake, &format!("WHERE (id, g) IN ({pairs})"), "2 3").await;
    assert!(listed.contains("IN (SET)") && !listed.contains(" OR "), "{listed}");
    plan(&lake, &format!("WHERE (id, g) NOT IN ({pairs})"), "1").await;
    plan(&lake, &format!("WHERE (id, g) IN ({pairs}, (4, NULL))"), "2 3").await;
}

#[tokio::test]
async fn a_filter_by_a_row_in_a_subquery_is_one_join() {
    let plan = plan(&lake().await, "WHERE (id, g) IN (SELECT id, g FROM t)", "1 2 3").await;
    assert_eq!(plan.matches("JoinExec").count(), 1, "{plan}");
}
