//! Object storage, as a strategy sees it.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};

use crate::{Error, Result};

/// A path below a storage's base: segments joined by `/`, stored exactly as spelled.
/// The default key is the base itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct StorageKey(String);

impl StorageKey {
    /// Refuses control characters, and segments that are empty, `.` or `..`.
    pub fn parse(path: &str) -> Result<Self> {
        let bad =
            |segment: &str| matches!(segment, "" | "." | "..") || segment.contains(|c: char| c.is_ascii_control());
        if !path.is_empty() && path.split('/').any(bad) {
            return Err(Error::storage(format!("{path:?} is not a usable storage path")));
        }
        Ok(Self(path.into()))
    }

    /// This key with `path` below it.
    pub fn join(&self, path: &str) -> Result<Self> {
        if self.0.is_empty() { Self::parse(path) } else { Self::parse(&format!("{}/{path}", self.0)) }
    }

    /// The whole path.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that holds this key.
    pub fn parent(&self) -> Self {
        Self(self.0.rsplit_once('/').map_or("", |(folder, _)| folder).into())
    }

    /// The path from `folder` down to this key, if this key is inside it.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        if folder.0.is_empty() { Some(&self.0) } else { self.0.strip_prefix(&folder.0)?.strip_prefix('/') }
    }
}

impl fmt::Display for StorageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One object in storage.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredObject {
    /// Where it is.
    pub key: StorageKey,
    /// Its size in bytes.
    pub size: u64,
    /// When it was written.
    pub modified: DateTime<Utc>,
}

/// What lies directly in a folder.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// Its folders.
    pub folders: Vec<StorageKey>,
    /// Its objects.
    pub objects: Vec<StoredObject>,
}

/// Uploads, reads, lists and deletes objects below one base. It knows nothing of tables.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait StorageOps: Send + Sync {
    /// The URL of a key, as an engine's DDL takes it: the base URL, `/` and the key, unescaped.
    fn url(&self, key: &StorageKey) -> String;

    /// Starts an upload. Readers of the folder see nothing until it is finished.
    async fn upload(&self, key: &StorageKey) -> Result<Box<dyn Upload>>;

    /// The whole of an object. A missing one is [`Condition::NotFound`](crate::Condition::NotFound).
    async fn read(&self, key: &StorageKey) -> Result<Bytes>;

    /// Every object below a folder, at any depth; none if it is missing.
    async fn list(&self, folder: &StorageKey) -> Result<Vec<StoredObject>>;

    /// What lies directly in a folder; nothing if it is missing.
    async fn list_level(&self, folder: &StorageKey) -> Result<Listing>;

    /// Copies an object, replacing any at `to`. Readers see it whole or not at all.
    /// After any error but [`ErrorKind::Auth`](crate::ErrorKind::Auth) it may appear all the same.
    async fn copy(&self, from: &StorageKey, to: &StorageKey) -> Result<()>;

    /// Deletes objects. One that is missing is no error.
    async fn delete(&self, keys: &[StorageKey]) -> Result<()>;
}

impl dyn StorageOps {
    /// Writes a small object, or renews its time.
    pub async fn put(&self, key: &StorageKey, bytes: Bytes) -> Result<()> {
        let mut upload = self.upload(key).await?;
        if !bytes.is_empty() {
            upload.write(bytes).await?;
        }
        upload.finish().await
    }

    /// Deletes the objects below a folder that pass `test`.
    pub async fn delete_below(&self, folder: &StorageKey, test: impl Fn(&StorageKey) -> bool) -> Result<()> {
        let keys: Vec<_> = self.list(folder).await?.into_iter().map(|object| object.key).filter(test).collect();
        if keys.is_empty() { Ok(()) } else { self.delete(&keys).await }
    }
}

/// An object being written. Dropped unfinished, it is aborted in the background.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Upload: Send {
    /// Adds bytes, waiting if too many are in flight.
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// Makes the object visible, whole and durable, replacing any of its name.
    /// After any error but [`ErrorKind::Auth`](crate::ErrorKind::Auth) it may appear all the same.
    async fn finish(self: Box<Self>) -> Result<()>;

    /// Discards what was written.
    async fn abort(self: Box<Self>) -> Result<()>;
}
