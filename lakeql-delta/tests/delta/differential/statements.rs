//! Random SQL. One seed gives the same statement in both dialects.

use fastrand::Rng;

/// Each has the columns `id`, which is unique, `a`, `b`, `p` and the text `s`.
pub const TABLES: [&str; 3] = ["t", "u", "k"];

const COMPARISONS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Lake,
    /// A change is written as the query for the rows that it leaves.
    Sqlite,
}

pub struct Case {
    pub sql: String,
    /// The table that it reads first, or changes.
    pub table: &'static str,
    pub is_ordered: bool,
}

impl Case {
    pub fn new(seed: u64, dialect: Dialect) -> Self {
        let mut writer = Writer { random: Rng::with_seed(seed), dialect, aliases: 0 };
        let table = writer.pick(&["t", "t", "u"]);
        let kind = writer.random.usize(..15);
        let sql = match kind {
            0 | 1 => writer.ordered(table),
            2..=4 => writer.aggregate(table),
            5..=7 => writer.join(table),
            8 | 9 => format!("SELECT id FROM {table} x WHERE {}", writer.condition(&["x"], 2)),
            10 => {
                format!("SELECT id, {} AS c, {} AS d FROM {table} x", writer.condition(&["x"], 1), writer.scalar("x"))
            }
            11 => writer.set_operation(table),
            12 | 13 => writer.update_or_delete(table),
            _ => writer.merge(table),
        };
        Self { sql, table, is_ordered: kind < 2 }
    }
}

struct Writer {
    random: Rng,
    dialect: Dialect,
    aliases: usize,
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn either(&self, lake: String, sqlite: String) -> String {
        if self.dialect == Dialect::Lake { lake } else { sqlite }
    }

    fn constant(&mut self) -> String {
        if self.random.usize(..12) == 0 { "NULL".into() } else { self.random.i32(-1..8).to_string() }
    }

    fn column(&mut self, tables: &[&str]) -> String {
        format!("{}.{}", self.pick(tables), self.pick(&["a", "a", "b", "b", "p", "p", "id"]))
    }

    fn number(&mut self, tables: &[&str]) -> String {
        let column = self.column(tables);
        match self.random.usize(..14) {
            0 => format!("({column} + 1)"),
            1 => format!("({column} - {})", self.column(tables)),
            2 => format!("coalesce({column}, {})", self.constant()),
            3 => format!("nullif({column}, {})", self.constant()),
            4 => format!("CASE WHEN {} THEN {column} END", self.test(tables)),
            _ => column,
        }
    }

    /// A condition with no subquery.
    fn test(&mut self, tables: &[&str]) -> String {
        let (value, not, operator) = (self.number(tables), self.pick(&["", "NOT "]), self.pick(&COMPARISONS));
        let [first, second, third] = [(); 3].map(|()| self.constant());
        match self.random.usize(..12) {
            0 => format!("{value} IS {not}NULL"),
            1 => format!("{value} {not}IN ({first}, {second}, {third}, 2)"),
            2 => format!("{value} {not}BETWEEN {first} AND {second}"),
            3 => format!("({value} IS {not}DISTINCT FROM {first})"),
            4 => format!("{}.s {operator} 'v{}'", self.pick(tables), self.random.u8(..6)),
            5 => format!("{value} {operator} {}", self.number(tables)),
            6 => format!("({value}, {}) {operator} ({first}, {second})", self.column(tables)),
            7 => {
                let (link, other) = (self.pick(&["AND", "OR"]), self.pick(&["", "NOT "]));
                format!("({value} {not}IN ({first}, 1, 3, 5) {link} {value} {other}IN ({second}, {third}, 0, 4))")
            }
            _ => format!("{value} {operator} {first}"),
        }
    }

    fn condition(&mut self, tables: &[&str], depth: usize) -> String {
        if depth == 0 {
            return if self.random.usize(..5) < 2 { self.subquery_test(tables) } else { self.test(tables) };
        }
        let inner = self.condition(tables, depth - 1);
        match self.random.usize(..10) {
            0 | 1 => format!("({inner} AND {})", self.condition(tables, depth - 1)),
            2 | 3 => format!("({inner} OR {})", self.condition(tables, depth - 1)),
            4 | 5 => format!("(NOT ({inner}))"),
            6 => {
                format!("(({inner}) IS {})", self.pick(&["NULL", "NOT NULL", "TRUE", "NOT TRUE", "FALSE", "NOT FALSE"]))
            }
            7 => format!("CASE WHEN {inner} THEN {} ELSE {} END", self.test(tables), self.test(tables)),
            _ => inner,
        }
    }

    /// The alias of a subquery's table, and its FROM and WHERE, which may refer to `outer` by one of `links`.
    fn inner_rows(&mut self, outer: &str, links: &[&str]) -> (String, String) {
        self.aliases += 1;
        let (alias, table) = (format!("i{}", self.aliases), self.pick(&TABLES));
        let filter = match self.random.usize(..8) {
            0..=2 => "1 = 1".into(),
            3 if self.aliases < 3 => self.subquery_test(&[&alias]),
            _ => self.test(&[&alias]),
        };
        let link = match self.random.bool() {
            true => format!(" AND {} {} {}", self.column(&[&alias]), self.pick(links), self.column(&[outer])),
            false => String::new(),
        };
        let rows = format!("FROM {table} {alias} WHERE {filter}{link}");
        (alias, rows)
    }

