//! What cannot be committed directly, and why. No I/O.

use iceberg::spec::{FormatVersion, PartitionSpec, SchemaRef, TableMetadata, Transform as Function};
use lakeql_core::strategy::{Job, Task};
use lakeql_core::{Column, ColumnType, LoadStrategy, Properties, PropertyValue, SchemaMode, Transform};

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
    table.partition_specs_iter().find_map(|spec| spec_obstacle(spec, schema, load))
}

/// Why the format's library would misread or miswrite the manifests of a spec.
fn spec_obstacle(spec: &PartitionSpec, schema: &SchemaRef, load: &LoadStrategy) -> Option<String> {
    if let Some(level) = spec.fields().iter().find(|level| !is_avro_name(&level.name)) {
        return Some(format!("the partition field {:?} has no plain name", level.name));
    }
    let values = spec.partition_type(schema).ok().into_iter().flat_map(|values| values.fields().to_vec());
    let is_refused = *load != LoadStrategy::Append && spec.clone().into_unbound().bind(schema.clone()).is_err();
    value_obstacle(values.map(|field| types::column(&field)))
        .or_else(|| is_refused.then(|| "a partition spec has fields that overlap, or have lost their column".into()))
}

/// Why a manifest cannot hold these partition values.
fn value_obstacle(values: impl IntoIterator<Item = Column>) -> Option<String> {
    let mut decimals = Vec::new();
    values.into_iter().find_map(|Column { name, ty, .. }| match ty {
        ColumnType::Uuid => Some(format!("the partition field {name} is a UUID")),
        // Avro would define their type twice.
        ColumnType::Decimal(..) if decimals.contains(&ty) => Some(format!("two partition fields are a {ty}")),
        _ => {
            decimals.push(ty);
            None
        }
    })
}

/// Why the engine must create the job's table, or give `table` the job's columns.
pub(crate) fn definition_obstacle(job: &Job, table: Option<&TableMetadata>) -> Option<String> {
    if table.is_some() && job.options.schema != SchemaMode::Replace {
        return job.follows_rewrite().then(|| "it follows a rewrite of the table".into());
    }
    let new = job.definition();
    let by_value = new.partitioning.iter().filter(|level| level.transform == Transform::Identity);
    if let Some(why) = value_obstacle(by_value.filter_map(|level| new.column(&level.column).cloned())) {
        return Some(why);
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
