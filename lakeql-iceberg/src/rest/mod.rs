//! A client of Iceberg's REST protocol.

mod auth;
mod catalog;
mod client;
mod config;
mod grant;
mod lease;
mod reply;
mod routes;
mod storages;
mod tables;
mod transport;

pub use self::catalog::RestCatalog;
pub use self::config::{RestAuth, RestConfig};