    fn aggregate_of(&mut self, tables: &[&str]) -> String {
        match self.pick(&["min(", "max(", "min(", "max(", "sum(", "count(", "count(DISTINCT ", "sum(DISTINCT ", "*"]) {
            "*" => "count(*)".into(),
            function => format!("{function}{})", self.number(tables)),
        }
    }

    /// A table, or a query with its columns.
    fn relation(&mut self, table: &str) -> String {
        match self.random.usize(..12) {
            0 => format!("(SELECT * FROM {table} z ORDER BY {} {}, id LIMIT 5)", self.column(&["z"]), self.direction()),
            1 => format!("(SELECT count(*) AS id, min(a) AS a, sum(b) AS b, p, max(s) AS s FROM {table} GROUP BY p)"),
            2 => format!("(SELECT id, 2 AS a, coalesce(b, 0) AS b, p, s FROM {table} z WHERE {})", self.test(&["z"])),
            3 => format!("(SELECT * FROM {table} UNION ALL SELECT id, b, a, NULL, s FROM k)"),
            _ => table.into(),
        }
    }

    fn scalar(&mut self, outer: &str) -> String {
        if self.random.usize(..6) == 0 {
            let (column, filter) = (self.column(&["z"]), self.test(&["z"]));
            return format!("(SELECT {column} AS v FROM k z WHERE {filter} ORDER BY 1 {} LIMIT 1)", self.direction());
        }
        let (alias, rows) = self.inner_rows(outer, &["="]);
        let having = self.pick(&["", "", "", " HAVING count(*) < 2", " HAVING count(*) > 1"]);
        format!("(SELECT {} AS v {rows}{having})", self.aggregate_of(&[&alias]))
    }

    fn subquery_test(&mut self, tables: &[&str]) -> String {
        let (outer, not, operator) = (self.pick(tables), self.pick(&["", "NOT "]), self.pick(&COMPARISONS));
        let value = if self.random.usize(..8) == 0 { self.constant() } else { self.number(&[outer]) };
        let (alias, rows) = self.inner_rows(outer, &["=", "=", "<", "<>"]);
        let query = match self.random.usize(..8) {
            0 => self.scalar(outer),
            1 => format!("(SELECT DISTINCT {} AS v {rows})", self.number(&[&alias])),
            _ => format!("(SELECT {} AS v {rows})", self.number(&[&alias])),
        };
        match self.random.usize(..10) {
            0 | 1 => format!("{not}EXISTS {query}"),
            2 => format!("{value} {operator} {}", self.scalar(outer)),
            3 | 4 => {
                let (quantifier, fold, decisive) = if not.is_empty() { ("ANY", "max", 1) } else { ("ALL", "min", 0) };
                let each = format!("{value} {operator} v");
                let folded = format!(
                    "(SELECT CASE WHEN {fold}({each}) = {decisive} THEN {decisive} \
                     WHEN count(*) = count({each}) THEN 1 - {decisive} END FROM {query})"
                );
                self.either(format!("{value} {operator} {quantifier} {query}"), folded)
            }
            5 => format!("({value}, {}) {not}IN (SELECT {alias}.a, {alias}.p {rows})", self.column(&[outer])),
            _ => format!("{value} {not}IN {query}"),
        }
    }

    fn filter(&mut self, tables: &[&str]) -> String {
        match self.random.usize(..4) {
            0 => format!("WHERE {}", self.condition(tables, 1)),
            1 => format!("WHERE {}", self.test(tables)),
            _ => String::new(),
        }
    }

    fn direction(&mut self) -> String {
        format!("{} NULLS {}", self.pick(&["ASC", "DESC"]), self.pick(&["FIRST", "LAST"]))
    }

    fn ordered(&mut self, table: &str) -> String {
        let (first, filter) = (self.number(&["x"]), self.filter(&["x"]));
        let limit = format!("LIMIT {} OFFSET {}", self.random.usize(1..6), self.pick(&["0", "0", "2"]));
        let (one, two) = (self.direction(), self.direction());
        let rows = format!("FROM {} x {filter}", self.relation(table));
        match self.random.usize(..5) {
            0 => format!("SELECT DISTINCT {first} AS c {rows} ORDER BY 1 {one} {limit}"),
            1 => {
                let total = self.aggregate_of(&["x"]);
                format!("SELECT {total} AS c {rows} GROUP BY {first} ORDER BY 1 {one} {limit}")
            }
            2 => {
                let function = self.pick(&["rank()", "count(x.b)", "sum(x.a)", "max(x.p)"]);
                let window = format!("{function} OVER (PARTITION BY x.p ORDER BY {first} {two})");
                format!("SELECT {window} AS c, id {rows} ORDER BY 1 {one}, 2 {limit}")
            }
            _ => format!("SELECT {first} AS c, x.s {rows} ORDER BY 1 {one}, 2 {two} {limit}"),
        }
    }

