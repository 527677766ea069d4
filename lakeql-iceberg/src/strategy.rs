//! The strategy: it looks at the catalog, and chooses between its own commit and the engine's.

use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::adapter::{Partitioning, Writer};
use lakeql_core::strategy::{InsertFrom, Job, Load, Recovery, Settings, Strategy, Target, Task, Terms};
use lakeql_core::{DataSource, Error, ErrorKind, Ident, LoadStrategy, Maintenance, Result, SchemaId};
use lakeql_storage::ParquetSerializer;

use crate::direct::{Direct, Sighting, has_scratch};
use crate::engine::{ByCatalog, ThroughEngine, with_staged_files};
use crate::pairing::Pairing;
use crate::table::{FileSettings, PagesInProperties, Site, current_manifests, definition, load_ids};
use crate::{Catalog, LoadedTable, route};

/// Uploads Parquet files and commits them to an Iceberg catalog, so that no row passes through the engine.
///
/// Keyed loads, queries and tables that it cannot write go through the engine, and the plan says why.
///
/// ```no_run
/// # use std::sync::Arc;
/// # fn open(trino: Arc<dyn lakeql_core::DataSource>) -> lakeql_core::Result<()> {
/// use lakeql_iceberg::{Iceberg, RestCatalog, RestConfig};
///
/// let catalog = RestCatalog::new(RestConfig::from_url("https://catalog.example.com")?)?;
/// let lake = lakeql_core::Lake::new(trino.clone(), Arc::new(Iceberg::new(trino, Arc::new(catalog))));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Iceberg {
    source: Arc<dyn DataSource>,
    pairing: Arc<Pairing>,
    settings: Settings,
    files: FileSettings,
}

/// What [`Iceberg`] found when it looked at a table.
pub struct Findings(Way);

enum Way {
    Direct(Box<Sighting>),
    /// Through the engine, for this reason.
    Engine(String),
}

impl Iceberg {
    /// A strategy for the tables that `source` reads from `catalog`.
    pub fn new(source: Arc<dyn DataSource>, catalog: Arc<dyn Catalog>) -> Self {
        Self {
            source,
            pairing: Pairing::new(catalog).into(),
            settings: Settings::default(),
            files: FileSettings::default(),
        }
    }

    /// All the shared settings at once.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// How Parquet is written. A table that names a codec keeps it.
    #[must_use]
    pub fn serializer(self, serializer: ParquetSerializer) -> Self {
        Self { files: FileSettings { serializer, ..self.files }, ..self }
    }

    /// Ends a file at about this many bytes. Unset, it is the table's `write.target-file-size-bytes`, or 256 MiB.
    #[must_use]
    pub fn file_size(self, bytes: u64) -> Self {
        Self { files: FileSettings { file_bytes: Some(bytes), ..self.files }, ..self }
    }

    async fn way(&self, task: &Task) -> Result<Way> {
        if let Some(why) = route::task_obstacle(task) {
            return Ok(Way::Engine(why));
        }
        let (target, catalog) = (&task.target, &self.pairing.catalog);
        let table = match catalog.load(&target.id).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(Way::Engine(format!("lakeql {error}"))),
            table => table?,
        };
        // The list comes second, so that it shows the notes of any commit that the metadata shows.
        let names = match (&table, &task.options.load_id) {
            (Some(_), None) => Some(Default::default()),
            _ => catalog.list(&target.id.schema).await?,
        };
        let obstacle = match &table {
            Some(table) => self.obstacle(table, &task.load).await?,
            None => (names.iter().flat_map(|names| &names.views).any(|view| target.id.name.matches(view)))
                .then(|| "it is a view".into()),
        };
        let (has_schema, has_scratch) = (names.is_some(), names.is_some_and(|names| has_scratch(target, &names)));
        let sighting = || Way::Direct(Box::new(Sighting { task: task.clone(), table, has_schema, has_scratch }));
        Ok(obstacle.map_or_else(sighting, Way::Engine))
    }

    async fn obstacle(&self, table: &LoadedTable, load: &LoadStrategy) -> Result<Option<String>> {
        let metadata = &table.metadata;
        let obstacle = route::table_obstacle(metadata, load);
        if obstacle.is_some() || *load != LoadStrategy::OverwritePartitions || metadata.partition_specs_iter().len() < 2
        {
            return Ok(obstacle);
        }
        let site = Site::new(self.pairing.catalog.clone(), table.clone(), None, String::new())?;
        let manifests = current_manifests(&site, metadata).await?;
        let has_older = manifests.iter().any(|it| it.partition_spec_id != metadata.default_partition_spec_id());
        Ok(has_older.then(|| "files of an older partitioning may hold rows of these partitions".into()))
    }
}

