//! `write` and `copy`: their flags, reports and exit statuses.

use std::fs::File;

use serde_json::json;

use crate::harness::{Workspace, run};

fn with_two_rows() -> Workspace {
    let lake = Workspace::embedded();
    lake.save("a.csv", "id,name\n1,one\n2,two\n");
    lake.ok("write a.csv --table sales.t --mode append");
    lake
}

#[test]
fn the_first_command_of_the_readme_shows_what_it_loaded() {
    let lake = Workspace::embedded();
    lake.save("orders.csv", "order_id,postcode,total\n1001,01067,59.80\n");
    let finished = lake.run("write orders.csv --table sales.orders --mode full_load --show").ended_with(0);
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(lines[0].starts_with("full_load: 1 row to sales.orders in "), "{lines:?}");
    assert!(lines[0].contains("lake (atomic; "), "{lines:?}");
    assert!(lines[3].contains("01067"), "{lines:?}");
    assert_eq!(finished.stderr, "", "no progress is drawn into a pipe");
}

#[test]
fn json_reports_the_load_and_its_rerun() {
    let lake = with_two_rows();
    lake.save("b.csv", "id,name\n2,deux\n3,trois\n");
    let line = "write b.csv --table sales.t --mode upsert --key id --load-id run-7 --json";
    let report = lake.run(line).ended_with(0).json();
    let expected = json!({"rows": 2, "inserted": 1, "updated": 1, "guarantee": "atomic", "already_loaded": false});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report[field], value, "{field}");
    }
    assert_eq!(lake.run(line).ended_with(0).json()["already_loaded"], true);
    assert_eq!(lake.rows("SELECT name FROM sales.t ORDER BY id"), ["one", "deux", "trois"]);
}

