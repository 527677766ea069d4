//! Columns match by name, and a table's definition changes only when asked.

use lakeql_core::adapter::{Change, Commit, Origin, Replace, Rows};
use lakeql_core::arrow::datatypes::{DataType, Field};
use lakeql_core::{Column, ColumnType, Ident, PartitionField, SchemaMode, TableDefinition, TableInfo, TableKind};

use super::*;

fn record(fields: &[&str]) -> DataType {
    DataType::Struct(fields.iter().map(|name| Field::new(*name, DataType::Utf8, true)).collect())
}

pub async fn awkward_names_are_kept_or_refused(scene: &Scene) {
    let names = ["it's", "a\\b", "50%?", "a\nb", "a\tb", "a\0b", "😀", "[\"o'clock\"]", " a", "a,b", "a.b", "from"];
    let mut data = Data::ids([1]);
    for of_struct_field in [false, true].into_iter().filter(|nested| !nested || scene.types().nested) {
        let with = |data: Data, names: &[&str]| match of_struct_field {
            false => names.iter().fold(data, |data, name| data.texts(name, [*name])),
            true => data.column("record", record(names), [Value::structure(names.iter().map(|n| (*n, (*n).into())))]),
        };
        let names = if of_struct_field && scene.kit.plain_field_names { &["from"][..] } else { &names };
        let (kept, unfit): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| (scene.capabilities.refuse_name)(&name.into(), of_struct_field).is_none());
        for name in scene.sample(unfit, 1) {
            let write = |scene: &Scene| scene.write("names", &with(Data::ids([1]), &[name]), LoadStrategy::Append);
            scene.refuses_early(write, &[&Ident::new(name).to_string()]).await;
        }
        if !kept.is_empty() {
            data = with(data, &kept);
        }
    }
    scene.append("names", &data).await;
    scene.expect("names", &data).await;
}

pub async fn names_match_in_any_order_and_case(scene: &Scene) {
    let mut first = Data::ids([1]).texts("a", ["first a"]).texts("b", ["first b"]);
    let mut second = Data::default().texts("B", ["B"]).texts("A", ["A"]).integers("ID", [2]);
    let mut expected = Data::ids([1, 2]).texts("a", ["first a", "A"]).texts("b", ["first b", "B"]);
    if scene.types().nested {
        let pair = |x: &str, y: &str| Value::structure([("x", x.into()), ("y", y.into())]);
        first = first.column("pair", record(&["x", "y"]), [pair("first x", "first y")]);
        second = second.column("Pair", record(&["Y", "X"]), [pair("X", "Y")]);
        expected = expected.column("pair", record(&["x", "y"]), [pair("first x", "first y"), pair("X", "Y")]);
    }
    scene.append("Letters", &first).await;
    scene.append("LETTERS", &second).await;
    scene.expect("letters", &expected).await;
}

pub async fn names_that_differ_only_in_case_are_refused(scene: &Scene) {
    let twins = Data::default().integers("itemId", [1]).integers("ItemID", [2]);
    let write = |scene: &Scene| scene.write("twins", &twins, LoadStrategy::Append);
    scene.refuses_early(write, &["itemId", "ItemID"]).await.is(ErrorKind::Schema);
}

pub async fn a_missing_column_is_null_in_new_rows_and_kept_in_updated_ones(scene: &Scene) {
    scene.append("people", &Data::named(&[(1, "a")]).texts("city", ["Oslo"])).await;
    scene.append("people", &Data::named(&[(2, "b")])).await;
    let mut expected = Data::named(&[(1, "a"), (2, "b")]);
    if scene.can_merge() {
        done(scene.write("people", &Data::named(&[(1, "new"), (3, "c")]), LoadStrategy::upsert(["id"]))).await;
        expected = Data::named(&[(1, "new"), (2, "b"), (3, "c")]);
    }
    scene.expect("people", &expected.texts("city", ["Oslo"])).await;
}

