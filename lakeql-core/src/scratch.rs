//! The names of the tables, notes, folders and files that lakeql makes for its own use.
//!
//! A name is `lakeql_<role>_<table>_<run>[_<stamp>]`, at most 63 bytes, which every catalog holds.

use std::time::Duration;

use chrono::{DateTime, Utc};
use twox_hash::XxHash3_64;

use crate::{Ident, LoadId, StorageKey, TableId};

pub(crate) const PREFIX: &str = "lakeql_";
/// The stamp of a `Retired` marker that was written after its generation lost the name. Format 1 wrote
/// markers without a stamp beforehand, so a failed load can have left one on a generation that is still read.
pub(crate) const PROVEN: u64 = 1;
const FILE_PREFIX: &str = "part-";

const TABLE_DIGITS: usize = 11;
const TIME_DIGITS: usize = 9;
const LOAD_DIGITS: usize = 12;
const RANDOM_DIGITS: usize = 6;
const RUN_DIGITS: usize = TIME_DIGITS + LOAD_DIGITS + RANDOM_DIGITS;

/// What a scratch name is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A table or folder of rows that wait for their commit.
    Stage,
    /// A generation: the folder of one full set of files, and the external table over it.
    Data,
    /// An object that marks a generation as not yet published.
    Pending,
    /// An object that marks a generation as superseded since the object's time.
    Retired,
    /// A table or view about to be renamed to the public name.
    Next,
    /// The table or view that a swap renamed aside.
    Old,
    /// A `Next` that was renamed so that its swap can never finish.
    Void,
    /// A note that asks for the sole right to commit.
    Claim,
    /// A note that shows that a claim's writer is alive.
    Beat,
    /// A note that says how to tell whether a commit landed.
    Intent,
    /// A note of committed load ids.
    Ledger,
}

const ROLES: [(Role, &str); 11] = [
    (Role::Stage, "stage"),
    (Role::Data, "data"),
    (Role::Pending, "pending"),
    (Role::Retired, "retired"),
    (Role::Next, "next"),
    (Role::Old, "old"),
    (Role::Void, "void"),
    (Role::Claim, "claim"),
    (Role::Beat, "beat"),
    (Role::Intent, "intent"),
    (Role::Ledger, "ledger"),
];

/// One writer's one write to one table: its start time, a hash of its load id, and a random part.
/// Earlier runs sort first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Run(String);

impl Run {
    pub fn start(load: Option<&LoadId>, now: DateTime<Utc>) -> Self {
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

    /// Whether an object is one of this run's data files.
    pub fn wrote(&self, key: &StorageKey) -> bool {
        Self::of_file(key.name()).as_ref() == Some(self)
    }

    /// How the names of this run's data files start.
    pub fn file_stem(&self) -> String {
        format!("{FILE_PREFIX}{}", self.0)
    }

    /// What tells this run from others of its time and load.
    pub fn random_part(&self) -> &str {
        &self.0[RUN_DIGITS - RANDOM_DIGITS..]
    }

    /// The time since the run started, if the two clocks agree.
    pub fn age(&self, now: DateTime<Utc>) -> Duration {
        let started = u64::from_str_radix(&self.0[..TIME_DIGITS], 36).unwrap_or_default();
        Duration::from_millis(millis(now).saturating_sub(started))
    }

    /// Whether both runs have one load id.
    pub fn is_same_load(&self, other: &Self) -> bool {
        let load = TIME_DIGITS..TIME_DIGITS + LOAD_DIGITS;
        self.0[load.clone()] == other.0[load.clone()] && self.0[load].bytes().any(|digit| digit != b'0')
    }
}

/// The parts of a scratch name of a known table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Scratch {
    pub role: Role,
    pub run: Run,
    /// Tells apart one run's names of one role. For claims, beats and intents, the run's age in milliseconds.
    pub stamp: u64,
}

/// Makes and recognises the scratch names of one table.
#[derive(Debug, Clone)]
pub(crate) struct Names(String);

impl Names {
    pub fn of(table: &TableId) -> Self {
        let parts = [table.schema.catalog.as_ref(), Some(&table.schema.name), Some(&table.name)];
        let lower = parts.map(|part| part.map(Ident::to_lowercase).unwrap_or_else(|| Ident::new("")));
        let joined = lower.each_ref().map(Ident::as_str).join("\0");
        Self(digits(XxHash3_64::oneshot(joined.as_bytes()), TABLE_DIGITS))
    }

    pub fn name(&self, role: Role, run: &Run, stamp: u64) -> String {
        let role = ROLES.iter().find(|(known, _)| *known == role).map_or("", |(_, word)| word);
        let name = format!("{PREFIX}{role}_{}_{}", self.0, run.0);
        match digits(stamp, TIME_DIGITS).trim_start_matches('0') {
            "" => name,
            stamp => format!("{name}_{stamp}"),
        }
    }

    pub fn parse(&self, name: &str) -> Option<Scratch> {
        split(name).and_then(|(table, scratch)| (table == self.0).then_some(scratch))
    }
}

pub(crate) fn is_scratch(name: &Ident) -> bool {
    split(name.as_str()).is_some()
}

/// What stands for a load id in names and in the ledger.
pub(crate) fn load_hash(id: &LoadId) -> String {
    digits(XxHash3_64::oneshot(id.as_str().as_bytes()), LOAD_DIGITS)
}

fn split(name: &str) -> Option<(&str, Scratch)> {
    let mut parts = name.strip_prefix(PREFIX)?.splitn(4, '_');
    let word = parts.next()?;
    let (role, _) = *ROLES.iter().find(|(_, known)| *known == word)?;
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
        let name = names("sales").name(Role::Pending, &run, week);
        assert!(name.len() <= 63, "{name}");
        assert_eq!(names("SALES").parse(&name), Some(Scratch { role: Role::Pending, run, stamp: week }));
        assert_eq!(names("sales_raw").parse(&name), None);
        assert!(is_scratch(&name.into()));
        assert!(!is_scratch(&"lakeql_stage_notes".into()));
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
