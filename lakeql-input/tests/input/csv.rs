use std::io::Write;

use lakeql_core::{ColumnType, ErrorKind, MAX_COLUMNS};
use lakeql_input::MAX_ROW_BYTES;

use crate::*;

const CLEAN: &str = "id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,\"a, \"\"b\"\"\",-0.25,2024-02-01\n3,,,\n";
const LOADED: &str = "id bigint; name varchar; price double; day date\n\
    1|Zoë|1234.5|2024-01-31\n2|a, \"b\"|-0.25|2024-02-01\n3|∅|∅|∅";

#[test]
fn files_as_people_save_them_load_like_the_clean_one() {
    let dates = |first, second| CLEAN.replace("2024-01-31", first).replace("2024-02-01", second);
    let semicolons =
        |price| format!("id;name;price;day\n1;Zoë;{price};31.01.2024\n2;\"a, \"\"b\"\"\";-0,25;01.02.2024\n3;;;\n");
    let variants = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace("id,name,price", " id ,name ,price "),
        CLEAN.replace("1234.5", "\"1,234.50\"").replace("-0.25", "(0.25)"),
        CLEAN.replace("1234.5", " 1.2345E+03 ").replace("-0.25", "−.25").replace("3,,,", "3,,NA,n/a"),
        format!("\u{feff}{CLEAN}"),
        format!("sep=,\n{CLEAN}"),
        format!("Prices\n{CLEAN}"),
        format!("Prices; by day,,,\n,,,\n{CLEAN}"),
        format!("# Exported: today\n# By: a, b\n{CLEAN}"),
        format!("Exported,2024-01-01\nBy,me\n\n{CLEAN}"),
        format!("Prices\n\n{CLEAN}").replace('\n', ",,,,,\n").replacen(",,,,,", ",,,,,,,,", 1),
        format!("Exported,2024-01-31,09:30,\n,,,\n{CLEAN}"),
        format!("Item,,Sale,\n{CLEAN}"),
        dates("31/01/2024", "01/02/2024"),
        dates("1/31/2024", "2/1/2024"),
        dates("2024/01/31", "2024/2/1"),
        dates("31-Jan-2024", "\"February 1, 2024\""),
        semicolons("1234,5"),
        semicolons("1.234,50"),
        format!("Preise, netto\n{}", semicolons("1\u{a0}234,5")),
        "id\tname\tprice\tday\n1\tZoë\t1234.5\t2024-01-31\n2\ta, \"b\"\t-0.25\t2024-02-01\n3\t\t\t\n".into(),
        "id|name|price|day\n1|Zoë|1234.5|2024-01-31\n2|a, \"b\"|-0.25|2024-02-01\n3|||\n".into(),
        "id, name, price, day\n1, Zoë, 1234.5, 2024-01-31\n2, \"a, \"\"b\"\"\", -0.25, 2024-02-01\n3, , , \n".into(),
        "'id','name','price','day'\n'1','Zoë','1234.5','2024-01-31'\n'2','a, ''b''','-0.25','2024-02-01'\n'3','','',''\n'','','',''"
            .replace('\'', "\""),
    ];
    for variant in variants {
        assert_eq!(load("a.csv", &variant), LOADED, "{variant}");
    }
}

#[test]
fn compression_and_encodings_are_undone() {
    let gzip = |text: &[u8]| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(text).unwrap();
        packed.finish().unwrap()
    };
    let two_members = [gzip(&CLEAN.as_bytes()[..20]), gzip(&CLEAN.as_bytes()[20..])].concat();
    assert_eq!(load("a.CSV.GZ", &two_members), LOADED);
    assert_has(&load("a.csv.gz", &two_members[..two_members.len() - 6]), &["cannot read", "a.csv.gz"]);
    assert_eq!(load("no-extension", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap()), LOADED);

    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(load("a.txt", utf16(&format!("\u{feff}{CLEAN}"))), LOADED);
    assert_has(&load("a.csv", utf16("a,b\n1,2\n")), &["--encoding utf-16le"]);
    let latin = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    assert_has(&load("a.csv", &latin), &["a.csv line 2", "not UTF-8", "--encoding"]);
    assert_eq!(load_with("a.csv", &latin, "", |files| files.encoding("latin1")), LOADED);
    assert_has(&load_with("a.csv", &latin, "", |files| files.encoding("shift_jis")), &["line 2", "--encoding"]);
    assert_has(&load("a.csv", b"\xD0\xCF\x11\xE0"), &["save it as .xlsx"]);
}

