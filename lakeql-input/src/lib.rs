//! CSV, JSON, Parquet and Arrow files as lakeql records. Start at [`Files`].
//!
//! `open` joins the steps: `paths` lists the files, `source` tells their formats, the readers in `text`,
//! `parquet` and `ipc` stream them, and `align` lines their columns up.

mod align;
mod files;
mod format;
mod ipc;
mod open;
mod parallel;
mod parquet;
mod partitions;
mod paths;
mod progress;
mod rejects;
mod shaping;
mod source;
mod stamp;
mod text;

pub use crate::files::{Escape, Files, Totals};
pub use crate::format::Format;
pub use crate::progress::ReadProgress;

/// The most bytes that one row of a CSV or JSON file, and so one field, may have.
pub const MAX_ROW_BYTES: usize = 64 << 20;
