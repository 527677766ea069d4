//! The names of the tables, notes, folders and files that lakeql makes for its own use.
//!
//! A name is `lakeql_<role>_<table>_<run>[_<stamp>]`, at most 63 bytes, which every catalog holds.

use std::time::Duration;

use chrono::{DateTime, Utc};
use twox_hash::XxHash3_64;

use crate::{Ident, LoadId, Result, TableId};

/// How every scratch name starts.
pub const PREFIX: &str = "lakeql_";
const FILE_PREFIX: &str = "part-";

const FILE_BATCH_ID: &str = "lakeql-new-files-";
const FILE_BATCH_HASH: &str = "files";
const REMEMBERED_LOADS: usize = 2_000;

const TABLE_DIGITS: usize = 11;
const TIME_DIGITS: usize = 9;
const LOAD_DIGITS: usize = 12;
const RANDOM_DIGITS: usize = 6;
const RUN_DIGITS: usize = TIME_DIGITS + LOAD_DIGITS + RANDOM_DIGITS;

/// What a scratch name is for: a word of up to seven lower-case letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Role([u8; 7]);

impl Role {
    /// A table or folder of rows that wait for their commit.
    pub const STAGE: Self = Self::new("stage");
    /// A folder of a table's files, and the external table over it that a view reads.
    pub const DATA: Self = Self::new("data");
    /// An empty object whose time says when a folder of files was superseded.
    pub const RETIRED: Self = Self::new("retired");
    /// A table or view about to be renamed to the public name.
    pub const NEXT: Self = Self::new("next");
    /// The table or view that a swap renamed aside.
    pub(crate) const OLD: Self = Self::new("old");
    /// A `NEXT` that was renamed so that its swap can never finish.
    pub(crate) const VOID: Self = Self::new("void");
    /// A note that asks for the sole right to commit.
    pub const CLAIM: Self = Self::new("claim");
    /// A note that shows that a claim's writer is alive.
    pub const BEAT: Self = Self::new("beat");
    /// A note that says how to tell whether a commit landed.
    pub const INTENT: Self = Self::new("intent");
    /// A note of committed load ids.
    pub const LEDGER: Self = Self::new("ledger");
    /// A page of the record of loaded files.
    pub const FILES: Self = Self::new("files");

    /// A strategy's own role, whose names it must remove itself. Recovery would take names with the word of any role
    /// here for its own, and so those with `old`, `void` or `pending`. It panics on a word that no role can have.
    pub const fn new(word: &str) -> Self {
        Self::parse(word).expect("a role has one to seven lower-case letters")
    }

    /// The role in a scratch name of any table.
    pub fn of(name: &str) -> Option<Self> {
        split(name).map(|(_, scratch)| scratch.role)
    }

    /// Its word.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }

    const fn parse(word: &str) -> Option<Self> {
        let (word, mut letters, mut at) = (word.as_bytes(), [0; 7], 0);
        while at < word.len() && at < letters.len() && word[at].is_ascii_lowercase() {
            letters[at] = word[at];
            at += 1;
        }
        if at == word.len() && at > 0 { Some(Self(letters)) } else { None }
    }
}

/// One writer's one write to one table: its start time, a hash of its load id, and a random part.
/// Earlier runs sort first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Run(String);

impl Run {
    pub(crate) fn start(load: Option<&LoadId>, now: DateTime<Utc>) -> Self {
        let load = load.map_or_else(|| digits(0, LOAD_DIGITS), load_hash);
        let random = digits(uuid::Uuid::new_v4().as_u64_pair().1, RANDOM_DIGITS);
        Self(format!("{}{load}{random}", digits(millis(now), TIME_DIGITS)))
    }

    fn parse(text: &str) -> Option<Self> {
        (text.len() == RUN_DIGITS && is_digits(text)).then(|| Self(text.into()))
    }

    /// The run that wrote the data file of this name.
    pub fn of_file(name: &str) -> Option<Self> {
        Self::parse(name.strip_prefix(FILE_PREFIX)?.get(..RUN_DIGITS)?)
    }

    /// Whether the data file of this name is one of this run's.
    pub fn wrote(&self, name: &str) -> bool {
        Self::of_file(name).as_ref() == Some(self)
    }

    /// How the names of this run's data files start.
    pub fn file_stem(&self) -> String {
        format!("{FILE_PREFIX}{}", self.0)
    }

    /// What tells this run from others of its time and load.
    pub(crate) fn random_part(&self) -> &str {
        &self.0[RUN_DIGITS - RANDOM_DIGITS..]
    }

    /// The time since the run started, if the two clocks agree.
    pub fn age(&self, now: DateTime<Utc>) -> Duration {
        let started = u64::from_str_radix(&self.0[..TIME_DIGITS], 36).unwrap_or_default();
        Duration::from_millis(millis(now).saturating_sub(started))
    }

    /// Whether both load batches of new files, and this one's comes first.
    pub(crate) fn is_earlier_batch(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|run| run.0[TIME_DIGITS..][..LOAD_DIGITS].strip_prefix(FILE_BATCH_HASH));
        own.zip(other).is_some_and(|(own, other)| own < other)
    }

    /// Whether both runs have one load id.
    pub fn is_same_load(&self, other: &Self) -> bool {
        let load = TIME_DIGITS..TIME_DIGITS + LOAD_DIGITS;
        self.0[load.clone()] == other.0[load.clone()] && self.0[load].bytes().any(|digit| digit != b'0')
    }
}

/// The parts of a scratch name of a known table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scratch {
    /// What it is for.
    pub role: Role,
    /// Who made it.
    pub run: Run,
    /// Tells apart one run's names of one role. For claims, beats and intents, the run's age in milliseconds.
    pub stamp: u64,
}

