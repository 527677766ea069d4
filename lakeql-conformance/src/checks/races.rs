//! Writers at the same time. Nothing that was acknowledged is lost.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use lakeql_core::{Receipt, Records, Result, Write};
use tokio::sync::Barrier;

use super::*;

/// Runs one write for each input. No input ends before all have been read, so the commits collide.
pub(crate) async fn at_once(inputs: &[Data], write: impl Fn(usize, Records) -> Write) -> Vec<Result<Receipt>> {
    let barrier = Arc::new(Barrier::new(inputs.len()));
    let writes = inputs.iter().enumerate().map(|(writer, data)| {
        let (records, barrier) = (data.records(), barrier.clone());
        // A writer may be queued behind another before it reads its input.
        let wait = async move { tokio::time::timeout(Duration::from_millis(500), barrier.wait()).await };
        let end = stream::once(wait).filter_map(|_| async { None });
        tokio::spawn(write(writer, Records::from_stream(records.schema().clone(), records.chain(end))).into_future())
    });
    join_all(writes).await.into_iter().map(|joined| joined.expect("no writer panics")).collect()
}

pub(super) async fn all_succeed(inputs: &[Data], write: impl Fn(usize, Records) -> Write) {
    for result in at_once(inputs, write).await {
        result.expect("a conflict is retried");
    }
}

fn tables(scene: &Scene) -> impl Iterator<Item = String> {
    (0..scene.by_effort(4, 1)).map(|round| format!("round_{round}"))
}

/// For each writer, rows of these ids with its name.
fn inputs<I: Iterator<Item = i64>>(scene: &Scene, ids: impl Fn(i64) -> I) -> Vec<Data> {
    let rows = |writer: i64| {
        let name = format!("writer {writer}");
        Data::named(&ids(writer).map(|id| (id, name.as_str())).collect::<Vec<_>>())
    };
    (0..scene.by_effort(4, 2)).map(rows).collect()
}

fn own_rows(scene: &Scene) -> Vec<Data> {
    inputs(scene, |writer| writer * 10..writer * 10 + 3)
}

fn old_rows() -> Data {
    Data::named(&[(-1, "old")])
}

async fn assert_one_of(scene: &Scene, table: &str, states: &[Data]) {
    let found = scene.rows(table, &states[0]).await.expect("the table exists");
    assert!(states.iter().any(|state| state.sorted_rows() == found), "{table} holds {found:?}");
}

pub async fn full_loads_end_as_one_of_them(scene: &Scene) {
    for (round, table) in tables(scene).enumerate() {
        if round % 2 == 0 {
            scene.append(&table, &old_rows()).await;
        }
        let inputs = own_rows(scene);
        all_succeed(&inputs, |_, input| scene.write_input(&table, input, LoadStrategy::FullLoad)).await;
        assert_one_of(scene, &table, &inputs).await;
    }
}

pub async fn an_append_lands_before_or_after_a_full_load(scene: &Scene) {
    for (round, table) in tables(scene).enumerate() {
        scene.append(&table, &old_rows()).await;
        let (inputs, replacer) = (own_rows(scene), round % 2);
        let load = |writer| if writer == replacer { LoadStrategy::FullLoad } else { LoadStrategy::Append };
        all_succeed(&inputs[..2], |writer, input| scene.write_input(&table, input, load(writer))).await;
        assert_one_of(scene, &table, &[inputs[replacer].clone(), inputs[0].plus(&inputs[1])]).await;
    }
}

pub async fn an_append_that_outlasts_a_full_load_lands_after_it(scene: &Scene) {
    scene.append("items", &old_rows()).await;
    let (appended, loaded) = (Data::named(&[(1, "appended")]), Data::named(&[(2, "loaded")]));
    let full_load = scene.write("items", &loaded, LoadStrategy::FullLoad);
    let meanwhile = stream::once(async move {
        done(full_load).await;
        // For a second, a write trusts what it saw of the table.
        tokio::time::sleep(Duration::from_secs(1)).await;
    });
    let records = appended.records();
    let schema = records.schema().clone();
    let slow = Records::from_stream(schema, records.chain(meanwhile.filter_map(|()| async { None })));
    done(scene.write_input("items", slow, LoadStrategy::Append)).await;
    scene.expect("items", &loaded.plus(&appended)).await;
}

