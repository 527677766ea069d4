//! The files of earlier runs of a load id, which were cut off.
//!
//! A load with an id has a folder of its own, so that finding them does not list the whole table.

use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::TableMetadata;
use lakeql_core::adapter::LoadMark;
use lakeql_core::adapter::scratch::Run;
use lakeql_core::strategy::Target;
use lakeql_core::{LoadId, Result};

use crate::table::Site;
use crate::table::load_ids::ancestors;
use crate::{Catalog, LoadedTable};

/// More than the clocks of two writers differ by.
const SKEW: Duration = Duration::from_secs(3600);

/// The folder's name. It has the table's UUID wherever another table may share the location.
pub(super) fn folder(id: &LoadId, owner: Option<uuid::Uuid>) -> String {
    let load = LoadMark::property(id).split_off(LoadMark::PROPERTY_PREFIX.len());
    owner.map_or_else(|| load.clone(), |uuid| format!("{load}-{:08x}", uuid.as_u128() as u32))
}

/// Deletes the files of the load's runs that never landed, once one has: by the manifest list `landed`, or else by a
/// snapshot of `table`. That commit has moved the branch on, so no other run's can follow.
pub(super) async fn clear(
    target: &Target,
    catalog: &Arc<dyn Catalog>,
    table: &LoadedTable,
    landed: Option<&String>,
) -> Result<()> {
    let lists = table.metadata.snapshots().map(|snapshot| snapshot.manifest_list()).chain(landed.map(String::as_str));
    let of_this_load = |list| {
        let mut segments = str::rsplit(list, '/');
        Some((Run::of_file(segments.next()?).filter(|run| run.is_same_load(&target.run))?, segments.next()?))
    };
    let landed = Vec::from_iter(lists.filter_map(of_this_load));
    let Some((_, folder)) = landed.last() else { return Ok(()) };
    let known = known_history(target, &table.metadata);
    let never_landed = |run: Run| {
        target.is_twin(&run) && run.age(target.now()) < known && !landed.iter().any(|(winner, _)| *winner == run)
    };
    let site = Site::new(catalog.clone(), table.clone(), Some(folder), String::new())?;
    site.delete_named(|name| Run::of_file(name).is_some_and(never_landed)).await
}

/// For how long back the snapshots show every commit. A run from before that may have landed, under an id that has
/// since been forgotten, and its files may be live.
fn known_history(target: &Target, table: &TableMetadata) -> Duration {
    match ancestors(table).last() {
        Some(oldest) if oldest.sequence_number() != 1 => {
            let age = target.now().timestamp_millis().saturating_sub(oldest.timestamp_ms());
            Duration::from_millis(age.max(0) as u64).saturating_sub(SKEW)
        }
        _ => Duration::MAX,
    }
}
