//! The columns that nested rows become.

use std::collections::{HashMap, HashSet};

use super::Shape;
use super::shape::Named;
use super::tape::Declared;
use crate::infer::{Habits, Reading, Spelling};
use crate::{Column, ColumnType, Error, Ident, MAX_COLUMNS, Result};

/// The columns that rows become, and how each is read. Layouts are equal if they give the same batches.
#[derive(Debug, Clone, PartialEq)]
pub struct Layout {
    pub(super) fields: Named<Node>,
    /// The positions of the columns that are followed, after all of them, by one of their [presence](Column::presence).
    pub(super) reported: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Node {
    /// As text, it takes values of any kind, nested ones as JSON.
    Leaf(Reading),
    /// A leaf whose type its values gave. A Rust string does not pass for one of them.
    Inferred(Reading),
    List(Box<Node>),
    Map(Box<[Node; 2]>),
    Struct(Named<Node>),
}

impl Shape {
    /// The layout that holds every row seen. Columns take their types from `declared`, or else from `table`.
    pub fn decide(&self, table: &[Column], declared: &[Column], spelling: &Spelling) -> Result<Layout> {
        let mut habits = Habits::default();
        self.habits(&mut habits);
        let paths = declared.iter().map(|column| (column.path(), &column.ty)).filter(|(path, _)| path.len() > 1);
        let inner = paths.map(|(path, ty)| (Column::spell_path(&path), ty)).collect();
        let (given, declared) = ([table, declared].concat(), HashSet::from_iter(declared.iter().map(|it| &it.name)));
        let decider = Decider { spelling, habits, declared: &declared, inner: &inner };
        let fields = self.fields.as_ref().map(|fields| decider.fields(fields, "", &given));
        let layout = Layout { fields: fields.transpose()?.unwrap_or_default(), reported: Vec::new() };
        match layout.readings().len() {
            ..=MAX_COLUMNS => Ok(layout),
            count => {
                Err(Error::schema(format!("the rows have {count} columns and fields; the limit is {MAX_COLUMNS}")))
            }
        }
    }
}

impl Layout {
    /// The columns.
    pub fn columns(&self) -> Vec<Column> {
        let presence = self.reported.iter().map(|at| Column::presence(&self.fields.list[*at].0.as_str().into()));
        columns(&self.fields).into_iter().chain(presence).collect()
    }

    /// Adds the [presence](Column::presence) of the columns that some of the rows lack.
    #[must_use]
    pub fn reporting_absence(self, rows: &Shape) -> Self {
        Self { reported: rows.ragged(), ..self }
    }

    /// How each column or field that is not nested is read.
    pub fn readings(&self) -> Vec<&Reading> {
        let mut pending: Vec<_> = self.fields.list.iter().rev().map(|(_, node)| node).collect();
        let mut readings = Vec::new();
        while let Some(node) = pending.pop() {
            match node {
                Node::Leaf(reading) | Node::Inferred(reading) => readings.push(reading),
                Node::List(item) => pending.push(item),
                Node::Map(entry) => pending.extend(entry.iter()),
                Node::Struct(fields) => pending.extend(fields.list.iter().map(|(_, node)| node)),
            }
        }
        readings
    }
}

impl Node {
    fn inferred(reading: Reading) -> Self {
        if matches!(reading.ty, ColumnType::Text | ColumnType::Null) {
            Self::Leaf(reading)
        } else {
            Self::Inferred(reading)
        }
    }

    pub fn column_type(&self) -> ColumnType {
        match self {
            Self::Leaf(reading) | Self::Inferred(reading) => reading.ty.clone(),
            Self::List(item) => ColumnType::List(Box::new(item.column_type())),
            Self::Map(entry) => ColumnType::Map(Box::new(entry[0].column_type()), Box::new(entry[1].column_type())),
            Self::Struct(fields) => ColumnType::Struct(columns(fields)),
        }
    }
}

fn columns(fields: &Named<Node>) -> Vec<Column> {
    fields.list.iter().map(|(name, node)| Column::new(name, node.column_type())).collect()
}

struct Decider<'a> {
    spelling: &'a Spelling,
    habits: Habits,
    declared: &'a HashSet<&'a Ident>,
    /// The types that are declared for fields, by their paths.
    inner: &'a HashMap<Ident, &'a ColumnType>,
}

