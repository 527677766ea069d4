//! The type that a table's column takes for new input, and whether its rows must be written again. No I/O.

use crate::adapter::Evolution;
use crate::{Column, ColumnType, Result};

/// Works on the types that are [meant](super::remarks).
pub(super) struct Evolver<'a> {
    pub in_place: Evolution,
    /// Whether types that are known may change.
    pub evolves: bool,
    pub allows_rewrite: bool,
    /// A column of the input as the table would gain it.
    pub new_column: &'a dyn Fn(&Column) -> Result<Column>,
    /// Set once a change cannot be declared in place.
    pub rewrites: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Column,
    /// A column that the table is partitioned by.
    Level,
    InStruct,
    InCollection,
}

impl Evolver<'_> {
    /// What may not change stays, and the input's values are then checked against it.
    pub fn evolve(&mut self, old: &Column, input: &ColumnType, is_level: bool) -> Result<ColumnType> {
        self.within(old, &old.ty, input, if is_level { Place::Level } else { Place::Column })
    }

    fn within(&mut self, column: &Column, old: &ColumnType, input: &ColumnType, place: Place) -> Result<ColumnType> {
        use ColumnType::{List, Map, Null, Struct, Text};
        let reaches = place != Place::InCollection || self.in_place.within_collections;
        let as_new = || (self.new_column)(&Column::new(column.name.clone(), input.clone())).map(|column| column.ty);
        Ok(match (old, input) {
            _ if old == input || *input == Null => old.clone(),
            _ if *old == Null || (old.is_empty_object() && matches!(input, Struct(_))) => {
                let new = as_new()?;
                self.rewrites |=
                    new != Text && !(*old == Null && place == Place::Column && self.in_place.empty_columns);
                new
            }
            (List(old), List(input)) => List(self.within(column, old, input, Place::InCollection)?.into()),
            (Map(key, old), Map(_, input)) => {
                Map(key.clone(), self.within(column, old, input, Place::InCollection)?.into())
            }
            (Struct(old), Struct(input)) => {
                let (mut fields, inner) =
                    (old.clone(), if place == Place::InCollection { place } else { Place::InStruct });
                for field in input {
                    match fields[..old.len()].iter_mut().find(|known| known.name == field.name) {
                        Some(known) => known.ty = self.within(column, &known.ty, &field.ty, inner)?,
                        None if self.may_change(self.in_place.fields && reaches) => {
                            // As a struct's field, whose name a catalog may judge otherwise.
                            let new =
                                (self.new_column)(&Column::new(column.name.clone(), Struct(vec![field.clone()])))?;
                            fields.extend(if let Struct(new) = new.ty { new } else { Vec::new() });
                        }
                        None => {}
                    }
                }
                Struct(fields)
            }
            _ if old.is_nested() || input.is_nested() || !self.evolves => old.clone(),
            _ => {
                let wider = match (old, input) {
                    (_, Text) if old.is_integer() => Some(Text),
                    // That is what text gets whose digits a float would change.
                    (ColumnType::Float64, ColumnType::Decimal(38, _)) => Some(input.clone()),
                    _ => old.wider(&as_new()?),
                };
                let is_declared = |new: &ColumnType| self.in_place.promotions && reaches && old.is_promoted_to(new);
                match wider.filter(|new| new != old).map(|new| (is_declared(&new), new)) {
                    Some((in_place, new)) if self.may_change(in_place) => new,
                    _ => old.clone(),
                }
            }
        })
    }

    fn may_change(&mut self, in_place: bool) -> bool {
        let may = self.evolves && (in_place || self.allows_rewrite);
        self.rewrites |= may && !in_place;
        may
    }
}
