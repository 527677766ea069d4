//! Rows as a flat list of tokens.

use std::io::Write;

use crate::ColumnType;
use crate::text::Span;

/// The type that a Rust value is known to have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Declared {
    No,
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt64,
    Float32,
    Float64,
    Decimal,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    ZonedTimestamp,
    Uuid,
}

impl Declared {
    pub fn column_type(self) -> ColumnType {
        match self {
            Self::No => ColumnType::Null,
            Self::Boolean => ColumnType::Boolean,
            Self::Int8 => ColumnType::Int8,
            Self::Int16 => ColumnType::Int16,
            Self::Int32 => ColumnType::Int32,
            Self::Int64 => ColumnType::Int64,
            Self::UInt64 => ColumnType::Decimal(20, 0),
            Self::Float32 => ColumnType::Float32,
            Self::Float64 => ColumnType::Float64,
            Self::Decimal => ColumnType::Decimal(38, 0),
            Self::Text => ColumnType::Text,
            Self::Binary => ColumnType::Binary,
            Self::Date => ColumnType::Date,
            Self::Time => ColumnType::Time(6),
            Self::Timestamp => ColumnType::Timestamp(6),
            Self::ZonedTimestamp => ColumnType::ZonedTimestamp(6),
            Self::Uuid => ColumnType::Uuid,
        }
    }
}

/// A value. What a container holds follows it, and it has the index of the token after that.
#[derive(Debug, Clone, Copy)]
pub(super) enum Token {
    Null(Declared),
    Boolean(bool),
    Integer(i64, Declared),
    Float(f64, Declared),
    Number(Span, Declared),
    Text(Span, Declared),
    List(u32),
    /// Pairs of a [`Token::Text`] and a value.
    Object(u32),
    /// Pairs of a key and a value.
    Map(u32),
}

/// A token as a tape holds it, in half the room.
#[derive(Debug, Clone, Copy)]
pub(super) enum Packed {
    Null(Declared),
    Boolean(bool),
    Integer(i32, Declared),
    /// A start and a length.
    Number(u32, u16, Declared),
    Text(u32, u16, Declared),
    List(u32),
    Object(u32),
    Map(u32),
    /// An index among the tokens that fit none of these.
    Large(u32),
}

/// The index of a NULL on every tape, which stands for a missing value.
pub(super) const MISSING: u32 = 0;

/// Rows as a flat list of tokens.
#[derive(Debug)]
pub struct Tape {
    pub(super) bytes: Vec<u8>,
    pub(super) tokens: Vec<Packed>,
    pub(super) large: Vec<Token>,
    /// The index of each row's token, which is an object.
    pub(super) rows: Vec<u32>,
}

impl Tape {
    /// An empty tape, whose rows will be parsed from `text`: UTF-8 of less than 2 GiB.
    pub fn new(text: Vec<u8>) -> Self {
        let mut tokens = Vec::with_capacity(text.len() / 8 + 1);
        tokens.push(Packed::Null(Declared::No));
        Self { bytes: text, tokens, large: Vec::new(), rows: Vec::new() }
    }

