//! A bit for each incoming key, by which most of the table's other rows are dropped before they are digested.

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use lakeql_core::strategy::row_hashes;

/// About one in this many of the other keys gets through.
const BITS_FOR_A_KEY: usize = 32;
const MOST_BITS: usize = 1 << 26;

pub(super) struct Sieve(BooleanBufferBuilder);

impl Sieve {
    /// An empty one, for this many keys.
    pub fn new(keys: usize) -> Self {
        let mut bits = BooleanBufferBuilder::new(0);
        bits.resize(keys.saturating_mul(BITS_FOR_A_KEY).min(MOST_BITS).next_power_of_two());
        Self(bits)
    }

    /// Takes in rows of key columns.
    pub fn add(&mut self, keys: &[ArrayRef], rows: usize) {
        self.bits(keys, rows).for_each(|bit| self.0.set_bit(bit, true));
    }

    /// Which of these keys may have been added.
    pub fn passes(&self, keys: &[ArrayRef], rows: usize) -> BooleanBuffer {
        self.bits(keys, rows).map(|bit| self.0.get_bit(bit)).collect()
    }

    fn bits(&self, keys: &[ArrayRef], rows: usize) -> impl Iterator<Item = usize> + use<> {
        // Floats that are one key, such as the two zeros, can have different hashes.
        let exact = keys.iter().filter(|key| !key.data_type().is_floating());
        let mask = self.0.len() - 1;
        row_hashes(exact, rows).into_iter().map(move |hash| hash as usize & mask)
    }
}
