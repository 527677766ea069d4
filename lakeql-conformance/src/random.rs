//! Random schemas and values that a catalog must hold.

use std::sync::Arc;

use fastrand::Rng;
use lakeql_core::adapter::{Capabilities, Digits, TypeSupport};
use lakeql_core::arrow::datatypes::{DataType, Field, TimeUnit};
use lakeql_core::{ColumnType, Ident};

use crate::value::{Value, entry_fields, is_uuid, nanos_at, nanos_in};

/// Texts that break careless quoting, escaping or trimming.
pub(crate) const AWKWARD_TEXTS: &[&str] = &[
    "it's",
    "a\\b",
    "50%?",
    "line\nbreak",
    "tab\there",
    "nul\0here",
    "😀",
    "[\"o'clock\"]",
    "ends in \\",
    " padded ",
    "",
    "\\N",
    "NULL",
    "\r\u{2028}\u{feff}é",
    "'); --",
];

const NAMES: &[&str] = &["plain", "MiXed", "two words", "a.b", "a-b", "é", "select", "a\"b", "1st", "a,b"];

pub(crate) struct Generator<'a> {
    pub rng: Rng,
    pub capabilities: &'a Capabilities,
    pub types: TypeSupport,
    pub plain_field_names: bool,
}

/// The smallest step, in nanoseconds, that a column of this input type keeps on a catalog.
pub(crate) fn step(ty: &DataType, types: &TypeSupport) -> i128 {
    let (unit, kept) = match ty {
        DataType::Time32(unit) | DataType::Time64(unit) => (unit, types.time.unwrap_or(Digits::UpTo(9))),
        DataType::Timestamp(unit, None) => (unit, types.timestamp),
        DataType::Timestamp(unit, Some(_)) => (unit, types.zoned_timestamp.unwrap_or(types.timestamp)),
        other => panic!("{other} has no digits after the second"),
    };
    let (Digits::Exactly(digits) | Digits::UpTo(digits)) = kept;
    nanos_in(unit).max(10i128.pow(9u32.saturating_sub(digits.into())))
}

