//! Dates, times and timestamps in other units, and from text.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;

use super::leaf::{Fault, all_pass, convert_each};
use super::{Leeway, retype};
use crate::ColumnType;
use crate::text::{self, Problem, TimeZone};

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
/// 0001-01-01 to 9999-12-31: what every engine and file format agrees on.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

type Converted = Result<Result<ArrayRef, Fault>, ArrowError>;

/// What a target keeps.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// Nanoseconds in the unit that it travels in.
    unit: i64,
    /// Nanoseconds in the smallest step that it keeps.
    step: i64,
    /// Its first and last value, in its unit.
    bounds: (i64, i64),
    truncate: bool,
}

impl Precision {
    pub fn of(ty: &ColumnType, truncate: bool) -> Self {
        let (unit, step, truncate) = match *ty {
            ColumnType::Time(digits) | ColumnType::Timestamp(digits) | ColumnType::ZonedTimestamp(digits) => {
                (nanos_in(&ty.to_arrow()), 10_i64.pow(9_u32.saturating_sub(digits.into())), truncate)
            }
            _ => (DAY, DAY, false),
        };
        let days = if matches!(ty, ColumnType::Time(_)) { 0..=0 } else { DAYS };
        let last = (days.end() + 1).checked_mul(DAY / unit).map_or(i64::MAX, |end| end - 1);
        Self { unit, step, bounds: (days.start().saturating_mul(DAY / unit), last), truncate }
    }

    fn holds(self, value: i64) -> bool {
        (self.bounds.0 <= value) & (value <= self.bounds.1)
    }

    /// A count of `unit` nanoseconds, in the target's unit. Truncation goes toward the past.
    fn fitter(self, unit: i64) -> impl Fn(i64) -> Result<i64, Problem> {
        let (per_step, factor) = ((self.step / unit).max(1), self.step.max(unit) / self.unit);
        move |value| {
            let steps = if per_step == 1 { value } else { value.div_euclid(per_step) };
            if !self.truncate && steps.wrapping_mul(per_step) != value {
                return Err(Problem::Inexact);
            }
            steps.checked_mul(factor).filter(|&value| self.holds(value)).ok_or(Problem::OutOfRange)
        }
    }
}

fn nanos_in(data_type: &DataType) -> i64 {
    match data_type {
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        DataType::Date64 => 1_000_000,
        _ => DAY,
    }
}

/// The numbers behind dates, times or timestamps, as 64-bit integers.
pub(super) fn ticks(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type().primitive_width() {
        Some(4) => cast(&retype(array, &DataType::Int32)?, &DataType::Int64),
        _ => retype(array, &DataType::Int64),
    }
}

pub(super) fn convert(array: &ArrayRef, to: &ColumnType, precision: Precision) -> Converted {
    let (first, last) = (*DAYS.start() as i32, *DAYS.end() as i32);
    if let (Some(days), ColumnType::Date) = (array.as_primitive_opt::<Date32Type>(), to)
        && all_pass(days.values(), |day| (first <= day) & (day <= last))
    {
        return Ok(Ok(array.clone()));
    }
    let (unit, ticks) = (nanos_in(array.data_type()), ticks(array)?);
    let ticks = ticks.as_primitive::<Int64Type>();
    let fit = precision.fitter(unit);
    let unchanged = unit == precision.unit
        && if unit == precision.step {
            all_pass(ticks.values(), |value| precision.holds(value))
        } else {
            all_pass(ticks.values(), |value| fit(value) == Ok(value))
        };
    typed(if unchanged { Ok(ticks.clone()) } else { convert_each(ticks, fit) }, to)
}

/// Moves timestamps that were converted from the type `from` between a wall clock and instants.
pub(super) fn rezone(converted: ArrayRef, from: &DataType, to: &ColumnType, leeway: Leeway) -> Converted {
    let own = if let DataType::Timestamp(_, Some(zone)) = from { Some(zone) } else { None };
    let shift: Box<dyn Fn(i64) -> Result<i64, Problem>> = match (own, to, leeway.zone) {
        (None, ColumnType::ZonedTimestamp(_), Some(zone)) => Box::new(move |wall| zone.instant(wall)),
        (Some(_), ColumnType::Timestamp(_), Some(zone)) => Box::new(move |instant| zone.wall(instant)),
        (Some(own), ColumnType::Timestamp(_), None) if !leeway.offsets && !matches!(&**own, "UTC" | "+00:00" | "Z") => {
            let own = TimeZone::of_arrow(own);
            Box::new(move |instant| {
                Some(instant).filter(|it| own.is_some_and(|own| own.wall(*it) == Ok(*it))).ok_or(Problem::Offset)
            })
        }
        _ => return Ok(Ok(converted)),
    };
    let precision = Precision::of(to, false);
    let (ticks, per_second) = (ticks(&converted)?, SECOND / precision.unit);
    let shifted = |value: i64| {
        let seconds = value.div_euclid(per_second);
        let moved = value.checked_add((shift(seconds)? - seconds) * per_second);
        moved.filter(|moved| precision.holds(*moved)).ok_or(Problem::OutOfRange)
    };
    typed(convert_each(ticks.as_primitive::<Int64Type>(), shifted), to)
}

pub(super) fn parse(texts: &StringArray, to: &ColumnType, precision: Precision, leeway: Leeway) -> Converted {
    let zoned = matches!(to, ColumnType::ZonedTimestamp(_));
    let zone = leeway.zone.or_else(|| TimeZone::of_arrow("UTC").filter(|_| leeway.offsets && !zoned));
    let (days, seconds, nanos) = (precision.fitter(DAY), precision.fitter(SECOND), precision.fitter(1));
    let parse = |text: &[u8]| match to {
        ColumnType::Date => days(text::date(text)?.into()),
        ColumnType::Time(_) => nanos(text::time(text)?),
        _ => match text::timestamp_in(text, zoned, zone)? {
            moment if precision.unit == 1 => nanos(moment.nanos()?),
            moment => Ok(seconds(moment.seconds)? + nanos(moment.nanos.into())?),
        },
    };
    let values = texts
        .iter()
        .enumerate()
        .map(|(at, text)| text.map_or(Ok(0), |text| parse(text.as_bytes()).map_err(|problem| (at, problem))));
    let values = values.collect::<Result<Vec<_>, _>>();
    typed(values.map(|values| Int64Array::new(values.into(), texts.nulls().cloned())), to)
}

fn typed(ticks: Result<Int64Array, Fault>, to: &ColumnType) -> Converted {
    match ticks {
        Ok(days) if *to == ColumnType::Date => {
            Ok(Ok(std::sync::Arc::new(days.unary::<_, Date32Type>(|day| day as i32))))
        }
        Ok(ticks) => retype(&ticks, &to.to_arrow()).map(Ok),
        Err(fault) => Ok(Err(fault)),
    }
}
