//! Clients for S3, Azure and GCS, built only once it is known where their credentials come from.

use std::sync::Arc;
use std::time::Duration;

use lakeql_core::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredentialProvider};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientOptions, ObjectStore, StaticCredentialProvider};

use crate::failure::Failures;
use crate::location::Cloud;
use crate::options::INSTANCE_CREDENTIALS_VARIABLE;
use crate::settings::{REQUEST_TIMEOUT, Settings, Value};
use crate::{Credentials, StorageOptions, profile};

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
    let builder =
        s3(&profile::apply(&StorageOptions { provider: None, ..options.clone() })?)?.with_bucket_name("unused");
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
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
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
    let has_own = ways.iter().any(|key| settings.get(key).is_some())
        || (options.reads_environment && cfg!(unix) && gcloud_login());
    let is_anonymous = settings.is_on(&Key::SkipSignature);
    require_credentials(
        has_own || is_anonymous,
        options,
        "GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_SERVICE_ACCOUNT_KEY",
    )?;
    settings.uses_tls(&Key::BaseUrl, "GOOGLE")?;
    let builder = match &options.provider {
        Some((Credentials::Gcs(provider), _)) => GoogleCloudStorageBuilder::new().with_credentials(provider.clone()),
        // The client wants a token for an upload all the same, and would ask the metadata address.
        _ if !has_own && !options.instance_credentials => {
            let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            GoogleCloudStorageBuilder::new().with_credentials(Arc::new(none))
        }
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
