//! The real servers, and a scratch schema on them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeql_core::{DataSource, ExternalStorage, InsertInto, Lake, Records, SchemaId, SqlOutput, TableId};
use lakeql_storage::{ParquetSerializer, Storage, StorageOptions};
use lakeql_trino::{Trino, TrinoConfig};
use trino_rust_client::{Client, ClientBuilder};

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: this test needs scripts/servers"))
}

pub fn config(path: &str) -> TrinoConfig {
    TrinoConfig::from_url(&format!("{}/{path}", variable("LAKEQL_TEST_TRINO"))).unwrap()
}

pub fn storage() -> Arc<Storage> {
    let base = format!("{}/trino-tests", variable("LAKEQL_TEST_STORAGE"));
    Arc::new(Storage::open(&base, &StorageOptions::from_env()).unwrap())
}

/// A new schema, which is the default one of its connection.
pub struct Scratch {
    pub trino: Arc<Trino>,
    pub schema: SchemaId,
    storage: Arc<Storage>,
}

impl Scratch {
    pub async fn new(catalog: &str) -> Self {
        Self::with(catalog, |_| ()).await
    }

    pub async fn with(catalog: &str, configure: impl FnOnce(&mut TrinoConfig)) -> Self {
        let schema = SchemaId { catalog: Some(catalog.into()), name: format!("test_{:08x}", fastrand::u32(..)).into() };
        let mut config = config(&format!("{catalog}/{}", schema.name));
        configure(&mut config);
        let scratch = Self { trino: Arc::new(Trino::new(config).unwrap()), schema, storage: storage() };
        if catalog == "hive_grants" {
            scratch.create_as_admin().await;
        } else {
            scratch.run(&format!("CREATE SCHEMA {}", scratch.schema)).await;
        }
        scratch
    }

    /// Under `sql-standard` security only the admin role creates schemas, and a role needs a lasting session.
    async fn create_as_admin(&self) {
        let (admin, owner) = (self.bare_client("admin"), self.rows("SELECT current_user").await);
        admin.execute("SET ROLE admin IN hive_grants").await.unwrap();
        admin.execute(format!("CREATE SCHEMA {} AUTHORIZATION \"{}\"", self.schema, owner[0])).await.unwrap();
    }

    pub fn bare_client(&self, user: &str) -> Client {
        let server = url::Url::parse(&self.trino.location()).unwrap();
        ClientBuilder::new(user, server.host_str().unwrap()).port(server.port().unwrap()).build().unwrap()
    }

    pub fn id(&self, table: &str) -> TableId {
        self.schema.table(table)
    }

    pub fn by_insert(&self) -> Lake {
        Lake::new(self.trino.clone(), Arc::new(InsertInto::new(self.trino.clone())))
    }

    pub fn by_storage(&self) -> Lake {
        self.by_storage_with(|strategy| strategy)
    }

    pub fn by_storage_with(&self, configure: impl FnOnce(ExternalStorage) -> ExternalStorage) -> Lake {
        let serializer = Arc::new(ParquetSerializer::default());
        let mut strategy =
            ExternalStorage::new(self.trino.clone(), self.storage.clone(), serializer, self.trino.clone());
        if !self.schema.to_string().starts_with("hive") {
            strategy = strategy.staging_catalog("hive");
        }
        Lake::new(self.trino.clone(), Arc::new(configure(strategy)))
    }

    pub async fn run(&self, sql: &str) -> SqlOutput {
        self.trino.run_sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.trino, sql).await
    }

    /// Asks until a query gives these rows, for at most two minutes.
    pub async fn wait_for(&self, sql: &str, rows: &[&str]) {
        for _ in 0..1200 {
            if self.rows(sql).await == rows {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        panic!("{sql} never gave {rows:?}");
    }

    pub async fn names(&self) -> Vec<String> {
        let tables = self.trino.tables(&self.schema, "").await.unwrap();
        tables.iter().map(|table| table.name.as_str().to_owned()).collect()
    }
}

/// Each row of a query as its values joined by `|`, sorted.
pub async fn rows(trino: &Trino, sql: &str) -> Vec<String> {
    lines(trino.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))).await
}

pub async fn lines(records: Records) -> Vec<String> {
    let (batch, options) = (records.into_batch().await.unwrap(), FormatOptions::new().with_null("NULL"));
    let columns: Vec<_> =
        batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    let mut lines: Vec<_> = (0..batch.num_rows()).map(line).collect();
    lines.sort();
    lines
}

pub fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Rows of `id` and `name`.
pub fn named(rows: &[(i64, &str)]) -> RecordBatch {
    let ids = Int64Array::from_iter_values(rows.iter().map(|row| row.0));
    batch([("id", array(ids)), ("name", array(StringArray::from_iter_values(rows.iter().map(|row| row.1))))])
}

#[track_caller]
pub fn assert_says(error: &lakeql_core::Error, kind: lakeql_core::ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.message().contains(words), "expected {kind:?} with {words:?}: {error:?}");
    assert_eq!(error.outcome(), lakeql_core::Outcome::Unchanged, "{error}");
}
