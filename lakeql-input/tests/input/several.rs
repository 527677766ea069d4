use crate::typed::parquet;
use crate::*;

fn parquet_of(json: &str) -> Vec<u8> {
    parquet(&read(Folder::new().file("a.json", json), &[]).unwrap())
}

#[test]
fn the_columns_of_several_files_line_up_by_name() {
    let folder = Folder::new();
    folder.write("1.csv", "id,zip\n1,7\n");
    folder.write("2.tsv", "ZIP\tnew\tId\n00420\tx\t2.5\n");
    let expected = "id double; zip varchar; new varchar\n1.0|7|∅\n2.5|00420|x";
    assert_eq!(shown(Files::new([folder.path("*sv")]), &[]), expected);

    folder.write("3.jsonl", r#"{"id":3,"in":{"a":1}}"#);
    folder.write("4.json", r#"[{"ID":4,"in":{"A":2}}]"#);
    folder.write("deep/5.parquet", parquet_of(r#"{"in":{"b":true},"id":5}"#));
    for ignored in ["_SUCCESS", ".hidden.csv", "README.md"] {
        folder.write(ignored, "not,data\n1\n");
    }
    let files = Files::new([folder.path(""), folder.path("1.csv")]);
    let progress = files.progress();
    let expected = "id double; zip varchar; new varchar; in row(a bigint, b boolean)\n1.0|7|∅|∅\n2.5|00420|x|∅\n\
        3.0|∅|∅|{a: 1, b: ∅}\n4.0|∅|∅|{a: 2, b: ∅}\n5.0|∅|∅|{a: ∅, b: true}";
    assert_eq!(shown(files, &[]), expected);
    assert_has(&progress.notes().join("\n"), &["README.md was left out", "1.csv is named more than once"]);
}

#[test]
fn many_files_keep_their_order_and_a_late_row_of_any_widens_its_column() {
    let (folder, start) = (Folder::new(), "1,a padding that makes the rows long\n".repeat(5000));
    for at in 0..120 {
        folder.write(&format!("typed/{at}.parquet"), parquet_of(&format!(r#"{{"v":{at}}}"#)));
        folder.write(
            &format!("text/{at}.csv"),
            format!("v,t\n{}", if at == 70 { format!("{start}1.5,") } else { "1,a".into() }),
        );
    }
    let typed = read(Files::new([folder.path("typed")]), &[]).unwrap();
    assert_eq!(rows(&typed), Vec::from_iter((0..120).map(|at| at.to_string())));
    let (text, guess_held) = read_both_ways(Files::new([folder.path("text")]), &[]);
    assert_eq!((&*types(&text.unwrap()), guess_held), ("v double; t varchar", false));
}

#[test]
fn types_that_disagree_name_both_files() {
    let folder = Folder::new();
    let paths =
        [folder.write("a.parquet", parquet_of(r#"{"v":1}"#)), folder.write("b.parquet", parquet_of(r#"{"v":"2"}"#))];
    assert_has(&shown(Files::new(&paths), &[]), &["bigint in", "a.parquet and varchar in", "b.parquet", "--type v="]);
    assert_eq!(shown(Files::new(&paths), &table("v integer")), "v integer\n1\n2");
}

#[test]
fn partition_folders_become_columns() {
    let folder = Folder::new();
    folder.write("t/year=2024/region=a%2Fb/part-0", parquet_of(r#"{"v":1}"#));
    folder.write("t/year=2025/region=__HIVE_DEFAULT_PARTITION__/part-0.csv", "v\n2\n");
    for path in ["t", "t/*/*/part*"] {
        assert_eq!(
            shown(Files::new([folder.path(path)]), &[]),
            "v bigint; year bigint; region varchar\n1|2024|a/b\n2|2025|∅"
        );
    }
}

#[test]
fn paths_with_nothing_to_load_are_errors() {
    let folder = Folder::new();
    folder.write("delta/_delta_log/0.json", "{}");
    folder.write("empty/_SUCCESS", "");
    for (path, cause) in
        [("missing.csv", "cannot read"), ("*.csv", "there is no"), ("empty", "there is no"), ("delta", "deleted rows")]
    {
        assert_has(&shown(Files::new([folder.path(path)]), &[]), &[path, cause]);
    }
    assert_eq!(shown(folder.file("a [1].csv", "a\n1"), &[]), "a bigint\n1");
}
