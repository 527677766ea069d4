//! The note that is saved before a commit, and what is done with it once the commit's fate is known.

use serde::{Deserialize, Serialize};

use super::ledger::{Ledger, drop_note};
use super::proof::{Fate, Proof};
use crate::pipeline::{Found, Target};
use crate::scratch::{Role, Run};
use crate::{Error, LoadMark, Result, Statement, TableId};

/// A commit that is about to start, as its note holds it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// The load to enter in the ledger if it lands.
    pub load: Option<LoadMark>,
    /// Whether committing it twice would give the same rows as once.
    pub repeatable: bool,
    pub proof: Proof,
    #[serde(default)]
    pub naming: Naming,
    /// The URL that its keys and markers are below, if it has any.
    #[serde(default)]
    pub storage: Option<String>,
}

/// What a commit does to the table's public name, if anything.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Naming {
    /// The ticket of the statement that takes the name from whatever has it.
    pub ticket: Option<String>,
    /// Whether something has the name.
    pub replaces: bool,
    /// Whether the run's generation gets it.
    pub publishes: bool,
    /// The generation that loses it.
    pub supersedes: Option<Run>,
    /// How many rows the managed table has that gets it, which tells that one from a stranger.
    pub rows: Option<u64>,
}

impl Intent {
    pub async fn save(&self, target: &Target, note: &TableId) -> Result<()> {
        let text = serde_json::to_string(self).map_err(|error| Error::config(error.to_string()))?;
        target.put_note(note, &text).await
    }

    pub(super) async fn read(target: &Target, note: &Found) -> Result<Option<Self>> {
        let text = target.execute(Statement::ReadNote(note.id.clone())).await?.text;
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|error| {
                Error::unsupported(format!("{} is not an intent that this lakeql can read: {error}", note.id))
            })
        };
        text.map(parse).transpose()
    }

    /// Fails unless this writer has the storage that the commit wrote to.
    pub(super) fn check_storage(&self, target: &Target) -> Result<()> {
        let own = target.store()?.base_url();
        match &self.storage {
            Some(url) if *url != own => {
                Err(Error::config(format!("only a writer whose `storage` is {url} can settle it")))
            }
            _ => Ok(()),
        }
    }

    /// Writes down a fate that is final, removes the table that a swap replaced, and only then the note.
    pub async fn close(&self, target: &Target, ending: Ending<'_>, ledger: &mut Ledger) -> Result<()> {
        let Ending { note, run, fate, replaced } = ending;
        match (self.load.as_ref().filter(|mark| !ledger.has(&mark.id)), fate) {
            (Some(mark), Fate::Landed) => ledger.record(target, &mark.id, Some(mark.fingerprint)).await?,
            (Some(mark), Fate::Untold) if !self.repeatable => ledger.record(target, &mark.id, None).await?,
            _ => {}
        }
        if let (Some(drop_old), Fate::Landed) = (replaced, fate) {
            target.execute(drop_old).await?;
        }
        if matches!(self.proof, Proof::Renamed | Proof::Generation) && !matches!(fate, Fate::Fenced) {
            match self.check_storage(target) {
                // The note waits for a writer that can reach the markers.
                Err(_) if self.naming.publishes => return Ok(()),
                Err(_) => {}
                Ok(()) => self.mark_generations(target, run, fate).await?,
            }
        }
        drop_note(target, note).await
    }

    /// One without a marker is never deleted, which is right for one that may have another name by now.
    async fn mark_generations(&self, target: &Target, run: &Run, fate: &Fate) -> Result<()> {
        target.store()?.storage.delete(&[target.key(Role::Pending, run)?]).await?;
        match (&self.naming.supersedes, fate) {
            (Some(superseded), Fate::Landed) => target.retire(superseded).await,
            _ => Ok(()),
        }
    }
}

/// How a run's commit ended.
pub(crate) struct Ending<'a> {
    pub note: &'a TableId,
    pub run: &'a Run,
    pub fate: &'a Fate,
    /// The statement that drops the table which a swap renamed aside.
    pub replaced: Option<Statement>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intent_without_a_naming_is_read() {
        let text = r#"{"load":{"id":"a","fingerprint":7},"repeatable":true,"proof":"generation"}"#;
        let Intent { load, proof, naming, .. } = serde_json::from_str(text).unwrap();
        assert!(matches!(proof, Proof::Generation) && naming.ticket.is_none() && !naming.publishes);
        assert_eq!(load.unwrap().fingerprint, 7);
    }
}
