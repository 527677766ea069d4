//! A load that the engine commits, from a staging table that lakeql fills with its own files.

mod columns;
mod staging;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use lakeql_core::adapter::scratch::{Role, Run};
use lakeql_core::adapter::{Batches, LoadMark};
use lakeql_core::strategy::{Fate, InsertFrom, Job, Load, Staged, Staging, StagingTable, Steps, Target};
use lakeql_core::{Error, Result};

pub(crate) use self::columns::ByCatalog;
use self::staging::StagedFiles;
use crate::Catalog;
use crate::catalog::if_readable;
use crate::pairing::{Pairing, scratch_schema};
use crate::table::{FileSettings, Site, types};

pub(crate) struct ThroughEngine {
    job: Arc<Job>,
    pairing: Arc<Pairing>,
    why: String,
    load: Box<InsertFrom>,
}

impl ThroughEngine {
    pub async fn new(job: Arc<Job>, pairing: Arc<Pairing>, settings: FileSettings, why: String) -> Result<Self> {
        // The engine would drop constraints, and could overtake another writer.
        if job.is_pinned() && job.is_full_load() {
            return Err(Error::unsupported(format!(
                "{} cannot be rewritten with wider columns, because {why}",
                job.target.id
            ))
            .advise("Keep its types with --type, or load a new table"));
        }
        let fits_files = job.staged_columns().iter().all(|column| types::new_field(column, &mut 0).is_some());
        let staging: Box<dyn Staging> = match job.query.is_none() && fits_files {
            true => Box::new(StagedFiles::new(pairing.clone(), settings)),
            false => Box::new(StagingTable::new(&job).await?),
        };
        Ok(Self { load: Box::new(InsertFrom::new(job.clone(), staging)), job, pairing, why })
    }
}

#[async_trait]
impl Load for ThroughEngine {
    async fn plan(&self, steps: &mut Steps<'_>) -> Result<()> {
        steps.say(format!("go through the engine, because {}", self.why));
        self.load.plan(steps).await
    }

    async fn check(&self) -> Result<()> {
        let target = &self.job.target;
        if !self.pairing.is_proven(target) {
            self.pairing.prove(target, if_readable(self.pairing.catalog.load(&target.id).await)?.as_ref()).await?;
        }
        self.load.check().await
    }

    async fn stage(&mut self, rows: Batches) -> Result<Staged> {
        self.load.stage(rows).await
    }

    async fn recorded(&self) -> Result<Option<i64>> {
        self.load.recorded().await
    }

    async fn commit(&mut self, mark: Option<&LoadMark>) -> Fate {
        self.load.commit(mark).await
    }

    async fn finish(self: Box<Self>, fate: &Fate) -> Result<()> {
        with_staged_files(&self.job.target, &self.pairing.catalog, self.load.finish(fate)).await
    }
}

/// Runs a clean-up, and deletes what the staging tables that it drops leave behind. A catalog purges only
/// the files that were committed.
pub(crate) async fn with_staged_files(
    target: &Target,
    catalog: &Arc<dyn Catalog>,
    clean_up: impl Future<Output = Result<()>>,
) -> Result<()> {
    let schema = scratch_schema(target);
    let staging = async || {
        let names = catalog.list(&schema).await?.unwrap_or_default().tables.into_iter();
        let of_staging =
            |name: String| Some((target.names.parse(&name).filter(|it| it.role == Role::STAGE)?.run, name));
        Ok::<_, Error>(Vec::from_iter(names.filter_map(of_staging)))
    };
    let before = staging().await?;
    let ids = Vec::from_iter(before.iter().map(|(_, name)| schema.table(name.as_str())));
    let tables = try_join_all(ids.iter().map(|id| catalog.load(id))).await?;
    clean_up.await?;
    let after = if before.is_empty() { Vec::new() } else { staging().await? };
    for (dropped, table) in before.iter().zip(tables).filter(|(staged, _)| !after.contains(staged)) {
        let Some(table) = table else { continue };
        let site = Site::new(catalog.clone(), table, None, String::new())?;
        site.delete_named(|name| Run::wrote(&dropped.0, name)).await?;
    }
    Ok(())
}
