//! One statement, from its submission to its last page.
//!
//! Trino gives a statement its id when the SQL is posted, and starts it only when the first
//! `nextUri` is fetched. A `nextUri` may be fetched again; the SQL of an accepted statement never is sent again.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::TryFutureExt;
use lakeql_core::adapter::Ticket;
use lakeql_core::{Error, Outcome, Result};
use tokio::time::Instant;
use tracing::{Instrument, Span};
use trino_rust_client::error::Error as ClientError;
use trino_rust_client::{Column, QueryResult, QueryResultData};
use url::Url;

use super::{Session, Stakes, failure, verdict};
use crate::result::Row;

/// Where a statement waits until it is started.
const QUEUED: &str = "v1/statement/queued/";
/// How the [`Ticket::id`] of a statement with [`Stakes::Definition`] begins.
pub(crate) const DEFINITION: &str = "ddl:";
/// A server that is not there is reported after this many tries, not after the whole timeout.
const CONNECT_TRIES: usize = 3;

/// What Trino said in one reply, or in several.
#[derive(Default)]
pub(crate) struct Page {
    pub columns: Option<Vec<Column>>,
    pub rows: Vec<Row>,
    /// The statement's verb, if it is a change rather than a query.
    pub update_type: Option<String>,
    pub update_count: Option<u64>,
}

impl Page {
    /// Its rows as `N` texts each, with NULL as empty text.
    pub fn table<const N: usize>(&self) -> Vec<[String; N]> {
        let rows = self.rows.iter().map(|row| row.texts().into_iter());
        rows.map(|mut row| std::array::from_fn(|_| row.next().flatten().unwrap_or_default())).collect()
    }
}

/// A statement that Trino has accepted. Dropping it before its end cancels it, unless it is a definition.
pub(crate) struct Query {
    session: Session,
    id: String,
    stakes: Stakes,
    first: Option<Page>,
    next: Option<String>,
    deadline: Option<Instant>,
    span: Span,
}

/// What the pages of a statement show to a client that takes it up late.
pub(crate) enum Ending {
    Finished,
    Failed(Error),
    /// Trino does not know the statement.
    Forgotten,
    /// Another client has read on.
    Unseen,
}

/// The query id in a [`Ticket::id`], which goes on with the statement's place in the queue.
pub(crate) fn query_id(ticket_id: &str) -> &str {
    ticket_id.trim_start_matches(DEFINITION).split('/').next().unwrap_or_default()
}

/// The path of a statement's place in the queue, if its ticket has one.
fn place(ticket_id: &str) -> Result<Option<String>> {
    if !ticket_id.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-' | '/')) {
        return Err(Error::query(format!("{ticket_id:?} is not the id of a Trino query")));
    }
    Ok(ticket_id.contains('/').then(|| format!("{QUEUED}{ticket_id}")))
}

impl Session {
    /// Hands Trino a statement, without starting it.
    pub async fn submit(&self, sql: &str, stakes: Stakes) -> Result<Query> {
        let mut refused = 0;
        let reply = (|| self.client.get::<Row>(sql))
            .retry(self.backoff())
            .when(|error| {
                refused += usize::from(failure::is_unreachable(error));
                failure::is_busy(error) || (failure::is_unreachable(error) && refused < CONNECT_TRIES)
            })
            .await
            .map_err(|cause| failure::of_request(&self.config, cause))?;
        let mut query = self.follow(reply.id.clone(), None, Stakes::Read);
        query.span.in_scope(|| tracing::debug!(verb = sql.split_whitespace().next(), bytes = sql.len(), "submitted"));
        query.first = Some(query.accept(reply)?);
        query.stakes = stakes;
        Ok(query)
    }

    /// Takes up a statement that [`Query::into_ticket`] set aside.
    pub fn resume(&self, ticket: &Ticket, stakes: Stakes) -> Result<Query> {
        let next = self.own_address(ticket.handle.clone())?;
        Ok(self.follow(query_id(&ticket.id).into(), Some(next), stakes))
    }

