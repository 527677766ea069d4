//! The statements that readers see: handed to Trino first, so that their id can be saved, and then started.

use async_trait::async_trait;
use lakeql_core::adapter::{Change, Commit, Effect, Statement, Ticket, Tickets, View};
use lakeql_core::{Condition, Error, ErrorKind, Outcome, Result, TableId};

use crate::Trino;
use crate::catalog::Connector;
use crate::protocol::{Query, Session, Stakes, query_id};
use crate::release::Release;
use crate::sql::commit::CommitSql;
use crate::sql::ddl;

#[async_trait]
impl Tickets for Trino {
    async fn submit(&self, statement: &Statement) -> Result<Option<Ticket>> {
        self.hand_in(statement).await?.into_ticket().map(Some)
    }

    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        self.finish(statement, self.session()?.resume(ticket, self.session_for(statement).await?.1)?).await
    }

    async fn settle(&self, table: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        self.settle_ticket(table, ticket_id).await
    }
}

impl Trino {
    /// Runs a commit, a view or a rename whose id nobody needs.
    pub(crate) async fn carry_out(&self, statement: &Statement) -> Result<Effect> {
        self.finish(statement, self.hand_in(statement).await?).await
    }

    async fn hand_in(&self, statement: &Statement) -> Result<Query> {
        let (session, stakes) = self.session_for(statement).await?;
        session.submit(self.render(statement, false).await?.first().map_or("", String::as_str), stakes).await
    }

    /// Starts a statement that was handed in, and does what is left to do after it.
    async fn finish(&self, statement: &Statement, query: Query) -> Result<Effect> {
        match statement {
            Statement::Commit(commit) => {
                let release = self.catalog(&commit.table.id.schema).await?.release;
                let sql = self.commit_sql(commit, false).await?;
                let id = query.ticket_id();
                let done = match query.finish().await {
                    Ok(done) => done,
                    Err(error) => return Err(with_remedy(&sql, release, self.or_lost_race(commit, &id, error).await)),
                };
                self.set_comments(&sql.comments()).await?;
                let is_merge = done.update_type.as_deref() == Some("MERGE");
                let effect = sql.effect(done.update_count, is_merge);
                // The rows are in place, whether or not they can be counted.
                return Ok(self.count_changes(commit, query_id(&id), effect).await.unwrap_or(effect));
            }
            Statement::PublishView(View { id: view, definition, replace, .. }) => {
                // A view keeps its grants, except in the file metastore.
                let grants = match if *replace { self.grants(view).await } else { Ok(None) } {
                    Err(error) if error.kind() == ErrorKind::Auth => None,
                    listed => listed?,
                };
                query.finish().await?;
                if let Some(grants) = grants {
                    grants.give(view).await.map_err(after_commit)?;
                }
                self.set_comments(&ddl::column_comments(view, definition)).await?;
            }
            _ => drop(query.finish().await?),
        }
        Ok(Effect::default())
    }

    /// Each catalog has its own error for the loser of two creates, and some only say that they failed.
    /// The table's history tells, also of a repeated request that met its own table.
    async fn or_lost_race(&self, commit: &Commit, ticket_id: &str, error: Error) -> Error {
        let may_be_race = error.condition() == Some(Condition::AlreadyExists)
            || (error.kind() == ErrorKind::Query && error.outcome() == Outcome::Unknown)
            || error.message().contains("duplicate key");
        if commit.change != Change::Create || !may_be_race {
            return error;
        }
        match self.trace(&commit.table.id, query_id(ticket_id), None).await {
            Ok(Some(trace)) if trace.landed => error.with_outcome(Outcome::Unknown),
            Ok(Some(trace)) if trace.table_exists && trace.is_complete => {
                let lost = Error::schema(format!("{} already exists: {error}", commit.table.id));
                lost.with_condition(Condition::AlreadyExists)
            }
            _ => error,
        }
    }

