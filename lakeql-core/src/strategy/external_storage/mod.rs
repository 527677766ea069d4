//! Uploading files and registering them. Hive's tables are generations of files, under a view or renamed into place.

mod copies;
mod generations;
mod proofs;
mod publication;
mod route;
mod staging;
mod store;
mod strays;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::proofs::Trace;
use self::publication::Publication;
use self::route::Route;
use self::staging::{ExternalStaging, TableFiles};
use self::store::Store;
use super::insert_into::{InsertFrom, Staging, StagingTable};
use crate::adapter::{DataSource, Serializer, StorageKey, StorageOps, TableManager};
use crate::driver::{Job, Load, Settings, Strategy, Target, Task, Terms};
use crate::recovery::Held;
use crate::{Maintenance, Result};

/// How a catalog of external tables shows a table under its public name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Publish {
    /// As a view over the current folder's table. A full load is atomic, and every type is exact.
    View,
    /// As a plain table, which other engines can read. A full load is a rename swap.
    Table,
}

/// Uploads the rows as files, and registers them with DDL.
#[derive(Clone)]
pub struct ExternalStorage {
    source: Arc<dyn DataSource>,
    settings: Settings,
    store: Store,
}

impl ExternalStorage {
    /// A strategy that writes to `source` through `storage`.
    pub fn new(
        source: Arc<dyn DataSource>,
        storage: Arc<dyn StorageOps>,
        serializer: Arc<dyn Serializer>,
        tables: Arc<dyn TableManager>,
    ) -> Self {
        let (private_serializer, grace_period) = (None, Duration::from_secs(3600));
        let store =
            Store { storage, serializer, tables, private_serializer, grace_period, publish: None, file_bytes: None };
        Self { source, settings: Settings::default(), store }
    }

    /// Chooses between a view and a plain table. Unset, a new name becomes a view and an existing
    /// one stays what it is; set, the next full load converts it.
    #[must_use]
    pub fn publish(mut self, publish: Publish) -> Self {
        self.store.publish = Some(publish);
        self
    }

    /// How long superseded files stay, so that running queries finish. The default is one hour.
    #[must_use]
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.store.grace_period = period;
        self
    }

    /// About the most bytes in a file; 256 MiB by default. An append that one object commits is never split.
    #[must_use]
    pub fn file_bytes(mut self, bytes: u64) -> Self {
        self.store.file_bytes = Some(bytes);
        self
    }

    /// Another serializer of the same format, for files that only this engine ever reads: those
    /// that it copies from, and those behind a view. It may use encodings that other engines lack.
    #[must_use]
    pub fn private_serializer(mut self, serializer: Arc<dyn Serializer>) -> Self {
        self.store.private_serializer = Some(serializer);
        self
    }

    super::settings!();
}

/// The way that the rows take, and the object that an earlier run of the load may still write.
pub struct Findings(Route, Option<StorageKey>);

#[async_trait]
impl Strategy for ExternalStorage {
    const NAME: &'static str = "storage";
    const STAGES_CHEAPLY: bool = true;
    type Findings = Findings;

    fn source(&self) -> &Arc<dyn DataSource> {
        &self.source
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    async fn look(&self, task: &Task) -> Result<(Terms, Findings)> {
        let (found, doubts) = self.store.recovery(&task.target).look_and_doubt(task).await?;
        let route = Route::choose(&self.store, &task.target, found.existing.as_ref(), &task.load, &task.options)?;
        let mut late_object = None;
        for (doubt, proof) in doubts.kept(&task.target).filter(|_| found.recorded.is_none()) {
            match Trace::read(proof)? {
                Trace::Object(key) => late_object = late_object.or(Some(key)),
                Trace::Files(_) => return Err(doubt.refusal(&task.target)),
                Trace::Generation => {}
            }
        }
        Ok((route.terms(&self.store, task, found), Findings(route, late_object)))
    }

    async fn begin(&self, job: Arc<Job>, Findings(route, late_object): Findings) -> Result<Box<dyn Load>> {
        let store = self.store.clone();
        let staging: Box<dyn Staging> = match route {
            Route::Folder(way) => return Ok(Box::new(Publication::new(job, store, way, late_object))),
            Route::TableFiles if job.query.is_none() => Box::new(TableFiles(store)),
            Route::External if job.query.is_none() && !job.is_empty => {
                Box::new(ExternalStaging::new(store, &job).await?)
            }
            Route::TableFiles | Route::External => Box::new(StagingTable::new(&job).await?),
        };
        Ok(Box::new(InsertFrom::with_recovery(self.store.recovery(&job.target), job, staging)))
    }

    async fn sweep(&self, target: &Target, options: Maintenance) -> Result<()> {
        self.store.recovery(target).sweep(options).await?;
        strays::review(&self.store, target, None, options).await
    }

    async fn remove(&self, target: &Target) -> Result<()> {
        let held = self.store.recovery(target).claim_to_drop().await?;
        let dropped = strays::drop_with_generations(&self.store, target, held.as_ref()).await;
        Held::release_any(held).await;
        dropped
    }
}
