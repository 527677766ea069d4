//! What the driver makes of a strategy's answers.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use serde_json::json;

use super::{Fate, Job, Load, Settings, Staged, Steps, Strategy, Target, Task, Terms};
use crate::adapter::{Batches, Capabilities, DataSource, Effect, LoadMark, Replace, Writer};
use crate::mock::{MockDataSource, MockWrites};
use crate::{
    Column, ColumnType, Error, Input, Lake, LoadStrategy, Maintenance, Outcome, Receipt, Records, Result, SchemaId,
};

/// Answers each commit with the next of its fates, and writes down what it is asked.
#[derive(Clone)]
struct Scripted {
    source: Arc<dyn DataSource>,
    settings: Settings,
    fates: Vec<Fate>,
    /// Whether it reads the rows that it is given, or says that there were none.
    reads: bool,
    calls: Arc<Mutex<Vec<&'static str>>>,
}

#[async_trait]
impl Strategy for Scripted {
    const NAME: &'static str = "scripted";
    type Findings = ();

    fn source(&self) -> &Arc<dyn DataSource> {
        &self.source
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    async fn look(&self, _: &Task) -> Result<(Terms, ())> {
        Ok((Terms { runs_queries: true, ..Terms::default() }, ()))
    }

    async fn begin(&self, _: Arc<Job>, (): ()) -> Result<Box<dyn Load>> {
        Ok(Box::new(self.clone()))
    }

    async fn sweep(&self, _: &Target, _: Maintenance) -> Result<()> {
        unreachable!()
    }

    async fn remove(&self, _: &Target) -> Result<()> {
        unreachable!()
    }
}

#[async_trait]
impl Load for Scripted {
    async fn plan(&self, _: &mut Steps<'_>) -> Result<()> {
        unreachable!()
    }

    async fn stage(&mut self, rows: Batches) -> Result<Staged> {
        let count = rows.try_fold(0, async |sum, batch| Ok(sum + batch.num_rows() as u64));
        Ok(Staged { rows: Some(if self.reads { count.await? } else { 0 }), ..Staged::default() })
    }

    async fn commit(&mut self, _: Option<&LoadMark>) -> Fate {
        self.calls.lock().unwrap().push("commit");
        self.fates.remove(0)
    }

    async fn finish(self: Box<Self>, fate: &Fate) -> Result<()> {
        self.calls.lock().unwrap().push(if fate.is_loaded() { "finish loaded" } else { "finish fenced" });
        Ok(())
    }
}

async fn write(input: impl Into<Input>, reads: bool, fates: Vec<Fate>) -> (Result<Receipt>, Vec<&'static str>) {
    let (mut source, mut tables) = (MockDataSource::new(), MockWrites::new());
    tables.expect_query_columns().return_const(Ok(Some(vec![Column::new("id", ColumnType::Int64)])));
    let capabilities = Capabilities { replace: Replace::Rows, ..Capabilities::basic("mock") };
    source.expect_resolve().return_const(Ok(SchemaId { catalog: None, name: "s".into() }.table("t")));
    source.expect_writer().return_const(Ok(Writer::new(capabilities, Arc::new(tables))));
    let strategy =
        Scripted { source: Arc::new(source), settings: Settings::default(), fates, reads, calls: Arc::default() };
    let result =
        Lake::new(strategy.source.clone(), Arc::new(strategy.clone())).write("t", input, LoadStrategy::Append).await;
    (result, strategy.calls.lock().unwrap().clone())
}

fn row() -> Records {
    Records::from_json(&[json!({"id": 1})]).unwrap()
}

#[tokio::test]
async fn the_fate_decides_the_outcome_and_a_load_in_doubt_may_not_clean_up() {
    let (result, calls) = write(row(), true, vec![Fate::InDoubt(Error::network("no reply"))]).await;
    assert_eq!((result.unwrap_err().outcome(), calls), (Outcome::Unknown, vec!["commit"]));

    let stopped = Error::timeout("stopped").with_outcome(Outcome::Unknown);
    let (result, calls) = write(row(), true, vec![Fate::Fenced(stopped)]).await;
    assert_eq!((result.unwrap_err().outcome(), calls), (Outcome::Unchanged, vec!["commit", "finish fenced"]));
}

#[tokio::test]
async fn a_clash_is_committed_again_from_the_same_staging() {
    let fates = vec![Err(Error::conflict("a rival")).into(), Ok(Effect::default()).into()];
    let (result, calls) = write(row(), true, fates).await;
    assert_eq!((result.unwrap().rows, calls), (1, vec!["commit", "commit", "finish loaded"]));
}

#[tokio::test]
async fn a_load_that_staged_nothing_is_not_told_that_it_landed() {
    let (result, calls) = write(Input::query("SELECT id FROM empty"), false, Vec::new()).await;
    assert_eq!((result.unwrap().rows, calls), (0, vec!["finish fenced"]));
}

#[tokio::test]
async fn rows_that_a_strategy_did_not_stage_fail_the_write() {
    for (input, reads) in [(Input::query("SELECT id FROM other"), true), (row().into(), false)] {
        let (result, calls) = write(input, reads, Vec::new()).await;
        assert_eq!((result.unwrap_err().outcome(), calls), (Outcome::Unchanged, vec!["finish fenced"]));
    }
}
