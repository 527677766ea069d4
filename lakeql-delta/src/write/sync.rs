//! A merge that follows a source's changes: deletions, missing keys, and versions of rows.
//!
//! The staged rows first become events: those that change nothing are left out, and each missing key is a deletion.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt64Array};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, UInt64Type};
use futures::{StreamExt, TryStreamExt};
use lakeql_core::adapter::{Commit, Effect, KeySync, ROW_NUMBER};
use lakeql_core::strategy::row_hashes;
use lakeql_core::{Column, ColumnType, Ident, Records, Result, VALID_FROM, VALID_TO};

use super::Target;
use super::incoming::{incoming, largest, next_number, updated};
use super::merge::{Clause, Merge, TARGET};
use crate::engine::{ROW_HASH, SOURCE, Session, Spool, conform, each, quoted};
use crate::log::Table;

/// The events' last column, which is true in the rows that were staged and NULL in those of missing keys.
const GIVEN: &str = "lakeql_given";

pub(super) struct Syncing<'a> {
    pub target: &'a Target,
    pub table: &'a Table,
    pub commit: &'a Commit,
    pub rules: &'a KeySync,
    pub keys: Vec<Ident>,
    pub version: Option<Ident>,
}

impl Syncing<'_> {
    pub async fn run(&self, mut session: Session) -> Result<Effect> {
        session.register(TARGET, session.scan(self.table, None, false)?)?;
        let (rows, columns) = (&self.commit.rows, &self.target.definition.columns);
        let has_null_key = self.stage_events(&mut session).await?;
        let equal = if has_null_key { "IS NOT DISTINCT FROM" } else { "=" };
        let mut merge = Merge::new("t", Some(("s", self.same_key(equal))));

        let flagged = each(rows.deletion.as_slice(), "", |flag| format!(" OR s.{flag}"));
        let is_deletion = format!("(s.{GIVEN} IS NULL{flagged})");
        let is_behind = |it| each(self.version.as_slice(), "", |v| format!(" AND (t.{v} IS NULL OR t.{v} {it} s.{v})"));
        let deletes = format!("s.{GIVEN} IS NULL OR ({is_deletion}{})", is_behind("<="));
        let changes = format!("NOT {is_deletion}{}", is_behind("<"));
        // With no condition, the merge knows that every match is in the files that it rewrites.
        let otherwise = self.version.as_ref().map(|_| changes.clone());

        let moment = if self.rules.keeps_versions { Some(self.moment(&session).await?) } else { None };
        let number = match &self.commit.auto_increment {
            // Two queries make new versions, so neither can count its own rows.
            Some(name) if moment.is_some() => {
                Some(format!("{} + s.{ROW_NUMBER}", largest(&session, self.target, name).await?))
            }
            Some(name) => Some(next_number(&session, self.target, name).await?),
            None => None,
        };
        let values =
            |value: &dyn Fn(&Ident) -> Option<String>| Some(columns.iter().map(|it| value(&it.name)).collect());
        let filled = |name: &Ident| match &self.commit.auto_increment {
            Some(counter) if counter == name => number.clone(),
            _ => moment.clone().filter(|_| name.matches(VALID_FROM)),
        };
        let clause = |condition, values| Clause { condition, values };
        if moment.is_some() {
            let ends = otherwise.map(|changes| format!("({deletes}) OR ({changes})"));
            merge.matched.push(clause(ends, values(&|name| moment.clone().filter(|_| name.matches(VALID_TO)))));
            merge.beside.push(clause(Some(changes), values(&|name| filled(name).or_else(|| updated(rows, name)))));
        } else {
            merge.matched = vec![clause(Some(deletes), None), clause(otherwise, values(&|name| updated(rows, name)))];
        }
        let new = values(&|name| filled(name).or_else(|| incoming(rows, name)));
        merge.unmatched.push(clause(Some(format!("NOT {is_deletion}")), new));
        merge.has_window = number.is_some() && moment.is_none();
        merge.run("MERGE", &mut session, self.target).await
    }

    /// Replaces the staged rows with the events, and says whether a missing key has a NULL.
    async fn stage_events(&self, session: &mut Session) -> Result<bool> {
        let Some(staged) = session.staged().cloned() else { return Ok(false) };
        let mut columns = self.commit.rows.staged_columns();
        columns.push(Column::new(GIVEN, ColumnType::Boolean));
        let schema = Column::to_arrow_schema(&columns);
        let (mut events, mut has_null_key) = (Spool::new(schema.clone()), false);
        if self.rules.deletes_missing {
            let (keys, on) = (each(&self.keys, ", ", |key| format!("t.{key}")), self.on_keys("="));
            let query =
                format!("SELECT DISTINCT {keys} FROM {SOURCE} s RIGHT ANTI JOIN ({}) t ON {on}", self.current("*"));
            let missing = Spool::of(session.select(&query, &[]).await?).await?;
            let has_null =
                |batch: RecordBatch| std::future::ready(batch.columns().iter().any(|it| it.null_count() > 0));
            has_null_key = missing.records().try_any(has_null).await?;
            let sources = Vec::from_iter(columns.iter().map(|it| self.keys.iter().position(|key| *key == it.name)));
            events.append(conform(missing.records(), &sources, &columns)?).await?;
        }
        let (wanted, mut seen) = (self.changing(session, &staged).await?, 0);
        let given = staged.records().map(move |batch| {
            let (_, mut arrays, rows) = batch?.into_parts();
            arrays.push(Arc::new(BooleanArray::from(vec![true; rows])));
            seen += rows;
            Ok(filter_record_batch(&RecordBatch::try_new(schema.clone(), arrays)?, &wanted.slice(seen - rows, rows))?)
        });
        events.append(Records::from_stream(Column::to_arrow_schema(&columns), given)).await?;
        session.stage(events).map(|()| has_null_key)
    }

    /// For each staged row, whether it is a deletion, has no match, or has one with other values.
    async fn changing(&self, session: &mut Session, staged: &Spool) -> Result<BooleanArray> {
        let (rows, count) = (&self.commit.rows, staged.rows() as usize);
        let [mut same, mut other] = [(); 2].map(|()| {
            let mut bits = BooleanBufferBuilder::new(count);
            bits.append_n(count, false);
            bits
        });
        // A higher version is a change, and a change feed's are never NULL.
        if self.version.is_none() || rows.deletion.is_none() {
            // A column that some rows lack is compared by itself.
            let (ragged, whole): (Vec<_>, Vec<_>) =
                self.rules.compared.iter().cloned().partition(|it| rows.flag_of(it).is_some());
            let groups = Vec::from_iter(
                [whole].into_iter().filter(|it| !it.is_empty()).chain(ragged.into_iter().map(|it| vec![it])),
            );
            let (mut hashes, mut tests) = (each(&self.keys, ", ", str::to_owned), "true".to_owned());
            for (at, group) in groups.iter().enumerate() {
                hashes += &format!(", {ROW_HASH}({}) AS lakeql_{at}", each(group, ", ", str::to_owned));
                let lacks =
                    rows.flag_of(&group[0]).map(|flag| format!(" OR NOT s.{}", quoted(flag))).unwrap_or_default();
                tests += &format!(" AND (s.lakeql_{at} = t.lakeql_{at}{lacks})");
            }
            tests += &each(rows.deletion.as_slice(), "", |flag| format!(" AND NOT s.{flag}"));
            session.allow_hashing()?;
            session.stage(Spool::of(self.hashed(staged, groups)?).await?)?;
            let (current, on) = (self.current(&hashes), self.on_keys("="));
            let query = format!("SELECT s.{ROW_NUMBER}, {tests} FROM {SOURCE} s JOIN ({current}) t ON {on}");
            let mut pairs = session.select(&query, &[]).await?;
            while let Some(batch) = pairs.try_next().await? {
                for (row, is_same) in
                    batch.column(0).as_primitive::<UInt64Type>().values().iter().zip(batch.column(1).as_boolean())
                {
                    if is_same == Some(true) { &mut same } else { &mut other }.set_bit(*row as usize, true);
                }
            }
        }
        Ok(BooleanArray::new(&!&same.finish() | &other.finish(), None))
    }

    /// The keys and flags of the staged rows, with each row's position and a hash of each group of columns.
    fn hashed(&self, staged: &Spool, groups: Vec<Vec<Ident>>) -> Result<Records> {
        let (records, rows) = (staged.records(), &self.commit.rows);
        let find = |name: &Ident| records.schema().index_of(name.as_str());
        let flags = rows.columns.iter().map(|column| &column.name).filter(|name| rows.is_flag(name));
        let kept = self.keys.iter().chain(flags).map(find).collect::<Result<Vec<_>, _>>()?;
        let groups = groups.iter().map(|group| group.iter().map(find).collect()).collect::<Result<Vec<Vec<_>>, _>>()?;
        let numbers = (0..groups.len()).map(|at| format!("lakeql_{at}")).chain([ROW_NUMBER.into()]);
        let numbers = numbers.map(|name| Arc::new(Field::new(name, DataType::UInt64, false)));
        let schema = Arc::new(Schema::new(Vec::from_iter(
            records.schema().project(&kept)?.fields().iter().cloned().chain(numbers),
        )));
        let mut seen = 0;
        Ok(Records::from_stream(
            schema.clone(),
            records.map(move |batch| {
                let batch = batch?;
                let rows = batch.num_rows();
                let hashes = groups.iter().map(|group| row_hashes(group.iter().map(|at| batch.column(*at)), rows));
                let numbers =
                    hashes.chain([(seen..).take(rows).collect()]).map(|it| Arc::new(UInt64Array::from(it)) as ArrayRef);
                let arrays = kept.iter().map(|at| batch.column(*at).clone()).chain(numbers).collect();
                seen += rows as u64;
                Ok(RecordBatch::try_new(schema.clone(), arrays)?)
            }),
        ))
    }

    /// The time at which versions end and begin. It follows every time in the table, whatever the clocks say.
    async fn moment(&self, session: &Session) -> Result<String> {
        let names = [VALID_FROM, VALID_TO].map(|name| self.spelled(name));
        let latest = session
            .fetch(&format!("SELECT {} FROM {TARGET}", each(&names, ", ", |it| format!("max({it})"))), &[])
            .await?;
        let mut millis = chrono::Utc::now().timestamp_millis();
        for time in latest.columns() {
            let micros = cast(time, &DataType::Int64)?;
            millis = micros
                .as_primitive::<Int64Type>()
                .iter()
                .flatten()
                .fold(millis, |at, micros| at.max(micros / 1000 + 1));
        }
        Ok(format!("arrow_cast({}, 'Timestamp(Microsecond, Some(\"UTC\"))')", millis.saturating_mul(1000)))
    }

    fn on_keys(&self, equal: &str) -> String {
        each(&self.keys, " AND ", |key| format!("(s.{key} {equal} t.{key})"))
    }

    fn same_key(&self, equal: &str) -> String {
        format!("{} AND {}", self.on_keys(equal), self.is_current())
    }

    /// A query for these columns of the table's rows that count.
    fn current(&self, columns: &str) -> String {
        format!("SELECT {columns} FROM {TARGET} t WHERE {}", self.is_current())
    }

    fn is_current(&self) -> String {
        if self.rules.keeps_versions { format!("t.{} IS NULL", quoted(&self.spelled(VALID_TO))) } else { "true".into() }
    }

    fn spelled(&self, name: &str) -> Ident {
        self.table.definition.column(&name.into()).map_or(name.into(), |column| column.name.clone())
    }
}
