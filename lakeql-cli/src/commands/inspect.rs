//! `list`, `describe` and `history`, as records to print.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray, TimestampMicrosecondArray};
use futures::{StreamExt, TryStreamExt, stream};
use lakeql::{
    Error, ErrorKind, Ident, Lake, LoadId, Records, Result, SchemaId, TableKind, Transform, Version, split_name,
};

use super::records;
use crate::terminal::remark;

const SCHEMAS_AT_ONCE: usize = 8;

pub async fn catalogs(lake: &Lake) -> Result<Records> {
    records([("name", texts(lake.source().catalogs().await?))])
}

pub async fn schemas(lake: &Lake, catalog: Option<&str>) -> Result<Records> {
    records([("name", texts(lake.source().schemas(catalog.map(Ident::new)).await?))])
}

pub async fn tables(lake: &Lake, name: Option<&str>) -> Result<Records> {
    let schemas = match named_schemas(lake, name).await {
        // The source has catalogs and names none of them.
        Err(error) if name.is_none() && error.kind() == ErrorKind::Config => {
            let catalogs = lake.source().catalogs().await?;
            return records([("name", texts(&catalogs)), ("kind", texts(catalogs.iter().map(|_| "catalog")))]);
        }
        schemas => schemas?,
    };
    let listings = stream::iter(schemas).map(|schema| async move {
        let entries = lake.tables(&schema).await?;
        Ok::<_, Error>(entries.into_iter().map(|entry| (schema.table(entry.name), entry.kind)).collect::<Vec<_>>())
    });
    let tables: Vec<_> = listings.buffered(SCHEMAS_AT_ONCE).try_concat().await?;
    if tables.is_empty() && name.is_none() {
        remark(format_args!("no tables in {}", lake.source().location()));
    }
    let kinds = tables.iter().map(|(_, kind)| if *kind == TableKind::View { "view" } else { "table" });
    records([("name", texts(tables.iter().map(|(table, _)| table))), ("kind", texts(kinds))])
}

/// The schema of this name, or else all those of the catalog of this name.
async fn named_schemas(lake: &Lake, name: Option<&str>) -> Result<Vec<SchemaId>> {
    let source = lake.source();
    let Some(name) = name else { return source.schemas(None).await };
    let schema = schema(lake, name).await;
    if let Ok(Some(schema)) = schema {
        return Ok(vec![schema]);
    }
    if let [catalog] = &split_name(name)?[..]
        && source.catalogs().await?.contains(catalog)
    {
        return source.schemas(Some(catalog.clone())).await;
    }
    schema?;
    Err(Error::schema(format!("{} has no schema or catalog {name}", source.location())))
}

/// The schema that is named `schema` or `catalog.schema`, if there is one.
pub async fn schema(lake: &Lake, name: &str) -> Result<Option<SchemaId>> {
    let (catalog, last) = match &split_name(name)?[..] {
        [last] => (None, last.clone()),
        [catalog, last] => (Some(catalog.clone()), last.clone()),
        _ => return Err(Error::config(format!("{name:?} has too many parts for a schema or catalog"))),
    };
    Ok(lake.source().schemas(catalog).await?.into_iter().find(|schema| schema.name == last))
}

pub async fn describe(lake: &Lake, table: &str) -> Result<Records> {
    let id = lake.resolve(table)?;
    let definition = lake.describe(table).await?.ok_or_else(|| Error::missing_table(&id))?.definition;
    let columns = &definition.columns;
    let partition = |name: &Ident| {
        let fields = definition.partitioning.iter().filter(|field| field.column == *name);
        let transforms = fields.map(|field| match &field.transform {
            Transform::Identity => "value",
            Transform::Component(component) => component.as_str(),
            Transform::Other(spelling) => spelling,
            _ => "other",
        });
        transforms.collect::<Vec<_>>().join("/")
    };
    records([
        ("column", texts(columns.iter().map(|column| column.name.as_str()))),
        ("type", texts(columns.iter().map(|column| &column.ty))),
        ("nullable", Arc::new(BooleanArray::from_iter(columns.iter().map(|column| column.nullable)))),
        ("partition", texts(columns.iter().map(|column| partition(&column.name)))),
        ("comment", texts(columns.iter().map(|column| column.comment.as_deref().unwrap_or_default()))),
    ])
}

pub async fn history(lake: &Lake, table: &str) -> Result<Records> {
    let versions = lake.history(table).await?;
    let times = versions.iter().map(|version| version.time.timestamp_micros());
    let load_ids = versions.iter().map(|version| version.load_id.as_ref().map(LoadId::as_str));
    let counts = |count: fn(&Version) -> Option<u64>| {
        Arc::new(Int64Array::from_iter(versions.iter().map(|version| count(version).map(u64::cast_signed))))
    };
    records([
        ("version", Arc::new(Int64Array::from_iter_values(versions.iter().map(|version| version.version)))),
        ("time", Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone_utc())),
        ("operation", texts(versions.iter().map(|version| &version.operation))),
        ("load_id", Arc::new(StringArray::from_iter(load_ids))),
        ("added", counts(|version| version.added)),
        ("removed", counts(|version| version.removed)),
        ("rows", counts(|version| version.rows)),
        ("current", Arc::new(BooleanArray::from_iter(versions.iter().map(|version| version.is_current)))),
    ])
}

fn texts(values: impl IntoIterator<Item = impl ToString>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values.into_iter().map(|value| value.to_string())))
}
