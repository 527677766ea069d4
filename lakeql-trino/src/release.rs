//! Trino's release, for the faults that no probe can show without doing the harm.

/// The number in `version()`, if it has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Release(Option<u32>);

impl Release {
    /// Reads `434`, and a vendor's `477-e.1`. Trino's releases began at 351.
    pub fn parse(version: &str) -> Self {
        let mut numbers = version.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty());
        Self(numbers.next().and_then(|digits| digits.parse().ok()).filter(|number| (351..1000).contains(number)))
    }

    /// From 471, an Iceberg MERGE looks for rivals only in the partitions that it writes.
    pub fn iceberg_partitions_clash(self) -> bool {
        self.0.is_some_and(|number| number < 471)
    }

    /// Whether a Delta table can become unreadable when `CREATE OR REPLACE` changes its columns.
    pub fn may_break_replaced_delta(self) -> bool {
        self.0.is_none_or(|number| (445..=479).contains(&number))
    }

    /// Whether a MERGE can leave a row twice, with no error.
    pub fn merge_doubles_rows(self) -> bool {
        self.0 == Some(477)
    }

    /// Whether a MERGE can fail for several matches where there is one.
    pub fn may_miscount_matches(self) -> bool {
        self.0.is_none_or(|number| (478..=483).contains(&number))
    }
}
