//! The rules of the keyed strategies.

use lakeql_core::arrow::datatypes::DataType;

use super::*;

fn upsert() -> LoadStrategy {
    LoadStrategy::upsert(["id"])
}

pub async fn a_repeated_key_is_named_whatever_the_table_holds(scene: &Scene) {
    let old = Data::named(&[(4711, "old")]);
    done(scene.write("empty", &Data::named(&[]), LoadStrategy::FullLoad).allow_empty(true)).await;
    scene.append("full", &old).await;

    let repeats = Data::named(&[(4711, "a"), (2, "b"), (3, "c"), (4711, "d")]);
    let loads = vec![upsert(), LoadStrategy::update(["id"]), LoadStrategy::insert_strict(["id"])];
    for load in scene.sample(loads, 1) {
        let mut messages = Vec::new();
        for (table, writer) in [("missing", scene), ("empty", scene), ("full", &scene.staging())] {
            let refusal = refused(writer.write(table, &repeats, load.clone()), &["4711"]).await;
            refusal.is(ErrorKind::Constraint);
            messages.push(refusal.0.message().replace(&scene.name(table), "the table"));
        }
        assert!(messages.iter().all(|message| *message == messages[0]), "{messages:?}");
    }
    assert_eq!(scene.describe("missing").await, None);
    scene.expect("empty", &Data::named(&[])).await;
    scene.expect("full", &old).await;
}

pub async fn a_null_key_is_refused(scene: &Scene) {
    let old = Data::named(&[(1, "a")]);
    scene.append("people", &old).await;
    let data = Data::default().column("id", DataType::Int64, [1.into(), Value::Null, 3.into()]).texts("name", ["b"; 3]);
    for load in
        scene.sample(all_loads().into_iter().filter(|load| load.keys().is_some() && scene.supports(load)).collect(), 1)
    {
        let table = if let LoadStrategy::Scd2(_) = load { "missing" } else { "people" };
        for writer in [scene, &scene.staging()] {
            refused(writer.write(table, &data, load.clone()), &["id", "NULL"]).await.is(ErrorKind::Constraint);
        }
    }
    scene.expect("people", &old).await;
}

pub async fn composite_keys_match_as_a_whole(scene: &Scene) {
    let stock = |rows: &[(&str, &str, i64)]| {
        let data = Data::default().texts("shop", rows.iter().map(|row| row.0));
        data.texts("item", rows.iter().map(|row| row.1)).integers("amount", rows.iter().map(|row| row.2))
    };
    // Keys that are equal if their parts are joined, or if case or padding is ignored.
    scene.append("stock", &stock(&[("a", "bc", 1), ("a", "x", 2), ("b", "x", 3)])).await;
    let changes = stock(&[("ab", "c", 4), ("a", "bc", 5), ("A", "x", 6), ("a ", "x", 7)]);
    done(scene.write("stock", &changes, LoadStrategy::upsert(["Shop", "ITEM"]))).await;
    let gone = stock(&[("b", "x", 0), ("b", "bc", 0), ("b", "x", 0)]);
    done(scene.write("stock", &gone, LoadStrategy::delete(["shop", "item"]))).await;
    scene.expect("stock", &changes.plus(&stock(&[("a", "x", 2)]))).await;
}

pub async fn repeats_resolve_by_position(scene: &Scene) {
    let repeats = Data::named(&[(1, "m"), (2, "m"), (1, "z"), (2, "a"), (1, "last"), (2, "last")]);
    let writer = scene.staging();
    done(writer.write("last", &Data::named(&[(1, "z"), (1, "old")]), upsert()).keep_last(true)).await;
    scene.expect("last", &Data::named(&[(1, "old")])).await;
    done(writer.write("last", &repeats, upsert()).keep_last(true)).await;
    scene.expect("last", &Data::named(&[(1, "last"), (2, "last")])).await;

    done(writer.write("first", &repeats, LoadStrategy::insert_ignore(["id"]))).await;
    scene.expect("first", &Data::named(&[(1, "m"), (2, "m")])).await;
}

pub async fn a_row_replaces_only_an_older_version(scene: &Scene) {
    let rows = |rows: &[(i64, &str, i64)]| {
        let named: Vec<_> = rows.iter().map(|row| (row.0, row.1)).collect();
        Data::named(&named).integers("version", rows.iter().map(|row| row.2))
    };
    let unversioned = Data::named(&[(4, "old")]).column("version", DataType::Int64, [Value::Null]);
    scene.append("people", &rows(&[(1, "old", 9), (2, "old", 9), (3, "old", 9)]).plus(&unversioned)).await;
    let stale = rows(&[(1, "older", 8), (2, "as old", 9), (3, "first of two", 10)]);
    let winners = rows(&[(3, "newer", 10), (4, "any", 0), (5, "highest", 2)]);
    let input = stale.plus(&winners).plus(&rows(&[(5, "last", 1)]));
    done(scene.write("people", &input, upsert()).version_column("version").keep_last(true)).await;
    scene.expect("people", &rows(&[(1, "old", 9), (2, "old", 9)]).plus(&winners)).await;
}

pub async fn a_strict_insert_names_the_key_that_exists(scene: &Scene) {
    let strict = LoadStrategy::insert_strict(["id"]);
    let old = Data::named(&[(4711, "a")]);
    done(scene.write("people", &old, strict.clone())).await;
    let clash = Data::named(&[(1, "new"), (4711, "again")]);
    refused(scene.write("people", &clash, strict), &["4711"]).await.is(ErrorKind::Constraint);
    scene.expect("people", &old).await;
}

pub async fn auto_increment_numbers_new_rows_in_order(scene: &Scene) {
    let names = |names: &[&str]| Data::default().texts("name", names.iter().copied());
    let write = |scene: &Scene, data: &Data, load| scene.write("people", data, load).auto_increment("id");
    done(write(&scene.staging(), &names(&["c", "a", "e", "b"]), LoadStrategy::Append)).await;
    scene.append("people", &Data::named(&[(40, "given")])).await;
    done(write(scene, &names(&["z", "a", "y"]), LoadStrategy::upsert(["name"]))).await;

    // Numbers may have gaps; their order is what is promised.
    let rows = scene.rows("people", &Data::named(&[])).await.expect("the table exists");
    let in_order: Vec<_> = rows.iter().map(|row| row[1].clone()).collect();
    assert_eq!(in_order, ["c", "a", "e", "b", "given", "z", "y"].map(Value::from), "{rows:?}");
    assert!(rows[0][0] == 1.into() && rows.windows(2).all(|pair| pair[0][0] < pair[1][0]), "{rows:?}");
}
