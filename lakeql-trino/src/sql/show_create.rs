//! Reads what `SHOW CREATE TABLE` and `SHOW CREATE VIEW` print.

use std::collections::BTreeMap;

use lakeql_core::adapter::scratch::Role;
use lakeql_core::{
    Column, Component, ExternalFiles, Ident, PartitionField, SchemaId, TableDefinition, TableId, TableInfo, Transform,
};

use super::tokens::Tokens;
use super::types::read_type;

/// Marks, among a table's engine properties, a column option that lakeql cannot restate, such as a default.
pub(crate) const COLUMN_OPTIONS: &str = "$column_options";
pub(crate) fn table(id: &TableId, ddl: &str) -> Option<TableInfo> {
    let mut tokens = Tokens::new(ddl)?;
    tokens.keywords("create table").then_some(())?;
    qualified_name(&mut tokens)?;
    tokens.expect('(')?;
    let mut properties = BTreeMap::new();
    let columns = tokens.list(|tokens| {
        let mut column = Column::new(tokens.name()?, read_type(tokens, 0)?);
        loop {
            let start = tokens.position();
            if tokens.keywords("not null") {
                column.nullable = false;
            } else if tokens.keywords("comment") {
                column.comment = Some(tokens.string()?);
            } else if tokens.keywords("with") || tokens.keywords("default") {
                tokens.skip()?;
                tokens.skip_item(&["not", "comment"]);
                properties.insert(COLUMN_OPTIONS.into(), format!("{} {}", column.name, tokens.since(start)));
            } else {
                return Some(column);
            }
        }
    })?;
    tokens.expect(')')?;
    let comment = comment(&mut tokens)?;
    if tokens.keywords("with") {
        tokens.expect('(')?;
        properties.extend(tokens.list(|tokens| {
            let name = tokens.name()?;
            tokens.expect('=')?;
            let start = tokens.position();
            tokens.skip_item(&[]);
            Some((name, tokens.since(start).to_owned()))
        })?);
    }

    let partitioning = match (properties.get("partitioning"), properties.get("partitioned_by")) {
        (Some(transforms), _) => strings(transforms)?.iter().map(|field| partition_field(field)).collect(),
        (_, Some(columns)) => strings(columns)?.into_iter().map(PartitionField::identity).collect(),
        _ => Vec::new(),
    };
    let text = |name: &str| Tokens::new(properties.get(name)?)?.string();
    let special = [
        ("bucketed_by", "bucketing"),
        ("transactional", "transactions"),
        ("partition_projection_enabled", "partition projection"),
    ];
    let special = special.iter().find(|(name, _)| properties.get(*name).is_some_and(|value| value != "false"));
    let external = text("external_location").map(|location| ExternalFiles {
        table: id.clone(),
        location,
        format: text("format").unwrap_or_default(),
        special_layout: special.map(|(_, layout)| (*layout).into()),
    });
    let definition = TableDefinition { partitioning, comment, ..TableDefinition::new(columns) };
    Some(TableInfo { engine_properties: properties, external, ..TableInfo::new(id.clone(), definition) })
}

/// What a view's definition says.
#[derive(Debug, Default)]
pub(crate) struct View {
    pub comment: Option<String>,
    /// For a view that lakeql published: its columns, and the table behind it.
    pub published: Option<(Vec<Column>, TableId)>,
}

pub(crate) fn view(ddl: &str) -> Option<View> {
    let mut tokens = Tokens::new(ddl)?;
    tokens.keywords("create view").then_some(())?;
    qualified_name(&mut tokens)?;
    let comment = comment(&mut tokens)?;
    tokens.skip_item(&["as"]);
    Some(View { comment, published: published(&mut tokens) })
}

/// Reads `AS SELECT CAST(… AS type) name, … FROM` one of our data tables, and nothing else.
fn published(tokens: &mut Tokens<'_>) -> Option<(Vec<Column>, TableId)> {
    tokens.keywords("as select").then_some(())?;
    let columns = tokens.list(|tokens| {
        tokens.keywords("cast").then_some(())?;
        tokens.expect('(')?;
        tokens.skip_item(&["as"]);
        tokens.keywords("as").then_some(())?;
        let ty = read_type(tokens, 0)?;
        tokens.expect(')')?;
        tokens.keywords("as");
        Some(Column::new(tokens.name()?, ty))
    })?;
    tokens.keywords("from").then_some(())?;
    let [catalog, schema, table] = qualified_name(tokens)?.try_into().ok()?;
    let is_ours = tokens.is_done() && Role::of(table.as_str()) == Some(Role::DATA);
    is_ours.then(|| (columns, SchemaId { catalog: Some(catalog), name: schema }.table(table)))
}

