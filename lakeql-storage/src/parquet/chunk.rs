//! A leaf column's part of a row group, as compressed pages.

use std::cell::RefCell;
use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use bytes::Bytes;
use lakeql_core::adapter::array_bytes;
use parquet::basic::{Encoding, EncodingMask, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::levels::{Leaf, Levels};
use super::{Codec, pack};

/// About the Arrow bytes in a page.
const PAGE_BYTES: usize = 1 << 20;

/// How pages are written.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Style {
    pub codec: Codec,
    /// Whether the two delta encodings may be used.
    pub compact: bool,
}

/// A finished chunk.
pub(super) struct Encoded {
    pub bytes: Bytes,
    pub closed: ColumnCloseResult,
    pub nans: u64,
}

pub(super) struct Chunk {
    pub style: Style,
    descriptor: ColumnDescPtr,
    /// The values that are not NULL.
    pub values: Vec<ArrayRef>,
    /// How many those are.
    pub count: usize,
    /// How many of them are NaN.
    pub nans: u64,
    levels: Levels,
    page_slots: usize,
    pages: Vec<CompressedPage>,
    statistics: Option<Statistics>,
}

impl Chunk {
    pub fn new(descriptor: ColumnDescPtr, Leaf { values, levels }: Leaf, style: Style) -> Self {
        let count = values.iter().map(|array| array.len()).sum();
        let bytes = levels.slots() + values.iter().map(|array| array_bytes(array)).sum::<usize>();
        let page_slots = levels.slots().div_ceil(bytes.div_ceil(PAGE_BYTES));
        Self { style, descriptor, values, count, nans: 0, levels, page_slots, pages: Vec::new(), statistics: None }
    }

    /// The bytes of one plainly encoded value of a fixed width.
    pub fn width(&self) -> usize {
        use parquet::basic::Type;
        match self.descriptor.physical_type() {
            Type::INT32 | Type::FLOAT => 4,
            Type::FIXED_LEN_BYTE_ARRAY => self.descriptor.type_length() as usize,
            _ => 8,
        }
    }

    /// Records the least and greatest value, if known, and the count of NULLs.
    pub fn bounds<T>(&self, bounds: Option<(T, T)>) -> ValueStatistics<T> {
        let (min, max) = bounds.unzip();
        ValueStatistics::new(min, max, None, Some((self.levels.slots() - self.count) as u64), false)
    }

    pub fn set_statistics(&mut self, statistics: impl Into<Statistics>) {
        self.statistics = Some(statistics.into());
    }

    /// Writes a dictionary of `entries` plainly encoded values, and pages of `ids` into it.
    pub fn write_dictionary(&mut self, plain: &[u8], entries: usize, ids: &[u32]) -> Result<()> {
        let (num_values, encoding) = (entries as u32, Encoding::PLAIN);
        let page =
            Page::DictionaryPage { buf: self.style.codec.compress(plain)?, num_values, encoding, is_sorted: false };
        self.pages.push(CompressedPage::new(page, plain.len()));
        let width = pack::width_of(entries as u64 - 1).max(1);
        self.write_pages(Encoding::RLE_DICTIONARY, |span, out| {
            out.push(width as u8);
            pack::runs(&ids[span], width, out);
        })
    }

    /// `encode` adds a span of [`Self::values`] to a page.
    pub fn write_pages(
        &mut self,
        encoding: Encoding,
        encode: impl Fn(Range<usize>, &mut Vec<u8>) + Sync,
    ) -> Result<()> {
        let (mut spans, mut slots, mut values) = (Vec::new(), 0..0, 0..0);
        while slots.end < self.levels.slots() {
            slots = slots.end..self.levels.next_row(slots.end + self.page_slots);
            values = values.end..values.end + self.levels.values_in(slots.clone(), &self.descriptor);
            spans.push((slots.clone(), values.clone()));
        }
        let pages = spans.into_par_iter().map(|(slots, span)| {
            let mut plain = PAGE.take();
            plain.clear();
            self.levels.write(slots.clone(), &self.descriptor, &mut plain);
            encode(span, &mut plain);
            let page = Page::DataPage {
                buf: self.style.codec.compress(&plain)?,
                num_values: slots.len() as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            let page = CompressedPage::new(page, plain.len());
            if plain.capacity() <= 4 * PAGE_BYTES {
                PAGE.set(plain);
            }
            Ok(page)
        });
        self.pages.extend(pages.collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    pub fn close(self) -> Result<Encoded> {
        const HEADER_BYTES: usize = 40;
        let capacity = self.pages.iter().map(|page| page.compressed_size() + HEADER_BYTES).sum();
        let mut sink = TrackedWrite::new(Vec::with_capacity(capacity));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let (mut kinds, mut data_offset, mut uncompressed) = (Vec::<PageEncodingStats>::new(), 0, 0);
        for page in self.pages {
            let (page_type, encoding) = (page.page_type(), page.encoding());
            match kinds.last_mut() {
                Some(kind) if kind.page_type == page_type => kind.count += 1,
                _ => kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            let written = writer.write_page(page)?;
            uncompressed += written.uncompressed_size as i64;
            if page_type == PageType::DICTIONARY_PAGE {
                data_offset = written.bytes_written as i64;
            }
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let encodings = kinds.iter().map(|kind| &kind.encoding).chain([&Encoding::RLE]);
        let mut metadata = ColumnChunkMetaData::builder(self.descriptor)
            .set_compression(self.style.codec.0)
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(kinds)
            .set_num_values(self.levels.slots() as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed)
            .set_dictionary_page_offset((data_offset > 0).then_some(0))
            .set_data_page_offset(data_offset);
        if let Some(statistics) = self.statistics {
            metadata = metadata.set_statistics(statistics);
        }
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.levels.rows() as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(Encoded { bytes, closed, nans: self.nans })
    }
}

thread_local! {
    static PAGE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}
