//! Denser layouts of conformed values, kept from the input to a serializer that takes them.
//!
//! Expanding a dictionary only for the file to build it again costs a tenth of a load.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Decimal64Type, Field, FieldRef, Int32Type, Schema, SchemaRef};
use lakeql_types::cast::{all_pass, relabel_all};

use crate::adapter::expand;
use crate::{ColumnType, Result};

/// Longer texts are not kept in a dictionary, so that rows never stand for far more bytes than they hold.
const LONGEST_TEXT: i32 = 128;

/// Whether input of this type may have a compact form.
pub(crate) fn is_compact(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(..) | DataType::Decimal64(..))
}

/// The compact layout of a column of this type, if it has one.
pub(super) fn layout(ty: &ColumnType) -> Option<DataType> {
    match *ty {
        ColumnType::Decimal(precision @ ..=18, scale) => Some(DataType::Decimal64(precision, scale as i8)),
        ColumnType::Text => Some(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))),
        _ => None,
    }
}

/// The array in a compact layout, if it comes in one and `ty` holds every value as it stands.
pub fn keep(array: &ArrayRef, ty: &ColumnType) -> Option<ArrayRef> {
    match (array.data_type(), ty) {
        (&DataType::Decimal64(_, scale), &ColumnType::Decimal(precision @ ..=18, kept)) if scale == kept as i8 => {
            let (decimals, limit) = (array.as_primitive::<Decimal64Type>(), 10_u64.pow(precision.into()));
            let fits = all_pass(decimals.values(), |value| value.unsigned_abs() < limit);
            fits.then(|| Arc::new(decimals.clone().with_data_type(DataType::Decimal64(precision, scale))) as _)
        }
        (DataType::Dictionary(_, values), ColumnType::Text)
            if values.is_string() && array.as_any_dictionary().values().len() <= array.len() =>
        {
            cast(array, &layout(ty)?).ok().filter(pays)
        }
        _ => None,
    }
}

/// Whether a dictionary's texts are short, not NULL, and take less room than its keys.
fn pays(array: &ArrayRef) -> bool {
    let texts = array.as_dictionary::<Int32Type>().values().as_string::<i32>();
    4 * texts.len() + texts.value_data().len() <= 4 * array.len()
        && texts.null_count() == 0
        && texts.offsets().windows(2).all(|ends| ends[1] - ends[0] <= LONGEST_TEXT)
}

/// Some rows of a conformed array, without a dictionary that has grown larger than they are.
pub(crate) fn trim(array: ArrayRef) -> Result<ArrayRef> {
    if matches!(array.data_type(), DataType::Dictionary(..)) && !pays(&array) { expand(&array) } else { Ok(array) }
}

/// Conformed arrays of one column end to end, compact if all are.
pub(crate) fn join(mut arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
    if arrays.iter().any(|array| array.data_type() != arrays[0].data_type()) {
        arrays = arrays.iter().map(expand).collect::<Result<_>>()?;
    }
    Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// A batch with the names of `schema`, and each array's own layout.
pub fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let pairs = || schema.fields().iter().zip(&arrays);
    let differs = |(field, array): (&FieldRef, &ArrayRef)| {
        field.data_type() != array.data_type() && (is_compact(field.data_type()) || is_compact(array.data_type()))
    };
    let field = |(field, array): (&FieldRef, &ArrayRef)| match differs((field, array)) {
        true => Arc::new(Field::clone(field).with_data_type(array.data_type().clone())),
        false => field.clone(),
    };
    let schema =
        if pairs().any(differs) { Arc::new(Schema::new(Vec::from_iter(pairs().map(field)))) } else { schema.clone() };
    Ok(RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// The same values under the names of `schema`, at every depth, without copying them.
pub(crate) fn relabel(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    batch(schema, relabel_all(rows.columns(), schema.fields())?, rows.num_rows())
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal64Array, DictionaryArray, Int8Array, StringViewArray};

    use super::*;
    use crate::conform::fingerprint::fingerprint;

    fn dictionary(texts: &[Option<&str>], rows: usize) -> ArrayRef {
        let keys = (0..rows).map(|row| (row % 5 > 0).then_some((row % texts.len()) as i8));
        Arc::new(DictionaryArray::new(keys.collect::<Int8Array>(), Arc::new(StringViewArray::from(texts.to_vec()))))
    }

    fn decimals(values: &[i64]) -> ArrayRef {
        Arc::new(Decimal64Array::from(values.to_vec()).with_precision_and_scale(18, 2).unwrap())
    }

    #[test]
    fn a_kept_array_has_the_values_and_fingerprint_of_the_plain_one() {
        let texts = dictionary(&[Some("a"), Some(""), Some("a")], 50);
        for (input, ty) in [(texts, ColumnType::Text), (decimals(&[999, -999, 0]), ColumnType::Decimal(3, 2))] {
            let (kept, plain) = (keep(&input, &ty).unwrap(), cast(&input, &ty.to_arrow()).unwrap());
            assert_eq!(&expand(&kept).unwrap(), &plain);
            assert_eq!(fingerprint(&[(&"c".into(), &kept)]), fingerprint(&[(&"c".into(), &plain)]));
            assert_eq!(&join(vec![kept, plain.clone()]).unwrap(), &concat(&[&plain, &plain]).unwrap());
        }
    }

    #[test]
    fn what_needs_a_cast_or_would_not_pay_is_not_kept() {
        let long = "x".repeat(200);
        for (input, ty) in [
            (decimals(&[1, -1000]), ColumnType::Decimal(3, 2)),
            (decimals(&[i64::MIN]), ColumnType::Decimal(18, 2)),
            (decimals(&[10]), ColumnType::Decimal(5, 1)),
            (dictionary(&[Some("abc")], 50), ColumnType::Varchar(2)),
            (dictionary(&[Some("a"), None], 50), ColumnType::Text),
            (dictionary(&[Some(&long)], 500), ColumnType::Text),
            (dictionary(&[Some("a"), Some("b")], 2), ColumnType::Text),
        ] {
            assert!(keep(&input, &ty).is_none(), "{input:?} as {ty}");
        }
    }
}
