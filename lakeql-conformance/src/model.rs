//! The load strategies on rows in memory.

use std::collections::BTreeMap;

use lakeql_core::{ErrorKind, Input, LoadStrategy, VALID_TO, Write};

use crate::data::{Data, Row};
use crate::folder::Folder;
use crate::scene::Scene;
use crate::value::Value;

/// The name that the model's writes give. `full_load_append` adds its endings to it.
pub(crate) const TABLE: &str = "items";
pub(crate) const HISTORY: &str = "items_all";
pub(crate) const LATEST: &str = "items_latest";
/// The table of `scd2`. In the model its rows end in whether they are current.
pub(crate) const VERSIONS: &str = "items_versions";

const ID: usize = 0;
const PART: usize = 1;
const VERSION: usize = 2;
const CURRENT: usize = 4;

/// Rows of `id` (the key), `part` (the partition) and `version`, with a `note` that tells them apart.
pub(crate) fn items(rows: &[(i64, Option<&str>, i64)], note: &str) -> Data {
    Data::ids(rows.iter().map(|row| row.0))
        .texts("part", rows.iter().map(|row| row.1.map_or(Value::Null, Value::from)))
        .integers("version", rows.iter().map(|row| row.2))
        .texts("note", (0..rows.len()).map(|at| Value::Text(format!("{note} {at}"))))
}

pub(crate) fn all_loads() -> Vec<LoadStrategy> {
    LoadStrategy::all(&["id".into()])
}

/// One write of [`items`].
#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub load: LoadStrategy,
    pub data: Data,
    pub partitioned: bool,
    pub keep_last: bool,
    pub versioned: bool,
    pub allow_empty: bool,
    /// The positions of the rows that delete their keys, if it is a change feed.
    pub deletions: Option<Vec<usize>>,
    pub delete_missing: bool,
    /// Whether each row is a file, in a folder that also has those of the [`Self::forerunner`].
    pub new_files: bool,
}

impl Step {
    pub fn new(load: LoadStrategy, data: Data) -> Self {
        let partitioned = load == LoadStrategy::OverwritePartitions;
        Self {
            load,
            data,
            partitioned,
            keep_last: false,
            versioned: false,
            allow_empty: false,
            deletions: None,
            delete_missing: false,
            new_files: false,
        }
    }

    /// A write that succeeds and changes the table that its [`Self::forerunner`] leaves.
    pub fn typical(load: LoadStrategy) -> Self {
        let first = if matches!(load, LoadStrategy::InsertStrict(_)) { 6 } else { 2 };
        Self::new(load, items(&[(first, Some("b"), 2), (4, Some("c"), 2), (5, Some("c"), 2)], "new"))
    }

    /// A write that fills the tables which this one writes to.
    pub fn forerunner(&self) -> Self {
        let has_own_tables = matches!(self.load, LoadStrategy::FullLoadAppend | LoadStrategy::Scd2(_));
        let load = if has_own_tables { self.load.clone() } else { LoadStrategy::Append };
        Self { partitioned: self.partitioned, new_files: self.new_files, ..Self::new(load, old_items()) }
    }

    pub fn tables(&self) -> &'static [&'static str] {
        match self.load {
            LoadStrategy::FullLoadAppend => &[HISTORY, LATEST],
            LoadStrategy::Scd2(_) => &[VERSIONS],
            _ => &[TABLE],
        }
    }

    pub fn write(&self, scene: &Scene) -> Write {
        let data = match &self.deletions {
            Some(_) => self
                .data
                .clone()
                .texts("op", (0..self.data.rows.len()).map(|at| if self.deletes(at) { "D" } else { "U" })),
            None => self.data.clone(),
        };
        if !self.new_files {
            return self.write_input(scene, data.records());
        }
        let mut folder = Folder::of_rows(&data);
        if data.rows != old_items().rows {
            folder.files.extend(Folder::of_rows(&old_items()).files);
        }
        self.write_input(scene, folder)
    }

    pub fn write_input(&self, scene: &Scene, input: impl Into<Input>) -> Write {
        let table = if self.tables() == [VERSIONS] { VERSIONS } else { TABLE };
        let mut write = scene.write_input(table, input, self.load.clone()).delete_missing(self.delete_missing);
        if self.deletions.is_some() {
            write = write.delete_when("op", "d");
        }
        if self.partitioned {
            write = write.partition_by("part");
        }
        if self.versioned {
            write = write.version_column("version");
        }
        write.keep_last(self.keep_last).allow_empty(self.allow_empty)
    }

    fn deletes(&self, at: usize) -> bool {
        self.deletions.as_ref().is_some_and(|deletions| deletions.contains(&at))
    }

    /// The input's rows that count, one for each key, each with whether it is a deletion.
    fn picked(&self) -> Result<Vec<(&Row, bool)>, ErrorKind> {
        let mut picked = BTreeMap::<&Value, (&Row, bool)>::new();
        let takes_last = self.keep_last || (self.versioned && self.deletions.is_some());
        for (at, row) in self.data.rows.iter().enumerate() {
            let wins = match (picked.get(&row[ID]), &self.load) {
                (None, _) => true,
                (_, LoadStrategy::InsertIgnore(_) | LoadStrategy::Delete(_)) => false,
                (Some((earlier, _)), _) if takes_last => !self.versioned || row[VERSION] >= earlier[VERSION],
                _ => return Err(ErrorKind::Constraint),
            };
            if wins {
                picked.insert(&row[ID], (row, self.deletes(at)));
            }
        }
        Ok(picked.into_values().collect())
    }
}

