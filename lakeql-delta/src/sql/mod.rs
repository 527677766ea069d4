//! SQL from users: queries, and the statements that change tables.

mod change;
mod cursor;
mod define;
mod depth;
mod insert;
mod names;
mod script;

use std::ops::ControlFlow;

use deltalake::datafusion::sql::sqlparser::ast::{ObjectName, ObjectType, Statement, visit_statements};
use lakeql_core::{Error, Ident, Records, Result, SqlOutput, TableId, TableName};

pub(crate) use self::cursor::filtered;
pub(crate) use self::depth::any;
use self::script::Script;
use crate::log::Backoff;
use crate::{DeltaLake, catalog};

pub(crate) async fn query(lake: &DeltaLake, sql: &str) -> Result<Records> {
    let script = Script::new(sql)?;
    match script.verb() {
        Some(verb) => Err(Error::not_a_query(verb)),
        None => script.with_stack(select(lake, &script)).await,
    }
}

async fn select(lake: &DeltaLake, script: &Script) -> Result<Records> {
    let (session, statement) = names::bind(lake, script, None).await?;
    let inner = |node: &Statement| match node {
        Statement::Query(_) | Statement::Explain { .. } | Statement::ExplainTable { .. } => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    if visit_statements(&statement, inner).is_break() {
        return Err(Error::not_a_query("a statement with another inside it"));
    }
    session.run(&session.plan(statement).await?).await
}

pub(crate) async fn run(lake: &DeltaLake, sql: &str) -> Result<SqlOutput> {
    let script = Script::new(sql)?;
    match script.verb() {
        Some(verb) => script.with_stack(execute(lake, &script, &verb)).await.map(SqlOutput::Done),
        None => script.with_stack(select(lake, &script)).await.map(SqlOutput::Rows),
    }
}

async fn execute(lake: &DeltaLake, script: &Script, verb: &str) -> Result<Option<u64>> {
    let refusal = || {
        Error::unsupported(format!(
            "the embedded lake cannot run this {verb} statement; it runs queries, INSERT, MERGE, UPDATE, DELETE, \
             CREATE SCHEMA, CREATE TABLE and DROP TABLE"
        ))
    };
    if !["INSERT", "MERGE", "UPDATE", "DELETE", "CREATE", "DROP"].contains(&verb) {
        return Err(refusal());
    }
    let statement = script.parse()?;
    let mut backoff = Backoff::default();
    loop {
        let done = match &statement {
            Statement::Insert(insert) => insert::insert(lake, script, insert).await.map(Some),
            Statement::Merge(_) | Statement::Update(_) | Statement::Delete(_) => {
                change::change(lake, script, &statement).await
            }
            Statement::CreateSchema {
                schema_name,
                with: None,
                options: None,
                default_collate_spec: None,
                clone: None,
                ..
            } => define::create_schema(lake, schema_name).await.map(|()| None),
            Statement::CreateTable(create) => define::create_table(lake, script, create).await,
            Statement::Drop { object_type: ObjectType::Table, names, if_exists, temporary: false, .. }
                if names.len() == 1 =>
            {
                define::drop_table(lake, &names[0], *if_exists).await.map(|()| None)
            }
            _ => Err(refusal()),
        };
        match done {
            Ok(rows) => return Ok(rows),
            Err(error) => backoff.wait(error).await?,
        }
    }
}

fn parts(name: &ObjectName) -> Result<Vec<Ident>> {
    let parts: Option<Vec<_>> = name.0.iter().map(|part| Some(Ident::new(&part.as_ident()?.value))).collect();
    parts.ok_or_else(|| Error::query(format!("{name} is not a name")))
}

fn table_id(name: &ObjectName) -> Result<TableId> {
    let mut parts = parts(name)?;
    let table = parts.pop().ok_or_else(|| Error::query("a table has no name"))?;
    catalog::resolve(&TableName { schema: parts.pop(), catalog: parts.pop(), table })
}

/// Refuses the first of these clauses that the statement has. To ignore one would do something else than was asked.
fn refuse_clauses(verb: &str, clauses: &[(&str, bool)]) -> Result<()> {
    match clauses.iter().find(|(_, present)| *present) {
        Some((clause, _)) => Err(Error::unsupported(format!("the embedded lake's {verb} does not take {clause}"))),
        None => Ok(()),
    }
}
