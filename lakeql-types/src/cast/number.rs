//! Integers, decimals and floats as one another, where the stored value gives the input back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, UInt64Type,
};
use arrow::error::ArrowError;

use super::leaf::{Fault, all_pass, convert_each};
use crate::ColumnType;
use crate::text::{self, Problem};

pub(super) fn convert(array: &ArrayRef, to: &ColumnType) -> Result<Result<ArrayRef, Fault>, ArrowError> {
    let (from, target) = (array.data_type(), to.to_arrow());
    let wider = target.primitive_width() > from.primitive_width();
    if (*from == target && !matches!(to, ColumnType::Decimal(..)))
        || (wider && from.is_integer() && target.is_integer())
        || (wider && from.is_floating() && target.is_floating())
    {
        return cast(array, &target).map(Ok);
    }
    if from.is_floating() {
        let single = *from != DataType::Float64;
        return Ok(from_floats(cast(array, &DataType::Float64)?.as_primitive(), single, to));
    }
    let (unscaled, scale) = match *from {
        DataType::Decimal128(_, scale) => (Ok(array.as_primitive::<Decimal128Type>().clone()), scale),
        DataType::Decimal32(_, scale) => (Ok(widen::<Decimal32Type>(array)), scale),
        DataType::Decimal64(_, scale) => (Ok(widen::<Decimal64Type>(array)), scale),
        DataType::Decimal256(_, scale) => {
            let wide = array.as_primitive::<Decimal256Type>();
            (convert_each(wide, |value| value.to_i128().ok_or(Problem::OutOfRange)), scale)
        }
        DataType::UInt64 => (Ok(widen::<UInt64Type>(array)), 0),
        _ => (Ok(widen::<Int64Type>(&cast(array, &DataType::Int64)?)), 0),
    };
    Ok(unscaled.and_then(|unscaled| from_decimals(&unscaled, scale.into(), to)))
}

fn widen<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &ArrayRef) -> Decimal128Array {
    array.as_primitive::<T>().unary(Into::into)
}

fn shared<T: ArrowPrimitiveType>(array: arrow::array::PrimitiveArray<T>) -> ArrayRef {
    Arc::new(array)
}

fn from_decimals(values: &Decimal128Array, scale: i32, to: &ColumnType) -> Result<ArrayRef, Fault> {
    let whole = rescaler(scale, 0);
    match *to {
        ColumnType::Int8 => integers::<Int8Type>(values, whole),
        ColumnType::Int16 => integers::<Int16Type>(values, whole),
        ColumnType::Int32 => integers::<Int32Type>(values, whole),
        ColumnType::Float32 => convert_each::<_, Float32Type>(values, |value| match whole(value) {
            Ok(whole) => same_whole(whole as f32, whole),
            Err(_) => text::float32(spell(value, scale).as_bytes()),
        })
        .map(shared),
        ColumnType::Float64 => convert_each::<_, Float64Type>(values, |value| match whole(value) {
            Ok(whole) => same_whole(whole as f64, whole),
            // Both operands are exact, and fifteen digits always survive in a double.
            Err(_) if value.unsigned_abs() < 10_u128.pow(15) && (1..=18).contains(&scale) => {
                Ok(value as i64 as f64 / 10_i64.pow(scale as u32) as f64)
            }
            Err(_) => text::float64(spell(value, scale).as_bytes()),
        })
        .map(shared),
        ColumnType::Decimal(precision, kept) => {
            let largest = 10_i128.pow(precision.into()) - 1;
            let fits = |value: i128| value.wrapping_add(largest) as u128 <= 2 * largest as u128;
            let rescale = rescaler(scale, kept.into());
            let decimals = if scale == i32::from(kept) && all_pass(values.values(), fits) {
                values.clone()
            } else {
                convert_each(values, |value| {
                    Some(rescale(value)?).filter(|&value| fits(value)).ok_or(Problem::OutOfRange)
                })?
            };
            Ok(shared(decimals.with_data_type(to.to_arrow())))
        }
        _ => integers::<Int64Type>(values, whole),
    }
}

fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    values: &Decimal128Array,
    whole: impl Fn(i128) -> Result<i128, Problem>,
) -> Result<ArrayRef, Fault> {
    convert_each::<_, T>(values, |value| whole(value)?.try_into().map_err(|_| Problem::OutOfRange)).map(shared)
}

fn rescaler(from: i32, to: i32) -> impl Fn(i128) -> Result<i128, Problem> + Copy {
    let factor = 10_i128.checked_pow(from.abs_diff(to));
    move |value| match factor {
        _ if from == to || value == 0 => Ok(value),
        _ if from < to => factor.and_then(|factor| value.checked_mul(factor)).ok_or(Problem::OutOfRange),
        Some(factor) if value % factor == 0 => Ok(value / factor),
        _ => Err(Problem::Inexact),
    }
}

fn same_whole<Float: Into<f64> + Copy>(float: Float, whole: i128) -> Result<Float, Problem> {
    if float.into() as i128 == whole && whole != i128::MAX { Ok(float) } else { Err(Problem::Inexact) }
}

/// Without an exponent, after which the parsers forgive the last digit.
fn spell(unscaled: i128, scale: i32) -> String {
    let (sign, places) = (if unscaled < 0 { "-" } else { "" }, scale.unsigned_abs() as usize);
    if scale < 0 {
        return format!("{unscaled}{}", "0".repeat(places));
    }
    let digits = format!("{:0places$}", unscaled.unsigned_abs());
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{sign}0{whole}.{fraction}")
}

/// `single` says that the doubles were 32-bit floats, which print with fewer digits.
fn from_floats(values: &arrow::array::Float64Array, single: bool, to: &ColumnType) -> Result<ArrayRef, Fault> {
    let (precision, scale) = match *to {
        ColumnType::Float32 => {
            let narrow = |value: f64| match value as f32 {
                narrow if f64::from(narrow) == value || value.is_nan() => Ok(narrow),
                narrow if narrow.is_infinite() => Err(Problem::OutOfRange),
                _ => Err(Problem::Inexact),
            };
            return convert_each::<_, Float32Type>(values, narrow).map(shared);
        }
        ColumnType::Decimal(precision, scale) => (precision, scale),
        _ => (38, 0),
    };
    let rescale = rescaler(0, scale.into());
    let decimals = convert_each::<Float64Type, Decimal128Type>(values, |value| {
        let mut buffer = [0; lexical_core::BUFFER_SIZE];
        match value {
            _ if value.is_nan() => Err(Problem::Malformed),
            _ if value.abs() >= 1e38 => Err(Problem::OutOfRange),
            _ if value.fract() == 0.0 => rescale(value as i128),
            _ if single => text::decimal(lexical_core::write(value as f32, &mut buffer), precision, scale),
            _ => text::decimal(lexical_core::write(value, &mut buffer), precision, scale),
        }
    })?;
    from_decimals(&decimals, scale.into(), to)
}
