//! Matching the input's columns to the table's. No I/O.

use std::collections::{HashMap, HashSet};

use super::partitioning;
use crate::adapter::{Capabilities, Partitioning, ROW_NUMBER, TypeSupport};
use crate::{
    Column, ColumnType, Component, Error, Ident, LOADED_AT, LoadStrategy, Result, SchemaMode, TableDefinition, TableId,
    Transform, WriteOptions,
};

/// Where a sent column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    /// The input column at this position.
    Input(usize),
    Null,
    LoadTime,
    /// A component of the sent column at this position, which comes earlier.
    Component(usize, Component),
}

/// The table after a write, and the columns that the write sends.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shape {
    pub definition: TableDefinition,
    /// The columns that an existing table gains.
    pub added: Vec<Column>,
    pub sent: Vec<Column>,
    /// For each sent column, its source.
    pub fills: Vec<Fill>,
}

/// What decides a [`Shape`].
pub(crate) struct Matching<'a> {
    pub table: &'a TableId,
    pub input: &'a [Column],
    pub existing: Option<&'a TableDefinition>,
    pub capabilities: &'a Capabilities,
    /// The types that new columns can have.
    pub types: TypeSupport,
    pub adds_columns: bool,
    pub load: &'a LoadStrategy,
    pub options: &'a WriteOptions,
    /// Whether this is the table that keeps every load of a `full_load_append`.
    pub history: bool,
    /// Whether the files become the table's, and so hold all its columns.
    pub all_columns: bool,
}

