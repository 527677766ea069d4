//! Casts that keep every value or fail.

mod layout;
mod leaf;
mod nested;
mod nulls;
mod number;
mod temporal;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use arrow::error::ArrowError;

use self::leaf::Leaf;
pub use self::leaf::all_pass;
pub use self::nulls::Nulls;
use crate::text::TimeZone;
use crate::{Column, ColumnType, Error, Result};

/// Turns arrays of one input field into a column's own Arrow type, keeping every value or failing.
pub struct Caster {
    /// The column, or the way to a value inside it, as messages show it.
    path: String,
    target: DataType,
    shape: Shape,
}

/// What a cast may do beyond keeping each value as it is.
#[derive(Debug, Clone, Copy, Default)]
pub struct Leeway {
    /// Drop digits after the second.
    pub truncate: bool,
    /// Go between wall-clock times and instants in this zone.
    pub zone: Option<TimeZone>,
    /// With no zone, take an instant of any offset by the wall clock of UTC.
    pub offsets: bool,
    /// Take text such as `007` for a number.
    pub codes: bool,
    /// The values are a table's own, on their way to a wider type. An integer may become text.
    pub rewrites: bool,
}

enum Shape {
    /// The input has no values.
    Nulls,
    /// Objects with no key become structs of NULLs.
    EmptyObjects,
    Leaf(Leaf),
    List(Box<Caster>),
    Map(Box<Caster>, Box<Caster>),
    /// For each of the target's fields, the position of the input's field and its caster.
    Struct(Vec<Option<(usize, Caster)>>),
}

/// Why an array cannot be cast.
struct Refusal {
    /// The position of the value at fault, if one is.
    at: Option<usize>,
    /// Set by the innermost caster.
    path: Option<String>,
    why: String,
}

type Cast<T = ArrayRef> = Result<T, Refusal>;

impl Refusal {
    fn at(at: usize, why: impl Into<String>) -> Self {
        Self { at: Some(at), path: None, why: why.into() }
    }
}

impl From<ArrowError> for Refusal {
    fn from(error: ArrowError) -> Self {
        let why = match error {
            ArrowError::OffsetOverflowError(_) => "one batch holds over 2 GiB of it; use smaller batches".into(),
            other => other.to_string(),
        };
        Self { at: None, path: None, why }
    }
}

impl Caster {
    /// Fails, naming the column, if no value of `input` could be stored in `column`.
    pub fn new(input: &Field, column: &Column, truncate_timestamps: bool) -> Result<Self> {
        Self::with(input, column, Leeway { truncate: truncate_timestamps, offsets: true, ..Leeway::default() })
    }

    /// As [`new`](Self::new), with all that a write may allow.
    #[doc(hidden)]
    pub fn with(input: &Field, column: &Column, leeway: Leeway) -> Result<Self> {
        let input = Column::from_arrow_schema(&Schema::new(vec![input.clone()]))?;
        Self::between(&input[0].ty, &column.ty, column.name.to_string(), leeway)
    }

