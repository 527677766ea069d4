//! For authors of write strategies.
//!
//! A [`Strategy`] looks at a table and makes a [`Load`], which stages the rows and commits them. The driver does the
//! rest: it opens the input, conforms it, checks keys, tries again after a clash, and makes the receipt.
//!
//! The parts of the built-in strategies serve others too: [`FileWriter`] writes files, [`InsertFrom`] has the engine
//! commit rows that it can read, and [`Recovery`] settles what dead writers left in the catalog.

pub(crate) mod external_storage;
pub(crate) mod insert_into;

pub use lakeql_types::cast::Caster;

pub use self::insert_into::{InsertFrom, Staging, StagingTable};
#[doc(hidden)]
pub use crate::conform::compact::{batch as compact_batch, keep as keep_compact};
pub use crate::conform::fingerprint::row_hashes;
pub use crate::driver::{Fate, Job, Landing, Load, Settings, Staged, Steps, Strategy, Target, Task, Terms};
pub use crate::files::{FileWriter, SpillFile, Spilled};
pub use crate::recovery::Recovery;

/// The builder methods for the [`Settings`] in a strategy's `settings` field.
macro_rules! settings {
    () => {
        /// All the shared settings at once.
        #[must_use]
        pub fn with_settings(self, settings: crate::driver::Settings) -> Self {
            Self { settings, ..self }
        }

        crate::strategy::settings! {
            staging_catalog(catalog: impl Into<crate::Ident>) = Some(catalog.into());
            staging_schema(schema: impl Into<crate::Ident>) = Some(schema.into());
            table_properties(properties: crate::Properties) = properties;
            lease(lease: std::time::Duration) = lease;
        }
    };
    ($($name:ident($argument:ident: $ty:ty) = $value:expr;)+) => {$(
        #[doc = concat!("Sets [`Settings::", stringify!($name), "`](crate::strategy::Settings::", stringify!($name), ").")]
        #[must_use]
        pub fn $name(mut self, $argument: $ty) -> Self {
            self.settings.$name = $value;
            self
        }
    )+};
}
use settings;
