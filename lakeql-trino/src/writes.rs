//! The write half: what every catalog does, and the abilities that take one statement.

use async_trait::async_trait;
use lakeql_core::adapter::scratch::Role;
use lakeql_core::adapter::{
    AddsColumns, Alteration, Commit, Effect, KeyCheck, Merges, Origin, Packer, Rows, Statement, View, Views, Writes,
};
use lakeql_core::{
    Chore, Column, Condition, Error, ErrorKind, Ident, Maintenance, Result, SchemaId, TableDefinition, TableId,
    TableInfo, TableKind,
};
use tokio::sync::OnceCell;

use crate::catalog::{Catalog, Connector};
use crate::describe::again_if_changed;
use crate::payload::JsonPacker;
use crate::protocol::{Session, Stakes, if_found, unless};
use crate::sql::rows::Incoming;
use crate::sql::{self, Carrier, Kind, UserSql, ddl};
use crate::{Trino, result};

#[async_trait]
impl Writes for Trino {
    async fn create_schema(&self, schema: &SchemaId) -> Result<()> {
        let sql = format!("CREATE SCHEMA IF NOT EXISTS {}", sql::schema(schema));
        // Some catalogs fail the loser of two creates with an error of their database.
        unless(Condition::AlreadyExists, again_if_changed(|| self.write(&sql)).await)
    }

    async fn create_staging(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        self.check_drops(&table.schema).await?;
        self.write(&ddl::create_staging(table, self.layout(table).await?, columns)?).await
    }

    async fn stage(&self, table: &TableId, rows: &Rows) -> Result<Option<u64>> {
        let catalog = self.catalog(&table.schema).await?;
        let sql = self.incoming(rows, false).await?.stage(table, catalog.connector.layout())?;
        Ok(self.without_statistics(catalog).await?.run(&sql, catalog.connector.stakes()).await?.update_count)
    }

    async fn count(&self, rows: &Rows) -> Result<u64> {
        let count = self.session()?.value(&self.incoming(rows, false).await?.count()?).await?;
        count.and_then(|count| count.parse().ok()).ok_or_else(|| Error::query("Trino answered a count with no number"))
    }

    async fn commit(&self, commit: &Commit) -> Result<Effect> {
        self.carry_out(&Statement::Commit(Box::new(commit.clone()))).await
    }

    async fn drop_table(&self, kind: TableKind, table: &TableId) -> Result<()> {
        self.drop_name(kind, table).await
    }

    async fn put_note(&self, name: &TableId, text: &str) -> Result<()> {
        self.create_note(name, text).await
    }

    async fn read_note(&self, name: &TableId) -> Result<Option<String>> {
        self.note_text(name).await
    }

    async fn drop_note(&self, name: &TableId) -> Result<()> {
        self.remove_note(name).await
    }

    fn packer(&self, columns: &[Column], max_rows: Option<usize>) -> Result<Box<dyn Packer>> {
        Ok(Box::new(JsonPacker::new(columns, max_rows, self.shared.config.max_query_length)?))
    }

    async fn query_columns(&self, sql: &str) -> Result<Option<Vec<Column>>> {
        let sql = UserSql::query(sql)?;
        if sql.kind != Kind::Subquery {
            return Ok(None);
        }
        let empty = self.session()?.run(&format!("SELECT * FROM ({}) LIMIT 0", sql.text), Stakes::Read).await?;
        let columns = result::columns(&empty)?;
        // A statement finds each column by its name. Trino calls one that has none `_col0`.
        let mut names = std::collections::HashSet::new();
        let all_named =
            columns.iter().all(|column| !column.name.as_str().starts_with("_col") && names.insert(&column.name));
        Ok(all_named.then_some(columns))
    }

    async fn explain(&self, statement: &Statement) -> Result<Option<String>> {
        Ok(Some(self.render(statement, true).await?.join(";\n")).filter(|sql| !sql.is_empty()))
    }

    async fn maintain(&self, table: &TableId, options: Maintenance) -> Result<Vec<Chore>> {
        self.upkeep(table, options).await
    }
}

#[async_trait]
impl Merges for Trino {
    async fn find_bad_key(&self, check: &KeyCheck) -> Result<Option<Vec<Option<String>>>> {
        let sql = self.incoming(&check.rows, false).await?.bad_key(&check.keys, check.allow_repeats)?;
        Ok(self.session()?.texts(&sql).await?.pop())
    }
}

#[async_trait]
impl AddsColumns for Trino {
    async fn add_columns(&self, table: &TableId, columns: &[Column]) -> Result<()> {
        for sql in self.render(&Statement::AddColumns(table.clone(), columns.to_vec()), false).await? {
            unless(Condition::AlreadyExists, self.write(&sql).await)?;
        }
        Ok(())
    }