    /// Cancels a statement, or if it has not started, sees to it that it never runs.
    /// Says whether Trino still had it in its queue, where it stays for as long as Trino remembers it.
    pub async fn stop(&self, ticket_id: &str) -> Result<bool> {
        let queued = self.unqueue(ticket_id).await?;
        self.delete(query_id(ticket_id)).await?;
        Ok(queued)
    }

    /// Cancels a statement by its place in the queue, and says whether it was there.
    pub async fn unqueue(&self, ticket_id: &str) -> Result<bool> {
        // The client deletes below `v1/query/`, where a statement that has not started is unknown.
        let Some(place) = place(ticket_id)? else { return Ok(false) };
        self.delete(&format!("../../{place}")).await
    }

    /// Follows a statement from its place in the queue to its end. This starts one that has not started.
    pub async fn watch(&self, ticket_id: &str) -> Result<Ending> {
        let Some(place) = place(ticket_id)? else { return Ok(Ending::Unseen) };
        let mut uri = format!("{}{place}", self.config.server);
        loop {
            let reply = match self.poll(&uri).await {
                Ok(reply) => reply,
                Err(ClientError::HttpNotOk(status, _)) if matches!(status.as_u16(), 404 | 410) => {
                    return Ok(if status == 404 && uri.contains(QUEUED) { Ending::Forgotten } else { Ending::Unseen });
                }
                Err(cause) => return Err(failure::of_request(&self.config, cause)),
            };
            match (reply.error, reply.next_uri) {
                (Some(error), _) => {
                    return Ok(Ending::Failed(verdict::of_statement(&error, &reply.id, Stakes::Write, true)));
                }
                (None, Some(next)) => uri = self.own_address(next)?,
                (None, None) => return Ok(Ending::Finished),
            }
        }
    }

    async fn delete(&self, path: &str) -> Result<bool> {
        match (|| self.client.cancel(path)).retry(self.backoff()).when(failure::is_busy).await {
            Ok(()) => Ok(true),
            Err(ClientError::HttpNotOk(status, _)) if matches!(status.as_u16(), 404 | 410) => Ok(false),
            Err(cause) => Err(failure::of_request(&self.config, cause)),
        }
    }

    async fn poll(&self, uri: &str) -> Result<QueryResult<Row>, ClientError> {
        let (began, mut tries) = (Instant::now(), 0);
        (|| self.client.get_next::<Row>(uri))
            .retry(self.backoff())
            .when(|error| {
                tries += 1;
                // Timeouts use up no backoff, so the clock bounds them.
                failure::is_passing(error) && (tries < CONNECT_TRIES || began.elapsed() < self.config.request_timeout)
            })
            .notify(|_, delay| tracing::debug!(?delay, "polling again"))
            .await
    }

    fn follow(&self, id: String, next: Option<String>, stakes: Stakes) -> Query {
        let span = tracing::info_span!("trino", query_id = id);
        let deadline = self.config.query_timeout.and_then(|limit| Instant::now().checked_add(limit));
        Query { session: self.clone(), id, stakes, first: None, next, deadline, span }
    }

    fn backoff(&self) -> ExponentialBuilder {
        ExponentialBuilder::new()
            .with_jitter()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_secs(2))
            .without_max_times()
            .with_total_delay(Some(self.config.request_timeout))
    }

    /// The client sends the credentials wherever it is pointed.
    fn own_address(&self, uri: String) -> Result<String> {
        let origin = Url::parse(&uri).map(|url| url.origin());
        if origin.as_ref().is_ok_and(|origin| *origin == self.config.server.origin()) {
            return Ok(uri);
        }
        Err(Error::config(format!(
            "{} sends its client on to {}, and lakeql talks only to the address it was given. \
             Use that address, or behind a proxy, set http-server.process-forwarded=true",
            self.config.location(),
            origin.map_or_else(|_| "a malformed address".into(), |origin| origin.ascii_serialization())
        )))
    }
}

