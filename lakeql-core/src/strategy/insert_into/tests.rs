use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::adapter::{Capabilities, Effect, Packer, Partitioning, Payload, PayloadBody, Replace, Writer};
use crate::mock::{MockDataSource, MockMerges, MockWrites};
use crate::{
    Column, ColumnType, InsertInto, Lake, LoadStrategy, PartitionField, Records, Result, SchemaId, TableDefinition,
    TableEntry, TableInfo, TableKind, Transform,
};

#[derive(Default)]
struct OnePayload(u64);

impl Packer for OnePayload {
    fn push(&mut self, batch: &arrow::array::RecordBatch) -> Result<Vec<Payload>> {
        self.0 += batch.num_rows() as u64;
        Ok(Vec::new())
    }

    fn flush(&mut self) -> Option<Payload> {
        Some(Payload { rows: self.0, body: PayloadBody::Batches(Vec::new()) })
    }
}

/// Whether the table's claim is held while a load commits to a table of these partition columns.
async fn commits_under_the_claim(partitions_clash: bool, partitioned: bool, load: LoadStrategy, number: bool) -> bool {
    let id = SchemaId { catalog: None, name: "s".into() }.table("t");
    let mut definition =
        TableDefinition::new(["id", "day", "number"].map(|name| Column::new(name, ColumnType::Int64)).into());
    definition
        .partitioning
        .extend(partitioned.then(|| PartitionField { column: "day".into(), transform: Transform::Identity }));
    let capabilities = Capabilities {
        replace: Replace::Rows,
        partitioning: Partitioning::Transforms,
        partitions_clash,
        ..Capabilities::basic("mock")
    };
    let (notes, claimed) = (Arc::new(Mutex::new(Vec::<TableEntry>::new())), Arc::new(Mutex::new(None)));

    let (mut source, table) = (MockDataSource::new(), TableInfo::new(id.clone(), definition));
    let (mut tables, seen, [listed, put, dropped]) =
        (MockWrites::new(), claimed.clone(), [(); 3].map(|()| notes.clone()));
    tables.expect_packer().returning(|_, _| Ok(Box::new(OnePayload::default())));
    tables.expect_put_note().returning(move |name, _| {
        put.lock().unwrap().push(TableEntry { name: name.name.clone(), kind: TableKind::View });
        Ok(())
    });
    tables.expect_drop_note().returning(move |name| {
        dropped.lock().unwrap().retain(|note| note.name != name.name);
        Ok(())
    });
    tables.expect_commit().returning(move |_| {
        *seen.lock().unwrap() =
            Some(notes.lock().unwrap().iter().any(|note| note.name.as_str().starts_with("lakeql_claim")));
        Ok(Effect::default())
    });
    let writer = Writer { merges: Some(Arc::new(MockMerges::new())), ..Writer::new(capabilities, Arc::new(tables)) };
    source.expect_resolve().return_const(Ok(id));
    source.expect_writer().return_const(Ok(writer));
    source.expect_describe().return_const(Ok(Some(table)));
    source.expect_tables().returning(move |_, _| Ok(listed.lock().unwrap().clone()));
    let source = Arc::new(source);
    let lake = Lake::new(source.clone(), Arc::new(InsertInto::new(source)));
    let write = lake.write("t", Records::from_json(&[json!({"id": 1, "day": 1})]).unwrap(), load);
    if number { write.auto_increment("number") } else { write }.await.unwrap();
    claimed.lock().unwrap().expect("the load was committed")
}

#[tokio::test]
async fn a_keyed_load_takes_the_claim_where_commits_to_different_partitions_do_not_clash() {
    let upsert = || LoadStrategy::upsert(["id"]);
    assert!(commits_under_the_claim(false, true, upsert(), false).await);
    assert!(commits_under_the_claim(false, true, LoadStrategy::FullLoad, false).await);
    assert!(commits_under_the_claim(false, true, LoadStrategy::Append, true).await);
    assert!(!commits_under_the_claim(false, true, LoadStrategy::Append, false).await);
    assert!(!commits_under_the_claim(false, false, upsert(), false).await);
    assert!(!commits_under_the_claim(true, true, upsert(), false).await);
}
