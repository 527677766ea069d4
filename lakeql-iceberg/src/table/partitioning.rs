//! Partition specs as a table's partitioning, and back. No I/O.

use iceberg::spec::{
    PartitionField as SpecField, PartitionSpec, Schema, Transform as Function, UnboundPartitionField,
    UnboundPartitionSpec,
};
use lakeql_core::{Component, Error, Ident, PartitionField, Result, Transform};

use super::invalid;

const COMPONENTS: [(Function, Component); 4] = [
    (Function::Year, Component::Year),
    (Function::Month, Component::Month),
    (Function::Day, Component::Day),
    (Function::Hour, Component::Hour),
];

/// A field of a spec as Trino shows it.
pub(super) fn level(field: &SpecField, schema: &Schema) -> PartitionField {
    let column = Ident::new(schema.name_by_field_id(field.source_id).unwrap_or(&field.name)).to_lowercase();
    let name = match column.as_str() {
        plain if is_avro_name(plain) => plain.into(),
        other => format!("\"{}\"", other.replace('"', "\"\"")),
    };
    let transform = match field.transform {
        Function::Identity => Transform::Identity,
        Function::Bucket(count) => Transform::Other(format!("bucket({name}, {count})")),
        Function::Truncate(width) => Transform::Other(format!("truncate({name}, {width})")),
        other => match COMPONENTS.iter().find(|(function, _)| *function == other) {
            Some((_, component)) => Transform::Component(*component),
            None => Transform::Other(format!("{other}({name})")),
        },
    };
    PartitionField { column, transform }
}

/// The spec of these levels of `schema`. Those that `old` has keep their names, and only they can be buckets.
pub(super) fn spec(
    levels: &[PartitionField],
    schema: &Schema,
    old: Option<&PartitionSpec>,
) -> Result<UnboundPartitionSpec> {
    let mut fields: Vec<UnboundPartitionField> = Vec::new();
    for wanted in levels {
        if let Some(kept) = old.and_then(|old| old.fields().iter().find(|field| level(field, schema) == *wanted)) {
            fields.push(kept.clone().into_unbound());
            continue;
        }
        let source = schema.as_struct().fields().iter().find(|field| wanted.column.matches(&field.name));
        let transform = match wanted.transform {
            Transform::Identity => Some(Function::Identity),
            Transform::Component(part) => COMPONENTS.iter().find(|(_, known)| *known == part).map(|found| found.0),
            _ => None,
        };
        let (source, transform) = (source.zip(transform))
            .ok_or_else(|| Error::unsupported(format!("an Iceberg table cannot be partitioned by {wanted}")))?;
        let mut name = match transform {
            Function::Identity => avro_name(&source.name),
            _ => avro_name(&format!("{}_{transform}", source.name)),
        };
        while (name != source.name && schema.field_by_name(&name).is_some()) || fields.iter().any(|it| it.name == name)
        {
            name.push('_');
        }
        fields.push(UnboundPartitionField { source_id: source.id, field_id: None, name, transform });
    }
    Ok(UnboundPartitionSpec::builder().add_partition_fields(fields).map_err(invalid)?.build())
}

/// Whether a manifest can hold a partition field under this very name. The format's library reads and writes
/// partition values by name, and takes those of any other name for NULL.
pub(crate) fn is_avro_name(name: &str) -> bool {
    avro_name(name) == name
}

fn avro_name(name: &str) -> String {
    let spell = |(at, letter): (usize, char)| match letter {
        'a'..='z' | 'A'..='Z' | '_' => letter.to_string(),
        '0'..='9' if at > 0 => letter.to_string(),
        _ => format!("_x{:x}", u32::from(letter)),
    };
    name.char_indices().map(spell).collect()
}
