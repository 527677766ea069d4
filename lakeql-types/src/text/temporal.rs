//! ISO 8601 dates, times and timestamps.

use super::Problem::{self, Malformed};
use super::TimeZone;

const NANOS: i64 = 1_000_000_000;
const DAY: i64 = 86_400;

/// A parsed timestamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Seconds since 1970: in UTC if `zoned`, else by the wall clock.
    pub seconds: i64,
    /// Nanoseconds after that second.
    pub nanos: u32,
    /// Whether the text had an offset or zone.
    pub zoned: bool,
}

impl Moment {
    /// Microseconds since 1970.
    #[inline]
    pub fn micros(self) -> Result<i64, Problem> {
        if self.nanos.is_multiple_of(1000) { self.ticks(1_000_000, self.nanos / 1000) } else { Err(Problem::Inexact) }
    }

    /// Nanoseconds since 1970, which reach from 1677 to 2262.
    #[inline]
    pub fn nanos(self) -> Result<i64, Problem> {
        self.ticks(NANOS, self.nanos)
    }

    #[inline]
    fn ticks(self, per_second: i64, part: u32) -> Result<i64, Problem> {
        let ticks = i128::from(self.seconds) * i128::from(per_second) + i128::from(part);
        i64::try_from(ticks).map_err(|_| Problem::OutOfRange)
    }
}

/// Days since 1970 of a day in the proleptic Gregorian calendar.
#[inline(always)]
fn days_from_civil(year: i32, month: u32, day: u32) -> Result<i32, Problem> {
    const BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    if !(1..=12).contains(&month) {
        return Err(Malformed);
    }
    let leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0));
    let (start, end) = (BEFORE[month as usize - 1], BEFORE[month as usize]);
    if day.wrapping_sub(1) >= end - start + u32::from(leap & (month == 2)) {
        return Err(Malformed);
    }
    let past = i64::from(year) - 1;
    let centuries = past.div_euclid(100);
    let in_year = i64::from(start + day + u32::from(leap & (month > 2)));
    i32::try_from(past * 365 + (past >> 2) - centuries + (centuries >> 2) + in_year - 719_163)
        .map_err(|_| Problem::OutOfRange)
}

/// Days since 1970 of `2024-03-01`, `-0044-03-15` or `+12024-03-01`, or of such a day's wall-clock midnight.
#[inline(always)]
pub fn date(text: &[u8]) -> Result<i32, Problem> {
    match leading_date(text)? {
        (days, []) => Ok(days),
        (days, _) => midnight(text, days),
    }
}

#[inline(never)]
fn midnight(text: &[u8], days: i32) -> Result<i32, Problem> {
    match timestamp(text)? {
        Moment { seconds, nanos: 0, zoned: false } if seconds == i64::from(days) * DAY => Ok(days),
        _ => Err(Malformed),
    }
}

/// Nanoseconds since midnight of `10:30`, `10:30:00` or `10:30:00.123456789`.
#[inline]
pub fn time(text: &[u8]) -> Result<i64, Problem> {
    match leading_time(text)? {
        (seconds, nanos, []) => Ok(seconds * NANOS + i64::from(nanos)),
        _ => Err(Malformed),
    }
}

/// A date; then, after `T` or a space, an optional time; then an optional `Z`, `+02`, `+0200`,
/// `+02:00`, ` UTC` or ` Europe/Berlin`.
#[inline]
pub fn timestamp(text: &[u8]) -> Result<Moment, Problem> {
    with_offset(text).map(|(moment, _)| moment)
}

/// A [`timestamp`] as an instant if `zoned`, and else by the wall clock, which is that of `zone`.
/// With no zone, an instant passes for a wall-clock time only if its offset is zero.
#[inline]
pub fn timestamp_in(text: &[u8], zoned: bool, zone: Option<TimeZone>) -> Result<Moment, Problem> {
    let (moment, offset) = with_offset(text)?;
    let seconds = match (moment.zoned, zoned, zone) {
        (false, true, None) => return Err(Problem::NoZone),
        (false, true, Some(zone)) => zone.instant(moment.seconds)?,
        (true, false, None) if offset != 0 => return Err(Problem::Offset),
        (true, false, Some(zone)) => zone.wall(moment.seconds)?,
        _ => moment.seconds,
    };
    Ok(Moment { seconds, zoned, ..moment })
}

