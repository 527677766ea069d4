//! `StorageOps` on an object store.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::{Listing, StorageKey, StoredObject, Upload};
use lakeql_core::{Condition, Error, Result, StorageOps};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::Semaphore;
use url::Url;

use crate::failure::Failures;
use crate::local::DurableFolder;
use crate::location::{Backend, Cloud, Location};
use crate::upload::{ObjectUpload, REQUESTS_IN_FLIGHT};
use crate::{StorageOptions, cloud, profile};

/// The objects below one base in S3, Azure, GCS, a local folder or memory. Clones share them.
#[derive(Clone)]
pub struct Storage {
    location: Arc<Location>,
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) failures: Failures,
    /// Shared by all uploads, so that their number does not multiply the memory in flight.
    pub(crate) requests: Arc<Semaphore>,
}

impl Storage {
    /// Opens `s3://bucket/path`, `abfss://container@account.dfs.core.windows.net/path`,
    /// `az://container/path`, `gs://bucket/path`, `file:///path`, `memory://` or a folder.
    ///
    /// It sends no request and creates nothing. Missing credentials are an error here.
    pub fn open(url_or_folder: &str, options: &StorageOptions) -> Result<Self> {
        let location = Location::parse(url_or_folder)?;
        let failed = |error: Error| error.context(format_args!("cannot open {}", location.spelled));
        let options = match location.backend {
            Backend::Cloud(Cloud::S3, _) => &profile::apply(options).map_err(failed)?,
            _ => options,
        };
        let store: Arc<dyn ObjectStore> = match &location.backend {
            Backend::Cloud(cloud, bucket) => cloud::connect(*cloud, bucket, options).map_err(failed)?,
            Backend::Folder(folder) => Arc::new(DurableFolder::new(folder)),
            Backend::Memory => Arc::new(InMemory::new()),
        };
        let requests = Arc::new(Semaphore::new(REQUESTS_IN_FLIGHT));
        Ok(Self { location: Arc::new(location), store, failures: Failures::new(options), requests })
    }

    /// The store from its root: the whole bucket or file system, not just the base. On a local
    /// folder, whatever is written through it is on disk when the call returns.
    pub fn object_store(&self) -> Arc<dyn ObjectStore> {
        Arc::clone(&self.store)
    }

    /// The base as a percent-encoded URL that ends in `/`.
    pub fn base_url(&self) -> &Url {
        &self.location.url
    }

    /// The path of the base in [`object_store`](Self::object_store).
    pub fn prefix(&self) -> &Path {
        &self.location.prefix
    }

    /// The path of a key in [`object_store`](Self::object_store).
    pub fn path(&self, key: &StorageKey) -> Result<Path> {
        // `Path::from` and `join` would percent-encode the key.
        Path::parse(format!("{}/{key}", self.prefix()))
            .map_err(|error| Error::storage(error.to_string()).with_source(error))
    }

