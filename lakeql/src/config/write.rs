//! A source's `write` table, in each of its shapes, and the strategy that it describes.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lakeql_core::strategy::Settings;
use lakeql_core::{
    DataSource, Error, ExternalStorage, Ident, InsertInto, Publish, Result, TableManager, WriteStrategy,
};
use lakeql_storage::{ParquetSerializer, Storage, StorageOptions};

use super::Section;
use crate::StrategyKind;
use crate::address::{Adapter, folder};

/// What a caller sets over the file.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Overrides {
    pub strategy: Option<StrategyKind>,
    pub iceberg_catalog: Option<String>,
    pub storage: Option<String>,
    pub staging_catalog: Option<Ident>,
    pub publish: Option<Publish>,
}

#[derive(Clone)]
pub(crate) struct WriteConfig {
    pub strategy: StrategyKind,
    pub storage: Option<String>,
    pub settings: Settings,
    pub serializer: ParquetSerializer,
    /// Unset, only the files that Trino alone reads have the compact encodings.
    compact: Option<bool>,
    pub file_bytes: Option<u64>,
    publish: Option<Publish>,
    grace_period: Option<Duration>,
    batch_size: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
}

impl WriteConfig {
    pub fn read(source: &mut Section, adapter: Adapter, overrides: Overrides) -> Result<Self> {
        let has_catalog = source.has("iceberg_catalog");
        let mut config = Self::from_file(source.section("write")?, adapter, has_catalog)?;
        if adapter == Adapter::Embedded
            && overrides != (Overrides { strategy: overrides.strategy, ..Default::default() })
        {
            return Err(Error::config(
                "`iceberg_catalog`, `storage`, `staging_catalog` and `publish` are for Trino, and this source is an embedded lake",
            ));
        }
        let implied = overrides.iceberg_catalog.as_ref().map(|_| StrategyKind::Iceberg);
        let implied = implied.or(overrides.storage.as_ref().map(|_| StrategyKind::Storage));
        let strategy = overrides.strategy.or(implied).unwrap_or(config.strategy);
        if strategy != config.strategy {
            // A place that suits external tables need not take INSERTs, nor the other way round.
            (config.strategy, config.settings.staging_catalog, config.settings.staging_schema) = (strategy, None, None);
        }
        if strategy == StrategyKind::Iceberg && (overrides.storage.is_some() || overrides.staging_catalog.is_some()) {
            return Err(Error::config(
                "the iceberg strategy takes no `storage` or `staging_catalog`; its files go where each table is",
            ));
        }
        if strategy != StrategyKind::Storage && overrides.publish.is_some() {
            return Err(Error::config("`publish` is for the storage strategy, which needs `storage`"));
        }
        let storage = overrides.storage.map(|url| storage_location(url, Path::new(""))).transpose()?;
        config.storage = storage.or(config.storage);
        config.settings.staging_catalog = overrides.staging_catalog.or(config.settings.staging_catalog);
        config.publish = overrides.publish.or(config.publish);
        Ok(config)
    }

