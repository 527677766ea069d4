//! Each change to a table's rows as one statement.

use lakeql_core::adapter::{Change, Commit, Effect, Origin, WhenMatched};
use lakeql_core::{Column, ColumnType, Error, Ident, Result, TableDefinition, Transform};

use super::ddl::{self, Layout};
use super::losses::Storage;
use super::rows::{Incoming, null, partition_text, position};
use super::sync::SyncSql;
use super::{exact, ident, join, list, literal, show_create, type_name};
use crate::protocol::Refusal;

/// True of every row of the target `t`, in a way that the planner cannot fold, so that a
/// comparison with it is a join key and not a filter over a cross join.
const IS_OLD: &str = "(t.\"$path\" IS NOT NULL)";
/// The join of a full load's MERGE has this many keys, so that it spreads over the cluster's cores and memory.
const MARKERS: usize = 1024;
/// The incoming column that holds an auto-increment value.
pub(super) const NEW_ID: &str = "new_id";

/// Writes the statement for one commit.
pub(crate) struct CommitSql<'a> {
    pub commit: &'a Commit,
    pub incoming: Incoming<'a>,
    pub layout: Layout,
    /// The table's file format, where it matters.
    pub format: Option<String>,
    /// Whether the catalog has `CREATE OR REPLACE TABLE`.
    pub replaces_tables: bool,
    /// Whether another engine has made or written the table.
    pub is_foreign: bool,
}

