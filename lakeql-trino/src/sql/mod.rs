//! All SQL text: quoting, reading what Trino prints, and writing statements. Nothing here does I/O.

mod carrier;
mod classify;
pub(crate) mod commit;
pub(crate) mod cursor;
pub(crate) mod ddl;
mod exact;
pub(crate) mod losses;
pub(crate) mod rows;
pub(crate) mod show_create;
mod sync;
mod tokens;
mod types;

use lakeql_core::{Ident, SchemaId, TableId};

pub(crate) use self::carrier::Carrier;
pub(crate) use self::classify::{Kind, UserSql};
pub(crate) use self::types::{parse_type, type_name};

/// Any text as an identifier, in its own case.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The name of a catalog, schema, table or column. Trino keeps these in lower case.
pub(crate) fn ident(name: &Ident) -> String {
    quoted(name.to_lowercase().as_str())
}

pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name as a string, as procedures and the information schema take it.
pub(crate) fn name_literal(name: &Ident) -> String {
    literal(name.to_lowercase().as_str())
}

pub(crate) fn schema(schema: &SchemaId) -> String {
    in_catalog(schema, &ident(&schema.name))
}

pub(crate) fn table(table: &TableId) -> String {
    format!("{}.{}", schema(&table.schema), ident(&table.name))
}

/// One of a table's metadata tables, such as `t$snapshots`.
pub(crate) fn beside(of: &TableId, suffix: &str) -> String {
    table(&of.schema.table(format!("{}${suffix}", of.name.as_str())))
}

/// `path`, such as `system.vacuum`, in the catalog of `schema`.
pub(crate) fn in_catalog(schema: &SchemaId, path: &str) -> String {
    schema.catalog.as_ref().map_or_else(|| path.into(), |catalog| format!("{}.{path}", ident(catalog)))
}

/// A call of one of the catalog's procedures that take a schema, a table and one more text.
pub(crate) fn call(procedure: &str, table: &TableId, argument: &str) -> String {
    let procedure = in_catalog(&table.schema, &format!("system.{procedure}"));
    format!(
        "CALL {procedure}({}, {}, {})",
        name_literal(&table.schema.name),
        name_literal(&table.name),
        literal(argument)
    )
}

pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    join(items, ", ")
}

fn join(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
