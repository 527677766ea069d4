//! The embedded lake.

use std::sync::Arc;

use lakeql_core::{Lake, Result};
use lakeql_delta::DeltaLake;

use crate::StrategyKind;
use crate::config::{Overrides, Source, WriteConfig, storage_options};

pub(super) fn open(source: Source, overrides: Overrides) -> Result<Lake> {
    let Source { address, access, mut settings } = source;
    let options = storage_options(&mut settings)?;
    let write = WriteConfig::read(&mut settings, address.adapter, overrides)?;
    settings.finish()?;

    let delta = Arc::new(DeltaLake::open(&address.text, &options)?);
    super::lake(delta.clone(), access, || {
        Ok(match write.strategy {
            StrategyKind::Storage => write.through_storage(delta.clone(), delta.storage().clone()),
            StrategyKind::Insert => write.through_inserts(delta),
        })
    })
}
