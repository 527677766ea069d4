//! Column types as tables declare them, and their Arrow forms.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

use crate::{Error, Ident, Result};

/// The most columns an input may have.
pub const MAX_COLUMNS: usize = 10_000;
/// The deepest that lists, maps and structs may nest.
pub const MAX_NESTING: usize = 32;

const PRESENCE: &str = "lakeql_has_";
const EXTENSION_NAME: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";

/// The type of a column. Times and timestamps carry their digits after the second.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnType {
    /// Input with only NULLs and no type of its own.
    Null,
    /// True or false.
    Boolean,
    /// An 8-bit integer.
    Int8,
    /// A 16-bit integer.
    Int16,
    /// A 32-bit integer.
    Int32,
    /// A 64-bit integer.
    Int64,
    /// A 32-bit float.
    Float32,
    /// A 64-bit float.
    Float64,
    /// An exact number: its precision (at most 38) and scale.
    Decimal(u8, u8),
    /// Text of any length.
    Text,
    /// Text of at most this many characters.
    Varchar(u32),
    /// Text of exactly this many characters.
    Char(u32),
    /// Bytes.
    Binary,
    /// A calendar day.
    Date,
    /// A time of day.
    Time(u8),
    /// A wall-clock date and time.
    Timestamp(u8),
    /// An instant.
    ZonedTimestamp(u8),
    /// A UUID.
    Uuid,
    /// A list of one type.
    List(Box<ColumnType>),
    /// A map: its key type and value type.
    Map(Box<ColumnType>, Box<ColumnType>),
    /// Named fields.
    Struct(Vec<Column>),
    /// An engine's type that lakeql reads as text and cannot write, in the engine's spelling.
    Other(String),
}

/// A column of a table, or a field of a struct.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    /// Its name.
    pub name: Ident,
    /// Its type.
    pub ty: ColumnType,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Its comment.
    pub comment: Option<String>,
}

impl Column {
    /// A nullable column with no comment.
    pub fn new(name: impl Into<Ident>, ty: ColumnType) -> Self {
        Self { name: name.into(), ty, nullable: true, comment: None }
    }

    /// A column that is true in the rows that have a value for `column`, if only NULL. An input whose rows differ in
    /// their columns adds it when it is asked to.
    pub fn presence(column: &Ident) -> Self {
        Self::new(format!("{PRESENCE}{}", column.as_str()), ColumnType::Boolean)
    }

    /// If `name` is that of a [`presence`](Self::presence), the column that it is about.
    pub fn present(name: &str) -> Option<Ident> {
        name.strip_prefix(PRESENCE).map(Ident::new)
    }

    /// The columns whose types hold every value of an Arrow schema. Refuses the types that no
    /// table can hold, names that differ only in case, and schemas past the limits.
    pub fn from_arrow_schema(schema: &Schema) -> Result<Vec<Self>> {
        from_arrow_fields(schema.fields(), "", 0)
    }

    /// The one Arrow schema in which conformed rows of these columns travel. Every field is nullable.
    pub fn to_arrow_schema(columns: &[Self]) -> SchemaRef {
        Arc::new(Schema::new(columns.iter().map(Self::to_arrow).collect::<Vec<_>>()))
    }

    /// The nullable Arrow field in which this column's values travel.
    pub fn to_arrow(&self) -> Field {
        self.ty.to_field(self.name.as_str())
    }
}