    fn aggregate(&mut self, table: &str) -> String {
        let totals: Vec<_> =
            (0..self.random.usize(1..4)).map(|at| format!("{} AS c{at}", self.aggregate_of(&["x"]))).collect();
        let rows = format!("{} FROM {} x {}", totals.join(", "), self.relation(table), self.filter(&["x"]));
        match self.random.usize(..5) {
            0 => format!("SELECT {} AS g, {rows} GROUP BY 1", self.number(&["x"])),
            1 => format!("SELECT x.s, {rows} GROUP BY x.s HAVING {} > {}", self.aggregate_of(&["x"]), self.constant()),
            _ => format!("SELECT {rows}"),
        }
    }

    fn join(&mut self, table: &str) -> String {
        let (other, both) = (self.pick(&TABLES), ["x", "y"]);
        let (table, other) = (self.relation(table), self.relation(other));
        let operator = self.pick(&["=", "=", "=", "=", "<", "IS NOT DISTINCT FROM"]);
        let mut on = format!("({} {operator} {})", self.number(&["x"]), self.number(&["y"]));
        if self.random.usize(..3) == 0 {
            on = format!("{on} {} {}", self.pick(&["AND", "AND", "OR"]), self.condition(&both, 0));
        }
        let kind = self.pick(&["INNER", "LEFT", "RIGHT", "FULL", "LEFT", "FULL", "CROSS", "LEFT SEMI", "LEFT ANTI"]);
        let rows = match kind {
            "CROSS" => format!("{table} x CROSS JOIN {other} y WHERE {on}"),
            "LEFT SEMI" | "LEFT ANTI" => {
                let not = if kind == "LEFT ANTI" { "NOT" } else { "" };
                return self.either(
                    format!("SELECT x.id FROM {table} x {kind} JOIN {other} y ON {on}"),
                    format!("SELECT x.id FROM {table} x WHERE {not} EXISTS (SELECT 1 FROM {other} y WHERE {on})"),
                );
            }
            _ => format!("{table} x {kind} JOIN {other} y ON {on} {}", self.filter(&both)),
        };
        match self.random.usize(..4) {
            0 => format!("SELECT {} AS c, {} AS d FROM {rows}", self.aggregate_of(&both), self.aggregate_of(&both)),
            1 => {
                let (value, direction) = (self.column(&both), self.direction());
                format!("SELECT * FROM (SELECT {value} AS c FROM {rows} ORDER BY 1 {direction} LIMIT 4) top4")
            }
            _ => format!("SELECT x.id, y.id AS other, {} AS c FROM {rows}", self.number(&both)),
        }
    }

    fn set_operation(&mut self, table: &str) -> String {
        let [left, right] = [table, self.pick(&TABLES)]
            .map(|table| format!("SELECT {} AS c FROM {table} x {}", self.number(&["x"]), self.filter(&["x"])));
        let operation = self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]);
        let sql = format!("{left} {operation} {right}");
        let Some(plain) = operation.strip_suffix(" ALL").filter(|plain| *plain != "UNION") else { return sql };
        let [left, right] =
            [left, right].map(|rows| format!("SELECT c, row_number() OVER (PARTITION BY c) FROM ({rows})"));
        self.either(sql, format!("SELECT c FROM ({left} {plain} {right})"))
    }

    fn update_or_delete(&mut self, table: &str) -> String {
        let (condition, value) = (self.condition(&["x"], 1), self.number(&["x"]));
        match self.random.bool() {
            true => self.either(
                format!("DELETE FROM {table} x WHERE {condition}"),
                format!("SELECT * FROM {table} x WHERE ({condition}) IS NOT TRUE"),
            ),
            false => self.either(
                format!("UPDATE {table} x SET p = {value} WHERE {condition}"),
                format!("SELECT id, a, b, CASE WHEN {condition} THEN {value} ELSE p END, s FROM {table} x"),
            ),
        }
    }

    fn merge(&mut self, table: &str) -> String {
        let source = self.pick(&TABLES);
        let [delete, update, insert] = [&["x", "y"][..], &["x", "y"], &["y"]].map(|tables| self.condition(tables, 0));
        self.either(
            format!(
                "MERGE INTO {table} x USING {source} y ON x.id = y.id WHEN MATCHED AND {delete} THEN DELETE \
                 WHEN MATCHED AND {update} THEN UPDATE SET a = y.b \
                 WHEN NOT MATCHED AND {insert} THEN INSERT VALUES (y.id, y.a, y.b, y.p, y.s)"
            ),
            format!(
                "SELECT x.id, CASE WHEN y.id IS NOT NULL AND {update} THEN y.b ELSE x.a END, x.b, x.p, x.s \
                 FROM {table} x LEFT JOIN {source} y ON x.id = y.id WHERE (y.id IS NOT NULL AND {delete}) IS NOT TRUE \
                 UNION ALL SELECT * FROM {source} y WHERE y.id NOT IN (SELECT id FROM {table}) AND {insert}"
            ),
        )
    }
}
