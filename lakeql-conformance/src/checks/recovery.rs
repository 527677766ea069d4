//! What goes on after a write has failed: its requests arrive late, users change its table, and clocks disagree.

use chrono::{TimeDelta, Utc};
use lakeql_core::adapter::Replace;
use lakeql_core::adapter::scratch::Role;
use lakeql_core::{Condition, Error, Maintenance, Receipt, Result, TableId, TableInfo, TableKind, Write};

use super::*;
use crate::data::Row;
use crate::trial::{Case, Choice, Reference, Trial, append_and_full_load, disturbances};
use crate::watch::role;

const BACKUP: &str = "backup";

disturbances! {
    a_late_call_cannot_repeat_a_load: append_and_full_load; at_each_later_step => rerun_past_a_straggler,
    a_late_call_cannot_repeat_a_first_load:
        append_and_full_load, first: true; at_each_later_step => rerun_past_a_straggler,
    a_late_call_cannot_belie_an_outcome:
        append_and_full_load, load_id: false; at_each_later_step => carry_on_past_a_straggler,
    a_table_that_is_dropped_after_a_crash_is_loaded_anew:
        append_and_full_load; around_the_commit(&[Mishap::Killed]) => drop_and_rerun,
    a_table_that_is_renamed_after_a_failure_keeps_its_rows:
        full_loads; around_the_commit(&[Mishap::Refused, Mishap::Killed]) => back_up,
    a_table_whose_name_is_taken_after_a_crash_is_kept:
        full_loads; around_the_commit(&[Mishap::Killed]) => take_the_name,
    a_clock_that_is_off_evicts_no_writer:
        append_and_full_load, impatient: false; slow_at_the_commit => wait_beside_odd_clocks,
}

/// With a load id and without.
fn full_loads(scene: &Scene) -> impl Iterator<Item = Trial> {
    let trial = |load_id| Trial { load_id, ..Trial::new(Step::typical(LoadStrategy::FullLoad)) };
    scene.sample(vec![true, false], 1).into_iter().map(trial)
}

/// The calls that show rows are late by every number of steps that the write, a rerun and one more write take.
/// Other changes arrive at once, just after the write, during the rerun, and last of all.
fn at_each_later_step(scene: &Scene, calls: &[Call], at: usize) -> Vec<Mishap> {
    let rest = calls.len() - at;
    let steps = match (calls[at].shows_rows(), scene.by_effort(true, false)) {
        (true, true) => (0..rest + 2 * calls.len()).chain([usize::MAX]).collect(),
        (true, false) => vec![0, 3, rest, usize::MAX],
        (false, true) if calls[at].changes => vec![0, rest, rest + calls.len() / 2, usize::MAX],
        (false, _) => Vec::new(),
    };
    steps.into_iter().map(Mishap::Late).collect()
}

/// Every change, or in a sample, those that show rows.
fn around_the_commit(mishaps: &[Mishap]) -> impl Choice {
    move |scene: &Scene, calls: &[Call], at: usize| {
        if scene.by_effort(calls[at].changes, calls[at].shows_rows()) { mishaps.to_vec() } else { Vec::new() }
    }
}

fn slow_at_the_commit(_: &Scene, calls: &[Call], at: usize) -> Vec<Mishap> {
    Vec::from_iter(calls[at].shows_rows().then_some(Mishap::Slow))
}

impl Trial {
    /// An append after the rerun shows a load that lands twice, even a full one.
    async fn rerun_past_a_straggler(&self, case: &Case<'_>) {
        let Reference { old, new, provable, .. } = case.reference;
        let (writer, later) = (self.writer(&case.scene, None), self.step.forerunner());
        let first = self.write_and_judge(case).await;
        let rerun = despite_the_straggler(case, || self.write(&writer)).await;
        despite_the_straggler(case, || later.write(&writer)).await.expect("a later write succeeds");
        let found = self.let_all_end(case).await;

        let is_unknown = |error: &Error| error.outcome() == Outcome::Unknown;
        let endings = match &rerun {
            Ok(_) => vec![new.after(&later)],
            Err(error) if !provable && is_unknown(error) => self.either_order(old, &later),
            Err(error) => panic!("after {first:?}, the rerun failed: {error:?}"),
        };
        assert!(endings.contains(&Ok(found.clone())), "after {first:?}, {rerun:?} and an append: {found:?}");
        if rerun.is_ok() {
            assert!(done(self.write(&writer)).await.already_loaded, "the load id is forgotten");
        }
        case.scene.close().await;
    }

