//! What the load strategies do, and what surrounds a write.

use std::cell::Cell;

use futures::{StreamExt, stream};
use lakeql_core::adapter::Replace;
use lakeql_core::{AsOf, Error, Guarantee, Input, Maintenance, Records};

use super::*;
use crate::inventory::Inventory;

pub async fn random_sequences_agree_with_a_model(scene: &Scene) {
    let mut rng = scene.rng();
    for sequence in 0..scene.by_effort(6, 1) {
        let scene = scene.fresh();
        let partitioned = scene.can_partition() && sequence % 2 == 0;
        let mut loads: Vec<_> = (0..scene.by_effort(3, 1)).flat_map(|_| all_loads()).collect();
        loads.retain(|load| partitioned || *load != LoadStrategy::OverwritePartitions);
        rng.shuffle(&mut loads);
        if sequence == 0 {
            // A lone sequence should not spend its few steps on a missing table.
            loads.insert(0, LoadStrategy::Append);
        }

        let mut model = Model::default();
        for (number, load) in loads.into_iter().enumerate() {
            if scene.lacks(&Need::Load(load.clone())).await {
                continue;
            }
            let parts = [Some("a"), Some("b"), Some("c"), None];
            let mut rows: Vec<_> = (1..=7).map(|id| (id, parts[rng.usize(..4)], rng.i64(0..3))).collect();
            rng.shuffle(&mut rows);
            rows.truncate(rng.usize(1..6));
            if rng.u8(..3) == 0 {
                rows.push((rows[0].0, parts[rng.usize(..4)], rng.i64(0..3)));
            }
            let updates = matches!(load, LoadStrategy::Upsert(_) | LoadStrategy::Update(_) | LoadStrategy::Scd2(_));
            let step = Step {
                partitioned,
                keep_last: updates && rng.u8(..3) != 0,
                versioned: updates && rng.bool(),
                ..Step::new(load, items(&rows, &format!("step {number}")))
            };
            let writer = if rng.u8(..scene.by_effort(2, 5)) == 0 { scene.staging() } else { scene.clone() };
            model = take_step(&writer, &model, &step).await;
        }
        let tables = [TABLE, HISTORY, LATEST, VERSIONS];
        assert_eq!(Model::read(&scene, &tables).await, model);
        scene.close().await;
    }
}

/// Takes a step on the engine and on the model, asserts that they agree, and returns the new model.
pub(super) async fn take_step(scene: &Scene, before: &Model, step: &Step) -> Model {
    let tables = step.tables();
    let context = format!("after {step:?} on {:?}", before.only(tables));
    let after = match (step.write(scene).await, before.after(step)) {
        (Ok(receipt), Ok(after)) => {
            assert_eq!(receipt.rows, step.data.rows.len() as u64, "rows read {context}");
            if let (Some(inserted), Some(deleted), [table]) = (receipt.inserted, receipt.deleted, tables) {
                let count = |model: &Model| model.0.get(table).map_or(0, Vec::len) as u64;
                assert_eq!(count(before) + inserted, count(&after) + deleted, "{receipt:?} {context}");
            }
            after
        }
        (Err(error), Err(kind)) if error.kind() == kind && error.outcome() == Outcome::Unchanged => before.clone(),
        (result, expected) => panic!("the write gave {result:?}, the model {expected:?}, {context}"),
    };
    assert_eq!(Model::read(scene, tables).await, after.only(tables), "{context}");
    after
}

