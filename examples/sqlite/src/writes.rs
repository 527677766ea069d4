//! The write half. Each operation is one transaction.

use async_trait::async_trait;
use lakeql_core::adapter::{
    AddsColumns, Commit, Effect, KeyCheck, Merges, Renames, Rows, Statement, Ticket, Tickets, Writes,
};
use lakeql_core::{Column, Condition, Error, Result, SchemaId, TableDefinition, TableId, TableInfo, TableKind};

use crate::catalog::{self, OrFail, each, list, run, select, table_name};
use crate::rows::{first_key, with_table};
use crate::{Sqlite, commit};

impl Sqlite {
    async fn create(&self, table: &TableId, definition: TableDefinition) -> Result<()> {
        let name = table_name(table);
        self.change(move |db| catalog::create(db, &name, &definition)).await
    }

    async fn run(&self, sql: String) -> Result<()> {
        self.change(move |db| run(db, &sql).map(drop)).await
    }
}

#[async_trait]
impl Writes for Sqlite {
    /// A schema is only the start of its tables' names.
    async fn create_schema(&self, _schema: &SchemaId) -> Result<()> {
        Ok(())
    }

    async fn create_staging(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        self.create(table, TableDefinition::new(columns.to_vec())).await
    }

    async fn stage(&self, table: &TableId, rows: &Rows) -> Result<Option<u64>> {
        let (name, rows) = (table_name(table), rows.clone());
        let insert = move |from: &str| format!("INSERT INTO {name} SELECT * FROM {from}");
        self.change(move |db| with_table(db, &rows, |from| run(db, &insert(from)).map(Some))).await
    }

    async fn count(&self, rows: &Rows) -> Result<u64> {
        let (rows, count) = (rows.clone(), |from: &str| format!("SELECT count(*) FROM {from}"));
        self.look(move |db| with_table(db, &rows, |from| db.query_row(&count(from), [], |row| row.get(0)).or_fail()))
            .await
    }

    async fn commit(&self, commit: &Commit) -> Result<Effect> {
        let commit = commit.clone();
        self.change(move |db| commit::commit(db, &commit)).await
    }

    async fn drop_table(&self, _kind: TableKind, table: &TableId) -> Result<()> {
        self.run(format!("DROP TABLE IF EXISTS {}", table_name(table))).await
    }

    /// A note is a table of one row.
    async fn put_note(&self, name: &TableId, text: &str) -> Result<()> {
        let (sql, text) = (format!("CREATE TABLE {} AS SELECT ?1 AS note", table_name(name)), text.to_owned());
        self.change(move |db| db.execute(&sql, [text]).map(drop).or_fail()).await
    }

    async fn read_note(&self, name: &TableId) -> Result<Option<String>> {
        let sql = format!("SELECT note FROM {}", table_name(name));
        match self.look(move |db| select(db, &sql, [], |row| row.get(0))).await {
            Err(error) if error.condition() == Some(Condition::NotFound) => Ok(None),
            notes => Ok(notes?.pop()),
        }
    }

    async fn drop_note(&self, name: &TableId) -> Result<()> {
        self.drop_table(TableKind::Table, name).await
    }
}

#[async_trait]
impl Renames for Sqlite {
    async fn rename(&self, _kind: TableKind, from: &TableId, to: &TableId) -> Result<()> {
        self.run(format!("ALTER TABLE {} RENAME TO {}", table_name(from), table_name(to))).await
    }

    async fn create_like(&self, table: &TableId, like: &TableInfo) -> Result<()> {
        self.create(table, like.definition.clone()).await
    }

    /// SQLite has no grants.
    async fn copy_grants(&self, _from: &TableId, _to: &TableId) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Merges for Sqlite {
    async fn find_bad_key(&self, check: &KeyCheck) -> Result<Option<Vec<Option<String>>>> {
        let KeyCheck { rows, keys, allow_repeats } = check.clone();
        let null = each(&keys, " OR ", |key| format!("{key} IS NULL"));
        let test = format!("GROUP BY {} HAVING {null} OR count(*) > 1 AND NOT {allow_repeats}", list(&keys));
        self.look(move |db| with_table(db, &rows, |from| first_key(db, &keys, &format!("{from} {test}")))).await
    }
}

#[async_trait]
impl AddsColumns for Sqlite {
    async fn add_columns(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        let (table, columns) = (table.clone(), columns.to_vec());
        self.change(move |db| {
            let present = catalog::describe(db, &table)?.ok_or_else(|| Error::missing_table(&table))?.definition;
            for column in columns.iter().filter(|column| present.column(&column.name).is_none()) {
                run(db, &format!("ALTER TABLE {} ADD COLUMN {}", table_name(&table), catalog::declare(column)))?;
            }
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl Tickets for Sqlite {
    async fn submit(&self, statement: &Statement) -> Result<Option<Ticket>> {
        let ticket = Ticket { id: format!("{:032x}", fastrand::u128(..)), handle: String::new() };
        Ok(matches!(statement, Statement::Commit(_)).then_some(ticket))
    }

    /// Records the ticket in the commit's own transaction, which is what lets `settle` be sure.
    async fn start(&self, statement: &Statement, ticket: &Ticket) -> Result<Effect> {
        let (Statement::Commit(commit), id) = (statement.clone(), ticket.id.clone()) else {
            return Err(Error::unsupported("only a commit has a ticket"));
        };
        self.change(move |db| match db.execute("INSERT OR IGNORE INTO tickets VALUES (?1, true)", [id]).or_fail()? {
            0 => Err(Error::cancelled("another run has taken this load over")),
            _ => commit::commit(db, &commit),
        })
        .await
    }

    async fn settle(&self, _table: &TableId, ticket_id: &str) -> Result<Option<bool>> {
        let id = ticket_id.to_owned();
        self.change(move |db| {
            // A commit that has not landed by now finds its ticket taken.
            db.execute("INSERT OR IGNORE INTO tickets VALUES (?1, false)", [&id]).or_fail()?;
            db.query_row("SELECT landed FROM tickets WHERE id = ?1", [&id], |row| row.get(0)).or_fail()
        })
        .await
    }
}
