//! A write that is disturbed at each of its calls in turn, and what must hold whatever happens to it.

use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use lakeql_core::adapter::scratch::Role;
use lakeql_core::{Error, Guarantee, LoadStrategy, Outcome, Receipt, Result, Write};

use crate::data::Row;
use crate::model::{Model, Step};
use crate::scene::{Scene, done};
use crate::watch::{At, Call, Fault, Mishap};

/// Cases overlap, as much of their time goes to waiting for leases.
const CASES_AT_ONCE: usize = 4;

/// Makes a check of each row: its trials and what it changes in them, where they go wrong, and what must hold.
macro_rules! disturbances {
    ($($check:ident: $trials:expr $(, $field:ident: $value:literal)*; $choose:expr => $test:ident,)*) => {$(
        pub async fn $check(scene: &Scene) {
            for trial in $trials(scene) {
                Trial { $($field: $value,)* ..trial }.run(scene, $choose, Trial::$test).await;
            }
        }
    )*};
}
pub(crate) use disturbances;

/// The mishaps to try at a position among a write's calls.
pub(crate) trait Choice: Fn(&Scene, &[Call], usize) -> Vec<Mishap> {}
impl<F: Fn(&Scene, &[Call], usize) -> Vec<Mishap>> Choice for F {}

pub(crate) fn append_and_full_load(scene: &Scene) -> impl Iterator<Item = Trial> {
    let mut steps = Vec::from([LoadStrategy::Append, LoadStrategy::FullLoad].map(Step::typical));
    if scene.is_external() {
        // Appending to partition folders is a way to commit of its own.
        steps.push(Step { partitioned: true, ..Step::typical(LoadStrategy::Append) });
    }
    scene.sample(steps, 1).into_iter().map(Trial::new)
}

/// A write to be disturbed.
pub(crate) struct Trial {
    pub step: Step,
    /// Whether its table is missing.
    pub first: bool,
    pub staged: bool,
    pub load_id: bool,
    pub impatient: bool,
}

/// What the write does when nothing disturbs it.
pub(crate) struct Reference {
    pub old: Model,
    pub new: Model,
    pub guarantee: Guarantee,
    /// How many files and generations there are before it, and after.
    holders: (usize, usize),
    /// Whether the engine can say afterwards that a commit landed.
    pub provable: bool,
}

/// One fault in a schema of its own.
pub(crate) struct Case<'a> {
    pub scene: Scene,
    /// The writer whose call fails.
    pub victim: Scene,
    pub mishap: Mishap,
    pub call: Call,
    pub reference: &'a Reference,
}

impl Trial {
    pub fn new(step: Step) -> Self {
        Self { step, first: false, staged: true, load_id: true, impatient: true }
    }

    async fn prepare(&self, scene: &Scene) -> Scene {
        let scene = scene.fresh();
        if !self.first {
            done(self.step.forerunner().write(&scene)).await;
        }
        scene
    }

    pub fn writer(&self, scene: &Scene, fault: Option<Fault>) -> Scene {
        scene.writer(|rig| (rig.small_batches, rig.impatient) = (self.staged, self.impatient), fault)
    }

    pub fn write(&self, writer: &Scene) -> Write {
        if self.load_id { self.step.write(writer).load_id("run-7") } else { self.step.write(writer) }
    }

    async fn rehearse(&self, scene: &Scene) -> (Reference, Vec<Call>) {
        let old = if self.first { Ok(Model::default()) } else { Model::default().after(&self.step.forerunner()) };
        let old = old.expect("a forerunner succeeds");
        let new = old.after(&self.step).expect("a typical step succeeds");
        assert_ne!(old, new, "a trial must change the table");

        let scene = self.prepare(scene).await;
        let before = scene.inventory().await.holders();
        let writer = self.writer(&scene, None);
        let Receipt { guarantee, files, .. } = done(self.write(&writer)).await;
        let (mut calls, ticket) = {
            let log = writer.watch.log();
            assert!(files == 0 || !log.objects.is_empty(), "the storage must pass through the rig");
            // Adding files replaces no rows.
            let adds = self.step.load == LoadStrategy::Append;
            let commits = |call: &Call| call.shows_rows() && (adds || call.subject != Some(Role::DATA));
            assert!(log.calls.iter().any(commits), "the commit must pass through the rig: {:?}", log.calls);
            (log.calls.clone(), log.tickets.last().cloned())
        };
        // Heartbeats come by the clock, so a case could not count on reaching one.
        calls.retain(|call| call.subject != Some(Role::BEAT));
        let is_statement = |call: &Call| matches!(call.action, "commit" | "publish_view" | "rename");
        let provable = match ticket {
            Some((table, id)) => {
                let tickets = scene.catalog.tickets.as_ref().expect("the catalog gave a ticket");
                tickets.settle(&table, &id).await.expect("a commit settles") == Some(true)
            }
            None => scene.catalog.commits_record_load_ids() || !calls.iter().any(is_statement),
        };
        let inventory = scene.inventory().await;
        assert!(inventory.temporary().is_empty(), "left over with no fault: {:?}", inventory.temporary());
        let holders = (before, inventory.holders());
        scene.remove(inventory).await;
        (Reference { old, new, guarantee, holders, provable }, calls)
    }

