//! Input that is made of files, of which a write takes only those that its table has not had.

use async_trait::async_trait;

use super::OpenRecords;
use crate::Result;

/// The files that an input stands for. The methods take positions in [`list`](Self::list), in rising order.
#[async_trait]
pub trait FileSet: Send + Sync {
    /// Every file, in the order of reading, without opening any. There may be none. Each call gives the same list.
    async fn list(&self) -> Result<Vec<InputFile>>;

    /// For each of these files, a hash that stays the same while its content does.
    /// It fails if a file is no longer as it was listed.
    async fn digests(&self, files: &[usize]) -> Result<Vec<u64>>;

    /// The input of these files alone. Reading fails if one is no longer as it was listed.
    fn only(&self, files: &[usize]) -> Box<dyn OpenRecords>;
}

/// One file of a [`FileSet`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputFile {
    /// What it is known by, however it was reached: its whole path or URL. It holds no secret.
    pub name: String,
    /// A hash of what a listing tells of it, such as size and time. While that stays, its content is not looked at.
    pub stamp: u64,
}

impl InputFile {
    /// A file of this name and stamp. Tables store both, so neither may differ between runs or releases.
    pub fn new(name: impl Into<String>, stamp: u64) -> Self {
        Self { name: name.into(), stamp }
    }
}
