//! The adapter's traits, with every call passed through a [`Watch`].

use std::borrow::Borrow;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use lakeql_core::adapter::{
    AddsColumns, Alteration, Commit, Effect, ExternalTable, FilePages, Filter, KeyCheck, Listing, LoadIds, LoadMark,
    Merges, Packer, Renames, Restores, Rows, Statement, StorageKey, StoredObject, Ticket, Tickets, Upload, View, Views,
    Writer, Writes,
};
use lakeql_core::{
    AsOf, Chore, Column, DataSource, Ident, LoadId, Maintenance, Records, Restored, Result, SchemaId, StorageOps,
    TableEntry, TableId, TableInfo, TableKind, TableManager, TableName, Version,
};

use crate::watch::Watch;

pub(crate) struct Watched<T> {
    inner: T,
    watch: Arc<Watch>,
}

impl<T> Watched<T> {
    pub fn new(inner: T, watch: &Arc<Watch>) -> Arc<Self> {
        Arc::new(Self { inner, watch: watch.clone() })
    }
}

/// Implements a trait. Each listed method is a `look` or a `change` of the name after `on`, and runs on copies of
/// its arguments, so that it can outlive its caller. A type that is passed by value stands in brackets.
macro_rules! watched {
    ($trait:ident {$(
        $kind:ident $method:ident($($argument:ident: $(&$lent:ty)? $([$given:ty])?),*) -> $reply:ty, on $name:expr;
    )*} $($by_hand:tt)*) => {
        #[async_trait]
        impl $trait for Watched<Arc<dyn $trait>> {
            $(async fn $method(&self, $($argument: $(&$lent)? $($given)?),*) -> Result<$reply> {
                let name = $name.as_str().to_owned();
                let (inner, $($argument),*) = (self.inner.clone(), $($argument.to_owned()),*);
                let call = async move {
                    inner.$method($($(Borrow::<$lent>::borrow(&$argument))? $(<$given>::from($argument))?),*).await
                };
                self.watch.$kind(stringify!($method), &name, call).await
            })*
            $($by_hand)*
        }
    };
}

/// For a call that is about no table or file.
const NOTHING: String = String::new();

watched! {
    DataSource {
        look query(sql: &str) -> Records, on NOTHING;
        look catalogs() -> Vec<Ident>, on NOTHING;
        look schemas(catalog: [Option<Ident>]) -> Vec<SchemaId>, on NOTHING;
        look tables(schema: &SchemaId, prefix: &str) -> Vec<TableEntry>, on NOTHING;
        look describe(table: &TableId) -> Option<TableInfo>, on table.name;
        look read(table: &TableId, as_of: [Option<AsOf>]) -> Records, on table.name;
        look outline(table: &TableId) -> Option<TableInfo>, on table.name;
        look greatest(table: &TableId, column: &Ident) -> Records, on table.name;
        look read_filtered(table: &TableId, filter: &Filter) -> Records, on table.name;
        look history(table: &TableId) -> Vec<Version>, on table.name;
    }

    fn location(&self) -> String {
        self.inner.location()
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        self.inner.resolve(name)
    }

    fn filter(&self, sql: &str, filter: &Filter) -> Result<String> {
        self.inner.filter(sql, filter)
    }

    async fn writer(&self, schema: &SchemaId) -> Result<Writer> {
        let watch = &self.watch;
        let inner = watch.look("writer", "", self.inner.writer(schema)).await?;
        let mut writer = Writer::new(inner.capabilities, Watched::new(inner.tables, watch));
        writer.renames = inner.renames.map(|part| Watched::new(part, watch) as _);
        writer.merges = inner.merges.map(|part| Watched::new(part, watch) as _);
        writer.columns = inner.columns.map(|part| Watched::new(part, watch) as _);
        writer.views = inner.views.map(|part| Watched::new(part, watch) as _);
        writer.load_ids = inner.load_ids.map(|part| Watched::new(part, watch) as _);
        writer.tickets = inner.tickets.map(|part| Watched::new(part, watch) as _);
        writer.file_pages = inner.file_pages.map(|part| Watched::new(part, watch) as _);
        writer.restores = inner.restores.map(|part| Watched::new(part, watch) as _);
        Ok(writer)
    }
}

watched! {
    FilePages {
        look pages(table: &TableId) -> Vec<(String, String)>, on table.name;
        change put_pages(table: &TableId, pages: &[(String, String)], removed: &[String]) -> bool, on table.name;
    }
}

watched! {
    Writes {
        change create_schema(schema: &SchemaId) -> (), on NOTHING;
        change create_staging(table: &TableId, columns: &[Column]) -> (), on table.name;
        change stage(table: &TableId, rows: &Rows) -> Option<u64>, on table.name;
        look count(rows: &Rows) -> u64, on NOTHING;
        change commit(commit: &Commit) -> Effect, on commit.table.id.name;
        change drop_table(kind: [TableKind], table: &TableId) -> (), on table.name;
        change put_note(name: &TableId, text: &str) -> (), on name.name;
        look read_note(name: &TableId) -> Option<String>, on name.name;
        change drop_note(name: &TableId) -> (), on name.name;
        look query_columns(sql: &str) -> Option<Vec<Column>>, on NOTHING;
        look explain(statement: &Statement) -> Option<String>, on NOTHING;
    }

    fn packer(&self, columns: &[Column], max_rows: Option<usize>) -> Result<Box<dyn Packer>> {
        self.inner.packer(columns, max_rows)
    }

    async fn maintain(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
        let (inner, id) = (self.inner.clone(), table.clone());
        let call = async move { inner.maintain(&id, options).await };
        match options.dry_run {
            true => self.watch.look("maintain", table.name.as_str(), call).await,
            false => self.watch.change("maintain", table.name.as_str(), call).await,
        }
    }
}

