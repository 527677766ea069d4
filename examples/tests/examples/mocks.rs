//! A real strategy over mocks of the engine, the storage and the DDL. They show the order of its calls.

use std::sync::{Arc, Mutex};

use lakeql::adapter::{
    Capabilities, Effect, FileSupport, Listing, Origin, Replace, StorageKey, StoredObject, Upload, Writer,
};
use lakeql::mock::{MockDataSource, MockStorageOps, MockTableManager, MockUpload, MockWrites};
use lakeql::{
    Column, ColumnType, Error, ErrorKind, ExternalStorage, Lake, LoadStrategy, Outcome, Receipt, Records, Result,
    SchemaId, TableDefinition, TableEntry, TableId, TableInfo, TableKind,
};
use lakeql_examples::formats::JsonLines;
use serde_json::{Value, json};

/// What the mocks were asked to change, and what they hold.
#[derive(Default)]
struct Seen {
    calls: Vec<&'static str>,
    uploaded: Vec<u8>,
    object: Option<StorageKey>,
    staging: Option<TableId>,
}

#[derive(Clone, Default)]
struct World(Arc<Mutex<Seen>>);

impl World {
    fn with<T>(&self, look: impl FnOnce(&mut Seen) -> T) -> T {
        look(&mut self.0.lock().unwrap())
    }

    fn call(&self, name: &'static str, change: impl FnOnce(&mut Seen)) -> Result<()> {
        self.with(|seen| seen.calls.push(name));
        self.with(change);
        Ok(())
    }

    /// An engine with the table `sales.orders`, whose commit gets this reply.
    fn source(&self, total: ColumnType, reply: Result<Effect>) -> MockDataSource {
        let mut writes = MockWrites::new();
        let world = self.clone();
        writes.expect_count().returning(move |_| world.call("count", |_| ()).map(|()| 2));
        let world = self.clone();
        writes.expect_commit().returning(move |commit| {
            let staging = world.with(|seen| seen.staging.clone());
            assert!(matches!(&commit.rows.origin, Origin::External(id) if Some(id) == staging.as_ref()));
            world.call("commit", |_| ()).and(reply.clone())
        });
        let world = self.clone();
        writes.expect_drop_table().returning(move |_, id| {
            world.call("drop table", |seen| assert_eq!(seen.staging.take().as_ref(), Some(id)))
        });

        let (replace, files) = (Replace::Rows, FileSupport::ExternalTables);
        let capabilities = Capabilities { replace, files, atomic_append: true, ..Capabilities::basic("mock") };
        let writer = Writer::new(capabilities, Arc::new(writes));
        let orders = SchemaId { catalog: None, name: "sales".into() }.table("orders");
        let columns = vec![Column::new("item", ColumnType::Text), Column::new("total", total)];
        let table = TableInfo::new(orders.clone(), TableDefinition::new(columns));

        let (mut source, world) = (MockDataSource::new(), self.clone());
        source.expect_resolve().return_const(Ok(orders));
        source.expect_writer().return_const(Ok(writer));
        source.expect_describe().return_const(Ok(Some(table)));
        source.expect_tables().returning(move |_, _| {
            let staging = world.with(|seen| seen.staging.clone());
            Ok(Vec::from_iter(staging.map(|table| TableEntry { name: table.name, kind: TableKind::Table })))
        });
        source
    }

    fn upload(&self, key: StorageKey) -> Box<dyn Upload> {
        let (mut upload, world) = (MockUpload::new(), self.clone());
        upload.expect_write().returning(move |bytes| {
            world.with(|seen| seen.uploaded.extend(bytes));
            Ok(())
        });
        let world = self.clone();
        upload.expect_finish().return_once(move || world.call("upload", |seen| seen.object = Some(key)));
        Box::new(upload)
    }

    fn storage(&self) -> MockStorageOps {
        let (mut storage, world) = (MockStorageOps::new(), self.clone());
        storage.expect_url().returning(|key| format!("mock://lake/{key}"));
        storage.expect_upload().returning(move |key| Ok(world.upload(key.clone())));
        let world = self.clone();
        storage.expect_list_level().returning(move |_| {
            let folders = world.with(|seen| seen.object.iter().map(StorageKey::parent).collect());
            Ok(Listing { folders, objects: Vec::new() })
        });
        let (world, stored) = (self.clone(), |key| StoredObject { key, size: 0, modified: Default::default() });
        storage
            .expect_list()
            .returning(move |_| Ok(world.with(|seen| Vec::from_iter(seen.object.clone().map(stored)))));
        let world = self.clone();
        storage
            .expect_delete()
            .returning(move |keys| world.call("delete", |seen| assert_eq!(seen.object.take().as_slice(), keys)));
        storage
    }

    fn tables(&self) -> MockTableManager {
        let (mut tables, world) = (MockTableManager::new(), self.clone());
        tables.expect_folder().returning(|_| StorageKey::parse("sales/orders"));
        tables.expect_staging_names().returning(<[_]>::to_vec);
        tables.expect_create().returning(move |table| {
            assert_eq!(table.format.name, "JSON");
            world.call("declare", |seen| seen.staging = Some(table.id.clone()))
        });
        tables
    }

    async fn load(&self, total: ColumnType, reply: Result<Effect>) -> Result<Receipt> {
        let (source, storage) = (Arc::new(self.source(total, reply)), Arc::new(self.storage()));
        let strategy = ExternalStorage::new(source.clone(), storage, Arc::new(JsonLines), Arc::new(self.tables()));
        let lake = Lake::new(source, Arc::new(strategy));
        lake.write("sales.orders", Records::from_json(&orders())?, LoadStrategy::FullLoad).await
    }

    fn calls(&self) -> String {
        self.with(|seen| seen.calls.join(", "))
    }
}

fn orders() -> [Value; 2] {
    [json!({"item": "a \"b\"\n😀", "total": -7}), json!({"item": null, "total": 12})]
}

#[tokio::test]
async fn files_are_uploaded_declared_counted_committed_and_then_removed() {
    let world = World::default();
    let receipt = world.load(ColumnType::Int64, Ok(Effect::default())).await.unwrap();
    assert_eq!((receipt.rows, receipt.files, receipt.warnings), (2, 1, Vec::new()));
    assert_eq!(world.calls(), "upload, declare, count, commit, drop table, delete");

    let uploaded = String::from_utf8(world.with(|seen| seen.uploaded.clone())).unwrap();
    assert_eq!(Vec::from_iter(uploaded.lines().map(|line| line.parse::<Value>().unwrap())), orders());
}

#[tokio::test]
async fn a_fenced_commit_deletes_its_files() {
    let world = World::default();
    let error = world.load(ColumnType::Int64, Err(Error::query("the engine refused"))).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Unchanged, "{error}");
    assert_eq!(world.calls(), "upload, declare, count, commit, drop table, delete");
}

#[tokio::test]
async fn a_commit_in_doubt_keeps_its_files_and_is_not_sent_again() {
    let (world, lost) = (World::default(), Error::network("no reply").with_outcome(Outcome::Unknown));
    let error = world.load(ColumnType::Int64, Err(lost)).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Unknown, "{error}");
    assert_eq!(world.calls(), "upload, declare, count, commit");
}

#[tokio::test]
async fn a_type_that_the_serializer_does_not_take_is_refused_before_any_upload() {
    let world = World::default();
    let error = world.load(ColumnType::Float64, Ok(Effect::default())).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("total"), "{error:?}");
    assert_eq!(world.calls(), "");
}
