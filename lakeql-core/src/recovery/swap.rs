//! Ending a rename swap that was cut short, without ever dropping the only copy of a table.

use super::notes::find;
use super::{Found, Inquiry, Verdict, is_refusal};
use crate::adapter::{Origin, Rows};
use crate::driver::Target;
use crate::model::scratch::Role;
use crate::{Chore, Condition, Result, TableId};

/// With its ending, the name of a recovered table fits the 63 bytes that every catalog holds.
const RECOVERED_STEM: usize = 40;

pub(super) async fn settle(inquiry: &Inquiry<'_>) -> Result<Verdict> {
    let Inquiry { recovery, intent, run, .. } = *inquiry;
    let (target, naming) = (&recovery.target, &intent.naming);
    let mut found = target.survey().await?;
    // Of this rename and the run's last, at most one succeeds.
    if let Some(next) = find(&found, Role::NEXT, run) {
        let void = target.id.schema.table(target.names.name(Role::VOID, run, 0));
        rename(target, next, &void).await.or_else(|error| if is_refusal(&error) { Ok(()) } else { Err(error) })?;
    }
    let first_rename = match (&naming.ticket, find(&found, Role::OLD, run)) {
        (Some(ticket), None) => Some(inquiry.ask_engine(ticket).await),
        _ => None,
    };
    found = target.survey().await?;
    let (old, table) = (find(&found, Role::OLD, run), target.describe().await?);
    let was_handed_over = find(&found, Role::NEXT, run).or(find(&found, Role::VOID, run)).is_none();
    let is_ours = match (&table, naming.rows) {
        _ if !was_handed_over => false,
        _ if inquiry.is_recorded && old.is_some() => true,
        (None, _) => false,
        (Some(table), _) if naming.publishes => target.maker(table).as_ref() == Some(run),
        // With no old table beside it, it may be that one, renamed back by hand.
        _ if naming.replaces && old.is_none() => false,
        (Some(_), Some(rows)) => {
            target.writer.tables.count(&Rows::new(Origin::Table(target.id.clone()), Vec::new())).await? == rows
        }
        (Some(_), None) => true,
    };
    if is_ours {
        return Ok(Verdict::Landed);
    }
    if let Some(old) = old {
        restore(target, old).await?;
    }
    Ok(match first_rename {
        Some(Verdict::InDoubt(cause)) if old.is_none() => Verdict::InDoubt(cause),
        _ if was_handed_over => Verdict::Untold,
        // Without a ticket the first rename may still come, and then the next write restores the table.
        None if naming.replaces && old.is_none() => Verdict::Untold,
        _ => Verdict::Fenced,
    })
}

/// Gives a table that was renamed aside its name back, or if that is taken, one that people see.
pub(super) async fn restore(target: &Target, old: &Found) -> Result<()> {
    if target.describe().await?.is_none() {
        return rename(target, old, &target.id).await.map(|()| target.did(Chore::Restore(target.id.clone())));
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
    target.did(Chore::Restore(kept));
    Ok(())
}

/// Sees to it that a scratch name is free. A metastore can say "not found" of a slow rename that it made.
async fn rename(target: &Target, from: &Found, to: &TableId) -> Result<()> {
    match target.writer.renames()?.rename(from.kind, &from.id, to).await {
        Err(error) if error.condition() != Some(Condition::NotFound) => Err(error),
        Err(error) if target.survey().await?.iter().any(|found| found.id == from.id) => Err(error),
        _ => Ok(()),
    }
}
