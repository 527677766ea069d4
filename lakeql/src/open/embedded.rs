//! The embedded lake.

use std::sync::Arc;

use lakeql_core::{Error, Lake, Result};
use lakeql_delta::DeltaLake;

use crate::StrategyKind;
use crate::config::{Overrides, Source, WriteConfig, storage_options};

pub(super) fn open(source: Source, overrides: Overrides) -> Result<Lake> {
    let Source { address, access, mut settings } = source;
    let options = storage_options(&mut settings)?;
    let write = WriteConfig::read(&mut settings, address.adapter, overrides)?;
    settings.finish()?;

    let delta = Arc::new(DeltaLake::open(&address.text, &options)?);
    super::lake(delta.clone(), access, || match write.strategy {
        StrategyKind::Storage => Ok(write.through_storage(delta.clone(), delta.storage().clone())),
        StrategyKind::Insert => Ok(write.through_inserts(delta)),
        StrategyKind::Iceberg => {
            Err(Error::config("the iceberg strategy is for Trino, and this source is an embedded lake"))
        }
    })
}
