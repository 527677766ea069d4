//! JSON files: an array of objects, an object on each line, or objects one after another.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lakeql_core::text::quote;
use lakeql_core::{Column, ColumnType, Error, Result};
use lakeql_types::infer::Reading;
use lakeql_types::json::{Layout, Malformed, Shape, Tape};
use memchr::{memchr2, memrchr2};

use super::chunks::{Chunk, Chunks, Place};
use super::{BadRows, CHUNK_BYTES, Parsed, TextFiles, wrong_guess};
use crate::reader::Reader;
use crate::rejects::{Fault, UNQUOTED};
use crate::source::Source;

/// Objects that have few of many keys take far more room as columns than as text.
const BATCH_CELLS: usize = 1 << 20;
/// What a short key and its value take as text.
const PAIR_BYTES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Array,
    /// The only one in which reading can go on after malformed text.
    Lines,
    Sequence,
}

impl Framing {
    fn of(head: &[u8]) -> Self {
        let lines = head.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
        let mut lines = lines.filter(|line| !line.is_empty());
        match (lines.next(), lines.next()) {
            (Some([b'[', ..]), _) => Self::Array,
            (Some([b'{', .., b'}']), Some(_)) => Self::Lines,
            (Some([b'{', .., last]), Some([b'{', ..])) if *last != b'[' => Self::Lines,
            (Some([b'{', ..]), _) => Self::Sequence,
            _ => Self::Lines,
        }
    }
}

pub(crate) struct JsonFiles {
    framings: Vec<Framing>,
    reader: Arc<Reader>,
}

#[derive(Default)]
pub(crate) struct Seen {
    /// Keys may differ in case from file to file, but not within one.
    earlier_files: Shape,
    file: (usize, Shape),
    objects: usize,
    bytes: usize,
}

impl Seen {
    fn shape(&self) -> Result<Shape> {
        let mut shape = self.earlier_files.clone();
        shape.merge_file(&self.file.1).map(|()| shape)
    }
}

impl TextFiles for JsonFiles {
    type Seen = Seen;
    type Plan = Layout;
    type Head = Framing;

    fn head(source: &Arc<Source>, reader: &Reader) -> Result<Framing> {
        match reader.options.json_path {
            Some(_) => Ok(Framing::Sequence),
            None => Ok(Framing::of(&Chunks::head(source, reader, 8)?.bytes)),
        }
    }

    fn new(framings: Vec<Framing>, reader: Arc<Reader>) -> Result<Self> {
        Ok(Self { framings, reader })
    }

    fn rows_start(&self, _file: usize) -> usize {
        0
    }

    fn cut(&self, file: usize, bytes: &[u8], is_first: bool) -> usize {
        match self.framings[file] {
            Framing::Lines => memrchr2(b'\n', b'\r', bytes).map_or(0, |at| at + 1),
            Framing::Array if is_first => after_last_object(bytes, -1),
            Framing::Array | Framing::Sequence => after_last_object(bytes, 0),
        }
    }

    fn observe(&self, chunk: Chunk) -> Result<Seen> {
        let (bytes, mut shape) = (chunk.bytes.len(), Shape::default());
        let objects = memchr::memchr_iter(b'{', &chunk.bytes).count();
        let rows = self.read(chunk)?;
        rows.show(&mut shape, &self.reader)?;
        Ok(Seen { file: (rows.place.file, shape), objects, bytes, ..Seen::default() })
    }

    fn merge(seen: &mut Seen, later: Seen) -> Result<()> {
        (seen.objects, seen.bytes) = (seen.objects + later.objects, seen.bytes + later.bytes);
        match seen.file.0 == later.file.0 {
            true => seen.file.1.merge(&later.file.1),
            false => seen.earlier_files.merge_file(&std::mem::replace(&mut seen.file, later.file).1),
        }
    }

    fn is_blank(seen: &Seen) -> bool {
        seen.objects == 0
    }

    fn decide(&self, seen: &Seen) -> Result<Layout> {
        self.layout(&seen.shape()?)
    }

    fn columns(&self, plan: &Layout) -> Vec<Column> {
        plan.columns()
    }

    fn readings(plan: &Layout) -> Vec<&Reading> {
        plan.readings()
    }

    fn chunk_bytes(&self, seen: &Seen, plan: &Layout) -> usize {
        let object_bytes = (seen.bytes / seen.objects.max(1)).max(1);
        // A column that a batch lacks takes no room, and each object brings few of those that it has.
        let if_all_differ = (BATCH_CELLS / object_bytes.div_ceil(PAIR_BYTES)).isqrt();
        let objects = (BATCH_CELLS / plan.readings().len().max(1)).max(if_all_differ);
        object_bytes.saturating_mul(objects).clamp(4096, CHUNK_BYTES)
    }

