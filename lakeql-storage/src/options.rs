//! Credentials and settings of an object store.

use std::fmt;
use std::path::PathBuf;

use lakeql_core::Result;
use object_store::aws::AwsCredentialProvider;
use object_store::azure::AzureCredentialProvider;
use object_store::gcp::GcpCredentialProvider;
use secrecy::{ExposeSecret, SecretString};

use crate::Secrets;

/// Gives a store its credentials for each request, and so can renew them.
#[derive(Clone)]
#[non_exhaustive]
pub enum Credentials {
    /// For S3.
    S3(AwsCredentialProvider),
    /// For Azure.
    Azure(AzureCredentialProvider),
    /// For GCS.
    Gcs(GcpCredentialProvider),
}

/// Credentials and settings for [`Storage::open`](crate::Storage::open). `Debug` shows their
/// names and no value.
#[derive(Clone, Default)]
pub struct StorageOptions {
    /// From weakest to strongest.
    pub(crate) settings: Vec<Setting>,
    pub(crate) instance_credentials: bool,
    pub(crate) reads_environment: bool,
    /// The environment's home folder, which has the AWS profiles.
    pub(crate) home: Option<PathBuf>,
    pub(crate) provider: Option<(Credentials, Secrets)>,
}

#[derive(Clone)]
pub(crate) struct Setting {
    /// In lower case.
    pub name: String,
    pub from_environment: bool,
    value: SecretString,
}

/// How the settings of each cloud start.
pub(crate) const CLOUDS: [&str; 3] = ["aws_", "azure_", "google_"];
pub(crate) const INSTANCE_CREDENTIALS_VARIABLE: &str = "LAKEQL_INSTANCE_CREDENTIALS";

impl StorageOptions {
    /// No settings, and nothing from the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `AWS_*`, `AZURE_*` and `GOOGLE_*` variables that are set and not empty.
    /// `LAKEQL_INSTANCE_CREDENTIALS=true` turns on [`instance_credentials`](Self::instance_credentials).
    pub fn from_env() -> Self {
        Self::from_variables(
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
        )
    }

    /// As [`from_env`](Self::from_env), with these variables as the environment.
    pub fn from_variables<N: AsRef<str>, V: AsRef<str>>(variables: impl IntoIterator<Item = (N, V)>) -> Self {
        let mut options = Self { reads_environment: true, ..Self::default() };
        for (name, value) in variables {
            let (name, value) = (name.as_ref(), value.as_ref());
            if name == INSTANCE_CREDENTIALS_VARIABLE {
                options.instance_credentials = is_true(value);
            } else if name == if cfg!(windows) { "USERPROFILE" } else { "HOME" } {
                options.home = Some(value.into());
            } else if CLOUDS.iter().any(|cloud| name.starts_with(&cloud.to_ascii_uppercase())) && !value.is_empty() {
                options.settings.push(Setting::new(name, value, true));
            }
        }
        options.settings.sort_by(|left, right| left.name.cmp(&right.name));
        options
    }

    /// Sets one of `object_store`'s configuration keys, such as `aws_region`, or `profile` for an AWS profile, over
    /// any earlier value. A key that the store does not know fails the opening, unless it names another cloud.
    #[must_use]
    pub fn set(mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.settings.push(Setting::new(key.as_ref(), value.as_ref(), false));
        self
    }

    /// Allows asking the machine's or container's metadata service when no other credentials
    /// are set. Off by default.
    #[must_use]
    pub fn instance_credentials(mut self, allow: bool) -> Self {
        self.instance_credentials = allow;
        self
    }

    /// Takes credentials from a provider, whatever others are set. It must add each that it gives to `secrets`.
    #[must_use]
    pub fn credentials(mut self, provider: Credentials, secrets: Secrets) -> Self {
        self.provider = Some((provider, secrets));
        self
    }

    /// The credentials and the region that S3 would get, for signing requests to another AWS service.
    pub fn aws_credentials(&self) -> Result<(AwsCredentialProvider, Option<String>)> {
        crate::cloud::aws_credentials(self)
    }

    pub(crate) fn settings(&self) -> &[Setting] {
        &self.settings
    }
}

impl Setting {
    pub fn new(name: &str, value: &str, from_environment: bool) -> Self {
        Self { name: name.to_ascii_lowercase(), value: value.into(), from_environment }
    }

    pub fn value(&self) -> &str {
        self.value.expose_secret()
    }

    /// The parts of the value that no message may hold.
    pub fn secrets(&self) -> Vec<&str> {
        let names_a_file = self.name.ends_with("_file");
        if !names_a_file && ["key", "secret", "token"].iter().any(|word| self.name.contains(word)) {
            let signature = self.value().split(['?', '&']).find_map(|pair| pair.strip_prefix("sig="));
            return std::iter::once(self.value()).chain(signature).collect();
        }
        let user = self.value().split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        user.map(|(user, _)| user).into_iter().collect()
    }
}

/// The spellings that `object_store` takes for true.
pub(crate) fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|spelling| value.eq_ignore_ascii_case(spelling))
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorageOptions")
            .field("set", &self.settings.iter().map(|setting| &setting.name).collect::<Vec<_>>())
            .field("instance_credentials", &self.instance_credentials)
            .finish()
    }
}
