//! The zone of wall-clock times.

use std::fmt;
use std::str::FromStr;

use arrow::array::timezone::Tz;
use chrono::{DateTime, NaiveDateTime, Offset, TimeZone as _};

use super::Problem;
use crate::Error;

/// `UTC`, an offset such as `+02:00`, or a region such as `Europe/Berlin`.
#[derive(Debug, Clone, Copy)]
pub struct TimeZone(Tz);

impl TimeZone {
    /// The zone of an Arrow timestamp.
    pub fn of_arrow(name: &str) -> Option<Self> {
        name.parse().ok().map(Self)
    }

    /// The instant of a wall-clock time, both in seconds since 1970.
    pub fn instant(self, wall: i64) -> Result<i64, Problem> {
        let offset = self.0.offset_from_local_datetime(&naive(wall)?).single().ok_or(Problem::AmbiguousInstant)?;
        Ok(wall - i64::from(offset.fix().local_minus_utc()))
    }

    /// The wall-clock time of an instant, unless another instant has it too.
    pub fn wall(self, instant: i64) -> Result<i64, Problem> {
        let wall = instant + i64::from(self.0.offset_from_utc_datetime(&naive(instant)?).fix().local_minus_utc());
        self.instant(wall).map(|_| wall)
    }
}

fn naive(seconds: i64) -> Result<NaiveDateTime, Problem> {
    DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc()).ok_or(Problem::OutOfRange)
}

impl FromStr for TimeZone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        // An abbreviation such as CET or EST means one thing to people and another to the zone database.
        let is_plain = name == "UTC" || name.starts_with(['+', '-']) || name.contains('/');
        Self::of_arrow(name).filter(|_| is_plain).ok_or_else(|| {
            Error::config(format!(
                "{name:?} is not a time zone; use UTC, an offset such as +02:00, or a region such as Europe/Berlin"
            ))
        })
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for TimeZone {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}