impl CommitSql<'_> {
    /// Whether a commit is a `CREATE TABLE` with no query, as that is the only one to take NOT NULL.
    pub fn only_defines(commit: &Commit) -> bool {
        commit.change == Change::Create && commit.table.definition.columns.iter().any(|column| !column.nullable)
    }

    pub fn statement(&self) -> Result<String> {
        let Commit { table, change, auto_increment, slice, .. } = self.commit;
        let (target, source) = (super::table(&table.id), self.source()?);
        let (names, values): (Vec<_>, Vec<_>) = self.values().map(|(name, value)| (ident(name), value)).unzip();
        let (names, values) = (list(names), list(values.iter().map(|value| format!("s.{value}"))));
        let insert = format!("INSERT ({names}) VALUES ({values})");
        let merge =
            |source: &str, on: &str, cases: &str| format!("MERGE INTO {target} t USING ({source}) s ON {on} {cases}");
        let swap = format!("WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND NOT s.old THEN {insert}");
        Ok(match change {
            Change::Create if Self::only_defines(self.commit) => {
                if self.commit.rows.count != Some(0) {
                    return Err(Error::unsupported("Trino creates a table with NOT NULL columns only without rows"));
                }
                ddl::create_table(&table.id, self.layout, &table.definition, ddl::with_format(self.format.as_deref()))?
            }
            Change::Create => self.create("CREATE", &table.definition, &source)?,
            Change::Append => match auto_increment.as_ref().filter(|_| slice.is_none()) {
                // Two INSERTs would both commit; two MERGEs conflict.
                Some(id) => {
                    merge(&source, &format!("t.{} = s.{NEW_ID}", ident(id)), &format!("WHEN NOT MATCHED THEN {insert}"))
                }
                None => format!("INSERT INTO {target} ({names}) SELECT {values} FROM ({source}) s"),
            },
            Change::Replace { definition } if !self.merges_to_replace() => {
                self.create("CREATE OR REPLACE", definition.as_ref().unwrap_or(&table.definition), &source)?
            }
            Change::Replace { definition: Some(_) } => {
                return Err(Error::unsupported(format!(
                    "the catalog of {} cannot replace its columns in one step",
                    table.id
                )));
            }
            // Each old row matches one of the markers, and so is deleted. The new rows match none.
            Change::Replace { definition: None } => {
                let nulls = list(self.values().map(|_| "NULL".into()));
                let new = format!("SELECT false old, -1 - random({MARKERS}) marker, {values} FROM ({source}) s");
                let markers = format!("SELECT true, marker, {nulls} FROM UNNEST(sequence(0, {MARKERS} - 1)) m(marker)");
                let on = format!("s.marker = crc32(to_utf8(t.\"$path\")) % {MARKERS}");
                merge(&format!("{new} UNION ALL {markers}"), &on, &swap)
            }
            Change::OverwritePartitions => {
                let (source, on) = self.with_partition_markers(&source)?;
                merge(&source, &on, &swap)
            }
            Change::Merge { keys, matched: WhenMatched::Update { version }, .. }
                if let Some(sync) = &self.commit.sync =>
            {
                SyncSql { sql: self, sync, keys, version: version.as_ref() }.statement(&source, &insert)?
            }
            Change::Merge { keys, matched, insert: inserts } => {
                let source = match matched {
                    WhenMatched::Delete if !inserts => {
                        let keys = keys.iter().map(|key| Ok(self.incoming.column(key)?.0));
                        format!("SELECT DISTINCT {} FROM ({source})", list(keys.collect::<Result<Vec<_>>>()?))
                    }
                    _ => source,
                };
                let new = inserts.then(|| format!("WHEN NOT MATCHED THEN {insert}"));
                merge(
                    &source,
                    &self.same_key(keys)?,
                    &join(self.when_matched(keys, matched)?.into_iter().chain(new), " "),
                )
            }
        })
    }

    /// What the statement did, from Trino's count of the rows that it touched.
    pub fn effect(&self, touched: Option<u64>, is_merge: bool) -> Effect {
        let Commit { rows, change, .. } = self.commit;
        let all = Effect { rows: touched, ..Effect::default() };
        let swapped = || {
            let inserted = rows.count.filter(|_| rows.pick.is_none());
            let deleted = touched.zip(inserted).and_then(|(touched, inserted)| touched.checked_sub(inserted));
            Effect { rows: inserted, inserted, deleted, ..Effect::default() }
        };
        match change {
            Change::OverwritePartitions => swapped(),
            Change::Replace { .. } if is_merge => swapped(),
            Change::Merge { matched: WhenMatched::Update { .. } | WhenMatched::Delete, insert: true, .. } => all,
            Change::Merge { matched: WhenMatched::Update { .. }, .. } => Effect { updated: touched, ..all },
            Change::Merge { matched: WhenMatched::Delete, .. } => Effect { deleted: touched, ..all },
            _ => Effect { inserted: touched, ..all },
        }
    }

    /// The column comments that are still to be set, as `CREATE TABLE AS` takes none.
    pub fn comments(&self) -> Vec<String> {
        self.created().map(|definition| ddl::column_comments(&self.commit.table.id, definition)).unwrap_or_default()
    }

    /// The definition that the table gets.
    fn created(&self) -> Option<&TableDefinition> {
        match &self.commit.change {
            Change::Create => Some(&self.commit.table.definition),
            Change::Replace { definition } => definition.as_ref(),
            _ => None,
        }
    }

    /// Whether this is a full load that `CREATE OR REPLACE TABLE AS` cannot do without a loss.
    pub fn merges_to_replace(&self) -> bool {
        let Commit { table, change, auto_increment, .. } = self.commit;
        let Change::Replace { definition } = change else { return false };
        // Replacing a Delta table drops its constraints and settings, which `SHOW CREATE TABLE` does not print.
        let loses = self.layout == Layout::Columns
            || self.is_foreign
            || table.definition.columns.iter().any(|column| !column.nullable || column.comment.is_some())
            || table.engine_properties.contains_key(show_create::COLUMN_OPTIONS);
        !self.replaces_tables || (definition.is_none() && (loses || auto_increment.is_some()))
    }

    /// Each column that is written, with the incoming column that holds its value.
    pub(super) fn values(&self) -> impl Iterator<Item = (&Ident, String)> {
        let given = self.commit.rows.columns.iter().enumerate().map(|(at, column)| (&column.name, position(at)));
        let given = given.filter(|(name, _)| !self.commit.rows.is_flag(name));
        given.chain(self.commit.auto_increment.iter().map(|name| (name, NEW_ID.into())))
    }

    fn source(&self) -> Result<String> {
        let keys = if let Change::Merge { keys, .. } = &self.commit.change { &keys[..] } else { &[] };
        let partitioning = match self.commit.rows.origin {
            // The client has checked the rows that it sent.
            Origin::Payload(_) | Origin::External(_) => &[][..],
            _ => &self.created().unwrap_or(&self.commit.table.definition).partitioning,
        };
        let storage = Storage { layout: self.layout, format: self.format.as_deref(), partitioning };
        let mut source = self.incoming.picked(keys)?;
        if let (Some(deletion), None) = (&self.commit.rows.deletion, &self.commit.sync) {
            source = format!("SELECT * FROM ({source}) WHERE NOT {}", self.incoming.column(deletion)?.0);
        }
        source = storage.refuse_losses(source, &self.commit.rows.columns);
        if let Some(id) = &self.commit.auto_increment {
            source = self.with_new_ids(&source, id, keys)?;
        }
        self.commit.slice.iter().try_fold(source, |source, slice| self.incoming.slice(&source, slice))
    }

    fn with_new_ids(&self, source: &str, id: &Ident, keys: &[Ident]) -> Result<String> {
        let Commit { table, change, rows, slice, .. } = self.commit;
        let target = super::table(&table.id);
        let column = self.created().unwrap_or(&table.definition).column(id);
        let column = column.ok_or_else(|| Error::schema(format!("{} has no column {id}", table.id)))?;
        // The slices of a new table are numbered as one load.
        let largest = match *change != Change::Create && slice.is_none() && table.definition.column(id).is_some() {
            true => format!("(SELECT coalesce(max({}), 0) FROM {target}) + ", ident(id)),
            false => String::new(),
        };
        let order = self.incoming.number().map(|number| format!("ORDER BY s.{number}")).unwrap_or_default();
        let (place, known) = match self.incoming.number() {
            // A new version gets a number too.
            _ if !keys.is_empty() && !self.commit.sync.as_ref().is_some_and(|sync| sync.keeps_versions) => {
                let known = format!("SELECT DISTINCT {} FROM {target}", list(keys.iter().map(ident)));
                let place = format!("count_if(t.{} IS NULL) OVER ({order} ROWS UNBOUNDED PRECEDING)", ident(&keys[0]));
                (place, format!(" LEFT JOIN ({known}) t ON {}", self.same_key(keys)?))
            }
            Some(number) if rows.pick.is_none() && rows.deletion.is_none() => (format!("s.{number}"), String::new()),
            _ => (format!("row_number() OVER ({order})"), String::new()),
        };
        Ok(format!("SELECT s.*, CAST({largest}{place} AS {}) {NEW_ID} FROM ({source}) s{known}", type_name(&column.ty)))
    }

    fn create(&self, verb: &str, definition: &TableDefinition, source: &str) -> Result<String> {
        let given: std::collections::HashMap<_, _> = self.values().collect();
        let select = |column: &Column| {
            let value = given.get(&column.name).map_or_else(|| null(&column.ty), |value| format!("s.{value}"));
            format!("{value} {}", ident(&column.name))
        };
        let columns = list(self.layout.ordered(definition).into_iter().map(select));
        let mut properties = ddl::with_format(self.format.as_deref());
        properties.extend(ddl::restated(&self.commit.table, definition));
        let options = ddl::options(self.layout, definition, properties)?;
        Ok(format!(
            "{verb} TABLE {}{options} AS SELECT {columns} FROM ({source}) s",
            super::table(&self.commit.table.id)
        ))
    }

    /// The first row of each partition comes twice: once as a marker that matches the partition's old rows.
    fn with_partition_markers(&self, source: &str) -> Result<(String, String)> {
        let (mut partitions, mut on) = (Vec::new(), vec![format!("s.old = {IS_OLD}")]);
        for field in &self.commit.table.definition.partitioning {
            let (name, ty) = self.incoming.column(&field.column)?;
            let (new, old) = (format!("s.{name}"), format!("t.{}", ident(&field.column)));
            partitions.push(partition_text(field, &new, ty)?);
            on.push(format!("{} = {}", partition_text(field, &new, ty)?, partition_text(field, &old, ty)?));
            // This says nothing more, but lets Trino skip the other partitions' files.
            if field.transform == Transform::Identity && !is_float(ty) {
                on.push(format!("{old} IS NOT DISTINCT FROM {new}"));
            }
        }
        if partitions.is_empty() {
            return Err(Error::unsupported(format!("{} has no partitions to overwrite", self.commit.table.id)));
        }
        let placed = format!("SELECT *, row_number() OVER (PARTITION BY {}) place FROM ({source}) s", list(partitions));
        let marked =
            format!("SELECT * FROM ({placed}), UNNEST(IF(place = 1, ARRAY[false, true], ARRAY[false])) m(old)");
        Ok((marked, join(on, " AND ")))
    }

    pub(super) fn same_key(&self, keys: &[Ident]) -> Result<String> {
        let equal = |key: &Ident| {
            let (name, ty) = self.incoming.column(key)?;
            let (new, old) = (format!("s.{name}"), format!("t.{}", ident(key)));
            // Under `=`, NaN is not itself, and each rerun would add it again.
            Ok(match is_float(ty) {
                true => format!(
                    "is_nan({old}) = is_nan({new}) AND IF(is_nan({old}), 0, {old}) = IF(is_nan({new}), 0, {new})"
                ),
                false => format!("{old} = {new}"),
            })
        };
        Ok(join(keys.iter().map(equal).collect::<Result<Vec<_>>>()?, " AND "))
    }

    /// Whether the table's row has no version, or one that compares so with the incoming row's.
    pub(super) fn is_version(&self, version: &Ident, comparison: &str) -> Result<String> {
        Ok(format!("(t.{0} IS NULL OR t.{0} {comparison} s.{1})", ident(version), self.incoming.column(version)?.0))
    }

    /// What a matched row gets in one of the incoming columns.
    pub(super) fn updated(&self, name: &Ident) -> Result<String> {
        let value = format!("s.{}", self.incoming.column(name)?.0);
        Ok(match self.commit.rows.flag_of(name) {
            Some(flag) => format!("IF(s.{}, {value}, t.{})", self.incoming.column(flag)?.0, ident(name)),
            None => value,
        })
    }

    pub(super) fn update(&self) -> Result<String> {
        let given = self.values().filter(|(name, _)| Some(*name) != self.commit.auto_increment.as_ref());
        let set = given.map(|(name, _)| Ok(format!("{} = {}", ident(name), self.updated(name)?)));
        Ok(format!("UPDATE SET {}", list(set.collect::<Result<Vec<_>>>()?)))
    }

    fn when_matched(&self, keys: &[Ident], matched: &WhenMatched) -> Result<Option<String>> {
        Ok(match matched {
            WhenMatched::Keep => None,
            WhenMatched::Delete => Some("WHEN MATCHED THEN DELETE".into()),
            WhenMatched::Update { version } => {
                let newer = version.as_ref().map(|version| self.is_version(version, "<")).transpose()?;
                let newer = newer.map(|newer| format!(" AND {newer}")).unwrap_or_default();
                Some(format!("WHEN MATCHED{newer} THEN {}", self.update()?))
            }
            WhenMatched::Fail => {
                let parts = keys.iter().map(|key| {
                    let (name, ty) = self.incoming.column(key)?;
                    Ok(format!("{} || {}", literal(&format!("{key} = ")), exact::text(&format!("s.{name}"), ty)))
                });
                let key = join(parts.collect::<Result<Vec<_>>>()?, " || ', ' || ");
                let message =
                    format!("'the key ' || {key} || {}", literal(&format!(" is already in {}", self.commit.table.id)));
                let first = &self.commit.rows.columns[0];
                let failure = format!("CAST({} AS {})", Refusal::KeyExists.raise(&message), type_name(&first.ty));
                Some(format!("WHEN MATCHED THEN UPDATE SET {} = {failure}", ident(&first.name)))
            }
        })
    }
}

pub(super) fn is_float(ty: &ColumnType) -> bool {
    matches!(ty, ColumnType::Float32 | ColumnType::Float64)
}
