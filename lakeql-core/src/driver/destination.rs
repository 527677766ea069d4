//! A table as a write finds it, before the input is opened.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lakeql_types::infer::Widening;

use super::refusals::{check_options, check_same_input, empties_table};
use super::rewrite::Rewriting;
use super::{Job, Load, Strategy, Target, Task, Terms};
use crate::adapter::{LoadMark, Origin, blocking};
use crate::conform::{Fill, Matching, remarks};
use crate::{Column, Expected, Input, LoadStrategy, Missing, Records, Result, SchemaMode, WriteOptions, WriteRequest};

pub(super) struct Destination<S: Strategy> {
    pub task: Task,
    pub terms: Terms,
    findings: S::Findings,
    /// Whether it keeps every load of a `full_load_append`.
    history: bool,
}

pub(super) enum Opened {
    Records(Records),
    /// A query that runs inside the engine, for the only destination.
    Query(Box<Job>),
}

impl<S: Strategy> Destination<S> {
    /// The tables of a write, in the order of their commits, and its input.
    pub async fn all(strategy: &S, request: WriteRequest, dry_run: bool) -> Result<(Vec<Self>, Opened)> {
        let WriteRequest { table, input, load, options } = request;
        check_options(&load, &options)?;
        let table = strategy.source().resolve(&table)?;
        let suffixed = |suffix: &str| table.schema.table(format!("{}{suffix}", table.name.as_str()));
        let tables = match load {
            LoadStrategy::FullLoadAppend => {
                vec![
                    (suffixed("_all"), LoadStrategy::Append, true),
                    (suffixed("_latest"), LoadStrategy::FullLoad, false),
                ]
            }
            load => vec![(table, load, false)],
        };
        let find = tables.into_iter().map(|(id, load, history)| {
            let mut options = options.clone();
            for (name, value) in &strategy.settings().table_properties {
                options.table_properties.entry(name.clone()).or_insert_with(|| value.clone());
            }
            if history && options.schema == SchemaMode::Replace {
                options.schema = SchemaMode::Evolve;
            }
            async move {
                let task = Task { target: Target::open(strategy, id, &options).await?, load, options, dry_run };
                task.check_catalog()?;
                let (mut terms, findings) = strategy.look(&task).await?;
                // A plan shows the load as it would be if its id were new.
                terms.recorded.take_if(|_| dry_run);
                task.check_table(terms.existing.as_ref())?;
                Ok(Self { task, terms, findings, history })
            }
        });
        let all = futures::future::join_all(find).await.into_iter().collect::<Result<Vec<_>>>()?;
        let opened = all[0].task.target.until_cancelled(Self::open(&all, input)).await?;
        Ok((all, opened))
    }

    /// Opens the input, with the types of the table that it must fit.
    async fn open(all: &[Self], input: Input) -> Result<Opened> {
        match input {
            Input::Records(records) if records.can_be_reread() => {
                let expected = Self::expected(all);
                blocking(move || records.reread(&expected)).await?.map(Opened::Records)
            }
            Input::Records(records) => Ok(Opened::Records(records)),
            Input::Deferred(input) => input.open_as(&Self::expected(all)).await.map(Opened::Records),
            Input::Query(sql) => match all {
                [only] if let Some(job) = only.inside_engine(&sql).await? => Ok(Opened::Query(Box::new(job))),
                _ => all[0].task.target.source.query(&sql).await.map(Opened::Records),
            },
        }
    }

    fn expected(all: &[Self]) -> Expected {
        let Task { target, load, options, .. } = &all[all.len() - 1].task;
        let mut fixed = all.iter().rev().filter(|_| options.schema != SchemaMode::Replace);
        let table = fixed.find_map(|destination| destination.terms.existing.as_ref());
        let widening = match options.schema {
            SchemaMode::Evolve if options.allow_rewrite => Widening::Any,
            SchemaMode::Evolve if target.writer.capabilities.evolution.promotions => Widening::Promotion,
            _ => Widening::None,
        };
        Expected {
            columns: table.map(|table| remarks::meant(&table.definition).columns).unwrap_or_default(),
            partition_columns: options
                .partition_by
                .iter()
                .flat_map(|spec| spec.fields())
                .map(|it| it.column.clone())
                .collect(),
            time_zone: options.time_zone,
            presence: load.updates() && options.missing != Some(Missing::Null),
            widening,
        }
    }

