//! Staged rows in SQL, where they are `s` and the table's are `t`: one for each key, their values, and their numbers.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use lakeql_core::adapter::{Pick, ROW_NUMBER, Rows};
use lakeql_core::{Error, Ident, Result};

use super::merge::TARGET;
use super::{Target, staging};
use crate::engine::{SOURCE, Session, Spool, each, quoted};

/// The value of a column in a new row, if the rows have one.
pub(super) fn incoming(rows: &Rows, name: &Ident) -> Option<String> {
    rows.columns.iter().any(|it| it.name == *name).then(|| format!("s.{}", quoted(name)))
}

/// The same in an updated row.
pub(super) fn updated(rows: &Rows, name: &Ident) -> Option<String> {
    Some(match (incoming(rows, name)?, rows.flag_of(name)) {
        (value, Some(flag)) => format!("CASE WHEN s.{} THEN {value} ELSE t.{} END", quoted(flag), quoted(name)),
        (value, None) => value,
    })
}

/// A session in which [`SOURCE`] has the rows, or the one picked for each key.
pub(super) async fn staged(target: &Target, rows: &Rows) -> Result<Session> {
    let mut session = Session::new(&target.lake.storage);
    session.stage(staging::spool(&target.lake, rows).await?)?;
    if let Some(Pick { keys, version, last }) = &rows.pick {
        let keys = each(&spelled(keys, rows)?, ", ", str::to_owned);
        let version = each(&spelled(version.as_slice(), rows)?, "", |column| format!("{column} DESC NULLS LAST, "));
        let rank = format!(
            "row_number() OVER (PARTITION BY {keys} ORDER BY {version}{ROW_NUMBER} {})",
            if *last { "DESC" } else { "ASC" }
        );
        let picked = session.select(&format!("SELECT * FROM {SOURCE} QUALIFY {rank} = 1"), &[]).await?;
        session.stage(Spool::of(picked).await?)?;
    }
    Ok(session)
}

/// SQL that numbers the rows of `s` in input order, from above the table's largest value.
pub(super) async fn next_number(session: &Session, target: &Target, column: &Ident) -> Result<String> {
    let largest = largest(session, target, column).await?;
    Ok(format!("{largest} + CAST(row_number() OVER (ORDER BY s.{ROW_NUMBER}) AS BIGINT)"))
}

/// The largest value of an auto-increment column.
pub(super) async fn largest(session: &Session, target: &Target, column: &Ident) -> Result<String> {
    let mut largest = None;
    if let Some(table) = &target.table
        && let Some(column) = table.definition.column(column)
    {
        session.register(TARGET, session.scan(table, None, false)?)?;
        let found =
            session.fetch(&format!("SELECT CAST(max({}) AS BIGINT) FROM {TARGET}", quoted(&column.name)), &[]).await?;
        largest = first_key(&found)?.and_then(|mut row| row.remove(0));
    }
    Ok(largest.unwrap_or("0".into()))
}

/// The names as the rows' columns spell them.
pub(super) fn spelled(names: &[Ident], rows: &Rows) -> Result<Vec<Ident>> {
    let spelled = |name: &Ident| match rows.columns.iter().find(|column| column.name == *name) {
        Some(column) => Ok(column.name.clone()),
        None => Err(Error::schema(format!("the input has no column {name}"))),
    };
    names.iter().map(spelled).collect()
}

pub(super) fn first_key(found: &RecordBatch) -> Result<Option<Vec<Option<String>>>> {
    let parts = found.columns().iter().map(|part| part.is_valid(0).then(|| array_value_to_string(part, 0)).transpose());
    Ok((found.num_rows() > 0).then(|| parts.collect()).transpose()?)
}
