//! Iceberg's fields as columns and as Arrow fields. No I/O.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, PrimitiveType as Primitive, StructType, Type};
use lakeql_core::{Column, ColumnType, Ident};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

/// The types without parameters that both sides have.
static SIMPLE: [(Primitive, ColumnType); 12] = [
    (Primitive::Boolean, ColumnType::Boolean),
    (Primitive::Int, ColumnType::Int32),
    (Primitive::Long, ColumnType::Int64),
    (Primitive::Float, ColumnType::Float32),
    (Primitive::Double, ColumnType::Float64),
    (Primitive::Date, ColumnType::Date),
    (Primitive::Time, ColumnType::Time(6)),
    (Primitive::Timestamp, ColumnType::Timestamp(6)),
    (Primitive::Timestamptz, ColumnType::ZonedTimestamp(6)),
    (Primitive::String, ColumnType::Text),
    (Primitive::Uuid, ColumnType::Uuid),
    (Primitive::Binary, ColumnType::Binary),
];

/// A table's field as Trino shows it.
pub(crate) fn column(field: &NestedField) -> Column {
    Column { nullable: !field.required, comment: field.doc.clone(), ..inner_column(field) }
}

fn inner_column(field: &NestedField) -> Column {
    Column::new(Ident::new(&field.name).to_lowercase(), column_type(&field.field_type))
}

fn column_type(ty: &Type) -> ColumnType {
    let inner = |field: &NestedFieldRef| Box::new(column_type(&field.field_type));
    match ty {
        Type::Primitive(Primitive::Decimal { precision, scale }) => ColumnType::Decimal(*precision as u8, *scale as u8),
        Type::List(list) => ColumnType::List(inner(&list.element_field)),
        Type::Map(map) => ColumnType::Map(inner(&map.key_field), inner(&map.value_field)),
        Type::Struct(fields) => ColumnType::Struct(fields.fields().iter().map(|field| inner_column(field)).collect()),
        _ => match SIMPLE.iter().find(|(primitive, _)| ty.as_primitive_type() == Some(primitive)) {
            Some((_, simple)) => simple.clone(),
            None => ColumnType::Other(ty.to_string()),
        },
    }
}

/// An optional field for a column, with ids after `last_id`. `None` if format 2 has no such type.
pub(crate) fn new_field(column: &Column, last_id: &mut i32) -> Option<NestedFieldRef> {
    let id = next(last_id);
    let field = NestedField::optional(id, column.name.as_str(), new_type(&column.ty, last_id)?);
    Some(Arc::new(NestedField { doc: column.comment.clone(), ..field }))
}

fn new_type(ty: &ColumnType, last_id: &mut i32) -> Option<Type> {
    Some(match ty {
        ColumnType::Decimal(precision, scale) => Type::decimal((*precision).into(), (*scale).into()).ok()?,
        ColumnType::Varchar(_) | ColumnType::Char(_) => Primitive::String.into(),
        ColumnType::List(item) => {
            Type::List(ListType::new(NestedField::list_element(next(last_id), new_type(item, last_id)?, false).into()))
        }
        ColumnType::Map(key, value) => {
            let (key_id, value_id) = (next(last_id), next(last_id));
            Type::Map(MapType::optional(key_id, new_type(key, last_id)?, value_id, new_type(value, last_id)?))
        }
        ColumnType::Struct(fields) => {
            Type::Struct(StructType::new(fields.iter().map(|field| new_field(field, last_id)).collect::<Option<_>>()?))
        }
        _ => SIMPLE.iter().find(|(_, simple)| simple == ty)?.0.clone().into(),
    })
}

/// The field with a wider type, and ids after `last_id` for the fields that it gains. `None` if Iceberg cannot declare that.
pub(super) fn widened(field: &NestedFieldRef, wider: &ColumnType, last_id: &mut i32) -> Option<NestedFieldRef> {
    let own = column_type(&field.field_type);
    let ty = match (&*field.field_type, wider) {
        _ if own == *wider => return Some(field.clone()),
        _ if own.is_promoted_to(wider) => new_type(wider, last_id)?,
        (Type::List(list), ColumnType::List(item)) => {
            Type::List(ListType::new(widened(&list.element_field, item, last_id)?))
        }
        (Type::Map(map), ColumnType::Map(key, value)) if column_type(&map.key_field.field_type) == **key => {
            Type::Map(MapType::new(map.key_field.clone(), widened(&map.value_field, value, last_id)?))
        }
        (Type::Struct(old), ColumnType::Struct(fields)) if old.fields().len() <= fields.len() => {
            let field = |(at, column): (usize, &Column)| match old.fields().get(at) {
                Some(old) => widened(old, &column.ty, last_id).filter(|_| column.name.matches(&old.name)),
                None => new_field(column, last_id),
            };
            Type::Struct(StructType::new(fields.iter().enumerate().map(field).collect::<Option<_>>()?))
        }
        _ => return None,
    };
    Some(Arc::new(NestedField { field_type: ty.into(), ..NestedField::clone(field) }))
}

fn next(last_id: &mut i32) -> i32 {
    *last_id += 1;
    *last_id
}

/// The field as data files declare it: with its id, its own spelling and whether it is required, at every depth.
pub(super) fn arrow_field(field: &NestedField) -> Field {
    let nested = |ty| Field::new(&field.name, ty, true);
    let mut arrow = match &*field.field_type {
        Type::List(list) => nested(DataType::List(arrow_field(&list.element_field).into())),
        Type::Map(map) => {
            let entry = vec![arrow_field(&map.key_field), arrow_field(&map.value_field)];
            nested(DataType::Map(Field::new_struct("key_value", entry, false).into(), false))
        }
        Type::Struct(fields) => nested(DataType::Struct(fields.fields().iter().map(|it| arrow_field(it)).collect())),
        leaf => column_type(leaf).to_field(&field.name),
    };
    arrow.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.into(), field.id.to_string());
    arrow.with_nullable(!field.required)
}
