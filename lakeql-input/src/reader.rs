//! What the readers of all formats share: the options, and the types that are given.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lakeql_core::{Column, ColumnType, Expected, Ident, Result};
use lakeql_types::infer::{Evidence, Habits, Reading, Spelling, Widening};

use crate::ReadProgress;
use crate::added::Added;
use crate::options::Options;
use crate::rejects::Rejects;

pub(crate) struct Reader {
    pub options: Options,
    pub spelling: Spelling,
    pub progress: ReadProgress,
    pub expected: Expected,
    pub added: Added,
    /// The table's columns in its order, and those whose types the options give, by their names in the input.
    pub table: Vec<Column>,
    pub declared: Vec<Column>,
    /// The types of both.
    given: HashMap<Ident, ColumnType>,
    rejects: Mutex<Rejects>,
}

impl Reader {
    pub fn new(mut options: Options, progress: ReadProgress, expected: &Expected) -> Result<Self> {
        let spelling = Spelling::new(options.decimal_mark, options.date_format.as_deref())?;
        let mut spelling = expected.spelling(spelling.with_bytes(options.binary_format.as_deref())?, &options.types);
        if options.rejects.is_some() {
            spelling.of_table = spelling.of_table.min(Some(Widening::Typed));
        }
        let added = Added::new(&options, &expected.columns, &spelling)?;
        let (types, shaping) = (&mut options.types, &options.shaping);
        types.retain(|column| !added.has(&column.name));
        shaping.rename_declared(types);
        let declared = shaping.unshaped(types.iter());
        let mut table = shaping.unshaped(expected.columns.iter().filter(|column| !added.has(&column.name)));
        table.retain(|column| !shaping.drops(&column.name));
        Ok(Self {
            rejects: Mutex::new(Rejects::new(&options, progress.clone())?),
            given: table.iter().chain(&declared).map(|column| (column.name.clone(), column.ty.clone())).collect(),
            expected: expected.clone(),
            spelling,
            added,
            table,
            declared,
            options,
            progress,
        })
    }

    /// Whether the table or an option names this column of the input.
    pub fn knows(&self, column: &Ident) -> bool {
        self.given.contains_key(column) || self.options.shaping.named().any(|(_, name)| name == column)
    }

    /// A column that is left out is text, which takes any value, so that no message quotes one.
    pub fn type_of(&self, column: &Ident) -> Option<&ColumnType> {
        static TEXT: ColumnType = ColumnType::Text;
        if self.options.shaping.drops(column) { Some(&TEXT) } else { self.given.get(column) }
    }

    /// How to read a column that has shown this evidence.
    pub fn decide(&self, column: &Ident, evidence: &Evidence, habits: Habits) -> Result<Reading> {
        let own = self.declared.iter().any(|declared| declared.name == *column).then(|| self.spelling.declared());
        evidence.decide(&column.to_string(), self.type_of(column), own.as_ref().unwrap_or(&self.spelling), habits)
    }

    pub fn rejects(&self) -> MutexGuard<'_, Rejects> {
        self.rejects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
