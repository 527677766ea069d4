//! The load ids that a table has, for catalogs whose commits cannot record them.
//!
//! A note is never changed: a writer puts a new one with every entry, then drops those it read.

use std::collections::HashMap;

use super::Found;
use crate::adapter::Writes;
use crate::driver::Target;
use crate::model::scratch::{Role, forgotten_loads, load_hash};
use crate::{Condition, Error, LoadId, Result, TableId};

/// How many bytes of the latest ids are kept as they are spelled, for `history`.
const SPELLED_BYTES: usize = 32 << 10;
/// The second is the first with anchors, and the third the first with ids.
const HEADERS: [&str; 3] = ["lakeql-ledger-1", "lakeql-ledger-2", "lakeql-ledger-3"];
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
    /// The id, escaped.
    spelled: Option<String>,
    /// Whether it was found to be undone. That is not stored, as another restore may bring it back.
    is_undone: bool,
}

impl Ledger {
    pub async fn read(target: &Target, found: &[Found]) -> Result<Self> {
        Self::of(&*target.writer.tables, found).await
    }

    pub async fn of(tables: &dyn Writes, found: &[Found]) -> Result<Self> {
        let mut notes: Vec<_> = found.iter().filter(|found| found.is(Role::LEDGER)).collect();
        notes.sort_by_key(|note| note.scratch.stamp);
        let mut ledger = Self::default();
        for note in notes {
            if let Some(text) = tables.read_note(&note.id).await? {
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

    /// Passes over the commits of a load that the table no longer descends from. One that was undone and
    /// loaded again has several.
    pub async fn forget_if_undone(&mut self, target: &Target, id: &LoadId) -> Result<()> {
        let hash = load_hash(id);
        for entry in self.entries.iter_mut().rev().filter(|entry| entry.hash == hash) {
            match (&entry.anchor, &target.writer.load_ids) {
                (Some(anchor), Some(ids)) if !ids.stands(&target.id, anchor).await? => entry.is_undone = true,
                _ => break,
            }
        }
        Ok(())
    }

    fn standing(&self, id: &LoadId) -> Option<&Entry> {
        let hash = load_hash(id);
        self.entries.iter().rfind(|entry| entry.hash == hash && !entry.is_undone)
    }

    /// Whether a load is known to have landed.
    pub fn has(&self, id: &LoadId) -> bool {
        self.standing(id).is_some_and(|entry| entry.fingerprint.is_some())
    }

    /// The fingerprint of a load that landed. Fails if nobody can tell whether it did.
    fn find(&self, target: &Target, id: &LoadId) -> Result<Option<i64>> {
        match self.standing(id) {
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
        let spelled = anchor.is_some().then(|| id.escaped());
        self.merge(vec![Entry { hash: load_hash(id), fingerprint, anchor, spelled, is_undone: false }]);
        self.save(target).await
    }

    /// The anchor of each entry that has one, and its id if that is kept.
    pub fn anchors(&mut self) -> impl Iterator<Item = (&mut String, Option<LoadId>)> {
        let id = |spelled: &Option<String>| LoadId::from_escaped(spelled.as_ref()?);
        self.entries.iter_mut().filter_map(move |entry| Some((entry.anchor.as_mut()?, id(&entry.spelled))))
    }

    pub async fn save(&mut self, target: &Target) -> Result<()> {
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
        let mut renewed = HashMap::<_, Vec<_>>::new();
        newer.iter().for_each(|entry| renewed.entry(&entry.hash).or_default().push(&entry.anchor));
        let is_replaced = |old: &Entry| {
            let mut anchors = renewed.get(&old.hash).into_iter().flatten();
            anchors.any(|new| **new == old.anchor || new.is_none() || old.anchor.is_none())
        };
        self.entries.retain(|entry| !is_replaced(entry));
        self.entries.extend(newer);
        for at in forgotten_loads(self.entries.iter().map(|entry| entry.hash.as_str())) {
            self.entries.remove(at);
        }
        let mut bytes = 0;
        for Entry { spelled, .. } in self.entries.iter_mut().rev() {
            bytes += spelled.as_ref().map_or(0, String::len);
            spelled.take_if(|_| bytes > SPELLED_BYTES);
        }
    }

    fn text(&self) -> String {
        let entries = self.entries.iter().map(|Entry { hash, fingerprint, anchor, spelled, .. }| {
            let fingerprint = fingerprint.map_or(UNKNOWN.into(), |fingerprint| format!("{fingerprint:x}"));
            let part = |mark, text: &Option<String>| text.as_ref().map_or(String::new(), |it| format!("{mark}{it}"));
            format!(" {hash}{}:{fingerprint}{}", part('=', spelled), part('@', anchor))
        });
        let form = |entry: &Entry| usize::from(entry.anchor.is_some()) + usize::from(entry.spelled.is_some());
        std::iter::once(HEADERS[self.entries.iter().map(form).max().unwrap_or(0)].into()).chain(entries).collect()
    }
}

fn parse(text: &str) -> Option<Vec<Entry>> {
    fn cut(word: &str, mark: char) -> (&str, Option<String>) {
        word.split_once(mark).map_or((word, None), |(word, rest)| (word, Some(rest.into())))
    }
    let entry = |word: &str| {
        let (word, anchor) = cut(word, '@');
        let (word, fingerprint) = word.split_once(':')?;
        let fingerprint = if fingerprint == UNKNOWN { None } else { Some(i64::from_str_radix(fingerprint, 16).ok()?) };
        let (hash, spelled) = cut(word, '=');
        Some(Entry { hash: hash.into(), fingerprint, anchor, spelled, is_undone: false })
    };
    let mut words = text.split(' ');
    words.next().filter(|header| HEADERS.contains(header)).and_then(|_| words.map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(hash: &str, fingerprint: Option<i64>, anchor: Option<&str>) -> Entry {
        Entry { hash: hash.into(), fingerprint, anchor: anchor.map(Into::into), spelled: None, is_undone: false }
    }

    fn spelled(hash: &str, anchor: &str, id: &str) -> Entry {
        Entry { spelled: Some(LoadId::new(id).unwrap().escaped()), ..entry(hash, Some(3), Some(anchor)) }
    }

    #[test]
    fn each_stored_form_is_read_and_written_unchanged() {
        let first = [entry("0123456789ab", Some(i64::MAX), None), entry("ba9876543210", None, None)];
        let second = [entry("a", Some(1), None), entry("b", Some(2), Some("-5.17"))];
        let third = [entry("a", Some(1), Some("4.16")), spelled("a", "5.17", "é 1:@=")];
        for (text, entries) in [
            ("lakeql-ledger-1 0123456789ab:7fffffffffffffff ba9876543210:?", first),
            ("lakeql-ledger-2 a:1 b:2@-5.17", second),
            ("lakeql-ledger-3 a:1@4.16 a=%C3%A9%201%3A%40%3D:3@5.17", third),
        ] {
            assert_eq!(parse(text).unwrap(), entries);
            let mut ledger = Ledger::default();
            // As when a writer died before it dropped the note that it had read.
            [entries.to_vec(), entries.to_vec()].into_iter().for_each(|entries| ledger.merge(entries));
            assert_eq!(ledger.text(), text);
        }
        assert_eq!(parse("lakeql-ledger-4 a:1"), None);
    }

    #[test]
    fn only_the_oldest_ids_are_forgotten_and_only_the_latest_spelled() {
        const REMEMBERED: usize = 2_000;
        let mut ledger = Ledger::default();
        for id in 0..=REMEMBERED {
            ledger.merge(vec![spelled(&id.to_string(), "1", &"x".repeat(256))]);
        }
        assert_eq!((ledger.entries.len(), ledger.entries[0].hash.as_str()), (REMEMBERED, "1"));
        assert_eq!(ledger.entries.iter().position(|entry| entry.spelled.is_some()), Some(REMEMBERED - 128));
    }
}
