//! That each Trino flag and setting arrives. What they then do is the adapter's to test.

use std::env::var;

use crate::harness::{Workspace, run};

fn storage() -> String {
    format!("--storage {}/cli", var("LAKEQL_TEST_STORAGE").unwrap())
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_storage_url_chooses_the_strategy_for_iceberg() {
    let trino = Workspace::trino("iceberg_rest");
    trino.save("a.csv", "id,price\n1,0.10\n");
    let write = "write a.csv --table $S.t --mode append --type price=decimal(9,2)";
    assert!(trino.ok(&format!("{write} --dry-run")).contains("CREATE TABLE"));
    assert_eq!(trino.run(&format!("{write} --json")).ended_with(0).json()["files"], 0);

    let upload = format!("{write} {}", storage());
    assert!(trino.fails(&upload).contains("--staging-catalog"));
    assert_eq!(trino.run(&format!("{upload} --staging-catalog hive --json")).ended_with(0).json()["files"], 1);
    assert_eq!(trino.ok("read $S.t --format jsonl"), "{\"id\":1,\"price\":\"0.10\"}\n".repeat(2));
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_hive_table_is_published_as_asked_and_dropped_whole() {
    let trino = Workspace::trino("hive");
    trino.save("a.csv", "id\n1\n");
    trino.ok(&format!("write a.csv --table $S.v --mode full_load {}", storage()));
    trino.ok(&format!("write a.csv --table $S.t --mode full_load --publish table {}", storage()));
    let listed = trino.ok("list hive.$S --format csv").replace(&trino.schema, "s");
    assert_eq!(listed, "name,kind\nhive.s.t,table\nhive.s.v,view\n");
    assert!(trino.ok("list --catalogs --format csv").contains("\niceberg\n"));
    let no_catalog = var("LAKEQL_TEST_TRINO").unwrap();
    assert!(trino.ok(&format!("list --source {no_catalog} --format csv")).contains("\niceberg,catalog\n"));

    let dropped = trino.ok("drop $S.v");
    assert!(dropped.contains("delete s3://"), "the files are found without --storage: {dropped}");
    assert_eq!(trino.rows("SHOW TABLES FROM $S"), ["t"]);
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_named_source_signs_in_over_tls_logs_no_secret_and_stays_read_only() {
    let trino = Workspace::trino("memory");
    for (key, variable) in [("password", "LAKEQL_TEST_PASSWORD"), ("jwt", "LAKEQL_TEST_JWT")] {
        let (url, ca) = (var("LAKEQL_TEST_TRINO_TLS").unwrap(), var("LAKEQL_TEST_CA").unwrap());
        let settings = format!("url = '{url}/memory'\nca_certificate = '{ca}'\n{key} = '${{SECRET}}'");
        trino.save("lakeql.toml", &format!("[sources.secure]\n{settings}"));
        let secret = var(variable).unwrap();
        let ask = |sql: &str| {
            let mut command = trino.command(&format!("sql `{sql}` --source secure --format csv"));
            run(command.env("SECRET", &secret).env("LAKEQL_LOG", "trace"))
        };
        let query = ask("SELECT current_user AS name").ended_with(0);
        assert_eq!(query.stdout, "name\netl\n");
        assert!(query.stderr.contains("TRACE") && !query.stderr.contains(&secret));
        assert!(ask("CREATE SCHEMA $S").ended_with(1).stderr.contains("read-only"));
    }
}

#[cfg(feature = "delta")]
#[test]
#[ignore = "needs scripts/servers"]
fn trino_reads_a_table_of_the_embedded_lake() {
    let trino = Workspace::trino("delta");
    let lake = format!("{}/embedded", var("LAKEQL_TEST_STORAGE").unwrap());
    let embedded = |line: &str| trino.ok(&format!("{line} --source {lake}"));
    embedded(
        "sql `CREATE TABLE $S.t (id bigint, price decimal(38,2), seen timestamp, shop varchar)
              WITH (partitioned_by = ARRAY['shop'], 'delta.checkpointInterval' = 2)`",
    );
    let header = "id,price,seen,shop\n";
    trino.save("a.csv", &format!("{header}1,12345678901.10,2024-03-01 10:00:00.123456,a/b é%\n2,,,\n"));
    trino.save("b.csv", &format!("{header}2,123456789012345678901234567890.01,9999-12-31 00:00:00,x=y\n"));
    embedded("write a.csv --table $S.t --mode append");
    embedded("write b.csv --table $S.t --mode upsert --key id --load-id second");

    trino.ok("sql `CREATE SCHEMA $S`");
    trino.ok(&format!("sql `CALL system.register_table('$S', 't', '{lake}/$S/t')`"));
    let all = "sql `SELECT * FROM $S.t ORDER BY id` --format jsonl";
    assert_eq!(trino.ok(all), embedded(all));
    // Trino skips files by their statistics.
    let first = "seen = TIMESTAMP '2024-03-01 10:00:00.123456' AND shop = 'a/b é%' AND price = 12345678901.1";
    assert_eq!(trino.rows(&format!("SELECT id FROM $S.t WHERE {first}")), ["1"]);
    assert_eq!(trino.rows("SELECT id FROM $S.t WHERE price = 123456789012345678901234567890.01"), ["2"]);
}
