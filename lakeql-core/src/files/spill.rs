//! Batches that memory has no room for.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};

use crate::{Error, Result};

/// A temporary file of batches, made at the first write and shared by clones. It has no name, so it goes with
/// the last clone and [`Spilled`], or with the process. Its calls block.
#[derive(Debug, Clone, Default)]
pub struct SpillFile(Arc<Mutex<Option<File>>>);

/// A batch in a [`SpillFile`].
#[derive(Debug, Clone)]
pub struct Spilled {
    file: SpillFile,
    start: u64,
    length: usize,
}

impl SpillFile {
    /// Adds a batch.
    pub fn write(&self, rows: &RecordBatch) -> Result<Spilled> {
        let options = IpcWriteOptions::try_new(16, false, MetadataVersion::V5)?;
        let mut stream = StreamWriter::try_new_with_options(Vec::new(), rows.schema_ref(), options)?;
        stream.write(rows)?;
        let bytes = stream.into_inner()?;
        let start = self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes).map(|()| start)
        })?;
        Ok(Spilled { file: self.clone(), start, length: bytes.len() })
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let done = match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => work(file),
            none => tempfile::tempfile().and_then(|file| work(none.insert(file))),
        };
        done.map_err(|error| {
            Error::storage(format!("cannot keep rows in {}: {error}", std::env::temp_dir().display()))
                .advise("Set TMPDIR to a folder with room")
                .with_source(error)
        })
    }
}

impl Spilled {
    /// The batch again. Its columns share one buffer.
    pub fn read(&self) -> Result<RecordBatch> {
        let mut bytes = vec![0; self.length];
        self.file.with_file(|file| file.seek(SeekFrom::Start(self.start)).and_then(|_| file.read_exact(&mut bytes)))?;
        let rows = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        Ok(rows.ok_or_else(|| ArrowError::IpcError("the rows are gone".into()))?)
    }
}
