//! Object storage in memory, and a file format whose bytes only point to batches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakeql_core::adapter::{FileFormat, Listing, Serialized, StorageKey, StoredObject, Upload};
use lakeql_core::arrow::array::RecordBatch;
use lakeql_core::arrow::datatypes::SchemaRef;
use lakeql_core::{Condition, Error, Result, Serializer, StorageOps};

#[derive(Clone, Default)]
pub struct Files {
    objects: Arc<Mutex<BTreeMap<StorageKey, Object>>>,
    batches: Arc<Mutex<Vec<RecordBatch>>>,
}

type Object = (Vec<u8>, DateTime<Utc>);

impl Files {
    /// The batches of each object below a folder, with the path from the folder to it.
    pub fn contents(&self, folder: &StorageKey) -> Vec<(String, RecordBatch)> {
        let (objects, batches) = (self.objects.lock().unwrap(), self.batches.lock().unwrap());
        let mut contents = Vec::new();
        for (path, (bytes, _)) in objects.iter().filter_map(|(key, object)| Some((key.below(folder)?, object))) {
            let positions = bytes.as_chunks().0.iter().copied().map(usize::from_le_bytes);
            contents.extend(positions.map(|position| (path.to_owned(), batches[position].clone())));
        }
        contents
    }

    fn put(&self, key: StorageKey, bytes: Vec<u8>) {
        self.objects.lock().unwrap().insert(key, (bytes, Utc::now()));
    }
}

impl Serializer for Files {
    fn format(&self) -> FileFormat {
        FileFormat { name: "POINTERS", extension: "pointers" }
    }

    fn serialize(
        &self,
        _: SchemaRef,
        rows: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<Serialized>> {
        let batches = self.batches.clone();
        let keep = move |batch| {
            let mut batches = batches.lock().unwrap();
            batches.push(batch);
            Bytes::copy_from_slice(&(batches.len() - 1).to_le_bytes())
        };
        rows.map_ok(keep).map_ok(Serialized::from).boxed()
    }
}

#[async_trait]
impl StorageOps for Files {
    fn url(&self, key: &StorageKey) -> String {
        format!("memory://lake/{key}")
    }

    async fn upload(&self, key: &StorageKey) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Unfinished { files: self.clone(), key: key.clone(), bytes: Vec::new() }))
    }

    async fn read(&self, key: &StorageKey) -> Result<Bytes> {
        let missing = || Error::storage(format!("{key} is missing")).with_condition(Condition::NotFound);
        Ok(self.objects.lock().unwrap().get(key).ok_or_else(missing)?.0.clone().into())
    }

    async fn list(&self, folder: &StorageKey) -> Result<Vec<StoredObject>> {
        tokio::task::yield_now().await;
        let objects = self.objects.lock().unwrap();
        let below = objects.iter().filter(|(key, _)| key.below(folder).is_some());
        let describe = |(key, (bytes, modified)): (&StorageKey, &Object)| StoredObject {
            key: key.clone(),
            size: bytes.len() as u64,
            modified: *modified,
        };
        Ok(below.map(describe).collect())
    }

    async fn list_level(&self, folder: &StorageKey) -> Result<Listing> {
        let (mut folders, mut objects) = (BTreeSet::new(), Vec::new());
        for object in self.list(folder).await? {
            match object.key.below(folder).and_then(|path| path.split_once('/')) {
                Some((name, _)) => drop(folders.insert(folder.join(name)?)),
                None => objects.push(object),
            }
        }
        Ok(Listing { folders: folders.into_iter().collect(), objects })
    }

    async fn copy(&self, from: &StorageKey, to: &StorageKey) -> Result<()> {
        self.put(to.clone(), self.read(from).await?.into());
        Ok(())
    }

    async fn delete(&self, keys: &[StorageKey]) -> Result<()> {
        let mut objects = self.objects.lock().unwrap();
        keys.iter().for_each(|key| drop(objects.remove(key)));
        Ok(())
    }
}

struct Unfinished {
    files: Files,
    key: StorageKey,
    bytes: Vec<u8>,
}

#[async_trait]
impl Upload for Unfinished {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.bytes.extend(bytes);
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        self.files.put(self.key, self.bytes);
        Ok(())
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
