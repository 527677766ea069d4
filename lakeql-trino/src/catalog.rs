//! What kind of catalog a name is in, and what it can do. Each answer is asked for once.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use lakeql_core::adapter::{Capabilities, Digits, Evolution, FileSupport, Partitioning, Replace, TypeSupport, scratch};
use lakeql_core::{Error, ErrorKind, Ident, Result, SchemaId};
use tokio::sync::OnceCell;

use crate::Trino;
use crate::format::Defaults;
use crate::protocol::{Session, Stakes};
use crate::release::Release;
use crate::sql::{self, Carrier, ddl::Layout};

/// Three statements at a time keep a coordinator busy; more mostly retry each other's commits.
const PARALLEL_INSERTS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Connector {
    Hive,
    Iceberg,
    Delta,
    Memory,
    Other(String),
}

pub(crate) struct Catalog {
    pub name: Ident,
    pub connector: Connector,
    pub release: Release,
    precision: OnceCell<Precision>,
    replaces_tables: OnceCell<bool>,
    pub renames: OnceCell<Result<()>>,
    pub defaults: OnceCell<Defaults>,
    pub has_no_grants: AtomicBool,
    /// Whether it was seen to refuse a view, or to hide one.
    pub has_no_views: AtomicBool,
    /// Whether a listing has shown a view.
    pub lists_views: AtomicBool,
    /// The session that fills staging tables and notes.
    pub staging: OnceCell<Option<Session>>,
    /// The session for the commits that need a property.
    pub committing: OnceCell<Option<Session>>,
}

/// The digits after the second in a Hive catalog's timestamps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Precision {
    /// What DDL must declare.
    pub declared: u8,
    /// How files carry values to a view, which session properties do not reach.
    pub files: Carrier,
}

impl Connector {
    pub fn layout(&self) -> Layout {
        match self {
            Self::Hive => Layout::Hive,
            Self::Iceberg => Layout::Iceberg,
            _ => Layout::Columns,
        }
    }

    /// What is at stake in a statement that writes rows.
    pub fn stakes(&self) -> Stakes {
        match self {
            Self::Hive | Self::Iceberg | Self::Delta => Stakes::Write,
            Self::Memory | Self::Other(_) => Stakes::WriteInPlace,
        }
    }
}

impl Trino {
    pub(crate) async fn catalog(&self, schema: &SchemaId) -> Result<&Catalog> {
        let name = schema.catalog.as_ref().map_or_else(|| self.default_catalog(), Ok)?;
        let catalogs = self.shared.catalogs.get_or_try_init(|| self.read_catalogs()).await?;
        catalogs.get(name).ok_or_else(|| {
            let mut names: Vec<_> = catalogs.keys().map(Ident::to_string).collect();
            names.sort();
            Error::config(format!("{} has no catalog {name}, only {}", self.shared.config.location(), names.join(", ")))
        })
    }

    pub(crate) fn default_catalog(&self) -> Result<&Ident> {
        let missing = || Error::config("no catalog is named: put one in the Trino URL, or write catalog.schema.table");
        self.shared.config.catalog.as_ref().ok_or_else(missing)
    }

    async fn read_catalogs(&self) -> Result<HashMap<Ident, Catalog>> {
        let query = "SELECT catalog_name, connector_name, version() FROM system.metadata.catalogs";
        let rows = self.session()?.table(query).await?;
        let catalog = |[name, connector, version]: [String; 3]| {
            let connector = match connector.as_str() {
                "hive" => Connector::Hive,
                "iceberg" => Connector::Iceberg,
                "delta_lake" | "delta-lake" => Connector::Delta,
                "memory" => Connector::Memory,
                _ => Connector::Other(connector),
            };
            let catalog = Catalog {
                name: Ident::new(name),
                connector,
                release: Release::parse(&version),
                precision: OnceCell::new(),
                replaces_tables: OnceCell::new(),
                renames: OnceCell::new(),
                defaults: OnceCell::new(),
                has_no_grants: AtomicBool::new(false),
                has_no_views: AtomicBool::new(false),
                lists_views: AtomicBool::new(false),
                staging: OnceCell::new(),
                committing: OnceCell::new(),
            };
            (catalog.name.clone(), catalog)
        };
        Ok(rows.into_iter().map(catalog).collect())
    }

