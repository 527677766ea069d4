//! How conformed batches lie in memory.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::Result;

/// The type that one of the [denser layouts](super::Serializer::takes) stands for. Any other is itself.
pub fn expanded_type(layout: &DataType) -> DataType {
    match layout {
        DataType::Dictionary(keys, values) if (&**keys, &**values) == (&DataType::Int32, &DataType::Utf8) => {
            DataType::Utf8
        }
        DataType::Decimal64(precision, scale) => DataType::Decimal128(*precision, *scale),
        other => other.clone(),
    }
}

/// An array as its [`expanded_type`].
pub fn expand(array: &ArrayRef) -> Result<ArrayRef> {
    let expanded = expanded_type(array.data_type());
    Ok(if expanded == *array.data_type() { array.clone() } else { cast(array, &expanded)? })
}

/// About how many bytes a conformed batch's values take. Unlike Arrow's own measures, it counts
/// only what lies within a slice, at every depth.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_bytes(column)).sum()
}

/// The same of one array.
pub fn array_bytes(array: &dyn Array) -> usize {
    let span = |offsets: &[i32]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
    let items = |offsets: &[i32], items: &dyn Array| array_bytes(&items.slice(offsets[0] as usize, span(offsets)));
    let (each, rest) = match array.data_type() {
        DataType::Utf8 => (4, span(array.as_string::<i32>().offsets())),
        DataType::Binary => (4, span(array.as_binary::<i32>().offsets())),
        DataType::Dictionary(..) => (4, array_bytes(array.as_any_dictionary().values())),
        DataType::FixedSizeBinary(width) => (*width as usize, 0),
        DataType::List(_) => (4, items(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())),
        DataType::Map(..) => (4, items(array.as_map().offsets(), array.as_map().entries())),
        DataType::Struct(_) => (0, array.as_struct().columns().iter().map(|field| array_bytes(field)).sum()),
        other => (other.primitive_width().unwrap_or(1), 0),
    };
    each * array.len() + rest
}