watched!(Renames {
    change rename(kind: [TableKind], from: &TableId, to: &TableId) -> (), on from.name;
    change create_like(table: &TableId, like: &TableInfo) -> (), on table.name;
    change copy_grants(from: &TableId, to: &TableId) -> (), on to.name;
    change check_rename(scratch: &TableId, renamed: &TableId) -> (), on scratch.name;
});
watched!(Merges { look find_bad_key(check: &KeyCheck) -> Option<Vec<Option<String>>>, on NOTHING; });
watched!(AddsColumns {
    change add_columns(table: &TableId, columns: &[Column]) -> (), on table.name;
    change alter(table: &TableInfo, alteration: &Alteration) -> (), on table.id.name;
    look has_values(table: &TableId, column: &Ident) -> bool, on table.name;
});
watched!(Restores { change restore(table: &TableId, as_of: [AsOf]) -> Restored, on table.name; });
watched!(Views { change publish_view(view: &View) -> (), on view.id.name; });

watched! {
    LoadIds {
        look find(table: &TableId, id: &LoadId) -> Option<i64>, on table.name;
        change record(table: &TableId, mark: &LoadMark, ticket_id: [Option<String>]) -> bool, on table.name;
        look anchor(table: &TableId, ticket_id: &str) -> Option<String>, on table.name;
        look stands(table: &TableId, anchor: &str) -> bool, on table.name;
        look pin(table: &TableId, anchors: [Vec<String>]) -> Vec<String>, on table.name;
        look label(table: &TableId, all: [Vec<Version>], ledger: &[(String, LoadId)]) -> Vec<Version>, on table.name;
    }

    fn are_in_commits(&self) -> bool {
        self.inner.are_in_commits()
    }
}

watched! {
    Tickets {
        look submit(statement: &Statement) -> Option<Ticket>, on NOTHING;
        look settle(table: &TableId, ticket_id: &str) -> Option<bool>, on table.name;
    }

    /// It counts as the call that it stands for.
    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        let (action, table) = match statement {
            Statement::Commit(commit) => ("commit", &commit.table.id),
            Statement::PublishView(view) => ("publish_view", &view.id),
            Statement::Rename(_, from, _) => ("rename", from),
            other => panic!("{other:?} should have no ticket"),
        };
        self.watch.log().tickets.push((table.clone(), ticket.id.clone()));
        let (inner, statement, ticket) = (self.inner.clone(), statement.clone(), ticket.clone());
        self.watch.change(action, table.name.as_str(), async move { inner.start(&statement, &ticket).await }).await
    }
}

watched! {
    TableManager {
        change create(table: &ExternalTable) -> (), on table.id.name;
        change register_partitions(table: &TableId) -> (), on table.name;
        look explain_create(table: &ExternalTable) -> Option<String>, on NOTHING;
    }

    fn folder(&self, table: &TableId) -> Result<StorageKey> {
        self.inner.folder(table)
    }

    fn staging_names(&self, columns: &[Column]) -> Vec<Column> {
        self.inner.staging_names(columns)
    }
}

watched! {
    StorageOps {
        look read(key: &StorageKey) -> Bytes, on key;
        look list(folder: &StorageKey) -> Vec<StoredObject>, on folder;
        look list_level(folder: &StorageKey) -> Listing, on folder;
        change delete(keys: &[StorageKey]) -> (), on keys.first().cloned().unwrap_or_default();
    }

    fn url(&self, key: &StorageKey) -> String {
        self.inner.url(key)
    }

    async fn upload(&self, key: &StorageKey) -> Result<Box<dyn Upload>> {
        self.watch.log().objects.push((self.inner.clone(), key.clone()));
        let upload = self.watch.look("upload", key.as_str(), self.inner.upload(key)).await?;
        Ok(Box::new(Watched { inner: (upload, key.clone()), watch: self.watch.clone() }))
    }

    async fn copy(&self, from: &StorageKey, to: &StorageKey) -> Result<()> {
        self.watch.log().objects.push((self.inner.clone(), to.clone()));
        let (inner, keys) = (self.inner.clone(), (from.clone(), to.clone()));
        self.watch.change("copy", to.as_str(), async move { inner.copy(&keys.0, &keys.1).await }).await
    }
}

#[async_trait]
impl Upload for Watched<(Box<dyn Upload>, StorageKey)> {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let (upload, key) = &mut self.inner;
        self.watch.look("write", key.as_str(), upload.write(bytes)).await
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        let (upload, key) = self.inner;
        self.watch.change("finish", key.as_str(), upload.finish()).await
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        let (upload, key) = self.inner;
        self.watch.look("abort", key.as_str(), upload.abort()).await
    }
}