    pub(crate) async fn precision(&self, schema: &SchemaId) -> Result<Precision> {
        let catalog = self.catalog(schema).await?;
        if catalog.connector != Connector::Hive {
            return Err(Error::unsupported(format!(
                "{} is not a Hive catalog, so it has no external tables",
                catalog.name
            )));
        }
        let property = format!("{}.timestamp_precision", catalog.name.as_str());
        let discover = async || {
            let session = self.session()?;
            let digits = |text: &str| {
                let units = [("MILLISECONDS", 3), ("MICROSECONDS", 6), ("NANOSECONDS", 9)];
                units.into_iter().find_map(|(unit, digits)| text.contains(unit).then_some(digits))
            };
            // Hive's refusal names its precision at once; SHOW SESSION takes seconds.
            let probe = format!("EXPLAIN (TYPE VALIDATE) {}", probe("CREATE", schema, "CAST(NULL AS timestamp(1))"));
            let declared = match session.run(&probe, Stakes::Read).await.err().and_then(|error| digits(error.message()))
            {
                Some(declared) => declared,
                None => {
                    let rows = session.table(&format!("SHOW SESSION LIKE {}", sql::literal(&property))).await?;
                    rows.iter().find_map(|[name, value]| digits(value).filter(|_| *name == property)).unwrap_or(3)
                }
            };
            let is_own = self.shared.config.session_properties.contains_key(&property);
            Ok(Precision { declared, files: Carrier::File(if is_own { 3 } else { declared }) })
        };
        catalog.precision.get_or_try_init(discover).await.copied()
    }

    /// Whether the catalog has a `CREATE OR REPLACE TABLE` that is safe to use.
    pub(crate) async fn replaces_tables(&self, schema: &SchemaId) -> Result<bool> {
        let catalog = self.catalog(schema).await?;
        let discover = async || {
            if catalog.connector != Connector::Delta || catalog.release.may_break_replaced_delta() {
                return Ok(catalog.connector == Connector::Iceberg);
            }
            match self
                .session()?
                .run(&format!("EXPLAIN {}", probe("CREATE OR REPLACE", schema, "1")), Stakes::Read)
                .await
            {
                Err(error) if error.is_retryable() => Err(error),
                // A missing schema is noticed only by a connector that would go on.
                Err(error) => Ok(error.kind() == ErrorKind::Schema),
                Ok(_) => Ok(true),
            }
        };
        catalog.replaces_tables.get_or_try_init(discover).await.copied()
    }

    pub(crate) async fn capabilities(&self, schema: &SchemaId) -> Result<Capabilities> {
        let basic = |label: &str| Capabilities {
            lowercase_names: true,
            parallel_inserts: PARALLEL_INSERTS,
            ..Capabilities::basic(label)
        };
        let comments = Evolution { comments: true, ..Evolution::default() };
        let micros = Digits::Exactly(6);
        let no_extras =
            TypeSupport { uuid: false, time: None, timestamp: micros, zoned_timestamp: None, ..TypeSupport::ALL };
        let catalog = self.catalog(schema).await?;
        Ok(match &catalog.connector {
            Connector::Hive => Capabilities {
                types: TypeSupport { timestamp: Digits::Exactly(self.precision(schema).await?.declared), ..no_extras },
                refuse_name: refuse_hive_name,
                partitioning: Partitioning::Folders,
                files: FileSupport::ExternalTables,
                evolution: comments,
                ..basic("Hive")
            },
            Connector::Iceberg => Capabilities {
                types: TypeSupport {
                    small_integers: false,
                    uuid: true,
                    time: Some(micros),
                    zoned_timestamp: Some(micros),
                    ..no_extras
                },
                replace: Replace::RowsAndSchema,
                atomic_append: true,
                compares_text_exactly: true,
                partitions_clash: catalog.release.iceberg_partitions_clash(),
                partitioning: Partitioning::Transforms,
                evolution: Evolution { fields: true, promotions: true, ..comments },
                keeps_missing: true,
                syncs: true,
                ..basic("Iceberg")
            },
            Connector::Delta => Capabilities {
                types: TypeSupport { zoned_timestamp: Some(Digits::Exactly(3)), ..no_extras },
                replace: if self.replaces_tables(schema).await? { Replace::RowsAndSchema } else { Replace::Rows },
                atomic_append: true,
                compares_text_exactly: true,
                partitioning: Partitioning::Columns,
                evolution: comments,
                keeps_missing: true,
                syncs: true,
                parallel_inserts: 1,
                ..basic("Delta")
            },
            Connector::Memory => basic("memory"),
            // Most databases keep microseconds, and their connectors round a finer type without a word.
            Connector::Other(name) => {
                let most = Digits::UpTo(6);
                let types =
                    TypeSupport { time: Some(most), timestamp: most, zoned_timestamp: Some(most), ..TypeSupport::ALL };
                Capabilities { types, parallel_inserts: 1, ..basic(name) }
            }
        })
    }
}

fn probe(verb: &str, schema: &SchemaId, value: &str) -> String {
    format!("{verb} TABLE {} AS SELECT {value} probe", sql::table(&schema.table(scratch::reserved("probe"))))
}

fn refuse_hive_name(name: &Ident, is_field: bool) -> Option<&'static str> {
    let name = name.as_str();
    if is_field && !name.chars().all(|letter| letter.is_alphanumeric() || "_ .$".contains(letter)) {
        Some("a Hive struct's field has only letters, digits, spaces and _ . $")
    } else if name.contains(',') || name.starts_with(' ') || name.ends_with(' ') {
        Some("a Hive column has no comma, and no space at either end")
    } else {
        None
    }
}
