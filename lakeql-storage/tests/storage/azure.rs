//! Azure, on the emulator that `scripts/servers` starts.

use lakeql_core::{ErrorKind, StorageOps};
use lakeql_storage::{Storage, StorageOptions};

use crate::objects::{keeps_the_contract, key};

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see scripts/servers"))
}

fn open(account_key: &str) -> Storage {
    let options = StorageOptions::new().set("azure_endpoint", setting("LAKEQL_TEST_AZURE")).set("allow_http", "true");
    let base = format!("abfss://lake@lakeql.dfs.core.windows.net/storage-tests/{}", fastrand::u64(..));
    Storage::open(&base, &options.set("azure_storage_account_key", account_key)).unwrap()
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn azure_keeps_the_contract() {
    keeps_the_contract(&open(&setting("LAKEQL_TEST_AZURE_KEY"))).await;
}

#[tokio::test]
#[ignore = "needs scripts/servers"]
async fn a_wrong_key_is_an_auth_error_that_does_not_hold_it() {
    let error = open("d3Jvbmcta2V5").list(&key("")).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Auth && !error.message().contains("d3Jvbmcta2V5"), "{error}");
}
