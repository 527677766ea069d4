//! Data files as the log records them: the `add` and `remove` actions.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use bytes::Bytes;
use chrono::Utc;
use deltalake::kernel::{Action, Add, DeletionVectorDescriptor, Remove};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use lakeql_core::adapter::{DataFile, StorageKey, partition_text};
use lakeql_core::{Column, ColumnType, Error, Ident, Result, StorageOps, TableDefinition};
use lakeql_storage::Storage;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::statistics::{self, Statistics};
use super::{Log, REQUESTS_AT_ONCE, Table};

/// A path in the log is a URI.
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.');

/// Most footers come with the first request.
const FOOTER_GUESS: usize = 64 << 10;

/// A value for each partition column, in order, in the one spelling that lakeql writes.
pub(crate) type Partition = Vec<Option<String>>;

/// A file of a table's version.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LiveFile {
    /// Exactly as in the log, where only the same spelling removes it.
    pub path: String,
    pub size: u64,
    pub deletion_vector: Option<DeletionVectorDescriptor>,
    #[serde(default)]
    file_constant_values: Constants,
    /// Only if they were asked for.
    stats: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Constants {
    partition_values: Option<HashMap<String, Option<String>>>,
}

impl LiveFile {
    pub fn partition(&self, definition: &TableDefinition) -> Result<Partition> {
        let values = partition_columns(definition).zip(self.partition_values(definition)?);
        values.map(|(column, (_, value))| spell(column, &value)).collect()
    }

    /// Each partition column, with its value as one row.
    pub fn partition_values(&self, definition: &TableDefinition) -> Result<Vec<(Ident, ArrayRef)>> {
        let values = self.file_constant_values.partition_values.as_ref();
        let value = |column: &Column| {
            let text =
                values.and_then(|values| values.get(column.name.as_str())?.as_deref()).filter(|text| !text.is_empty());
            let value =
                text.map_or_else(|| Ok(new_null_array(&column.ty.to_arrow(), 1)), |text| parse(column, text))?;
            Ok((column.name.clone(), value))
        };
        partition_columns(definition).map(value).collect()
    }

    pub(super) fn rows(&self) -> Option<u64> {
        statistics::rows_in(self.stats.as_deref(), self.deletion_vector.as_ref().map(|vector| vector.cardinality))
    }

    /// The file as a restore adds it again.
    pub(super) fn again(&self) -> NewFile {
        let action = Add {
            path: self.path.clone(),
            partition_values: self.file_constant_values.partition_values.clone().unwrap_or_default(),
            size: self.size as i64,
            modification_time: Utc::now().timestamp_millis(),
            stats: self.stats.clone(),
            deletion_vector: self.deletion_vector.clone(),
            ..Add::default()
        };
        NewFile { partition: Vec::new(), action }
    }

    pub(super) fn removal(&self, data_change: bool) -> Value {
        let removal = Remove {
            data_change,
            deletion_timestamp: Some(Utc::now().timestamp_millis()),
            extended_file_metadata: Some(true),
            partition_values: Some(self.file_constant_values.partition_values.clone().unwrap_or_default()),
            size: Some(self.size as i64),
            deletion_vector: self.deletion_vector.clone(),
            ..Remove::default()
        };
        with_path(Action::Remove(removal), &self.path)
    }
}

impl Table {
    /// The files of this version, by path.
    pub async fn files(&self) -> Result<Vec<LiveFile>> {
        self.files_with(None).await
    }

    pub(super) async fn files_with_statistics(&self) -> Result<Vec<LiveFile>> {
        self.files_with(Some("stats")).await
    }

    async fn files_with(&self, column: Option<&str>) -> Result<Vec<LiveFile>> {
        let mut batches = self.snapshot.files(self.log.reader.as_ref(), None);
        let mut files = Vec::new();
        while let Some(batch) = batches.try_next().await.map_err(|error| self.log.unreadable(error))? {
            files.extend(live_files(&batch, column).map_err(|error| self.log.malformed(error))?);
        }
        files.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(files)
    }
}

fn live_files(
    batch: &RecordBatch,
    more: Option<&str>,
) -> Result<Vec<LiveFile>, Box<dyn std::error::Error + Send + Sync>> {
    let wanted = ["path", "size", "deletionVector", "fileConstantValues"].map(|name| batch.schema_ref().index_of(name));
    let more = more.map(|name| batch.schema_ref().index_of(name)).filter(Result::is_ok);
    let batch = batch.project(&wanted.into_iter().chain(more).collect::<Result<Vec<_>, _>>()?)?;
    let mut writer = arrow::json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, arrow::json::writer::LineDelimited>(Vec::new());
    writer.write(&batch)?;
    writer.finish()?;
    Ok(serde_json::Deserializer::from_slice(&writer.into_inner()).into_iter().collect::<Result<_, _>>()?)
}

/// A file that is ready to be committed.
pub(crate) struct NewFile {
    pub partition: Partition,
    action: Add,
}

impl NewFile {
    pub(super) fn addition(&self, data_change: bool) -> Value {
        with_path(Action::Add(Add { data_change, ..self.action.clone() }), &self.action.path)
    }
}

/// delta-rs would escape the path in its own way: it leaves a `+`, which some engines read as a space, and only
/// the spelling that added a file removes it.
fn with_path(action: Action, path: &str) -> Value {
    let mut action = json!(action);
    action.as_object_mut().into_iter().flatten().for_each(|(_, file)| file["path"] = path.into());
    action
}