    async fn alter(&self, table: &TableInfo, alteration: &Alteration) -> Result<()> {
        for sql in ddl::alter(table, alteration) {
            unless(Condition::AlreadyExists, self.write(&sql).await)?;
        }
        Ok(())
    }

    async fn has_values(&self, table: &TableId, column: &Ident) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} WHERE {} IS NOT NULL LIMIT 1", sql::table(table), sql::ident(column));
        Ok(!self.session()?.texts(&sql).await?.is_empty())
    }
}

#[async_trait]
impl Views for Trino {
    async fn publish_view(&self, view: &View) -> Result<()> {
        self.carry_out(&Statement::PublishView(view.clone())).await.map(drop)
    }
}

impl Trino {
    /// The SQL of a statement. All but the first only finish what the first has done.
    pub(crate) async fn render(&self, statement: &Statement, for_plan: bool) -> Result<Vec<String>> {
        Ok(vec![match statement {
            Statement::CreateStaging(table, columns) => ddl::create_staging(table, self.layout(table).await?, columns)?,
            Statement::CreateLike(table, like) => ddl::create_like(table, self.layout(table).await?, like)?,
            Statement::Stage(table, rows) => {
                self.incoming(rows, for_plan).await?.stage(table, self.layout(table).await?)?
            }
            Statement::FindBadKey(check) => {
                self.incoming(&check.rows, for_plan).await?.bad_key(&check.keys, check.allow_repeats)?
            }
            Statement::AddColumns(table, columns) => {
                let mut added = TableDefinition::new(columns.clone());
                if Role::of(table.name.as_str()) == Some(Role::DATA) {
                    added = self.with_carriers(table, &added).await?;
                }
                return Ok(added.columns.iter().map(|column| ddl::add_column(table, column)).collect());
            }
            Statement::Alter(table, alteration) => return Ok(ddl::alter(table, alteration)),
            Statement::Commit(commit) => return self.render_commit(commit, for_plan).await,
            Statement::PublishView(view) => {
                let publish = ddl::publish_view(view, self.precision(&view.table.schema).await?.files);
                return Ok([vec![publish], ddl::column_comments(&view.id, &view.definition)].concat());
            }
            Statement::Rename(kind, from, to) => {
                format!("ALTER {} {} RENAME TO {}", ddl::keyword(*kind), sql::table(from), sql::table(to))
            }
            _ => return Ok(Vec::new()),
        }])
    }

    pub(crate) async fn write(&self, sql: &str) -> Result<()> {
        self.session()?.run(sql, Stakes::Write).await.map(drop)
    }

    pub(crate) async fn layout(&self, table: &TableId) -> Result<ddl::Layout> {
        Ok(self.catalog(&table.schema).await?.connector.layout())
    }

    /// `None` if the table is missing too.
    pub(crate) async fn iceberg_property(&self, table: &TableId, key: &str) -> Result<Option<String>> {
        let query = format!("SELECT value FROM {} WHERE key = {}", sql::beside(table, "properties"), sql::literal(key));
        let session = self.session()?;
        Ok(if_found(again_if_changed(|| session.value(&query)).await)?.flatten())
    }

    pub(crate) async fn incoming<'a>(&self, rows: &'a Rows, for_plan: bool) -> Result<Incoming<'a>> {
        let carrier = match &rows.origin {
            Origin::External(table) => self.precision(&table.schema).await?.files,
            _ => Carrier::Json,
        };
        Ok(Incoming { rows, carrier, for_plan })
    }

    /// The session for rows whose statistics nobody will read.
    pub(crate) async fn without_statistics<'a>(&'a self, catalog: &'a Catalog) -> Result<&'a Session> {
        let statistics = match catalog.connector {
            Connector::Hive => "collect_column_statistics_on_write",
            Connector::Iceberg => "collect_extended_statistics_on_write",
            Connector::Delta => "extended_statistics_collect_on_write",
            _ => return self.session(),
        };
        let tuned = self.tuned(&catalog.staging, format!("{}.{statistics}", catalog.name.as_str()), "false").await?;
        tuned.map_or_else(|| self.session(), Ok)
    }

    /// A session with one more property, unless the user has set it, or the cluster forbids it or does not know it.
    pub(crate) async fn tuned<'a>(
        &self,
        kept: &'a OnceCell<Option<Session>>,
        property: String,
        value: &str,
    ) -> Result<Option<&'a Session>> {
        let open = async || {
            if self.shared.config.session_properties.contains_key(&property) {
                return Ok(None);
            }
            let session = Session::open(&self.shared.config, &[(property, value)])?;
            match session.run("SELECT 1", Stakes::Read).await {
                Err(error) if matches!(error.kind(), ErrorKind::Auth | ErrorKind::Config) => Ok(None),
                other => other.map(|_| Some(session)),
            }
        };
        kept.get_or_try_init(open).await.map(Option::as_ref)
    }
}
