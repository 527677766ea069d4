//! One input file: its format, and its bytes from beneath any compression.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use lakeql_core::{Error, Result};

use crate::format::foreign;
use crate::partitions::PartitionValues;
use crate::paths::{Cause, Listed, shown, unreadable};
use crate::stamp::Stamp;
use crate::{Format, ReadProgress};

const SNIFFED_BYTES: u64 = 1024;
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub(crate) struct Source {
    /// For messages.
    pub name: String,
    pub format: Format,
    /// Its bytes on disk.
    pub size: u64,
    pub partitions: PartitionValues,
    path: PathBuf,
    /// The version that every pass must see, unless there is a copy.
    stamp: Option<Stamp>,
    /// A nameless copy, for input that cannot be read twice or out of order.
    copy: Option<Arc<File>>,
}

impl Source {
    pub fn new(Listed { path, partitions }: Listed, format: Option<Format>) -> Result<Self> {
        let mut source =
            Self { name: shown(&path), format: Format::Csv, size: 0, partitions, path, stamp: None, copy: None };
        if source.path == *"-" {
            source.copy_standard_input()?;
        } else {
            let file = File::open(&source.path).map_err(|error| source.failed(error))?;
            match file.metadata().map_err(|error| source.failed(error))? {
                metadata if metadata.is_file() => {
                    (source.size, source.stamp) = (metadata.len(), Some(Stamp::of(&metadata)))
                }
                _ => source.copy_from(file)?,
            }
        }
        let (bytes, packed) = source.unpack(ReadProgress::default())?;
        let mut start = Vec::new();
        bytes.take(SNIFFED_BYTES).read_to_end(&mut start).map_err(|error| source.failed(error))?;
        if let Some(what) = foreign(&start).filter(|_| format.is_none()) {
            return Err(source.failed(format!("it is {what}")));
        }
        let told = format.or(Format::of_signature(&start)).or(Format::of_name(&source.path));
        source.format = told.unwrap_or_else(|| Format::of_text(&start));
        if packed && matches!(source.format, Format::Parquet | Format::Arrow) {
            source.copy_from(source.bytes(ReadProgress::default())?)?;
        }
        Ok(source)
    }

    /// Its bytes in order, decompressed. Those read from disk are counted in `progress`.
    pub fn bytes(&self, progress: ReadProgress) -> Result<Box<dyn Read + Send>> {
        Ok(self.unpack(progress)?.0)
    }

    /// Its bytes as they are on disk.
    pub fn cursor(&self) -> Result<Cursor> {
        let file = match &self.copy {
            Some(copy) => copy.clone(),
            None => Arc::new(File::open(&self.path).map_err(|error| self.failed(error))?),
        };
        self.stamp.map_or(Ok(()), |stamp| stamp.check(file.metadata())).map_err(|error| self.failed(error))?;
        Ok(Cursor { file, stamp: self.stamp, at: 0, size: self.size, progress: None })
    }

    pub fn failed(&self, why: impl Into<Cause>) -> Error {
        unreadable(&self.path, why)
    }

    /// Also says whether it is compressed.
    fn unpack(&self, progress: ReadProgress) -> Result<(Box<dyn Read + Send>, bool)> {
        let (cursor, mut start) = (self.cursor()?, Vec::new());
        cursor.clone().take(4).read_to_end(&mut start).map_err(|error| self.failed(error))?;
        let cursor = cursor.counted_in(progress);
        Ok(match start[..] {
            [0x1F, 0x8B, ..] => {
                (Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, cursor))), true)
            }
            [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
                (Box::new(zstd::Decoder::new(cursor).map_err(|error| self.failed(error))?), true)
            }
            _ => (Box::new(cursor), false),
        })
    }

    fn copy_standard_input(&mut self) -> Result<()> {
        let metadata = || fs::metadata("/dev/stdin");
        let redirected = metadata().ok().filter(fs::Metadata::is_file).map(|file| Stamp::of(&file));
        self.copy_from(io::stdin().lock())?;
        redirected.map_or(Ok(()), |stamp| stamp.check(metadata())).map_err(|error| self.failed(error))
    }

    fn copy_from(&mut self, bytes: impl Read) -> Result<()> {
        let no_room = |error: io::Error| {
            let folder = shown(&std::env::temp_dir());
            Error::input(format!("cannot copy {} to the temporary folder {folder}: {error}", self.name))
                .advise("Set TMPDIR to a writable folder with room for it")
                .with_source(error)
        };
        let (mut copy, mut size) = (tempfile::tempfile().map_err(no_room)?, 0);
        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
        // Not `io::copy`, whose error does not say which side failed.
        loop {
            let length = match bytes.fill_buf() {
                Ok([]) => break,
                Ok(piece) => copy.write_all(piece).map(|()| piece.len()).map_err(no_room)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                Err(error) => return Err(self.failed(error)),
            };
            bytes.consume(length);
            size += length as u64;
        }
        (self.size, self.stamp, self.copy) = (size, None, Some(Arc::new(copy)));
        Ok(())
    }
}

/// A position in a file, which moves no other reader's.
#[derive(Debug, Clone)]
pub(crate) struct Cursor {
    file: Arc<File>,
    stamp: Option<Stamp>,
    at: u64,
    pub size: u64,
    progress: Option<ReadProgress>,
}

impl Cursor {
    pub fn at(&self, at: u64) -> Self {
        Self { at, ..self.clone() }
    }

    /// Allocates no more than the file has, whatever length it claims.
    pub fn bytes_at(&self, start: u64, length: usize) -> io::Result<Vec<u8>> {
        if length as u64 > self.size.saturating_sub(start) {
            return Err(io::Error::other("data reaches past the end of the file, which may be cut short"));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn counted_in(self, progress: ReadProgress) -> Self {
        Self { progress: Some(progress), ..self }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.size.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&*self.file, &mut buffer[..wanted], self.at)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&*self.file, &mut buffer[..wanted], self.at)?;
        // After every read, so that no byte of another version reaches a decoder.
        self.stamp.map_or(Ok(()), |stamp| stamp.check(self.file.metadata()))?;
        if count == 0 && wanted > 0 {
            return Err(io::Error::other("it became shorter while it was read"));
        }
        self.at += count as u64;
        self.progress.iter().for_each(|progress| progress.add_read(count as u64));
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
            SeekFrom::End(by) => self.size.checked_add_signed(by),
        };
        self.at = at.filter(|at| *at <= self.size).ok_or_else(|| io::Error::other("an offset is outside the file"))?;
        Ok(self.at)
    }
}
