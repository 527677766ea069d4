//! An uploaded file as a manifest lists it. No I/O.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type};
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, Literal, NestedFieldRef, PrimitiveLiteral,
    PrimitiveType, TableMetadata, Type,
};
use lakeql_core::adapter::{self, ColumnStatistics, expand};
use lakeql_core::{Error, Result};

use super::invalid;

/// The value of an array of one row, or `None` for NULL.
pub(super) fn datum(value: &ArrayRef, ty: &Type) -> Result<Option<Datum>> {
    let value = expand(value)?;
    let Some(ty) = ty.as_primitive_type().filter(|_| value.is_valid(0)) else { return Ok(None) };
    let bytes = match value.data_type() {
        DataType::Boolean => vec![value.as_boolean().value(0).into()],
        DataType::Utf8 => value.as_string::<i32>().value(0).into(),
        DataType::Binary => value.as_binary::<i32>().value(0).into(),
        DataType::FixedSizeBinary(_) => value.as_fixed_size_binary().value(0).into(),
        DataType::Decimal128(..) => value.as_primitive::<Decimal128Type>().value(0).to_be_bytes().into(),
        // Iceberg lays out the other numbers as Arrow does.
        other => value.to_data().buffers()[0][..other.primitive_width().unwrap_or_default()].into(),
    };
    Datum::try_from_bytes(&bytes, ty.clone()).map(Some).map_err(invalid)
}

/// A file's value of each field of the table's spec.
pub(super) fn partition(file: &adapter::DataFile, table: &TableMetadata) -> Result<Vec<Option<Datum>>> {
    let fields = table.default_partition_type().fields();
    let value = |(value, field): (&ArrayRef, &NestedFieldRef)| {
        let value = datum(value, &field.field_type)?;
        // Truncating can take a negative decimal past the bytes that its type has in a manifest.
        if let Some(value) = &value
            && let (PrimitiveType::Decimal { precision, .. }, PrimitiveLiteral::Int128(unscaled)) =
                (value.data_type(), value.literal())
            && !matches!(unscaled >> (Type::decimal_required_bytes(*precision).map_err(invalid)? * 8 - 1), 0 | -1)
        {
            return Err(Error::input(format!("a value of the partition field {} is too low for its type", field.name)));
        }
        Ok(value)
    };
    file.partition.iter().zip(fields).map(value).collect()
}

pub(super) fn entry(file: &adapter::DataFile, url: String, table: &TableMetadata) -> Result<DataFile> {
    let (schema, properties) = (table.current_schema(), table.properties());
    // An owner may keep a column's values out of the metadata.
    let mode = |id: i32| {
        let own = schema.name_by_field_id(id).map(|name| format!("write.metadata.metrics.column.{name}"));
        let mode = own.and_then(|own| properties.get(&own)).or(properties.get("write.metadata.metrics.default"));
        mode.map(|mode| mode.to_lowercase())
    };
    let columns = Vec::from_iter(file.statistics.columns.iter().filter_map(|it| Some((it.field_id?, it))));
    // Within a list, engines count values by rules of their own.
    let counted =
        Vec::from_iter(columns.iter().filter(|(id, it)| !it.repeated && mode(*id).as_deref() != Some("none")));
    let counts = |count: fn(&ColumnStatistics) -> Option<u64>| {
        counted.iter().filter_map(|(id, column)| Some((*id, count(column)?))).collect()
    };
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    for (id, column) in counted.iter().filter(|(id, _)| mode(*id).as_deref() != Some("counts")) {
        if let (Some((least, most)), Some(field)) = (&column.bounds, schema.field_by_id(*id)) {
            lower.extend(datum(least, &field.field_type)?.map(|bound| (*id, bound)));
            upper.extend(datum(most, &field.field_type)?.map(|bound| (*id, bound)));
        }
    }
    DataFileBuilder::default()
        .content(DataContentType::Data)
        .file_path(url)
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(table.default_partition_spec_id())
        .partition(partition(file, table)?.into_iter().map(|value| value.map(Literal::from)).collect())
        .record_count(file.rows)
        .file_size_in_bytes(file.size)
        .split_offsets(Some(file.statistics.split_offsets.iter().map(|offset| *offset as i64).collect()))
        .column_sizes(columns.iter().map(|(id, column)| (*id, column.size)).collect())
        .value_counts(counts(|column| Some(column.values)))
        .null_value_counts(counts(|column| column.nulls))
        .nan_value_counts(counts(|column| column.nans))
        .lower_bounds(lower)
        .upper_bounds(upper)
        .build()
        .map_err(|error| Error::unsupported(format!("cannot describe a data file: {error}")))
}