pub async fn input_that_fails_midway_changes_nothing(scene: &Scene) {
    let old = Data::ids([1, 2]);
    scene.append("numbers", &old).await;
    let before = scene.inventory().await;
    for load in [LoadStrategy::FullLoad, LoadStrategy::Append] {
        let (writer, good) = (scene.staging(), Data::ids(3..12).records());
        let watch = writer.watch.clone();
        // The failure waits until some rows are staged, unless the strategy holds them all back.
        let failure = async move {
            let is_staging = || watch.log().calls.iter().any(|call| ["stage", "write"].contains(&call.action));
            for _ in (0..100).take_while(|_| !is_staging()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Err(Error::input("the disk is gone"))
        };
        let broken = Records::from_stream(good.schema().clone(), good.chain(stream::once(failure)));
        refused(writer.write_input("numbers", broken, load), &["the disk is gone"]).await.is(ErrorKind::Input);
    }
    scene.expect("numbers", &old).await;
    assert_eq!(scene.inventory().await, before);
}

pub async fn a_reader_sees_the_old_rows_or_the_new(scene: &Scene) {
    let states = [Data::ids([1, 2]), Data::ids([3, 4, 5])];
    scene.append("numbers", &states[0]).await;
    let finished = Cell::new(false);
    let write = async {
        let mut weakest = Guarantee::Atomic;
        for state in states.iter().cycle().skip(1).take(scene.by_effort(20, 3)) {
            let load = tokio::spawn(done(scene.write("numbers", state, LoadStrategy::FullLoad)));
            weakest = weakest.max(load.await.expect("a full load succeeds beside a reader").guarantee);
        }
        finished.set(true);
        weakest
    };
    let read = async {
        let mut reads = Vec::new();
        while !finished.get() {
            let read = async { states[0].rows_of(scene.lake.read(&scene.name("numbers"), None).await?).await };
            reads.push(read.await);
            tokio::time::sleep(Duration::from_millis(scene.by_effort(1, 100))).await;
        }
        reads
    };
    let (guarantee, reads) = tokio::join!(write, read);

    assert_ne!(guarantee, Guarantee::Incremental, "no full load is incremental");
    for read in reads {
        match read {
            Ok(rows) => assert!(states.iter().any(|state| state.rows == rows), "a reader saw {rows:?}"),
            Err(error) => assert_eq!(guarantee, Guarantee::BriefGap, "a read failed: {error}"),
        }
    }
}

pub async fn tables_with_similar_names_are_left_alone(scene: &Scene) {
    let writer = scene.writer(|rig| rig.impatient = true, None);
    let neighbours = [("sales_raw", Data::ids([1])), ("sale", Data::ids([2]))];
    for (table, data) in &neighbours {
        writer.append(table, data).await;
    }
    for id in [3, 4] {
        done(writer.write("sales", &Data::ids([id]), LoadStrategy::FullLoad)).await;
    }
    writer.lake.drop_table(&scene.name("sales")).await.expect("a table can be dropped");
    for (table, data) in &neighbours {
        scene.expect(table, data).await;
    }
}

pub async fn empty_input_changes_nothing_unless_allowed(scene: &Scene) {
    let loads: Vec<_> = all_loads().into_iter().filter(|load| scene.supports(load)).collect();
    let empty =
        |load: &LoadStrategy| Step { partitioned: scene.can_partition(), ..Step::new(load.clone(), items(&[], "")) };
    let mut model = Model::default();
    for load in scene.sample(loads.clone(), 1) {
        take_step(scene, &model, &empty(&load)).await;
    }
    let mut replacing = vec![LoadStrategy::FullLoad];
    replacing.extend(scene.by_effort(Some(LoadStrategy::FullLoadAppend), None));
    for load in &replacing {
        model = take_step(scene, &model, &empty(load).forerunner()).await;
    }
    for load in &loads {
        take_step(scene, &model, &empty(load)).await;
    }
    for load in &replacing {
        model = take_step(scene, &model, &Step { allow_empty: true, ..empty(load) }).await;
    }
    take_step(scene, &model, &empty(&LoadStrategy::Append).forerunner()).await;
}

pub async fn a_missing_table_is_an_error_when_creation_is_off(scene: &Scene) {
    for load in [LoadStrategy::Append, LoadStrategy::FullLoad] {
        scene.refuses_early(|scene| scene.write("absent", &Data::ids([1]), load).create(false), &["absent"]).await;
    }
}

pub async fn a_plan_changes_nothing_and_states_the_guarantee(scene: &Scene) {
    let loads = all_loads().into_iter().filter(|load| scene.supports(load)).collect();
    for load in scene.sample(loads, 1) {
        let scene = scene.fresh();
        let last = Step::typical(load);
        for (step, exists) in [(last.forerunner(), false), (last, true)] {
            let planner = scene.writer(|_| (), None);
            let plan = step.write(&planner).plan().await.expect("a write can be planned");
            planner.assert_only_looked();
            let planned: Vec<_> = plan.tables.iter().map(|table| (table.table.clone(), table.exists)).collect();
            let tables: Vec<_> = step.tables().iter().map(|table| scene.schema.table(table)).collect();
            assert_eq!(planned, tables.iter().map(|table| (table.clone(), exists)).collect::<Vec<_>>());

            let receipt = done(step.write(&scene)).await;
            assert_eq!((receipt.guarantee, receipt.tables), (plan.guarantee, tables), "{}", step.load);
            let capabilities = &scene.capabilities;
            if capabilities.atomic_append && capabilities.replace != Replace::RenameSwap {
                assert_eq!(plan.guarantee, Guarantee::Atomic, "{}", step.load);
            }
            for (planned, table) in plan.tables.iter().zip(step.tables()) {
                assert!(planned.steps.iter().any(|step| step.phase == "commit"), "{planned:?}");
                let columns = scene.describe(table).await.expect("the table exists").definition.columns;
                assert_eq!(planned.columns.iter().map(|column| column.column.clone()).collect::<Vec<_>>(), columns);
            }
        }
        scene.close().await;
    }
}

pub async fn a_query_is_input_or_fails_unchanged(scene: &Scene) {
    refused(scene.write_input("copy", Input::query("SELECT FROM WHERE"), LoadStrategy::Append), &[]).await;
    assert_eq!(scene.describe("copy").await, None);
    let Some(select) = scene.kit.select else { return };
    let query = |table: &str| Input::query(select(&scene.schema.table(table)));
    let source = Data::named(&[(1, "it's"), (2, "b")]);
    scene.append("source", &source).await;

    assert_eq!(done(scene.write_input("copy", query("source"), LoadStrategy::Append)).await.rows, 2);
    scene.expect("copy", &source).await;
    if scene.can_merge() {
        scene.append("merged", &Data::named(&[(2, "old"), (3, "c")])).await;
        done(scene.write_input("merged", query("source"), LoadStrategy::upsert(["id"]))).await;
        scene.expect("merged", &source.plus(&Data::named(&[(3, "c")]))).await;
    }
    // A table that is its own input must be read before it is replaced.
    done(scene.write_input("copy", query("copy"), LoadStrategy::FullLoad)).await;
    refused(scene.write_input("copy", query("absent"), LoadStrategy::FullLoad), &["absent"]).await;
    scene.expect("copy", &source).await;
}

pub async fn history_is_read_back_or_refused(scene: &Scene) {
    let name = &scene.name("numbers");
    let old = Data::ids([1, 2]);
    scene.append("numbers", &old).await;
    let first = match scene.lake.history(name).await {
        Ok(versions) => versions.last().expect("a write leaves a version").clone(),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
            let error = scene.lake.read(name, Some(AsOf::Version(0))).await.expect_err("there is no history to read");
            return assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        }
    };
    done(scene.write("numbers", &Data::ids([3]), LoadStrategy::FullLoad)).await;

    let versions = scene.lake.history(name).await.expect("the history can be read");
    let position = versions
        .iter()
        .position(|it| (it.version, it.time) == (first.version, first.time))
        .expect("a full load keeps the history");
    assert_eq!(versions.len(), position + 2, "a full load is one commit: {versions:?}");
    assert!(versions.is_sorted_by_key(|version| version.time), "{versions:?}");
    let by_time = (versions[position + 1].time > first.time).then_some(AsOf::Time(first.time));
    for as_of in by_time.into_iter().chain([AsOf::Version(first.version)]) {
        match scene.lake.read(name, Some(as_of)).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            read => assert_eq!(old.rows_of(read.expect("an old version can be read")).await.unwrap(), old.rows),
        }
    }
}

