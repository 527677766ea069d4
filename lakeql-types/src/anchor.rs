//! The commit with which a load id stands or falls.

use std::fmt;

const BORROWED: &str = ".seen";

/// A commit of an Iceberg or Delta table, as it is stored beside a load id: its numbers joined by points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anchor {
    /// The snapshot's id, or the version.
    pub version: i64,
    /// Its time in milliseconds, or [`UNDONE`](Self::UNDONE).
    pub time: i64,
    /// A hash of the table's folder, which tells it from a later table of its name.
    pub folder: Option<i64>,
    /// The time of the table's latest commit when this one was found to be undone. It needs a `folder`.
    pub undone_at: Option<i64>,
    /// Whether the load changed no row, and this is only the commit that it found.
    pub is_borrowed: bool,
}

impl Anchor {
    /// The last of all times, which no expiry can pass. With it, a load counts only while its commit is an ancestor.
    pub const UNDONE: i64 = i64::MAX;

    /// A load's own commit.
    pub fn new(version: i64, time: i64) -> Self {
        Self { version, time, folder: None, undone_at: None, is_borrowed: false }
    }

    /// The reverse of its `Display`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map_while(|number| number.parse().ok());
        let own = Self::new(numbers.next()?, numbers.next()?);
        Some(Self { folder: numbers.next(), undone_at: numbers.next(), is_borrowed: text.ends_with(BORROWED), ..own })
    }

    /// The same commit, for a load that only found it.
    #[must_use]
    pub fn borrowed(self) -> Self {
        Self { is_borrowed: true, ..self }
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.version, self.time)?;
        self.folder.iter().chain(&self.undone_at).try_for_each(|number| write!(out, ".{number}"))?;
        out.write_str(if self.is_borrowed { BORROWED } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_form_reads_back_as_it_was() {
        for text in ["-7.20", "7.20.seen", "7.20.3", "7.20.3.seen", "7.9223372036854775807.3.25.seen"] {
            assert_eq!(Anchor::parse(text).unwrap().to_string(), text);
        }
        assert_eq!(Anchor::parse("7.20.seen"), Some(Anchor::new(7, 20).borrowed()));
        assert_eq!([Anchor::parse("7"), Anchor::parse("v7.20")], [None; 2]);
    }
}
