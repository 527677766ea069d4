//! Values by their text, which is how serde takes dates and decimals, and how a number shows that it is exact.

use std::borrow::Cow;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::de::Error as _;

use super::Misfit;
use super::cell::Cell;
use crate::json::{Declared, hint};
use crate::text::{self, Number, Problem};

/// The exact text of a value that is neither NULL nor nested.
pub(super) fn spell(Cell { array, at, .. }: Cell<'_>) -> Result<Cow<'_, str>, Misfit> {
    Ok(match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(at).into(),
        DataType::FixedSizeBinary(_) => {
            uuid::Uuid::from_slice(array.as_fixed_size_binary().value(at)).map_err(Misfit::custom)?.to_string().into()
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new()).map_err(Misfit::custom)?;
            formatter.value(at).try_to_string().map_err(Misfit::custom)?.into()
        }
    })
}

pub(super) fn number<T>(digits: &str, rust: &str, parse: fn(&[u8]) -> Result<T, Problem>) -> Result<T, Misfit> {
    parse(digits.as_bytes()).map_err(|_| inexact(digits, rust))
}

pub(super) fn is_decimal<T>() -> bool {
    hint(std::any::type_name::<T>()) == Declared::Decimal
}

/// Refuses what the parsers of some well-known types would round or cut without a word.
pub(super) fn check_fit<T>(text: &str, stored: &DataType) -> Result<(), Misfit> {
    let rust = std::any::type_name::<T>();
    let fits = match (hint(rust), stored) {
        (Declared::Decimal, _) if rust.starts_with("rust_decimal::") => fits_96_bits(text),
        (Declared::Date | Declared::Time, DataType::Timestamp(..)) => false,
        (Declared::Timestamp, DataType::Timestamp(_, zone)) => zone.is_none(),
        _ => true,
    };
    if fits { Ok(()) } else { Err(inexact(text, rust)) }
}

fn fits_96_bits(text: &str) -> bool {
    Number::parse(text.as_bytes()).is_none_or(|number| {
        let scale = u8::try_from(-number.significant().1.min(0)).ok().filter(|scale| *scale <= 28);
        let digits = scale.and_then(|scale| text::decimal(text.as_bytes(), 38, scale).ok());
        digits.is_some_and(|digits| digits.unsigned_abs() < 1 << 96)
    })
}

fn inexact(text: &str, rust: &str) -> Misfit {
    Misfit::custom(format_args!("{} cannot be read exactly as {rust}", text::quote(text.as_bytes())))
}

impl Misfit {
    pub(super) fn null() -> Self {
        Self::custom("it is NULL, which only an Option takes")
    }

    /// Names the value, as a parser's own error may not.
    pub(super) fn of_value(self, text: &str) -> Self {
        if self.why.contains(text) {
            self
        } else {
            Self::custom(format_args!("{}: {}", text::quote(text.as_bytes()), self.why))
        }
    }
}
