//! External tables, views and notes in memory. Readers see the files of registered partitions.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use lakeql_core::adapter::{
    AddsColumns, Capabilities, Commit, Effect, ExternalTable, FileSupport, Origin, Partitioning, Renames, Rows,
    Statement, StorageKey, Ticket, Tickets, View, Views, Writer, Writes,
};
use lakeql_core::arrow::array::{RecordBatch, StringArray, new_null_array};
use lakeql_core::{
    AsOf, Column, Condition, DataSource, Error, ExternalFiles, Ident, Records, Result, SchemaId, TableDefinition,
    TableEntry, TableId, TableInfo, TableKind, TableManager, TableName, text,
};
use percent_encoding::percent_decode_str;

use crate::files::Files;

#[derive(Clone)]
pub struct Catalog {
    files: Files,
    entries: Arc<Mutex<Entries>>,
    /// Whether each ticket that was started or settled has landed.
    tickets: Arc<tokio::sync::Mutex<HashMap<String, bool>>>,
    pub quirks: Arc<Mutex<Quirks>>,
}

/// How real catalogs depart from the ideal.
#[derive(Default)]
pub struct Quirks {
    pub refuses_renames: bool,
    /// Every rename is made, and then reported as not found.
    pub disowns_renames: bool,
    /// Every new view is made, and then reported as existing.
    pub disowns_views: bool,
    pub refuses_partitions: bool,
    /// It does not remember whether a statement landed.
    pub forgets: bool,
    /// What the next calls of `describe` answer from a cache.
    pub cached: Vec<TableInfo>,
}

#[derive(Default)]
struct Entries(HashMap<TableId, Entry>);

enum Entry {
    /// With the folders of its registered partitions.
    Table(ExternalTable, BTreeSet<String>),
    View(TableId, TableDefinition),
    Note(String),
}

impl Entries {
    fn create(&mut self, id: &TableId, entry: Entry) -> Result<()> {
        self.check_free(id)?;
        self.0.insert(id.clone(), entry);
        Ok(())
    }

    fn check_free(&self, id: &TableId) -> Result<()> {
        match self.0.contains_key(id) {
            true => Err(Error::query(format!("{id} exists")).with_condition(Condition::AlreadyExists)),
            false => Ok(()),
        }
    }

    fn table(&mut self, id: &TableId) -> Result<(&mut ExternalTable, &mut BTreeSet<String>)> {
        match self.0.get_mut(id) {
            Some(Entry::Table(table, partitions)) => Ok((table, partitions)),
            _ => Err(Error::missing_table(id)),
        }
    }

    fn describe(&mut self, id: &TableId) -> Result<Option<TableInfo>> {
        let (kind, holder, definition) = match self.0.get(id) {
            Some(Entry::Table(table, _)) => (TableKind::Table, id.clone(), table.definition.clone()),
            Some(Entry::View(table, definition)) => (TableKind::View, table.clone(), definition.clone()),
            _ => return Ok(None),
        };
        let (table, _) = self.table(&holder).map_err(|_| Error::query(format!("the view {id} has lost its table")))?;
        let (location, format) = (table.location.clone(), table.format.name.into());
        let external = Some(ExternalFiles { table: holder, location, format, special_layout: None });
        let mut info = TableInfo::new(id.clone(), definition);
        (info.kind, info.external) = (kind, external);
        Ok(Some(info))
    }
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A file's rows in these columns, with partition values taken from its path.
fn rows_of(path: &str, batch: &RecordBatch, columns: &[Column]) -> Result<RecordBatch> {
    let array = |column: &Column| {
        let mut pairs = folder_of(path).split('/').filter_map(|segment| segment.split_once('='));
        if let Some((_, value)) = pairs.find(|(name, _)| column.name.matches(name)) {
            let value =
                (value != "__HIVE_DEFAULT_PARTITION__").then(|| percent_decode_str(value).decode_utf8().unwrap());
            let texts: StringArray = std::iter::repeat_n(value, batch.num_rows()).collect();
            return text::parse_array(&texts, &column.ty).unwrap();
        }
        match batch.schema_ref().fields().iter().position(|field| column.name.matches(field.name())) {
            Some(position) => batch.column(position).clone(),
            None => new_null_array(&column.ty.to_arrow(), batch.num_rows()),
        }
    };
    Ok(RecordBatch::try_new(Column::to_arrow_schema(columns), columns.iter().map(array).collect())?)
}

impl Catalog {
    pub fn over(files: Files) -> Self {
        Self { files, entries: Arc::default(), tickets: Arc::default(), quirks: Arc::default() }
    }

