//! Rows inside a statement.

use arrow::array::RecordBatch;

use crate::Result;

/// As many rows as one statement carries.
#[derive(Debug, Clone)]
pub struct Payload {
    /// How many rows.
    pub rows: u64,
    /// The rows, as the adapter's [`Packer`] left them.
    pub body: PayloadBody,
}

/// The form of a [`Payload`].
#[derive(Debug, Clone)]
pub enum PayloadBody {
    /// Conformed batches.
    Batches(Vec<RecordBatch>),
    /// Text in the adapter's own encoding.
    Text(std::sync::Arc<str>),
}

/// Cuts a stream of conformed batches into payloads that each fit one statement.
pub trait Packer: Send {
    /// Takes more rows, and returns the payloads that are now full.
    fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Payload>>;

    /// Returns the rows that are left, if any.
    fn flush(&mut self) -> Option<Payload>;
}

const DEFAULT_PAYLOAD_ROWS: usize = 100_000;
const DEFAULT_PAYLOAD_BYTES: usize = 32 << 20;

pub(super) struct BatchPacker {
    max_rows: usize,
    pending: Vec<RecordBatch>,
    rows: usize,
}

impl BatchPacker {
    pub fn new(max_rows: Option<usize>) -> Self {
        Self { max_rows: max_rows.unwrap_or(DEFAULT_PAYLOAD_ROWS), pending: Vec::new(), rows: 0 }
    }
}

impl Packer for BatchPacker {
    fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Payload>> {
        let mut full = Vec::new();
        let mut offset = 0;
        while offset < batch.num_rows() {
            let length = (self.max_rows - self.rows).min(batch.num_rows() - offset);
            self.pending.push(batch.slice(offset, length));
            self.rows += length;
            offset += length;
            let bytes: usize = self.pending.iter().map(RecordBatch::get_array_memory_size).sum();
            if self.rows == self.max_rows || bytes >= DEFAULT_PAYLOAD_BYTES || self.pending.len() >= 1024 {
                full.extend(self.flush());
            }
        }
        Ok(full)
    }

    fn flush(&mut self) -> Option<Payload> {
        let rows = std::mem::take(&mut self.rows) as u64;
        (rows > 0).then(|| Payload { rows, body: PayloadBody::Batches(std::mem::take(&mut self.pending)) })
    }
}
