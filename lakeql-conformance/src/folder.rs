//! Input that stands for a folder of files, of which a write is to take the new ones.

use std::sync::Arc;

use async_trait::async_trait;
use lakeql_core::{Column, Error, FileSet, InputFile, OpenRecords, Records, Result};
use twox_hash::XxHash3_64;

use crate::data::Data;

/// Each file's name and rows.
#[derive(Debug, Clone)]
pub(crate) struct Folder {
    pub files: Vec<(String, Data)>,
    /// What a listing tells of each, beside its rows.
    pub time: u64,
}

impl Folder {
    /// A file for each row, named after it.
    pub fn of_rows(data: &Data) -> Self {
        let file = |(at, row)| (format!("{at} {row:?}"), Data { rows: vec![Vec::clone(row)], ..data.clone() });
        Self { files: data.rows.iter().enumerate().map(file).collect(), time: 0 }
    }

    fn digest(&self, at: usize) -> u64 {
        XxHash3_64::oneshot(format!("{:?}", self.files[at].1.rows).as_bytes())
    }
}

#[async_trait]
impl OpenRecords for Folder {
    async fn open(self: Box<Self>, _table: &[Column]) -> Result<Records> {
        Err(Error::input("the write asked for all files, and not the new ones"))
    }

    fn new_files(&self) -> Option<Arc<dyn FileSet>> {
        Some(Arc::new(self.clone()))
    }
}

#[async_trait]
impl FileSet for Folder {
    async fn list(&self) -> Result<Vec<InputFile>> {
        Ok(self
            .files
            .iter()
            .enumerate()
            .map(|(at, (name, _))| InputFile::new(name, self.digest(at) ^ self.time))
            .collect())
    }

    async fn digests(&self, files: &[usize]) -> Result<Vec<u64>> {
        Ok(files.iter().map(|at| self.digest(*at)).collect())
    }

    fn only(&self, files: &[usize]) -> Box<dyn OpenRecords> {
        Box::new(
            files.iter().map(|at| self.files[*at].1.clone()).reduce(|all, next| all.plus(&next)).unwrap_or_default(),
        )
    }
}

#[async_trait]
impl OpenRecords for Data {
    async fn open(self: Box<Self>, _table: &[Column]) -> Result<Records> {
        Ok(self.records())
    }
}
