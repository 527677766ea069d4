//! The TDS client's errors as lakeql's.

use lakeql_core::{Condition, Error};
use mssql_tds::error::{Error as Tds, SqlErrorInfo};

/// Server errors that pass by themselves: Fabric's shutdown and system update, a deadlock, a
/// definition that changed under the query, and Azure SQL's busy and failing-over states.
const TRANSIENT: &[u32] =
    &[6005, 24804, 1205, 3961, 233, 10928, 10929, 40143, 40197, 40501, 40540, 40613, 49918, 49919, 49920];
const LOGIN_FAILED: u32 = 18456;
const DENIED: &[u32] = &[229, 230, 262, 297, 300, 916];
const CANNOT_OPEN_DATABASE: u32 = 4060;
const NO_SUCH_OBJECT: &[u32] = &[208, 911];

pub(crate) fn from_tds(error: Tds) -> Error {
    let message = printable(&error.to_string());
    match error {
        Tds::SqlServerError { diagnostics } => from_server(&diagnostics.errors),
        Tds::Io(cause) => Error::network(message).with_source(cause),
        Tds::ConnectionError(_) | Tds::ConnectionClosed(_) => Error::network(message),
        Tds::TimeoutError(_) => Error::timeout(message),
        Tds::OperationCancelledError(_) => Error::cancelled(message),
        Tds::CertificateNotFound { .. } | Tds::InvalidCertificateFormat { .. } | Tds::CertificateFileIoError { .. } => {
            Error::config(message)
        }
        Tds::UnimplementedFeature { .. } | Tds::UnsupportedEncoding { .. } => Error::unsupported(message),
        // A certificate that fails verification, or a reply that makes no sense, will do so again.
        _ => Error::network(message).with_retryable(false),
    }
}

fn from_server(errors: &[SqlErrorInfo]) -> Error {
    let lines: Vec<_> = errors.iter().map(|error| format!("{} (error {})", error.message, error.number)).collect();
    let message = printable(&lines.join("; "));
    let any = |numbers: &[u32]| errors.iter().any(|error| numbers.contains(&error.number));
    // The gateway also reports a system update as a failed login.
    if any(TRANSIENT) || any(&[LOGIN_FAILED]) && message.contains("system update") {
        Error::query(message).with_retryable(true)
    } else if any(&[CANNOT_OPEN_DATABASE]) {
        Error::config(message).advise("Check the warehouse's name, and that this identity may read it")
    } else if any(&[LOGIN_FAILED]) {
        Error::auth(message).advise(
            "Check the warehouse's name, that this identity may read it, and that a token you gave is for \
             https://database.windows.net and has not expired",
        )
    } else if any(DENIED) {
        Error::auth(message)
    } else if any(NO_SUCH_OBJECT) {
        Error::query(message).with_condition(Condition::NotFound)
    } else {
        Error::query(message)
    }
}

/// Text from elsewhere on one line, without the control characters that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
