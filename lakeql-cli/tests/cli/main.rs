//! The `lakeql` binary, run as real processes.
#![cfg(feature = "delta")]

#[cfg(feature = "trino")]
mod bucket;
#[cfg(feature = "trino")]
mod catalogs;
#[cfg(feature = "iceberg")]
mod changes;
mod configuration;
#[cfg(feature = "fabric")]
mod fabric;
mod harness;
mod input;
#[cfg(feature = "iceberg")]
mod lake;
mod output;
mod races;
#[cfg(all(unix, feature = "fabric", feature = "iceberg"))]
mod recipes;
#[cfg(feature = "iceberg")]
mod second_load;
#[cfg(unix)]
mod signals;
#[cfg(feature = "trino")]
mod stored;
mod tables;
#[cfg(feature = "trino")]
mod trino;
mod upkeep;
mod write;
