//! One version of an object in a store, and the requests for its bytes.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use futures::TryStreamExt;
use lakeql_core::{Error, Result};
use lakeql_storage::Storage;
use lakeql_storage::object_store::{self, GetOptions, ObjectMeta, ObjectStore, path::Path as Key};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::stamp::CHANGED;
use crate::list::unreadable;

/// How many reads of one bucket are in flight at most.
pub(super) const REQUESTS: usize = 32;

pub(crate) struct Bucket {
    pub storage: Storage,
    pub store: Arc<dyn ObjectStore>,
    root: String,
    requests: Semaphore,
    /// The caller's, as the readers have threads of their own.
    runtime: Handle,
}

impl Bucket {
    pub fn new(storage: Storage, root: String) -> Self {
        let (store, requests) = (storage.object_store(), Semaphore::new(REQUESTS));
        Self { storage, store, root, requests, runtime: Handle::current() }
    }

    pub fn url(&self, key: &Key) -> String {
        format!("{}/{key}", self.root)
    }
}

pub(crate) struct Object {
    bucket: Arc<Bucket>,
    listed: ObjectMeta,
    /// Why a read failed, which decoders would turn into text or take for corruption.
    pub(super) failure: OnceLock<Error>,
}

impl Object {
    pub fn new(bucket: Arc<Bucket>, listed: ObjectMeta) -> Self {
        Self { bucket, listed, failure: OnceLock::new() }
    }

    pub fn size(&self) -> u64 {
        self.listed.size
    }

    /// What tells this version from others.
    pub fn version(&self) -> String {
        version(&self.listed)
    }

    /// Starts a request, which hands each piece of the range to `add`. Dropping the future ends it.
    pub(super) fn fetch<T: Send + 'static>(
        self: &Arc<Self>,
        range: Range<u64>,
        mut sink: T,
        add: fn(&mut T, &[u8]) -> Result<()>,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let object = self.clone();
        let request = async move { object.read(range, |piece| add(&mut sink, piece)).await.map(|()| sink) };
        let task = AbortOnDropHandle::new(self.bucket.runtime.spawn(request));
        async { task.await.map_err(|_| Error::cancelled("reading was stopped"))? }
    }

    async fn read(&self, range: Range<u64>, mut add: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let url = self.bucket.url(&self.listed.location);
        let changed = || unreadable(url.as_ref(), CHANGED);
        let failed = |error| match error {
            object_store::Error::Precondition { .. } => changed(),
            object_store::Error::NotFound { .. } => unreadable(url.as_ref(), "it was deleted after it was listed"),
            error => self.bucket.storage.failure(format_args!("read {url}"), &error),
        };
        let _turn = self.bucket.requests.acquire().await;
        let mut left = range.end - range.start;
        // No store serves a range of an empty object.
        let options = GetOptions::new().with_range((left < self.size()).then_some(range));
        let options = options.with_if_match(self.listed.e_tag.clone());
        let reply = self.bucket.store.get_opts(&self.listed.location, options).await.map_err(failed)?;
        // Not every store heeds the condition.
        if reply.meta.size != self.size() || version(&reply.meta) != self.version() {
            return Err(changed());
        }
        let mut pieces = reply.into_stream();
        while let Some(piece) = pieces.try_next().await.map_err(failed)? {
            left = left.checked_sub(piece.len() as u64).ok_or_else(changed)?;
            add(&piece)?;
        }
        if left == 0 { Ok(()) } else { Err(changed()) }
    }
}

/// Azure quotes an ETag in a reply, and not in a listing.
fn version(object: &ObjectMeta) -> String {
    object.e_tag.as_ref().map_or_else(|| object.last_modified.timestamp().to_string(), |tag| tag.replace('"', ""))
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listed.fmt(f)
    }
}
