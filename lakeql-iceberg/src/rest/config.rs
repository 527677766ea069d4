//! Where a REST catalog is, and how to sign in to it.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, iter};

use lakeql_core::{Error, Result};
use lakeql_storage::StorageOptions;
use secrecy::SecretString;
use url::Url;

/// How the client proves who it is.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum RestAuth {
    /// The catalog asks for nothing.
    #[default]
    None,
    /// A bearer token, which is never renewed.
    Token(SecretString),
    /// OAuth2's client credentials, traded for a token that is renewed as needed.
    OAuth2 {
        /// The client's id.
        client_id: String,
        /// The client's secret.
        client_secret: SecretString,
        /// What to ask for. The default is `catalog`.
        scope: Option<String>,
        /// Where to ask. The default is the catalog's `v1/oauth/tokens`.
        token_url: Option<String>,
    },
    /// AWS's signature, made with the credentials of [`RestConfig::storage`].
    SigV4 {
        /// The catalog's region. The default is the one in an AWS host's name, or else the storage's.
        region: Option<String>,
        /// The service: `glue`, `s3tables`, or `execute-api` behind an API gateway.
        signing_name: String,
    },
}

/// The settings of one catalog. Start from [`RestConfig::from_url`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RestConfig {
    /// Which of the server's warehouses to use, if it has several.
    pub warehouse: Option<String>,
    /// The credentials. The default is none.
    pub auth: RestAuth,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca_certificate: Option<PathBuf>,
    /// Whether credentials may be sent or asked for without TLS. The default is no.
    pub allow_plain_credentials: bool,
    /// How long one HTTP request may take, and the most to wait for its retries. The default is a minute.
    pub request_timeout: Duration,
    /// Whether to use the catalog's credentials for a table's storage, if it gives any. The default is yes.
    pub vended_credentials: bool,
    /// How to reach storage for which the catalog gives no credentials. The default is the environment's settings.
    pub storage: StorageOptions,
    pub(super) url: Url,
}

impl RestConfig {
    /// Reads `https://host[:port][/path]` or `http://…`: the part before the protocol's `/v1`.
    /// Errors do not repeat the URL, in case it holds a secret.
    pub fn from_url(url: &str) -> Result<Self> {
        let url = http_url("the Iceberg catalog's URL", url)?;
        if url.query().is_some() {
            return Err(Error::config("the Iceberg catalog's URL has options, which belong in the source's settings"));
        }
        Ok(Self {
            warehouse: None,
            auth: RestAuth::None,
            ca_certificate: None,
            allow_plain_credentials: false,
            request_timeout: Duration::from_secs(60),
            vended_credentials: true,
            storage: StorageOptions::from_env(),
            url,
        })
    }

    /// The catalog's URL and the token's, if it has one of its own.
    pub(super) fn servers(&self) -> Result<Vec<Url>> {
        Ok(iter::once(self.url.clone()).chain(self.token_url()?).collect())
    }

    pub(super) fn token_url(&self) -> Result<Option<Url>> {
        match &self.auth {
            RestAuth::OAuth2 { token_url: Some(url), .. } => http_url("the OAuth2 token URL", url).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn may_carry_secrets(&self, url: &Url) -> bool {
        url.scheme() == "https" || self.allow_plain_credentials
    }

    pub(super) fn check(&self) -> Result<()> {
        let exposed = self.servers()?.into_iter().find(|url| !self.may_carry_secrets(url));
        if let Some(url) = exposed.filter(|_| !matches!(self.auth, RestAuth::None)) {
            return Err(Error::config(format!(
                "{} has no TLS, so the credentials could be read on the way; use https:// or set allow_plain_credentials",
                shown(&url)
            )));
        }
        if self.request_timeout.is_zero() {
            return Err(Error::config("request_timeout must be longer than zero"));
        }
        Ok(())
    }
}

fn http_url(what: &str, text: &str) -> Result<Url> {
    let bad = |why: &str| Error::config(format!("{what} {why}; write it as https://host[:port][/path]"));
    let url = Url::parse(text).map_err(|cause| bad(&format!("is malformed ({cause})")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(bad("has another scheme"));
    }
    // A password with a slash in it leaves its `@` in the path.
    if !url.username().is_empty() || url.password().is_some() || url.path().contains('@') || url.fragment().is_some() {
        return Err(bad("holds a user, a password or a fragment, and credentials belong in the source's settings"));
    }
    Ok(url)
}

/// A URL for messages, without its query.
pub(super) fn shown(url: &Url) -> &str {
    url[..url::Position::AfterPath].trim_end_matches('/')
}

// The token URL is left out, as it has not been checked for a password yet.
impl fmt::Debug for RestAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Token(_) => f.write_str("Token(..)"),
            Self::OAuth2 { scope, .. } => f.debug_struct("OAuth2").field("scope", scope).finish_non_exhaustive(),
            Self::SigV4 { region, signing_name } => {
                f.debug_struct("SigV4").field("region", region).field("signing_name", signing_name).finish()
            }
        }
    }
}
