//! The Iceberg table format: schemas, partitions, data files, manifests and snapshots.

pub(crate) mod definition;
mod file_pages;
pub(crate) mod load_ids;
mod manifests;
pub(crate) mod partitioning;
pub(crate) mod request;
mod site;
pub(crate) mod snapshot;
mod statistics;
mod transform;
pub(crate) mod types;
mod upload;

use lakeql_core::Error;

pub(crate) use self::file_pages::PagesInProperties;
pub(crate) use self::manifests::current_manifests;
pub(crate) use self::site::Site;
pub(crate) use self::upload::{FileSettings, Upload};

/// What the format's library refuses.
fn invalid(error: iceberg::Error) -> Error {
    Error::unsupported(format!("Iceberg metadata: {error}")).with_source(error)
}
