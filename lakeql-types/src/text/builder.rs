//! Texts parsed straight into the buffers of an Arrow array.

use arrow::array::{ArrayData, ArrayRef, BinaryArray, NullArray, NullBufferBuilder, StringArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use std::sync::Arc;

use super::number::POWERS;
use super::plain::{Plain, TENS};
use super::{Moment, Problem, Span};
use crate::{ColumnType, Error, Result};

/// Builds an array of a type that is not nested, from texts.
///
/// A time or timestamp may have as many digits as its Arrow unit holds. An offset on a wall-clock
/// timestamp converts it to UTC; a zoned timestamp needs one. Binary takes the text's own bytes.
#[derive(Debug)]
pub struct ColumnBuilder {
    ty: ColumnType,
    nulls: NullBufferBuilder,
    // The type decides which of these hold the values.
    bytes: Vec<u8>,
    i16s: Vec<i16>,
    i32s: Vec<i32>,
    i64s: Vec<i64>,
    i128s: Vec<i128>,
    capacity: usize,
}

impl ColumnBuilder {
    /// A builder with room for `capacity` values.
    pub fn new(ty: &ColumnType, capacity: usize) -> Result<Self> {
        if ty.is_nested() {
            return Err(Error::unsupported(format!("text cannot be read as {ty}")));
        }
        let nulls = NullBufferBuilder::new(capacity);
        Ok(Self {
            ty: ty.clone(),
            nulls,
            bytes: vec![],
            i16s: vec![],
            i32s: vec![],
            i64s: vec![],
            i128s: vec![],
            capacity,
        })
    }

    /// How many values it holds.
    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.nulls.is_empty()
    }

    /// Adds one value, or NULL. A text that is refused adds nothing.
    pub fn push(&mut self, text: Option<&[u8]>) -> Result<(), Problem> {
        self.extend(&mut std::iter::once(text))
    }

    /// Adds values up to the first text that is refused, which is taken from `texts` and not added.
    pub fn extend<'a>(&mut self, texts: &mut impl Iterator<Item = Option<&'a [u8]>>) -> Result<(), Problem> {
        use ColumnType as Type;
        let mut rows = Rows { texts, nulls: &mut self.nulls, capacity: self.capacity };
        match self.ty {
            Type::Null => rows.parse(&mut self.bytes, |_| Err(Problem::Malformed)),
            Type::Boolean => rows.parse(&mut self.bytes, |text| super::boolean(text).map(u8::from)),
            Type::Int8 => rows.parse(&mut self.bytes, |text| narrow(text).map(i8::cast_unsigned)),
            Type::Int16 => rows.parse(&mut self.i16s, narrow),
            Type::Int32 => rows.parse(&mut self.i32s, narrow),
            Type::Int64 => rows.parse(&mut self.i64s, super::integer),
            Type::Float32 => rows.parse(&mut self.i32s, |text| Ok(super::float32(text)?.to_bits().cast_signed())),
            Type::Float64 => rows.parse(&mut self.i64s, |text| Ok(super::float64(text)?.to_bits().cast_signed())),
            Type::Decimal(precision, scale) => {
                rows.parse(&mut self.i128s, |text| super::decimal(text, precision, scale))
            }
            Type::Date => rows.parse(&mut self.i32s, super::date),
            Type::Time(digits) => rows.parse(&mut self.i64s, |text| match super::time(text)? {
                nanos if digits > 6 => Ok(nanos),
                nanos if nanos % 1000 == 0 => Ok(nanos / 1000),
                _ => Err(Problem::Inexact),
            }),
            Type::Timestamp(digits) | Type::ZonedTimestamp(digits) => {
                let needs_zone = matches!(self.ty, Type::ZonedTimestamp(_));
                rows.parse(&mut self.i64s, |text| match super::timestamp(text)? {
                    Moment { zoned: false, .. } if needs_zone => Err(Problem::NoZone),
                    moment if digits > 6 => moment.nanos(),
                    moment => moment.micros(),
                })
            }
            Type::Uuid => rows.parse(&mut self.i128s, |text| super::uuid(text).map(i128::from_ne_bytes)),
            Type::Varchar(length) | Type::Char(length) => rows.copy(&mut self.bytes, &mut self.i32s, length as usize),
            _ => rows.copy(&mut self.bytes, &mut self.i32s, usize::MAX),
        }
    }

    /// Adds a value to a column of timestamps.
    pub(crate) fn push_moment(&mut self, moment: Moment) -> Result<(), Problem> {
        let is_fine = matches!(self.ty, ColumnType::Timestamp(7..) | ColumnType::ZonedTimestamp(7..));
        self.i64s.push(if is_fine { moment.nanos() } else { moment.micros() }?);
        self.nulls.append_non_null();
        Ok(())
    }

    pub(crate) fn push_null(&mut self) {
        // NULL is never refused.
        let _ = self.push(None);
    }

    /// Adds NULLs and, if `plain`, values in the plainest spelling of the type, which cannot change
    /// what is inferred. Returns the first other value, which is taken from `cells` and not added.
    #[inline]
    pub(crate) fn extend_plain(
        &mut self,
        bytes: &[u8],
        cells: &mut impl Iterator<Item = Option<Span>>,
        plain: bool,
    ) -> Option<Span> {
        use ColumnType as Type;
        let whole = |span| Plain::parse(bytes, span).filter(|number| number.places == 0).map(|number| number.signed());
        let iso = |span: Span| Some(span.of(bytes)).filter(|text| text.get(4) == Some(&b'-'));
        let mut rows = Rows { texts: cells, nulls: &mut self.nulls, capacity: self.capacity };
        match self.ty {
            Type::Text => rows.copy_spans(bytes, &mut self.bytes, &mut self.i32s, usize::MAX),
            Type::Varchar(length) => rows.copy_spans(bytes, &mut self.bytes, &mut self.i32s, length as usize),
            Type::Boolean => rows.plain(&mut self.bytes, |span| super::boolean(span.of(bytes)).ok().map(u8::from)),
            Type::Int32 => rows.plain(&mut self.i32s, |span| whole(span)?.try_into().ok()),
            Type::Int64 => rows.plain(&mut self.i64s, whole),
            Type::Float64 if plain => rows.plain(&mut self.i64s, |span| {
                let Some(number) = Plain::parse(bytes, span).filter(|number| number.digits < TENS[15]) else {
                    return long_fraction(span.of(bytes)).map(|value| value.to_bits().cast_signed());
                };
                let size = number.digits as i64 as f64 / POWERS[number.places];
                Some((size.to_bits() | u64::from(number.negative) << 63).cast_signed())
            }),
            Type::Decimal(precision, scale) if plain => {
                let limit = 10_u128.pow(precision.min(38).into());
                rows.plain(&mut self.i128s, |span| {
                    let number = Plain::parse(bytes, span)?;
                    let shift = TENS.get(usize::from(scale).checked_sub(number.places)?)?;
                    Some(i128::from(number.signed()) * i128::from(*shift)).filter(|value| value.unsigned_abs() < limit)
                })
            }
            Type::Date if plain => {
                rows.plain(&mut self.i32s, |span| super::date(iso(span).filter(|text| text.len() == 10)?).ok())
            }
            Type::Timestamp(..=6) | Type::ZonedTimestamp(..=6) if plain => {
                let zoned = matches!(self.ty, Type::ZonedTimestamp(_));
                rows.plain(&mut self.i64s, |span| {
                    super::timestamp(iso(span)?).ok().filter(|moment| moment.zoned == zoned)?.micros().ok()
                })
            }
            _ => loop {
                match cells.next()? {
                    None => self.push_null(),
                    span => return span,
                }
            },
        }
    }

    /// The array, of the type's `to_arrow()`. Fails if text is not UTF-8.
    pub fn finish(mut self) -> Result<ArrayRef> {
        use ColumnType as Type;
        let (len, nulls) = (self.nulls.len(), self.nulls.finish());
        let values = match self.ty {
            Type::Null => return Ok(Arc::new(NullArray::new(len))),
            Type::Boolean => BooleanBuffer::collect_bool(len, |at| self.bytes[at] != 0).into_inner(),
            Type::Int8 => Buffer::from_vec(self.bytes),
            Type::Int16 => Buffer::from_vec(self.i16s),
            Type::Int32 | Type::Float32 | Type::Date => Buffer::from_vec(self.i32s),
            Type::Int64 | Type::Float64 | Type::Time(_) | Type::Timestamp(_) | Type::ZonedTimestamp(_) => {
                Buffer::from_vec(self.i64s)
            }
            Type::Decimal(..) | Type::Uuid => Buffer::from_vec(self.i128s),
            _ => {
                let offsets = if len == 0 { OffsetBuffer::new_empty() } else { OffsetBuffer::new(self.i32s.into()) };
                return Ok(match self.ty {
                    Type::Binary => Arc::new(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?),
                    _ => Arc::new(StringArray::try_new(offsets, self.bytes.into(), nulls)?),
                });
            }
        };
        Ok(make_array(ArrayData::builder(self.ty.to_arrow()).len(len).nulls(nulls).add_buffer(values).build()?))
    }
}

