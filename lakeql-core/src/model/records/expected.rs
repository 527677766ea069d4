//! What a write tells its input before it is read.

use lakeql_types::infer::{Spelling, Widening};

use crate::text::TimeZone;
use crate::{Column, ColumnType, Ident};

/// What a write expects of its input.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Expected {
    /// The existing table's columns; none if there is no table. A type that is not yet known is [`ColumnType::Null`].
    pub columns: Vec<Column>,
    /// The columns that a new table is to be partitioned by.
    pub partition_columns: Vec<Ident>,
    /// The zone of wall-clock times.
    pub time_zone: Option<TimeZone>,
    /// Whether an input whose rows differ in their columns is to add the [`presence`](Column::presence) of each.
    pub presence: bool,
    pub(crate) widening: Widening,
}

impl Expected {
    /// Input for a table of these columns.
    pub fn new(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), ..Self::default() }
    }

    /// The columns as the table declares them, with text for a type that is not yet known.
    pub fn declared_columns(&self) -> Vec<Column> {
        let declared = |leaf: &ColumnType| if *leaf == ColumnType::Null { ColumnType::Text } else { leaf.clone() };
        self.columns.iter().map(|column| Column { ty: column.ty.map_leaves(&declared), ..column.clone() }).collect()
    }

    /// Completes how text is read. `declared` are the columns whose types the user has given.
    #[doc(hidden)]
    pub fn spelling(&self, mut spelling: Spelling, declared: &[Column]) -> Spelling {
        let is_bytes = |ty: &ColumnType| *ty == ColumnType::Binary;
        spelling.expects_bytes = self.columns.iter().chain(declared).any(|column| column.ty.contains(&is_bytes));
        (spelling.zone, spelling.of_table) = (self.time_zone, Some(self.widening));
        spelling
    }
}
