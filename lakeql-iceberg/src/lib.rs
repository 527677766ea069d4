//! Commits files straight to an Iceberg REST catalog.

mod catalog;
mod rest;

pub use crate::catalog::{Catalog, LoadedTable, Names, StorageAccess};
pub use crate::rest::{RestAuth, RestCatalog, RestConfig};
