//! The error of a statement that Trino reports as failed, with a true kind and outcome.

use std::iter::successors;

use lakeql_core::{Condition, Error, ErrorKind, Outcome};
use trino_rust_client::{FailureInfo, QueryError};

use super::Stakes;
use super::failure::shorten;

/// In the stack of a statement that only defines things.
const DDL: &str = "DataDefinitionExecution";
const PURGE_SETTING: &str = "polaris.config.drop-with-purge.enabled";

/// A check inside one of our statements, which fails it through `fail()`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Refusal {
    KeyExists,
    InexactValue,
    RowsMissing,
}

impl Refusal {
    const ALL: [Self; 3] = [Self::KeyExists, Self::InexactValue, Self::RowsMissing];

    /// A call that fails the statement. `message` is an expression, and must not be a constant, which
    /// the planner would evaluate.
    pub fn raise(self, message: &str) -> String {
        format!("fail('{}' || {message})", self.marker())
    }

    fn marker(self) -> String {
        format!("lakeql {}: ", self.kind().as_str())
    }

    fn kind(self) -> ErrorKind {
        match self {
            Self::KeyExists => ErrorKind::Constraint,
            Self::InexactValue => ErrorKind::Input,
            Self::RowsMissing => ErrorKind::Storage,
        }
    }
}

/// Whether this error name means that the statement was stopped from outside, perhaps as it committed.
pub(crate) fn is_interruption(name: &str) -> bool {
    matches!(name, "USER_CANCELED" | "ADMINISTRATIVELY_KILLED" | "ABANDONED_QUERY" | "EXCEEDED_TIME_LIMIT")
}

/// Whether this is Polaris's refusal to delete the files of what is dropped, which Trino always asks for.
pub(crate) fn refuses_purge(error: &Error) -> bool {
    error.kind() == ErrorKind::Config && error.message().contains(PURGE_SETTING)
}

/// The exceptions behind an error, outermost first.
struct Causes<'a>(Vec<&'a FailureInfo>);

impl Causes<'_> {
    fn have(&self, class: &str) -> bool {
        self.0.iter().any(|cause| cause.ty.ends_with(class))
    }

    fn arose_in(&self, code: &str) -> bool {
        self.0.iter().flat_map(|cause| &cause.stack).any(|frame| frame.contains(code))
    }

    fn root_message(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|cause| cause.message.as_deref())
    }

    /// Whether a rival's commit made this one fail.
    fn show_conflict(&self, name: &str, text: &str) -> bool {
        !self.have("CommitStateUnknownException")
            && (matches!(name, "TRANSACTION_CONFLICT" | "HIVE_CONCURRENT_MODIFICATION_DETECTED")
                || (name == "ICEBERG_COMMIT_ERROR"
                    && self.have("iceberg.exceptions.ValidationException")
                    && !self.arose_in(DDL))
                || (name == "DELTA_LAKE_BAD_WRITE" && self.have("FileAlreadyExistsException"))
                || (name == "DELTA_LAKE_BAD_WRITE" && self.have("writer.TransactionFailedException"))
                || text.contains("is not same as table metadata location")
                // A rival has replaced the table, and so begun a new line of snapshots.
                || (text.contains("is not an ancestor of") && self.have("IllegalArgumentException"))
                || self.have("CommitFailedException")
                || self.have("TransactionConflictException"))
    }

    /// Whether the statement failed before anything could be committed, or the database itself refused it.
    /// Connectors report many such failures as their own fault.
    fn show_rejection(&self, ran: bool) -> bool {
        let before_commit = [
            "io.trino.sql.analyzer.",
            "SqlQueryExecution.planQuery",
            "operator.TableWriterOperator.",
            "operator.MergeWriterOperator.",
        ];
        let is_bad_argument =
            self.have("IllegalArgumentException") || self.have("iceberg.exceptions.ValidationException");
        let is_bad_object = self.have("metastore.InvalidObjectException") || self.have("model.InvalidInputException");
        // The database's own answer, unless it is to the removal of a temporary table, which follows the commit.
        let is_answered = self.have("PSQLException")
            && self.root_message().is_some_and(|root| root.starts_with("ERROR:"))
            && !(ran && self.arose_in("dropTable"));
        before_commit.iter().any(|code| self.arose_in(code))
            // A drop goes on to delete files.
            || (is_bad_argument && self.arose_in(DDL) && !self.arose_in("execution.Drop"))
            || (is_bad_object && !ran)
            || is_answered
    }
}

/// `ran` is whether any of the statement's work had begun.
pub(super) fn of_statement(failure: &QueryError, query_id: &str, stakes: Stakes, ran: bool) -> Error {
    let name = failure.error_name.as_str();
    let causes = Causes(successors(failure.failure_info.as_ref(), |info| info.cause.as_deref()).collect());
    let root = causes.root_message();
    let text = match root.filter(|root| failure.error_type != "USER_ERROR" && !failure.message.contains(root)) {
        Some(root) => format!("{}: {root}", failure.message),
        None => failure.message.clone(),
    };
    let message = format!("{} ({name} in Trino query {query_id})", shorten(&text));
    let (error, rejected) = match known_rejection(name, &text, &causes, &message) {
        Some(error) => (error, true),
        None => {
            let is_refused = failure.error_type == "USER_ERROR"
                || name.contains("MEMORY")
                || name.ends_with("INVALID_SCHEMA")
                || matches!(name, "SERVER_STARTING_UP" | "COMPILER_ERROR" | "QUERY_QUEUE_FULL" | "QUERY_REJECTED");
            (by_name(name, &text, message), !is_interruption(name) && (is_refused || causes.show_rejection(ran)))
        }
    };
    match stakes {
        Stakes::Read => error,
        Stakes::Write | Stakes::Definition if rejected => error,
        Stakes::WriteInPlace if !ran => error,
        _ => error.with_outcome(Outcome::Unknown),
    }
}

