//! Stopping on Ctrl-C and SIGTERM without leaving a query running.

use std::time::Duration;

use lakeql::{CancellationToken, Error, Outcome};

use crate::failure::Failure;
use crate::terminal::remark;

const LONGEST_CLEAN_UP: Duration = Duration::from_secs(5);
/// How long a signal may seem to have no effect.
pub const PATIENCE: Duration = Duration::from_millis(800);

/// Has the first signal cancel the token. A second one ends the process.
pub fn on_signal(stop: CancellationToken, json: bool) -> Result<(), Error> {
    let mut signals =
        Signals::listen().map_err(|error| Error::config(format!("cannot listen for signals: {error}")))?;
    tokio::spawn(async move {
        signals.next().await;
        stop.cancel();
        signals.next().await;
        let error = Error::cancelled("stopped by a second signal, before the clean-up had finished");
        std::process::exit(Failure::from(error.with_outcome(Outcome::Unknown)).report(json));
    });
    Ok(())
}

/// Says why a signal has not ended the process yet.
pub fn say_waiting(what: &str) {
    remark(format_args!("stopping: waiting for {what}; a second signal quits at once"));
}

/// Waits for the tasks that dropped queries leave to cancel them on the server.
pub async fn let_clean_up_finish(is_stopped: bool) {
    if tokio::time::timeout(PATIENCE, other_tasks()).await.is_err() {
        if is_stopped {
            say_waiting("the server to cancel its query");
        }
        _ = tokio::time::timeout(LONGEST_CLEAN_UP - PATIENCE, other_tasks()).await;
    }
}

async fn other_tasks() {
    const SIGNAL_TASK: usize = 1;
    while tokio::runtime::Handle::current().metrics().num_alive_tasks() > SIGNAL_TASK {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
