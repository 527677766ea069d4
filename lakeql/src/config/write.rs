//! A source's `write` table, in its two shapes, and the strategy that it describes.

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
    pub storage: Option<String>,
    pub staging_catalog: Option<Ident>,
    pub publish: Option<Publish>,
}

#[derive(Clone)]
pub(crate) struct WriteConfig {
    pub strategy: StrategyKind,
    pub storage: Option<String>,
    pub settings: Settings,
    publish: Option<Publish>,
    grace_period: Option<Duration>,
    batch_size: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
}

impl WriteConfig {
    pub fn read(source: &mut Section, adapter: Adapter, overrides: Overrides) -> Result<Self> {
        let mut config = Self::from_file(source.section("write")?, adapter)?;
        if adapter == Adapter::Embedded
            && overrides != (Overrides { strategy: overrides.strategy, ..Default::default() })
        {
            return Err(Error::config(
                "`storage`, `staging_catalog` and `publish` are for Trino, and this source is an embedded lake",
            ));
        }
        let implied = overrides.storage.as_ref().map(|_| StrategyKind::Storage);
        let strategy = overrides.strategy.or(implied).unwrap_or(config.strategy);
        if strategy != config.strategy {
            // A place that suits external tables need not take INSERTs, nor the other way round.
            (config.strategy, config.settings.staging_catalog, config.settings.staging_schema) = (strategy, None, None);
        }
        if strategy == StrategyKind::Insert && overrides.publish.is_some() {
            return Err(Error::config("`publish` is for the storage strategy, which needs `storage`"));
        }
        let storage = overrides.storage.map(|url| storage_location(url, Path::new(""))).transpose()?;
        config.storage = storage.or(config.storage);
        config.settings.staging_catalog = overrides.staging_catalog.or(config.settings.staging_catalog);
        config.publish = overrides.publish.or(config.publish);
        Ok(config)
    }

    /// Reads only the keys of this shape and adapter, so that any other is refused by name.
    fn from_file(mut write: Section, adapter: Adapter) -> Result<Self> {
        let on_trino = adapter == Adapter::Trino;
        let named =
            write.choice("strategy", &[("storage", StrategyKind::Storage), ("insert", StrategyKind::Insert)])?;
        let usual = if on_trino && !write.has("storage") { StrategyKind::Insert } else { StrategyKind::Storage };
        let strategy = named.unwrap_or(usual);
        let uploads = strategy == StrategyKind::Storage;
        let storage = when(on_trino && (uploads || named.is_none()), || write.text("storage"))?
            .map(|url| storage_location(url, write.folder()).map_err(|error| write.within("storage", error)));
        let mut settings = Settings::default();
        settings.staging_catalog = when(on_trino, || write.text("staging_catalog"))?.map(Ident::new);
        settings.staging_schema = write.text("staging_schema")?.map(Ident::new);
        settings.table_properties = write.properties("table_properties")?;
        settings.lease = write.positive_duration("lease")?.unwrap_or(settings.lease);
        let config = Self {
            strategy,
            storage: storage.transpose()?,
            settings,
            publish: when(on_trino && uploads, || {
                write.choice("publish", &[("view", Publish::View), ("table", Publish::Table)])
            })?,
            grace_period: when(uploads, || write.duration("grace_period"))?,
            batch_size: when(!uploads, || write.count("batch_size"))?,
            concurrency: when(!uploads, || write.count("concurrency"))?,
        };
        write.finish()?;
        Ok(config)
    }

    pub fn through_storage<S>(self, source: Arc<S>, storage: Storage) -> Arc<dyn WriteStrategy>
    where
        S: DataSource + TableManager + 'static,
    {
        let serializer = Arc::new(ParquetSerializer::default());
        let strategy =
            ExternalStorage::new(source.clone(), Arc::new(storage), serializer, source).with_settings(self.settings);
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
