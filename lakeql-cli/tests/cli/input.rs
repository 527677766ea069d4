//! The flags that shape the input, and input from a bucket.

use crate::harness::Workspace;

#[test]
fn rows_are_found_chosen_and_added_to() {
    let workspace = Workspace::embedded();
    workspace.save("a.json", r#"{"data":[{"ssn":"x","id":1,"address":{"zip":420}}]}"#);
    let flags = "--json-path /data --select id,address --type address.zip=text --set rule=a=b --file-column file";
    for _ in 0..2 {
        workspace.ok(&format!("write a.json --table t --mode append {flags}"));
    }
    let rows = workspace.rows("SELECT DISTINCT id, address.zip || '!', rule, file LIKE '%_/a.json' FROM t");
    assert_eq!(rows, ["1,420!,a=b,true"]);
    assert!(workspace.ok("read t --format csv").starts_with("id,address,rule,file\n"));
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn a_prefix_is_read_with_the_sources_storage_options() {
    let landing = crate::bucket::Folder::at(&format!("landing/{}", uuid::Uuid::new_v4()));
    landing.put("a.csv", "id\n1\n".into());
    landing.put("b.jsonl", r#"{"id":2}"#.into());
    let workspace = Workspace::embedded();
    let write = format!("write {} --table t --mode append", landing.url);
    assert!(workspace.fails(&write).contains("there are no credentials"));

    let names = ["AWS_ENDPOINT", "AWS_ALLOW_HTTP", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    let options = names.map(|name| format!("{name} = '{}'\n", std::env::var(name).unwrap())).concat();
    let source = "[sources.own]\nurl = './lake'\naccess = 'read_write'\n[sources.own.storage_options]\n";
    workspace.save("lakeql.toml", &format!("{source}{options}"));
    workspace.ok(&format!("{write} --source own"));
    assert_eq!(workspace.rows("SELECT id FROM t ORDER BY id"), ["1", "2"]);
    landing.clear();
}