#[test]
fn a_failure_is_one_json_object_and_wrong_usage_is_status_2() {
    let lake = with_two_rows();
    for (flags, status, kind, cause) in [
        ("--mode insert_strict --key id", 1, "constraint", "id"),
        ("", 2, "config", "--mode"),
        ("--mode upsert", 2, "config", "--key"),
        ("--mode append --key id", 2, "config", "--key"),
        ("--mode append --partition-by id:week", 2, "config", "week"),
        ("--mode append --type id=number", 2, "config", "not a type"),
        ("--mode append --max-rejects 1", 2, "config", "--rejects"),
    ] {
        let error =
            &lake.run(&format!("write a.csv --table sales.t --json {flags}")).ended_with(status).json()["error"];
        assert_eq!((&error["kind"], &error["outcome"]), (&json!(kind), &json!("unchanged")), "{error}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[test]
fn a_refusal_names_the_flag_that_then_settles_it() {
    let lake = with_two_rows();
    for (input, mode, flag, rows) in [
        ("id,name,extra\n3,three,x\n", "append", "--schema evolve", "3"),
        ("id,name\n4,a\n4,b\n", "upsert --key id", "--keep-last", "4"),
        ("id,name\n", "full_load", "--allow-empty", "0"),
    ] {
        lake.save("b.csv", input);
        let line = format!("write b.csv --table sales.t --mode {mode}");
        let message = lake.fails(&line);
        assert!(message.contains(flag) && message.lines().count() == 1, "{message}");
        lake.ok(&format!("{line} {flag}"));
        assert_eq!(lake.rows("SELECT count(*) FROM sales.t"), [rows]);
    }
    lake.save("c.csv", "at\n2027-01-02 10:00:00.123456789\n");
    assert!(lake.fails("write c.csv --table sales.c --mode append").contains("--truncate-timestamps"));
    assert!(lake.fails("write a.csv --table sales.new --mode append --no-create").contains("--no-create"));
    lake.ok("write c.csv --table sales.c --mode append --truncate-timestamps");
    assert_eq!(lake.rows("SELECT * FROM sales.c"), ["2027-01-02T10:00:00.123456"]);
}

#[test]
fn a_bad_value_commits_nothing_unless_it_may_be_rejected() {
    let lake = with_two_rows();
    lake.save("b.csv", "id,name\n11,a\nlots,b\n13,c\n");
    let message = lake.fails("write b.csv --table sales.t --mode append");
    assert!(["b.csv", "line 3", "id", "lots"].iter().all(|part| message.contains(part)), "{message}");
    lake.fails("write b.csv --table sales.t --mode append --rejects bad.csv --max-rejects 0");
    assert_eq!(lake.rows("SELECT id FROM sales.t ORDER BY id"), ["1", "2"]);

    let summary = lake.ok("write b.csv --table sales.t --mode append --rejects bad.csv --max-rejects 1");
    assert!(summary.contains("2 rows") && summary.contains("1 rejected"), "{summary}");
    assert_eq!(lake.rows("SELECT id FROM sales.t ORDER BY id"), ["1", "2", "11", "13"]);
    let rejects = lake.read("bad.csv");
    assert!(rejects.lines().count() == 2 && rejects.contains("not a valid bigint"), "{rejects}");
}

#[test]
fn a_late_row_widens_a_new_tables_column_and_every_row_lands_once() {
    let lake = Workspace::embedded();
    lake.save("a.csv", &format!("text,code\n{}last,007\n", format!("{},1\n", "x".repeat(1000)).repeat(5000)));
    lake.ok("write a.csv --table t --mode append");
    assert_eq!(lake.rows("SELECT code, count(*) FROM t GROUP BY code ORDER BY code"), ["007,1", "1,5000"]);
}

#[test]
fn the_input_flags_reach_the_reader_of_standard_input() {
    let lake = Workspace::embedded();
    std::fs::write(lake.path("in"), b"a;b;c;d\nid\tday\tname\tprice\n7\t01/02/2027\t'\xe9'\t1,250\n8\t-\t-\t-\n")
        .unwrap();
    let mut write = lake.command(
        "write - --table t --mode append --input-format csv --delimiter tab --quote ' --header-line 2 --null - \
         --encoding windows-1252 --date-format dmy --decimal-mark , --type price=decimal(9,4)",
    );
    run(write.stdin(File::open(lake.path("in")).unwrap())).ended_with(0);
    assert_eq!(lake.rows("SELECT * FROM t ORDER BY id"), ["7,2027-02-01,é,1.2500", "8,,,"]);
}

#[test]
fn partitions_versions_and_numbering_reach_the_write() {
    let lake = Workspace::embedded();
    let line = "write a.csv --table sales.t --mode upsert --key region,id --version-column v --auto-increment n \
                --partition-by region --strategy insert";
    lake.save("a.csv", "region,id,v\nnorth,1,5\nsouth,1,5\n");
    lake.ok(line);
    lake.save("a.csv", "region,id,v\nnorth,1,4\nsouth,1,6\nwest,1,1\n");
    lake.ok(line);
    assert_eq!(lake.rows("SELECT n, region, v FROM sales.t ORDER BY n"), ["1,north,5", "2,south,6", "3,west,1"]);
    assert!(lake.path("lake/sales/t/region=west").is_dir());
}

#[test]
fn a_dry_run_shows_the_difference_and_changes_nothing() {
    let lake = with_two_rows();
    lake.save("b.csv", "id,day\n3,2027-01-02\n");
    let (before, line) = (lake.files(""), "write b.csv --table sales.t --mode append --schema evolve --dry-run");
    let text = lake
        .ok(line)
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n")
        .collect::<String>();
    for part in ["(atomic)", "day date date added\n", "name varchar none kept\n", "commit: "] {
        assert!(text.contains(part), "{part} in {text}");
    }
    let plan = lake.run(&format!("{line} --json")).ended_with(0).json();
    assert_eq!(
        plan["plan"][0]["columns"][2],
        json!({"name": "day", "type": "date", "input_type": "date", "change": "added"})
    );
    assert_eq!(lake.files(""), before);
}

#[test]
fn copy_works_within_a_source_and_between_two() {
    let lake = with_two_rows();
    let query = "--query `SELECT id * 10 AS id FROM sales.t`";
    let within = lake.run(&format!("copy --from ./lake {query} --table sales.u --mode append --json")).ended_with(0);
    assert_eq!(within.json()["rows"], 2);
    assert_eq!(lake.rows("SELECT * FROM sales.u ORDER BY id"), ["10", "20"]);

    lake.ok(&format!("copy --from ./lake {query} --source ./other --table u --mode full_load"));
    lake.fails("copy --from ./lake --query `SELECT 1 / (id - 2) AS id FROM sales.t` -s ./other -t u -m full_load");
    lake.fails("copy --from ./lake --query `DELETE FROM sales.t` -s ./other -t u -m full_load");
    assert_eq!(lake.ok("sql `SELECT sum(id) AS n FROM u` --source ./other --format csv"), "n\n30\n");
    assert_eq!(lake.rows("SELECT count(*) FROM sales.t"), ["2"]);
}

#[cfg(unix)]
#[test]
fn a_temporary_folder_that_is_missing_or_full_is_named() {
    let lake = Workspace::embedded();
    lake.save("a.csv", &format!("id\n{}", "1\n".repeat(10_000)));
    std::fs::create_dir(lake.path("small")).unwrap();
    for (folder, limit) in [("missing", "unlimited"), ("small", "1")] {
        // A limit on the size of a file stands in for a full disk.
        let line = format!("trap '' XFSZ; ulimit -f {limit}; exec \"$0\" write - --table t --mode append <a.csv");
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_lakeql")]).current_dir(lake.path(""));
        let output = shell.env_clear().env("TMPDIR", lake.path(folder)).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{said}");
        let named = format!("standard input to the temporary folder {}", lake.path(folder).display());
        assert!(said.contains(&named) && said.contains("Set TMPDIR"), "{said}");
    }
    assert_eq!(lake.files(""), ["a.csv"]);
}

#[test]
fn overwriting_one_january_keeps_that_of_another_year() {
    let lake = Workspace::embedded();
    for (day, mode) in
        [("2026-01-15", "append"), ("2027-01-15", "overwrite_partitions"), ("2027-01-20", "overwrite_partitions")]
    {
        lake.save("a.csv", &format!("d,n\n{day},1\n"));
        lake.ok(&format!("write a.csv --table sales.t --mode {mode} --partition-by d:month"));
    }
    assert_eq!(lake.rows("SELECT d FROM sales.t ORDER BY d"), ["2026-01-15", "2027-01-20"]);
}

#[test]
fn a_full_load_names_the_column_that_it_leaves_empty() {
    let lake = with_two_rows();
    lake.save("b.csv", "id,n\n3,1\n");
    let finished = lake.run("write b.csv --table sales.t --mode full_load --schema evolve").ended_with(0);
    assert!(finished.stderr.trim_end().ends_with("NULL in every row: name"), "{}", finished.stderr);
    assert_eq!(lake.rows("SELECT id, name IS NULL FROM sales.t"), ["3,true"]);
}
