//! Recording every call of a write, and making one of them go wrong.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakeql_core::adapter::StorageKey;
use lakeql_core::adapter::scratch::Role;
use lakeql_core::{CancellationToken, Error, Outcome, Result, StorageOps, TableId, TableManager};

/// The action of a commit by a strategy's own client. Other actions are named as the traits' methods are.
pub(crate) const OWN_COMMIT: &str = "own commit";

/// One call, known by what it does and by how many like it came before.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Call {
    pub action: &'static str,
    /// The role in the name of its subject, if that is a scratch name.
    pub subject: Option<Role>,
    pub repeat: usize,
    pub changes: bool,
}

impl Call {
    /// Whether it is one that can change what readers of the table see.
    pub fn shows_rows(&self) -> bool {
        match self.action {
            "commit" | OWN_COMMIT | "publish_view" | "create" => self.subject.is_none(),
            "finish" | "copy" => self.subject == Some(Role::DATA),
            action => action == "rename",
        }
    }
}

/// What goes wrong at a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mishap {
    /// It fails, and is known to have done nothing.
    Refused,
    /// It does nothing, and the caller cannot tell.
    RequestLost,
    /// It takes effect, and the caller cannot tell.
    ReplyLost,
    /// As `ReplyLost`, and every later call fails, so that no clean-up runs.
    Killed,
    /// It takes effect, and [`Watch::tripped`] is cancelled before it returns.
    Interrupted,
    /// It and every later call wait for [`Watch::resumed`], as in a process that is suspended.
    Stalled,
    /// It alone waits for [`Watch::resumed`], while heartbeats go on.
    Slow,
    /// It fails as `RequestLost` does, and takes effect once this many more steps have passed, whoever takes them.
    Late(usize),
}

/// The call that is late, if one is. All writers of a schema share it.
#[derive(Default)]
pub(crate) struct Straggler(tokio::sync::Mutex<Option<(usize, BoxFuture<'static, ()>)>>);

impl Straggler {
    /// Lets it take effect if its time has come.
    pub async fn step(&self) {
        let mut late = self.0.lock().await;
        match &mut *late {
            // It is awaited in place, so that a caller who is dropped does not take it along.
            Some((0, call)) => call.await,
            Some((steps, _)) => return *steps -= 1,
            None => {}
        }
        *late = None;
    }

    /// Lets it take effect now, unless it has.
    pub async fn arrive(&self) {
        if let Some((_, call)) = self.0.lock().await.take() {
            call.await;
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Fault {
    pub mishap: Mishap,
    pub at: At,
}

/// Where a fault strikes.
#[derive(Debug, Clone)]
pub(crate) enum At {
    Call(Call),
    /// At the change that follows this many others.
    Change(usize),
}

#[derive(Default)]
pub(crate) struct Log {
    pub calls: Vec<Call>,
    /// Every object that may have been written.
    pub objects: Vec<(Arc<dyn StorageOps>, StorageKey)>,
    pub manager: Option<Arc<dyn TableManager>>,
    pub tickets: Vec<(TableId, String)>,
}

#[derive(Default)]
pub(crate) struct Watch {
    fault: Option<Fault>,
    /// Cancelled once the fault has struck.
    pub tripped: CancellationToken,
    pub resumed: CancellationToken,
    log: Mutex<Log>,
    straggler: Arc<Straggler>,
    /// Each call in flight holds a clone.
    in_flight: Arc<()>,
}

/// The role in a scratch name, or in the last one of a path, where a catalog may have added an ending.
pub(crate) fn role(name: &str) -> Option<Role> {
    name.rsplit(['/', '.', '-']).find_map(|part| Role::of(part.trim_start_matches('_')))
}

impl Watch {
    pub fn new(fault: Option<Fault>, straggler: Arc<Straggler>) -> Self {
        Self { fault, straggler, ..Self::default() }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("no holder of the log panics")
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.in_flight) == 1
    }

    pub async fn look<T>(&self, action: &'static str, name: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
        let _in_flight = self.in_flight.clone();
        let mishap = self.approach(action, name, false).await?;
        self.suffer(mishap, action, call).await
    }

    pub async fn change<T: 'static>(
        &self,
        action: &'static str,
        name: &str,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let _in_flight = self.in_flight.clone();
        match self.approach(action, name, true).await? {
            Some(Mishap::Late(steps)) => {
                *self.straggler.0.lock().await = Some((steps, call.map(drop).boxed()));
                self.tripped.cancel();
                Err(failure(action, Outcome::Unknown))
            }
            mishap => self.suffer(mishap, action, call).await,
        }
    }

    /// Records a call, holds it back if it must wait, and says what befalls it.
    async fn approach(&self, action: &'static str, name: &str, changes: bool) -> Result<Option<Mishap>> {
        let this = self.record(action, name, changes);
        if this.subject != Some(Role::BEAT) {
            self.straggler.step().await;
        }
        let Some(fault) = &self.fault else { return Ok(None) };
        if fault.mishap == Mishap::Killed && self.tripped.is_cancelled() {
            return Err(failure(action, Outcome::Unchanged).with_retryable(false));
        }
        let strikes = match &fault.at {
            At::Call(call) => *call == this,
            At::Change(earlier) => changes && self.log().calls.iter().filter(|call| call.changes).count() > *earlier,
        };
        let is_suspended = fault.mishap == Mishap::Stalled && self.tripped.is_cancelled();
        if is_suspended || (strikes && matches!(fault.mishap, Mishap::Stalled | Mishap::Slow)) {
            self.tripped.cancel();
            self.resumed.cancelled().await;
        }
        Ok(strikes.then_some(fault.mishap))
    }

    async fn suffer<T>(
        &self,
        mishap: Option<Mishap>,
        action: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(mishap) = mishap else { return call.await };
        let result = match mishap {
            Mishap::Refused => Err(failure(action, Outcome::Unchanged)),
            Mishap::RequestLost | Mishap::Late(_) => Err(failure(action, Outcome::Unknown)),
            Mishap::ReplyLost | Mishap::Killed => call.await.and(Err(failure(action, Outcome::Unknown))),
            Mishap::Interrupted | Mishap::Stalled | Mishap::Slow => call.await,
        };
        self.tripped.cancel();
        if mishap == Mishap::Interrupted {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        result
    }

    fn record(&self, action: &'static str, name: &str, changes: bool) -> Call {
        let subject = role(name);
        let mut log = self.log();
        let repeat = log.calls.iter().filter(|call| call.action == action && call.subject == subject).count();
        let call = Call { action, subject, repeat, changes };
        log.calls.push(call.clone());
        call
    }
}

fn failure(action: &str, outcome: Outcome) -> Error {
    Error::network(format!("injected failure of {action}")).with_outcome(outcome)
}
