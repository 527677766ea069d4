//! External tables, views and notes in memory. Readers see the files of registered partitions.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use lakeql_core::arrow::array::{RecordBatch, StringArray, new_null_array};
use lakeql_core::{
    AsOf, Capabilities, Column, Condition, DataSource, Effect, Error, ExternalFiles, ExternalTable, FileSupport, Ident,
    Origin, Partitioning, Records, Result, Rows, SchemaId, Statement, StorageKey, TableDefinition, TableEntry, TableId,
    TableInfo, TableKind, TableManager, TableName, Ticket, text,
};
use percent_encoding::percent_decode_str;

use crate::files::Files;

pub struct Catalog {
    files: Files,
    entries: Mutex<Entries>,
    /// Whether each ticket that was started or settled has landed.
    tickets: tokio::sync::Mutex<HashMap<String, bool>>,
    pub quirks: Mutex<Quirks>,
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
        Ok(Some(TableInfo { kind, external, ..TableInfo::new(id.clone(), definition) }))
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
        Self { files, entries: Mutex::default(), tickets: Default::default(), quirks: Mutex::default() }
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

    async fn capabilities(&self, _: &SchemaId) -> Result<Capabilities> {
        let (partitioning, files) = (Partitioning::Folders, FileSupport::ExternalTables);
        Ok(Capabilities { partitioning, files, add_columns: true, ..Capabilities::basic("simulated") })
    }

    async fn execute(&self, statement: &Statement) -> Result<Effect> {
        let (mut entries, mut effect) = (self.entries().await, Effect::default());
        match statement {
            Statement::CreateSchema(_) | Statement::CopyGrants { .. } => {}
            Statement::Count(Rows { origin: Origin::External(id), .. }) => {
                let (table, partitions) = entries.table(id)?;
                let contents = self.files.contents(&table.folder);
                let seen = contents.iter().filter(|(path, _)| partitions.contains(folder_of(path)));
                effect.rows = Some(seen.map(|(_, batch)| batch.num_rows() as u64).sum());
            }
            Statement::AddColumns { table, columns } => {
                let present = &mut entries.table(table)?.0.definition;
                let new: Vec<_> = columns.iter().filter(|new| present.column(&new.name).is_none()).cloned().collect();
                present.columns.extend(new);
            }
            Statement::PublishView { view, table, definition, replace } => {
                entries.table(table)?;
                if *replace && matches!(entries.0.get(view), Some(Entry::View(..))) {
                    entries.0.remove(view);
                }
                entries.create(view, Entry::View(table.clone(), definition.clone()))?;
                if !replace && self.quirks.lock().unwrap().disowns_views {
                    entries.check_free(view)?;
                }
            }
            Statement::Rename { from, to, .. } => {
                self.check_renames()?;
                if entries.0.contains_key(from) {
                    entries.check_free(to)?;
                }
                let entry = entries.0.remove(from).ok_or_else(|| Error::missing_table(from))?;
                entries.create(to, entry)?;
                if self.quirks.lock().unwrap().disowns_renames {
                    return Err(Error::missing_table(from));
                }
            }
            Statement::Drop { table, .. } | Statement::DropNote(table) => drop(entries.0.remove(table)),
            Statement::PutNote { name, text } => entries.create(name, Entry::Note(text.clone()))?,
            Statement::ReadNote(name) => {
                if let Some(Entry::Note(text)) = entries.0.get(name) {
                    effect.text = Some(text.clone());
                }
            }
            other => panic!("a catalog of external tables should never be sent {other:?}"),
        }
        Ok(effect)
    }

    async fn submit(&self, _: &Statement) -> Result<Option<Ticket>> {
        Ok(Some(Ticket { id: uuid::Uuid::new_v4().to_string(), handle: String::new() }))
    }

    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        let mut tickets = self.tickets.lock().await;
        if tickets.contains_key(&ticket.id) {
            return Err(Error::cancelled("the statement was stopped"));
        }
        let result = self.execute(statement).await;
        tickets.insert(ticket.id.clone(), result.is_ok());
        result
    }

    async fn settle(&self, _: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        let landed = *self.tickets.lock().await.entry(ticket_id.into()).or_default();
        Ok(Some(landed).filter(|_| !self.quirks.lock().unwrap().forgets))
    }

    async fn check_rename(&self, _: &TableId, _: &TableId) -> Result<()> {
        self.check_renames()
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
