//! What nested rows look like.

use std::collections::HashMap;

use super::tape::{Declared, Tape, Token};
use crate::infer::{Evidence, Habits, Spelling};
use crate::text::{self, Number};
use crate::{Error, Ident, MAX_COLUMNS, Result};

/// An object inside a row that shows more keys than this is a map.
const MAX_FIELDS: usize = 1000;

/// What the values at one place in the rows look like.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub(super) scalars: Evidence,
    /// The type of the Rust values, if they all have the same.
    pub(super) declared: Option<Declared>,
    pub(super) items: Option<Box<Shape>>,
    pub(super) fields: Option<Named<Shape>>,
    pub(super) entries: Option<Box<[Shape; 2]>>,
    /// How many rows there were, or how many objects had this field.
    pub(super) count: u64,
}

/// Things by their exact name, in the order of their arrival.
#[derive(Debug, Clone)]
pub(super) struct Named<T> {
    pub list: Vec<(String, T)>,
    index: HashMap<Box<[u8]>, usize>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { list: Vec::new(), index: HashMap::new() }
    }
}

impl<T: PartialEq> PartialEq for Named<T> {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl<T> Named<T> {
    /// Rows mostly repeat their keys in order, so `likely` is tried first.
    #[inline]
    pub fn position(&self, name: &[u8], likely: usize) -> Option<usize> {
        match self.list.get(likely) {
            Some((expected, _)) if expected.as_bytes() == name => Some(likely),
            _ => self.index.get(name).copied(),
        }
    }

    pub fn push(&mut self, name: &[u8], value: T) -> usize {
        self.index.insert(name.into(), self.list.len());
        self.list.push((String::from_utf8_lossy(name).into_owned(), value));
        self.list.len() - 1
    }

    /// Looks among the first `count`.
    pub fn position_ignoring_case(&self, name: &[u8], count: usize) -> Option<usize> {
        let name = Ident::new(String::from_utf8_lossy(name));
        self.list.iter().take(count).position(|(other, _)| name.matches(other))
    }
}

struct Walk<'a> {
    tape: &'a Tape,
    spelling: &'a Spelling,
    place: &'a dyn Fn() -> String,
}

impl Shape {
    /// Takes in the rows of a tape. `place` says where the row of an index is, for messages.
    pub fn observe(&mut self, tape: &Tape, spelling: &Spelling, place: &dyn Fn(usize) -> String) -> Result<()> {
        for (row, &at) in tape.rows.iter().enumerate() {
            self.count += 1;
            self.object(at, &Walk { tape, spelling, place: &|| place(row) });
            self.check_width()?;
        }
        Ok(())
    }

    /// Adds what later rows of the same input showed.
    pub fn merge(&mut self, later: &Self) -> Result<()> {
        self.add(later, false);
        self.check_width()
    }

    /// Adds what another file showed, whose keys may be in another case.
    pub fn merge_file(&mut self, other: &Self) -> Result<()> {
        self.add(other, true);
        self.check_width()
    }

    /// Makes sure of a column, whether or not a row has it.
    pub fn expect(&mut self, name: &str) {
        let fields = self.fields.get_or_insert_default();
        if fields.position_ignoring_case(name.as_bytes(), usize::MAX).is_none() {
            fields.push(name.as_bytes(), Self::default());
        }
    }

    /// The names of the columns.
    pub fn keys(&self) -> impl Iterator<Item = Ident> {
        self.fields.iter().flat_map(|fields| &fields.list).map(|(name, _)| name.into())
    }

    /// The positions of the columns that some rows have and others lack.
    pub fn ragged(&self) -> Vec<usize> {
        let fields = self.fields.iter().flat_map(|fields| &fields.list).enumerate();
        fields.filter(|(_, (_, field))| field.count < self.count).map(|(at, _)| at).collect()
    }

    fn check_width(&self) -> Result<()> {
        match self.fields.as_ref().is_some_and(|fields| fields.list.len() > MAX_COLUMNS) {
            true => Err(Error::schema(format!("the rows have more keys than the limit of {MAX_COLUMNS} columns"))),
            false => Ok(()),
        }
    }

    fn add(&mut self, later: &Self, ignore_case: bool) {
        self.scalars.merge(&later.scalars);
        self.count += later.count;
        if let Some(declared) = later.declared {
            self.declare(declared);
        }
        if let Some(items) = &later.items {
            self.items.get_or_insert_default().add_inner(items, ignore_case);
        }
        if let Some(entries) = &later.entries {
            let ours = self.entries.get_or_insert_default();
            ours.iter_mut().zip(entries.iter()).for_each(|(ours, theirs)| ours.add_inner(theirs, ignore_case));
        }
        if let Some(theirs) = &later.fields {
            let ours = self.fields.get_or_insert_default();
            let earlier = ours.list.len();
            for (likely, (name, shape)) in theirs.list.iter().enumerate() {
                let name = name.as_bytes();
                // Keys that differ in case within one file stay apart, to be refused.
                let twin = || {
                    let at = ours.position_ignoring_case(name, earlier)?;
                    theirs.position(ours.list[at].0.as_bytes(), 0).is_none().then_some(at)
                };
                let known = ours.position(name, likely).or_else(|| ignore_case.then(twin)?);
                let at = known.unwrap_or_else(|| ours.push(name, Self::default()));
                ours.list[at].1.add_inner(shape, ignore_case);
            }
        }
    }

