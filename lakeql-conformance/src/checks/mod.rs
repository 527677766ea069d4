//! The checks, by subject. `list` names each of them.

pub(crate) mod columns;
pub(crate) mod faults;
pub(crate) mod keys;
pub(crate) mod load_ids;
pub(crate) mod loads;
pub(crate) mod partitions;
pub(crate) mod races;
pub(crate) mod recovery;
pub(crate) mod values;
