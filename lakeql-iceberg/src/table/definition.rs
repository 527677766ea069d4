//! A table's metadata as its definition, and the metadata that a new definition gives it. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::TableCreation;
use iceberg::spec::{NestedField, NestedFieldRef, Schema, TableMetadata, TableMetadataBuilder};
use lakeql_core::adapter::Alteration;
use lakeql_core::{Column, ColumnType, Error, Ident, PropertyValue, Result, TableDefinition, TableId, TableInfo};

use super::{invalid, partitioning, types};
use crate::LoadedTable;

pub(super) const COMMENT: &str = "comment";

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

/// The metadata with columns added and widened.
pub(crate) fn altered(table: &Arc<TableMetadata>, alteration: &Alteration) -> Result<Arc<TableMetadata>> {
    if alteration.is_empty() {
        return Ok(table.clone());
    }
    let (old, mut last_id) = (table.current_schema(), table.last_column_id());
    let mut fields = old.as_struct().fields().to_vec();
    for column in &alteration.widened {
        let at = fields.iter().position(|field| column.name.matches(&field.name)).ok_or_else(|| lost(column))?;
        // A column that had no type becomes a new one, so that no reader looks for it in older files.
        let was_untyped = types::column(&fields[at]).ty == ColumnType::Text && column.ty != ColumnType::Text;
        let widened = types::widened(&fields[at], &column.ty, &mut last_id);
        fields[at] =
            if was_untyped { new_field(column, &mut last_id)? } else { widened.ok_or_else(|| lost(column))? };
    }
    fields.extend(new_fields(&alteration.added, &mut last_id)?);
    let builder = TableMetadata::clone(table).into_builder(None);
    let builder = builder.add_current_schema(schema(fields, old.identifier_field_ids())?);
    let comment = alteration.comment.clone().unwrap_or_else(|| table.properties().get(COMMENT).cloned());
    with_comment(builder, comment)
}

/// The metadata with these columns and this partitioning in place of its own.
pub(crate) fn redefined(table: &TableMetadata, definition: &TableDefinition) -> Result<Arc<TableMetadata>> {
    let schema = replacement(table, &definition.columns)?;
    let spec = partitioning::spec(&definition.partitioning, &schema, Some(table.default_partition_spec()))?;
    let builder = table.clone().into_builder(None).add_current_schema(schema);
    with_comment(builder.and_then(|builder| builder.add_default_partition_spec(spec)), definition.comment.clone())
}

fn with_comment(builder: iceberg::Result<TableMetadataBuilder>, comment: Option<String>) -> Result<Arc<TableMetadata>> {
    let builder = builder.and_then(|builder| match comment {
        Some(comment) => builder.set_properties([(COMMENT.into(), comment)].into()),
        None => builder.remove_properties(&[COMMENT.into()]),
    });
    Ok(builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata.into())
}

/// A schema of these columns. One that keeps its name and type, or only widens it, keeps its id.
pub(crate) fn replacement(table: &TableMetadata, columns: &[Column]) -> Result<Schema> {
    let (old, mut last_id) = (by_name(table.current_schema()), table.last_column_id());
    let field = |column: &Column| {
        let kept = old.get(&column.name).and_then(|old| types::widened(old, &column.ty, &mut last_id));
        let field = kept.map_or_else(|| new_field(column, &mut last_id), Ok)?;
        Ok(Arc::new(NestedField { required: !column.nullable, ..NestedField::clone(&field) }))
    };
    let fields: Vec<_> = columns.iter().map(field).collect::<Result<_>>()?;
    let is_kept = |id: &i32| fields.iter().any(|field| field.id == *id && field.required);
    let identifiers = Vec::from_iter(table.current_schema().identifier_field_ids().filter(is_kept));
    schema(fields, identifiers)
}

fn lost(column: &Column) -> Error {
    Error::schema(format!("the catalog's table has no column {} that can be a {}", column.name, column.ty))
}

/// The fields that hold these columns.
pub(super) fn fields_of(schema: &Schema, columns: &[Column]) -> Result<Vec<NestedFieldRef>> {
    let fields = by_name(schema);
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
