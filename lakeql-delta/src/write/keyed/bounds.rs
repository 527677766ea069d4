//! The range of the incoming keys, outside which a table's rows need not be read.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, RecordBatch, make_comparator};
use arrow::compute::{SortOptions, concat, sort_limit};
use lakeql_core::{Column, Ident, Result};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;

/// For some key columns, their least and greatest value as two rows. The default excludes nothing.
#[derive(Default)]
pub(super) struct Bounds(Vec<(Ident, ArrayRef)>);

impl Bounds {
    /// Takes in rows whose first columns are these keys, none of them NULL.
    pub fn widen(&mut self, keys: &[Column], rows: &RecordBatch) -> Result<()> {
        // Writers leave NaN out of a float's bounds.
        let bounded = keys
            .iter()
            .zip(rows.columns())
            .filter(|(_, values)| !values.data_type().is_floating() && !values.is_empty());
        for (at, (key, values)) in bounded.enumerate() {
            let mut range = ends(values)?;
            match self.0.get_mut(at) {
                Some((_, so_far)) => {
                    range = concat(&[so_far, &range])?;
                    *so_far = ends(&range)?;
                }
                None => self.0.push((key.name.clone(), range)),
            }
        }
        Ok(())
    }

    pub fn exclude_partition(&self, values: &[(Ident, ArrayRef)]) -> bool {
        self.0
            .iter()
            .any(|(key, range)| values.iter().any(|(name, value)| name == key && are_apart(range, value, value)))
    }

    pub fn exclude_row_group(&self, file: &ArrowReaderMetadata, group: &RowGroupMetaData) -> bool {
        let excludes = |(key, range): &(Ident, ArrayRef)| {
            let column = StatisticsConverter::try_new(key.as_str(), file.schema(), file.parquet_schema()).ok()?;
            // The bounds of old writers compare bytes as signed numbers.
            group.column(column.parquet_column_index()?).statistics().filter(|it| !it.is_min_max_deprecated())?;
            Some(are_apart(range, &column.row_group_mins([group]).ok()?, &column.row_group_maxes([group]).ok()?))
        };
        self.0.iter().any(|bound| excludes(bound) == Some(true))
    }
}

fn ends(values: &ArrayRef) -> Result<ArrayRef> {
    let end = |descending| sort_limit(values, Some(SortOptions { descending, nulls_first: false }), Some(1));
    Ok(concat(&[&end(false)?, &end(true)?])?)
}

/// Whether values from `least` to `greatest` are known to lie outside the range.
fn are_apart(range: &ArrayRef, least: &ArrayRef, greatest: &ArrayRef) -> bool {
    let order = |bound: &ArrayRef, end| {
        let is_known = bound.data_type() == range.data_type() && bound.null_count() == 0;
        make_comparator(bound, range, SortOptions::default()).ok().filter(|_| is_known).map(|compare| compare(0, end))
    };
    order(greatest, 0) == Some(Ordering::Less) || order(least, 1) == Some(Ordering::Greater)
}
