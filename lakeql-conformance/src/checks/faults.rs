//! Each call of a write fails in turn. The table stays within its guarantee, the error tells the
//! truth, and a rerun under the same load id lands each row once and leaves nothing over.

use lakeql_core::{Error, Guarantee, LoadStrategy as Load, Receipt, Result};

use super::*;
use crate::trial::{Case, Choice, Reference, Trial, append_and_full_load, disturbances};

const FAILURES: [Mishap; 4] = [Mishap::Refused, Mishap::RequestLost, Mishap::ReplyLost, Mishap::Killed];

disturbances! {
    append_survives_faults: typical(Load::Append); at_each(&FAILURES) => fail_and_rerun,
    full_load_survives_faults: typical(Load::FullLoad); at_each(&FAILURES) => fail_and_rerun,
    full_load_append_survives_faults: typical(Load::FullLoadAppend); at_each(&FAILURES) => fail_and_rerun,
    overwrite_partitions_survives_faults: typical(Load::OverwritePartitions); at_each(&FAILURES) => fail_and_rerun,
    upsert_survives_faults: typical(Load::upsert(["id"])); at_each(&FAILURES) => fail_and_rerun,
    update_survives_faults: typical(Load::update(["id"])); at_each(&FAILURES) => fail_and_rerun,
    insert_ignore_survives_faults: typical(Load::insert_ignore(["id"])); at_each(&FAILURES) => fail_and_rerun,
    insert_strict_survives_faults: typical(Load::insert_strict(["id"])); at_each(&FAILURES) => fail_and_rerun,
    delete_survives_faults: typical(Load::delete(["id"])); at_each(&FAILURES) => fail_and_rerun,
    scd2_survives_faults: typical(Load::scd2(["id"])); at_each(&FAILURES) => fail_and_rerun,
    a_change_feed_survives_faults: change_feed; at_each(&FAILURES) => fail_and_rerun,
    new_files_survive_faults: new_files, load_id: false; at_each(&FAILURES) => fail_and_rerun,
    partitioned_append_survives_faults: partitioned_append, staged: false; at_each(&FAILURES) => fail_and_rerun,
    a_first_write_survives_faults: append_and_full_load, first: true; at_each(&FAILURES) => fail_and_rerun,
    killed_reruns_land_once: append_and_full_load; at_each(&[Mishap::Killed]) => kill_reruns,
    a_stalled_run_cannot_land_after_its_rerun: append_and_full_load; at_each(&[Mishap::Stalled]) => overtake,
    a_write_without_a_load_id_tells_its_outcome:
        append_and_full_load, load_id: false; at_each(&FAILURES) => fail_and_carry_on,
    a_cancelled_write_cleans_up: append_and_full_load, impatient: false; at_each(&[Mishap::Interrupted]) => cancel,
    a_dropped_write_cleans_up:
        append_and_full_load, impatient: false, load_id: false; at_each(&[Mishap::Interrupted]) => abandon,
}

fn typical(load: Load) -> impl FnOnce(&Scene) -> [Trial; 1] {
    |_| [Trial::new(Step::typical(load))]
}

fn partitioned_append(_: &Scene) -> [Trial; 1] {
    [Trial::new(Step { partitioned: true, ..Step::typical(Load::Append) })]
}

fn change_feed(_: &Scene) -> [Trial; 1] {
    [Trial::new(Step { deletions: Some(vec![0]), delete_missing: true, ..Step::typical(Load::upsert(["id"])) })]
}

/// The first load has no table to keep its record in.
fn new_files(scene: &Scene) -> Vec<Trial> {
    let step = Step { new_files: true, ..Step::typical(Load::Append) };
    let first = Trial { first: true, ..Trial::new(step.forerunner()) };
    scene.sample(vec![Trial::new(step), first], 1)
}

fn at_each(mishaps: &[Mishap]) -> impl Choice {
    move |scene: &Scene, calls: &[Call], at: usize| {
        let is_apt = |mishap: &Mishap| match mishap {
            // A small sample goes where most can go wrong: changes that take effect before they fail.
            Mishap::Refused => scene.by_effort(true, false),
            Mishap::RequestLost => scene.by_effort(calls[at].changes, false),
            Mishap::Interrupted => scene.by_effort(true, calls[at].changes),
            // A call that only looks has no effect to come before or after.
            _ => calls[at].changes,
        };
        mishaps.iter().copied().filter(is_apt).collect()
    }
}

impl Trial {
    async fn fail_and_rerun(&self, case: &Case<'_>) {
        let first = self.write(&case.victim).await;
        let between = self.judge(case, Some(&first)).await;
        self.rerun(case, &first, &between).await;
    }

