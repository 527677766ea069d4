//! The conformance kit on each kind of catalog, with each strategy. Like targets share the checks.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use lakeql_core::conformance::{Effort, Kit};
use lakeql_core::{Publish, conformance_tests};
use lakeql_storage::ParquetSerializer;
use lakeql_trino::Trino;

use crate::servers;

static TRINO: LazyLock<Arc<Trino>> = LazyLock::new(|| Arc::new(Trino::new(servers::config("")).unwrap()));

fn insert(catalog: &str, index: usize, of: usize) -> Option<Kit> {
    let kit = Kit::new(TRINO.clone(), format!("{catalog}.kit")).select(|table| format!("SELECT * FROM {table}"));
    let kit = if catalog == "iceberg" { kit.plain_field_names() } else { kit };
    Some(kit.ascii_partitions().lease(Duration::from_secs(3)).effort(Effort::Share { index, of }))
}

fn storage(catalog: &str, index: usize, of: usize) -> Option<Kit> {
    let kit =
        insert(catalog, index, of)?.storage(servers::storage(), Arc::new(ParquetSerializer::default()), TRINO.clone());
    Some(if catalog == "hive" { kit } else { kit.staging_catalog("hive") })
}

conformance_tests!(iceberg_storage, storage("iceberg", 0, 4));
conformance_tests!(iceberg_insert, insert("iceberg", 1, 4));
conformance_tests!(delta_storage, storage("delta", 2, 4));
conformance_tests!(delta_insert, insert("delta", 3, 4));
conformance_tests!(hive_view, storage("hive", 0, 2));
conformance_tests!(hive_table, storage("hive", 1, 2).map(|kit| kit.publish(Publish::Table)));
conformance_tests!(hive_insert, insert("hive", 0, 4));
conformance_tests!(memory_insert, insert("memory", 1, 4));
conformance_tests!(memory_storage, storage("memory", 2, 4));
