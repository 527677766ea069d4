//! One input file: its format, and its bytes from beneath any compression or archive.

mod archive;
mod cells;
mod cursor;
mod object;
mod opening;
mod ranges;
mod spool;
mod stamp;
mod workbook;

use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

use lakeql_core::{Error, Result};

pub(crate) use self::cells::{SHEET_DELIMITER, remedy_for_cell};
pub(crate) use self::cursor::Cursor;
pub(crate) use self::object::{Bucket, Object};
pub(crate) use self::opening::open;
pub(crate) use self::ranges::AHEAD_BYTES;
pub(crate) use self::stamp::Stamp;
use crate::Format;
use crate::list::{Cause, unreadable};
use crate::partitions::PartitionValues;

pub(crate) const BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Source {
    /// For messages.
    pub name: String,
    /// Its whole path or URL.
    pub identity: String,
    pub format: Format,
    pub partitions: PartitionValues,
    path: PathBuf,
    content: Content,
    packing: Option<Packing>,
}

/// Where a source's bytes are.
enum Content {
    File(Stamp),
    Object(Arc<Object>),
    /// For input that cannot be read twice or out of order, or only slowly.
    Copy(Cursor),
}

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

impl Source {
    /// How many bytes its cursor has.
    pub fn size(&self) -> u64 {
        match &self.content {
            Content::File(stamp) => stamp.size(),
            Content::Object(object) => object.size(),
            Content::Copy(copy) => copy.size,
        }
    }

    /// Its bytes as they are stored.
    pub fn cursor(&self) -> Result<Cursor> {
        match &self.content {
            Content::File(stamp) => Cursor::in_file(&self.path, *stamp).map_err(|error| self.failed(error)),
            Content::Object(object) => Ok(Cursor::in_object(object)),
            Content::Copy(copy) => Ok(copy.clone()),
        }
    }

    /// The bytes of its cursor in order, decompressed.
    pub fn unpack(&self, cursor: Cursor) -> Result<Box<dyn Read + Send>> {
        Ok(match self.packing {
            Some(Packing::Gzip) => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, cursor)))
            }
            Some(Packing::Zstd) => Box::new(zstd::Decoder::new(cursor).map_err(|error| self.failed(error))?),
            None => Box::new(cursor),
        })
    }

    pub fn failed(&self, why: impl Into<Cause>) -> Error {
        match &self.content {
            Content::Object(object) if let Some(failure) = object.failure.get() => failure.clone(),
            _ => unreadable(&self.path, why),
        }
    }
}
