//! The Parquet schema of conformed columns, with the physical types that Iceberg prescribes.
//!
//! The `parquet` crate's own conversion leaves a UUID unmarked, and makes a decimal of one digit `INT64`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use lakeql_core::ColumnType;
use lakeql_core::adapter::expanded_type;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::{LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{Type, TypePtr};

use super::chunk::Chunk;
use super::{bytes_column, number_column};

/// Levels are counted in a byte, and a list adds two.
const MOST_DEPTH: usize = 100;

/// A column, or a part of one, that is no list, map or struct.
pub(super) struct LeafField {
    pub path: Vec<String>,
    pub field: FieldRef,
    pub encode: fn(&mut Chunk) -> Result<()>,
}

/// The root of the file's schema, and its leaves in order.
pub(super) fn convert(fields: &Fields) -> Result<(TypePtr, Vec<LeafField>)> {
    let mut leaves = Vec::new();
    let columns = fields.iter().map(|field| node(field, field.name(), &[], &mut leaves)).collect::<Result<_>>()?;
    Ok((Arc::new(Type::group_type_builder("schema").with_fields(columns).build()?), leaves))
}

fn node(field: &FieldRef, name: &str, above: &[String], leaves: &mut Vec<LeafField>) -> Result<TypePtr> {
    let path = [above, &[field.name().clone()]].concat();
    let repeated = |name, fields| {
        let group = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
        group.with_fields(fields).build().map(|group| vec![Arc::new(group)])
    };
    let (logical, children) = match field.data_type() {
        _ if path.len() > MOST_DEPTH => return Err(unwritable(field)),
        DataType::Struct(fields) if !fields.is_empty() => {
            (None, fields.iter().map(|field| node(field, field.name(), &path, leaves)).collect::<Result<_>>()?)
        }
        DataType::List(item) => {
            (Some(LogicalType::List), repeated("list", vec![node(item, "element", &path, leaves)?])?)
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else { return Err(unwritable(field)) };
            let path = [path, vec![entry.name().clone()]].concat();
            let pair = pair.iter().zip(["key", "value"]).map(|(field, name)| node(field, name, &path, leaves));
            (Some(LogicalType::Map), repeated("key_value", pair.collect::<Result<_>>()?)?)
        }
        _ => return leaf(field, name, path, leaves),
    };
    let group = Type::group_type_builder(name).with_logical_type(logical).with_fields(children);
    group.with_repetition(repetition(field)).with_id(field_id(field)?).build().map(Arc::new)
}

fn leaf(field: &FieldRef, name: &str, path: Vec<String>, leaves: &mut Vec<LeafField>) -> Result<TypePtr> {
    use DataType::*;
    let plain = |physical| Type::primitive_type_builder(name, physical);
    let marked = |physical, logical| plain(physical).with_logical_type(Some(logical));
    let unit = |unit| match unit {
        TimeUnit::Microsecond => Ok(Unit::MICROS),
        TimeUnit::Nanosecond => Ok(Unit::NANOS),
        _ => Err(unwritable(field)),
    };
    let ty = expanded_type(field.data_type());
    let builder = match ty {
        Boolean => plain(Physical::BOOLEAN),
        Int8 => marked(Physical::INT32, LogicalType::integer(8, true)),
        Int16 => marked(Physical::INT32, LogicalType::integer(16, true)),
        Int32 => plain(Physical::INT32),
        Int64 => plain(Physical::INT64),
        Float32 => plain(Physical::FLOAT),
        Float64 => plain(Physical::DOUBLE),
        Date32 => marked(Physical::INT32, LogicalType::Date),
        Time64(of) => marked(Physical::INT64, LogicalType::time(false, unit(of)?)),
        Timestamp(of, ref zone) => marked(Physical::INT64, LogicalType::timestamp(zone.is_some(), unit(of)?)),
        Utf8 => marked(Physical::BYTE_ARRAY, LogicalType::String),
        Binary => plain(Physical::BYTE_ARRAY),
        FixedSizeBinary(16) => {
            let is_uuid = field.extension_type_name() == ColumnType::Uuid.to_field(name).extension_type_name();
            plain(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(16)
                .with_logical_type(is_uuid.then_some(LogicalType::Uuid))
        }
        Decimal128(digits @ ..=38, scale) => {
            let stored = match digits {
                ..=9 => plain(Physical::INT32),
                10..=18 => plain(Physical::INT64),
                // The fewest bytes that hold these digits and a sign.
                _ => plain(Physical::FIXED_LEN_BYTE_ARRAY)
                    .with_length((10_u128.pow(digits.into()).ilog2() as i32 + 9) / 8),
            };
            let logical = LogicalType::decimal(scale.into(), digits.into());
            stored.with_logical_type(Some(logical)).with_precision(digits.into()).with_scale(scale.into())
        }
        _ => return Err(unwritable(field)),
    };
    let encode = match ty {
        Boolean => number_column::booleans,
        Float32 | Float64 => number_column::floats,
        Decimal128(19.., _) => number_column::wide_decimals,
        FixedSizeBinary(_) => number_column::uuids,
        Utf8 | Binary => bytes_column::encode,
        _ => number_column::integers,
    };
    leaves.push(LeafField { path, field: field.clone(), encode });
    builder.with_repetition(repetition(field)).with_id(field_id(field)?).build().map(Arc::new)
}

fn repetition(field: &Field) -> Repetition {
    if field.is_nullable() { Repetition::OPTIONAL } else { Repetition::REQUIRED }
}

fn field_id(field: &Field) -> Result<Option<i32>> {
    let refuse = |id| ParquetError::General(format!("the field id {id:?} of {:?} is not a number", field.name()));
    field.metadata().get(PARQUET_FIELD_ID_META_KEY).map(|id| id.parse().map_err(|_| refuse(id))).transpose()
}

fn unwritable(field: &Field) -> ParquetError {
    let (name, ty) = (field.name(), field.data_type());
    ParquetError::General(format!("{name:?} is a {ty}, which no table holds; convert it with `Records::cast`"))
}

/// Whether an array of this layout holds values of the type, whatever its fields are called.
fn holds(layout: &DataType, ty: &DataType) -> bool {
    use DataType::*;
    match (layout, ty) {
        (List(given), List(wanted)) | (Map(given, _), Map(wanted, _)) => holds(given.data_type(), wanted.data_type()),
        (Struct(given), Struct(wanted)) => all_hold(given, wanted),
        (Timestamp(given, Some(_)), Timestamp(wanted, Some(_))) => given == wanted,
        _ => expanded_type(layout) == expanded_type(ty),
    }
}

pub(super) fn all_hold(given: &Fields, wanted: &Fields) -> bool {
    given.len() == wanted.len()
        && given.iter().zip(wanted).all(|(it, wanted)| holds(it.data_type(), wanted.data_type()))
}
