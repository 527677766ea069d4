//! The conformance kit on a strategy of one's own, and what only that strategy promises.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::{StreamExt, stream};
use lakeql::conformance::{Kit, Rig};
use lakeql::delta::DeltaLake;
use lakeql::strategy::Settings;
use lakeql::{DataSource, Error, Lake, LoadStrategy, Records, Storage, StorageOps, StorageOptions};
use lakeql_examples::spool::Spool;
use serde_json::json;

fn parts() -> (Arc<dyn DataSource>, Arc<dyn StorageOps>) {
    let options = StorageOptions::new();
    (Arc::new(DeltaLake::open("memory://", &options).unwrap()), Arc::new(Storage::open("memory://", &options).unwrap()))
}

fn kit() -> Kit {
    let (source, storage) = parts();
    Kit::new(source, "scratch").select(|table| format!("SELECT * FROM {table}")).strategy(move |rig: &Rig| {
        Arc::new(Spool {
            source: rig.source.clone(),
            storage: rig.storage(storage.clone()),
            batch_size: NonZeroUsize::new(2).filter(|_| rig.small_batches),
            settings: rig.settings.clone(),
        })
    })
}

lakeql::conformance_tests!(on_the_embedded_lake, kit());

#[tokio::test]
async fn the_engine_gets_no_row_before_the_input_has_ended() {
    let (source, storage) = parts();
    let spool = Spool { source: source.clone(), storage, batch_size: NonZeroUsize::new(1), settings: Settings::default() };
    let lake = Lake::new(source.clone(), Arc::new(spool));
    let schema = lake.resolve("sales.orders").unwrap().schema;
    let batch = Records::from_json(&[json!({"id": 1}), json!({"id": 2})]).unwrap().into_batch().await.unwrap();
    let end = async move { Err(Error::input(format!("{} tables", source.tables(&schema, "").await?.len()))) };
    let input = Records::from_stream(batch.schema(), stream::iter(vec![Ok(batch); 100]).chain(stream::once(end)));

    let error = lake.write("sales.orders", input, LoadStrategy::Append).await.unwrap_err();
    assert_eq!(error.message(), "0 tables");
}
