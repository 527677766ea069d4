//! The MERGE of a load that follows a source's changes: deletions, missing keys, and versions of rows.

use lakeql_core::adapter::KeySync;
use lakeql_core::{ColumnType, Error, Ident, PartitionField, Result, VALID_FROM, VALID_TO};

use super::commit::{CommitSql, NEW_ID, is_float};
use super::rows::{partition_text, position};
use super::{exact, ident, join, list, type_name};

/// In its SQL, `s` is an incoming row and `t` the table's.
pub(super) struct SyncSql<'a> {
    pub sql: &'a CommitSql<'a>,
    pub sync: &'a KeySync,
    pub keys: &'a [Ident],
    pub version: Option<&'a Ident>,
}

impl SyncSql<'_> {
    pub fn statement(&self, source: &str, insert: &str) -> Result<String> {
        let (source, same_key) = (self.events(source)?, self.same_key()?);
        if self.sync.keeps_versions {
            return self.versioned(&source, &same_key);
        }
        Ok(format!(
            "MERGE INTO {} t USING ({source}) s ON {same_key} WHEN MATCHED AND {} THEN DELETE \
             WHEN MATCHED AND {} THEN {} WHEN NOT MATCHED AND NOT s.deletes THEN {insert}",
            self.table(),
            self.deletes()?,
            self.changes()?,
            self.sql.update()?,
        ))
    }

    /// A changed row comes twice: once to end the current version, and once, matching nothing, as the next.
    fn versioned(&self, source: &str, same_key: &str) -> Result<String> {
        let (commit, table) = (self.sql.commit, self.table());
        let [from, to] = [VALID_FROM, VALID_TO].map(|name| ident(&name.into()));
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for column in commit.table.definition.columns.iter().filter(|column| !column.name.matches(VALID_TO)) {
            names.push(ident(&column.name));
            let value = match &column.name {
                name if name.matches(VALID_FROM) => format!("CAST(moment AS {})", type_name(&column.ty)),
                name if commit.auto_increment.as_ref() == Some(name) => format!("s.{NEW_ID}"),
                name if self.sql.incoming.column(name).is_ok() => self.sql.updated(name)?,
                name => format!("t.{}", ident(name)),
            };
            values.push(format!("{value} v{}", values.len()));
        }
        let keys = self.keys.iter().map(|key| Ok(format!("s.{}", self.sql.incoming.column(key)?.0)));
        let after = |name| format!("coalesce(date_trunc('millisecond', max({name})) + INTERVAL '0.001' SECOND, now())");
        let moment = format!("SELECT greatest(now(), {}, {}) moment FROM {table}", after(&from), after(&to));
        let steps = format!(
            "CASE WHEN t.lakeql_row IS NULL THEN IF(s.deletes, NULL, ARRAY[false]) WHEN {} THEN ARRAY[true] \
             WHEN {} THEN ARRAY[true, false] END",
            self.deletes()?,
            self.changes()?
        );
        let source = format!(
            "SELECT {}, {}, moment, ends FROM ({source}) s LEFT JOIN (SELECT *, 1 lakeql_row FROM {}) t ON {same_key} \
             CROSS JOIN ({moment}) CROSS JOIN UNNEST({steps}) m(ends)",
            list(keys.collect::<Result<Vec<_>>>()?),
            list(values),
            self.current(),
        );
        let end = commit.table.definition.column(&VALID_TO.into());
        let end = end.ok_or_else(|| Error::schema(format!("{} has no column {VALID_TO}", commit.table.id)))?;
        Ok(format!(
            "MERGE INTO {table} t USING ({source}) s ON {same_key} AND s.ends AND t.{to} IS NULL \
             WHEN MATCHED THEN UPDATE SET {to} = CAST(s.moment AS {}) \
             WHEN NOT MATCHED AND NOT s.ends THEN INSERT ({}) VALUES ({})",
            type_name(&end.ty),
            list(names.iter().cloned()),
            list((0..names.len()).map(|at| format!("s.v{at}"))),
        ))
    }

    /// The rows with a column `deletes`, and one more row for each key that is missing from them.
    fn events(&self, source: &str) -> Result<String> {
        let (commit, incoming) = (self.sql.commit, &self.sql.incoming);
        let flag = commit.rows.deletion.as_ref().map(|flag| incoming.column(flag)).transpose()?;
        let flag = flag.map_or("false".into(), |(name, _)| format!("s.{name}"));
        if !self.sync.deletes_missing {
            return Ok(format!("SELECT s.*, {flag} deletes FROM ({source}) s"));
        }
        let values =
            commit.rows.columns.iter().enumerate().map(|(at, column)| match self.keys.contains(&column.name) {
                true => format!("coalesce(s.{0}, t.{1}) {0}", position(at), ident(&column.name)),
                false => format!("s.{}", position(at)),
            });
        let values = values.chain(commit.auto_increment.iter().map(|_| format!("s.{NEW_ID}")));
        Ok(format!(
            "SELECT {}, s.{} IS NULL OR {flag} deletes FROM ({source}) s FULL JOIN (SELECT DISTINCT {} FROM {}) t ON {}",
            list(values),
            incoming.column(&self.keys[0])?.0,
            list(self.keys.iter().map(ident)),
            self.current(),
            self.sql.same_key(self.keys)?,
        ))
    }

    /// A missing key may have a NULL, and Trino hashes no join on `IS NOT DISTINCT FROM`.
    fn same_key(&self) -> Result<String> {
        if !self.sync.deletes_missing {
            return self.sql.same_key(self.keys);
        }
        let equal = |key: &Ident| {
            let (name, ty) = self.sql.incoming.column(key)?;
            // -0.0 is the same key as 0.0.
            let zero = if is_float(ty) { " + REAL '0'" } else { "" };
            let text = |value| partition_text(&PartitionField::identity(key.clone()), &format!("({value}{zero})"), ty);
            Ok(format!("{} = {}", text(format!("t.{}", ident(key)))?, text(format!("s.{name}"))?))
        };
        Ok(join(self.keys.iter().map(equal).collect::<Result<Vec<_>>>()?, " AND "))
    }

    /// Whether the incoming row deletes its match. A missing key has no version.
    fn deletes(&self) -> Result<String> {
        Ok(match self.version {
            Some(version) => format!("s.deletes AND coalesce({}, true)", self.sql.is_version(version, "<=")?),
            None => "s.deletes".into(),
        })
    }

    /// Whether it changes its match.
    fn changes(&self) -> Result<String> {
        let differs = |name: &Ident| {
            let (ty, old, new) =
                (self.sql.incoming.column(name)?.1, format!("t.{}", ident(name)), self.sql.updated(name)?);
            // Only their texts tell -0.0 from 0.0, but a map's depends on its order.
            let has_signs = ty.contains(&is_float) && !ty.contains(&|ty| matches!(ty, ColumnType::Map(..)));
            let signs = has_signs.then(|| format!("{} <> {}", exact::text(&old, ty), exact::text(&new, ty)));
            Ok([format!("{old} IS DISTINCT FROM {new}")].into_iter().chain(signs))
        };
        let tests = self.sync.compared.iter().map(differs).collect::<Result<Vec<_>>>()?;
        let differs = join(tests.into_iter().flatten().chain(["false".into()]), " OR ");
        let newer = self.version.map(|version| self.sql.is_version(version, "<")).transpose()?;
        Ok(format!("NOT s.deletes AND {} AND ({differs})", newer.as_deref().unwrap_or("true")))
    }

    fn table(&self) -> String {
        super::table(&self.sql.commit.table.id)
    }

    /// What follows FROM for the table's rows that count.
    fn current(&self) -> String {
        match self.sync.keeps_versions {
            true => format!("{} WHERE {} IS NULL", self.table(), ident(&VALID_TO.into())),
            false => self.table(),
        }
    }
}