    async fn carry_on_past_a_straggler(&self, case: &Case<'_>) {
        let Reference { old, new, .. } = case.reference;
        let (writer, later) = (self.writer(&case.scene, None), self.step.forerunner());
        let first = self.write_and_judge(case).await;
        despite_the_straggler(case, || later.write(&writer)).await.expect("a later write succeeds");
        let found = self.let_all_end(case).await;

        let endings = match first.as_ref().map_err(Error::outcome) {
            Ok(_) | Err(Outcome::Committed) => vec![new.after(&later)],
            Err(Outcome::Unchanged) => vec![old.after(&later)],
            Err(_) => self.either_order(old, &later),
        };
        assert!(endings.contains(&Ok(found.clone())), "after {first:?} and an append: {found:?}");
        case.scene.close().await;
    }

    async fn write_and_judge(&self, case: &Case<'_>) -> Result<Receipt> {
        let first = self.write(&case.victim).await;
        case.scene.straggler.step().await;
        self.judge(case, Some(&first)).await;
        first
    }

    /// What a table may hold after a write of unknown outcome and a later one.
    fn either_order(&self, old: &Model, later: &Step) -> Vec<Result<Model, ErrorKind>> {
        let both = |first, second| old.after(first).and_then(|model| model.after(second));
        vec![old.after(later), both(&self.step, later), both(later, &self.step)]
    }

    /// Lets the late call arrive, and maintains the table two days on, when all that is left over may go.
    async fn let_all_end(&self, case: &Case<'_>) -> Model {
        case.scene.straggler.arrive().await;
        let clock: fn() -> _ = || Utc::now() + TimeDelta::days(2);
        let keeper = case.scene.writer(|rig| (rig.settings.clock, rig.impatient) = (clock, true), None);
        match keeper.lake.maintain(&keeper.name(TABLE), Maintenance::default()).await {
            Err(error) if error.condition() == Some(Condition::NotFound) => {}
            maintained => drop(maintained.expect("a table can be maintained")),
        }
        self.state(case).await
    }

    async fn drop_and_rerun(&self, case: &Case<'_>) {
        let first = self.write(&case.victim).await;
        if let Some(table) = case.scene.describe(TABLE).await {
            drop_by_hand(&case.scene, table.kind, &table.id).await;
        }
        let rerun = done(self.write(&self.writer(&case.scene, None))).await;
        let found = self.let_all_end(case).await;
        assert_eq!(Ok(found), Model::default().after(&self.step), "after {first:?}, a drop and {rerun:?}");
        case.scene.close().await;
    }

    /// The backup is a rename where the catalog has them, and else there is only the next load to check.
    async fn back_up(&self, case: &Case<'_>) {
        let (scene, first) = (&case.scene, self.write(&case.victim).await);
        if let Some(table) = scene.describe(TABLE).await {
            let renamed = rename_by_hand(scene, table, BACKUP).await;
            let must_rename = scene.capabilities.replace == Replace::RenameSwap;
            assert!(renamed.is_ok() || !must_rename, "a user's own rename failed: {renamed:?}");
        }
        let backup = rows(scene, BACKUP).await;
        let next = Step::new(LoadStrategy::FullLoad, items(&[(9, None, 9)], "next"));
        done(next.write(&self.writer(scene, None))).await;
        assert_eq!(Ok(self.let_all_end(case).await), Model::default().after(&next), "after {first:?}");
        assert_eq!(rows(scene, BACKUP).await, backup, "after {first:?}, the backup has changed");
        scene.close().await;
    }

