//! The plan of a write: the same decisions, described instead of run.

use super::destination::{Destination, Opened};
use super::new_files::NewFiles;
use super::verify::is_counted;
use super::{Job, Strategy, unchanged};
use crate::adapter::{Origin, Rows, Statement};
use crate::conform::Fill;
use crate::{Column, ColumnChange, ColumnPlan, Guarantee, Plan, Result, Step, TablePlan, WriteRequest};

pub(super) async fn plan<S: Strategy>(strategy: &S, mut request: WriteRequest) -> Result<Plan> {
    let mut new_files = None;
    if let Some(mut files) = NewFiles::of(strategy, &request, true)? {
        let Some((narrowed, count)) = files.next().await.map_err(unchanged)? else {
            let exists = strategy.source().describe(&files.table).await?.is_some();
            let steps = vec![Step { phase: "commit", description: "nothing: no file is new".into(), sql: None }];
            let table = TablePlan { table: files.table, exists, columns: Vec::new(), partitioning: Vec::new(), steps };
            return Ok(Plan { strategy: S::NAME.into(), tables: vec![table], ..Plan::default() });
        };
        (request, new_files) = (narrowed, Some(count));
    }
    let (destinations, opened) = Destination::all(strategy, request, true).await.map_err(unchanged)?;
    let jobs = match opened {
        Opened::Query(job) => vec![*job],
        Opened::Records(records) => {
            let input = Column::from_arrow_schema(records.schema())?;
            let jobs = destinations.iter().map(|destination| destination.job(&input)).collect::<Result<Vec<_>>>()?;
            jobs.iter().try_for_each(|job| job.conformer(records.schema(), chrono::Utc::now()).map(drop))?;
            jobs
        }
    };
    let (mut tables, mut guarantee) = (Vec::new(), Guarantee::default());
    for (destination, job) in destinations.into_iter().zip(jobs) {
        let (job, load, before) = destination.begin(strategy, job).await?;
        guarantee = guarantee.max(job.terms.guarantee);
        let mut steps = Steps { job: &job, phase: "stage", steps: Vec::new() };
        if let Some(count) = new_files {
            steps.say(format!("read only the new files ({count}), and put them on record"));
        }
        if before.is_some() {
            steps.say("read all the table's rows, and commit them with the wider columns just before this load");
        } else if job.keeps_old_rows() {
            steps.say("read all the table's rows, to write them with the wider columns beside the new ones");
        }
        load.plan(&mut steps).await?;
        steps.phase = "clean up";
        steps.say("remove this write's staging, and what earlier writes left or superseded");
        tables.push(TablePlan {
            table: job.target.id.clone(),
            exists: job.existing().is_some(),
            columns: columns(&job),
            partitioning: job.shape.definition.partitioning.clone(),
            steps: steps.steps,
        });
    }
    Ok(Plan { strategy: S::NAME.into(), guarantee, tables })
}

/// The columns that an existing table gains or widens.
pub(super) fn changed_columns(job: &Job) -> Vec<ColumnPlan> {
    if job.shape.added.is_empty() && job.shape.widened.is_empty() {
        return Vec::new();
    }
    columns(job).into_iter().filter(|plan| matches!(plan.change, ColumnChange::Added | ColumnChange::Widened)).collect()
}

fn columns(job: &Job) -> Vec<ColumnPlan> {
    let shape = &job.shape;
    let source = |column: &Column| {
        let sent = shape.sent.iter().position(|sent| sent.name == column.name)?;
        match (&job.query, shape.fills[sent]) {
            (Some(Origin::Query { columns, .. }), _) => Some(columns[sent].clone()),
            (_, Fill::Input(at)) => Some(shape.input[at].clone()),
            _ => None,
        }
    };
    let old = job.existing().map(|table| &table.definition);
    let after = shape.definition.columns.iter().map(|column| {
        let change = match old.and_then(|old| old.column(&column.name)) {
            None => ColumnChange::Added,
            Some(old) if old.ty == column.ty => ColumnChange::Kept,
            Some(_) if shape.widened.contains(column) => ColumnChange::Widened,
            Some(_) => ColumnChange::Retyped,
        };
        ColumnPlan { column: column.clone(), input: source(column), change }
    });
    let lost = old.iter().flat_map(|old| &old.columns).filter(|column| shape.definition.column(&column.name).is_none());
    after
        .chain(lost.map(|old| ColumnPlan { column: old.clone(), input: None, change: ColumnChange::Removed }))
        .collect()
}

/// The steps of a plan, as a [`Load`](super::Load) tells them: those that stage, then [`verify`](Self::verify),
/// then those that commit.
pub struct Steps<'a> {
    job: &'a Job,
    phase: &'static str,
    steps: Vec<Step>,
}

impl Steps<'_> {
    /// A step that has no SQL.
    pub fn say(&mut self, description: impl Into<String>) {
        self.show(description, None);
    }

    /// A step, with its SQL if it has any.
    pub fn show(&mut self, description: impl Into<String>, sql: Option<String>) {
        self.steps.push(Step { phase: self.phase, description: description.into(), sql });
    }

    /// A step that the adapter carries out, and spells.
    pub async fn send(&mut self, description: impl Into<String>, statement: Statement) -> Result<()> {
        let sql = self.job.target.writer.tables.explain(&statement).await?;
        self.show(description, sql);
        Ok(())
    }

    /// The steps of [`Job::alter`], if the table needs any.
    pub async fn alter(&mut self) -> Result<()> {
        let job = self.job;
        let Some(table) = job.existing().filter(|_| !job.shape.rewrites) else { return Ok(()) };
        let (mut rest, holder) =
            (job.alteration(Some(table))?, table.external.as_ref().map_or(&table.id, |it| &it.table));
        if !rest.added.is_empty() {
            self.send("add the new columns", Statement::AddColumns(holder.clone(), std::mem::take(&mut rest.added)))
                .await?;
        }
        if !rest.is_empty() && *holder == table.id {
            self.send(
                "declare the wider columns, and which have no type yet",
                Statement::Alter(Box::new(table.clone()), rest),
            )
            .await?;
        }
        Ok(())
    }

    /// Ends the staging, with the driver's checks of the rows if the engine can read them.
    pub async fn verify(&mut self, readable: Option<&Rows>) -> Result<()> {
        self.phase = "verify";
        if readable.is_some_and(|rows| is_counted(self.job, rows)) {
            self.say("check that the engine counts as many rows as were sent");
        }
        if let Some(rows) = readable.filter(|_| self.job.needs_key_check()) {
            self.send("look for a NULL or repeated key", Statement::FindBadKey(self.job.key_check(rows))).await?;
        }
        self.phase = "commit";
        Ok(())
    }
}
