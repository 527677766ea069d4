//! The read half of `DataSource`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::adapter::Filter;
use lakeql_core::{
    AsOf, Condition, DataSource, Error, Ident, Records, Result, SchemaId, TableEntry, TableId, TableInfo, TableName,
};
use secrecy::SecretString;

use crate::auth::{Channels, Tokens};
use crate::catalog::Catalog;
use crate::connection::Pool;
use crate::{FabricAuth, FabricConfig, query, read_only, sql};

/// A Fabric warehouse or SQL analytics endpoint, which lakeql only reads. Clones share connections.
#[derive(Clone)]
pub struct Fabric {
    pool: Arc<Pool>,
}

impl Fabric {
    /// Checks the settings. The first query gets the token and connects.
    pub fn new(mut config: FabricConfig) -> Result<Self> {
        config.check()?;
        let auth = config.auth.take().map_or_else(FabricAuth::from_env, Ok)?;
        Ok(Self { pool: Pool::new(Arc::new(config), Tokens::new(auth, Channels::default())?) })
    }

    /// The same warehouse, read on a caller's behalf with their access token for
    /// `https://database.windows.net`. The result shares no connection with any other source, and never
    /// falls back to the configured identity. Making it does no I/O.
    #[must_use]
    pub fn with_token(&self, token: impl Into<SecretString>) -> Self {
        Self { pool: Pool::new(self.pool.config.clone(), Tokens::Given(token.into())) }
    }

    fn catalog(&self) -> Catalog<'_> {
        Catalog(&self.pool)
    }

    fn warehouse(&self) -> Ident {
        Ident::from(&self.pool.config.warehouse)
    }
}

impl fmt::Debug for Fabric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fabric").field(&self.location()).finish()
    }
}

#[async_trait]
impl DataSource for Fabric {
    fn location(&self) -> String {
        self.pool.config.location()
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        let catalog = Some(name.catalog.clone().unwrap_or_else(|| self.warehouse()));
        let schema = name.schema.clone().unwrap_or_else(|| Ident::from(&self.pool.config.schema));
        Ok(SchemaId { catalog, name: schema }.table(name.table.clone()))
    }

    async fn query(&self, sql: &str) -> Result<Records> {
        query::run(&self.pool, checked(sql)?).await
    }

    fn filter(&self, sql: &str, filter: &Filter) -> Result<String> {
        sql::filtered(checked(sql)?, filter)
    }

    async fn catalogs(&self) -> Result<Vec<Ident>> {
        self.catalog().databases().await
    }

    async fn schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>> {
        self.catalog().schemas(catalog.unwrap_or_else(|| self.warehouse())).await
    }

    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        self.catalog().tables(schema, prefix).await
    }

    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>> {
        self.catalog().describe(table).await
    }

    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        let catalog = self.catalog();
        match query::run(&self.pool, &catalog.sql().all_rows(table, as_of)?).await {
            // Fabric may spell the name in another case.
            Err(error) if error.condition() == Some(Condition::NotFound) => {
                let found = catalog.find(table).await?.ok_or_else(|| Error::missing_table(table))?;
                query::run(&self.pool, &catalog.sql().all_rows(&found.id, as_of)?).await
            }
            result => result,
        }
    }
}

/// The text of a query that changes nothing.
fn checked(sql: &str) -> Result<&str> {
    // Editors on Windows start a .sql file with a byte order mark.
    let sql = sql.trim_start_matches('\u{feff}');
    read_only::check(sql).map(|()| sql)
}
