//! Storage with the catalog's credentials, and without.

use bytes::Bytes;
use lakeql_core::{ErrorKind, Result};
use lakeql_iceberg::{Catalog, RestCatalog, RestConfig};
use lakeql_storage::StorageOptions;
use serde_json::{Value, json};

use super::scripted::{Reply, Scripted, all_of, id, ok, refusal, table_at};

const LOCATION: &str = "s3://lake/sales/t";

fn keys(name: &str, seconds_left: i64) -> Value {
    json!({
        "s3.access-key-id": format!("id-{name}"),
        "s3.secret-access-key": format!("hunter2-key-{name}"),
        "s3.session-token": format!("hunter2-{name}"),
        "s3.session-token-expires-at-ms": (chrono::Utc::now().timestamp_millis() + seconds_left * 1000).to_string(),
    })
}

async fn store() -> Scripted {
    Scripted::start(|_| Reply::Http(200, String::new(), String::new())).await
}

/// The user's own keys and endpoint.
fn own_s3(store: &Scripted) -> impl FnOnce(&mut RestConfig) {
    let variables = [
        ("AWS_ENDPOINT", store.url.as_str()),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "id-own"),
        ("AWS_SECRET_ACCESS_KEY", "own-secret"),
        ("AWS_SESSION_TOKEN", "own-token"),
    ];
    let options = StorageOptions::from_variables(variables);
    move |config| config.storage = options
}

/// Loads the table, and puts an object at each URL.
async fn put(catalog: &RestCatalog, urls: &[&str]) -> Result<()> {
    let table = catalog.load(&id()).await?.unwrap();
    assert!(!format!("{table:?}").contains("hunter2"));
    for url in urls {
        let (storage, key) = catalog.storage(&table, url)?;
        assert_eq!(storage.url(&key), *url);
        storage.put(&key, Bytes::from("rows")).await?;
    }
    Ok(())
}

/// The key id and the session token of each request.
fn signers(store: &Scripted) -> Vec<String> {
    let signer = |seen: super::scripted::Seen| {
        let key_id = seen.header("authorization").split(['=', '/']).nth(1).unwrap();
        format!("{key_id} {}", seen.header("x-amz-security-token"))
    };
    store.seen("").into_iter().map(signer).collect()
}

#[tokio::test]
async fn the_longest_prefix_gives_the_whole_credential_and_the_catalog_the_address() {
    let (theirs, own) = (store().await, store().await);
    let defaults = json!({ "s3.endpoint": theirs.url, "client.region": "eu-north-1", "s3.sse.type": "s3" });
    let reply = table_at(
        LOCATION,
        json!({ "config": keys("general", 3600), "storage-credentials": [
            { "prefix": "s3://lake/sales/t/data/", "config": { "s3.access-key-id": "id-data", "s3.secret-access-key": "k" } },
            { "prefix": "s3://lake/sales", "config": keys("sales", 3600) },
        ]}),
    );
    let server = Scripted::start(move |seen| match seen.line.contains("config") {
        true => ok(json!({ "defaults": defaults })),
        false => reply.clone(),
    })
    .await;
    let urls =
        ["s3://lake/sales/t/metadata/a b%20", "s3a://lake/sales/t/data/f", "s3://lake/sales/t/data", "s3://other/f"];
    put(&server.catalog(own_s3(&own)), &urls).await.unwrap();
    assert_eq!(signers(&theirs), ["id-sales hunter2-sales", "id-data ", "id-data ", "id-general hunter2-general"]);
    let first = &theirs.seen("")[0];
    assert_eq!(first.line, "PUT /lake/sales/t/metadata/a%20b%2520");
    assert!(first.header("authorization").contains("/eu-north-1/"));
    assert_eq!((first.header("x-amz-server-side-encryption"), own.lines().len()), ("AES256", 0));
}

#[tokio::test]
async fn the_users_keys_serve_when_none_are_vended_or_wanted_and_go_to_the_users_endpoint() {
    let (theirs, own) = (store().await, store().await);
    let bare = table_at(LOCATION, json!({ "config": { "s3.endpoint": theirs.url } }));
    let server = Scripted::giving([bare, table_at(LOCATION, json!({ "config": keys("vended", 3600) }))]).await;
    put(&server.catalog(own_s3(&own)), &["s3://lake/f"]).await.unwrap();
    let unwanted = server.catalog(|config| {
        own_s3(&own)(config);
        config.vended_credentials = false;
    });
    put(&unwanted, &["s3://lake/f"]).await.unwrap();
    assert_eq!((signers(&own), theirs.lines().len()), (vec!["id-own own-token".to_owned(); 2], 0));
    let asked = server.seen("GET /v1/namespaces");
    assert_eq!([0, 1].map(|at| asked[at].header("x-iceberg-access-delegation")), ["vended-credentials", ""]);
}

#[tokio::test]
async fn plain_http_is_not_asked_for_credentials_and_having_none_is_an_error() {
    let server = Scripted::giving([table_at(LOCATION, json!({}))]).await;
    let catalog = server.catalog(|config| config.allow_plain_credentials = false);
    let table = catalog.load(&id()).await.unwrap().unwrap();
    let error = catalog.storage(&table, LOCATION).err().unwrap();
    assert!(error.kind() == ErrorKind::Auth && error.message().contains("allow_plain_credentials"), "{error}");
    assert_eq!(server.seen("")[1].header("x-iceberg-access-delegation"), "");
}

