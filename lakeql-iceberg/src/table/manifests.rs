//! Reading and writing manifests and their lists. The format's library does the Avro, off the async runtime.

use bytes::Bytes;
use futures::executor::block_on;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestContentType, ManifestEntry, ManifestFile, ManifestList,
    ManifestListWriter, ManifestStatus, ManifestWriterBuilder, PartitionSpec, SchemaRef, TableMetadata,
};
use lakeql_core::Result;
use lakeql_core::adapter::blocking;

use super::{Site, invalid};

const IN_MEMORY: &str = "memory:/file";

/// The entries of one manifest, and what their partition values mean.
pub(super) struct Entries {
    pub schema: SchemaRef,
    pub spec: PartitionSpec,
    pub content: ManifestContentType,
    pub entries: Vec<ManifestEntry>,
}

/// The manifests of the table's current snapshot that have live files.
pub(crate) async fn current_manifests(site: &Site, table: &TableMetadata) -> Result<Vec<ManifestFile>> {
    let Some(snapshot) = table.current_snapshot() else { return Ok(Vec::new()) };
    let bytes = site.read(snapshot.manifest_list()).await?;
    // Read as version 1, a list loses the counts that Java now names otherwise. Only that version may lack them.
    let parse = move |version| ManifestList::parse_with_version(&bytes, version);
    let list =
        blocking(move || parse(FormatVersion::V2).or_else(|_| parse(FormatVersion::V1))).await?.map_err(invalid)?;
    Ok(list.consume_entries().into_iter().filter(|it| it.has_added_files() || it.has_existing_files()).collect())
}

pub(super) async fn write_list(
    site: &Site,
    table: &TableMetadata,
    snapshot_id: i64,
    manifests: Vec<ManifestFile>,
) -> Result<String> {
    let (version, parent, sequence) =
        (table.format_version(), table.current_snapshot_id(), table.next_sequence_number());
    let ((), bytes) = encode(async move |io| {
        let output = io.new_output(IN_MEMORY)?.writer().await?;
        let mut writer = match version {
            FormatVersion::V1 => ManifestListWriter::v1(output, snapshot_id, parent),
            _ => ManifestListWriter::v2(output, snapshot_id, parent, sequence),
        };
        writer.add_manifests(manifests.into_iter())?;
        writer.close().await.map(drop)
    })
    .await?;
    site.put("snap", bytes).await
}

impl Entries {
    /// New files of the table's schema and spec.
    pub fn added(table: &TableMetadata, files: Vec<DataFile>) -> Self {
        let entry = |file| ManifestEntry::builder().status(ManifestStatus::Added).data_file(file).build();
        Self {
            schema: table.current_schema().clone(),
            spec: PartitionSpec::clone(table.default_partition_spec()),
            content: ManifestContentType::Data,
            entries: files.into_iter().map(entry).collect(),
        }
    }

    /// A manifest's live files, as existing ones. One that the library cannot decode is an unsupported error.
    pub async fn read(site: &Site, listed: &ManifestFile) -> Result<Self> {
        let bytes = site.read(&listed.manifest_path).await?;
        let manifest = blocking(move || Manifest::parse_avro(&bytes)).await?;
        let (entries, header) = manifest.map_err(|error| invalid(error).context(&listed.manifest_path))?.into_parts();
        let existing = |entry| {
            let entry: ManifestEntry = std::sync::Arc::unwrap_or_clone(entry);
            // What an entry leaves out, it inherits from the list.
            let sequence_number = entry.sequence_number.or(Some(listed.sequence_number));
            ManifestEntry {
                status: ManifestStatus::Existing,
                snapshot_id: entry.snapshot_id.or(Some(listed.added_snapshot_id)),
                sequence_number,
                file_sequence_number: entry.file_sequence_number.or(Some(listed.sequence_number)),
                ..entry
            }
        };
        Ok(Self {
            schema: header.schema,
            spec: header.partition_spec.with_spec_id(listed.partition_spec_id),
            content: listed.content,
            entries: entries.into_iter().filter(|entry| entry.is_alive()).map(existing).collect(),
        })
    }

    pub async fn write(self, site: &Site, version: FormatVersion, snapshot_id: i64) -> Result<ManifestFile> {
        let (manifest, bytes) = encode(async move |io| {
            let builder =
                ManifestWriterBuilder::new(io.new_output(IN_MEMORY)?, Some(snapshot_id), self.schema, self.spec);
            let mut writer = match (version, self.content) {
                (FormatVersion::V1, _) => builder.build_v1(),
                (_, ManifestContentType::Data) => builder.build_v2_data(),
                (_, ManifestContentType::Deletes) => builder.build_v2_deletes(),
            };
            for ManifestEntry { status, snapshot_id, sequence_number, file_sequence_number, data_file } in self.entries
            {
                // A negative number is left out, so that the manifest serves whichever attempt lands.
                let sequence = sequence_number.unwrap_or(-1);
                match status {
                    ManifestStatus::Added => writer.add_file(data_file, sequence),
                    ManifestStatus::Deleted => writer.add_delete_file(data_file, sequence, file_sequence_number),
                    ManifestStatus::Existing => writer.add_existing_file(
                        data_file,
                        snapshot_id.unwrap_or_default(),
                        sequence,
                        file_sequence_number,
                    ),
                }?;
            }
            writer.write_manifest_file().await
        })
        .await?;
        Ok(ManifestFile { manifest_path: site.put("m", bytes).await?, ..manifest })
    }
}

/// Runs `write`, and gives the file that it made in memory.
async fn encode<T: Send + 'static>(
    write: impl AsyncFnOnce(FileIO) -> iceberg::Result<T> + Send + 'static,
) -> Result<(T, Bytes)> {
    let run = move || {
        let io = FileIO::new_with_memory();
        block_on(async { Ok((write(io.clone()).await?, io.new_input(IN_MEMORY)?.read().await?)) })
    };
    blocking(run).await?.map_err(invalid)
}