    fn check_renames(&self) -> Result<()> {
        if self.quirks.lock().unwrap().refuses_renames { Err(Error::unsupported("no renames here")) } else { Ok(()) }
    }

    /// Lets other writers in between any two calls.
    async fn entries(&self) -> MutexGuard<'_, Entries> {
        tokio::task::yield_now().await;
        self.entries.lock().unwrap()
    }
}

#[async_trait]
impl DataSource for Catalog {
    fn location(&self) -> String {
        "memory".into()
    }

    fn resolve(&self, name: &TableName) -> Result<TableId> {
        let schema = name.schema.clone().ok_or_else(|| Error::config("name a schema"))?;
        Ok(SchemaId { catalog: None, name: schema }.table(name.table.to_lowercase()))
    }

    async fn query(&self, _: &str) -> Result<Records> {
        Err(Error::unsupported("this catalog has no SQL"))
    }

    async fn catalogs(&self) -> Result<Vec<Ident>> {
        Ok(Vec::new())
    }

    async fn schemas(&self, _: Option<Ident>) -> Result<Vec<SchemaId>> {
        Err(Error::unsupported("this catalog keeps no list of schemas"))
    }

    async fn tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        let entries = self.entries().await;
        let found = entries.0.iter().filter(|(id, _)| id.schema == *schema && id.name.as_str().starts_with(prefix));
        let kind = |entry: &Entry| if matches!(entry, Entry::Table(..)) { TableKind::Table } else { TableKind::View };
        Ok(found.map(|(id, entry)| TableEntry { name: id.name.clone(), kind: kind(entry) }).collect())
    }

    async fn describe(&self, table: &TableId) -> Result<Option<TableInfo>> {
        let cached = self.quirks.lock().unwrap().cached.pop();
        if cached.is_some() { Ok(cached) } else { self.entries().await.describe(table) }
    }

    async fn read(&self, id: &TableId, as_of: Option<AsOf>) -> Result<Records> {
        if as_of.is_some() {
            return Err(Error::unsupported("this catalog keeps no history"));
        }
        let mut entries = self.entries().await;
        let info = entries.describe(id)?.ok_or_else(|| Error::missing_table(id))?;
        let (table, partitions) = entries.table(&info.external.unwrap().table)?;
        let mut contents = self.files.contents(&table.folder);
        contents.retain(|(path, _)| partitions.contains(folder_of(path)));
        let columns = &info.definition.columns;
        let batches = contents.iter().map(|(path, batch)| rows_of(path, batch, columns)).collect::<Result<_>>()?;
        Ok(Records::from_batches(Column::to_arrow_schema(columns), batches))
    }

    async fn writer(&self, _: &SchemaId) -> Result<Writer> {
        let (partitioning, files, this) = (Partitioning::Folders, FileSupport::ExternalTables, Arc::new(self.clone()));
        let mut writer =
            Writer::new(Capabilities { partitioning, files, ..Capabilities::basic("simulated") }, this.clone());
        writer.renames = Some(this.clone());
        writer.columns = Some(this.clone());
        writer.views = Some(this.clone());
        writer.tickets = Some(this);
        Ok(writer)
    }
}

fn never(what: &str) -> ! {
    panic!("a catalog of external tables should never be asked to {what}")
}

#[async_trait]
impl Writes for Catalog {
    async fn create_schema(&self, _: &SchemaId) -> Result<()> {
        Ok(())
    }

    async fn create_staging(&self, _: &TableId, _: &[Column]) -> Result<()> {
        never("create a staging table")
    }

    async fn stage(&self, _: &TableId, _: &Rows) -> Result<Option<u64>> {
        never("stage rows")
    }

    async fn count(&self, rows: &Rows) -> Result<u64> {
        let Origin::External(id) = &rows.origin else { never("count other rows") };
        let mut entries = self.entries().await;
        let (table, partitions) = entries.table(id)?;
        let contents = self.files.contents(&table.folder);
        let seen = contents.iter().filter(|(path, _)| partitions.contains(folder_of(path)));
        Ok(seen.map(|(_, batch)| batch.num_rows() as u64).sum())
    }

    async fn commit(&self, _: &Commit) -> Result<Effect> {
        never("commit rows")
    }

