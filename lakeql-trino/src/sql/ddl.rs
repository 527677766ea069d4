//! Statements that define tables and views.

use std::collections::BTreeMap;

use lakeql_core::adapter::{Alteration, View};
use lakeql_core::{
    Column, ColumnType, Error, Ident, PartitionField, PropertyValue, Result, TableDefinition, TableId, TableInfo,
    TableKind, Transform,
};

use super::{Carrier, ident, list, literal, name_literal, quoted, show_create, type_name};

/// Table properties by name, each value as SQL.
pub(crate) type SqlProperties = BTreeMap<String, String>;

/// How a catalog declares partitioning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// `partitioned_by`, with those columns last.
    Hive,
    /// `partitioning`, with transforms.
    Iceberg,
    /// `partitioned_by`.
    Columns,
}

impl Layout {
    /// A definition's columns in the order that the catalog demands.
    pub fn ordered(self, definition: &TableDefinition) -> Vec<&Column> {
        let mut columns: Vec<_> = definition.columns.iter().collect();
        if self == Self::Hive {
            columns.sort_by_key(|column| definition.partitioning.iter().position(|field| field.column == column.name));
        }
        columns
    }

    /// The type in which a staging table holds values. Each of Hive's formats changes some timestamps.
    pub(super) fn staged_type(self, ty: &ColumnType) -> ColumnType {
        ty.map_leaves(&|leaf| if self == Self::Hive && leaf.is_timestamp() { ColumnType::Text } else { leaf.clone() })
    }

    fn property(self) -> &'static str {
        if self == Self::Iceberg { "partitioning" } else { "partitioned_by" }
    }

    fn field(self, field: &PartitionField) -> Result<String> {
        Ok(match (self, &field.transform) {
            (Self::Iceberg, Transform::Identity) => literal(&ident(&field.column)),
            (Self::Iceberg, Transform::Component(part)) => {
                literal(&format!("{}({})", part.as_str(), ident(&field.column)))
            }
            (Self::Iceberg, Transform::Other(spelling)) => literal(spelling),
            (_, Transform::Identity) => name_literal(&field.column),
            _ => return Err(Error::unsupported(format!("only Iceberg partitions by a transform such as {field}"))),
        })
    }
}

pub(crate) fn keyword(kind: TableKind) -> &'static str {
    match kind {
        TableKind::Table => "TABLE",
        TableKind::View => "VIEW",
    }
}

pub(super) fn with_format(format: Option<&str>) -> SqlProperties {
    format.map(|format| ("format".into(), literal(format))).into_iter().collect()
}

/// The properties of `table` that still apply once it has this definition.
pub(crate) fn restated(table: &TableInfo, definition: &TableDefinition) -> SqlProperties {
    let is_gone = |name: &Ident| table.definition.column(name).is_some() && definition.column(name).is_none();
    let names_lost_column = |value: &str| {
        show_create::strings(value)
            .is_some_and(|items| items.iter().any(|item| is_gone(&show_create::first_name(item))))
    };
    let mut properties = table.engine_properties.clone();
    properties.retain(|name, value| {
        !matches!(name.as_str(), "partitioning" | "partitioned_by" | show_create::COLUMN_OPTIONS)
            && !names_lost_column(value)
    });
    properties
}

/// ` COMMENT … WITH (…)`: the definition's comment, partitioning and properties, over `base`.
pub(super) fn options(layout: Layout, definition: &TableDefinition, base: SqlProperties) -> Result<String> {
    let mut properties = base;
    properties.extend(definition.properties.iter().map(|(name, value)| (name.to_lowercase(), property_value(value))));
    if !definition.partitioning.is_empty() {
        let fields = definition.partitioning.iter().map(|field| layout.field(field)).collect::<Result<Vec<_>>>()?;
        if properties.insert(layout.property().into(), format!("ARRAY[{}]", list(fields))).is_some() {
            return Err(Error::config(format!(
                "give a partition spec or the property {}, not both",
                layout.property()
            )));
        }
    }
    let with = list(properties.iter().map(|(name, value)| format!("{} = {value}", quoted(name))));
    Ok(comment(&definition.comment) + &if with.is_empty() { with } else { format!(" WITH ({with})") })
}

fn property_value(value: &PropertyValue) -> String {
    match value {
        PropertyValue::Boolean(value) => value.to_string(),
        PropertyValue::Integer(value) => value.to_string(),
        PropertyValue::Float(value) => format!("DOUBLE '{value:e}'"),
        PropertyValue::Text(text) => literal(text),
        PropertyValue::List(texts) => format!("ARRAY[{}]", list(texts.iter().map(|text| literal(text)))),
    }
}

fn comment(comment: &Option<String>) -> String {
    comment.as_ref().map(|text| format!(" COMMENT {}", literal(text))).unwrap_or_default()
}

fn column(column: &Column) -> String {
    let not_null = if column.nullable { "" } else { " NOT NULL" };
    format!("{} {}{not_null}{}", ident(&column.name), type_name(&column.ty), comment(&column.comment))
}