impl Query {
    /// The id that [`Session::stop`] takes.
    pub fn ticket_id(&self) -> String {
        let place = self.next.as_deref().and_then(|uri| uri.split_once(QUEUED)).map(|(_, place)| place);
        place.filter(|place| query_id(place) == self.id).unwrap_or(&self.id).into()
    }

    /// Sets the statement aside, not started.
    pub fn into_ticket(mut self) -> Result<Ticket> {
        let id = format!("{}{}", if self.stakes == Stakes::Definition { DEFINITION } else { "" }, self.ticket_id());
        let ended = || Error::query(format!("query {id} ended unstarted")).with_outcome(Outcome::Unknown);
        Ok(Ticket { handle: self.next.take().ok_or_else(ended)?, id })
    }

    /// The next page, or `None` after the last.
    pub async fn next_page(&mut self) -> Result<Option<Page>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let Some(uri) = &self.next else { return Ok(None) };
        let poll = self.session.poll(uri).map_err(|cause| failure::of_poll(&self.session.config, cause));
        let poll = poll.instrument(self.span.clone());
        let fate = if self.stakes == Stakes::Definition { "is left to end by itself" } else { "was cancelled" };
        let reply = match self.deadline {
            Some(deadline) => tokio::time::timeout_at(deadline, poll)
                .await
                .unwrap_or_else(|_| Err(Error::timeout(format!("the statement passed query_timeout and {fate}")))),
            None => poll.await,
        };
        let reply = reply.map_err(|error| self.lost(error))?;
        self.accept(reply).map(Some)
    }

    /// Follows the statement to its end, and returns the remaining pages as one.
    pub async fn finish(mut self) -> Result<Page> {
        let mut all = Page::default();
        while let Some(page) = self.next_page().await? {
            all.columns = all.columns.or(page.columns);
            all.rows.extend(page.rows);
            all.update_type = page.update_type.or(all.update_type);
            all.update_count = page.update_count.or(all.update_count);
        }
        Ok(all)
    }

    fn accept(&mut self, reply: QueryResult<Row>) -> Result<Page> {
        if let Some(error) = &reply.error {
            self.next = None;
            self.span.in_scope(|| tracing::debug!(error = error.error_name, "failed"));
            return Err(verdict::of_statement(error, &self.id, self.stakes, reply.stats.total_splits > 0));
        }
        let next = reply.next_uri.map(|uri| self.session.own_address(uri)).transpose();
        self.next = next.map_err(|error| self.lost(error))?;
        let rows = match reply.data {
            None => Vec::new(),
            Some(QueryResultData::Direct(rows)) => rows,
            Some(_) => return Err(self.lost(Error::unsupported("Trino sent spooled results, unasked"))),
        };
        if self.next.is_none() {
            self.span.in_scope(|| tracing::debug!(millis = reply.stats.elapsed_time_millis, "finished"));
        }
        Ok(Page { columns: reply.columns, rows, update_type: reply.update_type, update_count: reply.update_count })
    }

    /// An error after which the statement's end is never seen.
    fn lost(&self, error: Error) -> Error {
        let error = error.context(format_args!("query {}", self.id));
        if self.stakes == Stakes::Read { error } else { error.with_outcome(Outcome::Unknown) }
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        if self.stakes == Stakes::Definition {
            return;
        }
        let (Some(_), Ok(runtime)) = (&self.next, tokio::runtime::Handle::try_current()) else { return };
        let (session, id) = (self.session.clone(), self.ticket_id());
        let cancel = async move {
            if let Err(error) = session.stop(&id).await {
                tracing::debug!(%error, "not cancelled");
            }
        };
        runtime.spawn(cancel.instrument(self.span.clone()));
    }
}