#[async_trait]
impl Strategy for Iceberg {
    const NAME: &'static str = "iceberg";
    const STAGES_CHEAPLY: bool = true;
    type Findings = Findings;

    fn source(&self) -> &Arc<dyn DataSource> {
        &self.source
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    async fn writer(&self, schema: &SchemaId) -> Result<Writer> {
        let mut writer = self.source.writer(schema).await?;
        if writer.capabilities.partitioning != Partitioning::Transforms {
            let (name, label) = (schema.catalog.as_ref().map_or("this", Ident::as_str), &writer.capabilities.label);
            return Err(Error::config(format!("{name} is a {label} catalog, and the strategy is for Iceberg"))
                .advise("Write to it with the `storage` or `insert` strategy"));
        }
        let catalog = self.pairing.catalog.clone();
        writer.columns = writer.columns.map(|engine| Arc::new(ByCatalog { catalog: catalog.clone(), engine }) as _);
        let evolution = &mut writer.capabilities.evolution;
        (evolution.within_collections, evolution.empty_columns, evolution.exact_rewrites) = (true, true, true);
        writer.file_pages =
            Some(Arc::new(PagesInProperties { catalog: catalog.clone(), engine: writer.file_pages.take() }));
        writer.load_ids = Some(Arc::new(load_ids::InProperties { catalog, engine: writer.load_ids.take() }));
        Ok(writer)
    }

    async fn look(&self, task: &Task) -> Result<(Terms, Findings)> {
        let way = task.target.until_cancelled(self.way(task)).await?;
        let recovery = Recovery::new(&task.target);
        let terms = match &way {
            Way::Engine(_) => InsertFrom::terms(task, recovery.look(task).await?),
            Way::Direct(seen) => {
                let load = seen.table.as_ref().zip(task.options.load_id.as_ref());
                let mut recorded = load.and_then(|(table, id)| load_ids::recorded(&table.metadata, id));
                if seen.has_scratch && recorded.is_none() {
                    recorded = recovery.look(task).await?.recorded;
                }
                let mut terms = Terms::new(seen.table.as_ref().map(definition::describe), recorded);
                (terms.whole_rows, terms.runs_queries) = (true, true);
                terms.serializer = Some(Arc::new(self.files.serializer.clone()));
                terms
            }
        };
        Ok((terms, Findings(way)))
    }

    async fn begin(&self, job: Arc<Job>, Findings(way): Findings) -> Result<Box<dyn Load>> {
        let (pairing, files) = (self.pairing.clone(), self.files.clone());
        let why = match way {
            Way::Engine(why) => why,
            Way::Direct(_) if job.query.is_some() => "the query's rows are there already".into(),
            Way::Direct(seen) => match route::definition_obstacle(&job, seen.table.as_ref().map(|it| &*it.metadata)) {
                Some(why) => why,
                None => return Ok(Box::new(Direct::new(job, pairing, files, *seen))),
            },
        };
        Ok(Box::new(ThroughEngine::new(job, pairing, files, why).await?))
    }

    async fn sweep(&self, target: &Target, options: Maintenance) -> Result<()> {
        with_staged_files(target, &self.pairing.catalog, Recovery::new(target).sweep(options)).await
    }

    async fn remove(&self, target: &Target) -> Result<()> {
        with_staged_files(target, &self.pairing.catalog, Recovery::new(target).drop_table()).await
    }
}