    pub(super) fn add_inner(&mut self, later: &Self, ignore_case: bool) {
        self.add(later, ignore_case);
        self.limit_fields();
    }

    fn limit_fields(&mut self) {
        if self.fields.as_ref().is_some_and(|fields| self.entries.is_some() || fields.list.len() > MAX_FIELDS) {
            self.fields_to_entries();
        }
    }

    pub(super) fn fields_to_entries(&mut self) {
        let [keys, values] = &mut **self.entries.get_or_insert_default();
        for (_, shape) in self.fields.take().unwrap_or_default().list {
            keys.scalars.observe_text();
            keys.declare(Declared::Text);
            values.add_inner(&shape, false);
        }
    }

    pub(super) fn habits(&self, habits: &mut Habits) {
        habits.add(&self.scalars);
        let fields = self.fields.iter().flat_map(|fields| &fields.list).map(|(_, shape)| shape);
        fields.chain(self.items.as_deref()).for_each(|shape| shape.habits(habits));
    }

    #[inline]
    fn declare(&mut self, declared: Declared) {
        self.declared = Some(if self.declared.is_none_or(|known| known == declared) { declared } else { Declared::No });
    }

    fn object(&mut self, at: u32, walk: &Walk<'_>) {
        let fields = self.fields.get_or_insert_default();
        let mut likely = 0;
        for (key, value) in walk.tape.pairs(at) {
            let name = walk.tape.key(key);
            let field = fields.position(name, likely).unwrap_or_else(|| fields.push(name, Self::default()));
            fields.list[field].1.count += 1;
            fields.list[field].1.value(value, walk);
            likely = field + 1;
            if fields.list.len() > MAX_COLUMNS {
                // The rest of a huge object could only cost memory.
                return;
            }
        }
    }

    #[inline]
    fn value(&mut self, at: u32, walk: &Walk<'_>) {
        let declared = match walk.tape.token(at) {
            Token::Null(Declared::No) => return,
            Token::Null(declared) => declared,
            Token::Boolean(_) => {
                self.scalars.observe_boolean();
                Declared::Boolean
            }
            Token::Integer(value, declared) => {
                self.scalars.observe_integer(value);
                declared
            }
            Token::Float(value, declared) if walk.spelling.reads_strings => {
                self.scalars.observe_number(format!("{value:?}").as_bytes());
                declared
            }
            Token::Float(_, declared) => {
                self.scalars.observe_float();
                declared
            }
            Token::Number(span, declared) => {
                self.scalars.observe_number(span.of(&walk.tape.bytes));
                declared
            }
            Token::Text(span, declared) => self.text(span.of(&walk.tape.bytes), declared, walk),
            _ => return self.container(at, walk),
        };
        self.declare(declared);
    }

    /// A string is of its declared type only if it is spelled like one.
    #[inline]
    fn text(&mut self, text: &[u8], declared: Declared, walk: &Walk<'_>) -> Declared {
        match declared {
            Declared::No | Declared::Date | Declared::Time | Declared::Timestamp | Declared::ZonedTimestamp => {
                self.scalars.observe_string(text, walk.spelling, walk.place);
            }
            Declared::Decimal if Number::parse(text).is_some() => self.scalars.observe_number(text),
            _ => {
                if walk.spelling.reads_strings {
                    self.scalars.observe_string(text, walk.spelling, walk.place);
                }
                self.scalars.observe_text();
                if declared == Declared::Uuid && text::uuid(text).is_err() {
                    return Declared::Text;
                }
            }
        }
        declared
    }

    fn container(&mut self, at: u32, walk: &Walk<'_>) {
        match walk.tape.token(at) {
            Token::List(_) => {
                let items = self.items.get_or_insert_default();
                return walk.tape.items(at).for_each(|item| items.value(item, walk));
            }
            Token::Object(_) if self.entries.is_none() => {
                self.object(at, walk);
                self.limit_fields();
                if self.entries.is_none() {
                    return;
                }
            }
            _ => self.fields_to_entries(),
        }
        let [keys, values] = &mut **self.entries.get_or_insert_default();
        for (key, value) in walk.tape.pairs(at) {
            if matches!(walk.tape.token(at), Token::Map(_)) {
                keys.value(key, walk);
            } else {
                keys.scalars.observe_text();
                keys.declare(Declared::Text);
            }
            values.value(value, walk);
        }
    }
}
