//! A vended credential, renewed from the catalog before it ends.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use lakeql_core::{Error, Result, TableId};
use lakeql_storage::Secrets;
use object_store::CredentialProvider;
use tokio::sync::Mutex;

use super::auth::renewal;
use super::client::Client;
use super::grant::{Grant, Vended};

/// Taken for a credential whose end is not told. AWS grants none for less.
const SHORTEST_LIFE: Duration = Duration::from_secs(900);

pub(super) struct Lease<C> {
    client: Arc<Client>,
    table: TableId,
    url: String,
    secrets: Secrets,
    held: Mutex<Held<C>>,
}

struct Held<C> {
    credential: Arc<C>,
    end: Option<SystemTime>,
    renew_at: Option<Instant>,
}

impl<C> Held<C> {
    fn new(credential: Arc<C>, end: Option<SystemTime>) -> Self {
        let life = end.map_or(SHORTEST_LIFE, |end| end.duration_since(SystemTime::now()).unwrap_or_default());
        Self { credential, end, renew_at: renewal(life) }
    }
}

impl<C: Vended> Lease<C> {
    pub fn new(
        client: &Arc<Client>,
        table: &TableId,
        url: &str,
        first: (C, Option<SystemTime>),
        secrets: &Secrets,
    ) -> Self {
        let held = Mutex::new(Held::new(Arc::new(first.0), first.1));
        Self { client: client.clone(), table: table.clone(), url: url.into(), secrets: secrets.clone(), held }
    }

    async fn renew(&self) -> Result<Held<C>> {
        let access = self.client.access(&self.table).await?;
        let found = Grant::new(&access, &self.url).credential(&self.secrets)?;
        let (credential, end) = found.ok_or_else(|| Error::auth("it gave none"))?;
        Ok(Held::new(Arc::new(credential), end))
    }
}

#[async_trait]
impl<C: Vended> CredentialProvider for Lease<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let mut held = self.held.lock().await;
        if held.renew_at.is_some_and(|time| time <= Instant::now()) {
            *held = match self.renew().await {
                Ok(renewed) => renewed,
                Err(error) if held.end.is_none_or(|end| SystemTime::now() < end) => {
                    tracing::debug!(%error, "keeping credentials for storage that could not be renewed yet");
                    Held::new(held.credential.clone(), held.end)
                }
                Err(error) => {
                    let context = format!("the credentials for {} have expired, and were not renewed", self.table);
                    return Err(object_store::Error::Generic {
                        store: "catalog",
                        source: error.context(context).into(),
                    });
                }
            };
        }
        Ok(held.credential.clone())
    }
}

impl<C> fmt::Debug for Lease<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.url).finish()
    }
}
