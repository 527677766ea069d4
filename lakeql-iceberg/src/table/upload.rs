//! Rows as a table's data files, with the manifests that list them.

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestFile, NestedFieldRef, TableMetadata};
use lakeql_core::adapter::{Batches, DataFile, blocking};
use lakeql_core::strategy::FileWriter;
use lakeql_core::{Column, Error, Progress, Result};
use lakeql_storage::{Codec, ParquetSerializer};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::manifests::Entries;
use super::{Site, current_manifests, definition, statistics, transform, types};
use crate::LoadedTable;

const CODEC: &str = "write.parquet.compression-codec";
/// About the most columns of all its files that one manifest describes.
const MANIFEST_COLUMNS: usize = 20_000;

/// How files are written where a table does not say.
#[derive(Clone, Default)]
pub(crate) struct FileSettings {
    pub serializer: ParquetSerializer,
    pub file_bytes: Option<u64>,
}

impl FileSettings {
    /// The property that gives a new table this codec.
    pub fn codec_property(&self) -> (String, String) {
        (CODEC.into(), self.serializer.page_codec().name().into())
    }

    /// The table's own codec, unless some engines cannot read it.
    fn serializer_for(&self, table: &TableMetadata) -> ParquetSerializer {
        let (usual, properties) = (self.serializer.page_codec(), table.properties());
        let own = properties.get(CODEC).and_then(|name| name.parse::<Codec>().ok());
        let codec = own.filter(|own| own.is_portable() && own.name() != usual.name()).unwrap_or(usual);
        let level = properties.get("write.parquet.compression-level").and_then(|level| level.parse().ok());
        self.serializer.clone().codec(level.and_then(|level| codec.level(level).ok()).unwrap_or(codec))
    }
}

/// One run's files for one snapshot. They serve every attempt to commit that they [fit](Self::fits).
pub(crate) struct Upload {
    pub site: Site,
    /// The table that they were written for, with the schema and spec that the commit gives it.
    pub(super) table: Arc<TableMetadata>,
    fields: Vec<NestedFieldRef>,
    pub snapshot_id: i64,
    pub files: Vec<DataFile>,
    pub(super) manifests: Vec<ManifestFile>,
}

impl Upload {
    /// An upload of these columns of `table`, with no files yet.
    pub fn new(site: Site, table: Arc<TableMetadata>, columns: &[Column]) -> Result<Self> {
        let fields = definition::fields_of(table.current_schema(), columns)?;
        let snapshot_id = (uuid::Uuid::new_v4().as_u64_pair().1 ^ fastrand::u64(..)) as i64 & i64::MAX;
        Ok(Self { site, table, fields, snapshot_id, files: Vec::new(), manifests: Vec::new() })
    }

    /// Whether the files have the ids, the partitions and the place that `table` gives these columns.
    pub fn fits(&self, table: &TableMetadata, columns: &[Column]) -> bool {
        definition::fields_of(table.current_schema(), columns).is_ok_and(|fields| fields == self.fields)
            && table.default_partition_spec() == self.table.default_partition_spec()
            && table.format_version() == self.table.format_version()
            && table.location() == self.table.location()
    }

    /// Whether the table has these files, by their snapshot or, where a catalog hides that, by their manifests.
    pub async fn is_in(&self, table: &LoadedTable) -> Result<bool> {
        if table.metadata.snapshot_by_id(self.snapshot_id).is_some() {
            return Ok(true);
        }
        let manifests = current_manifests(&self.site.of(table)?, &table.metadata).await?;
        Ok(manifests.iter().any(|manifest| manifest.added_snapshot_id == self.snapshot_id))
    }

    pub async fn write(&mut self, rows: Batches, settings: &FileSettings, progress: Progress) -> Result<()> {
        let (data, serializer) = (&self.site.data, Arc::new(settings.serializer_for(&self.table)));
        let mut writer = FileWriter::new(data.storage.clone(), serializer, data.key.clone(), self.site.stem.clone())
            .progress(progress);
        let own_size = self.table.properties().get("write.target-file-size-bytes").and_then(|size| size.parse().ok());
        if let Some(bytes) = settings.file_bytes.or(own_size) {
            writer = writer.file_bytes(bytes);
        }
        // Only a void transform, which looks at no value, can have lost its column.
        let position = |id| self.fields.iter().position(|field| field.id == id).unwrap_or_default();
        let spec = self.table.default_partition_spec().fields();
        let levels = Vec::from_iter(spec.iter().map(|field| (field.transform, position(field.source_id))));
        if !levels.is_empty() {
            writer = writer.partition_by(move |batch| {
                levels.iter().map(|(function, at)| transform::apply(*function, batch.column(*at))).collect()
            });
        }
        let schema = Schema::new(Vec::from_iter(self.fields.iter().map(|field| types::arrow_field(field))));
        self.files = writer.write(schema.into(), rows).await?;
        self.manifests = self.write_manifests().await?;
        Ok(())
    }

    async fn write_manifests(&self) -> Result<Vec<ManifestFile>> {
        let columns = self.files.first().map_or(1, |file| file.statistics.columns.len().max(8));
        let groups = Vec::from_iter(self.files.chunks((MANIFEST_COLUMNS / columns).max(8)).map(|files| async move {
            let entry = |file: &DataFile| statistics::entry(file, self.site.data.storage.url(&file.key), &self.table);
            let entries = Entries::added(&self.table, files.iter().map(entry).collect::<Result<_>>()?);
            entries.write(&self.site, self.table.format_version(), self.snapshot_id).await
        }));
        // No upload is dropped halfway, or its file could appear after the clean-up.
        stream::iter(groups).buffered(4).collect::<Vec<_>>().await.into_iter().collect()
    }

    /// The rows once more, for a table that the files no longer fit. It holds one file at a time.
    pub fn read_back(&self) -> Batches {
        let (storage, keys) =
            (self.site.data.storage.clone(), Vec::from_iter(self.files.iter().map(|it| it.key.clone())));
        let open = move |key| {
            let storage = storage.clone();
            async move {
                let reader = ParquetRecordBatchReader::try_new(storage.read(&key).await?, 8192);
                let reader = reader.map_err(|error| Error::storage(format!("cannot read {key} back: {error}")))?;
                Ok::<_, Error>(stream::try_unfold(reader, |mut reader| async move {
                    let (batch, reader) = blocking(move || (reader.next(), reader)).await?;
                    Ok::<_, Error>(batch.transpose()?.map(|batch| (batch, reader)))
                }))
            }
        };
        stream::iter(keys).then(open).try_flatten().boxed()
    }

    /// Deletes all that was uploaded.
    pub async fn delete(&self) -> Result<()> {
        let keys = Vec::from_iter(self.files.iter().map(|file| file.key.clone()));
        let data = async { if keys.is_empty() { Ok(()) } else { self.site.data.storage.delete(&keys).await } };
        let (data, metadata) = futures::join!(data, self.site.delete_metadata(&[]));
        data.and(metadata)
    }
}
