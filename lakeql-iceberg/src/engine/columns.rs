//! Changing a table's columns through the catalog, ahead of a commit by the engine.

use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::adapter::{AddsColumns, Alteration};
use lakeql_core::{Column, Error, Ident, Result, TableId, TableInfo};

use crate::Catalog;
use crate::table::{definition, request};

/// The engine cannot reach into lists and maps, or give a column a new id where it stands.
pub(crate) struct ByCatalog {
    pub catalog: Arc<dyn Catalog>,
    pub engine: Arc<dyn AddsColumns>,
}

#[async_trait]
impl AddsColumns for ByCatalog {
    async fn add_columns(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        self.engine.add_columns(table, columns).await
    }

    async fn alter(&self, table: &TableInfo, alteration: &Alteration) -> Result<()> {
        if alteration.widened.is_empty() {
            return self.engine.alter(table, alteration).await;
        }
        let before = self.catalog.load(&table.id).await?.ok_or_else(|| Error::missing_table(&table.id))?.metadata;
        let (requirements, updates) = request::changing(&before, &*definition::altered(&before, alteration)?);
        self.catalog.commit(&table.id, &requirements, &updates).await
    }

    async fn has_values(&self, table: &TableId, column: &Ident) -> Result<bool> {
        self.engine.has_values(table, column).await
    }
}