/// The strings of `ARRAY['a', 'b']`.
pub(super) fn strings(array: &str) -> Option<Vec<String>> {
    let mut tokens = Tokens::new(array)?;
    tokens.keywords("array");
    tokens.expect('[')?;
    if tokens.symbol(']') { Some(Vec::new()) } else { tokens.list(Tokens::string) }
}

/// The column that an item of a property such as `sorted_by` begins with.
pub(super) fn first_name(item: &str) -> Ident {
    Tokens::new(item).and_then(|mut tokens| tokens.name()).unwrap_or_else(|| item.into()).into()
}

fn qualified_name(tokens: &mut Tokens<'_>) -> Option<Vec<Ident>> {
    let mut parts = vec![Ident::new(tokens.name()?)];
    while tokens.symbol('.') {
        parts.push(Ident::new(tokens.name()?));
    }
    Some(parts)
}

fn comment(tokens: &mut Tokens<'_>) -> Option<Option<String>> {
    if tokens.keywords("comment") { tokens.string().map(Some) } else { Some(None) }
}

/// Reads one of Iceberg's `a`, `day(a)` and `bucket(a, 8)`.
fn partition_field(spelling: &str) -> PartitionField {
    let other = || Transform::Other(spelling.into());
    let read = |mut tokens: Tokens<'_>| {
        let first = tokens.name()?;
        if tokens.is_done() {
            return Some(PartitionField::identity(first));
        }
        tokens.expect('(')?;
        let component = Component::ALL.into_iter().find(|component| component.as_str().eq_ignore_ascii_case(&first));
        Some(PartitionField {
            column: tokens.name()?.into(),
            transform: component.map_or_else(other, Transform::Component),
        })
    };
    Tokens::new(spelling)
        .and_then(read)
        .unwrap_or_else(|| PartitionField { column: spelling.into(), transform: other() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id() -> TableId {
        SchemaId { catalog: Some("c".into()), name: "s".into() }.table("t")
    }

    #[test]
    fn text_that_looks_like_ddl_stays_text() {
        let ddl = r#"CREATE TABLE c.s."t(" (
           "a"", b" timestamp(6) with time zone NOT NULL COMMENT 'it''s ) NOT NULL',
           comment ROW(comment varchar, "x y" map(varchar, decimal(9, 3))) COMMENT U&'\00E9\\\+01F600'
        )
        COMMENT 'WITH (format = ''CSV'')'
        WITH (
           format = 'ORC',
           partitioning = ARRAY['day("a"", b")','bucket(comment, 8)']
        )"#;
        let info = table(&id(), ddl).unwrap();
        let [first, second] = &info.definition.columns[..] else { panic!("{info:?}") };
        assert_eq!((first.name.as_str(), first.nullable), ("a\", b", false));
        assert_eq!(first.comment.as_deref(), Some("it's ) NOT NULL"));
        assert_eq!(second.ty.to_string(), "row(comment varchar, \"x y\" map(varchar, decimal(9,3)))");
        assert_eq!(second.comment.as_deref(), Some("é\\😀"));
        assert_eq!(info.engine_properties["format"], "'ORC'");
        let transforms: Vec<_> = info.definition.partitioning.iter().map(|field| field.transform.clone()).collect();
        assert_eq!(transforms, [Transform::Component(Component::Day), Transform::Other("bucket(comment, 8)".into())]);
    }

    #[test]
    fn a_column_default_is_noticed() {
        let info = table(&id(), "CREATE TABLE c.s.t (a bigint DEFAULT -1 NOT NULL, b date)").unwrap();
        assert_eq!(info.engine_properties[COLUMN_OPTIONS], "a DEFAULT -1");
        assert!(!info.definition.columns[0].nullable);
    }

    #[test]
    fn only_a_plain_view_of_a_data_table_is_ours() {
        let ours = "CREATE VIEW c.s.t SECURITY DEFINER AS SELECT CAST(CAST(a AS date) AS date) a FROM c.s.lakeql_data_3gycqsf64xq_0myhhwsln27vz6g0pph3pmxspy5";
        assert_eq!(
            view(ours).unwrap().published.unwrap().1.name.as_str(),
            "lakeql_data_3gycqsf64xq_0myhhwsln27vz6g0pph3pmxspy5"
        );
        assert!(view(&format!("{ours} WHERE a > 1")).unwrap().published.is_none());
        assert!(
            view(&ours.replace("lakeql_data_3gycqsf64xq_0myhhwsln27vz6g0pph3pmxspy5", "theirs"))
                .unwrap()
                .published
                .is_none()
        );
    }
}
