//! Stage: put the rows where the engine can commit them from, out of readers' sight.

pub(crate) mod files;
mod statements;

use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use tokio::sync::Mutex;
use twox_hash::XxHash3_64;

use self::files::{Layout, write_files, write_unfinished};
pub(crate) use self::statements::no_rows;
use crate::conform::cast::relabel;
use crate::conform::{Batches, Feed, Tally};
use crate::pipeline::{Job, Route};
use crate::scratch::Role;
use crate::{Column, DataFile, LoadMark, Origin, Result, Rows, StorageKey, Upload};

/// Where a job's rows come from.
pub(crate) enum Supply {
    Feed(Feed),
    /// A query that runs inside the engine, and for each sent column, the one of its result.
    Query {
        sql: String,
        columns: Vec<Column>,
    },
}

impl Supply {
    /// Reads what is left of the input, and tallies it. A query is known by its text.
    pub async fn finish(&self) -> Result<Tally> {
        match self {
            Self::Feed(feed) => feed.finish().await,
            Self::Query { sql, .. } => Ok(Tally { rows: 0, hash: XxHash3_64::oneshot(sql.as_bytes()) }),
        }
    }
}

/// Rows that wait for their commit.
#[derive(Default)]
pub(crate) struct Staged {
    /// The rows as the engine reads them, on the routes where it does.
    pub readable: Option<Rows>,
    /// Whether the client saw the rows, and so counted and checked them.
    pub conformed: bool,
    /// Whether it also saw that no key stands twice.
    pub keys_are_distinct: bool,
    /// How many rows; unknown for a query that has not run.
    pub rows: Option<u64>,
    pub bytes: u64,
    pub mark: Option<LoadMark>,
    files: Vec<DataFile>,
    /// The upload whose finish is the commit.
    pub upload: Mutex<Option<Box<dyn Upload>>>,
}

impl Staged {
    pub fn files(&self) -> &[DataFile] {
        &self.files
    }

    pub async fn abort_upload(self) {
        if let Some(upload) = self.upload.into_inner()
            && let Err(error) = upload.abort().await
        {
            tracing::warn!(%error, "an unfinished upload could not be aborted");
        }
    }
}

pub(crate) async fn stage(job: &Job, supply: &Supply) -> Result<Staged> {
    let mut staged = match supply {
        Supply::Query { sql, columns } => {
            statements::stage_query(job, Origin::Query { sql: sql.clone(), columns: columns.clone() }).await?
        }
        Supply::Feed(feed) if job.route == Route::Statements => statements::stage_batches(job, feed.batches()).await?,
        Supply::Feed(feed) => stage_files(job, feed.batches()).await?,
    };
    let tally = supply.finish().await?;
    staged.mark = job.mark(tally.hash);
    staged.conformed = matches!(supply, Supply::Feed(_));
    if let Supply::Feed(feed) = supply {
        staged.keys_are_distinct = feed.conformer.keys_are_distinct();
        crate::verify::check_count("were staged", staged.rows, tally.rows)?;
    }
    Ok(staged)
}

/// The folder that a job uploads to.
pub(crate) fn folder(job: &Job) -> Result<StorageKey> {
    let target = &job.target;
    match &job.route {
        Route::TableFiles => target.folder(),
        Route::AppendObject(folder) => Ok(folder.clone()),
        Route::Generation(_) => target.key(Role::Data, &target.run),
        Route::Statements | Route::External | Route::AppendFiles => target.key(Role::Stage, &target.run),
    }
}

async fn stage_files(job: &Job, mut batches: Batches) -> Result<Staged> {
    let (target, store, progress) = (&job.target, job.target.store()?, &job.options.progress);
    let external = job.external_table()?;
    let mut schema: SchemaRef = Column::to_arrow_schema(&job.staged_columns());
    let mut layout = Layout {
        folder: folder(job)?,
        stem: target.run.file_stem(),
        partition_columns: job.shape.partition_positions(),
    };
    if let Some(table) = external.as_ref().filter(|_| job.route == Route::External) {
        schema = Column::to_arrow_schema(&table.definition.columns);
        let names = schema.clone();
        batches = batches.map(move |batch| relabel(&batch?, &names)).boxed();
        layout.partition_columns.clear();
    }
    let is_generation = matches!(job.route, Route::Generation(_));
    if is_generation {
        store.touch(&target.key(Role::Pending, &target.run)?).await?;
    }

    let mut staged = Staged::default();
    if let Route::AppendObject(folder) = &job.route {
        let own = folder.join(&format!("{}.{}", layout.stem, store.serializer.format().extension))?;
        let key = job.late_object.clone().filter(|key| key.parent() == *folder).unwrap_or(own);
        if let Some((file, upload)) = write_unfinished(store, &key, schema, batches, progress).await? {
            (staged.files, staged.upload) = (vec![file], Mutex::new(Some(upload)));
        }
    } else {
        staged.files = write_files(store, &layout, schema, batches, progress).await?;
    }
    staged.rows = Some(staged.files.iter().map(|file| file.rows).sum());
    staged.bytes = staged.files.iter().map(|file| file.size).sum();

    if is_generation && staged.files.is_empty() {
        // Engines refuse a folder that does not exist, and skip names that start with an underscore.
        store.touch(&layout.folder.join("_keep")?).await?;
    }
    if let Some(table) = external {
        target.creating_schema(&table.id.schema, || store.tables.create(&table)).await?;
        if !table.definition.partitioning.is_empty() && !staged.files.is_empty() {
            store.tables.register_partitions(&table.id).await?;
        }
        staged.readable = Some(job.rows(Origin::External(table.id), staged.rows));
    } else if job.route == Route::TableFiles {
        staged.readable = Some(job.rows(Origin::Files(staged.files.clone()), staged.rows));
    }
    Ok(staged)
}
