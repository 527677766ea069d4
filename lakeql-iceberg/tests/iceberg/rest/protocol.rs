//! Configuration, paths, listings and the bodies of requests.

use iceberg::{TableRequirement, TableUpdate};
use lakeql_core::{ErrorKind, SchemaId};
use lakeql_iceberg::{Catalog, RestConfig};
use serde_json::json;

use super::scripted::{Reply, Scripted, all_of, creation, id, ok, refusal, sales, table};

#[tokio::test]
async fn the_configuration_is_asked_for_once_and_its_overrides_win() {
    let server = Scripted::start(|seen| match seen.line.contains("config") {
        true => ok(json!({
            "defaults": { "prefix": "weak", "clients": 4, "unset": null },
            "overrides": { "prefix": "catalogs/a%3Ab", "uri": "http://127.0.0.1:1/moved/" },
        })),
        false => table(),
    })
    .await;
    let catalog = server.catalog(|config| config.warehouse = Some("s3://my lake/a&b".into()));
    assert!(server.lines().is_empty());
    let name = id();
    futures::try_join!(catalog.load(&name), catalog.load(&name)).unwrap();
    let load = "GET /moved/v1/catalogs/a%3Ab/namespaces/sales/tables/t";
    assert_eq!(server.lines(), ["GET /v1/config?warehouse=s3%3A%2F%2Fmy%20lake%2Fa%26b", load, load]);
}

#[tokio::test]
async fn names_stay_one_segment_or_are_refused() {
    let server = Scripted::giving([table()]).await;
    let catalog = server.catalog(|_| ());
    let namespace = SchemaId { catalog: None, name: "A/b.c".into() };
    catalog.load(&namespace.table("É +?#%2e\\")).await.unwrap();
    assert_eq!(server.lines()[1], "GET /v1/namespaces/a%2Fb.c/tables/%C3%A9%20%2B%3F%23%252e%5C");
    for name in ["..", ".", "", "a\u{1f}b"] {
        assert_eq!(catalog.drop_table(&sales().table(name), true).await.unwrap_err().kind(), ErrorKind::Config);
    }
    assert_eq!(server.lines().len(), 2);
}

