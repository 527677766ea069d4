//! Generations that the table does not read, and that nothing proves unused: a renamed table may read them.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Store, generations};
use crate::driver::Target;
use crate::model::scratch::{Role, Run, is_scratch};
use crate::recovery::Held;
use crate::{Chore, Error, Maintenance, Result};

/// Drops the table, and every generation that no other table can be reading.
pub(super) async fn drop_with_generations(store: &Store, target: &Target, held: Option<&Held>) -> Result<()> {
    let recovery = store.recovery(target);
    let last = recovery.drop_name(held).await?.and_then(|table| target.maker(&table));
    if let Some(run) = &last {
        store.retire(target, run).await?;
    }
    let mut left = recovery.forget().await?;
    let mut published = generations::retired(&left, target.now(), Duration::ZERO);
    published.extend(last);
    recovery.remove(generations::take(&mut left, &published), false).await?;
    match generations::unproven(&left, target.now()).is_empty() {
        true => Ok(()),
        false => review(store, target, held, Maintenance::default().retain(Duration::ZERO)).await,
    }
}

/// Looks for their readers in the schema. Of those with none, it deletes the ones that a load meant to
/// supersede, and names the rest. `held` is the claim, if the caller has it.
pub(super) async fn review(store: &Store, target: &Target, held: Option<&Held>, options: Maintenance) -> Result<()> {
    let recovery = store.recovery(target);
    let strays = generations::unproven(&recovery.leftovers().await?, target.now());
    let current = if strays.is_empty() { None } else { target.current_maker().await? };
    if strays.iter().all(|run| current.as_ref() == Some(run)) {
        return Ok(());
    }
    // Under the claim, no swap has a table aside.
    let own = if held.is_none() && !options.dry_run { Some(Held::take(&recovery).await?) } else { None };
    let result = delete_or_name(store, target, options).await;
    Held::release_any(own).await;
    result
}

async fn delete_or_name(store: &Store, target: &Target, options: Maintenance) -> Result<()> {
    let recovery = store.recovery(target);
    let mut left = recovery.leftovers().await?;
    let (read, unreadable) = generations_read(target).await?;
    let unread = &generations::unproven(&left, target.now()) - &read;
    let announced = generations::announced(&left, target.now(), options.retain.unwrap_or(store.grace_period));
    let unused = if unreadable.is_none() { &unread & &announced } else { BTreeSet::new() };
    recovery.remove(generations::take(&mut left, &unused), options.dry_run).await?;
    let why = unreadable.map_or("one that was renamed into another schema may".into(), |error| {
        format!("not all could be described ({error})")
    });
    for run in unread.difference(&unused) {
        let url = store.storage.url(&store.key(target, Role::DATA, run)?);
        target.did(Chore::Keep(url, format!("no table here reads it, but {why}. If none does, delete it by hand")));
    }
    Ok(())
}

/// The generations that the schema's tables read, and why one of those could not be described.
async fn generations_read(target: &Target) -> Result<(BTreeSet<Run>, Option<Error>)> {
    let (source, schema) = (&target.source, &target.id.schema);
    let (mut read, mut unreadable) = (BTreeSet::new(), None);
    for entry in source.tables(schema, "").await?.into_iter().filter(|entry| !is_scratch(&entry.name)) {
        match source.describe(&schema.table(entry.name)).await {
            Ok(table) => read.extend(table.and_then(|table| target.maker(&table))),
            Err(error) => unreadable = Some(error),
        }
    }
    Ok((read, unreadable))
}
