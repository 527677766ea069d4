//! Listing objects in a store.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use lakeql_core::{Error, Result};
use lakeql_storage::object_store::{self, ObjectMeta, ObjectStoreExt, path::Path as Key};
use lakeql_storage::{Storage, StorageOptions};

use super::{Keys, Listed, Origin, Rules, is_pattern, no_data, unreadable};
use crate::format::is_data_name;
use crate::options::Options;
use crate::parallel::{AT_ONCE, detached};
use crate::source::{Bucket, Object};

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The buckets that have been opened.
pub(super) struct Stores {
    options: StorageOptions,
    buckets: HashMap<String, Arc<Bucket>>,
}

impl Stores {
    pub fn new(options: &Options) -> Self {
        Self { options: options.storage.clone().unwrap_or_else(StorageOptions::from_env), buckets: HashMap::new() }
    }

    /// Until it is checked, a URL is kept out of messages, as it may hold a secret.
    pub fn place(&mut self, url: &str) -> Result<Place> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        // Tables remember these names, so a store has one spelling.
        let scheme = match &*scheme.to_ascii_lowercase() {
            "s3" | "s3a" => "s3",
            "abfs" | "abfss" => "abfss",
            "az" => "az",
            "gs" => "gs",
            other => {
                let usable = "use a path, or s3://, abfss://, az:// or gs://";
                return Err(Error::config(format!("input is not read from {other}:// URLs; {usable}")));
            }
        };
        // A question mark is also a wildcard.
        let is_query = |after: &str| after.split('/').next().is_some_and(|name| name.contains('='));
        if key.split('?').skip(1).any(is_query) {
            return Err(Error::config("an input's URL takes no query; give credentials in the environment"));
        }
        let root = format!("{scheme}://{authority}");
        let bucket = match self.buckets.get(&root) {
            Some(bucket) => bucket.clone(),
            None => Arc::new(Bucket::new(Storage::open(&root, &self.options)?, root.clone())),
        };
        self.buckets.insert(root, bucket.clone());
        let is_folder = key.is_empty() || key.ends_with('/');
        let key = Key::parse(key).map_err(|error| Error::config(format!("the URL is not usable: {error}")))?;
        Ok(Place { bucket, key, is_folder })
    }
}

/// An object, a folder or a pattern.
pub(super) struct Place {
    bucket: Arc<Bucket>,
    key: Key,
    is_folder: bool,
}

impl Place {
    pub async fn list(self, rules: &Rules) -> Result<Vec<Listed>> {
        let path = PathBuf::from(self.bucket.url(&self.key));
        let failed = |error| self.bucket.storage.failure(format_args!("list {}", path.display()), &error);
        let named = match self.is_folder {
            true => None,
            false => match self.bucket.store.head(&self.key).await {
                Ok(object) if object.size > 0 => return Ok(vec![self.listed(object, path.as_path().into())]),
                Ok(object) => Some(Ok(object)),
                Err(object_store::Error::NotFound { .. }) => None,
                // A policy may cover only what is below a folder.
                Err(error @ object_store::Error::PermissionDenied { .. }) => Some(Err(error)),
                Err(error) => return Err(failed(error)),
            },
        };
        let parts = Vec::from_iter(self.key.parts());
        let wild = parts.iter().position(|part| is_pattern(part.as_ref().as_ref()));
        let root = Key::from_iter(parts[..wild.unwrap_or(parts.len())].iter().cloned());
        let pattern = |text: &str| Pattern::new(text).map_err(|error| unreadable(&path, error));
        let objects = match wild.map(|at| parts[at].as_ref()).filter(|first| *first != "**") {
            Some(first) => self.objects_matching(&root, &pattern(first)?).await,
            None => self.objects(root.clone()).await,
        };
        let objects = objects.map_err(failed)?;
        let is_file_name = wild.is_none() && !self.is_folder && path.extension().is_some() && is_data_name(&path);
        match named.filter(|_| objects.is_empty()) {
            Some(Ok(object)) if !is_marker(&object) => return Ok(vec![self.listed(object, path.as_path().into())]),
            Some(Err(error)) if wild.is_none() => return Err(failed(error)),
            None if objects.is_empty() && is_file_name => return Err(unreadable(&path, "there is no such object")),
            _ => {}
        }
        let pattern = wild.map(|_| pattern(&path.to_string_lossy())).transpose()?;
        let (root, own_rules) = (PathBuf::from(self.bucket.url(&root)), rules.clone());
        let listed = detached(move || self.choose(objects, root.into(), pattern, &own_rules)).await?;
        if listed.is_empty() && !rules.may_be_empty { Err(no_data(&path)) } else { Ok(listed) }
    }

    fn choose(
        &self,
        objects: Vec<ObjectMeta>,
        root: Arc<Path>,
        pattern: Option<Pattern>,
        rules: &Rules,
    ) -> Result<Vec<Listed>> {
        let objects = objects.into_iter().filter(|object| !is_marker(object));
        let mut objects: HashMap<_, _> = objects.map(|it| (PathBuf::from(self.bucket.url(&it.location)), it)).collect();
        let keys = Keys::new(objects.keys());
        objects.retain(|path, object| object.size > 0 || !keys.has_folder(path));
        let paths = match pattern {
            Some(pattern) => {
                let matches = keys.all().filter(|entry| pattern.matches_path_with(&entry.path, MATCHING));
                rules.in_matches(&keys, matches.cloned().collect())?
            }
            None => rules.in_folder(&keys, &root)?,
        };
        Ok(paths.iter().filter_map(|path| objects.remove(path)).map(|it| self.listed(it, root.clone())).collect())
    }

    fn listed(&self, object: ObjectMeta, root: Arc<Path>) -> Listed {
        let identity = self.bucket.url(&object.location);
        let origin = Origin::Object(Arc::new(Object::new(self.bucket.clone(), object)));
        Listed { path: identity.clone().into(), root, identity, origin }
    }

    /// All that are below a folder.
    async fn objects(&self, folder: Key) -> object_store::Result<Vec<ObjectMeta>> {
        self.bucket.store.list(Some(&folder)).try_collect().await
    }

    /// Those in a folder, and below such of its folders as match. The others may hold millions.
    async fn objects_matching(&self, folder: &Key, pattern: &Pattern) -> object_store::Result<Vec<ObjectMeta>> {
        let mut level = self.bucket.store.list_with_delimiter(Some(folder)).await?;
        level.common_prefixes.retain(|key| key.filename().is_some_and(|name| pattern.matches_with(name, MATCHING)));
        let below = stream::iter(level.common_prefixes).map(|key| self.objects(key)).buffered(AT_ONCE);
        level.objects.extend(below.try_concat().await?);
        Ok(level.objects)
    }
}

/// Whether it is an empty object by which a console or a tool stands for a folder.
fn is_marker(object: &ObjectMeta) -> bool {
    object.size == 0 && object.location.extension().is_none()
}
