//! The write half of an adapter: a trait for each thing that a catalog can do.
//!
//! Each method's documentation is its contract. An error says by its [`Outcome`](crate::Outcome) whether the
//! operation may have taken effect. Dropping a future cancels the operation where the engine can.

use std::sync::Arc;

use async_trait::async_trait;

use super::packer::BatchPacker;
use super::{
    Alteration, Capabilities, Commit, Effect, FilePages, KeyCheck, LoadMark, Packer, Replace, Rows, Statement, View,
};
use crate::{
    AsOf, Chore, Column, Error, Ident, LoadId, Maintenance, Restored, Result, SchemaId, TableId, TableInfo, TableKind,
    Version,
};

/// One catalog, as a write sees it. It has an ability if the field that holds its trait is set.
///
/// The operations also get names in the source's other catalogs, where staging tables may be.
#[derive(Clone)]
#[non_exhaustive]
pub struct Writer {
    /// Its types, names and partitioning.
    pub capabilities: Capabilities,
    /// What every catalog does.
    pub tables: Arc<dyn Writes>,
    /// Gives full loads where no commit replaces rows, and new tables of more partitions than a statement writes.
    pub renames: Option<Arc<dyn Renames>>,
    /// Gives keyed loads, partition overwrites and auto-increment columns.
    pub merges: Option<Arc<dyn Merges>>,
    /// Gives schema `evolve`.
    pub columns: Option<Arc<dyn AddsColumns>>,
    /// Gives external tables an atomic full load, and every type.
    pub views: Option<Arc<dyn Views>>,
    /// Gives load ids with no ledger.
    pub load_ids: Option<Arc<dyn LoadIds>>,
    /// Lets a rerun learn what became of a commit that was cut off.
    pub tickets: Option<Arc<dyn Tickets>>,
    /// Gives the record of loaded files with no notes.
    pub file_pages: Option<Arc<dyn FilePages>>,
    /// Gives `restore`.
    pub restores: Option<Arc<dyn Restores>>,
}

impl Writer {
    /// A catalog that can append, and do what its capabilities say. Set the other fields for the rest.
    pub fn new(capabilities: Capabilities, tables: Arc<dyn Writes>) -> Self {
        Self {
            capabilities,
            tables,
            renames: None,
            merges: None,
            columns: None,
            views: None,
            load_ids: None,
            tickets: None,
            file_pages: None,
            restores: None,
        }
    }

    /// Whether the catalog replaces tables by renaming, and so does not order its writers.
    pub fn swaps(&self) -> bool {
        self.capabilities.replace == Replace::RenameSwap
    }

    /// Whether a commit records its load id. A swap would lose the ids with the table.
    pub fn commits_record_load_ids(&self) -> bool {
        self.load_ids.as_ref().is_some_and(|ids| ids.are_in_commits()) && !self.swaps()
    }

    /// The fingerprint that a table itself has for a load id.
    pub async fn recorded_load(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>> {
        match &self.load_ids {
            Some(ids) => ids.find(table, id).await,
            None => Ok(None),
        }
    }

    pub(crate) fn renames(&self) -> Result<&dyn Renames> {
        self.able(&self.renames, "rename tables")
    }

    pub(crate) fn merges(&self) -> Result<&dyn Merges> {
        self.able(&self.merges, "match rows by key")
    }

    pub(crate) fn columns(&self) -> Result<&dyn AddsColumns> {
        self.able(&self.columns, "add columns")
    }

    pub(crate) fn views(&self) -> Result<&dyn Views> {
        self.able(&self.views, "publish views")
    }

    pub(crate) fn restores(&self) -> Result<&dyn Restores> {
        self.able(&self.restores, "make an earlier version current")
    }

    fn able<'a, T: ?Sized>(&self, ability: &'a Option<Arc<T>>, what: &str) -> Result<&'a T> {
        let label = &self.capabilities.label;
        ability.as_deref().ok_or_else(|| Error::unsupported(format!("a {label} catalog cannot {what}")))
    }
}

