//! The names by which users give a column's type.

use std::str::FromStr;

use crate::{ColumnType, Error};

/// Reads what `Display` prints for a type that is not nested, and usual aliases such as `text`,
/// `string`, `int` and `timestamptz`. Times and timestamps have six digits unless told.
impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(&text.to_ascii_lowercase()).ok_or_else(|| {
            Error::config(format!(
                "{text:?} is not a type; use text, boolean, tinyint, smallint, integer, bigint, real, double, \
                 decimal(P,S) with P up to 38, date, time, timestamp, timestamptz, uuid or varbinary"
            ))
        })
    }
}

fn parse(text: &str) -> Option<ColumnType> {
    let (name, sizes) = match text.split_once('(') {
        Some((before, rest)) => {
            let (inside, after) = rest.split_once(')')?;
            let sizes = inside.split(',').map(|size| size.trim().parse().ok()).collect::<Option<Vec<u32>>>()?;
            (format!("{before} {after}"), sizes)
        }
        None => (text.to_owned(), Vec::new()),
    };
    let digits = match sizes[..] {
        [] => Some(6),
        [digits @ ..=12] => Some(digits as u8),
        _ => None,
    };
    Some(match (name.split_whitespace().collect::<Vec<_>>().join(" ").as_str(), &sizes[..]) {
        ("boolean" | "bool", []) => ColumnType::Boolean,
        ("tinyint" | "int8", []) => ColumnType::Int8,
        ("smallint" | "int16", []) => ColumnType::Int16,
        ("integer" | "int" | "int32", []) => ColumnType::Int32,
        ("bigint" | "long" | "int64", []) => ColumnType::Int64,
        ("real" | "float32", []) => ColumnType::Float32,
        ("double" | "double precision" | "float" | "float64", []) => ColumnType::Float64,
        ("decimal" | "numeric", &[precision @ 1..=38]) => ColumnType::Decimal(precision as u8, 0),
        ("decimal" | "numeric", &[precision @ 1..=38, scale]) if scale <= precision => {
            ColumnType::Decimal(precision as u8, scale as u8)
        }
        ("varchar" | "text" | "string" | "str" | "utf8", []) => ColumnType::Text,
        ("varchar", &[length]) => ColumnType::Varchar(length),
        ("char", &[length]) => ColumnType::Char(length),
        ("varbinary" | "binary" | "bytes", []) => ColumnType::Binary,
        ("date", []) => ColumnType::Date,
        ("time", _) => ColumnType::Time(digits?),
        ("timestamp" | "datetime" | "timestamp without time zone", _) => ColumnType::Timestamp(digits?),
        ("timestamptz" | "timestamp with time zone", _) => ColumnType::ZonedTimestamp(digits?),
        ("uuid", []) => ColumnType::Uuid,
        _ => return None,
    })
}
