//! Identifiers, table names and load ids.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The name of a catalog, schema, table, column or struct field.
///
/// It keeps its spelling and compares without regard to case. `Display` is for messages:
/// adapters quote [`Ident::as_str`] in their own dialect.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ident(String);

impl Ident {
    /// Any text as a name. Whether a catalog can hold it is checked when a write is planned.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// The name as it was spelled, unquoted.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name in lower case.
    #[must_use]
    pub fn to_lowercase(&self) -> Self {
        Self(self.folded().collect())
    }

    /// Whether `name` is this name, ignoring case.
    pub fn matches(&self, name: &str) -> bool {
        self.folded().eq(name.chars().flat_map(char::to_lowercase))
    }

    fn folded(&self) -> impl Iterator<Item = char> + '_ {
        self.0.chars().flat_map(char::to_lowercase)
    }
}

impl PartialEq for Ident {
    fn eq(&self, other: &Self) -> bool {
        self.matches(&other.0)
    }
}

impl Eq for Ident {}

impl Hash for Ident {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded().for_each(|letter| letter.hash(state));
    }
}

impl<T: AsRef<str>> From<T> for Ident {
    fn from(name: T) -> Self {
        Self::new(name.as_ref())
    }
}

impl fmt::Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() && self.0.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return f.write_str(&self.0);
        }
        f.write_str("\"")?;
        for letter in self.0.chars() {
            match letter {
                '"' => f.write_str("\"\"")?,
                control if control.is_control() => write!(f, "{}", control.escape_default())?,
                other => write!(f, "{other}")?,
            }
        }
        f.write_str("\"")
    }
}

/// Splits `a.b."c.d"` into its names. Double quotes keep a dot; two in a row stand for one.
pub fn split_name(text: &str) -> Result<Vec<Ident>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut quoted = false;
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '"' if quoted && letters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => quoted = !quoted,
            '.' if !quoted => parts.push(std::mem::take(&mut part)),
            other => part.push(other),
        }
    }
    parts.push(part);
    if quoted || parts.iter().any(String::is_empty) {
        return Err(Error::config(format!("the name {text:?} has an empty part or an unclosed quote")));
    }
    Ok(parts.into_iter().map(Ident).collect())
}

/// A table as a user names it: `table`, `schema.table` or `catalog.schema.table`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableName {
    /// The catalog, if named.
    pub catalog: Option<Ident>,
    /// The schema, if named.
    pub schema: Option<Ident>,
    /// The table.
    pub table: Ident,
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = split_name(text)?.into_iter().rev();
        match (parts.next(), parts.next(), parts.next(), parts.next()) {
            (Some(table), schema, catalog, None) => Ok(Self { catalog, schema, table }),
            _ => Err(Error::config(format!(
                "the name {text:?} has too many parts: use table, schema.table or catalog.schema.table"
            ))),
        }
    }
}

/// A schema, with the source's defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SchemaId {
    /// The catalog, on sources that have catalogs.
    pub catalog: Option<Ident>,
    /// The schema's own name.
    pub name: Ident,
}

impl SchemaId {
    /// The table of this name in this schema.
    pub fn table(&self, name: impl Into<Ident>) -> TableId {
        TableId { schema: self.clone(), name: name.into() }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.catalog {
            Some(catalog) => write!(f, "{catalog}.{}", self.name),
            None => self.name.fmt(f),
        }
    }
}

/// A table or view, with the source's defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableId {
    /// The schema that holds it.
    pub schema: SchemaId,
    /// The table's own name.
    pub name: Ident,
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// The caller's name for one load. However often it is run, its rows land in a table once.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LoadId(String);

impl LoadId {
    /// The longest id, in bytes.
    pub const MAX_LEN: usize = 256;

    /// Any text of 1 to [`Self::MAX_LEN`] bytes. Case matters.
    pub fn new(id: impl Into<String>) -> Result<Self> {
        let id = id.into();
        if id.is_empty() || id.len() > Self::MAX_LEN {
            return Err(Error::config(format!("a load id has 1 to {} bytes, not {}", Self::MAX_LEN, id.len())));
        }
        Ok(Self(id))
    }

    /// The id as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id as one word that any catalog can store: ASCII letters, digits, `-`, `_`, `.` and `%` escapes.
    pub fn escaped(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        utf8_percent_encode(&self.0, ESCAPED).to_string()
    }

    /// The id that was [escaped](Self::escaped) as this word.
    pub fn from_escaped(word: &str) -> Option<Self> {
        Self::new(percent_decode_str(word).decode_utf8().ok()?).ok()
    }
}

impl fmt::Display for LoadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_dots_and_quotes_in_a_name() {
        let name: TableName = r#"Sales."a.b""c""#.parse().unwrap();
        assert_eq!(name.catalog, None);
        assert_eq!(name.schema, Some("sales".into()));
        assert_eq!(name.table.as_str(), r#"a.b"c"#);
        assert_eq!(name.table.to_string(), r#""a.b""c""#);
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in ["", "a..b", "a.b.c.d", "\"a", "a."] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }
}
