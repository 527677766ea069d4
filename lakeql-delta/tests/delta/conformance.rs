//! The conformance kit, with both strategies.

use std::sync::Arc;

use lakeql_conformance::Kit;
use lakeql_storage::ParquetSerializer;

use crate::fixture::Fixture;

fn kit(with_storage: bool) -> Kit {
    let Fixture { delta, folder, .. } = Fixture::new();
    let mut kit = Kit::new(delta.clone(), "scratch").select(|table| format!("SELECT * FROM {table}"));
    if with_storage {
        kit = kit.storage(Arc::new(delta.storage().clone()), Arc::new(ParquetSerializer::default()), delta);
    }
    kit.holding(folder)
}

lakeql_conformance::conformance_tests!(storage, kit(true));
lakeql_conformance::conformance_tests!(insert, kit(false));
