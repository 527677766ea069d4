//! Copying only what is new: the place that a target has reached, and the query for the rows from there on.

mod clauses;
mod ties;

use std::fmt;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, NaiveDate, NaiveDateTime};

pub use self::clauses::LITERAL;
#[doc(hidden)]
pub use self::ties::Ties;
use crate::text::{self, TimeZone};
use crate::{Column, ColumnType, Error, Ident, Result};

/// Which of a query's rows a cursor asks for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Filter {
    /// The cursor, spelled as the query's result spells it.
    pub column: Ident,
    /// The rows at or above this value are wanted, and those with NULL. A filter may let a few lower numbers or times
    /// pass. With `None` no row is wanted, only the columns.
    pub floor: Option<Floor>,
    /// Whether the rows must keep the order that the query gives them.
    pub keeps_order: bool,
}

impl Filter {
    /// The rows from `floor` on, in any order.
    pub fn new(column: Ident, floor: Option<Floor>) -> Self {
        Self { column, floor, keeps_order: false }
    }
}

/// The greatest value of a cursor. `Display` spells it exactly, a timestamp with no zone.
#[derive(Debug, Clone, PartialEq)]
pub enum Floor {
    /// The digits of an integer or a decimal.
    Number(String),
    /// Any text.
    Text(String),
    /// A day.
    Date(NaiveDate),
    /// A wall-clock time.
    Wall(NaiveDateTime),
    /// An instant, by the wall clock of UTC.
    Instant(NaiveDateTime),
}

impl Floor {
    /// The first value of an array from the target's `column`, unless that is NULL.
    #[doc(hidden)]
    pub fn of(values: &ArrayRef, column: &Column) -> Result<Option<Self>> {
        if values.logical_null_count() == values.len() {
            return Ok(None);
        }
        let spelled = array_value_to_string(values, 0)?;
        let time = || {
            let moment = text::timestamp(spelled.as_bytes()).ok();
            let time = moment.and_then(|moment| DateTime::from_timestamp(moment.seconds, moment.nanos));
            let odd = || Error::input(format!("the greatest {} is {spelled}, which is no valid time", column.name));
            time.map(|time| time.naive_utc()).ok_or_else(odd)
        };
        Ok(Some(match (&column.ty, values.data_type()) {
            (_, DataType::Timestamp(_, Some(_))) => Self::Instant(time()?),
            (_, DataType::Timestamp(_, None)) => Self::Wall(time()?),
            (ColumnType::Date, _) => Self::Date(time()?.date()),
            (ColumnType::Char(_), _) => Self::Text(spelled.trim_end_matches(' ').into()),
            (ty, _) if ty.is_number() => Self::Number(spelled),
            _ => Self::Text(spelled),
        }))
    }

    /// Refuses a cursor whose order in the query would not be its order in the target, if there is one.
    #[doc(hidden)]
    pub fn check(source: &Column, target: Option<&ColumnType>) -> Result<()> {
        use ColumnType::{Char, Date, Null, Text, Timestamp, Varchar, ZonedTimestamp};
        let kind = |ty: &ColumnType| match ty {
            Text | Varchar(_) | Char(_) => Some("text"),
            Date | Timestamp(_) | ZonedTimestamp(_) => Some("time"),
            _ => ty.digits().map(|_| "number"),
        };
        let Column { name, ty, .. } = source;
        let why = match target.filter(|target| **target != Null) {
            _ if kind(ty).is_none() => {
                format!("is {ty}, and must be an integer, a decimal, a date, a timestamp or text")
            }
            Some(target) if kind(target) != kind(ty) => {
                format!("is {ty} in the query and {target} in the table, which sort differently")
            }
            _ => return Ok(()),
        };
        Err(Error::schema(format!("the cursor {name} {why}")).advise("CAST it in the query, or choose another column"))
    }

    /// The value that a write in this zone turned into this one, where the target means `target` and the query gives `source`.
    #[doc(hidden)]
    pub fn at_source(&self, target: &ColumnType, source: &ColumnType, zone: Option<TimeZone>) -> Result<Self> {
        let time = match self {
            Self::Date(day) if *source != ColumnType::Date => day.and_time(chrono::NaiveTime::MIN).and_utc(),
            Self::Wall(time) | Self::Instant(time) => time.and_utc(),
            _ => return Ok(self.clone()),
        };
        let [was_zoned, is_zoned] = [target, source].map(|ty| matches!(ty, ColumnType::ZonedTimestamp(_)));
        let seconds = match zone {
            Some(zone) if was_zoned && !is_zoned => zone.wall(time.timestamp()),
            Some(zone) if is_zoned && !was_zoned => zone.instant(time.timestamp()),
            _ => Ok(time.timestamp()),
        };
        let moved = seconds.ok().and_then(|seconds| DateTime::from_timestamp(seconds, time.timestamp_subsec_nanos()));
        let unclear = || Error::input(format!("the cursor has reached {self}, which its time zone skips or repeats"));
        let moved = moved.ok_or_else(unclear)?.naive_utc();
        Ok(if is_zoned { Self::Instant(moved) } else { Self::Wall(moved) })
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(text) | Self::Text(text) => f.write_str(text),
            Self::Date(day) => day.fmt(f),
            Self::Wall(time) | Self::Instant(time) => time.fmt(f),
        }
    }
}
