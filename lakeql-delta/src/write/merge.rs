//! Changing single rows by conditions in SQL. MERGE, UPDATE and DELETE all come here.
//!
//! A first query finds the files that hold a row to be changed. Their other rows, the changed rows and the new
//! rows are then streamed into new files, and one commit swaps those in.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use deltalake::datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use deltalake::datafusion::logical_expr::LogicalPlan;
use deltalake::datafusion::sql::sqlparser::ast::{Expr, visit_expressions};
use futures::{StreamExt, TryStreamExt, stream};
use lakeql_core::adapter::Effect;
use lakeql_core::{Column, Error, Records, Result};

use super::Target;
use crate::engine::{FILE_COLUMN, SOURCE, Session, Spool, assign, quoted};
use crate::log::{LiveFile, Removal, Table};

pub(super) const TARGET: &str = "lakeql_target";
/// The rows of the files that are rewritten.
const TOUCHED: &str = "lakeql_touched";

/// Its texts are SQL, in which `$n` stands for `parts[n]`.
pub(crate) struct Merge {
    alias: String,
    /// The alias of [`SOURCE`] and the join condition. Without a source, every row of the table matches.
    source: Option<(String, String)>,
    /// The first clause whose condition holds applies to a row.
    pub matched: Vec<Clause>,
    pub unmatched: Vec<Clause>,
    /// Whether two source rows may turn out to match one row, which is then an error.
    pub check_matches: bool,
    /// Whether a row's values depend on other rows, through a window function.
    pub has_window: bool,
    pub parts: Vec<Expr>,
}

pub(crate) struct Clause {
    pub condition: Option<String>,
    /// A value for each of the table's columns, or none to delete the row. A column with no value keeps its own,
    /// or in a new row is NULL.
    pub values: Option<Vec<Option<String>>>,
}

impl Merge {
    pub fn new(alias: &str, source: Option<(&str, String)>) -> Self {
        Self {
            alias: quoted(&alias.into()),
            source: source.map(|(alias, on)| (quoted(&alias.into()), on)),
            matched: Vec::new(),
            unmatched: Vec::new(),
            check_matches: false,
            has_window: false,
            parts: Vec::new(),
        }
    }

