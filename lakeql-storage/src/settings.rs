//! The options that one cloud's client gets.

use std::collections::HashMap;
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use lakeql_core::{Error, Result};
use object_store::ClientConfigKey;

use crate::options::{CLOUDS, is_true};
use crate::{StorageOptions, profile};

/// The client's own 30 seconds are too few for several parts on a slow line, or a large copy.
pub(crate) const REQUEST_TIMEOUT: (&str, Duration) = ("5m", Duration::from_secs(300));

pub(crate) struct Value<'a> {
    pub name: &'a str,
    text: &'a str,
    pub explicit: bool,
}

impl Value<'_> {
    pub fn built_in(text: &'static str) -> Self {
        Self { name: "", text, explicit: false }
    }
}

/// The options that one cloud's client knows, each with its strongest value.
pub(crate) struct Settings<'a, Key> {
    pub values: HashMap<Key, Value<'a>>,
    pub allow_http: Key,
}

impl<'a, Key: FromStr + Eq + Hash> Settings<'a, Key> {
    pub fn read(options: &'a StorageOptions, prefix: &str, client: fn(ClientConfigKey) -> Key) -> Result<Self> {
        let mut values = HashMap::from([(client(ClientConfigKey::Timeout), Value::built_in(REQUEST_TIMEOUT.0))]);
        // The input may lie in another cloud than the table.
        let is_for_others = |name: &str| {
            profile::OPTIONS.contains(&name) || CLOUDS.iter().any(|cloud| *cloud != prefix && name.starts_with(cloud))
        };
        for setting in options.settings() {
            let (name, explicit) = (setting.name.as_str(), !setting.from_environment);
            match name.parse() {
                Ok(key) if explicit || name.starts_with(prefix) => {
                    values.insert(key, Value { name, text: setting.value(), explicit });
                }
                Err(_) if explicit && !is_for_others(name) => {
                    return Err(Error::config(format!("this store has no option {name:?}")));
                }
                _ => {}
            }
        }
        values.retain(|_, value| !value.text.is_empty());
        Ok(Self { values, allow_http: client(ClientConfigKey::AllowHttp) })
    }

    pub fn get(&self, key: &Key) -> Option<&'a str> {
        self.values.get(key).map(|value| value.text)
    }

    pub fn has_all(&self, keys: &[Key]) -> bool {
        keys.iter().all(|key| self.values.contains_key(key))
    }

    pub fn is_on(&self, key: &Key) -> bool {
        self.get(key).is_some_and(is_true)
    }

    pub fn is_explicit(&self, key: &Key) -> bool {
        self.values.get(key).is_some_and(|value| value.explicit)
    }

    /// The clients panic on a value that no header or host name can hold.
    pub fn check_header_values(&self, keys: &[Key]) -> Result<()> {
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
    pub fn uses_tls(&self, endpoint: &Key, cloud: &str) -> Result<bool> {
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

    pub fn apply<Builder>(self, builder: Builder, set: impl Fn(Builder, Key, &str) -> Builder) -> Builder {
        self.values.into_iter().fold(builder, |builder, (key, value)| set(builder, key, value.text))
    }
}
