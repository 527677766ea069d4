//! Widening columns where the catalog cannot declare it: by a full load of the table's own rows.
//!
//! An append or a full load brings its rows in that same commit. Any other load follows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Job, Load, Strategy, Target, Task, Terms};
use crate::adapter::{Batches, Origin, Replace, Rows};
use crate::conform::{remarks, rewritten};
use crate::model::task::until_cancelled;
use crate::{Error, ErrorKind, LoadStrategy, Result, SchemaMode, TableInfo, Version, WriteOptions};

/// The table's rows on their way into a full load.
pub(super) struct Rewrite {
    /// The load that the user asked for.
    pub load: LoadStrategy,
    /// The table's last version before its rows were read, where it has a history.
    pub base: Option<i64>,
    rows_read: Arc<AtomicU64>,
}

/// A full load that is ready to stage.
pub(super) struct Rewriting {
    pub job: Arc<Job>,
    pub load: Box<dyn Load>,
}

impl Job {
    /// Whether the commit must fail if any other has come between it and the strategy's look at the table.
    pub fn is_pinned(&self) -> bool {
        self.keeps_old_rows() || self.newly_typed().next().is_some()
    }

    /// Whether the table is rewritten with wider columns between this job's staging and its commit.
    pub fn follows_rewrite(&self) -> bool {
        self.shape.rewrites
    }

    /// Whether it is a full load that holds the table's own rows.
    pub(super) fn keeps_old_rows(&self) -> bool {
        self.rewrite.as_ref().is_some_and(|rewrite| rewrite.load != LoadStrategy::FullLoad)
    }

    /// Whether its rows can join the rewrite that it needs.
    pub(super) fn joins_rewrite(&self) -> bool {
        self.shape.rewrites && matches!(self.load, LoadStrategy::Append | LoadStrategy::FullLoad) && !self.is_numbered()
    }

    /// The columns that get their first type in place, which drops whatever they hold.
    fn newly_typed(&self) -> impl Iterator<Item = &crate::Column> {
        let is_in_place = !self.shape.rewrites && self.rewrite.is_none() && !self.is_full_load();
        let was_text = |name| {
            self.existing().and_then(|it| it.definition.column(name)).is_some_and(|it| it.ty == crate::ColumnType::Text)
        };
        self.shape.widened.iter().filter(move |column| is_in_place && was_text(&column.name))
    }

    /// Fails if another engine has put values into a column that is about to get its first type.
    pub(super) async fn check_untyped(&self) -> Result<()> {
        for column in self.newly_typed() {
            if self.target.writer.columns()?.has_values(&self.target.id, &column.name).await? {
                let why = format!("column {} of {} had no type yet, but holds text", column.name, self.target.id);
                return Err(Error::schema(why).advise(format!("To keep it as text, pass --type {}=text", column.name)));
            }
        }
        Ok(())
    }

    /// The rows that the table has, as the staged columns, and then `new`.
    pub(super) fn after_old_rows(self: &Arc<Self>, new: Batches) -> Batches {
        let (Some(rewrite), Some(table)) = (self.rewrite.as_ref().filter(|_| self.keeps_old_rows()), self.existing())
        else {
            return new;
        };
        let (job, old, count) = (self.clone(), remarks::meant(&table.definition), rewrite.rows_read.clone());
        let read = async move {
            rewritten(job.target.source.read(&job.target.id, None).await?, &old.columns, &job.staged_columns())
        };
        let (id, cancel) = (self.target.id.clone(), self.target.cancel.clone());
        let rows = stream::once(read)
            .try_flatten()
            .map_err(move |error| error.context(format_args!("rewriting {id}")))
            .boxed();
        let rows = stream::try_unfold((rows, cancel), |(mut rows, cancel)| async move {
            Ok(until_cancelled(&cancel, rows.try_next()).await?.map(|batch| (batch, (rows, cancel))))
        });
        let rows = rows.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        rows.inspect_ok(move |batch| _ = count.fetch_add(batch.num_rows() as u64, Relaxed)).chain(new).boxed()
    }

    /// How many of the staged rows the table had before.
    pub(super) fn old_rows(&self) -> u64 {
        self.rewrite.as_ref().map_or(0, |rewrite| rewrite.rows_read.load(Relaxed))
    }

