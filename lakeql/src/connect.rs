//! From the name of a source to a [`Lake`].

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use lakeql_core::{Error, Ident, Lake, Publish, Result};
use lakeql_storage::StorageOptions;

use crate::config::{ConfigFile, Overrides, Source, storage_options};

/// Opens a source when awaited. It sends no request and creates nothing.
///
/// | `source` | Opens |
/// |---|---|
/// | a name in `lakeql.toml` | that source, read-only until it says `access = "read_write"` |
/// | a folder, or a URL of S3, Azure or GCS | the embedded lake there |
/// | `trino://user@host[:port]/catalog` | Trino over TLS; `trino+http://` is without |
/// | `fabric://host/warehouse` | Microsoft Fabric, read-only |
/// | a URL of a [registered](crate::adapter::register) scheme | that adapter |
///
/// ```no_run
/// # async fn run() -> lakeql::Result<()> {
/// let local = lakeql::connect("./lake").await?;
/// let trino = lakeql::connect("trino://etl@trino.example.com/iceberg")
///     .iceberg_catalog("https://catalog.example.com")
///     .await?;
/// # Ok(()) }
/// ```
pub fn connect(source: impl AsRef<Path>) -> Connect {
    Connect { source: source.as_ref().into(), config: None, overrides: Overrides::default() }
}

/// Which write strategy a source uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StrategyKind {
    /// [`ExternalStorage`](crate::ExternalStorage).
    Storage,
    /// [`InsertInto`](crate::InsertInto).
    Insert,
    /// Commits straight to an [Iceberg REST catalog](Connect::iceberg_catalog).
    Iceberg,
}

/// A source that is not open yet. Await it. What is set here overrides `lakeql.toml`, and never
/// makes a read-only source writable.
#[derive(Clone)]
#[must_use = "a source is not opened until it is awaited"]
pub struct Connect {
    source: PathBuf,
    config: Option<PathBuf>,
    overrides: Overrides,
}

impl Connect {
    /// Looks names up in this file, which must exist, and not in `./lakeql.toml`.
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.config = Some(file.into());
        self
    }

    /// Chooses the write strategy. Unset, the embedded lake uses storage. On Trino it follows from
    /// [`iceberg_catalog`](Self::iceberg_catalog) or [`storage`](Self::storage), and with neither is insert.
    pub fn strategy(mut self, strategy: StrategyKind) -> Self {
        self.overrides.strategy = Some(strategy);
        self
    }

    /// The Iceberg REST catalog behind the Trino catalog. Files are then committed straight to it.
    pub fn iceberg_catalog(mut self, url: impl Into<String>) -> Self {
        self.overrides.iceberg_catalog = Some(url.into());
        self
    }

    /// The base URL below which files are uploaded for Trino, such as `s3://lake/tables`.
    pub fn storage(mut self, url: impl Into<String>) -> Self {
        self.overrides.storage = Some(url.into());
        self
    }

    /// The catalog that holds staging tables. Uploaded files reach Iceberg and Delta tables through a Hive one.
    pub fn staging_catalog(mut self, catalog: impl Into<Ident>) -> Self {
        self.overrides.staging_catalog = Some(catalog.into());
        self
    }

    /// Whether a Hive table's public name is a view or a plain table.
    pub fn publish(mut self, publish: Publish) -> Self {
        self.overrides.publish = Some(publish);
        self
    }

    /// The environment's storage settings with this source's on top, as `lakeql write` reads input from a URL with.
    pub fn storage_options(&self) -> Result<StorageOptions> {
        storage_options(&mut self.find()?.settings)
    }

    fn find(&self) -> Result<Source> {
        let text = self.source.to_str().ok_or_else(|| Error::config("the source's path is not UTF-8"))?;
        // A name has no slash, so a broken file that nobody asked for cannot stop a URL or a path.
        let file = match &self.config {
            Some(path) => Some(ConfigFile::read(path)?),
            None if text.contains('/') => None,
            None => ConfigFile::read_default()?,
        };
        Source::find(text, file)
    }
}

impl IntoFuture for Connect {
    type Output = Result<Lake>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { crate::open::open(self.find()?, self.overrides) })
    }
}
