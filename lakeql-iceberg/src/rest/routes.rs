//! What `/v1/config` says, and the URL of each resource.

use std::collections::BTreeMap;

use lakeql_core::{Error, Ident, Result, SchemaId, TableId};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

/// Java's servers read `+` in a path as a space, so all is escaped that may be.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Properties as a catalog sends them. They should all be text, and are not always.
#[derive(Default, Deserialize)]
pub(super) struct Properties(Option<BTreeMap<String, Value>>);

impl Properties {
    pub fn into_texts(self) -> BTreeMap<String, SecretString> {
        let text = |(name, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((name, text.into())),
            other => Some((name, other.to_string().into())),
        };
        self.0.into_iter().flatten().filter_map(text).collect()
    }
}

/// The reply of `/v1/config`.
#[derive(Deserialize)]
pub(super) struct Offer {
    #[serde(default)]
    defaults: Properties,
    #[serde(default)]
    overrides: Properties,
    endpoints: Option<Vec<String>>,
}

pub(super) struct Routes {
    /// Up to and with the prefix.
    base: Url,
    endpoints: Option<Vec<String>>,
    /// The defaults, with the overrides over them.
    pub properties: BTreeMap<String, SecretString>,
}

impl Routes {
    pub fn new(given: &Url, offer: Offer) -> Self {
        let overrides = offer.overrides.into_texts();
        let mut base = given.clone();
        // Only the path is taken, so that credentials go to no host that the user did not name.
        if let Some(moved) = overrides.get("uri").and_then(|uri| Url::parse(uri.expose_secret()).ok()) {
            base.set_path(moved.path());
        }
        let mut properties = offer.defaults.into_texts();
        properties.extend(overrides);
        // A prefix comes escaped, and may have several segments.
        let prefix = properties.get("prefix").map_or("", |prefix| prefix.expose_secret().trim_matches('/'));
        let base = below(&base, &format!("v1/{prefix}"));
        Self { base, endpoints: offer.endpoints.filter(|listed| !listed.is_empty()), properties }
    }

    /// Whether the catalog serves `GET` on a path that ends so; `None` if it does not say.
    pub fn serves(&self, end: &str) -> Option<bool> {
        Some(self.endpoints.as_ref()?.iter().any(|endpoint| endpoint.starts_with("GET ") && endpoint.ends_with(end)))
    }

    pub fn namespaces(&self) -> Url {
        below(&self.base, "namespaces")
    }

    pub fn namespace(&self, namespace: &SchemaId) -> Result<Url> {
        Ok(below(&self.namespaces(), &escape(&spell(&namespace.name)?)))
    }

    /// `kind` is `tables` or `views`.
    pub fn all(&self, kind: &str, namespace: &SchemaId) -> Result<Url> {
        Ok(below(&self.namespace(namespace)?, kind))
    }

    pub fn table(&self, table: &TableId) -> Result<Url> {
        Ok(below(&self.all("tables", &table.schema)?, &escape(&spell(&table.name)?)))
    }
}

/// A name as the catalog holds it. No escape keeps a path from reading `.` and `..` as steps,
/// and a control character parts the levels of a namespace.
pub(super) fn spell(name: &Ident) -> Result<String> {
    if matches!(name.as_str(), "" | "." | "..") || name.as_str().contains(char::is_control) {
        return Err(Error::config(format!("an Iceberg REST catalog cannot hold the name {name}; choose another")));
    }
    Ok(name.to_lowercase().as_str().into())
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// `path` is escaped already.
pub(super) fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// A space is `%20` here and not `+`, which not every server reads as one.
pub(super) fn with_query(url: &Url, name: &str, value: Option<&str>) -> Url {
    let mut url = url.clone();
    url.set_query(value.map(|value| format!("{name}={}", escape(value))).as_deref());
    url
}
