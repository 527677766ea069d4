//! Compacting tables and expiring their old versions, by the engine's own procedures.

use lakeql_core::{Chore, Maintenance, Result, TableId};

use crate::Trino;
use crate::catalog::Connector;
use crate::protocol::Stakes;
use crate::sql;

impl Trino {
    pub(crate) async fn upkeep(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
        let catalog = self.catalog(&table.schema).await?;
        let retain = options.retain.unwrap_or(Maintenance::DEFAULT_RETAIN);
        let (name, age) = (sql::table(table), format!("{}s", retain.as_secs_f64()));
        let (expire, minimum) = match catalog.connector {
            Connector::Iceberg => (
                format!("ALTER TABLE {name} EXECUTE expire_snapshots(retention_threshold => '{age}')"),
                "expire_snapshots_min_retention",
            ),
            Connector::Delta => (sql::call("vacuum", table, &age), "vacuum_min_retention"),
            _ => return Ok(Vec::new()),
        };
        let compact = format!("ALTER TABLE {name} EXECUTE optimize");
        let chores = vec![Chore::Compact { files: None, into: None }, Chore::Expire { retain, versions: None }];
        if options.dry_run {
            return Ok(chores);
        }
        // Neither changes a row, however it ends.
        let session = self.session()?;
        session.run(&compact, Stakes::Read).await?;
        session.run(&expire, Stakes::Read).await.map_err(|error| {
            let error = error.context(format_args!("{table} is compacted, but its old versions remain"));
            match error.message().contains("minimum retention") {
                true => {
                    error.advise(format_args!("Retain more, or set the session property {}.{minimum}", catalog.name))
                }
                false => error,
            }
        })?;
        Ok(chores)
    }
}
