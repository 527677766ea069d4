//! A table, and the access to its storage, as a reply gives them.

use iceberg::spec::TableMetadata;
use lakeql_core::{Error, Result, TableId};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Call, Client};
use super::routes::{Properties, Routes, below};
use super::transport::Reply;
use crate::{LoadedTable, StorageAccess};

/// The reply to a load, a create, a commit or a request for credentials.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableReply<'a> {
    pub metadata_location: Option<String>,
    #[serde(borrow)]
    pub metadata: Option<&'a RawValue>,
    #[serde(default)]
    config: Properties,
    storage_credentials: Option<Vec<Scoped>>,
}

#[derive(Deserialize)]
struct Scoped {
    prefix: String,
    config: Properties,
}

impl TableReply<'_> {
    /// From weakest to strongest, where prefixes are equal.
    fn into_access(self, routes: &Routes) -> Vec<StorageAccess> {
        let general = [routes.properties.clone(), self.config.into_texts()].map(|config| (String::new(), config));
        let scoped = self.storage_credentials.into_iter().flatten().map(|one| (one.prefix, one.config.into_texts()));
        general.into_iter().chain(scoped).map(|(prefix, config)| StorageAccess { prefix, config }).collect()
    }
}

impl Client {
    pub async fn table_in(&self, reply: &Reply, id: &TableId) -> Result<LoadedTable> {
        let mut parsed: TableReply = reply.json()?;
        let metadata = parsed.metadata.map_or("null", RawValue::get);
        let metadata: TableMetadata = serde_json::from_str(metadata).map_err(|cause| {
            Error::unsupported(format!(
                "its metadata cannot be read: {}",
                self.transport.secrets.blank(&cause.to_string())
            ))
        })?;
        let mut table = LoadedTable::new(id.clone(), metadata);
        table.metadata_location = parsed.metadata_location.take();
        if self.config.vended_credentials {
            table.access = parsed.into_access(self.routes().await?);
        }
        Ok(table)
    }

    /// New credentials for a table's storage. Not every catalog has a route for them alone.
    pub async fn access(&self, table: &TableId) -> Result<Vec<StorageAccess>> {
        let routes = self.routes().await?;
        let mut url = routes.table(table)?;
        if routes.serves("{table}/credentials") == Some(true) {
            url = below(&url, "credentials");
        }
        let reply = self.send(Call::get(url).with_access()).await?;
        Ok(reply.json::<TableReply>()?.into_access(routes))
    }
}
