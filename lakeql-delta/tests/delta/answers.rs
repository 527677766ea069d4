//! Queries that DataFusion by itself answers wrongly.

use crate::fixture::Fixture;

/// Checks the ids that each condition selects from `t`.
async fn selects(lake: &Fixture, cases: &[(&str, &str)]) {
    for (condition, ids) in cases {
        assert_eq!(lake.rows(&format!("SELECT id FROM t WHERE {condition}")).await.join(" "), *ids, "{condition}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_file_is_skipped_for_one_aggregate_that_another_needs() {
    let lake = Fixture::with(&["CREATE TABLE t (id bigint, price bigint, qty bigint)"]).await;
    for n in 1..=10 {
        lake.run(&format!("INSERT INTO t SELECT {n}, CASE WHEN {n} < 9 THEN {n} END, 100 - {n}")).await;
    }
    for (totals, right) in
        [("min(price), max(price)", "1|8"), ("max(id), max(price)", "10|8"), ("max(id), max(qty + 1)", "10|100")]
    {
        // The order of the scan differs from run to run.
        for _ in 0..5 {
            assert_eq!(lake.rows(&format!("SELECT {totals} FROM t")).await, [right], "{totals}");
        }
    }
}

async fn with_nulls() -> Fixture {
    Fixture::with(&[
        "CREATE TABLE t AS SELECT * FROM (VALUES (1, 1), (2, 2), (3, NULL)) v (id, n)",
        "CREATE TABLE k AS SELECT * FROM (VALUES (1, 1), (2, NULL)) v (id, n)",
    ])
    .await
}

#[tokio::test]
async fn a_subquery_with_a_null_makes_in_unknown() {
    let lake = with_nulls().await;
    let cases = [
        ("id NOT IN (SELECT n FROM k) OR id = 0", ""),
        ("5 NOT IN (SELECT n FROM k)", ""),
        ("id NOT IN ((SELECT n FROM k)) OR id = 0", ""),
        ("(id IN (SELECT n FROM k)) IS NULL", "2 3"),
        ("n NOT IN (SELECT n FROM k WHERE false)", "1 2 3"),
        ("id NOT IN (SELECT n FROM k WHERE k.id = t.id)", "3"),
        ("id = 1 AND (SELECT count(*) FROM k HAVING count(*) > 5) IS NULL", "1"),
        ("(n ^ n) IS NULL", "3"),
        ("NOT (CAST(n AS varchar) ~ '.*') OR NOT regexp_like(CAST(n AS varchar), '.*')", ""),
        ("(id < ANY ([2, NULL])) IS NULL", "2 3"),
        ("n >= ALL (SELECT n FROM t WHERE id < 3)", "2"),
        ("(id, n) NOT IN (SELECT id, n FROM k)", "3"),
        ("(id, n) IN (SELECT id, n FROM k)", "1"),
        ("(id, n) IN (SELECT (id, n) FROM k)", "1"),
        ("(id, n) NOT IN (SELECT struct(id, n) FROM k)", "3"),
        ("struct(id, n) = (1, 1)", "1"),
        ("struct(id, n) NOT IN ((1, 1), (3, 3))", "2"),
        ("id NOT IN (SELECT n FROM k)", ""),
        ("n NOT IN (SELECT id + 1 FROM k)", "1"),
        ("5 NOT IN (SELECT (SELECT count(*) FROM k HAVING count(*) > 5))", ""),
        ("(id, n) NOT IN ((1, 1), (2, NULL))", "3"),
        ("NOT (n IN (1, 2, 3, 4) AND n IN (5, 6, 7, 8))", "1 2"),
        ("n IN (id, 7, 8, 9) AND n IN (1, 4, 5, 6)", "1"),
    ];
    selects(&lake, &cases).await;
    assert_eq!(lake.rows("SELECT id, id IN (SELECT n FROM k) FROM t").await, ["1|true", "2|NULL", "3|NULL"]);
    let nested = "MERGE INTO t USING k s ON t.id = s.id WHEN MATCHED AND s.n = 9 THEN DELETE
        WHEN MATCHED AND (t.id, t.n) NOT IN (SELECT id, n FROM k a WHERE id IN
            (SELECT id FROM k b WHERE (id, n) NOT IN (SELECT 8, 9) AND b.id = a.id)) THEN UPDATE SET n = 0";
    assert_eq!(lake.run(nested).await, Some(0));
    let unknown = "t.id NOT IN (SELECT n FROM k) OR t.id = 0";
    for change in [
        format!("DELETE FROM t WHERE {unknown}"),
        format!("UPDATE t SET n = 0 WHERE {unknown}"),
        format!("MERGE INTO t USING k s ON t.id = s.id WHEN MATCHED AND ({unknown}) THEN DELETE"),
    ] {
        assert_eq!(lake.run(&change).await, Some(0), "{change}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_file_is_skipped_whose_null_decides_not_in() {
    let lake = Fixture::with(&[
        "CREATE TABLE t (id bigint NOT NULL)",
        "INSERT INTO t VALUES (1), (2)",
        "CREATE TABLE k (n bigint)",
        "INSERT INTO k VALUES (50), (NULL)",
        "INSERT INTO k VALUES (1)",
    ])
    .await;
    let rows = "(SELECT id FROM t WHERE id NOT IN (SELECT n FROM k)) x";
    for rest in ["", "WHERE id = 2", "ORDER BY id LIMIT 1", "JOIN t USING (id)", "WHERE id IN (SELECT 2)"] {
        assert_eq!(lake.rows(&format!("SELECT id FROM {rows} {rest}")).await, [""; 0], "{rest}");
    }
    assert_eq!(lake.rows(&format!("SELECT id FROM t JOIN {rows} USING (id)")).await, [""; 0]);
}

#[tokio::test]
async fn a_correlated_subquery_is_right_or_refused() {
    let lake = with_nulls().await;
    let cases = [
        ("0 IN (SELECT count(*) FROM k WHERE k.id = t.id)", "3"),
        ("EXISTS (SELECT max(n) FROM k WHERE k.id = t.id)", "1 2 3"),
        ("EXISTS (SELECT t.id FROM k WHERE k.id > t.id LIMIT 1)", "1"),
        ("EXISTS (SELECT 1 FROM k a, k b WHERE a.id = t.id AND b.id = t.n + 1)", "1"),
        ("EXISTS (SELECT 1 FROM k WHERE k.id = t.id GROUP BY n HAVING count(n) = 0)", "2"),
        ("(SELECT max(n) FROM k WHERE k.id = t.id GROUP BY k.id) = 1", "1"),
    ];
    selects(&lake, &cases).await;
    for subquery in [
        "EXISTS (SELECT 1 FROM k WHERE k.id = t.id OFFSET 1)",
        "1 IN (SELECT row_number() OVER (ORDER BY n) FROM k WHERE k.id = t.id)",
        "1 = (SELECT count(*) FROM k WHERE k.id < t.id)",
    ] {
        lake.refuses(&format!("DELETE FROM t WHERE {subquery}"), "write it as a join").await;
    }
}

#[tokio::test]
async fn a_lateral_join_is_right_or_refused() {
    let lake = with_nulls().await;
    let (count, own) = ("LATERAL (SELECT count(*) AS c FROM k WHERE k.id = t.id) z", "FROM k WHERE k.id = t.id) z");
    for (join, rows) in [
        (format!(", {count}"), "1|1 2|1 3|0"),
        (format!("JOIN {count} ON c < t.id"), "2|1 3|0"),
        (format!("LEFT JOIN {count} ON c < t.id"), "1|NULL 2|1 3|0"),
        (format!("LEFT JOIN LATERAL (SELECT 7 AS c {own} ON t.id IN (SELECT n FROM k)"), "1|7 2|NULL 3|NULL"),
        (", LATERAL (SELECT a.id AS c FROM k a, k b WHERE a.id = t.id AND b.id = t.n + 1) z".into(), "1|1"),
    ] {
        assert_eq!(lake.rows(&format!("SELECT t.id, z.c FROM t {join}")).await.join(" "), rows, "{join}");
    }
    lake.refuses(&format!("SELECT * FROM t, LATERAL (SELECT row_number() OVER () {own}"), "window function").await;
}

#[tokio::test]
async fn intersect_all_and_except_all_count_equal_rows() {
    let lake = Fixture::new();
    let sql = |operation| format!("VALUES (1), (1), (1), (NULL), (NULL) {operation} ALL VALUES (1), (NULL)");
    assert_eq!(lake.rows(&sql("INTERSECT")).await, ["1", "NULL"]);
    assert_eq!(lake.rows(&sql("EXCEPT")).await, ["1", "1", "NULL"]);
}

#[tokio::test]
async fn a_number_is_compared_without_rounding() {
    let lake = Fixture::with(&[
        "CREATE TABLE t (id int, x decimal(18,2), s varchar)",
        "INSERT INTO t VALUES (1, 0.10, '0.104'), (2, 1.50, '1.5')",
    ])
    .await;
    let cases = [
        ("x = '0.104'", ""),
        ("x = '0.100'", "1"),
        ("x < '0.104'", "1"),
        ("x IN ('0.104', '1.5')", "2"),
        ("x BETWEEN '0.101' AND '1.499'", ""),
        ("CASE x WHEN '0.104' THEN true END", ""),
        ("CASE WHEN id = 0 THEN 0 ELSE x END = '0.104'", ""),
        ("x = s", "2"),
        ("x IN (SELECT s FROM t)", "2"),
        ("x = CAST('0.104' AS decimal(18,2))", "1"),
        ("CAST(x AS int) = 1", "2"),
        ("CAST(x AS decimal(9,0)) = 2", "2"),
    ];
    selects(&lake, &cases).await;
    assert_eq!(lake.rows("SELECT id FROM t JOIN (SELECT s AS x FROM t) u USING (x)").await, ["2"]);
    assert_eq!(lake.run("DELETE FROM t WHERE x = '0.104'").await, Some(0));
    lake.refuses("SELECT nullif(x, '0.104') FROM t", "would round").await;
    lake.refuses(&format!("SELECT x = '0.1{}1' FROM t", "0".repeat(40)), "at most 38 digits").await;
}

#[tokio::test]
async fn a_time_is_compared_without_rounding_or_overflow() {
    let lake = Fixture::with(&[
        "CREATE TABLE t (id int, day date, at timestamp, zoned timestamptz)",
        "INSERT INTO t VALUES (1, '2024-01-01', '2024-01-01 00:00:00', '2024-01-01T00:00:00Z'),
                              (2, '9999-12-31', '9999-12-31 00:00:00', '9999-12-31T00:00:00Z')",
    ])
    .await;
    let cases = [
        ("at = '2024-01-01 00:00:00.0000001'", ""),
        ("at = TIMESTAMP '2024-01-01 00:00:00.0000001'", ""),
        ("at < '2024-01-01 00:00:00.0000001'", "1"),
        ("zoned IN ('2024-01-01T00:00:00.0000001Z', '9999-12-31T00:00:00Z')", "2"),
        ("zoned = '2024-01-01T02:00:00+02:00'", "1"),
        ("at BETWEEN '2024-01-01 00:00:00.0000001' AND '9999-12-31'", "2"),
        ("at = to_timestamp('2024-01-01 00:00:00')", "1"),
        ("day = '2024-01-01 12:00:00'", ""),
        ("day < '2024-01-01 12:00:00'", "1"),
        ("day = '2024-01-01T120000'", ""),
        ("day IN ('2024-1-1', '9999-12-31 12:00:00')", "1"),
        ("day IN (SELECT * FROM (VALUES ('20240101'), ('9999-12-31 12:00:00')))", "1"),
        ("day < now()", "1"),
        ("day > current_timestamp - INTERVAL '1 day'", "2"),
        ("at < now() AND zoned < now()", "1"),
        ("day = at", "1 2"),
        ("day IN (SELECT zoned FROM t)", "1 2"),
    ];
    selects(&lake, &cases).await;
    assert_eq!(lake.rows("SELECT id FROM t JOIN (VALUES ('2024-1-1'), ('20240102')) v (x) ON day = x").await, ["1"]);
    lake.refuses("SELECT id FROM t JOIN (VALUES ('soon')) v (x) ON day = x", "soon").await;
    lake.refuses("DELETE FROM t WHERE at = '2024-01-01 00:00:00.0000000001'", "at most 9 digits").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_that_both_sides_of_an_or_share_keeps_its_null() {
    let lake = with_nulls().await;
    for list in ["n IN (1, 2, 3, 4, 7)", "(n = 1 OR n = 2)"] {
        let either = format!("({list} AND n = 5) OR ({list} AND n = 6)");
        selects(&lake, &[(&format!("({either}) IS NULL"), "3"), (&format!("NOT ({either})"), "1 2")]).await;
        assert_eq!(lake.rows(&format!("SELECT count({either}) FROM t")).await, ["2"], "{either}");
    }
}