impl Log {
    /// Checks that each file is there and whole, and keeps the table's rules.
    pub async fn inspect(&self, files: &[DataFile], definition: &TableDefinition) -> Result<Vec<NewFile>> {
        let inspections: Vec<_> = files.iter().map(|file| self.inspect_file(file, definition)).collect();
        stream::iter(inspections).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    async fn inspect_file(&self, file: &DataFile, definition: &TableDefinition) -> Result<NewFile> {
        let misfit = |why: &str| Error::storage(format!("the staged file {} {why}", self.storage.url(&file.key)));
        let path = file.key.below(&self.folder).ok_or_else(|| misfit("is outside the table's folder"))?;
        if !path.ends_with(".parquet") {
            return Err(misfit("is not Parquet, which is all that a Delta table holds"));
        }
        let reader = FileReader::new(&self.storage, &file.key, file.size)?;
        if reader.stored_size().await? != file.size || file.partition.len() != definition.partitioning.len() {
            return Err(misfit("is not what was uploaded"));
        }
        let mut values = HashMap::new();
        let mut partition = Vec::new();
        for (column, value) in partition_columns(definition).zip(&file.partition) {
            partition.push(spell(column, value)?);
            values.insert(column.name.as_str().to_owned(), partition.last().cloned().flatten());
        }
        for column in definition.columns.iter().filter(|column| !column.nullable) {
            let name = column.name.as_str();
            let counted = statistics::flat_columns(file).find(|it| it.0 == name).and_then(|it| it.1.nulls);
            let has_null = match (values.get(name), counted) {
                (Some(value), _) => value.is_none(),
                (None, Some(nulls)) => nulls > 0,
                (None, None) => reader.has_null(name).await.map_err(|error| reader.failed(&error))?,
            };
            if has_null {
                let (name, table) = (&column.name, &self.id);
                return Err(Error::constraint(format!("column {name} of {table} is NOT NULL, and would get a NULL")));
            }
        }
        let action = Add {
            path: utf8_percent_encode(path, ESCAPED_IN_PATHS).to_string(),
            partition_values: values,
            size: file.size as i64,
            modification_time: Utc::now().timestamp_millis(),
            stats: Some(serde_json::to_string(&Statistics::of(file)).map_err(|error| self.malformed(error))?),
            ..Add::default()
        };
        Ok(NewFile { partition, action })
    }

    /// Where a path of the log lies below the table's folder.
    pub fn locate(&self, path: &str) -> Result<Path> {
        if url::Url::parse(path).is_ok() || path.starts_with('/') {
            return Err(Error::unsupported(format!("{} names files by absolute paths, as a clone does", self.id)));
        }
        Path::parse(percent_decode_str(path).decode_utf8_lossy()).map_err(|error| self.malformed(error))
    }
}

fn partition_columns(definition: &TableDefinition) -> impl Iterator<Item = &Column> {
    definition.partitioning.iter().filter_map(|field| definition.column(&field.column))
}

/// A partition value, from any writer's spelling.
fn parse(column: &Column, text: &str) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(&StringArray::from(vec![text]), &column.ty.to_arrow(), &strict).map_err(|error| {
        Error::input(format!("the partition column {} cannot hold {text:?}: {error}", column.name)).with_source(error)
    })
}

fn spell(column: &Column, value: &ArrayRef) -> Result<Option<String>> {
    // Without its `Z`, Spark would read an instant in the zone of its session.
    let is_zoned = matches!(column.ty, ColumnType::ZonedTimestamp(_));
    partition_text(value, if is_zoned { "%Y-%m-%dT%H:%M:%S%.6fZ" } else { "%Y-%m-%d %H:%M:%S%.6f" })
}

/// Reads a Parquet file of the lake.
#[derive(Clone)]
pub(crate) struct FileReader {
    storage: Storage,
    key: StorageKey,
    path: Path,
    size: u64,
}

impl FileReader {
    pub fn new(storage: &Storage, key: &StorageKey, size: u64) -> Result<Self> {
        Ok(Self { storage: storage.clone(), key: key.clone(), path: storage.path(key)?, size })
    }

    pub async fn footer(&mut self) -> Result<ArrowReaderMetadata> {
        let footer = ArrowReaderMetadata::load_async(self, ArrowReaderOptions::new()).await;
        footer.map_err(|error| self.failed(&error))
    }

    async fn stored_size(&self) -> Result<u64> {
        let found = self.storage.object_store().head(&self.path).await;
        found.map(|object| object.size).map_err(|error| self.failed(&external(error)))
    }

    async fn has_null(&self, name: &str) -> Result<bool, ParquetError> {
        let footer = ArrowReaderMetadata::load_async(&mut self.clone(), ArrowReaderOptions::new()).await?;
        let Ok(position) = footer.schema().index_of(name) else { return Ok(true) };
        let column = ProjectionMask::roots(footer.parquet_schema(), [position]);
        let reader = ParquetRecordBatchStreamBuilder::new_with_metadata(self.clone(), footer);
        reader.with_projection(column).build()?.try_any(|batch| async move { batch.column(0).null_count() > 0 }).await
    }

    pub fn failed(&self, error: &ParquetError) -> Error {
        let file = format!("the file {}", self.storage.url(&self.key));
        match std::error::Error::source(error).and_then(|cause| cause.downcast_ref()) {
            Some(object_store::Error::NotFound { .. }) => Error::storage(format!("{file} has vanished")),
            Some(error) => self.storage.failure(format_args!("read {file}"), error),
            None => Error::storage(format!("cannot read {file}: {error}")),
        }
    }
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        async move { self.storage.object_store().get_range(&self.path, range).await }.map_err(external).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move { self.storage.object_store().get_ranges(&self.path, &ranges).await }.map_err(external).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let (reader, size) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS)), self.size);
        reader.load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}

fn external(error: object_store::Error) -> ParquetError {
    ParquetError::External(error.into())
}