#[test]
fn what_can_be_read_in_two_ways_names_the_flag_that_settles_it() {
    let days = "d,n\n01/02/2024,1\n03/04/2024,2\n";
    assert_has(&load("a.csv", days), &["column d", "\"01/02/2024\"", "line 2", "--date-format"]);
    for (format, first) in
        [("dmy", "2024-02-01|1"), ("mdy", "2024-01-02|1"), ("%d/%m/%Y", "2024-02-01|1"), ("MM/DD/YYYY", "2024-01-02|1")]
    {
        assert_has(&load_with("a.csv", days, "", |files| files.date_format(format)), &["d date", first]);
    }
    assert_has(&load("a.csv", "a,b\n01/02/2024,31/01/2024\n"), &["2024-02-01|2024-01-31"]);
    assert_has(&load("a.csv", "d\n1/31/24\n"), &["two digits", "--date-format"]);
    assert_has(
        &load_with("a.csv", "d\n1/31/24 9:05 PM\n", "", |files| files.date_format("mdy")),
        &["2024-01-31T21:05:00"],
    );
    let compact = load_with("a.csv", "d,n\n20240131,20240131\n20240201,7\n", "", |files| files.date_format("%Y%m%d"));
    assert_eq!(compact, "d date; n bigint\n2024-01-31|20240131\n2024-02-01|7");

    let numbers = "a;b\n1,234;x\n";
    assert_has(&load("a.csv", numbers), &["\"1,234\"", "line 2", "--decimal-mark"]);
    assert_has(&load_with("a.csv", numbers, "", |files| files.decimal_mark(',')), &["1.234|x"]);
    assert_has(&load_with("a.csv", numbers, "", |files| files.decimal_mark('.')), &["1234|x"]);
    assert_has(&load("a.csv", "a;b\n1,234;0,5\n"), &["1.234|0.5"]);
    assert_has(&load("a.csv", "a;b\n1.234;0,5\n"), &["--decimal-mark"]);
    assert_has(&load("a.csv", "a;b\n1.234;1.000,5\n"), &["1234|1000.5"]);
    assert_has(&load_with("a.csv", "a;b\n1.000;x\n", "a bigint", |files| files), &["--decimal-mark"]);
}

#[test]
fn no_row_is_taken_for_a_header_or_a_title() {
    let headless = "1,Ann,2024-01-01\n2,Bob,2024-01-02\n";
    assert_has(&load("a.csv", headless), &["line 1", "--header-line 0"]);
    let named = load_with("a.csv", headless, "id integer; name text; day date", |files| files.header_line(0));
    assert_eq!(named, "id integer; name varchar; day date\n1|Ann|2024-01-01\n2|Bob|2024-01-02");
    assert_eq!(load("a.csv", "country,2020,2021\nNA,1,2\n").lines().last(), Some("NA|1|2"));
    assert_eq!(load("a.csv", ",value\nx,y\nz,1\n"), "column_1 varchar; value varchar\nx|y\nz|1");
    assert_eq!(load("a.csv", "#,name\nx,y\nz,1\n"), "\"#\" varchar; name varchar\nx|y\nz|1");
    assert_has(&load("a.csv", "name\nSmith, Jo\nDoe, Al\n"), &["line 2", "2 fields", "--header-line"]);
    assert_has(&load("a.csv", "price\n1,5\n2,5\n"), &["line 2", "2 fields"]);
    assert_has(&load("a.csv", "a,b,,\nx,y,,\np,q,r,s\n1,2,,\n"), &["a varchar", "\nx|y|"]);
    assert_eq!(load("a.csv", "tags\na;b\nc;d\n"), "tags varchar\na;b\nc;d");
    assert_eq!(load_with("a.csv", "Staff\na,b\nx,y\n", "", |files| files.header_line(2)), "a varchar; b varchar\nx|y");
    assert_has(&load("a.csv", "itemId,ItemID\n1,2\n"), &["itemId bigint; ItemID_2 bigint"]);
}

