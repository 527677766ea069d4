//! How to tell, afterwards and from outside, whether a commit landed, or still can.

use super::notes::find;
use super::{Held, Intent, Proof, Recovery, swap};
use crate::model::scratch::{Role, Run};
use crate::{Error, Result};

/// What an inquiry finds.
#[derive(Debug)]
pub(crate) enum Verdict {
    Landed,
    /// It did not land, and never can.
    Fenced,
    /// It is over, and nothing tells whether it landed.
    Untold,
    /// It may still land, for this reason.
    InDoubt(Error),
}

impl Verdict {
    pub fn unanswered(what: &str) -> Self {
        Self::InDoubt(Error::network(format!("{what} got no answer, and nothing can stop it")))
    }
}

/// Finds out what became of one run's commit, ending it one way or the other where that is possible.
pub(crate) struct Inquiry<'a> {
    pub recovery: &'a Recovery,
    pub intent: &'a Intent,
    pub run: &'a Run,
    /// The claim, without which the traces of a commit mean nothing, as another writer may have been at them.
    pub(super) held: Option<&'a Held>,
    /// Whether its load is recorded, by this run or a later one.
    pub is_recorded: bool,
    /// Whether the commit began so long ago that none of its requests can still arrive.
    pub is_stale: bool,
    /// Whether its own writer asks, and was refused.
    pub was_refused: bool,
}

impl Inquiry<'_> {
    pub(super) async fn settle(&self) -> Result<Verdict> {
        let intent = self.intent;
        let verdict = match (&intent.proof, self.recovery.keeper_of(intent)) {
            // A commit that gives a table its name has more to put in order than the ledger.
            (Proof::Renamed, _) => swap::settle(self).await?,
            (Proof::Kept(proof), Ok(keeper)) => keeper.settle(self, proof).await?,
            // That takes only the catalog, so a keeper of any storage serves, or none.
            (Proof::Kept(proof), _) if intent.naming.publishes => match &self.recovery.keeper {
                Some(keeper) => keeper.settle(self, proof).await?,
                None => self.settle_publication().await?,
            },
            _ if self.is_recorded => return Ok(Verdict::Landed),
            (Proof::Kept(_), Err(cause)) => Verdict::InDoubt(cause),
            (Proof::Ticket(ticket), _) => return Ok(self.ask_engine(ticket).await),
            (Proof::None, _) if let Some(ticket) = &intent.naming.ticket => return Ok(self.ask_engine(ticket).await),
            (Proof::None, _) => Verdict::Untold,
        };
        self.confirm().await.map(|()| verdict)
    }

    pub async fn confirm(&self) -> Result<()> {
        Held::confirm(self.held).await
    }

    /// Settles a statement that gives the public name to a table over the run's own folder.
    pub async fn settle_publication(&self) -> Result<Verdict> {
        let (target, naming) = (&self.recovery.target, &self.intent.naming);
        let is_ours =
            |table: &Option<_>| table.as_ref().and_then(|table| target.maker(table)).as_ref() == Some(self.run);
        let (mut table, mut end) = (target.describe().await?, None);
        if let Some(ticket) = naming.ticket.as_ref().filter(|_| !is_ours(&table)) {
            end = Some(self.ask_engine(ticket).await);
            table = target.describe().await?;
        }
        let is_blocked = !naming.replaces && table.is_some();
        Ok(match end {
            _ if is_ours(&table) => Verdict::Landed,
            Some(verdict) => verdict,
            None if !is_blocked && !self.is_stale => Verdict::unanswered("its statement"),
            // What has the name proves nothing: a cache may show it, or a user may have renamed ours.
            None => Verdict::Untold,
        })
    }

    /// Whether a commit that was told that its name is taken has met its own work, as a metastore's retry does.
    pub(super) async fn took_the_name_itself(&self) -> Result<bool> {
        let target = &self.recovery.target;
        Ok(match self.intent.proof {
            _ if self.intent.naming.publishes => target.current_maker().await?.as_ref() == Some(self.run),
            Proof::Renamed => find(&target.survey().await?, Role::NEXT, self.run).is_none(),
            _ => false,
        })
    }

    pub(super) async fn ask_engine(&self, ticket: &str) -> Verdict {
        let target = &self.recovery.target;
        let Some(tickets) = &target.writer.tickets else { return Verdict::Untold };
        match tickets.settle(&target.id, ticket).await {
            Ok(Some(true)) => Verdict::Landed,
            Ok(Some(false)) => Verdict::Fenced,
            Ok(None) => Verdict::Untold,
            Err(error) if self.is_stale && !error.is_retryable() => Verdict::Untold,
            Err(error) => Verdict::InDoubt(error),
        }
    }
}
