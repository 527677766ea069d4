//! Catalogs that cache, refuse renames or disown them, and markers that an earlier format left.

use std::sync::Arc;
use std::time::Duration;

use lakeql_core::adapter::{Renames, StorageKey, Writes};
use lakeql_core::arrow::array::AsArray;
use lakeql_core::arrow::datatypes::Int64Type;
use lakeql_core::{
    Chore, DataSource, ErrorKind, ExternalStorage, Guarantee, Lake, LoadStrategy, Maintenance, Outcome, Publish,
    Records, SchemaMode, StorageOps, TableKind, Write,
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

    async fn rename(&self, from: &str, to: &str) {
        let kind = self.lake.describe(from).await.unwrap().unwrap().kind;
        let [from, to] = [from, to].map(|name| self.lake.resolve(name).unwrap());
        self.catalog.rename(kind, &from, &to).await.unwrap();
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
async fn progress_tells_the_phase_of_a_write() {
    use futures::StreamExt;
    use lakeql_core::{Phase, Progress, Records};

    let (fixture, progress) = (Fixture::new(Publish::View, HOUR, Quirks::default()), Progress::default());
    let mut rows = Records::from_json(&[serde_json::json!({"id": 1})]).unwrap();
    let (schema, (sender, phases), seen) = (rows.schema().clone(), std::sync::mpsc::channel(), progress.clone());
    let batch = rows.next().await.unwrap();
    let batches = futures::stream::repeat(batch).take(2).inspect(move |_| sender.send(seen.phase()).unwrap());
    let write = fixture.lake.write("s.t", Records::from_stream(schema, batches), LoadStrategy::Append);
    write.progress(progress.clone()).await.unwrap();
    assert_eq!(Vec::from_iter(phases.try_iter()), [Phase::Looking, Phase::Staging]);
    assert_eq!(progress.phase(), Phase::CleaningUp);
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
async fn a_view_that_landed_and_is_reported_as_existing_is_not_appended_to() {
    let fixture = Fixture::new(Publish::View, Duration::ZERO, Quirks { disowns_views: true, ..Quirks::default() });
    fixture.write(1, LoadStrategy::Append).await.unwrap();
    assert_eq!((fixture.ids("s.t").await, fixture.objects().await.len()), (vec![1], 1));
}

#[tokio::test]
async fn new_columns_do_not_point_the_view_back_at_what_a_cache_names() {
    let fixture = Fixture::new(Publish::View, HOUR, Quirks::default());
    fixture.write(1, LoadStrategy::FullLoad).await.unwrap();
    let stale = fixture.lake.describe("s.t").await.unwrap().unwrap();
    fixture.write(2, LoadStrategy::FullLoad).await.unwrap();

    fixture.catalog.quirks.lock().unwrap().cached = vec![stale; 3];
    let wider = Records::from_json(&[json!({"id": 3, "more": true})]).unwrap();
    fixture.lake.write("s.t", wider, LoadStrategy::Append).schema(SchemaMode::Evolve).await.unwrap();
    assert_eq!(fixture.ids("s.t").await, [2, 3]);
}

#[tokio::test]
async fn copies_whose_partitions_are_refused_are_removed() {
    let fixture = Fixture::new(Publish::View, HOUR, Quirks::default());
    fixture.write(1, LoadStrategy::Append).partition_by("part").await.unwrap();
    fixture.catalog.quirks.lock().unwrap().refuses_partitions = true;
    let error = fixture.write(2, LoadStrategy::Append).await.unwrap_err();
    assert_eq!((error.outcome(), fixture.ids("s.t").await), (Outcome::Unchanged, vec![1]), "{error}");
    assert_eq!(fixture.objects().await.len(), 1);
}

#[tokio::test]
async fn a_marker_that_was_written_beforehand_deletes_only_what_no_table_reads() {
    let fixture = Fixture::new(Publish::View, Duration::ZERO, Quirks::default());
    fixture.write(1, LoadStrategy::FullLoad).await.unwrap();
    let first = fixture.objects().await.remove(0);
    let marker = first.parent().as_str().replace("lakeql_data", "lakeql_retired");
    fixture.files.upload(&StorageKey::parse(&marker).unwrap()).await.unwrap().finish().await.unwrap();
    fixture.rename("s.t", "s.backup").await;

    fixture.write(2, LoadStrategy::FullLoad).await.unwrap();
    assert_eq!(fixture.lake.maintain("s.t", Maintenance::default()).await.unwrap(), []);
    fixture.lake.drop_table("s.t").await.unwrap();
    assert_eq!(fixture.ids("s.backup").await, [1]);

    let table = fixture.lake.resolve("s.backup").unwrap();
    fixture.catalog.drop_table(TableKind::View, &table).await.unwrap();
    fixture.lake.maintain("s.t", Maintenance::default()).await.unwrap();
    assert_eq!((fixture.names().await, fixture.objects().await), (Vec::new(), Vec::new()));
}

#[tokio::test]
async fn an_unmarked_generation_that_no_table_of_the_schema_reads_is_named_and_kept() {
    let fixture = Fixture::new(Publish::Table, Duration::ZERO, Quirks::default());
    fixture.write(1, LoadStrategy::FullLoad).await.unwrap();
    let folder = fixture.objects().await[0].parent();
    fixture.rename("s.t", "archive.t").await;
    fixture.write(2, LoadStrategy::FullLoad).await.unwrap();

    let done = fixture.lake.maintain("s.t", Maintenance::default()).await.unwrap();
    assert!(matches!(&done[..], [Chore::Keep(url, _)] if *url == fixture.files.url(&folder)), "{done:?}");
    assert_eq!(fixture.ids("archive.t").await, [1]);
}
