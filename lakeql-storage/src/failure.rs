//! The store's errors as lakeql's, without secrets.

use std::error::Error as _;
use std::fmt::Display;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use lakeql_core::{Error, ErrorKind};
use object_store::client::{HttpError, HttpErrorKind};
use secrecy::{ExposeSecret, SecretString};

use crate::StorageOptions;
use crate::options::Setting;

/// Blanking a shorter value would garble the message, and give the value away by doing so.
const SHORTEST_SECRET: usize = 6;

/// The credentials to blank in messages, in case a server or a parser echoes one. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Arc<Mutex<Vec<SecretString>>>);

impl Secrets {
    /// Blanks this too, from now on.
    pub fn add(&self, secret: &str) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= SHORTEST_SECRET && !all.iter().any(|known| known.expose_secret() == secret) {
            all.push(secret.into());
            // One may hold another.
            all.sort_by_key(|known| std::cmp::Reverse(known.expose_secret().len()));
        }
    }

    /// A message without these secrets or control characters.
    pub fn blank(&self, message: &str) -> String {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let blanked = all.iter().fold(message.to_owned(), |text, secret| text.replace(secret.expose_secret(), "***"));
        blanked.replace(char::is_control, " ")
    }
}

/// Words errors, without secrets.
#[derive(Clone)]
pub(crate) struct Failures {
    secrets: Secrets,
}

impl Failures {
    pub fn new(options: &StorageOptions) -> Self {
        let secrets = options.provider.as_ref().map(|(_, secrets)| secrets.clone()).unwrap_or_default();
        options.settings().iter().flat_map(Setting::secrets).for_each(|secret| secrets.add(secret));
        Self { secrets }
    }

    /// `action` completes "cannot …".
    pub fn cannot(&self, action: impl Display, error: &object_store::Error) -> Error {
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        if let Some(own) = causes().find_map(|cause| cause.downcast_ref::<Error>()) {
            return own.clone().context(format_args!("cannot {action}"));
        }
        let mut message = format!("cannot {action}: {error}");
        if let Some(root) = causes().last().map(ToString::to_string).filter(|root| !message.contains(root)) {
            message = format!("{message}: {root}");
        }
        // Listings and bulk deletes report the status only as text.
        let status = |start: &str| message.contains(&format!("status code: {start}"));
        let transport = causes().find_map(|cause| cause.downcast_ref::<HttpError>()).map(HttpError::kind);
        let (kind, retryable) = match transport {
            _ if status("401") || status("403") => (ErrorKind::Auth, false),
            Some(HttpErrorKind::Unknown | HttpErrorKind::Decode) => (ErrorKind::Storage, false),
            Some(_) => (ErrorKind::Storage, true),
            None => (ErrorKind::Storage, status("5") || status("429")),
        };
        let failure = Error::new(kind, self.blank(&message)).with_retryable(retryable);
        // Only the system's error is kept: the others may hold a signed URL, or a reply that echoes a key.
        match causes().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error()) {
            Some(code) => failure.with_source(io::Error::from_raw_os_error(code)),
            None => failure,
        }
    }

    pub fn blank(&self, message: &str) -> String {
        self.secrets.blank(message)
    }
}