    /// The same by types. `path` names the column in messages.
    #[doc(hidden)]
    pub fn between(from: &ColumnType, to: &ColumnType, path: String, leeway: Leeway) -> Result<Self> {
        let inner = |from, to, step: &str| Self::between(from, to, format!("{path}{step}"), leeway);
        let shape = match (from, to) {
            (ColumnType::Null, _) => Shape::Nulls,
            (_, ColumnType::Struct(_)) if from.is_empty_object() => Shape::EmptyObjects,
            (ColumnType::List(from), ColumnType::List(to)) => Shape::List(Box::new(inner(from, to, "[]")?)),
            (ColumnType::Map(from_key, from_value), ColumnType::Map(key, value)) => {
                Shape::Map(Box::new(inner(from_key, key, "[key]")?), Box::new(inner(from_value, value, "[value]")?))
            }
            (ColumnType::Struct(given), ColumnType::Struct(wanted)) => {
                let positions: std::collections::HashMap<_, _> =
                    wanted.iter().enumerate().map(|(at, field)| (&field.name, at)).collect();
                let mut fields: Vec<_> = wanted.iter().map(|_| None).collect();
                for (position, field) in given.iter().enumerate() {
                    let Some(&at) = positions.get(&field.name) else {
                        return Err(Error::schema(format!(
                            "the input has the field {path}.{}, and the table's {path} is {to}",
                            field.name
                        ))
                        .advise(
                            "To add it, pass --schema evolve, and --allow-rewrite where the catalog cannot add a field",
                        ));
                    };
                    fields[at] = Some((position, inner(&field.ty, &wanted[at].ty, &format!(".{}", wanted[at].name))?));
                }
                Shape::Struct(fields)
            }
            _ => Shape::Leaf(Leaf::between(from, to, &path, leeway).map_err(|remedy| {
                Error::schema(format!("column {path} is {from} in the input and {to} in the table")).advise(remedy)
            })?),
        };
        Ok(Self { path, target: to.to_arrow(), shape })
    }

    /// `first_row` is the position of the array's first value in the input, from 1.
    pub fn cast(&self, array: &ArrayRef, first_row: u64) -> Result<ArrayRef> {
        self.cast_below(array, None).map_err(|Refusal { at, path, why }| {
            let path = path.unwrap_or_default();
            Error::input(match at {
                Some(at) => format!("column {path}, row {}: {why}", first_row + at as u64),
                None => format!("column {path}, from row {first_row}: {why}"),
            })
        })
    }

    /// What lies under a NULL of `parent` is no value, and comes out as NULL.
    fn cast_below(&self, array: &ArrayRef, parent: Option<&NullBuffer>) -> Cast {
        let plain = || layout::plain(array, parent);
        let cast = || match &self.shape {
            Shape::Nulls if *array.data_type() == DataType::Null => Ok(new_null_array(&self.target, array.len())),
            Shape::Nulls => nested::nulls(&plain()?, &self.target),
            Shape::EmptyObjects => nested::empty_objects(plain()?.as_map(), &self.target),
            Shape::Leaf(leaf) => leaf.cast(&plain()?),
            Shape::List(item) => nested::list(&plain()?, item, &self.target),
            Shape::Map(key, value) => nested::map(plain()?.as_map(), key, value, &self.target),
            Shape::Struct(fields) => nested::fields(plain()?.as_struct(), fields, &self.target),
        };
        cast().map_err(|refusal| Refusal { path: refusal.path.or_else(|| Some(self.path.clone())), ..refusal })
    }
}

/// The same values under the names of `fields`, at every depth, without copying them.
pub fn relabel_all(arrays: &[ArrayRef], fields: &Fields) -> Result<Vec<ArrayRef>> {
    arrays.iter().zip(fields).map(|(array, field)| relabel_array(array, field.data_type())).collect()
}

/// The same for one array. A dictionary or a narrow decimal stays as it is.
pub fn relabel_array(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), target) {
        (same, _) if same == target => array.clone(),
        (DataType::Dictionary(..) | DataType::Decimal64(..), _) => array.clone(),
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let items = relabel_array(list.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, sorted)) => {
            let map = array.as_map();
            let entries = relabel_array(&(Arc::new(map.entries().clone()) as ArrayRef), entry.data_type())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, nulls, *sorted)?)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            Arc::new(StructArray::try_new(fields.clone(), relabel_all(array.as_struct().columns(), fields)?, nulls)?)
        }
        // An instant and its UTC wall clock are the same number.
        (DataType::Timestamp(from, _), DataType::Timestamp(to, _)) if from == to => retype(array, target)?,
        (other, _) => return Err(Error::schema(format!("values of {other} cannot be relabelled as {target}"))),
    })
}

/// The same buffers as another type of the same width.
fn retype(array: &dyn Array, target: &DataType) -> Result<ArrayRef, ArrowError> {
    Ok(make_array(array.to_data().into_builder().data_type(target.clone()).build()?))
}
