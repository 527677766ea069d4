//! A second load, into the table that the first one made: on the embedded lake, and on Trino by every strategy.

use serde_json::{Value, json};

use crate::lake::Lake;

const EVOLVE: &str = "--schema evolve";
const REWRITE: &str = "--schema evolve --allow-rewrite";

fn changes(columns: &Value) -> Vec<String> {
    let changed = columns.as_array().unwrap().iter().filter(|column| column["change"] != "kept");
    changed.map(|it| ["name", "type", "change"].map(|key| it[key].as_str().unwrap()).join(" ")).collect()
}

fn a_code_does_not_become_a_number(lake: Lake) {
    let upsert = "--mode upsert --key sku";
    lake.loads("sku,n / 7,a / 8,b", "");
    for declared in ["", "--type sku=text", EVOLVE] {
        lake.refuses("sku,n / 007,c", &format!("{upsert} {declared}"), &["--type sku=bigint", "--allow-rewrite"]);
    }
    lake.loads("sku,n / 008,c", &format!("{upsert} --type sku=bigint"));
    let receipt = lake.loads("sku,n / 007,d / 8,e", &format!("{upsert} {REWRITE}"));
    assert_eq!(changes(&receipt["columns"]), ["sku varchar widened"]);
    lake.holds("*", &["007,d", "7,a", "8,e"]);
}

