//! A load id means one thing on a table, however it was written.

use std::sync::Arc;

use iceberg::TableUpdate;
use lakeql_core::LoadStrategy::Append;
use lakeql_core::adapter::LoadMark;
use lakeql_core::{InsertInto, Lake, LoadId, LoadStrategy};

use crate::servers::{Scratch, catalog, ids};

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn each_strategy_knows_the_ids_of_the_other_after_expiry() {
    let scratch = Scratch::new().await;
    let by_insert = Lake::new(scratch.trino.clone(), Arc::new(InsertInto::new(scratch.trino.clone())));
    let loads = [(&scratch.lake, Append), (&scratch.lake, LoadStrategy::upsert(["id"])), (&by_insert, Append)];
    let write = |lake: &Lake, id: i64, load| lake.write("t", ids([id]), load).load_id(format!("load {id}"));
    for (id, (lake, load)) in (0..).zip(loads.clone()) {
        assert_eq!(scratch.names().await.len(), id.min(1) as usize, "nothing of lakeql's is left");
        write(lake, id, load).await.unwrap();
    }
    scratch.expire().await;
    for lake in [&scratch.lake, &by_insert] {
        for (id, (_, load)) in (0..).zip(loads.clone()) {
            assert!(write(lake, id, load).await.unwrap().already_loaded, "load {id}");
        }
        let error = write(lake, 1, Append).await.unwrap_err();
        assert!(error.message().contains("another load strategy"), "{error}");
    }
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["0", "1", "2"]);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn the_oldest_id_is_forgotten_and_loading_it_again_spares_its_first_files() {
    let (scratch, property) = (Scratch::new().await, |id: &str| LoadMark::property(&LoadId::new(id).unwrap()));
    let write = |id: i64| scratch.lake.write("t", ids([id]), Append).load_id(id.to_string());
    write(0).await.unwrap();
    write(1).await.unwrap();
    let updates =
        (100..2100).map(|id| (property(&id.to_string()), format!("1 {}", i64::from(u32::MAX) + id))).collect();
    catalog().commit(&scratch.schema.table("t"), &[], &[TableUpdate::SetProperties { updates }]).await.unwrap();
    write(2).await.unwrap();
    let metadata = scratch.table().await.unwrap().metadata;
    let has = |id| metadata.properties().contains_key(&property(id));
    assert_eq!(["0", "1", "100", "101", "2"].map(has), [false, false, false, true, true]);

    scratch.expire().await;
    assert!(!write(1).await.unwrap().already_loaded);
    assert_eq!(scratch.rows("SELECT * FROM t").await, ["0", "1", "1", "2"]);
}
