//! Signing requests in: a bearer token, OAuth2's client credentials, or AWS's signature.

use std::time::{Duration, Instant};

use lakeql_core::{Error, ErrorKind, Outcome, Result};
use lakeql_storage::Secrets;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::config::{RestAuth, RestConfig, shown};
use super::routes::below;
use super::transport::Transport;

/// How long before its end a credential is renewed, unless that is over half of its life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// When to renew a credential that has so long to live.
pub(super) fn renewal(life: Duration) -> Option<Instant> {
    Instant::now().checked_add(life - RENEWAL_MARGIN.min(life / 2))
}

pub(super) enum Signer {
    None,
    Token(HeaderValue),
    OAuth2(Box<OAuth2>),
    SigV4 { credentials: AwsCredentialProvider, region: String, service: String },
}

impl Signer {
    pub fn new(config: &RestConfig, secrets: &Secrets) -> Result<Self> {
        Ok(match &config.auth {
            RestAuth::None => Self::None,
            RestAuth::Token(token) => Self::Token(bearer(token, secrets)?),
            RestAuth::OAuth2 { client_id, client_secret, scope, .. } => {
                secrets.add(client_secret.expose_secret());
                secrets.add(&String::from_iter(url::form_urlencoded::byte_serialize(
                    client_secret.expose_secret().as_bytes(),
                )));
                Self::OAuth2(Box::new(OAuth2 {
                    url: config.token_url()?.unwrap_or_else(|| below(&config.url, "v1/oauth/tokens")),
                    client_id: client_id.clone(),
                    client_secret: client_secret.clone(),
                    scope: scope.clone().unwrap_or_else(|| "catalog".into()),
                    token: Mutex::default(),
                }))
            }
            RestAuth::SigV4 { region, signing_name } => {
                let found = config.storage.aws_credentials();
                let (credentials, usual) =
                    found.map_err(|error| error.context("cannot sign for the Iceberg catalog"))?;
                let region = region.clone().or_else(|| region_of(&config.url)).or(usual);
                let region = region.ok_or_else(|| Error::config("SigV4 needs the catalog's region; set AWS_REGION"))?;
                if !is_printable(&region) || !is_printable(signing_name) {
                    return Err(Error::config("SigV4's region and signing name are words such as us-east-1 and glue"));
                }
                Self::SigV4 { credentials, region, service: signing_name.clone() }
            }
        })
    }

    /// Its errors are unchanged, as the request has not left.
    pub async fn sign(&self, request: &mut Request, transport: &Transport) -> Result<()> {
        let token = match self {
            Self::None => return Ok(()),
            Self::Token(token) => token.clone(),
            Self::OAuth2(client) => client.token(transport).await?,
            Self::SigV4 { credentials, region, service } => {
                return sign_for_aws(request, credentials, region, service, &transport.secrets).await;
            }
        };
        request.headers_mut().insert(AUTHORIZATION, token);
        Ok(())
    }

    /// Forgets a token that the catalog refused, and tells whether a new one can be had.
    pub async fn forget(&self, refused: Option<&HeaderValue>) -> bool {
        let Self::OAuth2(client) = self else { return false };
        client.token.lock().await.take_if(|token| Some(&token.header) == refused);
        true
    }
}

pub(super) struct OAuth2 {
    url: Url,
    client_id: String,
    client_secret: SecretString,
    scope: String,
    /// Locked while one is fetched, so that requests at one time share it.
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    renew_at: Option<Instant>,
}

impl OAuth2 {
    async fn token(&self, transport: &Transport) -> Result<HeaderValue> {
        let mut held = self.token.lock().await;
        if let Some(token) = held.as_ref().filter(|token| token.renew_at.is_none_or(|time| Instant::now() < time)) {
            return Ok(token.header.clone());
        }
        let token = self.fetch(transport).await.map_err(|error| {
            // OAuth2 refuses a client or a scope with 400.
            let error = if error.kind() == ErrorKind::Query { Error::auth(error.message()) } else { error };
            let error = error.with_outcome(Outcome::Unchanged).with_condition(None);
            error.context(format_args!("cannot get a token from {}", shown(&self.url)))
        })?;
        Ok(held.insert(token).header.clone())
    }

    async fn fetch(&self, transport: &Transport) -> Result<Token> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: SecretString,
            #[serde(default)]
            expires_in: Value,
        }
        let request = transport.http.post(self.url.clone()).form(&[
            ("grant_type", "client_credentials"),
            ("client_id", &self.client_id),
            ("client_secret", self.client_secret.expose_secret()),
            ("scope", &self.scope),
        ]);
        let request = request.build().map_err(|_| Error::config("the OAuth2 settings make no request"))?;
        let reply = transport.exchange(request).await?;
        if !reply.status.is_success() {
            return Err(reply.failure(&transport.secrets));
        }
        let Granted { access_token, expires_in } = reply.json()?;
        // Some servers give the number as text.
        let seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
        let renew_at = seconds.map(Duration::from_secs).and_then(renewal);
        Ok(Token { header: bearer(&access_token, &transport.secrets)?, renew_at })
    }
}

fn bearer(token: &SecretString, secrets: &Secrets) -> Result<HeaderValue> {
    let token = token.expose_secret().trim();
    secrets.add(token);
    let header = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| is_printable(token));
    let mut header = header.ok_or_else(|| {
        Error::auth("the Iceberg catalog's token is empty, or holds a space, a line break or a character outside ASCII")
    })?;
    header.set_sensitive(true);
    Ok(header)
}

async fn sign_for_aws(
    request: &mut Request,
    credentials: &AwsCredentialProvider,
    region: &str,
    service: &str,
    secrets: &Secrets,
) -> Result<()> {
    let credential = credentials.get_credential().await;
    let credential = credential
        .map_err(|cause| Error::auth(format!("cannot get AWS credentials: {}", secrets.blank(&cause.to_string()))))?;
    [&credential.key_id, &credential.secret_key]
        .into_iter()
        .chain(&credential.token)
        .for_each(|part| secrets.add(part));

    let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
    let mut signed = HttpRequest::new(body.to_vec().into());
    *signed.method_mut() = request.method().clone();
    *signed.uri_mut() = request.url().as_str().parse().map_err(|_| Error::config("the URL cannot be signed"))?;
    *signed.headers_mut() = request.headers().clone();
    AwsAuthorizer::new(&credential, service, region).authorize(&mut signed, None);
    *request.headers_mut() = signed.into_parts().0.headers;
    request.headers_mut().values_mut().for_each(|value| value.set_sensitive(true));
    Ok(())
}

/// The region in a host such as `glue.eu-west-1.amazonaws.com`.
fn region_of(url: &Url) -> Option<String> {
    let (before, _) = url.host_str()?.split_once(".amazonaws.com")?;
    before.rsplit('.').next().filter(|label| label.ends_with(|c: char| c.is_ascii_digit())).map(Into::into)
}

/// Whether a header can hold it. The signers panic on anything else.
pub(super) fn is_printable(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aws_host_names_its_region() {
        let region = |url| region_of(&Url::parse(url).unwrap());
        assert_eq!(region("https://glue.eu-west-1.amazonaws.com/iceberg").as_deref(), Some("eu-west-1"));
        assert_eq!(region("https://s3tables.cn-north-1.amazonaws.com.cn").as_deref(), Some("cn-north-1"));
        assert_eq!(region("https://catalog.example.com"), None);
    }
}
