//! Listing and describing tables and views.

use std::sync::atomic::Ordering::Relaxed;

use backon::Retryable;
use lakeql_core::{
    Column, Condition, Error, ErrorKind, Ident, Result, SchemaId, TableDefinition, TableEntry, TableId, TableInfo,
    TableKind,
};

use crate::Trino;
use crate::catalog::Connector;
use crate::protocol::{at_once, if_found};
use crate::sql::{self, ddl, show_create};

/// How often to look again when a name changes between two statements.
const LOOKS: usize = 4;

impl Trino {
    pub(crate) async fn list_schemas(&self, catalog: Option<Ident>) -> Result<Vec<SchemaId>> {
        let catalog = catalog.map_or_else(|| self.default_catalog().cloned(), Ok)?;
        let rows = self.session()?.table(&format!("SHOW SCHEMAS FROM {}", sql::ident(&catalog))).await?;
        let own = rows.into_iter().filter(|[name]| name != "information_schema");
        Ok(own.map(|[name]| SchemaId { catalog: Some(catalog.clone()), name: name.into() }).collect())
    }

    pub(crate) async fn list_tables(&self, schema: &SchemaId, prefix: &str) -> Result<Vec<TableEntry>> {
        // Trino lists the whole schema whatever the filter, and compiles each new one.
        let query = format!(
            "SELECT table_name, table_type FROM {} WHERE table_schema = {}",
            sql::in_catalog(schema, "information_schema.tables"),
            sql::name_literal(&schema.name)
        );
        let session = self.session()?;
        // A table that a rival drops meanwhile can also be reported as missing.
        let is_race =
            |error: &Error| error.kind() == ErrorKind::Query || error.condition() == Some(Condition::NotFound);
        let mut rows = (|| session.table(&query)).retry(at_once(LOOKS)).when(is_race).await?;
        let kind = |kind: &str| if kind.contains("VIEW") { TableKind::View } else { TableKind::Table };
        if rows.iter().any(|[_, found]| kind(found) == TableKind::View) {
            self.catalog(schema).await?.lists_views.store(true, Relaxed);
        }
        let prefix = prefix.to_lowercase();
        rows.retain(|[name, _]| name.starts_with(&prefix));
        rows.sort();
        Ok(rows.into_iter().map(|[name, found]| TableEntry { name: name.into(), kind: kind(&found) }).collect())
    }

    /// What a reader may see who does not own the table.
    pub(crate) async fn describe_columns(&self, id: &TableId) -> Result<Option<TableInfo>> {
        let Some(columns) = self.listed_columns(id).await? else { return Ok(None) };
        tracing::warn!(table = %id, "SHOW CREATE is denied, so only the columns' names, types and comments are known");
        let entry =
            self.list_tables(&id.schema, id.name.as_str()).await?.into_iter().find(|entry| entry.name == id.name);
        let info = TableInfo::new(id.clone(), TableDefinition::new(columns));
        Ok(Some(TableInfo { kind: entry.map_or(TableKind::Table, |entry| entry.kind), ..info }))
    }

    pub(crate) async fn describe_name(&self, id: &TableId) -> Result<Option<TableInfo>> {
        // A Hive name that lakeql writes is most often its view.
        let kinds = match self.catalog(&id.schema).await?.connector {
            Connector::Hive => [TableKind::View, TableKind::Table],
            _ => [TableKind::Table, TableKind::View],
        };
        let mut kinds = kinds.into_iter().cycle().take(LOOKS).peekable();
        while let Some(kind) = kinds.next() {
            let is_last = kinds.peek().is_none();
            let described = match kind {
                TableKind::Table => self.describe_table(id).await,
                TableKind::View => self.describe_view(id).await,
            };
            match described {
                Err(error)
                    if error.kind() == ErrorKind::Unsupported && error.message().contains("materialized view") =>
                {
                    return Ok(self.listed_columns(id).await?.map(|columns| view(id, TableDefinition::new(columns))));
                }
                Err(error) if error.kind() == ErrorKind::Unsupported && !is_last => {}
                done => return done,
            }
        }
        unreachable!("the last look returns")
    }

    async fn show_create(&self, kind: TableKind, id: &TableId) -> Result<Option<String>> {
        let (session, query) = (self.session()?, format!("SHOW CREATE {} {}", ddl::keyword(kind), sql::table(id)));
        Ok(if_found(again_if_changed(|| session.value(&query)).await)?.flatten())
    }

    async fn describe_table(&self, id: &TableId) -> Result<Option<TableInfo>> {
        let ddl = self.show_create(TableKind::Table, id).await?;
        ddl.map(|ddl| show_create::table(id, &ddl).ok_or_else(|| unreadable(id))).transpose()
    }

    async fn describe_view(&self, id: &TableId) -> Result<Option<TableInfo>> {
        let mut orphan = None;
        loop {
            let Some(ddl) = self.show_create(TableKind::View, id).await? else { return Ok(None) };
            let show_create::View { comment, published } = show_create::view(&ddl).ok_or_else(|| unreadable(id))?;
            let Some((mut columns, table)) = published else {
                let columns = self.listed_columns(id).await?;
                return Ok(
                    columns.map(|columns| view(id, TableDefinition { comment, ..TableDefinition::new(columns) }))
                );
            };
            let (behind, listed) = futures::try_join!(self.describe_table(&table), self.listed_columns(id))?;
            // A rival may have moved the view on, and dropped the table that it had.
            if behind.is_none() && orphan.replace(table.clone()) != Some(table) {
                continue;
            }
            for commented in listed.into_iter().flatten().filter(|column| column.comment.is_some()) {
                if let Some(column) = columns.iter_mut().find(|column| column.name == commented.name) {
                    column.comment = commented.comment;
                }
            }
            let (partitioning, external) =
                behind.map(|table| (table.definition.partitioning, table.external)).unwrap_or_default();
            let definition = TableDefinition { comment, partitioning, ..TableDefinition::new(columns) };
            return Ok(Some(TableInfo { external, ..view(id, definition) }));
        }
    }

    /// `SHOW CREATE VIEW` has neither a column's type nor its comment.
    async fn listed_columns(&self, id: &TableId) -> Result<Option<Vec<Column>>> {
        let query = format!("SHOW COLUMNS FROM {}", sql::table(id));
        let session = self.session()?;
        let column = |[name, ty, _, comment]: [String; 4]| Column {
            comment: Some(comment).filter(|text| !text.is_empty()),
            ..Column::new(name, sql::parse_type(&ty))
        };
        Ok(if_found(again_if_changed(|| session.table(&query)).await)?
            .map(|rows| rows.into_iter().map(column).collect()))
    }
}

/// A connector may fail to read metadata that a rival is dropping or renaming at that moment.
pub(crate) async fn again_if_changed<T, Read: Future<Output = Result<T>>>(read: impl Fn() -> Read) -> Result<T> {
    read.retry(at_once(LOOKS)).when(|error| error.kind() == ErrorKind::Query).await
}

fn view(id: &TableId, definition: TableDefinition) -> TableInfo {
    TableInfo { kind: TableKind::View, ..TableInfo::new(id.clone(), definition) }
}

fn unreadable(id: &TableId) -> Error {
    Error::unsupported(format!("lakeql cannot read the definition that Trino prints for {id}"))
}
