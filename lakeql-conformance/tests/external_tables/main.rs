//! The conformance kit, in full, on a simulated catalog of external tables.
//!
//! A real one is too slow to fail every call of a generation, a view flip or an append of files.
//! This tests the pipeline's part of those; the adapters' tests sample the same checks on real engines.

mod catalog;
mod files;
mod quirks;
mod rig;

use std::sync::Arc;
use std::time::Duration;

use lakeql_conformance::{Kit, conformance_tests};
use lakeql_core::Publish;

use crate::catalog::{Catalog, Quirks};
use crate::files::Files;

fn kit() -> Kit {
    kit_with(Quirks::default())
}

fn kit_with(quirks: Quirks) -> Kit {
    let files = Files::default();
    let catalog = Arc::new(Catalog::over(files.clone()));
    *catalog.quirks.lock().unwrap() = quirks;
    let kit = Kit::new(catalog.clone(), "scratch").lease(Duration::from_millis(250));
    kit.storage(Arc::new(files.clone()), Arc::new(files), catalog)
}

conformance_tests!(view, kit());
conformance_tests!(plain_table, kit().publish(Publish::Table));

/// The checks that settle commits, where the catalog's own word on a statement is gone.
mod forgetful {
    use super::*;

    macro_rules! checks {
        ($($check:ident,)*) => {$(
            #[test]
            fn $check() {
                for publish in [Publish::View, Publish::Table] {
                    let kit = kit_with(Quirks { forgets: true, ..Quirks::default() }).publish(publish);
                    lakeql_conformance::run(stringify!($check), async { kit });
                }
            }
        )*};
    }

    checks! {
        a_late_call_cannot_belie_an_outcome,
        a_table_that_is_renamed_after_a_failure_keeps_its_rows,
        a_table_whose_name_is_taken_after_a_crash_is_kept,
    }
}
