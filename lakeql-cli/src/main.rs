//! The `lakeql` command: arguments and printing. The work is the library's.

mod args;
mod commands;
mod failure;
mod logging;
mod output;
mod stop;
mod terminal;

use std::panic::AssertUnwindSafe;
use std::process::exit;

use futures::FutureExt;
use lakeql::{CancellationToken, Error};

use crate::args::Cli;
use crate::failure::Failure;

fn main() {
    failure::quiet_panics();
    let cli = Cli::from_arguments().unwrap_or_else(|error| exit(failure::report_usage(&error)));
    logging::start(cli.verbose);
    let json = cli.command.prints_json();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap_or_else(|error| {
        exit(Failure::from(Error::config(format!("cannot start threads: {error}"))).report(json))
    });
    let status = runtime.block_on(async {
        let stop = CancellationToken::new();
        let run = async {
            stop::on_signal(stop.clone(), json)?;
            commands::run(cli, stop.clone()).await
        };
        let result = AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|_| Err(Failure::panicked()));
        let status = result.map_or_else(|failure| failure.report(json), |()| 0);
        stop::let_clean_up_finish(stop.is_cancelled()).await;
        status
    });
    // Dropping the runtime would wait for a thread that is blocked on standard input or output.
    exit(status)
}
