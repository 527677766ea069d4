//! `list`, `describe` and `history`, as records to print.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray, TimestampMicrosecondArray};
use futures::{StreamExt, TryStreamExt, stream};
use lakeql::{Error, ErrorKind, Ident, Lake, Records, Result, SchemaId, TableKind, Transform, split_name};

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
    let (catalog, last) = match &split_name(name)?[..] {
        [last] => (None, last.clone()),
        [catalog, last] => (Some(catalog.clone()), last.clone()),
        _ => return Err(Error::config(format!("{name:?} has too many parts for a schema or catalog"))),
    };
    let may_be_catalog = catalog.is_none();
    let schemas = source.schemas(catalog).await;
    if let Some(schema) = schemas.iter().flatten().find(|schema| schema.name == last) {
        return Ok(vec![schema.clone()]);
    }
    if may_be_catalog && source.catalogs().await?.contains(&last) {
        return source.schemas(Some(last)).await;
    }
    schemas?;
    Err(Error::schema(format!("{} has no schema or catalog {name}", source.location())))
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
    records([
        ("version", Arc::new(Int64Array::from_iter_values(versions.iter().map(|version| version.version)))),
        ("time", Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone_utc())),
        ("operation", texts(versions.iter().map(|version| &version.operation))),
    ])
}

fn texts(values: impl IntoIterator<Item = impl ToString>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values.into_iter().map(|value| value.to_string())))
}