/// Makes and recognises the scratch names of one table.
#[derive(Debug, Clone)]
pub struct Names(String);

impl Names {
    /// The names of this table.
    pub fn of(table: &TableId) -> Self {
        let parts = [table.schema.catalog.as_ref(), Some(&table.schema.name), Some(&table.name)];
        let lower = parts.map(|part| part.map(Ident::to_lowercase).unwrap_or_else(|| Ident::new("")));
        let joined = lower.each_ref().map(Ident::as_str).join("\0");
        Self(digits(XxHash3_64::oneshot(joined.as_bytes()), TABLE_DIGITS))
    }

    /// A run's name of this role. The stamp is 0 unless the run has several.
    pub fn name(&self, role: Role, run: &Run, stamp: u64) -> String {
        let name = format!("{PREFIX}{}_{}_{}", role.as_str(), self.0, run.0);
        match digits(stamp, TIME_DIGITS).trim_start_matches('0') {
            "" => name,
            stamp => format!("{name}_{stamp}"),
        }
    }

    /// The parts of a name, if it is one of this table's.
    pub fn parse(&self, name: &str) -> Option<Scratch> {
        split(name).and_then(|(table, scratch)| (table == self.0).then_some(scratch))
    }
}

/// Whether a name is a scratch name of any table. Users are not shown these.
pub fn is_scratch(name: &Ident) -> bool {
    Role::of(name.as_str()).is_some()
}

/// A scratch name that belongs to no table and is never cleaned up, for an adapter's own probes and marks.
/// The label is up to 27 lower-case letters.
pub fn reserved(label: &str) -> Ident {
    Ident::new(format!("{PREFIX}{}_{}_{label:0>RUN_DIGITS$}", Role::STAGE.as_str(), digits(0, TABLE_DIGITS)))
}

/// What stands for a load id in names and in the ledger.
pub(crate) fn load_hash(id: &LoadId) -> String {
    match id.as_str().strip_prefix(FILE_BATCH_ID).and_then(|number| number.parse().ok()) {
        Some(number) => format!("{FILE_BATCH_HASH}{}", digits(number, LOAD_DIGITS - FILE_BATCH_HASH.len())),
        None => digits(XxHash3_64::oneshot(id.as_str().as_bytes()), LOAD_DIGITS),
    }
}

/// The load id of a table's batch of new files.
pub(crate) fn file_batch_id(number: u64) -> Result<LoadId> {
    LoadId::new(format!("{FILE_BATCH_ID}{number}"))
}

/// Of the hashes of a table's load ids, oldest first, the positions of those that it forgets. It keeps the latest
/// 2,000, and as many of its batches of new files, so that other loads never push the last of those out.
pub fn forgotten_loads<'a>(hashes: impl DoubleEndedIterator<Item = &'a str> + ExactSizeIterator) -> Vec<usize> {
    let mut seen = [0, 0];
    let is_forgotten = |(_, hash): &(usize, &str)| {
        let seen = &mut seen[usize::from(hash.starts_with(FILE_BATCH_HASH))];
        *seen += 1;
        *seen > REMEMBERED_LOADS
    };
    hashes.enumerate().rev().filter(is_forgotten).map(|(at, _)| at).collect()
}

fn split(name: &str) -> Option<(&str, Scratch)> {
    let mut parts = name.strip_prefix(PREFIX)?.splitn(4, '_');
    let role = Role::parse(parts.next()?)?;
    let (table, run) = (parts.next()?, Run::parse(parts.next()?)?);
    let stamp = parts.next().map_or(Some(0), |stamp| u64::from_str_radix(stamp, 36).ok())?;
    Some((table, Scratch { role, run, stamp }))
}

/// The lowest `width` digits of `value` in base 36.
fn digits(value: u64, width: usize) -> String {
    let digit = |place: usize| char::from_digit((value / 36u64.pow(place as u32) % 36) as u32, 36);
    (0..width).rev().filter_map(digit).collect()
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_lowercase())
}

fn millis(time: DateTime<Utc>) -> u64 {
    time.timestamp_millis().unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SchemaId;

    fn names(table: &str) -> Names {
        Names::of(&SchemaId { catalog: None, name: "s".into() }.table(table))
    }

    #[test]
    fn a_name_is_recognised_for_its_own_table_alone() {
        let run = Run::start(None, Utc::now());
        let week = 7 * 24 * 3600 * 1000;
        let name = names("sales").name(Role::new("pending"), &run, week);
        assert!(name.len() <= 63, "{name}");
        assert_eq!(names("SALES").parse(&name), Some(Scratch { role: Role::new("pending"), run, stamp: week }));
        assert_eq!(names("sales_raw").parse(&name), None);
        assert!(is_scratch(&name.into()));
        assert!(!is_scratch(&"lakeql_stage_notes".into()));
        assert_eq!(reserved("dropsarerefused").as_str(), "lakeql_stage_00000000000_000000000000dropsarerefused");
    }

    #[test]
    fn runs_are_the_same_load_only_under_one_id() {
        let run = |id: &str| Run::start(LoadId::new(id).ok().as_ref(), Utc::now());
        assert!(run("a").is_same_load(&run("a")));
        assert!(!run("a").is_same_load(&run("b")));
        assert!(!run("").is_same_load(&run("")));
    }

    // Stored names and ledgers depend on these hashes.
    #[test]
    fn hashes_never_change() {
        assert_eq!(names("sales").0, "3gycqsf64xq");
        assert_eq!(load_hash(&LoadId::new("run-7").unwrap()), "w9m0u47v0ksa");
    }
}
