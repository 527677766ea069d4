//! Decisions about columns and partitions, tested without an engine.

use super::{Fill, Matching, Shape};
use crate::adapter::{Capabilities, Partitioning};
use crate::{
    Column, Component, ErrorKind, LoadStrategy, PartitionField, Result, SchemaId, SchemaMode, TableDefinition,
    WriteOptions,
};

/// Columns from `name type; name type`.
fn columns(text: &str) -> Vec<Column> {
    let pairs = text.split("; ").map(|column| column.split_once(' ').unwrap());
    pairs.map(|(name, ty)| Column::new(name, ty.parse().unwrap())).collect()
}

fn names(columns: &[Column]) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(" ")
}

fn catalog(partitioning: Partitioning) -> Capabilities {
    Capabilities { partitioning, lowercase_names: true, ..Capabilities::basic("test") }
}

fn partitioned(spec: &str) -> WriteOptions {
    WriteOptions { partition_by: Some(spec.parse().unwrap()), ..WriteOptions::default() }
}

fn shape(
    kind: Partitioning,
    existing: Option<&TableDefinition>,
    input: &str,
    load: LoadStrategy,
    options: &WriteOptions,
) -> Result<Shape> {
    let capabilities = catalog(kind);
    let matching = Matching {
        table: &SchemaId { catalog: None, name: "s".into() }.table("t"),
        input: &columns(input),
        existing,
        capabilities: &capabilities,
        types: capabilities.types,
        adds_columns: true,
        load: &load,
        options,
        history: false,
        all_columns: false,
    };
    matching.shape()
}

fn create(kind: Partitioning, input: &str, spec: &str) -> Result<Shape> {
    shape(kind, None, input, LoadStrategy::Append, &partitioned(spec))
}

#[test]
fn components_are_columns_of_their_own_and_come_last_in_folder_tables() {
    let shape = create(Partitioning::Folders, "Region varchar; At date; n bigint", "region/at:year").unwrap();
    assert_eq!(names(&shape.definition.columns), "region at n at_year");
    assert_eq!(names(&shape.declared(&catalog(Partitioning::Folders)).columns), "at n region at_year");
    assert_eq!(shape.fills[3], Fill::Component(1, Component::Year));
    assert_eq!(shape.partition_positions(), [0, 3]);
}

