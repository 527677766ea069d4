//! Serializers of one's own: one that holds every type, and one that says which it takes.

use std::io::Cursor;
use std::mem::take;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::{LineDelimited, WriterBuilder};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakeql::adapter::{Batches, FileFormat, Serialized, blocking};
use lakeql::{Result, Serializer};

/// One JSON object a line, with every column in it.
#[derive(Debug, Clone, Copy)]
pub struct JsonLines;

impl Serializer for JsonLines {
    fn format(&self) -> FileFormat {
        FileFormat { name: "JSON", extension: "jsonl" }
    }

    /// JSON has no NaN, and its readers disagree on decimals, times and bytes.
    fn takes(&self, ty: &DataType) -> bool {
        ty.is_signed_integer() || matches!(ty, DataType::Boolean | DataType::Utf8)
    }

    fn serialize(&self, schema: SchemaRef, batches: Batches) -> BoxStream<'static, Result<Serialized>> {
        let lines = move |batch: RecordBatch| {
            let schema = schema.clone();
            async move { blocking(move || json_lines(schema, &batch)).await? }
        };
        batches.and_then(lines).map_ok(Serialized::from).boxed()
    }
}

fn json_lines(schema: SchemaRef, batch: &RecordBatch) -> Result<Bytes> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    // The names are the schema's, and a batch matches it by position.
    writer.write(&RecordBatch::try_new(schema, batch.columns().to_vec())?)?;
    Ok(writer.into_inner().into())
}

/// Arrow's IPC stream, which gives back the very batches that it was given.
#[derive(Debug, Clone, Copy)]
pub struct ArrowStream;

impl ArrowStream {
    /// The batches of a file.
    pub fn read(file: Bytes) -> Result<Batches> {
        Ok(stream::iter(StreamReader::try_new(Cursor::new(file), None)?).err_into().boxed())
    }
}

impl Serializer for ArrowStream {
    fn format(&self) -> FileFormat {
        FileFormat { name: "ARROW", extension: "arrows" }
    }

    fn serialize(&self, schema: SchemaRef, batches: Batches) -> BoxStream<'static, Result<Serialized>> {
        let next = |state: Option<(Result<StreamWriter<Vec<u8>>>, Batches)>| async move {
            let Some((writer, mut batches)) = state else { return Ok(None) };
            let (mut writer, batch) = (writer?, batches.try_next().await?);
            blocking(move || {
                match &batch {
                    Some(batch) => writer.write(batch)?,
                    None => writer.finish()?,
                }
                let bytes = Bytes::from(take(writer.get_mut()));
                Ok(Some((bytes.into(), batch.map(|_| (Ok(writer), batches)))))
            })
            .await?
        };
        let writer = StreamWriter::try_new(Vec::new(), &schema).map_err(Into::into);
        stream::try_unfold(Some((writer, batches)), next).boxed()
    }
}
