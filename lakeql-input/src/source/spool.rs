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
    /// That of what is copied, for messages.
    name: String,
}

impl Spool {
    /// Room for a copy of a known size, so that many can be written at once.
    pub fn reserve(&self, name: &str, size: u64) -> Result<Copy> {
        let mut last = self.lock();
        let copy = Copy::after(last.as_ref(), name)?;
        *last = Some(Copy { end: copy.start + size, ..copy.clone() });
        Ok(copy)
    }

    /// Adds what `write` writes. Other copies wait.
    pub fn append(&self, name: &str, write: impl FnOnce(&mut Copy) -> Result<()>) -> Result<Cursor> {
        let mut last = self.lock();
        let mut copy = Copy::after(last.as_ref(), name)?;
        write(&mut copy)?;
        Ok(last.insert(copy).cursor())
    }

    /// Adds all of `bytes`, whose errors `failed` words.
    pub fn append_all(&self, name: &str, bytes: impl Read, failed: impl Fn(io::Error) -> Error) -> Result<Cursor> {
        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
        // Not `io::copy`, whose error does not say which side failed.
        self.append(name, |copy| {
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
    fn after(last: Option<&Self>, name: &str) -> Result<Self> {
        let (file, start) = match last {
            Some(last) => (last.file.clone(), last.end),
            None => (Arc::new(tempfile::tempfile().map_err(|error| no_room(name, error))?), 0),
        };
        Ok(Self { file, start, end: start, name: name.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        #[cfg(unix)]
        let written = std::os::unix::fs::FileExt::write_all_at(&*self.file, bytes, self.end);
        #[cfg(windows)]
        let written = std::os::windows::fs::FileExt::seek_write(&*self.file, bytes, self.end)
            .and_then(|count| if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) });
        self.end += bytes.len() as u64;
        written.map_err(|error| no_room(&self.name, error))
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    pub fn cursor(&self) -> Cursor {
        Cursor::in_copy(self.file.clone(), self.start..self.end)
    }
}

fn no_room(name: &str, error: io::Error) -> Error {
    let folder = shown(&std::env::temp_dir());
    Error::input(format!("cannot copy {name} to the temporary folder {folder}: {error}"))
        .advise("Set TMPDIR to a writable folder with room for it")
        .with_source(error)
}
