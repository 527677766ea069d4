//! Columns that have no value in a batch.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::datatypes::DataType;

/// Arrays of NULLs of one length. Columns of one type share an array, so that thousands of empty ones cost little.
pub struct Nulls {
    rows: usize,
    made: Vec<ArrayRef>,
}

impl Nulls {
    /// For a batch of this many rows.
    pub fn new(rows: usize) -> Self {
        Self { rows, made: Vec::new() }
    }

    /// An array of this type.
    pub fn of(&mut self, ty: &DataType) -> ArrayRef {
        match self.made.iter().find(|made| made.data_type() == ty) {
            Some(made) => made.clone(),
            // There can be as many nested types as columns, too many to search.
            None if ty.is_nested() => new_null_array(ty, self.rows),
            None => self.made.push_mut(new_null_array(ty, self.rows)).clone(),
        }
    }

    /// Whether an array is seen at a glance to have no value.
    pub fn is_all(array: &dyn Array) -> bool {
        array.null_count() == array.len() || array.data_type().is_null()
    }
}
