//! The progress bar of a write, and what it waits for after a signal.

use std::convert::Infallible;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use lakeql::input::ReadProgress;
use lakeql::{CancellationToken, Phase, Progress};

use crate::stop::{PATIENCE, say_waiting};
use crate::terminal::counted;

const REDRAW: Duration = Duration::from_millis(100);

/// Runs until it is dropped.
pub async fn show(written: Progress, read: &ReadProgress, stop: &CancellationToken) -> Infallible {
    stop.run_until_cancelled(draw(&written, read)).await;
    tokio::time::sleep(PATIENCE).await;
    loop {
        let phase = written.phase();
        say_waiting(match phase {
            Phase::Looking => "the catalog to answer",
            Phase::Staging => "the statement or upload that is under way to stop",
            Phase::Committing => "the outcome of the commit",
            _ => "the staged rows to be removed",
        });
        while written.phase() == phase {
            tokio::time::sleep(REDRAW).await;
        }
    }
}

/// Draws on standard error, if that is a terminal.
async fn draw(written: &Progress, read: &ReadProgress) -> Infallible {
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        return std::future::pending().await;
    }
    loop {
        tokio::time::sleep(REDRAW).await;
        let template = match read.bytes_total() {
            Some(total) => {
                bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(read.bytes_read());
                });
                "{spinner} {elapsed:>3} {bar:20} {wide_msg}"
            }
            None => "{spinner} {elapsed:>3} {wide_msg}",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
        let rate = HumanCount((written.rows() as f64 / bar.elapsed().as_secs_f64()) as u64);
        bar.set_message(match written.rows() {
            0 if read.bytes_read() > 0 => "finding the column types".into(),
            rows => format!("{}, {} sent, {rate} rows/s", counted(rows, "row"), DecimalBytes(written.bytes())),
        });
        bar.tick();
    }
}