#[test]
fn the_finest_component_becomes_the_transform() {
    let shape = create(Partitioning::Transforms, "at timestamp(6); n bigint", "at:year/at:day/at:month").unwrap();
    assert_eq!(crate::model::partition::show(&shape.definition.partitioning), "at:day");
    assert_eq!(names(&shape.sent), "at n");
    let error = create(Partitioning::Transforms, "at timestamp(6)", "at:minute").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn a_later_write_fills_components_and_the_load_time_without_the_spec() {
    let table = create(Partitioning::Columns, "n bigint", "@load_time:year").unwrap().definition;
    let later = shape(Partitioning::Columns, Some(&table), "N bigint", LoadStrategy::Append, &WriteOptions::default());
    assert_eq!(later.unwrap().fills, [Fill::Input(0), Fill::LoadTime, Fill::Component(1, Component::Year)]);
}

#[test]
fn another_spec_is_refused_unless_the_schema_is_replaced() {
    let table = create(Partitioning::Columns, "a varchar; b varchar", "a").unwrap().definition;
    let load =
        |options| shape(Partitioning::Columns, Some(&table), "a varchar; b varchar", LoadStrategy::FullLoad, options);
    let (strict, replace) = (partitioned("b"), WriteOptions { schema: SchemaMode::Replace, ..partitioned("b") });
    assert!(load(&strict).unwrap_err().message().contains("is partitioned by a"));
    assert_eq!(load(&replace).unwrap().definition.partitioning, [PartitionField::identity("b")]);
}

#[test]
fn replacing_the_schema_keeps_the_levels_whose_columns_stay() {
    let table = create(Partitioning::Columns, "a varchar; at date; n bigint", "a/at:month").unwrap().definition;
    let replace = WriteOptions { schema: SchemaMode::Replace, ..WriteOptions::default() };
    let shape =
        shape(Partitioning::Columns, Some(&table), "at date; x double", LoadStrategy::FullLoad, &replace).unwrap();
    assert_eq!(shape.definition.partitioning, ["at_year", "at_month"].map(PartitionField::identity));
}

#[test]
fn replacing_the_schema_does_not_drop_a_level_on_a_structs_field() {
    let mut table = TableDefinition::new(columns("a varchar; n bigint"));
    table.partitioning = vec![PartitionField::identity("a.b")];
    let replace = WriteOptions { schema: SchemaMode::Replace, ..WriteOptions::default() };
    let load = shape(Partitioning::Transforms, Some(&table), "a varchar; n bigint", LoadStrategy::FullLoad, &replace);
    assert_eq!(load.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_delete_sends_only_its_keys() {
    let table = TableDefinition::new(columns("id bigint; v varchar"));
    let load = LoadStrategy::delete(["ID"]);
    let shape =
        shape(Partitioning::None, Some(&table), "v varchar; id bigint", load, &WriteOptions::default()).unwrap();
    assert_eq!((names(&shape.sent), shape.fills), ("id".into(), vec![Fill::Input(1)]));
}

#[test]
fn only_loads_that_must_insert_need_every_not_null_column() {
    let mut table = TableDefinition::new(columns("id bigint; v varchar"));
    table.columns[1].nullable = false;
    let load = |load| shape(Partitioning::None, Some(&table), "id bigint", load, &WriteOptions::default());
    assert_eq!(load(LoadStrategy::Append).unwrap_err().kind(), ErrorKind::Constraint);
    assert!(load(LoadStrategy::update(["id"])).is_ok());
}

#[test]
fn a_component_implies_the_coarser_ones_unless_a_level_has_them() {
    for (spec, levels) in [
        ("n/at:day", "n/at_year/at_month/at_day"),
        ("at:month/n/at:year", "at_month/n/at_year"),
        ("at/at:month", "at/at_month"),
    ] {
        let table = create(Partitioning::Columns, "at date; n bigint; v varchar", spec).unwrap().definition;
        assert_eq!(crate::model::partition::show(&table.partitioning), levels);
        let input = "at date; n bigint; v varchar";
        shape(Partitioning::Columns, Some(&table), input, LoadStrategy::OverwritePartitions, &partitioned(spec))
            .unwrap();
    }
}

#[test]
fn a_table_of_months_without_years_takes_appends_and_refuses_an_overwrite() {
    let mut table = TableDefinition::new(columns("d date; d_month integer"));
    table.partitioning = vec![PartitionField::identity("d_month")];
    let load = |load, options| shape(Partitioning::Columns, Some(&table), "d date", load, &options);
    assert!(load(LoadStrategy::Append, partitioned("d:month")).is_ok());
    let error = load(LoadStrategy::OverwritePartitions, WriteOptions::default()).unwrap_err();
    assert!(error.message().contains("that month of every year"), "{error}");
    let replace = WriteOptions { schema: SchemaMode::Replace, ..partitioned("d:month") };
    assert_eq!(load(LoadStrategy::FullLoad, replace).unwrap().definition.partitioning.len(), 2);
}

#[test]
fn new_rows_need_a_source_for_each_partition_column() {
    let table = create(Partitioning::Columns, "id bigint; dt date", "dt").unwrap().definition;
    let load = |load| shape(Partitioning::Columns, Some(&table), "id bigint", load, &WriteOptions::default());
    assert!(load(LoadStrategy::Append).unwrap_err().message().contains("partitioned by dt, which the input lacks"));
    assert!(load(LoadStrategy::update(["id"])).is_ok());
}
