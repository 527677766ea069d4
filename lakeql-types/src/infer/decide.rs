//! From evidence to a type and a spelling.

use super::bytes::Notation;
use super::evidence::seen::*;
use super::{Evidence, Spelling};
use crate::{ColumnType, Error, Result};

const DECIMAL_DIGITS: u32 = 38;

/// How the columns of an input write numbers and dates, which settles what one column leaves open.
#[derive(Debug, Clone, Copy, Default)]
pub struct Habits(u64);

impl Habits {
    /// Adds what one column shows.
    pub fn add(&mut self, column: &Evidence) {
        // Points between groups of three digits, as in an IP address, are no sign of decimal commas.
        let code = column.has(CODE_LIKE) && !column.has(FRACTION);
        if !column.has(ODD | CODE) && !code {
            self.0 |= column.seen;
        }
    }

    /// The one of two things that was seen: `true` for the first.
    fn either(self, first: u64, second: u64) -> Option<bool> {
        ((self.0 & first == 0) != (self.0 & second == 0)).then_some(self.0 & first != 0)
    }
}

/// How to read a column.
#[derive(Debug, Clone)]
pub struct Reading {
    /// Its type.
    pub ty: ColumnType,
    /// Why it is text, if it nearly had another type.
    pub note: Option<String>,
    pub(super) spelling: Spelling,
}

/// Readings are equal if they give the same values.
impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && self.spelling == other.spelling
    }
}

impl Reading {
    /// Values of this type, in their usual spelling.
    pub fn of(ty: ColumnType) -> Self {
        Self { ty, note: None, spelling: Spelling::default() }
    }

    /// Whether numbers have a decimal comma.
    pub fn has_decimal_comma(&self) -> bool {
        self.spelling.decimal_mark == Some(b',')
    }

    fn text(name: &str, why: String) -> Self {
        Self { note: Some(format!("column {name} is text, as it has {why}")), ..Self::of(ColumnType::Text) }
    }
}

impl Evidence {
    /// How to read the column `name`: as the `given` type, or as one that holds every value.
    /// Fails, naming the option that settles it, if the values can be read in two ways.
    pub fn decide(
        &self,
        name: &str,
        given: Option<&ColumnType>,
        spelling: &Spelling,
        habits: Habits,
    ) -> Result<Reading> {
        use ColumnType as Type;
        let given = given.filter(|given| **given != Type::Null);
        let outgrown = given.zip(spelling.of_table).and_then(|(given, widening)| self.outgrown(given, widening));
        let spelling = &Spelling { of_table: spelling.of_table.filter(|_| given.is_some()), ..spelling.clone() };
        let column = Decision { evidence: self, name, spelling, habits };
        match outgrown.as_ref().or(given) {
            None => column.infer(),
            Some(Type::Binary) => column.bytes(),
            Some(ty @ (Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64)) => {
                Ok(column.numbers(ty.clone(), column.decimal_comma(true)?))
            }
            Some(ty @ (Type::Float32 | Type::Float64 | Type::Decimal(..))) => {
                Ok(column.numbers(ty.clone(), column.decimal_comma(false)?))
            }
            // The write refuses or drops the digits that the table cannot keep, as it was told.
            Some(Type::Timestamp(_)) if self.needs_nanos() => column.dates(Type::Timestamp(9)),
            Some(Type::ZonedTimestamp(_)) if self.needs_nanos() => column.dates(Type::ZonedTimestamp(9)),
            Some(Type::Time(_)) if self.needs_nanos() => Ok(Reading::of(Type::Time(9))),
            Some(ty @ (Type::Date | Type::Timestamp(_) | Type::ZonedTimestamp(_))) => column.dates(ty.clone()),
            Some(ty) if ty.is_nested() => Ok(Reading::of(Type::Text)),
            Some(ty) => Ok(Reading::of(ty.clone())),
        }
    }

