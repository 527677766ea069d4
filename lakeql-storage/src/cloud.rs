//! Clients for S3, Azure and GCS, built only once it is known where their credentials come from.

use std::collections::HashMap;
use std::hash::Hash;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use lakeql_core::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredentialProvider};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ClientOptions, ObjectStore};

use crate::failure::Failures;
use crate::location::Cloud;
use crate::options::{INSTANCE_CREDENTIALS_VARIABLE, is_true};
use crate::{Credentials, StorageOptions};

/// The client's own 30 seconds are too few for several parts on a slow line, or a large copy.
const REQUEST_TIMEOUT: (&str, Duration) = ("5m", Duration::from_secs(300));

pub(crate) fn connect(cloud: Cloud, bucket_url: &str, options: &StorageOptions) -> Result<Arc<dyn ObjectStore>> {
    if let Some((provider, _)) = &options.provider
        && !matches!(
            (provider, cloud),
            (Credentials::S3(_), Cloud::S3) | (Credentials::Azure(_), Cloud::Azure) | (Credentials::Gcs(_), Cloud::Gcs)
        )
    {
        return Err(Error::config("the provider of credentials is for another cloud"));
    }
    let built = match cloud {
        Cloud::S3 => s3(options)?.with_url(bucket_url).build().map(shared),
        Cloud::Azure => azure(options)?.with_url(bucket_url).build().map(shared),
        Cloud::Gcs => gcs(options)?.with_url(bucket_url).build().map(shared),
    };
    built.map_err(|error| unusable(options, &error))
}

pub(crate) fn aws_credentials(options: &StorageOptions) -> Result<(AwsCredentialProvider, Option<String>)> {
    let builder = s3(&StorageOptions { provider: None, ..options.clone() })?.with_bucket_name("unused");
    let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
    Ok((builder.build().map_err(|error| unusable(options, &error))?.credentials().clone(), region))
}

fn unusable(options: &StorageOptions, error: &object_store::Error) -> Error {
    Error::config(Failures::new(options).blank(&error.to_string()))
}

/// The client's default settings, less the system's certificates, which take longer to read than a small write.
#[derive(Debug)]
struct WithoutTls;

impl HttpConnector for WithoutTls {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let builder = reqwest::Client::builder().use_rustls_tls().tls_built_in_root_certs(false);
        let builder = builder.connect_timeout(Duration::from_secs(5)).timeout(REQUEST_TIMEOUT.1);
        let client = builder.no_gzip().no_brotli().no_zstd().no_deflate().build();
        client.map(HttpClient::new).map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })
    }
}

fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(store)
}

fn s3(options: &StorageOptions) -> Result<AmazonS3Builder> {
    use AmazonS3ConfigKey as Key;
    let mut settings = Settings::read(options, "aws_", Key::Client)?;
    if settings.is_explicit(&Key::Endpoint) && !settings.is_explicit(&Key::S3Endpoint) {
        settings.values.remove(&Key::S3Endpoint);
    }
    if settings.is_explicit(&Key::AccessKeyId) && !settings.is_explicit(&Key::Token) {
        // The environment's session token belongs to the environment's key.
        settings.values.remove(&Key::Token);
    }
    let mut builder = AmazonS3Builder::new();
    if let Some((Credentials::S3(provider), _)) = &options.provider {
        builder = builder.with_credentials(provider.clone());
        settings.values.retain(|key, _| !matches!(key, Key::AccessKeyId | Key::SecretAccessKey | Key::SkipSignature));
    }
    match (settings.get(&Key::AccessKeyId), settings.get(&Key::SecretAccessKey)) {
        (Some(_), Some(_)) => {}
        (Some(_), None) => return Err(Error::auth("an S3 access key has no secret; set AWS_SECRET_ACCESS_KEY")),
        (None, Some(_)) => return Err(Error::auth("an S3 secret has no access key; set AWS_ACCESS_KEY_ID")),
        (None, None) => require_credentials(
            settings.has_all(&[Key::WebIdentityTokenFile, Key::RoleArn]) || settings.is_on(&Key::SkipSignature),
            options,
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        )?,
    }
    settings.check_header_values(&[Key::AccessKeyId, Key::Token, Key::Region, Key::DefaultRegion])?;
    let endpoint = if settings.get(&Key::S3Endpoint).is_some() { Key::S3Endpoint } else { Key::Endpoint };
    if settings.uses_tls(&endpoint, "AWS")? {
        // TLS guards the body already; hashing it for the signature would cost a second pass.
        settings.values.entry(Key::UnsignedPayload).or_insert(Value::built_in("true"));
    } else if !settings.values.iter().any(|(key, value)| {
        // A role is assumed over TLS.
        matches!(key, Key::Client(_) | Key::RoleArn) && *key != settings.allow_http && !value.name.is_empty()
    }) {
        builder = builder.with_http_connector(WithoutTls);
    }
    if let Some(region) = settings.values.remove(&Key::DefaultRegion) {
        settings.values.entry(Key::Region).or_insert(region);
    }
    Ok(settings.apply(builder, |builder, key, value| builder.with_config(key, value)))
}

