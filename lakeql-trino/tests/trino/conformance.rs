//! The conformance kit: every check on Iceberg REST by each strategy, and a sample on each other kind of catalog.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use lakeql_conformance::{Effort, Kit, conformance_sample, conformance_tests};
use lakeql_core::Publish;
use lakeql_storage::ParquetSerializer;
use lakeql_trino::Trino;

use crate::servers;

static TRINO: LazyLock<Arc<Trino>> = LazyLock::new(|| Arc::new(Trino::new(servers::config("")).unwrap()));

fn insert(catalog: &str) -> Kit {
    let kit = Kit::new(TRINO.clone(), format!("{catalog}.kit")).select(|table| format!("SELECT * FROM {table}"));
    let kit = if catalog == "iceberg_hms" { kit.plain_field_names() } else { kit };
    kit.ascii_partitions().lease(Duration::from_secs(3)).effort(Effort::Sampled)
}

fn storage(catalog: &str) -> Kit {
    let kit = insert(catalog).storage(servers::storage(), Arc::new(ParquetSerializer::default()), TRINO.clone());
    if catalog == "hive" { kit } else { kit.staging_catalog("hive") }
}

conformance_tests!(
    #[ignore = "needs scripts/servers"]
    rest_insert,
    insert("iceberg_rest")
);
conformance_tests!(
    #[ignore = "needs scripts/servers"]
    rest_storage,
    storage("iceberg_rest")
);

macro_rules! samples {
    ($($name:ident: $count:literal, $kit:expr;)*) => {
        $(conformance_sample!(#[ignore = "needs scripts/servers"] $name, $count, $kit);)*
    };
}

samples! {
    sample_of_hive_view: 20, storage("hive");
    sample_of_hive_table: 20, storage("hive").publish(Publish::Table);
    sample_of_hive_insert: 8, insert("hive");
    sample_of_iceberg_insert: 6, insert("iceberg_hms");
    sample_of_delta_insert: 6, insert("delta");
    sample_of_delta_storage: 6, storage("delta");
    sample_of_memory_insert: 8, insert("memory");
    sample_of_memory_storage: 6, storage("memory");
}

/// Views and renames exist only on these, so their recovery is not left to the sample.
macro_rules! on_hive {
    ($($name:ident: $check:ident, $kit:expr;)*) => {$(
        #[test]
        #[ignore = "needs scripts/servers"]
        fn $name() {
            lakeql_conformance::run(stringify!($check), async { $kit });
        }
    )*};
}

on_hive! {
    a_late_call_on_hive_files: a_late_call_cannot_repeat_a_load, storage("hive");
    a_backup_of_a_hive_view: a_table_that_is_renamed_after_a_failure_keeps_its_rows, storage("hive");
    a_name_taken_in_a_hive_swap: a_table_whose_name_is_taken_after_a_crash_is_kept, insert("hive");
}
