//! Integers, decimals and floats.

use super::Problem;

/// Every power of ten that a double holds exactly.
pub(super) const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];

/// A number as it is spelled: `[sign] whole [. fraction] [e exponent]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Number<'a> {
    /// Whether it starts with a minus.
    pub negative: bool,
    /// The digits before the point.
    pub whole: &'a [u8],
    /// The digits after the point, if there is one.
    pub fraction: Option<&'a [u8]>,
    /// The power of ten, if there is one.
    pub exponent: Option<i32>,
}

impl<'a> Number<'a> {
    /// Splits `text`, if all of it is a number.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = sign(text);
        let (whole, mut rest) = digits(rest);
        let mut fraction = None;
        if let [b'.', after @ ..] = rest {
            let (found, after) = digits(after);
            (fraction, rest) = (Some(found), after);
        }
        if whole.is_empty() && fraction.is_none_or(<[u8]>::is_empty) {
            return None;
        }
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', after @ ..] => {
                let (negative, after) = sign(after);
                let (found @ [_, ..], []) = digits(after) else { return None };
                let size = found.iter().fold(0, |size, digit| (size * 10 + i32::from(digit - b'0')).min(100_000_000));
                Some(if negative { -size } else { size })
            }
            _ => return None,
        };
        Some(Self { negative, whole, fraction, exponent })
    }

    /// Whether a zero stands before another digit, as in `007`.
    pub fn is_padded(&self) -> bool {
        matches!(self.whole, [b'0', _, ..])
    }

    /// Whether `text`, which this is, could as well be a code where no number has a fraction: `+49` or `0E8`.
    pub fn is_code_like(&self, text: &[u8]) -> bool {
        let bare_exponent = self.exponent.is_some() && !text[1..].iter().any(|byte| matches!(byte, b'+' | b'-'));
        self.fraction.is_none() && (bare_exponent || text[0] == b'+')
    }

    /// The digits from the first to the last that is not zero, and the power of ten of that last.
    pub fn significant(&self) -> (impl ExactSizeIterator<Item = u8> + 'a, i64) {
        let (whole, fraction) = (self.whole, self.fraction.unwrap_or_default());
        let digit = move |at: usize| whole.get(at).unwrap_or_else(|| &fraction[at - whole.len()]) - b'0';
        let all = 0..whole.len() + fraction.len();
        let start = all.clone().find(|&at| digit(at) != 0).unwrap_or(0);
        let end = all.rev().find(|&at| digit(at) != 0).map_or(0, |at| at + 1);
        let power = if end == 0 { 0 } else { i64::from(self.exponent.unwrap_or(0)) + whole.len() as i64 - end as i64 };
        ((start..end).map(digit), power)
    }

    fn is_spelled(&self, other: &[u8]) -> bool {
        Number::parse(other).is_some_and(|other| {
            let (ours, theirs) = (self.significant(), other.significant());
            ours.1 == theirs.1 && ours.0.eq(theirs.0)
        })
    }
}

#[inline]
fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

#[inline]
fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// The common case: at most `most` digits and a point. Gives the sign, the digits, and how many follow the point.
#[inline(always)]
fn short(text: &[u8], most: usize) -> Option<(bool, u64, usize)> {
    let (negative, text) = sign(text);
    if text.len() > most {
        return None;
    }
    let (mut value, mut point) = (0, None);
    for (at, &byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ 0..=9 => value = value * 10 + u64::from(digit),
            _ if byte == b'.' && point.is_none() => point = Some(at + 1),
            _ => return None,
        }
    }
    (text.len() > usize::from(point.is_some())).then(|| (negative, value, point.map_or(0, |at| text.len() - at)))
}

/// A whole number. `7.0` and `7e2` are whole; `7.5` is not.
#[inline]
pub fn integer(text: &[u8]) -> Result<i64, Problem> {
    match short(text, 18) {
        Some((negative, value, 0)) => Ok(if negative { -(value as i64) } else { value as i64 }),
        _ => i64::try_from(long_decimal(text, 38, 0)?).map_err(|_| Problem::OutOfRange),
    }
}

/// A decimal of at most 38 digits, times ten to the `scale`.
#[inline]
pub fn decimal(text: &[u8], precision: u8, scale: u8) -> Result<i128, Problem> {
    if let Some((negative, value, places)) = short(text, 18)
        && let Some(shift) = usize::from(scale).checked_sub(places)
        && text.len() + shift <= usize::from(precision.min(38))
    {
        let value = i128::from(value) * 10_i128.pow(shift as u32);
        return Ok(if negative { -value } else { value });
    }
    long_decimal(text, precision, scale)
}

fn long_decimal(text: &[u8], precision: u8, scale: u8) -> Result<i128, Problem> {
    let number = Number::parse(text).ok_or(Problem::Malformed)?;
    let (digits, power) = number.significant();
    let shift = power + i64::from(scale);
    if digits.len() == 0 {
        Ok(0)
    } else if digits.len() as i64 + shift > i64::from(precision.min(38)) {
        Err(Problem::OutOfRange)
    } else if shift < 0 {
        Err(Problem::Inexact)
    } else {
        let value = digits.fold(0, |value, digit| value * 10 + i128::from(digit)) * 10_i128.pow(shift as u32);
        Ok(if number.negative { -value } else { value })
    }
}

/// A double, `NaN`, `inf` or `Infinity`. Digits that the double would not print back are refused:
/// `0.1` is a double, and `9007199254740993` is not.
#[inline]
pub fn float64(text: &[u8]) -> Result<f64, Problem> {
    match short(text, 15) {
        // Both operands are exact, so the quotient is correctly rounded.
        Some((negative, value, places)) => {
            let value = value as i64 as f64 / POWERS[places];
            Ok(if negative { -value } else { value })
        }
        None => float(text, f64::DIGITS, 17),
    }
}

/// A 32-bit float, by the rules of [`float64`].
pub fn float32(text: &[u8]) -> Result<f32, Problem> {
    float(text, f32::DIGITS, 9)
}

/// `always` digits survive in a `T`; `most` tell any two apart.
fn float<T>(text: &[u8], always: u32, most: usize) -> Result<T, Problem>
where
    T: lexical_core::FromLexical + lexical_core::ToLexical + Into<f64> + Copy,
{
    let value: T = lexical_core::parse(text).map_err(|_| Problem::Malformed)?;
    let wide: f64 = value.into();
    // Long numbers mostly come from a printer of the shortest digits.
    if text.len() > always as usize && lexical_core::write(value, &mut [0; lexical_core::BUFFER_SIZE]) == text {
        return Ok(value);
    }
    let Some(number) = Number::parse(text) else {
        return if wide.is_finite() { Err(Problem::Malformed) } else { Ok(value) };
    };
    let count = number.significant().0.len();
    if wide.is_infinite() || (wide == 0.0 && count > 0) {
        return Err(Problem::OutOfRange);
    }
    // Java before release 19, and so Trino, can print a last digit that is not the nearest.
    let is_from_java = text.contains(&b'E') && !text.contains(&b'+');
    let exact = count <= always as usize
        || (count <= most && is_from_java)
        || number.is_spelled(lexical_core::write(value, &mut [0; lexical_core::BUFFER_SIZE]))
        || (count < 800 && number.is_spelled(format!("{wide:.*e}", count - 1).as_bytes()))
        || number.is_spelled(lexical_core::write(wide, &mut [0; lexical_core::BUFFER_SIZE]));
    if exact { Ok(value) } else { Err(Problem::Inexact) }
}
