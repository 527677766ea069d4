//! The record of loaded files that direct commits have left in an Iceberg table's properties.

use async_trait::async_trait;
use lakeql_core::adapter::{FilePages, PAGE_PROPERTY_PREFIX};
use lakeql_core::{ErrorKind, Result, TableId};

use crate::Trino;
use crate::describe::again_if_changed;
use crate::protocol::if_found;
use crate::sql::{beside, literal};

#[async_trait]
impl FilePages for Trino {
    async fn pages(&self, table: &TableId) -> Result<Vec<(String, String)>> {
        let (properties, prefix, session) =
            (beside(table, "properties"), literal(PAGE_PROPERTY_PREFIX), self.session()?);
        let query = format!(
            "SELECT substr(key, length({prefix}) + 1), value FROM {properties} WHERE starts_with(key, {prefix})"
        );
        match if_found(again_if_changed(|| session.table(&query)).await) {
            // As with load ids, a writer that is denied the metadata tables has only the notes to go by.
            Err(error) if error.kind() == ErrorKind::Auth => Ok(Vec::new()),
            rows => Ok(rows?.into_iter().flatten().map(|[name, text]| (name, text)).collect()),
        }
    }
}
