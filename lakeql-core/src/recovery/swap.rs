//! Ending a rename swap that was cut short, without ever dropping the only copy of a table.

use super::proof::{Fate, Inquiry};
use crate::pipeline::{Found, Target, is_refusal};
use crate::scratch::{Role, Run};
use crate::{Condition, Origin, Result, Rows, Statement, TableId};

/// With its ending, the name of a recovered table fits the 63 bytes that every catalog holds.
const RECOVERED_STEM: usize = 40;

pub(super) async fn settle(inquiry: &Inquiry<'_>) -> Result<Fate> {
    let Inquiry { target, intent, run, .. } = *inquiry;
    let naming = &intent.naming;
    let mut found = target.survey().await?;
    // Of this rename and the run's last, at most one succeeds.
    if let Some(next) = find(&found, Role::Next, run) {
        let void = target.id.schema.table(target.names.name(Role::Void, run, 0));
        rename(target, next, &void).await.or_else(|error| if is_refusal(&error) { Ok(()) } else { Err(error) })?;
    }
    let first_rename = match (&naming.ticket, find(&found, Role::Old, run)) {
        (Some(ticket), None) => Some(inquiry.ask_engine(ticket).await),
        _ => None,
    };
    found = target.survey().await?;
    let (old, table) = (find(&found, Role::Old, run), target.describe().await?);
    let was_handed_over = find(&found, Role::Next, run).or(find(&found, Role::Void, run)).is_none();
    let is_ours = match (&table, naming.rows) {
        _ if !was_handed_over => false,
        _ if inquiry.is_recorded && old.is_some() => true,
        (None, _) => false,
        (Some(table), _) if naming.publishes => target.generation(table).as_ref() == Some(run),
        // With no old table beside it, it may be that one, renamed back by hand.
        _ if naming.replaces && old.is_none() => false,
        (Some(_), Some(rows)) => count(target).await? == Some(rows),
        (Some(_), None) => true,
    };
    if is_ours {
        return Ok(Fate::Landed);
    }
    if let Some(old) = old {
        restore(target, old).await?;
    }
    Ok(match first_rename {
        Some(Fate::InDoubt(cause)) if old.is_none() => Fate::InDoubt(cause),
        _ if was_handed_over => Fate::Untold,
        // Without a ticket the first rename may still come, and then the next write restores the table.
        None if naming.replaces && old.is_none() => Fate::Untold,
        _ => Fate::Fenced,
    })
}

/// Gives a table that was renamed aside its name back, or if that is taken, one that people see.
pub(super) async fn restore(target: &Target, old: &Found) -> Result<()> {
    if target.describe().await?.is_none() {
        return rename(target, old, &target.id).await;
    }
    let name = target.id.name.as_str();
    let stem = &name[..name.floor_char_boundary(RECOVERED_STEM)];
    let kept = target.id.schema.table(format!("{stem}_recovered_{}", old.scratch.run.random_part()));
    rename(target, old, &kept).await?;
    target.warn(format!(
        "an interrupted full load had renamed {} aside, and another table has taken its name since. The earlier \
         rows are in {kept}: drop it if they are not needed",
        target.id
    ));
    Ok(())
}

/// Sees to it that a scratch name is free. A metastore can say "not found" of a slow rename that it made.
async fn rename(target: &Target, from: &Found, to: &TableId) -> Result<()> {
    match target.rename(from.kind, &from.id, to).await {
        Err(error) if error.condition() != Some(Condition::NotFound) => Err(error),
        Err(error) if target.survey().await?.iter().any(|found| found.id == from.id) => Err(error),
        _ => Ok(()),
    }
}

async fn count(target: &Target) -> Result<Option<u64>> {
    let origin = Origin::Table(target.id.clone());
    let rows = Rows { origin, columns: Vec::new(), numbered: false, count: None, pick: None };
    Ok(target.execute(Statement::Count(rows)).await?.rows)
}

pub(super) fn find<'a>(found: &'a [Found], role: Role, run: &Run) -> Option<&'a Found> {
    found.iter().find(|found| found.is(role) && found.scratch.run == *run)
}
