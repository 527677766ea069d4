//! An HTTP server on loopback that answers as a test tells it, and remembers what it was asked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use iceberg::TableCreation;
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use lakeql_core::{Error, SchemaId, TableId};
use lakeql_fabric_mock::Certificate;
use lakeql_iceberg::{RestCatalog, RestConfig};
use lakeql_storage::StorageOptions;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

#[derive(Debug, Clone)]
pub struct Seen {
    /// The method and the target, such as `GET /v1/config`.
    pub line: String,
    headers: HashMap<String, String>,
    pub body: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

#[derive(Clone)]
pub enum Reply {
    /// A status, more header lines and a body.
    Http(u16, String, String),
    HangUp,
    Silence,
}

pub fn ok(body: Value) -> Reply {
    Reply::Http(200, String::new(), body.to_string())
}

pub fn refusal(status: u16, name: &str, message: &str) -> Reply {
    let body = json!({ "error": { "code": status, "type": name, "message": message } });
    Reply::Http(status, String::new(), body.to_string())
}

/// The reply to a load of a table at `location`, with `more` fields.
pub fn table_at(location: &str, more: Value) -> Reply {
    let mut body = json!({
        "metadata-location": format!("{location}/metadata/0.json"),
        "metadata": {
            "format-version": 2, "table-uuid": uuid::Uuid::nil().to_string(), "location": location,
            "last-sequence-number": 0, "last-updated-ms": 1, "last-column-id": 1, "last-partition-id": 999,
            "current-schema-id": 0, "schemas": [creation("t").schema],
            "default-spec-id": 0, "partition-specs": [{ "spec-id": 0, "fields": [] }],
            "default-sort-order-id": 0, "sort-orders": [{ "order-id": 0, "fields": [] }],
        },
    });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    ok(body)
}

pub fn table() -> Reply {
    table_at("s3://lake/sales/t", json!({}))
}

pub fn sales() -> SchemaId {
    SchemaId { catalog: Some("lake".into()), name: "sales".into() }
}

pub fn id() -> TableId {
    sales().table("t")
}

pub fn creation(name: &str) -> TableCreation {
    let column = NestedField::optional(1, "id", PrimitiveType::Long.into());
    TableCreation::builder()
        .name(name.into())
        .schema(Schema::builder().with_fields([column.into()]).build().unwrap())
        .build()
}

/// Everything that an error can show.
pub fn all_of(error: &Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    chain.map(|cause| format!("{cause} {cause:?} ")).collect()
}

type Answer = Arc<Mutex<dyn FnMut(&Seen) -> Reply + Send>>;

pub struct Scripted {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Scripted {
    pub async fn start(answer: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        Self::listen(None, Arc::new(Mutex::new(answer))).await
    }

    /// Has no configuration, and gives these replies to the other requests in turn; the last for ever.
    pub async fn giving(replies: impl Into<Vec<Reply>>) -> Self {
        let mut replies = replies.into();
        Self::start(move |seen| match replies.len() {
            _ if seen.line.starts_with("GET /v1/config") => ok(json!({})),
            1 => replies[0].clone(),
            _ => replies.remove(0),
        })
        .await
    }

    pub async fn with_tls(certificate: &Certificate, answer: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        let tls = native_tls::TlsAcceptor::new(certificate.identity()).unwrap();
        Self::listen(Some(tls.into()), Arc::new(Mutex::new(answer))).await
    }

    async fn listen(tls: Option<tokio_native_tls::TlsAcceptor>, answer: Answer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = if tls.is_some() { "https://localhost" } else { "http://127.0.0.1" };
        let server = Self { url: format!("{origin}:{}", listener.local_addr().unwrap().port()), seen: Arc::default() };
        let seen = server.seen.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, answer, seen) = (tls.clone(), answer.clone(), seen.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(socket).await.ok()?, &answer, &seen).await,
                        None => serve(socket, &answer, &seen).await,
                    }
                });
            }
        });
        server
    }

    /// A client that takes nothing from the environment.
    pub fn catalog(&self, configure: impl FnOnce(&mut RestConfig)) -> RestCatalog {
        let mut config = RestConfig::from_url(&self.url).unwrap();
        (config.storage, config.allow_plain_credentials) = (StorageOptions::new(), true);
        configure(&mut config);
        RestCatalog::new(config).unwrap()
    }

    /// The requests whose line starts so.
    pub fn seen(&self, start: &str) -> Vec<Seen> {
        self.seen.lock().unwrap().iter().filter(|seen| seen.line.starts_with(start)).cloned().collect()
    }

    pub fn lines(&self) -> Vec<String> {
        self.seen("").into_iter().map(|seen| seen.line).collect()
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, answer: &Answer, log: &Mutex<Vec<Seen>>) -> Option<()> {
    let mut lines = BufReader::new(socket).lines();
    let line = lines.next_line().await.ok()??.strip_suffix(" HTTP/1.1")?.to_owned();
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let mut socket = lines.into_inner();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    let seen = Seen { line, headers, body: String::from_utf8_lossy(&body).into() };
    log.lock().unwrap().push(seen.clone());
    let reply = answer.lock().unwrap()(&seen);
    match reply {
        Reply::Http(status, headers, body) => {
            let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nETag: \"e\"\r\n{headers}");
            socket.write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await.ok()?;
            socket.shutdown().await.ok()
        }
        Reply::HangUp => None,
        Reply::Silence => std::future::pending().await,
    }
}
