//! One value of an array, as serde reads it.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use super::members::Members;
use super::spelled::{check_fit, is_decimal, number, spell};
use super::{Misfit, Omitted};
use crate::text;

/// Its array has the layout in which conformed values travel.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub array: &'a dyn Array,
    pub at: usize,
    pub omitted: &'a Omitted,
}

impl<'a> Cell<'a> {
    pub fn is_null(self) -> bool {
        *self.array.data_type() == DataType::Null || self.array.is_null(self.at)
    }

    pub fn within(self, array: &'a dyn Array, at: usize) -> Self {
        Self { array, at, ..self }
    }

    /// The type of its value, which for NULL is `Null`.
    fn kind(self) -> &'a DataType {
        if self.is_null() { &DataType::Null } else { self.array.data_type() }
    }

    fn text(self) -> Option<&'a str> {
        self.array.as_string_opt::<i32>().filter(|_| !self.is_null()).map(|texts| texts.value(self.at))
    }

    /// Whether it is a number that must be checked by its digits, or text that may hold one.
    fn has_digits(self) -> bool {
        matches!(self.kind(), DataType::Float32 | DataType::Float64 | DataType::Decimal128(..) | DataType::Utf8)
    }

    /// Where values differ in kind, their column is text, and holds the nested ones as JSON.
    fn or_json<V: Visitor<'a>>(
        self,
        visitor: V,
        otherwise: impl FnOnce(V) -> Result<V::Value, Misfit>,
    ) -> Result<V::Value, Misfit> {
        let Some(json) = self.text().filter(|text| text.starts_with(['{', '['])) else { return otherwise(visitor) };
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_any(visitor).and_then(|value| parser.end().map(|()| value)).map_err(Misfit::custom)
    }

    fn integer<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if !self.has_digits() {
            return self.deserialize_any(visitor);
        }
        let digits = spell(self)?;
        let whole = || number(&digits, "an integer", |digits| text::decimal(digits, 38, 0));
        match digits.parse::<u128>() {
            Ok(large) if large > u64::MAX.into() => visitor.visit_u128(large),
            Ok(small) => visitor.visit_u64(small as u64),
            Err(_) => match digits.parse().or_else(|_| whole())? {
                value if let Ok(small) = i64::try_from(value) => visitor.visit_i64(small),
                value => visitor.visit_i128(value),
            },
        }
    }
}

macro_rules! forward {
    ($to:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.$to(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Cell<'a> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let Self { array, at, .. } = self;
        match self.kind() {
            DataType::Null => visitor.visit_unit::<Misfit>().map_err(|_| Misfit::null()),
            DataType::Boolean => visitor.visit_bool(array.as_boolean().value(at)),
            DataType::Int8 => visitor.visit_i64(array.as_primitive::<Int8Type>().value(at).into()),
            DataType::Int16 => visitor.visit_i64(array.as_primitive::<Int16Type>().value(at).into()),
            DataType::Int32 => visitor.visit_i64(array.as_primitive::<Int32Type>().value(at).into()),
            DataType::Int64 => visitor.visit_i64(array.as_primitive::<Int64Type>().value(at)),
            DataType::Float32 | DataType::Float64 if is_decimal::<V::Value>() => self.deserialize_str(visitor),
            DataType::Float32 => visitor.visit_f32(array.as_primitive::<Float32Type>().value(at)),
            DataType::Float64 => visitor.visit_f64(array.as_primitive::<Float64Type>().value(at)),
            // Few types that take any value take 128 bits.
            DataType::Decimal128(_, 0) => match spell(self)? {
                digits if digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok() => self.integer(visitor),
                _ => self.deserialize_str(visitor),
            },
            DataType::Binary => visitor.visit_borrowed_bytes(array.as_binary::<i32>().value(at)),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                let items = (list.offsets()[at]..list.offsets()[at + 1]).map(|at| self.within(list.values(), at as _));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            DataType::Map(..) | DataType::Struct(_) => Members::of(self, &[]).visit_map(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.is_null() || self.kind().is_nested() || *self.kind() == DataType::Binary {
            return self.deserialize_any(visitor);
        }
        let text = spell(self)?;
        check_fit::<V::Value>(&text, self.kind())?;
        visitor.visit_str(&text).map_err(|misfit: Misfit| misfit.of_value(&text))
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.text().and_then(|text| text::boolean(text.as_bytes()).ok()) {
            Some(value) => visitor.visit_bool(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.kind() {
            kind if *kind != DataType::Float32 && (self.has_digits() || kind.is_integer()) => {
                visitor.visit_f32(number(&spell(self)?, "f32", text::float32)?)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.kind() {
            DataType::Int64 | DataType::Decimal128(..) | DataType::Utf8 => {
                visitor.visit_f64(number(&spell(self)?, "f64", text::float64)?)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.kind() {
            DataType::Binary => {
                let bytes = self.array.as_binary::<i32>().value(self.at);
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            DataType::Struct(_) => Members::of(self, &[]).visit_seq(visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.or_json(visitor, |visitor| self.deserialize_any(visitor))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.kind() {
            DataType::Struct(_) => Members::of(self, fields).visit_map(visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match (self.text(), self.kind()) {
            (Some(json), _) if json.starts_with('{') && !variants.contains(&json) => {
                let mut parser = serde_json::Deserializer::from_str(json);
                parser.deserialize_enum(name, variants, visitor).map_err(Misfit::custom)
            }
            (Some(variant), _) => visitor.visit_enum(variant.into_deserializer()),
            (_, DataType::Map(..) | DataType::Struct(_)) => Members::of(self, variants).visit_enum(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    forward!(integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);
    forward!(integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);
    forward!(deserialize_str: deserialize_char deserialize_string deserialize_identifier);
    forward!(deserialize_any: deserialize_bytes deserialize_byte_buf deserialize_unit);
}

impl<'a> IntoDeserializer<'a, Misfit> for Cell<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
