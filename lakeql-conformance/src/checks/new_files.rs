//! Each file lands once. `faults` has the runs that fail.

use futures::future::join_all;
use lakeql_core::Write;

use super::*;
use crate::folder::Folder;

fn folder(ids: impl IntoIterator<Item = i64>) -> Folder {
    Folder { files: ids.into_iter().map(|id| (format!("drop/{id}.csv"), Data::ids([id]))).collect(), time: 0 }
}

fn write(scene: &Scene, folder: Folder) -> Write {
    scene.write_input("landed", folder, LoadStrategy::Append)
}

pub async fn only_files_that_the_table_has_not_had_are_loaded(scene: &Scene) {
    assert_eq!(done(write(scene, folder([]))).await.new_files, Some(0));
    assert_eq!(done(write(scene, folder([5, 7]))).await.new_files, Some(2));
    // Neither an earlier name, a new time, a file that is gone nor a load between them counts.
    done(scene.write("landed", &Data::ids([0]), LoadStrategy::FullLoad).load_id("between")).await;
    let later = Folder { time: 1, ..folder([1, 7]) };
    let planner = scene.writer(|_| (), None);
    let plan = write(&planner, later.clone()).plan().await.expect("a write can be planned");
    planner.assert_only_looked();
    assert!(plan.tables[0].steps[0].description.contains("(1)"), "{plan:?}");
    assert_eq!(done(write(scene, later)).await.new_files, Some(1));
    let again = done(write(scene, folder([1, 5, 7]))).await;
    assert_eq!((again.new_files, again.rows, again.already_loaded), (Some(0), 0, true));

    let mut changed = folder([5, 9]);
    changed.files[0].1 = Data::ids([6]);
    refused(write(scene, changed), &["drop/5.csv", "changed"]).await.is(ErrorKind::Input);
    scene.expect("landed", &Data::ids([0, 1])).await;

    scene.lake.drop_table(&scene.name("landed")).await.expect("a table can be dropped");
    assert_eq!(scene.inventory().await.tables, []);
    done(write(scene, folder([1, 5]))).await;
    scene.expect("landed", &Data::ids([1, 5])).await;
}

pub async fn runs_at_once_neither_skip_nor_repeat_a_file(scene: &Scene) {
    let (writers, mut loaded) = (scene.by_effort(4, 2), 0);
    for round in 0..scene.by_effort(4, 2) {
        // Each sees the folder at another moment.
        let runs = (1..=writers).map(|writer| tokio::spawn(done(write(scene, folder(0..round * writers + writer)))));
        for receipt in join_all(runs).await {
            loaded += receipt.expect("every run succeeds").rows as i64;
        }
        assert_eq!(loaded, (round + 1) * writers);
    }
    scene.expect("landed", &Data::ids(0..loaded)).await;
}
