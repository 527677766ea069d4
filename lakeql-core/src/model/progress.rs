//! How far a running write has got.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// Counters that a running write advances. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Counters>);

#[derive(Debug, Default)]
struct Counters {
    rows: AtomicU64,
    bytes: AtomicU64,
    phase: Mutex<Phase>,
}

/// What a write is busy with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Looking at the table, and opening the input.
    #[default]
    Looking,
    /// Sending rows to where readers do not see them.
    Staging,
    /// Committing them, or finding out what became of the commit.
    Committing,
    /// Removing what is no longer needed.
    CleaningUp,
}

impl Progress {
    /// Rows read so far.
    pub fn rows(&self) -> u64 {
        self.0.rows.load(Relaxed)
    }

    /// Bytes sent so far.
    pub fn bytes(&self) -> u64 {
        self.0.bytes.load(Relaxed)
    }

    /// What the write is busy with, and so what a cancelled one waits for.
    pub fn phase(&self) -> Phase {
        *self.0.phase.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn enter(&self, phase: Phase) {
        *self.0.phase.lock().unwrap_or_else(PoisonError::into_inner) = phase;
    }

    pub(crate) fn reset(&self) {
        self.0.rows.store(0, Relaxed);
        self.0.bytes.store(0, Relaxed);
        self.enter(Phase::Looking);
    }

    pub(crate) fn add_rows(&self, rows: u64) {
        self.0.rows.fetch_add(rows, Relaxed);
    }

    /// Counts bytes that a strategy has sent.
    pub fn add_bytes(&self, bytes: u64) {
        self.0.bytes.fetch_add(bytes, Relaxed);
    }
}
