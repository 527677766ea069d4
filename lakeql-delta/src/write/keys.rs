//! Checking the keys of staged rows.

use arrow::array::{Array, RecordBatch};
use arrow::util::display::array_value_to_string;
use lakeql_core::adapter::{KeyCheck, Rows};
use lakeql_core::{Column, Ident, Result};

use super::staging;
use crate::DeltaLake;
use crate::engine::{SOURCE, Session, Spool, each};

pub(super) async fn find_bad_key(lake: &DeltaLake, check: &KeyCheck) -> Result<Option<Vec<Option<String>>>> {
    let KeyCheck { rows, keys, allow_repeats } = check;
    let columns = columns(keys, rows);
    let keys = Vec::from_iter(columns.iter().map(|column| column.name.clone()));
    let mut session = Session::new(&lake.storage);
    session.stage(Spool::of(staging::read(lake, rows, &columns).await?).await?)?;
    let list = each(&keys, ", ", str::to_owned);
    let null = each(&keys, " OR ", |key| format!("{key} IS NULL"));
    let bad =
        if *allow_repeats { format!("WHERE {null}") } else { format!("GROUP BY {list} HAVING count(*) > 1 OR {null}") };
    let found = session.fetch(&format!("SELECT {list} FROM {SOURCE} {bad} ORDER BY {list} LIMIT 1"), &[]).await?;
    first_key(&found)
}

/// The rows' columns of these names.
pub(super) fn columns(names: &[Ident], rows: &Rows) -> Vec<Column> {
    names.iter().filter_map(|name| rows.columns.iter().find(|column| column.name == *name)).cloned().collect()
}

pub(super) fn first_key(found: &RecordBatch) -> Result<Option<Vec<Option<String>>>> {
    let parts = found.columns().iter().map(|part| part.is_valid(0).then(|| array_value_to_string(part, 0)).transpose());
    Ok((found.num_rows() > 0).then(|| parts.collect()).transpose()?)
}
