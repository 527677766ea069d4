//! Delimited files, parsed straight into typed columns.

mod block;
mod dialect;
mod escapes;
mod header;
mod rows;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, SchemaRef};
use lakeql_core::{Column, ColumnType, Error, Ident, MAX_COLUMNS, Result};
use lakeql_types::infer::{ColumnReader, Evidence, Habits, Reading};

use self::block::Block;
use self::header::{Header, SAMPLE_ROWS};
use super::chunks::{Chunk, Chunks};
use super::{BadRows, CHUNK_BYTES, Parsed, TextFiles, wrong_guess};
use crate::align::{all_true, batch_of};
use crate::reader::Reader;
use crate::rejects::Fault;
use crate::source::Source;

pub(crate) struct CsvFiles {
    files: Vec<CsvFile>,
    /// Those of all files.
    columns: Vec<CsvColumn>,
    /// Those that only some files have, if the write asks for their presence.
    ragged: Vec<usize>,
    reader: Arc<Reader>,
}

struct CsvFile {
    header: Header,
    /// The column of each field.
    columns: Vec<usize>,
    /// Set once a file that seemed to quote every field shows a bare empty one, after which `""` is text.
    has_bare_nulls: AtomicBool,
    signs_of_dump: Mutex<[bool; 2]>,
}

impl CsvFile {
    fn quotes_nulls(&self) -> bool {
        self.header.quotes_all && !self.has_bare_nulls.load(Relaxed)
    }
}

struct CsvColumn {
    name: Ident,
    given: Option<ColumnType>,
    /// The header gives it no name, so it is left out if it has no value either.
    unnamed: bool,
}

impl CsvColumn {
    /// Whether more values could change how it is read.
    fn is_open(&self, evidence: &Evidence) -> bool {
        match &self.given {
            None => !evidence.is_text(),
            Some(ty) => !matches!(ty, ColumnType::Text | ColumnType::Varchar(_)),
        }
    }
}

impl TextFiles for CsvFiles {
    type Seen = Vec<Evidence>;
    /// `None` for a column that is left out.
    type Plan = Vec<Option<Reading>>;
    type Head = Header;

    fn head(source: &Arc<Source>, reader: &Reader) -> Result<Header> {
        let lines = reader.options.header_line.unwrap_or(0).saturating_add(SAMPLE_ROWS as u64);
        Header::read(&Chunks::head(source, reader, lines)?, reader)
    }

