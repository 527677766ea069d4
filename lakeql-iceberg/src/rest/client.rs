//! Calls to the catalog: signed, and sent again only when that is safe.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use lakeql_core::{Error, ErrorKind, Outcome, Result};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request};
use serde::Serialize;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use super::auth::Signer;
use super::config::RestConfig;
use super::reply::CHECK_ADDRESS;
use super::routes::{Routes, below, with_query};
use super::transport::{Reply, Transport};

const RETRIES: usize = 5;
const FIRST_WAIT: Duration = Duration::from_millis(50);

pub(super) struct Call {
    method: Method,
    url: Url,
    body: Option<Bytes>,
    /// Whether it leaves the catalog as it is.
    pub is_harmless: bool,
    /// Whether its reply may hold credentials for storage.
    pub wants_access: bool,
}

impl Call {
    pub fn new(method: Method, url: Url) -> Self {
        Self { is_harmless: method == Method::GET, method, url, body: None, wants_access: false }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn post(url: Url, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body)
            .map_err(|cause| Error::unsupported(format!("cannot write the request: {cause}")).with_source(cause))?;
        Ok(Self { body: Some(body.into()), ..Self::new(Method::POST, url) })
    }

    pub fn with_access(self) -> Self {
        Self { wants_access: true, ..self }
    }
}

pub(super) struct Client {
    pub config: RestConfig,
    pub transport: Transport,
    signer: Signer,
    routes: OnceCell<Routes>,
}

impl Client {
    pub fn new(config: RestConfig) -> Result<Self> {
        config.check()?;
        let transport = Transport::new(&config)?;
        let signer = Signer::new(&config, &transport.secrets)?;
        Ok(Self { config, transport, signer, routes: OnceCell::new() })
    }

    /// Asks for the catalog's configuration, once.
    pub async fn routes(&self) -> Result<&Routes> {
        let ask = async || {
            let url = with_query(&below(&self.config.url, "v1/config"), "warehouse", self.config.warehouse.as_deref());
            let reply = self.send(Call::get(url)).await.map_err(|error| match error.kind() {
                ErrorKind::Schema | ErrorKind::Query => Error::config(error.message()).advise(CHECK_ADDRESS),
                _ => error,
            })?;
            Ok(Routes::new(&self.config.url, reply.json()?))
        };
        self.routes.get_or_try_init(ask).await
    }

    /// Gives a success, or an error whose outcome says whether the call may have had an effect.
    pub async fn send(&self, call: Call) -> Result<Reply> {
        let started = Instant::now();
        let mut waits =
            ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_times(RETRIES).with_jitter().build();
        loop {
            let (error, asked) = match self.signed_in(&call).await {
                Ok(reply) if reply.status.is_success() => return Ok(reply),
                Ok(reply) => (reply.failure(&self.transport.secrets), reply.retry_after),
                Err(error) => (error, None),
            };
            let error = if call.is_harmless { error.with_outcome(Outcome::Unchanged) } else { error };
            let may_pass = matches!(error.kind(), ErrorKind::Network | ErrorKind::Timeout);
            let left = self.config.request_timeout.saturating_sub(started.elapsed());
            match waits.next().map(|wait| wait.max(asked.unwrap_or_default())) {
                Some(wait) if may_pass && error.outcome() == Outcome::Unchanged && wait < left => {
                    tracing::debug!(%error, ?wait, "trying the Iceberg catalog again");
                    tokio::time::sleep(wait).await;
                }
                _ => return Err(error),
            }
        }
    }

    /// Sends the call, and once more with a new token if its own is refused.
    async fn signed_in(&self, call: &Call) -> Result<Reply> {
        let request = self.request(call).await?;
        let token = request.headers().get(AUTHORIZATION).cloned();
        let reply = self.transport.exchange(request).await?;
        if reply.refuses_token() && self.signer.forget(token.as_ref()).await {
            return self.transport.exchange(self.request(call).await?).await;
        }
        Ok(reply)
    }

    async fn request(&self, call: &Call) -> Result<Request> {
        let mut request = Request::new(call.method.clone(), call.url.clone());
        *request.body_mut() = call.body.clone().map(Into::into);
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        if call.body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if call.wants_access && self.config.vended_credentials && self.config.may_carry_secrets(&call.url) {
            headers.insert("x-iceberg-access-delegation", HeaderValue::from_static("vended-credentials"));
        }
        self.signer.sign(&mut request, &self.transport).await?;
        Ok(request)
    }
}