impl Matching<'_> {
    pub fn shape(&self) -> Result<Shape> {
        self.check_named_columns()?;
        let (definition, added) = match self.existing {
            Some(existing) if self.options.schema != SchemaMode::Replace => self.fit(existing)?,
            _ => (self.define()?, Vec::new()),
        };
        let (sent, fills) = self.fill(&definition)?.into_iter().unzip();
        let shape = Shape { definition, added, sent, fills };
        self.check_shape(&shape)?;
        Ok(shape)
    }

    fn input_position(&self, name: &Ident) -> Option<usize> {
        self.input.iter().position(|column| column.name == *name)
    }

    fn check_named_columns(&self) -> Result<()> {
        let keys = self.load.keys().unwrap_or_default().iter().map(|key| ("key", key));
        for (role, name) in keys.chain(self.options.version_column.iter().map(|name| ("version", name))) {
            let Some(at) = self.input_position(name) else {
                let names: Vec<_> = self.input.iter().take(20).map(|column| column.name.to_string()).collect();
                let names = names.join(", ");
                return Err(Error::schema(format!("the {role} column {name} is not in the input, which has {names}")));
            };
            if self.input[at].ty.is_nested() {
                return Err(Error::schema(format!("the {role} column {name} is nested; use plain columns")));
            }
        }
        let history = self.history.then(|| Ident::new(LOADED_AT));
        let numbered = (self.load.keys().is_some() || self.options.auto_increment.is_some()).then(|| ROW_NUMBER.into());
        for name in history.iter().chain(&numbered).chain(&self.options.auto_increment) {
            if self.input_position(name).is_some() {
                return Err(Error::schema(format!("lakeql fills the column {name}, so the input must not have it")));
            }
        }
        Ok(())
    }

    /// The input's columns that the write uses, and those that lakeql fills, as a new table would have them.
    fn wanted(&self) -> Vec<Column> {
        if let (LoadStrategy::Delete(keys), Some(_)) = (self.load, self.existing) {
            return self.input.iter().filter(|column| keys.contains(&column.name)).cloned().collect();
        }
        let loaded_at = Ident::new(LOADED_AT);
        let spec = self.options.partition_by.as_ref().map_or(&[][..], |spec| spec.fields());
        let kept = self.existing.filter(|_| spec.is_empty()).is_some_and(|old| old.column(&loaded_at).is_some());
        let stamped = self.history || kept || spec.iter().any(|field| field.column == loaded_at);
        let stamp = (stamped && self.input_position(&loaded_at).is_none())
            .then(|| Column::new(loaded_at, ColumnType::ZonedTimestamp(3)));
        let counter = self.options.auto_increment.iter().map(|name| Column::new(name.clone(), ColumnType::Int64));
        counter.chain(self.input.iter().cloned()).chain(stamp).collect()
    }

    /// The definition of a table that takes the input's columns.
    fn define(&self) -> Result<TableDefinition> {
        if self.input.is_empty() {
            return Err(Error::schema(format!("the input has no columns to give {}", self.table)));
        }
        let mut definition = TableDefinition {
            columns: self.wanted().iter().map(|column| self.new_column(column)).collect::<Result<_>>()?,
            properties: self.options.table_properties.clone(),
            ..TableDefinition::default()
        };
        let spec = match (&self.options.partition_by, self.existing) {
            (Some(spec), _) => partitioning::completed(spec.fields()),
            (None, Some(old)) => partitioning::surviving(old, &definition, self.capabilities)?,
            (None, None) => Vec::new(),
        };
        partitioning::apply(&mut definition, &spec, self.capabilities)?;
        if let Some(old) = self.existing {
            definition.comment.clone_from(&old.comment);
            for column in &mut definition.columns {
                column.comment = old.column(&column.name).and_then(|old| old.comment.clone());
            }
        }
        Ok(definition)
    }

    /// The definition of a table that keeps its columns, and those that it gains.
    fn fit(&self, existing: &TableDefinition) -> Result<(TableDefinition, Vec<Column>)> {
        if let Some(spec) = &self.options.partition_by {
            partitioning::check_same(self.table, existing, spec, self.input, self.capabilities)?;
        }
        let mut added = Vec::new();
        for column in self.wanted().iter().filter(|column| existing.column(&column.name).is_none()) {
            let unknown = Error::schema(format!("{} has no column {}", self.table, column.name));
            if matches!(self.load, LoadStrategy::Delete(_)) {
                return Err(unknown);
            }
            if self.options.schema == SchemaMode::Strict && !(self.history && column.name.matches(LOADED_AT)) {
                return Err(unknown.advise("Schema `evolve` adds it"));
            }
            if !self.adds_columns {
                let label = &self.capabilities.label;
                return Err(Error::unsupported(format!("{unknown}, and a {label} catalog cannot add one")));
            }
            added.push(self.new_column(column)?);
        }
        let mut definition = existing.clone();
        definition.columns.extend(added.iter().cloned());
        Ok((definition, added))
    }

    fn new_column(&self, input: &Column) -> Result<Column> {
        if let Some((name, why)) = refused_name(self.capabilities, input, false) {
            let label = &self.capabilities.label;
            return Err(Error::unsupported(format!("a {label} catalog cannot hold the name {name}: {why}")));
        }
        if input.ty.is_nested() && !self.types.nested {
            let label = &self.capabilities.label;
            return Err(Error::unsupported(format!(
                "a {label} catalog cannot hold column {}, a {}",
                input.name, input.ty
            )));
        }
        let spell = |name: &Ident| if self.capabilities.lowercase_names { name.to_lowercase() } else { name.clone() };
        Ok(Column::new(spell(&input.name), self.types.stored_type(&input.ty).rename_fields(&|_, name| spell(name))))
    }

    /// The sent columns: in the table's order, except that components follow all others.
    fn fill(&self, definition: &TableDefinition) -> Result<Vec<(Column, Fill)>> {
        let delete_keys = self.load.keys().filter(|_| matches!(self.load, LoadStrategy::Delete(_)));
        let inputs: HashMap<_, _> = self.input.iter().enumerate().map(|(at, column)| (&column.name, at)).collect();
        let mut sent = Vec::new();
        let mut components = Vec::new();
        for column in &definition.columns {
            let fill = if delete_keys.is_some_and(|keys| !keys.contains(&column.name)) {
                None
            } else if let Some(at) = inputs.get(&column.name) {
                Some(Fill::Input(*at))
            } else if let Some(source) = partitioning::component_source(definition, column, self.capabilities) {
                components.push((column, source));
                None
            } else if column.name.matches(LOADED_AT) && column.ty.is_timestamp() {
                Some(Fill::LoadTime)
            } else {
                (self.all_columns && column.ty.is_writable()).then_some(Fill::Null)
            };
            sent.extend(fill.map(|fill| (column.clone(), fill)));
        }
        for (column, (source, component)) in components {
            if let Some(at) = sent.iter().position(|(sent, _)| sent.name == source) {
                sent.push((column.clone(), Fill::Component(at, component)));
            }
        }
        Ok(sent)
    }

    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let table = self.table;
        let filled = shape.filled();
        let has_values = |name: &Ident| filled.contains(name);
        let counter = self.options.auto_increment.as_ref();
        if let Some(column) = counter.and_then(|name| shape.definition.column(name))
            && !column.ty.is_integer()
        {
            return Err(Error::schema(format!("the auto-increment column {} is a {}", column.name, column.ty)));
        }
        // An upsert may match every row, and then needs no value for a column that it leaves out.
        if !matches!(self.load, LoadStrategy::Upsert(_) | LoadStrategy::Update(_) | LoadStrategy::Delete(_)) {
            let mut required = shape.definition.columns.iter().filter(|column| !column.nullable);
            if let Some(Column { name, .. }) = required.find(|c| !has_values(&c.name) && Some(&c.name) != counter) {
                return Err(Error::constraint(format!("column {name} of {table} is NOT NULL, and the input lacks it")));
            }
            let lacks =
                |name: &Ident| shape.definition.column(name).is_some() && !has_values(name) && Some(name) != counter;
            let mut levels =
                shape.definition.partitioning.iter().filter(|field| !matches!(field.transform, Transform::Other(_)));
            if let Some(field) = levels.find(|field| lacks(&field.column)) {
                return Err(Error::schema(format!("{table} is partitioned by {field}, which the input lacks"))
                    .advise("Give the input that column, with NULLs if they are meant"));
            }
        }
        if *self.load == LoadStrategy::OverwritePartitions {
            if shape.definition.partitioning.is_empty() {
                return Err(Error::config(format!("{table} has no partitions to overwrite"))
                    .advise("Use full_load, or give a new table a `partition_by`"));
            }
            if let Some(field) = shape.definition.partitioning.iter().find(|field| !has_values(&field.column)) {
                return Err(Error::schema(format!("{table} is partitioned by {field}, which the input lacks")));
            }
            self.check_components(shape)?;
        }
        Ok(())
    }

    /// Fails if a partition holds several periods, such as every January, of which an overwrite means one.
    fn check_components(&self, shape: &Shape) -> Result<()> {
        for (level, fill) in shape.sent.iter().zip(&shape.fills) {
            if let Fill::Component(at, component) = *fill
                && let source = &shape.sent[at].name
                && let Some(missing) =
                    partitioning::missing_coarser(&shape.definition.partitioning, source, component).pop()
            {
                let (table, level, component, missing) =
                    (self.table, &level.name, component.as_str(), missing.as_str());
                return Err(Error::unsupported(format!(
                    "{table} is partitioned by {level} and not by the {missing}, so an overwrite would remove that {component} of every {missing}"
                ))
                .advise("Reload it once, in a full load with schema `replace` and the same `partition_by`, which adds the coarser levels"));
            }
        }
        Ok(())
    }
}

