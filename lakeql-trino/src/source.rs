//! The adapter's public face.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use lakeql_core::adapter::{Capabilities, Effect, Packer, Statement, Ticket};
use lakeql_core::{
    AsOf, Column, DataSource, Error, Ident, Maintenance, Outcome, Records, Result, SchemaId, SqlOutput, TableEntry,
    TableId, TableInfo, TableName, Version,
};
use tokio::sync::OnceCell;

use crate::catalog::Catalog;
use crate::payload::JsonPacker;
use crate::protocol::{Query, Session, Stakes};
use crate::sql::{Kind, UserSql};
use crate::{TrinoConfig, result};

/// A Trino cluster. Clones share their connections and what they have learnt of its catalogs.
#[derive(Clone)]
pub struct Trino {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub config: Arc<TrinoConfig>,
    pub catalogs: OnceCell<HashMap<Ident, Catalog>>,
    /// The schemas that bear no mark of a refused drop.
    dropping: Mutex<HashSet<SchemaId>>,
    session: OnceLock<Session>,
}

impl Shared {
    pub fn dropping(&self) -> MutexGuard<'_, HashSet<SchemaId>> {
        self.dropping.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Trino {
    /// Checks the settings. Nothing is read or sent until the first call.
    pub fn new(config: TrinoConfig) -> Result<Self> {
        config.check()?;
        let shared = Shared {
            config: Arc::new(config),
            catalogs: OnceCell::new(),
            dropping: Mutex::default(),
            session: OnceLock::new(),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// The session that all statements share, which none of them may change.
    pub(crate) fn session(&self) -> Result<&Session> {
        if let Some(session) = self.shared.session.get() {
            return Ok(session);
        }
        let session = Session::open(&self.shared.config, &[])?;
        Ok(self.shared.session.get_or_init(|| session))
    }

    pub(crate) async fn stream(&self, query: &str) -> Result<Records> {
        result::stream(self.session()?.submit(query, Stakes::Read).await?).await
    }
}

impl fmt::Debug for Trino {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Trino").field(&self.shared.config).finish()
    }
}

#[async_trait]
impl DataSource for Trino {
    fn location(&self) -> String {
        self.shared.config.location()
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        let catalog = name.catalog.as_ref().map_or_else(|| self.default_catalog(), Ok)?;
        let schema = name.schema.as_ref().unwrap_or(&self.shared.config.schema);
        Ok(SchemaId { catalog: Some(catalog.to_lowercase()), name: schema.to_lowercase() }
            .table(name.table.to_lowercase()))
    }

    async fn query(&self, sql: &str) -> Result<Records> {
        self.stream(UserSql::query(sql)?.text).await
    }

    async fn catalogs(&self) -> Result<Vec<Ident>> {
        Ok(self.session()?.table("SHOW CATALOGS").await?.into_iter().map(|[name]| name.into()).collect())
    }

    async fn schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>> {
        self.list_schemas(catalog).await
    }

    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        self.list_tables(schema, prefix).await
    }

    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>> {
        self.describe_name(table).await
    }

    async fn outline(&self, table: &TableId) -> Result<Option<TableInfo>> {
        self.describe_columns(table).await
    }

    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        self.read_table(table, as_of).await
    }

    async fn history(&self, table: &TableId) -> Result<Vec<Version>> {
        self.versions(table).await
    }

    async fn run_sql(&self, sql: &str) -> Result<SqlOutput> {
        let sql = UserSql::parse(sql)?;
        match sql.kind {
            Kind::Subquery | Kind::Query => self.stream(sql.text).await.map(SqlOutput::Rows),
            Kind::Session(verb) => Err(Error::unsupported(format!(
                "{verb} would have no effect, as each statement runs in a session of its own; \
                 use the source's catalog, schema and session_properties"
            ))),
            _ => {
                // EXECUTE IMMEDIATE can change a session too.
                let done = Session::open(&self.shared.config, &[])?.run(sql.text, Stakes::Write).await;
                let done = done.map_err(|error| match error.outcome() {
                    Outcome::Unknown => {
                        error.advise("The statement may have taken effect: look before running it again")
                    }
                    _ => error,
                })?;
                if done.update_type.is_some() {
                    Ok(SqlOutput::Done(done.update_count))
                } else {
                    result::records(&done).map(SqlOutput::Rows)
                }
            }
        }
    }

    async fn capabilities(&self, schema: &SchemaId) -> Result<Capabilities> {
        self.catalog_capabilities(schema).await
    }

    async fn execute(&self, statement: &Statement) -> Result<Effect> {
        self.carry_out(statement).await
    }

    async fn explain(&self, statement: &Statement) -> Result<Option<String>> {
        Ok(Some(self.render(statement, true).await?.join(";\n")).filter(|sql| !sql.is_empty()))
    }

    fn packer(&self, columns: &[Column], max_rows: Option<usize>) -> Result<Box<dyn Packer>> {
        Ok(Box::new(JsonPacker::new(columns, max_rows, self.shared.config.max_query_length)?))
    }

    async fn query_columns(&self, sql: &str) -> Result<Option<Vec<Column>>> {
        let sql = UserSql::query(sql)?;
        if sql.kind != Kind::Subquery {
            return Ok(None);
        }
        let empty = self.session()?.run(&format!("SELECT * FROM ({}) LIMIT 0", sql.text), Stakes::Read).await?;
        let columns = result::columns(&empty)?;
        // A statement finds each column by its name. Trino calls one that has none `_col0`.
        let mut names = HashSet::new();
        let all_named =
            columns.iter().all(|column| !column.name.as_str().starts_with("_col") && names.insert(&column.name));
        Ok(all_named.then_some(columns))
    }

    async fn submit(&self, statement: &Statement) -> Result<Option<Ticket>> {
        self.hand_in(statement).await?.map(Query::into_ticket).transpose()
    }

    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        self.take_up(statement, ticket).await
    }

    async fn settle(&self, table: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        self.settle_ticket(table, ticket_id).await
    }

    async fn check_rename(&self, scratch: &TableId, renamed: &TableId) -> Result<()> {
        self.try_rename(scratch, renamed).await
    }

    async fn maintain(&self, table: &TableId, options: Maintenance) -> Result<Vec<String>> {
        self.upkeep(table, options).await
    }
}