/// The failures that change nothing, and whose name does not say what they are.
fn known_rejection(name: &str, text: &str, causes: &Causes<'_>, message: &str) -> Option<Error> {
    let own = Refusal::ALL.into_iter().find_map(|own| Some((own.kind(), text.strip_prefix(&own.marker())?)));
    let exists = ["TableAlreadyExistsException", "iceberg.exceptions.AlreadyExistsException"];
    Some(if let Some((kind, text)) = own {
        Error::new(kind, shorten(text))
    } else if causes.show_conflict(name, text) {
        Error::conflict(message)
    } else if exists.iter().any(|class| causes.have(class)) {
        Error::schema(message).with_condition(Condition::AlreadyExists)
    } else if causes.arose_in(DDL)
        && (causes.have("EntityNotFoundException") || causes.have("NoSuchNamespaceException"))
    {
        Error::schema(message).with_condition(Condition::NotFound)
    } else if text.starts_with("Error: ") && text.contains("expected at the position") {
        Error::unsupported(message)
            .advise("A Hive metastore takes only letters, digits, spaces and _ . $ in the name of a struct's field")
    } else if text.contains("types incompatible with the existing columns") {
        // Iceberg goes on to call the commit's state unknown, though the metastore has refused it.
        Error::config(message.split(" Cannot determine").next().unwrap_or(message).trim_end()).advise(
            "Write to a new table, or set hive.metastore.disallow.incompatible.col.type.changes=false in the metastore",
        )
    } else if text.contains("Unable to purge entity") {
        Error::config(message).advise(format_args!(
            "lakeql must drop its scratch tables: set {PURGE_SETTING}=true on the Polaris catalog"
        ))
    } else if name == "HIVE_DATABASE_LOCATION_ERROR" || text.contains("'location' property must be specified") {
        Error::config(message).advise(
            "A managed table needs a schema with a location: use one made by CREATE SCHEMA … WITH (location = '…'), \
             or on Glue set hive.metastore.glue.default-warehouse-dir",
        )
    } else if text.contains("does not support directory renames") || text.contains("Server does not support endpoint") {
        // A file metastore on object storage, or a REST catalog, reports as a failure what it can never do.
        Error::unsupported(message)
    } else if text.starts_with("Exceeded limit of") && text.contains("open writers") {
        too_many_partitions(name, message)
    } else {
        return None;
    })
}

fn too_many_partitions(name: &str, message: &str) -> Error {
    let setting = match name.split('_').next() {
        Some("ICEBERG") => "iceberg.max-partitions-per-writer",
        Some("DELTA") => "delta.max-partitions-per-writer",
        _ => "hive.max-partitions-per-writers",
    };
    Error::unsupported(message)
        .with_condition(Condition::TooManyPartitions)
        .advise(format_args!("Raise {setting} in the catalog's properties, or write fewer partitions at a time"))
}

fn by_name(name: &str, text: &str, message: String) -> Error {
    match name {
        "CATALOG_NOT_FOUND" | "INVALID_SESSION_PROPERTY" | "INVALID_TABLE_PROPERTY" => Error::config(message),
        "TABLE_NOT_FOUND" | "SCHEMA_NOT_FOUND" | "NOT_FOUND" => {
            Error::schema(message).with_condition(Condition::NotFound)
        }
        // `DROP VIEW` has no name for it.
        "GENERIC_USER_ERROR" if text.contains("View '") && text.ends_with("' does not exist") => {
            Error::schema(message).with_condition(Condition::NotFound)
        }
        _ if name.ends_with("ALREADY_EXISTS") => Error::schema(message).with_condition(Condition::AlreadyExists),
        "PERMISSION_DENIED" => Error::auth(message),
        "NOT_SUPPORTED" if text.contains("non-managed Hive table") => Error::unsupported(message)
            .advise("Use the storage strategy, or set hive.non-managed-table-writes-enabled=true in the catalog"),
        "NOT_SUPPORTED" => Error::unsupported(message),
        "CONSTRAINT_VIOLATION" | "MERGE_TARGET_ROW_MULTIPLE_MATCHES" => Error::constraint(message),
        "INVALID_ARGUMENTS" if text.starts_with("Assigning NULL") => Error::constraint(message),
        "HIVE_INVALID_PARTITION_VALUE" if text.contains("printable ASCII") => {
            Error::input(message).advise("On Hive, the storage strategy writes any value")
        }
        "QUERY_TEXT_TOO_LARGE" => {
            Error::config(message).advise("Set max_query_length to the server's query.max-length")
        }
        "USER_CANCELED" | "ADMINISTRATIVELY_KILLED" => Error::cancelled(message),
        "EXCEEDED_TIME_LIMIT" | "ABANDONED_QUERY" => Error::timeout(message),
        "SERVER_STARTING_UP" | "SERVER_SHUTTING_DOWN" | "NO_NODES_AVAILABLE" => Error::network(message),
        "QUERY_QUEUE_FULL"
        | "CLUSTER_OUT_OF_MEMORY"
        | "ADMINISTRATIVELY_PREEMPTED"
        | "REMOTE_TASK_ERROR"
        | "REMOTE_HOST_GONE"
        | "TOO_MANY_REQUESTS_FAILED"
        | "PAGE_TRANSPORT_TIMEOUT" => Error::query(message).with_retryable(true),
        _ => Error::query(message),
    }
}
