//! CSV, JSON, Parquet, Arrow and Excel files as lakeql records, from disk or object storage. Start at [`Files`].
//!
//! `open` joins the steps: `list` finds the files, `source` unpacks them and tells their formats, the readers in
//! `text`, `parquet` and `ipc` stream them, `shaping` picks their columns, and `align` lines those up.

mod added;
mod align;
mod files;
mod format;
mod ipc;
mod list;
mod new_files;
mod open;
mod options;
mod parallel;
mod parquet;
mod partitions;
mod progress;
mod reader;
mod rejects;
mod shaping;
mod source;
mod text;

pub use crate::files::Files;
pub use crate::format::Format;
pub use crate::options::{Escape, Totals};
pub use crate::progress::ReadProgress;

/// The most bytes that one row of a CSV or JSON file, and so one field, may have.
pub const MAX_ROW_BYTES: usize = 64 << 20;
