//! The contract of `Catalog`, on Apache Iceberg's own handlers.

use std::collections::HashMap;

use iceberg::spec::{Transform, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use lakeql_core::{Condition, ErrorKind, Outcome, SchemaId};
use lakeql_iceberg::{Catalog, RestCatalog, RestConfig};

use super::scripted::creation;

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_table_is_staged_committed_listed_and_dropped() {
    let url = std::env::var("LAKEQL_TEST_ICEBERG").expect("this test needs scripts/servers");
    let catalog = RestCatalog::new(RestConfig::from_url(&url).unwrap()).unwrap();
    let namespace = SchemaId { catalog: None, name: format!("rest_{:08x}", fastrand::u32(..)).into() };
    let id = namespace.table("A b+é");
    assert!(catalog.list(&namespace).await.unwrap().is_none() && catalog.load(&id).await.unwrap().is_none());
    catalog.create_namespace(&namespace).await.unwrap();
    assert_eq!(catalog.create_namespace(&namespace).await.unwrap_err().condition(), Some(Condition::AlreadyExists));

    let mut wanted = creation("A b+é");
    let spec = UnboundPartitionSpec::builder().add_partition_field(1, "bucket", Transform::Bucket(4)).unwrap();
    wanted.partition_spec = Some(spec.build());
    let staged = catalog.stage_create(&namespace, wanted).await.unwrap().metadata;
    assert!(catalog.load(&id).await.unwrap().is_none());
    let whole = [
        TableUpdate::AssignUuid { uuid: staged.uuid() },
        TableUpdate::AddSchema { schema: staged.current_schema().as_ref().clone() },
        TableUpdate::SetCurrentSchema { schema_id: -1 },
        TableUpdate::AddSpec { spec: staged.default_partition_spec().as_ref().clone().into_unbound() },
        TableUpdate::SetDefaultSpec { spec_id: -1 },
        TableUpdate::AddSortOrder { sort_order: staged.default_sort_order().as_ref().clone() },
        TableUpdate::SetDefaultSortOrder { sort_order_id: -1 },
        TableUpdate::SetLocation { location: staged.location().into() },
    ];
    catalog.commit(&id, &[TableRequirement::NotExist], &whole).await.unwrap();
    let again = catalog.commit(&id, &[TableRequirement::NotExist], &whole).await.unwrap_err();
    let taken = catalog.create(&namespace, creation("a b+é")).await.unwrap_err();
    assert_eq!([again.condition(), taken.condition()], [Some(Condition::AlreadyExists); 2]);

    let label = [TableUpdate::SetProperties { updates: HashMap::from([("owner".into(), "etl".into())]) }];
    let at = |snapshot_id| [TableRequirement::RefSnapshotIdMatch { r#ref: "main".into(), snapshot_id }];
    let stale = catalog.commit(&id, &at(Some(1)), &label).await.unwrap_err();
    assert_eq!((stale.kind(), stale.outcome(), stale.condition()), (ErrorKind::Conflict, Outcome::Unchanged, None));
    catalog.commit(&id, &at(None), &label).await.unwrap();

    let table = catalog.load(&id).await.unwrap().unwrap();
    assert_eq!(table.metadata.default_partition_spec().fields()[0].transform, Transform::Bucket(4));
    let (storage, key) = catalog.storage(&table, table.metadata_location.as_ref().unwrap()).unwrap();
    assert!(String::from_utf8_lossy(&storage.read(&key).await.unwrap()).contains("\"etl\""));
    assert_eq!(catalog.list(&namespace).await.unwrap().unwrap().tables, ["a b+é"]);

    catalog.drop_table(&id, true).await.unwrap();
    assert_eq!(storage.read(&key).await.unwrap_err().condition(), Some(Condition::NotFound));
    assert_eq!(catalog.drop_table(&id, true).await.unwrap_err().condition(), Some(Condition::NotFound));
    assert_eq!(catalog.commit(&id, &[], &label).await.unwrap_err().condition(), Some(Condition::NotFound));
}