    /// The decimal that holds every number seen, if there is one.
    pub(crate) fn decimal(&self) -> Option<ColumnType> {
        let (whole, scale) = match self.has(EITHER_POINT | EITHER_COMMA) {
            true => (self.whole.max(6), self.scale.max(3)),
            false => (self.whole, self.scale),
        };
        let fits = whole + scale <= DECIMAL_DIGITS && !self.has(SPECIAL | CODE | ODD);
        fits.then_some(ColumnType::Decimal(DECIMAL_DIGITS as u8, scale as u8))
    }

    pub(super) fn has(&self, kinds: u64) -> bool {
        self.seen & kinds != 0
    }

    pub(super) fn needs_nanos(&self) -> bool {
        self.has(NANOS) && !self.has(FAR)
    }
}

struct Decision<'a> {
    evidence: &'a Evidence,
    name: &'a str,
    spelling: &'a Spelling,
    habits: Habits,
}

impl Decision<'_> {
    fn infer(&self) -> Result<Reading> {
        let column = self.evidence;
        let digits = if column.has(NANOS) { 9 } else { 6 };
        let integers = column.has(NUMBER) && column.has(INTEGER_OR_DATE) && !column.has(ONLY_DATE);
        let kinds = (column.has(BOOLEAN), column.has(NUMBER), column.has(MOMENT) && !integers, column.has(TIME));
        Ok(match kinds {
            _ if column.starts_with_amount() => {
                Reading::text(self.name, format!("{}, whose sign a number would lose", column.example(AMOUNT)))
            }
            _ if column.is_nearly_typed() => {
                let why = format!("{}; to read it otherwise, pass --type {}=TYPE", column.example(ODD), self.name);
                Reading::text(self.name, why)
            }
            _ if column.has(ODD | CODE) => Reading::of(ColumnType::Text),
            _ if !column.has_values() => Reading::of(ColumnType::Null),
            (true, false, false, false) => Reading::of(ColumnType::Boolean),
            (false, true, false, false) => self.infer_number()?,
            (false, false, true, false) => self.infer_moment(digits)?,
            (false, false, false, true) => Reading::of(ColumnType::Time(digits)),
            _ => Reading::of(ColumnType::Text),
        })
    }

    fn infer_number(&self) -> Result<Reading> {
        let column = self.evidence;
        if column.has(CODE_LIKE) && !column.has(FRACTION | EITHER_POINT | EITHER_COMMA) {
            let points_group = column.has(GROUPED_WITH_COMMA) && self.habits.either(COMMA, POINT) == Some(true);
            if !points_group {
                let why =
                    format!("{}; if that is a number, pass --type {}=bigint", column.example(CODE_LIKE), self.name);
                return Ok(Reading::text(self.name, why));
            }
        }
        if column.has(COMMA) && column.has(POINT) {
            return Ok(Reading::text(self.name, self.both(POINT, COMMA)));
        }
        if column.has(COMMA) && column.has(BETWEEN_COMMAS) {
            let why = format!("{}; if that is a number, pass --decimal-mark ,", column.example(COMMA));
            return Ok(Reading::text(self.name, why));
        }
        let comma = self.decimal_comma(false)?;
        let fractions = column.has(FRACTION | SPECIAL | if comma { EITHER_COMMA } else { EITHER_POINT });
        let ty = match (fractions, column.has(if fractions { NOT_DOUBLE } else { NOT_BIGINT })) {
            // Nan and Inf are also names.
            _ if !column.has(NUMBER & !SPECIAL) => None,
            (false, false) => Some(ColumnType::Int64),
            (true, false) => Some(ColumnType::Float64),
            (_, true) => column.decimal(),
        };
        Ok(ty.map_or(Reading::of(ColumnType::Text), |ty| self.numbers(ty, comma)))
    }

    fn infer_moment(&self, digits: u8) -> Result<Reading> {
        let column = self.evidence;
        if column.has(DAY_FIRST) && column.has(MONTH_FIRST) {
            return Ok(Reading::text(self.name, self.both(DAY_FIRST, MONTH_FIRST)));
        }
        match (column.has(ZONED), column.has(WALL), column.has(DATE)) {
            _ if column.has(NANOS) && column.has(FAR) => Ok(Reading::of(ColumnType::Text)),
            (true, false, false) => self.dates(ColumnType::ZonedTimestamp(digits)),
            (true, ..) => Ok(Reading::text(self.name, self.both(ZONED, WALL | DATE))),
            (false, true, _) => self.dates(ColumnType::Timestamp(digits)),
            (false, false, _) => self.dates(ColumnType::Date),
        }
    }

    fn decimal_comma(&self, whole_numbers: bool) -> Result<bool> {
        let column = self.evidence;
        if let Some(mark) = self.spelling.decimal_mark {
            return Ok(mark == b',');
        }
        let in_file = self.habits.either(COMMA, POINT);
        let between_commas = column.has(BETWEEN_COMMAS);
        let comma = match Habits(column.seen).either(COMMA, POINT) {
            Some(comma) => Some(comma),
            None if column.has(EITHER_COMMA) && column.has(COMMA) => None,
            None if column.has(EITHER_COMMA) && between_commas => (in_file != Some(true)).then_some(false),
            None if column.has(EITHER_COMMA) => in_file,
            None if !column.has(EITHER_POINT) || column.has(POINT) => Some(false),
            None if in_file == Some(true) => {
                (self.habits.0 & GROUPED_WITH_COMMA != 0 && !between_commas).then_some(true)
            }
            None if whole_numbers && !between_commas => in_file,
            None => Some(false),
        };
        comma.ok_or_else(|| {
            self.unclear(EITHER_COMMA | EITHER_POINT, "has either thousands or decimals; pass --decimal-mark . or ,")
        })
    }

    fn numbers(&self, ty: ColumnType, comma: bool) -> Reading {
        let of_table = self.spelling.of_table;
        Reading {
            ty,
            note: None,
            spelling: Spelling { decimal_mark: comma.then_some(b','), of_table, ..Spelling::default() },
        }
    }

    fn bytes(&self) -> Result<Reading> {
        let (column, settle) = (self.evidence, "pass --binary-format hex or base64");
        let notation = match (self.spelling.bytes, column.has(HEX), column.has(BASE64)) {
            (Some(notation), ..) => notation,
            (None, true, true) => {
                return Err(Error::input(format!("column {} has {}; {settle}", self.name, self.both(HEX, BASE64))));
            }
            (None, true, false) => Notation::Hex,
            (None, false, false) if column.has(BYTES) => {
                return Err(self.unclear(HEX_OR_BASE64, &format!("could be hex or Base64; {settle}")));
            }
            (None, false, _) => Notation::Base64,
        };
        Ok(Reading {
            spelling: Spelling { bytes: Some(notation), ..Spelling::default() },
            ..Reading::of(ColumnType::Binary)
        })
    }

    fn dates(&self, ty: ColumnType) -> Result<Reading> {
        let column = self.evidence;
        if column.has(SHORT_YEAR) {
            let why = "has a year of two digits; pass --date-format dmy or mdy, which puts it in 1969 to 2068";
            return Err(self.unclear(SHORT_YEAR, why));
        }
        let shown = match Habits(column.seen).either(DAY_FIRST, MONTH_FIRST) {
            None if column.has(EITHER_ORDER) && !column.has(DAY_FIRST) => self.habits.either(DAY_FIRST, MONTH_FIRST),
            shown => shown,
        };
        let day_first = self.spelling.day_first.or(shown);
        if day_first.is_none() && column.has(EITHER_ORDER | DAY_FIRST) {
            let why = "could have the day or the month first; pass --date-format dmy or mdy";
            return Err(self.unclear(if column.has(EITHER_ORDER) { EITHER_ORDER } else { DAY_FIRST }, why));
        }
        let spelling = Spelling { decimal_mark: None, day_first, ..self.spelling.clone() };
        Ok(Reading { ty, note: None, spelling })
    }

    fn both(&self, first: u64, second: u64) -> String {
        format!("both {} and {}", self.evidence.example(first), self.evidence.example(second))
    }

    fn unclear(&self, kinds: u64, why: &str) -> Error {
        Error::input(format!("column {}: {} {why}", self.name, self.evidence.example(kinds)))
    }
}
