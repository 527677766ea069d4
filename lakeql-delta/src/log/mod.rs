//! A table's Delta log: its entries, and the table that they add up to.

mod dropping;
mod files;
mod history;
mod metadata;
mod restore;
mod schema;
mod statistics;
mod table;
mod transaction;
mod versions;

use std::sync::Arc;

use bytes::Bytes;
use deltalake::DeltaTableError;
use deltalake::kernel::Snapshot;
use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use futures::TryStreamExt;
use lakeql_core::adapter::StorageKey;
use lakeql_core::{Error, Result, StorageOps, TableId};
use lakeql_storage::Storage;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use url::Url;

pub(crate) use self::dropping::CREATION;
pub(crate) use self::files::{FileReader, LiveFile, NewFile};
pub(crate) use self::metadata::Metadata;
pub(crate) use self::table::Table;
pub(crate) use self::transaction::{Backoff, Removal, Transaction};
use crate::{catalog, failure};

pub(crate) const FOLDER: &str = "_delta_log";
pub(crate) const REQUESTS_AT_ONCE: usize = 16;
const RELISTINGS: usize = 5;

/// The log of one table, which may not exist.
#[derive(Clone)]
pub(crate) struct Log {
    pub id: TableId,
    pub storage: Storage,
    pub folder: StorageKey,
    /// Rooted at the table's folder.
    pub store: Arc<dyn ObjectStore>,
    /// What delta-rs and DataFusion call that folder. A made-up URL keeps the characters of the real
    /// path away from their escaping, and their own credential look-ups out of use.
    pub root: Url,
    pub reader: LogStoreRef,
}

impl Log {
    pub fn open(storage: &Storage, id: &TableId) -> Result<Self> {
        let folder = catalog::table_folder(storage, id)?;
        let store: Arc<dyn ObjectStore> = Arc::new(PrefixStore::new(storage.object_store(), storage.path(&folder)?));
        // delta-rs sorts a listing only for hosts that end like an S3 directory bucket, and a folder's needs it too.
        let host = format!("t{}--x-s3", uuid::Uuid::new_v4().simple());
        let root = Url::parse(&format!("lakeql://{host}/")).expect("a plain host name makes a URL");
        let reader = reader_of(store.clone(), &root);
        Ok(Self { id: id.clone(), storage: storage.clone(), folder, store, root, reader })
    }

    /// The table as it is now.
    pub async fn latest(&self) -> Result<Option<Table>> {
        let mut loaded = self.load(None).await;
        // A log that is listed while others commit can show an entry without the one before it, one
        // that is gone a moment later, or a drop that a new table has since followed.
        for relisting in 0..RELISTINGS {
            match &loaded {
                // A dropped table's log has lost its first entries.
                Err(_) if !self.exists().await? => return Ok(None),
                Err(error) if error.message().contains("found gap") || (relisting == 0 && !error.is_retryable()) => {}
                Ok(Some(table)) if table.entry.is_none() => {}
                _ => break,
            }
            loaded = self.load(None).await;
        }
        match loaded {
            Ok(Some(table)) if self.ends_table(table.entry.as_ref()).await? => Ok(None),
            loaded => loaded,
        }
    }

    pub async fn existing(&self) -> Result<Table> {
        self.latest().await?.ok_or_else(|| Error::missing_table(&self.id))
    }

    /// Whether there is a table, even one that cannot be read.
    pub async fn exists(&self) -> Result<bool> {
        match self.entries().await?.last() {
            Some((_, newest)) => Ok(!self.ends_table(Some(newest)).await?),
            None => Ok(false),
        }
    }

    async fn load(&self, version: Option<u64>) -> Result<Option<Table>> {
        match Snapshot::try_new(self.reader.as_ref(), version).await {
            Ok(snapshot) => {
                let entry = self.head(snapshot.version()).await?;
                Table::new(self.clone(), snapshot, entry).map(Some)
            }
            Err(DeltaTableError::NotATable(_)) => Ok(None),
            Err(error) => Err(self.unreadable(error)),
        }
    }

    /// Every object below the table's folder, or below a folder in it.
    pub async fn list(&self, folder: Option<&str>) -> Result<Vec<ObjectMeta>> {
        let listed = self.store.list(folder.map(Path::from).as_ref()).try_collect().await;
        listed.map_err(|error| self.cannot("list", &error))
    }

    /// The log's entries with their versions, oldest first.
    pub async fn entries(&self) -> Result<Vec<(u64, ObjectMeta)>> {
        let entry = |object: ObjectMeta| {
            let version = version_of(&object.location)?;
            (object.location == entry_path(version)).then_some((version, object))
        };
        let mut entries: Vec<_> = self.list(Some(FOLDER)).await?.into_iter().filter_map(entry).collect();
        entries.sort_by_key(|(version, _)| *version);
        Ok(entries)
    }

    async fn head(&self, version: u64) -> Result<Option<ObjectMeta>> {
        let location = entry_path(version);
        // The store answers with the path from its own root.
        Ok(self.found(self.store.head(&location).await)?.map(|object| ObjectMeta { location, ..object }))
    }

    async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        self.found(async { self.store.get(path).await?.bytes().await }.await)
    }

    /// Deletes objects by their paths below the table's folder.
    pub async fn delete(&self, objects: &[ObjectMeta]) -> Result<()> {
        let keys = objects.iter().map(|object| self.folder.join(object.location.as_ref()));
        self.storage.delete(&keys.collect::<Result<Vec<_>>>()?).await
    }

    fn found<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.cannot("read the log in", &error)),
        }
    }

    fn cannot(&self, verb: &str, error: &object_store::Error) -> Error {
        self.storage.failure(format_args!("{verb} {}", self.storage.url(&self.folder)), error)
    }

    pub fn unreadable(&self, error: DeltaTableError) -> Error {
        failure::of_log(&self.storage, &self.id, error)
    }

    fn malformed(&self, error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        let error = error.into();
        Error::storage(format!("the log of {} is malformed: {error}", self.id)).with_source(error)
    }
}

fn entry_path(version: u64) -> Path {
    Path::from(format!("{FOLDER}/{version:020}.json"))
}

/// The version that an entry, a checkpoint or another object of the log is named after.
pub(crate) fn version_of(path: &Path) -> Option<u64> {
    path.as_ref().strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('.')?.0.parse().ok()
}

fn reader_of(store: Arc<dyn ObjectStore>, root: &Url) -> LogStoreRef {
    default_logstore(store.clone(), store, root, &StorageConfig::default())
}
