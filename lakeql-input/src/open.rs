//! From a list of paths to one stream of records.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::{Column, ColumnType, Expected, Ident, Records, Result};
use lakeql_types::infer::{Evidence, Habits, Reading, Spelling, Widening};

use crate::align::{self, Part};
use crate::files::Options;
use crate::parallel::detached;
use crate::partitions::Partitions;
use crate::paths::Lister;
use crate::rejects::Rejects;
use crate::source::Source;
use crate::text::csv::CsvFiles;
use crate::text::json::JsonFiles;
use crate::{Files, Format, ReadProgress, ipc, parquet, text};

/// Where the types of text files come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Types {
    FromAllRows,
    /// A guess, which every later row is checked against.
    FromFirstRows,
}

/// What the readers of all formats share.
pub(crate) struct Reader {
    pub options: Options,
    pub spelling: Spelling,
    pub progress: ReadProgress,
    pub expected: Expected,
    /// The table's columns in its order, and those whose types the options give, by their names in the input.
    pub table: Vec<Column>,
    pub declared: Vec<Column>,
    /// The types of both.
    given: HashMap<Ident, ColumnType>,
    rejects: Mutex<Rejects>,
}

impl Reader {
    fn new(files: &Files, expected: &Expected) -> Result<Self> {
        let (mut options, progress) = (files.options.clone(), files.progress.clone());
        options.shaping.rename_declared(&mut options.types);
        let table = options.shaping.unshaped(&expected.columns);
        let declared =
            Vec::from_iter(options.shaping.unshaped(&options.types).into_iter().chain(options.shaping.ignored()));
        let spelling = Spelling::new(options.decimal_mark, options.date_format.as_deref())?;
        let mut spelling = expected.spelling(spelling.with_bytes(options.binary_format.as_deref())?, &declared);
        if options.rejects.is_some() {
            spelling.of_table = spelling.of_table.min(Some(Widening::Typed));
        }
        Ok(Self {
            rejects: Mutex::new(Rejects::new(&options, progress.clone())?),
            given: table.iter().chain(&declared).map(|column| (column.name.clone(), column.ty.clone())).collect(),
            expected: expected.clone(),
            spelling,
            table,
            declared,
            options,
            progress,
        })
    }

    pub fn type_of(&self, column: &Ident) -> Option<&ColumnType> {
        self.given.get(column)
    }

    /// How to read a column that has shown this evidence.
    pub fn decide(&self, column: &Ident, evidence: &Evidence, habits: Habits) -> Result<Reading> {
        let own = self.declared.iter().any(|declared| declared.name == *column).then(|| self.spelling.declared());
        evidence.decide(&column.to_string(), self.type_of(column), own.as_ref().unwrap_or(&self.spelling), habits)
    }

    pub fn rejects(&self) -> MutexGuard<'_, Rejects> {
        self.rejects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) async fn open(files: Files, expected: &Expected, types: Types) -> Result<Records> {
    let reader = Arc::new(Reader::new(&files, expected)?);
    let sources = files.sources.get_or_try_init(|| list(files.paths.clone(), reader.clone())).await?;
    let total = sources.iter().map(|source| source.size).sum();
    reader.progress.start_pass(total);

    let partitions = Partitions::infer(sources, &reader)?;
    let family = |source: &Source| if source.format == Format::Tsv { Format::Csv } else { source.format };
    let mut parts = Vec::new();
    for run in sources.chunk_by(|one, next| family(one) == family(next)).map(<[_]>::to_vec).collect::<Vec<_>>() {
        let (reader, partitions) = (reader.clone(), partitions.clone());
        match family(&run[0]) {
            Format::Json => parts.push(text::open::<JsonFiles>(run, reader, &partitions, types).await?),
            Format::Csv | Format::Tsv => parts.push(text::open::<CsvFiles>(run, reader, &partitions, types).await?),
            Format::Parquet | Format::Arrow => {
                let each = move || run.into_iter().map(|source| typed(source, &reader, &partitions)).collect();
                parts.extend::<Vec<_>>(detached(each).await?);
            }
        }
    }
    reader.progress.start_pass(total);

    let records = align::join(reader.options.shaping.apply(parts)?, &reader)?;
    if reader.options.rejects.is_none() {
        return Ok(records);
    }
    let schema = records.schema().clone();
    let finish = detached(move || reader.rejects().finish().map(|()| stream::empty()));
    Ok(Records::from_stream(schema, records.chain(stream::once(finish).try_flatten())))
}

async fn list(paths: Vec<std::path::PathBuf>, reader: Arc<Reader>) -> Result<Vec<Arc<Source>>> {
    detached(move || {
        let Reader { options, progress, .. } = &*reader;
        let lister = Lister { any_extension: options.format.is_some(), rejects: options.rejects.as_deref(), progress };
        lister.list(&paths)?.into_iter().map(|file| Source::new(file, options.format).map(Arc::new)).collect()
    })
    .await
}

/// A file that has types of its own.
fn typed(source: Arc<Source>, reader: &Reader, partitions: &Partitions) -> Result<Part> {
    let (name, progress) = (source.name.clone(), reader.progress.clone());
    let records = match source.format {
        Format::Parquet => parquet::open(source.clone(), progress, !reader.options.plain_layouts)?,
        _ => ipc::open(source.clone(), progress)?,
    };
    if source.partitions.is_empty() {
        return Ok(Part { name, records });
    }
    let (added, schema) = partitions.beside(records.schema());
    let with = schema.clone();
    let batches = records.map(move |batch| added.add_to(batch?, &source, &with));
    Ok(Part { name, records: Records::from_stream(schema, batches) })
}
