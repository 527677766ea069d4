//! A file of rows, and what is known of its values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::StorageKey;
use crate::Result;

/// A file of rows that a write uploaded.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DataFile {
    /// Where it is.
    pub key: StorageKey,
    /// Its value of each partition key, in order, as an array of one row.
    pub partition: Vec<ArrayRef>,
    /// How many rows it holds.
    pub rows: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Empty if the serializer gave none.
    pub statistics: FileStatistics,
}

impl DataFile {
    /// A file with no partition and no statistics.
    pub fn new(key: StorageKey, rows: u64, size: u64) -> Self {
        Self { key, partition: Vec::new(), rows, size, statistics: FileStatistics::default() }
    }
}

/// What lets a reader skip a file, or share it out.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct FileStatistics {
    /// One for each column or part of one that is no list, map or struct, in the order of the schema.
    pub columns: Vec<ColumnStatistics>,
    /// The rising offsets at which reading can start, such as those of row groups.
    pub split_offsets: Vec<u64>,
}

/// One leaf column of one file.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ColumnStatistics {
    /// The names of the Arrow fields from the schema down to it.
    pub path: Vec<String>,
    /// The `PARQUET:field_id` in its field's metadata.
    pub field_id: Option<i32>,
    /// Whether it lies in a list or map. One that is empty or NULL then counts as a NULL value.
    pub repeated: bool,
    /// The bytes that it takes in the file.
    pub size: u64,
    /// How many values it has, with NULLs and NaNs.
    pub values: u64,
    /// How many are NULL, or lie in a struct that is.
    pub nulls: Option<u64>,
    /// How many are NaN. Only floats have a count.
    pub nans: Option<u64>,
    /// No value lies below the first or above the second; each is one row of the column's type. They need not
    /// be values: long text is cut, and a bound of zero has the sign that takes in both zeros. Bytes and UUIDs
    /// compare unsigned. A column with a NaN has none, as engines disagree on its order.
    pub bounds: Option<(ArrayRef, ArrayRef)>,
}

/// One of a [`DataFile::partition`]'s values as engines parse it, or `None` for NULL.
/// Timestamps are spelled by a `strftime` format.
pub fn partition_text(value: &dyn Array, timestamps: &str) -> Result<Option<String>> {
    let format =
        FormatOptions::new().with_timestamp_format(Some(timestamps)).with_timestamp_tz_format(Some(timestamps));
    let plain = || ArrayFormatter::try_new(value, &format)?.value(0).try_to_string();
    Ok(Some(match value.data_type() {
        _ if value.logical_null_count() > 0 => return Ok(None),
        DataType::Float32 | DataType::Float64 => plain()?.replace("inf", "Infinity"),
        DataType::FixedSizeBinary(16) => {
            uuid::Uuid::from_slice(value.as_fixed_size_binary().value(0)).unwrap_or_default().to_string()
        }
        _ => plain()?,
    }))
}
