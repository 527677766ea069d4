//! Credentials from a profile of the AWS command line: keys, SSO, a process or a role.

mod host;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use lakeql_core::{Error, Result};
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3ConfigKey as Key, AwsCredential};
use reqsign_aws_core::{Credential, DefaultCredentialProvider, Profile, SharedConfig};
use reqsign_core::{Context, ProvideCredential, SigningCredential};
use tokio::sync::Mutex;

use crate::options::{INSTANCE_CREDENTIALS_VARIABLE, Setting, is_true};
use crate::{Credentials, Secrets, StorageOptions};

/// The options that are lakeql's own, and not `object_store`'s.
pub(crate) const OPTIONS: [&str; 4] = ["profile", "aws_profile", "aws_config_file", "aws_shared_credentials_file"];

/// A profile that has one of these gives credentials.
const WAYS: [&str; 5] = ["aws_access_key_id", "sso_session", "sso_start_url", "credential_process", "role_arn"];

/// The options, with the credentials, region and endpoint of a profile if it is to be used.
pub(crate) fn apply(options: &StorageOptions) -> Result<StorageOptions> {
    let named = options.settings().iter().rfind(|it| OPTIONS[..2].contains(&&*it.name) && !it.value().is_empty());
    // What a program sets goes before the environment, and keys before a profile.
    let is_chosen = named.is_some_and(|setting| !setting.from_environment);
    let has = |keys: &[Key], test: fn(&str) -> bool| {
        let mut strong = options.settings().iter().filter(|it| !(is_chosen && it.from_environment));
        strong.any(|it| it.name.parse().is_ok_and(|key| keys.contains(&key)) && test(it.value()))
    };
    if options.provider.is_some()
        || has(&[Key::AccessKeyId, Key::SecretAccessKey, Key::WebIdentityTokenFile], |value| !value.is_empty())
        || has(&[Key::SkipSignature], is_true)
        || (named.is_none() && options.instance_credentials)
    {
        return Ok(options.clone());
    }

    let name = named.map_or("default", Setting::value);
    let home = options.home.clone().or_else(|| (is_chosen && !options.reads_environment).then(std::env::home_dir)?);
    let context = host::context(variables(options), home);
    // The files are read without waiting.
    let profile = SharedConfig::new().with_profile(name).load(&context).now_or_never().transpose();
    let profile = profile.map_err(|error| Error::config(format!("cannot read the AWS profile {name:?}: {error}")))?;
    let Some(profile) = profile.filter(|profile| WAYS.iter().any(|way| profile.get(way).is_some())) else {
        return match named.is_some() && !options.instance_credentials {
            true => Err(Error::auth(format!("the AWS profile {name:?} does not exist, or has no credentials"))
                .advise("See `aws configure list-profiles`")),
            false => Ok(options.clone()),
        };
    };

    let mut options = options.clone();
    let defaults = [("aws_default_region", profile.get("region")), ("aws_endpoint", profile.get("endpoint_url"))];
    let defaults = defaults.into_iter().filter_map(|(name, value)| Some(Setting::new(name, value?, true)));
    options.settings.splice(..0, defaults);
    let (chain, secrets) = (chain(&profile, options.instance_credentials)?, Secrets::default());
    let provider = Provider { profile, chain, context, secrets: secrets.clone(), last: Mutex::default() };
    Ok(options.credentials(Credentials::S3(Arc::new(provider)), secrets))
}

/// The environment as the library is to see it.
fn variables(options: &StorageOptions) -> HashMap<String, String> {
    // It would take the environment's role before a profile's process.
    let is_shown = |it: &&Setting| !["aws_role_arn", "aws_web_identity_token_file"].contains(&&*it.name);
    options.settings().iter().filter(is_shown).map(|it| (it.name.to_ascii_uppercase(), it.value().into())).collect()
}

/// The library's chain, less all that it would fall back on if the profile failed.
fn chain(profile: &Profile, instance_credentials: bool) -> Result<DefaultCredentialProvider> {
    let (chain, source) = (DefaultCredentialProvider::builder(), profile.get("credential_source"));
    let is_role = profile.get("role_arn").is_some();
    if is_role && !instance_credentials && source.is_some_and(|source| source != "Environment") {
        let why = format!("the AWS profile {:?} starts from this machine's role", profile.name());
        return Err(Error::auth(why).advise(format_args!("To allow that, set {INSTANCE_CREDENTIALS_VARIABLE}=true")));
    }
    let chain = if is_role && source.is_some() { chain } else { chain.no_env() };
    let chain = if is_role && instance_credentials { chain } else { chain.no_imds().no_ecs() };
    Ok(chain.with_profile(profile.name()).build())
}

/// Fetches credentials when they are first needed, and again shortly before they expire.
struct Provider {
    profile: Profile,
    chain: DefaultCredentialProvider,
    context: Context,
    secrets: Secrets,
    last: Mutex<Option<(Credential, Arc<AwsCredential>)>>,
}

impl Provider {
    async fn fetch(&self) -> Result<Credential, String> {
        let fetched = self.chain.provide_credential(&self.context).await.map_err(|error| error.to_string())?;
        let fetched = fetched.ok_or(match self.profile.get("credential_process") {
            Some(_) => "its credential_process failed, or did not print credentials",
            None => "its settings are incomplete",
        })?;
        let parts = [Some(&fetched.access_key_id), Some(&fetched.secret_access_key), fetched.session_token.as_ref()];
        parts.iter().flatten().for_each(|part| self.secrets.add(part));
        // The store's client panics on what no header can hold.
        match parts.iter().flatten().all(|part| part.bytes().all(|byte| byte.is_ascii_graphic())) {
            true => Ok(fetched),
            false => Err("a key holds a space, a line break or a character outside ASCII".into()),
        }
    }
}

#[async_trait]
impl CredentialProvider for Provider {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        if let Some((_, shared)) = last.as_ref().filter(|(fetched, _)| fetched.is_valid()) {
            return Ok(shared.clone());
        }
        let fetched = self.fetch().await.map_err(|why| {
            let message = format!("the AWS profile {:?} gave no credentials: {why}", self.profile.name());
            object_store::Error::Generic { store: "S3", source: Error::auth(self.secrets.blank(&message)).into() }
        })?;
        let Credential { access_key_id: key_id, secret_access_key: secret_key, session_token: token, .. } =
            fetched.clone();
        Ok(last.insert((fetched, Arc::new(AwsCredential { key_id, secret_key, token }))).1.clone())
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.profile.fmt(f)
    }
}
