//! The compression of pages.

use std::cell::RefCell;
use std::io::{self, Write};
use std::str::FromStr;

use bytes::Bytes;
use lakeql_core::{Error, Result};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

/// How Parquet pages are compressed. It is parsed from `zstd`, `snappy`, `gzip`, `brotli`, `lz4_raw`, or `none` or
/// `uncompressed`, in any case. A level may follow, as in `zstd:3`. Readers disagree on the older `lz4`.
///
/// The default is Zstandard at level 1: level 3 costs half as much again, and saves little.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Codec(pub(super) Compression);

impl Default for Codec {
    fn default() -> Self {
        Self(Compression::ZSTD(ZstdLevel::default()))
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((name, level)) = text.rsplit_once(':')
            && let Ok(level) = level.parse()
        {
            return name.parse::<Self>()?.level(level);
        }
        Ok(Self(match text.to_ascii_lowercase().as_str() {
            "zstd" => return Ok(Self::default()),
            "snappy" => Compression::SNAPPY,
            "gzip" => Compression::GZIP(GzipLevel::default()),
            "brotli" => Compression::BROTLI(BrotliLevel::default()),
            "lz4_raw" => Compression::LZ4_RAW,
            "none" | "uncompressed" => Compression::UNCOMPRESSED,
            _ => {
                let known = "zstd, snappy, gzip, brotli, lz4_raw or none, or one with a level, such as zstd:3";
                return Err(Error::config(format!("{text:?} is not a Parquet codec; use {known}")));
            }
        }))
    }
}

impl Codec {
    /// This codec at a level: 1 to 22 for Zstandard, 0 to 9 for gzip, and 0 to 11 for Brotli.
    pub fn level(self, level: i32) -> Result<Self> {
        let leveled = match self.0 {
            Compression::ZSTD(_) => ZstdLevel::try_new(level).map(Compression::ZSTD).ok(),
            Compression::GZIP(_) => GzipLevel::try_new(level as u32).map(Compression::GZIP).ok(),
            Compression::BROTLI(_) => BrotliLevel::try_new(level as u32).map(Compression::BROTLI).ok(),
            _ => None,
        };
        let known = "zstd has 1 to 22, gzip 0 to 9, brotli 0 to 11, and the others none";
        leveled.map(Self).ok_or_else(|| Error::config(format!("the codec has no level {level}: {known}")))
    }

    /// Its name without the level, as Iceberg's table properties spell it.
    pub fn name(self) -> &'static str {
        match self.0 {
            Compression::ZSTD(_) => "zstd",
            Compression::SNAPPY => "snappy",
            Compression::GZIP(_) => "gzip",
            Compression::BROTLI(_) => "brotli",
            Compression::LZ4_RAW => "lz4_raw",
            _ => "uncompressed",
        }
    }

    /// Whether every engine reads it. Trino 434 reads neither Brotli nor raw LZ4.
    pub fn is_portable(self) -> bool {
        !matches!(self.0, Compression::BROTLI(_) | Compression::LZ4_RAW)
    }

    pub(super) fn compress(self, plain: &[u8]) -> io::Result<Bytes> {
        let mut compressed = match self.0 {
            Compression::ZSTD(level) => zstandard(plain, level.compression_level())?,
            Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(plain)?,
            Compression::GZIP(level) => {
                let level = flate2::Compression::new(level.compression_level());
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
                encoder.write_all(plain)?;
                encoder.finish()?
            }
            Compression::BROTLI(level) => {
                let mut encoder = brotli::CompressorWriter::new(Vec::new(), 4096, level.compression_level(), 22);
                encoder.write_all(plain)?;
                encoder.into_inner()
            }
            Compression::LZ4_RAW => lz4_flex::block::compress(plain),
            _ => plain.to_vec(),
        };
        compressed.shrink_to_fit();
        Ok(compressed.into())
    }
}

fn zstandard(plain: &[u8], level: i32) -> io::Result<Vec<u8>> {
    thread_local!(static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(level)?;
        compressor.compress(plain)
    })
}
