//! What release 81e5713 stored on Trino, put back with plain SQL and uploads.
//!
//! The `stored` folder has its statements, one a line, with `$STORAGE` for the bucket; its objects; and the input
//! of the load ids `first` and `second`. Its names hash the catalog, schema and table, so those are fixed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::bucket::{Folder, base_url};
use crate::harness::{Workspace, files_below};

const FIRST: [&str; 2] = ["1,é,2024-03-01T10:00:00.123456Z", "2,,"];
const SECOND: &str = "3,c,9999-12-31T23:59:59.999999Z";
const THIRD: &str = "4,d,1969-12-31T23:59:59.000001Z";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/stored").join(name)
}

fn workspace(catalog: &str, settings: &str) -> Workspace {
    let mut trino = Workspace::trino(catalog).with_write_settings(settings);
    trino.schema = "lakeql_stored".into();
    for input in ["first.csv", "second.csv"] {
        fs::copy(fixture(input), trino.path(input)).unwrap();
    }
    trino.save("third.csv", &format!("id,name,seen\n{THIRD}\n"));
    trino
}

/// Makes the schema anew, whatever an earlier run left.
fn replay(trino: &Workspace, statements: &str) {
    let statements = fs::read_to_string(fixture(statements)).unwrap().replace("$STORAGE", &base_url());
    for statement in ["DROP SCHEMA IF EXISTS $S CASCADE", "CREATE SCHEMA $S"].into_iter().chain(statements.lines()) {
        trino.ok(&format!("sql `{statement}`"));
    }
}

fn rows(trino: &Workspace) -> Vec<String> {
    trino.rows("SELECT * FROM $S.orders ORDER BY id")
}

#[track_caller]
fn assert_remembers(trino: &Workspace, id: &str, mode: &str) {
    let load = format!("--table $S.orders --mode {mode} --load-id {id}");
    assert_eq!(trino.writes(&format!("{id}.csv {load}"))["already_loaded"], true);
    let error = trino.refuses(&format!("third.csv {load}"));
    assert!(error["message"].as_str().unwrap().contains("different input"), "{error}");
}

/// A full load, a full load as `first` that superseded it, and an append as `second`.
#[test]
#[ignore = "needs scripts/servers"]
fn a_hive_table_opens_whole_remembers_its_load_ids_and_takes_writes() {
    let trino = workspace("hive", &format!("storage = '{}'", base_url()));
    let folder = Folder::at("hive/lakeql_stored/orders");
    folder.clear();
    for key in files_below(&fixture("objects")) {
        folder.put(&key, fs::read(fixture("objects").join(&key)).unwrap());
    }
    replay(&trino, "generations.sql");

    assert_eq!(rows(&trino), [FIRST[0], FIRST[1], SECOND]);
    assert_remembers(&trino, "first", "full_load");
    assert_remembers(&trino, "second", "append");
    trino.writes("third.csv --table $S.orders --mode append --load-id third");

    // The superseded generation goes, by its marker, and the live one stays.
    trino.ok("maintain $S.orders --retain 0s");
    assert_eq!(trino.names_in("hive"), ["lakeql_data", "lakeql_ledger", "orders"]);
    assert_eq!(folder.keys().len(), 3, "{:#?}", folder.keys());
    assert_eq!(rows(&trino), [FIRST[0], FIRST[1], SECOND, THIRD]);

    trino.writes("third.csv --table $S.orders --mode full_load");
    assert_remembers(&trino, "second", "append");
    assert_eq!(rows(&trino), [THIRD]);
}

/// The append `first` landed and could not drop its notes, which are tables here. `second` then failed on them.
#[test]
#[ignore = "needs scripts/servers"]
fn a_jammed_iceberg_table_heals_on_a_write_maintain_or_drop() {
    let trino = workspace("iceberg_rest", "lease = '2s'");

    replay(&trino, "jammed.sql");
    assert_eq!(trino.writes("second.csv --table $S.orders --mode append --load-id second")["already_loaded"], false);
    assert_eq!(trino.names_in("iceberg_rest"), ["lakeql_ledger", "orders"]);
    assert_remembers(&trino, "first", "append");
    assert_eq!(rows(&trino), [FIRST[0], FIRST[1], SECOND]);

    replay(&trino, "jammed.sql");
    trino.writes("second.csv --table $S.orders --mode append");
    assert_eq!(trino.names_in("iceberg_rest"), ["lakeql_ledger", "orders"]);
    assert_remembers(&trino, "first", "append");

    replay(&trino, "jammed.sql");
    trino.ok("maintain $S.orders");
    assert_eq!(trino.names_in("iceberg_rest"), ["lakeql_ledger", "orders"]);
    assert_remembers(&trino, "first", "append");
    assert_eq!(rows(&trino), FIRST);

    replay(&trino, "jammed.sql");
    trino.ok("drop $S.orders");
    assert_eq!(trino.names_in("iceberg_rest"), [""; 0]);
}
