//! Rows that wait for their partition's turn: in memory while they are few, then in a temporary file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};

use super::split::Piece;
use crate::adapter::batch_bytes;
use crate::{Error, Result};

/// What an array costs in memory beside its values.
const ARRAY_OVERHEAD: usize = 256;

pub(super) struct Waiting {
    memory_left: usize,
    /// It has no name, so it goes with the process.
    file: Option<BufWriter<File>>,
    file_bytes: u64,
    parked: HashMap<usize, Vec<Parked>>,
}

enum Parked {
    Memory(RecordBatch),
    File { start: u64, length: usize },
}

impl Waiting {
    pub fn new(memory_bytes: usize) -> Self {
        Self { memory_left: memory_bytes, file: None, file_bytes: 0, parked: HashMap::new() }
    }

    pub fn add(&mut self, Piece { partition, rows }: Piece) -> Result<()> {
        let parked = match self.memory_left.checked_sub(batch_bytes(&rows) + rows.num_columns() * ARRAY_OVERHEAD) {
            Some(left) => {
                self.memory_left = left;
                Parked::Memory(rows)
            }
            None => self.write(&rows).map_err(failed)?,
        };
        self.parked.entry(partition).or_default().push(parked);
        Ok(())
    }

    /// Takes about `most_bytes` of a partition's rows, in their order; none once it has no more.
    /// Nothing may be added after this.
    pub fn take(&mut self, partition: usize, most_bytes: usize) -> Result<Vec<RecordBatch>> {
        let mut parked = self.parked.remove(&partition).unwrap_or_default().into_iter();
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while bytes < most_bytes
            && let Some(next) = parked.next()
        {
            let rows = match next {
                Parked::Memory(rows) => rows,
                Parked::File { start, length } => self.read(start, length).map_err(failed)?,
            };
            bytes += batch_bytes(&rows);
            batches.push(rows);
        }
        self.parked.insert(partition, parked.collect());
        Ok(batches)
    }

    fn file(&mut self) -> std::io::Result<&mut BufWriter<File>> {
        Ok(match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(1 << 18, tempfile::tempfile()?)),
        })
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<Parked, ArrowError> {
        let options = IpcWriteOptions::try_new(16, false, MetadataVersion::V5)?;
        let buffer = Vec::with_capacity(batch_bytes(rows) + rows.num_columns() * ARRAY_OVERHEAD);
        let mut stream = StreamWriter::try_new_with_options(buffer, rows.schema_ref(), options)?;
        stream.write(rows)?;
        let bytes = stream.into_inner()?;
        self.file()?.write_all(&bytes)?;
        let start = self.file_bytes;
        self.file_bytes += bytes.len() as u64;
        Ok(Parked::File { start, length: bytes.len() })
    }

    fn read(&mut self, start: u64, length: usize) -> Result<RecordBatch, ArrowError> {
        let (file, mut bytes) = (self.file()?, vec![0; length]);
        file.seek(SeekFrom::Start(start))?;
        file.get_mut().read_exact(&mut bytes)?;
        let rows = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        rows.ok_or_else(|| ArrowError::IpcError("the rows are gone".into()))
    }
}

fn failed(error: ArrowError) -> Error {
    let folder = std::env::temp_dir();
    Error::storage(format!("cannot keep rows in {} until their partition's turn: {error}", folder.display()))
        .advise("Set TMPDIR to a folder with room, or sort the input by its partition columns")
}