#[test]
fn a_padded_title_is_left_out_or_asked_about() {
    let staff = "name varchar; dept varchar; city varchar\nAnn|Sales|Oslo";
    assert_eq!(load("a.csv", "Staff list,,\nname,dept,city\nAnn,Sales,Oslo\n"), staff);
    for unclear in ["Staff list,\nname,dept\nAnn,Sales\n", "Sales,,\n,,\nregion,2024-01-31,2024-02-29\nEU,1,2\n"] {
        assert_has(&load("a.csv", unclear), &["could be a title", "--header-line"]);
    }
    assert_eq!(load("a.csv", ",,n\na,b,c\n"), "column_1 varchar; column_2 varchar; n varchar\na|b|c");
    assert_eq!(load("a.csv", "id,name,\n1,Ann,late\n"), "id bigint; name varchar; column_3 varchar\n1|Ann|late");
}

#[test]
fn a_bare_null_late_in_a_quoted_file_keeps_its_empty_texts() {
    for rows in [200, 200_000] {
        let text = format!("\"a\",\"b\"\n\"x\",\"\"\n{}\"z\",\n", "\"y\",\"\"\n".repeat(rows));
        let loaded = load("a.csv", text);
        assert!(loaded.starts_with("a varchar; b varchar\nx|\ny|\n") && loaded.ends_with("\ny|\nz|∅"));
    }
}

#[test]
fn a_stray_quote_that_swallows_lines_is_not_one_bad_row() {
    let folder = Folder::new();
    let load = |text| shown(folder.file("a.csv", text).rejects(folder.path("bad.csv")).max_rejects(5), &[]);
    assert_has(&load("id,n\n1,a\n2,\"b\n3,c\n4,d\n"), &["line 3", "not closed"]);
    assert_has(&load("id,n\n1,a\n2,\"b\n3,c\n4,\"d\"\n"), &["line 3", "not doubled"]);
    assert_eq!(load("id,n\n1,a\n2,\"b\"c\n3,\"cut\n"), "id bigint; n varchar\n1|a");
}

#[test]
fn a_named_type_leaves_nanoseconds_to_the_write() {
    let named = |files: Files| files.column_type("at", ColumnType::Timestamp(6));
    let loaded = load_with("a.csv", "at\n2024-01-31 10:30:00.1234567\n", "", named);
    assert_eq!(loaded, "at timestamp(9)\n2024-01-31T10:30:00.123456700");
}

#[test]
fn text_is_kept_as_typed() {
    let text = "a,b\n\" x\r\ny \",5\" nail\n\"\",NA\n,\\N\n";
    assert_eq!(load("a.csv", text), "a varchar; b varchar\n x\r\ny |5\" nail\n|NA\n∅|\\N");
    assert_has(&load_with("a.csv", text, "", |files| files.null("NA").null("\\N")), &["\n|∅\n∅|∅"]);
    assert_eq!(load("a.tsv", "a\tb\n\"Heroes\" (live)\tx\n"), "a varchar; b varchar\n\"Heroes\" (live)|x");
    assert_has(&load_with("a.tsv", "a\tb\n\"open\tx\n", "", |files| files.quote(None)), &["\"open|x"]);
}

#[test]
fn a_misshapen_row_is_an_error_with_its_line() {
    assert_has(&load("a.csv", "a,b\n\"x\ny\",2\n3\n"), &["a.csv line 4", "1 field where the header has 2"]);
    assert_has(&load("a.csv", "a,b\r1,2\r3,4,5\r"), &["line 3", "3 fields"]);
    assert_has(&load("a.csv", "a,b\n1,2\n3,\"cut"), &["line 3", "not closed"]);
    assert_has(&load("a.csv", "a,b\n1,\"say \\\"hi\\\"\"\n"), &["line 2", "--escape backslash"]);
    assert_has(&load("a.csv", "a,b\n1,\"say \"hi\"\"\n"), &["line 2", "not doubled"]);
    let long = format!("a,b\n{}1\n", "1,\"two\nlines\"\n".repeat(200_000));
    assert_has(&load("a.csv", long), &["line 400002:"]);
}

