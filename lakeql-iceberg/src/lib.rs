//! Commits files straight to an Iceberg REST catalog.
//!
//! [`Iceberg`] is the write strategy, and [`RestCatalog`] the client that it commits through.

// In the order of their layers: each imports only those above it.
mod catalog;

mod rest;
mod table;

mod pairing;
mod route;

mod engine;

mod direct;

mod strategy;

pub use crate::catalog::{Catalog, LoadedTable, Names, StorageAccess};
pub use crate::rest::{RestAuth, RestCatalog, RestConfig};
pub use crate::strategy::Iceberg;
