//! What became of a commit, and trying again after a clash.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::adapter::Effect;
use crate::{Error, ErrorKind, Guarantee, Outcome, Result};

/// What became of a commit. That it is not to be seen proves nothing: its request may be on its way.
#[derive(Debug, Clone)]
pub enum Fate {
    /// The rows are in the table.
    Landed(Landing),
    /// The table has this load id, with this fingerprint, so this run's commit can no longer add to it.
    AlreadyLoaded(i64),
    /// It lost to another writer and never can land, but another attempt with the same rows may.
    Clashed(Error),
    /// It did not land and never can: it was not sent or was rejected, its end was seen, or something now blocks it.
    Fenced(Error),
    /// It may have landed, or may yet.
    InDoubt(Error),
}

/// What a commit that landed did.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Landing {
    /// The rows that it touched.
    pub effect: Effect,
    /// The guarantee that applied, if it turned out weaker than was promised.
    pub guarantee: Guarantee,
    /// What failed afterwards, such as making it durable.
    pub late_failure: Option<Error>,
}

/// The fate that a commit's own reply shows, by the outcome and kind of its error. An error of
/// storage does not say that its request may still land, so set its outcome first.
impl From<Result<Effect>> for Fate {
    fn from(reply: Result<Effect>) -> Self {
        match reply {
            Ok(effect) => Self::Landed(Landing { effect, ..Landing::default() }),
            Err(error) => match error.outcome() {
                Outcome::Committed => Self::Landed(Landing { late_failure: Some(error), ..Landing::default() }),
                Outcome::Unchanged if is_clash(&error) => Self::Clashed(error),
                Outcome::Unchanged => Self::Fenced(error),
                Outcome::Partial | Outcome::Unknown => Self::InDoubt(error),
            },
        }
    }
}

impl Fate {
    /// Whether the load is in the table, by this run or another.
    pub fn is_loaded(&self) -> bool {
        matches!(self, Self::Landed(_) | Self::AlreadyLoaded(_))
    }
}

/// Whether an operation lost to another writer, changed nothing, and can be sent again.
pub(crate) fn is_clash(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && error.outcome() == Outcome::Unchanged && error.is_retryable()
}

/// The waits between attempts that clash: about two minutes in all.
pub(crate) fn clash_delays() -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(25)).with_max_times(40);
    delays.with_max_delay(Duration::from_secs(2)).with_jitter().build()
}

/// Whatever became of an operation that is not the commit, the table's rows are as they were.
pub(crate) fn unchanged(error: Error) -> Error {
    error.with_outcome(Outcome::Unchanged)
}