#[test]
fn the_types_of_the_table_drive_the_parsing() {
    let columns = "N integer; zip varchar; price decimal(5,2); ok boolean; at time; none date";
    let loaded = load_with(
        "a.csv",
        "n;zip;price;ok;at;none\n7;420;1,5;yes;9:05;\n7.0;1e5;NA;0;10:00:00,5;\n",
        columns,
        |files| files.column_type("ZIP", ColumnType::Text),
    );
    let expected = "n integer; zip varchar; price decimal(5,2); ok boolean; at time(6); none date\n\
        7|420|1.50|true|09:05:00|∅\n7|1e5|∅|false|10:00:00.500|∅";
    assert_eq!(loaded, expected);
    assert_eq!(load_with("a.csv", "b\nAP8=\n", "b varbinary", |files| files), "b varbinary\n00ff");
    assert_has(&load_with("a.csv", "b\nx!\n", "b varbinary", |files| files), &["line 2", "hex or Base64"]);
    assert_has(
        &load_with("a.csv", "price\n1.505\n", columns, |files| files),
        &["line 2", "column price", "more digits"],
    );
    assert_has(
        &load_with("a.csv", "a\n1\n", "", |files| files.column_type("b", ColumnType::Text)),
        &["--type names b"],
    );
}

#[test]
fn a_bad_value_fails_the_read_or_goes_to_the_rejects_file() {
    let (folder, table) = (Folder::new(), table("n bigint"));
    let files = || folder.file("a.csv", "n,s\n1,a\nlots,\"b\"\n3,c\n");
    assert_has(&shown(files(), &table), &["a.csv line 3", "column n", "\"lots\"", "--rejects"]);

    let rejects = folder.write("bad.csv", "from an earlier run");
    let tolerant = |most| files().rejects(&rejects).max_rejects(most);
    drop(run(Box::new(tolerant(1)).open(&table)).unwrap());
    assert_eq!(std::fs::read_to_string(&rejects).unwrap(), "from an earlier run");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2);

    let files = tolerant(1);
    let progress = files.progress();
    assert_eq!(shown(files, &table), "n bigint; s varchar\n1|a\n3|c");
    assert_eq!((progress.rejected(), Some(progress.bytes_read())), (1, progress.bytes_total()));
    let listed = shown(Files::new([&rejects]), &[]);
    assert_has(&listed, &["line bigint", "a.csv|3|column n: \"lots\" is not a valid bigint|lots,\"b\""]);

    assert_has(&shown(tolerant(0), &table), &["line 3", "--max-rejects 0", "bad.csv"]);
    let onto_input = folder.file("a.csv", "n\n1\n").rejects(folder.path("a.csv")).max_rejects(1);
    assert_eq!(read(onto_input, &[]).unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn guesses_about_the_file_are_noted() {
    let folder = Folder::new();
    let files =
        folder.file("a.csv", "Sales\n\nid,n,each\n1,2,$1.50\n2,3,$2\nTotal,5,\n").totals(lakeql_input::Totals::Keep);
    let progress = files.progress();
    assert_has(&shown(files, &[]), &["id varchar; n bigint"]);
    assert_has(
        &progress.notes().join("\n"),
        &["line 3 is taken for the header", "column id is text", "column each is text, as it has \"$1.50\""],
    );
}

#[test]
fn empty_files_have_no_rows() {
    assert_eq!(load("a.csv", ""), "");
    assert_eq!(load("a.csv", "a,b"), "a unknown; b unknown");
    assert_eq!(load_with("a.csv", "a,b\n", "a date", |files| files), "a date; b unknown");
}

#[test]
fn limits_are_stated() {
    let names = |count| Vec::from_iter((0..count).map(|at| format!("c{at}"))).join(",");
    assert_has(&load("a.csv", names(MAX_COLUMNS + 1)), &["the limit is 10000"]);
    let folder = Folder::new();
    let open = folder.file("a.csv", format!("a,b\n1,2\n3,\"{}", "x".repeat(MAX_ROW_BYTES)));
    assert_has(&run(open.read()).unwrap_err().to_string(), &["line 3", "limit of 64 MiB"]);
    let long = "é\n".repeat(1 << 20);
    assert!(load("a.csv", format!("a,b\n1,\"{long}\"\n")).ends_with(&format!("1|{long}")));
}