    /// Fails if the table is no longer the one whose rows were read.
    pub(super) async fn check_unchanged(&self) -> Result<()> {
        let (Some(rewrite), Some(before)) = (&self.rewrite, self.existing()) else { return Ok(()) };
        let is_same = |now: &TableInfo| (&now.definition, &now.external) == (&before.definition, &before.external);
        let has_same_rows = match rewrite.base {
            _ if !self.keeps_old_rows() => true,
            Some(base) => last_version(&self.target).await? == Some(base),
            None => {
                let all = Rows::new(Origin::Table(before.id.clone()), before.definition.columns.clone());
                self.target.writer.tables.count(&all).await? == self.old_rows()
            }
        };
        match has_same_rows && self.target.describe().await?.as_ref().is_some_and(is_same) {
            true => Ok(()),
            false => Err(self.changed("it was written to while its columns were widened")),
        }
    }

    /// An engine's own replacement of a table accepts any version, so a commit can slip in after the check.
    pub(super) async fn warn_of_overtaken(&self) {
        let capabilities = &self.target.writer.capabilities;
        let base = self
            .rewrite
            .as_ref()
            .and_then(|it| it.base)
            .filter(|_| self.keeps_old_rows() && !capabilities.evolution.exact_rewrites);
        if let Some(base) = base
            && let Ok(versions) = self.target.source.history(&self.target.id).await
            && let [Version { version, .. }, _, ..] = versions.split(|it| it.version == base).nth(1).unwrap_or_default()
        {
            let table = &self.target.id;
            self.target.warn(format!(
                "{table} had another commit while it was rewritten; check that version {version} has no rows that it now lacks"
            ));
        }
    }

    /// The full load that gives the table this job's columns: with this job's rows if they can join it, and else alone.
    pub(super) async fn rewriting<S: Strategy>(&self, strategy: &S, dry_run: bool) -> Result<Rewriting> {
        self.check_rewritable()?;
        let joins = self.joins_rewrite();
        let own = WriteOptions { cancel: self.options.cancel.clone(), ..WriteOptions::default() };
        let options = WriteOptions {
            schema: SchemaMode::Replace,
            allow_empty: true,
            ..if joins { self.options.clone() } else { own }
        };
        // Alone it is a run of its own, whose clean-up leaves this one's staging.
        let target =
            if joins { self.target.clone() } else { Target::open(strategy, self.target.id.clone(), &options).await? };
        let task = Task { target, load: LoadStrategy::FullLoad, options, dry_run };
        let (mut terms, findings) = strategy.look(&task).await?;
        terms.recorded.take_if(|_| dry_run);
        let definition = |terms: &Terms| terms.existing.as_ref().map(|table| table.definition.clone());
        if terms.retypes || terms.types != self.terms.types {
            return Err(Error::unsupported(format!("{} cannot be converted and widened in one write", self.target.id))
                .advise("Leave out `publish`"));
        }
        if terms.recorded.is_none()
            && definition(&terms).map(|it| it.columns) != definition(&self.terms).map(|it| it.columns)
        {
            return Err(self.changed("it has other columns"));
        }
        let load = if joins { self.load.clone() } else { LoadStrategy::Append };
        let base = if dry_run || load == LoadStrategy::FullLoad { None } else { last_version(&task.target).await? };
        let job = Arc::new(Job {
            rewrite: Some(Rewrite { load, base, rows_read: Arc::default() }),
            is_empty: self.is_empty && self.is_full_load(),
            ..Job::new(task, terms, self.shape.for_rewrite(joins))
        });
        Ok(Rewriting { load: strategy.begin(job.clone(), findings).await?, job })
    }

    fn check_rewritable(&self) -> Result<()> {
        let (capabilities, columns) = (&self.target.writer.capabilities, &self.shape.definition.columns);
        let why = if capabilities.replace == Replace::Rows {
            format!("this {} catalog cannot replace a table's columns in one step", capabilities.label)
        } else if let Some(column) = columns.iter().find(|column| !column.ty.is_writable()) {
            format!("lakeql cannot write column {}, a {}", column.name, column.ty)
        } else if let Some(column) = columns.iter().find(|it| !it.nullable && !capabilities.evolution.exact_rewrites) {
            format!("column {} would lose its NOT NULL", column.name)
        } else {
            return Ok(());
        };
        let wanted =
            Vec::from_iter(self.shape.widened.iter().map(|column| format!("{} {}", column.name, column.ty))).join(", ");
        Err(Error::unsupported(format!("{} must be rewritten to have {wanted}, but {why}", self.target.id))
            .advise("Load a new table with --type for such columns, or keep this one's types with --type"))
    }
}

async fn last_version(target: &Target) -> Result<Option<i64>> {
    match target.source.history(&target.id).await {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Auth) => Ok(None),
        versions => Ok(versions?.last().map(|last| last.version)),
    }
}