/// A double with no leading zero, as programs print one in full.
#[inline(never)]
fn long_fraction(text: &[u8]) -> Option<f64> {
    let starts_plainly = matches!(text.strip_prefix(b"-").unwrap_or(text), [b'1'..=b'9', ..] | [b'0', b'.', ..]);
    (starts_plainly && text.len() > f64::DIGITS as usize).then(|| super::float64(text).ok())?
}

#[inline]
fn narrow<T: TryFrom<i64>>(text: &[u8]) -> Result<T, Problem> {
    T::try_from(super::integer(text)?).map_err(|_| Problem::OutOfRange)
}

struct Rows<'b, I> {
    texts: &'b mut I,
    nulls: &'b mut NullBufferBuilder,
    capacity: usize,
}

impl<'a, I: Iterator<Item = Option<&'a [u8]>>> Rows<'_, I> {
    #[inline]
    fn parse<T: Default>(
        &mut self,
        values: &mut Vec<T>,
        parse: impl Fn(&[u8]) -> Result<T, Problem>,
    ) -> Result<(), Problem> {
        if values.capacity() == 0 {
            values.reserve(self.capacity);
        }
        self.each(|text| text.map_or_else(|| Ok(T::default()), &parse).map(|value| values.push(value)))
    }

    #[inline]
    fn copy(&mut self, bytes: &mut Vec<u8>, offsets: &mut Vec<i32>, characters: usize) -> Result<(), Problem> {
        if offsets.is_empty() {
            offsets.reserve(self.capacity + 1);
            offsets.push(0);
        }
        self.each(|text| {
            let text = text.unwrap_or_default();
            if text.len() > characters && text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() > characters {
                return Err(Problem::TooLong);
            }
            offsets.push(i32::try_from(bytes.len() + text.len()).map_err(|_| Problem::TooLong)?);
            bytes.extend_from_slice(text);
            Ok(())
        })
    }
}

