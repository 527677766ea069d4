//! S3, on the server that `scripts/servers` starts.

use std::env::var;
use std::time::Duration;

use lakeql_core::{ErrorKind, StorageOps};
use lakeql_storage::object_store::ClientOptions;
use lakeql_storage::object_store::aws::{AwsAuthorizer, AwsCredential};
use lakeql_storage::object_store::client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use lakeql_storage::{Storage, StorageOptions};

use crate::objects::{keeps_the_contract, key, large, start};

/// The URL of a new folder on the server. Without an endpoint, requests would go to AWS.
fn new_base() -> String {
    let base = var("AWS_ENDPOINT").and(var("LAKEQL_TEST_STORAGE"));
    let base = base.expect("LAKEQL_TEST_STORAGE and AWS_ENDPOINT are not set; see scripts/servers");
    format!("{base}/storage-tests/{}", fastrand::u64(..))
}

/// The store's client cannot list unfinished uploads, so this asks the server itself.
async fn has_unfinished_upload(storage: &Storage, path: &str) -> bool {
    let (bucket, path) = (storage.base_url().host_str().unwrap(), storage.path(&key(path)).unwrap());
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = format!("{}/{bucket}?uploads=&prefix={path}", var("AWS_ENDPOINT").unwrap()).parse().unwrap();
    let (key_id, secret_key) = (var("AWS_ACCESS_KEY_ID").unwrap(), var("AWS_SECRET_ACCESS_KEY").unwrap());
    let credential = AwsCredential { key_id, secret_key, token: None };
    AwsAuthorizer::new(&credential, "s3", &var("AWS_REGION").unwrap()).authorize(&mut request, None);
    let client = ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(true)).unwrap();
    let response = client.execute(request).await.unwrap();
    assert!(response.status().is_success());
    String::from_utf8_lossy(&response.into_body().bytes().await.unwrap()).contains("<Upload>")
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn s3_keeps_the_contract() {
    let base = new_base();
    keeps_the_contract(&Storage::open(&base, &StorageOptions::from_env()).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn an_upload_that_is_aborted_or_dropped_leaves_no_parts() {
    let base = new_base();
    let storage = Storage::open(&base, &StorageOptions::from_env()).unwrap();
    let (aborted, dropped) = (start(&storage, "aborted", &large()).await, start(&storage, "dropped", &large()).await);
    assert!(has_unfinished_upload(&storage, "aborted").await && has_unfinished_upload(&storage, "dropped").await);
    aborted.abort().await.unwrap();
    assert!(!has_unfinished_upload(&storage, "aborted").await);
    drop(dropped);
    let gone = async {
        while has_unfinished_upload(&storage, "dropped").await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), gone).await.unwrap();
    assert_eq!(storage.list(&key("")).await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_wrong_secret_is_an_auth_error_that_does_not_hold_it() {
    let base = new_base();
    let storage =
        Storage::open(&base, &StorageOptions::from_env().set("aws_secret_access_key", "not-the-secret")).unwrap();
    let mut multipart = storage.upload(&key("large")).await.unwrap();
    let errors = [
        start(&storage, "small", &"x".into()).await.finish().await.unwrap_err(),
        multipart.write(large()).await.unwrap_err(),
        storage.list(&key("")).await.unwrap_err(),
        storage.delete(&[key("small")]).await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Auth, false), "{error}");
        assert!(error.message().contains(&base) && !error.message().contains("not-the-secret"), "{error}");
    }
    assert!(multipart.finish().await.unwrap_err().message().contains("an earlier write"));
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_missing_bucket_is_an_error_and_not_an_empty_folder() {
    let base = new_base().replacen("://", "://lakeql-no-such-", 1);
    let storage = Storage::open(&base, &StorageOptions::from_env()).unwrap();
    let error = storage.list(&key("")).await.unwrap_err();
    assert!(error.message().contains("NoSuchBucket") && !error.is_retryable(), "{error}");
}