    /// The job for a query whose rows need nothing that only the client can do.
    async fn inside_engine(&self, sql: &str) -> Result<Option<Job>> {
        if !self.terms.runs_queries || self.task.options.truncate_timestamps || self.task.options.time_zone.is_some() {
            return Ok(None);
        }
        let result = self.task.target.writer.tables.query_columns(sql).await?;
        let Some(result) = result.filter(|result| result.iter().all(|column| column.ty.is_writable())) else {
            return Ok(None);
        };
        let schema = Column::to_arrow_schema(&result);
        // Refuses repeated names, as for any other input.
        Column::from_arrow_schema(&schema)?;
        let job = self.job_on(Terms { whole_rows: false, serializer: None, ..self.terms.clone() }, &result)?;
        // Refuses the types that no value could cross.
        job.conformer(&schema, chrono::Utc::now())?;
        let source = |fill: &Fill| if let Fill::Input(at) = fill { Some(result[*at].clone()) } else { None };
        let columns = job.shape.fills.iter().map(source).collect::<Option<Vec<_>>>().filter(|_| !job.shape.rewrites);
        Ok(columns.map(|columns| Job { query: Some(Origin::Query { sql: sql.into(), columns }), ..job }))
    }

    /// The table that input with no rows empties, if any, and the columns to empty it with.
    pub fn for_empty_input(all: Vec<Self>, mut schema: SchemaRef) -> Result<(Vec<Self>, SchemaRef)> {
        let mut emptied = Vec::new();
        for mut destination in all {
            let (Task { target, load, options, .. }, terms) = (&mut destination.task, &destination.terms);
            if !empties_table(&target.id, load, options)? {
                // Only loads that had rows are recorded.
                let mark = options
                    .load_id
                    .clone()
                    .filter(|_| options.files.is_none())
                    .map(|id| LoadMark { id, fingerprint: -1 });
                terms.recorded.map_or(Ok(()), |recorded| check_same_input(&target.id, mark.as_ref(), recorded))?;
                continue;
            }
            let keeps_columns = options.schema == SchemaMode::Strict || schema.fields().is_empty();
            if let Some(table) = terms.existing.as_ref().filter(|_| keeps_columns) {
                (options.schema, options.partition_by, options.auto_increment) = (SchemaMode::Strict, None, None);
                options.delete_when = None;
                let mut columns = remarks::meant(&table.definition).columns;
                columns.retain(|column| column.ty.is_writable() && !load.validity().contains(&column.name));
                schema = Column::to_arrow_schema(&columns);
            }
            emptied.push(destination);
        }
        Ok((emptied, schema))
    }

    pub fn job(&self, input: &[Column]) -> Result<Job> {
        self.job_on(self.terms.clone(), input)
    }

    /// The load, which may have become a rewrite, and a rewrite that must land before it.
    pub async fn begin(self, strategy: &S, job: Job) -> Result<(Arc<Job>, Box<dyn Load>, Option<Rewriting>)> {
        let rewrites = job.shape.rewrites && job.terms.recorded.is_none();
        let rewriting = if rewrites { Some(job.rewriting(strategy, self.task.dry_run).await?) } else { None };
        match rewriting {
            Some(Rewriting { job: joined, load }) if job.joins_rewrite() => Ok((joined, load, None)),
            before => {
                let job = Arc::new(job);
                Ok((job.clone(), strategy.begin(job, self.findings).await?, before))
            }
        }
    }

    fn job_on(&self, terms: Terms, input: &[Column]) -> Result<Job> {
        let Task { target, load, options, .. } = &self.task;
        let types = terms.types.unwrap_or(target.writer.capabilities.types);
        let mut definition = terms.existing.as_ref().map(|table| table.definition.clone());
        if let Some(definition) = definition.as_mut().filter(|_| terms.retypes) {
            *definition =
                remarks::stored(&remarks::meant(definition), types, target.writer.capabilities.evolution.comments);
            definition.columns.iter_mut().for_each(|column| column.ty = types.stored_type(&column.ty));
        }
        // A load that is in already is only compared, whatever its rows lack.
        let options =
            &WriteOptions { missing: terms.recorded.map(|_| Missing::Null).or(options.missing), ..options.clone() };
        let matching = Matching {
            table: &target.id,
            input,
            existing: definition.as_ref(),
            capabilities: &target.writer.capabilities,
            types,
            adds_columns: target.writer.columns.is_some(),
            load,
            options,
            history: self.history,
            all_columns: terms.whole_rows,
        };
        let shape = matching.shape()?;
        Ok(Job::new(self.task.clone(), terms, shape))
    }
}
