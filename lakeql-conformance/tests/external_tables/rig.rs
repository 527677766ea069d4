//! The kit on a strategy that calls a client of its own, and on some that it must not let pass.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakeql_conformance::{Kit, Rig, run};
use lakeql_core::adapter::{View, Views, Writer};
use lakeql_core::strategy::{Job, Load, Settings, Strategy, Target, Task, Terms};
use lakeql_core::{DataSource, ExternalStorage, Maintenance, Outcome, Result, SchemaId, StorageOps};

use crate::catalog::Catalog;
use crate::files::Files;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    CommitsUnwatched,
    UploadsUnwatched,
    TakesSilenceForFailure,
}

/// Publishes views by its own client, not by the adapter.
#[derive(Clone)]
struct OwnClient {
    inner: ExternalStorage,
    catalog: Arc<Catalog>,
    rig: Rig,
    flaw: Flaw,
}

#[async_trait]
impl Views for OwnClient {
    async fn publish_view(&self, view: &View) -> Result<()> {
        let (catalog, sent) = (self.catalog.clone(), view.clone());
        let call = async move { catalog.publish_view(&sent).await };
        if self.flaw == Flaw::CommitsUnwatched {
            return call.await;
        }
        match self.rig.commit(view.id.name.as_str(), call).await {
            Err(error) if self.flaw == Flaw::TakesSilenceForFailure => Err(error.with_outcome(Outcome::Unchanged)),
            reply => reply,
        }
    }
}

#[async_trait]
impl Strategy for OwnClient {
    const NAME: &'static str = "own client";
    type Findings = <ExternalStorage as Strategy>::Findings;

    fn source(&self) -> &Arc<dyn DataSource> {
        &self.rig.source
    }

    fn settings(&self) -> &Settings {
        &self.rig.settings
    }

    async fn writer(&self, schema: &SchemaId) -> Result<Writer> {
        let mut writer = self.inner.writer(schema).await?;
        writer.views = Some(Arc::new(self.clone()));
        writer.tickets = None;
        Ok(writer)
    }

    async fn look(&self, task: &Task) -> Result<(Terms, Self::Findings)> {
        self.inner.look(task).await
    }

    async fn begin(&self, job: Arc<Job>, findings: Self::Findings) -> Result<Box<dyn Load>> {
        self.inner.begin(job, findings).await
    }

    async fn sweep(&self, target: &Target, options: Maintenance) -> Result<()> {
        self.inner.sweep(target, options).await
    }

    async fn remove(&self, target: &Target) -> Result<()> {
        self.inner.remove(target).await
    }
}

fn check(flaw: Flaw) {
    let files = Arc::new(Files::default());
    let catalog = Arc::new(Catalog::over(Files::clone(&files)));
    let kit = Kit::new(catalog.clone(), "scratch").external_tables().strategy(move |rig| {
        let storage: Arc<dyn StorageOps> = files.clone();
        let storage = if flaw == Flaw::UploadsUnwatched { storage } else { rig.storage(storage) };
        let inner = ExternalStorage::new(rig.source.clone(), storage, files.clone(), rig.tables(catalog.clone()));
        Arc::new(OwnClient { inner, catalog: catalog.clone(), rig: rig.clone(), flaw })
    });
    run("a_write_without_a_load_id_tells_its_outcome", async { kit.lease(Duration::from_millis(250)) });
}

#[test]
fn an_own_client_that_tells_the_truth_passes() {
    check(Flaw::None);
}

#[test]
#[should_panic = "own commit"]
fn faults_strike_the_commit_of_a_strategys_own_client() {
    check(Flaw::TakesSilenceForFailure);
}

#[test]
#[should_panic = "the commit must pass through the rig"]
fn a_commit_that_the_kit_cannot_see_fails() {
    check(Flaw::CommitsUnwatched);
}

#[test]
#[should_panic = "the storage must pass through the rig"]
fn files_that_the_kit_cannot_see_fail() {
    check(Flaw::UploadsUnwatched);
}
