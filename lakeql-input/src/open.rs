//! From a list of paths to one stream of records.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::{Column, Error, Expected, FileSet, OpenRecords, Records, Result};
use tokio::sync::OnceCell;

use crate::align::{self, Part};
use crate::list::{Listed, list};
use crate::options::Options;
use crate::parallel::{detached, side_by_side};
use crate::partitions::Partitions;
use crate::reader::Reader;
use crate::source::{self, Source};
use crate::text::csv::CsvFiles;
use crate::text::json::JsonFiles;
use crate::{Files, Format, ReadProgress, ipc, parquet, text};

/// Starting a Parquet file up to this size takes about as long as decoding it, so several are under way.
const SMALL_FILE_BYTES: u64 = 2 << 20;
const SMALL_FILES_AT_ONCE: usize = 4;

/// What [`Files`] holds. Its guesses and subsets are clones.
#[derive(Clone, Default)]
pub(crate) struct Input {
    pub paths: Arc<[PathBuf]>,
    pub options: Options,
    pub progress: ReadProgress,
    pub types: Types,
    pub listing: Arc<OnceCell<Vec<Listed>>>,
    /// The positions in the listing of the files to read, if they are not all.
    pub chosen: Option<Arc<[usize]>>,
    /// Shared with a guess, as standard input can be taken only once.
    pub sources: Arc<OnceCell<Vec<Arc<Source>>>>,
}

/// Where the types of text files come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Types {
    #[default]
    FromAllRows,
    /// A guess, which every later row is checked against.
    FromFirstRows,
}

#[async_trait]
impl OpenRecords for Files {
    async fn open(self: Box<Self>, table: &[Column]) -> Result<Records> {
        self.open_as(&Expected::new(table)).await
    }

    async fn open_as(self: Box<Self>, expected: &Expected) -> Result<Records> {
        self.0.open(expected).await
    }

    fn guess(&self) -> Option<Box<dyn OpenRecords>> {
        let guess = || Box::new(Self(Input { types: Types::FromFirstRows, ..self.0.clone() })) as _;
        (self.0.types == Types::FromAllRows).then(guess)
    }

    fn new_files(&self) -> Option<Arc<dyn FileSet>> {
        (self.0.options.new_files && self.0.chosen.is_none()).then(|| Arc::new(self.0.clone()) as _)
    }
}

impl Input {
    pub async fn listed(&self) -> Result<&Vec<Listed>> {
        self.listing.get_or_try_init(|| list(&self.paths, &self.options, &self.progress)).await
    }

    /// The files at these positions in the listing.
    pub async fn among(&self, positions: &[usize]) -> Result<Vec<Listed>> {
        let listed = self.listed().await?;
        let files = positions.iter().map(|at| listed.get(*at).cloned()).collect::<Option<_>>();
        files.ok_or_else(|| Error::config("a file was asked for that is not in the list"))
    }

    async fn open_sources(&self, reader: &Arc<Reader>) -> Result<Vec<Arc<Source>>> {
        let files = match &self.chosen {
            Some(chosen) => return source::open(self.among(chosen).await?, reader).await,
            None if self.options.new_files => {
                return Err(Error::config("only a write can tell which files are new; to read all, unset new_files"));
            }
            None => list(&self.paths, &self.options, &self.progress).await?,
        };
        let sources = source::open(files, reader).await?;
        let lacks = |format| sources.iter().all(|source| source.format != format);
        match (&self.options.sheet, &self.options.json_path) {
            (Some(_), _) if lacks(Format::Excel) => Err(Error::config("--sheet is for workbooks, and there is none")),
            (_, Some(_)) if lacks(Format::Json) => Err(Error::config("--json-path is for JSON, and there is none")),
            _ => Ok(sources),
        }
    }

    async fn open(&self, expected: &Expected) -> Result<Records> {
        let reader = Arc::new(Reader::new(self.options.clone(), self.progress.clone(), expected)?);
        let sources = self.sources.get_or_try_init(|| self.open_sources(&reader)).await?;
        let total = sources.iter().map(|source| source.size()).sum();
        reader.progress.start_pass(total);
        let parts = parts(sources, &reader, self.types).await?;
        reader.progress.start_pass(total);

        let is_small = |source: &Arc<Source>| source.format == Format::Parquet && source.size() <= SMALL_FILE_BYTES;
        let at_once = if sources.iter().all(is_small) { SMALL_FILES_AT_ONCE } else { 1 };
        let mut records = reader.added.apply(align::join(reader.options.shaping.apply(parts)?, &reader, at_once)?)?;
        if self.options.new_files && records.schema().fields().is_empty() {
            // Tonight's only file may be empty, and must not seem to lack the table's keys.
            records = records.cast(&expected.columns)?;
        }
        if reader.options.rejects.is_none() {
            return Ok(records);
        }
        let schema = records.schema().clone();
        let finish = detached(move || reader.rejects().finish().map(|()| stream::empty()));
        Ok(Records::from_stream(schema, records.chain(stream::once(finish).try_flatten())))
    }
}

/// Text files that follow one another in one format are read as one part.
async fn parts(sources: &[Arc<Source>], reader: &Arc<Reader>, types: Types) -> Result<Vec<Part>> {
    let partitions = Partitions::infer(sources, reader)?;
    let family = |source: &Source| if source.format == Format::Tsv { Format::Csv } else { source.format };
    let mut parts = Vec::new();
    for run in sources.chunk_by(|one, next| family(one) == family(next)).map(<[_]>::to_vec).collect::<Vec<_>>() {
        let (reader, partitions) = (reader.clone(), partitions.clone());
        match family(&run[0]) {
            Format::Json => parts.push(text::open::<JsonFiles>(run, reader, &partitions, types).await?),
            Format::Csv | Format::Tsv => parts.push(text::open::<CsvFiles>(run, reader, &partitions, types).await?),
            // The check of a guess would not see that a cell with a plain number is text.
            Format::Excel => parts.push(text::open::<CsvFiles>(run, reader, &partitions, Types::FromAllRows).await?),
            Format::Parquet | Format::Arrow => {
                parts.extend(side_by_side(run, move |source| typed(source, &reader, &partitions)).await?);
            }
        }
    }
    Ok(parts)
}

/// A file that has types of its own.
fn typed(source: Arc<Source>, reader: &Reader, partitions: &Partitions) -> Result<Part> {
    let (name, progress) = (source.name.clone(), reader.progress.clone());
    let records = match source.format {
        Format::Parquet => parquet::open(source.clone(), reader)?,
        _ => ipc::open(source.clone(), progress)?,
    };
    if source.partitions.is_empty() && reader.options.file_column.is_none() {
        return Ok(Part { name, records });
    }
    let (added, schema) = partitions.beside(records.schema());
    let with = schema.clone();
    let batches = records.map(move |batch| added.add_to(batch?, &source, &with));
    Ok(Part { name, records: Records::from_stream(schema, batches) })
}
