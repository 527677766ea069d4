//! However often a load runs under one id, its rows land once. `faults` has the runs that fail.

use super::races::at_once;
use super::*;

fn typical_steps(scene: &Scene) -> Vec<Step> {
    scene.sample(all_loads().into_iter().filter(|load| scene.supports(load)).map(Step::typical).collect(), 1)
}

/// A fresh scene that holds the rows of a step's forerunner, and the model after both.
async fn prepare(scene: &Scene, step: &Step) -> (Scene, Model) {
    let scene = scene.fresh();
    done(step.forerunner().write(&scene)).await;
    let model = Model::default().after(&step.forerunner()).and_then(|model| model.after(step));
    (scene, model.expect("a typical step succeeds"))
}

pub async fn a_rerun_changes_nothing(scene: &Scene) {
    for step in typical_steps(scene) {
        let (scene, model) = prepare(scene, &step).await;
        assert!(!done(step.write(&scene).load_id("run-7")).await.already_loaded, "{}", step.load);

        // After this write, doing the load again would show, even where that is idempotent.
        let later = Step { data: items(&[(2, Some("b"), 0)], "later"), ..step.forerunner() };
        done(later.write(&scene)).await;
        let rerun = done(step.write(&scene.staging()).load_id("run-7")).await;
        assert!(rerun.already_loaded, "{}", step.load);
        assert_eq!(Ok(Model::read(&scene, step.tables()).await), model.after(&later), "{}", step.load);
        scene.close().await;
    }
}

pub async fn reruns_at_once_land_once(scene: &Scene) {
    for step in typical_steps(scene) {
        let (scene, model) = prepare(scene, &step).await;
        let runs = vec![step.data.clone(); scene.by_effort(3, 2)];
        let results = at_once(&runs, |_, input| step.write_input(&scene, input).load_id("run-7")).await;

        let receipts: Vec<_> = results.into_iter().map(|result| result.expect("every run succeeds")).collect();
        let loaders = receipts.iter().filter(|receipt| !receipt.already_loaded).count();
        assert!((1..=step.tables().len()).contains(&loaders), "{}: {receipts:?}", step.load);
        assert_eq!(Model::read(&scene, step.tables()).await, model, "{}", step.load);
        scene.close().await;
    }
}

pub async fn other_input_under_the_same_id_is_refused(scene: &Scene) {
    for step in typical_steps(scene) {
        let (scene, model) = prepare(scene, &step).await;
        done(step.write(&scene).load_id("run-7")).await;

        let mut other = step.clone();
        other.data.rows[2][0] = 99.into();
        refused(other.write(&scene).load_id("run-7"), &["run-7"]).await;
        assert_eq!(Model::read(&scene, step.tables()).await, model, "{}", step.load);
        scene.close().await;
    }
}

pub async fn ids_belong_to_one_table(scene: &Scene) {
    let data = Data::ids([1]);
    for (table, id) in [("a", "it's a/b.c 😀"), ("b", "it's a/b.c 😀"), ("a", "IT'S A/B.C 😀")] {
        assert!(
            !done(scene.write(table, &data, LoadStrategy::Append).load_id(id)).await.already_loaded,
            "{table} {id}"
        );
    }
    scene.expect("a", &data.plus(&data)).await;
    scene.expect("b", &data).await;
}

pub async fn a_rerun_completes_the_second_commit_of_full_load_append(scene: &Scene) {
    let step = Step::typical(LoadStrategy::FullLoadAppend);
    let (rehearsal, new) = prepare(scene, &step).await;
    let watched = rehearsal.writer(|_| (), None);
    done(step.write(&watched).load_id("run-7")).await;
    let shows_rows = |call: &&Call| call.subject.is_none() && call.shows_rows();
    let call = watched.watch.log().calls.iter().rfind(shows_rows).expect("the latest table is committed").clone();
    rehearsal.close().await;

    let (scene, _) = prepare(scene, &step).await;
    let old = Model::read(&scene, &[LATEST]).await;
    let failing = scene.writer(|_| (), Some(Fault { mishap: Mishap::Refused, at: At::Call(call) }));
    let error = step.write(&failing).load_id("run-7").await.expect_err("the second commit fails");
    assert_eq!(error.outcome(), Outcome::Partial, "{error}");
    assert_eq!(Model::read(&scene, &[HISTORY]).await, new.only(&[HISTORY]));
    assert_eq!(Model::read(&scene, &[LATEST]).await, old);

    assert!(!done(step.write(&scene).load_id("run-7")).await.already_loaded);
    assert_eq!(Model::read(&scene, step.tables()).await, new);
    scene.close().await;
}
