//! Running the write of `write` or `copy`, and saying what it did.

use std::time::{Duration, Instant};

use futures::TryStreamExt;
use indicatif::{DecimalBytes, HumanCount};
use lakeql::input::ReadProgress;
use lakeql::{CancellationToken, ColumnPlan, Error, Lake, LoadStrategy, Progress, Receipt, Records, TableId, Write};
use serde_json::{Value, json};

use super::{plan, print, progress, reading};
use crate::args::{LoadArgs, OutputArgs};
use crate::failure::Failure;
use crate::output::Output;
use crate::terminal::{counted, remark, say};

const ROWS_SHOWN: usize = 20;

pub struct Load<'a> {
    pub lake: Lake,
    pub mode: LoadStrategy,
    pub args: &'a LoadArgs,
    pub read: ReadProgress,
    pub stop: CancellationToken,
}

impl Load<'_> {
    pub async fn run(&self, write: Write) -> Result<(), Failure> {
        let write = self.args.apply_to_write(write);
        if self.args.dry_run {
            let plan = self.after_notes(reading(&self.stop, write.plan()).await)?;
            let (mode, location) = (&self.mode, &self.lake.source().location());
            say(if self.args.json {
                plan::json(&plan, mode, location).to_string()
            } else {
                plan::text(&plan, mode, location)
            });
            return Ok(());
        }
        let (start, written) = (Instant::now(), Progress::default());
        let receipt = self.after_notes(tokio::select! {
            result = write.progress(written.clone()).cancel_on(self.stop.clone()) => result,
            never = progress::show(written, &self.read, &self.stop) => match never {},
        })?;
        for ColumnPlan { column, change, .. } in receipt.columns.iter().filter(|_| !self.args.json) {
            remark(format_args!("note: column {} is {}, as {}", column.name, change.as_str(), column.ty));
        }
        receipt.warnings.iter().for_each(|warning| remark(format_args!("warning: {warning}")));
        let time = start.elapsed();
        say(if self.args.json { self.json(&receipt, time).to_string() } else { self.summary(&receipt, time) });
        if let Some(table) = receipt.tables.last().filter(|_| self.args.show) {
            // A failing status would invite a second run of a write that has landed.
            let shown = print(&self.stop, Output::open(&OutputArgs::default())?, self.first_rows(table)).await;
            if let Err(Failure::Error(error)) = shown {
                remark(format_args!("warning: the rows are written, but cannot be shown: {error}"));
            }
        }
        Ok(())
    }

    fn after_notes<T>(&self, result: T) -> T {
        self.read.notes().iter().for_each(|note| remark(format_args!("note: {note}")));
        result
    }

    async fn first_rows(&self, table: &TableId) -> Result<Records, Error> {
        let mut records = self.lake.source().read(table, None).await?;
        let (mut batches, mut wanted) = (Vec::new(), ROWS_SHOWN);
        while wanted > 0
            && let Some(batch) = records.try_next().await?
        {
            let taken = wanted.min(batch.num_rows());
            batches.push(batch.slice(0, taken));
            wanted -= taken;
        }
        Ok(Records::from_batches(records.schema().clone(), batches))
    }

    fn summary(&self, receipt: &Receipt, time: Duration) -> String {
        let place = format!("{} in {}", tables(receipt).join(" and "), self.lake.source().location());
        if receipt.new_files == Some(0) {
            return format!("no new files for {place}, so nothing changed");
        } else if receipt.already_loaded {
            return format!("already loaded: this load id is committed to {place}, so nothing changed");
        }
        let changes = [(receipt.inserted, "inserted"), (receipt.updated, "updated"), (receipt.deleted, "deleted")];
        let counts = changes.into_iter().filter(|_| self.mode.keys().is_some());
        let rejected = (Some(self.read.rejected()).filter(|rows| *rows > 0), "rejected");
        let mut details: Vec<_> =
            counts.chain([rejected]).filter_map(|(rows, fate)| Some(format!("{} {fate}", HumanCount(rows?)))).collect();
        details.extend(receipt.new_files.map(|files| counted(files, "new file")));
        details.extend((receipt.bytes > 0).then(|| DecimalBytes(receipt.bytes).to_string()));
        details.push(format!("{:.2} s", time.as_secs_f64()));
        let rows = match self.mode {
            LoadStrategy::Delete(_) => counted(receipt.rows, "key") + " from",
            _ => counted(receipt.rows, "row") + " to",
        };
        format!("{}: {rows} {place} ({}; {})", self.mode, receipt.guarantee, details.join(", "))
    }

    fn json(&self, receipt: &Receipt, time: Duration) -> Value {
        json!({
            "source": self.lake.source().location(),
            "tables": tables(receipt),
            "mode": self.mode.name(),
            "rows": receipt.rows,
            "inserted": receipt.inserted,
            "updated": receipt.updated,
            "deleted": receipt.deleted,
            "rejected": self.read.rejected(),
            "bytes": receipt.bytes,
            "files": receipt.files,
            "new_files": receipt.new_files,
            "guarantee": receipt.guarantee.as_str(),
            "already_loaded": receipt.already_loaded,
            "seconds": time.as_millis() as f64 / 1000.0,
            "columns": receipt.columns.iter().map(plan::column_json).collect::<Vec<_>>(),
            "notes": self.read.notes(),
            "warnings": receipt.warnings,
        })
    }
}

fn tables(receipt: &Receipt) -> Vec<String> {
    receipt.tables.iter().map(ToString::to_string).collect()
}
