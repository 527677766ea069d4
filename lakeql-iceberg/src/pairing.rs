//! Proof that the Iceberg catalog is the one that the engine reads.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use lakeql_core::adapter::scratch::Role;
use lakeql_core::strategy::Target;
use lakeql_core::{
    Column, ColumnType, Condition, Error, ErrorKind, Ident, Outcome, Result, SchemaId, TableDefinition, TableId,
};

use crate::table::definition;
use crate::{Catalog, LoadedTable};

/// An Iceberg catalog, and the engine's catalogs that were seen to be the same.
pub(crate) struct Pairing {
    pub catalog: Arc<dyn Catalog>,
    proven: Mutex<HashSet<Option<Ident>>>,
}

/// The schema for scratch tables. Another catalog's would be out of reach.
pub(crate) fn scratch_schema(target: &Target) -> SchemaId {
    let staging = target.staging_schema();
    if staging.catalog == target.id.schema.catalog { staging } else { target.id.schema.clone() }
}

impl Pairing {
    pub fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, proven: Mutex::default() }
    }

    /// Has the engine create a schema that the catalog lacks. That the catalog then has it is proof too.
    pub async fn ensure_schema(&self, target: &Target, schema: &SchemaId) -> Result<()> {
        if self.catalog.list(schema).await?.is_some() {
            return Ok(());
        }
        target.writer.tables.create_schema(schema).await?;
        self.conclude(target, self.catalog.list(schema).await?.is_some())
    }

    pub fn is_proven(&self, target: &Target) -> bool {
        self.proven.lock().unwrap_or_else(PoisonError::into_inner).contains(&target.id.schema.catalog)
    }

    /// Fails unless the engine sees the table's current snapshot, or else a table that is made for the purpose.
    pub async fn prove(&self, target: &Target, table: Option<&LoadedTable>) -> Result<()> {
        if let Some(current) =
            table.and_then(|it| it.metadata.current_snapshot_id()).filter(|_| !self.is_proven(target))
        {
            match target.until_cancelled(target.source.history(&target.id)).await {
                Ok(versions) if versions.iter().any(|it| it.version == current) => return self.conclude(target, true),
                Err(error) if error.kind() == ErrorKind::Cancelled || error.is_retryable() => return Err(error),
                // The table may have been replaced just now, or its history be denied.
                _ => {}
            }
        }
        if !self.is_proven(target) {
            self.ensure_schema(target, &scratch_schema(target)).await?;
        }
        if self.is_proven(target) {
            return Ok(());
        }
        let is_seen = match (self.probe(target).await, table) {
            // A writer that may create no table has less to go by.
            (Err(error), Some(table)) if error.kind() == ErrorKind::Auth => {
                let location = target.describe().await?.and_then(|mut seen| seen.engine_properties.remove("location"));
                location.ok_or(error)?.trim_matches('\'') == table.metadata.location()
            }
            (probed, _) => probed?,
        };
        self.conclude(target, is_seen)
    }

    async fn probe(&self, target: &Target) -> Result<bool> {
        let id = scratch_schema(target).table(target.scratch(Role::STAGE, 1).name);
        let creation = definition::creation(&id, &TableDefinition::new(vec![Column::new("probe", ColumnType::Int32)]))?;
        let (probe, seen) = match self.catalog.create(&id.schema, creation).await {
            Err(error) if error.outcome() == Outcome::Unchanged => return Err(error),
            Err(error) => (None, Err(error)),
            Ok(probe) => (Some(probe), target.until_cancelled(target.source.describe(&id)).await),
        };
        if let Err(error) = self.drop_probe(&id, probe).await {
            target.warn(format!("{id} is left for `maintain`: {error}"));
        }
        Ok(seen?.is_some())
    }

    /// Some catalogs refuse to purge, and some to drop without.
    async fn drop_probe(&self, id: &TableId, probe: Option<LoadedTable>) -> Result<()> {
        match self.catalog.drop_table(id, true).await {
            Err(error) if error.condition() != Some(Condition::NotFound) => self.catalog.drop_table(id, false).await?,
            _ => return Ok(()),
        }
        let Some((probe, url)) = probe.as_ref().and_then(|it| Some((it, it.metadata_location.as_ref()?))) else {
            return Ok(());
        };
        let (storage, key) = self.catalog.storage(probe, url)?;
        storage.delete(&[key]).await
    }

    fn conclude(&self, target: &Target, is_same: bool) -> Result<()> {
        let name = &target.id.schema.catalog;
        if is_same {
            self.proven.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone());
            return Ok(());
        }
        let name = name.as_ref().map_or("", Ident::as_str);
        Err(Error::config(format!(
            "{} is not the Iceberg catalog behind {name}: they show different tables",
            self.catalog.location()
        ))
        .advise("Give the URL and the warehouse that the engine's catalog is set up with"))
    }
}
