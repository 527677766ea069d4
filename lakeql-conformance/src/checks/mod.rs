//! The checks, by subject. `list` names each of them.

pub(super) mod columns;
pub(super) mod faults;
pub(super) mod keys;
pub(super) mod load_ids;
pub(super) mod loads;
pub(super) mod partitions;
pub(super) mod races;
pub(super) mod recovery;
pub(super) mod values;
