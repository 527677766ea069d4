//! Dropping a table, and starting the next one of its name.
//!
//! No store removes a folder in one step. So a drop is a commit like any other, after which the table counts as
//! missing. That entry stays, and the next table carries on from its version. A late request may find its name free
//! again, but only below newer entries, where no reader looks. So only the newest entry allows anything to be deleted.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::scratch;
use lakeql_core::{Outcome, Result};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};
use serde_json::json;

use super::history::Entry;
use super::{
    Backoff, FOLDER, Log, Metadata, REQUESTS_AT_ONCE, Removal, Transaction, entry_path, reader_of, version_of,
};
use crate::maintain::{LONGEST_WRITE, is_data};

pub(super) const OPERATION: &str = "DROP TABLE";
pub(crate) const CREATION: &str = "CREATE TABLE";

/// A drop's entry has no files in it, so a larger one need not be read.
const LARGEST_ENTRY: u64 = 400;

/// Says where readers start. It is only ever overwritten, as its name has no version in it.
const LAST_CHECKPOINT: &str = "_last_checkpoint";

impl Log {
    pub async fn drop_table(&self) -> Result<()> {
        let mut backoff = Backoff::default();
        while let Some((mut version, newest)) = self.entries().await?.pop() {
            if !self.ends_table(Some(&newest)).await? {
                version += 1;
                let entry = Transaction::new(OPERATION, Vec::new(), Removal::Everything).entry(None, &[]);
                if !self.put(version, entry).await? {
                    backoff.wait(self.conflict("kept committing to")).await?;
                    continue;
                }
            }
            let objects = self.list(None).await.map_err(|error| self.in_doubt(error, version))?;
            if is_followed(version, &objects) {
                return self.confirm_drop(version).await;
            }
            return self.clear(version, objects).await.map_err(|error| {
                error.with_outcome(Outcome::Committed).context(format_args!("{} is dropped, but", self.id))
            });
        }
        Ok(())
    }

    /// Fails unless the drop at `version`, which newer entries follow, ended a table.
    async fn confirm_drop(&self, version: u64) -> Result<()> {
        let evidence = async {
            let history = self.read_entries().await?;
            let starts_next = history.first().is_some_and(|(at, it)| *at == version + 1 && it.operation == CREATION);
            Ok((starts_next, self.is_dropped_after(version).await?, self.head(version).await?))
        };
        match evidence.await.map_err(|error| self.in_doubt(error, version))? {
            (true, _, _) | (_, true, None) => Ok(()),
            // The later drop would have deleted this entry, had it been there in time.
            (_, true, Some(_)) => Err(self.conflict("dropped").with_retryable(false)),
            (_, false, _) => Err(self.in_doubt(self.conflict("expired the log of"), version)),
        }
    }

    /// Fails unless the entry at `version` started the table that readers see.
    pub(super) async fn confirm_creation(&self, version: u64, metadata: &Metadata) -> Result<()> {
        let in_doubt = |error| self.in_doubt(error, version);
        if self.entries().await.map_err(in_doubt)?.last().is_some_and(|(newest, _)| *newest == version)
            || self.latest().await.map_err(in_doubt)?.is_some_and(|table| table.metadata.is_same_table(metadata))
        {
            return Ok(());
        }
        Err(match self.is_dropped_after(version).await.map_err(in_doubt)? {
            // The drop may delete the files that the entry names, so they must not be committed again.
            true => self.conflict("dropped").with_retryable(false),
            false => in_doubt(self.conflict("expired the log of")),
        })
    }

