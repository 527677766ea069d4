//! The record of loaded files, in a folder of the table that Delta's readers and vacuums pass over.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::{FilePages, StorageKey};
use lakeql_core::{Condition, Error, Result, StorageOps, TableId};

use crate::log::REQUESTS_AT_ONCE;
use crate::{DeltaLake, catalog};

const FOLDER: &str = "_lakeql_files";

#[async_trait]
impl FilePages for DeltaLake {
    async fn pages(&self, table: &TableId) -> Result<Vec<(String, String)>> {
        let mut objects = self.storage.list(&self.pages_folder(table)?).await?;
        // An upload that is under way has a hidden name.
        objects.retain(|object| !object.key.name().starts_with('.'));
        let read = stream::iter(objects).map(|object| async move {
            match self.storage.read(&object.key).await {
                Err(error) if error.condition() == Some(Condition::NotFound) => Ok::<_, Error>(Vec::new()),
                bytes => Ok(vec![(object.key.name().to_owned(), String::from_utf8_lossy(&bytes?).into_owned())]),
            }
        });
        read.buffered(REQUESTS_AT_ONCE).try_concat().await
    }

    async fn put_pages(&self, table: &TableId, pages: &[(String, String)], removed: &[String]) -> Result<bool> {
        let (storage, folder): (&dyn StorageOps, _) = (&self.storage, self.pages_folder(table)?);
        for (name, text) in pages {
            storage.put(&folder.join(name)?, text.clone().into()).await?;
        }
        storage.delete(&removed.iter().map(|name| folder.join(name)).collect::<Result<Vec<_>>>()?).await?;
        Ok(true)
    }
}

impl DeltaLake {
    fn pages_folder(&self, table: &TableId) -> Result<StorageKey> {
        catalog::table_folder(&self.storage, table)?.join(FOLDER)
    }
}