pub async fn maintenance_keeps_the_rows(scene: &Scene) {
    let count = scene.by_effort(30, 2);
    let first_load = || scene.write("numbers", &Data::ids([0]), LoadStrategy::FullLoad).load_id("first");
    scene.append("numbers", &Data::ids([-1])).await;
    done(first_load()).await;
    for id in 1..=count {
        scene.append("numbers", &Data::ids([id])).await;
    }
    let (name, before) = (&scene.name("numbers"), scene.inventory().await);
    let rehearsal = scene.writer(|_| (), None);
    let options = Maintenance::default().retain(Duration::ZERO).dry_run(true);
    rehearsal.lake.maintain(name, options).await.expect("maintenance can be rehearsed");
    rehearsal.assert_only_looked();
    assert_eq!(scene.inventory().await, before);

    scene.lake.maintain(name, Maintenance::default()).await.expect("a table can be maintained");
    assert!(done(first_load()).await.already_loaded, "maintenance keeps recent load ids");
    scene.expect("numbers", &Data::ids(0..=count)).await;
}

pub async fn a_dropped_table_leaves_nothing_and_forgets_its_load_ids(scene: &Scene) {
    let data = Data::ids([1]);
    let load = || scene.write("numbers", &data, LoadStrategy::FullLoad).load_id("once");
    scene.append("numbers", &data).await;
    done(load()).await;
    let listed = scene.lake.tables(&scene.schema).await.expect("a schema can be listed");
    assert_eq!(listed.iter().map(|table| table.name.as_str()).collect::<Vec<_>>(), ["numbers"]);

    scene.lake.drop_table(&scene.name("numbers")).await.expect("a table can be dropped");
    assert_eq!(scene.inventory().await, Inventory::default());
    assert!(!done(load()).await.already_loaded);
    scene.expect("numbers", &data).await;
}
