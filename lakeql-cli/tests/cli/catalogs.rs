//! The everyday loads, by both strategies, on each kind of catalog that users run.

use crate::bucket::Folder;
use crate::harness::Workspace;

/// The roles of what may outlast a write.
const LASTING: [&str; 3] = ["lakeql_data", "lakeql_ledger", "lakeql_retired"];

/// A table in a new schema, whose managed files and uploads are all in one folder.
struct Table {
    trino: Workspace,
    folder: Folder,
    catalog: &'static str,
    staging: Option<&'static str>,
}

impl Table {
    fn new(catalog: &'static str, strategy: &str, staging: Option<&'static str>) -> Self {
        let trino = Workspace::trino(catalog);
        let folder = Folder::at(&trino.schema);
        let mut settings = format!("strategy = '{strategy}'\n");
        if strategy == "storage" {
            settings += &format!("storage = '{}/uploads'\n", folder.url);
        }
        settings.extend(staging.map(|staging| format!("staging_catalog = '{staging}'\n")));
        let trino = trino.with_write_settings(&settings);
        if catalog != "postgres" {
            trino.ok(&format!("sql `CREATE SCHEMA $S WITH (location = '{}/managed')`", folder.url));
        }
        Self { trino, folder, catalog, staging }
    }

    fn arguments(&self, rows: &str, flags: &str) -> String {
        self.trino.save("rows.csv", &format!("id,name\n{}\n", rows.replace(' ', "\n")));
        format!("rows.csv --table $S.t {flags}")
    }

    /// Says whether the rows were loaded now, and not before.
    #[track_caller]
    fn load(&self, rows: &str, flags: &str) -> bool {
        self.trino.writes(&self.arguments(rows, flags))["already_loaded"] == false
    }

    #[track_caller]
    fn assert_holds(&self, rows: &str) {
        assert_eq!(self.trino.rows("SELECT * FROM $S.t ORDER BY id").join(" "), rows);
    }

    fn take_everyday_loads(&self, flags: &str, can_replace: bool) {
        self.load("1,a 2,b", &format!("--mode append {flags}"));
        self.load("3,c", "--mode append");
        assert!(self.load("4,d", "--mode append --load-id one"));
        assert!(self.load("5,e", "--mode append --load-id two"));
        assert!(!self.load("4,d", "--mode append --load-id one"));
        if !can_replace {
            self.assert_refuses_a_rename();
        }
        self.assert_holds("1,a 2,b 3,c 4,d 5,e");
        if can_replace {
            self.load("6,f 7,g", "--mode full_load");
            self.assert_holds("6,f 7,g");
        }
        if self.catalog.starts_with("iceberg") || self.catalog.starts_with("delta") {
            self.load("7,h 8,i", "--mode upsert --key id");
            self.assert_holds("6,f 7,h 8,i");
        }
        self.assert_no_staging();
    }

    fn assert_refuses_a_rename(&self) {
        // Had the rows been sent first, the bad one after several batches would be the error.
        let rows = format!("6,{} ", "f".repeat(1000)).repeat(4000) + "bad,g";
        let error = self.trino.refuses(&self.arguments(&rows, "--mode full_load"));
        assert!(error["kind"] == "unsupported" && error["message"].as_str().unwrap().contains("rename"), "{error}");
    }

    fn assert_no_staging(&self) {
        let is_staging = |name: &str| name.starts_with("lakeql_") && !LASTING.iter().any(|role| name.starts_with(role));
        let mut names = self.trino.names_in(self.catalog);
        assert_eq!(names.iter().filter(|name| *name == "lakeql_ledger").count(), 1, "{names:?}");
        names.extend(self.staging.iter().flat_map(|staging| self.trino.names_in(staging)));
        names.extend(self.folder.keys().iter().map(|key| key.as_str().into()));
        names.retain(|name| name.split('/').any(is_staging));
        assert_eq!(names, [""; 0]);
    }
}

/// For each catalog, the Hive catalog through which files reach it. Where it can, that shares the metastore.
macro_rules! by_both_strategies {
    ($($catalog:ident: $staging:expr,)*) => {$(
        mod $catalog {
            use super::Table;

            #[test]
            #[ignore = "needs scripts/servers"]
            fn takes_everyday_loads_by_insert() {
                // Glue cannot rename, and a managed table is replaced by a rename.
                let catalog = stringify!($catalog);
                Table::new(catalog, "insert", None).take_everyday_loads("", catalog != "hive_glue");
            }

            #[test]
            #[ignore = "needs scripts/servers"]
            fn takes_everyday_loads_through_storage() {
                Table::new(stringify!($catalog), "storage", $staging).take_everyday_loads("", true);
            }
        }
    )*};
}

by_both_strategies! {
    iceberg_rest: Some("hive_hms"),
    iceberg_jdbc: Some("hive_hms"),
    iceberg_hms: Some("hive_hms"),
    iceberg_glue: Some("hive_glue"),
    delta_hms: Some("hive_hms"),
    hive_hms: None,
    hive_glue: None,
    postgres: Some("hive_hms"),
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_plain_table_of_files_on_a_thrift_metastore_takes_everyday_loads() {
    Table::new("hive_hms", "storage", None).take_everyday_loads("--publish table", true);
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_plain_table_of_files_on_glue_is_created_and_appended_to_but_not_replaced() {
    let table = Table::new("hive_glue", "storage", None);
    table.take_everyday_loads("--publish table", false);
    assert!(table.trino.ok("list hive_glue.$S --format csv").ends_with(".t,table\n"));
}

#[cfg(feature = "iceberg")]
#[test]
#[ignore = "needs scripts/servers"]
fn the_flag_for_an_iceberg_catalog_commits_straight_to_it_and_leaves_only_the_table() {
    let table = Table::new("iceberg_rest", "insert", None);
    let direct = format!("--iceberg-catalog {}", std::env::var("LAKEQL_TEST_ICEBERG").unwrap());
    let load = |rows, flags| table.load(rows, &format!("{flags} {direct}"));
    assert!(load("1,a 2,b", "--mode append --load-id one"));
    assert!(load("2,c 3,d", "--mode upsert --key id --load-id two"));
    assert!(!load("2,c 3,d", "--mode upsert --key id --load-id two"));
    assert!(!table.load("1,a 2,b", "--mode append --load-id one"), "the insert strategy knows the id");
    table.assert_holds("1,a 2,c 3,d");
    assert_eq!(table.trino.names_in("iceberg_rest"), ["t"]);

    let plan = table
        .trino
        .ok(&format!("write {} --dry-run --json", table.arguments("4,e", &format!("--mode append {direct}"))));
    assert!(plan.contains(r#""strategy":"iceberg""#), "{plan}");
    table.trino.ok(&format!("maintain $S.t {direct}"));
    table.assert_holds("1,a 2,c 3,d");
    table.trino.ok(&format!("drop $S.t {direct}"));
    assert_eq!(table.trino.names_in("iceberg_rest"), [""; 0]);
}
