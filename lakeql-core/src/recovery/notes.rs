//! A table's scratch names in its catalog: finding them, and putting and removing notes.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};

use crate::adapter::{DataSource, Effect, Statement, Ticket};
use crate::driver::{STALE_AFTER, Target};
use crate::model::scratch::{self, Names, Role, Run, Scratch};
use crate::{Result, SchemaId, TableId, TableInfo, TableKind};

/// A scratch table, view or note that a listing showed.
#[derive(Debug, Clone)]
pub(crate) struct Found {
    pub id: TableId,
    pub kind: TableKind,
    pub scratch: Scratch,
}

impl Found {
    pub fn is(&self, role: Role) -> bool {
        self.scratch.role == role
    }

    pub async fn remove(&self, target: &Target) -> Result<()> {
        match self.scratch.role {
            Role::CLAIM | Role::BEAT | Role::INTENT | Role::LEDGER | Role::FILES => {
                target.writer.tables.drop_note(&self.id).await
            }
            _ => target.writer.tables.drop_table(self.kind, &self.id).await,
        }
    }
}

pub(super) fn find<'a>(found: &'a [Found], role: Role, run: &Run) -> Option<&'a Found> {
    found.iter().find(|found| found.is(role) && found.scratch.run == *run)
}

/// A statement that has not started, with the engine's ticket for it if there is one.
pub(crate) struct Submitted {
    statement: Statement,
    ticket: Option<Ticket>,
}

impl Submitted {
    pub fn ticket_id(&self) -> Option<String> {
        self.ticket.as_ref().map(|ticket| ticket.id.clone())
    }

    /// Starts it by its ticket, or without one, runs `instead`.
    pub async fn start(&self, target: &Target, instead: impl Future<Output = Result<Effect>>) -> Result<Effect> {
        match (&target.writer.tickets, &self.ticket) {
            (Some(tickets), Some(ticket)) => tickets.start(&self.statement, ticket).await,
            _ => instead.await,
        }
    }
}

impl Target {
    pub(crate) async fn submit(&self, statement: Statement) -> Result<Submitted> {
        let ticket = match &self.writer.tickets {
            Some(tickets) => tickets.submit(&statement).await?,
            None => None,
        };
        Ok(Submitted { statement, ticket })
    }

    /// The run whose scratch folder an external table reads, if it reads one of this table's.
    pub(crate) fn maker(&self, table: &TableInfo) -> Option<Run> {
        let folder = table.external.as_ref()?.location.trim_end_matches('/').rsplit('/').next()?;
        self.names.parse(folder).filter(|scratch| scratch.role == Role::DATA).map(|scratch| scratch.run)
    }

    /// The run whose folder the table reads now.
    pub(crate) async fn current_maker(&self) -> Result<Option<Run>> {
        Ok(self.describe().await?.and_then(|table| self.maker(&table)))
    }

    /// How long ago a claim, beat or intent was posted, if the two clocks agree.
    pub(super) fn age(&self, note: &Scratch) -> Duration {
        note.run.age(self.now()).saturating_sub(Duration::from_millis(note.stamp))
    }

    pub(super) fn is_stale(&self, note: &Scratch) -> bool {
        self.age(note) > STALE_AFTER
    }

    pub(super) async fn put_note(&self, name: &TableId, text: &str) -> Result<()> {
        self.creating_schema(&name.schema, || self.writer.tables.put_note(name, text)).await
    }

    /// Drops a note, with a second try: one that stays costs the next writer a wait.
    pub(super) async fn drop_note(&self, note: &TableId) -> Result<()> {
        let again = ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(1);
        (|| self.writer.tables.drop_note(note)).retry(again).await
    }

    /// This table's scratch names in its own schema.
    pub(super) async fn survey(&self) -> Result<Vec<Found>> {
        self.survey_schema(&self.id.schema).await
    }

    pub(super) async fn survey_schema(&self, schema: &SchemaId) -> Result<Vec<Found>> {
        survey(&*self.source, &self.names, schema).await
    }
}

pub(super) async fn survey(source: &dyn DataSource, names: &Names, schema: &SchemaId) -> Result<Vec<Found>> {
    let found = source.tables(schema, scratch::PREFIX).await?.into_iter().filter_map(|entry| {
        let scratch = names.parse(entry.name.as_str())?;
        Some(Found { id: schema.table(entry.name), kind: entry.kind, scratch })
    });
    Ok(found.collect())
}