impl ColumnType {
    /// The Arrow type in which conformed values travel. Up to six digits after the second
    /// travel as microseconds, more as nanoseconds.
    pub fn to_arrow(&self) -> DataType {
        let unit = |digits: &u8| if *digits <= 6 { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::Text | Self::Varchar(_) | Self::Char(_) | Self::Other(_) => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time(digits) => DataType::Time64(unit(digits)),
            Self::Timestamp(digits) => DataType::Timestamp(unit(digits), None),
            Self::ZonedTimestamp(digits) => DataType::Timestamp(unit(digits), Some("UTC".into())),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::List(item) => DataType::List(Arc::new(item.to_field("element"))),
            Self::Map(key, value) => {
                let entry = vec![key.to_field("key").with_nullable(false), value.to_field("value")];
                DataType::Map(Arc::new(Field::new_struct("key_value", entry, false)), false)
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Column::to_arrow).collect()),
        }
    }

    /// A nullable Arrow field of this type. A UUID is marked with Arrow's extension type.
    pub fn to_field(&self, name: &str) -> Field {
        let field = Field::new(name, self.to_arrow(), true);
        match self {
            Self::Uuid => field.with_metadata(HashMap::from([(EXTENSION_NAME.into(), UUID_EXTENSION.into())])),
            _ => field,
        }
    }

    /// Whether this is a list, map or struct.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(..) | Self::Struct(_))
    }

    /// Whether it is a timestamp, with or without a zone.
    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::ZonedTimestamp(_))
    }

    /// Whether it is an integer, of any width.
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64)
    }

    /// Whether it is an integer, a decimal or a float.
    pub fn is_number(&self) -> bool {
        self.is_integer() || matches!(self, Self::Decimal(..) | Self::Float32 | Self::Float64)
    }

    /// Whether it has no part that only its engine knows.
    pub fn is_writable(&self) -> bool {
        !self.contains(&|ty| matches!(ty, Self::Other(_)))
    }

    /// Whether this type, or one inside it, passes `test`.
    pub fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::List(item) => item.contains(test),
                Self::Map(key, value) => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.ty.contains(test)),
                _ => false,
            }
    }

    /// The same nesting, with `change` applied to every type that is not nested.
    #[must_use]
    pub fn map_leaves(&self, change: &dyn Fn(&Self) -> Self) -> Self {
        match self {
            Self::List(item) => Self::List(Box::new(item.map_leaves(change))),
            Self::Map(key, value) => Self::Map(Box::new(key.map_leaves(change)), Box::new(value.map_leaves(change))),
            Self::Struct(fields) => Self::Struct(
                fields.iter().map(|field| Column { ty: field.ty.map_leaves(change), ..field.clone() }).collect(),
            ),
            leaf => change(leaf),
        }
    }

    /// The same type, with each struct field at every depth named by `rename(position, name)`.
    #[must_use]
    pub fn rename_fields(&self, rename: &dyn Fn(usize, &Ident) -> Ident) -> Self {
        match self {
            Self::List(item) => Self::List(Box::new(item.rename_fields(rename))),
            Self::Map(key, value) => {
                Self::Map(Box::new(key.rename_fields(rename)), Box::new(value.rename_fields(rename)))
            }
            Self::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .enumerate()
                    .map(|(at, field)| Column::new(rename(at, &field.name), field.ty.rename_fields(rename)))
                    .collect(),
            ),
            leaf => leaf.clone(),
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("unknown"),
            Self::Boolean => f.write_str("boolean"),
            Self::Int8 => f.write_str("tinyint"),
            Self::Int16 => f.write_str("smallint"),
            Self::Int32 => f.write_str("integer"),
            Self::Int64 => f.write_str("bigint"),
            Self::Float32 => f.write_str("real"),
            Self::Float64 => f.write_str("double"),
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::Text => f.write_str("varchar"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Binary => f.write_str("varbinary"),
            Self::Date => f.write_str("date"),
            Self::Time(digits) => write!(f, "time({digits})"),
            Self::Timestamp(digits) => write!(f, "timestamp({digits})"),
            Self::ZonedTimestamp(digits) => write!(f, "timestamp({digits}) with time zone"),
            Self::Uuid => f.write_str("uuid"),
            Self::List(item) => write!(f, "array({item})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
                write!(f, "row({})", fields.join(", "))
            }
            Self::Other(name) => f.write_str(name),
        }
    }
}

