//! A file's statistics, from those of its row groups.

use arrow::array::{Array, ArrayRef};
use arrow::compute::{SortOptions, sort_limit};
use lakeql_core::adapter::{ColumnStatistics, FileStatistics};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::errors::Result;
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::SchemaDescriptor;

use super::schema::LeafField;

pub(super) fn of_file(
    groups: &[RowGroupMetaData],
    descriptor: &SchemaDescriptor,
    leaves: &[LeafField],
    nans: &[u64],
) -> Result<FileStatistics> {
    let mut file = FileStatistics::default();
    file.split_offsets = groups.iter().filter_map(|group| Some(group.columns().first()?.byte_range().0)).collect();
    for (at, (leaf, parquet)) in leaves.iter().zip(descriptor.columns()).enumerate() {
        let values = |group: &RowGroupMetaData| group.column(at).num_values() as u64;
        let nulls = |group: &RowGroupMetaData| group.column(at).statistics()?.null_count_opt();
        let filled = || groups.iter().filter(|group| nulls(group) != Some(values(group)));
        let converter = StatisticsConverter::from_column_index(at, &leaf.field, descriptor)?;
        let info = parquet.self_type().get_basic_info();

        let mut column = ColumnStatistics::default();
        column.path.clone_from(&leaf.path);
        column.field_id = info.has_id().then(|| info.id());
        column.repeated = parquet.max_rep_level() > 0;
        column.size = groups.iter().map(|group| group.column(at).compressed_size() as u64).sum();
        column.values = groups.iter().map(values).sum();
        column.nulls = groups.iter().map(nulls).sum();
        column.nans = leaf.field.data_type().is_floating().then_some(nans[at]);
        let lower = outermost(converter.row_group_mins(filled())?, false)?;
        column.bounds = lower.zip(outermost(converter.row_group_maxes(filled())?, true)?);
        file.columns.push(column);
    }
    Ok(file)
}

/// A row group that has values and no bound leaves the file with none.
fn outermost(bounds: ArrayRef, descending: bool) -> Result<Option<ArrayRef>> {
    if bounds.is_empty() || bounds.null_count() > 0 {
        return Ok(None);
    }
    Ok(Some(sort_limit(&bounds, Some(SortOptions { descending, nulls_first: false }), Some(1))?))
}
