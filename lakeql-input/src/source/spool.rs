//! One nameless temporary file for all the copies that an input needs, however many.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lakeql_core::{Error, Result};

use super::{BUFFER_BYTES, Cursor};
use crate::list::shown;

/// It has the place after the last copy, once there is a file.
#[derive(Default)]
pub(super) struct Spool(Mutex<Option<Copy>>);

/// A copy that is being written.
#[derive(Clone)]
pub(super) struct Copy {
    file: Arc<File>,
    start: u64,
    end: u64,
}

impl Spool {
    /// Room for a copy of a known size, so that many can be written at once.
    pub fn reserve(&self, size: u64) -> Result<Copy> {
        let mut last = self.lock();
        let copy = Copy::after(last.as_ref())?;
        *last = Some(Copy { end: copy.start + size, ..copy.clone() });
        Ok(copy)
    }

    /// Adds what `write` writes. Other copies wait.
    pub fn append(&self, write: impl FnOnce(&mut Copy) -> Result<()>) -> Result<Cursor> {
        let mut last = self.lock();
        let mut copy = Copy::after(last.as_ref())?;
        write(&mut copy)?;
        Ok(last.insert(copy).cursor())
    }

    /// Adds all of `bytes`, whose errors `failed` words.
    pub fn append_all(&self, bytes: impl Read, failed: impl Fn(io::Error) -> Error) -> Result<Cursor> {
        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
        // Not `io::copy`, whose error does not say which side failed.
        self.append(|copy| {
            loop {
                let length = match bytes.fill_buf() {
                    Ok([]) => return Ok(()),
                    Ok(piece) => copy.write(piece).map(|()| piece.len())?,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                    Err(error) => return Err(failed(error)),
                };
                bytes.consume(length);
            }
        })
    }

    fn lock(&self) -> MutexGuard<'_, Option<Copy>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Copy {
    fn after(last: Option<&Self>) -> Result<Self> {
        Ok(match last {
            Some(last) => Self { start: last.end, ..last.clone() },
            None => Self { file: Arc::new(tempfile::tempfile().map_err(no_room)?), start: 0, end: 0 },
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        #[cfg(unix)]
        let written = std::os::unix::fs::FileExt::write_all_at(&*self.file, bytes, self.end);
        #[cfg(windows)]
        let written = std::os::windows::fs::FileExt::seek_write(&*self.file, bytes, self.end)
            .and_then(|count| if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) });
        self.end += bytes.len() as u64;
        written.map_err(no_room)
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    pub fn cursor(&self) -> Cursor {
        Cursor::in_copy(self.file.clone(), self.start..self.end)
    }
}

fn no_room(error: io::Error) -> Error {
    let folder = shown(&std::env::temp_dir());
    Error::input(format!("cannot copy the input to the temporary folder {folder}: {error}"))
        .advise("Set TMPDIR to a writable folder with room for it")
        .with_source(error)
}