    /// The text that stands for one of the user's expressions.
    pub fn part(&mut self, expr: Expr) -> String {
        let window = |expr: &Expr| match expr {
            Expr::Function(function) if function.over.is_some() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        self.has_window |= visit_expressions(&expr, window).is_break();
        self.parts.push(expr);
        format!("${}", self.parts.len() - 1)
    }

    pub async fn run(&self, operation: &'static str, session: &mut Session, target: &Target) -> Result<Effect> {
        let table = target.table.as_ref().ok_or_else(|| Error::missing_table(&target.log.id))?;
        session.register(TARGET, session.scan(table, None, true)?)?;
        let (touched, matched) = self.find(session, table).await?;
        session.register(TOUCHED, session.scan(table, Some(&touched), false)?)?;
        if self.check_matches && session.count(&self.pairs(TOUCHED, &any(&self.matched)), &self.parts).await? != matched
        {
            return Err(Error::constraint(format!(
                "more than one source row matches the same row of {}; make the source's keys unique",
                target.log.id
            )));
        }

        let [kept, updated, inserted] = [(); 3].map(|()| Arc::new(AtomicU64::new(0)));
        let before = session.count(TOUCHED, &[]).await?;
        let mut streams = Vec::new();
        for (query, source, counter) in self.queries(target, table, session.staged(), [&kept, &updated, &inserted]) {
            source.map_or(Ok(()), |source| session.stage(source))?;
            let (rows, counter) = (session.select(&query, &self.parts).await?, Arc::clone(counter));
            streams.push(assign(rows, &target.definition.columns)?.inspect_ok(move |batch| {
                counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            }));
        }
        let rows =
            Records::from_stream(Column::to_arrow_schema(&target.definition.columns), stream::iter(streams).flatten());
        let written = target.write(rows).await?;

        let [kept, updated, inserted] = [kept, updated, inserted].map(|counter| counter.load(Ordering::Relaxed));
        let deletes = self.matched.iter().any(|clause| clause.values.is_none());
        if kept + matched != before || updated > matched || (updated < matched && !deletes) {
            target.discard(written).await;
            return Err(Error::query(format!(
                "the rows of {} do not add up, so nothing was changed: of {before}, {matched} matched, \
                 {updated} were updated and {kept} kept",
                target.log.id
            )));
        }
        if matched + inserted > 0 || target.has_more_than_rows() {
            target.commit(operation, written, Removal::Rewritten(touched)).await?;
        }
        let (rows, deleted) = (Some(matched + inserted), Some(matched - updated));
        Ok(Effect { rows, inserted: Some(inserted), updated: Some(updated), deleted })
    }

    /// The queries for the rows that are kept, updated and inserted, each with its source rows and its kind's label.
    /// Where each source row makes rows by itself, a large source is joined a chunk at a time.
    fn queries<T: Copy>(
        &self,
        target: &Target,
        table: &Table,
        source: Option<&Spool>,
        [kept, updated, inserted]: [T; 3],
    ) -> Vec<(String, Option<Spool>, T)> {
        let whole = [source.cloned()];
        let chunks = match source {
            Some(source) if !self.has_window => source.chunks().into_iter().map(Some).collect(),
            _ => whole.to_vec(),
        };
        let mut queries = Vec::new();
        let mut add = |values: &[Option<String>], rows: String, sources: &[Option<Spool>], label| {
            let query = self.select(&target.definition.columns, table.columns().len(), values, &rows);
            queries.extend(sources.iter().map(|source| (query.clone(), source.clone(), label)));
        };
        if !self.matched.is_empty() {
            add(&[], self.untouched(), &whole, kept);
        }
        for (condition, values) in applying(&self.matched) {
            add(values, self.pairs(TOUCHED, &condition), &chunks, updated);
        }
        for (condition, values) in applying(&self.unmatched) {
            let values: Vec<_> = values.iter().map(|value| value.clone().or(Some("NULL".into()))).collect();
            add(&values, self.unknown(&condition), &chunks, inserted);
        }
        queries
    }

    /// The files with a row that a clause applies to, and how many such rows there are.
    async fn find(&self, session: &Session, table: &Table) -> Result<(Vec<LiveFile>, u64)> {
        if self.matched.is_empty() {
            return Ok((Vec::new(), 0));
        }
        table.check_rewritable()?;
        let (rows, file) = (self.join("RIGHT SEMI JOIN", TARGET, &any(&self.matched)), FILE_COLUMN);
        let query = format!("SELECT CAST({file} AS VARCHAR), count(*) FROM {rows} GROUP BY {file}");
        let plan = session.plan_with(&query, &self.parts).await?;
        if is_volatile(&plan) {
            return Err(Error::unsupported("a condition that selects rows to change cannot call random() or uuid()"));
        }
        let found = session.run(&plan).await?.into_batch().await?;
        let urls: HashSet<_> = found.column(0).as_string::<i32>().iter().flatten().collect();
        let mut files = table.files().await?;
        files.retain(|file| table.log.root.join(&file.path).is_ok_and(|url| urls.contains(url.as_str())));
        if files.len() != urls.len() {
            return Err(Error::unsupported(format!("{} has rows in files outside its folder", table.log.id)));
        }
        Ok((files, found.column(1).as_primitive::<Int64Type>().values().iter().sum::<i64>() as u64))
    }

    /// The first `stored` of the columns are those that the table has before the commit.
    fn select(&self, columns: &[Column], stored: usize, values: &[Option<String>], rows: &str) -> String {
        let value = |(at, column): (usize, &Column)| match values.get(at) {
            Some(Some(value)) => format!("{value} AS lakeql_{at}"),
            _ if at >= stored => format!("NULL AS lakeql_{at}"),
            _ => format!("{}.{} AS lakeql_{at}", self.alias, quoted(&column.name)),
        };
        format!("SELECT {} FROM {rows}", columns.iter().enumerate().map(value).collect::<Vec<_>>().join(", "))
    }

    fn join(&self, join: &str, table: &str, condition: &str) -> String {
        let alias = &self.alias;
        match &self.source {
            Some((source, on)) => format!("{SOURCE} {source} {join} {table} {alias} ON ({on}) AND ({condition})"),
            None => format!("{table} {alias} WHERE {condition}"),
        }
    }

    /// Each row of the table with each source row that matches it.
    fn pairs(&self, table: &str, condition: &str) -> String {
        self.join("JOIN", table, condition)
    }

    /// The rows of the touched files that no clause applies to.
    fn untouched(&self) -> String {
        let condition = any(&self.matched);
        match self.source {
            Some(_) => self.join("RIGHT ANTI JOIN", TOUCHED, &condition),
            None => self.join("", TOUCHED, &format!("({condition}) IS NOT TRUE")),
        }
    }

    /// The source rows that match no row of the table.
    fn unknown(&self, condition: &str) -> String {
        let every_match_is_touched = self.matched.iter().any(|clause| clause.condition.is_none());
        let table = if every_match_is_touched { TOUCHED } else { TARGET };
        format!("{} WHERE {condition}", self.join("LEFT ANTI JOIN", table, "true"))
    }
}

fn any(clauses: &[Clause]) -> String {
    let conditions: Option<Vec<_>> =
        clauses.iter().map(|it| it.condition.as_ref().map(|it| format!("({it})"))).collect();
    conditions.map_or("true".into(), |all| if all.is_empty() { "false".into() } else { all.join(" OR ") })
}

/// The values of each clause that makes rows, with the condition under which it is the first to apply.
fn applying(clauses: &[Clause]) -> impl Iterator<Item = (String, &[Option<String>])> {
    clauses.iter().enumerate().filter_map(|(at, clause)| {
        let own = clause.condition.as_deref().unwrap_or("true");
        Some((format!("({own}) AND ({}) IS NOT TRUE", any(&clauses[..at])), clause.values.as_deref()?))
    })
}

/// Conditions are evaluated more than once, and must hold for the same rows each time.
fn is_volatile(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|node| {
        let found = node.expressions().iter().any(|expr| expr.exists(|it| Ok(it.is_volatile_node())).unwrap_or(true));
        Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}
