//! The layout in which a column is best decoded when it is on its way to another file.

use arrow::datatypes::DataType;
use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::file::metadata::ParquetMetaData;

/// The [denser layout](lakeql_core::Serializer::takes) in which a file holds the leaf at this index, if it is a
/// whole column and has one. `ty` is what it would be decoded as.
pub fn stored_layout(file: &ParquetMetaData, index: usize, ty: &DataType) -> Option<DataType> {
    let leaf = file.file_metadata().schema_descr().columns().get(index)?;
    match (leaf.physical_type(), ty) {
        _ if leaf.path().parts().len() > 1 || leaf.max_rep_level() > 0 => None,
        (Physical::INT32 | Physical::INT64, &DataType::Decimal128(precision @ ..=18, scale)) => {
            Some(DataType::Decimal64(precision, scale))
        }
        (_, DataType::Utf8) if leaf.converted_type() == ConvertedType::UTF8 && is_coded(file, index) => {
            Some(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        }
        _ => None,
    }
}

/// Whether a column is mostly codes into small dictionaries. A value in full would take over four bytes.
fn is_coded(file: &ParquetMetaData, index: usize) -> bool {
    let chunks = || file.row_groups().iter().map(|group| group.column(index));
    let is_code = |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let surplus = chunks().map(|chunk| chunk.uncompressed_size() as f64 - 2.0 * chunk.num_values() as f64);
    chunks().all(|chunk| chunk.encodings().any(is_code)) && surplus.sum::<f64>() < 0.0
}
