//! Staging by statements: payloads or a query fill a table of this run's own.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use backon::Retryable;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::Staging;
use crate::adapter::{Batches, Origin, Packer, Payload, PayloadBody, Rows, Statement, batch_bytes, blocking};
use crate::conform::refused_name;
use crate::driver::{Job, Staged, Steps, clash_delays, is_clash};
use crate::model::scratch::Role;
use crate::{Column, LoadStrategy, Result, SchemaId, TableId};

const CONCURRENCY: usize = 4;

/// Stages rows in a table that statements fill, or a [`Job::query`] in one that the query fills.
pub struct StagingTable {
    schema: SchemaId,
    /// How many statements the catalog lets fill it at a time.
    parallel_inserts: usize,
    batch_size: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
}

impl StagingTable {
    /// Chooses its place. A staging catalog that would change a value is passed over.
    pub async fn new(job: &Job) -> Result<Self> {
        let target = &job.target;
        let (mut schema, mut parallel_inserts) = (target.staging_schema(), target.writer.capabilities.parallel_inserts);
        if schema.catalog != target.id.schema.catalog {
            let other =
                target.source.writer(&schema).await.map_err(|error| error.context("`staging_catalog`"))?.capabilities;
            let holds = |column: &Column| {
                other.types.stored_type(&column.ty) == column.ty && refused_name(&other, column, false).is_none()
            };
            match job.shape.sent.iter().all(holds) {
                true => parallel_inserts = other.parallel_inserts,
                false => schema = target.id.schema.clone(),
            }
        }
        Ok(Self { schema, parallel_inserts, batch_size: None, concurrency: None })
    }

    /// Sets the most rows in one statement, and the most statements in flight.
    #[must_use]
    pub fn limited(self, batch_size: Option<NonZeroUsize>, concurrency: Option<NonZeroUsize>) -> Self {
        Self { batch_size, concurrency, ..self }
    }

    /// An empty staging table of the job's columns, from which an `update` creates a table that is missing.
    pub async fn no_rows(job: &Job) -> Result<Rows> {
        Ok(job.rows(Origin::Table(Self::new(job).await?.create(job, job.target.stamp() + 1).await?), Some(0)))
    }

    fn name(&self, job: &Job, stamp: u64) -> TableId {
        self.schema.table(job.target.scratch(Role::STAGE, stamp).name)
    }

    // Cancellation never interrupts this, or the table could appear after its clean-up.
    async fn create(&self, job: &Job, stamp: u64) -> Result<TableId> {
        let (target, table, columns) = (&job.target, self.name(job, stamp), job.staged_columns());
        target.creating_schema(&table.schema, || target.writer.tables.create_staging(&table, &columns)).await?;
        Ok(table)
    }

    async fn stage_batches(&self, job: &Job, batches: Batches) -> Result<Staged> {
        let packer = job.target.writer.tables.packer(&job.staged_columns(), self.batch_size.map(NonZeroUsize::get))?;
        let mut payloads = payloads(packer, batches);
        let first: Vec<_> = payloads.by_ref().take(2).try_collect().await?;
        // With a ledger, dropping the staging table is what stops a silent run from committing.
        // A merge that compares columns is too long to share a statement with the rows.
        if let ([only], false) = (&first[..], job.uses_ledger() || job.options.syncs(&job.load)) {
            job.options.progress.add_bytes(size(only));
            let rows = job.rows(Origin::Payload(only.clone()), Some(only.rows));
            return Ok(Staged { bytes: size(only), ..Staged::default() }.readable(rows));
        }
        let table = self.create(job, 0).await?;
        let send = |payload: Payload| async {
            let (rows, bytes) = (payload.rows, size(&payload));
            fill(job, &table, job.rows(Origin::Payload(payload), Some(rows))).await?;
            job.options.progress.add_bytes(bytes);
            Ok((rows, bytes))
        };
        let (rows, bytes) = stream::iter(first.into_iter().map(Ok))
            .chain(payloads)
            .map_ok(send)
            .try_buffer_unordered(
                self.concurrency.map_or(CONCURRENCY, NonZeroUsize::get).min(self.parallel_inserts).max(1),
            )
            .try_fold((0, 0), |sum, (rows, bytes)| async move { Ok((sum.0 + rows, sum.1 + bytes)) })
            .await?;
        Ok(Staged { bytes, ..Staged::default() }.readable(job.rows(Origin::Table(table), Some(rows))))
    }

    async fn stage_query(&self, job: &Job, query: Rows) -> Result<Staged> {
        if appends_directly(job) {
            return Ok(Staged::default().readable(query));
        }
        let (target, table) = (&job.target, self.create(job, 0).await?);
        let (filled, rows) = (fill(job, &table, query).await?, job.rows(Origin::Table(table), None));
        let count = match filled {
            Some(count) => count,
            None => target.until_cancelled(target.writer.tables.count(&rows)).await?,
        };
        job.options.progress.add_rows(count);
        Ok(Staged::default().readable(Rows { count: Some(count), ..rows }))
    }
}

#[async_trait]
impl Staging for StagingTable {
    async fn plan(&self, job: &Job, steps: &mut Steps<'_>) -> Result<Rows> {
        let (origin, filling) = match job.query.clone() {
            Some(query) if appends_directly(job) => return Ok(job.rows(query, None)),
            Some(query) => (query, "fill it from the query"),
            None => (
                Origin::Payload(Payload { rows: 0, body: PayloadBody::Batches(Vec::new()) }),
                "send the rows to it in batches; a write that fits one statement may skip staging",
            ),
        };
        let table = self.name(job, 0);
        steps.send("create a staging table", Statement::CreateStaging(table.clone(), job.staged_columns())).await?;
        steps.send(filling, Statement::Stage(table.clone(), job.rows(origin, None))).await?;
        Ok(job.rows(Origin::Table(table), None))
    }

    async fn stage(&mut self, job: &Job, rows: Batches) -> Result<Staged> {
        match job.query.clone() {
            Some(query) => self.stage_query(job, job.rows(query, None)).await,
            None => self.stage_batches(job, rows).await,
        }
    }
}

/// Whether a query's rows can go straight into the table, as nothing must be known about them first.
fn appends_directly(job: &Job) -> bool {
    job.load == LoadStrategy::Append && job.existing().is_some() && !job.is_numbered() && !job.uses_ledger()
}

async fn fill(job: &Job, table: &TableId, rows: Rows) -> Result<Option<u64>> {
    let send = || job.target.writer.tables.stage(table, &rows);
    job.target.until_cancelled(send.retry(clash_delays()).when(is_clash)).await
}

fn payloads(packer: Box<dyn Packer>, batches: Batches) -> BoxStream<'static, Result<Payload>> {
    let next = |state: Option<(Box<dyn Packer>, Batches)>| async move {
        let Some((mut packer, mut batches)) = state else { return Ok(None) };
        let Some(batch) = batches.try_next().await? else {
            return Ok(Some((Vec::from_iter(packer.flush()), None)));
        };
        let (full, packer) = blocking(move || (packer.push(&batch), packer)).await?;
        full.map(|full| Some((full, Some((packer, batches)))))
    };
    let groups = stream::try_unfold(Some((packer, batches)), next);
    groups.map_ok(|group| stream::iter(group.into_iter().map(Ok))).try_flatten().fuse().boxed()
}

fn size(payload: &Payload) -> u64 {
    let bytes = match &payload.body {
        PayloadBody::Text(text) => text.len(),
        PayloadBody::Batches(batches) => batches.iter().map(batch_bytes).sum(),
    };
    bytes as u64
}
