//! `lakeql.toml`, and finding a source with or without it.

mod section;
mod write;

use std::path::{Path, PathBuf};

use lakeql_core::{Error, Result};

pub use self::section::Section;
pub(crate) use self::write::{Overrides, WriteConfig, storage_options};
use crate::address::Address;

const DEFAULT_FILE: &str = "lakeql.toml";

pub(crate) struct ConfigFile {
    path: PathBuf,
    sources: Section,
}

impl ConfigFile {
    pub fn read_default() -> Result<Option<Self>> {
        let path = Path::new(DEFAULT_FILE);
        path.exists().then(|| Self::read(path)).transpose()
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::config(format!("cannot read {}: {error}", path.display())).with_source(error))?;
        let table = text.parse().map_err(|error: toml::de::Error| {
            // The error's own display quotes the line, which may hold a secret.
            let before = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(before).filter(|byte| *byte == b'\n').count();
            Error::config(format!("{}, line {line}: {}", path.display(), error.message()))
        })?;
        let mut top = Section::top(path, table);
        let sources = top.section("sources")?;
        top.finish()?;
        Ok(Self { path: path.into(), sources })
    }
}

/// A file in a folder above the current one. It is never read unasked, as it may be someone else's.
fn file_above() -> Option<PathBuf> {
    std::env::current_dir().ok()?.ancestors().map(|folder| folder.join(DEFAULT_FILE)).find(|path| path.is_file())
}

/// A source with the settings that its adapter has yet to read.
pub(crate) struct Source {
    pub address: Address,
    pub access: Access,
    pub settings: Section,
}

pub(crate) enum Access {
    /// A URL or folder given directly, which may be written to where its adapter can.
    Unnamed,
    /// With the reason that a change is refused.
    ReadOnly(String),
    ReadWrite,
}

impl Source {
    /// The configured source of this name, or else the URL or folder that the text spells.
    pub fn find(text: &str, file: Option<ConfigFile>) -> Result<Self> {
        let could_be_name = !text.contains(std::path::is_separator) && !Path::new(text).is_dir();
        let new_folder = format!("For a new folder, write {:?}", format!("./{text}"));
        let Some(mut file) = file else {
            let source = Self::unnamed(text)?;
            return match could_be_name.then(file_above).flatten() {
                Some(path) => Err(Error::config(format!("there is no {DEFAULT_FILE} here to name {text:?}"))
                    .advise(format_args!("If you meant {}, give it as `config`. {new_folder}", path.display()))),
                None => Ok(source),
            };
        };
        let names = file.sources.keys();
        if names.iter().any(|name| name == text) {
            return Self::named(text, &file.path, file.sources.section(text)?);
        }
        let source = Self::unnamed(text)?;
        if could_be_name && !names.is_empty() {
            let (path, names) = (file.path.display(), names.join(", "));
            return Err(Error::config(format!("{path} has no source {text:?}, only {names}")).advise(new_folder));
        }
        Ok(source)
    }

    fn unnamed(text: &str) -> Result<Self> {
        let address = Address::parse(text, Path::new(""))?;
        Ok(Self { address, access: Access::Unnamed, settings: Section::default() })
    }

    fn named(name: &str, path: &Path, mut settings: Section) -> Result<Self> {
        let url = settings.required_text("url")?;
        let address = Address::parse(&url, settings.folder()).map_err(|error| settings.within("url", error))?;
        let access = match settings.choice("access", &[("read_only", false), ("read_write", true)])? {
            Some(true) => Access::ReadWrite,
            _ => Access::ReadOnly(format!(
                "source {name} is read-only until {} gives it access = \"read_write\"",
                path.display()
            )),
        };
        Ok(Self { address, access, settings })
    }
}
