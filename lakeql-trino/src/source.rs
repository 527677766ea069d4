//! The adapter's public face.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use lakeql_core::adapter::{Filter, Writer};
use lakeql_core::{
    AsOf, DataSource, Error, Ident, Outcome, Records, Result, SchemaId, SqlOutput, TableEntry, TableId, TableInfo,
    TableName, Version,
};
use tokio::sync::OnceCell;

use crate::catalog::{Catalog, Connector};
use crate::protocol::{Session, Stakes};
use crate::sql::{self, Kind, UserSql};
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

    fn filter(&self, sql: &str, filter: &Filter) -> Result<String> {
        sql::cursor::filtered(sql, filter)
    }

    async fn greatest(&self, table: &TableId, column: &Ident) -> Result<Records> {
        self.stream(&format!("SELECT max({}) FROM {}", sql::ident(column), sql::table(table))).await
    }

    async fn read_filtered(&self, table: &TableId, filter: &Filter) -> Result<Records> {
        self.stream(&self.filter(&self.select_all(table, None).await?, filter)?).await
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

    async fn writer(&self, schema: &SchemaId) -> Result<Writer> {
        let (trino, connector) = (Arc::new(self.clone()), &self.catalog(schema).await?.connector);
        let mut writer = Writer::new(self.capabilities(schema).await?, trino.clone());
        (writer.renames, writer.tickets) = (Some(trino.clone() as _), Some(trino.clone() as _));
        writer.columns = (*connector != Connector::Memory).then(|| trino.clone() as _);
        writer.merges = matches!(connector, Connector::Iceberg | Connector::Delta).then(|| trino.clone() as _);
        writer.views = (*connector == Connector::Hive).then(|| trino.clone() as _);
        writer.file_pages = (*connector == Connector::Iceberg).then(|| trino.clone() as _);
        writer.restores = (*connector == Connector::Iceberg).then(|| trino.clone() as _);
        writer.load_ids = matches!(connector, Connector::Iceberg | Connector::Delta).then_some(trino as _);
        Ok(writer)
    }
}
