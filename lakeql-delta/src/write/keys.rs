//! Staged rows and their keys: checking them, and merging by them.

use lakeql_core::adapter::{Commit, Effect, KeyCheck, WhenMatched};
use lakeql_core::{Error, Ident, Records, Result};

use super::incoming::{first_key, incoming, next_number, spelled, staged, updated};
use super::merge::{Clause, Merge, TARGET};
use super::sync::Syncing;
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
    if rows.pick.is_none() && rows.deletion.is_none() && commit.auto_increment.is_none() {
        return staging::read(&target.lake, rows, &rows.columns).await;
    }
    let session = staged(target, rows).await?;
    let mut values: Vec<_> = rows.columns.iter().map(|column| quoted(&column.name)).collect();
    if let Some(column) = &commit.auto_increment {
        values.push(format!("{} AS {}", next_number(&session, target, column).await?, quoted(column)));
    }
    let stored = each(rows.deletion.as_slice(), "", |deletion| format!("WHERE NOT {deletion}"));
    session.select(&format!("SELECT {} FROM {SOURCE} s {stored}", values.join(", ")), &[]).await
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
    if let (Some(rules), WhenMatched::Update { version }) = (&commit.sync, matched) {
        let version = spelled(version.as_slice(), &commit.rows)?.pop();
        return Syncing { target, table, commit, rules, keys, version }.run(session).await;
    }
    let mut merge = Merge::new("t", Some(("s", on.clone())));
    match matched {
        WhenMatched::Update { version } => {
            let version = spelled(version.as_slice(), &commit.rows)?;
            let newer = each(&version, "", |column| format!("t.{column} IS NULL OR t.{column} < s.{column}"));
            let values = target.definition.columns.iter().map(|column| updated(&commit.rows, &column.name)).collect();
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
                _ => incoming(&commit.rows, &column.name),
            });
        }
        merge.unmatched.push(Clause { condition: None, values: Some(values) });
    }
    merge.has_window = commit.auto_increment.is_some();
    merge.run("MERGE", &mut session, target).await
}
