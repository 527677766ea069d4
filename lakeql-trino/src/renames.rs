//! Finding out whether a catalog renames tables, by renaming an empty one.

use lakeql_core::adapter::Statement;
use lakeql_core::{Column, ColumnType, ErrorKind, Outcome, Result, TableId, TableKind};

use crate::Trino;
use crate::catalog::Connector;
use crate::protocol::Stakes;
use crate::sql::ddl;

impl Trino {
    pub(crate) async fn try_rename(&self, scratch: &TableId, renamed: &TableId) -> Result<()> {
        let catalog = self.catalog(&scratch.schema).await?;
        if matches!(catalog.connector, Connector::Iceberg | Connector::Memory) {
            return Ok(());
        }
        if let Some(known) = catalog.renames.get() {
            return known.clone();
        }
        let Some(kind) = self.create_probe(scratch).await? else { return Ok(()) };
        let rename = Statement::Rename { kind, from: scratch.clone(), to: renamed.clone() };
        let answer = self.carry_out(&rename).await.map(drop).map_err(|error| {
            error
                .context(format_args!("this write must rename tables in {}", catalog.name))
                .with_outcome(Outcome::Unchanged)
        });
        // What is left has a scratch name, which the pipeline removes.
        if let Err(error) = self.drop_name(kind, if answer.is_ok() { renamed } else { scratch }).await {
            tracing::debug!(%error, "the probe of renames is left");
        }
        // A right can differ between schemas, and be granted at any time.
        if answer.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unsupported) {
            _ = catalog.renames.set(answer.clone());
        }
        answer
    }

    /// A table, or in a schema that holds only external ones, a view. `None` if it takes neither.
    async fn create_probe(&self, name: &TableId) -> Result<Option<TableKind>> {
        let layout = self.catalog(&name.schema).await?.connector.layout();
        let table = ddl::create_staging(name, layout, &[Column::new("probe", ColumnType::Int32)])?;
        for (kind, sql) in [(TableKind::Table, table), (TableKind::View, ddl::note(TableKind::View, name, ""))] {
            match self.session()?.run(&sql, Stakes::Write).await {
                Ok(_) => return Ok(Some(kind)),
                Err(error) if error.is_retryable() => return Err(error.with_outcome(Outcome::Unchanged)),
                Err(error) => tracing::debug!(%error, "no probe of renames"),
            }
        }
        Ok(None)
    }
}
