//! Finding out whether a statement landed, once its reply is lost.

use std::time::Duration;

use lakeql_core::{Error, ErrorKind, Outcome, Result, TableId};
use tokio::time::{sleep, timeout};

use crate::Trino;
use crate::catalog::Connector;
use crate::protocol::{DEFINITION, Ending, Stakes, is_interruption, query_id};
use crate::sql;

const PAUSE: Duration = Duration::from_millis(300);
/// For how long the request of a failed statement is taken to be on its way to the catalog.
/// It is the age at which Trino may forget a statement, which an idle cluster never does.
const MINUTES_IN_FLIGHT: u32 = 15;

/// How a statement that writes rows ended, as far as Trino remembers.
enum End {
    Finished,
    /// `doubtful` if it may have got as far as its commit.
    Failed {
        doubtful: bool,
    },
    /// It failed, perhaps with a request to the catalog unanswered. A commit after this time blocks that
    /// request, unless it replaces the table, which a catalog accepts over any version.
    InFlight(Option<String>),
    /// None of its work began.
    NeverStarted,
    Forgotten,
    Running,
}

/// A statement as `system.runtime` shows it.
struct Status {
    state: String,
    error_type: String,
    error_name: String,
    ended: String,
    /// Within a millisecond of its start, which is too soon to have asked a catalog for a change.
    ended_at_once: bool,
    /// Trino forgets tasks minutes after their end.
    is_young: bool,
    ended_long_ago: bool,
    has_tasks: bool,
    has_running_tasks: bool,
    last_stage_stopped: bool,
    replaces: bool,
}

enum Lookup {
    Listed(Status),
    /// The coordinator that took it does not list it: it has not started, or is forgotten.
    Unlisted,
    /// The user may not look, or another coordinator answered, as behind a gateway or after a restart.
    Unanswered,
}

impl Trino {
    pub(crate) async fn settle_ticket(&self, table: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        let patience = self.shared.config.request_timeout;
        match ticket_id.strip_prefix(DEFINITION) {
            Some(ticket_id) => {
                timeout(patience, self.settle_definition(ticket_id)).await.unwrap_or_else(|_| Err(running(ticket_id)))
            }
            None => {
                let end = timeout(patience, self.stop_and_wait(ticket_id)).await.unwrap_or(Ok(End::Running))?;
                self.settle_commit(table, ticket_id, end).await
            }
        }
    }

    /// Trino marks cancelled DDL as failed at once, while its thread may still be in the metastore.
    /// So DDL that has started is followed to its own end.
    ///
    /// A cancellation in the queue takes hold only when the statement is first polled, and then races its
    /// first steps: one that needs no remote call can still land. So it is polled here, and not by a late request,
    /// and the pipeline's own look at the catalog has the last word.
    async fn settle_definition(&self, ticket_id: &str) -> Result<Option<bool>> {
        let session = self.session()?;
        let (mut is_cancelled, mut was_in_time) = (false, false);
        loop {
            match self.look_up(ticket_id).await? {
                Lookup::Listed(status) if status.state == "FINISHED" => return Ok(Some(true)),
                Lookup::Listed(status) if status.state == "FAILED" && was_in_time => return Ok(Some(false)),
                Lookup::Listed(status) if status.state == "FAILED" => {
                    return self.settle_failed_definition(ticket_id, &status).await;
                }
                Lookup::Unlisted if !is_cancelled => {
                    if !session.unqueue(ticket_id).await? {
                        return Ok(None);
                    }
                    is_cancelled = true;
                    continue;
                }
                Lookup::Unlisted => was_in_time = true,
                _ => {}
            }
            match session.watch(ticket_id).await? {
                Ending::Finished => return Ok(Some(true)),
                Ending::Forgotten => return Ok(None),
                Ending::Failed(_) | Ending::Unseen => sleep(PAUSE).await,
            }
        }
    }

    async fn settle_failed_definition(&self, ticket_id: &str, status: &Status) -> Result<Option<bool>> {
        let name = status.error_name.as_str();
        // Trino repeats a slow call to a Thrift metastore, and then meets its own work.
        if name.ends_with("NOT_FOUND") || name.ends_with("ALREADY_EXISTS") {
            Ok(None)
        } else if status.error_type == "USER_ERROR" && !is_interruption(name) {
            Ok(Some(false))
        } else if status.ended_at_once || status.ended_long_ago || self.was_rejected(ticket_id).await? {
            Ok(None)
        } else {
            Err(in_flight(ticket_id))
        }
    }

    /// A statement's state is no proof that it did not land: one whose client left is reported as
    /// abandoned even if it committed.
    async fn settle_commit(&self, table: &TableId, ticket_id: &str, end: End) -> Result<Option<bool>> {
        if matches!(end, End::Finished) {
            return Ok(Some(true));
        }
        let ended = if let End::InFlight(time) = &end { time.as_deref() } else { None };
        let trace = self.trace(table, query_id(ticket_id), ended).await?;
        let is_hive = self.catalog(&table.schema).await?.connector == Connector::Hive;
        match (end, trace) {
            (_, Some(trace)) if trace.landed => Ok(Some(true)),
            (End::Running, _) => Err(running(ticket_id)),
            // A catalog refuses a request that was built on an older version of the table.
            (End::InFlight(_), trace) if !trace.is_some_and(|trace| trace.has_later_commit) => {
                Err(in_flight(ticket_id))
            }
            // A commit that changed no row leaves no trace, and doing it again changes none either.
            (_, Some(trace)) => Ok(trace.is_complete.then_some(false)),
            (End::NeverStarted, None) => Ok(Some(false)),
            // Hive removes the files of a write that fails.
            (End::Failed { doubtful: false }, None) if is_hive => Ok(Some(false)),
            (_, None) => Ok(None),
        }
    }

