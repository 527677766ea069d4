//! Types that hold the values of two others.

use crate::ColumnType::{self, *};

impl ColumnType {
    /// A type for the values of both. A value that it cannot hold exactly fails its cast.
    pub fn wider(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Null, known) | (known, Null) => known.clone(),
            (Time(a), Time(b)) => Time(*a.max(b)),
            (Timestamp(a), Timestamp(b)) => Timestamp(*a.max(b)),
            (ZonedTimestamp(a), ZonedTimestamp(b)) => ZonedTimestamp(*a.max(b)),
            (Date, wall @ Timestamp(_)) | (wall @ Timestamp(_), Date) => wall.clone(),
            (List(a), List(b)) => List(Box::new(a.wider(b)?)),
            (Map(a, x), Map(b, y)) => Map(Box::new(a.wider(b)?), Box::new(x.wider(y)?)),
            (empty, fields @ Struct(_)) | (fields @ Struct(_), empty) if empty.is_empty_object() => fields.clone(),
            (Struct(ours), Struct(theirs)) => {
                let mut fields = ours.clone();
                for field in theirs {
                    match fields.iter_mut().find(|known| known.name == field.name) {
                        Some(known) => known.ty = known.ty.wider(&field.ty)?,
                        None => fields.push(field.clone()),
                    }
                }
                Struct(fields)
            }
            (Float32 | Float64, Float32 | Float64) => Float64,
            (Float32 | Float64, number) | (number, Float32 | Float64) => number.digits().map(|_| Float64)?,
            (Decimal(..), _) | (_, Decimal(..)) => {
                let (ours, theirs) = (self.digits()?, other.digits()?);
                let scale = ours.1.max(theirs.1);
                Decimal((ours.0.max(theirs.0) + scale).min(38), scale)
            }
            _ => if self.digits()? > other.digits()? { self } else { other }.clone(),
        })
    }

    /// Whether `wider` differs only in its size, so that a format may read this type's files as that one.
    pub fn is_promoted_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Decimal(precision, scale), Decimal(more, same)) => precision < more && scale == same,
            _ => matches!((self, wider), (Int32, Int64) | (Float32, Float64)),
        }
    }

    /// Whether some part of it is not yet known.
    pub fn is_untyped(&self) -> bool {
        self.contains(&|ty| *ty == Null)
    }

    /// Whether this is the type of objects that have shown no key: a map that may yet turn out to be a struct.
    pub fn is_empty_object(&self) -> bool {
        matches!(self, Map(key, value) if **key == Text && **value == Null)
    }

    /// The most digits that an exact number has before and after its point.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Int8 => Some((3, 0)),
            Int16 => Some((5, 0)),
            Int32 => Some((10, 0)),
            Int64 => Some((19, 0)),
            Decimal(precision, scale) => Some((precision - scale, scale)),
            _ => None,
        }
    }
}
