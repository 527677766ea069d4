//! The one error type: what went wrong, whether a retry can help, and what became of the table.

use std::fmt;
use std::sync::Arc;

/// A result whose error is lakeql's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or option is missing or wrong.
    Config,
    /// The input cannot be read, or a value cannot be stored exactly.
    Input,
    /// The input's columns do not fit the table's.
    Schema,
    /// A key or NOT NULL rule is broken.
    Constraint,
    /// Credentials are missing or refused, or access is denied.
    Auth,
    /// The engine rejected or failed a statement.
    Query,
    /// The engine could not be reached.
    Network,
    /// A time limit passed.
    Timeout,
    /// The caller stopped the work.
    Cancelled,
    /// Another writer got in the way.
    Conflict,
    /// Object storage failed.
    Storage,
    /// The source or catalog cannot do what was asked.
    Unsupported,
}

impl ErrorKind {
    /// The lower-case name, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Input => "input",
            Self::Schema => "schema",
            Self::Constraint => "constraint",
            Self::Auth => "auth",
            Self::Query => "query",
            Self::Network => "network",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Conflict => "conflict",
            Self::Storage => "storage",
            Self::Unsupported => "unsupported",
        }
    }
}

/// What a failed write did to the table's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The rows are as they were.
    Unchanged,
    /// Part of the write is visible; the message says which.
    Partial,
    /// The write landed, and something after the commit failed.
    Committed,
    /// The commit may or may not have happened; the message says how to check.
    Unknown,
}

impl Outcome {
    /// The lower-case name, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Partial => "partial",
            Self::Committed => "committed",
            Self::Unknown => "unknown",
        }
    }
}

/// A cause that the write pipeline reacts to. Adapters set it with [`Error::with_condition`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The table or view to be created exists.
    AlreadyExists,
    /// The table, view or schema does not exist.
    NotFound,
    /// One statement would write more partitions than the engine allows.
    TooManyPartitions,
    /// SQL that would change something was given where only a query may run.
    NotAQuery,
    /// A row does not have the types that a guess from the first rows expected.
    WrongGuess,
    /// Nobody can tell whether an earlier run of this load id landed, or will. The outcome is always unknown.
    EarlierRunUnknown,
    /// The table has this load id already, for other input.
    LoadIdTaken,
}

/// Every failure in lakeql. Its message is complete, and never holds a secret.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    outcome: Outcome,
    retryable: bool,
    condition: Option<Condition>,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// The source is left out: another crate's `Debug` may show what its message hides.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, outcome, retryable, condition, message, source: _ } = self;
        write!(f, "{kind:?}({message:?}, {outcome:?}, retryable: {retryable}, condition: {condition:?})")
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// An error that left the table unchanged. Network, timeout and conflict errors are retryable.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            outcome: Outcome::Unchanged,
            retryable: matches!(kind, ErrorKind::Network | ErrorKind::Timeout | ErrorKind::Conflict),
            condition: None,
            message: message.into(),
            source: None,
        }
    }

    constructors! {
        config => Config, input => Input, schema => Schema, constraint => Constraint,
        auth => Auth, query => Query, network => Network, timeout => Timeout,
        cancelled => Cancelled, conflict => Conflict, storage => Storage, unsupported => Unsupported,
    }

    /// The error for a table that should exist.
    pub fn missing_table(table: &crate::TableId) -> Self {
        Self::schema(format!("table {table} does not exist")).with_condition(Condition::NotFound)
    }

    /// The refusal of SQL that would change something, naming what was found in it.
    pub fn not_a_query(found: impl fmt::Display) -> Self {
        Self::unsupported(format!("only a query can run here, not {found}")).with_condition(Condition::NotAQuery)
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What became of the table's rows.
    pub fn outcome(&self) -> Outcome {
        if self.condition == Some(Condition::EarlierRunUnknown) { Outcome::Unknown } else { self.outcome }
    }

    /// Whether the same call may succeed later. Unless the outcome is
    /// [`Outcome::Unchanged`], a retry is safe only under a load id.
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    /// The cause that the pipeline reacts to, if it is one of those.
    pub fn condition(&self) -> Option<Condition> {
        self.condition
    }

    /// The message, as `Display` prints it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Sets the outcome.
    #[must_use]
    pub fn with_outcome(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    /// Sets whether a retry can help.
    #[must_use]
    pub fn with_retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    /// Sets the condition, or with `None` clears it.
    #[must_use]
    pub fn with_condition(self, condition: impl Into<Option<Condition>>) -> Self {
        Self { condition: condition.into(), ..self }
    }

    /// Keeps the error that caused this one, for [`source`](std::error::Error::source). It must hold no secret.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    /// Puts `context: ` before the message.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Adds a sentence, such as a remedy, after the message.
    #[must_use]
    pub fn advise(self, advice: impl fmt::Display) -> Self {
        Self { message: format!("{}. {advice}", self.message.trim_end_matches('.')), ..self }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::input(error.to_string()).with_source(error)
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn the_source_outlives_context_and_cloning_and_stays_out_of_debug() {
        let error = Error::storage("no room").with_source(std::io::Error::other("inner")).context("upload").clone();
        assert!(error.source().unwrap().is::<std::io::Error>());
        assert!(!format!("{error:?}").contains("inner"));
    }
}
