//! A statement's incoming rows as a query whose columns are `c0`, `c1`, …, whatever their origin.

use lakeql_core::adapter::{Origin, PartitionSlice, PayloadBody, Pick, Rows};
use lakeql_core::{Column, ColumnType, Error, Ident, PartitionField, Result, TableId, Transform};

use super::ddl::Layout;
use super::{Carrier, UserSql, exact, ident, join, list, literal, type_name};
use crate::protocol::Refusal;

/// How many partitions Trino lets one writer open, unless the catalog says otherwise.
const PARTITIONS_PER_STATEMENT: u64 = 100;

/// The name of the column at this position, in these queries and in staged files.
pub(crate) fn position(at: usize) -> String {
    format!("c{at}")
}

/// Builds queries over one statement's rows.
#[derive(Clone, Copy)]
pub(crate) struct Incoming<'a> {
    pub rows: &'a Rows,
    /// What carries the values, where they are not in a table of their own types.
    pub carrier: Carrier,
    /// Whether to leave a payload's text out, for a plan.
    pub for_plan: bool,
}

impl Incoming<'_> {
    /// The name in these queries, and the type, of one of the rows' columns.
    pub fn column(&self, name: &Ident) -> Result<(String, &ColumnType)> {
        let found = self.rows.columns.iter().enumerate().find(|(_, column)| column.name == *name);
        let (at, column) = found.ok_or_else(|| Error::schema(format!("the input has no column {name}")))?;
        Ok((position(at), &column.ty))
    }

    /// The column of row numbers.
    pub fn number(&self) -> Option<String> {
        self.rows.numbered.then(|| position(self.rows.columns.len()))
    }

    /// The names of all columns, the row number included.
    pub fn names(&self) -> String {
        list((0..self.rows.columns.len() + usize::from(self.rows.numbered)).map(position))
    }

    /// Every row at the origin.
    pub fn all(&self) -> Result<String> {
        let staged = self.rows.staged_columns();
        let select = |value: &dyn Fn(usize, &Column) -> String| {
            list(staged.iter().enumerate().map(|(at, column)| format!("{} {}", value(at, column), position(at))))
        };
        Ok(match &self.rows.origin {
            Origin::Table(table) => {
                format!(
                    "SELECT {} FROM {}",
                    select(&|_, column| cast(&ident(&column.name), &column.ty)),
                    super::table(table)
                )
            }
            Origin::External(table) => {
                let restored = select(&|at, column| self.carrier.restore(&position(at), &column.ty));
                format!("SELECT {restored} FROM {}", super::table(table))
            }
            Origin::Payload(_) if self.for_plan => format!("SELECT {} FROM <rows>", self.names()),
            Origin::Payload(payload) => match &payload.body {
                PayloadBody::Text(query) => query.to_string(),
                _ if payload.rows == 0 => format!("SELECT {} WHERE false", select(&|_, column| null(&column.ty))),
                _ => return Err(Error::unsupported("Trino takes only the payloads of its own packer")),
            },
            Origin::Query { sql, columns } => {
                let values = self.rows.columns.iter().zip(columns).enumerate().map(|(at, (to, from))| {
                    Ok(format!("{} {}", exact::cast(&ident(&from.name), &from.ty, to)?, position(at)))
                });
                let number = self.number().map(|name| Ok(format!("row_number() OVER () {name}")));
                let values = values.chain(number).collect::<Result<Vec<_>>>()?;
                format!("SELECT {} FROM ({})", list(values), UserSql::query(sql)?.text)
            }
            Origin::Files(_) => return Err(Error::unsupported("Trino takes files only through an external table")),
        })
    }

    /// The rows that a commit writes: all of them, or one for each key.
    pub fn picked(&self, keys: &[Ident]) -> Result<String> {
        let all = self.guarded(keys)?;
        let Some(Pick { keys, version, last }) = &self.rows.pick else { return Ok(all) };
        let keys = keys.iter().map(|key| Ok(self.column(key)?.0)).collect::<Result<Vec<_>>>()?;
        let version = version.as_ref().map(|version| self.column(version)).transpose()?;
        let number = self.number().map(|number| if *last { number + " DESC" } else { number });
        let order = list(version.map(|(name, _)| name + " DESC NULLS LAST").into_iter().chain(number));
        let rank = format!("row_number() OVER (PARTITION BY {} ORDER BY {order})", list(keys));
        Ok(format!("SELECT {} FROM (SELECT *, {rank} place FROM ({all})) WHERE place = 1", self.names()))
    }

    /// A missing folder reads as an empty table. So a second branch counts the rows, which reads
    /// only the files' footers, and yields nothing unless it fails.
    fn guarded(&self, keys: &[Ident]) -> Result<String> {
        let all = self.all()?;
        let (Origin::External(table), Some(count)) = (&self.rows.origin, self.rows.count) else { return Ok(all) };
        let rest = literal(&format!(" of the {count} staged rows are left in {table}. Run the load again"));
        let failure = Refusal::RowsMissing.raise(&format!("CAST(n AS varchar) || {rest}"));
        // The planner drops a branch whose join keys are constant NULLs.
        let values = self.rows.staged_columns().into_iter().map(|column| match keys.contains(&column.name) {
            true => format!("IF(n <> {count}, CAST({failure} AS {}))", type_name(&column.ty)),
            false => "NULL".into(),
        });
        Ok(format!(
            "{all} UNION ALL SELECT {} FROM (SELECT count(*) n FROM {}) WHERE IF(n = {count}, false, {failure})",
            list(values),
            super::table(table)
        ))
    }

    /// The rows of `query` that fall in one run of partitions.
    pub fn slice(&self, query: &str, slice: &PartitionSlice) -> Result<String> {
        let values = slice.by.iter().map(|field| {
            let (name, ty) = self.column(&field.column)?;
            partition_text(field, &name, ty)
        });
        let key = format!("ARRAY[{}]", list(values.collect::<Result<Vec<_>>>()?));
        let skipped = slice.index * PARTITIONS_PER_STATEMENT;
        let run =
            format!("SELECT DISTINCT {key} FROM incoming ORDER BY 1 OFFSET {skipped} LIMIT {PARTITIONS_PER_STATEMENT}");
        Ok(format!("WITH incoming AS ({query}) SELECT * FROM incoming WHERE {key} IN ({run})"))
    }

    /// The INSERT of these rows into a staging table.
    pub fn stage(&self, table: &TableId, layout: Layout) -> Result<String> {
        let columns = self.rows.staged_columns();
        let names = list(columns.iter().map(|column| ident(&column.name)));
        let values = columns.iter().enumerate().map(|(at, column)| match layout.staged_type(&column.ty) {
            same if same == column.ty => position(at),
            other => cast(&position(at), &other),
        });
        Ok(format!("INSERT INTO {} ({names}) SELECT {} FROM ({})", super::table(table), list(values), self.all()?))
    }

    pub fn count(&self) -> Result<String> {
        Ok(match &self.rows.origin {
            Origin::Table(table) | Origin::External(table) => format!("SELECT count(*) FROM {}", super::table(table)),
            _ => format!("SELECT count(*) FROM ({})", self.all()?),
        })
    }

    /// One key, as text, that has a NULL part or stands more often than it may.
    pub fn bad_key(&self, keys: &[Ident], allow_repeats: bool) -> Result<String> {
        let keys = keys.iter().map(|key| self.column(key)).collect::<Result<Vec<_>>>()?;
        let has_null = join(keys.iter().map(|(name, _)| format!("{name} IS NULL")), " OR ");
        let search = match allow_repeats {
            true => format!("WHERE {has_null}"),
            false => {
                format!("GROUP BY {} HAVING count(*) > 1 OR {has_null}", list(keys.iter().map(|key| key.0.clone())))
            }
        };
        let texts = list(keys.iter().map(|(name, ty)| exact::text(name, ty)));
        Ok(format!("SELECT {texts} FROM ({}) {search} LIMIT 1", self.all()?))
    }
}

pub(super) fn null(ty: &ColumnType) -> String {
    cast("NULL", ty)
}

fn cast(value: &str, ty: &ColumnType) -> String {
    format!("CAST({value} AS {})", type_name(ty))
}

/// The partition that `value` falls in, as a text that is never NULL, so that it can be a join's key.
pub(super) fn partition_text(field: &PartitionField, value: &str, ty: &ColumnType) -> Result<String> {
    let partition = match (&field.transform, ty) {
        (Transform::Identity, _) => value.into(),
        (Transform::Component(part), ColumnType::ZonedTimestamp(_)) => {
            format!("date_trunc('{}', {value} AT TIME ZONE 'UTC')", part.as_str())
        }
        (Transform::Component(part), _) => format!("date_trunc('{}', {value})", part.as_str()),
        _ => {
            return Err(Error::unsupported(format!("lakeql cannot tell which partition of {field} a row falls in"))
                .advise("Use upsert or full_load"));
        }
    };
    Ok(format!("coalesce('=' || {}, '')", exact::text(&partition, ty)))
}
