//! The next snapshot of a table: which manifests it keeps, rewrites and merges, and its summary.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{
    DataContentType, DataFile, Datum, FieldSummary, Literal, ManifestContentType, ManifestFile, ManifestStatus,
    Operation, PrimitiveLiteral, Snapshot, Summary, TableMetadata,
};
use lakeql_core::{Error, ErrorKind, Result};

use super::manifests::{Entries, write_list};
use super::{Upload, current_manifests, statistics};

/// This many manifests of about one size are merged into one.
const FAN_IN: usize = 16;
/// The most manifests, and bytes of them, that one commit merges.
const MERGED_AT_ONCE: usize = 128;
const MERGED_BYTES: i64 = 8 << 20;
const READS_AT_ONCE: usize = 8;

/// Which of the table's files a snapshot removes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    Nothing,
    Everything,
    /// Those in the partitions of the new files.
    Partitions,
}

/// A snapshot whose files are all uploaded.
pub(crate) struct Prepared {
    pub snapshot: Snapshot,
    /// The URLs of its list, and of the manifests in it.
    pub metadata_files: Vec<String>,
    /// How many rows it removes, unless delete files hid some of them already.
    pub deleted: Option<u64>,
}

/// Each total of a summary, and the entries that say how it grew and shrank.
const TOTALS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    ["total-records", "added-records", "deleted-records"],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-delete-files", "added-delete-files", "removed-delete-files"],
    ["total-position-deletes", "added-position-deletes", "removed-position-deletes"],
    ["total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"],
];

/// Amounts in the order of [`TOTALS`].
type Amounts = [u64; 6];

