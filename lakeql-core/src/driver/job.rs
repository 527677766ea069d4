//! Everything decided about one write to one table, and the commits that follow from it. No I/O.

use std::sync::Mutex;

use arrow::datatypes::Schema;
use chrono::{DateTime, Utc};
use twox_hash::XxHash3_64;

use super::rewrite::Rewrite;
use super::{Target, Task, Terms};
use crate::adapter::{Change, Commit, KeyCheck, KeySync, LoadMark, Origin, Pick, Rows, WhenMatched, staged_columns};
use crate::conform::{Conformer, Fill, Rules, Shape};
use crate::{Column, Ident, LoadStrategy, Result, SchemaMode, TableDefinition, TableId, TableInfo, WriteOptions};

/// Everything decided about one write to one table.
pub struct Job {
    /// The table.
    pub target: Target,
    /// Never `FullLoadAppend`, which is two jobs.
    pub load: LoadStrategy,
    /// The write's options.
    pub options: WriteOptions,
    /// What the strategy found and promised.
    pub terms: Terms,
    /// Where the rows are, if they stay inside the engine.
    pub query: Option<Origin>,
    /// Whether the input has no rows, so that this load empties the table.
    pub is_empty: bool,
    pub(crate) shape: Shape,
    /// Set if it is a full load only so that the table gets wider columns.
    pub(super) rewrite: Option<Rewrite>,
    /// The columns that were added or widened ahead of the commit.
    pub(super) changed_early: Mutex<Vec<Ident>>,
}

impl Job {
    pub(super) fn new(Task { target, load, options, .. }: Task, terms: Terms, shape: Shape) -> Self {
        Self {
            target,
            load,
            options,
            terms,
            shape,
            query: None,
            is_empty: false,
            rewrite: None,
            changed_early: Mutex::default(),
        }
    }

    /// The table when the write began.
    pub fn existing(&self) -> Option<&TableInfo> {
        self.terms.existing.as_ref()
    }

    /// The table after the write, as its catalog must declare it.
    pub fn definition(&self) -> TableDefinition {
        self.shape.declared(&self.target.writer.capabilities)
    }

    /// The columns of the batches that are staged.
    pub fn staged_columns(&self) -> Vec<Column> {
        staged_columns(&self.shape.sent, self.is_numbered())
    }

    /// For each level of the table's partitioning, the position of its column among the staged ones.
    pub fn partition_columns(&self) -> Vec<usize> {
        self.shape.partition_positions()
    }

    /// Whether it replaces all rows.
    pub fn is_full_load(&self) -> bool {
        self.load == LoadStrategy::FullLoad
    }

    /// The staged rows, so many if that is known, as the engine reads them at `origin`.
    pub fn rows(&self, origin: Origin, count: Option<u64>) -> Rows {
        let (columns, presence) = (self.shape.sent.clone(), self.shape.presence.clone());
        let (numbered, deletion) = (self.is_numbered(), self.shape.deletion.clone());
        Rows { origin, columns, numbered, count, pick: self.pick(), presence, deletion }
    }

    /// The commit that creates a table of this name with the rows.
    pub fn create(&self, name: &TableId, rows: &Rows) -> Commit {
        self.commit(TableInfo::new(name.clone(), self.definition()), rows, Change::Create)
    }

    /// The commit that does the load to an existing table.
    pub fn change(&self, table: &TableInfo, rows: &Rows) -> Commit {
        let merge = |matched, insert| Change::Merge { keys: self.keys(), matched, insert };
        let update = WhenMatched::Update { version: self.version() };
        let change = match self.load {
            LoadStrategy::Append | LoadStrategy::FullLoadAppend => Change::Append,
            LoadStrategy::FullLoad => {
                let redefines = self.options.schema == SchemaMode::Replace;
                Change::Replace { definition: redefines.then(|| self.definition()) }
            }
            LoadStrategy::OverwritePartitions => Change::OverwritePartitions,
            LoadStrategy::Upsert(_) | LoadStrategy::Scd2(_) => merge(update, true),
            LoadStrategy::Update(_) => merge(update, false),
            LoadStrategy::InsertIgnore(_) => merge(WhenMatched::Keep, true),
            LoadStrategy::InsertStrict(_) => merge(WhenMatched::Fail, true),
            LoadStrategy::Delete(_) => merge(WhenMatched::Delete, false),
        };
        Commit { sync: self.sync(), ..self.commit(table.clone(), rows, change) }
    }

