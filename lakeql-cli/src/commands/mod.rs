//! What each command does.

mod inspect;
mod load;
mod plan;
mod progress;
mod upkeep;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use clap::CommandFactory;
use lakeql::input::ReadProgress;
use lakeql::{CancellationToken, Error, Maintenance, Outcome, Records, SqlOutput, Write};
use tokio::io::AsyncReadExt;

use self::load::Load;
use self::upkeep::Maintain;
use crate::args::{Cli, Command};
use crate::failure::Failure;
use crate::output::Output;
use crate::terminal::{counted, say};

const DRY_RUN: &str = "This was a dry run: nothing changed.";

pub async fn run(cli: Cli, stop: CancellationToken) -> Result<(), Failure> {
    let source = cli.connect(&cli.source);
    match &cli.command {
        Command::Write { load, input } => {
            let (mode, files) = (load.load_strategy()?, input.files().storage_options(source.storage_options()?));
            let lake = load.apply_to_source(source).await?;
            let read = files.progress();
            let write = lake.write(&load.table, files, mode.clone());
            Load { lake, mode, args: load, read, stop }.run(write).await
        }
        Command::Copy { from, query, cursor, load } => {
            let mode = load.load_strategy()?;
            let query = reading(&stop, statement(query)).await?;
            let lake = load.apply_to_source(source).await?;
            let from = if *from == cli.source { lake.clone() } else { cli.connect(from).await? };
            let write = cursor.iter().fold(lake.copy(&from, &query, &load.table, mode.clone()), Write::cursor);
            Load { lake, mode, args: load, read: ReadProgress::default(), stop }.run(write).await
        }
        Command::Sql { sql, output } => {
            let (output, sql) = (Output::open(output)?, reading(&stop, statement(sql)).await?);
            let lake = source.await?;
            let result = changing(&stop, lake.sql(&sql)).await?;
            reading(&stop, print_result(result, output)).await
        }
        Command::Read { table, as_of, output } => {
            let (output, lake) = (Output::open(output)?, source.await?);
            print(&stop, output, lake.read(table, *as_of)).await
        }
        Command::List { name, schemas, catalogs, output } => {
            let (output, lake) = (Output::open(output)?, source.await?);
            match (catalogs, schemas) {
                (true, _) => print(&stop, output, inspect::catalogs(&lake)).await,
                (_, true) => print(&stop, output, inspect::schemas(&lake, name.as_deref())).await,
                _ => print(&stop, output, inspect::tables(&lake, name.as_deref())).await,
            }
        }
        Command::Describe { table, output } => {
            let (output, lake) = (Output::open(output)?, source.await?);
            print(&stop, output, inspect::describe(&lake, table)).await
        }
        Command::History { table, output } => {
            let (output, lake) = (Output::open(output)?, source.await?);
            print(&stop, output, inspect::history(&lake, table)).await
        }
        Command::Restore { table, as_of, json, upkeep } => {
            upkeep::restore(&upkeep.apply(source).await?, table, *as_of, *json, &stop).await
        }
        Command::Maintain { name, schema, json, retain, dry_run, upkeep } => {
            let options = Maintenance::default().retain(*retain).dry_run(*dry_run);
            Maintain { lake: upkeep.apply(source).await?, options, json: *json, stop }.run(name, *schema).await
        }
        Command::Drop { table, upkeep } => {
            let lake = upkeep.apply(source).await?;
            let done = changing(&stop, lake.drop_table(table)).await?;
            upkeep::print_chores(&lake, &lake.resolve(table)?, &done);
            Ok(())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "lakeql", &mut script);
            // `generate` panics on a closed pipe.
            let _ = std::io::Write::write_all(&mut std::io::stdout(), &script);
            Ok(())
        }
    }
}

/// Runs work that changes nothing until a signal comes. Dropping it cancels its query.
async fn reading<T, E: From<Error>>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::cancelled("stopped by a signal").into()))
}

/// As [`reading`], for work that may have taken effect by then.
async fn changing<T>(stop: &CancellationToken, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let stopped = || Error::cancelled("stopped by a signal; a change that was under way may have been made");
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(stopped().with_outcome(Outcome::Unknown)))
}

async fn print(
    stop: &CancellationToken,
    output: Output,
    records: impl Future<Output = Result<Records, Error>>,
) -> Result<(), Failure> {
    reading(stop, async { output.write(records.await?).await }).await
}

async fn print_result(result: SqlOutput, output: Output) -> Result<(), Failure> {
    match result {
        SqlOutput::Rows(records) => return output.write(records).await,
        SqlOutput::Done(Some(rows)) if output.is_for_people() => say(counted(rows, "row") + " affected"),
        SqlOutput::Done(None) if output.is_for_people() => say("done"),
        SqlOutput::Done(rows) => {
            let rows = Int64Array::from(vec![rows.map(u64::cast_signed)]);
            return output.write(records([("rows", Arc::new(rows))])?).await.map_err(|failure| match failure {
                Failure::Error(error) => error.with_outcome(Outcome::Committed).into(),
                other => other,
            });
        }
    }
    Ok(())
}

fn records<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<Records, Error> {
    Ok(RecordBatch::try_from_iter(columns)?.into())
}

/// The SQL of an argument, which is `-` for standard input.
async fn statement(argument: &str) -> Result<String, Error> {
    if argument != "-" {
        return Ok(argument.into());
    }
    let mut sql = String::new();
    let read = tokio::io::stdin().read_to_string(&mut sql).await;
    read.map_err(|error| Error::input(format!("cannot read SQL from standard input: {error}")))?;
    Ok(sql.trim_start_matches('\u{feff}').into())
}
