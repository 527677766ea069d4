use lakeql_core::ColumnType;

use crate::typed::{parquet, sample};
use crate::*;

const SECRET: &str = "078-05-1120";

fn typed(files: Files, declared: &str) -> Files {
    table(declared).into_iter().fold(files, |files, column| files.column_type(column.name, column.ty))
}

#[test]
fn selected_columns_come_in_their_order_from_every_format() {
    let select = |files: Files| files.select("name").select("ID").rename("id", "key");
    let json = r#"{"id":0,"list":"01/02/2024","name":"a"}"#;
    let files = [("a.csv", "id,list,name\n0,01/02/2024,a".into()), ("a.json", json.into()), ("a", parquet(&sample(1)))];
    for (name, bytes) in files {
        assert_eq!(load_with(name, &bytes, "key integer; list date", select), "name varchar; key integer\na|0");
        let slip = load_with(name, &bytes, "", |files| files.select("nam"));
        assert_has(&slip, &["--select names nam, but the input has id, ", "list", "name"]);
    }
}

#[test]
fn a_column_that_is_left_out_is_in_no_message_and_no_reject() {
    let files = [
        ("a.csv", format!("id,ssn\n1,{SECRET}\n2,{SECRET},x\n")),
        ("a.csv", format!("id,ssn\nx,{SECRET}\n")),
        ("a.csv", format!("1,{SECRET}\n2,{SECRET}\n")),
        ("a.jsonl", format!("{{\"id\":1}}\n{{\"id\":2 \"ssn\":\"{SECRET}\"}}\n")),
        ("a.json", format!("[{{\"id\":2 \"ssn\":\"{SECRET}\"}}]")),
    ];
    let folder = Folder::new();
    for (name, text) in files {
        for hide in [|files: Files| files.exclude("ssn"), |files: Files| files.select("id")] {
            let error = load_with(name, &text, "id bigint", |files| hide(files).rename("id", "id"));
            assert!(!error.contains(SECRET) && (error.contains(" line ") || error.contains("--exclude")), "{error}");
            load_with(name, &text, "id bigint", |files| hide(files).rejects(folder.path("bad")).max_rejects(9));
            assert!(!std::fs::read_to_string(folder.path("bad")).unwrap().contains(SECRET));
        }
    }
}

#[test]
fn a_parquet_column_that_is_left_out_is_not_decoded() {
    let mut bytes = parquet(&sample(3));
    bytes[4..24].fill(0xFF);
    assert_has(&load("a.parquet", &bytes), &["cannot read"]);
    assert_eq!(load_with("a.parquet", &bytes, "", |files| files.select("name")), "name varchar\na\nb\n∅");

    let folder = Folder::new();
    let paths = [folder.write("a.parquet", &bytes), folder.write("b.csv", "v\n1")];
    assert_eq!(shown(Files::new(paths).select("v"), &[]), "v bigint\n∅\n∅\n∅\n1");
}

