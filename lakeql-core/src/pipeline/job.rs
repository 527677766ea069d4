//! Everything decided about one write to one table, and the statements that follow from it. No I/O.

use twox_hash::XxHash3_64;

use super::route::is_view;
use super::{Route, Target};
use crate::conform::Shape;
use crate::recovery::Naming;
use crate::scratch::Role;
use crate::statement::staged_columns;
use crate::{
    Change, Column, Commit, Error, ExternalTable, Guarantee, Ident, LoadMark, LoadStrategy, Origin, Pick, Publish,
    Result, Rows, SchemaId, SchemaMode, Statement, StorageKey, TableDefinition, TableId, TableInfo, WhenMatched,
    WriteOptions,
};

pub(crate) struct Job {
    pub target: Target,
    /// Never `FullLoadAppend`, which is two jobs.
    pub load: LoadStrategy,
    pub options: WriteOptions,
    /// The table when the write began.
    pub existing: Option<TableInfo>,
    pub route: Route,
    pub guarantee: Guarantee,
    /// The fingerprint that the table had for the load id when the write began.
    pub recorded: Option<i64>,
    /// The object that an earlier run of this load may still write.
    pub late_object: Option<StorageKey>,
    pub shape: Shape,
    /// The schema of the staging table.
    pub staging: SchemaId,
    pub parallel_inserts: usize,
}

impl Job {
    pub fn is_full_load(&self) -> bool {
        self.load == LoadStrategy::FullLoad
    }

    /// Whether the load id is kept in the ledger, rather than by the commit itself.
    pub fn uses_ledger(&self) -> bool {
        self.options.load_id.is_some() && !self.target.records_load_ids()
    }

    /// Whether the commit needs the table to itself, because the engine does not order its writers.
    pub fn needs_claim(&self, table: Option<&TableInfo>) -> bool {
        let lone_object = matches!(self.route, Route::AppendObject(_)) && self.shape.added.is_empty();
        self.uses_ledger() || (self.target.swaps() && !lone_object) || self.misses_rivals(table)
    }

    /// Whether the commit depends on all partitions, and would not clash with one that wrote to others.
    pub fn misses_rivals(&self, table: Option<&TableInfo>) -> bool {
        (self.load.keys().is_some() || self.is_full_load() || self.auto_increment().is_some())
            && !self.target.capabilities.partitions_clash
            && table.is_some_and(|table| !table.definition.partitioning.is_empty())
    }

    /// Whether the table that the write found has to be renamed aside.
    pub fn renames_its_table(&self) -> bool {
        let flips = |table| self.route == Route::Generation(Publish::View) && is_view(table);
        self.is_full_load() && self.target.swaps() && self.existing.as_ref().is_some_and(|table| !flips(table))
    }

    /// What a commit does that takes the public name from `current`, by the statement with this ticket.
    pub fn naming(&self, current: Option<&TableInfo>, ticket: Option<String>) -> Naming {
        Naming {
            ticket,
            replaces: current.is_some(),
            publishes: matches!(self.route, Route::Generation(_)),
            supersedes: current.and_then(|table| self.target.generation(table)),
            rows: None,
        }
    }

    /// Whether a query's rows can go straight into the table, as nothing must be known about them first.
    pub fn appends_query_directly(&self) -> bool {
        self.load == LoadStrategy::Append && self.existing.is_some() && !self.is_numbered() && !self.uses_ledger()
    }

    pub fn is_numbered(&self) -> bool {
        self.pick().is_some() || self.auto_increment().is_some()
    }

    pub fn auto_increment(&self) -> Option<&Ident> {
        let inserts = !matches!(self.load, LoadStrategy::Update(_) | LoadStrategy::Delete(_));
        let name = self.options.auto_increment.as_ref().filter(|_| inserts)?;
        self.shape.definition.column(name).map(|column| &column.name)
    }

    fn pick(&self) -> Option<Pick> {
        let picks = match self.load {
            LoadStrategy::Delete(_) => false,
            LoadStrategy::InsertIgnore(_) => true,
            _ => self.options.keep_last,
        };
        picks.then(|| Pick { keys: self.keys(), version: self.version(), last: self.options.keep_last })
    }

    /// The key columns, spelled as the table spells them.
    fn keys(&self) -> Vec<Ident> {
        self.load.keys().unwrap_or_default().iter().map(|key| self.spelled(key)).collect()
    }

    fn version(&self) -> Option<Ident> {
        self.options.version_column.as_ref().map(|name| self.spelled(name))
    }

    fn spelled(&self, name: &Ident) -> Ident {
        self.shape.definition.column(name).map_or(name, |column| &column.name).clone()
    }

    /// The proof of this load, given the hash of its input.
    pub fn mark(&self, input_hash: u64) -> Option<LoadMark> {
        let hash = XxHash3_64::oneshot_with_seed(input_hash, self.load.name().as_bytes());
        self.options.load_id.clone().map(|id| LoadMark { id, fingerprint: (hash >> 1) as i64 })
    }

    pub fn staged_columns(&self) -> Vec<Column> {
        staged_columns(&self.shape.sent, self.is_numbered())
    }

    pub fn staging_table(&self, stamp: u64) -> TableId {
        self.staging.table(self.target.scratch(Role::Stage, stamp).name)
    }

