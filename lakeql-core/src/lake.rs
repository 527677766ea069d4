//! The handle that pipelines hold.

use std::fmt;
use std::sync::Arc;

use futures::StreamExt;
use lakeql_types::cursor::Ties;

use crate::adapter::{DataSource, SqlOutput};
use crate::driver::WriteStrategy;
use crate::model::scratch;
use crate::recovery::{is_refusal, with_load_ids};
use crate::{
    AsOf, Chore, Condition, Error, ErrorKind, Input, LoadStrategy, Maintenance, Outcome, Records, Restored, Result,
    SchemaId, TableEntry, TableId, TableInfo, Version, Write,
};

/// A source, and if it may be written to, the strategy that writes. Clones share both.
///
/// Tables are named `table`, `schema.table` or `catalog.schema.table`.
#[derive(Clone)]
pub struct Lake {
    source: Arc<dyn DataSource>,
    strategy: Result<Arc<dyn WriteStrategy>>,
}

impl Lake {
    /// A lake that is read through `source` and written through `strategy`.
    pub fn new(source: Arc<dyn DataSource>, strategy: Arc<dyn WriteStrategy>) -> Self {
        Self { source, strategy: Ok(strategy) }
    }

    /// A lake that refuses every change as unsupported, before any connection, giving `reason`.
    pub fn read_only(source: Arc<dyn DataSource>, reason: impl Into<String>) -> Self {
        Self { source, strategy: Err(Error::unsupported(reason)) }
    }

    /// The adapter.
    pub fn source(&self) -> &Arc<dyn DataSource> {
        &self.source
    }

    /// Writes `input` to `table` when awaited. The write completes or returns an error.
    pub fn write(&self, table: &str, input: impl Into<Input>, load: LoadStrategy) -> Write {
        Write::new(self.strategy.clone(), table, input.into(), load)
    }

    /// Streams a query on another lake into a write on this one. A read that fails commits nothing.
    /// If `from` is this lake or a clone of it, the query runs inside the engine.
    pub fn copy(&self, from: &Lake, sql: &str, table: &str, load: LoadStrategy) -> Write {
        let query = || RemoteQuery { source: from.source.clone(), sql: sql.into(), ties: None };
        let mut write = self.write(table, query().into_input(&self.source), load);
        write.copy = Some((query(), self.source.clone()));
        write
    }

    /// Runs a query and streams its result. SQL that would change anything is refused.
    pub async fn query(&self, sql: &str) -> Result<Records> {
        self.source.query(sql).await
    }

    /// Runs one SQL statement. A read-only lake runs queries only.
    pub async fn sql(&self, sql: &str) -> Result<SqlOutput> {
        let Err(read_only) = &self.strategy else {
            return self.source.run_sql(sql).await;
        };
        match self.source.query(sql).await {
            Err(error) if error.condition() == Some(Condition::NotAQuery) => Err(error.context(read_only)),
            result => result.map(SqlOutput::Rows),
        }
    }

    /// All rows of a table, now or at a point in its history.
    pub async fn read(&self, table: &str, as_of: Option<AsOf>) -> Result<Records> {
        self.source.read(&self.resolve(table)?, as_of).await
    }

    /// The tables and views of a schema, without lakeql's staging and bookkeeping.
    pub async fn tables(&self, schema: &SchemaId) -> Result<Vec<TableEntry>> {
        let mut tables = self.source.tables(schema, "").await?;
        tables.retain(|table| !scratch::is_scratch(&table.name));
        Ok(tables)
    }

    /// A table's columns, partitioning and comments, or `None` if it is missing.
    /// A user who may read the table but not its definition gets only the columns.
    pub async fn describe(&self, table: &str) -> Result<Option<TableInfo>> {
        let table = self.resolve(table)?;
        match self.source.describe(&table).await {
            Err(denied) if denied.kind() == ErrorKind::Auth => {
                self.source.outline(&table).await?.ok_or(denied).map(Some)
            }
            described => described,
        }
    }

    /// A table's commits, oldest first.
    pub async fn history(&self, table: &str) -> Result<Vec<Version>> {
        let table = self.resolve(table)?;
        let mut versions = self.source.history(&table).await?;
        if !versions.iter().any(|version| version.is_current) {
            versions.last_mut().into_iter().for_each(|last| last.is_current = true);
        }
        match with_load_ids(&*self.source, &table, versions.clone()).await {
            Err(error) if is_refusal(&error) => Ok(versions),
            labelled => labelled,
        }
    }

    /// Makes an earlier version current, in one commit that keeps the history. The loads that it undoes can be made
    /// again under their ids.
    pub async fn restore(&self, table: &str, as_of: AsOf) -> Result<Restored> {
        let (strategy, table) = (self.strategy.clone()?, self.resolve(table)?);
        let writer = self.source.writer(&table.schema).await?;
        let advice = "The embedded lake and Iceberg catalogs can; other Delta tables need RESTORE in Spark or delta-rs";
        let restores = writer.restores().map_err(|error| error.advise(advice))?;
        // A dead writer's commit is entered under its load id first, while the table still shows it.
        strategy.recover(&table, Maintenance::default()).await?;
        let restored = restores.restore(&table, as_of).await?;
        let late = |error: Error| {
            let error = error.context(format_args!("{table} is restored, but not yet its ledger"));
            error.advise("Run `maintain`").with_outcome(Outcome::Committed)
        };
        strategy.recover(&table, Maintenance::default()).await.map(|_| restored).map_err(late)
    }

    /// Recovers from dead writers, compacts small files, and removes old versions and superseded
    /// files. Returns what it did, or would do.
    pub async fn maintain(&self, table: &str, options: Maintenance) -> Result<Vec<Chore>> {
        let (strategy, table) = (self.strategy.clone()?, self.resolve(table)?);
        // Recovery comes first, as it needs the history that maintenance expires.
        let mut done = strategy.recover(&table, options).await?;
        match self.source.describe(&table).await? {
            Some(_) => done.extend(self.source.writer(&table.schema).await?.tables.maintain(&table, options).await?),
            None if done.is_empty() => return Err(Error::missing_table(&table)),
            None => {}
        }
        Ok(done)
    }

    /// Drops a table, with the files and load ids that lakeql keeps for it. Returns what it did.
    pub async fn drop_table(&self, table: &str) -> Result<Vec<Chore>> {
        self.strategy.clone()?.drop_table(&self.resolve(table)?).await
    }

    /// A table's full name.
    pub fn resolve(&self, table: &str) -> Result<TableId> {
        self.source.resolve(&table.parse()?)
    }
}

impl fmt::Debug for Lake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lake")
            .field("source", &self.source.location())
            .field("writable", &self.strategy.is_ok())
            .finish()
    }
}

/// A query that starts only once the target has been checked.
pub(crate) struct RemoteQuery {
    pub source: Arc<dyn DataSource>,
    pub sql: String,
    /// The rows to leave out, as the target has them.
    pub ties: Option<Ties>,
}

impl RemoteQuery {
    pub fn into_input(self, to: &Arc<dyn DataSource>) -> Input {
        if Arc::ptr_eq(&self.source, to) && self.ties.is_none() { Input::Query(self.sql) } else { self.into() }
    }
}

#[async_trait::async_trait]
impl crate::OpenRecords for RemoteQuery {
    async fn open(self: Box<Self>, _table: &[crate::Column]) -> Result<Records> {
        let records = self.source.query(&self.sql).await?;
        let Some(mut ties) = self.ties else { return Ok(records) };
        Ok(Records::from_stream(records.schema().clone(), records.map(move |batch| ties.subtract(&batch?))))
    }
}
