//! Wrappers that record every call of a write, and make one of them fail.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{
    AsOf, CancellationToken, Capabilities, Column, DataSource, Effect, Error, ExternalTable, Ident, Listing, LoadId,
    Maintenance, Outcome, Packer, Records, Result, SchemaId, Statement, StorageKey, StorageOps, StoredObject,
    TableEntry, TableId, TableInfo, TableManager, TableName, Ticket, Upload, Version,
};

/// One call, known by what it does and by how many like it came before.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Call {
    pub action: &'static str,
    /// The role in the name of its subject, or `target`.
    pub subject: String,
    pub repeat: usize,
    pub changes: bool,
}

/// What goes wrong at a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mishap {
    /// It fails, and is known to have done nothing.
    Refused,
    /// It does nothing, and the caller cannot tell.
    RequestLost,
    /// It takes effect, and the caller cannot tell.
    ReplyLost,
    /// As `ReplyLost`, and every later call fails, so that no clean-up runs.
    Killed,
    /// It takes effect, and [`Watch::tripped`] is cancelled before it returns.
    Interrupted,
    /// It and every later call wait for [`Watch::resumed`], as in a process that is suspended.
    Stalled,
}

#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub mishap: Mishap,
    pub at: At,
}

/// Where a fault strikes.
#[derive(Debug, Clone)]
pub(super) enum At {
    Call(Call),
    /// At the change that follows this many others.
    Change(usize),
}

#[derive(Default)]
pub(super) struct Log {
    pub calls: Vec<Call>,
    /// Every key that may have been written.
    pub keys: Vec<StorageKey>,
    pub tickets: Vec<(TableId, String)>,
}

#[derive(Default)]
pub(super) struct Watch {
    fault: Option<Fault>,
    /// Cancelled once the fault has struck.
    pub tripped: CancellationToken,
    pub resumed: CancellationToken,
    log: Mutex<Log>,
    /// Each call in flight holds a clone.
    in_flight: Arc<()>,
}

/// The role in a name or path of the form `lakeql_<role>_…`; of several, the last.
pub(super) fn role(name: &str) -> Option<&str> {
    name.rsplit('/')
        .find_map(|segment| segment.trim_start_matches(['_', '.']).strip_prefix("lakeql_")?.split('_').next())
}

impl Watch {
    pub fn new(fault: Option<Fault>) -> Self {
        Self { fault, ..Self::default() }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("no holder of the log panics")
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.in_flight) == 1
    }

    async fn look<T>(&self, action: &'static str, name: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.pass(action, name, false, call).await
    }

    async fn change<T>(&self, action: &'static str, name: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.pass(action, name, true, call).await
    }

    async fn pass<T>(
        &self,
        action: &'static str,
        name: &str,
        changes: bool,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let failure = |outcome| Error::network(format!("injected failure of {action}")).with_outcome(outcome);
        let _in_flight = self.in_flight.clone();
        let this = self.record(action, name, changes);
        let Some(fault) = &self.fault else { return call.await };
        if fault.mishap == Mishap::Killed && self.tripped.is_cancelled() {
            return Err(failure(Outcome::Unchanged).with_retryable(false));
        }
        let strikes = match &fault.at {
            At::Call(call) => *call == this,
            At::Change(earlier) => changes && self.log().calls.iter().filter(|call| call.changes).count() > *earlier,
        };
        if fault.mishap == Mishap::Stalled && (strikes || self.tripped.is_cancelled()) {
            self.tripped.cancel();
            self.resumed.cancelled().await;
        }
        if !strikes {
            return call.await;
        }
        let result = match fault.mishap {
            Mishap::Refused => Err(failure(Outcome::Unchanged)),
            Mishap::RequestLost => Err(failure(Outcome::Unknown)),
            Mishap::ReplyLost | Mishap::Killed => call.await.and(Err(failure(Outcome::Unknown))),
            Mishap::Interrupted | Mishap::Stalled => call.await,
        };
        self.tripped.cancel();
        if fault.mishap == Mishap::Interrupted {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        result
    }

    fn record(&self, action: &'static str, name: &str, changes: bool) -> Call {
        let subject = role(name).unwrap_or("target").to_owned();
        let mut log = self.log();
        let repeat = log.calls.iter().filter(|call| call.action == action && call.subject == subject).count();
        let call = Call { action, subject, repeat, changes };
        log.calls.push(call.clone());
        call
    }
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
        let call = self.inner.execute(statement);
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
        let Statement::Commit(commit) = statement else { unreachable!("only commits have tickets") };
        self.watch.log().tickets.push((commit.table.id.clone(), ticket.id.clone()));
        self.watch.change("commit", commit.table.id.name.as_str(), self.inner.start(statement, ticket)).await
    }

    async fn settle(&self, table: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        self.watch.look("settle", table.name.as_str(), self.inner.settle(table, ticket_id)).await
    }

    async fn recorded_load(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>> {
        self.watch.look("recorded load", table.name.as_str(), self.inner.recorded_load(table, id)).await
    }

    async fn maintain(&self, table: &TableId, options: Maintenance) -> Result<Vec<String>> {
        self.watch.pass("maintain", table.name.as_str(), !options.dry_run, self.inner.maintain(table, options)).await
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
        self.watch.change("copy", to.as_str(), self.inner.copy(from, to)).await
    }

    async fn delete(&self, keys: &[StorageKey]) -> Result<()> {
        self.watch.change("delete", keys.first().map_or("", StorageKey::as_str), self.inner.delete(keys)).await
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
        self.watch.change("create external", table.id.name.as_str(), self.inner.create(table)).await
    }

    async fn register_partitions(&self, table: &TableId) -> Result<()> {
        self.watch.change("register partitions", table.name.as_str(), self.inner.register_partitions(table)).await
    }

    async fn explain_create(&self, table: &ExternalTable) -> Result<Option<String>> {
        self.watch.look("explain", "", self.inner.explain_create(table)).await
    }
}
