//! The Trino adapter of lakeql: Hive, Iceberg, Delta and any other catalog.
//!
//! [`Trino`] is a [`DataSource`](lakeql_core::DataSource) and, for the storage strategy, a
//! [`TableManager`](lakeql_core::TableManager).
//!
//! ```
//! use lakeql_core::DataSource;
//! use lakeql_trino::{Trino, TrinoAuth, TrinoConfig};
//!
//! let mut config = TrinoConfig::from_url("trino://etl@trino.example.com/iceberg/sales")?;
//! config.auth = TrinoAuth::Password("from the environment".into());
//! let trino = Trino::new(config)?;
//! assert_eq!(trino.resolve(&"orders".parse()?)?.to_string(), "iceberg.sales.orders");
//! # Ok::<(), lakeql_core::Error>(())
//! ```

mod catalog;
mod commit;
mod config;
mod counts;
mod describe;
mod drops;
mod external;
mod file_pages;
mod format;
mod grants;
mod history;
mod load_ids;
mod maintain;
mod notes;
mod payload;
mod protocol;
mod release;
mod renames;
mod restore;
mod result;
mod row_counts;
mod settle;
mod source;
mod sql;
mod writes;

pub use secrecy::SecretString;

pub use crate::config::{TrinoAuth, TrinoConfig};
pub use crate::source::Trino;
