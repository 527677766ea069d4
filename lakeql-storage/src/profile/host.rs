//! What the library of AWS credentials needs of its host: files, HTTP, processes and hashes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use ring::{digest, hmac};
use url::Url;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn context(envs: HashMap<String, String>, home_dir: Option<PathBuf>) -> Context {
    let http = Http { sts: envs.get("AWS_ENDPOINT_URL_STS").cloned() };
    let context = Context::new().with_env(StaticEnv { home_dir, envs }).with_http_send(http);
    context.with_file_read(Host).with_command_execute(Host).with_crypto(Host)
}

#[derive(Debug)]
struct Http {
    /// The library heeds this setting only for web identities.
    sts: Option<String>,
}

impl HttpSend for Http {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let failed = |error: reqwest::Error| Error::unexpected(error.without_url().to_string());
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        let is_for_sts = request.url().host_str().is_some_and(|host| host.starts_with("sts."));
        if let Some(endpoint) = self.sts.as_ref().filter(|_| is_for_sts) {
            let mut url =
                Url::parse(endpoint).map_err(|_| Error::config_invalid("AWS_ENDPOINT_URL_STS is not a URL"))?;
            url.set_query(request.url().query());
            *request.url_mut() = url;
        }
        // A redirect would take the token in the headers to another host.
        let client = reqwest::Client::builder().use_rustls_tls().redirect(reqwest::redirect::Policy::none());
        let reply = client.timeout(REQUEST_TIMEOUT).build().map_err(failed)?.execute(request).await.map_err(failed)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let mut response = http::Response::new(reply.bytes().await.map_err(failed)?);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

#[derive(Debug)]
struct Host;

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl CommandExecute for Host {
    async fn command_execute<'a>(&'a self, program: &'a str, args: &'a [&'a str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        // Standard input may be the rows to load. Standard error is where the program talks to its user.
        let child = command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let output = child.wait_with_output().await?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: Vec::new() })
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}
