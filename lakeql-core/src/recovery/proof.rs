//! How to tell, afterwards and from outside, whether a commit landed, or still can.

use serde::{Deserialize, Serialize};

use super::Held;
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
    /// The claim, without which the traces of a commit mean nothing, as another writer may have been at them.
    pub held: Option<&'a Held>,
    /// Whether the ledger has its load, by this run or a later one.
    pub is_recorded: bool,
    /// Whether the commit began so long ago that none of its requests can still arrive.
    pub is_stale: bool,
}

impl Inquiry<'_> {
    pub async fn settle(&self) -> Result<Fate> {
        let Self { target, intent, .. } = *self;
        let fate = match (&intent.proof, &intent.naming.ticket) {
            // A commit that gives a table its name has more to put in order than the ledger.
            (Proof::Renamed, _) => swap::settle(self).await?,
            (Proof::Generation, _) => self.settle_generation().await?,
            _ if self.is_recorded => return Ok(Fate::Landed),
            (Proof::Ticket(ticket), _) | (Proof::None, Some(ticket)) => return Ok(self.ask_engine(ticket).await),
            (Proof::None, None) => Fate::Untold,
            _ if let Err(cause) = intent.check_storage(target) => Fate::InDoubt(cause),
            (Proof::Object(key), _) => self.settle_object(key).await?,
            (Proof::Files(copies), _) => copies.settle(self).await?,
        };
        self.confirm().await.map(|()| fate)
    }

    pub async fn confirm(&self) -> Result<()> {
        match self.held {
            Some(held) => held.confirm().await,
            None => Ok(()),
        }
    }

    /// Whether a commit that was told that its name is taken has met its own work, as a metastore's retry does.
    pub async fn took_the_name_itself(&self) -> Result<bool> {
        Ok(match self.intent.proof {
            _ if self.intent.naming.publishes => self.target.current_generation().await?.as_ref() == Some(self.run),
            Proof::Renamed => swap::find(&self.target.survey().await?, Role::Next, self.run).is_none(),
            _ => false,
        })
    }

    pub(super) async fn ask_engine(&self, ticket: &str) -> Fate {
        match self.target.source().settle(&self.target.id, ticket).await {
            Ok(Some(true)) => Fate::Landed,
            Ok(Some(false)) => Fate::Fenced,
            Ok(None) => Fate::Untold,
            Err(error) if self.is_stale && !error.is_retryable() => Fate::Untold,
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
        if let Some(table) = table.as_ref().filter(|_| reads(&table).as_ref() == Some(self.run)) {
            // A table that was created under its public name gets its partitions afterwards.
            if let (TableKind::Table, Ok(store)) = (table.kind, target.store())
                && !table.definition.partitioning.is_empty()
            {
                store.tables.register_partitions(&table.id).await?;
            }
            return Ok(Fate::Landed);
        }
        let is_blocked = !naming.replaces && table.is_some();
        Ok(match end {
            Some(fate) => fate,
            None if !is_blocked && !self.is_stale => unanswered("its statement"),
            // What has the name proves nothing: a cache may show it, or a user may have renamed ours.
            None => Fate::Untold,
        })
    }

    async fn settle_object(&self, key: &StorageKey) -> Result<Fate> {
        let target = self.target;
        // Looked at first: an object that arrives after its folder was superseded adds no row to the table.
        let is_read = target.reads(&key.parent()).await?;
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