impl Upload {
    /// The snapshot that adds these files to `table`. Merging costs time in which a rival may win.
    pub async fn snapshot(&self, table: &TableMetadata, removal: Removal, merges: bool) -> Result<Prepared> {
        let current = current_manifests(&self.site, table).await?;
        let (mut kept, removed) = match removal {
            Removal::Nothing => (current, Amounts::default()),
            _ => self.remove(table, current, removal).await?,
        };
        let is_off = |flag: &String| flag.eq_ignore_ascii_case("false");
        if merges && !table.properties().get("commit.manifest-merge.enabled").is_some_and(is_off) {
            kept = self.merge(table, kept).await?;
        }
        let manifests = [self.manifests.clone(), kept].concat();
        let mut metadata_files = Vec::from_iter(manifests.iter().map(|manifest| manifest.manifest_path.clone()));
        let list = write_list(&self.site, table, self.snapshot_id, manifests).await?;
        metadata_files.push(list.clone());
        // A catalog refuses a history that runs backwards.
        let earliest = table.current_snapshot().map_or(0, |parent| parent.timestamp_ms() + 1);
        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.snapshot_id)
            .with_parent_snapshot_id(table.current_snapshot_id())
            .with_sequence_number(table.next_sequence_number())
            .with_timestamp_ms(Utc::now().timestamp_millis().max(earliest).max(table.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(self.summary(table, removal, removed))
            .with_schema_id(table.current_schema_id());
        let [_, rows, _, delete_files, ..] = removed;
        let deleted = (removal != Removal::Nothing && delete_files == 0).then_some(rows);
        Ok(Prepared { snapshot: snapshot.build(), metadata_files, deleted })
    }

    /// Marks files as deleted, with the delete files beside them. Expiry finds them by these marks.
    async fn remove(
        &self,
        table: &TableMetadata,
        current: Vec<ManifestFile>,
        removal: Removal,
    ) -> Result<(Vec<ManifestFile>, Amounts)> {
        let mut partitions = Vec::new();
        if removal == Removal::Partitions {
            if current.iter().any(|manifest| manifest.partition_spec_id != table.default_partition_spec_id()) {
                return Err(Error::conflict("another writer added files of another partitioning").advise("Write again"));
            }
            partitions = self.files.iter().map(|file| statistics::partition(file, table)).collect::<Result<_>>()?;
        }
        let key = |values: &Vec<Option<Datum>>| partition_key(values.iter().map(|it| it.as_ref().map(Datum::literal)));
        let (keys, partitions) = (&HashSet::<_>::from_iter(partitions.iter().map(key)), &partitions);
        let rewrite = |manifest: ManifestFile| async move {
            let mut removed = Amounts::default();
            if removal == Removal::Partitions && !partitions.iter().any(|values| may_hold(&manifest, values)) {
                return Ok((manifest, removed));
            }
            let mut read = Entries::read(&self.site, &manifest).await?;
            for entry in &mut read.entries {
                let values = entry.data_file.partition().iter().map(|value| match value {
                    Some(Literal::Primitive(value)) => Some(value),
                    _ => None,
                });
                if removal == Removal::Everything || keys.contains(&partition_key(values)) {
                    entry.status = ManifestStatus::Deleted;
                    removed = sum(removed, amounts(&entry.data_file));
                }
            }
            match removed == Amounts::default() {
                true => Ok((manifest, removed)),
                false => {
                    Ok::<_, Error>((read.write(&self.site, table.format_version(), self.snapshot_id).await?, removed))
                }
            }
        };
        let rewritten: Vec<_> = stream::iter(current).map(rewrite).buffered(READS_AT_ONCE).collect().await;
        let (manifests, removed): (_, Vec<_>) = rewritten.into_iter().collect::<Result<(Vec<_>, _)>>()?;
        Ok((manifests, removed.into_iter().fold(Amounts::default(), sum)))
    }

    /// Merges manifests in tiers, so that the list stays short and each entry is rewritten only a few times.
    async fn merge(&self, table: &TableMetadata, mut manifests: Vec<ManifestFile>) -> Result<Vec<ManifestFile>> {
        let chosen = self.to_merge(&manifests);
        let reads = Vec::from_iter(chosen.iter().map(|manifest| Entries::read(&self.site, manifest)));
        let read: Vec<Entries> = match stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                tracing::warn!(%error, "manifests are left unmerged");
                return Ok(manifests);
            }
            read => read?,
        };
        manifests.retain(|manifest| !chosen.iter().any(|merged| merged.manifest_path == manifest.manifest_path));
        // Partition values of a column that was widened keep the type that they were written with.
        let mut groups: Vec<Entries> = Vec::new();
        let types = |entries: &Entries| entries.spec.partition_type(&entries.schema).ok();
        for next in read {
            match groups.iter_mut().find(|group| group.spec == next.spec && types(group) == types(&next)) {
                Some(group) => group.entries.extend(next.entries),
                None => groups.push(next),
            }
        }
        for mut group in groups {
            // Bounds are read by the manifest's schema, so it must have the latest columns.
            if types(&group) == group.spec.partition_type(table.current_schema()).ok() {
                group.schema = table.current_schema().clone();
            }
            manifests.push(group.write(&self.site, table.format_version(), self.snapshot_id).await?);
        }
        Ok(manifests)
    }

    fn to_merge(&self, manifests: &[ManifestFile]) -> Vec<ManifestFile> {
        let mut tiers = BTreeMap::<_, Vec<_>>::new();
        for manifest in manifests {
            let is_small = manifest.manifest_length <= MERGED_BYTES / FAN_IN as i64;
            if is_small
                && manifest.content == ManifestContentType::Data
                && manifest.added_snapshot_id != self.snapshot_id
            {
                let files = manifest.added_files_count.unwrap_or(0) + manifest.existing_files_count.unwrap_or(0);
                let tier = files.max(1).ilog(FAN_IN as u32);
                tiers.entry((tier, manifest.partition_spec_id)).or_default().push(manifest);
            }
        }
        let full = tiers.into_values().find(|tier| tier.len() >= FAN_IN).unwrap_or_default();
        let mut bytes = 0;
        let fits = |manifest: &&ManifestFile| {
            bytes += manifest.manifest_length;
            bytes <= MERGED_BYTES
        };
        full.into_iter().take(MERGED_AT_ONCE).take_while(fits).cloned().collect()
    }

    fn summary(&self, table: &TableMetadata, removal: Removal, removed: Amounts) -> Summary {
        let added = self.files.iter().map(|file| [1, file.rows, file.size, 0, 0, 0]).fold(Amounts::default(), sum);
        let mut entries = HashMap::from([
            ("engine-name".into(), "lakeql".into()),
            ("engine-version".into(), env!("CARGO_PKG_VERSION").into()),
        ]);
        for (at, [total, grew, shrank]) in TOTALS.into_iter().enumerate() {
            let left = match table.current_snapshot().filter(|_| removal != Removal::Everything) {
                Some(parent) => (parent.summary().additional_properties.get(total))
                    .and_then(|total| total.parse::<u64>().ok()?.checked_sub(removed[at])),
                None => Some(0),
            };
            let changes = [(grew, added[at]), (shrank, removed[at])].into_iter().filter(|(_, amount)| *amount > 0);
            let amounts = changes.chain(left.map(|left| (total, left + added[at])));
            entries.extend(amounts.map(|(name, amount)| (name.into(), amount.to_string())));
        }
        if removal == Removal::Partitions {
            entries.insert("replace-partitions".into(), "true".into());
        }
        let operation = match removal {
            Removal::Nothing => Operation::Append,
            _ if self.files.is_empty() => Operation::Delete,
            _ => Operation::Overwrite,
        };
        Summary { operation, additional_properties: entries }
    }
}