/// The first name in a column, at any depth, that a catalog cannot hold, and why.
pub(crate) fn refused_name(
    capabilities: &Capabilities,
    column: &Column,
    nested: bool,
) -> Option<(Ident, &'static str)> {
    fn inside(capabilities: &Capabilities, ty: &ColumnType) -> Option<(Ident, &'static str)> {
        match ty {
            ColumnType::List(item) => inside(capabilities, item),
            ColumnType::Map(key, value) => inside(capabilities, key).or_else(|| inside(capabilities, value)),
            ColumnType::Struct(fields) => fields.iter().find_map(|field| refused_name(capabilities, field, true)),
            _ => None,
        }
    }
    let empty = column.name.as_str().is_empty().then_some("it is empty");
    let own = empty.or_else(|| (capabilities.refuse_name)(&column.name, nested));
    own.map(|why| (column.name.clone(), why)).or_else(|| inside(capabilities, &column.ty))
}

impl Shape {
    /// The columns that get values.
    pub fn filled(&self) -> HashSet<&Ident> {
        let sent = self.sent.iter().zip(&self.fills);
        sent.filter(|(_, fill)| **fill != Fill::Null).map(|(column, _)| &column.name).collect()
    }

    /// The definition as the catalog's tables must declare it.
    pub fn declared(&self, capabilities: &Capabilities) -> TableDefinition {
        let mut definition = self.definition.clone();
        if capabilities.partitioning == Partitioning::Folders {
            let levels = &self.definition.partitioning;
            definition.columns.sort_by_key(|column| levels.iter().position(|field| field.column == column.name));
        }
        definition
    }

    /// The positions among the sent columns of those that name partition folders.
    pub fn partition_positions(&self) -> Vec<usize> {
        let position = |name: &Ident| self.sent.iter().position(|column| column.name == *name);
        self.definition.partitioning.iter().filter_map(|field| position(&field.column)).collect()
    }
}
