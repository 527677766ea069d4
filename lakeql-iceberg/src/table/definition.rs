//! A table's metadata as its definition, and the metadata that a new definition gives it. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::TableCreation;
use iceberg::spec::{NestedField, NestedFieldRef, Schema, TableMetadata};
use lakeql_core::{Column, Error, Ident, PropertyValue, Result, TableDefinition, TableId, TableInfo};

use super::{invalid, partitioning, types};
use crate::LoadedTable;

const COMMENT: &str = "comment";

/// The table as Trino would describe it, without its properties.
pub(crate) fn describe(table: &LoadedTable) -> TableInfo {
    let (metadata, schema) = (&table.metadata, table.metadata.current_schema());
    let levels = metadata.default_partition_spec().fields().iter().map(|field| partitioning::level(field, schema));
    let definition = TableDefinition {
        partitioning: levels.collect(),
        comment: metadata.properties().get(COMMENT).cloned(),
        ..TableDefinition::new(schema.as_struct().fields().iter().map(|field| types::column(field)).collect())
    };
    TableInfo::new(table.id.clone(), definition)
}

/// The request to create a table. Of the definition's properties it takes `location`, and Iceberg's own.
pub(crate) fn creation(id: &TableId, definition: &TableDefinition) -> Result<TableCreation> {
    let schema = schema(new_fields(&definition.columns, &mut 0)?, [])?;
    let mut properties = HashMap::from([("write.format.default".into(), "PARQUET".into())]);
    properties.extend(definition.comment.clone().map(|comment| (COMMENT.into(), comment)));
    let mut location = None;
    for (name, value) in &definition.properties {
        let text = match value {
            PropertyValue::Boolean(value) => value.to_string(),
            PropertyValue::Integer(value) => value.to_string(),
            PropertyValue::Float(value) => value.to_string(),
            PropertyValue::Text(text) => text.clone(),
            PropertyValue::List(texts) => texts.join(","),
        };
        if name.eq_ignore_ascii_case("location") {
            location = Some(text);
        } else if name.contains('.') {
            properties.insert(name.clone(), text);
        }
    }
    let spec = partitioning::spec(&definition.partitioning, &schema, None)?;
    let creation = TableCreation::builder().name(id.name.as_str().into()).schema(schema).partition_spec(spec);
    Ok(creation.location_opt(location).properties(properties).build())
}

/// The metadata with these columns added.
pub(crate) fn widened(table: &Arc<TableMetadata>, added: &[Column]) -> Result<Arc<TableMetadata>> {
    if added.is_empty() {
        return Ok(table.clone());
    }
    let old = table.current_schema();
    let fields = [old.as_struct().fields(), &new_fields(added, &mut table.last_column_id())?].concat();
    let builder = TableMetadata::clone(table).into_builder(None);
    let builder = builder.add_current_schema(schema(fields, old.identifier_field_ids())?).map_err(invalid)?;
    Ok(builder.build().map_err(invalid)?.metadata.into())
}

/// The metadata with these columns and this partitioning in place of its own.
pub(crate) fn redefined(table: &TableMetadata, definition: &TableDefinition) -> Result<Arc<TableMetadata>> {
    let schema = replacement(table, &definition.columns)?;
    let spec = partitioning::spec(&definition.partitioning, &schema, Some(table.default_partition_spec()))?;
    let builder = table.clone().into_builder(None).add_current_schema(schema).map_err(invalid)?;
    Ok(builder.add_default_partition_spec(spec).and_then(|builder| builder.build()).map_err(invalid)?.metadata.into())
}

/// A schema of these columns. One that keeps its name and type keeps its id.
pub(crate) fn replacement(table: &TableMetadata, columns: &[Column]) -> Result<Schema> {
    let (old, mut last_id) = (by_name(table.current_schema()), table.last_column_id());
    let field = |column: &Column| match old.get(&column.name).filter(|old| types::column(old).ty == column.ty) {
        Some(old) => Ok(Arc::new(NestedField { required: false, ..NestedField::clone(old) })),
        None => new_field(column, &mut last_id),
    };
    schema(columns.iter().map(field).collect::<Result<_>>()?, [])
}

/// The fields that hold these columns.
pub(super) fn fields_of(schema: &Schema, columns: &[Column]) -> Result<Vec<NestedFieldRef>> {
    let fields = by_name(schema);
    let lost = |column: &Column| Error::schema(format!("the catalog's table has no column {}", column.name));
    columns.iter().map(|column| fields.get(&column.name).cloned().ok_or_else(|| lost(column))).collect()
}

fn by_name(schema: &Schema) -> HashMap<Ident, NestedFieldRef> {
    schema.as_struct().fields().iter().map(|field| (Ident::new(&field.name), field.clone())).collect()
}

fn new_fields(columns: &[Column], last_id: &mut i32) -> Result<Vec<NestedFieldRef>> {
    columns.iter().map(|column| new_field(column, last_id)).collect()
}

fn new_field(column: &Column, last_id: &mut i32) -> Result<NestedFieldRef> {
    types::new_field(column, last_id)
        .ok_or_else(|| Error::unsupported(format!("Iceberg cannot hold column {}, a {}", column.name, column.ty)))
}

fn schema(fields: Vec<NestedFieldRef>, identifiers: impl IntoIterator<Item = i32>) -> Result<Schema> {
    Schema::builder().with_fields(fields).with_identifier_field_ids(identifiers).build().map_err(invalid)
}
