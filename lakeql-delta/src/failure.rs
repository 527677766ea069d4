//! The errors of DataFusion and delta-rs as lakeql's.

use deltalake::DeltaTableError;
use deltalake::datafusion::error::DataFusionError;
use lakeql_core::{Error, ErrorKind, TableId};
use lakeql_storage::Storage;

type Cause = dyn std::error::Error + 'static;

/// lakeql's own error or the store's, if one of them is behind this one.
fn known_cause(storage: &Storage, error: &Cause) -> Option<Error> {
    std::iter::successors(Some(error), |&error| error.source()).find_map(|cause| {
        let of_store = || cause.downcast_ref().map(|error| storage.failure("read a table's files", error));
        cause.downcast_ref::<Error>().cloned().or_else(of_store)
    })
}

/// Only a local folder has no credentials that a store's error, turned into text, could bring along.
fn with_source(storage: &Storage, error: Error, source: impl std::error::Error + Send + Sync + 'static) -> Error {
    if storage.local_folder().is_some() { error.with_source(source) } else { error }
}

pub(crate) fn of_engine(storage: &Storage, error: DataFusionError) -> Error {
    known_cause(storage, &error).unwrap_or_else(|| {
        let root = error.find_root();
        let kind = match root {
            DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
            DataFusionError::IoError(_) | DataFusionError::ParquetError(_) => ErrorKind::Storage,
            _ => ErrorKind::Query,
        };
        with_source(storage, Error::new(kind, storage.redact(&root.strip_backtrace())), error)
    })
}

pub(crate) fn of_log(storage: &Storage, table: &TableId, error: DeltaTableError) -> Error {
    let error = known_cause(storage, &error).unwrap_or_else(|| {
        let message = storage.redact(&error.to_string());
        // delta-rs has no one variant for a protocol or feature that it does not know.
        let kind =
            if message.to_lowercase().contains("unsupported") { ErrorKind::Unsupported } else { ErrorKind::Storage };
        with_source(storage, Error::new(kind, message), error)
    });
    error.context(format_args!("cannot read the log of {table}"))
}
