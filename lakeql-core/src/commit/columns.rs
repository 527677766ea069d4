//! Fitting the staged rows to the table as it is at the commit.

use super::guard::Guard;
use super::{Committer, Setback};
use crate::pipeline::route::is_view;
use crate::pipeline::{Job, Route};
use crate::recovery::{Intent, Naming, Proof};
use crate::{Column, Error, Result, SchemaMode, Statement, TableInfo};

impl Committer<'_> {
    /// Adds the columns that the table lacks, and returns it as it then is.
    pub(super) async fn fit_columns(
        &mut self,
        guard: &mut Guard<'_>,
        current: Option<TableInfo>,
    ) -> Result<Option<TableInfo>, Setback> {
        let (job, target) = (self.job, &self.job.target);
        let missing = missing_columns(job, current.as_ref()).map_err(Setback::Final)?;
        let is_replaced = job.is_full_load() && target.swaps();
        let Some(table) = current.as_ref().filter(|_| !missing.is_empty() && !is_replaced) else {
            return Ok(current);
        };
        if matches!(job.route, Route::Generation(_) | Route::AppendObject(_) | Route::AppendFiles) {
            super::external::live_folder(target, table).await?;
        }
        let holder = table.external.as_ref().map_or(&table.id, |files| &files.table).clone();
        target.execute(Statement::AddColumns { table: holder.clone(), columns: missing.clone() }).await?;
        self.added.extend(missing.iter().map(|column| column.name.clone()));
        if is_view(table) {
            let mut definition = table.definition.clone();
            definition.columns.extend(missing);
            // If this came late, it would point the view back at files that a full load has superseded.
            let publish = Statement::PublishView { view: table.id.clone(), table: holder, definition, replace: true };
            let publish = target.submit(publish).await?;
            let naming = Naming { ticket: publish.ticket_id(), ..Naming::default() };
            self.guarded(guard, Intent { load: None, naming, ..self.intent(Proof::None) }, publish.start()).await?;
            if let Some(error) = self.late_failure.take() {
                return Err(Setback::Final(error));
            }
        }
        // Another writer may have added one of them first, with another type.
        let current = target.describe().await?;
        match missing_columns(job, current.as_ref()).map_err(Setback::Final)?.first() {
            Some(column) => Err(Setback::Final(changed(job, format!("it lost the column {}", column.name)))),
            None => Ok(current),
        }
    }
}

/// The columns to add to the table. Fails if it has changed so that the staged rows no longer fit.
fn missing_columns(job: &Job, current: Option<&TableInfo>) -> Result<Vec<Column>> {
    let Some(table) = current else {
        return if job.existing.is_none() { Ok(Vec::new()) } else { Err(changed(job, "it was dropped".into())) };
    };
    let route = Route::choose(&job.target, current, &job.load, &job.options)?;
    let same_kind = match job.route {
        Route::Statements | Route::External => !is_view(table),
        Route::TableFiles => true,
        Route::Generation(_) | Route::AppendObject(_) | Route::AppendFiles => !route.is_read_by_engine(),
    };
    if !same_kind {
        return Err(changed(job, "it is another kind of table".into()));
    }
    if job.options.schema == SchemaMode::Replace {
        return Ok(Vec::new());
    }
    let planned = &job.shape.definition;
    if job.existing.as_ref().is_some_and(|existing| existing.definition == table.definition) {
        return Ok(job.shape.added.clone());
    }
    let lays_out = !job.route.is_read_by_engine() || !planned.partitioning.is_empty();
    if lays_out && table.definition.partitioning != planned.partitioning {
        return Err(changed(job, "it is partitioned differently".into()));
    }
    let redefines = job.is_full_load() && matches!(job.route, Route::Generation(_));
    let mut gained = table.definition.columns.iter().filter(|column| planned.column(&column.name).is_none());
    if let Some(column) = gained.find(|column| redefines || !column.nullable) {
        return Err(changed(job, format!("it has a new column {}", column.name)));
    }
    let mut missing = Vec::new();
    for column in job.shape.sent.iter().chain(job.auto_increment().and_then(|name| planned.column(name))) {
        let may_add = job.options.schema == SchemaMode::Evolve || job.shape.added.contains(column);
        match table.definition.column(&column.name) {
            Some(found) if found.ty == column.ty && (found.nullable || !column.nullable) => {}
            Some(found) => return Err(changed(job, format!("its column {} is now a {}", found.name, found.ty))),
            None if may_add => missing.push(column.clone()),
            None => return Err(changed(job, format!("it has no column {}", column.name))),
        }
    }
    Ok(missing)
}

fn changed(job: &Job, how: String) -> Error {
    Error::conflict(format!("another writer changed {} during this write: {how}", job.target.id)).advise("Write again")
}
