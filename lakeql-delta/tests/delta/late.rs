//! Writers that stall, and requests that land after their writer has given up.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use lakeql_core::adapter::Writes;
use lakeql_core::{DataSource, Error, Maintenance, Outcome, TableName};
use lakeql_delta::DeltaLake;
use lakeql_storage::StorageOptions;

use crate::fixture::{Fixture, lines};

#[tokio::test(flavor = "multi_thread")]
async fn a_drop_that_resumes_leaves_the_next_table_alone() {
    // The drop stalls after each of its steps in turn.
    for steps_after_commit in 0.. {
        let lake = Fixture::with(&["CREATE TABLE t AS SELECT 1 AS n", "INSERT INTO t VALUES (1)"]).await;
        let mut stalled = Box::pin(lake.delta.run_sql("DROP TABLE t"));
        let mut steps = 0;
        while steps <= steps_after_commit {
            if futures::poll!(&mut stalled).is_ready() {
                assert!(steps > 2, "the drop took only {steps} steps");
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
            steps += usize::from(lake.entry("t", 2).exists());
        }
        lake.run("CREATE TABLE t AS SELECT 'second' AS s").await;
        lake.run("DROP TABLE t").await;
        lake.run("CREATE TABLE t AS SELECT 'third' AS s").await;
        stalled.await.unwrap();
        assert_eq!(lake.rows("SELECT * FROM t").await, ["third"]);
        assert_eq!(lake.lake.history("t").await.unwrap().len(), 1);
    }
}

/// As much of S3 as a small table needs.
#[derive(Default)]
struct Bucket {
    objects: BTreeMap<String, Vec<u8>>,
    /// The statuses with which the next puts of log entries fail, last first.
    failures: Vec<u16>,
    /// The last of those puts.
    held: Option<(String, Vec<u8>)>,
    /// The next put of a log entry meets the test here twice before it is served.
    gate: Option<Arc<Barrier>>,
}

impl Bucket {
    fn serve(&mut self, mut stream: &TcpStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |size| size.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let Some((method, target)) = head.first().and_then(|line| line.split_once(" /lake")) else { return Ok(()) };
        let url = url::Url::parse(&format!("http://bucket{}", target.trim_end_matches(" HTTP/1.1"))).unwrap();
        let (key, mut range) = (url.path()[1..].to_owned(), String::new());
        let (status, reply) = match (method, self.objects.get(&key)) {
            ("GET", _) if key.is_empty() => (200, self.listing(&url).into()),
            ("PUT", _) if key.ends_with(".json") && !self.failures.is_empty() => {
                self.held = Some((key, body));
                (self.failures.pop().unwrap(), Vec::new())
            }
            ("PUT", Some(_)) if header("if-none-match").is_some() => (412, Vec::new()),
            ("PUT", _) => {
                self.objects.insert(key, body);
                (200, Vec::new())
            }
            ("POST", _) => (200, self.delete(&String::from_utf8_lossy(&body)).into()),
            (_, None) => (404, Vec::new()),
            (_, Some(object)) => match header("range: bytes=").and_then(|range| range.split_once('-')) {
                Some((first, last)) => {
                    range = format!("content-range: bytes {first}-{last}/{}\r\n", object.len());
                    (206, object[first.parse().unwrap()..=last.parse().unwrap()].to_vec())
                }
                None => (200, object.clone()),
            },
        };
        let fixed = "etag: 1\r\nlast-modified: Mon, 01 Jan 2024 00:00:00 GMT\r\nconnection: close";
        write!(stream, "HTTP/1.1 {status} -\r\n{range}content-length: {}\r\n{fixed}\r\n\r\n", reply.len())?;
        stream.write_all(if method == "HEAD" { &[] } else { &reply })
    }

    fn delete(&mut self, request: &str) -> String {
        let mut reply = String::new();
        for (key, _) in request.split("<Key>").filter_map(|rest| rest.split_once("</Key>")) {
            self.objects.remove(key);
            reply += &format!("<Deleted><Key>{key}</Key></Deleted>");
        }
        format!("<DeleteResult>{reply}</DeleteResult>")
    }

    fn listing(&self, url: &url::Url) -> String {
        let parameter = |name| url.query_pairs().find(|pair| pair.0 == name).map_or(String::new(), |it| it.1.into());
        let (prefix, after) = (parameter("prefix"), parameter("start-after"));
        let listed = self.objects.iter().filter(|(key, _)| key.starts_with(&prefix) && **key > after);
        let time = "<LastModified>2024-01-01T00:00:00Z</LastModified>";
        let items =
            listed.map(|(key, it)| format!("<Contents><Key>{key}</Key><Size>{}</Size>{time}</Contents>", it.len()));
        format!("<ListBucketResult>{}</ListBucketResult>", items.collect::<Vec<_>>().concat())
    }
}

/// A lake with a table `t` of the numbers 1 and 2, in a file each.
async fn lake_in_bucket() -> (DeltaLake, Arc<Mutex<Bucket>>) {
    let (listener, bucket) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Bucket::default())));
    let options = StorageOptions::new()
        .set("aws_endpoint", format!("http://{}", listener.local_addr().unwrap()))
        .set("aws_allow_http", "true")
        .set("aws_region", "us-east-1")
        .set("aws_access_key_id", "test-key")
        .set("aws_secret_access_key", "test-secret");
    let served = bucket.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let served = served.clone();
            std::thread::spawn(move || {
                // A connection that has sent nothing yet must not hold the lock.
                let mut start = [0; 100];
                stream.peek(&mut start)?;
                let puts_entry = start.starts_with(b"PUT") && String::from_utf8_lossy(&start).contains(".json ");
                let gate = served.lock().unwrap().gate.take_if(|_| puts_entry);
                if let Some(gate) = gate {
                    gate.wait();
                    gate.wait();
                }
                served.lock().unwrap().serve(&stream)
            });
        }
    });
    let lake = DeltaLake::open("s3://lake", &options).unwrap();
    for sql in ["CREATE TABLE t AS SELECT 1 AS n", "INSERT INTO t VALUES (2)"] {
        lake.run_sql(sql).await.unwrap();
    }
    (lake, bucket)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_may_still_land_is_unknown_and_keeps_its_files() {
    let merge = "MERGE INTO t USING (SELECT 3 AS n) s ON t.n = s.n WHEN NOT MATCHED THEN INSERT VALUES (s.n)";
    for (change, rows) in [
        ("INSERT INTO t VALUES (3)", &["1", "2", "3"][..]),
        ("UPDATE t SET n = n * 2", &["2", "4"]),
        ("DELETE FROM t WHERE n = 1", &["2"]),
        (merge, &["1", "2", "3"]),
        ("maintain", &["1", "2"]),
    ] {
        // A timeout; and a gateway's error, after which the repeated request is refused for its credentials.
        for failures in [vec![400], vec![403, 504]] {
            let (lake, bucket) = lake_in_bucket().await;
            bucket.lock().unwrap().failures = failures;
            let table = lake.resolve(&TableName { catalog: None, schema: None, table: "t".into() }).unwrap();
            let error = match change {
                "maintain" => lake.maintain(&table, Maintenance::default()).await.unwrap_err(),
                sql => lake.run_sql(sql).await.unwrap_err(),
            };
            assert_eq!(error.outcome(), Outcome::Unknown, "{change}: {error}");
            let held = bucket.lock().unwrap().held.take();
            bucket.lock().unwrap().objects.extend(held);
            assert_eq!(lake.history(&table).await.unwrap().len(), 3);
            assert_eq!(lines(lake.read(&table, None).await.unwrap()).await, rows, "{change}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_is_refused_outright_changes_nothing() {
    let (lake, bucket) = lake_in_bucket().await;
    let before = bucket.lock().unwrap().objects.clone();
    bucket.lock().unwrap().failures = vec![403];
    assert_eq!(lake.run_sql("INSERT INTO t VALUES (3)").await.unwrap_err().outcome(), Outcome::Unchanged);
    assert_eq!(bucket.lock().unwrap().objects, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_commit_does_not_land_in_the_next_table() {
    let (lake, bucket) = lake_in_bucket().await;
    bucket.lock().unwrap().failures = vec![400];
    lake.run_sql("INSERT INTO t VALUES (3)").await.unwrap_err();
    for sql in
        ["INSERT INTO t VALUES (4)", "DROP TABLE t", "CREATE TABLE t AS SELECT 5 AS n", "INSERT INTO t VALUES (6)"]
    {
        lake.run_sql(sql).await.unwrap();
    }
    let (key, entry) = bucket.lock().unwrap().held.take().unwrap();
    bucket.lock().unwrap().objects.entry(key).or_insert(entry);
    assert_eq!(lines(lake.query("SELECT * FROM t").await.unwrap()).await, ["5", "6"]);
}

/// The error of a statement whose commit stalls while `others` run on its table. It must delete nothing.
async fn overtaken(stalled: &'static str, table: &str, others: &[&str]) -> Error {
    let ((lake, bucket), gate) = (lake_in_bucket().await, Arc::new(Barrier::new(2)));
    let (lake, name) = (Arc::new(lake), TableName { catalog: None, schema: None, table: table.into() });
    bucket.lock().unwrap().gate = Some(gate.clone());
    let writer = lake.clone();
    let stalled = tokio::spawn(async move { writer.run_sql(stalled).await });
    gate.wait();
    let (table, expire) = (lake.resolve(&name).unwrap(), Maintenance::default().retain(Duration::ZERO));
    for other in others {
        match *other {
            "maintain" => drop(lake.maintain(&table, expire).await.unwrap()),
            sql => drop(lake.run_sql(sql).await.unwrap()),
        }
    }
    bucket.lock().unwrap().objects.insert("main/t/notes.txt".into(), Vec::new());
    let before = bucket.lock().unwrap().objects.clone();
    gate.wait();
    let error = stalled.await.unwrap().unwrap_err();
    assert_eq!(before.keys().find(|key| !bucket.lock().unwrap().objects.contains_key(*key)), None);
    assert_eq!(lines(lake.query("SELECT max(n) FROM t").await.unwrap()).await, ["2"]);
    error
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drop_whose_name_was_freed_deletes_nothing_and_fails() {
    let (drop, create, insert) = ("DROP TABLE t", "CREATE TABLE t AS SELECT 2 AS n", "INSERT INTO t VALUES (2)");
    assert_eq!(overtaken(drop, "t", &[drop, create, drop, create]).await.outcome(), Outcome::Unchanged);
    assert_eq!(overtaken(drop, "t", &[insert, insert, "maintain"]).await.outcome(), Outcome::Unknown);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_create_whose_name_was_freed_fails() {
    let (stalled, drop, create) = ("CREATE TABLE u (s varchar)", "DROP TABLE u", "CREATE TABLE u AS SELECT 1 AS n");
    for others in [&[create, drop][..], &[create, drop, create]] {
        assert_eq!(overtaken(stalled, "u", others).await.outcome(), Outcome::Unchanged);
    }
    assert_eq!(
        overtaken(stalled, "u", &[create, "INSERT INTO u VALUES (2)", "maintain"]).await.outcome(),
        Outcome::Unknown
    );
}