fn azure(options: &StorageOptions) -> Result<MicrosoftAzureBuilder> {
    use AzureConfigKey as Key;
    let mut settings = Settings::read(options, "azure_", Key::Client)?;
    if settings.get(&Key::SasKey).is_some() || settings.is_on(&Key::UseAzureCli) {
        // The client prefers a service principal, and the environment's may be meant for another service.
        let is_principal = |key: &Key| matches!(key, Key::ClientSecret | Key::FederatedTokenFile);
        settings.values.retain(|key, value| value.explicit || !is_principal(key));
    }
    let ways: [&[Key]; 6] = [
        &[Key::AccessKey],
        &[Key::SasKey],
        &[Key::Token],
        &[Key::ClientId, Key::AuthorityId, Key::ClientSecret],
        &[Key::ClientId, Key::AuthorityId, Key::FederatedTokenFile],
        &[Key::FabricTokenServiceUrl, Key::FabricWorkloadHost, Key::FabricSessionToken, Key::FabricClusterIdentifier],
    ];
    require_credentials(
        ways.iter().any(|keys| settings.has_all(keys))
            || [Key::UseAzureCli, Key::UseEmulator, Key::SkipSignature].iter().any(|key| settings.is_on(key)),
        options,
        "AZURE_STORAGE_ACCOUNT_KEY, or AZURE_STORAGE_SAS_TOKEN, or AZURE_CLIENT_ID, AZURE_CLIENT_SECRET and AZURE_TENANT_ID",
    )?;
    settings.check_header_values(&[Key::Token, Key::AccountName])?;
    settings.uses_tls(&Key::Endpoint, "AZURE")?;
    let builder = match &options.provider {
        Some((Credentials::Azure(provider), _)) => MicrosoftAzureBuilder::new().with_credentials(provider.clone()),
        _ => MicrosoftAzureBuilder::new(),
    };
    Ok(settings.apply(builder, |builder, key, value| builder.with_config(key, value)))
}

fn gcs(options: &StorageOptions) -> Result<GoogleCloudStorageBuilder> {
    use GoogleConfigKey as Key;
    let settings = Settings::read(options, "google_", Key::Client)?;
    let ways = [Key::ServiceAccount, Key::ServiceAccountKey, Key::ApplicationCredentials];
    let gcloud_login = || {
        let file = ".config/gcloud/application_default_credentials.json";
        std::env::var_os("HOME").is_some_and(|home| std::path::Path::new(&home).join(file).is_file())
    };
    require_credentials(
        ways.iter().any(|key| settings.get(key).is_some())
            || settings.is_on(&Key::SkipSignature)
            || (options.reads_environment && cfg!(unix) && gcloud_login()),
        options,
        "GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_SERVICE_ACCOUNT_KEY",
    )?;
    settings.uses_tls(&Key::BaseUrl, "GOOGLE")?;
    let builder = match &options.provider {
        Some((Credentials::Gcs(provider), _)) => GoogleCloudStorageBuilder::new().with_credentials(provider.clone()),
        _ => GoogleCloudStorageBuilder::new(),
    };
    Ok(settings.apply(builder, |builder, key, value| builder.with_config(key, value)))
}