fn old_items() -> Data {
    items(&[(1, Some("a"), 1), (2, Some("b"), 1), (3, Some("b"), 1)], "old")
}

/// The sorted rows of each table that exists.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Model(pub BTreeMap<&'static str, Vec<Row>>);

impl Model {
    /// What an engine holds in these tables.
    pub async fn read(scene: &Scene, tables: &[&'static str]) -> Self {
        let mut model = Self::default();
        for table in tables {
            let like = if *table == VERSIONS { items(&[], "").integers(VALID_TO, []) } else { items(&[], "") };
            let Some(mut rows) = scene.rows(table, &like).await else { continue };
            rows.iter_mut()
                .filter_map(|row| row.get_mut(CURRENT))
                .for_each(|end| *end = Value::Boolean(*end == Value::Null));
            rows.sort();
            model.0.insert(table, rows);
        }
        model
    }

    pub fn only(&self, tables: &[&'static str]) -> Self {
        Self(tables.iter().filter_map(|table| Some((*table, self.0.get(table)?.clone()))).collect())
    }

    /// The tables after a write, or the kind of error with which it changes nothing.
    pub fn after(&self, step: &Step) -> Result<Self, ErrorKind> {
        use LoadStrategy as Load;
        let input = &step.data.rows;
        let replaces = matches!(step.load, Load::FullLoad | Load::FullLoadAppend) || step.delete_missing;
        if input.is_empty() && replaces && !step.allow_empty {
            return Err(ErrorKind::Input);
        }
        let deletes_nothing = matches!(step.load, Load::Delete(_)) && !self.0.contains_key(TABLE);
        if deletes_nothing || (input.is_empty() && !replaces) {
            return Ok(self.clone());
        }

        let mut next = self.clone();
        if step.load == Load::FullLoadAppend {
            if !input.is_empty() {
                next.0.entry(HISTORY).or_default().extend(input.clone());
            }
            next.0.insert(LATEST, input.clone());
        } else {
            apply(next.0.entry(step.tables()[0]).or_default(), step)?;
        }
        next.0.values_mut().for_each(|rows| rows.sort());
        Ok(next)
    }
}

fn apply(table: &mut Vec<Row>, step: &Step) -> Result<(), ErrorKind> {
    use LoadStrategy as Load;
    let input = &step.data.rows;
    if step.load.keys().is_none() {
        match step.load {
            Load::FullLoad => table.clear(),
            Load::OverwritePartitions => table.retain(|row| input.iter().all(|new| new[PART] != row[PART])),
            _ => {}
        }
        table.extend(input.clone());
        return Ok(());
    }
    let (picked, keeps_versions) = (step.picked()?, matches!(step.load, Load::Scd2(_)));
    let is_current = |row: &Row| row.get(CURRENT) != Some(&Value::Boolean(false));
    let current = |new: &Row| Vec::from_iter(new.iter().cloned().chain(keeps_versions.then_some(Value::Boolean(true))));
    let ended = |row: &Row| keeps_versions.then(|| [&row[..CURRENT], &[Value::Boolean(false)]].concat());
    let before = std::mem::take(table);
    for row in &before {
        let found = picked.iter().find(|(new, _)| new[ID] == row[ID]);
        let is_behind =
            |new: &Row, ties| !step.versioned || row[VERSION] < new[VERSION] || (ties && row[VERSION] == new[VERSION]);
        match (&step.load, found) {
            _ if !is_current(row) => table.push(row.clone()),
            (Load::InsertStrict(_), Some(_)) => return Err(ErrorKind::Constraint),
            (Load::Delete(_), Some(_)) => {}
            (_, None) if step.delete_missing => table.extend(ended(row)),
            (_, Some((new, true))) if is_behind(new, true) => table.extend(ended(row)),
            (Load::Upsert(_) | Load::Update(_) | Load::Scd2(_), Some((new, false)))
                if is_behind(new, false) && current(new) != *row =>
            {
                table.extend(ended(row).into_iter().chain([current(new)]))
            }
            _ => table.push(row.clone()),
        }
    }
    let is_new = |new: &Row| !before.iter().any(|row| is_current(row) && row[ID] == new[ID]);
    let inserts = !matches!(step.load, Load::Update(_) | Load::Delete(_));
    table
        .extend(picked.iter().filter(|(new, deletes)| inserts && !deletes && is_new(new)).map(|(new, _)| current(new)));
    Ok(())
}
