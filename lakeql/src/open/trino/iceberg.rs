//! The Iceberg REST catalog behind a Trino catalog.

use std::sync::Arc;

use lakeql_core::{Error, Result, WriteStrategy};
use lakeql_iceberg::{Iceberg, RestAuth, RestCatalog, RestConfig};
use lakeql_storage::StorageOptions;
use lakeql_trino::Trino;

use crate::config::{Section, WriteConfig};

pub(super) fn strategy(
    trino: Arc<Trino>,
    write: WriteConfig,
    storage: StorageOptions,
    mut settings: Section,
    given: Option<String>,
) -> Result<Arc<dyn WriteStrategy>> {
    let url = match (given, settings.text("url")?) {
        (given, Some(own)) if given.as_ref().is_none_or(|given| *given == own) => own,
        // The file's secrets are for the file's catalog, and are never sent to another.
        (Some(given), _) => {
            settings = Section::environment("LAKEQL_ICEBERG_");
            given
        }
        _ => return Err(Error::config("the iceberg strategy has no catalog; set `iceberg_catalog` to its URL")),
    };
    let mut config = RestConfig::from_url(&url).map_err(|error| settings.within("url", error))?;
    config.storage = storage;
    config.warehouse = settings.text("warehouse")?;
    config.auth = auth(&mut settings)?;
    config.ca_certificate = settings.path("ca_certificate")?;
    config.request_timeout = settings.positive_duration("request_timeout")?.unwrap_or(config.request_timeout);
    config.allow_plain_credentials = settings.flag("allow_plain_credentials")?.unwrap_or_default();
    config.vended_credentials = settings.flag("vended_credentials")?.unwrap_or(config.vended_credentials);
    settings.finish()?;
    let strategy = Iceberg::new(trino, Arc::new(RestCatalog::new(config)?)).with_settings(write.settings);
    Ok(Arc::new(write.file_bytes.into_iter().fold(strategy.serializer(write.serializer), Iceberg::file_size)))
}

/// Each way to sign in reads only its own keys, so that those of another are refused by name.
fn auth(settings: &mut Section) -> Result<RestAuth> {
    Ok(if let Some(token) = settings.text("token")? {
        RestAuth::Token(token.into())
    } else if let Some(client_id) = settings.text("client_id")? {
        let client_secret = settings.required_text("client_secret")?.into();
        RestAuth::OAuth2 {
            client_id,
            client_secret,
            scope: settings.text("scope")?,
            token_url: settings.text("token_url")?,
        }
    } else if let Some(signing_name) = settings.text("signing_name")? {
        RestAuth::SigV4 { signing_name, region: settings.text("signing_region")? }
    } else {
        RestAuth::None
    })
}