    fn sync(&self) -> Option<KeySync> {
        let keys = self.load.keys().filter(|_| self.options.syncs(&self.load))?;
        let given =
            self.shape.values().iter().zip(&self.shape.fills).filter(|(_, fill)| matches!(fill, Fill::Input(_)));
        Some(KeySync {
            compared: given.map(|(column, _)| column.name.clone()).filter(|name| !keys.contains(name)).collect(),
            deletes_missing: self.options.delete_missing,
            keeps_versions: matches!(self.load, LoadStrategy::Scd2(_)),
        })
    }

    pub(crate) fn commit(&self, table: TableInfo, rows: &Rows, change: Change) -> Commit {
        let base = self.rewrite.as_ref().and_then(|rewrite| rewrite.base);
        let (auto_increment, cancel) = (self.auto_increment().cloned(), self.target.cancel.clone());
        Commit { auto_increment, base, cancel, ..Commit::new(table, rows.clone(), change) }
    }

    /// Warns if a full load leaves columns that the table keeps without any value.
    pub(super) fn warn_of_emptied_columns(&self) {
        let Some(table) = self.existing().filter(|_| self.is_full_load() && !self.is_empty && !self.keeps_old_rows())
        else {
            return;
        };
        let (filled, kept) = (self.shape.filled(), self.shape.definition.columns.iter().map(|column| &column.name));
        let emptied = kept.filter(|name| !filled.contains(name) && Some(*name) != self.auto_increment());
        let names = Vec::from_iter(emptied.map(Ident::to_string)).join(", ");
        if !names.is_empty() {
            self.target.warn(format!(
                "the input lacks these columns of {}, which are now NULL in every row: {names}",
                table.id
            ));
        }
    }

    /// Fails if an input column's type could never be stored.
    pub(super) fn conformer(&self, input: &Schema, load_time: DateTime<Utc>) -> Result<Conformer> {
        let rules = Rules {
            capabilities: &self.target.writer.capabilities,
            options: &self.options,
            keys: self.load.keys().unwrap_or_default(),
            allows_repeats: self.allows_repeats(),
            numbered: self.is_numbered(),
            serializer: self.terms.serializer.as_deref(),
        };
        Conformer::new(&self.shape, &rules, input, load_time)
    }

    pub(crate) fn is_numbered(&self) -> bool {
        self.pick().is_some() || self.auto_increment().is_some()
    }

    pub(crate) fn auto_increment(&self) -> Option<&Ident> {
        let inserts = !matches!(self.load, LoadStrategy::Update(_) | LoadStrategy::Delete(_));
        let name = self.options.auto_increment.as_ref().filter(|_| inserts)?;
        self.shape.definition.column(name).map(|column| &column.name)
    }

    fn pick(&self) -> Option<Pick> {
        let picks = match self.load {
            LoadStrategy::Delete(_) => false,
            LoadStrategy::InsertIgnore(_) => true,
            _ => self.options.picks_last(),
        };
        picks.then(|| Pick { keys: self.keys(), version: self.version(), last: self.options.picks_last() })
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
    pub(super) fn mark(&self, input_hash: u64) -> Option<LoadMark> {
        let load = self.rewrite.as_ref().map_or(&self.load, |rewrite| &rewrite.load);
        let manner = [load.name(), if self.options.delete_missing { " delete_missing" } else { "" }].concat();
        let hash = XxHash3_64::oneshot_with_seed(input_hash, manner.as_bytes());
        let fingerprint = self.options.files.as_ref().map_or((hash >> 1) as i64, |batch| batch.link.fingerprint);
        self.options.load_id.clone().map(|id| LoadMark { id, fingerprint })
    }

    /// Whether the commit compares or keeps the table's values of a column.
    pub(crate) fn reads(&self, name: &Ident) -> bool {
        self.keys().contains(name)
            || self.version().as_ref() == Some(name)
            || self.shape.presence.iter().any(|(it, _)| it == name)
    }

    /// Whether a key may stand more than once in the input.
    fn allows_repeats(&self) -> bool {
        self.pick().is_some() || matches!(self.load, LoadStrategy::Delete(_))
    }

    /// Whether the staged rows may hold a NULL or repeated key. Conforming finds NULLs.
    pub(super) fn needs_key_check(&self) -> bool {
        self.load.keys().is_some() && (self.query.is_some() || !self.allows_repeats())
    }

    pub(super) fn key_check(&self, rows: &Rows) -> KeyCheck {
        KeyCheck { rows: rows.clone(), keys: self.keys(), allow_repeats: self.allows_repeats() }
    }
}
