//! A place for tables, on the embedded lake or on Trino.

use lakeql::arrow::util::display::{ArrayFormatter, FormatOptions};
use lakeql::{Connect, Files, Lake};
use tempfile::TempDir;

pub struct Tables {
    pub lake: Lake,
    folder: TempDir,
}

impl Tables {
    pub async fn embedded() -> Self {
        let folder = TempDir::new().unwrap();
        Self { lake: lakeql::connect(folder.path().join("lake")).await.unwrap(), folder }
    }

    pub async fn iceberg() -> Self {
        Self::of(on_trino("iceberg_rest").iceberg_catalog(variable("LAKEQL_TEST_ICEBERG"))).await
    }

    /// Written by INSERT.
    pub async fn trino(catalog: &str) -> Self {
        Self::of(on_trino(catalog)).await
    }

    pub async fn hive_files() -> Self {
        Self::of(on_trino("hive").storage(variable("LAKEQL_TEST_STORAGE"))).await
    }

    async fn of(source: Connect) -> Self {
        Self { lake: source.await.unwrap(), folder: TempDir::new().unwrap() }
    }

    /// The sorted ids in the table `t`.
    pub async fn ids(&self) -> Vec<i64> {
        let rows = self.lake.query("SELECT id FROM t ORDER BY id").await.unwrap().into_rows::<(i64,)>().await;
        rows.unwrap().into_iter().map(|(id,)| id).collect()
    }

    /// Saves each text as a file of this ending.
    pub fn files(&self, ending: &str, texts: &[String]) -> Files {
        let save = |text: &String| {
            let path = self.folder.path().join(format!("{:016x}.{ending}", fastrand::u64(..)));
            std::fs::write(&path, text).map(|()| path).unwrap()
        };
        Files::new(texts.iter().map(save))
    }

    /// Each column as its name, its type and its values in the order of `id`, which is left out. None for no table.
    pub async fn columns(&self, table: &str) -> Option<Vec<String>> {
        let mut columns = self.lake.describe(table).await.unwrap()?.definition.columns;
        columns.retain(|column| !column.name.matches("id"));
        columns.sort_by_key(|column| column.name.to_string());
        let records = self.lake.query(&format!("SELECT * FROM {table} ORDER BY id")).await.unwrap();
        let (rows, options) = (records.into_batch().await.unwrap(), FormatOptions::new().with_null("NULL"));
        let show = |column: &lakeql::Column| {
            let values = ArrayFormatter::try_new(rows.column_by_name(column.name.as_str()).unwrap(), &options).unwrap();
            let values = Vec::from_iter((0..rows.num_rows()).map(|row| values.value(row).to_string()));
            format!("{} {}: {}", column.name, column.ty, values.join(" | "))
        };
        Some(columns.iter().map(show).collect())
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).expect("this test needs scripts/servers")
}

/// A new schema.
fn on_trino(catalog: &str) -> Connect {
    lakeql::connect(format!("{}/{catalog}/second_{:08x}", variable("LAKEQL_TEST_TRINO"), fastrand::u32(..)))
}