pub async fn first_appends_all_land(scene: &Scene) {
    for table in tables(scene) {
        let inputs = own_rows(scene);
        all_succeed(&inputs, |_, input| scene.write_input(&table, input, LoadStrategy::Append)).await;
        scene.expect(&table, &inputs.iter().fold(Data::named(&[]), |all, data| all.plus(data))).await;
    }
}

pub async fn appends_land_once_each(scene: &Scene) {
    for table in tables(scene) {
        scene.append(&table, &old_rows()).await;
        let inputs = own_rows(scene);
        all_succeed(&inputs, |writer, input| {
            let write = scene.staging().write_input(&table, input, LoadStrategy::Append);
            if writer % 2 == 0 { write } else { write.load_id(format!("writer {writer}")) }
        })
        .await;
        scene.expect(&table, &inputs.iter().fold(old_rows(), |all, data| all.plus(data))).await;
    }
}

pub async fn upserts_leave_no_key_twice(scene: &Scene) {
    let upsert = LoadStrategy::upsert(["id"]);
    for (round, table) in tables(scene).enumerate() {
        if round != 1 {
            // Writers that put one key into different partitions must clash too.
            let partitioned = round % 2 == 0 && scene.can_partition();
            let old = scene.write(&table, &Data::named(&[(0, "old")]), LoadStrategy::Append);
            done(if partitioned { old.partition_by("name") } else { old }).await;
        }
        let inputs = inputs(scene, |writer| [0, 1, 10 + writer].into_iter());
        all_succeed(&inputs, |_, input| scene.write_input(&table, input, upsert.clone())).await;

        // The writer that came last holds both shared keys.
        let own: Vec<_> = inputs.iter().map(|data| data.rows[2].clone()).collect();
        let ending = |last: &Data| Data { rows: [&last.rows[..2], &own[..]].concat(), ..last.clone() };
        assert_one_of(scene, &table, &inputs.iter().map(ending).collect::<Vec<_>>()).await;
    }
}

pub async fn one_strict_insert_wins(scene: &Scene) {
    let strict = LoadStrategy::insert_strict(["id"]);
    for (round, table) in tables(scene).enumerate() {
        let mut expected = Data::named(&[]);
        if round % 2 == 0 {
            expected = old_rows();
            scene.append(&table, &expected).await;
        }
        let inputs = inputs(scene, |writer| [0, 10 + writer].into_iter());
        let results = at_once(&inputs, |_, input| scene.write_input(&table, input, strict.clone())).await;

        assert_eq!(results.iter().flatten().count(), 1, "{results:?}");
        for (result, input) in results.iter().zip(&inputs) {
            match result {
                Ok(_) => expected = expected.plus(input),
                Err(error) => {
                    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Constraint, Outcome::Unchanged), "{error}")
                }
            }
        }
        scene.expect(&table, &expected).await;
    }
}

pub async fn auto_increment_gives_no_number_twice(scene: &Scene) {
    for (round, table) in tables(scene).enumerate() {
        let mut inputs: Vec<_> = own_rows(scene)
            .into_iter()
            .map(|data| Data::default().texts("name", data.rows.iter().map(|row| Value::Text(format!("{row:?}")))))
            .collect();
        let write = |_, input| scene.write_input(&table, input, LoadStrategy::Append).auto_increment("id");
        let first = Data::default().texts("name", (round % 2 == 0).then_some("first"));
        write(0, first.records()).await.expect("a first row is numbered");
        all_succeed(&inputs, write).await;

        inputs.push(first.clone());
        scene.expect(&table, &inputs.iter().fold(Data { rows: Vec::new(), ..first }, |all, data| all.plus(data))).await;
        let numbers = scene.rows(&table, &Data::ids([])).await.expect("the table exists");
        let distinct: BTreeSet<_> = numbers.iter().filter(|row| row[0] != Value::Null).collect();
        assert_eq!(distinct.len(), numbers.len(), "{numbers:?}");
    }
}
