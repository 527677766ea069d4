//! Workbooks, which `workbooks/make.py` wrote.

use lakeql_input::Totals;

use crate::archives::{declare_size, zip};
use crate::*;

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/input/workbooks/{name}.xlsx", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn book(name: &str, columns: &str, options: impl FnOnce(Files) -> Files) -> String {
    load_with("a.xlsx", bytes(name), columns, options)
}

#[test]
fn cells_keep_their_kinds() {
    let expected = "id bigint; code varchar; digits varchar; price double; day date; at timestamp(6); opens time(6); \
        paid boolean; zip varchar; note varchar; took varchar; big double\n\
        1|007|123|1.234|2024-01-31|2024-01-31T10:30:00.250|09:05:00|true|00420|a;\"b\"\n\\N|36:30:00|1e21\n\
        123456789012345|12|456|-0.1|1999-12-01|2024-02-01T00:00:00|17:00:00|false|90210|∅|00:01:00|1.5e-30";
    assert_eq!(book("typed", "", |files| files), expected);
    let for_csv = |files: Files| files.decimal_mark(',').delimiter('|').encoding("utf-16le").date_format("dmy");
    assert_eq!(book("typed", "", for_csv), expected);
    assert_eq!(book("mac", "", |files| files), "day date; twice bigint\n2024-02-01|4");
}

#[test]
fn a_table_gives_the_types_and_takes_no_code_for_a_number() {
    let loaded = book("typed", "price decimal(9,3); digits integer", |files| files.select("price").select("digits"));
    assert_eq!(loaded, "price decimal(9,3); digits integer\n1.234|123\n-0.100|456");
    assert_has(&book("typed", "code bigint", |files| files), &["a.xlsx line 2", "\"007\" looks like a code"]);
}

#[test]
fn one_of_several_sheets_must_be_named() {
    assert_has(&book("sheets", "", |files| files), &["\"Orders\", \"Returns\"", "--sheet NAME"]);
    assert_has(&book("sheets", "", |files| files.sheet("x")), &["--sheet names \"x\"", "\"Orders\", \"Returns\""]);
    assert_eq!(book("sheets", "", |files| files.sheet("returns")), "id bigint; why varchar\n2|late");
    assert_has(&load_with("a.csv", "a\n1", "", |files| files.sheet("x")), &["--sheet is for workbooks"]);
}

#[test]
fn a_title_empty_rows_and_totals_are_as_in_csv() {
    assert_has(&book("report", "", |files| files), &["a.xlsx line 7 looks like a row of totals"]);
    let loaded = book("report", "", |files| files.totals(Totals::Skip));
    assert_eq!(loaded, "region varchar; n bigint; sum double\nnorth|1|2.5\nsouth|2|3.0");
}

#[test]
fn a_cell_with_no_sound_value_makes_a_bad_row() {
    assert_has(&book("errors", "", |files| files), &["line 3: column v: the cell holds #DIV/0!", "--null '#DIV/0!'"]);
    assert_eq!(book("errors", "", |files| files.exclude("v")), "id bigint\n1\n2\n3\n4\n5");
    let folder = Folder::new();
    let loaded = book("errors", "", |files| files.null("#N/A").rejects(folder.path("bad.csv")).max_rejects(3));
    assert_eq!(loaded, "id bigint; v bigint\n1|1\n3|∅");
    let rejects = std::fs::read_to_string(folder.path("bad.csv")).unwrap();
    assert_has(&rejects, &["5,column v: the cell holds a formula whose result was not saved", "6,column v", "digits"]);
}

#[test]
fn a_far_cell_costs_no_more_than_its_row() {
    let loaded = book("sparse", "", |files| files);
    assert_eq!(loaded, "id bigint; v bigint; column_5000 varchar\n1|2|∅\n3|4|∅\n∅|∅|far");
    assert_has(&book("wide", "", |files| files), &["row 1048576", "limit of 10000 columns"]);
}

#[test]
fn a_workbook_past_a_limit_is_refused_unread() {
    let large = |name| {
        let archive = zip(&[("[Content_Types].xml", b""), (name, b"x"), ("xl/worksheets/2.xml", b"x")]);
        load("a.xlsx", declare_size(archive, 3 << 30))
    };
    assert_has(&large("xl/worksheets/1.xml"), &["the limit for a workbook is 4 GiB"]);
    let strings = zip(&[("[Content_Types].xml", b""), ("xl/sharedStrings.xml", b"x")]);
    assert_has(&load("a.xlsx", declare_size(strings, 1 << 30)), &["texts and styles is 1 GiB"]);
}

#[test]
fn what_is_no_sound_workbook_is_refused() {
    assert_has(&load("a.xlsx", "a,b\n1,2"), &["not a workbook", "--input-format"]);
    assert_has(&load("a.ods", zip(&[("mimetype", b""), ("content.xml", b"")])), &["save it as .xlsx"]);
    let (whole, expected) = (bytes("sheets"), "id bigint\n1");
    assert_has(&load("a.xlsx", &whole[..whole.len() / 2]), &["cut short"]);
    for at in (0..whole.len()).step_by(37) {
        let mut changed = whole.clone();
        changed[at] ^= 0x55;
        let loaded = load_with("a.xlsx", changed, "", |files| files.sheet("Orders"));
        assert!(loaded == expected || loaded.contains("a.xlsx"), "{at}: {loaded}");
    }
}

#[test]
fn in_a_folder_workbooks_count_only_if_there_are_no_other_files() {
    let folder = Folder::new();
    folder.write("a.xlsx", bytes("mac"));
    folder.write("~$a.xlsx", "a lock");
    assert_eq!(shown(Files::new([folder.path("")]), &[]), "day date; twice bigint\n2024-02-01|4");
    folder.write("b.csv", "twice\n6");
    assert_eq!(shown(Files::new([folder.path("")]), &[]), "twice bigint\n6");
    assert_eq!(shown(Files::new([folder.path("*")]), &[]), "day date; twice bigint\n2024-02-01|4\n∅|6");
}