#[tokio::test]
async fn vended_keys_go_to_a_plain_endpoint_only_with_leave() {
    let (store, mut config) = (store().await, keys("vended", 3600));
    config["s3.endpoint"] = store.url.clone().into();
    let server = Scripted::giving([table_at(LOCATION, json!({ "config": config }))]).await;
    let error = put(&server.catalog(|_| ()), &["s3://lake/f"]).await.unwrap_err();
    assert!(error.message().contains("AWS_ALLOW_HTTP") && store.lines().is_empty(), "{error}");
}

#[tokio::test]
async fn a_credential_that_has_ended_is_renewed_once_by_either_route() {
    let route = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials";
    for (config, last) in [(json!({}), "t"), (json!({ "endpoints": [route] }), "credentials")] {
        let renewed = ok(json!({ "storage-credentials": [{ "prefix": "s3", "config": keys("new", 3600) }] }));
        let mut replies = vec![ok(config), table_at(LOCATION, json!({ "config": keys("old", -1) })), renewed];
        let (server, store) = (Scripted::start(move |_| replies.remove(0)).await, store().await);
        put(&server.catalog(own_s3(&store)), &["s3://lake/a", "s3://lake/b"]).await.unwrap();
        assert_eq!(signers(&store), ["id-new hunter2-new"; 2]);
        assert_eq!(server.lines()[2].rsplit('/').next(), Some(last));
    }
}

#[tokio::test]
async fn a_credential_that_cannot_be_renewed_or_used_is_an_error() {
    let store = store().await;
    let ended = table_at(LOCATION, json!({ "config": keys("old", -1) }));
    let broken = table_at(LOCATION, json!({ "config": keys("a\nb", 3600) }));
    let server = Scripted::giving([ended, refusal(403, "Forbidden", "no longer"), broken]).await;
    for cause in ["have expired", "line break"] {
        let shown = all_of(&put(&server.catalog(own_s3(&store)), &["s3://lake/f"]).await.unwrap_err());
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
    }
    assert!(store.lines().is_empty());
}

#[tokio::test]
async fn each_cloud_gets_its_credential_and_an_echo_of_a_renewed_one_is_blanked() {
    let store = Scripted::start(|seen| {
        let echo = [&seen.line, seen.header("authorization"), seen.header("x-amz-security-token")].join(" ");
        Reply::Http(403, String::new(), echo)
    })
    .await;
    let azure = |name: &str, end: &str| {
        json!({
            "adls.sas-token.acct.dfs.core.windows.net": format!("sv=1&sig=hunter2%2B{name}%3D"),
            "adls.sas-token-expires-at-ms.acct.dfs.core.windows.net": end,
            "adls.sas-token.other.dfs.core.windows.net": "sig=wrong",
        })
    };
    let gcs = |name: &str, end: &str| json!({ "gcs.oauth2.token": format!("hunter2-{name}"), "gcs.oauth2.token-expires-at": end });
    let variables =
        [("AWS", "ENDPOINT"), ("AZURE", "STORAGE_ENDPOINT"), ("GOOGLE", "BASE_URL")].map(|(cloud, endpoint)| {
            [(format!("{cloud}_{endpoint}"), store.url.clone()), (format!("{cloud}_ALLOW_HTTP"), "true".into())]
        });
    for (url, old, new, sent) in [
        ("s3://lake/f", keys("old", -1), keys("new", 3600), "hunter2-new"),
        ("abfss://lake@acct.dfs.core.windows.net/f", azure("old", "1"), azure("new", ""), "sv=1&sig=hunter2%2Bnew%3D"),
        ("gs://lake/f", gcs("old", "1"), gcs("new", ""), "Bearer hunter2-new"),
    ] {
        let server = Scripted::giving([old, new].map(|config| table_at(url, json!({ "config": config })))).await;
        let catalog = server.catalog(|config| config.storage = StorageOptions::from_variables(variables.concat()));
        let shown = all_of(&put(&catalog, &[url]).await.unwrap_err());
        assert!(shown.contains("***") && !shown.contains("hunter2"), "{shown}");
        let request = format!("{:?}", store.seen("").pop());
        assert!(request.contains(sent), "{url}: {request}");
    }
}

#[tokio::test]
async fn local_files_are_written_only_where_the_catalog_has_its_own() {
    let warehouse = tempfile::tempdir().unwrap();
    let folder = warehouse.path().join("sales/t 1%20");
    let location = format!("file:{}", folder.display());
    let catalog = Scripted::giving([table_at(&location, json!({}))]).await.catalog(|_| ());
    let table = catalog.load(&id()).await.unwrap().unwrap();
    let error = catalog.storage(&table, &location).err().unwrap();
    assert!(error.message().contains("does not share"), "{error}");

    std::fs::create_dir_all(folder.join("metadata")).unwrap();
    std::fs::write(folder.join("metadata/0.json"), "{}").unwrap();
    let (storage, key) = catalog.storage(&table, &format!("{location}/data/f")).unwrap();
    storage.put(&key, Bytes::from("rows")).await.unwrap();
    assert_eq!(std::fs::read(folder.join("data/f")).unwrap(), b"rows");
    assert_eq!(storage.url(&key), format!("file://{}/data/f", folder.display()));
    for url in ["hdfs://127.0.0.1/t", "memory://t", "file://127.0.0.1/t", "t"] {
        assert_eq!(catalog.storage(&table, url).err().unwrap().kind(), ErrorKind::Unsupported, "{url}");
    }
}