impl Generator<'_> {
    /// One field of each Arrow type without children that a table can hold.
    pub fn leaves(&mut self) -> Vec<Field> {
        use DataType as Arrow;
        use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
        let mut decimal = |most: u8, make: fn(u8, i8) -> DataType| {
            let precision = self.rng.u8(1..=most);
            make(precision, self.rng.i8(0..=precision as i8))
        };
        let runs = Arc::new(Field::new("run_ends", Arrow::Int32, false));
        let mut types = vec![
            decimal(9, Arrow::Decimal32),
            decimal(18, Arrow::Decimal64),
            decimal(38, Arrow::Decimal128),
            decimal(38, Arrow::Decimal256),
            Arrow::Dictionary(Box::new(Arrow::Int16), Box::new(Arrow::Utf8)),
            Arrow::RunEndEncoded(runs, Arc::new(Field::new("values", Arrow::Utf8, true))),
        ];
        types.extend([Arrow::Null, Arrow::Boolean, Arrow::Float16, Arrow::Float32, Arrow::Float64]);
        types.extend([Arrow::Int8, Arrow::Int16, Arrow::Int32, Arrow::Int64]);
        types.extend([Arrow::UInt8, Arrow::UInt16, Arrow::UInt32, Arrow::UInt64]);
        types.extend([Arrow::Utf8, Arrow::LargeUtf8, Arrow::Utf8View, Arrow::Date32, Arrow::Date64]);
        types.extend([Arrow::Binary, Arrow::LargeBinary, Arrow::BinaryView, Arrow::FixedSizeBinary(16)]);
        types.extend([Second, Millisecond].map(Arrow::Time32));
        types.extend([Microsecond, Nanosecond].map(Arrow::Time64));
        for (unit, zone) in
            [(Second, "UTC"), (Millisecond, "-03:30"), (Microsecond, "Asia/Kolkata"), (Nanosecond, "UTC")]
        {
            types.extend([Arrow::Timestamp(unit, None), Arrow::Timestamp(unit, Some(zone.into()))]);
        }
        types.into_iter().map(|ty| Field::new("leaf", ty, true)).chain([ColumnType::Uuid.to_field("leaf")]).collect()
    }

    /// A field of any type, nested at most `depth` deep.
    pub fn field(&mut self, depth: usize) -> Field {
        if depth > 0 && self.types.nested && self.rng.bool() {
            let kind = self.rng.usize(..Self::NESTED_KINDS);
            return self.nested(kind, depth);
        }
        let leaves = self.leaves();
        self.rng.choice(leaves).expect("there are types")
    }

    pub const NESTED_KINDS: usize = 6;

    pub fn nested(&mut self, kind: usize, depth: usize) -> Field {
        let item = Arc::new(self.field(depth - 1).with_name("item"));
        let ty = match kind {
            0 => {
                let mut fields = vec![item];
                for position in 0..self.rng.usize(..3) {
                    fields.push(Arc::new(self.field(depth - 1).with_name(self.name(position, true))));
                }
                DataType::Struct(fields.into())
            }
            1 => {
                let keys = [DataType::Utf8, DataType::Int64, DataType::Date32, DataType::Decimal128(9, 3)];
                let key = Field::new("key", self.rng.choice(keys).expect("there are types"), false);
                DataType::Map(Arc::new(Field::new_struct("entries", vec![Arc::new(key), item], false)), false)
            }
            2 => DataType::List(item),
            3 => DataType::LargeList(item),
            4 => DataType::ListView(item),
            _ => DataType::FixedSizeList(item, 2),
        };
        Field::new("nested", ty, true)
    }

    /// A name that the catalog does not refuse, and that no other position has.
    pub fn name(&mut self, position: usize, of_struct_field: bool) -> String {
        let name = format!("{}{position}", NAMES[self.rng.usize(..NAMES.len())]);
        match (self.capabilities.refuse_name)(&Ident::new(&name), of_struct_field) {
            None if !(of_struct_field && self.plain_field_names) => name,
            _ => format!("c{position}"),
        }
    }

    pub fn value(&mut self, field: &Field) -> Value {
        use DataType as Arrow;
        if field.is_nullable() && self.rng.u8(..6) == 0 {
            return Value::Null;
        }
        let ty = field.data_type();
        let bits = ty.primitive_width().unwrap_or(0) * 8;
        match ty {
            Arrow::Null => Value::Null,
            Arrow::Boolean => Value::Boolean(self.rng.bool()),
            _ if ty.is_signed_integer() => Value::number(self.between(-(1 << (bits - 1)), (1 << (bits - 1)) - 1), 0),
            _ if ty.is_unsigned_integer() => Value::number(self.between(0, (1 << bits) - 1), 0),
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale) => {
                let largest = 10i128.pow((*precision).into()) - 1;
                Value::number(self.between(-largest, largest), *scale)
            }
            _ if ty.is_floating() => self.float(ty).into(),
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View | Arrow::Dictionary(..) | Arrow::RunEndEncoded(..) => {
                let mut text = AWKWARD_TEXTS[self.rng.usize(..AWKWARD_TEXTS.len())].to_owned();
                text.extend((0..self.rng.usize(..3)).map(|_| self.rng.char(..)));
                Value::Text(text)
            }
            _ if is_uuid(field) => Value::Uuid(uuid::Uuid::from_u128(self.rng.u128(..))),
            Arrow::FixedSizeBinary(size) => Value::Bytes((0..*size).map(|_| self.rng.u8(..)).collect()),
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView => {
                Value::Bytes((0..self.rng.usize(..20)).map(|_| self.rng.u8(..)).collect())
            }
            // The years 1 to 9999.
            Arrow::Date32 | Arrow::Date64 => Value::Date(self.between(-719_162, 2_932_896) as i64),
            Arrow::Time32(_) | Arrow::Time64(_) => Value::Time(self.moment(ty, 0, 86_400_000_000_000 - 1)),
            Arrow::Timestamp(unit, zone) => {
                let (first, last) = match unit {
                    TimeUnit::Nanosecond => ("1678-01-01T00:00:00Z", "2261-12-31T23:59:59.999999999Z"),
                    _ => ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999999Z"),
                };
                let nanos = self.moment(ty, nanos_at(first), nanos_at(last));
                if zone.is_some() { Value::Instant(nanos) } else { Value::Timestamp(nanos) }
            }
            Arrow::List(item) | Arrow::LargeList(item) | Arrow::ListView(item) => {
                Value::List((0..self.rng.usize(..4)).map(|_| self.value(item)).collect())
            }
            Arrow::FixedSizeList(item, size) => Value::List((0..*size).map(|_| self.value(item)).collect()),
            Arrow::Map(entry, _) => {
                let [key, item] = entry_fields(entry);
                let entries = (0..self.rng.usize(..4)).map(|_| (self.value(key), self.value(item)));
                Value::Map(entries.collect::<std::collections::BTreeMap<_, _>>().into_iter().collect())
            }
            Arrow::Struct(fields) => {
                Value::structure(fields.iter().map(|part| (part.name().as_str(), self.value(part))))
            }
            other => panic!("the suite makes no values of {other}"),
        }
    }

    /// A number in a range, often at one of its ends or near zero.
    fn between(&mut self, lowest: i128, highest: i128) -> i128 {
        match self.rng.u8(..6) {
            0 => lowest,
            1 => highest,
            2 => self.rng.i128(-1..=1).clamp(lowest, highest),
            _ => self.rng.i128(lowest..=highest),
        }
    }

    fn moment(&mut self, ty: &DataType, first: i128, last: i128) -> i128 {
        let step = step(ty, &self.types);
        self.between(first / step, last / step) * step
    }

    fn float(&mut self, ty: &DataType) -> f64 {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0];
        match (special.get(self.rng.usize(..12)), ty) {
            (Some(special), _) => *special,
            (None, DataType::Float16) => f64::from(self.rng.i16(-2048..=2048)) / 256.0,
            (None, DataType::Float32) => f32::from_bits(self.rng.u32(..)).into(),
            (None, _) => f64::from_bits(self.rng.u64(..)),
        }
    }
}

