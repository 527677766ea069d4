//! A table's `metaData` and `protocol` actions: its columns, properties and features.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Utc;
use deltalake::kernel::Snapshot;
use lakeql_core::adapter::Alteration;
use lakeql_core::{
    Column, ColumnType, Error, Ident, PartitionField, PropertyValue, Result, TableDefinition, Transform,
};
use serde_json::{Value, json};

use super::schema;

const WALL_CLOCK_FEATURE: &str = "timestampNtz";

/// The features that each writer version below 7 brought.
const LEGACY_FEATURES: [(u64, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// Later features that ask nothing of a writer that only adds and removes whole files.
const HARMLESS_FEATURES: [&str; 4] = [WALL_CLOCK_FEATURE, "deletionVectors", "domainMetadata", "vacuumProtocolCheck"];

/// The `delta.` properties that need no feature beyond what a new table has.
const SETTABLE_PROPERTIES: [&str; 4] = [
    "delta.appendOnly",
    "delta.checkpointInterval",
    "delta.deletedFileRetentionDuration",
    "delta.logRetentionDuration",
];

/// Kept as JSON, so that what another writer put there survives a change of columns. delta-rs's types for
/// these two actions can only be made from JSON, and cannot change a table's partitioning or features.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Metadata {
    action: Value,
    protocol: Value,
    schema: Value,
    properties: BTreeMap<String, String>,
}

impl Metadata {
    pub(super) fn of(snapshot: &Snapshot) -> serde_json::Result<Self> {
        let action = serde_json::to_value(snapshot.metadata())?;
        Ok(Self {
            schema: serde_json::from_str(action["schemaString"].as_str().unwrap_or_default())?,
            properties: serde_json::from_value(action["configuration"].clone())?,
            protocol: serde_json::to_value(snapshot.protocol())?,
            action,
        })
    }

    /// The metadata of a new table.
    pub fn new(definition: &TableDefinition) -> Result<Self> {
        let action = json!({
            "id": uuid::Uuid::new_v4().to_string(),
            "format": { "provider": "parquet", "options": {} },
            "createdTime": Utc::now().timestamp_millis(),
        });
        let protocol = json!({ "minReaderVersion": 1, "minWriterVersion": 2 });
        Self { action, protocol, schema: Value::Null, properties: BTreeMap::new() }.redefine(definition)
    }

    /// The same table with other columns and partitioning.
    pub fn redefine(&self, definition: &TableDefinition) -> Result<Self> {
        let mut changed = self.clone();
        changed.schema = json!({ "type": "struct", "fields": [] });
        changed.action["partitionColumns"] = partition_columns(definition)?.into();
        changed.set_comment(definition.comment.as_deref());
        for (name, value) in &definition.properties {
            changed.properties.insert(name.clone(), property(name, value)?);
        }
        changed.with_columns(&definition.columns)
    }

    /// The same table with more columns and fields. One that it has is no error.
    pub fn altered(&self, alteration: &Alteration) -> Result<Self> {
        let (mut changed, known) = (self.clone(), self.definition());
        let added = alteration.added.iter().filter(|column| known.column(&column.name).is_none());
        let columns = Vec::from_iter(
            added.map(|column| Column { nullable: true, ..column.clone() }).chain(alteration.widened.clone()),
        );
        schema::add_fields(&mut changed.schema, &ColumnType::Struct(columns.clone()))?;
        changed.require_types(&columns);
        alteration.comment.iter().for_each(|comment| changed.set_comment(comment.as_deref()));
        Ok(changed)
    }

    /// The same, with the features that the table has since gained. A protocol never goes back.
    pub(super) fn with_protocol_of(&self, later: &Self) -> Self {
        Self { protocol: later.protocol.clone(), ..self.clone() }
    }

    fn set_comment(&mut self, comment: Option<&str>) {
        if comment.is_some() || self.action["description"].is_string() {
            self.action["description"] = comment.into();
        }
    }

    fn with_columns(mut self, columns: &[Column]) -> Result<Self> {
        self.schema["fields"] = columns.iter().map(schema::write_field).collect::<Result<Vec<_>>>()?.into();
        self.require_types(columns);
        Ok(self)
    }

    fn require_types(&mut self, columns: &[Column]) {
        if columns.iter().any(|column| column.ty.contains(&|ty| matches!(ty, ColumnType::Timestamp(_)))) {
            self.require(WALL_CLOCK_FEATURE);
        }
    }

    fn require(&mut self, feature: &str) {
        let version = self.writer_version();
        let implied = LEGACY_FEATURES.iter().filter(|(since, _)| (*since..7).contains(&version)).map(|(_, name)| *name);
        let mut writers: Vec<_> = implied.chain(self.features("writerFeatures")).collect();
        let mut readers: Vec<_> = self.features("readerFeatures").collect();
        if writers.contains(&feature) {
            return;
        }
        if (5..7).contains(&version) {
            readers.push("columnMapping");
        }
        writers.push(feature);
        readers.push(feature);
        self.protocol = json!({
            "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": writers
        });
    }

    fn writer_version(&self) -> u64 {
        self.protocol["minWriterVersion"].as_u64().unwrap_or(u64::MAX)
    }

    fn features(&self, list: &str) -> impl Iterator<Item = &str> {
        self.protocol[list].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// The actions that make this the metadata of a table that had `before`.
    pub(super) fn actions(&self, before: Option<&Self>) -> Vec<Value> {
        let mut action = self.action.clone();
        action["schemaString"] = self.schema.to_string().into();
        action["configuration"] = json!(self.properties);
        let upgraded = before.is_none_or(|before| before.protocol != self.protocol);
        let protocol = upgraded.then(|| json!({ "protocol": self.protocol }));
        protocol.into_iter().chain([json!({ "metaData": action })]).collect()
    }

    pub fn definition(&self) -> TableDefinition {
        let partitioning = self.action["partitionColumns"].as_array().into_iter().flatten().filter_map(Value::as_str);
        TableDefinition {
            partitioning: partitioning.map(PartitionField::identity).collect(),
            comment: self.action["description"].as_str().map(Into::into),
            ..TableDefinition::new(schema::read_columns(&self.schema))
        }
    }

    /// Whether these are two states of one table, and not of two that had the same name.
    pub(super) fn is_same_table(&self, other: &Self) -> bool {
        self.action["id"] == other.action["id"]
    }

    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.properties
    }

    pub(super) fn is_on(&self, property: &str) -> bool {
        self.properties.get(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A property such as `interval 30 days`.
    pub fn duration(&self, property: &str) -> Option<Duration> {
        interval(self.properties.get(property)?)
    }

    /// What stands in the way of any write, if anything does.
    pub(super) fn obstacle(&self) -> Option<String> {
        if self.writer_version() > 7 {
            return Some(format!("writer version {}", self.writer_version()));
        }
        let known = |name: &&str| HARMLESS_FEATURES.contains(name) || LEGACY_FEATURES.iter().any(|it| it.1 == *name);
        if let Some(feature) = self.features("writerFeatures").find(|feature| !known(feature)) {
            return Some(format!("the Delta feature {}", Ident::new(feature)));
        }
        if self.properties.get("delta.columnMapping.mode").is_some_and(|mode| !mode.eq_ignore_ascii_case("none")) {
            return Some("column mapping".into());
        }
        if let Some(name) = self.properties.keys().find_map(|key| key.strip_prefix("delta.constraints.")) {
            return Some(format!("the CHECK constraint {}", Ident::new(name)));
        }
        schema::fields(&self.schema).iter().find_map(|field| {
            let name = Ident::new(field["name"].as_str()?);
            Some(format!("{} in column {name}", schema::unchecked_rule(field)?))
        })
    }
}

fn interval(text: &str) -> Option<Duration> {
    humantime::parse_duration(&text.to_lowercase().trim_start_matches("interval").replace(' ', "")).ok()
}

fn partition_columns(definition: &TableDefinition) -> Result<Vec<&str>> {
    let name = |field: &PartitionField| {
        let refuse = |why: &str| Error::unsupported(format!("a Delta table cannot be partitioned by {field}: {why}"));
        match definition.column(&field.column) {
            _ if field.transform != Transform::Identity => Err(refuse("it has no transforms")),
            None => Err(refuse("there is no such column")),
            Some(column) if column.ty.is_nested() || column.ty == ColumnType::Binary => {
                Err(refuse(&format!("a value of type {} has no exact text", column.ty)))
            }
            Some(_) if definition.partitioning.iter().filter(|other| *other == field).count() > 1 => {
                Err(refuse("it is named twice"))
            }
            Some(_) if definition.partitioning.len() >= definition.columns.len() => {
                Err(refuse("one column must be left for the files"))
            }
            Some(column) => Ok(column.name.as_str()),
        }
    };
    definition.partitioning.iter().map(name).collect()
}

fn property(name: &str, value: &PropertyValue) -> Result<String> {
    let text = match value {
        PropertyValue::Boolean(value) => value.to_string(),
        PropertyValue::Integer(value) => value.to_string(),
        PropertyValue::Float(value) => value.to_string(),
        PropertyValue::Text(value) => value.clone(),
        PropertyValue::List(values) => values.join(","),
    };
    let (valid, example) = match name {
        _ if !name.to_lowercase().starts_with("delta.") => return Ok(text),
        _ if !SETTABLE_PROPERTIES.contains(&name) => {
            return Err(Error::unsupported(format!(
                "the embedded lake cannot set the table property {name:?}; of Delta's own it sets {}",
                SETTABLE_PROPERTIES.join(", ")
            )));
        }
        "delta.appendOnly" => (text.parse::<bool>().is_ok(), "true"),
        "delta.checkpointInterval" => (text.parse::<i32>().is_ok_and(|commits| commits > 0), "10"),
        _ => (text.starts_with("interval ") && interval(&text).is_some(), "interval 30 days"),
    };
    if !valid {
        return Err(Error::config(format!(
            "the table property {name} takes a value such as {example:?}, not {text:?}"
        )));
    }
    Ok(text)
}
