//! Opening each adapter from a source's settings.

#[cfg(feature = "delta")]
mod embedded;
#[cfg(feature = "fabric")]
mod fabric;
#[cfg(feature = "trino")]
mod trino;

use std::sync::Arc;

use lakeql_core::{DataSource, Error, Lake, Result, WriteStrategy};

use crate::adapter::registered;
use crate::address::{Adapter, FORMS, scheme};
use crate::config::{Access, Overrides, Source};

type Open = fn(Source, Overrides) -> Result<Lake>;

pub(crate) fn open(source: Source, overrides: Overrides) -> Result<Lake> {
    let (feature, open): (_, Option<Open>) = match source.address.adapter {
        Adapter::Embedded => ("delta", cfg_select! { feature = "delta" => Some(embedded::open), _ => None }),
        Adapter::Trino => ("trino", cfg_select! { feature = "trino" => Some(trino::open), _ => None }),
        Adapter::Fabric => ("fabric", cfg_select! { feature = "fabric" => Some(fabric::open), _ => None }),
        Adapter::Other => return open_registered(source, overrides),
    };
    let missing = || Error::unsupported(format!("this source needs a lakeql built with --features {feature}"));
    open.ok_or_else(missing)?(source, overrides)
}

fn open_registered(Source { address, access, mut settings }: Source, overrides: Overrides) -> Result<Lake> {
    let unknown = || settings.within("url", Error::config(format!("the URL's scheme is unknown; use {FORMS}")));
    let open = scheme(&address.text).and_then(|scheme| registered(&scheme)).ok_or_else(unknown)?;
    if overrides != Overrides::default() {
        return Err(Error::config("this source's adapter chooses its own strategy, so that cannot be overridden"));
    }
    let lake = open(&address.text, &mut settings)?;
    settings.finish()?;
    Ok(if let Access::ReadOnly(reason) = access { Lake::read_only(lake.source().clone(), reason) } else { lake })
}

/// A lake that has a strategy only if its access allows.
fn lake(
    source: Arc<dyn DataSource>,
    access: Access,
    strategy: impl FnOnce() -> Result<Arc<dyn WriteStrategy>>,
) -> Result<Lake> {
    Ok(match access {
        Access::ReadOnly(reason) => Lake::read_only(source, reason),
        Access::Unnamed | Access::ReadWrite => Lake::new(source, strategy()?),
    })
}
