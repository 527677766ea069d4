//! A file's statistics for the log.
//!
//! Readers skip files by these, so a bound that might be wrong for any reader is left out.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, Datelike, Utc};
use lakeql_core::adapter::{ColumnStatistics, DataFile};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// As in other Delta writers, only the first columns are indexed, which keeps a wide table's log small.
const INDEXED_COLUMNS: usize = 32;

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub(super) struct Statistics {
    num_records: u64,
    min_values: BTreeMap<String, Box<RawValue>>,
    max_values: BTreeMap<String, Box<RawValue>>,
    null_count: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Lower,
    Upper,
}

impl Statistics {
    pub fn of(file: &DataFile) -> Self {
        let mut statistics = Self { num_records: file.rows, ..Self::default() };
        for (name, column) in flat_columns(file).take(INDEXED_COLUMNS) {
            statistics.null_count.extend(column.nulls.map(|nulls| (name.clone(), nulls)));
            if let Some((lower, upper)) = &column.bounds
                && let (Some(lower), Some(upper)) = (bound(lower, Bound::Lower), bound(upper, Bound::Upper))
            {
                statistics.min_values.insert(name.clone(), lower);
                statistics.max_values.insert(name.clone(), upper);
            }
        }
        statistics
    }
}

/// The rows of a file by its statistics in the log, less those that a deletion vector hides.
pub(super) fn rows_in(statistics: Option<&str>, hidden: Option<i64>) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: u64,
    }
    serde_json::from_str::<Count>(statistics?).ok()?.num_records.checked_sub(hidden.unwrap_or(0).try_into().ok()?)
}

/// The columns that are no list, map or struct, by name.
pub(super) fn flat_columns(file: &DataFile) -> impl Iterator<Item = (&String, &ColumnStatistics)> {
    file.statistics.columns.iter().filter(|column| column.path.len() == 1).map(|column| (&column.path[0], column))
}

/// A bound as JSON.
fn bound(value: &ArrayRef, side: Bound) -> Option<Box<RawValue>> {
    let in_common_era = |time: DateTime<Utc>| (1..=9999).contains(&time.year()).then_some(time);
    let text = match value.data_type() {
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => {
            return RawValue::from_string(array_value_to_string(value, 0).ok()?).ok();
        }
        DataType::Decimal128(..) => {
            // Trino and others read a fraction as a double, and would skip the file by the rounded bound.
            let number = array_value_to_string(value, 0).ok()?;
            let digits = number.replace(['-', '.'], "").trim_matches('0').len();
            return RawValue::from_string(number).ok().filter(|_| digits <= f64::DIGITS as usize);
        }
        DataType::Utf8 => value.as_string::<i32>().value(0).to_owned(),
        DataType::Date32 => {
            let seconds = i64::from(value.as_primitive::<Date32Type>().value(0)) * 86_400;
            in_common_era(DateTime::from_timestamp(seconds, 0)?)?.format("%Y-%m-%d").to_string()
        }
        DataType::Timestamp(_, zone) => {
            // The log holds milliseconds.
            let micros = value.as_primitive_opt::<TimestampMicrosecondType>()?.value(0);
            let millis = micros.checked_add(if side == Bound::Upper { 999 } else { 0 })?.div_euclid(1000);
            let time = in_common_era(DateTime::from_timestamp_millis(millis)?)?;
            format!("{}{}", time.format("%Y-%m-%dT%H:%M:%S%.3f"), if zone.is_some() { "Z" } else { "" })
        }
        // Engines order NaN above every number, and some take a float's bounds to leave it out.
        _ => return None,
    };
    to_raw_value(&text).ok()
}
