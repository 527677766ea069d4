//! What the author of an adapter or a strategy tells the suite.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lakeql_core::adapter::Writer;
use lakeql_core::strategy::Settings;
use lakeql_core::{
    DataSource, ExternalStorage, Ident, InsertInto, Lake, Publish, Serializer, StorageOps, TableId, TableManager,
    WriteStrategy,
};

use crate::rig::Rig;
use crate::watch::Watch;
use crate::watched::Watched;

/// How many cases the checks try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Every case, such as a fault at every call. For engines that answer in milliseconds.
    Full,
    /// Every check, with a few seeded cases each.
    Sampled,
}

/// One target of the suite: an adapter, a catalog and a write strategy.
#[must_use]
pub struct Kit {
    pub(crate) source: Arc<dyn DataSource>,
    pub(crate) schema: String,
    strategy: Box<Build>,
    pub(crate) expecting: fn(&mut Writer),
    pub(crate) external_tables: bool,
    pub(crate) staging_catalog: Option<Ident>,
    pub(crate) publish: Option<Publish>,
    pub(crate) select: Option<fn(&TableId) -> String>,
    pub(crate) effort: Effort,
    pub(crate) seed: u64,
    pub(crate) plain_field_names: bool,
    pub(crate) ascii_partitions: bool,
    lease: Duration,
    held: Vec<Box<dyn Any + Send + Sync>>,
}

type Build = dyn Fn(&Rig) -> Arc<dyn WriteStrategy> + Send + Sync;

impl Kit {
    /// Tests [`InsertInto`] on `source`, with [`Effort::Full`].
    ///
    /// `schema` is `name` or `catalog.name`. Each check works in new schemas whose names start
    /// with it, and empties them if it passes.
    pub fn new(source: Arc<dyn DataSource>, schema: impl Into<String>) -> Self {
        Self {
            source,
            schema: schema.into(),
            strategy: Box::new(insert_into),
            expecting: |_| (),
            external_tables: false,
            staging_catalog: None,
            publish: None,
            select: None,
            effort: Effort::Full,
            seed: 0,
            plain_field_names: false,
            ascii_partitions: false,
            lease: Duration::from_secs(1),
            held: Vec::new(),
        }
    }

    /// Tests [`ExternalStorage`] with these parts instead.
    pub fn storage(
        self,
        storage: Arc<dyn StorageOps>,
        serializer: Arc<dyn Serializer>,
        tables: Arc<dyn TableManager>,
    ) -> Self {
        self.external_tables().strategy(move |rig| {
            let (storage, tables) = (rig.storage(storage.clone()), rig.tables(tables.clone()));
            let mut strategy = ExternalStorage::new(rig.source.clone(), storage, serializer.clone(), tables);
            if let Some(publish) = rig.publish {
                strategy = strategy.publish(publish);
            }
            if rig.impatient {
                strategy = strategy.grace_period(Duration::ZERO);
            }
            Arc::new(strategy.with_settings(rig.settings.clone()))
        })
    }

    /// Tests the strategy that `build` makes instead. It is called for each of a check's many writers.
    pub fn strategy(self, build: impl Fn(&Rig) -> Arc<dyn WriteStrategy> + Send + Sync + 'static) -> Self {
        Self { strategy: Box::new(build), ..self }
    }

    /// Edits the writer from which the checks learn what to expect, for a strategy
    /// whose abilities or types are not the adapter's.
    pub fn expecting(self, expecting: fn(&mut Writer)) -> Self {
        Self { expecting, ..self }
    }

    /// Says that the strategy makes external tables where the catalog has them: behind views that hold every type,
    /// unless [`publish`](Self::publish) says otherwise.
    pub fn external_tables(self) -> Self {
        Self { external_tables: true, ..self }
    }

    /// The catalog that holds staging tables.
    pub fn staging_catalog(self, catalog: impl Into<Ident>) -> Self {
        Self { staging_catalog: Some(catalog.into()), ..self }
    }

    /// How external tables are published.
    pub fn publish(self, publish: Publish) -> Self {
        Self { publish: Some(publish), ..self }
    }

    /// Spells the query for all rows and columns of a table. Without it, only a query that fails is tried as input.
    pub fn select(self, select: fn(&TableId) -> String) -> Self {
        Self { select: Some(select), ..self }
    }

    /// Gives struct fields only names of letters and digits, for a catalog that refuses others when
    /// the table is created, and cannot say so before.
    pub fn plain_field_names(self) -> Self {
        Self { plain_field_names: true, ..self }
    }

    /// Tries only ASCII partition values where the engine names the folders, for one that refuses others.
    pub fn ascii_partitions(self) -> Self {
        Self { ascii_partitions: true, ..self }
    }

    /// How many cases the checks try.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    /// How long a rerun waits for a writer that the suite has killed. The default is one second;
    /// an engine whose statements take that long needs more.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Keeps a value, such as a temporary folder, until the check has ended.
    pub fn holding(mut self, value: impl Any + Send + Sync) -> Self {
        self.held.push(Box::new(value));
        self
    }

    pub(crate) fn with_environment(mut self) -> Self {
        if let Ok(seed) = std::env::var("LAKEQL_CONFORMANCE_SEED") {
            self.seed = seed.parse().expect("LAKEQL_CONFORMANCE_SEED is a whole number");
        }
        match std::env::var("LAKEQL_CONFORMANCE_EFFORT").as_deref() {
            Ok("full") => self.effort(Effort::Full),
            Ok("sampled") => self.effort(Effort::Sampled),
            Ok(other) => panic!("LAKEQL_CONFORMANCE_EFFORT is full or sampled, not {other:?}"),
            Err(_) => self,
        }
    }

    /// A lake whose every call passes through `watch`, on a rig that `tune` has adjusted.
    pub(crate) fn lake(&self, watch: &Arc<Watch>, tune: impl FnOnce(&mut Rig)) -> Lake {
        let (source, settings, watch) = (Watched::new(self.source.clone(), watch), Settings::default(), watch.clone());
        let mut rig = Rig { source, settings, small_batches: false, impatient: false, publish: self.publish, watch };
        rig.settings.staging_catalog = self.staging_catalog.clone();
        tune(&mut rig);
        if rig.impatient {
            rig.settings.lease = self.lease;
        }
        Lake::new(rig.source.clone(), (self.strategy)(&rig))
    }
}

fn insert_into(rig: &Rig) -> Arc<dyn WriteStrategy> {
    let strategy = InsertInto::new(rig.source.clone()).with_settings(rig.settings.clone());
    Arc::new(if rig.small_batches { strategy.batch_size(NonZeroUsize::MIN.saturating_add(1)) } else { strategy })
}
