//! Reading and storing the pages of a table's record of files: in the table where it can hold them, else as notes.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Job, Target};
use crate::model::file_record::{FileBatch, Page};
use crate::model::scratch::{self, Role};
use crate::{Error, Result};

const READS_AT_ONCE: usize = 4;

impl Target {
    /// Notes come first, as a page only ever moves from there into the table.
    pub(super) async fn pages(&self) -> Result<Vec<Page>> {
        let mut notes = self.source.tables(&self.id.schema, scratch::PREFIX).await?;
        notes.retain(|note| self.names.parse(note.name.as_str()).is_some_and(|it| it.role == Role::FILES));
        let read = stream::iter(notes).map(|note| async move {
            let text = self.writer.tables.read_note(&self.id.schema.table(note.name.clone())).await?;
            Ok::<_, Error>(Vec::from_iter(text.map(|text| (note.name.as_str().to_owned(), true, text))))
        });
        let mut texts = read.buffered(READS_AT_ONCE).try_concat().await?;
        if let Some(own) = &self.writer.file_pages {
            texts.extend(own.pages(&self.id).await?.into_iter().map(|(name, text)| (name, false, text)));
        }
        let unreadable = || {
            Error::unsupported(format!("the record of the files of {} is not one that this lakeql can read", self.id))
        };
        texts
            .into_iter()
            .map(|(name, is_note, text)| Page::parse(name, is_note, &text).ok_or_else(unreadable))
            .collect()
    }
}

impl Job {
    /// Stores the batch of new files, if it is one, which counts for nothing until the commit. Says whether as notes.
    pub(super) async fn store_files(&self) -> Result<bool> {
        let (Some(batch), target) = (&self.options.files, &self.target) else { return Ok(false) };
        let as_notes = !self.put_pages(batch).await?;
        for (name, text) in self.named(batch).iter().filter(|_| as_notes) {
            let note = target.id.schema.table(name.as_str());
            target.creating_schema(&note.schema, || target.writer.tables.put_note(&note, text)).await?;
        }
        self.drop_notes(batch.absorbed.iter().filter(|page| page.is_note).map(|page| page.name.clone()).collect())
            .await?;
        Ok(as_notes)
    }

    /// Moves those notes into a table that was not there to hold them.
    pub(super) async fn adopt_files(&self) -> Result<()> {
        match self.options.files.as_ref().filter(|_| self.existing().is_none()) {
            Some(batch) if self.put_pages(batch).await? => {
                self.drop_notes(self.named(batch).into_iter().map(|(name, _)| name).collect()).await
            }
            _ => Ok(()),
        }
    }

    async fn put_pages(&self, batch: &FileBatch) -> Result<bool> {
        let Some(own) = &self.target.writer.file_pages else { return Ok(false) };
        let removed = batch.absorbed.iter().filter(|page| !page.is_note).map(|page| page.name.clone());
        own.put_pages(&self.target.id, &self.named(batch), &Vec::from_iter(removed)).await
    }

    fn named(&self, batch: &FileBatch) -> Vec<(String, String)> {
        (0..)
            .map(|stamp| self.target.names.name(Role::FILES, &self.target.run, stamp))
            .zip(batch.texts.clone())
            .collect()
    }

    async fn drop_notes(&self, names: Vec<String>) -> Result<()> {
        for name in names {
            self.target.writer.tables.drop_note(&self.target.id.schema.table(name)).await?;
        }
        Ok(())
    }
}
