//! Verify: the engine sees every staged row, and the keys are sound.

use super::{Job, Staged};
use crate::adapter::{Origin, Rows};
use crate::{Error, Result, text};

pub(super) async fn verify(job: &Job, staged: &Staged, keys_are_distinct: bool) -> Result<()> {
    let (target, readable) = (&job.target, staged.readable.as_ref());
    let count = async {
        let (Some(rows), Some(sent)) = (readable.filter(|rows| is_counted(job, rows)), staged.rows) else {
            return Ok(());
        };
        let seen = target.until_cancelled(target.writer.tables.count(rows)).await?;
        check_count("are visible to the engine", seen, sent).map_err(|error| match rows.origin {
            Origin::External(_) => error.advise("Check that the engine reads the storage that lakeql writes to"),
            _ => error,
        })
    };
    let keys = async {
        if keys_are_distinct || !job.needs_key_check() {
            return Ok(());
        }
        let rows =
            readable.ok_or_else(|| Error::unsupported("this strategy stages no rows whose keys can be checked"))?;
        let key = target.until_cancelled(target.writer.merges()?.find_bad_key(&job.key_check(rows))).await?;
        key.map_or(Ok(()), |key| Err(bad_key(job, &key)))
    };
    let (count, keys) = futures::join!(count, keys);
    count.and(keys)
}

/// Whether the client sent these rows to a place where some could go missing.
pub(super) fn is_counted(job: &Job, rows: &Rows) -> bool {
    job.query.is_none() && matches!(rows.origin, Origin::Table(_) | Origin::External(_))
}

pub(crate) fn check_count(what: &str, found: u64, expected: u64) -> Result<()> {
    match found == expected {
        true => Ok(()),
        false => Err(Error::storage(format!("{found} rows {what}, of {expected} that were read"))),
    }
}

fn bad_key(job: &Job, key: &[Option<String>]) -> Error {
    let show = |value: &Option<String>| match value {
        None => "NULL".into(),
        Some(number) if number.len() < 60 && number.parse::<f64>().is_ok() => number.clone(),
        Some(other) => text::quote(other.as_bytes()),
    };
    let names = job.load.keys().unwrap_or_default();
    let parts: Vec<_> = names.iter().zip(key).map(|(name, value)| format!("{name} = {}", show(value))).collect();
    let parts = parts.join(", ");
    if key.contains(&None) {
        return Error::constraint(format!("the key {parts} has a NULL, which matches no row"));
    }
    Error::constraint(format!("the key {parts} stands more than once in the input"))
        .advise("With `keep_last`, the last such row wins")
}
