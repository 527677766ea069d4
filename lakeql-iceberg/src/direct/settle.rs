//! Sending a commit, and finding out what became of it when its reply does not say.

use std::time::Duration;

use lakeql_core::strategy::{Fate, Target};
use lakeql_core::{Error, ErrorKind, Outcome};

use crate::Catalog;
use crate::table::request::{Request, Standing};

/// The waits before a commit in doubt is sent again.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];

/// The commit's fate, or `None` if it landed.
pub(super) async fn send(target: &Target, catalog: &dyn Catalog, request: &Request) -> Option<Fate> {
    let commit = || catalog.commit(&target.id, &request.requirements, &request.updates);
    let look = async || Some(request.standing(catalog.load(&target.id).await.ok()?.as_ref().map(|it| &*it.metadata)));
    let error = commit().await.err()?;
    let (was_refused, mut pauses) = (error.outcome() == Outcome::Unchanged, PAUSES.into_iter());
    loop {
        // A conflict is checked too: a proxy that repeats a request makes a commit clash with itself.
        match look().await {
            Some(Standing::Landed) => return None,
            Some(Standing::Lost) => return Some(Fate::Clashed(lost(target, error))),
            _ if was_refused && error.kind() != ErrorKind::Conflict => return Some(Fate::Fenced(error)),
            Some(Standing::Open) if was_refused => return Some(Fate::Clashed(error)),
            Some(Standing::Open) | None => {}
        }
        let pause = pauses.next().map(|pause| target.cancel.run_until_cancelled(tokio::time::sleep(pause)));
        if futures::future::OptionFuture::from(pause).await.flatten().is_none() {
            return Some(Fate::InDoubt(error));
        }
        // Whichever copy lands, the other cannot. That this one is refused says nothing of the first.
        if !was_refused {
            commit().await.err()?;
        }
    }
}

fn lost(target: &Target, error: Error) -> Error {
    Error::conflict(format!("another writer committed to {} first: {error}", target.id)).with_source(error)
}
