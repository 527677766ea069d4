//! Commits files straight to an Iceberg REST catalog.
