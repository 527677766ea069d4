//! The T-SQL of a copy with a cursor.

use lakeql_core::DataSource;
use lakeql_core::adapter::{Filter, Floor};
use lakeql_fabric::{Fabric, FabricAuth, FabricConfig};

fn filtered(sql: &str, floor: Floor, keeps_order: bool) -> lakeql_core::Result<String> {
    let mut config = FabricConfig::from_url("fabric://127.0.0.1/Sales")?;
    config.auth = Some(FabricAuth::Token("unused".into()));
    let (fabric, mut filter) = (Fabric::new(config)?, Filter::new("a]b".into(), Some(floor)));
    filter.keeps_order = keeps_order;
    fabric.filter(sql, &filter)
}

#[test]
fn only_what_t_sql_allows_in_a_subquery_goes_there() {
    let around = |body: &str| format!("SELECT * FROM ({body}\n) AS lakeql_rows WHERE [a]]b] >= 7 OR [a]]b] IS NULL");
    let with = "WITH a (x) AS (SELECT TOP 1 ')' ORDER BY 1), [b)] AS (SELECT 2 y) /* ; */ ";
    let cases = [
        ("\u{feff}SELECT ';' -- end", false, around("SELECT ';' -- end")),
        ("SELECT * FROM t; -- end\r\n;", false, around("SELECT * FROM t")),
        (&format!(";{with}SELECT * FROM a"), false, format!("{with}{}", around("SELECT * FROM a"))),
        ("SELECT * FROM t ORDER BY t.x", false, around("SELECT * FROM t ")),
        ("SELECT offset FROM t order by x;", true, around("SELECT offset FROM t ") + "\norder by x"),
        ("SELECT * FROM t ORDER BY x OPTION (MAXDOP 1)", false, around("SELECT * FROM t ") + "\nOPTION (MAXDOP 1)"),
        ("(SELECT 1 x) UNION (SELECT 2)", false, around("(SELECT 1 x) UNION (SELECT 2)")),
    ];
    for (sql, keeps_order, expected) in cases {
        assert_eq!(filtered(sql, Floor::Number("7".into()), keeps_order).unwrap(), expected);
    }
    for sql in ["SELECT TOP (5) * FROM t", "SELECT * FROM t ORDER BY x OFFSET 5 ROWS", "SELECT 1; DROP TABLE t"] {
        assert!(filtered(sql, Floor::Number("7".into()), false).is_err(), "{sql}");
    }
}

#[test]
fn a_literal_is_never_above_the_value() {
    let time = "2027-01-02T09:00:00.007000900".parse().unwrap();
    for (floor, literal) in [
        (Floor::Text("it's é\\\n".into()), "N'it''s é\\' + N'\n'"),
        (Floor::Wall(time), "CAST('2027-01-02T09:00:00.006000' AS datetime2(6))"),
        (Floor::Instant(time), "CAST('2027-01-02T09:00:00.007000+00:00' AS datetimeoffset(6))"),
        (Floor::Date(time.date()), "CAST('2027-01-02' AS date)"),
    ] {
        let sql = filtered("SELECT * FROM t", floor, false).unwrap();
        assert!(sql.contains(&format!(">= {literal} OR")), "{sql}");
    }
}