/// Without credentials, every client would turn to the cloud's metadata address.
fn require_credentials(found: bool, options: &StorageOptions, variables: &str) -> Result<()> {
    if found || options.instance_credentials || options.provider.is_some() {
        return Ok(());
    }
    Err(Error::auth(format!(
        "there are no credentials; set {variables}, or {INSTANCE_CREDENTIALS_VARIABLE}=true to use this machine's role"
    )))
}

struct Value<'a> {
    name: &'a str,
    text: &'a str,
    explicit: bool,
}

impl Value<'_> {
    fn built_in(text: &'static str) -> Self {
        Self { name: "", text, explicit: false }
    }
}

/// The options that one cloud's client knows, each with its strongest value.
struct Settings<'a, Key> {
    values: HashMap<Key, Value<'a>>,
    allow_http: Key,
}

impl<'a, Key: FromStr + Eq + Hash> Settings<'a, Key> {
    fn read(options: &'a StorageOptions, prefix: &str, client: fn(ClientConfigKey) -> Key) -> Result<Self> {
        let mut values = HashMap::from([(client(ClientConfigKey::Timeout), Value::built_in(REQUEST_TIMEOUT.0))]);
        for setting in options.settings() {
            let (name, explicit) = (setting.name.as_str(), !setting.from_environment);
            match name.parse() {
                Ok(key) if explicit || name.starts_with(prefix) => {
                    values.insert(key, Value { name, text: setting.value(), explicit });
                }
                Err(_) if explicit => return Err(Error::config(format!("this store has no option {name:?}"))),
                _ => {}
            }
        }
        values.retain(|_, value| !value.text.is_empty());
        Ok(Self { values, allow_http: client(ClientConfigKey::AllowHttp) })
    }

    fn get(&self, key: &Key) -> Option<&'a str> {
        self.values.get(key).map(|value| value.text)
    }

    fn has_all(&self, keys: &[Key]) -> bool {
        keys.iter().all(|key| self.values.contains_key(key))
    }

    fn is_on(&self, key: &Key) -> bool {
        self.get(key).is_some_and(is_true)
    }

    fn is_explicit(&self, key: &Key) -> bool {
        self.values.get(key).is_some_and(|value| value.explicit)
    }

    /// The clients panic on a value that no header or host name can hold.
    fn check_header_values(&self, keys: &[Key]) -> Result<()> {
        let mut values = keys.iter().filter_map(|key| self.values.get(key));
        match values.find(|value| !value.text.bytes().all(|byte| byte.is_ascii_graphic())) {
            Some(value) => Err(Error::config(format!(
                "{} holds a space, a line break or a character outside ASCII",
                value.name.to_ascii_uppercase()
            ))),
            None => Ok(()),
        }
    }

    /// Refuses an endpoint that is no URL, or is plain HTTP without leave.
    fn uses_tls(&self, endpoint: &Key, cloud: &str) -> Result<bool> {
        let Some(endpoint) = self.values.get(endpoint) else { return Ok(true) };
        let name = endpoint.name.to_ascii_uppercase();
        let url =
            url::Url::parse(endpoint.text).ok().filter(|_| endpoint.text.bytes().all(|byte| byte.is_ascii_graphic()));
        match url.as_ref().map(url::Url::scheme) {
            Some("https") => Ok(true),
            Some("http") if self.is_on(&self.allow_http) => Ok(false),
            Some("http") => {
                Err(Error::config(format!("{name} is plain HTTP; set {cloud}_ALLOW_HTTP=true to allow that")))
            }
            _ => Err(Error::config(format!("{name} is not a URL such as https://host:port"))),
        }
    }

    fn apply<Builder>(self, builder: Builder, set: impl Fn(Builder, Key, &str) -> Builder) -> Builder {
        self.values.into_iter().fold(builder, |builder, (key, value)| set(builder, key, value.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sas_token_goes_before_the_environments_service_principal() {
        let principal = [("AZURE_CLIENT_ID", "id"), ("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_SECRET", "secret")];
        let secret = |options| azure(&options).unwrap().get_config_value(&AzureConfigKey::ClientSecret);
        assert_eq!(secret(StorageOptions::from_variables(principal)), Some("secret".into()));
        assert_eq!(secret(StorageOptions::from_variables(principal).set("azure_storage_sas_token", "sig=a")), None);
    }
}
