//! Dropping tables and views, and noticing a catalog that never will.

use lakeql_core::adapter::scratch;
use lakeql_core::{Column, ColumnType, Condition, Result, SchemaId, TableId, TableKind};

use crate::Trino;
use crate::catalog::Connector;
use crate::describe::again_if_changed;
use crate::protocol::{Stakes, refuses_purge, unless};
use crate::sql::ddl::{self, Layout};

/// The empty table that is left in a schema whose catalog refused a drop.
fn marker(schema: &SchemaId) -> TableId {
    schema.table(scratch::reserved("dropsarerefused"))
}

impl Trino {
    pub(crate) async fn drop_name(&self, kind: TableKind, name: &TableId) -> Result<()> {
        match self.run_drop(&name.schema, &ddl::drop_if_exists(kind, name)).await {
            // Catalogs on one metastore list each other's tables. A scratch table is dropped through its own.
            Err(error) if error.message().contains("UNSUPPORTED_TABLE_TYPE") && scratch::is_scratch(&name.name) => {
                Ok(())
            }
            done => unless(Condition::NotFound, done),
        }
    }

    pub(crate) async fn run_drop(&self, schema: &SchemaId, sql: &str) -> Result<()> {
        let session = self.session()?;
        let dropped = again_if_changed(|| session.run(sql, Stakes::Write)).await;
        if dropped.as_ref().is_err_and(refuses_purge) {
            self.shared.dropping().remove(schema);
            let columns = [Column::new("marker", ColumnType::Int32)];
            let mark = ddl::create_staging(&marker(schema), Layout::Iceberg, &columns)?;
            if let Err(error) = session.run(&mark, Stakes::Write).await {
                tracing::debug!(%error, "no new marker of refused drops");
            }
        }
        dropped.map(drop)
    }

    /// Fails where an earlier write could not drop its scratch tables and this one could not either, so that
    /// they do not pile up. Polaris is like that by default.
    pub(crate) async fn check_drops(&self, schema: &SchemaId) -> Result<()> {
        if self.catalog(schema).await?.connector != Connector::Iceberg || self.shared.dropping().contains(schema) {
            return Ok(());
        }
        let sql = ddl::drop_if_exists(TableKind::Table, &marker(schema));
        match self.session()?.run(&sql, Stakes::Read).await {
            Err(error) if refuses_purge(&error) || error.is_retryable() => return Err(error),
            _ => _ = self.shared.dropping().insert(schema.clone()),
        }
        Ok(())
    }
}
