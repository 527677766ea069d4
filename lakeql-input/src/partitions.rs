//! The columns that folders named `key=value` stand for.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use lakeql_core::adapter::Partitioning;
use lakeql_core::text::Span;
use lakeql_core::{Column, ColumnType, Error, Ident, Result};
use lakeql_types::infer::{ColumnReader, Evidence, Habits, Reading};
use percent_encoding::percent_decode_str;

use crate::added::{file_array, file_field};
use crate::align::batch_of;
use crate::reader::Reader;
use crate::source::Source;

/// What the folders around a file say, the innermost first.
pub(crate) type PartitionValues = Vec<Folder>;

#[derive(Debug, Clone)]
pub(crate) struct Folder {
    key: Ident,
    value: Option<String>,
    /// Whether it lies beneath the path that the user gave. If not, it only fills a column that is asked for.
    is_beneath: bool,
}

/// The keys and values of the folders around `file`, which was found at `root`.
pub(crate) fn around(root: &Path, file: &Path) -> PartitionValues {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    // A pattern's matches lose a leading `./`.
    let inner = file.strip_prefix(root).or_else(|_| file.strip_prefix(root.strip_prefix(".")?)).ok();
    let beneath = inner.and_then(Path::parent).map_or(0, |folders| folders.iter().count());
    let mut names = Vec::new();
    for name in file.parent().into_iter().flatten() {
        if name == ".." { _ = names.pop() } else { names.push(name) }
    }
    let folder = |(depth, name): (usize, &std::ffi::OsStr)| {
        let (key, value) = name.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
        let value = (value != Partitioning::NULL_FOLDER).then(|| decode(value));
        Some(Folder { key: decode(key).into(), value, is_beneath: depth < beneath })
    };
    names.into_iter().rev().enumerate().filter_map(folder).collect()
}

/// The same for a file at this path inside an archive, which has its own.
pub(crate) fn in_archive(entry: &Path, of_archive: &PartitionValues) -> PartitionValues {
    [around(Path::new(""), entry), of_archive.clone()].concat()
}

/// The columns that some files get from their paths: those of partitions, and that of the path itself.
#[derive(Debug, Clone, Default)]
pub(crate) struct Partitions(Vec<(Ident, Reading)>, Option<FieldRef>);

impl Partitions {
    pub fn infer(sources: &[Arc<Source>], reader: &Reader) -> Result<Self> {
        let mut columns: Vec<(Ident, Evidence)> = Vec::new();
        for source in sources {
            let is_wanted = |key| reader.knows(key) || reader.expected.partition_columns.contains(key);
            for Folder { key, value, .. } in
                source.partitions.iter().rev().filter(|it| it.is_beneath || is_wanted(&it.key))
            {
                let at = columns.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
                    columns.push((key.clone(), Evidence::default()));
                    columns.len() - 1
                });
                if let Some(value) = value {
                    columns[at].1.observe(value.as_bytes(), &reader.spelling, &|| source.name.clone());
                }
            }
        }
        let decide =
            |(name, evidence)| reader.decide(&name, &evidence, Habits::default()).map(|reading| (name, reading));
        let file = reader.options.file_column.as_ref().map(|_| file_field(&reader.options));
        Ok(Self(columns.into_iter().map(decide).collect::<Result<_>>()?, file))
    }

    /// The columns that files with this schema lack, and the schema with them at its end.
    pub fn beside(&self, schema: &Schema) -> (Self, SchemaRef) {
        let lacks = |name: &Ident| !schema.fields().iter().any(|field| name.matches(field.name()));
        let added = Vec::from_iter(self.0.iter().filter(|(name, _)| lacks(name)).cloned());
        let fields = added.iter().map(|(name, reading)| Arc::new(reading.ty.to_field(name.as_str())));
        let schema = Schema::new(Vec::from_iter(schema.fields().iter().cloned().chain(fields).chain(self.1.clone())));
        (Self(added, self.1.clone()), Arc::new(schema))
    }

    /// The columns that some of the files with this schema have, with their positions and types.
    pub fn within(&self, columns: &[Column]) -> Vec<(usize, Ident, Reading)> {
        let position = |name: &Ident| columns.iter().position(|column| column.name == *name);
        let known = |at: usize, own: &Reading| {
            if own.ty == columns[at].ty { own.clone() } else { Reading::of(columns[at].ty.clone()) }
        };
        let shared =
            self.0.iter().filter_map(|(name, own)| position(name).map(|at| (at, name.clone(), known(at, own))));
        shared.filter(|(.., reading)| reading.ty != ColumnType::Null).collect()
    }

    /// A batch of `source` with its values of these columns, under the schema from [`beside`](Self::beside).
    pub fn add_to(&self, batch: RecordBatch, source: &Source, schema: &SchemaRef) -> Result<RecordBatch> {
        if self.0.is_empty() && self.1.is_none() {
            return Ok(batch);
        }
        let mut arrays = batch.columns().to_vec();
        for (name, reading) in &self.0 {
            arrays.push(of_folder(source, name, reading, batch.num_rows())?);
        }
        arrays.extend(self.1.as_ref().map(|field| file_array(source, field, batch.num_rows())).transpose()?);
        batch_of(schema, arrays, batch.num_rows())
    }
}

/// Gives the rows that have no value in a column from [`Partitions::within`] that of their file's folder.
pub(crate) fn fill(batch: RecordBatch, source: &Source, columns: &[(usize, Ident, Reading)]) -> Result<RecordBatch> {
    let (schema, mut arrays, rows) = batch.clone().into_parts();
    let has_gaps = |(at, name, _): &&(usize, Ident, Reading)| {
        batch.column(*at).logical_null_count() > 0 && source.partitions.iter().any(|folder| folder.key == *name)
    };
    for (at, name, reading) in columns.iter().filter(has_gaps) {
        arrays[*at] = zip(&is_null(&arrays[*at])?, &of_folder(source, name, reading, rows)?, &arrays[*at])?;
    }
    batch_of(&schema, arrays, rows)
}

fn of_folder(source: &Source, name: &Ident, reading: &Reading, rows: usize) -> Result<ArrayRef> {
    let value = source.partitions.iter().find(|folder| folder.key == *name).and_then(|folder| folder.value.as_deref());
    repeat(name, value, reading, rows).map_err(|error| error.context(format_args!("{}: column {name}", source.name)))
}

/// A column with one value, which is read as a field is.
pub(crate) fn repeat(name: &Ident, value: Option<&str>, reading: &Reading, rows: usize) -> Result<ArrayRef> {
    let text = value.unwrap_or_default().as_bytes();
    let (mut reader, mut problem) = (ColumnReader::new(reading, 1)?, None);
    reader.extend(text, std::iter::once(value.map(|_| Span::new(0, text.len()))), |_, _, found| problem = found);
    match problem {
        Some(problem) => {
            let remedy = reading.remedy(&name.to_string(), text, problem);
            Err(remedy.iter().fold(Error::input(problem.describe(text, &reading.ty)), Error::advise))
        }
        None => Ok(arrow::compute::take(&reader.finish()?, &arrow::array::UInt32Array::from_value(0, rows), None)?),
    }
}