    /// Tries every mishap that `choose` gives, or a sample, and reports all that go wrong.
    pub async fn run(&self, scene: &Scene, choose: impl Choice, test: impl AsyncFn(&Self, &Case<'_>)) {
        let (reference, calls) = self.rehearse(scene).await;
        let at_each =
            calls.iter().enumerate().map(|(at, call)| choose(scene, &calls, at).into_iter().map(move |m| (m, call)));
        let faults = scene.sample(at_each.flatten().collect(), 2);

        let (total, reference, test) = (faults.len(), &reference, &test);
        let attempt = |(mishap, call): (Mishap, &Call)| {
            let (fault, call) = (Fault { mishap, at: At::Call(call.clone()) }, call.clone());
            async move {
                let scene = self.prepare(scene).await;
                let victim = self.writer(&scene, Some(fault.clone()));
                let case = Case { scene, victim, mishap, call, reference };
                let tested = AssertUnwindSafe(test(self, &case)).catch_unwind().await;
                let struck = case.victim.watch.tripped.is_cancelled();
                tested.map(|()| struck).map_err(|panic| {
                    let message = panic.downcast_ref::<String>().map_or("see above", String::as_str);
                    format!("{fault:?} in {}: {message}", case.scene.schema)
                })
            }
        };
        let results: Vec<_> = stream::iter(faults).map(attempt).buffered(CASES_AT_ONCE).collect().await;
        let failures: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
        let load = &self.step.load;
        assert!(
            failures.is_empty(),
            "{load}: {} of {total} faults went wrong:\n{}",
            failures.len(),
            failures.join("\n")
        );
        let struck = results.iter().flatten().filter(|struck| **struck).count();
        assert!(struck * 2 >= total && struck > 0, "{load}: only {struck} of {total} faults were reached");
        println!("{load}: {struck} faults in {} calls", calls.len());
    }

    pub async fn state(&self, case: &Case<'_>) -> Model {
        Model::read(&case.scene, self.step.tables()).await
    }

    /// Asserts that the tables are within the guarantee and as the result says, and returns them.
    pub async fn judge(&self, case: &Case<'_>, result: Option<&Result<Receipt>>) -> Model {
        let Reference { old, new, guarantee, .. } = case.reference;
        let found = self.state(case).await;
        let context = format!("after {result:?}, the tables hold {found:?}");
        // Only a writer that cannot go on may leave a gap, or a part of its rows.
        let stranded = case.mishap == Mishap::Killed || case.may_rename_late();
        for table in self.step.tables() {
            let (old, new, found) = (old.0.get(table), new.0.get(table), found.0.get(table));
            let gap = stranded && *guarantee != Guarantee::Atomic && found.is_none();
            let part = stranded && *guarantee == Guarantee::Incremental && within(old, found) && within(found, new);
            assert!(found == old || found == new || gap || part, "{guarantee} is broken: {context}");
        }
        let truthful = match result.map(|result| result.as_ref().map_err(Error::outcome)) {
            Some(Ok(_) | Err(Outcome::Committed)) => found == *new,
            Some(Err(Outcome::Unchanged)) => found == *old,
            Some(Err(Outcome::Partial)) => found != *old && (found != *new || stranded),
            // Storage does not say which of its errors are final.
            Some(Err(Outcome::Unknown)) => case.mishap != Mishap::Refused || case.call.action == "finish",
            None => true,
        };
        assert!(truthful, "the outcome is not true: {context}");
        found
    }
}

impl Case<'_> {
    /// Whether the table can be renamed aside by a request that the adapter has no means to stop.
    pub fn may_rename_late(&self) -> bool {
        matches!(self.mishap, Mishap::Late(_)) && self.call.action == "rename" && !self.reference.provable
    }

    /// Asserts that no more is stored than with no fault, given what the tables hold, and removes it.
    pub async fn assert_tidy(&self, found: &Model) {
        let inventory = self.scene.inventory().await;
        let (before, after) = self.reference.holders;
        let holders = match self.mishap {
            _ if *found == self.reference.old => before,
            // A write that is cancelled after its commit leaves what it superseded to the next one.
            Mishap::Interrupted => before + after,
            _ => after,
        };
        let names: Vec<_> = inventory.names().collect();
        assert!(inventory.temporary().is_empty(), "something temporary is left over: {names:?}");
        assert!(inventory.holders() <= holders, "more than {holders} files and generations are left: {names:?}");
        self.scene.remove(inventory).await;
    }
}

/// Whether every row of `part` is in `whole`, and none twice. A missing table has no rows.
fn within(part: Option<&Vec<Row>>, whole: Option<&Vec<Row>>) -> bool {
    let mut rest = whole.into_iter().flatten();
    part.into_iter().flatten().all(|row| rest.any(|other| other == row))
}
