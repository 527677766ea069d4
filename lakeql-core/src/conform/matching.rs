//! Matching the input's columns to the table's. No I/O.

use std::collections::HashMap;

use super::evolve::Evolver;
use super::flags::DELETION;
use super::{Fill, Shape, partitioning, remarks};
use crate::adapter::{Capabilities, ROW_NUMBER, TypeSupport};
use crate::{
    Column, ColumnType, Error, Ident, LOADED_AT, LoadStrategy, Result, SchemaMode, TableDefinition, TableId,
    VALID_FROM, WriteOptions,
};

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
        let mut shape = match self.existing {
            Some(existing) if self.options.schema != SchemaMode::Replace => self.fit(existing)?,
            _ => self.define()?,
        };
        shape.input = self.input.to_vec();
        (shape.sent, shape.fills) = self.fill(&shape.definition)?.into_iter().unzip();
        self.flag_deletions(&mut shape);
        self.flag_missing(&mut shape)?;
        self.check_shape(&shape)?;
        Ok(shape)
    }

    fn input_position(&self, name: &Ident) -> Option<usize> {
        self.input.iter().position(|column| column.name == *name)
    }

    fn check_named_columns(&self) -> Result<()> {
        let keys = self.load.keys().unwrap_or_default().iter().map(|key| ("key", key));
        let version = self.options.version_column.iter().map(|name| ("version", name));
        for (role, name) in
            keys.chain(version).chain(self.options.delete_when.iter().map(|it| ("`delete_when`", &it.0)))
        {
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
        let (deletion, validity) = (self.options.syncs(self.load).then(|| DELETION.into()), self.load.validity());
        for name in
            history.iter().chain(&numbered).chain(&deletion).chain(&validity).chain(&self.options.auto_increment)
        {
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
        let validity = self.load.validity().into_iter().map(|name| Column::new(name, ColumnType::ZonedTimestamp(3)));
        let given = self.input.iter().filter(|column| !self.is_flag(column)).cloned();
        counter.chain(given).chain(stamp).chain(validity).collect()
    }

    fn stored(&self, meant: &TableDefinition) -> TableDefinition {
        remarks::stored(meant, self.types, self.capabilities.evolution.comments)
    }

    /// A table that takes the input's columns.
    fn define(&self) -> Result<Shape> {
        if self.input.is_empty() {
            return Err(Error::schema(format!("the input has no columns to give {}", self.table)));
        }
        let mut meant = TableDefinition {
            columns: self.wanted().iter().map(|column| self.new_column(column)).collect::<Result<_>>()?,
            properties: self.options.table_properties.clone(),
            comment: self.existing.and_then(|old| remarks::meant(old).comment),
            ..TableDefinition::default()
        };
        let mut definition = self.stored(&meant);
        let spec = match (&self.options.partition_by, self.existing) {
            (Some(spec), _) => partitioning::completed(spec.fields()),
            (None, Some(old)) => partitioning::surviving(old, &definition, self.capabilities)?,
            (None, None) => Vec::new(),
        };
        partitioning::apply(&mut definition, &spec, self.capabilities)?;
        if let Some(old) = self.existing {
            for column in definition.columns.iter_mut().chain(&mut meant.columns) {
                column.comment = old.column(&column.name).and_then(|old| old.comment.clone());
            }
        }
        Ok(Shape { definition, meant, ..Shape::default() })
    }

    /// A table that keeps its columns, and gains or widens some.
    fn fit(&self, existing: &TableDefinition) -> Result<Shape> {
        if let Some(spec) = &self.options.partition_by {
            partitioning::check_same(self.table, existing, spec, self.input, self.capabilities)?;
        }
        let mut evolver = Evolver {
            in_place: self.capabilities.evolution,
            evolves: self.options.schema == SchemaMode::Evolve,
            allows_rewrite: self.options.allow_rewrite,
            new_column: &|column| self.new_column(column),
            rewrites: false,
        };
        let positions: HashMap<_, _> = existing.columns.iter().enumerate().map(|(at, it)| (&it.name, at)).collect();
        let mut meant = remarks::meant(existing);
        for column in self.wanted() {
            match positions.get(&column.name) {
                // The columns that lakeql fills take the table's type.
                Some(_) if self.is_filled(&column.name) => {}
                Some(&at) => {
                    let is_level = existing.partitioning.iter().any(|level| level.column == column.name);
                    let wider = evolver.evolve(&meant.columns[at], &column.ty, is_level)?;
                    if self.options.version_column.as_ref() == Some(&column.name)
                        && meant.columns[at].ty.is_number()
                        && !wider.is_number()
                    {
                        return Err(Error::schema(format!(
                            "the version column {} would become text, in which 9 is above 10",
                            column.name
                        ))
                        .advise("Leave out --allow-rewrite to see the value at fault"));
                    }
                    meant.columns[at].ty = wider;
                }
                None => meant.columns.push(self.check_new(&column, existing).and_then(|()| self.new_column(&column))?),
            }
        }
        let definition = self.stored(&meant);
        let (kept, added) = definition.columns.split_at(existing.columns.len());
        let widened = Vec::from_iter(
            kept.iter().zip(&existing.columns).filter(|(new, old)| new.ty != old.ty).map(|(new, _)| new.clone()),
        );
        partitioning::check_widened(&definition, &widened, self.capabilities)?;
        Ok(Shape { added: added.to_vec(), widened, rewrites: evolver.rewrites, definition, meant, ..Shape::default() })
    }

    fn is_filled(&self, name: &Ident) -> bool {
        Some(name) == self.options.auto_increment.as_ref()
            || self.load.validity().contains(name)
            || (name.matches(LOADED_AT) && self.input_position(name).is_none())
    }

    /// Fails unless the table may gain this column.
    fn check_new(&self, column: &Column, existing: &TableDefinition) -> Result<()> {
        let (name, label) = (&column.name, &self.capabilities.label);
        let unknown = Error::schema(format!("{} has no column {name}", self.table));
        if matches!(self.load, LoadStrategy::Delete(_)) {
            Err(unknown)
        } else if self.options.schema == SchemaMode::Strict && self.load.validity().contains(name) {
            Err(unknown.advise("Schema `evolve` adds it, and takes the table's rows for the current versions"))
        } else if self.options.schema == SchemaMode::Strict && !(self.history && name.matches(LOADED_AT)) {
            let likeness =
                |other: &Ident| strsim::jaro_winkler(name.to_lowercase().as_str(), other.to_lowercase().as_str());
            let unfilled = existing.columns.iter().map(|it| &it.name).filter(|it| self.input_position(it).is_none());
            let nearest = unfilled.max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
            let rename =
                nearest.map(|to| format!(", and --rename {name}={to} loads it into the nearest that the input lacks"));
            Err(unknown.advise(format!(
                "Schema `evolve` adds it, --exclude {name} leaves it out{}",
                rename.unwrap_or_default()
            )))
        } else if !self.adds_columns {
            Err(Error::unsupported(format!("{unknown}, and a {label} catalog cannot add one")))
        } else {
            Ok(())
        }
    }

    /// With the type that is [meant](remarks).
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
        let meant = |leaf: &ColumnType| match (leaf, self.types.stored_type(leaf)) {
            (ColumnType::Null, _) => ColumnType::Null,
            (ColumnType::ZonedTimestamp(_), ColumnType::Timestamp(digits)) => ColumnType::ZonedTimestamp(digits),
            (_, stored) => stored,
        };
        Ok(Column::new(spell(&input.name), input.ty.map_leaves(&meant).rename_fields(&|_, name| spell(name))))
    }

    /// The sent columns: in the table's order, except that components follow all others.
    fn fill(&self, definition: &TableDefinition) -> Result<Vec<(Column, Fill)>> {
        let delete_keys = self.load.keys().filter(|_| matches!(self.load, LoadStrategy::Delete(_)));
        let inputs: HashMap<_, _> = self.input.iter().enumerate().map(|(at, column)| (&column.name, at)).collect();
        let is_scd2 = matches!(self.load, LoadStrategy::Scd2(_));
        let mut sent = Vec::new();
        let mut components = Vec::new();
        for column in &definition.columns {
            let fill = if delete_keys.is_some_and(|keys| !keys.contains(&column.name)) || self.is_marker(&column.name) {
                None
            } else if let Some(at) = inputs.get(&column.name) {
                Some(Fill::Input(*at))
            } else if let Some(source) = partitioning::component_source(definition, column, self.capabilities) {
                components.push((column, source));
                None
            } else if (column.name.matches(LOADED_AT) || (is_scd2 && column.name.matches(VALID_FROM)))
                && column.ty.is_timestamp()
            {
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
