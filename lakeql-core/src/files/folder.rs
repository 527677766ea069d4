//! The Hive-style folder that a partition's values name.

use std::fmt::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::adapter::{Partitioning, partition_text};
use crate::{Error, Ident, Result, text};

/// What file systems allow a name, and metastores a value.
const MAX_FOLDER_BYTES: usize = 255;
/// Metastores allow 767, and S3 allows 1,024 for the whole key.
const MAX_PATH_BYTES: usize = 700;

/// The folders of these columns' values, each ending in `/`.
pub(super) fn path(columns: &[Ident], values: &[ArrayRef]) -> Result<String> {
    let mut path = String::new();
    for (name, value) in columns.iter().zip(values) {
        if value.data_type() == &DataType::Binary {
            return Err(Error::unsupported(format!("column {name} holds bytes, which cannot name a folder")));
        }
        let value = partition_text(value, "%Y-%m-%d %H:%M:%S%.f")?;
        let text = value.as_deref().unwrap_or(Partitioning::NULL_FOLDER);
        let refuse = |why: &str| {
            Err(Error::input(format!("partition column {name} has the value {}, {why}", text::quote(text.as_bytes()))))
        };
        if value.is_some() && Partitioning::Columns.lost_values().contains(&text) {
            return refuse("which would read back as NULL; replace it, or partition by another column");
        }
        let segment = format!("{}={}", escape(name.to_lowercase().as_str()), escape(text));
        if segment.len() > MAX_FOLDER_BYTES || path.len() + segment.len() > MAX_PATH_BYTES {
            return refuse(&format!(
                "which is too long: a partition's folder may have {MAX_FOLDER_BYTES} bytes, \
                 and its whole path {MAX_PATH_BYTES}"
            ));
        }
        path += &segment;
        path.push('/');
    }
    Ok(path)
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
