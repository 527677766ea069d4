//! Getting the field ids and the location of a table that does not exist yet.

use std::sync::Arc;

use iceberg::TableCreation;
use lakeql_core::strategy::Job;
use lakeql_core::{Error, ErrorKind, Result};

use crate::table::{FileSettings, Site, definition};
use crate::{Catalog, LoadedTable, route};

pub(super) struct Creation {
    pub table: LoadedTable,
    /// Whether the commit is yet to create it. If not, readers already see it, empty.
    pub is_staged: bool,
    /// Whether its folders are known to be no other table's.
    pub is_vacant: bool,
}

impl Creation {
    /// `proof` says that the catalog is the right one, which must be known before anything shows in it.
    pub async fn begin(
        job: &Job,
        catalog: &Arc<dyn Catalog>,
        settings: &FileSettings,
        proof: impl Future<Output = Result<()>>,
    ) -> Result<Self> {
        let id = &job.target.id;
        let request = |location: Option<String>| {
            let mut creation = definition::creation(id, &job.definition())?;
            let (name, codec) = settings.codec_property();
            creation.properties.entry(name).or_insert(codec);
            Ok::<_, Error>(TableCreation { location: creation.location.or(location), ..creation })
        };
        let creation = match catalog.stage_create(&id.schema, request(None)?).await {
            Ok(table) => Self::in_own_folder(job, catalog, table, request).await,
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                proof.await?;
                let created = catalog.create(&id.schema, request(None)?).await;
                created.map(|table| Self { table, is_staged: false, is_vacant: false })
            }
            Err(error) => Err(error),
        }?;
        match route::table_obstacle(&creation.table.metadata, &job.load) {
            Some(why) => Err(Error::unsupported(format!("lakeql cannot fill the table that the catalog makes: {why}"))
                .advise("Create the table first, and its rows go through the engine")),
            None => Ok(creation),
        }
    }

    /// A table that was renamed keeps the folder of its old name. Two tables in one folder would take each
    /// other's files for orphans.
    async fn in_own_folder(
        job: &Job,
        catalog: &Arc<dyn Catalog>,
        mut table: LoadedTable,
        request: impl Fn(Option<String>) -> Result<TableCreation>,
    ) -> Result<Self> {
        let is_vacant = Site::new(catalog.clone(), table.clone(), None, String::new())?.is_vacant().await?;
        if !is_vacant {
            let folder =
                format!("{}-{}", table.metadata.location().trim_end_matches('/'), table.metadata.uuid().simple());
            match catalog.stage_create(&job.target.id.schema, request(Some(folder))?).await {
                Ok(elsewhere) => table = elsewhere,
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => tracing::debug!(%error, "the catalog chooses the folders of its tables"),
            }
        }
        let has_own_folders = !table.metadata.properties().keys().any(|name| name.ends_with(".path"));
        Ok(Self { table, is_staged: true, is_vacant: is_vacant && has_own_folders })
    }
}
