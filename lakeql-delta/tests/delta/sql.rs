//! SQL as users write it.

use lakeql_core::{Condition, ErrorKind};

use crate::fixture::{Fixture, files_in};

async fn stock() -> Fixture {
    Fixture::with(&[
        "CREATE TABLE stock (shop int NOT NULL, itemId bigint, name varchar, price decimal(9,2))",
        "INSERT INTO stock VALUES (1, 1, 'nut', 0.10), (1, 2, 'bolt', 0.25)",
        "INSERT INTO stock VALUES (2, 1, 'nut', NULL)",
    ])
    .await
}

#[tokio::test]
async fn reading_creates_nothing() {
    let lake = Fixture::new();
    assert_eq!(lake.rows("SELECT 1 + 1").await, ["2"]);
    let error = lake.refuses("SELECT * FROM sales.Orders", "sales.orders does not exist").await;
    assert_eq!(error.condition(), Some(Condition::NotFound));
    lake.refuses("SELECT * FROM iceberg.sales.orders", "no catalogs").await;
    assert!(!lake.root.exists());
}

#[tokio::test]
async fn a_query_changes_nothing() {
    let lake = stock().await;
    let (outside, before) = (lake.folder.path().join("out.csv"), files_in(lake.folder.path()));
    for sql in [
        &format!("COPY stock TO '{}'", outside.display()),
        &format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{}'", outside.display()),
        &format!("CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{}'", outside.display()),
        "/* a */ delete from stock",
        "EXPLAIN ANALYZE INSERT INTO stock VALUES (3, 3, 'x', 1)",
        "WITH a AS (SELECT * FROM stock) INSERT INTO stock SELECT * FROM a",
        "SELECT * INTO other FROM stock",
        "SELECT 1; DROP TABLE stock",
        "SET datafusion.execution.batch_size = 1",
    ] {
        let error = lake.lake.query(sql).await.expect_err(sql);
        assert_eq!(error.condition(), Some(Condition::NotAQuery), "{sql}: {error}");
    }
    assert_eq!(files_in(lake.folder.path()), before);
}