    fn new(headers: Vec<Header>, reader: Arc<Reader>) -> Result<Self> {
        let (mut files, mut all, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        for mut header in headers {
            let names = std::mem::take(&mut header.names);
            let columns = names.iter().enumerate().map(|(at, spelled)| {
                let mut name = Ident::new(spelled);
                if spelled.is_empty() {
                    name = format!("column_{}", at + 1).into();
                    while names.iter().any(|other| name.matches(other)) {
                        name = format!("{name}_").into();
                    }
                }
                *known.entry(name.clone()).or_insert_with(|| {
                    all.push(CsvColumn {
                        given: reader.type_of(&name).filter(|ty| **ty != ColumnType::Null).cloned(),
                        name,
                        unnamed: spelled.is_empty(),
                    });
                    all.len() - 1
                })
            });
            files.push(CsvFile {
                columns: columns.collect(),
                header,
                has_bare_nulls: false.into(),
                signs_of_dump: Mutex::default(),
            });
            if all.len() > MAX_COLUMNS {
                return Err(Error::schema(format!("the files have more columns than the limit of {MAX_COLUMNS}")));
            }
        }
        let mut holders = vec![0; all.len()];
        files.iter().flat_map(|file| &file.columns).for_each(|column| holders[*column] += 1);
        let with_rows = files.iter().filter(|file| !file.columns.is_empty()).count();
        let ragged =
            (0..all.len()).filter(|at| reader.expected.presence && holders[*at] < with_rows && !all[*at].unnamed);
        Ok(Self { ragged: ragged.collect(), files, columns: all, reader })
    }

    fn rows_start(&self, file: usize) -> usize {
        self.files[file].header.rows_start
    }

    fn cut(&self, file: usize, bytes: &[u8], _is_first: bool) -> usize {
        self.files[file].header.dialect.whole_rows(bytes)
    }

    fn observe(&self, chunk: Chunk) -> Result<Self::Seen> {
        let mut seen = vec![Evidence::default(); self.columns.len()];
        let mut block = Block::new(self, chunk)?;
        while block.advance()? {
            if block.has_unexpected_null() {
                block.file.has_bare_nulls.store(true, Relaxed);
            }
            for (field, &column) in block.file.columns.iter().enumerate() {
                block.show(field, &self.columns[column], &mut seen[column]);
            }
        }
        if block.file.header.dialect.delimiter == b',' {
            block.file.columns.iter().for_each(|&column| seen[column].between_commas());
        }
        Ok(seen)
    }

    fn merge(seen: &mut Self::Seen, later: Self::Seen) -> Result<()> {
        seen.resize_with(later.len(), Evidence::default);
        seen.iter_mut().zip(&later).for_each(|(seen, later)| seen.merge(later));
        Ok(())
    }

    fn is_blank(seen: &Self::Seen) -> bool {
        seen.is_empty()
    }

    fn decide(&self, seen: &Self::Seen) -> Result<Self::Plan> {
        let mut habits = Habits::default();
        seen.iter().for_each(|evidence| habits.add(evidence));
        let decide = |(column, evidence): (&CsvColumn, &Evidence)| {
            let reading = self.reader.decide(&column.name, evidence, habits)?;
            Ok(match reading.ty {
                ColumnType::Null if column.unnamed => None,
                // Its empty texts may have been taken for NULLs.
                ColumnType::Null if self.files.iter().any(|file| file.has_bare_nulls.load(Relaxed)) => {
                    Some(Reading::of(ColumnType::Text))
                }
                _ => Some(reading),
            })
        };
        self.columns.iter().zip(seen).map(decide).collect()
    }

    fn columns(&self, plan: &Self::Plan) -> Vec<Column> {
        let kept = self.columns.iter().zip(plan).filter_map(|(column, reading)| Some((column, reading.as_ref()?)));
        let presence = self.ragged.iter().map(|at| Column::presence(&self.columns[*at].name));
        kept.map(|(column, reading)| Column::new(column.name.clone(), reading.ty.clone())).chain(presence).collect()
    }

    fn readings(plan: &Self::Plan) -> Vec<&Reading> {
        plan.iter().flatten().collect()
    }

    fn chunk_bytes(&self, _seen: &Self::Seen, _plan: &Self::Plan) -> usize {
        (self.columns.len() * (8 << 10)).clamp(CHUNK_BYTES, 4 * CHUNK_BYTES)
    }

    fn parse(
        &self,
        chunk: Chunk,
        plan: &Self::Plan,
        schema: &SchemaRef,
        sample: Option<&Self::Seen>,
    ) -> Result<Parsed> {
        let (size, nothing) = (chunk.bytes.len(), Reading::of(ColumnType::Null));
        let mut block = Block::new(self, chunk)?;
        let (mut more, mut seen, mut count) = (block.advance()?, sample.cloned(), 0);
        let capacity = block.ranges.len() * size / block.rows.offset().max(1) * 9 / 8;
        let readings =
            Vec::from_iter(block.file.columns.iter().map(|&column| plan[column].as_ref().unwrap_or(&nothing)));
        let mut readers =
            readings.iter().map(|reading| ColumnReader::new(reading, capacity)).collect::<Result<Vec<_>>>()?;
        let mut bad = BadRows::default();
        while more {
            if block.has_unexpected_null() {
                return Err(wrong_guess());
            }
            for (field, &at) in block.file.columns.iter().enumerate() {
                let (column, ty, mut evidence) =
                    (&self.columns[at], &readings[field].ty, seen.as_mut().map(|seen| &mut seen[at]));
                if *ty == ColumnType::Text {
                    // Any value is plain text, so none would come up as unusual.
                    evidence.take().into_iter().for_each(|evidence| block.show(field, column, evidence));
                }
                readers[field].extend(&block.rows.bytes, block.cells(field), |row, text, problem| {
                    if let Some(evidence) = &mut evidence {
                        evidence.observe(text, &self.reader.spelling, &String::new);
                    }
                    if let Some(problem) = problem.filter(|_| bad.built.last() != Some(&row)) {
                        let why = format!("column {}: {}", column.name, problem.describe(text, ty));
                        let remedy = readings[field].remedy(&column.name.to_string(), text, problem);
                        bad.rows.push((block.ranges[row - count].clone(), Fault { why, remedy, is_whole: false }));
                        bad.built.push(row);
                    }
                });
            }
            count += block.ranges.len();
            more = block.advance()?;
        }
        if seen.is_some_and(|seen| !self.decide(&seen).is_ok_and(|decided| decided == *plan)) {
            return Err(wrong_guess());
        }
        let mut arrays = vec![None; plan.len()];
        for (reader, &column) in readers.into_iter().zip(&block.file.columns) {
            arrays[column] = Some(reader.finish()?);
        }
        let or_nulls = |(array, reading): (Option<_>, &Option<Reading>)| {
            reading.as_ref().map(|reading| array.unwrap_or_else(|| new_null_array(&reading.ty.to_arrow(), count)))
        };
        let flag = |at: &usize| {
            if arrays[*at].is_some() { all_true(count) } else { new_null_array(&DataType::Boolean, count) }
        };
        let flags = Vec::from_iter(self.ragged.iter().map(flag));
        let arrays = arrays.into_iter().zip(plan).filter_map(or_nulls).chain(flags);
        let batch = batch_of(schema, arrays.collect(), count)?;
        bad.rows.append(&mut block.misshapen);
        bad.take_from(batch, &block.rows.bytes, &block.place)
    }
}
