//! Writes that are refused whatever the strategy. No I/O.

use super::Task;
use crate::adapter::{LoadMark, Replace};
use crate::{Condition, Error, LoadStrategy, Result, SchemaMode, TableId, TableInfo, TableKind, WriteOptions};

/// Refuses options that mean nothing with a load strategy, so that none is silently ignored.
pub(super) fn check_options(load: &LoadStrategy, options: &WriteOptions) -> Result<()> {
    use LoadStrategy as Load;
    let keys = load.keys();
    let misuse = if keys.is_some_and(<[_]>::is_empty) {
        "needs a key"
    } else if keys.is_some_and(|keys| (1..keys.len()).any(|at| keys[..at].contains(&keys[at]))) {
        "was given one key column twice"
    } else if options.keep_last && keys.is_none() {
        "has no key, so `keep_last` does not apply"
    } else if options.version_column.is_some() && !load.updates() {
        "updates no row, so `version_column` does not apply; it is for upsert, update and scd2"
    } else if options.syncs(load) && !matches!(load, Load::Upsert(_) | Load::Scd2(_)) {
        "takes neither `delete_when` nor `delete_missing`; they are for upsert and scd2"
    } else if options.delete_when.as_ref().is_some_and(|(marker, _)| {
        keys.unwrap_or_default().contains(marker) || options.version_column.as_ref() == Some(marker)
    }) {
        "does not store the column of `delete_when`, so it cannot be a key or the version column"
    } else if options.missing.is_some() && keys.is_none() {
        "has no key, so `missing` does not apply; a value that a row lacks is NULL"
    } else if options.allow_rewrite && options.schema == SchemaMode::Strict {
        "widens no column under schema `strict`, so `allow_rewrite` does not apply; it is for schema `evolve`"
    } else if options.schema == SchemaMode::Replace && !matches!(load, Load::FullLoad | Load::FullLoadAppend) {
        "keeps rows, so schema `replace` does not apply; use schema `evolve` or a full load"
    } else {
        return Ok(());
    };
    Err(Error::config(format!("{load} {misuse}")))
}

impl Task {
    pub(super) fn check_catalog(&self) -> Result<()> {
        let Self { target, load, options, .. } = self;
        let elsewhere = "Use append or full_load, or a catalog whose tables can change rows, such as Iceberg or Delta";
        match target.writer.merges {
            None if !matches!(load, LoadStrategy::Append | LoadStrategy::FullLoad) => {
                Err(self.cannot(&format!("do {load} in one commit")).advise(elsewhere))
            }
            _ if options.syncs(load) && !target.writer.capabilities.syncs => {
                Err(self.cannot("do scd2, `delete_when` or `delete_missing`").advise(elsewhere))
            }
            None if options.auto_increment.is_some() => Err(self
                .cannot("keep writers from handing out one value twice")
                .advise("Write without `auto_increment`")),
            _ => Ok(()),
        }
    }

    pub(super) fn check_table(&self, existing: Option<&TableInfo>) -> Result<()> {
        let (table, options) = (&self.target.id, &self.options);
        match existing {
            None if options.no_create => {
                Err(Error::missing_table(table).advise("Create it, or let the write do so with `create`"))
            }
            Some(view) if view.kind == TableKind::View && view.external.is_none() => {
                Err(Error::unsupported(format!("{table} is a view that lakeql did not publish")))
            }
            Some(_)
                if options.schema == SchemaMode::Replace
                    && self.target.writer.capabilities.replace == Replace::Rows =>
            {
                Err(self
                    .cannot("replace a table's columns in one step")
                    .advise("Use schema `evolve`, or write to a new table"))
            }
            _ => Ok(()),
        }
    }

    fn cannot(&self, what: &str) -> Error {
        let (table, label) = (&self.target.id, &self.target.writer.capabilities.label);
        Error::unsupported(format!("{table} is in a {label} catalog, which cannot {what}"))
    }
}

/// Whether input with no rows empties the table, or leaves it alone. Emptying must be asked for.
pub(super) fn empties_table(table: &TableId, load: &LoadStrategy, options: &WriteOptions) -> Result<bool> {
    let empties = *load == LoadStrategy::FullLoad || options.delete_missing;
    if empties && !options.allow_empty {
        let deed = if options.delete_missing {
            "`delete_missing` would delete every key of"
        } else {
            "a full load would empty"
        };
        return Err(Error::input(format!("the input has no rows, and {deed} {table}"))
            .advise("Set `allow_empty` if that is meant"));
    }
    Ok(empties)
}

/// Fails if a load id that a table has was used for other input.
pub(super) fn check_same_input(table: &TableId, mark: Option<&LoadMark>, recorded: i64) -> Result<()> {
    match mark {
        Some(mark) if mark.fingerprint != recorded => Err(Error::input(format!(
            "load id {} was used for different input or another load strategy in {table}. Give this load a new id, \
             unless it is the same and a column has since been widened: then its rows are there already",
            mark.id
        ))
        .with_condition(Condition::LoadIdTaken)),
        _ => Ok(()),
    }
}
