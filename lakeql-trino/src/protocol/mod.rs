//! Trino's client protocol: submit a statement, follow its pages, retry only what is safe, cancel.

mod failure;
mod query;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use backon::ConstantBuilder;
use lakeql_core::{Condition, Error, Result};
use secrecy::ExposeSecret;
use trino_rust_client::auth::Auth;
use trino_rust_client::ssl::Ssl;
use trino_rust_client::{Client, ClientBuilder};

pub(crate) use self::query::{DEFINITION, Ending, Page, Query, query_id};
pub(crate) use self::verdict::{Refusal, is_interruption, refuses_purge};
use crate::result::Row;
use crate::{TrinoAuth, TrinoConfig};

/// What a statement can change, which decides the outcome of its errors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stakes {
    /// Nothing.
    Read,
    /// Something that Trino undoes if the statement fails.
    Write,
    /// Rows that may stay if the statement fails.
    WriteInPlace,
    /// What a name stands for. Such a statement is never cancelled, as that would hide its end and not stop it.
    Definition,
}

/// A signed-in client. Its statements share session properties and roles.
#[derive(Clone)]
pub(crate) struct Session {
    config: Arc<TrinoConfig>,
    client: Arc<Client>,
}

impl Session {
    /// A session with `defaults` for the properties that the user has not set.
    pub fn open(config: &Arc<TrinoConfig>, defaults: &[(String, &str)]) -> Result<Self> {
        let mut builder = ClientBuilder::new(config.run_as.as_ref().unwrap_or(&config.user), config.host())
            .port(config.port())
            .secure(config.uses_tls())
            .source("lakeql")
            // Compressing a result takes the coordinator twice as long as producing it.
            .compression_disabled(true)
            .auth_http_insecure(config.allow_plain_credentials)
            .client_request_timeout(config.request_timeout);
        if let Some(catalog) = &config.catalog {
            builder = builder.catalog(catalog.to_lowercase().as_str()).schema(config.schema.to_lowercase().as_str());
        }
        for (name, value) in defaults {
            builder = builder.property(name, value);
        }
        for (name, value) in &config.session_properties {
            builder = builder.property(name, value);
        }
        builder = match &config.auth {
            TrinoAuth::None => builder,
            TrinoAuth::Password(password) => {
                builder.auth(Auth::new_basic(&config.user, Some(password.expose_secret())))
            }
            TrinoAuth::Jwt(token) => builder.auth(Auth::new_jwt(token.expose_secret().trim())),
        };
        if let Some(path) = &config.ca_certificate {
            let certificate = Ssl::read_pem(path).map_err(|cause| {
                Error::config(format!("cannot read ca_certificate {}: {cause}", path.display())).with_source(cause)
            })?;
            builder = builder.ssl(Ssl { root_cert: Some(certificate) });
        }
        let client = builder.build().map_err(|cause| failure::of_request(config, cause))?;
        Ok(Self { config: config.clone(), client: Arc::new(client) })
    }

    /// Runs a statement to its end, and returns all its pages as one.
    pub async fn run(&self, sql: &str, stakes: Stakes) -> Result<Page> {
        self.submit(sql, stakes).await?.finish().await
    }

    /// The rows of a small query, each value as text.
    pub async fn texts(&self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        Ok(self.run(sql, Stakes::Read).await?.rows.iter().map(Row::texts).collect())
    }

    /// The rows of a small query of `N` columns, with NULL as empty text.
    pub async fn table<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>> {
        Ok(self.run(sql, Stakes::Read).await?.table())
    }

    /// The first value of a query's result.
    pub async fn value(&self, sql: &str) -> Result<Option<String>> {
        Ok(self.table(sql).await?.into_iter().next().map(|[value]| value))
    }
}

/// Turns the error for a missing table or schema into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.condition() == Some(Condition::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

/// Passes over the error that says a rival has done the same.
pub(crate) fn unless(condition: Condition, result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.condition() == Some(condition) { Ok(()) } else { Err(error) })
}

/// So many tries, with no wait between them.
pub(crate) fn at_once(tries: usize) -> ConstantBuilder {
    ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(tries - 1)
}
