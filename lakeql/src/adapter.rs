//! For authors of adapters: what an engine, a storage and a file format implement, and how
//! [`connect`](crate::connect) comes to open them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

pub use lakeql_core::adapter::*;
use lakeql_core::{Error, Lake, Result};

use crate::address::built_in;
pub use crate::config::Section;

pub(crate) type Open = Arc<dyn Fn(&str, &mut Section) -> Result<Lake> + Send + Sync>;

static REGISTERED: Mutex<BTreeMap<String, Open>> = Mutex::new(BTreeMap::new());

/// Lets [`connect`](crate::connect) and `lakeql.toml` open URLs of this scheme, for the rest of the process.
///
/// `open` gets the URL and the source's other keys in `lakeql.toml`, and should send no request. A key that it does
/// not read is an error, and `access` is applied for it. A scheme that is taken is refused.
pub fn register(scheme: &str, open: impl Fn(&str, &mut Section) -> Result<Lake> + Send + Sync + 'static) -> Result<()> {
    if scheme.is_empty() || !scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter)) {
        return Err(Error::config(format!("{scheme:?} is not a URL's scheme; give the part before ://")));
    }
    match REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).entry(scheme.to_ascii_lowercase()) {
        Entry::Vacant(free) if built_in(free.key()).is_none() => _ = free.insert(Arc::new(open)),
        _ => return Err(Error::config(format!("the scheme {scheme} has an adapter already"))),
    }
    Ok(())
}

pub(crate) fn registered(scheme: &str) -> Option<Open> {
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).get(scheme).cloned()
}
