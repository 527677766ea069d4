//! Proof that a load's keys all differ, which spares the engine a search for repeats.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use arrow::array::ArrayRef;

use super::fingerprint::row_hashes;
use crate::ColumnType;
use crate::adapter::Capabilities;

/// Their hashes take under 30 MB. Beyond this, the search is a small part of a load.
const MOST_KEYS: usize = 1_000_000;

/// The hashes of the keys so far, or `None` once they prove nothing.
pub(super) struct DistinctKeys(Mutex<Option<HashSet<u64>>>);

impl DistinctKeys {
    /// For key columns of these types; with none, nothing is proven.
    pub fn new(types: &[&ColumnType], catalog: &Capabilities) -> Self {
        use ColumnType::*;
        // An engine may take two different values of any other type for one key, as with 0.0 and -0.0.
        let is_exact = |ty: &&ColumnType| match ty {
            Text | Varchar(_) => catalog.compares_text_exactly,
            Boolean | Decimal(..) | Date | Uuid => true,
            other => other.is_integer() || other.is_timestamp(),
        };
        Self(Mutex::new((!types.is_empty() && types.iter().all(is_exact)).then(HashSet::new)))
    }

    /// Takes in a conformed batch's key columns.
    pub fn add<'a>(&self, columns: impl Iterator<Item = &'a ArrayRef>, rows: usize) {
        let mut state = self.state();
        let Some(seen) = state.as_mut() else { return };
        if seen.len() + rows > MOST_KEYS || !row_hashes(columns, rows).into_iter().all(|hash| seen.insert(hash)) {
            *state = None;
        }
    }

    pub fn are_proven(&self) -> bool {
        self.state().is_some()
    }

    fn state(&self) -> MutexGuard<'_, Option<HashSet<u64>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    fn proves(batches: impl IntoIterator<Item = (Vec<i64>, Vec<i64>)>) -> bool {
        let keys = DistinctKeys::new(&[&ColumnType::Int64; 2], &Capabilities::basic("test"));
        for (first, second) in batches {
            let columns = [first, second].map(|values| Arc::new(Int64Array::from(values)) as ArrayRef);
            keys.add(columns.iter(), columns[0].len());
        }
        keys.are_proven()
    }

    #[test]
    fn a_repeat_in_any_batch_or_too_many_keys_leave_the_search_to_the_engine() {
        assert!(proves([(vec![1, 2], vec![2, 1]), (vec![1], vec![1])]));
        assert!(!proves([(vec![1, 2], vec![2, 1]), (vec![2], vec![1]), (vec![3], vec![3])]));
        let many = Vec::from_iter(0..=MOST_KEYS as i64);
        assert!(!proves([(many.clone(), many)]));
    }

    #[test]
    fn nothing_is_proven_of_values_that_an_engine_may_take_for_equal() {
        for ty in [ColumnType::Float64, ColumnType::Char(3), ColumnType::Text] {
            assert!(!DistinctKeys::new(&[&ColumnType::Int64, &ty], &Capabilities::basic("test")).are_proven(), "{ty}");
        }
    }
}
