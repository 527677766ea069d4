//! All the T-SQL that the adapter writes, and its quoting.

use chrono::{Datelike, NaiveDateTime, TimeDelta};
use lakeql_core::adapter::{Filter, Floor};
use lakeql_core::{AsOf, Error, Ident, Result, SchemaId, TableId};

use crate::read_only::tokens;

pub(crate) const DATABASES: &str = "SELECT name FROM sys.databases ORDER BY name";

/// Writes queries for a connection to `warehouse`.
pub(crate) struct Sql<'a> {
    pub(crate) warehouse: &'a str,
}

impl Sql<'_> {
    pub(crate) fn schemas(&self, catalog: Option<&Ident>) -> String {
        format!("SELECT name FROM {}sys.schemas ORDER BY name", self.prefix(catalog))
    }

    /// The schema, name, type and id of the tables and views in the schemas of this name in any case,
    /// or only of those named `table` in any case.
    pub(crate) fn objects(&self, schema: &SchemaId, table: Option<&Ident>) -> String {
        let catalog = self.prefix(schema.catalog.as_ref());
        let named = table.map_or(String::new(), |table| format!(" AND LOWER(o.name) = LOWER({})", literal(table)));
        format!(
            "SELECT s.name, o.name, o.type, o.object_id FROM {catalog}sys.objects AS o \
             JOIN {catalog}sys.schemas AS s ON s.schema_id = o.schema_id \
             WHERE o.type IN ('U', 'V', 'ET') AND LOWER(s.name) = LOWER({}){named} ORDER BY o.name",
            literal(&schema.name)
        )
    }

    pub(crate) fn columns(&self, catalog: Option<&Ident>, object_id: i32) -> String {
        let catalog = self.prefix(catalog);
        format!(
            "SELECT c.name, t.name, c.max_length, c.precision, c.scale, c.is_nullable FROM {catalog}sys.columns AS c \
             JOIN {catalog}sys.types AS t ON t.user_type_id = c.user_type_id \
             WHERE c.object_id = {object_id} ORDER BY c.column_id"
        )
    }

    pub(crate) fn all_rows(&self, table: &TableId, as_of: Option<AsOf>) -> Result<String> {
        let hint = match as_of {
            None => String::new(),
            // Fabric takes UTC, with at most three digits after the second.
            Some(AsOf::Time(time)) => {
                format!(" OPTION (FOR TIMESTAMP AS OF '{}')", time.format("%Y-%m-%dT%H:%M:%S%.3f"))
            }
            Some(AsOf::Version(_)) => {
                return Err(Error::unsupported("Fabric tables have no version numbers; read as of a time instead"));
            }
        };
        let catalog = self.prefix(table.schema.catalog.as_ref());
        Ok(format!("SELECT * FROM {catalog}{}.{}{hint}", quote(&table.schema.name), quote(&table.name)))
    }

    /// The connection's own warehouse goes unnamed, so that its spelling does not matter.
    fn prefix(&self, catalog: Option<&Ident>) -> String {
        catalog.filter(|catalog| !catalog.matches(self.warehouse)).map_or(String::new(), |other| quote(other) + ".")
    }
}

/// A query with a cursor's filter. Text is compared in the column's own collation.
pub(crate) fn filtered(sql: &str, filter: &Filter) -> Result<String> {
    // Fabric keeps six digits, and the rest are cut toward the past.
    let spelled = |time: NaiveDateTime| time.format("%Y-%m-%dT%H:%M:%S%.6f");
    filter.around(sql, &tokens(sql)?, &quote(&filter.column), |floor| match floor {
        Floor::Number(digits) => digits.clone(),
        Floor::Text(text) => literal(&text.into()),
        Floor::Date(day) => format!("CAST('{day}' AS date)"),
        Floor::Wall(time) => {
            // A `datetime` counts in thirds of 10 ms, and is read as the nearest millisecond, which may be above it.
            let earlier = time.checked_sub_signed(TimeDelta::milliseconds(1)).filter(|earlier| earlier.year() > 0);
            format!("CAST('{}' AS datetime2(6))", spelled(earlier.unwrap_or(*time)))
        }
        Floor::Instant(time) => format!("CAST('{}+00:00' AS datetimeoffset(6))", spelled(*time)),
    })
}

fn quote(name: &Ident) -> String {
    format!("[{}]", name.as_str().replace(']', "]]"))
}

fn literal(name: &Ident) -> String {
    // In a string, a backslash joins the next line to its own.
    let text = name.as_str().replace('\'', "''").replace("\\\n", "\\' + N'\n").replace("\\\r", "\\' + N'\r");
    format!("N'{text}'")
}