    async fn is_dropped_after(&self, version: u64) -> Result<bool> {
        for (at, entry) in self.entries().await? {
            if at > version && self.ends_table(Some(&entry)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The version of the drop that a new table would follow, if any. Fails if there is a table.
    pub async fn last_drop(&self) -> Result<Option<u64>> {
        match self.entries().await?.pop() {
            None => Ok(None),
            Some((version, newest)) if self.ends_table(Some(&newest)).await? => Ok(Some(version)),
            Some(_) => Err(self.already_exists()),
        }
    }

    /// Makes way for a new table, and returns its first version.
    pub(super) async fn vacate(&self, metadata: &Metadata) -> Result<u64> {
        let Some(version) = self.last_drop().await? else { return Ok(0) };
        let objects = self.list(None).await?;
        if is_followed(version, &objects) {
            return Err(self.already_exists());
        }
        self.clear(version, objects).await?;
        // A log that does not begin at version 0 begins at a checkpoint. Any that another writer put there will do.
        let checkpoint = self.empty_checkpoint(metadata).await?;
        let put = async {
            match self.store.put_opts(&checkpoint_path(version), checkpoint.into(), PutMode::Create.into()).await {
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => {}
                Err(error) => return Err(error),
            }
            let pointer = json!({ "version": version, "size": 2 }).to_string();
            self.store.put(&Path::from(FOLDER).join(LAST_CHECKPOINT), pointer.into()).await
        };
        put.await.map_err(|error| self.cannot("start a log in", &error))?;
        Ok(version + 1)
    }

    /// The checkpoint of a table with no files, which delta-rs writes for a log in memory.
    async fn empty_checkpoint(&self, metadata: &Metadata) -> Result<Bytes> {
        let store = Arc::new(InMemory::new());
        let log = Self { reader: reader_of(store.clone(), &self.root), store, ..self.clone() };
        let metadata = Some(metadata.clone());
        let create = Transaction { metadata, ..Transaction::new(CREATION, Vec::new(), Removal::Nothing) };
        log.put(0, create.entry(None, &[])).await?;
        log.checkpoint(0).await?;
        log.get(&checkpoint_path(0)).await?.ok_or_else(|| self.malformed("its first checkpoint was not written"))
    }

    pub(super) async fn ends_table(&self, entry: Option<&ObjectMeta>) -> Result<bool> {
        let Some(entry) = entry.filter(|entry| entry.size <= LARGEST_ENTRY) else { return Ok(false) };
        // An entry that has gone since it was listed went with its table.
        let Some(bytes) = self.get(&entry.location).await? else { return Ok(true) };
        Ok(Entry::parse(&bytes, entry).is_ok_and(|entry| entry.operation == OPERATION))
    }

    /// Deletes what is left of the table that was dropped at `version`, the newest entry among `objects`.
    async fn clear(&self, version: u64, objects: Vec<ObjectMeta>) -> Result<()> {
        let Some(dropped) = objects.iter().find(|it| it.location == entry_path(version)).map(|it| it.last_modified)
        else {
            return Ok(());
        };
        let (log, mut data): (Vec<_>, Vec<_>) = objects.into_iter().partition(|it| version_of(&it.location).is_some());
        let log: Vec<_> = log.into_iter().filter(|it| version_of(&it.location) < Some(version)).collect();
        // A recent file that the old log does not name may be on its way into the next table.
        let recent = dropped - LONGEST_WRITE;
        let named = self.named_files(log.iter().filter(|entry| entry.last_modified > recent)).await?;
        data.retain(|ObjectMeta { location, last_modified, .. }| {
            let cutoff =
                if is_data(location) || location.as_ref().starts_with(scratch::PREFIX) { recent } else { dropped };
            named.contains(location) || (*last_modified <= cutoff && location.filename() != Some(LAST_CHECKPOINT))
        });
        self.delete(&data).await?;
        self.delete(&log).await
    }

    /// The files that these objects of the log add, as far as they can be read: a damaged table can be dropped too.
    async fn named_files(&self, log: impl Iterator<Item = &ObjectMeta>) -> Result<HashSet<Path>> {
        let read = |object: ObjectMeta| async move {
            let entry = self.get(&object.location).await?.and_then(|bytes| Entry::parse(&bytes, &object).ok());
            Ok(entry.map(|entry| entry.added).unwrap_or_default())
        };
        let entries: Vec<_> = log.filter(|object| object.location.extension() == Some("json")).cloned().collect();
        let added: Result<Vec<_>> = stream::iter(entries).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await;
        Ok(added?.iter().flatten().flat_map(|path| self.locate(path)).collect())
    }
}

/// Whether the log has gone on past `version`. Whoever started the next table has cleared the folder.
fn is_followed(version: u64, objects: &[ObjectMeta]) -> bool {
    objects.iter().any(|it| version_of(&it.location).is_some_and(|at| at > version && it.location == entry_path(at)))
}

fn checkpoint_path(version: u64) -> Path {
    Path::from(format!("{FOLDER}/{version:020}.checkpoint.parquet"))
}
