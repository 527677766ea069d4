//! A loopback server that answers as a script says, and records what it was asked.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakeql_core::{SchemaId, TableId};
use lakeql_trino::{Trino, TrinoConfig};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub enum Reply {
    /// A page with these fields. A `nextUri` that is a path is on this server.
    Page(Value),
    Status(u16, &'static str),
    /// This status, with the request's headers as its body.
    Echo(u16),
    HangUp,
    Silence,
}

/// A page that only points to the next.
pub fn next(path: &str) -> Reply {
    Reply::Page(json!({ "nextUri": path }))
}

/// A last page, with nothing on it.
pub fn done() -> Reply {
    Reply::Page(json!({}))
}

/// A last page with rows of text.
pub fn table<const N: usize>(rows: &[[&str; N]]) -> Reply {
    let columns: Vec<_> = (0..N).map(|at| json!({ "name": format!("c{at}"), "type": "varchar" })).collect();
    Reply::Page(json!({ "columns": columns, "data": rows.iter().map(|row| &row[..]).collect::<Vec<_>>() }))
}

pub fn failure(name: &str, kind: &str, message: &str, cause: &str) -> Reply {
    let info = json!({ "type": cause, "suppressed": [], "stack": [] });
    let error =
        json!({ "message": message, "errorCode": 1, "errorName": name, "errorType": kind, "failureInfo": info });
    Reply::Page(json!({ "error": error }))
}

/// A name in the scripted catalog.
pub fn id(table: &str) -> TableId {
    SchemaId { catalog: Some("db".into()), name: "s".into() }.table(table)
}

struct State {
    script: Box<dyn FnMut(&str) -> Reply + Send>,
    /// Each request as `METHOD path body`.
    requests: Vec<String>,
}

pub struct Scripted {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Scripted {
    /// Gives the replies in turn. Past their end, the server hangs up.
    pub async fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(script).into_iter();
        Self::answering(move |_| replies.next().unwrap_or(Reply::HangUp)).await
    }

    /// A Trino of this version with the one catalog `db`, which leaves all other requests to `script`.
    pub async fn catalog(
        connector: &'static str,
        version: &'static str,
        mut script: impl FnMut(&str) -> Reply + Send + 'static,
    ) -> Self {
        Self::answering(move |request| match request.contains("system.metadata.catalogs") {
            true => table(&[["db", connector, version]]),
            false => script(request),
        })
        .await
    }

    /// A DELETE is always accepted, and takes no reply from the script.
    async fn answering(script: impl FnMut(&str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(State { script: Box::new(script), requests: Vec::new() }));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(socket, port, shared.clone()));
            }
        });
        Self { port, state }
    }

    pub fn trino(&self, configure: impl FnOnce(&mut TrinoConfig)) -> Trino {
        let mut config = TrinoConfig::from_url(&format!("trino+http://etl@127.0.0.1:{}/db", self.port)).unwrap();
        configure(&mut config);
        Trino::new(config).unwrap()
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The statements that began with these words.
    pub fn statements(&self, words: &str) -> Vec<String> {
        let posted = self
            .requests()
            .into_iter()
            .filter_map(|request| Some(request.strip_prefix("POST /v1/statement ")?.to_owned()));
        posted.filter(|sql| sql.starts_with(words)).collect()
    }

    pub async fn wait_for(&self, request: &str) {
        let arrival = async {
            while !self.requests().iter().any(|seen| seen == request) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let waited = tokio::time::timeout(Duration::from_secs(60), arrival).await;
        assert!(waited.is_ok(), "{request} is not among {:?}", self.requests());
    }
}

async fn answer(socket: TcpStream, port: u16, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or_default()];
    socket.read_exact(&mut body).await?;
    let Some((request, _)) = head.split_once(" HTTP") else { return Ok(()) };
    let reply = {
        let mut state = state.lock().unwrap();
        let request = format!("{request} {}", String::from_utf8_lossy(&body)).trim().to_owned();
        state.requests.push(request.clone());
        if request.starts_with("DELETE") { Reply::Status(204, "") } else { (state.script)(&request) }
    };
    let (status, body) = match reply {
        Reply::Page(fields) => (200, page(fields, port)),
        Reply::Status(status, body) => (status, body.into()),
        Reply::Echo(status) => (status, head),
        Reply::Silence => std::future::pending().await,
        Reply::HangUp => return Ok(()),
    };
    let reply = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    socket.write_all(reply.as_bytes()).await
}

fn page(mut page: Value, port: u16) -> String {
    if let Some(path) = page["nextUri"].as_str().filter(|uri| uri.starts_with('/')) {
        page["nextUri"] = json!(format!("http://127.0.0.1:{port}{path}"));
    }
    page["stats"] = json!({ "state": "RUNNING", "queued": false, "scheduled": true });
    let counters = "nodes totalSplits queuedSplits runningSplits completedSplits cpuTimeMillis wallTimeMillis \
                    queuedTimeMillis elapsedTimeMillis processedRows processedBytes peakMemoryBytes spilledBytes";
    counters.split(' ').for_each(|counter| page["stats"][counter] = json!(1));
    (page["id"], page["infoUri"], page["warnings"]) = (json!("q1"), json!(""), json!([]));
    page.to_string()
}
