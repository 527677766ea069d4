//! Narrowing a write to the files that its table has not had.
//!
//! They become the table's next batch, under a load id that only one run can land. So whatever makes a load id safe
//! against crashes and rivals does the same for files.

use std::sync::Arc;

use super::refusals::check_options;
use super::{Strategy, Target, Task};
use crate::model::file_record::{FileRecord, Link, Loaded};
use crate::model::scratch::file_batch_id;
use crate::{
    Condition, Error, FileSet, Input, InputFile, LoadStrategy, Result, TableId, TableName, WriteOptions, WriteRequest,
};

/// A rival that merges pages can hide one from a reader for a moment.
const READINGS: usize = 3;

pub(super) struct NewFiles<'a, S> {
    strategy: &'a S,
    name: TableName,
    load: LoadStrategy,
    options: WriteOptions,
    files: Arc<dyn FileSet>,
    pub table: TableId,
    dry_run: bool,
    /// The number of the batch that was last made. If another is asked for, a rival has landed it.
    taken: u64,
}

impl<'a, S: Strategy> NewFiles<'a, S> {
    /// `None` if the write takes all its input.
    pub fn of(strategy: &'a S, request: &WriteRequest, dry_run: bool) -> Result<Option<Self>> {
        let Input::Deferred(input) = &request.input else { return Ok(None) };
        let Some(files) = input.new_files() else { return Ok(None) };
        check_options(&request.load, &request.options)?;
        if request.options.load_id.is_some() {
            return Err(Error::config("`new_files` loads each file once by itself, and takes no load id"));
        } else if request.load == LoadStrategy::FullLoadAppend {
            return Err(Error::config("full_load_append is two commits, and `new_files` needs one")
                .advise("Write the two tables with append and full_load"));
        }
        let (name, load, options) = (request.table.clone(), request.load.clone(), request.options.clone());
        Ok(Some(Self {
            table: strategy.source().resolve(&name)?,
            strategy,
            name,
            load,
            options,
            files,
            dry_run,
            taken: 0,
        }))
    }

    /// The write of the files that are new now, and how many they are. Fails if one that is not has changed.
    pub async fn next(&mut self) -> Result<Option<(WriteRequest, u64)>> {
        let (record, listed) = futures::try_join!(self.record(), self.files.list())?;
        let known = |file: &InputFile| record.files.get(&Loaded::new(file, 0).name);
        let is_unseen = |file: &InputFile| known(file).is_none_or(|known| known.stamp != Loaded::new(file, 0).stamp);
        let unseen = Vec::from_iter((0..listed.len()).filter(|at| is_unseen(&listed[*at])));
        let (mut new, mut loaded, mut changed) = (Vec::new(), Vec::new(), Vec::new());
        for (&at, digest) in unseen.iter().zip(self.files.digests(&unseen).await?) {
            match (known(&listed[at]), Loaded::new(&listed[at], digest)) {
                (Some(before), now) if before.digest == now.digest => {}
                (Some(_), _) => changed.push(&listed[at].name),
                (None, now) => {
                    new.push(at);
                    loaded.push(now);
                }
            }
        }
        if let [first, others @ ..] = &changed[..] {
            let others = if others.is_empty() { String::new() } else { format!(", and so have {} more", others.len()) };
            return Err(Error::input(format!("{first:?} has changed since it was loaded into {}{others}", self.table))
                .advise("Put it back as it was or move it out of the input, or give it a new name to load it too"));
        }
        if new.is_empty() {
            return Ok(None);
        }
        let batch = record.next(&loaded);
        self.taken = batch.link.number;
        let options = WriteOptions {
            load_id: Some(file_batch_id(self.taken)?),
            files: Some(batch.into()),
            ..self.options.clone()
        };
        let input = Input::Deferred(self.files.only(&new));
        Ok(Some((WriteRequest { table: self.name.clone(), input, load: self.load.clone(), options }, new.len() as u64)))
    }

    async fn record(&self) -> Result<FileRecord> {
        let task = self.task(self.options.clone()).await?;
        for _ in 0..READINGS {
            let pages = task.target.pages().await?;
            let head = self.head(FileRecord::top(&pages).max(self.taken)).await?;
            if let Some(record) = FileRecord::new(pages, head) {
                return Ok(record);
            }
        }
        Err(Error::storage(format!("part of the record of the files that {} has had is lost", self.table))
            .advise("Nothing tells which files are new: drop the table and load them all, or load a new table"))
    }

    /// The last batch that has landed and was not undone. All before it have too, and it is seldom far below `top`.
    async fn head(&self, top: u64) -> Result<Link> {
        let (mut head, mut beyond, mut stride) = (Link::default(), top + 1, 1);
        while head.number + 1 < beyond {
            let number = beyond.saturating_sub(stride).max((head.number + beyond) / 2);
            match self.fingerprint(number).await? {
                Some(fingerprint) => head = Link { number, fingerprint },
                None => (beyond, stride) = (number, top + 1 - number),
            }
        }
        Ok(head)
    }

    async fn fingerprint(&self, number: u64) -> Result<Option<i64>> {
        let task = self.task(WriteOptions { load_id: Some(file_batch_id(number)?), ..self.options.clone() }).await?;
        match self.strategy.look(&task).await {
            Err(error) if error.condition() == Some(Condition::EarlierRunUnknown) => Err(Error::conflict(format!(
                "outcome unknown: a load of new files into {} was cut off during its commit, and its catalog keeps no \
                 record of whether it landed. Drop the table and load all files, or load a new table",
                self.table
            ))
            .with_retryable(false)
            .with_condition(Condition::EarlierRunUnknown)),
            found => Ok(found?.0.recorded),
        }
    }

    async fn task(&self, options: WriteOptions) -> Result<Task> {
        let target = Target::open(self.strategy, self.table.clone(), &options).await?;
        let task = Task { target, load: self.load.clone(), options, dry_run: self.dry_run };
        task.check_catalog().map(|()| task)
    }
}
