//! Values apart from any Arrow type, so that what is expected owes nothing to the pipeline's casts.

use std::sync::Arc;

use chrono::{DateTime, NaiveTime, Timelike};
use lakeql_core::adapter::TypeSupport;
use lakeql_core::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, FixedSizeListArray, Float64Array, Int64Array,
    ListArray, MapArray, StringArray, StructArray, new_null_array,
};
use lakeql_core::arrow::buffer::{NullBuffer, OffsetBuffer};
use lakeql_core::arrow::compute::{CastOptions, cast_with_options};
use lakeql_core::arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type, TimeUnit};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    Null,
    Boolean(bool),
    /// Digits, and how many of them follow the point. Those do not end in zero.
    Number(i128, i8),
    /// The shortest text that gives the same 64 bits, which tells -0.0 from 0.0 and equates NaNs.
    Float(String),
    Text(String),
    Bytes(Vec<u8>),
    Uuid(uuid::Uuid),
    /// Days since 1970.
    Date(i64),
    /// Nanoseconds since midnight.
    Time(i128),
    /// Nanoseconds since 1970 on a wall clock.
    Timestamp(i128),
    /// Nanoseconds since 1970 in UTC.
    Instant(i128),
    List(Vec<Value>),
    /// Sorted by key.
    Map(Vec<(Value, Value)>),
    /// Fields by lower-case name, sorted.
    Struct(Vec<(String, Value)>),
}

macro_rules! value_from {
    ($($ty:ty => $make:expr),* $(,)?) => {$(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                $make(value)
            }
        }
    )*};
}

value_from! {
    i64 => |number| Value::Number(i128::from(number), 0),
    f64 => |number| Value::Float(format!("{number:?}")),
    &str => |text| Value::Text(String::from(text)),
}

impl Value {
    pub fn number(mut digits: i128, mut scale: i8) -> Self {
        while scale > 0 && digits % 10 == 0 {
            (digits, scale) = (digits / 10, scale - 1);
        }
        Self::Number(digits, scale)
    }

    pub fn structure<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        fields.sort();
        Self::Struct(fields)
    }

    /// Whether `found` is this value, or a departure from it that a catalog with these types may make.
    pub fn arrived_as(&self, found: &Self, types: &TypeSupport) -> bool {
        fn pairs<K: PartialEq>(sent: &[(K, Value)], found: &[(K, Value)], types: &TypeSupport) -> bool {
            sent.len() == found.len() && sent.iter().zip(found).all(|(a, b)| a.0 == b.0 && a.1.arrived_as(&b.1, types))
        }
        match (self, found) {
            (Self::Uuid(id), Self::Text(text)) => !types.uuid && id.hyphenated().to_string() == *text,
            (Self::Time(nanos), Self::Text(text)) => {
                let spelled = NaiveTime::parse_from_str(text, "%H:%M:%S%.f").map(|time| {
                    i128::from(time.num_seconds_from_midnight()) * nanos_in(&TimeUnit::Second)
                        + i128::from(time.nanosecond())
                });
                types.time.is_none() && spelled == Ok(*nanos)
            }
            (Self::Instant(sent), Self::Timestamp(found)) => types.zoned_timestamp.is_none() && sent == found,
            (Self::List(sent), Self::List(found)) => all_arrived(sent, found, types),
            (Self::Map(sent), Self::Map(found)) => pairs(sent, found, types),
            (Self::Struct(sent), Self::Struct(found)) => pairs(sent, found, types),
            _ => self == found,
        }
    }

    /// The items of a list; none of NULL.
    fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }
}

pub(crate) fn all_arrived(sent: &[Value], found: &[Value], types: &TypeSupport) -> bool {
    sent.len() == found.len() && sent.iter().zip(found).all(|(sent, found)| sent.arrived_as(found, types))
}

/// Nanoseconds since 1970 of an RFC 3339 text.
pub(crate) fn nanos_at(text: &str) -> i128 {
    let time = DateTime::parse_from_rfc3339(text).expect("the suite spells its times correctly");
    i128::from(time.timestamp()) * nanos_in(&TimeUnit::Second) + i128::from(time.timestamp_subsec_nanos())
}

