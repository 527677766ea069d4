//! Notes: views where a catalog has views and lists them, and tables elsewhere.
//!
//! One schema can hold both kinds, as after an upgrade of Trino, so either kind is read and dropped.

use std::sync::atomic::Ordering::Relaxed;

use lakeql_core::adapter::scratch;
use lakeql_core::{Condition, ErrorKind, Result, SchemaId, TableId, TableKind};

use crate::Trino;
use crate::catalog::{Catalog, Connector};
use crate::describe::again_if_changed;
use crate::protocol::{Stakes, if_found, unless};
use crate::sql::{self, ddl};

/// Well below the 2,048 characters that Glue keeps of a comment.
const LONGEST_COMMENT: usize = 1000;

impl Catalog {
    /// The kind of its notes, as far as is known without asking.
    fn usual_note(&self) -> TableKind {
        if self.has_no_views.load(Relaxed) { TableKind::Table } else { TableKind::View }
    }

    /// One statement, so that a note is seen whole or not at all.
    fn note_sql(&self, name: &TableId, text: &str) -> String {
        match self.usual_note() {
            TableKind::Table if !self.needs_row(text) => ddl::rowless_note(name, text),
            kind => ddl::note(kind, name, text),
        }
    }

    /// A row makes an Iceberg note four times as slow. Other connectors set a comment in a second step.
    fn needs_row(&self, text: &str) -> bool {
        let fits_comment = text.len() <= LONGEST_COMMENT && !text.contains(char::is_control);
        !(text.is_empty() || (self.connector == Connector::Iceberg && fits_comment))
    }
}

impl Trino {
    pub(crate) async fn create_note(&self, name: &TableId, text: &str) -> Result<()> {
        let (catalog, session) = (self.catalog(&name.schema).await?, self.session()?);
        self.check_drops(&name.schema).await?;
        // A writer of Iceberg needs no right to create views.
        let refuses_views = |kind| {
            kind == ErrorKind::Unsupported || (kind == ErrorKind::Auth && catalog.connector == Connector::Iceberg)
        };
        if self.keeps_views(catalog, &name.schema).await? {
            match session.run(&ddl::note(TableKind::View, name, text), Stakes::Write).await {
                Err(error) if refuses_views(error.kind()) => catalog.has_no_views.store(true, Relaxed),
                done => return done.map(drop),
            }
        }
        let session = if catalog.needs_row(text) { self.without_statistics(catalog).await? } else { session };
        session.run(&catalog.note_sql(name, text), Stakes::Write).await.map(drop)
    }

    pub(crate) async fn note_text(&self, name: &TableId) -> Result<Option<String>> {
        let session = self.session()?;
        let query = ddl::read_note(name);
        match if_found(again_if_changed(|| session.value(&query)).await)? {
            Some(None) if self.catalog(&name.schema).await?.connector == Connector::Iceberg => {
                self.iceberg_property(name, "comment").await
            }
            text => Ok(text.flatten()),
        }
    }

    pub(crate) async fn remove_note(&self, name: &TableId) -> Result<()> {
        let usual = self.catalog(&name.schema).await?.usual_note();
        // With IF EXISTS, some releases pass over a name of the other kind in silence.
        let sql = format!("DROP {} {}", ddl::keyword(usual), sql::table(name));
        match self.run_drop(&name.schema, &sql).await {
            Err(error) if error.message().contains("with that name exists") => {
                let other = if usual == TableKind::View { TableKind::Table } else { TableKind::View };
                self.drop_name(other, name).await
            }
            done => unless(Condition::NotFound, done),
        }
    }

    async fn keeps_views(&self, catalog: &Catalog, schema: &SchemaId) -> Result<bool> {
        let is_known = matches!(catalog.connector, Connector::Hive | Connector::Delta | Connector::Memory)
            || catalog.lists_views.load(Relaxed)
            || catalog.has_no_views.load(Relaxed);
        if !is_known && !self.probe_views(schema).await? {
            catalog.has_no_views.store(true, Relaxed);
        }
        Ok(catalog.usual_note() == TableKind::View)
    }

    /// A REST catalog can accept a view and never list it. A wrong no, as when a rival drops the
    /// probe, costs only time.
    async fn probe_views(&self, schema: &SchemaId) -> Result<bool> {
        // A view that is not listed cannot be dropped either, so all probes share one name.
        let probe = schema.table(scratch::reserved("areviewslisted"));
        let created = self.write(&ddl::note(TableKind::View, &probe, "")).await;
        match unless(Condition::AlreadyExists, created) {
            Err(error) if error.is_retryable() || error.condition() == Some(Condition::NotFound) => return Err(error),
            Err(_) => return Ok(false),
            Ok(()) => {}
        }
        let is_listed = !self.list_tables(schema, probe.name.as_str()).await?.is_empty();
        if is_listed {
            self.drop_name(TableKind::View, &probe).await?;
        }
        Ok(is_listed)
    }
}
