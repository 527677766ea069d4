//! A folder of the test servers' storage, reached without the binary.

use lakeql::adapter::StorageKey;
use lakeql::{Storage, StorageOps, StorageOptions};

pub fn base_url() -> String {
    std::env::var("LAKEQL_TEST_STORAGE").expect("LAKEQL_TEST_STORAGE is not set; see scripts/servers")
}

pub struct Folder {
    pub url: String,
    storage: Storage,
    runtime: tokio::runtime::Runtime,
}

impl Folder {
    pub fn at(path: &str) -> Self {
        Self::at_url(format!("{}/{path}", base_url()))
    }

    pub fn at_url(url: String) -> Self {
        let storage = Storage::open(&url, &StorageOptions::from_env()).unwrap();
        Self { url, storage, runtime: tokio::runtime::Runtime::new().unwrap() }
    }

    /// Every object, at any depth.
    pub fn keys(&self) -> Vec<StorageKey> {
        let objects = self.runtime.block_on(self.storage.list(&StorageKey::parse("").unwrap())).unwrap();
        objects.into_iter().map(|object| object.key).collect()
    }

    pub fn put(&self, key: &str, bytes: Vec<u8>) {
        self.runtime.block_on(async {
            let mut upload = self.storage.upload(&StorageKey::parse(key).unwrap()).await.unwrap();
            upload.write(bytes.into()).await.unwrap();
            upload.finish().await.unwrap();
        });
    }

    pub fn clear(&self) {
        self.runtime.block_on(self.storage.delete(&self.keys())).unwrap();
    }
}
