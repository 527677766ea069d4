//! Where a table keeps the record of the files that it has had.

use async_trait::async_trait;

use crate::{Result, TableId};

/// Texts that a table keeps for lakeql, each under a name of lower-case letters, digits and `_`. They outlast its
/// versions, and go when it is dropped. Without this they are [notes](super::Writes::put_note).
#[async_trait]
pub trait FilePages: Send + Sync {
    /// The name and text of each; none if the table is missing. One that is removed meanwhile may be left out.
    async fn pages(&self, table: &TableId) -> Result<Vec<(String, String)>>;

    /// Stores these for good, and no earlier removes those. With `false` it did neither, and they become notes.
    async fn put_pages(&self, _table: &TableId, _pages: &[(String, String)], _removed: &[String]) -> Result<bool> {
        Ok(false)
    }
}

/// How the name of a table property that holds a page starts, in formats that keep them so.
pub const PAGE_PROPERTY_PREFIX: &str = "lakeql.files.";
