//! Rows that a check writes or expects.

use std::sync::Arc;

use lakeql_core::arrow::array::RecordBatch;
use lakeql_core::arrow::datatypes::{DataType, Field, Schema};
use lakeql_core::{Records, Result};

use crate::value::{Value, from_array, to_array};

pub(crate) type Row = Vec<Value>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Data {
    pub fields: Vec<Field>,
    pub rows: Vec<Row>,
}

impl Data {
    /// Rows with one column, `id`.
    pub fn ids(ids: impl IntoIterator<Item = i64>) -> Self {
        Self::default().integers("id", ids)
    }

    /// Rows with the columns `id` and `name`.
    pub fn named(rows: &[(i64, &str)]) -> Self {
        Self::ids(rows.iter().map(|row| row.0)).texts("name", rows.iter().map(|row| row.1))
    }

    pub fn integers(self, name: &str, values: impl IntoIterator<Item = i64>) -> Self {
        self.column(name, DataType::Int64, values)
    }

    pub fn texts(self, name: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.column(name, DataType::Utf8, values)
    }

    pub fn column(self, name: &str, ty: DataType, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.field(Field::new(name, ty, true), values)
    }

    /// Adds a column. The first sets the number of rows; a shorter one is filled up with NULL.
    pub fn field(mut self, field: Field, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        let mut values = values.into_iter().map(Into::into);
        if self.fields.is_empty() {
            self.rows = values.map(|value| vec![value]).collect();
        } else {
            self.rows.iter_mut().for_each(|row| row.push(values.next().unwrap_or(Value::Null)));
            assert_eq!(values.next(), None, "column {} is longer than the first", field.name());
        }
        self.fields.push(field);
        self
    }

    /// These rows and then those of `more`, which has the same columns.
    pub fn plus(&self, more: &Self) -> Self {
        Self { fields: self.fields.clone(), rows: [&self.rows[..], &more.rows[..]].concat() }
    }

    pub fn sorted_rows(&self) -> Vec<Row> {
        let mut rows = self.rows.clone();
        rows.sort();
        rows
    }

    pub fn batch(&self) -> RecordBatch {
        let column = |(at, field): (usize, &Field)| {
            to_array(field.data_type(), &self.rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>())
        };
        let columns = self.fields.iter().enumerate().map(column).collect();
        RecordBatch::try_new(Arc::new(Schema::new(self.fields.clone())), columns).expect("the arrays fit their fields")
    }

    /// The rows as two slices of a batch, so that arrays with an offset are tried too.
    pub fn records(&self) -> Records {
        let batch = self.batch();
        let half = batch.num_rows() / 2;
        Records::from_batches(batch.schema(), vec![batch.slice(0, half), batch.slice(half, batch.num_rows() - half)])
    }

    /// The values of `records` in the columns that this data has, sorted.
    pub async fn rows_of(&self, records: Records) -> Result<Vec<Row>> {
        let batch = records.into_batch().await?;
        let mut rows = vec![Row::new(); batch.num_rows()];
        for wanted in &self.fields {
            let mut columns = batch.schema_ref().fields().iter().zip(batch.columns());
            let (field, array) = columns
                .find(|(field, _)| field.name().to_lowercase() == wanted.name().to_lowercase())
                .unwrap_or_else(|| panic!("there is no column {:?} in ({})", wanted.name(), batch.schema_ref()));
            rows.iter_mut().zip(from_array(field, array)).for_each(|(row, value)| row.push(value));
        }
        rows.sort();
        Ok(rows)
    }
}
