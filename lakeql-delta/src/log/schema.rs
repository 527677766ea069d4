//! Columns in the JSON of a Delta schema.

use lakeql_core::{Column, ColumnType, Error, Result};
use serde_json::{Value, json};

/// Where Spark keeps the length of a `varchar(n)` or `char(n)`.
const DECLARED_TEXT_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

const PRIMITIVES: [(&str, ColumnType); 12] = [
    ("boolean", ColumnType::Boolean),
    ("byte", ColumnType::Int8),
    ("short", ColumnType::Int16),
    ("integer", ColumnType::Int32),
    ("long", ColumnType::Int64),
    ("float", ColumnType::Float32),
    ("double", ColumnType::Float64),
    ("string", ColumnType::Text),
    ("binary", ColumnType::Binary),
    ("date", ColumnType::Date),
    ("timestamp_ntz", ColumnType::Timestamp(6)),
    ("timestamp", ColumnType::ZonedTimestamp(6)),
];

/// The fields of a schema or a struct type.
pub(super) fn fields(parent: &Value) -> &[Value] {
    parent["fields"].as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn read_columns(parent: &Value) -> Vec<Column> {
    let column = |field: &Value| {
        let declared = field["metadata"][DECLARED_TEXT_TYPE].as_str().filter(|_| field["type"] == "string");
        Column {
            name: field["name"].as_str().unwrap_or_default().into(),
            ty: declared.and_then(|name| name.parse().ok()).unwrap_or_else(|| read_type(&field["type"])),
            nullable: field["nullable"] != false,
            comment: field["metadata"]["comment"].as_str().map(Into::into),
        }
    };
    fields(parent).iter().map(column).collect()
}

fn read_type(ty: &Value) -> ColumnType {
    let inner = |part: &str| Box::new(read_type(&ty[part]));
    match ty.as_str().or(ty["type"].as_str()).unwrap_or_default() {
        "array" => ColumnType::List(inner("elementType")),
        "map" => ColumnType::Map(inner("keyType"), inner("valueType")),
        "struct" => ColumnType::Struct(read_columns(ty)),
        name => {
            let primitive = PRIMITIVES.into_iter().find(|(known, _)| *known == name).map(|(_, ty)| ty);
            let decimal = || name.parse().ok().filter(|ty| matches!(ty, ColumnType::Decimal(..)));
            primitive.or_else(decimal).unwrap_or_else(|| ColumnType::Other(name.into()))
        }
    }
}

pub(super) fn write_field(column: &Column) -> Result<Value> {
    let mut metadata = json!({});
    if let Some(comment) = &column.comment {
        metadata["comment"] = comment.as_str().into();
    }
    if matches!(column.ty, ColumnType::Varchar(_) | ColumnType::Char(_)) {
        metadata[DECLARED_TEXT_TYPE] = column.ty.to_string().into();
    }
    let ty = write_type(&column.ty).map_err(|error| error.context(format_args!("column {}", column.name)))?;
    Ok(json!({ "name": column.name.as_str(), "type": ty, "nullable": column.nullable, "metadata": metadata }))
}

fn write_type(ty: &ColumnType) -> Result<Value> {
    Ok(match ty {
        ColumnType::Decimal(..) => ty.to_string().into(),
        ColumnType::Varchar(_) | ColumnType::Char(_) => "string".into(),
        ColumnType::List(item) => json!({ "type": "array", "elementType": write_type(item)?, "containsNull": true }),
        ColumnType::Map(key, value) => json!({
            "type": "map", "keyType": write_type(key)?, "valueType": write_type(value)?, "valueContainsNull": true
        }),
        ColumnType::Struct(fields) => {
            let fields = fields.iter().map(|field| write_field(&Column { nullable: true, ..field.clone() }));
            json!({ "type": "struct", "fields": fields.collect::<Result<Vec<_>>>()? })
        }
        _ => match PRIMITIVES.iter().find(|(_, known)| known == ty) {
            Some((name, _)) => (*name).into(),
            None => return Err(Error::unsupported(format!("Delta has no type {ty}"))),
        },
    })
}

/// Adds to a type the fields of `wider` that it lacks, at every depth. What else its fields declare stays.
pub(super) fn add_fields(ty: &mut Value, wider: &ColumnType) -> Result<()> {
    match (read_type(ty), wider) {
        (ColumnType::List(_), ColumnType::List(item)) => add_fields(&mut ty["elementType"], item),
        (ColumnType::Map(..), ColumnType::Map(_, value)) => add_fields(&mut ty["valueType"], value),
        (ColumnType::Struct(known), ColumnType::Struct(wanted)) => wanted.iter().try_for_each(|field| {
            match known.iter().position(|known| known.name == field.name) {
                Some(at) if known[at].ty == field.ty => {}
                Some(at) => add_fields(&mut ty["fields"][at]["type"], &field.ty)?,
                None => ty["fields"] = [fields(ty), &[write_field(field)?]].concat().into(),
            }
            Ok(())
        }),
        (own, _) if own == *wider => Ok(()),
        (own, _) => Err(Error::unsupported(format!("Delta cannot declare a {own} to be a {wider}"))),
    }
}

/// A rule on this field, or inside it, that lakeql does not check when it writes.
pub(super) fn unchecked_rule(field: &Value) -> Option<&'static str> {
    let mut keys = field["metadata"].as_object().into_iter().flat_map(|metadata| metadata.keys());
    let rule = keys.find_map(|key| match key.as_str() {
        "delta.invariants" => Some("an invariant"),
        "delta.generationExpression" => Some("a generated value"),
        key if key.starts_with("delta.identity.") => Some("an identity value"),
        _ => None,
    });
    rule.or_else(|| rule_inside(&field["type"]))
}

fn rule_inside(ty: &Value) -> Option<&'static str> {
    if !ty.is_object() {
        return None;
    }
    let required = |field: &Value| field["nullable"] == false;
    if ty["containsNull"] == false || ty["valueContainsNull"] == false || fields(ty).iter().any(required) {
        return Some("a nested NOT NULL rule");
    }
    let in_parts = || ["elementType", "keyType", "valueType"].iter().find_map(|part| rule_inside(&ty[part]));
    fields(ty).iter().find_map(unchecked_rule).or_else(in_parts)
}
