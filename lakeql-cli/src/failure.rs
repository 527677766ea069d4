//! How a command that failed ends: its message, its JSON and its exit status.

use std::sync::OnceLock;

use lakeql::{Error, Outcome};
use serde_json::{Value, json};

use crate::terminal::{printable, remark, say};

/// The library's names for options, and the flags that set them.
const FLAGS: &[(&str, &str)] = &[
    ("let the write do so with `create`", "leave out --no-create"),
    ("the `insert` strategy", "--strategy insert"),
    ("the `storage` strategy", "--storage URL"),
    ("se the storage strategy", "se the storage strategy (--storage URL)"),
    ("truncate_timestamps (--truncate-timestamps)", "--truncate-timestamps"),
    ("Schema `evolve`", "--schema evolve"),
    ("schema `evolve`", "--schema evolve"),
    ("schema `replace`", "--schema replace"),
    ("`allow_empty`", "--allow-empty"),
    ("`auto_increment`", "--auto-increment"),
    ("`config`", "--config"),
    ("`delete_missing`", "--delete-missing"),
    ("`delete_when`", "--delete-when"),
    ("`new_files`", "--new-files"),
    ("`iceberg_catalog`", "--iceberg-catalog"),
    ("`keep_last`", "--keep-last"),
    ("A load id makes", "--load-id makes"),
    ("`partition_by`", "--partition-by"),
    ("`publish`", "--publish"),
    ("`staging_catalog`", "--staging-catalog"),
    ("`storage`", "--storage"),
    ("`version_column`", "--version-column"),
];

static FIRST_PANIC: OnceLock<String> = OnceLock::new();

pub enum Failure {
    /// The arguments do not go together.
    Usage(String),
    /// Whoever read the output has seen enough.
    OutputClosed,
    /// The errors are printed, and this sums them up.
    Reported(String),
    Error(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Failure {
    pub fn panicked() -> Self {
        let cause = FIRST_PANIC.get().map_or("", String::as_str);
        Error::unsupported(format!("lakeql met a bug of its own: {cause}")).with_outcome(Outcome::Unknown).into()
    }

    /// Prints the failure and gives the exit status.
    pub fn report(self, json: bool) -> i32 {
        let (error, status) = match self {
            Self::OutputClosed => return 0,
            Self::Reported(summary) => {
                remark(format_args!("error: {summary}"));
                return 1;
            }
            Self::Usage(message) => (Error::config(message), 2),
            Self::Error(error) => (error, 1),
        };
        print_error(&error);
        if json {
            say(json!({ "error": error_json(&error) }));
        }
        status
    }
}

pub fn print_error(error: &Error) {
    let message = in_flags(error.message());
    match error.outcome() {
        Outcome::Unchanged => remark(format_args!("error: {message}")),
        outcome => remark(format_args!("error: {message} (outcome: {})", outcome.as_str())),
    }
}

/// A message of the library, with the flags that set the options that it names.
pub fn in_flags(message: &str) -> String {
    FLAGS.iter().fold(message.into(), |message, (name, flag)| message.replace(name, flag))
}

/// Prints help, the version or what is wrong with the arguments, and gives the exit status.
pub fn report_usage(error: &clap::Error) -> i32 {
    let text = error.to_string();
    if printable(&text) == text {
        let _ = error.print();
    } else {
        remark(text.trim_end());
    }
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        say(json!({ "error": error_json(&Error::config(cause.split_whitespace().collect::<Vec<_>>().join(" "))) }));
    }
    error.exit_code()
}

/// Keeps a panic's message for the one line that reports it, in place of a backtrace.
pub fn quiet_panics() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::debug!("{panic}");
        FIRST_PANIC.get_or_init(|| panic.to_string().replace('\n', " "));
    }));
}

pub fn error_json(error: &Error) -> Value {
    json!({
        "kind": error.kind().as_str(),
        "outcome": error.outcome().as_str(),
        "retryable": error.is_retryable(),
        "message": in_flags(error.message()),
    })
}
