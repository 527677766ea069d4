//! `restore` and `maintain`, and saying what they did.

use lakeql::{AsOf, CancellationToken, Chore, Error, Ident, Lake, Maintenance, Restored, Result, TableId, TableKind};
use serde_json::{Value, json};

use super::{DRY_RUN, changing, inspect, reading};
use crate::failure::{Failure, error_json, in_flags, print_error};
use crate::terminal::{counted, say};

pub async fn restore(
    lake: &Lake,
    table: &str,
    as_of: AsOf,
    json: bool,
    stop: &CancellationToken,
) -> Result<(), Failure> {
    let Restored { version, previous } = changing(stop, lake.restore(table, as_of)).await?;
    let (table, source, changed) = (lake.resolve(table)?.to_string(), lake.source().location(), version != previous);
    say(if json {
        json!({ "source": source, "table": table, "version": version, "previous": previous, "changed": changed })
            .to_string()
    } else if changed {
        format!("restored {table} in {source} to version {version}; --as-of {previous} undoes that")
    } else {
        format!("{table} in {source} is at version {version} already, so nothing changed")
    });
    Ok(())
}

pub struct Maintain {
    pub lake: Lake,
    pub options: Maintenance,
    pub json: bool,
    pub stop: CancellationToken,
}

impl Maintain {
    pub async fn run(&self, name: &str, is_schema: bool) -> Result<(), Failure> {
        let Some(tables) = reading(&self.stop, self.tables_of_schema(name, is_schema)).await? else {
            let done = changing(&self.stop, self.lake.maintain(name, self.options)).await?;
            return self.finish(vec![self.report(&self.lake.resolve(name)?, &Ok(done))]);
        };
        let mut reports = Vec::new();
        for (table, kind) in &tables {
            let done = changing(&self.stop, self.maintain(table, *kind)).await.transpose();
            reports.extend(done.map(|done| self.report(table, &done)));
            if self.stop.is_cancelled() {
                break;
            }
        }
        if reports.is_empty() && !self.json {
            say(format_args!("{name} in {}: no tables", self.lake.source().location()));
        }
        self.finish(reports)
    }

    /// `None` if the name is a table's, or no schema's.
    async fn tables_of_schema(&self, name: &str, is_schema: bool) -> Result<Option<Vec<(TableId, TableKind)>>> {
        if !is_schema && self.lake.describe(name).await.is_ok_and(|table| table.is_some()) {
            return Ok(None);
        }
        let schema = match inspect::schema(&self.lake, name).await {
            Ok(Some(schema)) => schema,
            _ if !is_schema => return Ok(None),
            missing => {
                missing?;
                return Err(Error::schema(format!("{} has no schema {name}", self.lake.source().location())));
            }
        };
        Ok(Some(self.lake.tables(&schema).await?.into_iter().map(|it| (schema.table(it.name), it.kind)).collect()))
    }

    /// `None` for a view that is not over lakeql's files.
    async fn maintain(&self, table: &TableId, kind: TableKind) -> Result<Option<Vec<Chore>>> {
        let quoted = |name: &Ident| format!("\"{}\"", name.as_str().replace('"', "\"\""));
        let parts = table.schema.catalog.iter().chain([&table.schema.name, &table.name]);
        let name = Vec::from_iter(parts.map(quoted)).join(".");
        if kind == TableKind::View && self.lake.describe(&name).await?.is_none_or(|view| view.external.is_none()) {
            return Ok(None);
        }
        self.lake.maintain(&name, self.options).await.map(Some)
    }

    /// Tells people at once, and gives the JSON for the end.
    fn report(&self, table: &TableId, done: &Result<Vec<Chore>>) -> Value {
        match done {
            Ok(_) if self.json => {}
            Ok(done) => print_chores(&self.lake, table, done),
            Err(error) => print_error(&error.clone().context(table)),
        }
        let chores = Vec::from_iter(done.iter().flatten().map(chore_json));
        json!({ "table": table.to_string(), "chores": chores, "error": done.as_ref().err().map(error_json) })
    }

    fn finish(&self, tables: Vec<Value>) -> Result<(), Failure> {
        let failed = tables.iter().filter(|table| !table["error"].is_null()).count();
        let summary = format!("{failed} of {} could not be maintained", counted(tables.len() as u64, "table"));
        if self.json {
            let (source, dry_run) = (self.lake.source().location(), self.options.dry_run);
            say(json!({ "source": source, "dry_run": dry_run, "failed": failed, "tables": tables }));
        } else if self.options.dry_run {
            say(DRY_RUN);
        }
        if failed == 0 { Ok(()) } else { Err(Failure::Reported(summary)) }
    }
}

pub fn print_chores(lake: &Lake, table: &TableId, done: &[Chore]) {
    let nothing = if done.is_empty() { " nothing to do" } else { "" };
    say(format_args!("{table} in {}:{nothing}", lake.source().location()));
    done.iter().for_each(|chore| say(format_args!("  {}", in_flags(&chore.to_string()))));
}

fn chore_json(chore: &Chore) -> Value {
    let mut json = match chore {
        Chore::Compact { files, into } => json!({ "kind": "compact", "files": files, "into": into }),
        Chore::Expire { versions, .. } => json!({ "kind": "expire", "versions": versions }),
        Chore::Vacuum { files, bytes } => json!({ "kind": "vacuum", "files": files, "bytes": bytes }),
        Chore::Drop(_) | Chore::Delete(_) => json!({ "kind": "remove" }),
        Chore::Keep(..) | Chore::LeaveOpen(_) => json!({ "kind": "keep" }),
        _ => json!({ "kind": "recover" }),
    };
    json["description"] = in_flags(&chore.to_string()).into();
    json
}
