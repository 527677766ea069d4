//! The plan of a write: the same decisions and statements, described instead of run.

use std::sync::Arc;

use super::destination::{Destination, Opened};
use super::route::is_view;
use super::{Job, Pipeline, Route};
use crate::conform::{Conformer, Fill};
use crate::scratch::Role;
use crate::stage::Supply;
use crate::{
    Column, ColumnChange, ColumnPlan, LoadStrategy, Origin, Payload, PayloadBody, Plan, Publish, Result, Rows,
    Statement, Step, TableKind, TablePlan, WriteRequest,
};

pub(crate) async fn plan(pipeline: Arc<Pipeline>, request: WriteRequest) -> Result<Plan> {
    let destinations =
        Destination::all(pipeline.clone(), &request.table, &request.load, &request.options, false).await?;
    let mut plan = Plan {
        strategy: if matches!(pipeline.staging, super::Staging::Files(_)) { "storage" } else { "insert" }.into(),
        guarantee: destinations.iter().map(Destination::guarantee).max().unwrap_or_default(),
        tables: Vec::new(),
    };
    match Destination::open(&destinations, request.input).await? {
        Opened::Query(job, supply) => plan.tables.push(table_plan(&job, &[], Some(&supply)).await?),
        Opened::Records(records) => {
            let input = Column::from_arrow_schema(records.schema())?;
            for destination in destinations {
                let job = destination.into_job(&input).await?;
                Conformer::new(&job, records.schema(), chrono::Utc::now())?;
                plan.tables.push(table_plan(&job, &input, None).await?);
            }
        }
    }
    Ok(plan)
}

async fn table_plan(job: &Job, input: &[Column], query: Option<&Supply>) -> Result<TablePlan> {
    let mut steps = Steps { job, phase: "stage", steps: Vec::new() };
    let rows = steps.stage(query).await?;
    steps.phase = "verify";
    steps.verify(rows.as_ref(), query.is_none()).await?;
    steps.phase = "commit";
    steps.commit(rows.as_ref()).await?;
    steps.phase = "clean up";
    steps.say("remove this write's staging, and what earlier writes left or superseded");
    Ok(TablePlan {
        table: job.target.id.clone(),
        exists: job.existing.is_some(),
        columns: columns(job, input, query),
        partitioning: job.shape.definition.partitioning.clone(),
        steps: steps.steps,
    })
}

fn columns(job: &Job, input: &[Column], query: Option<&Supply>) -> Vec<ColumnPlan> {
    let shape = &job.shape;
    let source = |column: &Column| {
        let sent = shape.sent.iter().position(|sent| sent.name == column.name)?;
        match (query, shape.fills[sent]) {
            (Some(Supply::Query { columns, .. }), _) => Some(columns[sent].clone()),
            (_, Fill::Input(at)) => Some(input[at].clone()),
            _ => None,
        }
    };
    let old = job.existing.as_ref().map(|table| &table.definition);
    let after = shape.definition.columns.iter().map(|column| {
        let change = match old.and_then(|old| old.column(&column.name)) {
            None => ColumnChange::Added,
            Some(old) if old.ty == column.ty => ColumnChange::Kept,
            Some(_) => ColumnChange::Retyped,
        };
        ColumnPlan { column: column.clone(), input: source(column), change }
    });
    let lost = old.iter().flat_map(|old| &old.columns).filter(|column| shape.definition.column(&column.name).is_none());
    after
        .chain(lost.map(|old| ColumnPlan { column: old.clone(), input: None, change: ColumnChange::Removed }))
        .collect()
}

struct Steps<'a> {
    job: &'a Job,
    phase: &'static str,
    steps: Vec<Step>,
}