    pub(crate) async fn render_commit(&self, commit: &Commit, for_plan: bool) -> Result<Vec<String>> {
        let mut sql = self.commit_sql(commit, for_plan).await?;
        if commit.change == (Change::Replace { definition: None }) && !sql.merges_to_replace() {
            sql.is_foreign = self.is_foreign(&commit.table.id).await?;
        }
        let statement = sql.statement()?;
        if statement.starts_with("MERGE") && self.catalog(&commit.table.id.schema).await?.release.merge_doubles_rows() {
            let refusal = Error::unsupported("this write needs a MERGE, which on Trino 477 can leave rows twice");
            return Err(or_without_merge(&sql, refusal.advise("Use another release of Trino")));
        }
        Ok([vec![statement], sql.comments()].concat())
    }

    async fn commit_sql<'a>(&self, commit: &'a Commit, for_plan: bool) -> Result<CommitSql<'a>> {
        let schema = &commit.table.id.schema;
        let definition = match &commit.change {
            Change::Replace { definition: Some(new) } => new,
            _ => &commit.table.definition,
        };
        Ok(CommitSql {
            commit,
            incoming: self.incoming(&commit.rows, for_plan).await?,
            layout: self.layout(&commit.table.id).await?,
            format: self.table_format(&commit.table, definition).await?,
            replaces_tables: self.replaces_tables(schema).await?,
            is_foreign: false,
        })
    }

    async fn session_for(&self, statement: &Statement) -> Result<(&Session, Stakes)> {
        let Statement::Commit(commit) = statement else { return Ok((self.session()?, Stakes::Definition)) };
        let catalog = self.catalog(&commit.table.id.schema).await?;
        let is_partitioned = !commit.table.definition.partitioning.is_empty();
        let tuned = match (&catalog.connector, &commit.change) {
            // The limit on partitions is for each writer. Delta can rarely fill a new table in
            // several statements instead, as most metastores refuse to rename its tables.
            (Connector::Delta, Change::Create) if is_partitioned => {
                self.tuned(&catalog.committing, "task_max_writer_count".into(), "64").await?
            }
            // The rows then reach the table in one transaction of the database.
            (Connector::Other(name), _) if name == "postgresql" => {
                let property = format!("{}.non_transactional_insert", catalog.name.as_str());
                self.tuned(&catalog.committing, property, "false").await?
            }
            _ => None,
        };
        let (session, stakes) =
            tuned.map_or((self.session()?, catalog.connector.stakes()), |tuned| (tuned, Stakes::Write));
        Ok((session, if CommitSql::only_defines(commit) { Stakes::Definition } else { stakes }))
    }

    async fn set_comments(&self, statements: &[String]) -> Result<()> {
        for statement in statements {
            let set = self.session()?.run(statement, Stakes::Read).await;
            set.map_err(|error| after_commit(error.context("cannot set a comment")))?;
        }
        Ok(())
    }
}

/// Says what to do about the engine's limits on a MERGE.
fn with_remedy(sql: &CommitSql<'_>, release: Release, error: Error) -> Error {
    let columns = sql.commit.table.definition.columns.len();
    let error = if error.message().contains("Method too large") {
        Error::unsupported(format!("Trino cannot compile this change to a table of {columns} columns: {error}"))
            .advise("Releases before late 2024 cannot MERGE into more than about 200")
    } else if error.message().contains("MEMORY_LIMIT") {
        error.advise("A MERGE holds the incoming rows in Trino's memory: raise query.max-memory, or write fewer rows")
    } else if error.message().contains("MERGE_TARGET_ROW_MULTIPLE_MATCHES") && release.may_miscount_matches() {
        error.advise("Trino 478 to 483 can report this when no key repeats: try again, or use another release")
    } else if error.message().contains("at least format version 2") {
        return error.advise("Upgrade it with ALTER TABLE … SET PROPERTIES format_version = 2");
    } else {
        return error;
    };
    or_without_merge(sql, error)
}

fn or_without_merge(sql: &CommitSql<'_>, error: Error) -> Error {
    match sql.replaces_tables && sql.commit.change == (Change::Replace { definition: None }) {
        true => {
            error.advise("With schema replace, a full load needs no MERGE, but drops constraints and column comments")
        }
        false => error,
    }
}

fn after_commit(error: Error) -> Error {
    error.advise("The rows are in place").with_outcome(Outcome::Committed)
}
