//! One change to a table's rows.

use lakeql_core::adapter::{Change, Commit, Effect, ROW_NUMBER, Rows, WhenMatched};
use lakeql_core::{ColumnType, Error, Ident, Result};
use rusqlite::Connection;

use crate::catalog::{self, OrFail, each, list, quote, run, table_name};
use crate::rows::{first_key, with_table};

pub fn commit(db: &Connection, commit: &Commit) -> Result<Effect> {
    with_table(db, &commit.rows, |staged| apply(db, commit, &picked(&commit.rows, staged)?))
}

/// `incoming` is a table or a subquery. In the SQL it is `s`, and the target is `t`.
fn apply(db: &Connection, commit: &Commit, incoming: &str) -> Result<Effect> {
    let (target, definition) = (table_name(&commit.table.id), &commit.table.definition);
    let names = || commit.rows.columns.iter().map(|column| &column.name);
    let (mut updated, mut deleted) = (0, 0);
    // Which incoming rows are inserted.
    let mut new = "true".to_owned();

    match &commit.change {
        Change::Create => catalog::create(db, &target, definition)?,
        Change::Append => {}
        Change::Replace { definition } => {
            deleted = run(db, &format!("DELETE FROM {target}"))?;
            if let Some(definition) = definition {
                run(db, &format!("DROP TABLE {target}"))?;
                catalog::create(db, &target, definition)?;
            }
        }
        Change::OverwritePartitions => {
            let parts = definition.partitioning.iter().map(|field| &field.column);
            let same = each(parts, " AND ", |part| format!("t.{part} IS s.{part}"));
            deleted =
                run(db, &format!("DELETE FROM {target} AS t WHERE EXISTS (SELECT 1 FROM {incoming} s WHERE {same})"))?;
        }
        Change::Merge { keys, matched, insert } => {
            let key = list(keys);
            new = format!("{insert} AND NOT coalesce(({key}) IN (SELECT {key} FROM {target}), false)");
            match matched {
                WhenMatched::Keep => {}
                WhenMatched::Delete => {
                    deleted =
                        run(db, &format!("DELETE FROM {target} WHERE ({key}) IN (SELECT {key} FROM {incoming})"))?;
                }
                WhenMatched::Fail => {
                    let known = format!("{incoming} WHERE ({key}) IN (SELECT {key} FROM {target})");
                    if let Some(parts) = first_key(db, keys, &known)? {
                        let parts: Vec<_> = parts.into_iter().flatten().collect();
                        return Err(Error::constraint(format!("{} has the key {parts:?} already", commit.table.id)));
                    }
                }
                WhenMatched::Update { version } => {
                    let set = each(names(), ", ", |name| format!("{name} = s.{name}"));
                    let mut on = each(keys, " AND ", |key| format!("t.{key} = s.{key}"));
                    if let Some(version) = version {
                        let version = comparable(&commit.rows, version)?;
                        on += &format!(" AND (t.{version} IS NULL OR t.{version} < s.{version})");
                    }
                    updated = run(db, &format!("UPDATE {target} AS t SET {set} FROM {incoming} s WHERE {on}"))?;
                }
            }
        }
    }

    let (mut into, mut values) = (list(names()), list(names()));
    if let Some(counter) = &commit.auto_increment {
        let counter = quote(counter.as_str());
        let largest = format!("SELECT coalesce(max({counter}), 0) FROM {target}");
        let largest: i64 = db.query_row(&largest, [], |row| row.get(0)).or_fail()?;
        into += &format!(", {counter}");
        values += &format!(", {largest} + row_number() OVER (ORDER BY {ROW_NUMBER})");
    }
    let inserted = run(db, &format!("INSERT INTO {target} ({into}) SELECT {values} FROM {incoming} WHERE {new}"))?;
    let [rows, inserted, updated, deleted] = [inserted + updated + deleted, inserted, updated, deleted].map(Some);
    Ok(Effect { rows, inserted, updated, deleted })
}

/// The staged rows, with one for each key if the commit picks.
fn picked(rows: &Rows, staged: &str) -> Result<String> {
    let Some(pick) = &rows.pick else { return Ok(staged.into()) };
    let mut order = format!("{ROW_NUMBER} {}", if pick.last { "DESC" } else { "ASC" });
    if let Some(version) = &pick.version {
        order = format!("{} DESC, {order}", comparable(rows, version)?);
    }
    let rank = format!("row_number() OVER (PARTITION BY {} ORDER BY {order})", list(&pick.keys));
    Ok(format!("(SELECT * FROM (SELECT *, {rank} AS lakeql_rank FROM {staged}) WHERE lakeql_rank = 1)"))
}

/// The quoted name of a version column, if SQLite orders its values as their type does.
fn comparable(rows: &Rows, version: &Ident) -> Result<String> {
    if rows.columns.iter().any(|column| column.name == *version && matches!(column.ty, ColumnType::Decimal(..))) {
        return Err(Error::unsupported(format!("the version column {version} is a decimal, which is stored as text")));
    }
    Ok(quote(version.as_str()))
}
