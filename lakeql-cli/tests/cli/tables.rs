//! Looking at tables and keeping them up.

use std::fs::File;

use crate::harness::{Workspace, run};

#[test]
fn a_table_is_listed_described_read_back_in_time_maintained_and_dropped() {
    let lake = Workspace::embedded();
    assert!(lake.run("list").ended_with(0).stderr.contains("no tables in"));
    lake.save("a.csv", "id,region\n1,north\n");
    for _ in 0..3 {
        lake.ok("write a.csv --table sales.t --mode append --partition-by region");
    }
    lake.ok("write a.csv --table other.u --mode append");

    assert_eq!(lake.ok("list --format csv"), "name,kind\nother.u,table\nsales.t,table\n");
    assert_eq!(lake.ok("list SALES --format csv"), "name,kind\nsales.t,table\n");
    assert_eq!(lake.ok("list --schemas --format csv"), "name\nother\nsales\n");
    assert!(lake.fails("list slaes").contains("no schema"));
    assert!(lake.ok("describe sales.t --format csv").contains("\nregion,varchar,true,value,"));

    let history = lake.ok("history sales.t --format csv");
    let versions: Vec<Vec<_>> = history.lines().skip(1).map(|line| line.split(',').collect()).collect();
    assert_eq!(versions.len(), 3, "{history}");
    for point in &versions[1][..2] {
        assert_eq!(lake.ok(&format!("read sales.t --as-of {point} --format jsonl")).lines().count(), 2, "{point}");
    }

    let before = lake.files("lake");
    lake.ok("maintain sales.t --retain 0s --dry-run");
    assert_eq!(lake.files("lake"), before);
    lake.ok("maintain sales.t --retain 0s");
    assert_eq!(lake.files("lake/sales/t/region=north").len(), 1);
    assert_eq!(lake.rows("SELECT count(*) FROM sales.t"), ["3"]);

    lake.ok("drop sales.t");
    assert_eq!(lake.files("lake/sales"), ["t/_delta_log/00000000000000000005.json"]);
    for command in ["describe", "read", "history", "maintain", "drop"] {
        assert!(lake.fails(&format!("{command} sales.t")).contains("does not exist"), "{command}");
    }
}

#[test]
fn a_change_by_sql_prints_its_row_count() {
    let lake = Workspace::embedded();
    lake.save("a.csv", "id\n1\n2\n");
    lake.ok("write a.csv --table t --mode append");
    assert_eq!(lake.ok("sql `-- A comment first\nUPDATE t SET id = id + 1;`"), "2 rows affected\n");
    lake.fails("sql `DELETE FROM t` --output no/such/folder.csv");

    lake.save("change.sql", "\u{feff}DELETE FROM t WHERE id = 3\r\n");
    let piped = run(lake.command("sql - --format jsonl").stdin(File::open(lake.path("change.sql")).unwrap()));
    assert_eq!(piped.ended_with(0).stdout, "{\"rows\":1}\n");
    assert_eq!(lake.rows("SELECT * FROM t"), ["2"]);
}