#[tokio::test]
async fn only_the_catalogs_own_404_means_that_a_table_is_missing() {
    let page = Reply::Http(404, String::new(), "<h1>Not Found</h1>".into());
    let gone = ["NoSuchTableException", "NoSuchNamespaceException", "NoSuchWarehouseException"];
    let server = Scripted::giving([gone.map(|name| refusal(404, name, "none")).to_vec(), vec![page]].concat()).await;
    let catalog = server.catalog(|_| ());
    assert!(catalog.load(&id()).await.unwrap().is_none());
    assert!(catalog.load(&id()).await.unwrap().is_none());
    assert_eq!(catalog.load(&id()).await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(catalog.load(&id()).await.unwrap_err().kind(), ErrorKind::Config);

    let server = Scripted::start(|_| refusal(404, "NotFoundException", "no such route")).await;
    let error = server.catalog(|_| ()).load(&id()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.message().contains("ends before /v1"), "{error}");
}

#[tokio::test]
async fn metadata_that_cannot_be_read_is_unsupported() {
    let server = Scripted::giving([ok(json!({ "metadata": { "format-version": 9 } }))]).await;
    assert_eq!(server.catalog(|_| ()).load(&id()).await.unwrap_err().kind(), ErrorKind::Unsupported);
}

fn page(name: &str, next: Option<&str>) -> Reply {
    ok(json!({ "identifiers": [{ "namespace": ["sales"], "name": name }], "next-page-token": next }))
}

#[tokio::test]
async fn listings_follow_their_pages() {
    let server = Scripted::start(|seen| match seen.line.rsplit('/').next().unwrap() {
        "config" => ok(json!({ "endpoints": ["GET /v1/{prefix}/namespaces/{namespace}/views"] })),
        "tables" => page("a", Some("x+y=")),
        "tables?pageToken=x%2By%3D" => page("b", None),
        "views" => page("v", Some("")),
        other => refusal(400, "BadRequestException", other),
    })
    .await;
    let names = server.catalog(|_| ()).list(&sales()).await.unwrap().unwrap();
    assert_eq!((names.tables, names.views), (vec!["a".into(), "b".into()], vec!["v".to_owned()]));

    let endless = Scripted::giving([page("a", Some("again"))]).await;
    assert!(endless.catalog(|_| ()).list(&sales()).await.unwrap_err().message().contains("circle"));
}

#[tokio::test]
async fn a_catalog_without_views_has_none_but_a_denial_is_an_error() {
    let lists_only_tables = json!({ "endpoints": ["GET /v1/{prefix}/namespaces/{namespace}/tables"] });
    for (config, status, listed) in
        [(lists_only_tables, 403, true), (json!({}), 404, true), (json!({}), 406, true), (json!({}), 403, false)]
    {
        let server = Scripted::start(move |seen| match seen.line.rsplit('/').next().unwrap() {
            "config" => ok(config.clone()),
            "tables" => page("a", None),
            _ => refusal(status, "Exception", "no"),
        })
        .await;
        let names = server.catalog(|_| ()).list(&sales()).await.ok().flatten();
        assert_eq!(names.map(|names| (names.tables.len(), names.views.len())), listed.then_some((1, 0)), "{status}");
    }
}

#[tokio::test]
async fn a_catalog_that_cannot_stage_says_so() {
    let refusals = ["Stage-create is currently not supported", "bad location for _stage"];
    let server = Scripted::giving(refusals.map(|message| refusal(400, "BadRequestException", message))).await;
    let catalog = server.catalog(|_| ());
    assert_eq!(catalog.stage_create(&sales(), creation("t")).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(catalog.stage_create(&sales(), creation("t")).await.unwrap_err().kind(), ErrorKind::Query);
    let body = server.seen("POST")[0].json();
    assert_eq!((&body["stage-create"], &body["properties"]["format-version"]), (&json!(true), &json!("2")));
}

#[tokio::test]
async fn a_new_schema_names_the_tables_last_column_id() {
    let server = Scripted::giving([table()]).await;
    let assigned = TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: 7 };
    let update = TableUpdate::AddSchema { schema: creation("t").schema };
    server.catalog(|_| ()).commit(&id(), &[assigned], &[update]).await.unwrap();
    assert_eq!(server.seen("POST")[0].json()["updates"][0]["last-column-id"], 7);
}

#[test]
fn a_bad_url_is_refused_without_repeating_it() {
    for (url, cause) in [
        ("https://etl:hunter2@127.0.0.1", "password"),
        ("https://hunter2@127.0.0.1", "a user"),
        ("https://etl:123/hunter2@127.0.0.1", "password"),
        ("https://127.0.0.1?token=hunter2", "options"),
        ("thrift://127.0.0.1/hunter2", "scheme"),
        ("hunter2", "malformed"),
    ] {
        let shown = all_of(&RestConfig::from_url(url).unwrap_err());
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{url}: {shown}");
    }
}

#[tokio::test]
async fn a_catalog_that_chooses_no_location_is_given_one_in_the_namespaces() {
    let refused = refusal(400, "InvalidInputException", "Location information cannot be null");
    let server =
        Scripted::giving([refused, ok(json!({ "properties": { "location": "s3://lake/sales/" } })), table()]).await;
    server.catalog(|_| ()).create(&sales(), creation("A b")).await.unwrap();
    assert_eq!(server.lines()[2], "GET /v1/namespaces/sales");
    let location = server.seen("POST")[1].json()["location"].take();
    assert!(location.as_str().unwrap().starts_with("s3://lake/sales/a_b-"), "{location}");
}