#[test]
fn constants_and_the_file_come_last() {
    let folder = Folder::new();
    let paths = [folder.write("a.csv", "id\n1"), folder.write("b.json", r#"{"v":2}"#)];
    let files = Files::new(&paths).file_column("file").set("day", "2024-01-31").set("zip", "007").set("n", "5");
    let loaded =
        shown(files.set("m", "5").set("none", "").column_type("m", ColumnType::Text), &table("n real; none date"));
    let [a, b] = paths.map(|path| path.canonicalize().unwrap().display().to_string());
    let expected = "id bigint; v bigint; day date; zip varchar; n real; m varchar; none date; file varchar";
    assert_eq!(loaded, format!("{expected}\n1|∅|2024-01-31|007|5.0|5|∅|{a}\n∅|2|2024-01-31|007|5.0|5|∅|{b}"));
    let headless =
        load_with("a.csv", "1,2", "a bigint; b bigint; c date", |it| it.header_line(0).set("c", "2024-01-31"));
    assert_eq!(headless, "a bigint; b bigint; c date\n1|2|2024-01-31");
}

#[test]
fn an_added_column_must_be_new_and_fit_its_type() {
    let with = |columns, options: fn(Files) -> Files| load_with("a.csv", "id,v\n1,2", columns, options);
    assert_has(&with("", |files| files.set("V", "x")), &["--set adds v, which the input has", "--exclude v"]);
    assert_has(&with("", |files| files.file_column("v")), &["--file-column adds v"]);
    assert_has(&with("", |files| files.set("a", "1").set("a", "2")), &["twice"]);
    assert_has(&with("n bigint", |files| files.set("n", "x")), &["--set n", "not a valid bigint"]);
    assert_eq!(with("", |files| files.exclude("v").set("v", "x")), "id bigint; v varchar\n1|x");
}

#[test]
fn a_pointer_leads_to_the_rows() {
    let at = |pointer: &str, text: &str| load_with("a.json", text, "id bigint", |files| files.json_path(pointer));
    let page =
        r#"{"meta":{"data":[{"id":0}],"s":"]\"data\":["},"d\u0061ta":[{"id":1,"s":"],\\"},{"id":2}],"next":null}"#;
    assert_eq!(at("/data", page), "id bigint; s varchar\n1|],\\\n2|∅");
    assert_eq!(at("/meta/data", &format!("{page}\n{page}")), "id bigint\n0\n0");
    assert_eq!(at("/1/a~1b/0", r#"[{"a/b":[[{"id":1}]]},{"a/b":[[{"id":2}],[{"id":3}]]}]"#), "id bigint\n2");
    assert_eq!(at("", r#"[{"id":1}]"#), "id bigint\n1");
    assert_has(&at("/data", "{\n\"data\": [\n{\"id\":1},\n{\"id\":\"x\"}]}"), &["a.json line 4"]);
    assert_has(&at("/rows", page), &["a.json", "/rows leads to nothing"]);
    assert_has(&at("/next", page), &["/next is not an array"]);
    assert_has(&at("/data", &page[..page.len() - 1]), &["cut short"]);
    assert_has(&at("/data", r#"{"data":[1]}"#), &["expected a JSON object"]);
    assert_has(&at("data", page), &["a pointer such as /data"]);

    let many = Vec::from_iter((0..200_000).map(|id| format!("{{\"id\":{id}}}"))).join(",");
    let batch = read(Folder::new().file("a.json", format!("{{\"data\":[{many}]}}")).json_path("/data"), &[]).unwrap();
    assert_eq!((batch.num_rows(), &*rows(&batch.slice(199_999, 1))[0]), (200_000, "199999"));
}

#[test]
fn types_are_declared_for_fields_at_any_depth() {
    let json = r#"{"address":{"zip":420,"city":"x"},"items":[{"sku":"007","n":1}],"tags":[1],"m":{"a":1},"a.b":1}"#;
    let declared = "home.ZIP text; items[].sku bigint; tags list(text); m map(text,real); a.b text";
    let expected = "home row(zip varchar, city varchar); items array(row(sku bigint, n bigint)); tags array(varchar); \
        m map(varchar, real); \"a.b\" varchar\n{zip: 420, city: x}|[{sku: 7, n: 1}]|[1]|{a: 1.0}|1";
    assert_eq!(load_with("a.json", json, "", |files| typed(files.rename("address", "home"), declared)), expected);
    let some = load_with("a.json", json, "", |files| typed(files.select("address"), "address struct(zip text)"));
    assert_eq!(some, "address row(zip varchar, city varchar)\n{zip: 420, city: x}");
    let slip = load_with("a.json", json, "", |files| typed(files, "address.zap text"));
    assert_has(&slip, &["--type names address.zap, but address is row(zip bigint"]);

    let stored = parquet(&read(Folder::new().file("a.json", json), &[]).unwrap());
    let loaded = load_with("a.parquet", stored, "", |files| typed(files.select("items"), "items.n real"));
    assert_eq!(loaded, "items array(row(sku varchar, n real))\n[{sku: 007, n: 1.0}]");
}

#[test]
fn nested_types_are_read_as_they_are_printed() {
    let printed = r#"row(Id decimal(9,2), "a, ""b"" (c" map(varchar, array(timestamp(3) with time zone)))"#;
    assert_eq!(printed.parse::<ColumnType>().unwrap().to_string(), printed);
    let deep = format!("{}int{}", "list(".repeat(10_000), ")".repeat(10_000));
    for wrong in ["list()", "list(int, int)", "map(int)", "row()", "row(a)", "row(a int, A int)", "list(int", &deep] {
        assert!(wrong.parse::<ColumnType>().is_err(), "{wrong}");
    }
}
