//! Values that Trino would store as other values without a word. A statement that meets one fails.

use lakeql_core::adapter::Partitioning;
use lakeql_core::{Column, ColumnType, Ident, PartitionField};

use super::ddl::Layout;
use super::rows::position;
use super::{exact, join, list, literal};
use crate::protocol::Refusal;

/// How a table stores its rows.
pub(super) struct Storage<'a> {
    pub layout: Layout,
    /// The file format, in upper case, where it matters.
    pub format: Option<&'a str>,
    /// The partitioning, if the rows' values in it are still to be checked.
    pub partitioning: &'a [PartitionField],
}

impl Storage<'_> {
    /// `query`, whose columns are `columns` by position, failing on any such value.
    pub fn refuse_losses(&self, query: String, columns: &[Column]) -> String {
        let checks = columns.iter().enumerate().flat_map(|(at, column)| {
            let name = position(at);
            let losses = [self.lost_partition(&name, column), self.lost_timestamp(&name, &column.ty)];
            losses
                .into_iter()
                .flatten()
                .map(move |(is_lost, why)| check(&name, &column.name, &column.ty, &is_lost, why))
        });
        match join(checks, " AND ") {
            checks if checks.is_empty() => query,
            checks => format!("SELECT * FROM ({query}) WHERE {checks}"),
        }
    }

    fn lost_partition(&self, value: &str, column: &Column) -> Option<(String, &'static str)> {
        let partitioning = match self.layout {
            Layout::Iceberg => return None,
            Layout::Hive => Partitioning::Folders,
            Layout::Columns => Partitioning::Columns,
        };
        let lost = list(partitioning.lost_values().iter().map(|value| literal(value)));
        let applies = matches!(column.ty, ColumnType::Text | ColumnType::Varchar(_))
            && self.partitioning.iter().any(|field| field.column == column.name);
        applies.then(|| (format!("{value} IN ({lost})"), "which as a partition would read back as NULL"))
    }

    fn lost_timestamp(&self, value: &str, ty: &ColumnType) -> Option<(String, &'static str)> {
        let (is_lost, why): (fn(&str, &ColumnType) -> String, _) = match (self.format?, self.layout) {
            ("ORC", _) => (
                |value, ty| {
                    let zone = if matches!(ty, ColumnType::ZonedTimestamp(_)) { " UTC" } else { "" };
                    format!(
                        "({value} > TIMESTAMP '1969-12-31 23:59:59{zone}' AND {value} < TIMESTAMP '1970-01-01 00:00:00{zone}')"
                    )
                },
                "and ORC files cannot hold a timestamp in the last second of 1969. Use a PARQUET table",
            ),
            // The session's zone is the server's, as lakeql names none.
            (_, Layout::Hive) => (
                |value, ty| format!("CAST(with_timezone({value}, current_timezone()) AS {ty}) <> {value}"),
                "and Hive would shift a timestamp that the server's time zone skips. Use an ORC table, or the storage strategy",
            ),
            _ => return None,
        };
        Some((any_timestamp(value, ty, 0, is_lost)?, why))
    }
}

fn check(value: &str, column: &Ident, ty: &ColumnType, is_lost: &str, why: &str) -> String {
    let (start, end) = (literal(&format!("column {column} has the value \"")), literal(&format!("\", {why}")));
    let failure =
        Refusal::InexactValue.raise(&format!("{start} || substr({}, 1, 60) || {end}", exact::text(value, ty)));
    format!("IF({is_lost}, {failure}, true)")
}

/// Whether `test` holds of any timestamp in `value`; `None` if its type has none.
fn any_timestamp(value: &str, ty: &ColumnType, depth: usize, test: fn(&str, &ColumnType) -> String) -> Option<String> {
    let item = format!("v{depth}");
    let any_in =
        |list: &str, ty| Some(format!("any_match({list}, {item} -> {})", any_timestamp(&item, ty, depth + 1, test)?));
    let tests: Vec<_> = match ty {
        ColumnType::List(ty) => return any_in(value, ty),
        ColumnType::Map(key, ty) => {
            vec![any_in(&format!("map_keys({value})"), key), any_in(&format!("map_values({value})"), ty)]
        }
        ColumnType::Struct(fields) => fields
            .iter()
            .zip(1..)
            .map(|(field, at)| any_timestamp(&format!("{value}[{at}]"), &field.ty, depth, test))
            .collect(),
        leaf => return leaf.is_timestamp().then(|| test(value, leaf)),
    };
    Some(join(tests.into_iter().flatten(), " OR ")).filter(|any| !any.is_empty())
}
