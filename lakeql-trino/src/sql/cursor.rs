//! A query with a cursor's filter.

use lakeql_core::Result;
use lakeql_core::adapter::{Filter, Floor};

use super::tokens::Tokens;
use super::{UserSql, ident, literal};

pub(crate) fn filtered(sql: &str, filter: &Filter) -> Result<String> {
    let sql = UserSql::query(sql)?.text;
    let tokens = Tokens::new(sql).map(|tokens| tokens.outline()).unwrap_or_default();
    filter.around(sql, &tokens, &ident(&filter.column), |floor| match floor {
        // A column that is cast to a decimal could not be filtered by the connector.
        Floor::Number(digits) if digits.parse::<i64>().is_ok() => format!("BIGINT '{digits}'"),
        Floor::Number(digits) => format!("DECIMAL '{digits}'"),
        Floor::Text(text) => literal(text),
        Floor::Date(_) => format!("DATE '{floor}'"),
        Floor::Wall(_) => format!("TIMESTAMP '{floor}'"),
        Floor::Instant(_) => format!("TIMESTAMP '{floor} UTC'"),
    })
}