    /// Kills reruns as well, so that recovery itself is cut off.
    async fn kill_reruns(&self, case: &Case<'_>) {
        let first = self.write(&case.victim).await;
        let mut rng = case.scene.rng();
        rng.seed(rng.get_seed() ^ case.victim.watch.log().calls.len() as u64);
        for _ in 0..case.scene.by_effort(2, 1) {
            let fault = Fault { mishap: Mishap::Killed, at: At::Change(rng.usize(..10)) };
            let result = self.write(&self.writer(&case.scene, Some(fault))).await;
            // An error speaks only of its own run.
            self.judge(case, result.is_ok().then_some(&result)).await;
        }
        self.rerun(case, &first, &self.state(case).await).await;
    }

    async fn rerun(&self, case: &Case<'_>, first: &Result<Receipt>, between: &Model) {
        let Reference { old, new, provable, .. } = case.reference;
        match self.write(&self.writer(&case.scene, None)).await {
            Ok(rerun) => {
                assert_eq!(self.state(case).await, *new, "after {first:?} and a rerun");
                // Files that were staged whole are published by recovery, which then counts as the first run's.
                let may_finish = case.reference.guarantee == Guarantee::Incremental;
                assert!(
                    !rerun.already_loaded || between != old || may_finish,
                    "already loaded, but nothing had landed"
                );
                assert!(rerun.already_loaded || first.is_err(), "loaded again after a success");
                match rerun.new_files {
                    // With no file to load, nothing is cleaned up.
                    Some(0) => case.scene.remove(case.scene.inventory().await).await,
                    _ => case.assert_tidy(new).await,
                }
            }
            Err(error) => {
                let unknown = |error: &Error| error.outcome() == Outcome::Unknown;
                let in_doubt = case.mishap == Mishap::Killed || first.as_ref().is_err_and(unknown);
                assert!(!provable && in_doubt && unknown(&error), "after {first:?}, the rerun failed: {error:?}");
                assert_eq!(self.state(case).await, *between, "a rerun that cannot tell changes nothing");
                case.scene.remove(case.scene.inventory().await).await;
            }
        }
    }

    /// While the first run is suspended, a rerun and another write go past it. Then it wakes.
    async fn overtake(&self, case: &Case<'_>) {
        let (watch, writer, later) = (&case.victim.watch, self.writer(&case.scene, None), self.step.forerunner());
        let mut stalled = tokio::spawn(self.write(&case.victim).into_future());
        if watch.tripped.run_until_cancelled(&mut stalled).await.is_some() {
            return case.scene.remove(case.scene.inventory().await).await;
        }
        let rerun = self.write(&writer).await;
        done(later.write(&writer)).await;
        watch.resumed.cancel();
        let woken = stalled.await.expect("no writer panics");

        let Reference { old, new, provable, .. } = case.reference;
        let endings = match &rerun {
            Ok(_) => vec![new],
            Err(error) if !provable && error.outcome() == Outcome::Unknown => vec![old, new],
            Err(error) => panic!("the rerun failed: {error:?}"),
        };
        let found = self.state(case).await;
        let expected = |model: &&Model| model.after(&later).as_ref() == Ok(&found);
        assert!(endings.iter().any(expected), "the run woke to {woken:?}, after {rerun:?}; the tables hold {found:?}");
        case.scene.remove(case.scene.inventory().await).await;
    }

    /// With no load id there is no safe rerun, but the next write must find the table in working order.
    async fn fail_and_carry_on(&self, case: &Case<'_>) {
        let Reference { old, new, .. } = case.reference;
        let first = self.write(&case.victim).await;
        let between = self.judge(case, Some(&first)).await;

        let next = self.step.forerunner();
        done(next.write(&self.writer(&case.scene, None))).await;
        let is_open = first.as_ref().is_err_and(|error| error.outcome() == Outcome::Unknown) && between != *new;
        let settled = if is_open || (between != *old && between != *new) { vec![old, new] } else { vec![&between] };
        let found = self.state(case).await;
        assert!(
            settled.iter().any(|model| model.after(&next).as_ref() == Ok(&found)),
            "after {first:?} and an append: {found:?}"
        );
        case.scene.remove(case.scene.inventory().await).await;
    }

    async fn cancel(&self, case: &Case<'_>) {
        let result = self.write(&case.victim).cancel_on(case.victim.watch.tripped.clone()).await;
        if let Err(error) = &result {
            assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
        }
        let found = self.judge(case, Some(&result)).await;
        case.assert_tidy(&found).await;
    }

    async fn abandon(&self, case: &Case<'_>) {
        case.victim.watch.tripped.run_until_cancelled(self.write(&case.victim).into_future()).await;

        // The clean-up runs in the background, so wait until it has gone quiet.
        let watch = &case.victim.watch;
        for _ in 0..400 {
            let calls = watch.log().calls.len();
            tokio::time::sleep(Duration::from_millis(case.scene.by_effort(50, 250))).await;
            let is_quiet = || watch.is_idle() && watch.log().calls.len() == calls;
            if is_quiet() && case.scene.inventory().await.temporary().is_empty() && is_quiet() {
                break;
            }
        }
        let found = self.judge(case, None).await;
        case.assert_tidy(&found).await;
    }
}
