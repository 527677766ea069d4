//! The columns of a row, the fields of a struct or the entries of a map, as serde reads them.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::Misfit;
use super::cell::Cell;
use crate::Ident;

pub(super) struct Members<'a> {
    /// A struct or a map.
    whole: Cell<'a>,
    /// The positions of the fields or entries that are still to be read.
    left: Range<usize>,
    /// The Rust type's spelling of the names, which match in any case.
    wanted: &'static [&'static str],
}

impl<'a> Members<'a> {
    pub fn of(whole: Cell<'a>, wanted: &'static [&'static str]) -> Self {
        let left = match whole.array.as_map_opt().map(|map| map.offsets()) {
            Some(offsets) => offsets[whole.at] as usize..offsets[whole.at + 1] as usize,
            None => 0..whole.array.as_struct().num_columns(),
        };
        Self { whole, left, wanted }
    }

    pub fn visit_map<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, Misfit> {
        let all = self.left.clone();
        visitor.visit_map(&mut self).map_err(|mut misfit| {
            // A field that is there was left out for its NULL.
            let is_there = |name| all.filter_map(|at| self.name(at)).any(|own| Ident::new(own).matches(name));
            if misfit.missing.take().is_some_and(is_there) {
                Misfit { path: misfit.path, ..Misfit::null() }
            } else {
                misfit
            }
        })
    }

    pub fn visit_seq<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, Misfit> {
        let (count, value) = (self.left.len(), visitor.visit_seq(&mut self)?);
        match self.left.len() {
            0 => Ok(value),
            left => Err(Misfit::custom(format_args!("it has {count} values, and the tuple takes {}", count - left))),
        }
    }

    /// Each variant with data is a field, and all but one are NULL.
    pub fn visit_enum<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value, Misfit> {
        let is_only = self.left.len() == 1;
        let [at] = Vec::from_iter(self.left.clone().filter(|at| is_only || !self.value(*at).is_null()))[..] else {
            return Err(Misfit::custom("an enum needs exactly one field that is not NULL"));
        };
        self.left = at..at + 1;
        visitor.visit_enum(MapAccessDeserializer::new(self))
    }

    /// A field's name. An entry has none.
    fn name(&self, at: usize) -> Option<&'a str> {
        Some(self.whole.array.as_struct_opt()?.fields()[at].name())
    }

    fn value(&self, at: usize) -> Cell<'a> {
        match self.whole.array.as_map_opt() {
            Some(map) => self.whole.within(map.values(), at),
            None => self.whole.within(self.whole.array.as_struct().column(at), self.whole.at),
        }
    }

    fn is_omitted(&self, at: usize) -> bool {
        let value = self.value(at);
        value.is_null() && self.whole.omitted.borrow().contains(&address(value.array))
    }
}

impl<'a> MapAccess<'a> for Members<'a> {
    type Error = Misfit;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Misfit> {
        let Some(at) = self.left.clone().find(|at| !self.is_omitted(*at)) else { return Ok(None) };
        self.left.start = at;
        let Some(name) = self.name(at) else {
            return seed.deserialize(self.whole.within(self.whole.array.as_map().keys(), at)).map(Some);
        };
        let respelled = (!self.wanted.contains(&name)).then(|| Ident::new(name));
        let respelled = respelled.and_then(|name| self.wanted.iter().copied().find(|wanted| name.matches(wanted)));
        seed.deserialize(respelled.unwrap_or(name).into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Misfit> {
        self.next_element_seed(seed)?.ok_or_else(|| Misfit::custom("a value was asked for before its key"))
    }
}

impl<'a> SeqAccess<'a> for Members<'a> {
    type Error = Misfit;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, Misfit> {
        let Some(at) = self.left.next() else { return Ok(None) };
        let value = self.value(at);
        seed.deserialize(value).map(Some).map_err(|mut misfit| {
            if let Some(name) = self.name(at) {
                misfit.null_in = misfit.null_in.or(value.is_null().then(|| address(value.array)));
                misfit.path.push(name.into());
            }
            misfit
        })
    }
}

fn address(array: &dyn Array) -> usize {
    std::ptr::from_ref(array).addr()
}
