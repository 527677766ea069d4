//! Get records into lakehouse tables: exactly, atomically and fast.
//!
//! [`connect`] opens a folder, a URL or a source named in `lakeql.toml` as a [`Lake`], and
//! [`Lake::write`] loads [`Records`] into one of its tables.
//!
//! ```no_run
//! use lakeql::{LoadStrategy, Records};
//!
//! # async fn run(orders: Records) -> lakeql::Result<()> {
//! let lake = lakeql::connect("trino://etl@trino.example.com/iceberg").await?;
//! let receipt = lake.write("sales.orders", orders, LoadStrategy::upsert(["order_id"])).load_id("orders-42").await?;
//! println!("{} rows, {}", receipt.rows, receipt.guarantee);
//! # Ok(()) }
//! ```
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `delta` | yes | the embedded lake, which needs no server |
//! | `trino` | yes | Hive, Iceberg, Delta and other catalogs through Trino |
//! | `iceberg` | yes | commits straight to the Iceberg REST catalog behind Trino |
//! | `input` | yes | CSV, JSON, Parquet, Arrow and Excel files as input |
//! | `fabric` | no | reading from Microsoft Fabric |
//! | `mock` | no | `mockall` mocks of the traits |
//! | `conformance` | no | the behaviour suite for authors of [adapters](adapter) and [strategies](strategy) |

// Each adapter reads only its own share of the settings.
#![cfg_attr(not(all(feature = "delta", feature = "fabric", feature = "iceberg")), allow(dead_code, unused_imports))]

pub mod adapter;
mod address;
mod config;
mod connect;
mod open;

#[cfg(feature = "conformance")]
pub use lakeql_conformance::{self as conformance, conformance_sample, conformance_tests};
pub use lakeql_core::*;
#[cfg(feature = "delta")]
pub use lakeql_delta as delta;
#[cfg(feature = "fabric")]
pub use lakeql_fabric as fabric;
#[cfg(feature = "iceberg")]
pub use lakeql_iceberg as iceberg;
#[cfg(feature = "input")]
pub use lakeql_input as input;
#[cfg(feature = "input")]
pub use lakeql_input::Files;
pub use lakeql_storage::{Codec, ParquetSerializer, Storage, StorageOptions};
#[cfg(feature = "trino")]
pub use lakeql_trino as trino;

pub use crate::connect::{Connect, StrategyKind, connect};
