//! A row group: its columns encoded in parallel, then added to the file.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use lakeql_core::adapter::Serialized;
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::chunk::{Chunk, Encoded, Style};
use super::gather::Group;
use super::schema::{self, LeafField};
use super::{levels, statistics};

pub(super) struct Encoder {
    schema: SchemaRef,
    descriptor: SchemaDescriptor,
    leaves: Vec<LeafField>,
    /// Where each column starts among the leaves.
    first_leaves: Vec<usize>,
    style: Style,
}

impl Encoder {
    pub fn new(schema: SchemaRef, style: Style) -> Result<Self> {
        let (root, leaves) = schema::convert(schema.fields())?;
        let descriptor = SchemaDescriptor::new(root);
        let starts =
            |at: &usize| *at == 0 || descriptor.get_column_root_idx(*at) > descriptor.get_column_root_idx(at - 1);
        let first_leaves = (0..leaves.len()).filter(starts).collect();
        Ok(Self { schema, descriptor, leaves, first_leaves, style })
    }

    pub fn encode(&self, Group { rows, columns }: Group) -> Result<Vec<Encoded>> {
        // Each column's task owns its arrays, so that memory is freed as the group progresses.
        let columns = columns.into_par_iter().enumerate().with_max_len(1);
        let encoded = columns.map(|(column, gathered)| {
            let nulls = gathered.nulls(rows);
            let places = self.first_leaves[column]..self.leaves.len();
            let leaves =
                levels::leaves(self.schema.field(column), rows, nulls, gathered.arrays)?.into_par_iter().zip(places);
            let encoded = leaves.with_max_len(1).map(|(leaf, at)| {
                let mut chunk = Chunk::new(self.descriptor.column(at), leaf, self.style);
                (self.leaves[at].encode)(&mut chunk)?;
                chunk.close()
            });
            encoded.collect()
        });
        Ok(encoded.collect::<Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect())
    }
}

/// The `parquet` crate's writer of headers and the footer, which is emptied after each row group.
pub(super) struct File {
    encoder: Arc<Encoder>,
    writer: SerializedFileWriter<Vec<u8>>,
    /// For each leaf. The footer does not count them.
    nans: Vec<u64>,
}

impl File {
    pub fn new(encoder: Arc<Encoder>) -> Result<Self> {
        let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk);
        let mut properties = properties.set_offset_index_disabled(true).build();
        add_encoded_arrow_schema_to_metadata(&encoder.schema, &mut properties);
        let writer = SerializedFileWriter::new(Vec::new(), encoder.descriptor.root_schema_ptr(), properties.into())?;
        Ok(Self { nans: vec![0; encoder.leaves.len()], encoder, writer })
    }

    /// Adds a row group, and takes the bytes that the file has gained.
    pub fn append(&mut self, columns: Vec<Encoded>) -> Result<Serialized> {
        let size: usize = columns.iter().map(|column| column.bytes.len()).sum();
        self.writer.inner_mut().reserve_exact(size + b"PAR1".len());
        let mut group = self.writer.next_row_group()?;
        for (column, nans) in columns.into_iter().zip(&mut self.nans) {
            *nans += column.nans;
            group.append_column(&column.bytes, column.closed)?;
        }
        group.close()?;
        self.writer.flush()?;
        Ok(Bytes::from(std::mem::take(self.writer.inner_mut())).into())
    }

    /// The footer, with the file's statistics.
    pub fn finish(self) -> Result<Serialized> {
        let Encoder { descriptor, leaves, .. } = &*self.encoder;
        let statistics = statistics::of_file(self.writer.flushed_row_groups(), descriptor, leaves, &self.nans)?;
        let mut footer = Serialized::from(Bytes::from(self.writer.into_inner()?));
        footer.statistics = Some(statistics);
        Ok(footer)
    }
}
