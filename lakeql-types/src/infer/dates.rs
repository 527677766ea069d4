//! Dates and times as people write them, rewritten in ISO 8601.

use std::io::Write;

use chrono::format::{Item, Parsed, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// What a date's spelling leaves open.
#[derive(Debug, Clone, Copy)]
pub(super) struct Respelled {
    /// Day and month could be the other way round.
    pub swappable: bool,
    /// The year has two digits, and was put between 1969 and 2068.
    pub short_year: bool,
    /// What stands between its parts, if they are all numbers.
    pub separator: Option<u8>,
}

#[derive(Clone, Copy)]
enum Part {
    /// A number, and how many digits it has.
    Number(u32, usize),
    Month(u32),
}

/// Writes `2024/1/31`, `31.01.2024`, `1/31/24`, `31-Jan-2024` or `January 31, 2024`, and any time
/// after it, to `out`. It does not check that the day exists.
pub(super) fn respell(text: &[u8], day_first: bool, out: &mut Vec<u8>) -> Option<Respelled> {
    use Part::{Month, Number};
    let mut rest = text;
    let (first, gap) = (part(&mut rest)?, between(&mut rest)?);
    let (second, other_gap) = (part(&mut rest)?, between(&mut rest)?);
    let numeric = gap == other_gap && gap != b' ';
    let (year, digits, month, day, swappable, separator) = match (first, second, part(&mut rest)?) {
        // With points, only the padded form: 2024.1.5 is a version.
        (Number(year, 4), Number(month, a @ ..=2), Number(day, b @ ..=2)) if numeric && (gap != b'.' || a + b == 4) => {
            (year, 4, month, day, false, Some(gap))
        }
        (Number(a, ..=2), Number(b, ..=2), Number(year, digits @ (2 | 4))) if numeric => {
            let (day, month) = if day_first { (a, b) } else { (b, a) };
            (year, digits, month, day, a != b, Some(gap))
        }
        (Number(day, ..=2), Month(month), Number(year, digits @ (2 | 4)))
        | (Month(month), Number(day, ..=2), Number(year, digits @ (2 | 4)))
        | (Number(year, digits @ 4), Month(month), Number(day, ..=2)) => (year, digits, month, day, false, None),
        _ => return None,
    };
    let year = if digits == 4 { year } else { year + if year < 69 { 2000 } else { 1900 } };
    out.clear();
    out.extend([year / 100, year % 100].into_iter().flat_map(pair));
    out.extend([month, day].into_iter().flat_map(|part| [b'-'].into_iter().chain(pair(part))));
    time_after_date(rest, out)?;
    Some(Respelled { swappable, short_year: digits == 2, separator })
}

/// Writes a date that matches a `strftime` pattern, and any time after it, to `out`.
pub(super) fn by_pattern(text: &[u8], pattern: &[Item<'static>], out: &mut Vec<u8>) -> Option<()> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, str::from_utf8(text).ok()?, pattern.iter()).ok()?;
    out.clear();
    if parsed.hour_mod_12().is_none() && parsed.timestamp().is_none() {
        // %Y also takes a year of two digits, as one in antiquity.
        write!(out, "{}", parsed.to_naive_date().ok().filter(|date| date.year() >= 1000)?).ok()?;
        return time_after_date(rest.as_bytes(), out);
    }
    let offset = parsed.offset().or(parsed.timestamp().map(|_| 0));
    let wall = parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok().filter(|wall| wall.year() >= 1000)?;
    write!(out, "{wall}").ok()?;
    if let Some(offset) = offset {
        write!(out, "{}", FixedOffset::east_opt(offset)?).ok()?;
    }
    rest.is_empty().then_some(())
}

/// Writes a count of units since 1970 to `out`, by the wall clock of UTC. A unit has `digits` after the second.
pub(super) fn by_epoch(text: &[u8], digits: u8, out: &mut Vec<u8>) -> Option<()> {
    const NANOS: i128 = 1_000_000_000;
    let nanos = crate::text::decimal(text, 30, 9 - digits).ok()?;
    let time = DateTime::from_timestamp(nanos.div_euclid(NANOS).try_into().ok()?, nanos.rem_euclid(NANOS) as u32)?;
    out.clear();
    write!(out, "{}", time.naive_utc()).ok().filter(|()| (1..=9999).contains(&time.year()))
}

/// Adds `9:05`, `9:05:00,5` or `9:05 PM`, and any zone after it, to `out`.
pub(super) fn push_time(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let Part::Number(mut hour, ..=2) = part(&mut text)? else { return None };
    let clock = text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b',')).count();
    let (clock, mut zone) = text.split_at(clock);
    let spaced = zone.strip_prefix(b" ").or(zone.strip_prefix("\u{202f}".as_bytes())).unwrap_or(zone);
    if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', after @ ..] = spaced
        && matches!(after, [] | [b' ', ..])
    {
        if !(1..=12).contains(&hour) {
            return None;
        }
        hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
        zone = after;
    }
    out.extend(pair(hour));
    out.extend(clock.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
    out.extend_from_slice(zone);
    Some(())
}

fn time_after_date(rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match rest {
        [] => Some(()),
        [b',', b' ', time @ ..] | [b' ' | b'T', time @ ..] => {
            out.push(b' ');
            push_time(time.trim_ascii_start(), out)
        }
        _ => None,
    }
}

fn pair(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

fn part(text: &mut &[u8]) -> Option<Part> {
    let digits = text.iter().take(5).take_while(|byte| byte.is_ascii_digit()).count();
    if digits > 0 {
        let value = text.split_off(..digits)?.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        return Some(Part::Number(value, digits));
    }
    let letters = text.iter().take(10).take_while(|byte| byte.is_ascii_alphabetic()).count();
    let word = text.split_off(..letters).filter(|word| word.len() >= 3)?;
    let starts = |name: &&str| name.as_bytes().get(..letters).is_some_and(|start| start.eq_ignore_ascii_case(word));
    MONTHS.iter().position(starts).map(|at| Part::Month(at as u32 + 1))
}

fn between(text: &mut &[u8]) -> Option<u8> {
    let (gap, rest) = match *text {
        [b',', b' ', rest @ ..] => (b' ', rest),
        [b'.', b' ', rest @ ..] => (b'.', rest),
        [gap @ (b'/' | b'-' | b'.' | b' '), rest @ ..] => (*gap, rest),
        _ => return None,
    };
    *text = rest;
    Some(gap)
}
