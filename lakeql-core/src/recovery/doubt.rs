//! What a writer may do while an earlier commit can still land. No I/O.

use super::intent::Intent;
use super::proof::Proof;
use crate::pipeline::Target;
use crate::scratch::Run;
use crate::{Condition, DataFile, Error, LoadMark, Result, StorageKey};

/// A commit that may still land. Its note and its staging stay until a later look settles it.
pub(super) struct Doubt {
    pub run: Run,
    pub intent: Intent,
    pub cause: Error,
}

#[derive(Default)]
pub(crate) struct Doubts(pub(super) Vec<Doubt>);

impl Doubts {
    /// Fails if one of them could undo this run's commit, or repeat it. A commit that `misses_rivals`
    /// could also end up beside any statement that it should have clashed with.
    pub fn check(&self, target: &Target, misses_rivals: bool) -> Result<()> {
        let is_in_the_way = |doubt: &&Doubt| {
            let (Intent { proof, naming, .. }, is_twin) = (&doubt.intent, doubt.run.is_same_load(&target.run));
            match proof {
                Proof::Ticket(_) => is_twin || misses_rivals,
                Proof::Files(_) => is_twin,
                _ => naming.ticket.is_some() || (is_twin && naming.replaces),
            }
        };
        self.0.iter().find(is_in_the_way).map_or(Ok(()), |doubt| Err(doubt.refusal(target)))
    }

    /// The object that an earlier run of this load may still write. Under the same name, both can land.
    pub fn late_object(&self, target: &Target) -> Option<&StorageKey> {
        self.of_this_load(target).find_map(|doubt| match &doubt.intent.proof {
            Proof::Object(key) => Some(key),
            _ => None,
        })
    }

    /// Fails unless each late object of this load would only write these same rows over themselves.
    pub fn check_objects(&self, target: &Target, files: &[DataFile], mark: Option<&LoadMark>) -> Result<()> {
        let would_differ = |doubt: &&Doubt| match &doubt.intent.proof {
            Proof::Object(key) => doubt.intent.load.as_ref() != mark || files.iter().all(|file| file.key != *key),
            _ => false,
        };
        self.of_this_load(target).find(would_differ).map_or(Ok(()), |doubt| {
            Err(doubt.refusal(target).advise("Until then the id stands for that run's input; give other rows a new id"))
        })
    }

    /// Whether an earlier run of this load may be creating the table. Only one creation can land.
    pub fn may_create(&self, target: &Target) -> bool {
        self.of_this_load(target).any(|doubt| matches!(doubt.intent.proof, Proof::Generation))
    }

    fn of_this_load(&self, target: &Target) -> impl Iterator<Item = &Doubt> {
        self.0.iter().filter(|doubt| doubt.run.is_same_load(&target.run))
    }
}

impl Doubt {
    fn refusal(&self, target: &Target) -> Error {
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
