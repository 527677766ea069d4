//! Commits files straight to an Iceberg REST catalog.

mod catalog;

pub use crate::catalog::{Catalog, LoadedTable, Names, StorageAccess};
