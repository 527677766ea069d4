//! The storage of a table's URLs, opened once for each bucket and credential.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use lakeql_core::adapter::StorageKey;
use lakeql_core::{Error, Result, StorageOps, TableId};
use lakeql_storage::{Credentials, Secrets, Storage};
use object_store::CredentialProvider;

use super::client::Client;
use super::grant::{Grant, Vended};
use super::lease::Lease;
use crate::LoadedTable;

/// Some catalogs vend new credentials with each load, so the open storages are forgotten from time to time.
const MOST_OPEN: usize = 32;
const LOCAL: &str = "/";

#[derive(Default)]
pub(super) struct Storages {
    open: Mutex<HashMap<Recipe, Arc<dyn StorageOps>>>,
}

/// All that tells one storage from another. It holds secrets, and so has no `Debug`.
#[derive(Default, PartialEq, Eq, Hash)]
struct Recipe {
    root: String,
    options: Vec<(&'static str, String)>,
    /// Whose credential is used, and its parts.
    vended: Option<(TableId, String)>,
}

/// A recipe being made for one URL.
struct Request<'a> {
    client: &'a Arc<Client>,
    table: &'a TableId,
    url: &'a str,
    grant: Grant<'a>,
    secrets: Secrets,
    recipe: Recipe,
}

impl Storages {
    pub fn locate(
        &self,
        client: &Arc<Client>,
        table: &LoadedTable,
        url: &str,
    ) -> Result<(Arc<dyn StorageOps>, StorageKey)> {
        let (root, path) = match split(url)? {
            (LOCAL, path) => on_shared_disk(table, path)?,
            (bucket, path) => (bucket.into(), path),
        };
        let (grant, recipe) = (Grant::new(&table.access, url), Recipe { root, ..Recipe::default() });
        let mut request = Request { client, table: &table.id, url, grant, secrets: Secrets::default(), recipe };
        let provider = request.read_grant()?;
        let Request { recipe, secrets, .. } = request;

        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let storage = match open.get(&recipe) {
            Some(storage) => storage.clone(),
            None => {
                let given = client.config.storage.clone();
                let mut options = recipe.options.iter().fold(given, |options, (name, value)| options.set(name, value));
                if let Some(provider) = provider {
                    options = options.credentials(provider, secrets);
                }
                let storage = Storage::open(&recipe.root, &options).map_err(|error| advised(error, client, &recipe))?;
                if open.len() >= MOST_OPEN {
                    open.clear();
                }
                open.entry(recipe).or_insert(Arc::new(storage)).clone()
            }
        };
        Ok((storage, StorageKey::parse(path.trim_end_matches('/'))?))
    }
}

impl Request<'_> {
    fn read_grant(&mut self) -> Result<Option<Credentials>> {
        let mut options = Vec::new();
        let provider = match self.url.split(':').next().unwrap_or_default() {
            "s3" | "s3a" => {
                let lease = self.lease()?;
                // The user's own keys go only where the user sends them.
                options.extend(lease.iter().flat_map(|_| self.grant.s3_address()));
                options.extend(self.grant.s3_encryption()?);
                lease.map(Credentials::S3)
            }
            "abfs" | "abfss" | "az" => self.lease()?.map(Credentials::Azure),
            "gs" => {
                let lease = self.lease()?;
                options
                    .extend(lease.as_ref().and(self.grant.get("gcs.service.host")).map(|url| ("google_base_url", url)));
                lease.map(Credentials::Gcs)
            }
            _ => None,
        };
        self.recipe.options = options.into_iter().map(|(name, value)| (name, value.into())).collect();
        Ok(provider)
    }

    fn lease<C: Vended>(&mut self) -> Result<Option<Arc<dyn CredentialProvider<Credential = C>>>> {
        let Some(first) = self.grant.credential::<C>(&self.secrets)? else { return Ok(None) };
        self.recipe.vended = Some((self.table.clone(), first.0.parts().join(" ")));
        Ok(Some(Arc::new(Lease::new(self.client, self.table, self.url, first, &self.secrets))))
    }
}

/// The root of the bucket or file system, and the path below it. Iceberg escapes nothing in a URL.
fn split(url: &str) -> Result<(&str, &str)> {
    // Hadoop spells a local file with one slash.
    if let Some(path) = ["file:///", "file:/", "/"].iter().find_map(|start| url.strip_prefix(start)) {
        if !path.starts_with('/') {
            return Ok((LOCAL, path));
        }
    } else if let Some((scheme @ ("s3" | "s3a" | "abfs" | "abfss" | "az" | "gs"), rest)) = url.split_once("://") {
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        return Ok((&url[..scheme.len() + "://".len() + bucket.len()], path));
    }
    let scheme = url.split(':').next().unwrap_or_default();
    Err(Error::unsupported(format!(
        "the table's files are at a {scheme:?} URL, and not on S3, Azure, GCS or a local disk"
    )))
}

/// The folder to open for a local path, and the path below it. Deletes take emptied folders with them up to that
/// folder, so it is the warehouse where it can be.
fn on_shared_disk<'a>(table: &'a LoadedTable, path: &'a str) -> Result<(String, &'a str)> {
    let local = |url| split(url).ok().filter(|(root, _)| *root == LOCAL).map(|(_, path)| path);
    let warehouse = local(table.metadata.location()).and_then(|folder| Path::new(folder).ancestors().nth(2)?.to_str());
    // Files written to this machine's disk are lost to a catalog that means another's. A staged table has no file yet.
    if let Some(proof) = table.metadata_location.as_deref().and_then(local).or(warehouse)
        && !Path::new(LOCAL).join(proof).exists()
    {
        let table = &table.id;
        return Err(Error::unsupported(format!(
            "the files of {table} are on a disk that this machine does not share: /{proof} is missing here"
        )));
    }
    let inside =
        warehouse.and_then(|folder| Some((format!("/{folder}"), path.strip_prefix(folder)?.strip_prefix('/')?)));
    Ok(inside.unwrap_or((LOCAL.into(), path)))
}

fn advised(error: Error, client: &Client, recipe: &Recipe) -> Error {
    let config = &client.config;
    if recipe.vended.is_some() {
        error.context("with the catalog's settings for storage")
    } else if error.kind() == lakeql_core::ErrorKind::Auth
        && config.vended_credentials
        && !config.may_carry_secrets(&config.url)
    {
        error.advise("The catalog has no TLS, so it is asked for credentials only with allow_plain_credentials")
    } else {
        error
    }
}
