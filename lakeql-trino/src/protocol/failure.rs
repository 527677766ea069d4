//! The HTTP client's errors as lakeql's, and which of them pass.

use std::iter::successors;

use base64::prelude::{BASE64_STANDARD, Engine};
use lakeql_core::{Error, ErrorKind};
use secrecy::ExposeSecret;
use trino_rust_client::error::Error as ClientError;

use crate::{TrinoAuth, TrinoConfig};

/// Trino may quote a whole statement in a message.
const LONGEST_MESSAGE: usize = 1000;

/// Whether the server or a proxy asks for the request again.
pub(super) fn is_busy(error: &ClientError) -> bool {
    matches!(error, ClientError::HttpNotOk(status, _) if matches!(status.as_u16(), 429 | 502..=504))
}

/// Whether the request never left.
pub(super) fn is_unreachable(error: &ClientError) -> bool {
    matches!(error, ClientError::HttpError(cause) if cause.is_connect())
}

/// Whether the same poll may work next time.
pub(super) fn is_passing(error: &ClientError) -> bool {
    match error {
        ClientError::HttpError(cause) => !cause.is_builder(),
        ClientError::Decode(cause) => cause.contains("EOF while parsing"),
        other => is_busy(other),
    }
}

pub(super) fn of_poll(config: &TrinoConfig, error: ClientError) -> Error {
    match error {
        ClientError::HttpNotOk(status, _) if matches!(status.as_u16(), 404 | 410) => {
            Error::network(format!("{} no longer knows it, as after a restart", config.location()))
        }
        other => of_request(config, other),
    }
}

pub(super) fn of_request(config: &TrinoConfig, error: ClientError) -> Error {
    let (kind, text) = match &error {
        ClientError::HttpNotOk(status, body) => {
            let kind = match status.as_u16() {
                401 | 403 => ErrorKind::Auth,
                408 | 429 | 500.. => ErrorKind::Network,
                _ => ErrorKind::Config,
            };
            (kind, format!("it answered {status}: {}", body.trim()))
        }
        ClientError::HttpError(cause) => {
            let causes = successors(std::error::Error::source(cause), |cause| cause.source());
            let text = causes.last().map_or_else(|| cause.to_string(), ToString::to_string);
            if cause.is_timeout() {
                (ErrorKind::Timeout, "no answer within request_timeout".into())
            } else if text.contains("certificate") {
                (ErrorKind::Config, format!("{text}. For a private certificate authority, set ca_certificate"))
            } else if text.contains("corrupt message") {
                (ErrorKind::Config, "it does not speak TLS. For a plain server, write trino+http://".into())
            } else {
                (if cause.is_builder() { ErrorKind::Config } else { ErrorKind::Network }, text)
            }
        }
        ClientError::Decode(cause) => match cause.split_once("invalid trino type: ") {
            Some((_, rest)) => {
                let name = rest.split(" at line").next().unwrap_or(rest);
                return Error::unsupported(format!("lakeql cannot read the type {name}; CAST the column to varchar"));
            }
            None => (ErrorKind::Network, format!("its answer is not Trino's: {cause}")),
        },
        other => (ErrorKind::Config, other.to_string()),
    };
    let failure =
        Error::new(kind, format!("cannot use {}: {}", config.location(), shorten(&without_secrets(config, text))));
    // The others hold the server's reply, which may echo a secret.
    if let ClientError::HttpError(cause) = error { failure.with_source(cause.without_url()) } else { failure }
}

/// A proxy's error page may repeat the request's headers.
fn without_secrets(config: &TrinoConfig, text: String) -> String {
    let (TrinoAuth::Password(secret) | TrinoAuth::Jwt(secret)) = &config.auth else { return text };
    let secret = secret.expose_secret();
    let basic = BASE64_STANDARD.encode(format!("{}:{secret}", config.user));
    [&basic, secret.trim()].into_iter().filter(|form| !form.is_empty()).fold(text, |text, form| text.replace(form, "…"))
}

pub(super) fn shorten(text: &str) -> String {
    let shown = text.chars().take(LONGEST_MESSAGE).map(|letter| if letter.is_control() { ' ' } else { letter });
    shown.chain(text.chars().nth(LONGEST_MESSAGE).map(|_| '…')).collect()
}
