//! Rust values onto a tape.

use std::fmt::{self, Display};
use std::io::Write;

use serde::{Serialize, ser};

use super::tape::{Declared, Tape, Token};
use crate::MAX_NESTING;
use crate::text::Span;

/// Offsets in a tape, and in Arrow's text arrays, have 31 bits.
const MAX_BYTES: usize = i32::MAX as usize;

/// The struct that holds a number's digits, once any crate switches on serde_json's `arbitrary_precision`.
const JSON_NUMBER: &str = "$serde_json::private::Number";

/// Why a value cannot be a row.
#[derive(Debug)]
pub struct Refusal(String);

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

type Done = Result<(), Refusal>;

impl Tape {
    /// Adds a value that serializes as a struct, or as a map with text keys.
    pub fn push_row<T: Serialize + ?Sized>(&mut self, row: &T) -> Done {
        let at = self.tokens.len();
        Value { tape: self, hint: Declared::No, json: false, depth: 0 }.put(row)?;
        if !matches!(self.get(at), Some(Token::Object(_))) {
            return Err(Refusal("it is not a struct, a map or a JSON object, so it has no columns".into()));
        }
        if self.bytes.len().max(self.tokens.len()) > MAX_BYTES {
            return Err(Refusal("it is larger than the limit of 2 GiB".into()));
        }
        self.rows.push(at as u32);
        Ok(())
    }

    /// Makes room for this many rows as large as those so far.
    pub fn reserve_like(&mut self, rows: usize) {
        self.bytes.reserve(self.bytes.len() / self.rows.len().max(1) * rows);
        self.tokens.reserve(self.tokens.len() / self.rows.len().max(1) * rows);
    }

    /// How much memory its rows take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.tokens[..]) + size_of_val(&self.large[..])
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }
}

/// What the name of a Rust type says that serde does not: that a string is a date, or what a `None`
/// would have held. Names are not promised to stay, so this is only a hint: without it a value is
/// text, and a `None` has no type.
#[inline(always)]
pub(crate) fn hint(name: &str) -> Declared {
    let name = unborrowed(name);
    let name = name.strip_prefix("core::option::Option<").and_then(|name| name.strip_suffix('>')).unwrap_or(name);
    match name {
        "bool" => Declared::Boolean,
        "i8" => Declared::Int8,
        "i16" | "u8" => Declared::Int16,
        "i32" | "u16" => Declared::Int32,
        "i64" | "isize" | "u32" => Declared::Int64,
        "u64" | "usize" => Declared::UInt64,
        "f32" => Declared::Float32,
        "f64" => Declared::Float64,
        "str" | "&str" | "char" | "alloc::string::String" => Declared::Text,
        "i128" | "u128" | "rust_decimal::decimal::Decimal" | "bigdecimal::BigDecimal" => Declared::Decimal,
        "chrono::naive::date::NaiveDate" | "jiff::civil::date::Date" => Declared::Date,
        "chrono::naive::time::NaiveTime" | "jiff::civil::time::Time" => Declared::Time,
        "chrono::naive::datetime::NaiveDateTime" | "jiff::civil::datetime::DateTime" => Declared::Timestamp,
        "jiff::timestamp::Timestamp" => Declared::ZonedTimestamp,
        "uuid::Uuid" => Declared::Uuid,
        _ if name.starts_with("chrono::datetime::DateTime<") => Declared::ZonedTimestamp,
        _ => Declared::No,
    }
}

#[inline(always)]
fn unborrowed(name: &str) -> &str {
    name.strip_prefix("&&").or(name.strip_prefix("&")).unwrap_or(name)
}

struct Value<'a> {
    tape: &'a mut Tape,
    hint: Declared,
    /// Inside a `serde_json` value, where numbers have no width and maps are objects.
    json: bool,
    depth: usize,
}

impl<'a> Value<'a> {
    #[inline(always)]
    fn put<T: Serialize + ?Sized>(self, value: &T) -> Done {
        let name = std::any::type_name::<T>();
        let json = self.json || unborrowed(name).starts_with("serde_json::");
        value.serialize(Value { hint: hint(name), json, ..self })
    }

    #[inline]
    fn push(self, token: Token) -> Done {
        self.tape.push(token);
        Ok(())
    }

    #[inline]
    fn text(self, text: &[u8], declared: Declared) -> Done {
        let start = self.tape.bytes.len();
        self.tape.bytes.extend_from_slice(text);
        self.push(Token::Text(Span::new(start, start + text.len()), declared))
    }

    fn write(&mut self, value: impl Display) -> Result<Span, Refusal> {
        let start = self.tape.bytes.len();
        write!(self.tape.bytes, "{value}").map_err(ser::Error::custom)?;
        Ok(Span::new(start, self.tape.bytes.len()))
    }

    fn number(mut self, value: impl Display, declared: Declared) -> Done {
        let token = Token::Number(self.write(value)?, if self.json { Declared::No } else { declared });
        self.push(token)
    }

    #[inline]
    fn string_type(&self) -> Declared {
        use Declared::{Date, Decimal, Time, Timestamp, Uuid, ZonedTimestamp};
        match self.hint {
            Date | Time | Timestamp | ZonedTimestamp | Uuid | Decimal => self.hint,
            _ => Declared::Text,
        }
    }