fn from_arrow_fields(fields: &[Arc<Field>], parent: &str, depth: usize) -> Result<Vec<Column>> {
    if fields.len() > MAX_COLUMNS {
        return Err(Error::schema(format!("the input has {} columns; the limit is {MAX_COLUMNS}", fields.len())));
    }
    let mut seen = std::collections::HashSet::new();
    let mut columns = Vec::with_capacity(fields.len());
    for field in fields {
        let name = Ident::new(field.name());
        if let Some(twin) = seen.replace(name.clone()) {
            return Err(Error::schema(format!(
                "{parent}{twin} and {parent}{name} are one column, as names ignore case; rename one"
            )));
        }
        let ty = from_arrow(field, field.data_type(), &format!("{parent}{name}"), depth)?;
        columns.push(Column::new(name, ty));
    }
    Ok(columns)
}

fn from_arrow(field: &Field, data_type: &DataType, path: &str, depth: usize) -> Result<ColumnType> {
    use DataType as Arrow;
    let refuse = |why: &str| Err(Error::unsupported(format!("column {path} {why}")));
    if depth > MAX_NESTING {
        return refuse(&format!("nests deeper than the limit of {MAX_NESTING}"));
    }
    let child = |child: &Field| from_arrow(child, child.data_type(), path, depth + 1).map(Box::new);
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second | TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    Ok(match data_type {
        Arrow::Null => ColumnType::Null,
        Arrow::Boolean => ColumnType::Boolean,
        Arrow::Int8 => ColumnType::Int8,
        Arrow::Int16 | Arrow::UInt8 => ColumnType::Int16,
        Arrow::Int32 | Arrow::UInt16 => ColumnType::Int32,
        Arrow::Int64 | Arrow::UInt32 => ColumnType::Int64,
        Arrow::UInt64 => ColumnType::Decimal(20, 0),
        Arrow::Float16 | Arrow::Float32 => ColumnType::Float32,
        Arrow::Float64 => ColumnType::Float64,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale) => {
            // A negative scale stands for zeros before the point.
            let precision = i16::from(*precision) - i16::from(*scale).min(0);
            let scale = i16::from(*scale).max(0);
            match precision.max(scale) {
                needed @ ..=38 => ColumnType::Decimal(needed as u8, scale as u8),
                needed => return refuse(&format!("is a decimal of {needed} digits; tables hold 38")),
            }
        }
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => ColumnType::Text,
        Arrow::FixedSizeBinary(16) if field.extension_type_name() == Some(UUID_EXTENSION) => ColumnType::Uuid,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => ColumnType::Binary,
        Arrow::Date32 | Arrow::Date64 => ColumnType::Date,
        Arrow::Time32(unit) | Arrow::Time64(unit) => ColumnType::Time(digits(unit)),
        Arrow::Timestamp(unit, None) => ColumnType::Timestamp(digits(unit)),
        Arrow::Timestamp(unit, Some(_)) => ColumnType::ZonedTimestamp(digits(unit)),
        Arrow::Dictionary(_, values) => from_arrow(field, values, path, depth + 1)?,
        Arrow::RunEndEncoded(_, values) => *child(values)?,
        Arrow::List(item)
        | Arrow::LargeList(item)
        | Arrow::ListView(item)
        | Arrow::LargeListView(item)
        | Arrow::FixedSizeList(item, _) => ColumnType::List(child(item)?),
        Arrow::Map(entry, _) => match entry.data_type() {
            Arrow::Struct(pair) if pair.len() == 2 => ColumnType::Map(child(&pair[0])?, child(&pair[1])?),
            _ => return refuse("is a map whose entries are not a key and a value"),
        },
        Arrow::Struct(fields) if fields.is_empty() => {
            return refuse("is a struct with no fields, which no table holds");
        }
        Arrow::Struct(fields) => ColumnType::Struct(from_arrow_fields(fields, &format!("{path}."), depth + 1)?),
        Arrow::Duration(_) | Arrow::Interval(_) => {
            return refuse("is an interval, which no table holds; convert it to a number or text");
        }
        Arrow::Union(..) => return refuse("is a union, which no table holds; convert it to a struct or text"),
    })
}