fn amounts(file: &DataFile) -> Amounts {
    let (rows, size) = (file.record_count(), file.file_size_in_bytes());
    match file.content_type() {
        DataContentType::Data => [1, rows, size, 0, 0, 0],
        DataContentType::PositionDeletes => [0, 0, size, 1, rows, 0],
        DataContentType::EqualityDeletes => [0, 0, size, 1, 0, rows],
    }
}

fn sum(left: Amounts, right: Amounts) -> Amounts {
    std::array::from_fn(|at| left[at] + right[at])
}

/// A partition's values, the same before and after a column was widened.
fn partition_key<'a>(values: impl Iterator<Item = Option<&'a PrimitiveLiteral>>) -> Vec<Option<PrimitiveLiteral>> {
    // The two zeros are two partitions, and all NaNs are one.
    let bits = |number: f64| PrimitiveLiteral::Long(if number.is_nan() { f64::NAN } else { number }.to_bits() as i64);
    let widened = |value: &PrimitiveLiteral| match value {
        PrimitiveLiteral::Int(number) => PrimitiveLiteral::Long((*number).into()),
        PrimitiveLiteral::Float(number) => bits(number.0.into()),
        PrimitiveLiteral::Double(number) => bits(number.0),
        other => other.clone(),
    };
    values.map(|value| value.map(widened)).collect()
}

/// Whether the list's summary of a manifest leaves room for a partition.
fn may_hold(manifest: &ManifestFile, values: &[Option<Datum>]) -> bool {
    let allows = |(summary, value): (&FieldSummary, &Option<Datum>)| {
        let Some(value) = value else { return summary.contains_null };
        let bound = |bytes: Option<&[u8]>| Datum::try_from_bytes(bytes?, value.data_type().clone()).ok();
        let [lower, upper] =
            [&summary.lower_bound, &summary.upper_bound].map(|it| bound(it.as_ref().map(|it| &it[..])));
        let is_float = matches!(value.literal(), PrimitiveLiteral::Float(_) | PrimitiveLiteral::Double(_));
        is_float || !(lower.is_some_and(|lower| *value < lower) || upper.is_some_and(|upper| *value > upper))
    };
    manifest.partitions.iter().flatten().zip(values).all(allows)
}
