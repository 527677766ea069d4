//! [`Catalog`] over REST.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use lakeql_core::adapter::StorageKey;
use lakeql_core::{Condition, Error, ErrorKind, Outcome, Result, SchemaId, StorageOps, TableId};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::{Call, Client};
use super::config::{RestConfig, shown};
use super::routes::{spell, with_query};
use super::storages::Storages;
use super::tables::TableReply;
use crate::{Catalog, LoadedTable, Names};

/// A catalog that speaks Iceberg's REST protocol.
///
/// ```
/// use lakeql_iceberg::{Catalog, RestAuth, RestCatalog, RestConfig};
///
/// let mut config = RestConfig::from_url("https://127.0.0.1:8181/api/catalog")?;
/// config.warehouse = Some("lake".into());
/// config.auth = RestAuth::Token("a-token".into());
/// assert_eq!(RestCatalog::new(config)?.location(), "https://127.0.0.1:8181/api/catalog");
/// # Ok::<(), lakeql_core::Error>(())
/// ```
pub struct RestCatalog {
    client: Arc<Client>,
    storages: Storages,
}

impl RestCatalog {
    /// Checks the settings. Nothing is sent until the first call.
    pub fn new(config: RestConfig) -> Result<Self> {
        Ok(Self { client: Arc::new(Client::new(config)?), storages: Storages::default() })
    }

    /// Runs a call, and says in its error what was being done. `action` completes "cannot …".
    async fn doing<T>(&self, action: String, call: impl Future<Output = Result<T>>) -> Result<T> {
        call.await.map_err(|error| error.context(format!("cannot {action} in the Iceberg catalog {}", self.location())))
    }

