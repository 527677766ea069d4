//! Which types that are not nested can become which, and the casts of text, bytes and UUIDs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::array_value_to_string;

use super::temporal::{self, Precision};
use super::{Cast, Leeway, Refusal, number};
use crate::ColumnType;
use crate::infer::{WIDEN, ZONE, code_remedy};
use crate::text::{self, Problem};

pub(super) struct Leaf {
    route: Route,
    to: ColumnType,
    path: String,
    leeway: Leeway,
}

enum Route {
    Same,
    Number,
    Temporal,
    Text,
    IntegerAsText,
    TimeAsText,
    UuidAsText,
    Bytes,
    BytesAsUuid,
}

/// The position of a value, and why the target cannot hold it.
pub(super) type Fault = (usize, Problem);

impl Leaf {
    /// The error is the remedy.
    pub fn between(from: &ColumnType, to: &ColumnType, path: &str, leeway: Leeway) -> Result<Self, &'static str> {
        use ColumnType::*;
        let route = match (from, to) {
            (_, Other(_)) => return Err("lakeql cannot write that type, so leave the column out"),
            (Boolean, Boolean) | (Uuid, Uuid) => Route::Same,
            _ if from.is_number() && to.is_number() => Route::Number,
            (_, Text) if from.is_integer() && leeway.rewrites => Route::IntegerAsText,
            (Date | Timestamp(_), ZonedTimestamp(_)) if leeway.zone.is_none() => return Err(ZONE),
            (Date | Timestamp(_), Date | Timestamp(_) | ZonedTimestamp(_))
            | (ZonedTimestamp(_), Timestamp(_) | ZonedTimestamp(_))
            | (Time(_), Time(_)) => Route::Temporal,
            (Text, _) if !to.is_nested() => Route::Text,
            (Time(_), Text | Varchar(_) | Char(_)) => Route::TimeAsText,
            (Uuid, Text | Varchar(_) | Char(_)) => Route::UuidAsText,
            (Binary | Uuid, Binary) => Route::Bytes,
            (Binary, Uuid) => Route::BytesAsUuid,
            _ => return Err("Convert the input, or replace the schema in a full load"),
        };
        Ok(Self { route, to: to.clone(), path: path.into(), leeway })
    }

    pub fn cast(&self, array: &ArrayRef) -> Cast {
        let explain = |fault| self.explain(array, fault);
        let precision = Precision::of(&self.to, self.leeway.truncate);
        match self.route {
            Route::Same => Ok(array.clone()),
            Route::Number => number::convert(array, &self.to)?.map_err(explain),
            Route::Temporal => {
                let converted = temporal::convert(array, &self.to, precision)?.map_err(explain)?;
                temporal::rezone(converted, array.data_type(), &self.to, self.leeway)?.map_err(explain)
            }
            Route::IntegerAsText => Ok(cast(array, &DataType::Utf8)?),
            Route::Text => match self.to {
                ColumnType::Date | ColumnType::Time(_) | ColumnType::Timestamp(_) | ColumnType::ZonedTimestamp(_) => {
                    temporal::parse(array.as_string(), &self.to, precision, self.leeway)?.map_err(explain)
                }
                _ if self.to.is_number() => self.parse_numbers(array.as_string()),
                _ => self.parse(array.as_string()),
            },
            Route::TimeAsText => {
                let time = ColumnType::Time(9);
                let times = temporal::convert(array, &time, Precision::of(&time, false))?.map_err(explain)?;
                self.parse(cast(&times, &DataType::Utf8)?.as_string())
            }
            Route::UuidAsText => {
                let text = |bytes| uuid::Uuid::from_slice(bytes).unwrap_or_default().to_string();
                self.parse(&array.as_fixed_size_binary().iter().map(|bytes| bytes.map(text)).collect())
            }
            Route::Bytes => Ok(cast(array, &DataType::Binary)?),
            Route::BytesAsUuid => {
                let bytes = cast(array, &DataType::Binary)?;
                match bytes.as_binary::<i32>().iter().position(|value| value.is_some_and(|value| value.len() != 16)) {
                    Some(at) => Err(explain((at, Problem::Malformed))),
                    None => Ok(cast(&bytes, &self.to.to_arrow())?),
                }
            }
        }
    }

    fn parse_numbers(&self, texts: &StringArray) -> Cast {
        let is_code = |text: Option<&str>| text.is_some_and(|text| text::is_code(text.as_bytes(), &self.to));
        match texts.iter().position(is_code).filter(|_| !self.leeway.codes) {
            Some(at) => Err(self.explain(texts, (at, Problem::Code))),
            None => self.parse(texts),
        }
    }

    fn parse(&self, texts: &StringArray) -> Cast {
        let (ColumnType::Varchar(most) | ColumnType::Char(most)) = self.to else {
            return text::parse_array(texts, &self.to).map_err(|(at, why)| Refusal::at(at, why));
        };
        let too_long = |text: &str| text.len() > most as usize && text.chars().count() > most as usize;
        match texts.iter().position(|text| text.is_some_and(too_long)) {
            Some(at) => Err(self.explain(texts, (at, Problem::TooLong))),
            None => Ok(Arc::new(texts.clone())),
        }
    }

    fn explain(&self, array: &dyn Array, (at, problem): Fault) -> Refusal {
        use ColumnType::{Date, Time, Timestamp, ZonedTimestamp};
        let (value, to) = (spell(array, at), &self.to);
        let why = problem.describe(value.as_bytes(), to);
        Refusal::at(
            at,
            match (problem, to) {
                (Problem::Inexact, Time(_) | Timestamp(_) | ZonedTimestamp(_)) if !self.leeway.truncate => {
                    format!("{why}; to drop them, set truncate_timestamps (--truncate-timestamps)")
                }
                (Problem::Inexact, Date) => {
                    format!("{} has a time of day, which date does not hold. {WIDEN}", show(array, at))
                }
                (Problem::Inexact | Problem::OutOfRange, _) if to.is_number() && self.leeway.rewrites => {
                    format!(
                        "{why}. To keep it, pass --type '{}=decimal(38,S)' with a scale that holds every value",
                        self.path
                    )
                }
                (Problem::Inexact | Problem::OutOfRange, _) if to.is_number() => format!("{why}. {WIDEN}"),
                (Problem::Code, _) => format!("{why}. {}", code_remedy(&self.path, to)),
                (Problem::NoZone | Problem::Offset, _) => format!("{why}. {ZONE}"),
                (Problem::OutOfRange, Timestamp(7..) | ZonedTimestamp(7..)) => format!("{why}: the years 1678 to 2261"),
                (Problem::OutOfRange, Date | Timestamp(_) | ZonedTimestamp(_)) => format!("{why}: the years 1 to 9999"),
                _ => why,
            },
        )
    }
}

/// A value in quotes, for a message.
pub(super) fn show(array: &dyn Array, at: usize) -> String {
    text::quote(spell(array, at).as_bytes())
}

fn spell(array: &dyn Array, at: usize) -> String {
    match array_value_to_string(array, at) {
        Ok(text) if !(array.data_type().is_temporal() && text.starts_with("ERROR")) => text,
        // No calendar reaches that far.
        _ => temporal::ticks(&array.slice(at, 1))
            .map_or_else(|_| "?".into(), |ticks| ticks.as_primitive::<Int64Type>().value(0).to_string()),
    }
}

/// Converts the values that are not NULL.
pub(super) fn convert_each<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    array: &PrimitiveArray<From>,
    convert: impl Fn(From::Native) -> Result<To::Native, Problem>,
) -> Result<PrimitiveArray<To>, Fault> {
    array.try_unary(&convert).map_err(|problem| {
        (array.iter().position(|value| value.is_some_and(|value| convert(value).is_err())).unwrap_or(0), problem)
    })
}

/// Whether every slot passes, NULL or not. It has no early exit, so that it runs on vectors.
pub fn all_pass<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> bool {
    values.iter().fold(true, |passed, &value| passed & test(value))
}