impl Steps<'_> {
    fn say(&mut self, description: impl Into<String>) {
        self.steps.push(Step { phase: self.phase, description: description.into(), sql: None });
    }

    async fn send(&mut self, description: impl Into<String>, statement: Statement) -> Result<()> {
        let sql = self.job.target.source().explain(&statement).await?;
        self.steps.push(Step { phase: self.phase, description: description.into(), sql });
        Ok(())
    }

    /// Returns the rows as the engine would read them, if it does.
    async fn stage(&mut self, query: Option<&Supply>) -> Result<Option<Rows>> {
        let (job, target) = (self.job, &self.job.target);
        if job.route == Route::Statements {
            let (origin, filling) = match query {
                Some(Supply::Query { sql, columns }) => {
                    (Origin::Query { sql: sql.clone(), columns: columns.clone() }, "fill it from the query")
                }
                _ => (
                    Origin::Payload(Payload { rows: 0, body: PayloadBody::Batches(Vec::new()) }),
                    "send the rows to it in batches; a write that fits one statement may skip staging",
                ),
            };
            if query.is_some() && job.appends_query_directly() {
                return Ok(Some(job.rows(origin, None)));
            }
            let table = job.staging_table(0);
            let create = Statement::CreateStaging { table: table.clone(), columns: job.staged_columns() };
            self.send("create a staging table", create).await?;
            self.send(filling, Statement::Stage { table: table.clone(), rows: job.rows(origin, None) }).await?;
            return Ok(Some(job.rows(Origin::Table(table), None)));
        }
        let store = target.store()?;
        let (format, folder) = (store.serializer.format().name, store.storage.url(&crate::stage::folder(job)?));
        self.say(format!("upload the rows as {format} to {folder}"));
        let Some(table) = job.external_table()? else {
            return Ok((job.route == Route::TableFiles).then(|| job.rows(Origin::Files(Vec::new()), None)));
        };
        let sql = store.tables.explain_create(&table).await?;
        self.steps.push(Step { phase: self.phase, description: "declare an external table over them".into(), sql });
        if !table.definition.partitioning.is_empty() {
            self.say("register its partitions");
        }
        Ok(Some(job.rows(Origin::External(table.id), None)))
    }

    async fn verify(&mut self, rows: Option<&Rows>, conformed: bool) -> Result<()> {
        let Some(rows) = rows else { return Ok(()) };
        if conformed && matches!(rows.origin, Origin::Table(_) | Origin::External(_)) {
            self.say("check that the engine counts as many rows as were sent");
        }
        match self.job.key_check(rows, conformed) {
            Some(check) => self.send("look for a NULL or repeated key", check).await,
            None => Ok(()),
        }
    }

    async fn commit(&mut self, rows: Option<&Rows>) -> Result<()> {
        let (job, target) = (self.job, &self.job.target);
        let (table, existing) = (&target.id, job.existing.as_ref());
        if job.needs_claim(existing) {
            self.say(format!("wait for the claim on {table}"));
        }
        if let Some(id) = &job.options.load_id {
            self.say(format!("stop if load {id} is in {table}, and record it with the commit if not"));
        }
        let swaps = target.swaps() && (job.is_full_load() || existing.is_none());
        if let Some(existing) = existing.filter(|_| !job.shape.added.is_empty() && !swaps) {
            let table = existing.external.as_ref().map_or(table, |files| &files.table).clone();
            self.send("add the new columns", Statement::AddColumns { table, columns: job.shape.added.clone() }).await?;
        }
        let commit = |commit| Statement::Commit(Box::new(commit));
        match (&job.route, rows, existing) {
            (Route::Generation(Publish::View), ..) if existing.is_none_or(is_view) => {
                self.send("point the view at the new files", job.publish_view(table, existing.is_some())).await?;
            }
            (Route::Generation(Publish::View), ..) => {
                self.send("create a view of them", job.publish_view(&target.scratch(Role::Next, 0), false)).await?;
                self.swap(TableKind::View).await?;
            }
            (Route::Generation(Publish::Table), ..) => self.swap(TableKind::Table).await?,
            (Route::AppendObject(_), ..) => self.say("finish the upload, which shows all its rows at once"),
            (_, None, _) => self.say("copy the files into the table's partitions, and register new ones"),
            (_, Some(_), None) if matches!(job.load, LoadStrategy::Delete(_)) => self.say("nothing: there is no table"),
            (_, Some(_), None) if matches!(job.load, LoadStrategy::Update(_)) => self.say("create the table, empty"),
            (_, Some(rows), _) if swaps => {
                let (create, fill) = job.fill_next(existing, rows);
                if let Some(create) = create {
                    self.send("create a table like it", create).await?;
                }
                self.send("put the rows in a table of this write's own", commit(fill)).await?;
                self.swap(TableKind::Table).await?;
            }
            (_, Some(rows), None) => {
                self.send("create the table with the rows", commit(job.create(table, rows))).await?
            }
            (_, Some(rows), Some(existing)) => {
                self.send(format!("{} in one commit", job.load), commit(job.change(existing, rows))).await?;
            }
        }
        Ok(())
    }

    async fn swap(&mut self, kind: TableKind) -> Result<()> {
        let target = &self.job.target;
        let (public, next) = (target.id.clone(), target.scratch(Role::Next, 0));
        if let Some(existing) = &self.job.existing {
            self.say("carry the grants over");
            let aside =
                Statement::Rename { kind: existing.kind, from: public.clone(), to: target.scratch(Role::Old, 0) };
            self.send("rename the old table aside", aside).await?;
        }
        self.send("give the new table its name", Statement::Rename { kind, from: next, to: public }).await
    }
}
