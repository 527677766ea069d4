//! The note that is saved before a commit, and what is done with it once the commit's end is known.

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::{Found, Recovery, Verdict};
use crate::adapter::LoadMark;
use crate::driver::Target;
use crate::model::scratch::{Role, Run};
use crate::{Error, Result, TableId, TableKind};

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
    /// Whether parts of it may have landed although it was refused.
    #[serde(skip)]
    pub is_piecemeal: bool,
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
    /// Something that a strategy's [`Keeper`](super::Keeper) understands.
    #[serde(untagged)]
    Kept(serde_json::Value),
}

/// What a commit does to the table's public name, if anything.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Naming {
    /// The ticket of the statement that takes the name from whatever has it.
    pub ticket: Option<String>,
    /// Whether something has the name.
    pub replaces: bool,
    /// Whether a table over the run's own folder gets it.
    pub publishes: bool,
    /// The run whose folder loses it.
    pub supersedes: Option<Run>,
    /// How many rows the managed table has that gets it, which tells that one from a stranger.
    pub rows: Option<u64>,
}

/// How a run's commit ended.
pub(super) struct Ending<'a> {
    pub note: &'a TableId,
    pub run: &'a Run,
    pub verdict: &'a Verdict,
    /// The kind of what a swap renamed aside, if it did.
    pub aside: Option<TableKind>,
}

impl Intent {
    pub(super) async fn save(&self, target: &Target, note: &TableId) -> Result<()> {
        let text = serde_json::to_string(self).map_err(|error| Error::config(error.to_string()))?;
        target.put_note(note, &text).await
    }

    pub(super) async fn read(target: &Target, note: &Found) -> Result<Option<Self>> {
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|error| {
                Error::unsupported(format!("{} is not an intent that this lakeql can read: {error}", note.id))
            })
        };
        target.writer.tables.read_note(&note.id).await?.map(parse).transpose()
    }

    /// Writes down a verdict that is final, removes the table that a swap replaced, and only then the note.
    pub(super) async fn close(&self, recovery: &Recovery, ending: Ending<'_>, ledger: &mut Ledger) -> Result<()> {
        let (target, Ending { note, run, verdict, aside }) = (&recovery.target, ending);
        let ticket = if let Proof::Ticket(ticket) = &self.proof { Some(ticket.as_str()) } else { None };
        match (self.load.as_ref().filter(|mark| !ledger.has(&mark.id)), verdict, &target.writer.load_ids) {
            (Some(mark), Verdict::Landed, Some(ids))
                if ids.record(&target.id, mark, ticket.map(Into::into)).await? => {}
            (Some(mark), Verdict::Landed, ids) => {
                let anchor = match (ids, ticket) {
                    (Some(ids), Some(ticket)) => ids.anchor(&target.id, ticket).await?,
                    _ => None,
                };
                ledger.record(target, &mark.id, Some(mark.fingerprint), anchor).await?
            }
            (Some(mark), Verdict::Untold, _) if !self.repeatable => ledger.record(target, &mark.id, None, None).await?,
            _ => {}
        }
        if let (Some(kind), Verdict::Landed) = (aside, verdict) {
            let old = target.id.schema.table(target.names.name(Role::OLD, run, 0));
            target.writer.tables.drop_table(kind, &old).await?;
        }
        match recovery.keeper_of(self) {
            _ if matches!(verdict, Verdict::Fenced) => {}
            Ok(keeper) => keeper.close(target, self, run, matches!(verdict, Verdict::Landed)).await?,
            // The note waits for a writer that can reach the folder.
            Err(_) if self.naming.publishes => return Ok(()),
            Err(_) => {}
        }
        target.drop_note(note).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intent_without_a_naming_is_read_whoever_understands_its_proof() {
        let read = |proof: &str| -> Intent {
            serde_json::from_str(&format!(
                r#"{{"load":{{"id":"a","fingerprint":7}},"repeatable":true,"proof":{proof}}}"#
            ))
            .unwrap()
        };
        let Intent { load, proof, naming, .. } = read(r#"{"ticket":"q1"}"#);
        assert!(matches!(proof, Proof::Ticket(id) if id == "q1") && naming.ticket.is_none() && !naming.publishes);
        assert_eq!(load.unwrap().fingerprint, 7);
        assert!(matches!(read(r#""renamed""#).proof, Proof::Renamed));
        assert!(matches!(read(r#""none""#).proof, Proof::None));
        assert!(matches!(read(r#"{"object":"a/b"}"#).proof, Proof::Kept(kept) if kept["object"] == "a/b"));
    }
}