    /// As a job does that begins with CREATE TABLE IF NOT EXISTS.
    async fn take_the_name(&self, case: &Case<'_>) {
        let Reference { old, new, .. } = case.reference;
        let (scene, first) = (&case.scene, self.write(&case.victim).await);
        let is_missing = scene.describe(TABLE).await.is_none();
        if is_missing {
            // A tidy user also drops the new table, which leaves little to tell a stranger from it.
            let tables = scene.inventory().await.tables.into_iter().filter(|_| !self.load_id);
            for (table, kind) in tables.filter(|table| role(table.0.name.as_str()) == Some(Role::NEXT)) {
                drop_by_hand(scene, kind, &table).await;
            }
            done(scene.write("empty", &items(&[], ""), LoadStrategy::FullLoad).allow_empty(true)).await;
            let empty = scene.describe("empty").await.expect("the table was created");
            rename_by_hand(scene, empty, TABLE).await.expect("a user's own rename succeeds");
        }
        let rerun = done(self.write(&self.writer(scene, None))).await;
        assert_eq!(self.let_all_end(case).await, *new, "after {first:?} and {rerun:?}");
        let inventory = scene.inventory().await;
        let mut others = inventory.tables.iter().map(|table| table.0.name.as_str());
        match others.find(|name| role(name).is_none() && *name != TABLE) {
            Some(kept) if is_missing => {
                assert_eq!(rows(scene, kept).await.as_ref(), old.0.get(TABLE), "in {kept}");
                assert!(rerun.warnings.concat().contains(kept), "{rerun:?} should name {kept}");
            }
            kept => assert_eq!((kept, is_missing), (None, false), "the earlier rows are kept only if they were aside"),
        }
        scene.close().await;
    }

    /// While the first writer is at its commit, one whose clock is ahead and one whose clock is behind arrive.
    async fn wait_beside_odd_clocks(&self, case: &Case<'_>) {
        let (watch, later) = (&case.victim.watch, self.step.forerunner());
        let first = tokio::spawn(self.write(&case.victim).into_future());
        watch.tripped.cancelled().await;
        let holds_claim = watch.log().calls.iter().any(|call| call.subject == Some(Role::CLAIM));

        let clocks: [fn() -> _; 2] = [|| Utc::now() + TimeDelta::minutes(10), || Utc::now() - TimeDelta::minutes(10)];
        let mut rivals = Vec::new();
        for (number, clock) in clocks.into_iter().enumerate() {
            let rival = case.scene.writer(|rig| rig.settings.clock = clock, None);
            let write = tokio::spawn(later.write(&rival).load_id(format!("rival {number}")).into_future());
            // Its third listing after it has asked for the claim comes after it has judged the holder.
            let has_judged = || {
                let log = rival.watch.log();
                let since = log.calls.iter().skip_while(|call| call.subject != Some(Role::CLAIM));
                since.filter(|call| call.action == "tables").count() >= 3
            };
            while !has_judged() && !write.is_finished() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let has_committed =
                write.is_finished() || rival.watch.log().calls.iter().any(|call| call.subject == Some(Role::INTENT));
            assert!(!(holds_claim && has_committed), "rival {number} did not wait for the claim");
            rivals.push(write);
        }
        watch.resumed.cancel();
        for write in [first].into_iter().chain(rivals) {
            write.await.expect("no writer panics").expect("every writer succeeds");
        }
        let Reference { old, new, .. } = case.reference;
        let twice = |model: &Model| model.after(&later).and_then(|model| model.after(&later));
        let last = twice(old).and_then(|model| model.after(&self.step));
        let found = Ok(self.state(case).await);
        assert!(found == twice(new) || (!holds_claim && found == last), "the table holds {found:?}");
        case.scene.close().await;
    }
}

/// Two late calls may fail the write that they land in, and not the next: a rename that nothing can stop,
/// and the note of a commit that nothing shows to be over.
async fn despite_the_straggler(case: &Case<'_>, write: impl Fn() -> Write) -> Result<Receipt> {
    match write().await {
        Err(error) if case.may_rename_late() && error.outcome() == Outcome::Unchanged => write().await,
        Err(error)
            if case.call.subject == Some(Role::INTENT) && error.condition() == Some(Condition::EarlierRunUnknown) =>
        {
            write().await
        }
        result => result,
    }
}

async fn drop_by_hand(scene: &Scene, kind: TableKind, table: &TableId) {
    scene.catalog.tables.drop_table(kind, table).await.expect("a user's own drop succeeds");
}

async fn rename_by_hand(scene: &Scene, table: TableInfo, to: &str) -> Result<()> {
    let renames = scene.catalog.renames.as_ref().ok_or_else(|| Error::unsupported("the catalog has no renames"))?;
    renames.rename(table.kind, &table.id, &scene.schema.table(to)).await
}

async fn rows(scene: &Scene, table: &str) -> Option<Vec<Row>> {
    scene.rows(table, &items(&[], "")).await
}
