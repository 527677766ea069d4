//! What every back end promises, and what is particular to a local folder.

use std::path::Path;

use bytes::Bytes;
use lakeql_core::adapter::{StorageKey, Upload};
use lakeql_core::{Condition, ErrorKind, StorageOps};
use lakeql_storage::object_store::{self, PutMode};
use lakeql_storage::{Storage, StorageOptions};

pub fn key(path: &str) -> StorageKey {
    StorageKey::parse(path).unwrap()
}

/// More than two parts, each different.
pub fn large() -> Bytes {
    let mut bytes = vec![0; 11 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
}

pub async fn start(storage: &Storage, path: &str, bytes: &Bytes) -> Box<dyn Upload> {
    let mut upload = storage.upload(&key(path)).await.unwrap();
    for piece in bytes.chunks(3_000_001) {
        upload.write(bytes.slice_ref(piece)).await.unwrap();
    }
    upload
}

async fn put(storage: &Storage, path: &str, text: &'static str) {
    start(storage, path, &text.into()).await.finish().await.unwrap();
}

async fn read(storage: &Storage, path: &str) -> Bytes {
    storage.read(&key(path)).await.unwrap()
}

async fn listed(storage: &Storage, folder: &str) -> Vec<String> {
    storage.list(&key(folder)).await.unwrap().iter().map(|object| object.key.to_string()).collect()
}

pub async fn keeps_the_contract(storage: &Storage) {
    let odd = "t/p=a%2Fb +é~}/f";
    for (path, text) in [("t/a", "old"), ("t/a", "new"), (odd, "odd"), ("t_raw/empty", "")] {
        put(storage, path, text).await;
    }
    assert_eq!(listed(storage, "t").await, ["t/a", odd]);
    assert_eq!(listed(storage, "missing").await, [""; 0]);
    assert_eq!(storage.list(&key("t_raw")).await.unwrap()[0].size, 0);
    let level = storage.list_level(&key("t")).await.unwrap();
    assert_eq!((level.folders, level.objects[0].size), (vec![key("t/p=a%2Fb +é~}")], 3));
    assert_eq!(storage.list_level(&key("")).await.unwrap().folders, [key("t"), key("t_raw")]);
    assert_eq!(read(storage, "t/a").await, "new");
    assert_eq!((read(storage, odd).await, read(storage, "t_raw/empty").await), ("odd".into(), "".into()));
    for missing in ["t/missing", "t"] {
        assert_eq!(storage.read(&key(missing)).await.unwrap_err().condition(), Some(Condition::NotFound), "{missing}");
    }

    storage.copy(&key(odd), &key("t/a")).await.unwrap();
    assert_eq!(read(storage, "t/a").await, "odd");
    assert_eq!(storage.copy(&key("missing"), &key("t/b")).await.unwrap_err().kind(), ErrorKind::Storage);

    let bytes = large();
    let (kept, aborted) = (start(storage, "big/kept", &bytes).await, start(storage, "big/aborted", &bytes).await);
    assert_eq!(listed(storage, "big").await, [""; 0]);
    aborted.abort().await.unwrap();
    kept.finish().await.unwrap();
    assert_eq!(listed(storage, "big").await, ["big/kept"]);
    assert!(read(storage, "big/kept").await == bytes);

    storage.delete(&[]).await.unwrap();
    storage.delete(&["t/a", "missing", odd, "t_raw/empty", "big/kept"].map(key)).await.unwrap();
    assert_eq!(listed(storage, "").await, [""; 0]);
}

fn folder(path: &Path) -> Storage {
    Storage::open(path.to_str().unwrap(), &StorageOptions::new()).unwrap()
}

#[tokio::test]
async fn the_systems_error_is_the_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = folder(file.path()).upload(&key("a/b")).await.unwrap().finish().await.unwrap_err();
    assert!(std::error::Error::source(&error).unwrap().is::<std::io::Error>(), "{error}");
}

#[tokio::test]
async fn memory_keeps_the_contract() {
    keeps_the_contract(&Storage::open("memory://", &StorageOptions::new()).unwrap()).await;
}

#[tokio::test]
async fn a_folder_keeps_the_contract_and_is_left_empty() {
    let temporary = tempfile::tempdir().unwrap();
    let base = temporary.path().join("new lake %41");
    keeps_the_contract(&folder(&base)).await;
    assert_eq!(base.read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_dead_writers_file_is_hidden_from_engines_and_listed_for_clean_up() {
    let base = tempfile::tempdir().unwrap();
    let storage = folder(base.path());
    let _upload = start(&storage, "t/f", &large()).await;
    let unfinished = base.path().join("t").read_dir().unwrap().next().unwrap().unwrap().file_name();
    let dead = format!("t/{}0", unfinished.to_str().unwrap());
    assert!(dead.starts_with("t/."));
    std::fs::write(base.path().join(&dead), "no lock is held on this one").unwrap();
    assert_eq!(listed(&storage, "t").await, [dead]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_writers_that_create_one_file_one_wins() {
    let base = tempfile::tempdir().unwrap();
    let storage = folder(base.path());
    let (store, path) = (storage.object_store(), storage.path(&key("log/0.json")).unwrap());
    let create = |writer: u8| store.put_opts(&path, vec![writer].into(), PutMode::Create.into());
    let results = futures::future::join_all((0..16).map(create)).await;
    let lost = results.iter().filter(|result| matches!(result, Err(object_store::Error::AlreadyExists { .. })));
    assert_eq!(lost.count(), 15);
    assert!(results[usize::from(read(&storage, "log/0.json").await[0])].is_ok());
    assert_eq!(base.path().join("log").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = start(&folder(file.path()), "t/f", &"x".into()).await.finish().await.unwrap_err();
    assert!(error.message().starts_with(&format!("cannot upload file://{}/t/f", file.path().display())), "{error}");
}
