//! Swapping tables, and finding out whether a catalog renames them by renaming an empty one.

use async_trait::async_trait;
use lakeql_core::adapter::{Renames, Statement};
use lakeql_core::{Column, ColumnType, ErrorKind, Outcome, Result, TableId, TableInfo, TableKind};

use crate::Trino;
use crate::catalog::Connector;
use crate::sql::ddl;

#[async_trait]
impl Renames for Trino {
    async fn rename(&self, kind: TableKind, from: &TableId, to: &TableId) -> Result<()> {
        self.carry_out(&Statement::Rename(kind, from.clone(), to.clone())).await.map(drop)
    }

    async fn create_like(&self, table: &TableId, like: &TableInfo) -> Result<()> {
        self.write(&ddl::create_like(table, self.layout(table).await?, like)?).await
    }

    async fn copy_grants(&self, from: &TableId, to: &TableId) -> Result<()> {
        match self.grants(from).await? {
            Some(grants) => grants.give(to).await,
            None => Ok(()),
        }
    }

    async fn check_rename(&self, scratch: &TableId, renamed: &TableId) -> Result<()> {
        let catalog = self.catalog(&scratch.schema).await?;
        if matches!(catalog.connector, Connector::Iceberg | Connector::Memory) {
            return Ok(());
        }
        if let Some(known) = catalog.renames.get() {
            return known.clone();
        }
        let Some(kind) = self.create_probe(scratch).await? else { return Ok(()) };
        let answer = self.rename(kind, scratch, renamed).await.map_err(|error| {
            error
                .context(format_args!("this write must rename tables in {}", catalog.name))
                .with_outcome(Outcome::Unchanged)
        });
        // What is left has a scratch name, which the clean-up removes.
        if let Err(error) = self.drop_name(kind, if answer.is_ok() { renamed } else { scratch }).await {
            tracing::debug!(%error, "the probe of renames is left");
        }
        // A right can differ between schemas, and be granted at any time.
        if answer.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unsupported) {
            _ = catalog.renames.set(answer.clone());
        }
        answer
    }
}

impl Trino {
    /// A table, or in a schema that holds only external ones, a view. `None` if it takes neither.
    async fn create_probe(&self, name: &TableId) -> Result<Option<TableKind>> {
        let table = ddl::create_staging(name, self.layout(name).await?, &[Column::new("probe", ColumnType::Int32)])?;
        for (kind, sql) in [(TableKind::Table, table), (TableKind::View, ddl::note(TableKind::View, name, ""))] {
            match self.write(&sql).await {
                Ok(()) => return Ok(Some(kind)),
                Err(error) if error.is_retryable() => return Err(error.with_outcome(Outcome::Unchanged)),
                Err(error) => tracing::debug!(%error, "no probe of renames"),
            }
        }
        Ok(None)
    }
}
