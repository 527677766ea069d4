//! The names by which users give a column's type.

use std::str::FromStr;

use crate::{Column, ColumnType, Error, MAX_NESTING, split_name};

/// Reads what `Display` prints, and usual aliases such as `text`, `string`, `int`, `timestamptz`,
/// `list(T)` and `struct(NAME T)`. Times and timestamps have six digits unless told.
impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text, 0).ok_or_else(|| {
            Error::config(format!(
                "{text:?} is not a type; use text, boolean, tinyint, smallint, integer, bigint, real, double, \
                 decimal(P,S) with P up to 38, date, time, timestamp, timestamptz, uuid, varbinary, list(TYPE), \
                 map(TYPE, TYPE) or struct(NAME TYPE, ...)"
            ))
        })
    }
}

fn parse(text: &str, depth: usize) -> Option<ColumnType> {
    let (name, inside) = text.trim().strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or_default();
    let inner = |text: &str| (depth < MAX_NESTING).then(|| parse(text, depth + 1))?;
    Some(match (name.trim().to_ascii_lowercase().as_str(), &split(inside, |letter| letter == ',')[..]) {
        ("array" | "list", [item]) => ColumnType::List(inner(item)?.into()),
        ("map", [key, value]) => ColumnType::Map(inner(key)?.into(), inner(value)?.into()),
        ("row" | "struct", parts) => {
            let mut fields = Vec::<Column>::new();
            for part in parts.iter().map(|part| part.trim()) {
                let spelled = split(part, char::is_whitespace)[0];
                let [name] = split_name(spelled).ok()?.try_into().ok()?;
                fields.iter().all(|field| field.name != name).then_some(())?;
                fields.push(Column { name, ..Column::new("", inner(&part[spelled.len()..])?) });
            }
            ColumnType::Struct(fields)
        }
        _ => leaf(&text.to_ascii_lowercase())?,
    })
}

/// Splits at the separators that are in neither brackets nor quotes.
fn split(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let splits = |letter| {
        quoted ^= letter == '"';
        depth += i32::from(!quoted && letter == '(') - i32::from(!quoted && letter == ')');
        !quoted && depth == 0 && is_separator(letter)
    };
    text.split(splits).collect()
}

fn leaf(text: &str) -> Option<ColumnType> {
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