    async fn names(&self, kind: &str, namespace: &SchemaId) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Page {
            identifiers: Option<Vec<Identifier>>,
            next_page_token: Option<String>,
        }
        #[derive(Deserialize)]
        struct Identifier {
            name: String,
        }
        let url = self.client.routes().await?.all(kind, namespace)?;
        let (mut names, mut token, mut seen) = (Vec::new(), None, HashSet::new());
        loop {
            let call = Call::get(with_query(&url, "pageToken", token.as_deref()));
            let page: Page = self.client.send(call).await?.json()?;
            names.extend(page.identifiers.into_iter().flatten().map(|identifier| identifier.name));
            token = page.next_page_token.filter(|token| !token.is_empty());
            match &token {
                None => return Ok(names),
                Some(token) if !seen.insert(token.clone()) => {
                    return Err(Error::query("its pages go round in a circle"));
                }
                Some(_) => {}
            }
        }
    }

    async fn views(&self, namespace: &SchemaId) -> Result<Vec<String>> {
        match self.client.routes().await?.serves("{namespace}/views") {
            Some(true) => self.names("views", namespace).await,
            Some(false) => Ok(Vec::new()),
            // An older catalog does not say, and refuses the route in a way of its own.
            None => self.names("views", namespace).await.or_else(|error| match error.kind() {
                ErrorKind::Query | ErrorKind::Schema | ErrorKind::Config | ErrorKind::Unsupported => Ok(Vec::new()),
                _ => Err(error),
            }),
        }
    }

    async fn folder_of(&self, namespace: &SchemaId) -> Result<Option<String>> {
        let url = self.client.routes().await?.namespace(namespace)?;
        let found: serde_json::Value = self.client.send(Call::get(url)).await?.json()?;
        Ok(["location", "locationUri"].iter().find_map(|name| found["properties"][name].as_str()).map(Into::into))
    }

    async fn create_table(&self, namespace: &SchemaId, table: TableCreation, staged: bool) -> Result<LoadedTable> {
        let TableCreation { name, location, schema, partition_spec, sort_order, mut properties, format_version } =
            table;
        let id = namespace.table(name);
        properties.entry("format-version".into()).or_insert_with(|| (format_version as u8).to_string());
        let create = async {
            let mut body = json!({
                "name": spell(&id.name)?, "location": location, "schema": schema, "partition-spec": partition_spec,
                "write-order": sort_order, "properties": properties, "stage-create": staged,
            });
            body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            // Java's parser wants the id that the protocol leaves optional.
            if let Some(spec) = body.get_mut("partition-spec").and_then(|spec| spec.as_object_mut()) {
                spec.entry("spec-id").or_insert(0.into());
            }
            let url = self.client.routes().await?.all("tables", namespace)?;
            let send = async |body: &serde_json::Value| {
                let mut call = Call::post(url.clone(), body)?.with_access();
                call.is_harmless = staged;
                self.client.send(call).await.map_err(name_taken)
            };
            let reply = match send(&body).await {
                // Glue chooses no location.
                Err(error) if location.is_none() && wants_location(&error) => {
                    let remedy = "Give the schema a location, or the write the table property `location`";
                    let folder = self.folder_of(namespace).await?.ok_or(error.advise(remedy))?;
                    let name = id.name.as_str().to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                    let unique = uuid::Uuid::new_v4().simple();
                    body["location"] = format!("{}/{name}-{unique}", folder.trim_end_matches('/')).into();
                    send(&body).await?
                }
                reply => reply?,
            };
            let outcome = if staged { Outcome::Unchanged } else { Outcome::Unknown };
            self.client.table_in(&reply, &id).await.map_err(|error| error.with_outcome(outcome))
        };
        self.doing(format!("create {id}"), create).await
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    fn location(&self) -> String {
        shown(&self.client.config.url).into()
    }

    async fn load(&self, table: &TableId) -> Result<Option<LoadedTable>> {
        let load = async {
            let call = Call::get(self.client.routes().await?.table(table)?).with_access();
            self.client.table_in(&self.client.send(call).await?, table).await
        };
        if_found(self.doing(format!("load {table}"), load).await)
    }

    async fn list(&self, namespace: &SchemaId) -> Result<Option<Names>> {
        let list = async {
            let (tables, views) = futures::try_join!(self.names("tables", namespace), self.views(namespace))?;
            Ok(Names { tables, views })
        };
        if_found(self.doing(format!("list {namespace}"), list).await)
    }

    async fn create_namespace(&self, namespace: &SchemaId) -> Result<()> {
        let create = async {
            let body = json!({ "namespace": [spell(&namespace.name)?], "properties": {} });
            let call = Call::post(self.client.routes().await?.namespaces(), &body)?;
            self.client.send(call).await.map(drop).map_err(name_taken)
        };
        self.doing(format!("create {namespace}"), create).await
    }

    async fn create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable> {
        self.create_table(namespace, table, false).await
    }

    async fn stage_create(&self, namespace: &SchemaId, table: TableCreation) -> Result<LoadedTable> {
        self.create_table(namespace, table, true).await.map_err(|error| {
            // AWS's catalogs refuse it as a bad request.
            let words = error.message().to_lowercase().replace(['-', '_', ' '], "");
            let cannot_stage = ["stagecreat", "stagedcreat"].iter().any(|spelling| words.contains(spelling));
            if error.kind() == ErrorKind::Query && cannot_stage { Error::unsupported(error.message()) } else { error }
        })
    }

    async fn commit(&self, table: &TableId, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<()> {
        let commit = async {
            let identifier = json!({ "namespace": [spell(&table.schema.name)?], "name": spell(&table.name)? });
            let updates: Vec<_> = updates.iter().map(|update| spelled_out(update, requirements)).collect();
            let body = json!({ "identifier": identifier, "requirements": requirements, "updates": updates });
            let call = Call::post(self.client.routes().await?.table(table)?, &body)?;
            let creates = requirements.contains(&TableRequirement::NotExist);
            let reply =
                self.client.send(call).await.map_err(|error| if creates { name_taken(error) } else { error })?;
            // A gateway's sign-in page is a success too.
            match reply.json::<TableReply>() {
                Ok(TableReply { metadata: Some(_), .. } | TableReply { metadata_location: Some(_), .. }) => Ok(()),
                _ => Err(Error::network("the reply does not confirm the commit").with_outcome(Outcome::Unknown)),
            }
        };
        self.doing(format!("commit to {table}"), commit).await
    }

    async fn drop_table(&self, table: &TableId, purge: bool) -> Result<()> {
        let delete = async {
            let url = with_query(&self.client.routes().await?.table(table)?, "purgeRequested", purge.then_some("true"));
            self.client.send(Call::new(Method::DELETE, url)).await.map(drop)
        };
        self.doing(format!("drop {table}"), delete).await
    }

    fn storage(&self, table: &LoadedTable, url: &str) -> Result<(Arc<dyn StorageOps>, StorageKey)> {
        self.storages.locate(&self.client, table, url)
    }
}

/// Iceberg's Java before 1.8 takes a new schema's highest id for the table's, and refuses one that has fallen.
fn spelled_out(update: &TableUpdate, requirements: &[TableRequirement]) -> serde_json::Value {
    let mut json = json!(update);
    if let TableUpdate::AddSchema { schema } = update {
        let assigned = requirements.iter().filter_map(|requirement| match requirement {
            TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id } => Some(*last_assigned_field_id),
            _ => None,
        });
        json["last-column-id"] = assigned.fold(schema.highest_field_id(), i32::max).into();
    }
    json
}

fn wants_location(error: &Error) -> bool {
    let is_refusal = error.kind() == ErrorKind::Query && error.outcome() == Outcome::Unchanged;
    is_refusal && error.message().to_lowercase().contains("location")
}

fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.condition() == Some(Condition::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

/// To a request that creates, a conflict means that the name is in use, whatever the catalog calls it.
fn name_taken(error: Error) -> Error {
    if error.kind() == ErrorKind::Conflict { error.with_condition(Condition::AlreadyExists) } else { error }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RestCatalog").field(&self.location()).finish()
    }
}
