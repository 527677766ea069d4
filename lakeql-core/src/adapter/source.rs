//! The trait that an adapter implements.

use async_trait::async_trait;

use super::{Filter, Writer};
use crate::{AsOf, Error, Ident, Records, Result, SchemaId, TableEntry, TableId, TableInfo, TableName, Version};

/// An engine that holds tables.
///
/// The required methods are the read half, which is all that a read-only adapter implements.
/// To be written to, an adapter adds [`writer`](Self::writer).
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait DataSource: Send + Sync {
    /// Where this source is, for people to read. It holds no secret.
    fn location(&self) -> String;

    /// Fills in the default catalog and schema, or refuses a name that this source cannot have.
    fn resolve(&self, name: &TableName) -> Result<TableId>;

    /// Runs one query and streams its result. SQL that would change anything is refused with
    /// [`Error::not_a_query`]. Dropping the records cancels the query.
    async fn query(&self, sql: &str) -> Result<Records>;

    /// The catalogs; none on a source that has no such level.
    async fn catalogs(&self) -> Result<Vec<Ident>>;

    /// The schemas of a catalog, or of the default one, without the engine's own.
    async fn schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>>;

    /// The tables and views of a schema whose names start with `prefix`; none if the schema is missing.
    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>>;

    /// A table or view as it is now, or `None` if it or its schema is missing.
    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>>;

    /// All rows of a table, now or at a point in its history.
    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records>;

    /// The columns of a table that the user may read, where [`describe`](Self::describe) is denied.
    /// It is only ever shown, as a write that knew no more could lose the table's partitioning or files.
    async fn outline(&self, _table: &TableId) -> Result<Option<TableInfo>> {
        Ok(None)
    }

    /// A table's commits, oldest first.
    async fn history(&self, table: &TableId) -> Result<Vec<Version>> {
        Err(Error::unsupported(format!("{table} keeps no history that lakeql can read")))
    }

    /// For a copy from here with a cursor: a query for those of this query's rows that the filter asks for.
    fn filter(&self, _sql: &str, _filter: &Filter) -> Result<String> {
        Err(no_cursor(self.location()))
    }

    /// For a copy to here with a cursor: one row with a column's greatest value, or with NULL if it has none.
    async fn greatest(&self, _table: &TableId, _column: &Ident) -> Result<Records> {
        Err(no_cursor(self.location()))
    }

    /// For an append to here with a cursor: exactly those rows of a table that the filter asks for.
    async fn read_filtered(&self, _table: &TableId, _filter: &Filter) -> Result<Records> {
        Err(no_cursor(self.location()))
    }

    /// Runs one SQL statement of any kind.
    async fn run_sql(&self, sql: &str) -> Result<SqlOutput> {
        self.query(sql).await.map(SqlOutput::Rows)
    }

    /// The write half: what the catalog of this schema can do, and the operations that do it.
    async fn writer(&self, _schema: &SchemaId) -> Result<Writer> {
        Err(Error::unsupported(format!("{} is read-only", self.location())))
    }
}

fn no_cursor(location: String) -> Error {
    Error::unsupported(format!("{location} cannot take part in a copy with a cursor; put the condition in the query"))
}

/// What a SQL statement returned.
#[derive(Debug)]
pub enum SqlOutput {
    /// A query's rows.
    Rows(Records),
    /// A change is done; how many rows it touched, where that applies.
    Done(Option<u64>),
}
