//! Iceberg's partition transforms, over whole arrays. No I/O.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use chrono::{Datelike, NaiveDate};
use iceberg::spec::Transform;
use lakeql_core::adapter::expand;
use lakeql_core::{Error, Result};

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;

/// The partition value of each row of a conformed column.
pub(super) fn apply(transform: Transform, column: &ArrayRef) -> Result<ArrayRef> {
    let result = match transform {
        Transform::Identity => Some(column.clone()),
        Transform::Void => Some(Arc::new(Int32Array::new_null(column.len())) as _),
        Transform::Bucket(count @ 1..) => hashes(&expand(column)?)?.map(|hashes| {
            Arc::new(hashes.unary::<_, Int32Type>(|hash| ((hash & i32::MAX) as u32 % count) as i32)) as _
        }),
        Transform::Truncate(width @ 1..) => truncated(&expand(column)?, width),
        Transform::Year | Transform::Month | Transform::Day | Transform::Hour => periods(transform, column)?,
        _ => None,
    };
    result.ok_or_else(|| Error::unsupported(format!("the transform {transform} takes no {}", column.data_type())))
}

/// The years, months, days or hours since 1970.
fn periods(transform: Transform, column: &ArrayRef) -> Result<Option<ArrayRef>> {
    let of_day = |day: i32| match transform {
        Transform::Year => NaiveDate::from_epoch_days(day).map(|date| date.year() - 1970),
        Transform::Month => {
            NaiveDate::from_epoch_days(day).map(|date| (date.year() - 1970) * 12 + date.month0() as i32)
        }
        _ => Some(day),
    };
    let of_instant = |micros: i64| match transform {
        Transform::Hour => micros.div_euclid(HOUR).try_into().ok(),
        _ => of_day(micros.div_euclid(DAY) as i32),
    };
    let periods: Int32Array = match column.data_type() {
        DataType::Date32 if transform != Transform::Hour => column.as_primitive::<Date32Type>().unary_opt(of_day),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            column.as_primitive::<TimestampMicrosecondType>().unary_opt(of_instant)
        }
        _ => return Ok(None),
    };
    match periods.null_count() == column.null_count() {
        true => Ok(Some(Arc::new(periods))),
        false => Err(Error::input(format!("a date is too far from 1970 to be partitioned by its {transform}"))),
    }
}

fn hashes(column: &ArrayRef) -> Result<Option<Int32Array>> {
    // Reading from a slice cannot fail.
    let hash = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).unwrap_or_default() as i32;
    Ok(Some(match column.data_type() {
        DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Time64(_) | DataType::Timestamp(..) => {
            cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().unary(|number| hash(&number.to_le_bytes()))
        }
        DataType::Decimal128(..) => column.as_primitive::<Decimal128Type>().unary(|unscaled| {
            let sign_bytes = (unscaled.leading_zeros().max(unscaled.leading_ones()) - 1) / 8;
            hash(&unscaled.to_be_bytes()[sign_bytes as usize..])
        }),
        DataType::Utf8 => Int32Array::from_unary(column.as_string::<i32>(), |text| hash(text.as_bytes())),
        DataType::Binary => Int32Array::from_unary(column.as_binary::<i32>(), hash),
        DataType::FixedSizeBinary(_) => Int32Array::from_unary(column.as_fixed_size_binary(), hash),
        _ => return Ok(None),
    }))
}

