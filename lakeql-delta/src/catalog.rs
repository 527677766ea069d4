//! Schemas and tables as folders.

use std::fmt::Write;
use std::fs;

use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::{StorageKey, blocking};
use lakeql_core::{Error, Ident, Result, SchemaId, StorageOps, TableId, TableName};
use lakeql_storage::Storage;

use crate::log::{Log, REQUESTS_AT_ONCE};

pub(crate) const DEFAULT_SCHEMA: &str = "main";

/// What file systems allow, in bytes.
const LONGEST_FOLDER_NAME: usize = 255;

/// Not `%`, which engines that take a table's URL disagree about.
const ESCAPE: char = '@';

pub(crate) fn resolve(name: &TableName) -> Result<TableId> {
    refuse_catalog(name.catalog.as_ref())?;
    let schema = name.schema.as_ref().map_or_else(|| DEFAULT_SCHEMA.into(), Ident::to_lowercase);
    Ok(SchemaId { catalog: None, name: schema }.table(name.table.to_lowercase()))
}

pub(crate) fn refuse_catalog(catalog: Option<&Ident>) -> Result<()> {
    catalog.map_or(Ok(()), |catalog| {
        Err(Error::config(format!(
            "the embedded lake has no catalogs, so none named {catalog}; write table or schema.table, \
             or choose the source that has this catalog"
        )))
    })
}

pub(crate) fn table_folder(storage: &Storage, table: &TableId) -> Result<StorageKey> {
    folder_in(storage, &schema_folder(storage, &table.schema)?, &table.name)
}

fn schema_folder(storage: &Storage, schema: &SchemaId) -> Result<StorageKey> {
    refuse_catalog(schema.catalog.as_ref())?;
    folder_in(storage, &StorageKey::default(), &schema.name)
}

/// On a local disk, a folder that another tool spelled in its own way, such as `Orders`, counts too.
fn folder_in(storage: &Storage, parent: &StorageKey, name: &Ident) -> Result<StorageKey> {
    let own = folder_name(name)?;
    let other = storage.local_folder().map(|base| base.join(parent.as_str())).and_then(|parent| {
        let entries = fs::read_dir(&parent).ok().filter(|_| !parent.join(&own).exists())?;
        let folders = entries.flatten().filter(|entry| entry.path().is_dir());
        folders.filter_map(|entry| entry.file_name().into_string().ok()).filter(|found| name_of(found) == *name).min()
    });
    parent.join(&other.unwrap_or(own))
}

fn folder_name(name: &Ident) -> Result<String> {
    let mut folder = String::new();
    for letter in name.to_lowercase().as_str().chars() {
        if letter.is_alphanumeric() || matches!(letter, '_' | '-') {
            folder.push(letter);
            continue;
        }
        for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
            write!(folder, "{ESCAPE}{byte:02x}").expect("a string takes any text");
        }
    }
    if folder == crate::log::FOLDER {
        // The schema's folder would look like a table.
        folder.replace_range(..1, &format!("{ESCAPE}5f"));
    }
    if folder.is_empty() || folder.len() > LONGEST_FOLDER_NAME {
        return Err(Error::config(format!(
            "the name {name} takes {} bytes as a folder, which has 1 to {LONGEST_FOLDER_NAME}",
            folder.len()
        )));
    }
    Ok(folder)
}

fn name_of(folder: &str) -> Ident {
    let escaped = folder.replace('%', "%25").replace(ESCAPE, "%");
    Ident::new(percent_encoding::percent_decode_str(&escaped).decode_utf8_lossy()).to_lowercase()
}

async fn names_in(storage: &Storage, parent: &StorageKey) -> Result<Vec<Ident>> {
    let folders = storage.list_level(parent).await?.folders;
    let reached = |folder: &StorageKey| {
        let name = name_of(folder.name());
        let visible = !folder.name().starts_with('.');
        (visible && folder_in(storage, parent, &name).is_ok_and(|own| own == *folder)).then_some(name)
    };
    let mut names: Vec<_> = folders.iter().filter_map(reached).collect();
    names.sort_by(|left, right| left.as_str().cmp(right.as_str()));
    Ok(names)
}

pub(crate) async fn schemas(storage: &Storage) -> Result<Vec<SchemaId>> {
    let names = names_in(storage, &StorageKey::default()).await?;
    Ok(names.into_iter().map(|name| SchemaId { catalog: None, name }).collect())
}

pub(crate) async fn tables(
    storage: &Storage,
    schema: &SchemaId,
    wanted: &(dyn Fn(&Ident) -> bool + Sync),
) -> Result<Vec<Ident>> {
    let mut names = names_in(storage, &schema_folder(storage, schema)?).await?;
    names.retain(wanted);
    let entry = |name: Ident| async move {
        let exists = Log::open(storage, &schema.table(name.clone()))?.exists().await?;
        Ok(exists.then_some(name))
    };
    let entries: Result<Vec<_>> = stream::iter(names).map(entry).buffered(REQUESTS_AT_ONCE).try_collect().await;
    Ok(entries?.into_iter().flatten().collect())
}

/// An object store has no empty folders: there, a schema shows once it has a table.
pub(crate) async fn create_schema(storage: &Storage, schema: &SchemaId) -> Result<()> {
    let key = schema_folder(storage, schema)?;
    let Some(folder) = storage.local_folder().map(|base| base.join(key.as_str())) else { return Ok(()) };
    let created = blocking(move || -> std::io::Result<()> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&folder)?;
        for parent in folder.ancestors().skip(1).take(missing) {
            // Not every system can sync a folder.
            let _ = fs::File::open(parent).and_then(|parent| parent.sync_all());
        }
        Ok(())
    });
    let failed = |error| Error::storage(format!("cannot create {}: {error}", storage.url(&key))).with_source(error);
    created.await?.map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_one_folder_that_reads_back_as_the_name() {
        for name in ["Orders", "..", "a/b", "a b", "50%", "@20", "é", "_delta_log", "a\0\n", "x#1", "😀"] {
            let folder = folder_name(&name.into()).unwrap();
            assert!(folder.chars().all(|c| c.is_alphanumeric() || "_-@".contains(c)), "{folder}");
            assert_ne!(folder, "_delta_log");
            assert_eq!(name_of(&folder), name.into());
        }
        assert!(folder_name(&"/".repeat(86).into()).unwrap_err().message().contains("258 bytes"));
    }
}
