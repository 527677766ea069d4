//! How to tell, afterwards and from outside, whether a commit landed, or still can.

use serde::{Deserialize, Serialize};

use super::copies::Copies;
use super::intent::Intent;
use super::swap;
use crate::pipeline::Target;
use crate::scratch::{Role, Run};
use crate::{Error, Result, StorageKey, TableKind};

/// What became of a commit. That it is not to be seen proves nothing: its request may be on its way.
#[derive(Debug)]
pub(crate) enum Fate {
    Landed,
    /// It did not land, and never can.
    Fenced,
    /// It is over, and nothing tells whether it landed.
    Untold,
    /// It may still land, for this reason.
    InDoubt(Error),
}

/// What shows that a commit landed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proof {
    /// Nothing does.
    None,
    /// The engine's record of the statement with this id.
    Ticket(String),
    /// The run's `next` table has the public name.
    Renamed,
    /// The public name reads the run's generation.
    Generation,
    /// This object exists.
    Object(StorageKey),
    /// All staged files are still there, so that copying them can be finished.
    Files(Copies),
}

/// Finds out what became of one run's commit, ending it one way or the other where that is possible.
pub(crate) struct Inquiry<'a> {
    pub target: &'a Target,
    pub intent: &'a Intent,
    pub run: &'a Run,
    /// Whether the ledger has its load, by this run or a later one.
    pub is_recorded: bool,
    /// Whether the commit began so long ago that none of its requests can still arrive.
    pub is_stale: bool,
}

impl Inquiry<'_> {
    pub async fn settle(&self) -> Result<Fate> {
        match (&self.intent.proof, &self.intent.naming.ticket) {
            // A commit that gives a table its name has more to put in order than the ledger.
            (Proof::Renamed, _) => swap::settle(self).await,
            (Proof::Generation, _) => self.settle_generation().await,
            _ if self.is_recorded => Ok(Fate::Landed),
            (Proof::Ticket(ticket), _) | (Proof::None, Some(ticket)) => Ok(self.ask_engine(ticket).await),
            (Proof::None, None) => Ok(Fate::Untold),
            (Proof::Object(key), _) => self.settle_object(key).await,
            (Proof::Files(copies), _) => copies.settle(self.target, self.run).await,
        }
    }

    pub(super) async fn ask_engine(&self, ticket: &str) -> Fate {
        match self.target.source().settle(&self.target.id, ticket).await {
            Ok(Some(true)) => Fate::Landed,
            Ok(Some(false)) => Fate::Fenced,
            Ok(None) => Fate::Untold,
            Err(_) if self.is_stale => Fate::Untold,
            Err(error) => Fate::InDoubt(error),
        }
    }

    async fn settle_generation(&self) -> Result<Fate> {
        let (target, naming) = (self.target, &self.intent.naming);
        let mut table = target.describe().await?;
        let reads = |table: &Option<_>| table.as_ref().and_then(|table| target.generation(table));
        let mut end = None;
        if let Some(ticket) = naming.ticket.as_ref().filter(|_| reads(&table).as_ref() != Some(self.run)) {
            end = Some(self.ask_engine(ticket).await);
            table = target.describe().await?;
        }
        let current = reads(&table);
        if let Some(table) = table.as_ref().filter(|_| current.as_ref() == Some(self.run)) {
            // A table that was created under its public name gets its partitions afterwards.
            if table.kind == TableKind::Table && !table.definition.partitioning.is_empty() {
                target.store()?.tables.register_partitions(&table.id).await?;
            }
            return Ok(Fate::Landed);
        }
        let is_blocked = !naming.replaces && table.is_some();
        Ok(match end {
            Some(Fate::Landed) => Fate::Landed,
            Some(Fate::Fenced) => Fate::Fenced,
            Some(Fate::InDoubt(cause)) => Fate::InDoubt(cause),
            None if !is_blocked && !self.is_stale => unanswered("its statement"),
            // Any other table under the name may have come after ours, which a user then renamed.
            _ if current.is_some() && current == naming.supersedes => Fate::Fenced,
            _ => Fate::Untold,
        })
    }

    async fn settle_object(&self, key: &StorageKey) -> Result<Fate> {
        let target = self.target;
        // Looked at first: an object that arrives after its folder was superseded adds no row to the table.
        let generation = target.describe().await?.and_then(|table| target.generation(&table));
        let is_read = generation.map(|run| target.key(Role::Data, &run)).transpose()? == Some(key.parent());
        let objects = target.store()?.storage.list(&key.parent()).await?;
        Ok(match objects.iter().any(|object| object.key == *key) {
            true => Fate::Landed,
            false if is_read && !self.is_stale => unanswered("its upload"),
            false => Fate::Fenced,
        })
    }
}

fn unanswered(what: &str) -> Fate {
    Fate::InDoubt(Error::network(format!("{what} got no answer, and nothing can stop it")))
}
