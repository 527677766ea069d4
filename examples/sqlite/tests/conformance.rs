//! The conformance kit on SQLite, with all that it can do and with the least that lakeql needs.

use std::sync::Arc;
use std::time::Duration;

use lakeql_conformance::Kit;
use lakeql_sqlite_example::Sqlite;

fn database() -> Sqlite {
    Sqlite::open(":memory:").unwrap()
}

fn kit(source: Sqlite) -> Kit {
    let kit = Kit::new(Arc::new(source), "scratch").lease(Duration::from_millis(250));
    kit.select(|table| format!("SELECT * FROM `{table}`"))
}

lakeql_conformance::conformance_tests!(sqlite, kit(database()));
lakeql_conformance::conformance_tests!(basic_sqlite, kit(database().basic()));
