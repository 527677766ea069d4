use lakeql_core::{ColumnType, MAX_NESTING};

use crate::*;

#[test]
fn an_array_lines_and_a_sequence_load_alike() {
    let rows = [
        r#"{"id":1,"n":1,"day":"2024-01-31","zip":"00420","in":{"tags":["a\"\u00e9\ud83d\ude00}"]}}"#,
        r#"{"n":1.9,"id":2,"day":null,"zip":"7","in":{"tags":[],"ok":true},"late":18446744073709551615}"#,
    ];
    let expected = "id bigint; n double; day date; zip varchar; in row(tags array(varchar), ok boolean); late decimal(38,0)\n\
        1|1.0|2024-01-31|00420|{tags: [a\"é😀}], ok: ∅}|∅\n2|1.9|∅|7|{tags: [], ok: true}|18446744073709551615";
    let indented = rows.map(|row| row.replace("{\"", "{\n  \"").replace(",\"", ",\n  \""));
    for text in [
        rows.join("\n"),
        rows.join("\r\n \r\n"),
        rows.concat(),
        indented.join("\n"),
        format!("[{}]", rows.join(",")),
        format!("\u{feff} [\n{}\n]\n", indented.join(",\n")),
    ] {
        assert_eq!(load("a.json", &text), expected, "{text}");
        assert_eq!(load("unnamed", &text), expected, "{text}");
    }
}

#[test]
fn rows_and_keys_late_in_a_large_file_are_kept() {
    let folder = Folder::new();
    let mut objects = vec![format!("{{\"n\":1,\"s\":\"{}\\\\\"}}", "]}\\\"".repeat(100)); 6000];
    objects.push(r#"{"n":1.9,"late":[1]}"#.into());
    for text in [objects.join("\n"), objects.concat(), format!("[{}]", objects.join(",\n"))] {
        let (batch, guess_held) = read_both_ways(folder.file("a.json", text), &[]);
        let batch = batch.unwrap();
        assert_eq!((batch.num_rows(), guess_held), (6001, false));
        assert_eq!(rows(&batch.slice(6000, 1)), ["1.9|∅|[1]"]);
    }
    assert!(read_both_ways(folder.file("a.json", objects[..6000].join("\n")), &[]).1);
}

#[test]
fn values_of_different_kinds_become_text() {
    let loaded = load(
        "a.jsonl",
        "{\"v\":1.50,\"e\":{},\"n\":\"n/a\"}\n{\"v\":\"a\",\"n\":NaN}\n{\"v\":{\"k\": [1, \"\\n\"]},\"n\":2}",
    );
    assert_eq!(loaded, "v varchar; e map(varchar, unknown); n double\n1.50|{}|∅\na|∅|NaN\n{\"k\":[1,\"\\n\"]}|∅|2.0");
}

#[test]
fn rows_with_few_of_many_keys_keep_each_value_in_its_place() {
    let row = |at: usize| format!("{{\"k{}\":{at},\"in\":{{\"f{}\":[{at}]}}}}\n", at % 1500, at / 1000);
    let batch = read(Folder::new().file("a.jsonl", String::from_iter((0..3000).map(row))), &[]).unwrap();
    for (at, inner) in [(7, "{f0: [7], f1: ∅, f2: ∅}"), (2999, "{f0: ∅, f1: ∅, f2: [2999]}")] {
        let mut expected = vec!["∅".to_owned(); 1501];
        (expected[1], expected[at % 1500 + 1]) = (inner.into(), at.to_string());
        assert_eq!(rows(&batch.slice(at, 1)), [expected.join("|")]);
    }
}

#[test]
fn a_text_longer_than_a_short_token_counts_is_whole() {
    let texts = [65_535, 65_536].map(|length| "x".repeat(length));
    let loaded = load("a.jsonl", String::from_iter(texts.iter().map(|text| format!("{{\"a\":\"{text}\"}}\n"))));
    assert!(loaded == format!("a varchar\n{}", texts.join("\n")));
}

#[test]
fn an_object_with_ever_new_keys_is_a_map() {
    let loaded = load("a.jsonl", String::from_iter((0..1500).map(|at| format!("{{\"m\":{{\"k{at}\":{at}}}}}\n"))));
    assert!(loaded.starts_with("m map(varchar, bigint)\n{k0: 0}\n") && loaded.ends_with("{k1499: 1499}"));
}

#[test]
fn the_types_of_the_table_drive_the_parsing() {
    let mut columns = table("n integer; at varchar; price decimal(30,20); doc varchar");
    columns.push(Column::new("m", ColumnType::Map(Box::new(ColumnType::Int32), Box::new(ColumnType::Decimal(9, 3)))));
    let folder = Folder::new();
    let row = r#"{"N":"7","at":"2024-06-01T00:30+02:00","price":0.12345678901234567890,"doc":{"a":[1]},"m":{"1":1.5}}"#;
    assert_eq!(
        rows(&read(folder.file("a.json", row), &columns).unwrap()),
        [r#"7|2024-06-01T00:30+02:00|0.12345678901234567890|{"a":[1]}|{1: 1.500}"#]
    );
    assert_has(&shown(folder.file("a.json", "[{\"n\":1},\n{\"n\":1.9}]"), &columns), &["line 2", "column n", "1.9"]);
    assert_has(&shown(folder.file("a.json", "{\"m\":[]}"), &columns), &["column m", "not a valid map"]);
}

#[test]
fn bad_lines_can_be_rejected() {
    let folder = Folder::new();
    let files =
        folder.file("a.jsonl", "{\"n\":1}\n{\"n\":\n{\"n\":\"lots\"}\n7\n{\"n\":2,\"n\":3}\n{\"n\":9} x\n{\"n\":4}\n");
    assert_eq!(shown(files.rejects(folder.path("bad.csv")).max_rejects(5), &table("n bigint")), "n bigint\n1\n4");
    let listed = read(Files::new([folder.path("bad.csv")]), &[]).unwrap();
    assert_eq!(
        rows(&listed.project(&[1, 3]).unwrap()),
        ["2|{\"n\":", "3|{\"n\":\"lots\"}", "4|7", "5|{\"n\":2,\"n\":3}", "6|{\"n\":9} x"]
    );
}

#[test]
fn what_is_not_rows_of_json_is_refused_with_its_cause() {
    let nested = |depth| format!("{{\"a\":{}1{}}}", "[".repeat(depth), "]".repeat(depth));
    assert_has(&load("a.json", nested(MAX_NESTING)), &["array(bigint)"]);
    for (text, cause) in [
        (r#"{"itemId":1,"ItemID":2}"#, "itemId and ItemID"),
        ("{\"a\":{\"x\":1}}\n{\"a\":{\"X\":1}}", "a.x and a.X"),
        ("[{\"a\":1},\n]", "line 2: JSON allows no comma after"),
        ("// note\n{\"a\":1}", "line 1: JSON allows no comments"),
        ("[{\"a\":1}", "cut short"),
        ("[{\"a\":1}] [", "more after the array"),
        ("[1, 2]", "expected a JSON object"),
        ("{\"a\":007}", "JSON number"),
        ("{\"a\":\"\\ud83d\"}", "whole character"),
        (&nested(100_000), "limit of 32"),
    ] {
        assert_has(&load("a.json", text), &[cause]);
    }
    assert_eq!((load("a.json", "[ ]"), load("a.json", "")), (String::new(), String::new()));
}
