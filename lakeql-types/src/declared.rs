//! Types that a user declares, for a column or for a field inside one.

use crate::ColumnType::{self, *};
use crate::{Column, Ident, split_name};

/// These serve `lakeql-input` alone. `self` is a declaration, whose name is a column's or a path such as `address.zip`.
#[doc(hidden)]
impl Column {
    /// Its name as a path, of one name at least. Lists need no mention in it.
    pub fn path(&self) -> Vec<Ident> {
        split_name(&self.name.as_str().replace("[]", "")).unwrap_or_else(|_| vec![self.name.clone()])
    }

    /// A path as messages spell it.
    pub fn spell_path(path: &[Ident]) -> Ident {
        Vec::from_iter(path.iter().map(Ident::to_string)).join(".").into()
    }

    /// Whether it is about this column, or a field inside it.
    pub fn is_within(&self, column: &Self) -> bool {
        self.name == column.name || (column.ty.is_nested() && self.path()[0] == column.name)
    }

    /// Gives its type to what it names among these columns, and says whether there is such a thing.
    pub fn declare_in(&self, columns: &mut [Self]) -> bool {
        declare_field(columns, std::slice::from_ref(&self.name), &self.ty)
            || matches!(&self.path()[..], path @ [_, _, ..] if declare_field(columns, path, &self.ty))
    }
}

fn declare_field(fields: &mut [Column], path: &[Ident], declared: &ColumnType) -> bool {
    let field = fields.iter_mut().find(|field| field.name == path[0]);
    field.is_some_and(|field| declare(&mut field.ty, &path[1..], declared))
}

fn declare(found: &mut ColumnType, path: &[Ident], declared: &ColumnType) -> bool {
    match found {
        _ if path.is_empty() => {
            *found = overlaid(found, declared);
            true
        }
        Struct(fields) => declare_field(fields, path, declared),
        List(inner) | Map(_, inner) => declare(inner, path, declared),
        // With no values, it may have any field.
        other => *other == Null,
    }
}

/// The declared type, with the fields that it does not mention as they were found.
fn overlaid(found: &ColumnType, declared: &ColumnType) -> ColumnType {
    match (found, declared) {
        // The write refuses or drops the digits that the table cannot keep, as it was told.
        (Time(9), Time(6)) | (Timestamp(9), Timestamp(6)) | (ZonedTimestamp(9), ZonedTimestamp(6)) => found.clone(),
        (List(found), List(declared)) => List(overlaid(found, declared).into()),
        (Map(_, found), Map(key, declared)) => Map(key.clone(), overlaid(found, declared).into()),
        (Struct(found), Struct(declared)) => {
            let mut fields = declared.clone();
            for own in found {
                match fields.iter_mut().find(|field| field.name == own.name) {
                    Some(field) => field.ty = overlaid(&own.ty, &field.ty),
                    None => fields.push(own.clone()),
                }
            }
            Struct(fields)
        }
        _ => declared.clone(),
    }
}
