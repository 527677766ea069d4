//! Generations that the table does not read, and that nothing proves unused: a renamed table may read them.

use std::collections::BTreeSet;

use super::leftovers::{IsExpired, Leftovers};
use super::run_all;
use crate::pipeline::Target;
use crate::recovery::Held;
use crate::scratch::{Role, Run, is_scratch};
use crate::{Error, Result};

/// Looks for their readers in the schema. Of those with none, it deletes the ones that a load meant to
/// supersede, and names the rest. `held` is the claim, if the caller has it.
pub(super) async fn review(
    target: &Target,
    held: Option<&Held>,
    is_expired: &IsExpired<'_>,
    dry_run: bool,
) -> Result<Vec<String>> {
    let mut strays = Leftovers::find(target).await?.unproven_generations();
    if strays.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(current) = target.current_generation().await? {
        strays.remove(&current);
    }
    if strays.is_empty() {
        return Ok(Vec::new());
    }
    // Under the claim, no swap has a table aside.
    let own = if held.is_none() && !dry_run { Some(Held::take(target).await?) } else { None };
    let result = delete_or_name(target, is_expired, dry_run).await;
    if let Some(own) = own {
        own.release().await;
    }
    result
}

async fn delete_or_name(target: &Target, is_expired: &IsExpired<'_>, dry_run: bool) -> Result<Vec<String>> {
    let mut left = Leftovers::find(target).await?;
    let (read, unreadable) = generations_read(target).await?;
    let unread = &left.unproven_generations() - &read;
    let announced = if unreadable.is_none() { &unread & &left.announced_runs(is_expired) } else { BTreeSet::new() };
    let chores = left.take_generations(&announced);
    let mut done = match dry_run {
        true => chores.iter().map(|chore| chore.describe(target)).collect(),
        false => run_all(target, chores).await?,
    };
    let why = unreadable.map_or("one that was renamed into another schema may".into(), |error| {
        format!("not all could be described ({error})")
    });
    for run in unread.difference(&announced) {
        let url = target.store()?.storage.url(&target.key(Role::Data, run)?);
        done.push(format!("keep {url}: no table here reads it, but {why}. If none does, delete it by hand"));
    }
    Ok(done)
}

/// The generations that the schema's tables read, and why one of those could not be described.
async fn generations_read(target: &Target) -> Result<(BTreeSet<Run>, Option<Error>)> {
    let (source, schema) = (target.source(), &target.id.schema);
    let (mut read, mut unreadable) = (BTreeSet::new(), None);
    for entry in source.tables(schema, "").await?.into_iter().filter(|entry| !is_scratch(&entry.name)) {
        match source.describe(&schema.table(entry.name)).await {
            Ok(table) => read.extend(table.and_then(|table| target.generation(&table))),
            Err(error) => unreadable = Some(error),
        }
    }
    Ok((read, unreadable))
}
