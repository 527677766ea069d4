//! Hive external tables over the storage strategy's folders.

use std::fmt::Write;

use async_trait::async_trait;
use backon::Retryable;
use lakeql_core::adapter::{ExternalTable, StorageKey};
use lakeql_core::{
    Column, ColumnType, Condition, Error, ErrorKind, Ident, Result, TableDefinition, TableId, TableManager,
};

use crate::Trino;
use crate::protocol::{Stakes, at_once};
use crate::sql::{self, ddl};

/// A longer segment is cut, and ends in a hash of the whole name.
const LONGEST_SEGMENT: usize = 100;
/// How often a sync is run when rivals register the same partitions.
const SYNC_TRIES: usize = 8;

#[async_trait]
impl TableManager for Trino {
    fn folder(&self, table: &TableId) -> Result<StorageKey> {
        let catalog = table.schema.catalog.as_ref().map_or_else(|| self.default_catalog(), Ok)?;
        StorageKey::parse(&[catalog, &table.schema.name, &table.name].map(segment).join("/"))
    }

    fn staging_names(&self, columns: &[Column]) -> Vec<Column> {
        let by_position = |(at, column): (usize, &Column)| {
            Column::new(sql::rows::position(at), column.ty.rename_fields(&|at, _| format!("f{at}").into()))
        };
        columns.iter().enumerate().map(by_position).collect()
    }

    async fn create(&self, table: &ExternalTable) -> Result<()> {
        self.write(&self.external_ddl(table).await?).await
    }

    async fn register_partitions(&self, table: &TableId) -> Result<()> {
        let (session, sync) = (self.session()?, sql::call("sync_partition_metadata", table, "ADD"));
        let is_race =
            |error: &Error| error.condition() == Some(Condition::AlreadyExists) || error.kind() == ErrorKind::Conflict;
        (|| session.run(&sync, Stakes::Write)).retry(at_once(SYNC_TRIES)).when(is_race).await.map(drop)
    }

    async fn explain_create(&self, table: &ExternalTable) -> Result<Option<String>> {
        self.external_ddl(table).await.map(Some)
    }
}

impl Trino {
    async fn external_ddl(&self, table: &ExternalTable) -> Result<String> {
        let own = [("external_location", table.location.as_str()), ("format", table.format.name)];
        for (name, value) in own {
            let mut given = table.definition.properties.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
            if given.any(|(_, given)| *given != value.into()) {
                return Err(Error::config(format!("the storage strategy sets the table property {name} itself")));
            }
        }
        let layouts = ["bucketed_by", "partitioned_by", "transactional"];
        if let Some(name) =
            table.definition.properties.keys().find(|key| layouts.contains(&key.to_lowercase().as_str()))
        {
            return Err(Error::config(format!(
                "the storage strategy's files would not follow the table property {name}"
            )));
        }
        let definition = match table.direct {
            true => table.definition.clone(),
            false => self.with_carriers(&table.id, &table.definition).await?,
        };
        let properties = own.into_iter().map(|(name, value)| (name.into(), sql::literal(value))).collect();
        ddl::create_table(&table.id, ddl::Layout::Hive, &definition, properties)
    }

    /// The definition as a table that only a view or a commit reads declares it.
    pub(crate) async fn with_carriers(&self, table: &TableId, definition: &TableDefinition) -> Result<TableDefinition> {
        let precision = self.precision(&table.schema).await?;
        let declare = |column: &Column| {
            let carried = precision.files.carrier_type(&column.ty);
            let ty = carried.map_leaves(&|leaf| match leaf {
                ColumnType::Timestamp(_) => ColumnType::Timestamp(precision.declared),
                other => other.clone(),
            });
            Column::new(column.name.clone(), ty)
        };
        Ok(TableDefinition { columns: definition.columns.iter().map(declare).collect(), ..definition.clone() })
    }
}

/// A name as one path segment that no other name has. Any byte but `a-z`, `0-9` and `_` becomes `-xx`.
fn segment(name: &Ident) -> String {
    let name = name.to_lowercase();
    let mut segment = String::new();
    for byte in name.as_str().bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' => segment.push(byte.into()),
            other => _ = write!(segment, "-{other:02x}"),
        }
    }
    if segment.len() > LONGEST_SEGMENT {
        segment.truncate(LONGEST_SEGMENT);
        _ = write!(segment, "--{:016x}", twox_hash::XxHash3_64::oneshot(name.as_str().as_bytes()));
    }
    segment
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::sql::seeded())]

        #[test]
        fn names_share_a_folder_only_if_they_are_one(start in "(é{60})?", a in "[aA2f/.=-]{1,3}", b in "[aA2f/.=-]{1,3}") {
            let (a, b) = (Ident::new(start.clone() + &a), Ident::new(start + &b));
            prop_assert_eq!(segment(&a) == segment(&b), a == b);
            prop_assert!(segment(&a).len() <= 128 && segment(&a).bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
        }
    }
}