/// What every catalog that is written to does.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Writes: Send + Sync {
    /// Creates a schema unless it exists.
    async fn create_schema(&self, schema: &SchemaId) -> Result<()>;

    /// Creates a staging table, empty. It needs no history, statistics or durability.
    async fn create_staging(&self, table: &TableId, columns: &[Column]) -> Result<()>;

    /// Inserts a payload or a query's result into a staging table, whose columns are [`Rows::staged_columns`],
    /// whole or not at all. Says how many rows, if the engine tells.
    async fn stage(&self, table: &TableId, rows: &Rows) -> Result<Option<u64>>;

    /// Counts the rows at an origin, ignoring [`Rows::pick`].
    async fn count(&self, rows: &Rows) -> Result<u64>;

    /// Changes a table's rows in one step.
    async fn commit(&self, commit: &Commit) -> Result<Effect>;

    /// Drops a table or view if it exists. An external table's files stay.
    async fn drop_table(&self, kind: TableKind, table: &TableId) -> Result<()>;

    /// Stores a short text under a new name, in one step. A note shows in
    /// [`DataSource::tables`](super::DataSource::tables). One with empty text is only ever listed, and never read.
    async fn put_note(&self, name: &TableId, text: &str) -> Result<()>;

    /// The text of a note, if there is one.
    async fn read_note(&self, name: &TableId) -> Result<Option<String>>;

    /// Removes a note if it exists.
    async fn drop_note(&self, name: &TableId) -> Result<()>;

    /// Cuts conformed batches of these columns into payloads of at most `max_rows` rows.
    fn packer(&self, _columns: &[Column], max_rows: Option<usize>) -> Result<Box<dyn Packer>> {
        Ok(Box::new(BatchPacker::new(max_rows)))
    }

    /// The columns of a query's result, without running it. `None` means that this catalog cannot
    /// read from [`Origin::Query`](super::Origin::Query), and the rows pass through the client.
    async fn query_columns(&self, _sql: &str) -> Result<Option<Vec<Column>>> {
        Ok(None)
    }

    /// The SQL that an operation would send, for plans. A payload is left out.
    async fn explain(&self, _statement: &Statement) -> Result<Option<String>> {
        Ok(None)
    }

    /// Compacts a table and expires its old versions.
    async fn maintain(&self, _table: &TableId, _options: Maintenance) -> Result<Vec<Chore>> {
        Ok(Vec::new())
    }
}

/// Putting one table in the place of another.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Renames: Send + Sync {
    /// Renames within a schema. A missing name is [`Condition::NotFound`](crate::Condition::NotFound),
    /// and a taken one [`Condition::AlreadyExists`](crate::Condition::AlreadyExists).
    async fn rename(&self, kind: TableKind, from: &TableId, to: &TableId) -> Result<()>;

    /// Creates an empty table with another's columns, constraints, comments and properties.
    async fn create_like(&self, table: &TableId, like: &TableInfo) -> Result<()>;

    /// Gives `to` the grants of `from`, or fails if one would be lost.
    async fn copy_grants(&self, from: &TableId, to: &TableId) -> Result<()>;

    /// Fails if this catalog refuses renames after all, so that a swap is refused before rows are sent.
    /// An adapter that has to try may use the two names, which are free.
    async fn check_rename(&self, _scratch: &TableId, _renamed: &TableId) -> Result<()> {
        Ok(())
    }
}

/// Commits that depend on a table's rows: [`Change::Merge`](super::Change::Merge), partition overwrites and
/// auto-increment columns. Each must clash with any concurrent writer of the same keys.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Merges: Send + Sync {
    /// One key that fails the check, each part as text or NULL.
    async fn find_bad_key(&self, check: &KeyCheck) -> Result<Option<Vec<Option<String>>>>;
}

