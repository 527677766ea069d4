//! A lakeql adapter for SQLite: a model for other adapters, not a product.
//!
//! This file is the [`DataSource`]. `catalog` names and describes tables, `values` converts to and
//! from Arrow, `writes` is the write half, `rows` makes its input readable, and `commit` changes a table.
//!
//! ```
//! use std::sync::Arc;
//!
//! use lakeql_core::arrow::array::record_batch;
//! use lakeql_core::{InsertInto, Lake, LoadStrategy};
//! use lakeql_sqlite_example::Sqlite;
//! # use lakeql_core::arrow::datatypes as arrow_schema;
//!
//! # #[tokio::main] async fn main() -> lakeql_core::Result<()> {
//! let source = Arc::new(Sqlite::open(":memory:")?);
//! let lake = Lake::new(source.clone(), Arc::new(InsertInto::new(source)));
//! let orders = record_batch!(("id", Int64, [1, 2]), ("item", Utf8, ["tea", "rice"]))?;
//! assert_eq!(lake.write("sales.orders", orders, LoadStrategy::upsert(["id"])).await?.rows, 2);
//! # Ok(()) }
//! ```

mod catalog;
mod commit;
mod rows;
mod values;
mod writes;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use lakeql_core::adapter::{Capabilities, Partitioning, Replace, TypeSupport, Writer};
use lakeql_core::{
    AsOf, DataSource, Error, Ident, Records, Result, SchemaId, TableEntry, TableId, TableInfo, TableKind, TableName,
};
use rusqlite::{Connection, TransactionBehavior};

use crate::catalog::{OrFail, table_name};

/// One SQLite database. The table `schema.table` is stored under that whole name.
#[derive(Clone)]
pub struct Sqlite {
    location: String,
    connection: Arc<Mutex<Connection>>,
    basic: bool,
}

impl Sqlite {
    /// Opens or creates a database file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let connection = Connection::open(&path).or_fail()?;
        connection.execute_batch(catalog::SETUP).or_fail()?;
        let location = path.as_ref().display().to_string();
        Ok(Self { location, connection: Arc::new(Mutex::new(connection)), basic: false })
    }

    /// Offers only [`Capabilities::basic`] and renames, to show what lakeql makes of the least
    /// that an engine can do: full loads become rename swaps, and keyed writes are refused.
    #[must_use]
    pub fn basic(self) -> Self {
        Self { basic: true, ..self }
    }

    /// Runs `work` off the async runtime, whole or not at all. So every error leaves the table unchanged.
    async fn transaction<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone();
        let task = tokio::task::spawn_blocking(move || {
            let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
            let transaction = connection.transaction_with_behavior(behavior).or_fail()?;
            let result = work(&transaction)?;
            transaction.commit().or_fail()?;
            Ok(result)
        });
        task.await.map_err(|error| Error::query(error.to_string()))?
    }

    async fn look<T: Send + 'static>(&self, work: impl FnOnce(&Connection) -> Result<T> + Send + 'static) -> Result<T> {
        self.transaction(TransactionBehavior::Deferred, work).await
    }

    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transaction(TransactionBehavior::Immediate, work).await
    }
}

#[async_trait]
impl DataSource for Sqlite {
    fn location(&self) -> String {
        self.location.clone()
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        let schema = name.schema.as_ref().map_or_else(|| "main".into(), Ident::to_lowercase);
        if name.catalog.is_some() || schema.as_str().contains('.') {
            return Err(Error::config("SQLite has no catalogs, nor dots in a schema's name: use schema.table"));
        }
        Ok(SchemaId { catalog: None, name: schema }.table(name.table.to_lowercase()))
    }

    async fn query(&self, sql: &str) -> Result<Records> {
        let sql = sql.to_owned();
        self.look(move |db| values::query(db, &sql)).await
    }

    async fn catalogs(&self) -> Result<Vec<Ident>> {
        Ok(Vec::new())
    }

    async fn schemas(&self, _catalog: Option<Ident>) -> Result<Vec<SchemaId>> {
        let mut schemas: Vec<_> = self.look(catalog::tables).await?.into_iter().map(|table| table.schema).collect();
        schemas.dedup();
        Ok(schemas)
    }

    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        let mut tables = self.look(catalog::tables).await?;
        tables.retain(|table| table.schema == *schema && table.name.as_str().starts_with(prefix));
        Ok(tables.into_iter().map(|table| TableEntry { name: table.name, kind: TableKind::Table }).collect())
    }

    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>> {
        let table = table.clone();
        self.look(move |db| catalog::describe(db, &table)).await
    }

    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        match as_of {
            Some(_) => Err(Error::unsupported("SQLite keeps no history")),
            None => self.query(&format!("SELECT * FROM {}", table_name(table))).await,
        }
    }

    async fn writer(&self, _schema: &SchemaId) -> Result<Writer> {
        let basic = Capabilities {
            types: TypeSupport { uuid: false, nested: false, ..TypeSupport::ALL },
            refuse_name: |name, _| name.as_str().contains('\0').then_some("SQL text ends at a NUL"),
            ..Capabilities::basic("SQLite")
        };
        let this = Arc::new(self.clone());
        let mut writer = Writer::new(basic.clone(), this.clone());
        writer.renames = Some(this.clone());
        if !self.basic {
            let (replace, partitioning) = (Replace::RowsAndSchema, Partitioning::Columns);
            writer.capabilities = Capabilities { replace, partitioning, atomic_append: true, ..basic };
            writer.merges = Some(this.clone());
            writer.columns = Some(this.clone());
            writer.tickets = Some(this);
        }
        Ok(writer)
    }
}
