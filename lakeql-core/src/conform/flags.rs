//! The flags that are sent beside a keyed load's values: which rows delete their keys, and which lack a column. No I/O.

use super::{Fill, Matching, Shape};
use crate::{Column, ColumnType, Error, Ident, Missing, Result};

pub(super) const DELETION: &str = "lakeql_deletion";

impl Matching<'_> {
    /// Whether an input column is not one for the table.
    pub(super) fn is_flag(&self, column: &Column) -> bool {
        self.is_marker(&column.name) || self.flagged(column).is_some()
    }

    /// Whether it is the column that marks deletions.
    pub(super) fn is_marker(&self, name: &Ident) -> bool {
        self.options.delete_when.as_ref().is_some_and(|(marker, _)| marker == name)
    }

    pub(super) fn flag_deletions(&self, shape: &mut Shape) {
        if let Some(at) = self.input.iter().position(|column| self.is_marker(&column.name)) {
            shape.deletion = Some(DELETION.into());
            shape.sent.push(Column::new(DELETION, ColumnType::Boolean));
            shape.fills.push(Fill::Deletion(at));
        }
    }

    /// The column that an input column says the presence of, if it is such a flag.
    fn flagged(&self, column: &Column) -> Option<Ident> {
        Column::present(column.name.as_str()).filter(|_| self.load.updates() && column.ty == ColumnType::Boolean)
    }

    /// Sends the flags of the columns that only some rows have, where the others are to keep their values.
    pub(super) fn flag_missing(&self, shape: &mut Shape) -> Result<()> {
        let Self { options, capabilities, .. } = self;
        let matters =
            |name: &Ident| options.picks_last() || self.existing.is_some_and(|table| table.column(name).is_some());
        let flags = self.input.iter().enumerate().filter_map(|(at, column)| Some((at, self.flagged(column)?)));
        for (at, name) in flags.filter(|(_, name)| matters(name) && options.missing != Some(Missing::Null)) {
            let ragged = ragged(&name);
            if self.is_marker(&name) {
                continue;
            } else if options.missing.is_none() && options.delete_when.is_some() {
                shape.required.push((name, at));
                continue;
            } else if options.missing.is_none() {
                return Err(unsettled(&name));
            } else if options.keep_last {
                return Err(ragged.advise(
                    "--missing keep cannot join the rows of one key: leave out --keep-last, or pass --missing null",
                ));
            } else if options.picks_last() {
                return Err(ragged.advise(
                    "--missing keep cannot join the events of one key: leave out --version-column, or pass --missing null",
                ));
            } else if !capabilities.keeps_missing {
                return Err(ragged
                    .advise(format!("A {} catalog cannot keep such values; pass --missing null", capabilities.label)));
            }
            // A component goes with its column.
            let source = shape.sent.iter().position(|column| column.name == name);
            let follows = |at: &usize| {
                Some(*at) == source || matches!(shape.fills[*at], Fill::Component(of, _) if Some(of) == source)
            };
            for column in Vec::from_iter((0..shape.sent.len()).filter(follows)) {
                let flag = Column::presence(&column.to_string().into()).name;
                shape.presence.push((shape.sent[column].name.clone(), flag.clone()));
                shape.sent.push(Column::new(flag, ColumnType::Boolean));
                shape.fills.push(Fill::Input(at));
            }
        }
        Ok(())
    }
}

fn ragged(name: &Ident) -> Error {
    Error::input(format!("some rows have no column {name}, and others have"))
}

/// The error for rows that lack a column, when nothing says what that means.
pub(super) fn unsettled(name: &Ident) -> Error {
    ragged(name).advise("Pass --missing keep to leave the table's value, or --missing null to empty it")
}
