//! Arrow's many layouts of the same values, brought to the plainest.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayIter, ArrayRef, AsArray, BooleanArray, GenericByteArray, RunArray, UInt64Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::{
    ArrowNativeType, BinaryType, ByteArrayType, DataType, Int16Type, Int32Type, Int64Type, RunEndIndexType, Utf8Type,
};
use arrow::error::ArrowError;

type Result<T = ArrayRef> = std::result::Result<T, ArrowError>;

/// The values with no dictionary or runs, text and bytes with 32-bit offsets, and NULL wherever `parent` is.
pub(super) fn plain(array: &ArrayRef, parent: Option<&NullBuffer>) -> Result {
    let array = match array.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            return plain(&take(dictionary.values(), dictionary.keys(), None)?, parent);
        }
        DataType::RunEndEncoded(ends, _) => {
            let expanded = match ends.data_type() {
                DataType::Int16 => expand(array.as_run::<Int16Type>()),
                DataType::Int32 => expand(array.as_run::<Int32Type>()),
                _ => expand(array.as_run::<Int64Type>()),
            };
            return plain(&expanded?, parent);
        }
        DataType::LargeUtf8 => {
            let texts = array.as_string::<i64>();
            narrow::<Utf8Type>(array, texts.value_data().len(), texts)?
        }
        DataType::LargeBinary => {
            let bytes = array.as_binary::<i64>();
            narrow::<BinaryType>(array, bytes.value_data().len(), bytes)?
        }
        DataType::Utf8View => {
            let texts = array.as_string_view();
            narrow::<Utf8Type>(array, texts.lengths().map(|length| length as usize).sum(), texts)?
        }
        DataType::BinaryView => {
            let bytes = array.as_binary_view();
            narrow::<BinaryType>(array, bytes.lengths().map(|length| length as usize).sum(), bytes)?
        }
        _ => array.clone(),
    };
    match parent.filter(|parent| parent.null_count() > 0) {
        Some(parent) if !array.nulls().is_some_and(|own| own.contains(parent)) => {
            nullif(&array, &BooleanArray::new(!parent.inner(), None))
        }
        _ => Ok(array),
    }
}

fn expand<Ends: RunEndIndexType>(runs: &RunArray<Ends>) -> Result {
    let ends = runs.run_ends();
    let mut run = if runs.is_empty() { 0 } else { ends.get_start_physical_index() };
    let positions = (ends.offset()..ends.offset() + ends.len()).map(|row| {
        run += usize::from(ends.values()[run].as_usize() <= row);
        run as u64
    });
    take(runs.values(), &UInt64Array::from_iter_values(positions), None)
}

/// `buffer_bytes` counts the bytes outside a slice too, which Arrow's cast would keep.
fn narrow<'a, T: ByteArrayType>(
    array: &ArrayRef,
    buffer_bytes: usize,
    values: impl ArrayAccessor<Item = &'a T::Native> + Copy,
) -> Result {
    if i32::try_from(buffer_bytes).is_ok() {
        return cast(array, &T::DATA_TYPE);
    }
    let bytes = ArrayIter::new(values).flatten().map(|value| AsRef::<[u8]>::as_ref(value).len()).sum();
    i32::try_from(bytes).map_err(|_| ArrowError::OffsetOverflowError(bytes))?;
    Ok(Arc::new(ArrayIter::new(values).collect::<GenericByteArray<T>>()))
}
