//! Batches as `Deserialize` values: each exactly as it is stored, or an error that names its row and column.

mod cell;
mod members;
mod spelled;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::{Fields, Schema};
use serde::de::{self, DeserializeOwned};

use self::cell::Cell;
use crate::cast::Caster;
use crate::{Column, Error, Ident, Result};

/// Reads the batches of one result, in order.
pub struct Reader {
    /// They leave each type one layout.
    casters: Vec<Caster>,
    fields: Fields,
    next_row: u64,
}

impl Reader {
    pub fn new(schema: &Schema) -> Result<Self> {
        let columns = Column::from_arrow_schema(schema)?;
        let casters = schema.fields().iter().zip(&columns).map(|(field, column)| Caster::new(field, column, false));
        let fields = columns.iter().map(Column::to_arrow).collect();
        Ok(Self { casters: casters.collect::<Result<_>>()?, fields, next_row: 1 })
    }

    pub fn read<T: DeserializeOwned>(&mut self, batch: &RecordBatch) -> Result<Vec<T>> {
        let (first, count) = (self.next_row, batch.num_rows());
        self.next_row += count as u64;
        let arrays = self.casters.iter().zip(batch.columns()).map(|(caster, array)| caster.cast(array, first));
        let rows = StructArray::try_new_with_length(self.fields.clone(), arrays.collect::<Result<_>>()?, None, count)?;
        let omitted = Omitted::default();
        let row = |at: usize| {
            read_row(Cell { array: &rows, at, omitted: &omitted })
                .map_err(|misfit| Error::input(format!("row {}{misfit}", first + at as u64)))
        };
        (0..count).map(row).collect()
    }
}

/// The arrays, by address, whose NULLs stand for a field that is left out.
type Omitted = RefCell<HashSet<usize>>;

/// A field that was skipped in writing is stored as NULL. So one that refuses NULL is left out, in case it has a default.
fn read_row<T: DeserializeOwned>(row: Cell<'_>) -> Result<T, Misfit> {
    loop {
        match T::deserialize(row) {
            Err(misfit) if misfit.null_in.is_some_and(|array| row.omitted.borrow_mut().insert(array)) => {}
            read => return read,
        }
    }
}

/// Why a value cannot be read as its Rust type.
#[derive(Debug, Default)]
struct Misfit {
    why: String,
    /// The fields that lead to the value, innermost first.
    path: Vec<Ident>,
    /// The array, if the value is a field's NULL.
    null_in: Option<usize>,
    /// The field that is wanted, until the struct that lacks it has said why.
    missing: Option<&'static str>,
}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self { why: why.to_string(), ..Self::default() }
    }

    fn missing_field(name: &'static str) -> Self {
        Self { path: vec![name.into()], missing: Some(name), ..Self::custom("the result has no such column") }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, name) in self.path.iter().rev().enumerate() {
            write!(f, "{}{name}", if depth == 0 { ", column " } else { "." })?;
        }
        write!(f, ": {}", self.why)
    }
}

impl std::error::Error for Misfit {}
