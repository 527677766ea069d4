//! Microsoft Fabric.

use std::sync::Arc;

use lakeql_core::{Error, Lake, Result};
use lakeql_fabric::{Encryption, Fabric, FabricAuth, FabricConfig};

use crate::config::{Access, Overrides, Section, Source};

const READ_ONLY: &str = "lakeql reads from Fabric and never writes to it";

pub(super) fn open(source: Source, overrides: Overrides) -> Result<Lake> {
    let Source { address, access, mut settings } = source;
    let refusal = Error::unsupported(READ_ONLY);
    if matches!(access, Access::ReadWrite) {
        return Err(settings.within("access", refusal));
    } else if settings.has("write") {
        return Err(settings.within("write", refusal));
    } else if overrides != Overrides::default() {
        return Err(refusal);
    }

    let mut config = FabricConfig::from_url(&address.text).map_err(|error| settings.within("url", error))?;
    config.auth = auth(&mut settings)?;
    config.schema = settings.text("schema")?.unwrap_or(config.schema);
    let encryption = settings.choice("encryption", &[("on", Encryption::On), ("strict", Encryption::Strict)])?;
    config.encryption = encryption.unwrap_or(config.encryption);
    config.server_certificate = settings.path("server_certificate")?;
    config.connect_timeout = settings.positive_duration("connect_timeout")?.unwrap_or(config.connect_timeout);
    config.query_timeout = settings.positive_duration("query_timeout")?.unwrap_or(config.query_timeout);
    config.retries = settings.number("retries")?.unwrap_or(config.retries);
    settings.finish()?;
    Ok(Lake::read_only(Arc::new(Fabric::new(config)?), READ_ONLY))
}

type ReadAuth = fn(&mut Section) -> Result<FabricAuth>;

/// Each way to sign in reads only its own keys, so that those of another are refused by name.
fn auth(settings: &mut Section) -> Result<Option<FabricAuth>> {
    let token: ReadAuth = |settings| Ok(FabricAuth::Token(settings.required_text("token")?.into()));
    let client_credentials: ReadAuth = |settings| {
        Ok(FabricAuth::ClientCredentials {
            tenant_id: settings.required_text("tenant_id")?,
            client_id: settings.required_text("client_id")?,
            client_secret: settings.required_text("client_secret")?.into(),
        })
    };
    let azure_cli: ReadAuth = |settings| Ok(FabricAuth::AzureCli { tenant_id: settings.text("tenant_id")? });
    let managed: ReadAuth = |settings| Ok(FabricAuth::ManagedIdentity { client_id: settings.text("client_id")? });
    let ways = [
        ("token", token),
        ("client_credentials", client_credentials),
        ("azure_cli", azure_cli),
        ("managed_identity", managed),
    ];
    let way = settings
        .choice("auth", &ways)?
        .or(settings.has("token").then_some(token))
        .or(settings.has("client_secret").then_some(client_credentials));
    way.map(|read| read(settings)).transpose()
}
