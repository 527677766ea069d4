//! Staged rows and their keys: checking them, picking one row for each, numbering new ones, and merging by them.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use lakeql_core::adapter::{Commit, Effect, KeyCheck, Pick, ROW_NUMBER, Rows, WhenMatched};
use lakeql_core::{Error, Ident, Records, Result};

use super::merge::{Clause, Merge, TARGET};
use super::{Target, staging};
use crate::DeltaLake;
use crate::engine::{SOURCE, Session, Spool, each, quoted};

pub(super) async fn find_bad_key(lake: &DeltaLake, check: &KeyCheck) -> Result<Option<Vec<Option<String>>>> {
    let KeyCheck { rows, keys, allow_repeats } = check;
    let columns: Vec<_> =
        keys.iter().filter_map(|key| rows.columns.iter().find(|it| it.name == *key)).cloned().collect();
    let keys = spelled(keys, rows)?;
    let mut session = Session::new(&lake.storage);
    session.stage(Spool::of(staging::read(lake, rows, &columns).await?).await?)?;
    let list = each(&keys, ", ", str::to_owned);
    let null = each(&keys, " OR ", |key| format!("{key} IS NULL"));
    let bad =
        if *allow_repeats { format!("WHERE {null}") } else { format!("GROUP BY {list} HAVING count(*) > 1 OR {null}") };
    let found = session.fetch(&format!("SELECT {list} FROM {SOURCE} {bad} ORDER BY {list} LIMIT 1"), &[]).await?;
    first_key(&found)
}

/// The rows that a commit adds without matching them to the table's, under the names of their columns.
pub(super) async fn new_rows(target: &Target, commit: &Commit) -> Result<Records> {
    let rows = &commit.rows;
    if rows.pick.is_none() && commit.auto_increment.is_none() {
        return staging::read(&target.lake, rows, &rows.columns).await;
    }
    let session = staged(target, rows).await?;
    let mut values: Vec<_> = rows.columns.iter().map(|column| quoted(&column.name)).collect();
    if let Some(column) = &commit.auto_increment {
        values.push(format!("{} AS {}", next_number(&session, target, column).await?, quoted(column)));
    }
    session.select(&format!("SELECT {} FROM {SOURCE} s", values.join(", ")), &[]).await
}

pub(super) async fn merge(
    target: &Target,
    commit: &Commit,
    keys: &[Ident],
    matched: &WhenMatched,
    insert: bool,
) -> Result<Effect> {
    let table = target.table.as_ref().ok_or_else(|| Error::missing_table(&target.log.id))?;
    let mut session = staged(target, &commit.rows).await?;
    let keys = spelled(keys, &commit.rows)?;
    let on = each(&keys, " AND ", |key| format!("s.{key} = t.{key}"));
    let incoming =
        |name: &Ident| commit.rows.columns.iter().any(|it| it.name == *name).then(|| format!("s.{}", quoted(name)));
    let mut merge = Merge::new("t", Some(("s", on.clone())));
    match matched {
        WhenMatched::Update { version } => {
            let version = spelled(version.as_slice(), &commit.rows)?;
            let newer = each(&version, "", |column| format!("t.{column} IS NULL OR t.{column} < s.{column}"));
            let updated = |name: &Ident| match (incoming(name)?, commit.rows.flag_of(name)) {
                (value, Some(flag)) => {
                    Some(format!("CASE WHEN s.{} THEN {value} ELSE t.{} END", quoted(flag), quoted(name)))
                }
                (value, None) => Some(value),
            };
            let values = target.definition.columns.iter().map(|column| updated(&column.name)).collect();
            merge.matched.push(Clause { condition: Some(newer).filter(|it| !it.is_empty()), values: Some(values) });
        }
        WhenMatched::Delete => merge.matched.push(Clause { condition: None, values: None }),
        WhenMatched::Keep => {}
        WhenMatched::Fail => {
            session.register(TARGET, session.scan(table, None, false)?)?;
            let list = each(&keys, ", ", |key| format!("s.{key}"));
            let known =
                format!("SELECT {list} FROM {SOURCE} s LEFT SEMI JOIN {TARGET} t ON {on} ORDER BY {list} LIMIT 1");
            if let Some(key) = first_key(&session.fetch(&known, &[]).await?)? {
                let parts = keys
                    .iter()
                    .zip(key)
                    .map(|(name, value)| format!("{name} = {}", value.unwrap_or_default().escape_debug()));
                let key = parts.collect::<Vec<_>>().join(", ");
                return Err(Error::constraint(format!("{} already has a row with the key {key}", target.log.id)));
            }
        }
    }
    if insert {
        let mut values = Vec::new();
        for column in &target.definition.columns {
            values.push(match &commit.auto_increment {
                Some(name) if *name == column.name => Some(next_number(&session, target, name).await?),
                _ => incoming(&column.name),
            });
        }
        merge.unmatched.push(Clause { condition: None, values: Some(values) });
    }
    merge.has_window = commit.auto_increment.is_some();
    merge.run("MERGE", &mut session, target).await
}

/// A session in which [`SOURCE`] has the rows, or the one picked for each key.
async fn staged(target: &Target, rows: &Rows) -> Result<Session> {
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
async fn next_number(session: &Session, target: &Target, column: &Ident) -> Result<String> {
    let mut largest = None;
    if let Some(table) = &target.table
        && let Some(column) = table.definition.column(column)
    {
        session.register(TARGET, session.scan(table, None, false)?)?;
        let found =
            session.fetch(&format!("SELECT CAST(max({}) AS BIGINT) FROM {TARGET}", quoted(&column.name)), &[]).await?;
        largest = first_key(&found)?.and_then(|mut row| row.remove(0));
    }
    Ok(format!("{} + CAST(row_number() OVER (ORDER BY s.{ROW_NUMBER}) AS BIGINT)", largest.as_deref().unwrap_or("0")))
}

/// The names as the rows' columns spell them.
fn spelled(names: &[Ident], rows: &Rows) -> Result<Vec<Ident>> {
    let spelled = |name: &Ident| match rows.columns.iter().find(|column| column.name == *name) {
        Some(column) => Ok(column.name.clone()),
        None => Err(Error::schema(format!("the input has no column {name}"))),
    };
    names.iter().map(spelled).collect()
}

fn first_key(found: &RecordBatch) -> Result<Option<Vec<Option<String>>>> {
    let parts = found.columns().iter().map(|part| part.is_valid(0).then(|| array_value_to_string(part, 0)).transpose());
    Ok((found.num_rows() > 0).then(|| parts.collect()).transpose()?)
}
