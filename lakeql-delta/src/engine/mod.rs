//! DataFusion: planning and running queries over tables and staged rows.

mod arithmetic;
mod comparisons;
mod conform;
mod exact;
mod memory;
mod multisets;
mod opaque;
mod overflow;
mod rewrite;
mod row_lists;
mod rows;
mod session;
mod spool;
mod subquery;
mod sums;

use lakeql_core::Ident;

pub(crate) use self::conform::{assign, conform};
pub(crate) use self::session::{FILE_COLUMN, SOURCE, Session};
pub(crate) use self::spool::Spool;

/// A name in SQL text.
pub(crate) fn quoted(name: &Ident) -> String {
    format!("\"{}\"", name.as_str().replace('"', "\"\""))
}

/// The same piece of SQL for each name, quoted, with `separator` between them.
pub(crate) fn each(names: &[Ident], separator: &str, piece: impl Fn(&str) -> String) -> String {
    names.iter().map(|name| piece(&quoted(name))).collect::<Vec<_>>().join(separator)
}
