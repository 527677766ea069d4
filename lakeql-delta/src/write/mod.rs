//! A write's operations on rows: staging, checking and committing them.

mod file_pages;
mod incoming;
mod keys;
mod merge;
mod staging;
mod sync;
mod target;
mod traits;

use lakeql_core::adapter::{Change, Commit, Effect, Origin};
use lakeql_core::{Column, Error, Result, TableDefinition};

pub(crate) use self::merge::{Clause, Merge};
pub(crate) use self::staging::Staging;
pub(crate) use self::target::{Target, Written};
use crate::DeltaLake;
use crate::engine::conform;
use crate::log::{Removal, Table};

async fn commit(lake: &DeltaLake, commit: &Commit) -> Result<Effect> {
    let log = lake.log(&commit.table.id)?;
    let mut target = match &commit.change {
        Change::Create => Target::create(lake, log, &commit.table.definition).await?,
        Change::Replace { definition: Some(definition) } => {
            Target::of(lake, log.existing().await?)?.redefine(definition)?
        }
        _ => {
            let table = log.existing().await?;
            // The change was made for the table that the commit describes.
            if !commit.alteration.is_empty() && table.definition != commit.table.definition {
                return Err(log.conflict("changed the columns of"));
            }
            Target::of(lake, table)?.alter(&commit.alteration)?
        }
    };
    if commit.base.zip(target.table.as_ref()).is_some_and(|(base, table)| base != table.version() as i64) {
        return Err(target.log.conflict("changed the rows of"));
    }
    target.load.clone_from(&commit.load);
    target.reads_rows =
        commit.auto_increment.is_some() || commit.base.is_some() || matches!(commit.change, Change::Merge { .. });
    if !fits(commit, &target.definition) {
        return Err(target.log.conflict("changed the columns or partitioning of"));
    }
    let removal = match &commit.change {
        Change::Merge { keys, matched, insert } => return keys::merge(&target, commit, keys, matched, *insert).await,
        Change::Create | Change::Append => Removal::Nothing,
        Change::Replace { .. } => Removal::Everything,
        Change::OverwritePartitions => Removal::Partitions,
    };
    if matches!(removal, Removal::Everything | Removal::Partitions) {
        target.table.as_ref().map_or(Ok(()), Table::check_removable)?;
    }
    let written = match &commit.rows.origin {
        Origin::Files(_) if commit.rows.pick.is_some() || commit.auto_increment.is_some() => {
            return Err(Error::unsupported("files are committed as they are, with no row picked or numbered"));
        }
        Origin::Files(files) => Written::staged(files),
        _ => {
            let rows = keys::new_rows(&target, commit).await?;
            let schema = rows.schema().clone();
            let position = |column: &Column| schema.fields().iter().position(|field| column.name.matches(field.name()));
            let sources: Vec<_> = target.definition.columns.iter().map(position).collect();
            target.write(conform(rows, &sources, &target.definition.columns)?).await?
        }
    };
    let rows = Some(written.rows());
    target.commit("WRITE", written, removal).await?;
    Ok(Effect { rows, inserted: rows, ..Effect::default() })
}

/// Whether rows that were staged for the commit's idea of the table still suit the table.
fn fits(commit: &Commit, table: &TableDefinition) -> bool {
    let planned = match &commit.change {
        Change::Replace { definition: Some(definition) } => definition,
        _ => &commit.table.definition,
    };
    let has = |column: &Column| {
        table
            .column(&column.name)
            .is_some_and(|own| own.name.as_str() == column.name.as_str() && own.ty.to_arrow() == column.ty.to_arrow())
    };
    planned.partitioning == table.partitioning
        && commit.rows.columns.iter().all(|column| commit.rows.is_flag(&column.name) || has(column))
        && commit.auto_increment.iter().all(|name| table.column(name).is_some())
}
