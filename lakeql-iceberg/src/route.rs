//! What cannot be committed directly, and why. No I/O.

use iceberg::spec::{FormatVersion, PrimitiveType, TableMetadata, Transform as Function, Type};
use lakeql_core::strategy::{Job, Task};
use lakeql_core::{ColumnType, LoadStrategy, Properties, PropertyValue, SchemaMode, Transform};

use crate::table::partitioning::is_avro_name;
use crate::table::{definition, types};

/// Why the engine must commit this kind of write, whatever the table.
pub(crate) fn task_obstacle(task: &Task) -> Option<String> {
    if task.load.keys().is_some() {
        Some(format!("{} matches rows by key", task.load))
    } else {
        task.options.auto_increment.as_ref().map(|column| format!("{column} is counted on from the table's rows"))
    }
}

/// Why the engine must commit to this table.
pub(crate) fn table_obstacle(table: &TableMetadata, load: &LoadStrategy) -> Option<String> {
    let (schema, spec, properties) = (table.current_schema(), table.default_partition_spec(), table.properties());
    let fields = schema.as_struct().fields();
    if table.format_version() > FormatVersion::V2 {
        return Some(format!("the table has format version {}", table.format_version() as u8));
    }
    if let Some(format) = properties.get("write.format.default").filter(|it| !it.eq_ignore_ascii_case("parquet")) {
        return Some(format!("the table's files are {format}"));
    }
    if properties.contains_key("encryption.key-id") {
        return Some("the table is encrypted".into());
    }
    if let Some(column) = fields.iter().map(|field| types::column(field)).find(|column| !column.ty.is_writable()) {
        return Some(format!("column {} is a {}", column.name, column.ty));
    }
    for level in spec.fields() {
        let is_void = level.transform == Function::Void;
        if level.transform == Function::Unknown || (is_void && *load == LoadStrategy::OverwritePartitions) {
            return Some(format!("the partition field {} has the transform {}", level.name, level.transform));
        }
        if !is_void && !fields.iter().any(|field| field.id == level.source_id) {
            return Some(format!("the partition field {} comes from within a struct", level.name));
        }
    }
    // The format's library would misread or miswrite these, in the manifests of any spec.
    table.partition_specs_iter().flat_map(|spec| spec.fields()).find_map(|level| {
        let source = schema.field_by_id(level.source_id).map(|field| &*field.field_type);
        if source == Some(&Type::Primitive(PrimitiveType::Uuid)) && !matches!(level.transform, Function::Bucket(_)) {
            Some(format!("the partition field {} is a UUID", level.name))
        } else {
            (!is_avro_name(&level.name)).then(|| format!("the partition field {:?} has no plain name", level.name))
        }
    })
}

/// Why the engine must create the job's table, or give `table` the job's columns.
pub(crate) fn definition_obstacle(job: &Job, table: Option<&TableMetadata>) -> Option<String> {
    if table.is_some() && job.options.schema != SchemaMode::Replace {
        return None;
    }
    let new = job.definition();
    let is_uuid = |name| new.column(name).is_some_and(|column| column.ty == ColumnType::Uuid);
    if let Some(level) = new.partitioning.iter().find(|it| it.transform == Transform::Identity && is_uuid(&it.column)) {
        return Some(format!("the partition column {} is a UUID", level.column));
    }
    if let Some(name) = engine_property(&new.properties, table.is_none()) {
        return Some(format!("the table property {name} is the engine's"));
    }
    let table = table?;
    if table.format_version() == FormatVersion::V1 {
        return Some("a table of format version 1 gets new columns".into());
    }
    let schema = definition::replacement(table, &new.columns).ok()?;
    let partitioned = table.partition_specs_iter().flat_map(|spec| spec.fields()).map(|level| level.source_id);
    let sorted = table.default_sort_order().fields.iter().map(|field| field.source_id);
    let is_lost = partitioned.chain(sorted).any(|id| schema.field_by_id(id).is_none());
    is_lost.then(|| "a column that the table was partitioned or sorted by is dropped or retyped".into())
}

/// A property that only the engine understands.
fn engine_property(properties: &Properties, is_new: bool) -> Option<&String> {
    let is_known = |name: &str, value: &PropertyValue| match (name.to_lowercase().as_str(), value) {
        ("format", PropertyValue::Text(format)) => format.eq_ignore_ascii_case("parquet"),
        ("format_version", version) => *version == PropertyValue::Integer(2),
        (name, _) => is_new && (name == "location" || name.contains('.')),
    };
    properties.iter().find(|(name, value)| !is_known(name, value)).map(|(name, _)| name)
}
