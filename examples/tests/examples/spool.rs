//! The conformance kit on a strategy of one's own, and what only that strategy promises.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use futures::{StreamExt, stream};
use lakeql::conformance::{Kit, Rig};
use lakeql::delta::DeltaLake;
use lakeql::strategy::Settings;
use lakeql::{
    DataSource, Error, InsertInto, Lake, LoadStrategy, Records, Storage, StorageOps, StorageOptions, WriteStrategy,
};
use lakeql_examples::spool::Spool;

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

/// How many tables the engine has when a long input comes to its end.
async fn tables_at_the_end(source: Arc<dyn DataSource>, strategy: Arc<dyn WriteStrategy>) -> usize {
    let lake = Lake::new(source.clone(), strategy);
    let schema = lake.resolve("sales.orders").unwrap().schema;
    let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..100_000)) as _)]).unwrap();
    let end = async move { Err(Error::input(source.tables(&schema, "").await?.len().to_string())) };
    let input = Records::from_stream(batch.schema(), stream::iter(vec![Ok(batch); 30]).chain(stream::once(end)));
    lake.write("sales.orders", input, LoadStrategy::Append).await.unwrap_err().message().parse().unwrap()
}

#[tokio::test]
async fn unlike_inserts_it_leaves_the_engine_alone_until_the_input_has_ended() {
    let (source, storage) = parts();
    let spool = Spool { source: source.clone(), storage, batch_size: None, settings: Settings::default() };
    assert_eq!(tables_at_the_end(source.clone(), Arc::new(spool)).await, 0);
    assert_eq!(tables_at_the_end(source.clone(), Arc::new(InsertInto::new(source))).await, 1);
}
