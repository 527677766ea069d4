//! The adapter's traits, with every call passed through a [`Watch`].

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::watch::Watch;
use crate::{
    AsOf, Capabilities, Column, DataSource, Effect, ExternalTable, Ident, Listing, LoadId, Maintenance, Packer,
    Records, Result, SchemaId, Statement, StorageKey, StorageOps, StoredObject, TableEntry, TableId, TableInfo,
    TableManager, TableName, Ticket, Upload, Version,
};

/// A call on copies of its arguments, which can outlive its caller.
macro_rules! detached {
    ($inner:expr, $method:ident($($argument:ident),*)) => {{
        let (inner, $($argument),*) = ($inner.clone(), $($argument.to_owned()),*);
        async move { inner.$method($(&$argument),*).await }
    }};
}

pub(super) struct Watched<T> {
    inner: T,
    watch: Arc<Watch>,
}

impl<T> Watched<T> {
    pub fn new(inner: T, watch: &Arc<Watch>) -> Arc<Self> {
        Arc::new(Self { inner, watch: watch.clone() })
    }
}

impl Watched<Arc<dyn DataSource>> {
    async fn carry_out(
        &self,
        statement: &Statement,
        call: impl Future<Output = Result<Effect>> + Send + 'static,
    ) -> Result<Effect> {
        let (action, table) = match statement {
            Statement::CreateSchema(_) => return self.watch.change("create schema", "", call).await,
            Statement::Count(_) => return self.watch.look("count", "", call).await,
            Statement::FindBadKey { .. } => return self.watch.look("find bad key", "", call).await,
            Statement::ReadNote(note) => return self.watch.look("read note", note.name.as_str(), call).await,
            Statement::CreateStaging { table, .. } => ("create staging", table),
            Statement::CreateLike { table, .. } => ("create like", table),
            Statement::Stage { table, .. } => ("stage", table),
            Statement::AddColumns { table, .. } => ("add columns", table),
            Statement::Commit(commit) => ("commit", &commit.table.id),
            Statement::PublishView { view, .. } => ("publish view", view),
            Statement::CopyGrants { to, .. } => ("copy grants", to),
            Statement::Rename { from, .. } => ("rename", from),
            Statement::Drop { table, .. } => ("drop", table),
            Statement::PutNote { name, .. } => ("put note", name),
            Statement::DropNote(name) => ("drop note", name),
        };
        self.watch.change(action, table.name.as_str(), call).await
    }
}

#[async_trait]
impl DataSource for Watched<Arc<dyn DataSource>> {
    fn location(&self) -> String {
        self.inner.location()
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        self.inner.resolve(name)
    }

    async fn query(&self, sql: &str) -> Result<Records> {
        self.watch.look("query", "", self.inner.query(sql)).await
    }

    async fn catalogs(&self) -> Result<Vec<Ident>> {
        self.watch.look("catalogs", "", self.inner.catalogs()).await
    }

