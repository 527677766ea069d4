//! Trino.

#[cfg(feature = "iceberg")]
mod iceberg;
mod without_storage;

use std::sync::Arc;

use lakeql_core::{Error, ErrorKind, Lake, Result};
use lakeql_storage::Storage;
use lakeql_trino::{Trino, TrinoAuth, TrinoConfig};

use self::without_storage::{FindsFiles, NoCredentials};
use crate::StrategyKind;
use crate::config::{Access, Overrides, Section, Source, WriteConfig, storage_options};

const PASSWORD_VARIABLE: &str = "LAKEQL_TRINO_PASSWORD";
const JWT_VARIABLE: &str = "LAKEQL_TRINO_JWT";

pub(super) fn open(source: Source, overrides: Overrides) -> Result<Lake> {
    let Source { address, access, mut settings } = source;
    let config = connection(&address.text, &access, &mut settings)?;
    let options = storage_options(&mut settings)?;
    let given_catalog = overrides.iceberg_catalog.clone();
    let write = WriteConfig::read(&mut settings, address.adapter, overrides)?;
    let catalog = settings.section("iceberg_catalog")?;
    settings.finish()?;

    let trino = Arc::new(Trino::new(config)?);
    super::lake(trino.clone(), access, || match (write.strategy, &write.storage) {
        (StrategyKind::Insert, _) => Ok(Arc::new(FindsFiles { trino, write, options })),
        (StrategyKind::Iceberg, _) => cfg_select! {
            feature = "iceberg" => iceberg::strategy(trino, write, options, catalog, given_catalog),
            _ => Err(Error::unsupported("the iceberg strategy needs a lakeql built with --features iceberg")),
        },
        (StrategyKind::Storage, None) => {
            Err(Error::config("the storage strategy has no base path; set `storage` to a URL such as s3://bucket/path"))
        }
        (StrategyKind::Storage, Some(url)) => match Storage::open(url, &options) {
            Ok(storage) => Ok(write.through_storage(trino, storage)),
            Err(error) if error.kind() == ErrorKind::Auth => Ok(Arc::new(NoCredentials(error))),
            Err(error) => Err(error),
        },
    })
}

fn connection(url: &str, access: &Access, settings: &mut Section) -> Result<TrinoConfig> {
    let mut config = TrinoConfig::from_url(url).map_err(|error| settings.within("url", error))?;
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    // A named source says which secret is its own, so that another cluster's is never sent to it.
    let secrets = match access {
        Access::Unnamed => (variable(PASSWORD_VARIABLE), variable(JWT_VARIABLE)),
        _ => (settings.text("password")?, settings.text("jwt")?),
    };
    config.auth = match secrets {
        (None, None) => TrinoAuth::None,
        (Some(password), None) => TrinoAuth::Password(password.into()),
        (None, Some(token)) => TrinoAuth::Jwt(token.into()),
        _ => return Err(settings.within("jwt", Error::config("both a password and a JWT are set; keep one"))),
    };
    config.run_as = settings.text("run_as")?;
    config.ca_certificate = settings.path("ca_certificate")?;
    config.allow_plain_credentials = settings.flag("allow_plain_credentials")?.unwrap_or_default();
    config.session_properties.extend(settings.texts("session_properties")?);
    config.request_timeout = settings.positive_duration("request_timeout")?.unwrap_or(config.request_timeout);
    config.query_timeout = settings.positive_duration("query_timeout")?.or(config.query_timeout);
    config.max_query_length = settings.number("max_query_length")?.unwrap_or(config.max_query_length);
    Ok(config)
}