    async fn drop_table(&self, _: TableKind, table: &TableId) -> Result<()> {
        self.drop_note(table).await
    }

    async fn put_note(&self, name: &TableId, text: &str) -> Result<()> {
        self.entries().await.create(name, Entry::Note(text.into()))
    }

    async fn read_note(&self, name: &TableId) -> Result<Option<String>> {
        Ok(if let Some(Entry::Note(text)) = self.entries().await.0.get(name) { Some(text.clone()) } else { None })
    }

    async fn drop_note(&self, name: &TableId) -> Result<()> {
        self.entries().await.0.remove(name);
        Ok(())
    }
}

#[async_trait]
impl Renames for Catalog {
    async fn rename(&self, _: TableKind, from: &TableId, to: &TableId) -> Result<()> {
        let mut entries = self.entries().await;
        self.check_renames()?;
        if entries.0.contains_key(from) {
            entries.check_free(to)?;
        }
        let entry = entries.0.remove(from).ok_or_else(|| Error::missing_table(from))?;
        entries.create(to, entry)?;
        if self.quirks.lock().unwrap().disowns_renames { Err(Error::missing_table(from)) } else { Ok(()) }
    }

    async fn create_like(&self, _: &TableId, _: &TableInfo) -> Result<()> {
        never("create a table like another")
    }

    async fn copy_grants(&self, _: &TableId, _: &TableId) -> Result<()> {
        Ok(())
    }

    async fn check_rename(&self, _: &TableId, _: &TableId) -> Result<()> {
        self.check_renames()
    }
}

#[async_trait]
impl AddsColumns for Catalog {
    async fn add_columns(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        let mut entries = self.entries().await;
        let present = &mut entries.table(table)?.0.definition;
        let new: Vec<_> = columns.iter().filter(|new| present.column(&new.name).is_none()).cloned().collect();
        present.columns.extend(new);
        Ok(())
    }
}

#[async_trait]
impl Views for Catalog {
    async fn publish_view(&self, view: &View) -> Result<()> {
        let mut entries = self.entries().await;
        entries.table(&view.table)?;
        if view.replace && matches!(entries.0.get(&view.id), Some(Entry::View(..))) {
            entries.0.remove(&view.id);
        }
        entries.create(&view.id, Entry::View(view.table.clone(), view.definition.clone()))?;
        if !view.replace && self.quirks.lock().unwrap().disowns_views { entries.check_free(&view.id) } else { Ok(()) }
    }
}

#[async_trait]
impl Tickets for Catalog {
    async fn submit(&self, _: &Statement) -> Result<Option<Ticket>> {
        Ok(Some(Ticket { id: uuid::Uuid::new_v4().to_string(), handle: String::new() }))
    }

    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        let mut tickets = self.tickets.lock().await;
        if tickets.contains_key(&ticket.id) {
            return Err(Error::cancelled("the statement was stopped"));
        }
        let result = match statement {
            Statement::PublishView(view) => self.publish_view(view).await,
            Statement::Rename(kind, from, to) => self.rename(*kind, from, to).await,
            _ => never("start anything but a view or a rename"),
        };
        tickets.insert(ticket.id.clone(), result.is_ok());
        result.map(|()| Effect::default())
    }

    async fn settle(&self, _: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        let landed = *self.tickets.lock().await.entry(ticket_id.into()).or_default();
        Ok(Some(landed).filter(|_| !self.quirks.lock().unwrap().forgets))
    }
}

#[async_trait]
impl TableManager for Catalog {
    fn folder(&self, table: &TableId) -> Result<StorageKey> {
        StorageKey::parse(&format!("{}/{}", table.schema.name, table.name))
    }

    async fn create(&self, table: &ExternalTable) -> Result<()> {
        let whole = table.definition.partitioning.is_empty().then(String::new);
        self.entries().await.create(&table.id, Entry::Table(table.clone(), whole.into_iter().collect()))
    }

    async fn register_partitions(&self, id: &TableId) -> Result<()> {
        let mut entries = self.entries().await;
        let (table, partitions) = entries.table(id)?;
        if self.quirks.lock().unwrap().refuses_partitions || table.definition.partitioning.is_empty() {
            return Err(Error::query("these partitions cannot be registered"));
        }
        partitions.extend(self.files.contents(&table.folder).iter().map(|(path, _)| folder_of(path).to_owned()));
        Ok(())
    }
}
