//! Making an earlier snapshot of an Iceberg table current.
//!
//! The table keeps its present columns, so a snapshot that they would not show whole is refused.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use lakeql_core::adapter::Restores;
use lakeql_core::{AsOf, Column, ColumnType, Error, ErrorKind, Outcome, Restored, Result, TableId};

use crate::history::timestamp;
use crate::protocol::Stakes;
use crate::{Trino, result, sql};

#[async_trait]
impl Restores for Trino {
    async fn restore(&self, table: &TableId, as_of: AsOf) -> Result<Restored> {
        let versions = self.versions(table).await?;
        let version = match as_of {
            AsOf::Version(version) => version,
            AsOf::Time(time) => self.version_at(table, time).await?,
        };
        let current = versions.iter().find(|it| it.is_current).or(versions.last());
        let Some(current) = current.filter(|_| versions.iter().any(|it| it.version == version)) else {
            return Err(Error::query(format!("{table} has no version {version}, or it has expired"))
                .advise("Its history lists those that can be restored"));
        };
        if version != current.version {
            self.check_restorable(table, version).await?;
            self.roll_back(table, version).await?;
        }
        Ok(Restored { version, previous: current.version })
    }
}

impl Trino {
    /// Only the table's own log knows of earlier restores, and only a plan tells what Trino found there.
    async fn version_at(&self, table: &TableId, time: DateTime<Utc>) -> Result<i64> {
        let past = format!("least({}, now() - INTERVAL '0.001' SECOND)", timestamp(time));
        let plan = match self.plan(&format!("SELECT * FROM {} FOR TIMESTAMP AS OF {past}", sql::table(table))).await {
            Ok(plan) => plan,
            Err(error) => return self.before_replacement(table, time, error).await,
        };
        let snapshot =
            |(_, rest): (_, &str)| rest.split(|it: char| it != '-' && !it.is_ascii_digit()).next()?.parse().ok();
        plan.rsplit_once("$data@").and_then(snapshot).ok_or_else(|| {
            Error::unsupported(format!("Trino does not tell which version {table} had at {time}"))
                .advise("Give the version, from its history")
        })
    }

    async fn check_restorable(&self, table: &TableId, version: i64) -> Result<()> {
        let (session, name) = (self.session()?, sql::table(table));
        let old = format!("{name} FOR VERSION AS OF {version}");
        let (then, now) = futures::try_join!(self.fields(&old), self.fields(&name))?;
        let mut dropped = Vec::new();
        for (column, id) in &then {
            match now.iter().find(|(new, new_id)| new_id == id && (id.is_some() || new.name == column.name)) {
                Some((new, _)) if reads_as(&column.ty, &new.ty) => {}
                Some(_) => return Err(lost_column(table, version, column)),
                None => dropped.push(column),
            }
        }
        // Asking for the files' times has Trino find each of them, with no row read.
        let counted = dropped.iter().map(|column| sql::ident(&column.name)).chain(["\"$file_modified_time\"".into()]);
        let query = format!("SELECT {} FROM {old}", sql::list(counted.map(|column| format!("count({column})"))));
        let counts = session.texts(&query).await.map_err(|error| match error.kind() {
            ErrorKind::Query | ErrorKind::Storage => {
                error.context(format_args!("version {version} of {table} cannot be read, and its files may be gone"))
            }
            _ => error,
        })?;
        let lost = dropped.into_iter().zip(counts.concat()).find(|(_, count)| count.as_deref() != Some("0"));
        lost.map_or(Ok(()), |(column, _)| Err(lost_column(table, version, column)))
    }

    /// The columns of a version, each with its field id if the plan shows that. A column that was dropped and added
    /// again has another id, and none of the old values.
    async fn fields(&self, from: &str) -> Result<Vec<(Column, Option<u32>)>> {
        let (all, none) = (format!("SELECT * FROM {from}"), format!("SELECT * FROM {from} LIMIT 0"));
        let (plan, empty) = futures::try_join!(self.plan(&all), self.session()?.run(&none, Stakes::Read))?;
        // Such as `price := 2:price:double`.
        let handles = Vec::from_iter(plan.lines().filter_map(|line| line.split_once(" := ")?.1.split_once(':')));
        let with_id = |column: Column| {
            let start = format!("{}:", column.name.as_str());
            let handle = handles.iter().find(|(_, rest)| rest.to_lowercase().starts_with(&start));
            (column, handle.and_then(|(id, _)| id.parse().ok()))
        };
        Ok(result::columns(&empty)?.into_iter().map(with_id).collect())
    }

    async fn plan(&self, query: &str) -> Result<String> {
        Ok(self.session()?.value(&format!("EXPLAIN {query}")).await?.unwrap_or_default())
    }

    async fn roll_back(&self, table: &TableId, version: i64) -> Result<()> {
        let procedure = sql::in_catalog(&table.schema, "system.rollback_to_snapshot");
        let (schema, name) = (sql::name_literal(&table.schema.name), sql::name_literal(&table.name));
        let session = self.session()?;
        let done =
            match session.run(&format!("CALL {procedure}({schema}, {name}, {version})"), Stakes::Definition).await {
                // Later releases have deprecated the call.
                Err(error) if error.message().contains("PROCEDURE_NOT_FOUND") => {
                    let execute = format!("ALTER TABLE {} EXECUTE rollback_to_snapshot({version})", sql::table(table));
                    session.run(&execute, Stakes::Write).await
                }
                done => done,
            };
        done.map(drop).map_err(|error| match error.outcome() {
            Outcome::Unchanged => error,
            _ => error.advise(format_args!("The restore may have landed, or may yet: look at the history of {table}")),
        })
    }
}

/// Whether Iceberg reads files of the type `old` as `new`.
fn reads_as(old: &ColumnType, new: &ColumnType) -> bool {
    match (old, new) {
        (ColumnType::List(old), ColumnType::List(new)) => reads_as(old, new),
        (ColumnType::Map(old_key, old), ColumnType::Map(new_key, new)) => {
            reads_as(old_key, new_key) && reads_as(old, new)
        }
        (ColumnType::Struct(old), ColumnType::Struct(new)) => {
            old.iter().all(|old| new.iter().any(|new| new.name == old.name && reads_as(&old.ty, &new.ty)))
        }
        _ => old == new || old.is_promoted_to(new),
    }
}

fn lost_column(table: &TableId, version: i64, Column { name, ty, .. }: &Column) -> Error {
    Error::schema(format!(
        "column {name} of version {version}, a {ty}, has since been dropped or retyped, and restoring {table} would not \
         bring it back"
    ))
    .advise(format_args!("Copy SELECT * FROM {table} FOR VERSION AS OF {version} by a full load with schema `replace`"))
}
