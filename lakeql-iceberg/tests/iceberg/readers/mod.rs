//! Tables shared with other people's programs: Trino, PyIceberg and ClickHouse.
//!
//! Python makes the input and judges the result, so that no code of lakeql's is on both sides.

mod others;

use std::collections::BTreeMap;
use std::ops::Range;

use lakeql_core::{Lake, LoadStrategy, Write};
use lakeql_input::Files;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::others::Others;
use crate::servers::{self, Scratch};

struct Shared {
    lake: Lake,
    others: Others,
    table: String,
    inputs: TempDir,
}

impl Shared {
    async fn new() -> Self {
        let Scratch { lake, schema, .. } = Scratch::new().await;
        let (others, schema) = (Others::start(), schema.name);
        Self { lake, others, table: format!("{schema}.t"), inputs: tempfile::tempdir().unwrap() }
    }

    /// A write of the file that Python's `writer` makes of `rows`.
    async fn write(&mut self, writer: &str, rows: Value, load: LoadStrategy) -> Write {
        let path = self.inputs.path().join("rows.parquet");
        self.others.call(json!([writer, path, rows])).await;
        self.lake.write(&self.table, Files::new([path.to_str().unwrap()]), load)
    }

    /// Loads a version of some rows of every type.
    async fn load(&mut self, ids: Range<i64>, version: i64, load: LoadStrategy) {
        let rows = json!(Vec::from_iter(ids.map(|id| (id, version))));
        self.write("write_every_type", rows, load).await.partition_by("part").await.unwrap();
    }

    async fn check(&mut self, check: &str, ending: &str, rows: impl IntoIterator<Item = (i64, i64)>) {
        self.others.call(json!([check, format!("{}{ending}", self.table), Vec::from_iter(rows)])).await;
    }
}

fn versions(ids: Range<i64>, version: i64) -> impl Iterator<Item = (i64, i64)> + Clone {
    ids.map(move |id| (id, version))
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn three_readers_agree_on_every_type_after_each_mode() {
    let (mut shared, mut rows) = (Shared::new().await, BTreeMap::new());
    let key = || vec!["id".into()];
    // The load, its ids, the ids that it removes and those that it writes. Ten ids are one partition.
    let steps = [
        (LoadStrategy::Append, 0..20, 0..0, 0..20),
        (LoadStrategy::Append, 20..25, 0..0, 20..25),
        (LoadStrategy::Upsert(key()), 15..30, 0..0, 15..30),
        (LoadStrategy::Update(key()), 27..35, 0..0, 27..30),
        (LoadStrategy::InsertIgnore(key()), 28..33, 0..0, 30..33),
        (LoadStrategy::InsertStrict(key()), 33..36, 0..0, 33..36),
        (LoadStrategy::Delete(key()), 8..12, 8..12, 0..0),
        // One partition with delete files goes, and others with them stay.
        (LoadStrategy::OverwritePartitions, 11..18, 10..20, 11..18),
        (LoadStrategy::FullLoad, 5..25, 0..40, 5..25),
    ];
    for (version, (load, ids, removed, written)) in (0..).zip(steps) {
        shared.load(ids, version, load).await;
        rows.retain(|id, _| !removed.contains(id));
        rows.extend(versions(written, version));
        shared.check("check_every_type", "", rows.clone()).await;
    }

    shared.load(0..10, 0, LoadStrategy::FullLoadAppend).await;
    shared.load(10..20, 1, LoadStrategy::FullLoadAppend).await;
    shared.check("check_every_type", "_all", versions(0..10, 0).chain(versions(10..20, 1))).await;
    shared.check("check_every_type", "_latest", versions(10..20, 1)).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn no_filter_passes_over_a_file_that_holds_its_value() {
    let mut shared = Shared::new().await;
    // Files of one row, of two, and of all the values.
    for ids in [9..11, 18..22, 30..40] {
        shared.load(ids, 0, LoadStrategy::Append).await;
    }
    shared.check("check_pruning", "", [9..11, 18..22, 30..40].into_iter().flat_map(|ids| versions(ids, 0))).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn lakeql_trino_and_pyiceberg_appending_at_once_lose_no_row() {
    let Shared { lake, others: mut pyiceberg, table, .. } = Shared::new().await;
    let append = async |id: i64| {
        lake.write(&table, servers::ids([id]), LoadStrategy::Append).load_id(format!("row-{id}")).await.unwrap();
    };
    append(0).await;
    let mut trino = Others::start();
    trino.call(json!(["check_ids", table, [0]])).await;

    let (by_pyiceberg, by_trino) = (Vec::from_iter(-8..0), Vec::from_iter(-16..-8));
    let others = async {
        let first = pyiceberg.call(json!(["append_by_pyiceberg", table, by_pyiceberg]));
        tokio::join!(first, trino.call(json!(["append_by_trino", table, by_trino])))
    };
    // lakeql writes for as long as the others do, with pauses in which they can win.
    let (mut others, mut last) = (std::pin::pin!(others), 0);
    let pause = std::time::Duration::from_millis(250);
    while tokio::time::timeout(pause, &mut others).await.is_err() {
        last += 1;
        append(last).await;
    }
    assert!(last > 0, "the others were done before lakeql began");
    Others::start().call(json!(["check_ids", table, Vec::from_iter(-16..=last)])).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_table_that_pyiceberg_made_and_evolved_takes_rows() {
    let mut shared = Shared::new().await;
    let ids = |ranges: &[Range<i64>]| json!(Vec::from_iter(ranges.iter().cloned().flatten()));
    shared.others.call(json!(["make_and_evolve", shared.table, Vec::from_iter(0..10)])).await;
    for (load, new, expected) in
        [(LoadStrategy::Append, 100..112, [0..10, 100..112]), (LoadStrategy::FullLoad, 200..206, [0..0, 200..206])]
    {
        shared.write("write_evolved", ids(&[new]), load).await.await.unwrap();
        shared.others.call(json!(["check_evolved", shared.table, ids(&expected)])).await;
    }
}
