//! A text file as UTF-8, in pieces of whole rows that can be parsed side by side.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lakeql_core::{Error, Result};

use super::pointer::RowsAt;
use crate::reader::Reader;
use crate::rejects::{Fault, Reject};
use crate::source::{Cursor, Source};
use crate::{Format, MAX_ROW_BYTES};

/// Room for what a parser adds to a chunk's bytes.
const SLACK: usize = 4096;

/// Whole rows of a file.
pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    pub place: Place,
}

/// Where a chunk is.
pub(crate) struct Place {
    pub source: Arc<Source>,
    /// The file's index among those read together.
    pub file: usize,
    pub is_first: bool,
    pub is_last: bool,
    line: u64,
    newline: u8,
    transcoded: bool,
}

impl Place {
    /// The file and line of an offset in the chunk's `bytes`.
    pub fn of(&self, bytes: &[u8], offset: usize) -> String {
        format!("{} line {}", self.source.name, self.line + count(self.newline, &bytes[..offset]))
    }

    /// Rows of the chunk's `bytes` and what is wrong with each, in the order of their lines.
    pub fn rejects(&self, bytes: &[u8], mut rows: Vec<(Range<usize>, Fault)>) -> Vec<Reject> {
        rows.sort_by_key(|(row, _)| row.start);
        rows.dedup_by_key(|(row, _)| row.start);
        let (mut line, mut counted) = (self.line, 0);
        let reject = |(row, fault): (Range<usize>, Fault)| {
            line += count(self.newline, &bytes[std::mem::replace(&mut counted, row.start)..row.start]);
            Reject { line, fault, row: bytes[row].to_vec() }
        };
        rows.into_iter().map(reject).collect()
    }
}

impl Chunk {
    /// Fails unless its bytes were text in the file's encoding.
    pub fn check(&self) -> Result<()> {
        let (at, why) = match str::from_utf8(&self.bytes) {
            Err(error) => (error.valid_up_to(), "is not UTF-8; name its encoding, as in --encoding windows-1252"),
            // The decoder puts this character for bytes that it cannot read.
            Ok(text) => match self.place.transcoded.then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten() {
                Some(at) => (at, "is not in the encoding that --encoding names"),
                None => return Ok(()),
            },
        };
        Err(Error::input(format!("{}: the text {why}", self.place.of(&self.bytes, at))))
    }
}

pub(crate) struct Chunks {
    text: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    ended: bool,
    /// That of the next chunk.
    place: Place,
}

impl Chunks {
    pub fn open(source: &Arc<Source>, file: usize, reader: &Reader, cursor: Cursor) -> Result<Self> {
        let named = reader.options.encoding.as_ref().map(|name| {
            Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
                Error::config(format!("{name:?} is not an encoding; use a name such as windows-1252 or utf-16le"))
            })
        });
        let encoding = named.transpose()?.filter(|encoding| *encoding != UTF_8 && source.format != Format::Excel);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source.unpack(cursor)?);
        let text: Box<dyn Read + Send> = match &reader.options.json_path {
            Some(pointer) if source.format == Format::Json => Box::new(RowsAt::new(pointer, text)?),
            _ => Box::new(text),
        };
        let (source, transcoded) = (source.clone(), encoding.is_some());
        let place = Place { source, file, is_first: true, is_last: false, line: 1, newline: b'\n', transcoded };
        Ok(Self { text, buffer: Vec::new(), ended: false, place })
    }

    /// The start of the file: this many lines, if they are not huge. It may end within a row.
    pub fn head(source: &Arc<Source>, reader: &Reader, lines: u64) -> Result<Chunk> {
        Self::open(source, 0, reader, source.cursor()?)?.first_lines(lines)
    }

    fn first_lines(mut self, lines: u64) -> Result<Chunk> {
        let mut size = 16 << 10;
        let line_ends = |bytes: &[u8]| count(b'\n', bytes).max(count(b'\r', bytes));
        while !self.ended && line_ends(&self.buffer) < lines && size <= 4 << 20 {
            self.fill(size)?;
            size *= 4;
        }
        let whole_lines = memchr::memrchr2(b'\n', b'\r', &self.buffer).map(|at| at + 1);
        let whole_letters = self.buffer.iter().rposition(u8::is_ascii).unwrap_or(0);
        let head = self.take(if self.ended { self.buffer.len() } else { whole_lines.unwrap_or(whole_letters) });
        head.check().map(|()| head)
    }

    pub fn skip(&mut self, bytes: usize) -> Result<()> {
        self.fill(bytes)?;
        self.take(bytes.min(self.buffer.len()));
        (self.place.is_first, self.place.is_last) = (true, false);
        Ok(())
    }

    /// About `size` bytes. `cut` gives the length of the whole rows in bytes that start a chunk,
    /// and is told whether they start the first.
    pub fn next(&mut self, mut size: usize, cut: impl Fn(&[u8], bool) -> usize) -> Result<Option<Chunk>> {
        while !self.place.is_last {
            self.fill(size)?;
            match if self.ended { self.buffer.len() } else { cut(&self.buffer, self.place.is_first) } {
                0 if self.ended => return Ok(Some(self.take(0))),
                0 if size <= MAX_ROW_BYTES => size = (size * 2).min(MAX_ROW_BYTES + 1),
                0 => {
                    let start = self.buffer.len() - self.buffer.trim_ascii_start().len();
                    return Err(Error::input(format!(
                        "{}: the row is larger than the limit of {} MiB, or has a quote or bracket that is not closed",
                        self.place.of(&self.buffer, start),
                        MAX_ROW_BYTES >> 20
                    )));
                }
                length => return Ok(Some(self.take(length))),
            }
        }
        Ok(None)
    }

    fn fill(&mut self, size: usize) -> Result<()> {
        let wanted = size.saturating_sub(self.buffer.len());
        self.buffer.reserve_exact(wanted + SLACK);
        let read = self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        self.ended |= read.map_err(|error| self.place.source.failed(error))? < wanted;
        Ok(())
    }

    fn take(&mut self, length: usize) -> Chunk {
        let rest = self.buffer.split_off(length);
        let bytes = std::mem::replace(&mut self.buffer, rest);
        let (newline, lines) = match count(b'\n', &bytes) {
            0 if !self.buffer.starts_with(b"\n") => (b'\r', count(b'\r', &bytes)),
            lines => (b'\n', lines),
        };
        self.place.is_last = self.ended && self.buffer.is_empty();
        let place = Place { source: self.place.source.clone(), newline, ..self.place };
        (self.place.line, self.place.is_first) = (place.line + lines, false);
        Chunk { bytes, place }
    }
}

fn count(byte: u8, bytes: &[u8]) -> u64 {
    memchr::memchr_iter(byte, bytes).count() as u64
}
