//! The load ids that a table has, for catalogs whose commits cannot record them.
//!
//! A note is never changed: a writer puts a new one with every entry, then drops those it read.

use std::collections::HashSet;

use super::Found;
use crate::driver::Target;
use crate::model::scratch::{Role, load_hash};
use crate::{Condition, Error, LoadId, Result, TableId};

/// How many of a table's latest load ids are remembered.
const REMEMBERED: usize = 2_000;
const HEADER: &str = "lakeql-ledger-1";
const UNKNOWN: &str = "?";

#[derive(Debug, Default)]
pub(super) struct Ledger {
    notes: Vec<TableId>,
    revision: u64,
    /// Oldest first: an id's hash, and its fingerprint unless its outcome is unknown.
    entries: Vec<(String, Option<i64>)>,
}

impl Ledger {
    pub async fn read(target: &Target, found: &[Found]) -> Result<Self> {
        let mut notes: Vec<_> = found.iter().filter(|found| found.is(Role::LEDGER)).collect();
        notes.sort_by_key(|note| note.scratch.stamp);
        let mut ledger = Self::default();
        for note in notes {
            if let Some(text) = target.writer.tables.read_note(&note.id).await? {
                let unreadable =
                    || Error::unsupported(format!("{} is not a ledger that this lakeql can read", note.id));
                ledger.merge(parse(&text).ok_or_else(unreadable)?);
            }
            ledger.notes.push(note.id.clone());
            ledger.revision = note.scratch.stamp;
        }
        Ok(ledger)
    }

    /// Reads the ledger, and the fingerprint that it or the table itself has for a load id.
    pub async fn look_up(target: &Target, found: &[Found], id: &LoadId) -> Result<(Self, Option<i64>)> {
        let (ledger, own) = futures::try_join!(Self::read(target, found), target.writer.recorded_load(&target.id, id))?;
        let recorded = if own.is_some() { own } else { ledger.find(target, id)? };
        Ok((ledger, recorded))
    }

    /// Whether a load is known to have landed.
    pub fn has(&self, id: &LoadId) -> bool {
        let hash = load_hash(id);
        self.entries.iter().any(|(known, fingerprint)| *known == hash && fingerprint.is_some())
    }

    /// The fingerprint of a load that landed. Fails if nobody can tell whether it did.
    fn find(&self, target: &Target, id: &LoadId) -> Result<Option<i64>> {
        let hash = load_hash(id);
        match self.entries.iter().find(|(known, _)| *known == hash) {
            Some((_, None)) => Err(Error::conflict(format!(
                "outcome unknown: an earlier run of load {id} was cut off during its commit, and a {} catalog keeps no \
                 record of whether it landed. Look for its rows in {}; if they are missing, load them under a new id",
                target.writer.capabilities.label, target.id,
            ))
            .with_retryable(false)
            .with_condition(Condition::EarlierRunUnknown)),
            entry => Ok(entry.and_then(|(_, fingerprint)| *fingerprint)),
        }
    }

    pub async fn record(&mut self, target: &Target, id: &LoadId, fingerprint: Option<i64>) -> Result<()> {
        self.merge(vec![(load_hash(id), fingerprint)]);
        let mut note = self.next_note(target);
        if target.put_note(&note, &self.text()).await.is_err() {
            // This writer may be the only one that will ever know the outcome.
            self.notes.push(note);
            note = self.next_note(target);
            target.put_note(&note, &self.text()).await?;
        }
        for old in std::mem::replace(&mut self.notes, vec![note]) {
            target.drop_note(&old).await?;
        }
        Ok(())
    }

    fn next_note(&mut self, target: &Target) -> TableId {
        self.revision += 1;
        target.scratch(Role::LEDGER, self.revision)
    }

    fn merge(&mut self, newer: Vec<(String, Option<i64>)>) {
        let renewed: HashSet<_> = newer.iter().map(|(hash, _)| hash).collect();
        self.entries.retain(|(hash, _)| !renewed.contains(hash));
        self.entries.extend(newer);
        self.entries.drain(..self.entries.len().saturating_sub(REMEMBERED));
    }

    fn text(&self) -> String {
        let entries = self.entries.iter().map(|(hash, fingerprint)| match fingerprint {
            Some(fingerprint) => format!(" {hash}:{fingerprint:x}"),
            None => format!(" {hash}:{UNKNOWN}"),
        });
        std::iter::once(HEADER.into()).chain(entries).collect()
    }
}

fn parse(text: &str) -> Option<Vec<(String, Option<i64>)>> {
    let entry = |word: &str| match word.split_once(':')? {
        (hash, UNKNOWN) => Some((hash.into(), None)),
        (hash, fingerprint) => Some((hash.into(), Some(i64::from_str_radix(fingerprint, 16).ok()?))),
    };
    let mut words = text.split(' ');
    words.next().filter(|header| *header == HEADER).and_then(|_| words.map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_unchanged() {
        let text = "lakeql-ledger-1 0123456789ab:7fffffffffffffff ba9876543210:?";
        let entries = parse(text).unwrap();
        assert_eq!(entries, [("0123456789ab".into(), Some(i64::MAX)), ("ba9876543210".into(), None)]);
        assert_eq!(Ledger { entries, ..Ledger::default() }.text(), text);
        assert_eq!(parse("lakeql-ledger-2 a:1"), None);
    }

    #[test]
    fn only_the_oldest_ids_are_forgotten() {
        let mut ledger = Ledger::default();
        for id in 0..=REMEMBERED {
            ledger.merge(vec![(id.to_string(), Some(1))]);
        }
        assert_eq!((ledger.entries.len(), ledger.entries[0].0.as_str()), (REMEMBERED, "1"));
    }
}