impl<I: Iterator<Item = Option<Span>>> Rows<'_, I> {
    // Each loop is a function of its own, so that it has all the registers.
    #[inline(never)]
    fn plain<T: Default>(&mut self, values: &mut Vec<T>, parse: impl Fn(Span) -> Option<T>) -> Option<Span> {
        if values.capacity() == 0 {
            values.reserve(self.capacity);
        }
        let add = |cell: Option<Span>| {
            values.push(match cell {
                Some(span) => parse(span).ok_or(span)?,
                None => T::default(),
            });
            Ok(())
        };
        self.each(add).err()
    }

    #[inline(never)]
    fn copy_spans(&mut self, from: &[u8], bytes: &mut Vec<u8>, offsets: &mut Vec<i32>, most: usize) -> Option<Span> {
        // A copy of a fixed size is a few instructions, where one of any size is a call.
        const SHORT: usize = 32;
        if offsets.is_empty() {
            offsets.reserve(self.capacity + 1);
            offsets.push(0);
        }
        let add = |cell: Option<Span>| {
            let span = cell.unwrap_or_default();
            let length = (span.end - span.start) as usize;
            let end = bytes.len() + length;
            offsets.push(i32::try_from(end).ok().filter(|_| length <= most).ok_or(span)?);
            match from[span.start as usize..].first_chunk::<SHORT>() {
                Some(block) if length <= SHORT => {
                    bytes.extend_from_slice(block);
                    bytes.truncate(end);
                }
                _ => bytes.extend_from_slice(span.of(from)),
            }
            Ok(())
        };
        self.each(add).err()
    }
}

impl<V: Copy, I: Iterator<Item = Option<V>>> Rows<'_, I> {
    /// Runs of values are counted, so that the null mask costs nothing for each.
    #[inline(always)]
    fn each<E>(&mut self, mut add: impl FnMut(Option<V>) -> Result<(), E>) -> Result<(), E> {
        let (mut run, mut outcome) = (0, Ok(()));
        for text in &mut *self.texts {
            outcome = add(text);
            if outcome.is_err() {
                break;
            } else if text.is_some() {
                run += 1;
            } else {
                self.nulls.append_n_non_nulls(std::mem::take(&mut run));
                self.nulls.append_null();
            }
        }
        self.nulls.append_n_non_nulls(run);
        outcome
    }
}
