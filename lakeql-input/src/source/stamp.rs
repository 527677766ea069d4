//! Telling that a file has changed, without reading it.

use std::fs::Metadata;
use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

pub(super) const CHANGED: &str = "it changed while it was read; load it again once nothing writes to it";

/// What the file system records of one version of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// The inode and the time of its last change, which a writer cannot set back.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            size: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }

    pub fn size(self) -> u64 {
        self.size
    }

    /// When it was last written, in nanoseconds since 1970.
    pub fn written(self) -> i128 {
        match self.modified.unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        }
    }

    /// Fails unless the file is still this version.
    pub fn check(self, file: io::Result<Metadata>) -> io::Result<()> {
        if Self::of(&file?) != self {
            return Err(io::Error::other(CHANGED));
        }
        Ok(())
    }
}