    #[inline]
    fn open(self, container: fn(u32) -> Token) -> Result<Container<'a>, Refusal> {
        if self.depth > MAX_NESTING {
            return Err(Refusal(format!("it nests deeper than the limit of {MAX_NESTING}")));
        }
        let opened = self.tape.open(container);
        Ok(Container {
            tape: self.tape,
            json: self.json,
            depth: self.depth + 1,
            opened,
            variant: None,
            is_number: false,
        })
    }

    /// As in JSON, a variant with data is an object with one key.
    fn open_variant(self, variant: &str, container: fn(u32) -> Token) -> Result<Container<'a>, Refusal> {
        let mut outer = self.open(Token::Object)?;
        outer.value().text(variant.as_bytes(), Declared::Text)?;
        let Container { tape, json, depth, opened, .. } = outer;
        Ok(Container { variant: Some(opened), ..Value { tape, hint: Declared::No, json, depth }.open(container)? })
    }
}

macro_rules! integers {
    ($($method:ident($type:ty) => $declared:ident),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Done {
            match self.json {
                true => self.number(value, Declared::No),
                false => self.push(Token::Integer(value.into(), Declared::$declared)),
            }
        }
    )*};
}

impl<'a> ser::Serializer for Value<'a> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Container<'a>;
    type SerializeTuple = Container<'a>;
    type SerializeTupleStruct = Container<'a>;
    type SerializeTupleVariant = Container<'a>;
    type SerializeMap = Container<'a>;
    type SerializeStruct = Container<'a>;
    type SerializeStructVariant = Container<'a>;

    integers!(
        serialize_i8(i8) => Int8, serialize_i16(i16) => Int16, serialize_i32(i32) => Int32, serialize_i64(i64) => Int64,
        serialize_u8(u8) => Int16, serialize_u16(u16) => Int32, serialize_u32(u32) => Int64
    );

    fn serialize_u64(self, value: u64) -> Done {
        self.number(value, Declared::UInt64)
    }

    fn serialize_i128(self, value: i128) -> Done {
        self.number(value, Declared::Decimal)
    }

    fn serialize_u128(self, value: u128) -> Done {
        self.number(value, Declared::Decimal)
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Done {
        self.push(Token::Float(value.into(), Declared::Float32))
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Done {
        match self.json {
            true => self.number(format_args!("{value:?}"), Declared::No),
            false => self.push(Token::Float(value, Declared::Float64)),
        }
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.push(Token::Boolean(value))
    }

    fn serialize_char(self, value: char) -> Done {
        self.collect_str(&value)
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        let declared = self.string_type();
        self.text(value.as_bytes(), declared)
    }

    fn collect_str<T: Display + ?Sized>(mut self, value: &T) -> Done {
        let token = Token::Text(self.write(value)?, self.string_type());
        self.push(token)
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.text(value, Declared::Binary)
    }

    #[inline]
    fn serialize_none(self) -> Done {
        let token = Token::Null(self.hint);
        self.push(token)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.put(value)
    }

    fn serialize_unit(self) -> Done {
        self.push(Token::Null(Declared::No))
    }

    fn serialize_unit_struct(self, _: &'static str) -> Done {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Done {
        self.text(variant.as_bytes(), Declared::Text)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        self.put(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Done {
        let mut object = self.open(Token::Object)?;
        ser::SerializeStruct::serialize_field(&mut object, variant, value)?;
        object.close()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'a>, Refusal> {
        self.open(Token::List)
    }

    fn serialize_tuple(self, _: usize) -> Result<Container<'a>, Refusal> {
        self.open(Token::List)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Container<'a>, Refusal> {
        self.open(Token::List)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Container<'a>, Refusal> {
        self.open_variant(variant, Token::List)
    }

    /// A struct with a flattened field comes as a map of unknown length.
    fn serialize_map(self, length: Option<usize>) -> Result<Container<'a>, Refusal> {
        let object = self.json || self.depth == 0 || length.is_none();
        self.open(if object { Token::Object } else { Token::Map })
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Container<'a>, Refusal> {
        Ok(Container { is_number: name == JSON_NUMBER, ..self.open(Token::Object)? })
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Container<'a>, Refusal> {
        self.open_variant(variant, Token::Object)
    }
}

struct Container<'a> {
    tape: &'a mut Tape,
    json: bool,
    depth: usize,
    opened: usize,
    /// The object around an enum variant's data.
    variant: Option<usize>,
    /// It is a [`JSON_NUMBER`].
    is_number: bool,
}

impl Container<'_> {
    #[inline(always)]
    fn value(&mut self) -> Value<'_> {
        Value { tape: self.tape, hint: Declared::No, json: self.json, depth: self.depth }
    }

    #[inline]
    fn close(self) -> Done {
        if self.is_number
            && let Some(Token::Text(digits, _)) = self.tape.get(self.tape.tokens.len() - 1)
        {
            self.tape.tokens.truncate(self.opened);
            self.tape.push(Token::Number(digits, Declared::No));
            return Ok(());
        }
        std::iter::once(self.opened).chain(self.variant).for_each(|opened| self.tape.close(opened));
        Ok(())
    }
}

macro_rules! containers {
    ($($trait:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$trait for Container<'_> {
            type Ok = ();
            type Error = Refusal;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                $(self.value().text($name.as_bytes(), Declared::Text)?;)?
                self.value().put(value)
            }

            #[inline]
            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

containers!(
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name)
);

impl ser::SerializeMap for Container<'_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        let at = self.tape.tokens.len();
        self.value().put(key)?;
        match (self.tape.token(self.opened as u32), self.tape.get(at)) {
            (Token::Map(_), _) | (_, Some(Token::Text(..))) => Ok(()),
            _ => Err(Refusal("it has a key that is not text, which cannot name a column".into())),
        }
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.value().put(value)
    }

    fn end(self) -> Done {
        self.close()
    }
}