pub async fn an_unknown_column_is_refused_unless_the_schema_evolves(scene: &Scene) {
    scene.append("people", &Data::named(&[(1, "a")])).await;
    let wider = Data::named(&[(2, "b")]).texts("city", ["Oslo"]);
    let write = |scene: &Scene| scene.write("people", &wider, LoadStrategy::Append);
    scene.refuses_early(write, &["city", "evolve"]).await.is(ErrorKind::Schema);

    let evolve = |scene: &Scene| write(scene).schema(SchemaMode::Evolve);
    if scene.catalog.columns.is_none() && !scene.is_external() {
        return scene.refuses_early(evolve, &[]).await.is(ErrorKind::Unsupported);
    }
    done(evolve(scene)).await;
    scene.expect("people", &Data::named(&[(2, "b"), (1, "a")]).texts("city", ["Oslo"])).await;
}

pub async fn a_full_load_can_replace_the_schema(scene: &Scene) {
    scene.append("people", &Data::named(&[(1, "a")])).await;
    let other = Data::default().texts("id", ["one"]).integers("age", [40]);
    let replace = |scene: &Scene, load| scene.write("people", &other, load).schema(SchemaMode::Replace);
    scene.refuses_early(|scene| replace(scene, LoadStrategy::Append), &["replace"]).await;

    if scene.capabilities.replace == Replace::Rows {
        return scene
            .refuses_early(|scene| replace(scene, LoadStrategy::FullLoad), &[])
            .await
            .is(ErrorKind::Unsupported);
    }
    done(replace(scene, LoadStrategy::FullLoad)).await;
    scene.expect("people", &other).await;
    let columns = scene.describe("people").await.expect("the table exists").definition.columns;
    assert_eq!(columns, [Column::new("id", ColumnType::Text), Column::new("age", ColumnType::Int64)]);
}

pub async fn a_full_load_keeps_the_definition(scene: &Scene) {
    let old = Data::named(&[(1, "a")]);
    // Catalogs that only swap tables tend to have no NOT NULL.
    let required = scene.capabilities.replace != Replace::RenameSwap;
    if scene.is_external() {
        done(scene.write("people", &old, LoadStrategy::Append).partition_by("name")).await;
    } else {
        create_with_constraints(scene, "people", &old, required).await;
    }
    let before = scene.describe("people").await.expect("the table exists").definition;
    assert_eq!(before.columns[0].nullable, !required, "NOT NULL is declared and described");
    assert_eq!(before.partitioning.len(), usize::from(scene.can_partition()));

    let new = Data::named(&[(2, "b"), (3, "c")]);
    done(scene.write("people", &new, LoadStrategy::FullLoad)).await;
    assert_eq!(scene.describe("people").await.expect("the table exists").definition, before);
    if required {
        let no_id = Data::default().column("id", DataType::Int64, [Value::Null]).texts("name", ["d"]);
        refused(scene.write("people", &no_id, LoadStrategy::FullLoad), &["id"]).await.is(ErrorKind::Constraint);
    }
    scene.expect("people", &new).await;
}

/// Creates a table of `id` and `name` with what a write cannot ask for: comments and NOT NULL.
async fn create_with_constraints(scene: &Scene, table_name: &str, data: &Data, required: bool) {
    let id =
        Column { nullable: !required, comment: Some("it's the key".into()), ..Column::new("id", ColumnType::Int64) };
    let columns = vec![id, Column::new("name", ColumnType::Text)];
    let definition = TableDefinition {
        partitioning: scene.can_partition().then(|| PartitionField::identity("name")).into_iter().collect(),
        comment: Some("everyone".into()),
        ..TableDefinition::new(columns.clone())
    };
    // Some engines declare NOT NULL only for a table without rows.
    let empty = scene.schema.table("empty");
    let mut rows = Rows::new(Origin::Table(empty.clone()), columns);
    rows.count = Some(0);
    let (tables, table) = (&scene.catalog.tables, TableInfo::new(scene.schema.table(table_name), definition));
    let create = async {
        tables.create_schema(&scene.schema).await?;
        tables.create_staging(&empty, &rows.staged_columns()).await?;
        tables.commit(&Commit::new(table, rows, Change::Create)).await?;
        tables.drop_table(TableKind::Table, &empty).await
    };
    create.await.expect("a table can be created");
    scene.append(table_name, data).await;
}
