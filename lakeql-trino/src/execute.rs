//! Carries out the pipeline's typed statements.

use lakeql_core::adapter::{Effect, Origin, Rows, Statement};
use lakeql_core::{Condition, Error, ErrorKind, Result, TableDefinition, TableId};
use tokio::sync::OnceCell;

use crate::Trino;
use crate::catalog::{Catalog, Connector};
use crate::describe::again_if_changed;
use crate::protocol::{Session, Stakes, unless};
use crate::sql::rows::Incoming;
use crate::sql::{self, Carrier, ddl, show_create};

impl Trino {
    /// The SQL of a statement. All but the first only finish what the first has done.
    pub(crate) async fn render(&self, statement: &Statement, for_plan: bool) -> Result<Vec<String>> {
        let layout = async |table: &TableId| Ok::<_, Error>(self.catalog(&table.schema).await?.connector.layout());
        Ok(vec![match statement {
            Statement::CreateSchema(schema) => format!("CREATE SCHEMA IF NOT EXISTS {}", sql::schema(schema)),
            Statement::CreateStaging { table, columns } => ddl::create_staging(table, layout(table).await?, columns)?,
            Statement::CreateLike { table, like } => ddl::create_like(table, layout(table).await?, like)?,
            Statement::Stage { table, rows } => {
                self.incoming(rows, for_plan).await?.stage(table, layout(table).await?)?
            }
            Statement::Count(rows) => self.incoming(rows, for_plan).await?.count()?,
            Statement::FindBadKey { rows, keys, allow_repeats } => {
                self.incoming(rows, for_plan).await?.bad_key(keys, *allow_repeats)?
            }
            Statement::AddColumns { table, columns } => {
                let mut added = TableDefinition::new(columns.clone());
                if table.name.as_str().starts_with(show_create::DATA_TABLE) {
                    added = self.with_carriers(table, &added).await?;
                }
                return Ok(added.columns.iter().map(|column| ddl::add_column(table, column)).collect());
            }
            Statement::Commit(commit) => return self.render_commit(commit, for_plan).await,
            Statement::PublishView { view, table, definition, replace } => {
                let publish =
                    ddl::publish_view(view, table, definition, *replace, self.precision(&table.schema).await?.files);
                return Ok([vec![publish], ddl::column_comments(view, definition)].concat());
            }
            // What is granted is known only then.
            Statement::CopyGrants { .. } => return Ok(Vec::new()),
            Statement::Rename { kind, from, to } => {
                format!("ALTER {} {} RENAME TO {}", ddl::keyword(*kind), sql::table(from), sql::table(to))
            }
            Statement::Drop { kind, table } => ddl::drop_if_exists(*kind, table),
            Statement::PutNote { name, text } => self.catalog(&name.schema).await?.note_sql(name, text),
            Statement::ReadNote(name) => ddl::read_note(name),
            Statement::DropNote(name) => ddl::drop_if_exists(self.catalog(&name.schema).await?.usual_note(), name),
        }])
    }

    pub(crate) async fn carry_out(&self, statement: &Statement) -> Result<Effect> {
        let session = self.session()?;
        if let Some(query) = self.hand_in(statement).await? {
            return self.finish(statement, query).await;
        }
        let steps = self.render(statement, false).await?;
        let first = steps.first().map_or("", String::as_str);
        let write = async |sql: &str| session.run(sql, Stakes::Write).await.map(drop);
        let mut effect = Effect::default();
        match statement {
            Statement::Count(_) => effect.rows = session.value(first).await?.and_then(|count| count.parse().ok()),
            Statement::FindBadKey { .. } => effect.key = session.texts(first).await?.pop(),
            Statement::CreateStaging { table, .. } => {
                self.check_drops(&table.schema).await?;
                write(first).await?;
            }
            Statement::Stage { table, .. } => {
                let catalog = self.catalog(&table.schema).await?;
                let session = self.without_statistics(catalog).await?;
                effect.rows = session.run(first, catalog.connector.stakes()).await?.update_count;
            }
            Statement::CopyGrants { from, to } => {
                if let Some(grants) = self.grants(from).await? {
                    grants.give(to).await?;
                }
            }
            // Some catalogs fail the loser of two creates with an error of their database.
            Statement::CreateSchema(_) => unless(
                Condition::AlreadyExists,
                again_if_changed(|| session.run(first, Stakes::Write)).await.map(drop),
            )?,
            Statement::AddColumns { .. } => {
                for step in &steps {
                    unless(Condition::AlreadyExists, write(step).await)?;
                }
            }
            Statement::Drop { kind, table } => self.drop_name(*kind, table).await?,
            Statement::PutNote { name, text } => self.put_note(name, text).await?,
            Statement::ReadNote(name) => effect.text = self.read_note(name).await?,
            Statement::DropNote(name) => self.drop_note(name).await?,
            _ => write(first).await?,
        }
        Ok(effect)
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
