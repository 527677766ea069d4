//! Turning a partition spec into the partitioning that a catalog declares. No I/O.

use crate::adapter::{Capabilities, Partitioning};
use crate::model::partition::show;
use crate::{
    Column, ColumnType, Component, Error, Ident, PartitionField, PartitionSpec, Result, TableDefinition, TableId,
    Transform,
};

/// Partitions a new table by a spec, adding a column for each component where the catalog needs one.
pub(super) fn apply(definition: &mut TableDefinition, spec: &[PartitionField], catalog: &Capabilities) -> Result<()> {
    let mut fields = Vec::new();
    for field in spec {
        let Some(column) = definition.column(&field.column).cloned() else {
            return Err(Error::schema(format!("the partition column {} is not in the input", field.column)));
        };
        if let Some(why) = refusal(&column.ty, &field.transform, catalog.partitioning) {
            let (label, ty) = (&catalog.label, &column.ty);
            return Err(Error::unsupported(format!("a {label} table cannot be partitioned by {field}, a {ty}: {why}")));
        }
        if let (Transform::Component(component), true) = (&field.transform, by_columns(catalog)) {
            let name = component.column_name(&column.name);
            if definition.column(&name).is_some() {
                return Err(taken(field, &name));
            }
            definition.columns.push(Column::new(name, ColumnType::Int32));
        }
        fields.push(PartitionField { column: column.name, transform: field.transform.clone() });
    }
    definition.partitioning = declared(&fields, catalog);
    if by_columns(catalog) && definition.partitioning.len() >= definition.columns.len() {
        return Err(Error::unsupported("a table needs a column that is not a partition column"));
    }
    Ok(())
}

/// Fails if a table could not be partitioned as it is, once these columns have their new types.
pub(super) fn check_widened(table: &TableDefinition, widened: &[Column], catalog: &Capabilities) -> Result<()> {
    let refused = table.partitioning.iter().find_map(|field| {
        let ty = &widened.iter().find(|column| column.name == field.column)?.ty;
        Some(format!(
            "the partition column {} cannot become a {ty}: {}",
            field.column,
            refusal(ty, &field.transform, catalog.partitioning)?
        ))
    });
    refused.map_or(Ok(()), |why| {
        Err(Error::unsupported(why).advise("Keep its type with --type, or partition anew with schema `replace`"))
    })
}

/// A spec with the coarser components that each of its components implies: a month is a month of a year.
pub(super) fn completed(spec: &[PartitionField]) -> Vec<PartitionField> {
    let mut fields = Vec::new();
    for field in spec {
        if let Transform::Component(component) = field.transform {
            for implied in missing_coarser(&[spec, &fields].concat(), &field.column, component) {
                fields.push(PartitionField { column: field.column.clone(), transform: Transform::Component(implied) });
            }
        }
        fields.push(field.clone());
    }
    fields
}

/// The components of `column` above this one that no level tells apart.
pub(super) fn missing_coarser(levels: &[PartitionField], column: &Ident, component: Component) -> Vec<Component> {
    let is_told = |coarser: &Component| {
        levels.iter().any(|level| match level.transform {
            Transform::Identity => level.column == *column || level.column == coarser.column_name(column),
            ref other => level.column == *column && *other == Transform::Component(*coarser),
        })
    };
    Component::ALL.into_iter().filter(|coarser| *coarser < component && !is_told(coarser)).collect()
}

/// Fails unless a spec is the one that a table has.
pub(super) fn check_same(
    table: &TableId,
    existing: &TableDefinition,
    spec: &PartitionSpec,
    input: &[Column],
    catalog: &Capabilities,
) -> Result<()> {
    // A table may have been made without the coarser components.
    let mut readings = [completed(spec.fields()), spec.fields().to_vec()].into_iter();
    let Some(fields) = readings.find(|fields| declared(fields, catalog) == existing.partitioning) else {
        let now = match &existing.partitioning[..] {
            [] => "is not partitioned".into(),
            fields => format!("is partitioned by {}", show(fields)),
        };
        return Err(Error::schema(format!("{table} {now}, and the write asks for {spec}"))
            .advise("Leave out `partition_by`, or change it in a full load with schema `replace`"));
    };
    for (field, level) in fields.iter().zip(&existing.partitioning).filter(|_| by_columns(catalog)) {
        if field.column != level.column && input.iter().any(|column| column.name == level.column) {
            return Err(taken(field, &level.column));
        }
    }
    Ok(())
}

