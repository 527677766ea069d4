//! What a scene's writers have left in the catalog and in storage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakeql_core::adapter::StorageKey;
use lakeql_core::adapter::scratch::Role;
use lakeql_core::{SchemaId, StorageOps, TableId, TableKind};

use crate::scene::Scene;
use crate::watch::role;

/// The roles of scratch tables and objects that outlive a write by design.
const LASTING_ROLES: [Role; 4] = [Role::DATA, Role::RETIRED, Role::LEDGER, Role::FILES];
const NOTE_ROLES: [Role; 5] = [Role::CLAIM, Role::BEAT, Role::INTENT, Role::LEDGER, Role::FILES];

/// What lies in a scene's schemas, and which of the objects that its writers uploaded.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Inventory {
    pub tables: Vec<(TableId, TableKind)>,
    pub objects: Vec<StorageKey>,
}

impl Inventory {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(|table| table.0.name.as_str()).chain(self.objects.iter().map(StorageKey::as_str))
    }

    /// What a finished write should have removed.
    pub fn temporary(&self) -> Vec<&str> {
        self.names().filter(|name| role(name).is_some_and(|role| !LASTING_ROLES.contains(&role))).collect()
    }

    /// How many files and external tables hold rows, or once did.
    pub fn holders(&self) -> usize {
        let tables = self.tables.iter().filter(|table| role(table.0.name.as_str()) == Some(Role::DATA));
        tables.count() + self.objects.iter().filter(|key| matches!(role(key.as_str()), None | Some(Role::DATA))).count()
    }
}

/// A folder, and the objects below it that may have been written.
type Written = (Arc<dyn StorageOps>, StorageKey, BTreeSet<StorageKey>);

impl Scene {
    pub async fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        let staging =
            self.kit.staging_catalog.clone().map(|name| SchemaId { catalog: Some(name), ..self.schema.clone() });
        for schema in staging.iter().filter(|schema| **schema != self.schema).chain([&self.schema]) {
            let entries = self.kit.source.tables(schema, "").await.expect("a schema can be listed");
            inventory.tables.extend(entries.into_iter().map(|entry| (schema.table(entry.name), entry.kind)));
        }
        inventory.tables.sort_by(|a, b| a.0.name.as_str().cmp(b.0.name.as_str()));
        for (storage, folder, written) in self.written() {
            let objects = storage.list(&folder).await.expect("a folder can be listed");
            inventory.objects.extend(objects.into_iter().map(|object| object.key).filter(|key| written.contains(key)));
        }
        inventory.objects.sort();
        inventory
    }

    fn written(&self) -> Vec<Written> {
        let mut by_url = BTreeMap::<_, Written>::new();
        for (storage, key) in self.watches.lock().unwrap().iter().flat_map(|watch| watch.log().objects.clone()) {
            let folder = self.folder_around(&key);
            by_url.entry(storage.url(&folder)).or_insert((storage, folder, BTreeSet::new())).2.insert(key);
        }
        by_url.into_values().collect()
    }

    /// The folder that is named after the schema, which saves listings; else the key's own.
    fn folder_around(&self, key: &StorageKey) -> StorageKey {
        let segments: Vec<_> = key.as_str().split('/').collect();
        let named = segments.iter().position(|segment| self.schema.name.matches(segment));
        let depth = named.map_or(segments.len() - 1, |at| at + 1);
        StorageKey::parse(&segments[..depth].join("/")).expect("the start of a key is a key")
    }

    /// Asserts that nothing temporary is left, and empties the schema.
    pub async fn close(&self) {
        if self.watches.lock().unwrap().iter().all(|watch| watch.log().calls.is_empty()) {
            return;
        }
        let inventory = self.inventory().await;
        assert!(inventory.temporary().is_empty(), "left over in {}: {:?}", self.schema, inventory.temporary());
        self.remove(inventory).await;
    }

    pub async fn remove(&self, inventory: Inventory) {
        for (table, kind) in inventory.tables {
            let is_note = role(table.name.as_str()).is_some_and(|role| NOTE_ROLES.contains(&role));
            let tables = &self.catalog.tables;
            let drop = if is_note { tables.drop_note(&table) } else { tables.drop_table(kind, &table) };
            drop.await.expect("a table can be dropped");
        }
        for (storage, _, written) in self.written() {
            let objects: Vec<_> = written.into_iter().filter(|key| inventory.objects.contains(key)).collect();
            storage.delete(&objects).await.expect("objects can be deleted");
        }
    }
}