fn a_column_takes_its_type_from_its_first_values(lake: Lake) {
    lake.loads(r#"{"id":1,"n":null,"l":[],"o":{},"s":null,"d":null}"#, "--type d=text");
    lake.loads("id,n,s / 2,,x", "");
    let receipt = lake.loads(r#"{"id":3,"n":5,"l":[1],"o":{"a":1},"s":7,"d":8}"#, "--load-id three");
    assert_eq!(
        changes(&receipt["columns"]),
        ["n bigint widened", "l array(bigint) widened", "o row(a bigint) widened"]
    );
    assert_eq!((&receipt["rows"], &receipt["inserted"], &receipt["warnings"]), (&json!(1), &json!(1), &json!([])));
    assert_eq!(
        lake.loads(r#"{"id":3,"n":5,"l":[1],"o":{"a":1},"s":7,"d":8}"#, "--load-id three")["already_loaded"],
        true
    );
    lake.loads(r#"{"id":4,"n":10}"#, "");
    lake.holds("max(n), count(l), count(o), sum(o.a), max(s), max(d), count(*)", &["10,2,2,1,x,8,4"]);
}

fn a_version_column_that_began_empty_compares_as_numbers(lake: Lake) {
    let upsert = "--mode upsert --key id --version-column v";
    for row in ["1,,a", "1,9,b", "1,10,c", "1,9,d"] {
        lake.loads(&format!("id,v,name / {row}"), upsert);
    }
    lake.refuses("id,v,name / 1,n.a.,e", &format!("{upsert} {REWRITE}"), &["version column v would become text"]);
    lake.holds("*", &["1,10,c"]);
}

fn a_month_is_a_month_of_one_year(lake: Lake) {
    lake.loads("d,n / 2026-01-15,1", "--partition-by d:month");
    lake.loads("d,n / 2027-01-15,2", "--mode overwrite_partitions");
    lake.holds("n", &["1", "2"]);
}

fn a_folder_anywhere_in_the_path_fills_its_column(lake: Lake) {
    for day in 1..=3 {
        std::fs::create_dir_all(lake.space.path(&format!("v=1/dt=2026-01-0{day}"))).unwrap();
        lake.space.save(&format!("v=1/dt=2026-01-0{day}/a.csv"), &format!("n\n{day}\n"));
    }
    for paths in ["v=1/dt=2026-01-0[1]/*.csv", "v=1/dt=2026-01-02/", "v=1/dt=2026-01-03/a.csv"] {
        assert_eq!(lake.write_paths(paths, "--partition-by dt")["rows"], 1);
    }
    lake.refuses("n / 4", "", &["partitioned by dt"]);
    lake.space.save("own.csv", "n,dt\n5,2026-01-05\n");
    assert_eq!(lake.write_paths("own.csv v=1/dt=2026-01-03", "")["rows"], 2);
    lake.holds("*", &["1,2026-01-01", "2,2026-01-02", "3,2026-01-03", "3,2026-01-03", "5,2026-01-05"]);
}

fn a_key_that_only_some_rows_have_must_be_explained(lake: Lake) {
    lake.loads("id,name,email / 1,a,b / 2,c,d / 3,e,f", "");
    let (upsert, patches) =
        ("--mode upsert --key id", r#"{"id":1,"name":"A"} / {"id":2,"email":"B"} / {"id":3,"name":null} / {"id":4}"#);
    lake.refuses(patches, upsert, &["--missing"]);
    lake.loads(patches, &format!("{upsert} --missing keep"));
    lake.holds("*", &["1,A,b", "2,c,B", "3,,f", "4,,"]);

    lake.space.save("names.csv", "id,name\n1,x\n");
    lake.space.save("emails.csv", "id,email\n2,y\n");
    lake.space.save("more.jsonl", r#"{"id":3,"name":"z"}"#);
    for files in ["names.csv emails.csv", "emails.csv more.jsonl"] {
        assert!(lake.write_paths(files, upsert)["error"]["message"].to_string().contains("--missing"));
    }
    lake.write_paths("names.csv emails.csv more.jsonl", &format!("{upsert} --missing keep"));
    lake.holds("*", &["1,x,b", "2,c,y", "3,z,f", "4,,"]);
    lake.loads(patches, &format!("{upsert} --missing null"));
    lake.holds("*", &["1,A,", "2,,B", "3,,", "4,,"]);

    // The first run adds the column, which the rerun then finds.
    let (patches, flags) = (r#"{"id":1,"new":1} / {"id":2}"#, format!("{upsert} {EVOLVE} --load-id new"));
    assert_eq!([(); 2].map(|()| lake.loads(patches, &flags)["already_loaded"].take()), [false, true]);
}

fn instants_and_wall_clocks_meet_only_in_a_named_zone(lake: Lake) {
    lake.loads("id,wall,instant / 1,2027-01-04 10:00:00,2027-01-04 10:00:00+02:00", "");
    lake.loads("id,wall,instant / 2,2027-01-04 10:00:00Z,2027-01-04 10:00:00+03:00", "");
    for (column, value) in [("wall", "2027-01-04 10:00:00+02:00"), ("instant", "2027-01-04 10:00:00")] {
        lake.refuses(&format!("id,{column} / 3,{value}"), "", &["--time-zone"]);
    }
    let rows = "id,wall,instant / 3,2027-01-04 10:00:00+02:00,2027-01-04 10:00:00 / 4,,2027-03-28 02:30:00";
    assert_eq!(lake.loads(rows, "--time-zone Europe/Berlin --rejects bad.csv --max-rejects 1")["rejected"], 1);
    lake.holds("id, extract(hour FROM wall), extract(hour FROM instant)", &["1,10,8", "2,10,7", "3,9,9"]);
}

fn bytes_are_hex_or_base64(lake: Lake) {
    lake.loads("id,b / 1,AP8S", "--type b=varbinary");
    lake.loads(r"id,b / 2,0x00FF12 / 3,\x00ff12", "");
    lake.refuses("id,b / 4,DEADBEEF", "", &["--binary-format"]);
    lake.loads("id,b / 4,DEADBEEF", "--binary-format hex");
    lake.holds("count(*), count(DISTINCT b)", &["4,2"]);
}

fn backslashes_are_undone_only_when_asked(lake: Lake) {
    let (dump, spark) = ("id\ta\tb / 1\t\\N\tx\\ny / 2\t\t\"q\\\\\\\tz", r#"id,a,b / 3,"say \"hi\", ok",C:\new"#);
    for lines in [dump, spark] {
        lake.refuses(lines, "", &["--escape backslash"]);
        lake.loads(lines, "--escape backslash");
    }
    lake.loads("id\ta\tb / 4\t\\N\tx\\ny", "--escape none");
    lake.loads("id\ta\tb / 5\t\\x41\\101\t\\N", "--escape backslash");
    let tabs = "id\ta\tb / 6\t\"\\\"hi\\\" ok\"\tC:\\new";
    lake.refuses(tabs, "", &["--escape backslash --quote '\"'"]);
    lake.loads(tabs, "--escape backslash --quote \"");
    let lengths = ["1,,3,0", "2,0,5,3", "3,12,6,3", "4,2,4,2", "5,2,,", "6,7,6,3"];
    lake.holds("id, length(a), length(b), strpos(b, '\\')", &lengths);
}

fn numbers_in_names_sort_by_value(lake: Lake) {
    std::fs::create_dir(lake.space.path("in")).unwrap();
    for number in [9, 10] {
        lake.space.save(&format!("in/part-{number}.csv"), &format!("id,n\n1,{number}\n"));
    }
    for paths in ["in", "in/part-*.csv"] {
        assert_eq!(lake.write_paths(paths, "--mode upsert --key id --keep-last")["rows"], 2);
        lake.holds("n", &["10"]);
    }
}

fn a_load_id_counts_only_while_the_table_descends_from_its_commit(lake: Lake) {
    let is_loaded_now = |id| lake.loads(&format!("n / {id}"), &format!("--load-id {id}"))["already_loaded"] == false;
    assert!(is_loaded_now(1) && is_loaded_now(2) && !is_loaded_now(2));
    if lake.catalog == "iceberg_rest" {
        let first =
            lake.space.rows("SELECT snapshot_id FROM $S.\"t$snapshots\" ORDER BY committed_at LIMIT 1").remove(0);
        lake.space.ok(&format!("sql `CALL system.rollback_to_snapshot('$S', 't', {first})`"));
        assert!(!is_loaded_now(1) && is_loaded_now(3) && is_loaded_now(2) && !is_loaded_now(2));
        lake.holds("n", &["1", "2", "3"]);
    }
    lake.space.ok("sql `DROP TABLE $S.t`");
    lake.space.ok("sql `CREATE TABLE $S.t (n bigint)`");
    assert!(is_loaded_now(2) && !is_loaded_now(2));
    lake.holds("n", &["2"]);
}

fn a_full_load_names_the_columns_that_it_empties(lake: Lake) {
    lake.loads("id,name,email / 1,a,b", "");
    assert!(lake.loads("id,name / 2,c", "--mode full_load")["warnings"].to_string().contains("email"));
    lake.holds("*", &["2,c,"]);
}

fn rejected_rows_stay_text_in_a_spreadsheet(lake: Lake) {
    lake.loads("id,n / 1,=1+1", "");
    lake.loads(r#"id,n / =HYPERLINK("x"),1 / 2,-2"#, "--rejects bad.csv --max-rejects 1");
    assert!(lake.space.read("bad.csv").contains(r#","'=HYPERLINK(""x""),1""#), "{}", lake.space.read("bad.csv"));
    lake.holds("n", &["-2", "=1+1"]);
}

fn a_row_of_totals_must_be_explained(lake: Lake) {
    let lines = "id,n / 1,2 / 2,3 / Total,5 / , / ";
    lake.refuses(lines, "", &["--totals skip", "--totals keep"]);
    lake.loads(lines, "--totals skip");
    lake.holds("sum(id), sum(n)", &["3,5"]);
    assert_eq!(lake.loads(lines, "--totals keep --mode full_load --schema replace")["rows"], 3);
}

fn fields_are_added_at_every_depth(lake: Lake) {
    // Trino adds a field only to Iceberg, and none within a list.
    let in_lists = if lake.catalog.is_empty() || lake.flags.contains("--iceberg") { EVOLVE } else { REWRITE };
    lake.loads(r#"{"m":{"a":1},"l":[{"a":1}]}"#, "");
    lake.refuses(r#"{"m":{"a":2,"b":"x"}}"#, "", &[EVOLVE]);
    lake.loads(r#"{"m":{"a":2,"b":"x"}}"#, if lake.catalog == "hive" { REWRITE } else { EVOLVE });
    lake.loads(r#"{"l":[{"c":true}]}"#, in_lists);
    let items = if lake.catalog.is_empty() { "l[1]['a'], l[1]['c']" } else { "l[1].a, l[1].c" };
    lake.holds(&format!("m.a, m.b, {items}"), &[",,,true", "1,,1,", "2,x,,"]);
}

fn columns_are_widened_in_place_or_by_an_allowed_rewrite(lake: Lake) {
    lake.loads("n,d,i,price / 10,2027-01-04,1,1.25", "--type i=integer --type price=decimal(4,2)");
    let promoted = "i,price / 5000000000,12345.5";
    if lake.catalog != "iceberg_rest" {
        lake.refuses(promoted, EVOLVE, &["--allow-rewrite"]);
    }
    let receipt = lake.loads(promoted, if lake.catalog == "iceberg_rest" { EVOLVE } else { REWRITE });
    assert_eq!(changes(&receipt["columns"]), ["i bigint widened", "price decimal(7,2) widened"]);

    for lines in ["n / 10.5", "d / 2027-01-05 10:30:00", "price / 0.125"] {
        lake.refuses(lines, EVOLVE, &["--allow-rewrite"]);
    }
    let wider = "n,d,price / 10.5,2027-01-05 10:30:00,0.125";
    let plan = lake.loads(wider, &format!("{REWRITE} --dry-run"));
    assert_eq!(changes(&plan["plan"][0]["columns"]), changes(&lake.loads(wider, REWRITE)["columns"]));
    assert_eq!(changes(&plan["plan"][0]["columns"]).len(), 3);
    lake.holds("n, extract(hour FROM d), i, price", &[",,5000000000,12345.500", "10.0,0,1,1.250", "10.5,10,,0.125"]);
}

fn numbers_that_a_float_would_change_become_decimals(lake: Lake) {
    lake.loads("a,b / 0.1,9007199254740993", "");
    lake.loads("a / 9007199254740993", REWRITE);
    lake.refuses("b / 0.5", REWRITE, &["--type 'b=decimal(38,S)'"]);
    lake.loads("b / 0.5", &format!("{REWRITE} --type b=decimal(38,1)"));
    lake.refuses(r#"{"a":[1]}"#, REWRITE, &["--schema replace"]);
    lake.holds("sum(a), sum(b)", &["9007199254740993.100000000,9007199254740993.5"]);
}

fn epoch_numbers_need_their_unit(lake: Lake) {
    lake.loads("id,at / 1,2027-01-04 10:00:00", "");
    lake.refuses(r#"{"id":2,"at":1799056800}"#, "", &["--date-format epoch_s, epoch_ms or epoch_us"]);
    for (unit, zeros) in [("s", ""), ("ms", "000"), ("us", "000000")] {
        lake.loads(&format!("id,at / 2,1799056800{zeros}"), &format!("--date-format epoch_{unit}"));
    }
    lake.holds("count(*), count(DISTINCT at)", &["4,1"]);
}

fn odd_headers_load_or_name_what_would_serve(lake: Lake) {
    assert!(lake.loads("id;name;name / 1;a;b", "")["notes"].to_string().contains("name_2"));
    lake.refuses(",id,name / 0,2,c", "", &["evolve", "--exclude column_1"]);
    lake.refuses("id,Nme,name_2 / 3,d,e", "", &["--rename Nme=name"]);
    lake.loads(
        ",id,Nme / 0,2,c / 1,x,hidden",
        "--exclude column_1 --rename Nme=name --rejects bad.csv --max-rejects 1",
    );
    assert!(!lake.space.read("bad.csv").contains("hidden"));
    lake.refuses("id,name / 4,f", "--exclude nam", &["--exclude names nam"]);
    lake.holds("*", &["1,a,b", "2,c,"]);
}

macro_rules! cases {
    ($(#[$attribute:meta])* $name:ident: $lake:expr; all) => {
        cases!($(#[$attribute])* $name: $lake; everywhere, a_code_does_not_become_a_number,
            a_version_column_that_began_empty_compares_as_numbers, a_month_is_a_month_of_one_year,
            a_key_that_only_some_rows_have_must_be_explained, numbers_in_names_sort_by_value,
            a_load_id_counts_only_while_the_table_descends_from_its_commit, bytes_are_hex_or_base64,
            backslashes_are_undone_only_when_asked, rejected_rows_stay_text_in_a_spreadsheet,
            numbers_that_a_float_would_change_become_decimals,
            a_row_of_totals_must_be_explained, epoch_numbers_need_their_unit, odd_headers_load_or_name_what_would_serve);
    };
    ($(#[$attribute:meta])* $name:ident: $lake:expr; everywhere $(, $case:ident)*) => {
        cases!($(#[$attribute])* $name: $lake; a_column_takes_its_type_from_its_first_values,
            a_folder_anywhere_in_the_path_fills_its_column, instants_and_wall_clocks_meet_only_in_a_named_zone,
            a_full_load_names_the_columns_that_it_empties, fields_are_added_at_every_depth,
            columns_are_widened_in_place_or_by_an_allowed_rewrite $(, $case)*);
    };
    (#[$attribute:meta] $name:ident: $lake:expr; $($case:ident),+) => {
        mod $name {
            use super::Lake;
            $(
                #[test]
                #[$attribute]
                fn $case() {
                    super::$case($lake);
                }
            )+
        }
    };
}

cases!(#[cfg(feature = "delta")] embedded: Lake::embedded(); all);
cases!(#[ignore = "needs scripts/servers"] iceberg: Lake::trino("iceberg_rest", "iceberg"); all);
cases!(#[ignore = "needs scripts/servers"] iceberg_insert: Lake::trino("iceberg_rest", "insert"); all);
cases!(#[ignore = "needs scripts/servers"] iceberg_storage: Lake::trino("iceberg_rest", "storage"); all);
cases!(#[ignore = "needs scripts/servers"] hive_view: Lake::trino("hive", "storage"); everywhere);
cases!(#[ignore = "needs scripts/servers"] hive_table: Lake::trino("hive", "table"); everywhere);
cases!(#[ignore = "needs scripts/servers"] hive_insert: Lake::trino("hive", "insert"); everywhere);
cases!(#[ignore = "needs scripts/servers"] delta: Lake::trino("delta", "insert"); a_month_is_a_month_of_one_year,
    a_key_that_only_some_rows_have_must_be_explained, a_load_id_counts_only_while_the_table_descends_from_its_commit);

#[test]
#[ignore = "needs scripts/servers"]
fn a_catalog_that_cannot_rewrite_says_so_and_keeps_the_table() {
    let lake = Lake::trino("delta", "insert");
    lake.loads("id,n / 1,", "");
    lake.refuses("id,n / 2,5", "", &["cannot replace a table's columns", "--type"]);
    lake.loads("id,n / 2,5", "--type n=text");
    lake.loads("id,n / 3,6", "");
    lake.holds("*", &["1,", "2,5", "3,6"]);
}
