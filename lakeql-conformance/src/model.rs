//! The nine load strategies on rows in memory.

use std::collections::BTreeMap;

use lakeql_core::{ErrorKind, LoadStrategy, Write};

use crate::data::{Data, Row};
use crate::scene::Scene;
use crate::value::Value;

/// The name that the model's writes give. `full_load_append` adds its endings to it.
pub(crate) const TABLE: &str = "items";
pub(crate) const HISTORY: &str = "items_all";
pub(crate) const LATEST: &str = "items_latest";

const ID: usize = 0;
const PART: usize = 1;
const VERSION: usize = 2;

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
}

impl Step {
    pub fn new(load: LoadStrategy, data: Data) -> Self {
        let partitioned = load == LoadStrategy::OverwritePartitions;
        Self { load, data, partitioned, keep_last: false, versioned: false, allow_empty: false }
    }

    /// A write that succeeds and changes the table that its [`Self::forerunner`] leaves.
    pub fn typical(load: LoadStrategy) -> Self {
        let first = if matches!(load, LoadStrategy::InsertStrict(_)) { 6 } else { 2 };
        Self::new(load, items(&[(first, Some("b"), 2), (4, Some("c"), 2), (5, Some("c"), 2)], "new"))
    }

    /// A write that fills the tables which this one writes to.
    pub fn forerunner(&self) -> Self {
        let load = if self.load == LoadStrategy::FullLoadAppend { self.load.clone() } else { LoadStrategy::Append };
        let data = items(&[(1, Some("a"), 1), (2, Some("b"), 1), (3, Some("b"), 1)], "old");
        Self { partitioned: self.partitioned, ..Self::new(load, data) }
    }

    pub fn tables(&self) -> &'static [&'static str] {
        if self.load == LoadStrategy::FullLoadAppend { &[HISTORY, LATEST] } else { &[TABLE] }
    }

    pub fn write(&self, scene: &Scene) -> Write {
        let mut write = scene.write(TABLE, &self.data, self.load.clone());
        if self.partitioned {
            write = write.partition_by("part");
        }
        if self.versioned {
            write = write.version_column("version");
        }
        write.keep_last(self.keep_last).allow_empty(self.allow_empty)
    }

    /// The input's rows that count, one for each key.
    fn picked(&self) -> Result<Vec<Row>, ErrorKind> {
        let mut picked = BTreeMap::<&Value, &Row>::new();
        for row in &self.data.rows {
            let wins = match (picked.get(&row[ID]), &self.load) {
                (None, _) => true,
                (_, LoadStrategy::InsertIgnore(_) | LoadStrategy::Delete(_)) => false,
                (Some(earlier), _) if self.keep_last => !self.versioned || row[VERSION] >= earlier[VERSION],
                _ => return Err(ErrorKind::Constraint),
            };
            if wins {
                picked.insert(&row[ID], row);
            }
        }
        Ok(picked.into_values().cloned().collect())
    }
}

/// The sorted rows of each table that exists.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Model(pub BTreeMap<&'static str, Vec<Row>>);

impl Model {
    /// What an engine holds in these tables.
    pub async fn read(scene: &Scene, tables: &[&'static str]) -> Self {
        let mut model = Self::default();
        for table in tables {
            model.0.extend(scene.rows(table, &items(&[], "")).await.map(|rows| (*table, rows)));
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
        let replaces = matches!(step.load, Load::FullLoad | Load::FullLoadAppend);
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
            apply(next.0.entry(TABLE).or_default(), step)?;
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
    for new in step.picked()? {
        let known = table.iter().any(|row| row[ID] == new[ID]);
        match (&step.load, known) {
            (Load::Delete(_), _) => table.retain(|row| row[ID] != new[ID]),
            (Load::Upsert(_) | Load::Update(_), true) => table
                .iter_mut()
                .filter(|row| row[ID] == new[ID] && (!step.versioned || row[VERSION] < new[VERSION]))
                .for_each(|row| row.clone_from(&new)),
            (Load::InsertStrict(_), true) => return Err(ErrorKind::Constraint),
            (Load::Update(_), false) | (_, true) => {}
            (_, false) => table.push(new),
        }
    }
    Ok(())
}
