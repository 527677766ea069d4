//! Where one run puts its files in a table's storage.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use lakeql_core::adapter::StorageKey;
use lakeql_core::{Error, Result, StorageOps};

use crate::{Catalog, LoadedTable};

pub(super) struct Folder {
    pub storage: Arc<dyn StorageOps>,
    pub key: StorageKey,
}

/// A table's folders for data and for metadata, or one folder within each.
pub(crate) struct Site {
    catalog: Arc<dyn Catalog>,
    pub table: LoadedTable,
    pub(super) data: Folder,
    metadata: Folder,
    /// How the names of the files start.
    pub(super) stem: String,
    names: AtomicUsize,
    /// The metadata files whose upload was begun.
    written: Mutex<Vec<StorageKey>>,
}

impl Site {
    pub fn new(catalog: Arc<dyn Catalog>, table: LoadedTable, within: Option<&str>, stem: String) -> Result<Self> {
        let folder = |properties: &[&str], usual: &str| {
            let own = properties.iter().find_map(|name| table.metadata.properties().get(*name).cloned());
            let url = own.unwrap_or_else(|| format!("{}/{usual}", table.metadata.location().trim_end_matches('/')));
            let (storage, key) = catalog.storage(&table, url.trim_end_matches('/'))?;
            Ok::<_, Error>(Folder { storage, key: within.map_or(Ok(key.clone()), |name| key.join(name))? })
        };
        let data = folder(&["write.data.path", "write.folder-storage.path"], "data")?;
        let metadata = folder(&["write.metadata.path"], "metadata")?;
        Ok(Self { catalog, table, data, metadata, stem, names: 0.into(), written: Mutex::default() })
    }

    /// The folders of another table of the same catalog, or of a later state of this one.
    pub(super) fn of(&self, table: &LoadedTable) -> Result<Self> {
        Self::new(self.catalog.clone(), table.clone(), None, String::new())
    }

    /// Reads any file of the table.
    pub(super) async fn read(&self, url: &str) -> Result<Bytes> {
        let (storage, key) = self.catalog.storage(&self.table, url)?;
        storage.read(&key).await
    }

    /// Uploads a manifest or a list of them, and gives its URL.
    pub(super) async fn put(&self, kind: &str, bytes: Bytes) -> Result<String> {
        let key = self.metadata.key.join(&format!("{}-{kind}{}.avro", self.stem, self.names.fetch_add(1, Relaxed)))?;
        self.written.lock().unwrap_or_else(PoisonError::into_inner).push(key.clone());
        self.metadata.storage.put(&key, bytes).await?;
        Ok(self.metadata.storage.url(&key))
    }

    /// Deletes the metadata files that were put here, except for those at these URLs.
    pub async fn delete_metadata(&self, kept: &[String]) -> Result<()> {
        let storage = &self.metadata.storage;
        let mut unused = self.written.lock().unwrap_or_else(PoisonError::into_inner).clone();
        unused.retain(|key| !kept.contains(&storage.url(key)));
        if unused.is_empty() { Ok(()) } else { storage.delete(&unused).await }
    }

    /// Deletes the files of both folders whose names pass `test`.
    pub async fn delete_named(&self, test: impl Fn(&str) -> bool + Sync) -> Result<()> {
        let [data, metadata] =
            [&self.data, &self.metadata].map(|it| it.storage.delete_below(&it.key, |key| test(key.name())));
        let (data, metadata) = futures::join!(data, metadata);
        data.and(metadata)
    }

    /// Whether no table has ever kept its metadata here.
    pub async fn is_vacant(&self) -> Result<bool> {
        let objects = self.metadata.storage.list_level(&self.metadata.key).await?.objects;
        Ok(!objects.iter().any(|object| object.key.name().contains(".json")))
    }
}