#[inline]
fn with_offset(text: &[u8]) -> Result<(Moment, i64), Problem> {
    let (days, rest) = leading_date(text)?;
    let (seconds, nanos, zone) = match rest {
        [] => (0, 0, rest),
        [b'T' | b't' | b' ', rest @ ..] => leading_time(rest)?,
        _ => return Err(Malformed),
    };
    let wall = i64::from(days) * DAY + seconds;
    let offset = if zone.is_empty() { 0 } else { offset(zone, wall)? };
    Ok((Moment { seconds: wall - offset, nanos, zoned: !zone.is_empty() }, offset))
}

#[inline(always)]
fn pair(tens: u8, ones: u8) -> Result<u32, Problem> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    if (tens < 10) & (ones < 10) { Ok(u32::from(tens) * 10 + u32::from(ones)) } else { Err(Malformed) }
}

#[inline(always)]
fn leading_date(text: &[u8]) -> Result<(i32, &[u8]), Problem> {
    let (year, rest) = match *text {
        [a @ b'0'..=b'9', b, c, d, b'-', ..] => ((pair(a, b)? * 100 + pair(c, d)?) as i32, &text[4..]),
        _ => long_year(text)?,
    };
    let [b'-', a, b, b'-', c, d, ref rest @ ..] = *rest else { return Err(Malformed) };
    Ok((days_from_civil(year, pair(a, b)?, pair(c, d)?)?, rest))
}

fn long_year(text: &[u8]) -> Result<(i32, &[u8]), Problem> {
    let signed = usize::from(matches!(text, [b'+' | b'-', ..]));
    let length = text[signed..].iter().take(8).take_while(|byte| byte.is_ascii_digit()).count();
    if !(4..=7).contains(&length) {
        return Err(Malformed);
    }
    let (year, rest) = text.split_at(signed + length);
    Ok((super::integer(year)? as i32, rest))
}

#[inline(always)]
fn leading_time(text: &[u8]) -> Result<(i64, u32, &[u8]), Problem> {
    let [a, b, b':', c, d, ref rest @ ..] = *text else { return Err(Malformed) };
    let (hour, minute) = (pair(a, b)?, pair(c, d)?);
    let (second, (nanos, rest)) = match *rest {
        [b':', a, b, b'.', ref rest @ ..] => (pair(a, b)?, fraction(rest)?),
        [b':', a, b, ref rest @ ..] => (pair(a, b)?, (0, rest)),
        _ => (0, (0, rest)),
    };
    if hour > 23 || minute > 59 || second > 59 {
        return Err(Malformed);
    }
    Ok((i64::from(hour * 3600 + minute * 60 + second), nanos, rest))
}

fn fraction(text: &[u8]) -> Result<(u32, &[u8]), Problem> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, beyond) = digits.split_at(digits.len().min(9));
    if kept.is_empty() {
        return Err(Malformed);
    }
    if beyond.iter().any(|&digit| digit != b'0') {
        return Err(Problem::Inexact);
    }
    let value = kept.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    Ok((value * 10_u32.pow(9 - kept.len() as u32), rest))
}

/// Seconds east of UTC, at the wall-clock time `wall`.
fn offset(zone: &[u8], wall: i64) -> Result<i64, Problem> {
    match zone.strip_prefix(b" ").unwrap_or(zone) {
        b"Z" | b"z" | b"UTC" | b"GMT" => Ok(0),
        &[sign @ (b'+' | b'-'), a, b, ref rest @ ..] => {
            let (minutes, seconds) = match *rest {
                [] => (0, 0),
                [c, d] | [b':', c, d] => (pair(c, d)?, 0),
                [b':', c, d, b':', e, f] => (pair(c, d)?, pair(e, f)?),
                _ => return Err(Malformed),
            };
            let hours = pair(a, b)?;
            if hours > 23 || minutes > 59 || seconds > 59 {
                return Err(Malformed);
            }
            let size = i64::from(hours * 3600 + minutes * 60 + seconds);
            Ok(if sign == b'-' { -size } else { size })
        }
        name if name.len() < zone.len() => {
            let zone: TimeZone = str::from_utf8(name).ok().and_then(|name| name.parse().ok()).ok_or(Malformed)?;
            Ok(wall - zone.instant(wall)?)
        }
        _ => Err(Malformed),
    }
}
