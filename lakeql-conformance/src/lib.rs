//! The behaviour suite that a write-capable adapter or a write strategy must pass.
//!
//! Describe the two in a [`Kit`] and hand it to [`conformance_tests!`](crate::conformance_tests),
//! which makes one `#[test]` of each check. A check that the catalog's
//! [`Writer`](lakeql_core::adapter::Writer) rules out asserts the early refusal.
//!
//! Three environment variables change a run: `LAKEQL_CONFORMANCE_SEED` is a number that picks other
//! random cases, `LAKEQL_CONFORMANCE_EFFORT` (`full` or `sampled`) overrides the kit's [`Effort`], and
//! `LAKEQL_CONFORMANCE_SAMPLE` picks the checks of a [sample](run_sample).

#[macro_use]
mod list;

mod checks;
mod data;
mod folder;
mod inventory;
mod kit;
mod model;
mod random;
mod rig;
mod scene;
mod trial;
mod value;
mod watch;
mod watched;

use std::io::Write as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use futures::future::LocalBoxFuture;
use lakeql_core::LoadStrategy;
use tokio::runtime::Runtime;
use twox_hash::XxHash3_64;

pub use self::kit::{Effort, Kit};
pub use self::rig::Rig;
use self::scene::Need::{AutoIncrement, Load, Partitions, Syncs};
use self::scene::Scene;

struct Check {
    group: &'static str,
    name: &'static str,
    in_every_sample: bool,
    run: fn(&Scene) -> LocalBoxFuture<'_, ()>,
}

macro_rules! table_of_checks {
    (() $($group:ident { $($check:ident $($everywhere:literal)? $(needs $need:expr)?,)* })*) => {
        &[$($(Check {
            group: stringify!($group),
            name: stringify!($check),
            in_every_sample: !concat!($($everywhere)?).is_empty(),
            run: |scene| Box::pin(async move {
                $(if scene.lacks(&$need).await { return })?
                checks::$group::$check(scene).await
            }),
        },)*)*]
    };
}

const CHECKS: &[Check] = conformance_checks!([table_of_checks]);

/// Runs the check of this name on the kit that `setup` gives, and panics if it fails.
///
/// All checks of a process share one runtime, so `setup` may hand out an adapter kept in a static.
pub fn run(check: &str, setup: impl Future<Output = Kit>) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the runtime starts"));

    let check = CHECKS.iter().find(|known| known.name == check).expect("a check has this name");
    RUNTIME.block_on(async {
        let scene = Scene::open(Arc::new(setup.await.with_environment()), check.name).await;
        (check.run)(&scene).await;
        scene.close().await;
    });
}

/// Runs the round trips of values, the model test, and `count` other checks. It prints their names,
/// and panics if any fails.
///
/// The choice follows from `target` and the seed in `LAKEQL_CONFORMANCE_SAMPLE`, which is any text, such
/// as a commit's id. The seed `all` runs every check, and the name of a group or check runs that alone.
pub fn run_sample(target: &str, count: usize, setup: impl AsyncFn() -> Kit) {
    let seed = std::env::var("LAKEQL_CONFORMANCE_SAMPLE").unwrap_or_default();
    let names = sample(target, &seed, count);
    // The test harness would swallow `eprintln!`.
    _ = writeln!(std::io::stderr(), "{target} runs the sample of seed {seed:?}: {}", names.join(" "));
    let fails = |name: &&&str| catch_unwind(AssertUnwindSafe(|| run(name, setup()))).is_err();
    let failed: Vec<_> = names.iter().filter(fails).collect();
    assert!(failed.is_empty(), "with LAKEQL_CONFORMANCE_SAMPLE={seed}, these checks failed: {failed:?}");
}

fn sample(target: &str, seed: &str, count: usize) -> Vec<&'static str> {
    let mut checks: Vec<_> = CHECKS.iter().filter(|check| ["all", check.group, check.name].contains(&seed)).collect();
    if checks.is_empty() {
        let mut others: Vec<_>;
        (checks, others) = CHECKS.iter().partition(|check| check.in_every_sample);
        fastrand::Rng::with_seed(XxHash3_64::oneshot(format!("{target} {seed}").as_bytes())).shuffle(&mut others);
        checks.extend(others.into_iter().take(count));
    }
    checks.iter().map(|check| check.name).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_sample_changes_with_its_seed_and_reaches_every_check() {
        assert_eq!(sample("a", "1", 6), sample("a", "1", 6));
        assert_ne!(sample("a", "1", 6), sample("a", "2", 6));
        assert_ne!(sample("a", "1", 6), sample("b", "1", 6));
        let reached: BTreeSet<_> = (0..200).flat_map(|seed| sample("a", &seed.to_string(), 6)).collect();
        assert_eq!(reached, sample("a", "all", 0).into_iter().collect());
        assert_eq!(reached.len(), CHECKS.len());
    }
}