    async fn schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>> {
        self.watch.look("schemas", "", self.inner.schemas(catalog)).await
    }

    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        self.watch.look("tables", "", self.inner.tables(schema, prefix)).await
    }

    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>> {
        self.watch.look("describe", table.name.as_str(), self.inner.describe(table)).await
    }

    async fn read(&self, table: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        self.watch.look("read", table.name.as_str(), self.inner.read(table, as_of)).await
    }

    async fn history(&self, table: &TableId) -> Result<Vec<Version>> {
        self.watch.look("history", table.name.as_str(), self.inner.history(table)).await
    }

    async fn capabilities(&self, schema: &SchemaId) -> Result<Capabilities> {
        self.watch.look("capabilities", "", self.inner.capabilities(schema)).await
    }

    async fn execute(&self, statement: &Statement) -> Result<Effect> {
        self.carry_out(statement, detached!(self.inner, execute(statement))).await
    }

    async fn explain(&self, statement: &Statement) -> Result<Option<String>> {
        self.watch.look("explain", "", self.inner.explain(statement)).await
    }

    fn packer(&self, columns: &[Column], max_rows: Option<usize>) -> Result<Box<dyn Packer>> {
        self.inner.packer(columns, max_rows)
    }

    async fn query_columns(&self, sql: &str) -> Result<Option<Vec<Column>>> {
        self.watch.look("query columns", "", self.inner.query_columns(sql)).await
    }

    async fn submit(&self, statement: &Statement) -> Result<Option<Ticket>> {
        self.watch.look("submit", "", self.inner.submit(statement)).await
    }

    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        let table = match statement {
            Statement::Commit(commit) => &commit.table.id,
            Statement::PublishView { view: table, .. } | Statement::Rename { from: table, .. } => table,
            other => panic!("{other:?} should have no ticket"),
        };
        self.watch.log().tickets.push((table.clone(), ticket.id.clone()));
        self.carry_out(statement, detached!(self.inner, start(statement, ticket))).await
    }

    async fn check_rename(&self, scratch: &TableId, renamed: &TableId) -> Result<()> {
        let call = detached!(self.inner, check_rename(scratch, renamed));
        self.watch.change("check rename", scratch.name.as_str(), call).await
    }

    async fn settle(&self, table: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        self.watch.look("settle", table.name.as_str(), self.inner.settle(table, ticket_id)).await
    }

    async fn recorded_load(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>> {
        self.watch.look("recorded load", table.name.as_str(), self.inner.recorded_load(table, id)).await
    }

    async fn maintain(&self, table: &TableId, options: Maintenance) -> Result<Vec<String>> {
        let (inner, id) = (self.inner.clone(), table.clone());
        let call = async move { inner.maintain(&id, options).await };
        match options.dry_run {
            true => self.watch.look("maintain", table.name.as_str(), call).await,
            false => self.watch.change("maintain", table.name.as_str(), call).await,
        }
    }
}

#[async_trait]
impl StorageOps for Watched<Arc<dyn StorageOps>> {
    fn url(&self, key: &StorageKey) -> String {
        self.inner.url(key)
    }

    async fn upload(&self, key: &StorageKey) -> Result<Box<dyn Upload>> {
        self.watch.log().keys.push(key.clone());
        let upload = self.watch.look("start upload", key.as_str(), self.inner.upload(key)).await?;
        Ok(Box::new(Watched { inner: (upload, key.clone()), watch: self.watch.clone() }))
    }

    async fn list(&self, folder: &StorageKey) -> Result<Vec<StoredObject>> {
        self.watch.look("list", folder.as_str(), self.inner.list(folder)).await
    }

    async fn list_level(&self, folder: &StorageKey) -> Result<Listing> {
        self.watch.look("list level", folder.as_str(), self.inner.list_level(folder)).await
    }

    async fn copy(&self, from: &StorageKey, to: &StorageKey) -> Result<()> {
        self.watch.log().keys.push(to.clone());
        self.watch.change("copy", to.as_str(), detached!(self.inner, copy(from, to))).await
    }

    async fn delete(&self, keys: &[StorageKey]) -> Result<()> {
        let first = keys.first().map_or("", StorageKey::as_str);
        self.watch.change("delete", first, detached!(self.inner, delete(keys))).await
    }
}

#[async_trait]
impl Upload for Watched<(Box<dyn Upload>, StorageKey)> {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let (upload, key) = &mut self.inner;
        self.watch.look("upload bytes", key.as_str(), upload.write(bytes)).await
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        let (upload, key) = self.inner;
        self.watch.change("finish upload", key.as_str(), upload.finish()).await
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        let (upload, key) = self.inner;
        self.watch.look("abort upload", key.as_str(), upload.abort()).await
    }
}

#[async_trait]
impl TableManager for Watched<Arc<dyn TableManager>> {
    fn folder(&self, table: &TableId) -> Result<StorageKey> {
        self.inner.folder(table)
    }

    fn staging_names(&self, columns: &[Column]) -> Vec<Column> {
        self.inner.staging_names(columns)
    }

    async fn create(&self, table: &ExternalTable) -> Result<()> {
        self.watch.change("create external", table.id.name.as_str(), detached!(self.inner, create(table))).await
    }

    async fn register_partitions(&self, table: &TableId) -> Result<()> {
        let call = detached!(self.inner, register_partitions(table));
        self.watch.change("register partitions", table.name.as_str(), call).await
    }

    async fn explain_create(&self, table: &ExternalTable) -> Result<Option<String>> {
        self.watch.look("explain", "", self.inner.explain_create(table)).await
    }
}
