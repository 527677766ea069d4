//! Parquet, in the types that a table would hold.

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakeql::adapter::TypeSupport;
use lakeql::{Column, ParquetSerializer, Records, Result, Serializer};

/// Some Arrow types, such as timestamps in seconds, would reach the file as bare integers.
pub fn render(records: Records) -> Result<BoxStream<'static, Result<Bytes>>> {
    let mut columns = Column::from_arrow_schema(records.schema())?;
    columns.iter_mut().for_each(|column| column.ty = TypeSupport::ALL.stored_type(&column.ty));
    let records = records.cast(&columns)?;
    Ok(ParquetSerializer::default()
        .serialize(records.schema().clone(), records.boxed())
        .map_ok(|part| part.bytes)
        .boxed())
}
