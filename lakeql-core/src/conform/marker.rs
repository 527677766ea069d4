//! Telling the rows of a change feed that delete their keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use lakeql_types::cast::{Caster, Leeway};

use crate::{Column, ColumnType, Result};

/// The input column that marks deletions, and the value that does, as that column's values are spelled.
pub(super) struct Marker {
    at: usize,
    text: String,
}

impl Marker {
    /// Fails if the column could never have the value.
    pub fn new(at: usize, column: &Column, value: &str) -> Result<Self> {
        let mut value: ArrayRef = Arc::new(StringArray::from(vec![value.trim()]));
        if !matches!(column.ty, ColumnType::Null | ColumnType::Text) {
            let leeway = Leeway { codes: true, ..Leeway::default() };
            let caster = Caster::with(&Field::new(column.name.as_str(), DataType::Utf8, true), column, leeway);
            value = caster
                .and_then(|it| it.cast(&value, 1))
                .map_err(|error| error.context("the value of `delete_when`"))?;
        }
        Ok(Self { at, text: cast(&value, &DataType::Utf8)?.as_string::<i32>().value(0).into() })
    }

    /// Letter case and padding do not count, as a deletion that went unseen would be stored as a row.
    pub fn marks(&self, input: &[ArrayRef]) -> Result<BooleanArray> {
        let texts = cast(&input[self.at], &DataType::Utf8)?;
        let is_marked = |text: Option<&str>| text.is_some_and(|text| text.trim().eq_ignore_ascii_case(&self.text));
        Ok(BooleanArray::from(Vec::from_iter(texts.as_string::<i32>().iter().map(is_marked))))
    }
}
