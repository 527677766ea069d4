//! The embedded lake, on real folders.

mod answers;
mod conformance;
mod costs;
mod differential;
mod fixture;
mod foreign;
mod keyed;
mod late;
mod log;
mod races;
mod restore;
mod sql;
mod stored;
mod upkeep;