pub(crate) fn nanos_in(unit: &TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

fn cast(array: &dyn Array, to: &DataType) -> ArrayRef {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .unwrap_or_else(|error| panic!("the suite cannot turn {} into {to}: {error}", array.data_type()))
}

/// An array of exactly this type that holds `values`.
pub(crate) fn to_array(ty: &DataType, values: &[Value]) -> ArrayRef {
    use DataType as Arrow;
    macro_rules! leaves {
        ($array:ty, $($pattern:pat => $leaf:expr),+) => {
            values.iter().map(|value| match value {
                $($pattern => Some($leaf),)+
                Value::Null => None,
                other => panic!("{other:?} is not a value of {ty}"),
            }).collect::<$array>()
        };
    }
    let decimals = |precision: u8, scale: i8| {
        let digits = leaves!(Decimal128Array, Value::Number(digits, own) => digits * 10i128.pow((scale - own) as u32));
        cast(&digits.with_data_type(Arrow::Decimal128(precision, scale)), ty)
    };
    let ticks = |unit| leaves!(Int64Array, Value::Time(at) | Value::Timestamp(at) | Value::Instant(at) => (at / nanos_in(unit)) as i64);
    let nulls = || Some(values.iter().map(|value| *value != Value::Null).collect::<NullBuffer>());
    match ty {
        Arrow::Null => new_null_array(ty, values.len()),
        Arrow::Boolean => Arc::new(leaves!(BooleanArray, Value::Boolean(flag) => *flag)),
        _ if ty.is_integer() => decimals(38, 0),
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale) => decimals(*precision, *scale),
        _ if ty.is_floating() => cast(&leaves!(Float64Array, Value::Float(text) => text.parse::<f64>().unwrap()), ty),
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => cast(&leaves!(StringArray, Value::Text(text) => text), ty),
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            cast(&leaves!(BinaryArray, Value::Bytes(bytes) => &bytes[..], Value::Uuid(id) => &id.as_bytes()[..]), ty)
        }
        Arrow::Date32 | Arrow::Date64 => {
            cast(&cast(&leaves!(Int64Array, Value::Date(days) => *days), &Arrow::Date32), ty)
        }
        Arrow::Time32(unit) => cast(&cast(&ticks(unit), &Arrow::Int32), ty),
        Arrow::Time64(unit) | Arrow::Timestamp(unit, _) => cast(&ticks(unit), ty),
        Arrow::Dictionary(_, inner) => cast(&to_array(inner, values), ty),
        Arrow::RunEndEncoded(_, inner) => cast(&to_array(inner.data_type(), values), ty),
        Arrow::List(item) | Arrow::LargeList(item) | Arrow::ListView(item) => {
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|list| list.items().len()));
            let items: Vec<_> = values.iter().flat_map(Value::items).cloned().collect();
            cast(&ListArray::new(item.clone(), offsets, to_array(item.data_type(), &items), nulls()), ty)
        }
        Arrow::FixedSizeList(item, size) => {
            let padded = |list: &Value| -> Vec<_> {
                (0..*size as usize).map(|at| list.items().get(at).cloned().unwrap_or(Value::Null)).collect()
            };
            let items: Vec<_> = values.iter().flat_map(padded).collect();
            Arc::new(FixedSizeListArray::new(item.clone(), *size, to_array(item.data_type(), &items), nulls()))
        }
        Arrow::Map(entry, _) => {
            let entries = |map: &Value| if let Value::Map(entries) = map { entries.clone() } else { Vec::new() };
            let offsets = OffsetBuffer::from_lengths(values.iter().map(|map| entries(map).len()));
            let (keys, items): (Vec<_>, Vec<_>) = values.iter().flat_map(entries).unzip();
            let [key, item] = entry_fields(entry);
            let arrays = vec![to_array(key.data_type(), &keys), to_array(item.data_type(), &items)];
            let pairs = StructArray::new(vec![key.clone(), item.clone()].into(), arrays, None);
            Arc::new(MapArray::new(entry.clone(), offsets, pairs, nulls(), false))
        }
        Arrow::Struct(fields) => {
            let child = |field: &FieldRef| {
                let name = field.name().to_lowercase();
                let part = |value: &Value| match value {
                    Value::Struct(parts) => parts.iter().find(|part| part.0 == name).unwrap().1.clone(),
                    _ => Value::Null,
                };
                to_array(field.data_type(), &values.iter().map(part).collect::<Vec<_>>())
            };
            Arc::new(StructArray::new(fields.clone(), fields.iter().map(child).collect(), nulls()))
        }
        other => panic!("the suite makes no values of {other}"),
    }
}

