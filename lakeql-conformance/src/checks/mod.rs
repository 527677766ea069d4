//! The checks, by subject. `list` names each of them.

pub(crate) mod changes;
pub(crate) mod columns;
pub(crate) mod faults;
pub(crate) mod keys;
pub(crate) mod load_ids;
pub(crate) mod loads;
pub(crate) mod new_files;
pub(crate) mod partitions;
pub(crate) mod races;
pub(crate) mod recovery;
pub(crate) mod values;

// What the groups share.
use std::time::Duration;

use lakeql_core::{ErrorKind, LoadStrategy, Outcome};

use crate::data::Data;
use crate::model::{HISTORY, LATEST, Model, Step, TABLE, VERSIONS, all_loads, items};
use crate::scene::{Need, Scene, done, refused};
use crate::value::Value;
use crate::watch::{At, Call, Fault, Mishap};