    async fn stop_and_wait(&self, ticket_id: &str) -> Result<End> {
        let mut was_queued = false;
        loop {
            let queued = match self.session()?.stop(ticket_id).await {
                // Another user's statement, which may still be running.
                Err(error) if error.kind() == ErrorKind::Auth => return Ok(End::Running),
                other => other?,
            };
            match self.look_up(ticket_id).await? {
                Lookup::Unlisted | Lookup::Unanswered if !queued => return Ok(End::Forgotten),
                Lookup::Unlisted if was_queued => return Ok(End::NeverStarted),
                // A poll makes the cancellation take hold, and shows one that has just been forgotten.
                Lookup::Unlisted => match self.session()?.watch(ticket_id).await? {
                    Ending::Forgotten => return Ok(End::Forgotten),
                    _ => was_queued = true,
                },
                Lookup::Listed(status) if status.state == "FINISHED" => return Ok(End::Finished),
                // A cancelled statement's last task may still be committing.
                Lookup::Listed(status) if status.state == "FAILED" && !status.has_running_tasks => {
                    return self.end_of_failure(ticket_id, status).await;
                }
                _ => {}
            }
            sleep(PAUSE).await;
        }
    }

    async fn end_of_failure(&self, ticket_id: &str, status: Status) -> Result<End> {
        let of_catalog = ["COMMIT", "CATALOG", "METASTORE", "DELTA_LAKE_BAD_WRITE", "JDBC", "GENERIC_INTERNAL"];
        let may_be_in_flight = status.error_type != "USER_ERROR"
            && !status.ended_long_ago
            && of_catalog.iter().any(|word| status.error_name.contains(word));
        Ok(if !status.has_tasks && status.is_young {
            End::NeverStarted
        } else if may_be_in_flight && !self.was_rejected(ticket_id).await? {
            End::InFlight((!status.replaces).then_some(status.ended))
        } else {
            End::Failed { doubtful: !status.last_stage_stopped }
        })
    }

    /// Whether the whole error of a failed statement, if Trino still gives it, says that it changed nothing.
    async fn was_rejected(&self, ticket_id: &str) -> Result<bool> {
        let ending = self.session()?.watch(ticket_id).await?;
        Ok(matches!(ending, Ending::Failed(error) if error.outcome() == Outcome::Unchanged))
    }

    async fn look_up(&self, ticket_id: &str) -> Result<Lookup> {
        let id = sql::literal(query_id(ticket_id));
        let query = format!(
            "SELECT state, error_type, error_code, to_iso8601(\"end\"), started = \"end\", \
             created > now() - INTERVAL '1' MINUTE, \"end\" < now() - INTERVAL '{MINUTES_IN_FLIGHT}' MINUTE, t.*, \
             starts_with(query, 'CREATE OR REPLACE') \
             FROM system.runtime.queries, (SELECT count(*) > 0, \
             bool_or(state NOT IN ('FINISHED', 'CANCELED', 'ABORTED', 'FAILED')), \
             bool_or(stage_id LIKE '%.0' AND state <> 'FINISHED') \
             FROM system.runtime.tasks WHERE query_id = {id}) t WHERE query_id = {id}"
        );
        let lookup = self.session()?.submit(&query, Stakes::Read).await?;
        let is_same_cluster = coordinator(&lookup.ticket_id()) == coordinator(ticket_id);
        let row: Option<[String; 11]> = match lookup.finish().await {
            Err(error) if error.kind() == ErrorKind::Auth => return Ok(Lookup::Unanswered),
            page => page?.table().pop(),
        };
        let Some([state, error_type, error_name, ended, flags @ ..]) = row else {
            return Ok(if is_same_cluster { Lookup::Unlisted } else { Lookup::Unanswered });
        };
        let [ended_at_once, is_young, ended_long_ago, has_tasks, has_running_tasks, last_stage_stopped, replaces] =
            flags.map(|flag| flag == "true");
        Ok(Lookup::Listed(Status {
            state,
            error_type,
            error_name,
            ended,
            ended_at_once,
            is_young,
            ended_long_ago,
            has_tasks,
            has_running_tasks,
            last_stage_stopped,
            replaces,
        }))
    }
}

/// A query's id ends in that of the coordinator that took it.
fn coordinator(ticket_id: &str) -> Option<&str> {
    query_id(ticket_id).rsplit('_').next()
}

fn running(ticket_id: &str) -> Error {
    Error::timeout(format!("Trino query {} was not seen to end, and may still take effect", query_id(ticket_id)))
}

fn in_flight(ticket_id: &str) -> Error {
    Error::timeout(format!(
        "Trino query {} failed, but its request to the catalog may still land. \
         That is settled at most {MINUTES_IN_FLIGHT} minutes after its end",
        query_id(ticket_id)
    ))
}
