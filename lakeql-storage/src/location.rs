//! Reading a storage URL or folder.

use std::path::{Component, PathBuf};

use lakeql_core::{Error, Result};
use object_store::path::Path;
use url::Url;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Cloud {
    S3,
    Azure,
    Gcs,
}

pub(crate) enum Backend {
    /// With the URL of the bucket or container.
    Cloud(Cloud, String),
    Folder(PathBuf),
    Memory,
}

pub(crate) struct Location {
    pub backend: Backend,
    /// The base as engines take it: unescaped, with no `/` at the end.
    pub spelled: String,
    /// The base, percent-encoded, with a `/` at the end.
    pub url: Url,
    /// The base's path from the root of the store.
    pub prefix: Path,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return Self::folder(text.as_ref());
        };
        let scheme = scheme.to_ascii_lowercase();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let root = format!("{scheme}://{authority}");
        let backend = match scheme.as_str() {
            "s3" | "s3a" => Backend::Cloud(Cloud::S3, root.clone()),
            "az" | "abfs" | "abfss" => Backend::Cloud(Cloud::Azure, root.clone()),
            "gs" => Backend::Cloud(Cloud::Gcs, root.clone()),
            "memory" => Backend::Memory,
            "file" => {
                let url = Url::parse(text).ok().filter(|url| url.query().is_none() && url.fragment().is_none());
                let folder = url.and_then(|url| url.to_file_path().ok());
                return Self::folder(&folder.ok_or_else(|| Error::config("a file URL is file:///absolute/path"))?);
            }
            _ => {
                return Err(Error::config(format!(
                    "storage URLs do not start with {scheme:?}; use s3://, abfss://, az://, gs://, file:// or a folder"
                )));
            }
        };
        // The URL is left out of these messages, as what is wrong with it may be a secret.
        let names_container = matches!(backend, Backend::Cloud(Cloud::Azure, _));
        if rest.contains(['?', '#']) || authority.contains(':') || (authority.contains('@') && !names_container) {
            return Err(Error::config(
                "a storage URL holds only a bucket and a path; give credentials and the endpoint in the environment",
            ));
        }
        if authority.is_empty() && !matches!(backend, Backend::Memory) {
            return Err(Error::config(format!("the storage URL names no bucket; write {scheme}://bucket/path")));
        }
        let unusable = |why: &dyn std::fmt::Display| Error::config(format!("the storage URL is not usable: {why}"));
        let prefix = Path::parse(path).map_err(|error| unusable(&error))?;
        let mut url = Url::parse(&format!("{root}/")).map_err(|error| unusable(&error))?;
        url.path_segments_mut()
            .map_err(|()| unusable(&"it has no path"))?
            .pop_if_empty()
            .extend(prefix.parts())
            .push("");
        let spelled = if prefix.as_ref().is_empty() { root } else { format!("{root}/{prefix}") };
        Ok(Self { backend, spelled, url, prefix })
    }

    fn folder(given: &std::path::Path) -> Result<Self> {
        let unusable = |why: &dyn std::fmt::Display| Error::config(format!("{given:?} is not a usable folder: {why}"));
        let mut folder = PathBuf::new();
        for component in std::path::absolute(given).map_err(|error| unusable(&error))?.components() {
            if component == Component::ParentDir {
                // Above a link lies the parent of its target.
                folder = folder.canonicalize().unwrap_or(folder);
                folder.pop();
            } else {
                folder.push(component);
            }
        }
        let url = Url::from_directory_path(&folder).map_err(|()| unusable(&"it has no URL"))?;
        let prefix = Path::from_url_path(url.path()).map_err(|error| unusable(&error))?;
        let spelled = if prefix.as_ref().is_empty() { "file://".into() } else { format!("file:///{prefix}") };
        Ok(Self { backend: Backend::Folder(folder), spelled, url, prefix })
    }
}
