//! One HTTP exchange, and whether a request that got no reply may have arrived.

use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use lakeql_core::{Error, ErrorKind, Outcome, Result};
use lakeql_storage::Secrets;
use reqwest::header::RETRY_AFTER;
use reqwest::{Certificate, Request, StatusCode};

use super::config::{RestConfig, shown};

/// A commit that is sent as the server closes an idle connection is in doubt. Few servers close one this soon.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// Bounds the memory that a wrong URL can take. A table's metadata is far smaller.
const LARGEST_REPLY: usize = 512 << 20;

pub(super) struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: Bytes,
}

pub(super) struct Transport {
    pub http: reqwest::Client,
    /// Every credential that a server has seen or given, and so could echo.
    pub secrets: Secrets,
}

impl Transport {
    pub fn new(config: &RestConfig) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .use_rustls_tls()
            // Reading the system's certificates takes longer than a small write.
            .tls_built_in_root_certs(config.servers()?.iter().any(|url| url.scheme() == "https"))
            .user_agent(concat!("lakeql/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(IDLE_CONNECTION)
            // Shorter than the whole, as only this timeout proves that nothing was sent.
            .connect_timeout(LONGEST_CONNECT.min(config.request_timeout / 2))
            .timeout(config.request_timeout);
        if let Some(path) = &config.ca_certificate {
            let bad = |why: String| Error::config(format!("cannot read ca_certificate {}: {why}", path.display()));
            let pem = std::fs::read(path).map_err(|cause| bad(cause.to_string()))?;
            let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
            if certificates.is_empty() {
                return Err(bad("it holds no PEM certificate".into()));
            }
            builder = certificates.into_iter().fold(builder, reqwest::ClientBuilder::add_root_certificate);
        }
        let http = builder.build().map_err(|cause| {
            Error::config(format!("cannot set up the Iceberg catalog's client: {}", root(&cause))).with_source(cause)
        })?;
        Ok(Self { http, secrets: Secrets::default() })
    }

    /// An error's outcome is unknown unless the request provably did not leave.
    pub async fn exchange(&self, request: Request) -> Result<Reply> {
        let (method, url) = (request.method().clone(), shown(request.url()).to_owned());
        let lost = |cause| self.lost(&url, cause);
        let mut response = self.http.execute(request).await.map_err(lost)?;
        let status = response.status();
        tracing::debug!(%method, url, status = status.as_u16(), "the Iceberg catalog replied");
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| wait(value.to_str().ok()?));
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(lost)? {
            if body.len() + piece.len() > LARGEST_REPLY {
                let message = format!("the reply of {url} is over the limit of {} MiB", LARGEST_REPLY >> 20);
                return Err(Error::unsupported(message).with_outcome(Outcome::Unknown));
            }
            body.extend_from_slice(&piece);
        }
        Ok(Reply { status, retry_after, body: body.into() })
    }

    fn lost(&self, url: &str, cause: reqwest::Error) -> Error {
        let cause = cause.without_url();
        let why = self.secrets.blank(&root(&cause));
        let error = if cause.is_connect() && why.contains("certificate") {
            Error::config(format!("cannot trust {url}: {why}. If its authority is private, set ca_certificate"))
        } else if cause.is_connect() || cause.is_builder() {
            Error::network(format!("cannot reach {url}: {why}"))
        } else {
            let kind = if cause.is_timeout() { ErrorKind::Timeout } else { ErrorKind::Network };
            Error::new(kind, format!("no whole reply came from {url}: {why}")).with_outcome(Outcome::Unknown)
        };
        error.with_source(cause)
    }
}

fn root(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}

/// `Retry-After` is a number of seconds or a date.
fn wait(retry_after: &str) -> Option<Duration> {
    retry_after.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let until = DateTime::parse_from_rfc2822(retry_after).ok()?;
        (until.to_utc() - Utc::now()).to_std().ok()
    })
}