/// The key and the value of a map's entry.
pub(crate) fn entry_fields(entry: &Field) -> [&FieldRef; 2] {
    let DataType::Struct(pair) = entry.data_type() else { panic!("a map's entries are structs") };
    [&pair[0], &pair[1]]
}

/// The values of an array that an adapter returned.
pub(crate) fn from_array(field: &Field, array: &dyn Array) -> Vec<Value> {
    use DataType as Arrow;
    fn each<T>(leaves: impl IntoIterator<Item = Option<T>>, make: impl Fn(T) -> Value) -> Vec<Value> {
        leaves.into_iter().map(|leaf| leaf.map_or(Value::Null, &make)).collect()
    }
    let integers = |array: &dyn Array, make: &dyn Fn(i64) -> Value| {
        each(cast(array, &Arrow::Int64).as_primitive::<Int64Type>(), make)
    };
    let ticks = |unit, make: fn(i128) -> Value| integers(array, &|ticks| make(i128::from(ticks) * nanos_in(unit)));
    match array.data_type() {
        Arrow::Null => vec![Value::Null; array.len()],
        Arrow::Boolean => each(array.as_boolean(), Value::Boolean),
        ty if ty.is_signed_integer() => integers(array, &Value::from),
        Arrow::Decimal128(_, scale) => each(array.as_primitive::<Decimal128Type>(), |n| Value::number(n, *scale)),
        ty if ty.is_floating() => each(cast(array, &Arrow::Float64).as_primitive::<Float64Type>(), Value::from),
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => {
            each(cast(array, &Arrow::Utf8).as_string::<i32>(), Value::from)
        }
        Arrow::FixedSizeBinary(16) if is_uuid(field) => {
            each(array.as_fixed_size_binary(), |bytes| Value::Uuid(uuid::Uuid::from_slice(bytes).unwrap()))
        }
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView => {
            each(cast(array, &Arrow::Binary).as_binary::<i32>(), |bytes| Value::Bytes(bytes.into()))
        }
        Arrow::Date32 => integers(array, &Value::Date),
        Arrow::Time32(unit) | Arrow::Time64(unit) => ticks(unit, Value::Time),
        Arrow::Timestamp(unit, None) => ticks(unit, Value::Timestamp),
        Arrow::Timestamp(unit, Some(_)) => ticks(unit, Value::Instant),
        Arrow::Dictionary(_, inner) => from_array(field, &cast(array, inner)),
        Arrow::List(item) | Arrow::LargeList(item) => {
            let lists = cast(array, &Arrow::List(item.clone()));
            each(lists.as_list::<i32>().iter(), |items| Value::List(from_array(item, &items)))
        }
        Arrow::Map(entry, _) => each(array.as_map().iter(), |pairs| {
            let [key, item] = entry_fields(entry);
            let mut pairs: Vec<_> =
                from_array(key, pairs.column(0)).into_iter().zip(from_array(item, pairs.column(1))).collect();
            pairs.sort();
            Value::Map(pairs)
        }),
        Arrow::Struct(fields) => {
            let parts = fields.iter().zip(array.as_struct().columns());
            let parts: Vec<_> = parts.map(|(field, child)| (field.name().as_str(), from_array(field, child))).collect();
            let rows = (0..array.len()).map(|row| array.is_valid(row).then_some(row));
            each(rows, |row| Value::structure(parts.iter().map(|(name, values)| (*name, values[row].clone()))))
        }
        other => panic!("column {} came back as {other}, which no table holds", field.name()),
    }
}
