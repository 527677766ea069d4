//! One table of `lakeql.toml`, read key by key.
//!
//! Errors name the field and never its value, as any value may hold a secret. Serde's would quote it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lakeql_core::{Error, Properties, PropertyValue, Result};
use toml::{Table, Value};

/// A source's table in `lakeql.toml`, with `${NAME}` expanded. Errors name the key, and never show its value.
#[derive(Default)]
pub struct Section {
    file: PathBuf,
    /// The keys that lead here, each with a dot after it.
    prefix: String,
    unread: Table,
    asked: Vec<String>,
}

impl Section {
    pub(crate) fn top(file: &Path, table: Table) -> Self {
        Self { file: file.into(), unread: table, ..Self::default() }
    }

    /// The variables that start with `prefix`, as keys in lower case.
    pub(crate) fn environment(prefix: &str) -> Self {
        let names =
            std::env::vars_os().filter(|(_, value)| !value.is_empty()).filter_map(|(name, _)| name.into_string().ok());
        let entries =
            names.filter_map(|name| Some((name.strip_prefix(prefix)?.to_lowercase(), format!("${{{name}}}").into())));
        Self { prefix: prefix.into(), unread: entries.collect(), ..Self::default() }
    }

    /// Where relative paths start.
    pub(crate) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// The keys that have not been read.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.unread.keys().cloned().collect()
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.unread.contains_key(key)
    }

    /// Fails if a key is left that nothing asked for.
    pub(crate) fn finish(self) -> Result<()> {
        match self.unread.keys().next() {
            Some(key) => Err(self.error(key, format_args!("is not a setting here; use {}", self.asked.join(", ")))),
            None => Ok(()),
        }
    }

    pub(crate) fn error(&self, key: &str, problem: impl Display) -> Error {
        Error::config(format!("{} {problem}", self.field(key)))
    }

    /// Says which field an error is about, if it comes from a file.
    pub(crate) fn within(&self, key: &str, error: Error) -> Error {
        if self.file.as_os_str().is_empty() { error } else { error.context(self.field(key)) }
    }

    /// The table under a key; an empty one if there is none.
    pub(crate) fn section(&mut self, key: &str) -> Result<Self> {
        let unread = match self.take(key) {
            None => Table::new(),
            Some(Value::Table(table)) => table,
            Some(_) => return Err(self.error(key, "must be a table")),
        };
        Ok(Self { file: self.file.clone(), prefix: format!("{}{key}.", self.prefix), unread, asked: Vec::new() })
    }

    /// Text that is not empty.
    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.read(key, "text in quotes, and not empty", |value| match value {
            Value::String(text) if !text.is_empty() => Some(text),
            _ => None,
        })
    }

    /// The same, which must be there.
    pub fn required_text(&mut self, key: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| self.error(key, "is missing"))
    }

    /// A path, from the file's folder.
    pub fn path(&mut self, key: &str) -> Result<Option<PathBuf>> {
        Ok(self.text(key)?.map(|path| self.folder().join(path)))
    }

    /// True or false.
    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |value| scalar(value)?.parse().ok())
    }

    /// A whole number.
    pub fn number(&mut self, key: &str) -> Result<Option<usize>> {
        self.read(key, "a whole number", |value| scalar(value)?.parse().ok())
    }

    pub(crate) fn count(&mut self, key: &str) -> Result<Option<NonZeroUsize>> {
        self.read(key, "a whole number above 0", |value| scalar(value)?.parse().ok())
    }

    pub(crate) fn megabytes(&mut self, key: &str) -> Result<Option<usize>> {
        let bytes = |value| Some(scalar(value)?.parse().ok().filter(|count| (1..=2047usize).contains(count))? << 20);
        self.read(key, "a whole number of MiB, from 1 to 2047", bytes)
    }

    /// A duration such as `"30s"`.
    pub fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
        self.read(key, "a duration such as \"30s\" or \"2h\", up to 100 years", |value| {
            humantime::parse_duration(value.as_str()?).ok().filter(|duration| *duration <= LONGEST)
        })
    }

    pub(crate) fn positive_duration(&mut self, key: &str) -> Result<Option<Duration>> {
        match self.duration(key)? {
            Some(Duration::ZERO) => Err(self.error(key, "must be above zero")),
            duration => Ok(duration),
        }
    }

    pub(crate) fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
        self.read(key, &names.join(" or "), |value| {
            choices.iter().find(|(name, _)| value.as_str() == Some(name)).map(|(_, choice)| *choice)
        })
    }

    /// A table of any keys, with each value as text.
    pub fn texts(&mut self, key: &str) -> Result<BTreeMap<String, String>> {
        self.entries(key, "text, a number or a boolean", scalar)
    }

    pub(crate) fn properties(&mut self, key: &str) -> Result<Properties> {
        self.entries(key, "text, a number, a boolean or a list of texts", |value| {
            value.try_into::<PropertyValue>().ok()
        })
    }

    fn entries<T>(&mut self, key: &str, form: &str, parse: fn(Value) -> Option<T>) -> Result<BTreeMap<String, T>> {
        let mut section = self.section(key)?;
        let mut entries = BTreeMap::new();
        while let Some(name) = section.unread.keys().next().cloned() {
            if let Some(Value::Table(inner)) = section.unread.get(&name).cloned() {
                // TOML reads `iceberg.compression_codec = ..` as a table; here the dot is part of a name.
                section.unread.remove(&name);
                section.unread.extend(inner.into_iter().map(|(inner, value)| (format!("{name}.{inner}"), value)));
            } else if let Some(value) = section.read(&name, form, parse)? {
                entries.insert(name, value);
            }
        }
        Ok(entries)
    }

    fn read<T>(&mut self, key: &str, form: &str, parse: impl FnOnce(Value) -> Option<T>) -> Result<Option<T>> {
        let Some(mut value) = self.take(key) else { return Ok(None) };
        let items = match &mut value {
            Value::Array(items) => items.as_mut_slice(),
            single => std::slice::from_mut(single),
        };
        for item in items {
            if let Value::String(text) = item {
                *text = expand(text, |name| std::env::var(name).ok()).map_err(|problem| self.error(key, problem))?;
            }
        }
        parse(value).map(Some).ok_or_else(|| self.error(key, format_args!("must be {form}")))
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        self.asked.push(key.into());
        self.unread.remove(key)
    }

    fn field(&self, key: &str) -> String {
        match self.file.as_os_str().is_empty() {
            true if self.prefix.is_empty() => key.into(),
            true => format!("{}{}", self.prefix, key.to_uppercase()),
            false => format!("{}: {}{key}", self.file.display(), self.prefix),
        }
    }
}

fn scalar(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

/// Replaces each `${NAME}` by its variable, and `$${` by `${`. What a variable holds is not expanded again.
fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err("has a ${ that is not of the form ${NAME}; write $${ for those two characters".into());
        };
        // An empty variable would turn "${ROOT}/lake" into "/lake".
        let value = variable(name).filter(|value| !value.is_empty());
        expanded.push_str(&value.ok_or_else(|| format!("needs the variable {name}, which is not set or is empty"))?);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_replaced_once_and_other_dollars_stay() {
        let variable = |name: &str| [("A", "${B}"), ("EMPTY", "")].iter().find(|v| v.0 == name).map(|v| v.1.into());
        assert_eq!(expand("x${A}${A}y $A $${A} $", variable).unwrap(), "x${B}${B}y $A ${A} $");
        for (text, cause) in [("${B}", "B"), ("${EMPTY}/lake", "EMPTY"), ("${A", "${NAME}"), ("${A:-b}", "${NAME}")] {
            assert!(expand(text, variable).unwrap_err().contains(cause), "{text}");
        }
    }
}
