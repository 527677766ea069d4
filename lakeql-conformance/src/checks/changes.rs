//! Loads that follow a source's changes: change feeds, mirrors and versions of rows.

use lakeql_core::arrow::datatypes::{DataType, Field};
use lakeql_core::{Receipt, VALID_FROM, VALID_TO};

use super::loads::take_step;
use super::races::all_succeed;
use super::*;
use crate::random::Generator;

fn both() -> [LoadStrategy; 2] {
    [LoadStrategy::upsert(["id"]), LoadStrategy::scd2(["id"])]
}

/// Asserts the rows inserted, updated and deleted, as far as the engine tells.
fn assert_counts(receipt: &Receipt, expected: [u64; 3]) {
    let told = [receipt.inserted, receipt.updated, receipt.deleted];
    assert!(told.iter().zip(expected).all(|(told, count)| told.is_none_or(|told| told == count)), "{receipt:?}");
}

pub async fn random_changes_agree_with_a_model(scene: &Scene) {
    let mut rng = scene.rng();
    for (sequence, load) in both().into_iter().cycle().take(scene.by_effort(8, 2)).enumerate() {
        let (scene, mut model) = (scene.fresh(), Model::default());
        for _ in 0..scene.by_effort(10, 3) {
            // Few values, so that many rows come again as they are.
            let mut row = || (rng.i64(1..6), [Some("a"), None][rng.usize(..2)], rng.i64(0..2));
            let rows = Vec::from_iter(std::iter::repeat_with(&mut row).take(6));
            let mut data = items(&rows[..rng.usize(1..6)], "");
            data.rows.iter_mut().for_each(|row| row[3] = Value::Null);
            let deletions = Vec::from_iter((0..6).filter(|_| rng.u8(..3) == 0));
            let step = Step {
                partitioned: scene.can_partition() && sequence % 4 >= 2,
                keep_last: rng.u8(..4) != 0,
                versioned: rng.bool(),
                deletions: (rng.u8(..3) != 0).then_some(deletions),
                delete_missing: rng.u8(..3) == 0,
                ..Step::new(load.clone(), data)
            };
            model = take_step(&scene, &model, &step).await;
        }
        scene.close().await;
    }
}

pub async fn a_mirror_deletes_every_other_row_but_empties_a_table_only_if_allowed(scene: &Scene) {
    let keyless = Data::default().column("id", DataType::Int64, [Value::Null]).texts("name", ["no key"]);
    scene.append("people", &Data::named(&[(1, "same"), (2, "old"), (3, "gone"), (3, "twice")]).plus(&keyless)).await;
    let mirror = |data: &Data| scene.write("people", data, LoadStrategy::upsert(["id"])).delete_missing(true);
    let source = Data::named(&[(1, "same"), (2, "new"), (4, "added")]);
    assert_counts(&done(mirror(&source)).await, [1, 1, 3]);
    refused(mirror(&Data::named(&[])), &["no rows", "allow_empty"]).await.is(ErrorKind::Input);
    scene.expect("people", &source).await;
    assert_counts(&done(mirror(&Data::named(&[])).allow_empty(true)).await, [0, 0, 3]);
    scene.expect("people", &Data::named(&[])).await;
}

pub async fn versions_follow_each_other_and_keep_what_the_input_lacks(scene: &Scene) {
    let write = |data: &Data| scene.write("people", data, LoadStrategy::scd2(["id"])).auto_increment("number");
    done(write(&Data::named(&[(1, "a"), (2, "b")]).texts("city", ["Oslo"]))).await;
    assert_counts(&done(write(&Data::named(&[(1, "changed"), (2, "b"), (3, "c")]))).await, [2, 1, 0]);
    assert_counts(&done(write(&Data::named(&[])).delete_missing(true).allow_empty(true)).await, [0, 3, 0]);

    let rows = Data::named(&[(1, "a"), (1, "changed"), (2, "b"), (3, "c")]).texts("city", ["Oslo", "Oslo"]);
    scene.expect("people", &rows).await;
    let like = Data::ids([]).integers(VALID_FROM, []).integers(VALID_TO, []).integers("number", []);
    let found = scene.rows("people", &like).await.expect("the table exists");
    assert!(found.iter().all(|row| row[1] != Value::Null && row[1] < row[2]), "{found:?}");
    assert!(found[0][2] == found[1][1] && found[1][1] == found[3][1] && found[0][1] == found[2][1], "{found:?}");
    let numbers = [0, 2, 1, 3].map(|at| &found[at][3]);
    assert!(numbers.is_sorted_by(|one, next| one < next), "{found:?}");
}

pub async fn the_same_values_of_any_type_are_no_change(scene: &Scene) {
    let (capabilities, plain_field_names) = (&scene.capabilities, true);
    let mut generator = Generator { rng: scene.rng(), capabilities, types: scene.types(), plain_field_names };
    let mut fields = generator.leaves();
    fields.extend((0..Generator::NESTED_KINDS).filter(|_| scene.types().nested).map(|kind| generator.nested(kind, 2)));
    let mut data = Data::ids(0..8).column("zero", DataType::Float64, [0.0]);
    for (at, field) in fields.into_iter().enumerate() {
        let values = Vec::from_iter((0..8).map(|_| generator.value(&field)));
        data = data.field(Field::with_name(field, format!("column_{at}")), values);
    }
    let write = |data: &Data| scene.write("all", data, LoadStrategy::scd2(["id"]));
    done(write(&data)).await;
    let mut signed = data.clone();
    signed.rows[0][1] = (-0.0).into();
    assert_counts(&done(write(&signed)).await, [1, 1, 0]);
    scene.expect("all", &Data::ids([0].into_iter().chain(0..8))).await;
}

pub async fn writers_at_once_leave_one_current_version(scene: &Scene) {
    let scd2 = LoadStrategy::scd2(["id"]);
    done(scene.write("people", &Data::named(&[(1, "old")]), scd2.clone())).await;
    let inputs = Vec::from_iter((0..scene.by_effort(4, 2)).map(|writer| format!("writer {writer}")));
    let inputs = Vec::from_iter(inputs.iter().map(|name| Data::named(&[(1, name), (2, name)])));
    all_succeed(&inputs, |_, input| scene.write_input("people", input, scd2.clone())).await;

    let like = Data::ids([]).integers(VALID_FROM, []).integers(VALID_TO, []);
    let found = scene.rows("people", &like).await.expect("the table exists");
    assert_eq!(found.len(), 1 + 2 * inputs.len(), "{found:?}");
    for versions in found.chunk_by(|one, next| one[0] == next[0]) {
        let follows = versions.windows(2).all(|pair| pair[0][2] == pair[1][1]);
        assert!(follows && versions[versions.len() - 1][2] == Value::Null, "{found:?}");
    }
}

pub async fn mirrors_at_once_end_as_one_of_them(scene: &Scene) {
    scene.append("people", &Data::named(&[(0, "old")])).await;
    let inputs = Vec::from_iter((1..=scene.by_effort(4, 2)).map(|id| Data::named(&[(id, "new")])));
    all_succeed(&inputs, |_, input| {
        scene.write_input("people", input, LoadStrategy::upsert(["id"])).delete_missing(true)
    })
    .await;
    let found = scene.rows("people", &inputs[0]).await.expect("the table exists");
    assert!(inputs.iter().any(|input| input.rows == found), "{found:?}");
}