    /// Reads only the keys of this shape and adapter, so that any other is refused by name.
    fn from_file(mut write: Section, adapter: Adapter, has_catalog: bool) -> Result<Self> {
        use StrategyKind::{Iceberg, Insert, Storage};
        let on_trino = adapter == Adapter::Trino;
        let named = write.choice("strategy", &[("storage", Storage), ("insert", Insert), ("iceberg", Iceberg)])?;
        let usual = if has_catalog {
            Iceberg
        } else if on_trino && !write.has("storage") {
            Insert
        } else {
            Storage
        };
        let strategy = named.unwrap_or(usual);
        let (uploads, inserts) = (strategy == Storage, strategy == Insert);
        let storage = when(on_trino && (uploads || (inserts && named.is_none())), || write.text("storage"))?
            .map(|url| storage_location(url, write.folder()).map_err(|error| write.within("storage", error)));
        let mut settings = Settings::default();
        settings.staging_catalog =
            when(on_trino && strategy != Iceberg, || write.text("staging_catalog"))?.map(Ident::new);
        settings.staging_schema = write.text("staging_schema")?.map(Ident::new);
        settings.table_properties = write.properties("table_properties")?;
        settings.lease = write.positive_duration("lease")?.unwrap_or(settings.lease);
        let compact = when(!inserts, || write.choice("encodings", &[("portable", false), ("compact", true)]))?;
        let codec = when(!inserts, || write.text("codec"))?.map(|name| name.parse());
        let codec = codec
            .transpose()
            .map_err(|_| write.error("codec", "must be zstd, zstd:LEVEL, snappy, gzip, brotli, lz4_raw or none"))?;
        let serializer = ParquetSerializer::default().compact_encodings(compact.unwrap_or(false));
        let serializer = codec.into_iter().fold(serializer, ParquetSerializer::codec);
        let row_group = when(!inserts, || write.megabytes("row_group_mb"))?;
        let config = Self {
            serializer: row_group.into_iter().fold(serializer, ParquetSerializer::row_group_bytes),
            compact,
            file_bytes: when(!inserts, || write.megabytes("file_mb"))?.map(|bytes| bytes as u64),
            strategy,
            storage: storage.transpose()?,
            settings,
            publish: when(on_trino && uploads, || {
                write.choice("publish", &[("view", Publish::View), ("table", Publish::Table)])
            })?,
            grace_period: when(uploads, || write.duration("grace_period"))?,
            batch_size: when(inserts, || write.count("batch_size"))?,
            concurrency: when(inserts, || write.count("concurrency"))?,
        };
        write.finish()?;
        Ok(config)
    }

    pub fn through_storage<S>(self, source: Arc<S>, storage: Storage) -> Arc<dyn WriteStrategy>
    where
        S: DataSource + TableManager + 'static,
    {
        let private = Arc::new(self.serializer.clone().compact_encodings(self.compact.unwrap_or(true)));
        let strategy = ExternalStorage::new(source.clone(), Arc::new(storage), Arc::new(self.serializer), source);
        let strategy = strategy.private_serializer(private).with_settings(self.settings);
        let strategy = self.file_bytes.into_iter().fold(strategy, ExternalStorage::file_bytes);
        let strategy = self.publish.into_iter().fold(strategy, ExternalStorage::publish);
        Arc::new(self.grace_period.into_iter().fold(strategy, ExternalStorage::grace_period))
    }

    pub fn through_inserts(self, source: Arc<dyn DataSource>) -> Arc<dyn WriteStrategy> {
        let strategy = self
            .batch_size
            .into_iter()
            .fold(InsertInto::new(source).with_settings(self.settings), InsertInto::batch_size);
        Arc::new(self.concurrency.into_iter().fold(strategy, InsertInto::concurrency))
    }
}

/// The environment's storage settings, with the source's on top.
pub(crate) fn storage_options(source: &mut Section) -> Result<StorageOptions> {
    let mut options = StorageOptions::from_env();
    for (key, value) in source.texts("storage_options")? {
        options = options.set(key, value);
    }
    Ok(match source.flag("instance_credentials")? {
        Some(allow) => options.instance_credentials(allow),
        None => options,
    })
}

fn storage_location(text: String, base: &Path) -> Result<String> {
    if text.contains("://") {
        return Ok(text);
    }
    // Trino would never find a folder made for a bucket's name that lacks its scheme.
    if !Path::new(&text).has_root() && !text.starts_with('.') {
        return Err(Error::config("storage is a URL such as s3://bucket/path, or a path that starts with / or ./"));
    }
    folder(&text, base)
}

fn when<T>(applies: bool, read: impl FnOnce() -> Result<Option<T>>) -> Result<Option<T>> {
    if applies { read() } else { Ok(None) }
}