/// Whether a table may declare `stored` for input of this field.
pub(crate) fn may_be_stored_as(field: &Field, stored: &ColumnType, types: &TypeSupport) -> bool {
    use {ColumnType as Stored, DataType as Arrow};
    let small = |own: ColumnType| *stored == if types.small_integers { own } else { Stored::Int32 };
    match (field.data_type(), stored) {
        (Arrow::Int8, _) => small(Stored::Int8),
        (Arrow::Int16 | Arrow::UInt8, _) => small(Stored::Int16),
        (Arrow::Boolean, Stored::Boolean)
        | (Arrow::Int32 | Arrow::UInt16, Stored::Int32)
        | (Arrow::Int64 | Arrow::UInt32, Stored::Int64)
        | (Arrow::UInt64, Stored::Decimal(20, 0))
        | (Arrow::Float16 | Arrow::Float32, Stored::Float32)
        | (Arrow::Float64, Stored::Float64)
        | (Arrow::Null | Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View, Stored::Text)
        | (Arrow::Dictionary(..) | Arrow::RunEndEncoded(..), Stored::Text)
        | (Arrow::Date32 | Arrow::Date64, Stored::Date)
        | (Arrow::Time32(_) | Arrow::Time64(_), Stored::Time(_))
        | (Arrow::Timestamp(_, None), Stored::Timestamp(_))
        | (Arrow::Timestamp(_, Some(_)), Stored::ZonedTimestamp(_)) => true,
        (Arrow::Time32(_) | Arrow::Time64(_), Stored::Text) => types.time.is_none(),
        (Arrow::Timestamp(_, Some(_)), Stored::Timestamp(_)) => types.zoned_timestamp.is_none(),
        (
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale),
            _,
        ) => *stored == Stored::Decimal(*precision, *scale as u8),
        _ if is_uuid(field) => *stored == if types.uuid { Stored::Uuid } else { Stored::Text },
        (Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_), Stored::Binary) => true,
        (
            Arrow::List(item) | Arrow::LargeList(item) | Arrow::ListView(item) | Arrow::FixedSizeList(item, _),
            Stored::List(stored),
        ) => may_be_stored_as(item, stored, types),
        (Arrow::Map(entry, _), Stored::Map(stored_key, stored_item)) => {
            let [key, item] = entry_fields(entry);
            may_be_stored_as(key, stored_key, types) && may_be_stored_as(item, stored_item, types)
        }
        (Arrow::Struct(fields), Stored::Struct(stored)) => {
            fields.len() == stored.len()
                && (fields.iter().zip(stored)).all(|(field, stored)| {
                    stored.name.matches(field.name()) && may_be_stored_as(field, &stored.ty, types)
                })
        }
        _ => false,
    }
}
