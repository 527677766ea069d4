//! The library's side of `benchmarks/run`, which passes one job as JSON.

use std::io::BufReader;
use std::time::Instant;

use futures::TryStreamExt;
use lakeql::adapter::batch_bytes;
use lakeql::arrow::array::AsArray;
use lakeql::arrow::datatypes::Int64Type;
use lakeql::{Files, Input, LoadStrategy, Records};
use serde::{Deserialize, Serialize};
use serde_json::json;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
struct Job {
    source: String,
    work: Work,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Work {
    Write(Load),
    Query(String),
}

#[derive(Deserialize)]
struct Load {
    file: String,
    form: Form,
    table: String,
    storage: Option<String>,
    partition: Option<String>,
}

/// How the library is handed the rows.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    Files,
    Batches,
    Structs,
}

#[derive(Serialize, Deserialize)]
struct Event {
    id: i64,
    account: i64,
    amount: f64,
    channel: String,
    note: String,
    paid: bool,
}

#[tokio::main]
async fn main() -> Result {
    let job: Job = serde_json::from_str(&std::env::args().nth(1).ok_or("run this through benchmarks/run")?)?;
    match job.work {
        Work::Write(load) => write(&job.source, &load).await,
        Work::Query(sql) => query(&job.source, &sql).await,
    }
}

/// Rows in memory are timed from when they are there.
async fn write(source: &str, load: &Load) -> Result {
    let files = Files::new([&load.file]);
    let (elapsed, input_bytes) = match load.form {
        Form::Files => return append(source, load, files.into()).await,
        Form::Batches => {
            let records = files.read().await?;
            let (schema, batches) = (records.schema().clone(), records.try_collect::<Vec<_>>().await?);
            let (bytes, started) = (batches.iter().map(batch_bytes).sum(), Instant::now());
            // The caller's rows stay alive, as a peer's do.
            append(source, load, Records::from_batches(schema, batches.clone()).into()).await?;
            (started.elapsed(), bytes)
        }
        Form::Structs => {
            let lines = serde_json::Deserializer::from_reader(BufReader::new(std::fs::File::open(&load.file)?));
            let events: Vec<Event> = lines.into_iter().collect::<serde_json::Result<_>>()?;
            let started = Instant::now();
            append(source, load, Records::from_rows(&events)?.into()).await?;
            (started.elapsed(), 0_usize)
        }
    };
    println!("{}", json!({ "seconds": elapsed.as_secs_f64(), "input_bytes": input_bytes }));
    Ok(())
}

async fn append(source: &str, load: &Load, input: Input) -> Result {
    let lake = load.storage.iter().fold(lakeql::connect(source), lakeql::Connect::storage).await?;
    let write = lake.write(&load.table, input, LoadStrategy::Append);
    load.partition.as_deref().into_iter().fold(write, lakeql::Write::partition_by).await?;
    Ok(())
}

async fn query(source: &str, sql: &str) -> Result {
    let mut batches = lakeql::connect(source).await?.query(sql).await?;
    let (mut rows, mut sum) = (0, 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        sum += batch.column(0).as_primitive::<Int64Type>().iter().flatten().sum::<i64>();
    }
    println!("{}", json!({ "rows": rows, "first_column_sum": sum }));
    Ok(())
}
