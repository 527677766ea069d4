//! Random statements, whose answers must be SQLite's. `LAKEQL_SEED` chooses other tables and statements.

mod statements;

use std::fs;

use fastrand::Rng;
use lakeql_core::{Result, SqlOutput};
use rusqlite::Connection;
use rusqlite::types::Value;

use self::statements::{Case, Dialect, TABLES};
use crate::fixture::{Fixture, lines_in_order};

const STATEMENTS: usize = 450;
const MOST_REFUSED: usize = STATEMENTS / 20;

/// Fills a table in both engines, with a few rows to a file.
async fn fill(lake: &Fixture, sqlite: &Connection, random: &mut Rng, table: &str, files: u64) {
    let create = format!("CREATE TABLE {table} (id bigint NOT NULL, a int, b bigint, p int, s varchar)");
    sqlite.execute(&create, []).unwrap();
    lake.run(&format!("{create} {}", if table == "u" { "WITH (partitioned_by = ARRAY['p'])" } else { "" })).await;
    let mut id = 0;
    for _ in 0..files {
        // A file has its own range of values, so that it can be skipped, and often a column of only NULLs.
        let (least, empty_column) = (random.i32(-1..5), random.usize(..7));
        let mut rows = Vec::new();
        for _ in 0..random.usize(1..4) {
            id += random.u32(1..3);
            let cell = |column| match least + random.i32(0..3) {
                _ if column == empty_column || random.usize(..6) == 0 => "NULL".into(),
                value if column == 3 => format!("'v{value}'"),
                value => value.to_string(),
            };
            rows.push(format!("({id}, {})", (0..4).map(cell).collect::<Vec<_>>().join(", ")));
        }
        let insert = format!("INSERT INTO {table} VALUES {}", rows.join(", "));
        sqlite.execute(&insert, []).unwrap();
        lake.run(&insert).await;
    }
}

fn expected(sqlite: &Connection, sql: &str) -> Vec<String> {
    let mut query = sqlite.prepare(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let columns = query.column_count();
    let line = |row: &rusqlite::Row| {
        let cell = |at| match row.get_unwrap(at) {
            Value::Null => "NULL".into(),
            Value::Integer(number) => number.to_string(),
            Value::Text(text) => text,
            other => panic!("{sql} gives {other:?}"),
        };
        Ok((0..columns).map(cell).collect::<Vec<_>>().join("|"))
    };
    query.query_map([], line).unwrap().map(Result::unwrap).collect()
}

/// The rows of a query, or those of the table after a change.
async fn answer(lake: &Fixture, case: &Case) -> Result<Vec<String>> {
    let rows = match lake.lake.sql(&case.sql).await? {
        SqlOutput::Rows(rows) => rows,
        SqlOutput::Done(_) => lake.lake.read(case.table, None).await?,
    };
    let lines = lines_in_order(&rows.into_batch().await?);
    Ok(lines.iter().map(|line| line.replace("true", "1").replace("false", "0")).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn random_statements_give_the_answers_of_sqlite() {
    let seed = std::env::var("LAKEQL_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (lake, sqlite, mut random) = (Fixture::new(), Connection::open_in_memory().unwrap(), Rng::with_seed(seed));
    let versions: Vec<_> = TABLES.into_iter().zip([9, 5, 3]).collect();
    for (table, files) in &versions {
        fill(&lake, &sqlite, &mut random, table, *files).await;
    }
    let (mut wrong, mut refused) = (Vec::new(), Vec::new());
    for _ in 0..STATEMENTS {
        let seed = random.u64(..);
        let (case, twin) = (Case::new(seed, Dialect::Lake), Case::new(seed, Dialect::Sqlite));
        let mut want = expected(&sqlite, &twin.sql);
        match answer(&lake, &case).await {
            Ok(mut got) => {
                if !case.is_ordered {
                    got.sort();
                    want.sort();
                }
                if got != want {
                    wrong.push(format!("{}\n   gives {got:?}\n   and not {want:?}", case.sql));
                }
            }
            Err(error) => refused.push(format!("{}\n   {error}", case.sql)),
        }
        for (table, version) in &versions {
            // Takes a change back.
            let _ = fs::remove_file(lake.entry(table, version + 1));
        }
    }
    println!("{} refused:\n{}", refused.len(), refused.join("\n"));
    assert!(wrong.is_empty(), "seed {seed}, {} wrong:\n{}", wrong.len(), wrong.join("\n"));
    assert!(refused.len() <= MOST_REFUSED, "seed {seed}: {} of {STATEMENTS} refused", refused.len());
}
