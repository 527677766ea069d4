//! One request to commit a snapshot, and what a table's metadata says of it afterwards. No I/O.

use iceberg::spec::{FormatVersion, MAIN_BRANCH, Snapshot, TableMetadata};
use iceberg::{TableRequirement as Require, TableUpdate as Update};
use lakeql_core::Result;

use super::definition::COMMENT;
use super::invalid;

/// The id by which an update names the schema, spec or order that the one before it added.
const LAST_ADDED: i32 = -1;

/// It asserts the snapshot that it follows, so it can be sent any number of times and lands at most once.
pub(crate) struct Request {
    pub requirements: Vec<Require>,
    pub updates: Vec<Update>,
    snapshot: Snapshot,
    /// The table that it changes or creates.
    uuid: uuid::Uuid,
    creates: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Landed,
    /// Another commit has taken its place.
    Lost,
    Open,
}

impl Request {
    /// The request that makes `after` of `before`, or creates it, and adds the snapshot.
    pub fn new(before: Option<&TableMetadata>, after: &TableMetadata, snapshot: Snapshot) -> Result<Self> {
        let (requirements, mut updates) = before.map_or_else(|| creating(after), |before| changing(before, after));
        // The builder keeps the branch's own retention.
        let built = after.clone().into_builder(None).set_branch_snapshot(snapshot.clone(), MAIN_BRANCH);
        updates.extend(built.and_then(|builder| builder.build()).map_err(invalid)?.changes);
        Ok(Self { requirements, updates, snapshot, uuid: after.uuid(), creates: before.is_none() })
    }

    /// What the table that now has the name shows. That the snapshot is missing proves nothing by itself.
    pub fn standing(&self, now: Option<&TableMetadata>) -> Standing {
        let (ours, parent) = (&self.snapshot, self.snapshot.parent_snapshot_id());
        // Nessie shows only the current snapshot, and not its parent.
        let takes_its_place = |other: &Snapshot| {
            (parent.is_some() && other.parent_snapshot_id() == parent)
                || (ours.sequence_number() > 0 && other.sequence_number() == ours.sequence_number())
        };
        let Some(now) = now else { return Standing::Open };
        let has_moved = now.current_snapshot_id() != parent;
        match (self.creates, now.uuid() == self.uuid) {
            _ if now.snapshot_by_id(ours.snapshot_id()).is_some() => Standing::Landed,
            (true, true) => Standing::Landed,
            (true, false) => Standing::Lost,
            (false, true) if has_moved && now.snapshots().any(|other| takes_its_place(other)) => Standing::Lost,
            (false, _) => Standing::Open,
        }
    }
}

fn creating(table: &TableMetadata) -> (Vec<Require>, Vec<Update>) {
    let mut updates = vec![
        Update::AssignUuid { uuid: table.uuid() },
        Update::UpgradeFormatVersion { format_version: table.format_version().min(FormatVersion::V2) },
    ];
    updates.extend(add_schema(table).into_iter().chain(add_spec(table)));
    updates.extend([
        Update::AddSortOrder { sort_order: table.default_sort_order().as_ref().clone() },
        Update::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        Update::SetLocation { location: table.location().into() },
        Update::SetProperties { updates: table.properties().clone() },
    ]);
    (vec![Require::NotExist], updates)
}

/// What makes `after` of `before`, as long as no other commit comes between.
pub(crate) fn changing(before: &TableMetadata, after: &TableMetadata) -> (Vec<Require>, Vec<Update>) {
    let mut requirements = vec![
        Require::UuidMatch { uuid: before.uuid() },
        Require::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.into(), snapshot_id: before.current_snapshot_id() },
        Require::CurrentSchemaIdMatch { current_schema_id: before.current_schema_id() },
        Require::DefaultSpecIdMatch { default_spec_id: before.default_partition_spec_id() },
    ];
    let (mut updates, schema_id, spec_id) = (Vec::new(), after.current_schema_id(), after.default_partition_spec_id());
    if before.schema_by_id(schema_id).is_none() {
        requirements.push(Require::LastAssignedFieldIdMatch { last_assigned_field_id: before.last_column_id() });
        updates.extend(add_schema(after));
    } else if schema_id != before.current_schema_id() {
        updates.push(Update::SetCurrentSchema { schema_id });
    }
    if before.partition_spec_by_id(spec_id).is_none() {
        let last_assigned_partition_id = before.last_partition_id();
        requirements.push(Require::LastAssignedPartitionIdMatch { last_assigned_partition_id });
        updates.extend(add_spec(after));
    } else if spec_id != before.default_partition_spec_id() {
        updates.push(Update::SetDefaultSpec { spec_id });
    }
    match after.properties().get(COMMENT) {
        same if same == before.properties().get(COMMENT) => {}
        Some(comment) => updates.push(Update::SetProperties { updates: [(COMMENT.into(), comment.clone())].into() }),
        None => updates.push(Update::RemoveProperties { removals: vec![COMMENT.into()] }),
    }
    (requirements, updates)
}

fn add_schema(table: &TableMetadata) -> [Update; 2] {
    let schema = table.current_schema().as_ref().clone();
    [Update::AddSchema { schema }, Update::SetCurrentSchema { schema_id: LAST_ADDED }]
}

fn add_spec(table: &TableMetadata) -> [Update; 2] {
    let spec = table.default_partition_spec().as_ref().clone().into_unbound();
    [Update::AddSpec { spec }, Update::SetDefaultSpec { spec_id: LAST_ADDED }]
}
