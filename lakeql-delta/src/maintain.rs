//! Upkeep: compacting small files, and deleting what no retained version needs.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use lakeql_core::adapter::scratch;
use lakeql_core::{Chore, Maintenance, Result, TableId};
use object_store::ObjectMeta;
use object_store::path::Path;

use crate::DeltaLake;
use crate::engine::{Session, assign};
use crate::log::{Backoff, FOLDER, LiveFile, Removal, Table, version_of};
use crate::write::Target;

/// Files below this size are merged with the others of their partition.
const SMALL_FILE: u64 = 32 << 20;

/// A file that no commit names may be a live writer's until it is this old. Log entries stay at least as
/// long, since that writer's commit is checked against them.
pub(crate) const LONGEST_WRITE: Duration = Duration::from_secs(24 * 3600);

/// Delta's own default, on which other engines' time travel and streaming readers count.
const LOG_RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

pub(crate) async fn maintain(lake: &DeltaLake, id: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
    let log = lake.log(id)?;
    let mut backoff = Backoff::default();
    let compacted = loop {
        match compact(lake, log.existing().await?, options.dry_run).await {
            Ok(done) => break done,
            Err(error) => backoff.wait(error).await?,
        }
    };
    let (table, vacuumed) = loop {
        // Listed before the log is read, so that a file committed in between counts as live.
        let objects = log.list(None).await?;
        let table = log.existing().await?;
        match vacuum(&table, &objects, options).await {
            Ok(done) => break (table, done),
            Err(error) => backoff.wait(error).await?,
        }
    };
    Ok(compacted.into_iter().chain(vacuumed).chain(expire_log(&table, options).await?).collect())
}

async fn compact(lake: &DeltaLake, table: Table, dry_run: bool) -> Result<Option<Chore>> {
    let target = Target::of(lake, table.clone())?;
    let mut partitions = HashMap::<_, Vec<LiveFile>>::new();
    for file in table.files().await? {
        if file.size < SMALL_FILE || file.deletion_vector.is_some() {
            partitions.entry(file.partition(&table.definition)?).or_default().push(file);
        }
    }
    let worth_it = |files: &Vec<LiveFile>| files.len() > 1 || files.iter().any(|file| file.deletion_vector.is_some());
    let mut files: Vec<_> = partitions.into_values().filter(worth_it).flatten().collect();
    files.sort_by(|left, right| left.path.cmp(&right.path));
    let count = Some(files.len() as u64);
    if files.is_empty() || dry_run {
        return Ok((!files.is_empty()).then_some(Chore::Compact { files: count, into: None }));
    }
    let rows = Session::new(&lake.storage).read(&table, Some(&files)).await?;
    let written = target.write(assign(rows, table.columns())?).await?;
    let done = Chore::Compact { files: count, into: Some(written.files() as u64) };
    target.commit("OPTIMIZE", written, Removal::Compacted(files)).await?;
    Ok(Some(done))
}

async fn vacuum(table: &Table, objects: &[ObjectMeta], options: Maintenance) -> Result<Option<Chore>> {
    let log = &table.log;
    let live = table.files().await?.iter().map(|file| log.locate(&file.path)).collect::<Result<HashSet<_>>>()?;
    let mut removed = HashMap::new();
    for (_, entry) in log.read_entries().await? {
        removed.extend(entry.removed.iter().flat_map(|path| log.locate(path)).map(|path| (path, entry.time)));
    }
    let expiry = ago(file_retention(table, options));
    let (mut expired, mut unnamed) = (Vec::new(), Vec::new());
    for object in objects.iter().filter(|object| !live.contains(&object.location)) {
        match removed.get(&object.location) {
            Some(time) if *time <= expiry => expired.push(object.clone()),
            None if is_data(&object.location) => unnamed.push(object.clone()),
            _ => {}
        }
    }
    let stale = ago(LONGEST_WRITE);
    let recent = unnamed.iter().filter(|object| object.last_modified > stale);
    let running: HashSet<_> = recent.map(|object| write_of(&object.location).to_owned()).collect();
    unnamed.retain(|object| !running.contains(write_of(&object.location)));

    if !options.dry_run && !expired.is_empty() {
        table.announce_vacuum(expiry).await?;
    }
    let unused = [expired, unnamed].concat();
    if !options.dry_run {
        log.delete(&unused).await?;
    }
    let bytes = unused.iter().map(|object| object.size).sum();
    Ok((!unused.is_empty()).then_some(Chore::Vacuum { files: unused.len() as u64, bytes }))
}

/// Whether a Delta writer would leave this file here. Whatever else is in the folder stays.
pub(crate) fn is_data(path: &Path) -> bool {
    let (folders, name) = path.as_ref().rsplit_once('/').unwrap_or(("", path.as_ref()));
    let data_folder = |folder: &str| folder.is_empty() || folder.contains('=') || folder.starts_with(scratch::PREFIX);
    let in_data_folder = folders.split('/').all(data_folder);
    if name.starts_with(".lakeql") {
        return in_data_folder || folders == FOLDER;
    }
    in_data_folder && name.ends_with(".parquet") && !name.starts_with(['.', '_'])
}

/// What the files of one write have in common: their staging folder, or their name without its number.
fn write_of(path: &Path) -> &str {
    match path.as_ref().split_once('/') {
        Some((folder, _)) if !folder.contains('=') => folder,
        _ => path.filename().unwrap_or_default().rsplit_once('-').map_or(path.as_ref(), |(stem, _)| stem),
    }
}

async fn expire_log(table: &Table, options: Maintenance) -> Result<Option<Chore>> {
    let log = &table.log;
    // The entries also say when each file was removed, so they outlast the files.
    let entries_stay = retention(table, "delta.logRetentionDuration", LOG_RETENTION, options);
    let retain = entries_stay.max(file_retention(table, options)).max(LONGEST_WRITE);
    let expiry = ago(retain);
    let entries = log.entries().await?;
    // The last version before the expiry is the table as it was at that time.
    let Some(old) = entries.iter().take_while(|(_, entry)| entry.last_modified <= expiry).count().checked_sub(1) else {
        return Ok(None);
    };
    let done = Chore::Expire { retain, versions: Some(old as u64) };
    if old == 0 || options.dry_run {
        return Ok((old > 0).then_some(done));
    }
    let oldest_kept = entries[old].0;
    log.checkpoint(oldest_kept).await?;
    if oldest_kept < table.version() {
        // A checkpoint also points readers at itself.
        log.checkpoint(table.version()).await?;
    }
    let mut expired = log.list(Some(FOLDER)).await?;
    expired.retain(|object| version_of(&object.location).is_some_and(|version| version < oldest_kept));
    expired.sort_by_key(|object| version_of(&object.location));
    log.delete(&expired).await?;
    Ok(Some(done))
}

/// What the caller asked for, or the longer of the default and the table's own property.
fn retention(table: &Table, property: &str, default: Duration, options: Maintenance) -> Duration {
    options.retain.unwrap_or(table.metadata.duration(property).unwrap_or_default().max(default))
}

fn file_retention(table: &Table, options: Maintenance) -> Duration {
    retention(table, "delta.deletedFileRetentionDuration", Maintenance::DEFAULT_RETAIN, options)
}

fn ago(age: Duration) -> DateTime<Utc> {
    let time = TimeDelta::from_std(age).ok().and_then(|age| Utc::now().checked_sub_signed(age));
    time.unwrap_or(DateTime::<Utc>::MIN_UTC)
}
