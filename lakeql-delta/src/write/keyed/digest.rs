//! What matching needs of a row, whatever the table's columns: a few bytes in a batch of a fixed form.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, NullArray, RecordBatch, UInt64Array};
use arrow::compute::{is_null, not, nullif};
use arrow::datatypes::{DataType, Float64Type, UInt64Type};
use arrow::row::{RowConverter, SortField};
use lakeql_core::adapter::{Rows, expand};
use lakeql_core::strategy::row_hashes;
use lakeql_core::{Column, Ident, Result};
use twox_hash::XxHash3_64;

/// Which columns of some rows make their digests.
pub(super) struct Digester {
    /// The keys, and then whatever else is needed.
    pub columns: Vec<Column>,
    pub keys: usize,
    version: Option<usize>,
    deletion: Option<usize>,
    /// Each is hashed as one, unless its flag says that the row lacks it.
    groups: Vec<(Vec<usize>, Option<usize>)>,
}

impl Digester {
    /// For rows that have the columns `from`, which must include the keys and the version.
    pub fn new(from: &[Column], rows: &Rows, keys: &[Ident], version: Option<&Ident>, compared: &[Ident]) -> Self {
        let from = HashMap::<_, _>::from_iter(from.iter().map(|column| (&column.name, column)));
        let (mut columns, mut places) = (Vec::new(), HashMap::new());
        let mut place = |name: &Ident| {
            let column = *from.get(name)?;
            Some(*places.entry(&column.name).or_insert_with(|| {
                columns.push(column.clone());
                columns.len() - 1
            }))
        };
        let keys = keys.iter().filter_map(&mut place).count();
        let (version, deletion) = (version.and_then(&mut place), rows.deletion.as_ref().and_then(&mut place));
        let flags = HashMap::<_, _>::from_iter(rows.presence.iter().map(|(name, flag)| (name, flag)));
        let mut groups = vec![(Vec::new(), None)];
        for name in compared {
            match flags.get(name) {
                Some(flag) => groups.push((Vec::from_iter(place(name)), place(flag))),
                None => groups[0].0.extend(place(name)),
            }
        }
        groups.retain(|(group, _)| !group.is_empty());
        Self { columns, keys, version, deletion, groups }
    }

    /// The digests of rows whose first columns are [`Self::columns`].
    pub fn digest(&self, rows: &RecordBatch, positions: UInt64Array) -> Result<RecordBatch> {
        let (count, absent) = (rows.num_rows(), Arc::new(NullArray::new(rows.num_rows())) as ArrayRef);
        let version = |at: usize| {
            Ok::<_, lakeql_core::Error>(nullif(&ordered(&rows.columns()[at..=at])?, &is_null(rows.column(at))?)?)
        };
        let mut arrays = vec![
            ordered(&rows.columns()[..self.keys])?,
            Arc::new(positions),
            self.version.map(version).transpose()?.unwrap_or(absent.clone()),
            self.deletion.map_or(absent, |at| rows.column(at).clone()),
        ];
        for (group, flag) in &self.groups {
            let hashes = Arc::new(UInt64Array::from(row_hashes(group.iter().map(|at| rows.column(*at)), count)));
            arrays.push(match flag {
                Some(flag) => nullif(&*hashes, &not(rows.column(*flag).as_boolean())?)?,
                None => hashes,
            });
        }
        Ok(RecordBatch::try_from_iter_with_nullable(arrays.into_iter().map(|array| ("", array, true)))?)
    }
}

/// Bytes for each row that are equal, and ordered, as its values are in SQL.
fn ordered(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let plain = |column: &ArrayRef| {
        if !column.data_type().is_floating() {
            return expand(column);
        }
        let floats = arrow::compute::cast(column, &DataType::Float64)?;
        // There is one NaN and one zero.
        Ok(Arc::new(
            floats
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|it| if it.is_nan() { f64::NAN } else { it + 0.0 }),
        ) as _)
    };
    let columns = columns.iter().map(plain).collect::<Result<Vec<ArrayRef>>>()?;
    let converter =
        RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
    Ok(Arc::new(converter.convert_columns(&columns)?.try_into_binary()?))
}

/// A batch of digests, to be read.
pub(super) struct Digests<'a> {
    pub keys: &'a BinaryArray,
    pub positions: &'a [u64],
    versions: Option<&'a BinaryArray>,
    deletions: Option<&'a BooleanArray>,
    hashes: Vec<&'a UInt64Array>,
}

impl<'a> Digests<'a> {
    pub fn of(batch: &'a RecordBatch) -> Self {
        Self {
            keys: batch.column(0).as_binary(),
            positions: batch.column(1).as_primitive::<UInt64Type>().values(),
            versions: batch.column(2).as_binary_opt(),
            deletions: batch.column(3).as_boolean_opt(),
            hashes: batch.columns()[4..].iter().map(|hashes| hashes.as_primitive()).collect(),
        }
    }

    pub fn key_hash(&self, at: usize) -> u64 {
        XxHash3_64::oneshot(self.keys.value(at))
    }

    /// NULL is the lowest, and so is every row's where there is no version column.
    pub fn version(&self, at: usize) -> Option<&'a [u8]> {
        self.versions.filter(|versions| versions.is_valid(at)).map(|versions| versions.value(at))
    }

    pub fn is_deletion(&self, at: usize) -> bool {
        self.deletions.is_some_and(|deletions| deletions.value(at))
    }

    /// Whether this row has a value that another's differs from.
    pub fn changes(&self, at: usize, old: &Self, old_at: usize) -> bool {
        self.hashes.iter().zip(&old.hashes).any(|(new, old)| new.is_valid(at) && new.value(at) != old.value(old_at))
    }
}
