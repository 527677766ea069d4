//! The settings that every strategy has.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::{Ident, Properties};

/// The settings that every strategy has.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The catalog that holds staging tables. Unset, it is the target's.
    pub staging_catalog: Option<Ident>,
    /// The schema that holds staging tables. Unset, it has the name of the target's.
    pub staging_schema: Option<Ident>,
    /// Properties for every table that a write creates. A write's own come on top.
    pub table_properties: Properties,
    /// How long a writer that holds a table's claim may be silent before another takes
    /// over. The default is 30 seconds; all writers of a table should agree on it.
    pub lease: Duration,
    /// The time, which tests may bend.
    pub clock: fn() -> DateTime<Utc>,
}

impl Default for Settings {
    fn default() -> Self {
        let (table_properties, lease) = (Properties::new(), Duration::from_secs(30));
        Self { staging_catalog: None, staging_schema: None, table_properties, lease, clock: Utc::now }
    }
}
