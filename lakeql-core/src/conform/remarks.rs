//! What a table's declared types do not say, kept at the end of its comment, which every catalog has. No I/O.
//!
//! A column is *meant* as one type and *stored* as another in two cases. One that has never held a value has no type,
//! and is stored as text. And where a catalog has no zoned timestamps, instants are stored by the wall clock of UTC.

use std::collections::BTreeSet;

use crate::adapter::TypeSupport;
use crate::{Column, ColumnType, TableDefinition};

const UNTYPED: &str = "lakeql-untyped: ";
const UTC: &str = "lakeql-utc: ";
/// The most bytes of paths in a line. Some metastores keep 4,000 of a comment.
const LINE_BYTES: usize = 1_800;

/// The table with the types that are meant, and with its owner's comment alone.
pub(crate) fn meant(stored: &TableDefinition) -> TableDefinition {
    let (mut untyped, mut utc) = (BTreeSet::new(), BTreeSet::new());
    let mut is_own = |line: &str| {
        let paths = |label| serde_json::from_str::<BTreeSet<String>>(line.strip_prefix(label)?).ok();
        paths(UNTYPED).map(|paths| untyped = paths).or_else(|| paths(UTC).map(|paths| utc = paths)).is_some()
    };
    let lines = Vec::from_iter(stored.comment.iter().flat_map(|it| it.split('\n')).filter(|line| !is_own(line)));
    let mut definition = TableDefinition { comment: (!lines.is_empty()).then(|| lines.join("\n")), ..stored.clone() };
    if !(untyped.is_empty() && utc.is_empty()) {
        each_leaf(&mut definition.columns, &mut |path, leaf| match *leaf {
            ColumnType::Text if untyped.contains(path) => *leaf = ColumnType::Null,
            ColumnType::Timestamp(digits) if utc.contains(path) => *leaf = ColumnType::ZonedTimestamp(digits),
            _ => {}
        });
    }
    definition
}

/// The table as a catalog of these types declares it. If it has `comments`, they say what is meant.
pub(crate) fn stored(meant: &TableDefinition, types: TypeSupport, comments: bool) -> TableDefinition {
    let (mut definition, mut untyped, mut utc) = (meant.clone(), Vec::new(), Vec::new());
    each_leaf(&mut definition.columns, &mut |path, leaf| {
        match leaf {
            ColumnType::Null => untyped.push(path.to_owned()),
            ColumnType::ZonedTimestamp(_) if types.zoned_timestamp.is_none() => utc.push(path.to_owned()),
            _ => return,
        }
        *leaf = types.stored_type(leaf);
    });
    for (label, mut paths) in [(UNTYPED, untyped), (UTC, utc)].into_iter().filter(|_| comments) {
        let mut bytes = 0;
        paths.retain(|path| {
            bytes += path.len() + "\"\",".len();
            bytes <= LINE_BYTES
        });
        if !paths.is_empty() {
            let line = format!("{label}{}", serde_json::Value::from(paths));
            definition.comment = Some(definition.comment.map_or(line.clone(), |comment| format!("{comment}\n{line}")));
        }
    }
    definition
}

fn each_leaf(columns: &mut [Column], visit: &mut dyn FnMut(&str, &mut ColumnType)) {
    fn within(path: &str, ty: &mut ColumnType, visit: &mut dyn FnMut(&str, &mut ColumnType)) {
        match ty {
            ColumnType::List(item) => within(&format!("{path}[]"), item, visit),
            ColumnType::Map(key, value) => {
                within(&format!("{path}[key]"), key, visit);
                within(&format!("{path}[value]"), value, visit);
            }
            ColumnType::Struct(fields) => {
                fields
                    .iter_mut()
                    .for_each(|it| within(&format!("{path}.{}", it.name.to_lowercase()), &mut it.ty, visit));
            }
            leaf => visit(path, leaf),
        }
    }
    columns.iter_mut().for_each(|column| within(&column.name.to_lowercase().to_string(), &mut column.ty, visit));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_keeps_the_owners_comment_and_gives_back_what_was_meant() {
        let list = ColumnType::List(Box::new(ColumnType::Struct(vec![Column::new("A b", ColumnType::Null)])));
        let columns = vec![Column::new("l", list), Column::new("t", ColumnType::ZonedTimestamp(6))];
        let table = TableDefinition { comment: Some("Orders\n".into()), ..TableDefinition::new(columns) };
        let declared = stored(&table, TypeSupport { zoned_timestamp: None, ..TypeSupport::ALL }, true);
        let comment = "Orders\n\nlakeql-untyped: [\"l[].\\\"a b\\\"\"]\nlakeql-utc: [\"t\"]";
        assert_eq!((declared.comment.as_deref(), &declared.columns[1].ty), (Some(comment), &ColumnType::Timestamp(6)));
        assert_eq!(meant(&declared), table);
    }
}
