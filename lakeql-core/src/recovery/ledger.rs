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
/// The second is the first with anchors.
const HEADERS: [&str; 2] = ["lakeql-ledger-1", "lakeql-ledger-2"];
const UNKNOWN: &str = "?";

#[derive(Debug, Default)]
pub(super) struct Ledger {
    notes: Vec<TableId>,
    revision: u64,
    /// Oldest first.
    entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq)]
struct Entry {
    /// Of the id.
    hash: String,
    /// None if the outcome is unknown.
    fingerprint: Option<i64>,
    /// The commit, where the table has a history.
    anchor: Option<String>,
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
        let (mut ledger, own) =
            futures::try_join!(Self::read(target, found), target.writer.recorded_load(&target.id, id))?;
        ledger.forget_if_undone(target, id).await?;
        let recorded = if own.is_some() { own } else { ledger.find(target, id)? };
        Ok((ledger, recorded))
    }

    /// Forgets a load whose commit the table no longer descends from.
    pub async fn forget_if_undone(&mut self, target: &Target, id: &LoadId) -> Result<()> {
        let hash = load_hash(id);
        let anchor = self.entries.iter().find(|entry| entry.hash == hash).and_then(|entry| entry.anchor.as_ref());
        if let (Some(anchor), Some(ids)) = (anchor, &target.writer.load_ids)
            && !ids.stands(&target.id, anchor).await?
        {
            self.entries.retain(|entry| entry.hash != hash);
        }
        Ok(())
    }

    /// Whether a load is known to have landed.
    pub fn has(&self, id: &LoadId) -> bool {
        let hash = load_hash(id);
        self.entries.iter().any(|entry| entry.hash == hash && entry.fingerprint.is_some())
    }

    /// The fingerprint of a load that landed. Fails if nobody can tell whether it did.
    fn find(&self, target: &Target, id: &LoadId) -> Result<Option<i64>> {
        let hash = load_hash(id);
        match self.entries.iter().find(|entry| entry.hash == hash) {
            Some(Entry { fingerprint: None, .. }) => Err(Error::conflict(format!(
                "outcome unknown: an earlier run of load {id} was cut off during its commit, and a {} catalog keeps no \
                 record of whether it landed. Look for its rows in {}; if they are missing, load them under a new id",
                target.writer.capabilities.label, target.id,
            ))
            .with_retryable(false)
            .with_condition(Condition::EarlierRunUnknown)),
            entry => Ok(entry.and_then(|entry| entry.fingerprint)),
        }
    }

    pub async fn record(
        &mut self,
        target: &Target,
        id: &LoadId,
        fingerprint: Option<i64>,
        anchor: Option<String>,
    ) -> Result<()> {
        self.merge(vec![Entry { hash: load_hash(id), fingerprint, anchor }]);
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

    fn merge(&mut self, newer: Vec<Entry>) {
        let renewed: HashSet<_> = newer.iter().map(|entry| &entry.hash).collect();
        self.entries.retain(|entry| !renewed.contains(&entry.hash));
        self.entries.extend(newer);
        self.entries.drain(..self.entries.len().saturating_sub(REMEMBERED));
    }

    fn text(&self) -> String {
        let entries = self.entries.iter().map(|Entry { hash, fingerprint, anchor }| match (fingerprint, anchor) {
            (Some(fingerprint), Some(anchor)) => format!(" {hash}:{fingerprint:x}@{anchor}"),
            (Some(fingerprint), None) => format!(" {hash}:{fingerprint:x}"),
            (None, _) => format!(" {hash}:{UNKNOWN}"),
        });
        let header = HEADERS[usize::from(self.entries.iter().any(|entry| entry.anchor.is_some()))];
        std::iter::once(header.into()).chain(entries).collect()
    }
}

fn parse(text: &str) -> Option<Vec<Entry>> {
    let entry = |word: &str| {
        let (word, anchor) = word.split_once('@').map_or((word, None), |(word, anchor)| (word, Some(anchor.into())));
        let (hash, fingerprint) = word.split_once(':')?;
        let fingerprint = if fingerprint == UNKNOWN { None } else { Some(i64::from_str_radix(fingerprint, 16).ok()?) };
        Some(Entry { hash: hash.into(), fingerprint, anchor })
    };
    let mut words = text.split(' ');
    words.next().filter(|header| HEADERS.contains(header)).and_then(|_| words.map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(hash: &str, fingerprint: Option<i64>, anchor: Option<&str>) -> Entry {
        Entry { hash: hash.into(), fingerprint, anchor: anchor.map(Into::into) }
    }

    #[test]
    fn both_stored_forms_are_read_and_written_unchanged() {
        let first = [entry("0123456789ab", Some(i64::MAX), None), entry("ba9876543210", None, None)];
        let second = [entry("a", Some(1), None), entry("b", Some(2), Some("-5.17"))];
        for (text, entries) in [
            ("lakeql-ledger-1 0123456789ab:7fffffffffffffff ba9876543210:?", first),
            ("lakeql-ledger-2 a:1 b:2@-5.17", second),
        ] {
            assert_eq!(parse(text).unwrap(), entries);
            assert_eq!(Ledger { entries: entries.into(), ..Ledger::default() }.text(), text);
        }
        assert_eq!(parse("lakeql-ledger-3 a:1"), None);
    }

    #[test]
    fn only_the_oldest_ids_are_forgotten() {
        let mut ledger = Ledger::default();
        for id in 0..=REMEMBERED {
            ledger.merge(vec![entry(&id.to_string(), Some(1), None)]);
        }
        assert_eq!((ledger.entries.len(), ledger.entries[0].hash.as_str()), (REMEMBERED, "1"));
    }
}
