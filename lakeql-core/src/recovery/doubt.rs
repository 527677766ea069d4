//! What a writer may do while an earlier commit can still land. No I/O.

use super::{Intent, Proof};
use crate::driver::Target;
use crate::model::scratch::Run;
use crate::{Condition, Error, Result};

/// A commit that may still land. Its note and its staging stay until a later look settles it.
pub(crate) struct Doubt {
    pub run: Run,
    pub intent: Intent,
    pub cause: Error,
}

#[derive(Default)]
pub(crate) struct Doubts(pub(super) Vec<Doubt>);

impl Doubts {
    /// Fails if one of them could undo this run's commit, or repeat it. A commit that `misses_rivals`
    /// could also end up beside any statement that it should have clashed with.
    pub(super) fn check(&self, target: &Target, misses_rivals: bool) -> Result<()> {
        let is_in_the_way = |doubt: &&Doubt| {
            let (Intent { proof, naming, .. }, is_twin) = (&doubt.intent, doubt.run.is_same_load(&target.run));
            match proof {
                Proof::Ticket(_) => is_twin || misses_rivals,
                _ => naming.ticket.is_some() || (is_twin && naming.replaces),
            }
        };
        self.0.iter().find(is_in_the_way).map_or(Ok(()), |doubt| Err(doubt.refusal(target)))
    }

    /// Those of this run's load that the check lets pass, as only the strategy that made them knows what they allow.
    pub fn kept<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = (&'a Doubt, &'a serde_json::Value)> {
        self.0.iter().filter(|doubt| doubt.run.is_same_load(&target.run)).filter_map(|doubt| {
            match &doubt.intent.proof {
                Proof::Kept(proof) => Some((doubt, proof)),
                _ => None,
            }
        })
    }
}

impl Doubt {
    pub fn refusal(&self, target: &Target) -> Error {
        let error = |whose: &str| {
            Error::conflict(format!("the commit of {whose} to {} may still land: {}", target.id, self.cause))
                .advise("Try again later")
        };
        match self.run.is_same_load(&target.run) {
            true => error("an earlier run of this load").with_condition(Condition::EarlierRunUnknown),
            false => error("an earlier write"),
        }
    }
}
