//! One version of a table.

use std::sync::Arc;

use deltalake::kernel::{EagerSnapshot, Snapshot};
use deltalake::{DeltaTable, checkpoints};
use lakeql_core::{Column, Error, LoadId, Result, TableDefinition, TableInfo};
use object_store::ObjectMeta;

use super::{Log, Metadata};

const LOAD_PREFIX: &str = "lakeql:";
/// What a restore records for a load that it undoes, as a transaction cannot be removed. No fingerprint is negative.
pub(super) const UNDONE: i64 = -1;

#[derive(Clone)]
pub(crate) struct Table {
    pub log: Log,
    pub snapshot: Arc<Snapshot>,
    pub metadata: Metadata,
    pub definition: TableDefinition,
    /// This version's log entry, by which a writer can tell that the log is still the one it read.
    pub(super) entry: Option<ObjectMeta>,
}

impl Table {
    pub(super) fn new(log: Log, snapshot: Snapshot, entry: Option<ObjectMeta>) -> Result<Self> {
        let metadata = Metadata::of(&snapshot).map_err(|error| log.malformed(error))?;
        Ok(Self { definition: metadata.definition(), log, snapshot: Arc::new(snapshot), metadata, entry })
    }

    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    pub fn columns(&self) -> &[Column] {
        &self.definition.columns
    }

    pub fn info(&self) -> TableInfo {
        let mut info = TableInfo::new(self.log.id.clone(), self.definition.clone());
        info.engine_properties = self.metadata.properties().clone();
        info
    }

    /// Refuses a table with a rule that lakeql would not keep.
    pub fn check_writable(&self) -> Result<()> {
        self.metadata.obstacle().map_or(Ok(()), |obstacle| Err(self.refuse("write to", &obstacle)))
    }

    /// Refuses to take rows out of a table that must keep them.
    pub fn check_removable(&self) -> Result<()> {
        if self.metadata.is_on("delta.appendOnly") {
            return Err(Error::constraint(format!(
                "{} is append-only (delta.appendOnly), so its rows cannot be changed or removed",
                self.log.id
            )));
        }
        Ok(())
    }

    /// Refuses to change single rows where readers expect a record of each change.
    pub fn check_rewritable(&self) -> Result<()> {
        if self.metadata.is_on("delta.enableChangeDataFeed") {
            return Err(self.refuse("update or delete rows of", "a change data feed"));
        }
        self.check_removable()
    }

    fn refuse(&self, verb: &str, obstacle: &str) -> Error {
        Error::unsupported(format!(
            "lakeql cannot {verb} {}, which has {obstacle}; use an engine that supports it, such as Spark",
            self.log.id
        ))
    }

    pub async fn recorded_load(&self, id: &LoadId) -> Result<Option<i64>> {
        let reader = self.log.reader.as_ref();
        let recorded = async {
            let snapshot = EagerSnapshot::try_new(reader, Some(self.version())).await?;
            snapshot.transaction_version(reader, application_id(id)).await
        };
        let recorded = recorded.await.map_err(|error| self.log.unreadable(error))?.filter(|it| *it != UNDONE);
        Ok(if recorded.is_some() && self.log.has_undone(&application_id(id), self.version()).await? {
            None
        } else {
            recorded
        })
    }
}

impl Log {
    /// Writes the table's state at a version as one file, so that readers skip the entries before it.
    pub async fn checkpoint(&self, version: u64) -> Result<()> {
        let mut table = DeltaTable::new(self.reader.clone());
        let written = async {
            table.load_version(version).await?;
            checkpoints::create_checkpoint(&table, None).await
        };
        written.await.map_err(|error| self.unreadable(error).context("cannot write a checkpoint"))
    }
}

/// The application transaction that records a load id, apart from those of other writers.
pub(super) fn application_id(id: &LoadId) -> String {
    format!("{LOAD_PREFIX}{}", id.as_str())
}

pub(super) fn load_id(application: &str) -> Option<LoadId> {
    LoadId::new(application.strip_prefix(LOAD_PREFIX)?).ok()
}
