//! What a catalog's properties say of one URL's storage.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lakeql_core::{Error, Result};
use lakeql_storage::Secrets;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;

use super::auth::is_printable;
use crate::StorageAccess;

/// The properties that hold for one URL, from strongest to weakest.
pub(super) struct Grant<'a> {
    layers: Vec<&'a StorageAccess>,
    /// Of Azure's `container@account.dfs.core.windows.net`, the part after the `@`.
    host: &'a str,
}

/// A credential of one cloud, as Iceberg's properties spell it.
pub(super) trait Vended: Sized + Send + Sync + 'static {
    /// The one among a layer's properties, and the property that tells its end. Layers never mix.
    fn read<'a>(get: &dyn Fn(&str) -> Option<&'a str>, host: &str) -> Option<(Self, String)>;

    /// The texts that it sends or signs with.
    fn parts(&self) -> Vec<&str>;
}

impl<'a> Grant<'a> {
    pub fn new(access: &'a [StorageAccess], url: &'a str) -> Self {
        let plain = |url: &str| url.strip_prefix("s3a:").map_or_else(|| url.into(), |rest| format!("s3:{rest}"));
        // A prefix for a folder holds for the folder's own URL too.
        let folder = plain(url) + "/";
        let mut layers: Vec<_> = access.iter().filter(|layer| folder.starts_with(&plain(&layer.prefix))).collect();
        layers.sort_by_key(|layer| plain(&layer.prefix).len());
        layers.reverse();
        let authority = url.split('/').nth(2).unwrap_or_default();
        Self { layers, host: authority.rsplit('@').next().unwrap_or_default() }
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.layers.iter().find_map(|layer| property(layer, name))
    }

    /// The strongest credential and its end, if that is told. Its parts are added to `secrets`.
    pub fn credential<C: Vended>(&self, secrets: &Secrets) -> Result<Option<(C, Option<SystemTime>)>> {
        let found = self.layers.iter().find_map(|layer| {
            let (credential, end) = C::read(&|name| property(layer, name), self.host)?;
            let end = property(layer, &end).or_else(|| property(layer, "expiration-time"));
            Some((credential, end.and_then(|end| UNIX_EPOCH.checked_add(Duration::from_millis(end.parse().ok()?)))))
        });
        for part in found.iter().flat_map(|(credential, _)| credential.parts()) {
            if !is_printable(part) {
                return Err(Error::auth(
                    "the catalog's credentials hold a space, a line break or a character outside ASCII",
                ));
            }
            secrets.add(part);
            secrets.add(&String::from_iter(url::form_urlencoded::byte_serialize(part.as_bytes())));
        }
        Ok(found)
    }

    /// The store's options for where S3 is.
    pub fn s3_address(&self) -> Vec<(&'static str, &'a str)> {
        let region = self.get("s3.region").or_else(|| self.get("client.region")).map(|region| ("aws_region", region));
        let endpoint =
            self.get("s3.endpoint").map(|url| [("aws_endpoint", url), ("aws_virtual_hosted_style_request", "false")]);
        region.into_iter().chain(endpoint.into_iter().flatten()).collect()
    }

    /// The store's options for how S3 encrypts.
    pub fn s3_encryption(&self) -> Result<Vec<(&'static str, &'a str)>> {
        let (kind, key) = match self.get("s3.sse.type").map(str::to_ascii_lowercase).as_deref() {
            None | Some("none") => return Ok(Vec::new()),
            Some("s3") => return Ok(vec![("aws_server_side_encryption", "AES256")]),
            Some("kms") => ("aws:kms", "aws_sse_kms_key_id"),
            Some("dsse-kms") => ("aws:kms:dsse", "aws_sse_kms_key_id"),
            Some("custom") => ("sse-c", "aws_sse_customer_key_base64"),
            Some(other) => return Err(Error::unsupported(format!("the catalog's s3.sse.type {other:?} is not known"))),
        };
        let key = self.get("s3.sse.key").map(|value| (key, value));
        Ok([("aws_server_side_encryption", kind)].into_iter().chain(key).collect())
    }
}

fn property<'a>(layer: &'a StorageAccess, name: &str) -> Option<&'a str> {
    layer.config.get(name).map(ExposeSecret::expose_secret).filter(|value| !value.is_empty())
}

impl Vended for AwsCredential {
    fn read<'a>(get: &dyn Fn(&str) -> Option<&'a str>, _: &str) -> Option<(Self, String)> {
        let (key_id, secret_key) = (get("s3.access-key-id")?.into(), get("s3.secret-access-key")?.into());
        let token = get("s3.session-token").map(Into::into);
        Some((Self { key_id, secret_key, token }, "s3.session-token-expires-at-ms".into()))
    }

    fn parts(&self) -> Vec<&str> {
        [&self.key_id, &self.secret_key].into_iter().chain(&self.token).map(String::as_str).collect()
    }
}

impl Vended for AzureCredential {
    fn read<'a>(get: &dyn Fn(&str) -> Option<&'a str>, host: &str) -> Option<(Self, String)> {
        let account = host.split('.').next().unwrap_or_default();
        let signature = [format!(".{host}"), format!(".{account}"), String::new()].into_iter().find_map(|suffix| {
            let pairs = get(&format!("adls.sas-token{suffix}"))?.trim_start_matches('?').split('&');
            // Not as a form is read: a `+` in a signature is itself.
            let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let pairs =
                pairs.filter_map(|pair| pair.split_once('=')).map(|(name, value)| (decode(name), decode(value)));
            Some((Self::SASToken(pairs.collect()), format!("adls.sas-token-expires-at-ms{suffix}")))
        });
        signature.or_else(|| Some((Self::BearerToken(get("adls.token")?.into()), String::new())))
    }

    fn parts(&self) -> Vec<&str> {
        match self {
            Self::SASToken(pairs) => {
                pairs.iter().filter(|(name, _)| name == "sig").map(|(_, sig)| sig.as_str()).collect()
            }
            Self::BearerToken(token) => vec![token],
            Self::AccessKey(_) => Vec::new(),
        }
    }
}

impl Vended for GcpCredential {
    fn read<'a>(get: &dyn Fn(&str) -> Option<&'a str>, _: &str) -> Option<(Self, String)> {
        Some((Self { bearer: get("gcs.oauth2.token")?.into() }, "gcs.oauth2.token-expires-at".into()))
    }

    fn parts(&self) -> Vec<&str> {
        vec![&self.bearer]
    }
}