pub(crate) fn create_table(
    table: &TableId,
    layout: Layout,
    definition: &TableDefinition,
    base: SqlProperties,
) -> Result<String> {
    let columns = list(layout.ordered(definition).into_iter().map(column));
    Ok(format!("CREATE TABLE {} ({columns}){}", super::table(table), options(layout, definition, base)?))
}

pub(crate) fn create_staging(table: &TableId, layout: Layout, columns: &[Column]) -> Result<String> {
    let columns = columns.iter().map(|column| Column::new(column.name.clone(), layout.staged_type(&column.ty)));
    let format = matches!(layout, Layout::Hive | Layout::Iceberg).then_some("PARQUET");
    create_table(table, layout, &TableDefinition::new(columns.collect()), with_format(format))
}

pub(crate) fn create_like(table: &TableId, layout: Layout, like: &TableInfo) -> Result<String> {
    let mut properties = restated(like, &like.definition);
    let own = [show_create::COLUMN_OPTIONS, "external_location", "location"];
    if let Some(lost) = own.iter().find_map(|name| like.engine_properties.get(*name)) {
        return Err(Error::unsupported(format!("a table that took the place of {} would lose {lost}", like.id))
            .advise("Use schema `replace`, or for an external Hive table, the storage strategy"));
    }
    // Hive prints these for a table without buckets, and refuses them for one.
    if !properties.contains_key("bucketed_by") {
        properties.retain(|name, _| !matches!(name.as_str(), "bucket_count" | "bucketing_version"));
    }
    create_table(table, layout, &like.definition, properties)
}

pub(crate) fn drop_if_exists(kind: TableKind, name: &TableId) -> String {
    format!("DROP {} IF EXISTS {}", keyword(kind), super::table(name))
}

/// A view or a table of one row.
pub(crate) fn note(kind: TableKind, name: &TableId, text: &str) -> String {
    format!("CREATE {} {} AS SELECT CAST({} AS varchar) note", keyword(kind), super::table(name), literal(text))
}

/// A table without rows, whose comment is the text, if there is any.
pub(crate) fn rowless_note(name: &TableId, text: &str) -> String {
    let text = Some(text.to_owned()).filter(|text| !text.is_empty());
    format!("CREATE TABLE {} (note varchar){}", super::table(name), comment(&text))
}

pub(crate) fn read_note(name: &TableId) -> String {
    format!("SELECT note FROM {}", super::table(name))
}

/// A statement for each field that is added or widened, and then one for the comment.
pub(crate) fn alter(table: &TableInfo, alteration: &Alteration) -> Vec<String> {
    fn changes(parent: &str, old: &[Column], new: &[Column]) -> Vec<String> {
        let change = |field: &Column| {
            let (path, ty) = (format!("{parent}{}", ident(&field.name)), type_name(&field.ty));
            match (old.iter().find(|old| old.name == field.name).map(|old| &old.ty), &field.ty) {
                (None, _) => vec![format!("ADD COLUMN IF NOT EXISTS {path} {ty}")],
                (Some(old), new) if old == new => Vec::new(),
                (Some(ColumnType::Struct(old)), ColumnType::Struct(new)) => changes(&format!("{path}."), old, new),
                _ => vec![format!("ALTER COLUMN {path} SET DATA TYPE {ty}")],
            }
        };
        new.iter().flat_map(change).collect()
    }
    let (name, changes) = (super::table(&table.id), changes("", &table.definition.columns, &alteration.widened));
    let set_comment = |text: &Option<String>| {
        format!("COMMENT ON TABLE {name} IS {}", text.as_deref().map_or("NULL".into(), literal))
    };
    changes
        .iter()
        .map(|change| format!("ALTER TABLE {name} {change}"))
        .chain(alteration.comment.iter().map(set_comment))
        .collect()
}

pub(crate) fn add_column(table: &TableId, new: &Column) -> String {
    format!("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {}", super::table(table), column(new))
}

/// The comments that neither a view nor `CREATE TABLE AS` can declare.
pub(crate) fn column_comments(table: &TableId, definition: &TableDefinition) -> Vec<String> {
    let set = |column: &Column| {
        let text = literal(column.comment.as_ref()?);
        Some(format!("COMMENT ON COLUMN {}.{} IS {text}", super::table(table), ident(&column.name)))
    };
    definition.columns.iter().filter_map(set).collect()
}

/// Every column is a `CAST`, which costs nothing where the type is the same, so that the view's text names its types.
pub(crate) fn publish_view(View { id: view, table, definition, replace }: &View, files: Carrier) -> String {
    let columns = definition.columns.iter().map(|column| {
        let name = ident(&column.name);
        format!("{} {name}", files.restore(&name, &column.ty))
    });
    format!(
        "CREATE {}VIEW {}{} AS SELECT {} FROM {}",
        if *replace { "OR REPLACE " } else { "" },
        super::table(view),
        comment(&definition.comment),
        list(columns),
        super::table(table)
    )
}