    pub fn rows(&self, origin: Origin, count: Option<u64>) -> Rows {
        Rows { origin, columns: self.shape.sent.clone(), numbered: self.is_numbered(), count, pick: self.pick() }
    }

    /// Whether a key may stand more than once in the input.
    pub fn allows_repeats(&self) -> bool {
        self.pick().is_some() || matches!(self.load, LoadStrategy::Delete(_))
    }

    /// The search for NULL or repeated keys, unless nothing is left to find. Conforming finds NULLs.
    pub fn key_check(&self, rows: &Rows, conformed: bool) -> Option<Statement> {
        let allow_repeats = self.allows_repeats();
        let settled = conformed && (allow_repeats || rows.count == Some(1));
        (self.load.keys().is_some() && !settled).then(|| Statement::FindBadKey {
            rows: rows.clone(),
            keys: self.keys(),
            allow_repeats,
        })
    }

    /// The external table over this run's files, on the routes that have one.
    pub fn external_table(&self) -> Result<Option<ExternalTable>> {
        let target = &self.target;
        let (id, role, definition) = match self.route {
            Route::External => {
                let columns = target.store()?.tables.staging_names(&self.staged_columns());
                (self.staging_table(0), Role::Stage, TableDefinition::new(columns))
            }
            Route::Generation(publish) => {
                let id = target.scratch(if publish == Publish::View { Role::Data } else { Role::Next }, 0);
                let properties = self.options.table_properties.clone();
                (id, Role::Data, TableDefinition { properties, ..self.shape.declared(&target.capabilities) })
            }
            _ => return Ok(None),
        };
        let (store, folder) = (target.store()?, target.key(role, &target.run)?);
        Ok(Some(ExternalTable {
            id,
            definition,
            location: store.storage.url(&folder),
            folder,
            format: store.serializer.format(),
            direct: self.route == Route::Generation(Publish::Table),
        }))
    }

    /// Points `view` at this run's generation.
    pub fn publish_view(&self, view: &TableId, replace: bool) -> Statement {
        let (table, definition) = (self.target.scratch(Role::Data, 0), self.shape.definition.clone());
        Statement::PublishView { view: view.clone(), table, definition, replace }
    }

    /// The commit that creates a table of this name with the rows.
    pub fn create(&self, name: &TableId, rows: &Rows) -> Commit {
        let table = TableInfo::new(name.clone(), self.shape.declared(&self.target.capabilities));
        self.commit(table, rows, Change::Create)
    }

    /// The commit that does the load to an existing table.
    pub fn change(&self, table: &TableInfo, rows: &Rows) -> Commit {
        let merge = |matched, insert| Change::Merge { keys: self.keys(), matched, insert };
        let update = WhenMatched::Update { version: self.version() };
        let change = match self.load {
            LoadStrategy::Append | LoadStrategy::FullLoadAppend => Change::Append,
            LoadStrategy::FullLoad => {
                let redefines = self.options.schema == SchemaMode::Replace;
                Change::Replace { definition: redefines.then(|| self.shape.declared(&self.target.capabilities)) }
            }
            LoadStrategy::OverwritePartitions => Change::OverwritePartitions,
            LoadStrategy::Upsert(_) => merge(update, true),
            LoadStrategy::Update(_) => merge(update, false),
            LoadStrategy::InsertIgnore(_) => merge(WhenMatched::Keep, true),
            LoadStrategy::InsertStrict(_) => merge(WhenMatched::Fail, true),
            LoadStrategy::Delete(_) => merge(WhenMatched::Delete, false),
        };
        self.commit(table.clone(), rows, change)
    }

    /// The commit that fills the table that a swap will put in the place of `current`, and
    /// the statement that creates that table first, if the commit does not.
    pub fn fill_next(&self, current: Option<&TableInfo>, rows: &Rows) -> (Option<Statement>, Commit) {
        let next = self.target.scratch(Role::Next, 0);
        match current.filter(|_| self.options.schema != SchemaMode::Replace) {
            None => (None, self.create(&next, rows)),
            Some(current) => {
                let mut like = current.clone();
                let gained = self.shape.sent.iter().filter(|column| current.definition.column(&column.name).is_none());
                like.definition.columns.extend(gained.cloned());
                like.definition =
                    Shape { definition: like.definition, ..self.shape.clone() }.declared(&self.target.capabilities);
                let commit = self.commit(TableInfo { id: next.clone(), ..like.clone() }, rows, Change::Append);
                (Some(Statement::CreateLike { table: next, like: Box::new(like) }), commit)
            }
        }
    }

    fn commit(&self, table: TableInfo, rows: &Rows, change: Change) -> Commit {
        let auto_increment = self.auto_increment().cloned();
        Commit { table, rows: rows.clone(), change, auto_increment, load: None, slice: None }
    }
}

/// Whether input with no rows empties the table, or leaves it alone. Emptying must be asked for.
pub(crate) fn empties_table(target: &Target, load: &LoadStrategy, options: &WriteOptions) -> Result<bool> {
    match load {
        LoadStrategy::FullLoad if !options.allow_empty => {
            Err(Error::input(format!("the input has no rows, and a full load would empty {}", target.id))
                .advise("Set `allow_empty` if that is meant"))
        }
        load => Ok(*load == LoadStrategy::FullLoad),
    }
}
