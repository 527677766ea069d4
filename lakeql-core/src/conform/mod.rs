//! Conform: match the input to the table by name, and cast exactly or fail.

pub(crate) mod compact;
mod conformer;
mod evolve;
mod feed;
pub(crate) mod fingerprint;
mod flags;
mod keys;
mod marker;
mod matching;
mod partitioning;
mod records;
pub(crate) mod remarks;
mod shape;
mod soundness;
#[cfg(test)]
mod tests;

pub(crate) use self::conformer::{Conformer, Rules};
pub(crate) use self::feed::{Feed, Tally, first_rows, share};
pub(crate) use self::matching::{Matching, refused_name};
pub(crate) use self::records::rewritten;
pub(crate) use self::shape::{Fill, Shape};