    /// The text that it was given, followed by bytes of its own.
    pub fn text(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub(super) fn token(&self, at: u32) -> Token {
        let span = |start: u32, length: u16| Span { start, end: start + u32::from(length) };
        match self.tokens[at as usize] {
            Packed::Null(declared) => Token::Null(declared),
            Packed::Boolean(value) => Token::Boolean(value),
            Packed::Integer(value, declared) => Token::Integer(value.into(), declared),
            Packed::Number(start, length, declared) => Token::Number(span(start, length), declared),
            Packed::Text(start, length, declared) => Token::Text(span(start, length), declared),
            Packed::List(end) => Token::List(end),
            Packed::Object(end) => Token::Object(end),
            Packed::Map(end) => Token::Map(end),
            Packed::Large(index) => self.large[index as usize],
        }
    }

    /// The token at an index that may be past the last.
    #[inline]
    pub(super) fn get(&self, at: usize) -> Option<Token> {
        (at < self.tokens.len()).then(|| self.token(at as u32))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, token: Token) {
        let length = |span: Span| u16::try_from(span.end - span.start);
        let packed = match token {
            Token::Null(declared) => Packed::Null(declared),
            Token::Boolean(value) => Packed::Boolean(value),
            Token::Integer(value, declared) if let Ok(value) = value.try_into() => Packed::Integer(value, declared),
            Token::Number(span, declared) if let Ok(length) = length(span) => {
                Packed::Number(span.start, length, declared)
            }
            Token::Text(span, declared) if let Ok(length) = length(span) => Packed::Text(span.start, length, declared),
            Token::List(end) => Packed::List(end),
            Token::Object(end) => Packed::Object(end),
            Token::Map(end) => Packed::Map(end),
            _ => {
                self.large.push(token);
                Packed::Large(self.large.len() as u32 - 1)
            }
        };
        self.tokens.push(packed);
    }

    /// Adds a container's token, for [`close`](Self::close) to complete.
    #[inline]
    pub(super) fn open(&mut self, container: fn(u32) -> Token) -> usize {
        self.push(container(0));
        self.tokens.len() - 1
    }

    #[inline]
    pub(super) fn close(&mut self, opened: usize) {
        let after = self.tokens.len() as u32;
        if let Packed::List(end) | Packed::Object(end) | Packed::Map(end) = &mut self.tokens[opened] {
            *end = after;
        }
    }

    #[inline]
    fn after(&self, at: u32) -> u32 {
        match self.tokens[at as usize] {
            Packed::List(end) | Packed::Object(end) | Packed::Map(end) => end,
            _ => at + 1,
        }
    }

    /// The values in a list.
    #[inline]
    pub(super) fn items(&self, list: u32) -> impl Iterator<Item = u32> {
        let (mut next, end) = (list + 1, self.after(list));
        std::iter::from_fn(move || {
            (next < end).then(|| self.after(next)).map(|after| std::mem::replace(&mut next, after))
        })
    }

    /// The keys and values in an object or a map.
    #[inline]
    pub(super) fn pairs(&self, container: u32) -> impl Iterator<Item = (u32, u32)> {
        let mut items = self.items(container);
        std::iter::from_fn(move || Some((items.next()?, items.next()?)))
    }

    /// The text of an object's key.
    #[inline]
    pub(super) fn key(&self, at: u32) -> &[u8] {
        match self.token(at) {
            Token::Text(span, _) => span.of(&self.bytes),
            _ => b"",
        }
    }

    /// Adds a value to `out`: text as it is, and anything else as JSON.
    pub(super) fn spell(&self, at: u32, out: &mut Vec<u8>) {
        match self.token(at) {
            Token::Text(span, _) => out.extend_from_slice(span.of(&self.bytes)),
            _ => self.write_json(at, out),
        }
    }

    // Writing to a vector cannot fail.
    fn write_json(&self, at: u32, out: &mut Vec<u8>) {
        let quote = |text: &[u8], out: &mut Vec<u8>| match str::from_utf8(text) {
            Ok(text) => drop(serde_json::to_writer(out, text)),
            Err(_) => drop(serde_json::to_writer(out, text)),
        };
        match self.token(at) {
            Token::Null(_) => out.extend_from_slice(b"null"),
            Token::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Token::Integer(value, _) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Token::Float(value, Declared::Float32) => drop(write!(out, "{:?}", value as f32)),
            Token::Float(value, _) => drop(write!(out, "{value:?}")),
            Token::Number(span, _) => out.extend_from_slice(span.of(&self.bytes)),
            Token::Text(span, _) => quote(span.of(&self.bytes), out),
            Token::List(_) => {
                out.push(b'[');
                for item in self.items(at) {
                    out.extend((item > at + 1).then_some(b','));
                    self.write_json(item, out);
                }
                out.push(b']');
            }
            Token::Object(_) | Token::Map(_) => {
                out.push(b'{');
                for (key, value) in self.pairs(at) {
                    out.extend((key > at + 1).then_some(b','));
                    let mut name = Vec::new();
                    self.spell(key, &mut name);
                    quote(&name, out);
                    out.push(b':');
                    self.write_json(value, out);
                }
                out.push(b'}');
            }
        }
    }
}
