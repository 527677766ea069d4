//! A bucket on loopback that answers the reads of S3 and GCS clients, and keeps a log of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use lakeql_storage::StorageOptions;
use percent_encoding::percent_decode_str;

#[derive(Default)]
pub struct State {
    /// Each with its version.
    objects: BTreeMap<String, (usize, Vec<u8>)>,
    /// How many bytes each GET of an object was given.
    pub reads: Vec<usize>,
    /// The prefix of each listing.
    pub listings: Vec<String>,
    pub ignores_conditions: bool,
    pub denies_reads: bool,
}

pub struct MockStore {
    endpoint: String,
    state: Arc<Mutex<State>>,
}

impl MockStore {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let store = Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&connection, &state));
            }
        });
        store
    }

    /// For `s3://lake` and `gs://lake`.
    pub fn options(&self) -> StorageOptions {
        let account = r#"{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true}"#;
        let options = StorageOptions::new().set("allow_http", "true").set("aws_endpoint", &self.endpoint);
        let options = options.set("aws_access_key_id", "key").set("aws_secret_access_key", "secret");
        options.set("google_base_url", &self.endpoint).set("google_service_account_key", account)
    }

    pub fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        let objects = &mut self.state().objects;
        objects.insert(key.into(), (objects.get(key).map_or(1, |(version, _)| version + 1), bytes.into()));
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(mut connection: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut lines = BufReader::new(connection).lines().map_while(Result::ok);
    loop {
        let request = Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty()));
        let (status, headers, body) = answer(&request, &mut state.lock().unwrap())?;
        let head = format!("HTTP/1.1 {status} .\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
        let body = if request[0].starts_with("HEAD") { &[][..] } else { &body };
        connection.write_all(&[head.as_bytes(), body].concat()).ok()?;
    }
}

fn answer(request: &[String], state: &mut State) -> Option<(u16, String, Vec<u8>)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let header = |name: &str| request.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let target = request.first()?.split(' ').nth(1)?;
    if let Some((_, query)) = target.split_once('?') {
        let prefix = query.split('&').find_map(|pair| pair.strip_prefix("prefix=")).unwrap_or_default();
        let listing = list(state, decode(&prefix.replace('+', " ")), query.contains("delimiter="));
        return Some((200, String::new(), listing.into()));
    }
    let Some((version, bytes)) = state.objects.get(decode(target).strip_prefix("/lake/")?) else {
        return Some((404, String::new(), Vec::new()));
    };
    let tag = format!("\"v{version}\"");
    let mut headers = format!("etag: {tag}\r\nlast-modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n");
    if request[0].starts_with("HEAD") {
        return Some((200, headers, bytes.clone()));
    } else if state.denies_reads {
        return Some((403, String::new(), Vec::new()));
    } else if header("if-match").unwrap() != tag && !state.ignores_conditions {
        return Some((412, String::new(), Vec::new()));
    }
    let range = header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
    let (status, body) = match range {
        Some((first, last)) => {
            headers += &format!("content-range: bytes {first}-{last}/{}\r\n", bytes.len());
            (206, bytes[first.parse().ok()?..=last.parse().ok()?].to_vec())
        }
        None => (200, bytes.clone()),
    };
    state.reads.push(body.len());
    Some((status, headers, body))
}

fn list(state: &mut State, prefix: String, is_one_level: bool) -> String {
    let entries = state.objects.iter().filter_map(|(key, (version, bytes))| {
        Some(match key.strip_prefix(&prefix)?.split_once('/').filter(|_| is_one_level) {
            Some((folder, _)) => format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"),
            None => format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><ETag>\"v{version}\"</ETag>\
                 <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>",
                bytes.len()
            ),
        })
    });
    let entries = String::from_iter(BTreeSet::from_iter(entries));
    state.listings.push(prefix);
    format!("<ListBucketResult>{entries}</ListBucketResult>")
}
