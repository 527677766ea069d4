//! Incoming rows, as something that SQL can read.

use lakeql_core::adapter::{Origin, Payload, PayloadBody, Rows};
use lakeql_core::{Error, Ident, Result, TableDefinition};
use rusqlite::Connection;

use crate::catalog::{self, each, run, select, table_name};
use crate::values;

/// Gives `work` the quoted name of a table that holds `rows`.
pub fn with_table<T>(db: &Connection, rows: &Rows, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    const PAYLOAD: &str = "temp.payload";
    let batches = match &rows.origin {
        Origin::Table(table) => return work(&table_name(table)),
        Origin::Payload(Payload { body: PayloadBody::Batches(batches), .. }) => batches,
        // The other origins come only to adapters that offer files, a packer or `query_columns`.
        _ => return Err(Error::unsupported("SQLite takes rows from a table or a payload of batches")),
    };
    catalog::create(db, PAYLOAD, &TableDefinition::new(rows.staged_columns()))?;
    batches.iter().try_for_each(|batch| values::insert(db, PAYLOAD, batch))?;
    let result = work(PAYLOAD)?;
    run(db, &format!("DROP TABLE {PAYLOAD}"))?;
    Ok(result)
}

/// The key of the first row of `SELECT … FROM {from}`, each part as text.
pub fn first_key(db: &Connection, keys: &[Ident], from: &str) -> Result<Option<Vec<Option<String>>>> {
    let sql = format!("SELECT {} FROM {from} LIMIT 1", each(keys, ", ", |key| format!("CAST({key} AS TEXT)")));
    Ok(select(db, &sql, [], |row| (0..keys.len()).map(|at| row.get(at)).collect())?.pop())
}
