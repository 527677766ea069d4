//! A table as a write finds it, before the input is opened.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::route::{check_options, is_view};
use super::{Job, Pipeline, Route, Target, until_cancelled};
use crate::conform::{Conformer, Fill, Matching, Shape, refused_name};
use crate::recovery::{self, Seen, check_same_input};
use crate::stage::Supply;
use crate::{
    Column, Error, FileSupport, Guarantee, Ident, Input, LoadMark, LoadStrategy, Publish, Records, Result, SchemaId,
    SchemaMode, StorageKey, TableInfo, TableName, WriteOptions,
};

#[derive(Clone)]
pub(super) struct Destination {
    pub target: Target,
    /// Never `FullLoadAppend`, which is two destinations.
    load: LoadStrategy,
    options: WriteOptions,
    history: bool,
    existing: Option<TableInfo>,
    route: Route,
    recorded: Option<i64>,
    late_object: Option<StorageKey>,
}

pub(super) enum Opened {
    Records(Records),
    /// A query that runs inside the engine.
    Query(Box<Job>, Supply),
}

impl Destination {
    /// The tables of a write, in the order of their commits. With `recover`, what dead writers
    /// left is settled first where it could mislead.
    pub async fn all(
        pipeline: Arc<Pipeline>,
        table: &TableName,
        load: &LoadStrategy,
        options: &WriteOptions,
        recover: bool,
    ) -> Result<Vec<Self>> {
        check_options(load, options)?;
        let table = pipeline.source.resolve(table)?;
        let suffixed = |suffix: &str| table.schema.table(format!("{}{suffix}", table.name.as_str()));
        let tables = match load {
            LoadStrategy::FullLoadAppend => {
                vec![
                    (suffixed("_all"), LoadStrategy::Append, true),
                    (suffixed("_latest"), LoadStrategy::FullLoad, false),
                ]
            }
            load => vec![(table, load.clone(), false)],
        };
        let find = tables.into_iter().map(|(id, load, history)| {
            let (pipeline, mut options) = (pipeline.clone(), options.clone());
            for (name, value) in &pipeline.settings.table_properties {
                options.table_properties.entry(name.clone()).or_insert_with(|| value.clone());
            }
            if history && options.schema == SchemaMode::Replace {
                options.schema = SchemaMode::Evolve;
            }
            async move {
                let target = Target::open(pipeline, id, options.load_id.as_ref(), options.cancel.clone()).await?;
                let Seen { table: existing, recorded, late_object } = match recover {
                    true => recovery::look(&target, &options).await?,
                    false => Seen { table: target.describe().await?, ..Seen::default() },
                };
                let route = Route::choose(&target, existing.as_ref(), &load, &options)?;
                Ok(Self { target, load, options, history, existing, route, recorded, late_object })
            }
        });
        futures::future::join_all(find).await.into_iter().collect()
    }

    pub fn guarantee(&self) -> Guarantee {
        let partitioned = match &self.existing {
            Some(table) => !table.definition.partitioning.is_empty(),
            None => self.options.partition_by.is_some(),
        };
        self.route.guarantee(&self.target, self.existing.as_ref(), &self.load, partitioned)
    }

    /// Opens the input, with the types of the table that it must fit.
    pub async fn open(destinations: &[Self], input: Input) -> Result<Opened> {
        let last = &destinations[destinations.len() - 1];
        let open = async {
            match input {
                Input::Records(records) => Ok(Opened::Records(records)),
                Input::Deferred(input) => {
                    let mut fixed = destinations.iter().rev().filter(|_| last.options.schema != SchemaMode::Replace);
                    let table = fixed.find_map(|destination| destination.existing.as_ref());
                    input.open(table.map_or(&[], |table| &table.definition.columns)).await.map(Opened::Records)
                }
                Input::Query(sql) => match destinations {
                    [only] if let Some(opened) = only.inside_engine(&sql).await? => Ok(opened),
                    _ => last.target.source().query(&sql).await.map(Opened::Records),
                },
            }
        };
        until_cancelled(&last.target.cancel, open).await
    }

