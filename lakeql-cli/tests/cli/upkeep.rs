//! Undoing a load, and keeping up a schema.

use serde_json::json;

use crate::harness::Workspace;

#[test]
fn a_load_is_found_in_the_history_and_undone() {
    let lake = Workspace::embedded();
    let copy = "copy --from ./lake --table t --mode append --query";
    lake.ok(&format!("{copy} `SELECT 1 AS n` --load-id good"));
    let plan = lake.ok(&format!("{copy} `SELECT 2 AS n` --cursor n --dry-run"));
    assert!(plan.contains("WHERE \"n\" >= 1"), "{plan}");
    lake.ok(&format!("{copy} `SELECT 2 AS n` --load-id bad"));
    assert!(lake.ok("restore t --as-of 0").ends_with("to version 0; --as-of 1 undoes that\n"));
    let history = lake.ok("history t --format csv");
    let shown = Vec::from_iter(history.lines().map(|line| line.splitn(3, ',').last().unwrap()));
    let header = "operation,load_id,added,removed,rows,current";
    assert_eq!(shown, [header, "CREATE TABLE,good,1,0,1,false", "WRITE,bad,1,0,2,false", "RESTORE,,0,1,1,true"]);

    let restored = lake.run("restore t --as-of 1 --json").ended_with(0).json();
    assert_eq!(json!([restored["version"], restored["previous"], restored["changed"]]), json!([1, 2, true]));
    assert!(lake.ok("restore t --as-of 3").contains("nothing changed"));
    assert_eq!(lake.run("restore t --as-of 9 --json").ended_with(1).json()["error"]["outcome"], "unchanged");
    assert!(lake.fails("restore missing --as-of 0").contains("does not exist"));
}

#[test]
fn a_table_that_fails_does_not_keep_the_others_of_its_schema_from_being_maintained() {
    let lake = Workspace::embedded();
    lake.save("a.csv", "id\n1\n");
    for table in ["sales.a", "sales.\"b.c\"", "sales.\"b.c\""] {
        lake.ok(&format!("write a.csv --table {table} --mode append"));
    }
    assert!(lake.ok("maintain sales --dry-run").contains("compact 2 files"));
    lake.save("lake/sales/a/_delta_log/00000000000000000001.json", "not JSON");
    let run = lake.run("maintain sales --json").ended_with(1);
    let report = run.json();
    assert!(run.stderr.contains("sales.a: ") && run.stderr.contains("1 of 2 tables"), "{run:#?}");
    assert!(report["failed"] == 1 && report["tables"][0]["error"]["message"].is_string(), "{report}");
    let compacted = json!({ "kind": "compact", "files": 2, "into": 1, "description": "compact 2 files into 1" });
    assert_eq!(report["tables"][1], json!({ "table": "sales.\"b.c\"", "chores": [compacted], "error": null }));

    lake.ok("write a.csv --table sales --mode append");
    assert_eq!(lake.run("maintain sales --json").ended_with(0).json()["tables"][0]["table"], "main.sales");
    assert!(lake.fails("maintain sales --schema").contains("1 of 2 tables"));
    assert!(lake.fails("maintain slaes --schema").contains("no schema"));
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn a_schema_on_trino_is_maintained_without_its_views() {
    let trino = Workspace::trino("iceberg");
    for statement in ["SCHEMA $S", "TABLE $S.t (n int)", "VIEW $S.v AS SELECT 1 n"] {
        trino.ok(&format!("sql `CREATE {statement}`"));
    }
    let report = trino.run("maintain iceberg.$S --json").ended_with(0).json();
    let [table] = &report["tables"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(table["chores"][0]["kind"], "compact");
}
