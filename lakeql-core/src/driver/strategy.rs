//! What a strategy tells the driver: what it found, and what it does with one table's rows.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Fate, Job, Settings, Steps, Target};
use crate::adapter::{Batches, DataFile, DataSource, LoadMark, Rows, Serializer, TypeSupport, Writer};
use crate::{Guarantee, LoadStrategy, Maintenance, Result, SchemaId, TableInfo, WriteOptions};

/// What differs between write strategies. The driver does the rest, and makes a
/// [`WriteStrategy`](crate::WriteStrategy) of it.
#[async_trait]
pub trait Strategy: Clone + Send + Sync + 'static {
    /// Its name in plans.
    const NAME: &'static str;
    /// Whether staging is cheap enough to waste, so that a file may be tried with the types of its first rows.
    const STAGES_CHEAPLY: bool = false;
    /// Whatever [`look`](Self::look) hands to [`begin`](Self::begin).
    type Findings: Send + Sync;

    /// The adapter.
    fn source(&self) -> &Arc<dyn DataSource>;

    /// The settings.
    fn settings(&self) -> &Settings;

    /// The adapter's write half. A strategy may put parts of its own in it.
    async fn writer(&self, schema: &SchemaId) -> Result<Writer> {
        self.source().writer(schema).await
    }

    /// Looks at the table before the input is opened, and refuses a write that cannot be done.
    async fn look(&self, task: &Task) -> Result<(Terms, Self::Findings)>;

    /// Makes the load, once the input's columns are known. It changes nothing.
    async fn begin(&self, job: Arc<Job>, findings: Self::Findings) -> Result<Box<dyn Load>>;

    /// Finishes or undoes what dead writers left, and removes what is superseded. It reports by [`Target::did`].
    async fn sweep(&self, target: &Target, options: Maintenance) -> Result<()>;

    /// Drops the table with all that is kept for it. It reports by [`Target::did`].
    async fn remove(&self, target: &Target) -> Result<()>;
}

/// One write to one table. The driver calls these in order.
#[async_trait]
pub trait Load: Send + Sync {
    /// Says what the others would do, in place of them.
    async fn plan(&self, steps: &mut Steps<'_>) -> Result<()>;

    /// The last checks before any table of the write is sent a row. Unlike a plan, they may try things out.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Puts the rows out of readers' sight. They have [`Job::staged_columns`], and end in an error if the
    /// write is cancelled. A [`Job::query`] has only an error here.
    async fn stage(&mut self, rows: Batches) -> Result<Staged>;

    /// Asked if staging failed: the fingerprint that the table now has for the load id.
    /// Another run of the load may have finished first, and removed this one's staging.
    async fn recorded(&self) -> Result<Option<i64>> {
        Ok(None)
    }

    /// Makes the one step that readers see, and records the mark so that no other run of its id can land.
    /// It is called again after [`Fate::Clashed`].
    async fn commit(&mut self, mark: Option<&LoadMark>) -> Fate;

    /// Asked before a load that has clashed is given up: whether its own commit is in the table after all.
    /// A proxy that repeats a request makes a commit clash with itself.
    async fn has_landed(&self) -> Result<bool> {
        Ok(false)
    }

    /// Removes what is no longer needed. It is called however far the write got, but never for a commit
    /// in doubt, which must keep its staging. An error here is a warning in the receipt.
    async fn finish(self: Box<Self>, fate: &Fate) -> Result<()>;
}

/// A write to one table, before its input is opened.
#[derive(Clone)]
#[non_exhaustive]
pub struct Task {
    /// The table.
    pub target: Target,
    /// Never `FullLoadAppend`, which is two tasks.
    pub load: LoadStrategy,
    /// The write's options.
    pub options: WriteOptions,
    /// Whether only a plan is wanted, so that nothing may be changed.
    pub dry_run: bool,
}

/// What a strategy found, and the terms on which it writes.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Terms {
    /// The table, if it exists.
    pub existing: Option<TableInfo>,
    /// The fingerprint that it has for the write's load id. If it has one, nothing is staged or committed.
    pub recorded: Option<i64>,
    /// What readers are promised.
    pub guarantee: Guarantee,
    /// The types that new columns can have, if they are not the catalog's.
    pub types: Option<TypeSupport>,
    /// Whether the table's present columns take those types too.
    pub retypes: bool,
    /// Whether the rows become the table's files, and so need all its columns, with NULL for those that the input lacks.
    pub whole_rows: bool,
    /// Whether a query on the same source may stay inside the engine, as a [`Job::query`].
    pub runs_queries: bool,
    /// What the rows go to, if they become files. It decides their layout, and may refuse a type.
    pub serializer: Option<Arc<dyn Serializer>>,
}

impl Terms {
    /// An atomic write of the input's columns, in the catalog's types. Set the other fields to differ.
    pub fn new(existing: Option<TableInfo>, recorded: Option<i64>) -> Self {
        Self { existing, recorded, ..Self::default() }
    }
}

/// Rows that wait for their commit.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Staged {
    /// How many. Only a query that has not run may leave it out.
    pub rows: Option<u64>,
    /// The bytes that were sent.
    pub bytes: u64,
    /// The files that were uploaded.
    pub files: u64,
    /// Where the engine reads them, so that it can count them and check their keys. A keyed load needs it.
    pub readable: Option<Rows>,
}

impl Staged {
    /// The rows in these files.
    pub fn in_files(files: &[DataFile]) -> Self {
        let (rows, bytes) = (files.iter().map(|file| file.rows).sum(), files.iter().map(|file| file.size).sum());
        Self { rows: Some(rows), bytes, files: files.len() as u64, readable: None }
    }

    /// The same rows, which the engine can read as `rows`.
    #[must_use]
    pub fn readable(self, rows: Rows) -> Self {
        Self { rows: rows.count.or(self.rows), readable: Some(rows), ..self }
    }
}