/// The lowest numbers wrap around, as they do in the engines that look for them.
fn truncated(column: &ArrayRef, width: u32) -> Option<ArrayRef> {
    Some(match column.data_type() {
        DataType::Int32 => {
            let width = i32::try_from(width).ok()?;
            let numbers = column.as_primitive::<Int32Type>();
            Arc::new(numbers.unary::<_, Int32Type>(|number| number.wrapping_sub(number.rem_euclid(width))))
        }
        DataType::Int64 => {
            let numbers = column.as_primitive::<Int64Type>();
            Arc::new(numbers.unary::<_, Int64Type>(|number| number.wrapping_sub(number.rem_euclid(width.into()))))
        }
        ty @ DataType::Decimal128(..) => {
            let floor = |unscaled: i128| unscaled.wrapping_sub(unscaled.rem_euclid(width.into()));
            let floors = column.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(floor);
            Arc::new(floors.with_data_type(ty.clone()))
        }
        DataType::Utf8 => {
            let end = |text: &str| text.char_indices().nth(width as usize).map_or(text.len(), |(at, _)| at);
            Arc::new(StringArray::from_iter(column.as_string::<i32>().iter().map(|it| it.map(|it| &it[..end(it)]))))
        }
        DataType::Binary => {
            let end = |bytes: &[u8]| bytes.len().min(width as usize);
            Arc::new(BinaryArray::from_iter(column.as_binary::<i32>().iter().map(|it| it.map(|it| &it[..end(it)]))))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Decimal128Array, Int64Array, TimestampMicrosecondArray};
    use iceberg::spec::Datum;
    use iceberg::transform::create_transform_function;

    use super::*;
    use crate::table::statistics::datum;
    use crate::table::types;

    #[test]
    fn each_transform_agrees_with_the_format_library_on_random_values() {
        let mut random = fastrand::Rng::with_seed(7);
        let numbers = Vec::from_iter((0..500).map(|_| random.i64(..) >> random.u32(6..64)));
        let small = || numbers.iter().map(|number| (number % 2_000_000) as i32);
        let texts = numbers.iter().map(|number| format!("é{number}").replace('1', "日"));
        let decimals = Decimal128Array::from_iter_values(numbers.iter().map(|number| i128::from(*number)));
        let cut = [Transform::Bucket(1000), Transform::Truncate(7)];
        let periods = [Transform::Bucket(9), Transform::Year, Transform::Month, Transform::Day, Transform::Hour];
        let cases: [(ArrayRef, &[Transform]); 7] = [
            (Arc::new(Int32Array::from_iter_values(small())), &cut),
            (Arc::new(Int64Array::from(numbers.clone())), &cut),
            (Arc::new(decimals.with_precision_and_scale(20, 2).unwrap()), &cut),
            (Arc::new(StringArray::from_iter_values(texts.clone())), &cut),
            (Arc::new(BinaryArray::from_iter_values(texts)), &cut[..1]),
            (Arc::new(Date32Array::from_iter_values(small())), &periods[..4]),
            (Arc::new(TimestampMicrosecondArray::from(numbers.clone())), &periods),
        ];
        for (column, transforms) in cases {
            let schema = arrow::datatypes::Schema::new(vec![arrow::datatypes::Field::new(
                "c",
                column.data_type().clone(),
                true,
            )]);
            let field = types::new_field(&lakeql_core::Column::from_arrow_schema(&schema).unwrap()[0], &mut 0).unwrap();
            for transform in transforms {
                let (ours, theirs) =
                    (apply(*transform, &column).unwrap(), create_transform_function(transform).unwrap());
                let result_type = transform.result_type(&field.field_type).unwrap();
                for row in 0..column.len() {
                    let value = datum(&column.slice(row, 1), &field.field_type).unwrap().unwrap();
                    let expected = theirs.transform_literal(&value).unwrap();
                    let found = datum(&ours.slice(row, 1), &result_type).unwrap();
                    let [found, expected] = [&found, &expected].map(|it| it.as_ref().map(Datum::literal));
                    assert_eq!(found, expected, "{transform} of {value}");
                }
            }
        }
    }

    #[test]
    fn a_date_beyond_the_calendar_is_an_error_and_not_a_null_partition() {
        let column: ArrayRef = Arc::new(Date32Array::from(vec![Some(i32::MAX), None]));
        assert!(apply(Transform::Month, &column).unwrap_err().message().contains("too far"));
    }
}
