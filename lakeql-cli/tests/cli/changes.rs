//! Change feeds and new files, from real files. The conformance kit has their rules, faults and races.

use serde_json::{Value, json};

use crate::lake::Lake;

const FEED: &str = "--mode upsert --key id --delete-when op=d";

fn counts(receipt: &Value) -> Value {
    json!([receipt["inserted"], receipt["updated"], receipt["deleted"]])
}

fn a_feed_is_one_commit_that_counts_its_changes(lake: Lake) {
    lake.space.ok("sql `CREATE SCHEMA IF NOT EXISTS $S`");
    lake.space.ok("sql `CREATE TABLE $S.t (id bigint, name varchar NOT NULL)`");
    lake.loads("id,name / 1,a / 2,b / 3,c / 4,d", "");
    let events = r#"{"id":1,"name":"x","op":"u"} / {"id":1,"op":" D"} / {"id":2,"name":"b","op":"u"} / {"id":3,"name":"y","op":"u"}"#;
    let events =
        format!(r#"{events} / {{"id":5,"name":"e","op":"c"}} / {{"id":6,"name":"f","op":"c"}} / {{"id":9,"op":"d"}}"#);
    lake.refuses(&events, FEED, &["id = 1", "--keep-last"]);
    assert_eq!(counts(&lake.loads(&events, &format!("{FEED} --keep-last"))), json!([2, 1, 1]));
    lake.refuses(r#"{"id":2,"op":"u"} / {"id":3,"name":"z","op":"u"}"#, FEED, &["no column name", "--missing"]);
    assert_eq!(counts(&lake.loads("id,name / 2,b / 7,g / 8,h", "--mode upsert --key id")), json!([2, 1, 0]));
    // The only rows of their file, which goes whole.
    assert_eq!(counts(&lake.loads("id,name,op / 2,,d / 7,,d / 8,,d / 4,k,u", FEED)), json!([0, 1, 3]));
    lake.holds("*", &["3,y", "4,k", "5,e", "6,f"]);
}

#[test]
fn a_feed_on_the_embedded_lake() {
    a_feed_is_one_commit_that_counts_its_changes(Lake::embedded());
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_feed_on_iceberg() {
    a_feed_is_one_commit_that_counts_its_changes(Lake::trino("iceberg_rest", "iceberg"));
}

#[test]
fn a_mark_is_read_as_its_column_is_and_a_useless_one_is_refused() {
    let (lake, upsert) = (Lake::embedded(), "--mode upsert --key id");
    lake.loads("id,v,gone / 1,1,false / 2,1,false / 3,1,TRUE", &format!("{upsert} --delete-when Gone=True"));
    lake.refuses("id,v,op / 1,2,3", &format!("{upsert} --delete-when op=d"), &["--delete-when", "op"]);
    lake.refuses("id,v / 1,2", FEED, &["--delete-when column op is not in the input"]);
    lake.refuses("id,v,op / 1,,d", &format!("{FEED} --version-column v"), &["v is NULL in row 1"]);
    lake.refuses("id,v / 1,2", "--delete-missing", &["upsert and scd2"]);
    lake.refuses("id,v / 1,2", "--mode scd2 --key id", &["_valid_from", "--schema evolve"]);
    lake.loads("id,v / 1,2", "--mode scd2 --key id --schema evolve");
    lake.holds("id, v, _valid_from IS NULL, _valid_to IS NULL", &["1,1,true,false", "1,2,false,true", "2,1,true,true"]);
}

/// Adds a file of one row to the folder `in`, and loads what is new there.
fn land(lake: &Lake, id: u32, flags: &str) -> Value {
    std::fs::create_dir_all(lake.space.path("in")).unwrap();
    lake.space.save(&format!("in/{id}.csv"), &format!("id,name\n{id},a\n"));
    lake.write_paths("in", &format!("--new-files {flags}"))["new_files"].take()
}

fn a_restore_takes_the_record_of_files_back_with_the_rows(lake: Lake) {
    let current =
        || lake.space.ok("history $S.t --format csv").lines().last().unwrap().split(',').next().unwrap().to_owned();
    assert_eq!(land(&lake, 1, ""), 1);
    let first = current();
    assert_eq!([land(&lake, 2, ""), land(&lake, 3, "")], [1, 1]);
    // Its commit changes no row.
    lake.space.save("in/again.csv", "id,name\n3,a\n");
    assert_eq!(land(&lake, 3, "--mode insert_ignore --key id"), 1);
    lake.space.ok(&format!("restore $S.t --as-of {first} {}", lake.flags.replace("--strategy insert", "")));
    assert_eq!([land(&lake, 4, ""), land(&lake, 4, "")], [4, 0]);
    lake.holds("id", &["1", "2", "3", "3", "4"]);
}

#[test]
fn restored_files_on_the_embedded_lake() {
    a_restore_takes_the_record_of_files_back_with_the_rows(Lake::embedded());
}

#[test]
#[ignore = "needs scripts/servers"]
fn restored_files_on_iceberg() {
    a_restore_takes_the_record_of_files_back_with_the_rows(Lake::trino("iceberg_rest", "iceberg"));
    a_restore_takes_the_record_of_files_back_with_the_rows(Lake::trino("iceberg_rest", "insert"));
}

#[test]
#[ignore = "needs scripts/servers"]
fn a_load_that_changed_no_row_does_not_lend_its_id_to_the_version_that_it_found() {
    let mut lake = Lake::trino("iceberg_rest", "insert");
    lake.loads("id,v / 1,2", "");
    lake.flags = Lake::trino("iceberg_rest", "iceberg").flags;
    let again = || lake.loads("id,v / 1,2", "--mode insert_ignore --key id --load-id second")["already_loaded"].take();
    assert_eq!([again(), again()], [false, true]);
    let history = lake.space.ok("history $S.t --format csv");
    assert!(!history.contains("second"), "{history}");
}

#[test]
#[ignore = "needs scripts/servers"]
fn an_iceberg_table_holds_its_own_record_which_every_strategy_honours() {
    let mut lake = Lake::trino("iceberg_rest", "iceberg");
    assert_eq!([land(&lake, 1, ""), land(&lake, 2, "--mode upsert --key id")], [1, 1]);
    assert_eq!(lake.space.names_in("iceberg_rest"), ["t"]);
    let direct = std::mem::replace(&mut lake.flags, "--strategy insert".into());
    assert_eq!([land(&lake, 2, ""), land(&lake, 3, "")], [0, 1]);
    lake.flags = direct;
    assert_eq!([land(&lake, 3, ""), land(&lake, 4, "")], [0, 1]);
    lake.holds("id", &["1", "2", "3", "4"]);
}

#[test]
fn a_lost_record_is_an_error_and_not_a_second_load() {
    let lake = Lake::embedded();
    assert_eq!(land(&lake, 1, ""), 1);
    std::fs::remove_dir_all(lake.space.path("lake/sales/t/_lakeql_files")).unwrap();
    let error = lake.space.fails("write in --table $S.t --mode append --new-files");
    assert!(error.contains("is lost"), "{error}");
    lake.holds("id", &["1"]);
}
