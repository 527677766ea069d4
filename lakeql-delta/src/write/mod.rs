//! A write's operations on rows: staging, checking and committing them.

mod file_pages;
mod keyed;
mod keys;
mod merge;
mod staging;
mod target;
mod traits;

use std::collections::HashMap;

use lakeql_core::adapter::{Change, Commit, Effect, Origin};
use lakeql_core::{Column, Error, Result, TableDefinition};

use self::keyed::Keyed;
pub(crate) use self::merge::{Clause, Merge};
pub(crate) use self::staging::Staging;
pub(crate) use self::target::{Target, Written};
use crate::DeltaLake;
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
        Change::Merge { .. } => return Keyed::open(&target, commit).await?.merge().await,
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
        _ => Keyed::open(&target, commit).await?.write_new().await?,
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
    let types = HashMap::<_, _>::from_iter(table.columns.iter().map(|column| (column.name.as_str(), &column.ty)));
    let has = |column: &Column| types.get(column.name.as_str()).is_some_and(|ty| ty.to_arrow() == column.ty.to_arrow());
    planned.partitioning == table.partitioning
        && commit.rows.columns.iter().all(|column| has(column) || commit.rows.is_flag(&column.name))
        && commit.auto_increment.iter().all(|name| table.column(name).is_some())
}