    fn parse(&self, chunk: Chunk, plan: &Layout, schema: &SchemaRef, sample: Option<&Seen>) -> Result<Parsed> {
        let mut rows = self.read(chunk)?;
        if let Some(sample) = sample {
            let mut shape = sample.shape()?;
            rows.show(&mut shape, &self.reader)?;
            if !self.layout(&shape).is_ok_and(|layout| layout == *plan) {
                return Err(wrong_guess());
            }
        }
        let (batch, bad) = plan.build(&rows.tape, schema).map_err(|error| rows.place.source.failed(error))?;
        for bad in bad {
            rows.bad.built.push(bad.row);
            rows.bad
                .rows
                .push((rows.ranges[bad.row].clone(), Fault { why: bad.why, remedy: bad.remedy, is_whole: false }));
        }
        rows.bad.take_from(batch, rows.tape.text(), &rows.place)
    }
}

impl JsonFiles {
    fn layout(&self, shape: &Shape) -> Result<Layout> {
        let Reader { table, declared, spelling, expected, options, .. } = &*self.reader;
        let dropped =
            shape.keys().filter(|key| options.shaping.drops(key)).map(|key| Column::new(key, ColumnType::Text));
        let layout = shape.decide(table, &Vec::from_iter(declared.iter().cloned().chain(dropped)), spelling)?;
        Ok(if expected.presence { layout.reporting_absence(shape) } else { layout })
    }

    fn read(&self, Chunk { bytes, place }: Chunk) -> Result<Rows> {
        let (framing, end) = (self.framings[place.file], bytes.len());
        let mut rows = Rows { tape: Tape::new(bytes), ranges: Vec::new(), bad: BadRows::default(), place };
        let read = match framing {
            Framing::Array => rows.array(end),
            Framing::Sequence => rows.sequence(0..end),
            Framing::Lines => {
                rows.lines(end);
                Ok(())
            }
        };
        match read {
            Ok(()) => Ok(rows),
            Err(Malformed { at, why }) => {
                let is_hidden = self.reader.options.shaping.hides() && why.contains('"');
                let why = if is_hidden { UNQUOTED } else { &why };
                Err(Error::input(format!("{}: {why}", rows.place.of(rows.tape.text(), at))))
            }
        }
    }
}

/// The length of `bytes` up to the end of the last object that leaves the nesting at zero.
fn after_last_object(bytes: &[u8], mut depth: isize) -> usize {
    let (mut at, mut length) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => loop {
                let Some(found) = bytes.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) else { return length };
                at += found + 1;
                if bytes[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
            b'{' | b'[' => depth += 1,
            b'}' | b']' => {
                depth -= 1;
                length = if depth == 0 { at } else { length };
            }
            _ => {}
        }
    }
    length
}

/// The rows of a chunk.
struct Rows {
    tape: Tape,
    /// Where each row on the tape is in the text.
    ranges: Vec<Range<usize>>,
    bad: BadRows,
    place: Place,
}

impl Rows {
    fn show(&self, shape: &mut Shape, reader: &Reader) -> Result<()> {
        let place = |row: usize| self.place.of(self.tape.text(), self.ranges[row].start);
        shape.observe(&self.tape, &reader.spelling, &place).map_err(|error| self.place.source.failed(error))
    }

    /// What is left of a range after its leading white space.
    fn trimmed(&self, range: Range<usize>) -> Range<usize> {
        range.end - self.tape.text()[range.clone()].trim_ascii_start().len()..range.end
    }

    /// Reads the object at the start of a range, and returns what follows.
    fn row(&mut self, range: Range<usize>) -> Result<Range<usize>, Malformed> {
        let range = self.trimmed(range);
        let end = self.tape.parse_row(range.clone())?;
        self.ranges.push(range.start..end);
        Ok(self.trimmed(end..range.end))
    }

    fn sequence(&mut self, range: Range<usize>) -> Result<(), Malformed> {
        let mut rest = self.trimmed(range);
        while !rest.is_empty() {
            rest = self.row(rest)?;
        }
        Ok(())
    }

    fn lines(&mut self, end: usize) {
        let mut start = 0;
        while start < end {
            let line = start..memchr2(b'\n', b'\r', &self.tape.text()[start..end]).map_or(end, |at| start + at);
            start = line.end + 1;
            let before = self.ranges.len();
            if let Err(Malformed { why, .. }) = self.sequence(line.clone()) {
                self.ranges.drain(before..).for_each(|_| self.tape.pop_row());
                self.bad.rows.push((line, Fault::of_row(why)));
            }
        }
    }

    /// A chunk starts with the array, or just after one of its rows.
    fn array(&mut self, end: usize) -> Result<(), Malformed> {
        let mut rest = self.trimmed(0..end);
        let mut opening = self.place.is_first;
        loop {
            let after = self.trimmed((rest.start + 1).min(end)..end);
            let (text, fail) = (self.tape.text(), |at, why: &str| Err(Malformed { at, why: why.into() }));
            rest = match &text[rest.clone()] {
                [b'[', ..] if opening && text[after.clone()].starts_with(b"]") => after,
                [b'[', ..] if opening => self.row(after)?,
                [b',', ..] => self.row(after)?,
                [b']', ..] if after.is_empty() => return Ok(()),
                [b']', ..] => return fail(after.start, "there is more after the array of rows"),
                [] if self.place.is_last => {
                    return fail(end, "the array of rows is not closed; the file may be cut short");
                }
                [] => return Ok(()),
                other => return fail(rest.start, &format!("expected a comma or ], not {}", quote(other))),
            };
            opening = false;
        }
    }
}
