//! The manual's table of guarantees, cell by cell.

use lakeql_core::Guarantee::{Atomic, BriefGap, Incremental};
use lakeql_core::{ErrorKind, Guarantee, Lake, LoadStrategy, Publish};

use crate::servers::{Scratch, assert_says, named};

/// Writes to a table that exists, and compares each receipt. `None` stands for a refusal.
async fn check(lake: Lake, partitioned: bool, full_load: Guarantee, append: Guarantee, keyed: Option<Guarantee>) {
    let rows = || named(&[(1, "a"), (2, "b")]);
    let first = lake.write("t", rows(), LoadStrategy::Append);
    if partitioned { first.partition_by("name") } else { first }.await.unwrap();
    let mut cells = vec![(LoadStrategy::FullLoad, Some(full_load)), (LoadStrategy::upsert(["id"]), keyed)];
    cells.extend(partitioned.then_some((LoadStrategy::OverwritePartitions, keyed)));
    cells.push((LoadStrategy::Append, Some(append)));
    for (load, expected) in cells {
        match (lake.write("t", rows(), load.clone()).await, expected) {
            (Err(error), None) => assert_says(&error, ErrorKind::Unsupported, load.name()),
            (result, _) => assert_eq!(Some(result.unwrap().guarantee), expected, "{load} in {lake:?}"),
        }
    }
    assert_eq!(lake.read("t", None).await.unwrap().into_batch().await.unwrap().num_rows(), 4);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn iceberg_and_delta_are_atomic() {
    for catalog in ["iceberg_rest", "iceberg", "delta"] {
        check(Scratch::new(catalog).await.by_insert(), true, Atomic, Atomic, Some(Atomic)).await;
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn hive_files_are_atomic_but_for_a_swap_or_a_partitioned_append() {
    for (publish, full_load) in [(Publish::View, Atomic), (Publish::Table, BriefGap)] {
        for (partitioned, append) in [(false, Atomic), (true, Incremental)] {
            let lake = Scratch::new("hive").await.by_storage_with(|strategy| strategy.publish(publish));
            check(lake, partitioned, full_load, append, None).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn managed_hive_tables_and_other_catalogs_name_the_weaker_guarantees() {
    for catalog in ["hive", "memory"] {
        check(Scratch::new(catalog).await.by_insert(), false, BriefGap, Incremental, None).await;
    }
}