/// Changing a table's columns.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait AddsColumns: Send + Sync {
    /// Adds nullable columns. One that is already there is no error.
    async fn add_columns(&self, table: &TableId, columns: &[Column]) -> Result<()>;

    /// Widens columns and sets the comment, as far as the catalog's [`Evolution`](super::Evolution) says that it can.
    async fn alter(&self, table: &TableInfo, _alteration: &Alteration) -> Result<()> {
        Err(Error::unsupported(format!("the columns of {} cannot be changed in place", table.id)))
    }

    /// Whether a column holds anything but NULL. Asked before an [empty one](super::Evolution::empty_columns) gets a type.
    async fn has_values(&self, _table: &TableId, _column: &Ident) -> Result<bool> {
        Ok(true)
    }
}

/// Views over external tables.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Views: Send + Sync {
    /// Creates the view, or points it at another table, in one step.
    async fn publish_view(&self, view: &View) -> Result<()>;
}

/// Load ids that a table keeps itself.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait LoadIds: Send + Sync {
    /// The fingerprint recorded for a load id. `None` if the id or the table is missing.
    async fn find(&self, table: &TableId, id: &LoadId) -> Result<Option<i64>>;

    /// Whether [`Writes::commit`] records [`Commit::load`]. If not, the ids are those of other ways to
    /// write the table, and they count beside the ledger's.
    fn are_in_commits(&self) -> bool {
        true
    }

    /// Records a load that has landed by a commit that could not. With `false`, it goes into the ledger.
    async fn record(&self, _table: &TableId, _mark: &LoadMark, _ticket_id: Option<String>) -> Result<bool> {
        Ok(false)
    }

    /// A word that names the commit of the statement with this [`Ticket::id`], for the ledger.
    async fn anchor(&self, _table: &TableId, _ticket_id: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the table still descends from that commit. It does not once it is rolled back past it, or made anew.
    async fn stands(&self, _table: &TableId, _anchor: &str) -> Result<bool> {
        Ok(true)
    }

    /// The same anchors, changed so that [`stands`](Self::stands) gives today's answer once old versions have expired.
    async fn pin(&self, _table: &TableId, anchors: Vec<String>) -> Result<Vec<String>> {
        Ok(anchors)
    }

    /// The versions, each with the id of its load: by what the table records, and by the ledger's anchors and ids.
    async fn label(&self, _table: &TableId, all: Vec<Version>, _ledger: &[(String, LoadId)]) -> Result<Vec<Version>> {
        Ok(all)
    }
}

/// Going back in a table's history.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Restores: Send + Sync {
    /// Makes a version current in one step, and keeps the later ones. Afterwards the table has the load ids that it had
    /// then. It fails, changing nothing, if a file or a column of that version is gone.
    async fn restore(&self, table: &TableId, as_of: AsOf) -> Result<Restored>;
}

/// An engine that names a statement before it starts it, and can say afterwards what became of it.
#[cfg_attr(any(test, feature = "mock"), mockall::automock)]
#[async_trait]
pub trait Tickets: Send + Sync {
    /// Hands a commit, a view or a rename to the engine without starting it, so that its id can be saved first.
    /// With `None` it is sent the usual way, and nothing can stop it if it is late.
    async fn submit(&self, statement: &Statement) -> Result<Option<Ticket>>;

    /// Runs a submitted statement to its end.
    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect>;

    /// Sees to it that the statement with this [`Ticket::id`] has ended or never starts, and says
    /// whether it landed. `None` means that it has ended, and the engine cannot tell.
    /// While it may still take effect, this fails.
    ///
    /// After a view or a rename the catalog is looked at too, so one that is stopped just as
    /// it starts may count as not landed.
    async fn settle(&self, table: &TableId, ticket_id: &str) -> Result<Option<bool>>;
}

/// A statement that the engine has accepted and not started.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ticket {
    /// The id under which the engine records it.
    pub id: String,
    /// Whatever the adapter needs to start it.
    pub handle: String,
}