/// The spec of a table whose columns are being replaced, without the levels whose columns are gone.
pub(super) fn surviving(
    old: &TableDefinition,
    new: &TableDefinition,
    catalog: &Capabilities,
) -> Result<Vec<PartitionField>> {
    if let Some(nested) = old.partitioning.iter().find(|field| old.column(&field.column).is_none()) {
        return Err(Error::unsupported(format!("a new schema would lose the partitioning by the field {nested}"))
            .advise("Keep the schema, or name the new partitioning in `partition_by`"));
    }
    let survivor = |field: &PartitionField| {
        if new.column(&field.column).is_some() {
            return Some(field.clone());
        }
        let (column, component) = component_source(old, old.column(&field.column)?, catalog)?;
        new.column(&column).map(|_| PartitionField { column, transform: Transform::Component(component) })
    };
    Ok(old.partitioning.iter().filter_map(survivor).collect())
}

/// If `column` is a partition column that holds a component of another column: that one, and the component.
pub(super) fn component_source(
    table: &TableDefinition,
    column: &Column,
    catalog: &Capabilities,
) -> Option<(Ident, Component)> {
    let is_level = table.partitioning.iter().any(|field| field.column == column.name);
    if !(by_columns(catalog) && is_level && column.ty.is_integer()) {
        return None;
    }
    let (source, word) = column.name.as_str().rsplit_once('_')?;
    let component = Component::ALL.into_iter().find(|component| component.as_str().eq_ignore_ascii_case(word))?;
    let source = table.column(&source.into())?;
    (source.ty == ColumnType::Date || source.ty.is_timestamp()).then(|| (source.name.clone(), component))
}

fn declared(spec: &[PartitionField], catalog: &Capabilities) -> Vec<PartitionField> {
    let has_finer = |column: &Ident, component: Component| {
        spec.iter().any(|other| {
            other.column == *column && matches!(other.transform, Transform::Component(finer) if finer > component)
        })
    };
    let declare = |field: &PartitionField| match field.transform {
        Transform::Component(component) if by_columns(catalog) => {
            Some(PartitionField::identity(component.column_name(&field.column)))
        }
        Transform::Component(component) if has_finer(&field.column, component) => None,
        _ => Some(field.clone()),
    };
    spec.iter().filter_map(declare).collect()
}

fn refusal(ty: &ColumnType, transform: &Transform, kind: Partitioning) -> Option<&'static str> {
    use ColumnType as Type;
    Some(match (transform, kind) {
        (_, Partitioning::None) => "the catalog has no partitions",
        (Transform::Component(part), _) if *ty == Type::Date && *part > Component::Day => "a date has no time of day",
        (Transform::Component(_), _) if *ty != Type::Date && !ty.is_timestamp() => "it is not a date or timestamp",
        (Transform::Component(part), Partitioning::Transforms) if *part > Component::Hour => "the finest is the hour",
        (Transform::Component(_) | Transform::Other(_), _) => return None,
        _ if ty.is_nested() => "it is nested",
        (_, Partitioning::Transforms) => return None,
        (_, Partitioning::Folders) if ty.is_timestamp() => "use its components, such as `:year`, `:month` and `:day`",
        _ if matches!(ty, Type::Float32 | Type::Float64 | Type::Binary | Type::Time(_) | Type::Uuid) => {
            "its values have no exact spelling in a folder's name"
        }
        _ => return None,
    })
}

fn taken(field: &PartitionField, name: &Ident) -> Error {
    Error::schema(format!("partitioning by {field} fills the column {name}, which the input has too"))
        .advise(format!("Rename that column, or partition by {name}"))
}

fn by_columns(catalog: &Capabilities) -> bool {
    matches!(catalog.partitioning, Partitioning::Columns | Partitioning::Folders)
}
