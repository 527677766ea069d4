//! The real servers, and a scratch schema on them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeql_core::{DataSource, Lake, LoadStrategy, Receipt, SchemaId, Write};
use lakeql_iceberg::{Catalog, Iceberg, LoadedTable, RestCatalog, RestConfig};
use lakeql_trino::{Trino, TrinoConfig};

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: this test needs scripts/servers"))
}

fn config(path: &str) -> TrinoConfig {
    TrinoConfig::from_url(&format!("{}/{path}", variable("LAKEQL_TEST_TRINO"))).unwrap()
}

pub fn trino(path: &str) -> Arc<Trino> {
    Arc::new(Trino::new(config(path)).unwrap())
}

pub fn catalog() -> Arc<dyn Catalog> {
    Arc::new(RestCatalog::new(RestConfig::from_url(&variable("LAKEQL_TEST_ICEBERG")).unwrap()).unwrap())
}

/// A new schema, which is the default one of its connection. The tests' table is `t`.
pub struct Scratch {
    pub trino: Arc<Trino>,
    pub schema: SchemaId,
    pub lake: Lake,
}

impl Scratch {
    pub async fn new() -> Self {
        let scratch = Self::unmade("iceberg_rest");
        scratch.run(&format!("CREATE SCHEMA {}", scratch.schema)).await;
        scratch
    }

    /// Before the schema is created, in any of Trino's catalogs.
    pub fn unmade(trino_catalog: &str) -> Self {
        let name = format!("direct_{:08x}", fastrand::u32(..));
        let trino = trino(&format!("{trino_catalog}/{name}"));
        let lake = Lake::new(trino.clone(), Arc::new(Iceberg::new(trino.clone(), catalog())));
        Self { trino, schema: SchemaId { catalog: Some(trino_catalog.into()), name: name.into() }, lake }
    }

    pub fn through(&self, catalog: impl Catalog + 'static) -> Lake {
        Lake::new(self.trino.clone(), Arc::new(Iceberg::new(self.trino.clone(), Arc::new(catalog))))
    }

    pub async fn run(&self, sql: &str) {
        self.trino.run_sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    /// Each row of a query as its values joined by `|`, sorted.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let (batch, options) = (self.batch(sql).await, FormatOptions::new().with_null("NULL"));
        let columns = Vec::from_iter(batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()));
        let line = |row| Vec::from_iter(columns.iter().map(|column| column.value(row).to_string())).join("|");
        let mut lines = Vec::from_iter((0..batch.num_rows()).map(line));
        lines.sort();
        lines
    }

    pub async fn batch(&self, sql: &str) -> RecordBatch {
        let records = self.trino.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        records.into_batch().await.unwrap()
    }

    /// A write of rows that the client holds, and that a query made.
    pub async fn write(&self, sql: &str, load: LoadStrategy) -> Write {
        self.lake.write("t", self.batch(sql).await, load)
    }

    /// Such a write, which must be one commit of lakeql's own.
    pub async fn load(&self, sql: &str, load: LoadStrategy, options: fn(Write) -> Write) -> Receipt {
        let before = self.table().await.and_then(|table| table.metadata.current_snapshot_id());
        let plan = options(self.write(sql, load.clone()).await).plan().await.unwrap();
        assert!(plan.tables[0].steps.iter().all(|step| step.sql.is_none()), "{:?}", plan.tables[0].steps[0]);
        let receipt = options(self.write(sql, load).await).await.unwrap();
        let after = self.table().await.unwrap().metadata;
        let snapshot = after.current_snapshot().unwrap();
        assert_eq!(snapshot.summary().additional_properties["engine-name"], "lakeql");
        assert_eq!((snapshot.parent_snapshot_id(), &receipt.warnings), (before, &Vec::new()));
        receipt
    }

    /// Expires every snapshot but the current one.
    pub async fn expire(&self) {
        let mut config = config(&format!("iceberg_rest/{}", self.schema.name));
        config.session_properties.insert("iceberg_rest.expire_snapshots_min_retention".into(), "0s".into());
        let sql = "ALTER TABLE t EXECUTE expire_snapshots(retention_threshold => '0s')";
        Trino::new(config).unwrap().run_sql(sql).await.unwrap();
        assert_eq!(self.table().await.unwrap().metadata.snapshots().len(), 1);
    }

    pub async fn table(&self) -> Option<LoadedTable> {
        catalog().load(&self.schema.table("t")).await.unwrap()
    }

    pub async fn names(&self) -> Vec<String> {
        let names = catalog().list(&self.schema).await.unwrap().unwrap_or_default();
        [names.tables, names.views].concat()
    }
}

pub fn ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)]).unwrap()
}
