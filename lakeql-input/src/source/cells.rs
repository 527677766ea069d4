//! A workbook's cells as fields: text in quotes with backslash escapes, other values bare, and errors after a `#`.

use calamine::{DataRef, ExcelDateTime, Style};

pub(crate) const SHEET_DELIMITER: u8 = b';';

pub(super) const UNSAVED: &str = "#(a formula whose result was not saved)";
const TOO_LONG: &str = "#(a whole number with more digits than a workbook keeps)";
const NO_DATE: &str = "#(a date outside the calendar)";
const OTHER_ERROR: &str = "#ERROR!";

/// What would load a cell that holds this error.
pub(crate) fn remedy_for_cell(error: &str) -> Option<String> {
    match error {
        UNSAVED => Some("Open the workbook in a spreadsheet program, and save it again".into()),
        TOO_LONG => Some("Have it saved as text".into()),
        NO_DATE => None,
        _ => Some(format!("To load such cells as NULL, pass --null '{error}'")),
    }
}

/// What a cell's number format says about its value.
#[derive(Default)]
pub(super) struct Look {
    /// A pattern such as `00000` or `000-00-0000`, which shows a number as a code.
    code: Option<String>,
    shows_time: bool,
}

impl Look {
    pub fn of(style: &Style) -> Self {
        let format = style.number_format.as_ref().map_or("", |format| &format.format_code).replace('\\', "");
        // What follows a semicolon is for other values, and brackets hold a locale.
        let first = format.split(';').next().and_then(|first| first.rsplit(']').next()).unwrap_or_default();
        let is_code = first.starts_with("00") && first.bytes().all(|byte| matches!(byte, b'0' | b'-' | b' '));
        Self { code: is_code.then(|| first.trim_end().into()), shows_time: first.contains(':') }
    }

    fn as_code(&self, number: f64) -> Option<String> {
        let pattern = self.code.as_ref().filter(|_| number.fract() == 0.0 && (0.0..1e15).contains(&number))?;
        let places = pattern.matches('0').count();
        let digits = format!("{:0places$}", number as u64);
        let (surplus, rest) = digits.split_at(digits.len() - places);
        let mut rest = rest.chars();
        let filled = pattern.chars().filter_map(|letter| if letter == '0' { rest.next() } else { Some(letter) });
        Some(surplus.chars().chain(filled).collect())
    }
}

/// `decimal_mark` is the one that the sheet's numbers will be read with.
pub(super) fn write(value: &DataRef<'_>, look: &Look, decimal_mark: Option<char>, out: &mut Vec<u8>) {
    let bare = match value {
        DataRef::SharedString(text) => return quoted(text, out),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => return quoted(text, out),
        DataRef::Float(value) if let Some(code) = look.as_code(*value) => return quoted(&code, out),
        DataRef::Float(value) if decimal_mark == Some(',') => number(*value).replace('.', ","),
        DataRef::Float(value) => number(*value),
        DataRef::Int(value) => value.to_string(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(value) => moment(value, look),
        DataRef::Error(error) => {
            let is_plain = |name: &String| name.starts_with('#') && name.bytes().all(is_in_errors);
            Some(error.to_string()).filter(is_plain).unwrap_or_else(|| OTHER_ERROR.into())
        }
        DataRef::Empty => return,
    };
    out.extend(bare.as_bytes());
}

fn is_in_errors(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"#/!?_".contains(&byte)
}

fn quoted(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for byte in text.bytes() {
        match byte {
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'"' | b'\\' => out.extend([b'\\', byte]),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

/// The fewest digits that give the number.
fn number(value: f64) -> String {
    /// Past this, not every whole number is a double, so a long id that another program wrote has lost its end.
    const WHOLE: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value.abs() {
        WHOLE..1e20 if value.abs().to_string().trim_end_matches('0').len() > f64::DIGITS as usize => TOO_LONG.into(),
        0.0 | 1e-20..1e20 => value.to_string(),
        1e20.. => format!("{value:e}").replace('e', "e+"),
        _ => format!("{value:e}"),
    }
}

/// To the millisecond, which is all that a workbook's days and fractions hold.
fn moment(value: &ExcelDateTime, look: &Look) -> String {
    const LAST_DAY: f64 = 2_958_465.0;
    let days = value.as_f64();
    if value.is_duration() || (0.0..1.0).contains(&days) {
        let millis = (days.abs() * 86_400_000.0).round() as u64;
        return format!("{}{}", if days < 0.0 { "-" } else { "" }, clock(millis));
    }
    let (year, month, day, hour, minute, second, milli) = value.to_ymd_hms_milli();
    let millis = ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000 + u64::from(milli);
    let date = format!("{year:04}-{month:02}-{day:02}");
    match millis {
        _ if !(1.0..LAST_DAY + 1.0).contains(&days) || date == "1900-02-29" => NO_DATE.into(),
        0 if !look.shows_time => date,
        _ => format!("{date} {}", clock(millis)),
    }
}

fn clock(millis: u64) -> String {
    let seconds = millis / 1000;
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if millis.is_multiple_of(1000) { whole } else { format!("{whole}.{:03}", millis % 1000) }
}
