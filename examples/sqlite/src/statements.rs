//! The pipeline's typed statements as SQL. Each runs inside one transaction.

use lakeql_core::adapter::{Effect, Origin, Payload, PayloadBody, Rows, Statement};
use lakeql_core::{Condition, Error, Ident, Result, TableDefinition};
use rusqlite::Connection;

use crate::catalog::{self, OrFail, each, list, run, select, table_name};
use crate::{commit, values};

pub fn execute(db: &Connection, statement: &Statement) -> Result<Effect> {
    let mut effect = Effect::default();
    match statement {
        // A schema is only the start of its tables' names, and SQLite has no grants.
        Statement::CreateSchema(_) | Statement::CopyGrants { .. } => {}
        Statement::CreateStaging { table, columns } => {
            catalog::create(db, &table_name(table), &TableDefinition::new(columns.clone()))?;
        }
        Statement::CreateLike { table, like } => catalog::create(db, &table_name(table), &like.definition)?,
        Statement::Stage { table, rows } => {
            let insert = |from: &str| run(db, &format!("INSERT INTO {} SELECT * FROM {from}", table_name(table)));
            effect.rows = Some(with_table(db, rows, insert)?);
        }
        Statement::Count(rows) => {
            let count =
                |from: &str| db.query_row(&format!("SELECT count(*) FROM {from}"), [], |row| row.get(0)).or_fail();
            effect.rows = Some(with_table(db, rows, count)?);
        }
        Statement::FindBadKey { rows, keys, allow_repeats } => {
            let null = each(keys, " OR ", |key| format!("{key} IS NULL"));
            let test = format!("GROUP BY {} HAVING {null} OR count(*) > 1 AND NOT {allow_repeats}", list(keys));
            effect.key = with_table(db, rows, |from| first_key(db, keys, &format!("{from} {test}")))?;
        }
        Statement::AddColumns { table, columns } => {
            let present = catalog::describe(db, table)?.ok_or_else(|| Error::missing_table(table))?.definition;
            for column in columns.iter().filter(|column| present.column(&column.name).is_none()) {
                run(db, &format!("ALTER TABLE {} ADD COLUMN {}", table_name(table), catalog::declare(column)))?;
            }
        }
        Statement::Commit(change) => effect = commit::commit(db, change)?,
        Statement::Rename { from, to, .. } => {
            run(db, &format!("ALTER TABLE {} RENAME TO {}", table_name(from), table_name(to)))?;
        }
        Statement::Drop { table, .. } | Statement::DropNote(table) => {
            run(db, &format!("DROP TABLE IF EXISTS {}", table_name(table)))?;
        }
        // A note is a table of one row.
        Statement::PutNote { name, text } => {
            db.execute(&format!("CREATE TABLE {} AS SELECT ?1 AS note", table_name(name)), [text]).or_fail()?;
        }
        Statement::ReadNote(name) => {
            effect.text = match select(db, &format!("SELECT note FROM {}", table_name(name)), [], |row| row.get(0)) {
                Err(error) if error.condition() == Some(Condition::NotFound) => None,
                notes => notes?.pop(),
            };
        }
        Statement::PublishView { .. } => return Err(Error::unsupported("SQLite has no external tables")),
    }
    Ok(effect)
}

/// Gives `work` the quoted name of a table that holds `rows`.
pub fn with_table<T>(db: &Connection, rows: &Rows, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    const PAYLOAD: &str = "temp.payload";
    let batches = match &rows.origin {
        Origin::Table(table) => return work(&table_name(table)),
        Origin::Payload(Payload { body: PayloadBody::Batches(batches), .. }) => batches,
        // The other origins come only to adapters that offer files, a packer or `query_columns`.
        _ => return Err(Error::unsupported("SQLite takes rows from a table or a payload of batches")),
    };
    catalog::create(db, PAYLOAD, &TableDefinition::new(rows.staged_columns()))?;
    batches.iter().try_for_each(|batch| values::insert(db, PAYLOAD, batch))?;
    let result = work(PAYLOAD)?;
    run(db, &format!("DROP TABLE {PAYLOAD}"))?;
    Ok(result)
}

/// The key of the first row of `SELECT … FROM {from}`, each part as text.
pub fn first_key(db: &Connection, keys: &[Ident], from: &str) -> Result<Option<Vec<Option<String>>>> {
    let sql = format!("SELECT {} FROM {from} LIMIT 1", each(keys, ", ", |key| format!("CAST({key} AS TEXT)")));
    Ok(select(db, &sql, [], |row| (0..keys.len()).map(|at| row.get(at)).collect())?.pop())
}
