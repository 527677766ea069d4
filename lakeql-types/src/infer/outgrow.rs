//! Values that a table's column cannot hold: the type that would, and what to tell the user.

use super::evidence::seen::*;
use super::{Evidence, Reading};
use crate::ColumnType::{self, *};
use crate::text::Problem;

/// What serves wherever a column is too narrow.
pub const WIDEN: &str = "To widen the column, pass --schema evolve --allow-rewrite";

/// What serves where no wider type does.
pub const RELOAD: &str = "To hold both kinds, load all the files again in a full load with --schema replace";

/// How far a write may widen a table's column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Widening {
    /// Not at all.
    #[default]
    None,
    /// To a type that it [is promoted to](ColumnType::is_promoted_to).
    Promotion,
    /// To any type, except that a stray value is a bad row.
    Typed,
    /// To any type.
    Any,
}

impl Evidence {
    /// The type that a column of type `given` needs for these values, if it is another and is allowed.
    pub(super) fn outgrown(&self, given: &ColumnType, widening: Widening) -> Option<ColumnType> {
        let (whole, scale) = self.needed;
        let has_fractions = scale > 0 || self.has(SPECIAL);
        let is_code = self.has(ZEROS) || (self.has(CODE_LIKE) && !has_fractions);
        let is_stray = self.has(ODD | BOOLEAN | MOMENT | TIME) && widening == Widening::Any;
        let exact = |least_scale: u32| {
            let scale = scale.max(least_scale.min(38_u32.saturating_sub(whole)));
            (whole + scale <= 38 && !self.has(SPECIAL)).then_some(Decimal(38, scale as u8))
        };
        let needed = match *given {
            // Of all values, only an integer's text is known once it is stored.
            _ if given.is_integer() && (is_code || is_stray) => Text,
            _ if given.is_integer() && has_fractions && !self.has(NOT_DOUBLE) => Float64,
            _ if given.is_integer() && (has_fractions || self.has(NOT_BIGINT)) => exact(0)?,
            Int8 | Int16 | Int32 if self.has(NOT_INT32) || (*given != Int32 && whole >= given.digits()?.0.into()) => {
                Int64
            }
            // The stored values need room too, and how much is not known.
            Float64 if self.has(NOT_DOUBLE) => exact(9)?,
            Decimal(..) if whole + scale <= 38 => given.wider(&Decimal((whole + scale).max(1) as u8, scale as u8))?,
            Date if self.has(WALL) && !self.has(ZONED) => Timestamp(if self.needs_nanos() { 9 } else { 6 }),
            _ => return None,
        };
        let is_allowed =
            widening >= Widening::Typed || (widening == Widening::Promotion && given.is_promoted_to(&needed));
        (needed != *given && is_allowed).then_some(needed)
    }
}

impl Reading {
    /// What would load a value that is valid, but not as this column is read. `None` for a value that is just bad.
    pub fn remedy(&self, column: &str, text: &[u8], problem: Problem) -> Option<String> {
        let kind = Evidence::kind_of(text, &self.spelling);
        let is_moment = self.ty == Date || self.ty.is_timestamp();
        Some(match problem {
            Problem::Code => code_remedy(column, &self.ty),
            Problem::NoZone | Problem::Offset => ZONE.into(),
            _ if self.ty == Date && kind & INTEGER != 0 && self.spelling.epoch.is_some() => {
                format!("To keep its time of day, pass --type {column}=timestamp --schema evolve --allow-rewrite")
            }
            _ if is_moment && kind & INTEGER != 0 && self.spelling.epoch.is_none() && text.len() > "20270131".len() => {
                "To read it as a time since 1970, pass --date-format epoch_s, epoch_ms or epoch_us".into()
            }
            _ if self.spelling.of_table.is_none() => return None,
            _ if self.ty == Date && kind & ZONED != 0 => RELOAD.into(),
            Problem::Inexact | Problem::OutOfRange if self.ty == Float32 => {
                format!("To widen the column, pass --type {column}=double --schema evolve --allow-rewrite")
            }
            _ if (self.ty.is_number() && kind & NUMBER != 0) || (self.ty == Date && kind & WALL != 0) => WIDEN.into(),
            _ => return None,
        })
    }
}

/// What serves where one side has a zone and the other has none.
pub const ZONE: &str = "To say which zone the wall-clock times are in, pass --time-zone ZONE";

/// What serves for a code that meets a column of numbers.
pub fn code_remedy(column: &str, ty: &ColumnType) -> String {
    let as_text = if ty.is_integer() { "--schema evolve --allow-rewrite" } else { "a full load with --schema replace" };
    match ty {
        // The path may lead to the items of a list, which cannot be declared alone.
        _ if !column.starts_with('"') && column.contains(['.', '[']) => {
            format!("To make the field text, use {as_text}")
        }
        Decimal(..) => {
            format!("To take it as a number, pass --type '{column}={ty}'; to make the column text, use {as_text}")
        }
        _ => format!("To take it as a number, pass --type {column}={ty}; to make the column text, use {as_text}"),
    }
}