    /// The base, if it is a local folder.
    pub fn local_folder(&self) -> Option<&std::path::Path> {
        match &self.location.backend {
            Backend::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    /// Words an error of [`object_store`](Self::object_store), without secrets. `action` completes "cannot …".
    pub fn failure(&self, action: impl fmt::Display, error: &object_store::Error) -> Error {
        self.failures.cannot(action, error)
    }

    /// A message without this storage's secrets or control characters.
    pub fn redact(&self, message: &str) -> String {
        self.failures.blank(message)
    }

    fn key(&self, path: &Path) -> Result<StorageKey> {
        let below = path.as_ref().strip_prefix(self.prefix().as_ref());
        let below =
            below.ok_or_else(|| Error::storage(format!("the store listed {path}, which is outside the base")))?;
        StorageKey::parse(below.trim_start_matches('/'))
    }

    /// A folder's own marker object, which some S3 tools make, is not in the folder.
    fn objects(&self, folder: &Path, listed: Vec<ObjectMeta>) -> Result<Vec<StoredObject>> {
        let inside = listed.into_iter().filter(|object| object.location != *folder);
        let mut objects = inside
            .map(|object| {
                Ok(StoredObject { key: self.key(&object.location)?, size: object.size, modified: object.last_modified })
            })
            .collect::<Result<Vec<_>>>()?;
        objects.sort_by(|left, right| left.key.cmp(&right.key));
        Ok(objects)
    }

    fn is_azure(&self) -> bool {
        matches!(self.location.backend, Backend::Cloud(Cloud::Azure, _))
    }

    /// ADLS keeps a folder after its last file, and every later write would list it. It refuses to delete one
    /// that is not empty, and an account without folders has none to delete.
    async fn delete_emptied_folders(&self, mut deleted: Vec<Path>) {
        while !deleted.is_empty() {
            let parents = BTreeSet::from_iter(deleted.iter().filter_map(Path::parent));
            let inside = parents.into_iter().filter(|folder| folder.parts_count() > self.prefix().parts_count());
            let results = self.store.delete_stream(stream::iter(Vec::from_iter(inside)).map(Ok).boxed());
            deleted = results.filter_map(|result| async { result.ok() }).collect().await;
        }
    }

    pub(crate) fn cannot(&self, verb: &str, key: &StorageKey, error: &object_store::Error) -> Error {
        self.failures.cannot(format_args!("{verb} {}", self.url(key)), error)
    }
}

#[async_trait]
impl StorageOps for Storage {
    fn url(&self, key: &StorageKey) -> String {
        let base = &self.location.spelled;
        if key.as_str().is_empty() { base.clone() } else { format!("{base}/{key}") }
    }

    async fn upload(&self, key: &StorageKey) -> Result<Box<dyn Upload>> {
        Ok(Box::new(ObjectUpload::new(self.clone(), key)?))
    }

    async fn read(&self, key: &StorageKey) -> Result<Bytes> {
        let path = self.path(key)?;
        async { self.store.get(&path).await?.bytes().await }.await.map_err(|error| {
            let is_missing = matches!(error, object_store::Error::NotFound { .. });
            self.cannot("read", key, &error).with_condition(is_missing.then_some(Condition::NotFound))
        })
    }

    async fn list(&self, folder: &StorageKey) -> Result<Vec<StoredObject>> {
        let path = self.path(folder)?;
        let listed = self.store.list(Some(&path)).try_collect().await;
        self.objects(&path, listed.map_err(|error| self.cannot("list", folder, &error))?)
    }

    async fn list_level(&self, folder: &StorageKey) -> Result<Listing> {
        let path = self.path(folder)?;
        let listed = self.store.list_with_delimiter(Some(&path)).await;
        let listed = listed.map_err(|error| self.cannot("list", folder, &error))?;
        let folders = listed.common_prefixes.iter().map(|path| self.key(path)).collect::<Result<_>>()?;
        Ok(Listing { folders, objects: self.objects(&path, listed.objects)? })
    }

    async fn copy(&self, from: &StorageKey, to: &StorageKey) -> Result<()> {
        let failed = |error| self.cannot("copy", from, &error);
        if !self.is_azure() {
            return self.store.copy(&self.path(from)?, &self.path(to)?).await.map_err(failed);
        }
        // Azure may answer a copy before it is done, and shows an empty blob until then.
        let mut pieces = self.store.get(&self.path(from)?).await.map_err(failed)?.into_stream();
        let mut upload = self.upload(to).await?;
        while let Some(piece) = pieces.try_next().await.map_err(failed)? {
            upload.write(piece).await?;
        }
        upload.finish().await
    }

    async fn delete(&self, keys: &[StorageKey]) -> Result<()> {
        let paths = keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>()?;
        let mut results = self.store.delete_stream(stream::iter(paths.clone()).map(Ok).boxed());
        while let Some(result) = results.next().await {
            match result {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(self.cannot("delete from", &StorageKey::default(), &error)),
            }
        }
        if self.is_azure() {
            self.delete_emptied_folders(paths).await;
        }
        Ok(())
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Storage").field(&self.location.spelled).finish()
    }
}