impl Decider<'_> {
    fn fields(&self, shapes: &Named<Shape>, parent: &str, given: &[Column]) -> Result<Named<Node>> {
        let (mut nodes, mut seen) = (Named::default(), HashSet::new());
        let given: HashMap<_, _> = given.iter().map(|column| (&column.name, &column.ty)).collect();
        for (key, shape) in &shapes.list {
            let name = Ident::new(key);
            if let Some(twin) = seen.replace(name.clone()) {
                return Err(Error::schema(format!(
                    "the keys {parent}{twin} and {parent}{name} are one column, as names ignore case; rename one"
                )));
            }
            let path = Ident::new(format!("{parent}{name}"));
            let inner = self.inner.get(&path);
            let own = (inner.is_some() || (parent.is_empty() && self.declared.contains(&name)))
                .then(|| self.spelling.declared());
            let decider = Decider { spelling: own.as_ref().unwrap_or(self.spelling), ..*self };
            nodes.push(key.as_bytes(), decider.node(shape, path.as_str(), inner.or(given.get(&name)).copied())?);
        }
        Ok(nodes)
    }

    fn node(&self, shape: &Shape, path: &str, given: Option<&ColumnType>) -> Result<Node> {
        let nothing = Shape::default();
        let items =
            |given| Ok(Node::List(Box::new(self.node(shape.items.as_deref().unwrap_or(&nothing), path, given)?)));
        let fields = shape.fields.as_ref().filter(|fields| !fields.list.is_empty());
        let is_open = |given: &ColumnType| *given == ColumnType::Null || (given.is_empty_object() && fields.is_some());
        match given.filter(|given| !is_open(given)) {
            Some(ColumnType::List(item)) => items(Some(item)),
            Some(ColumnType::Map(key, value)) => self.map(shape, path, [Some(key), Some(value)]),
            Some(ColumnType::Struct(given)) => {
                let mut known = Named::default();
                for field in given.iter().filter(|_| fields.is_none()) {
                    let values = shape.entries.as_ref().map_or(&nothing, |entries| &entries[1]);
                    known.push(field.name.as_str().as_bytes(), values.clone());
                }
                self.fields(fields.unwrap_or(&known), &format!("{path}."), given).map(Node::Struct)
            }
            Some(_) => shape.scalars.decide(path, given, self.spelling, self.habits).map(Node::Leaf),
            None => match (shape.scalars.has_values(), &shape.items, &shape.fields, &shape.entries, fields) {
                (_, None, None, None, _) => self.leaf(shape, path).map(Node::inferred),
                (false, Some(_), None, None, _) => items(None),
                (false, None, _, Some(_), _) | (false, None, Some(_), _, None) => self.map(shape, path, [None, None]),
                (false, None, _, None, Some(fields)) => self.fields(fields, &format!("{path}."), &[]).map(Node::Struct),
                // Values of different kinds.
                _ => Ok(Node::Leaf(Reading::of(ColumnType::Text))),
            },
        }
    }

    fn map(&self, shape: &Shape, path: &str, [key, value]: [Option<&ColumnType>; 2]) -> Result<Node> {
        let mut shape = shape.clone();
        shape.fields_to_entries();
        let [keys, values] = &*shape.entries.unwrap_or_default();
        let keys = match self.node(keys, path, key)? {
            Node::Leaf(Reading { ty: ColumnType::Null, .. }) => Node::Leaf(Reading::of(ColumnType::Text)),
            keys => keys,
        };
        Ok(Node::Map(Box::new([keys, self.node(values, path, value)?])))
    }

    fn leaf(&self, shape: &Shape, path: &str) -> Result<Reading> {
        let inferred = || shape.scalars.decide(path, None, self.spelling, self.habits);
        match shape.declared.unwrap_or(Declared::No) {
            declared if !shape.scalars.has_values() => Ok(Reading::of(declared.column_type())),
            Declared::No | Declared::Date | Declared::Time | Declared::Timestamp | Declared::ZonedTimestamp => {
                inferred()
            }
            Declared::Decimal => Ok(Reading::of(shape.scalars.decimal().unwrap_or(ColumnType::Text))),
            declared => Ok(Reading::of(declared.column_type())),
        }
    }
}
