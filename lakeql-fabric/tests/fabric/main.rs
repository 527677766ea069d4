//! The adapter over real sockets, against servers on loopback. Only `live` can reach Fabric itself.

mod catalog;
mod cursor;
mod live;
mod login;
mod logs;
mod queries;
mod types;

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use lakeql_core::{Lake, Result};
use lakeql_fabric::{Fabric, FabricAuth, FabricConfig};
use lakeql_fabric_mock::{Certificate, Reply, Server, TOKEN, numbered_rows};

fn config_at(port: u16, certificate: &Certificate) -> FabricConfig {
    let mut config = FabricConfig::from_url(&format!("fabric://127.0.0.1:{port}/Sales")).unwrap();
    config.auth = Some(FabricAuth::Token(TOKEN.into()));
    config.server_certificate = Some(certificate.path().into());
    config
}

fn config(server: &Server) -> FabricConfig {
    config_at(server.port(), server.certificate())
}

fn lake_of(fabric: Fabric) -> Lake {
    Lake::read_only(Arc::new(fabric), "Fabric is read-only")
}

fn open(config: FabricConfig) -> Lake {
    lake_of(Fabric::new(config).unwrap())
}

fn connect(server: &Server) -> Lake {
    open(config(server))
}

fn rows(count: u32) -> Reply {
    numbered_rows(0..count, 10)
}

/// The whole result of a query whose text the server ignores.
async fn fetch(lake: &Lake) -> Result<RecordBatch> {
    lake.query("SELECT 1").await?.into_batch().await
}

fn texts(column: &dyn Array) -> Vec<Option<String>> {
    (0..column.len()).map(|row| column.is_valid(row).then(|| array_value_to_string(column, row).unwrap())).collect()
}
