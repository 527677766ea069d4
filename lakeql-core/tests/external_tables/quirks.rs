//! Catalogs that cache, refuse renames or disown them, and markers that an earlier format left.

use std::sync::Arc;
use std::time::Duration;

use lakeql_core::arrow::array::AsArray;
use lakeql_core::arrow::datatypes::Int64Type;
use lakeql_core::{
    DataSource, ErrorKind, ExternalStorage, Guarantee, Lake, LoadStrategy, Outcome, Publish, Records, Statement,
    StorageKey, StorageOps, TableKind, Write,
};
use serde_json::json;

use crate::catalog::{Catalog, Quirks};
use crate::files::Files;

struct Fixture {
    files: Files,
    catalog: Arc<Catalog>,
    lake: Lake,
}

impl Fixture {
    fn new(publish: Publish, grace: Duration, quirks: Quirks) -> Self {
        let files = Files::default();
        let catalog = Arc::new(Catalog::over(files.clone()));
        *catalog.quirks.lock().unwrap() = quirks;
        let strategy =
            ExternalStorage::new(catalog.clone(), Arc::new(files.clone()), Arc::new(files.clone()), catalog.clone());
        let lake = Lake::new(catalog.clone(), Arc::new(strategy.publish(publish).grace_period(grace)));
        Self { files, catalog, lake }
    }

    fn write(&self, id: i64, load: LoadStrategy) -> Write {
        self.lake.write("s.t", Records::from_json(&[json!({"id": id, "part": "a"})]).unwrap(), load)
    }

    async fn ids(&self, table: &str) -> Vec<i64> {
        let batch = self.lake.read(table, None).await.unwrap().into_batch().await.unwrap();
        let mut ids = batch["id"].as_primitive::<Int64Type>().values().to_vec();
        ids.sort();
        ids
    }

    async fn objects(&self) -> Vec<StorageKey> {
        self.files.list(&StorageKey::default()).await.unwrap().into_iter().map(|object| object.key).collect()
    }

    async fn names(&self) -> Vec<String> {
        let tables = self.catalog.tables(&self.lake.resolve("s.t").unwrap().schema, "").await.unwrap();
        tables.iter().map(|table| table.name.as_str().to_owned()).collect()
    }
}

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn an_append_passes_over_a_superseded_generation_that_a_cache_names() {
    for partitioned in [false, true] {
        let fixture = Fixture::new(Publish::View, HOUR, Quirks::default());
        let first = fixture.write(1, LoadStrategy::FullLoad);
        if partitioned { first.partition_by("part") } else { first }.await.unwrap();
        let stale = fixture.lake.describe("s.t").await.unwrap().unwrap();
        fixture.write(2, LoadStrategy::FullLoad).await.unwrap();

        fixture.catalog.quirks.lock().unwrap().cached = vec![stale; 3];
        fixture.write(3, LoadStrategy::Append).await.unwrap();
        fixture.catalog.quirks.lock().unwrap().cached.clear();
        assert_eq!(fixture.ids("s.t").await, [2, 3]);
    }
}

#[tokio::test]
async fn without_renames_a_new_name_gets_its_table_and_a_swap_is_refused_before_any_upload() {
    for (partitioned, guarantee) in [(false, Guarantee::BriefGap), (true, Guarantee::Incremental)] {
        let fixture = Fixture::new(Publish::Table, HOUR, Quirks { refuses_renames: true, ..Quirks::default() });
        let first = fixture.write(1, LoadStrategy::FullLoad);
        let receipt = if partitioned { first.partition_by("part") } else { first }.await.unwrap();
        assert_eq!((receipt.guarantee, receipt.warnings), (guarantee, Vec::new()));
        fixture.write(2, LoadStrategy::Append).await.unwrap();

        let progress = lakeql_core::Progress::default();
        let error = fixture.write(3, LoadStrategy::FullLoad).progress(progress.clone()).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome(), progress.bytes()), (ErrorKind::Unsupported, Outcome::Unchanged, 0));
        assert!(error.message().contains("by renaming it"), "{error}");
        assert_eq!(fixture.ids("s.t").await, [1, 2]);
        assert_eq!((fixture.names().await, fixture.objects().await.len()), (vec!["t".into()], 2));
    }
}

#[tokio::test]
async fn a_rename_that_landed_and_is_reported_as_not_found_is_settled() {
    let fixture = Fixture::new(Publish::Table, Duration::ZERO, Quirks { disowns_renames: true, ..Quirks::default() });
    fixture.write(1, LoadStrategy::Append).await.unwrap();
    assert_eq!(fixture.ids("s.t").await, [1]);

    let error = fixture.write(2, LoadStrategy::FullLoad).await.unwrap_err();
    assert_eq!((error.outcome(), fixture.ids("s.t").await), (Outcome::Unchanged, vec![1]), "{error}");
    assert_eq!((fixture.names().await, fixture.objects().await.len()), (vec!["t".into()], 1));
}

#[tokio::test]
async fn a_marker_that_a_failed_load_left_on_the_live_generation_is_withdrawn() {
    let fixture = Fixture::new(Publish::View, Duration::ZERO, Quirks::default());
    fixture.write(1, LoadStrategy::FullLoad).await.unwrap();
    let marker = fixture.objects().await[0].parent().as_str().replace("lakeql_data", "lakeql_retired");
    fixture.files.upload(&StorageKey::parse(&marker).unwrap()).await.unwrap().finish().await.unwrap();
    fixture.write(2, LoadStrategy::Append).await.unwrap();

    let [from, to] = ["s.t", "s.backup"].map(|name| fixture.lake.resolve(name).unwrap());
    fixture.catalog.execute(&Statement::Rename { kind: TableKind::View, from, to }).await.unwrap();
    fixture.write(3, LoadStrategy::FullLoad).await.unwrap();
    fixture.lake.drop_table("s.t").await.unwrap();
    assert_eq!(fixture.ids("s.backup").await, [1, 2]);
}
