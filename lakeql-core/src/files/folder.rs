//! A partition's values as text, and the Hive-style folder that they name.

use std::fmt::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::adapter::Partitioning;
use crate::{Error, Ident, Result, text};

/// What file systems allow a name, and metastores a value.
const MAX_FOLDER_BYTES: usize = 255;
/// Metastores allow 767, and S3 allows 1,024 for the whole key.
const MAX_PATH_BYTES: usize = 700;

const TIMESTAMP: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
const FORMAT: FormatOptions<'static> =
    FormatOptions::new().with_timestamp_format(TIMESTAMP).with_timestamp_tz_format(TIMESTAMP);

#[derive(Debug, Clone, Default)]
pub(super) struct Partition {
    pub values: Vec<Option<String>>,
    /// Empty, or ending in `/`.
    pub folder: String,
}

impl Partition {
    /// `keys` has the partition columns, and `values` are theirs.
    pub fn new(keys: &RecordBatch, values: Vec<Option<String>>) -> Result<Self> {
        let mut folder = String::new();
        for (field, value) in keys.schema_ref().fields().iter().zip(&values) {
            let (name, text) = (Ident::new(field.name()), value.as_deref().unwrap_or(Partitioning::NULL_FOLDER));
            let refuse = |why: &str| {
                Err(Error::input(format!(
                    "partition column {name} has the value {}, {why}",
                    text::quote(text.as_bytes())
                )))
            };
            if value.is_some() && Partitioning::Columns.lost_values().contains(&text) {
                return refuse("which would read back as NULL; replace it, or partition by another column");
            }
            let segment = format!("{}={}", escape(name.to_lowercase().as_str()), escape(text));
            if segment.len() > MAX_FOLDER_BYTES || folder.len() + segment.len() > MAX_PATH_BYTES {
                return refuse(&format!(
                    "which is too long: a partition's folder may have {MAX_FOLDER_BYTES} bytes, \
                     and its whole path {MAX_PATH_BYTES}"
                ));
            }
            folder += &segment;
            folder.push('/');
        }
        Ok(Self { values, folder })
    }
}

/// The values of one row of the partition columns, spelled as both Hive and Delta parse them.
pub(super) fn values(keys: &RecordBatch, row: usize) -> Result<Vec<Option<String>>> {
    let spell = |(field, array): (&std::sync::Arc<arrow::datatypes::Field>, &arrow::array::ArrayRef)| {
        let plain = || ArrayFormatter::try_new(array, &FORMAT)?.value(row).try_to_string();
        Ok(Some(match array.data_type() {
            other if other.is_nested() || matches!(other, DataType::Binary | DataType::Null) => {
                let name = Ident::new(field.name());
                return Err(Error::unsupported(format!("column {name} is of a type that cannot name a partition")));
            }
            _ if array.is_null(row) => return Ok(None),
            DataType::Float32 | DataType::Float64 => plain()?.replace("inf", "Infinity"),
            DataType::FixedSizeBinary(_) => {
                uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row)).unwrap_or_default().to_string()
            }
            _ => plain()?,
        }))
    };
    keys.schema_ref().fields().iter().zip(keys.columns()).map(spell).collect()
}

/// Exactly what Hive's own writer escapes; any other spelling is another partition to its metastore.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(letter) {
            let _ = write!(escaped, "%{:02X}", letter as u8);
        } else {
            escaped.push(letter);
        }
    }
    escaped
}
