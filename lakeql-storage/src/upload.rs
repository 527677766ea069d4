//! One object on its way to the store.

use async_trait::async_trait;
use bytes::Bytes;
use lakeql_core::adapter::{StorageKey, Upload};
use lakeql_core::{Error, Result, StorageOps};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;

use crate::Storage;

/// Every part but the last has exactly this size, as R2 demands. It is the least that S3 allows,
/// because each open file holds up to one part in memory.
const PART_BYTES: usize = 5 << 20;
/// S3's limit.
const MAX_PARTS: usize = 10_000;
/// Parts in flight, over all uploads to one storage.
pub(crate) const REQUESTS_IN_FLIGHT: usize = 5;

type Parts = JoinSet<object_store::Result<()>>;

/// Sends one PUT if the object ends within its first part, and a multipart upload otherwise.
pub(crate) struct ObjectUpload {
    storage: Storage,
    key: StorageKey,
    path: Path,
    pending: Vec<Bytes>,
    pending_bytes: usize,
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: Parts,
    parts_sent: usize,
    /// Set while a write is under way, so that one that failed or was dropped cannot leave a hole.
    broken: bool,
}

impl ObjectUpload {
    pub fn new(storage: Storage, key: &StorageKey) -> Result<Self> {
        Ok(Self {
            path: storage.path(key)?,
            storage,
            key: key.clone(),
            pending: Vec::new(),
            pending_bytes: 0,
            multipart: None,
            in_flight: JoinSet::new(),
            parts_sent: 0,
            broken: false,
        })
    }

    fn failed(&self, error: &object_store::Error) -> Error {
        self.storage.cannot("upload", &self.key, error)
    }

    fn refuse(&self, why: &str) -> Error {
        Error::storage(format!("cannot upload {}: {why}", self.storage.url(&self.key)))
    }

    fn check_whole(&self) -> Result<()> {
        if self.broken { Err(self.refuse("an earlier write to it did not complete")) } else { Ok(()) }
    }

    fn take_pending(&mut self) -> PutPayload {
        self.pending_bytes = 0;
        self.pending.drain(..).collect()
    }

    async fn send_part(&mut self) -> object_store::Result<()> {
        let permit: Option<OwnedSemaphorePermit> = self.storage.requests.clone().acquire_owned().await.ok();
        while let Some(sent) = self.in_flight.try_join_next() {
            sent??;
        }
        let payload = self.take_pending();
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            unstarted => unstarted.insert(self.storage.store.put_multipart(&self.path).await?),
        };
        let part = multipart.put_part(payload);
        self.in_flight.spawn(async move {
            let _permit = permit;
            part.await
        });
        self.parts_sent += 1;
        Ok(())
    }

    async fn complete(&mut self) -> object_store::Result<()> {
        if self.multipart.is_none() {
            let payload = self.take_pending();
            return self.storage.store.put(&self.path, payload).await.map(drop);
        }
        if self.pending_bytes > 0 {
            self.send_part().await?;
        }
        while let Some(sent) = self.in_flight.join_next().await {
            sent??;
        }
        if let Some(multipart) = &mut self.multipart {
            multipart.complete().await?;
        }
        self.multipart = None;
        Ok(())
    }

    fn discard(&mut self) -> Option<impl Future<Output = object_store::Result<()>> + use<>> {
        let mut multipart = self.multipart.take()?;
        let mut in_flight = std::mem::take(&mut self.in_flight);
        Some(async move {
            in_flight.shutdown().await;
            multipart.abort().await
        })
    }
}

#[async_trait]
impl Upload for ObjectUpload {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        self.check_whole()?;
        self.broken = true;
        while !bytes.is_empty() {
            if self.parts_sent == MAX_PARTS {
                let limit = (MAX_PARTS * (PART_BYTES >> 20)) >> 10;
                return Err(self.refuse(&format!("one object holds at most {limit} GiB; split the load")));
            }
            let piece = bytes.split_to(bytes.len().min(PART_BYTES - self.pending_bytes));
            self.pending_bytes += piece.len();
            self.pending.push(piece);
            if self.pending_bytes == PART_BYTES {
                self.send_part().await.map_err(|error| self.failed(&error))?;
            }
        }
        self.broken = false;
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        let finished = match self.check_whole() {
            Ok(()) => self.complete().await.map_err(|error| self.failed(&error)),
            broken => broken,
        };
        if finished.is_err()
            && let Err(error) = self.abort().await
        {
            tracing::warn!(%error, "an unfinished upload is left in the store");
        }
        finished
    }

    async fn abort(mut self: Box<Self>) -> Result<()> {
        let Some(discard) = self.discard() else { return Ok(()) };
        discard.await.map_err(|error| self.storage.cannot("abort the upload of", &self.key, &error))
    }
}

impl Drop for ObjectUpload {
    fn drop(&mut self) {
        if let (Some(discard), Ok(runtime)) = (self.discard(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(discard);
        }
    }
}
