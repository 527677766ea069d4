//! What a catalog's reply means.

use lakeql_core::{Condition, Error, ErrorKind, Outcome, Result};
use lakeql_storage::Secrets;
use serde::Deserialize;
use serde_json::Value;

use super::transport::Reply;

const LONGEST_MESSAGE: usize = 600;
pub(super) const CHECK_ADDRESS: &str = "Check the warehouse, and that the URL ends before /v1";

impl Reply {
    /// The body of a success. The parser's own words are left out, as they quote values, which may be credentials.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|cause| {
            let (line, column) = (cause.line(), cause.column());
            Error::config(format!(
                "the reply is not what Iceberg's REST protocol gives (at line {line}, column {column}); check the URL"
            ))
        })
    }

    /// 419 is Iceberg's status for a token that has expired.
    pub fn refuses_token(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419)
    }

    /// The error of a reply that is no success. Its outcome is unknown unless the reply proves a refusal.
    pub fn failure(&self, secrets: &Secrets) -> Error {
        let status = self.status.as_u16();
        let Complaint { name, message } = Complaint::read(&self.body);
        let is_missing = status == 404 && !message.is_empty() && !name.contains("Warehouse");
        let exists = status == 409 && name.contains("AlreadyExists");
        let kind = match status {
            401 | 403 | 407 | 419 => ErrorKind::Auth,
            404 if is_missing => ErrorKind::Schema,
            300..=399 | 404 => ErrorKind::Config,
            405 | 406 | 501 => ErrorKind::Unsupported,
            409 => ErrorKind::Conflict,
            408 | 504 => ErrorKind::Timeout,
            429 | 500.. => ErrorKind::Network,
            _ => ErrorKind::Query,
        };
        let is_refusal = matches!(status, 307 | 308 | 400..=407 | 409..=498) && !name.contains("CommitStateUnknown");

        let parts = [format!("the server answered {status}"), name, message];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        // Cut after blanking, or half a secret would be left.
        let words: String = secrets.blank(&parts.join(": ")).chars().take(LONGEST_MESSAGE).collect();
        let error = Error::new(kind, words)
            .with_outcome(if is_refusal { Outcome::Unchanged } else { Outcome::Unknown })
            .with_condition(is_missing.then_some(Condition::NotFound).or(exists.then_some(Condition::AlreadyExists)));
        match status {
            300..=399 => error.advise("Redirects are not followed; give the URL that it leads to"),
            404 if !is_missing => error.advise(CHECK_ADDRESS),
            401 | 419 => error.advise("Check the catalog's credentials"),
            _ => error,
        }
    }
}

/// What a JSON error says. Other bodies are not repeated: they may hold a secret in any encoding.
struct Complaint {
    name: String,
    message: String,
}

impl Complaint {
    /// Reads Iceberg's form, OAuth2's and AWS's.
    fn read(body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let first = |paths: &[&str]| paths.iter().find_map(|path| json.pointer(path)?.as_str()).unwrap_or_default();
        Self {
            name: first(&["/error/type", "/error", "/__type"]).into(),
            message: first(&["/error/message", "/error_description", "/message", "/Message"]).into(),
        }
    }
}