#[tokio::test]
async fn names_ignore_case_and_keep_their_spelling() {
    let lake = stock().await;
    lake.run(r#"CREATE TABLE Sales."A.b" AS SELECT 2 AS ITEMID, named_struct('Shop', 7) AS "it's ""here""""#).await;
    let sql = r#"WITH X AS (SELECT * FROM MAIN.Stock) SELECT x."ITEMID", O."IT'S ""HERE""".SHOP AS Seven, SHOP
                 FROM x JOIN sales."a.B" o ON X.itemid = o.itemid ORDER BY SEVEN"#;
    let result = lake.query(sql).await;
    let names: Vec<_> = result.schema().fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["itemId", "Seven", "shop"]);
    assert_eq!(lake.rows(sql).await, ["2|7|1"]);
    assert_eq!(lake.run(r#"UPDATE SALES."A.B" SET itemid = ItemId + 1"#).await, Some(1));
}

#[tokio::test]
async fn inserted_values_are_exact() {
    let lake =
        Fixture::with(&["CREATE TABLE t (n bigint, f double, d decimal(38,2), at timestamp, s varchar, l int[])"])
            .await;
    let sql = r"INSERT INTO t VALUES
        (9007199254740993, 0.30000000000000004, 123456789012345678901234567890123456.78, TIMESTAMP '9999-12-31 23:59:59.999999', 'a''''b\''', [1, NULL]),
        (1e3, -0.0, 1 + 0.5, '2024-01-02', upper('x'), NULL)";
    assert_eq!(lake.run(sql).await, Some(2));
    assert_eq!(lake.run("INSERT INTO t (s, F) SELECT s, 1e300 FROM t WHERE f = 0.30000000000000004").await, Some(1));
    assert_eq!(
        lake.rows("SELECT * FROM t").await,
        [
            "1000|-0.0|1.50|2024-01-02T00:00:00|X|NULL",
            r"9007199254740993|0.30000000000000004|123456789012345678901234567890123456.78|9999-12-31T23:59:59.999999|a''b\'|[1, NULL]",
            r"NULL|1e300|NULL|NULL|a''b\'|NULL",
        ]
    );
    assert_eq!(
        lake.rows("SELECT n FROM t WHERE at > TIMESTAMP '9999-12-31 23:59:59.999998'").await,
        ["9007199254740993"]
    );
    assert_eq!(lake.rows("SELECT count(*) FROM t WHERE f BETWEEN 0.1 AND 0.5 OR f IN (1.5, 2.5)").await, ["1"]);
}

#[tokio::test]
async fn a_sum_is_exact_or_fails() {
    let lake = stock().await;
    let large = "(VALUES (1, 9223372036854775807), (1, 2), (2, -3)) v(g, n)";
    lake.refuses(&format!("SELECT g, sum(n) FROM {large} GROUP BY g"), "9223372036854775809").await;
    lake.refuses(&format!("SELECT sum(n) OVER (PARTITION BY g) FROM {large}"), "9223372036854775809").await;
    let wide = format!("CAST('9{}' AS decimal(38,0))", "0".repeat(37));
    lake.refuses(&format!("SELECT sum({wide}) FROM {large}"), "Decimal128").await;
    let whole = format!("SELECT sum(n), sum(DISTINCT g), arrow_typeof(sum(n)) FROM {large} HAVING sum(n) > 0");
    assert_eq!(lake.rows(&whole).await, ["9223372036854775806|3|Int64"]);
    let rolled = format!("SELECT g, sum(g), grouping(g) FROM {large} GROUP BY ROLLUP (g) ORDER BY sum(g), g");
    assert_eq!(lake.rows(&rolled).await.len(), 3);
    let cubed = format!("SELECT g + 1, count(*), grouping(g + 1) FROM {large} GROUP BY CUBE (g + 1, n < 0)");
    assert_eq!(lake.rows(&cubed).await.len(), 7);
    let inner =
        format!("SELECT (SELECT sum(w.g) FROM (VALUES (1), (1)) w(g) WHERE w.g = v.g) FROM {large} WHERE n = 2");
    assert_eq!(lake.rows(&inner).await, ["2"]);
    let running = format!("SELECT sum(g) OVER (ORDER BY n ROWS 1 PRECEDING) s FROM {large} ORDER BY s");
    assert_eq!(lake.rows(&running).await, ["2", "2", "3"]);
}

#[tokio::test]
async fn a_fraction_in_a_later_branch_is_not_taken_for_an_integer() {
    let lake = stock().await;
    let paid = "CASE WHEN price IS NULL THEN 0 ELSE price END";
    assert_eq!(lake.rows(&format!("SELECT sum({paid}) FROM stock")).await, ["0.35"]);
    let mixed = "(SELECT 1 AS x UNION ALL SELECT 0.5) u";
    assert_eq!(lake.rows(&format!("SELECT x * 10, -x FROM {mixed}")).await, ["10.0|-1.0", "5.0|-0.5"]);
    assert_eq!(lake.rows(&format!("SELECT sum(x) FROM {mixed}")).await, ["1.5"]);
    lake.run(&format!("UPDATE stock SET price = ({paid}) * 2")).await;
    assert_eq!(lake.rows("SELECT price FROM stock").await, ["0.00", "0.20", "0.50"]);
}

#[tokio::test]
async fn nothing_is_rounded_or_wrapped() {
    let lake = stock().await;
    for (sql, cause) in [
        ("INSERT INTO stock VALUES (1, 3, 'a', 1), (1, 4, 'b', 0.125)", "column price, row 2"),
        ("INSERT INTO stock (shop) SELECT 1.5", "column shop"),
        ("INSERT INTO stock (shop) VALUES (2147483647 + 1)", "column shop"),
        ("INSERT INTO stock (name) VALUES ('a')", "NOT NULL"),
        ("INSERT INTO stock (shop, colour) VALUES (1, 'a')", "no column colour"),
        ("INSERT INTO stock VALUES (1)", "1 values for 4 columns"),
        ("CREATE TABLE f AS SELECT 1e-20 AS f UNION ALL SELECT 0.5", "would be rounded"),
        ("VALUES (0.5), (1e-20)", "would be rounded"),
        ("UPDATE stock SET price = price * 1.1", "column price"),
        ("UPDATE stock SET itemid = itemid + 9223372036854775807", "verflow"),
        ("SELECT -n FROM (VALUES (-9223372036854775808), (1)) v(n)", "verflow"),
        ("UPDATE stock SET shop = NULL WHERE itemid = 2", "NOT NULL"),
        ("MERGE INTO stock USING (SELECT 0.001 AS p) s ON true WHEN MATCHED THEN UPDATE SET price = p", "column price"),
    ] {
        lake.refuses(sql, cause).await;
    }
    assert_eq!(lake.rows("SELECT CAST(0.126e0 AS decimal(9,2))").await, ["0.13"]);
}

#[tokio::test]
async fn update_and_delete_count_their_rows() {
    let lake = stock().await;
    assert_eq!(
        lake.run("UPDATE stock s SET price = round(s.price * 1.1, 2), name = 'it''s' WHERE price > - -0.2").await,
        Some(1)
    );
    assert_eq!(lake.run("DELETE FROM stock WHERE name = 'washer'").await, Some(0));
    assert_eq!(lake.run("DELETE FROM stock WHERE price < (SELECT max(price) FROM stock)").await, Some(1));
    assert_eq!(lake.rows("SELECT * FROM stock").await, ["1|2|it's|0.28", "2|1|nut|NULL"]);
    assert_eq!(lake.run("DELETE FROM stock WHERE shop IN (SELECT shop + 1 FROM stock)").await, Some(1));
    assert_eq!(lake.run("DELETE FROM stock").await, Some(1));
    assert_eq!(lake.rows("SELECT count(*) FROM stock").await, ["0"]);
}

#[tokio::test]
async fn not_in_a_subquery_with_a_null_deletes_nothing() {
    let lake = stock().await;
    assert_eq!(
        lake.run("DELETE FROM stock WHERE price NOT IN (SELECT price FROM stock WHERE itemid = 1)").await,
        Some(0)
    );
    let sql = "DELETE FROM stock WHERE price NOT IN (SELECT price FROM stock WHERE itemid = 2)";
    assert_eq!(lake.run(sql).await, Some(1));
    assert_eq!(
        lake.run("DELETE FROM stock s WHERE NOT EXISTS (SELECT 1 FROM stock o WHERE o.shop > s.shop)").await,
        Some(1)
    );
    assert_eq!(lake.rows("SELECT name FROM stock").await, ["bolt"]);
}

#[tokio::test]
async fn a_merge_applies_the_first_clause_that_holds() {
    let lake = stock().await;
    let sql = "MERGE INTO stock AS t
        USING (VALUES (1, 1, 0.00), (1, 2, 0.30), (2, 1, 0.50), (2, 2, 0.40), (3, 3, 0.00)) AS s (Shop, Item, Cost)
        ON t.shop = s.shop AND t.itemid = s.item
        WHEN MATCHED AND s.cost = 0 THEN DELETE
        WHEN MATCHED AND t.price >= 0 THEN UPDATE SET t.price = s.cost
        WHEN NOT MATCHED AND cost > 0 THEN INSERT (shop, itemid, price) VALUES (s.shop, item, cost)";
    assert_eq!(lake.run(sql).await, Some(3));
    assert_eq!(lake.rows("SELECT * FROM stock").await, ["1|2|bolt|0.30", "2|1|nut|NULL", "2|2|NULL|0.40"]);

    lake.run("CREATE TABLE news AS SELECT shop + 1 AS shop, itemid, name, price FROM stock").await;
    let sql = "MERGE INTO stock USING news ON stock.shop = news.shop AND stock.itemid = news.itemid
        WHEN NOT MATCHED THEN INSERT VALUES (news.shop, news.itemid, news.name, news.price)";
    assert_eq!(lake.run(sql).await, Some(2));
}

#[tokio::test]
async fn two_source_rows_on_one_target_row_change_nothing() {
    let lake = stock().await;
    for action in ["UPDATE SET name = s.name", "DELETE"] {
        let sql = format!(
            "MERGE INTO stock t USING (VALUES (2, 'a'), (2, 'b'), (9, 'c')) s (id, name) ON t.itemid = s.id
             WHEN MATCHED THEN {action} WHEN NOT MATCHED THEN INSERT (shop) VALUES (s.id)"
        );
        assert_eq!(lake.refuses(&sql, "more than one source row").await.kind(), ErrorKind::Constraint);
    }
}

#[tokio::test]
async fn nan_is_found_like_any_value() {
    let lake = Fixture::with(&["CREATE TABLE t (f double)", "INSERT INTO t VALUES (1), ('NaN'), (NULL)"]).await;
    assert_eq!(lake.rows("SELECT f FROM t WHERE f > 5").await, ["NaN"]);
    assert_eq!(lake.run("DELETE FROM t WHERE f = CAST('NaN' AS double)").await, Some(1));
}

#[tokio::test]
async fn partitions_are_found_by_equality_and_rewritten() {
    let lake = Fixture::with(&["CREATE TABLE t (p varchar, n int) WITH (partitioned_by = ARRAY['p'])"]).await;
    let values =
        ["a/b", "a b", "a+b", "5%", "%20", "x=y", "why?", "é", "..", "#1", "a:b", "__HIVE_DEFAULT_PARTITION__x"];
    let rows: Vec<_> = values.iter().map(|value| format!("('{value}', 1)")).collect();
    lake.run(&format!("INSERT INTO t VALUES {}, (NULL, 1)", rows.join(", "))).await;
    assert_eq!(lake.run("UPDATE t SET n = 2").await, Some(13));
    for value in values {
        assert_eq!(lake.rows(&format!("SELECT * FROM t WHERE p = '{value}'")).await, [format!("{value}|2")]);
    }
    assert_eq!(lake.run("UPDATE t SET p = 'moved' WHERE p IS NULL").await, Some(1));
    lake.refuses("INSERT INTO t VALUES ('', 1)", "NULL").await;
}

#[tokio::test]
async fn partition_values_of_every_type_come_back() {
    let lake = Fixture::with(&[
        "CREATE TABLE t (n int, b boolean, d date, w timestamp, z timestamptz, m decimal(5,2), f double)
         WITH (partitioned_by = ARRAY['b', 'd', 'w', 'z', 'm', 'f'])",
        "INSERT INTO t VALUES (1, true, '0001-01-01', '9999-12-31 01:02:03.000004', '2024-06-01T00:30:00+02:00', -0.5, '-inf')",
        "UPDATE t SET n = 2 WHERE m = -0.5 AND d = DATE '0001-01-01'",
    ])
    .await;
    assert_eq!(
        lake.rows("SELECT * FROM t").await,
        ["2|true|0001-01-01|9999-12-31T01:02:03.000004|2024-05-31T22:30:00Z|-0.50|-inf"]
    );
}

#[tokio::test]
async fn tables_are_created_replaced_and_dropped() {
    let lake = stock().await;
    lake.run("CREATE SCHEMA Empty").await;
    let schemas = lake.lake.source().schemas(None).await.unwrap();
    assert_eq!(schemas.iter().map(|schema| schema.name.as_str()).collect::<Vec<_>>(), ["empty", "main"]);

    let error = lake.refuses("CREATE TABLE STOCK (a int)", "already exists").await;
    assert_eq!(error.condition(), Some(Condition::AlreadyExists));
    assert_eq!(lake.run("CREATE TABLE IF NOT EXISTS stock AS SELECT 1 AS a").await, None);
    assert_eq!(lake.run("CREATE OR REPLACE TABLE stock AS SELECT DISTINCT name FROM stock").await, Some(2));
    assert_eq!(lake.rows("SELECT * FROM stock").await, ["bolt", "nut"]);

    lake.run("DROP TABLE stock").await;
    assert_eq!(files_in(&lake.table("stock")), [lake.entry("stock", 4)]);
    lake.refuses("DROP TABLE stock", "does not exist").await;
    lake.run("DROP TABLE IF EXISTS stock").await;
}

#[tokio::test]
async fn what_would_not_be_done_as_asked_is_refused() {
    let lake = stock().await;
    let chain = format!("SELECT * FROM stock WHERE {}", vec!["shop = 1"; 50_000].join(" OR "));
    for (sql, cause) in [
        ("DELETE FROM stock LIMIT 1", "LIMIT"),
        ("DELETE FROM stock WHERE random() < 0.5", "random()"),
        ("UPDATE stock SET name = 'a' FROM stock o", "MERGE"),
        ("INSERT OVERWRITE stock SELECT * FROM stock", "OVERWRITE"),
        ("CREATE TABLE k (a int PRIMARY KEY)", "PRIMARY KEY"),
        ("CREATE TABLE k (a int, A int)", "ignore case"),
        ("CREATE TABLE k (a int) WITH ('delta.columnMapping.mode' = 'name')", "cannot set"),
        ("CREATE TABLE k (a int, b int, c int) WITH (partitioned_by = ARRAY['a', 'A'])", "named twice"),
        ("DROP TEMPORARY TABLE stock", "cannot run"),
        ("CREATE SCHEMA s WITH (location = '/elsewhere')", "cannot run"),
        ("CREATE VIEW v AS SELECT 1", "cannot run"),
        ("ALTER TABLE stock DROP COLUMN name", "cannot run"),
        ("SELEC 1", "SELEC"),
        ("", "no statement"),
        (&chain, "2000 ORs"),
    ] {
        lake.refuses(sql, cause).await;
    }
}

#[tokio::test]
async fn chains_up_to_the_limit_run() {
    let lake = stock().await;
    let chain = |links: usize, separator: &str, link: &dyn Fn(usize) -> String| {
        (0..links).map(link).collect::<Vec<_>>().join(separator)
    };
    let any = chain(1990, " OR ", &|n| format!("price > {n}"));
    assert_eq!(lake.rows(&format!("SELECT count(*) FROM stock WHERE {any}")).await, ["2"]);
    let all = chain(145, " AND ", &|n| format!("itemid <> {}", n * 2));
    assert_eq!(lake.rows(&format!("SELECT count(*) FROM stock WHERE {all}")).await, ["2"]);
    let rows = chain(1000, ", ", &|n| format!("({n}, 2)"));
    assert_eq!(lake.rows(&format!("SELECT name FROM stock WHERE (shop, itemid) IN ({rows})")).await, ["bolt"]);
    let sum = chain(290, " + ", &|_| "price".into());
    assert_eq!(lake.rows(&format!("SELECT {sum} FROM stock WHERE itemid = 2")).await, ["72.50"]);
    assert_eq!(lake.rows(&chain(500, " UNION ALL ", &|n| format!("SELECT {n}"))).await.len(), 500);
    assert_eq!(lake.run(&format!("DELETE FROM stock WHERE {all}")).await, Some(2));
}
