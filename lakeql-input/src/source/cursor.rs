//! Reading at any offset, wherever the bytes are.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::ranges::Ranges;
use super::{Object, Stamp};
use crate::ReadProgress;

/// A position in a file, which moves no other reader's.
#[derive(Clone)]
pub(crate) struct Cursor {
    backing: Backing,
    at: u64,
    pub size: u64,
    progress: Option<ReadProgress>,
}

#[derive(Clone)]
enum Backing {
    /// With the version that every read must see.
    File(Arc<File>, Stamp),
    /// With the offset at which the copy starts.
    Copy(Arc<File>, u64),
    Object(Arc<Ranges>),
}

impl Cursor {
    pub fn in_file(path: &Path, stamp: Stamp) -> io::Result<Self> {
        let file = File::open(path)?;
        stamp.check(file.metadata())?;
        Ok(Self::new(Backing::File(Arc::new(file), stamp), stamp.size()))
    }

    pub(super) fn in_copy(file: Arc<File>, range: Range<u64>) -> Self {
        Self::new(Backing::Copy(file, range.start), range.end - range.start)
    }

    pub(super) fn in_object(object: &Arc<Object>) -> Self {
        Self::new(Backing::Object(Arc::new(Ranges::new(object.clone(), Vec::new()))), object.size())
    }

    fn new(backing: Backing, size: u64) -> Self {
        Self { backing, at: 0, size, progress: None }
    }

    pub fn at(&self, at: u64) -> Self {
        Self { at, ..self.clone() }
    }

    /// One that will read each of these ranges in order. A store is asked for them now, in large pieces.
    pub fn expecting(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Self {
        let Backing::Object(old) = &self.backing else { return self.clone() };
        let ranges = Ranges::new(old.object.clone(), ranges.into_iter().collect());
        Self { backing: Backing::Object(Arc::new(ranges)), ..self.clone() }
    }

    /// One that will read this many bytes from the start.
    pub fn expecting_first(&self, bytes: u64) -> Self {
        self.expecting(std::iter::once(0..bytes))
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
        if wanted == 0 {
            return Ok(0);
        }
        let buffer = &mut buffer[..wanted];
        let count = match &self.backing {
            Backing::File(file, stamp) => {
                let count = read_at(file, buffer, self.at)?;
                // After every read, so that no byte of another version reaches a decoder.
                stamp.check(file.metadata()).map(|()| count)?
            }
            Backing::Copy(file, start) => read_at(file, buffer, start + self.at)?,
            Backing::Object(ranges) => ranges.read_at(buffer, self.at).map_err(io::Error::other)?,
        };
        if count == 0 {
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

fn read_at(file: &File, buffer: &mut [u8], at: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, at);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, at);
}
