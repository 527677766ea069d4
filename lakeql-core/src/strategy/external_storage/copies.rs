//! An append by copying staged files into the table. A copy can be repeated, and cannot be stopped,
//! so one that is in doubt is finished and never undone.

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Store;
use super::store::storage_doubt;
use crate::adapter::StorageKey;
use crate::driver::unchanged;
use crate::recovery::{Inquiry, Verdict};
use crate::{Outcome, Result, TableId};

const COPIES_AT_A_TIME: usize = 16;

/// `count` files go from one folder to the same paths in another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Copies {
    pub from: StorageKey,
    pub to: StorageKey,
    pub count: usize,
    /// The table whose new partitions must then be registered.
    pub register: Option<TableId>,
}

impl Copies {
    /// The outcome of an error is unknown if a copy may still land. Otherwise it is safe to undo them.
    pub async fn run(&self, store: &Store, keys: Vec<StorageKey>) -> Result<()> {
        let copy = |key: StorageKey| async move {
            let to = self.to.join(key.below(&self.from).unwrap_or(key.name()))?;
            store.storage.copy(&key, &to).await.map_err(storage_doubt)
        };
        let results: Vec<_> = stream::iter(keys).map(copy).buffer_unordered(COPIES_AT_A_TIME).collect().await;
        let errors = results.into_iter().filter_map(Result::err);
        if let Some(error) = errors.max_by_key(|error| error.outcome() == Outcome::Unknown) {
            return Err(error);
        }
        match &self.register {
            Some(table) => store.tables.register_partitions(table).await.map_err(unchanged),
            None => Ok(()),
        }
    }

    pub async fn settle(&self, store: &Store, inquiry: &Inquiry<'_>) -> Result<Verdict> {
        let (target, run, storage) = (&inquiry.recovery.target, inquiry.run, &store.storage);
        if inquiry.was_refused {
            // Without the staged files, this and any later inquiry undo the copies, where they would finish them.
            storage.delete_below(&self.from, |key| run.wrote(key.name())).await?;
        }
        let files_in = async |folder| {
            let keys = storage.list(folder).await?.into_iter().map(|object| object.key);
            Ok::<Vec<_>, crate::Error>(keys.filter(|key| run.wrote(key.name())).collect())
        };
        let staged = files_in(&self.from).await?;
        let is_whole = staged.len() == self.count;
        if is_whole && store.is_read(target, &self.to).await? {
            return Ok(self.run(store, staged).await.map_or_else(Verdict::InDoubt, |()| Verdict::Landed));
        }
        // The files were withdrawn, or the table was dropped or renamed.
        let copies = files_in(&self.to).await?;
        if is_whole && copies.len() == self.count {
            return Ok(Verdict::Landed);
        }
        inquiry.confirm().await?;
        if !copies.is_empty() {
            storage.delete(&copies).await?;
        }
        Ok(Verdict::Fenced)
    }
}