    /// The job for a query whose rows need nothing that only the client can do.
    async fn inside_engine(&self, sql: &str) -> Result<Option<Opened>> {
        if !(self.route.is_read_by_engine() || self.route == Route::TableFiles) || self.options.truncate_timestamps {
            return Ok(None);
        }
        let Some(result) = self.target.source().query_columns(sql).await? else {
            return Ok(None);
        };
        if result.iter().any(|column| !column.ty.is_writable()) {
            return Ok(None);
        }
        let schema = Column::to_arrow_schema(&result);
        // Refuses repeated names, as for any other input.
        Column::from_arrow_schema(&schema)?;
        let job = Self { route: Route::Statements, ..self.clone() }.into_job(&result).await?;
        // Refuses the types that no value could cross.
        Conformer::new(&job, &schema, chrono::Utc::now())?;
        let source = |fill: &Fill| if let Fill::Input(at) = fill { Some(result[*at].clone()) } else { None };
        let columns: Option<Vec<_>> = job.shape.fills.iter().map(source).collect();
        Ok(columns.map(|columns| Opened::Query(Box::new(job), Supply::Query { sql: sql.into(), columns })))
    }

    /// The table that input with no rows empties, if any, and the columns to empty it with.
    pub async fn for_empty_input(all: Vec<Self>, mut schema: SchemaRef) -> Result<(Vec<Self>, SchemaRef)> {
        let mut emptied = Vec::new();
        for mut destination in all {
            let Self { target, load, options, existing, recorded, .. } = &mut destination;
            if !super::empties_table(target, load, options)? {
                // Only loads that had rows are recorded.
                let mark = options.load_id.clone().map(|id| LoadMark { id, fingerprint: -1 });
                recorded.map_or(Ok(()), |recorded| check_same_input(target, mark.as_ref(), recorded))?;
                continue;
            }
            let keeps_columns = options.schema == SchemaMode::Strict || schema.fields().is_empty();
            if let Some(table) = existing.as_ref().filter(|_| keeps_columns) {
                (options.schema, options.partition_by, options.auto_increment) = (SchemaMode::Strict, None, None);
                let columns: Vec<_> = table.definition.columns.iter().filter(|c| c.ty.is_writable()).cloned().collect();
                schema = Column::to_arrow_schema(&columns);
            }
            if destination.route == Route::External {
                destination.route = Route::Statements;
            }
            emptied.push(destination);
        }
        Ok((emptied, schema))
    }

    pub async fn into_job(self, input: &[Column]) -> Result<Job> {
        let guarantee = self.guarantee();
        let Self { target, load, options, history, existing, route, recorded, late_object } = self;
        let types = route.types(&target, existing.as_ref());
        let mut definition = existing.as_ref().map(|table| table.definition.clone());
        if route == Route::Generation(Publish::Table) && existing.as_ref().is_some_and(is_view) {
            for column in definition.iter_mut().flat_map(|definition| &mut definition.columns) {
                column.ty = types.stored_type(&column.ty);
            }
        }
        let matching = Matching {
            table: &target.id,
            input,
            existing: definition.as_ref(),
            capabilities: &target.capabilities,
            types,
            load: &load,
            options: &options,
            history,
            all_columns: !route.is_read_by_engine(),
        };
        let shape = matching.shape()?;
        let (staging, parallel_inserts) = staging_place(&target, &route, &shape).await?;
        Ok(Job {
            target,
            load,
            options,
            existing,
            route,
            guarantee,
            recorded,
            late_object,
            shape,
            staging,
            parallel_inserts,
        })
    }
}

/// The schema for the staging table, and how many statements may fill it at a time.
async fn staging_place(target: &Target, route: &Route, shape: &Shape) -> Result<(SchemaId, usize)> {
    let schema = target.staging_schema();
    let capabilities = match schema.catalog == target.id.schema.catalog || !route.is_read_by_engine() {
        true => target.capabilities.clone(),
        false => target.source().capabilities(&schema).await.map_err(|error| error.context("`staging_catalog`"))?,
    };
    if *route == Route::External && capabilities.files == FileSupport::None {
        let catalog = schema.catalog.unwrap_or_else(|| Ident::new("the source"));
        return Err(Error::config(format!(
            "files reach {} through a temporary external table, which {catalog} ({}) cannot hold. Set \
             `staging_catalog` to a catalog that can, such as a Hive one, or use the `insert` strategy",
            target.id, capabilities.label,
        )));
    }
    let holds = |column: &Column| {
        capabilities.types.stored_type(&column.ty) == column.ty && refused_name(&capabilities, column, false).is_none()
    };
    // A staging catalog that would change a value is passed over.
    if *route == Route::Statements && !shape.sent.iter().all(holds) && schema.catalog != target.id.schema.catalog {
        return Ok((target.id.schema.clone(), target.capabilities.parallel_inserts));
    }
    Ok((schema, capabilities.parallel_inserts))
}
