//! Every check of the conformance kit, on the REST catalog.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use lakeql_conformance::{Effort, Kit, Rig, conformance_tests};
use lakeql_core::adapter::{StorageKey, scratch};
use lakeql_core::{Result, SchemaId, StorageOps, TableId};
use lakeql_iceberg::{Catalog, Iceberg, LoadedTable, Names};
use lakeql_trino::Trino;

use crate::servers;

static TRINO: LazyLock<Arc<Trino>> = LazyLock::new(|| servers::trino(""));

conformance_tests!(
    #[ignore = "needs scripts/servers"]
    rest,
    kit()
);

fn kit() -> Kit {
    let kit = Kit::new(TRINO.clone(), "iceberg_rest.kit").select(|table| format!("SELECT * FROM {table}"));
    let catalog = servers::catalog();
    kit.lease(Duration::from_secs(3)).effort(Effort::Sampled).strategy(move |rig| {
        let watched = Arc::new(Watched { catalog: catalog.clone(), rig: rig.clone() });
        Arc::new(Iceberg::new(rig.source.clone(), watched).with_settings(rig.settings.clone()))
    })
}

/// Lets the kit see and disturb each call.
struct Watched {
    catalog: Arc<dyn Catalog>,
    rig: Rig,
}

#[async_trait]
impl Catalog for Watched {
    fn location(&self) -> String {
        self.catalog.location()
    }

    async fn load(&self, table: &TableId) -> Result<Option<LoadedTable>> {
        self.rig.look("load", table.name.as_str(), self.catalog.load(table)).await
    }

    async fn list(&self, namespace: &SchemaId) -> Result<Option<Names>> {
        self.rig.look("list_namespace", "", self.catalog.list(namespace)).await
    }

    async fn create_namespace(&self, namespace: &SchemaId) -> Result<()> {
        let (catalog, namespace) = (self.catalog.clone(), namespace.clone());
        self.rig.change("create_namespace", "", async move { catalog.create_namespace(&namespace).await }).await
    }

    async fn create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable> {
        let (catalog, namespace, name) = (self.catalog.clone(), namespace.clone(), table.name.clone());
        self.rig.change("create", &name, async move { catalog.create(&namespace, table).await }).await
    }

    async fn stage_create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable> {
        self.rig.look("stage_create", &table.name.clone(), self.catalog.stage_create(namespace, table)).await
    }

    async fn commit(&self, table: &TableId, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<()> {
        let has_rows = updates.iter().any(|update| matches!(update, TableUpdate::AddSnapshot { .. }));
        let (catalog, id, requirements, updates) =
            (self.catalog.clone(), table.clone(), copy(requirements), copy(updates));
        let call = async move { catalog.commit(&id, &requirements, &updates).await };
        match has_rows && !scratch::is_scratch(&table.name) {
            true => self.rig.commit(table.name.as_str(), call).await,
            false => self.rig.change("update_table", table.name.as_str(), call).await,
        }
    }

    async fn drop_table(&self, table: &TableId, purge: bool) -> Result<()> {
        let (catalog, id) = (self.catalog.clone(), table.clone());
        self.rig.change("drop", table.name.as_str(), async move { catalog.drop_table(&id, purge).await }).await
    }

    fn storage(&self, table: &LoadedTable, url: &str) -> Result<(Arc<dyn StorageOps>, StorageKey)> {
        self.catalog.storage(table, url).map(|(storage, key)| (self.rig.storage(storage), key))
    }
}

/// Requirements cannot be cloned.
fn copy<T: serde::Serialize + serde::de::DeserializeOwned>(items: &[T]) -> Vec<T> {
    serde_json::from_value(serde_json::to_value(items).unwrap()).unwrap()
}
