//! Ctrl-C and SIGTERM.

use std::io::Read;
use std::process::{Command, Stdio};

use crate::harness::{Finished, Running, Workspace, wait_until};

const ENDLESS: &str = "SELECT value AS id, md5(CAST(value AS varchar)) AS name FROM range(1000000000000)";

fn send(signal: &str, running: &mut Running) {
    let kill = Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", running.child().id())).status();
    assert!(kill.unwrap().success());
}

fn stop(signal: &str, mut running: Running) -> Finished {
    send(signal, &mut running);
    running.finish().ended_with(1)
}

#[track_caller]
fn assert_cancelled(write: &Finished) {
    let error = &write.json()["error"];
    assert!(error["kind"] == "cancelled" && error["outcome"] == "unchanged", "{error}");
}

#[test]
fn a_stopped_write_leaves_the_table_and_its_folder_as_they_were() {
    let lake = Workspace::embedded();
    lake.save("a.csv", "id,name\n1,one\n");
    lake.ok("write a.csv --table t --mode append");
    let before = lake.files("lake");
    for signal in ["TERM", "INT"] {
        let write = lake.start(&format!("copy --from ./other --query `{ENDLESS}` --table t --mode full_load --json"));
        wait_until("a file is being written", || lake.files("lake") != before);
        assert_cancelled(&stop(signal, write));
        assert_eq!(lake.files("lake"), before);
    }
    assert_eq!(lake.rows("SELECT * FROM t"), ["1,one"]);
}

#[test]
fn a_write_that_waits_for_its_input_stops() {
    let lake = Workspace::embedded();
    let mut write = Running::start(lake.command("write - --table t --mode append --json").stdin(Stdio::piped()));
    let mut input = write.child().stdin.take().unwrap();
    // More than a pipe holds, so the write is reading by the time this returns.
    std::io::Write::write_all(&mut input, format!("id\n{}", "1\n".repeat(200_000)).as_bytes()).unwrap();
    assert_cancelled(&stop("TERM", write));
    assert_eq!(lake.files(""), [""; 0]);
}

#[test]
fn a_stopped_query_leaves_no_output_file() {
    let lake = Workspace::embedded();
    let query = lake.start(&format!("sql `{ENDLESS}` --output out.csv"));
    wait_until("the output is being written", || !lake.files("").is_empty());
    stop("TERM", query);
    assert_eq!(lake.files(""), [""; 0]);
}

#[test]
fn a_query_whose_reader_has_stalled_stops() {
    let lake = Workspace::embedded();
    let mut query = lake.start(&format!("sql `{ENDLESS}` --format csv"));
    let mut unread = query.child().stdout.take().unwrap();
    unread.read_exact(&mut [0]).unwrap();
    assert!(stop("INT", query).stderr.contains("signal"));
}

#[cfg(feature = "trino")]
#[test]
fn a_stopped_write_that_cannot_end_says_what_it_waits_for() {
    use std::io::{BufRead, BufReader, Write};

    // It accepts one statement, and then answers nothing.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (lake, address) = (Workspace::embedded(), server.local_addr().unwrap());
    lake.save("a.csv", "id\n1\n");
    let mut write =
        lake.start(&format!("write a.csv --source trino+http://etl@{address}/hive --table s.t --mode append"));
    let (mut statement, _) = server.accept().unwrap();
    statement.read_exact(&mut [0]).unwrap();
    let counters = "nodes totalSplits queuedSplits runningSplits completedSplits cpuTimeMillis wallTimeMillis \
                    queuedTimeMillis elapsedTimeMillis processedRows processedBytes peakMemoryBytes spilledBytes";
    let mut stats = serde_json::json!({"state": "RUNNING", "queued": false, "scheduled": true});
    counters.split(' ').for_each(|counter| stats[counter] = 1.into());
    let page = format!(r#"{{"id":"q1","infoUri":"","warnings":[],"nextUri":"http://{address}/next","stats":{stats}}}"#);
    write!(statement, "HTTP/1.1 200 -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{page}", page.len()).unwrap();
    let _poll = server.accept().unwrap();
    send("TERM", &mut write);
    let mut lines = BufReader::new(write.child().stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("stopping: waiting for the server to cancel")));
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn a_stopped_query_is_cancelled_on_trino() {
    let trino = Workspace::trino("tpch");
    let query = trino.start("sql `SELECT sum(quantity) AS $S FROM sf1000.lineitem`");
    let state = || trino.rows("SELECT state, error_code FROM system.runtime.queries WHERE query LIKE 'SELECT sum%$S%'");
    wait_until("the query runs", || state() == ["RUNNING,"]);
    stop("TERM", query);
    assert_eq!(state(), ["FAILED,USER_CANCELED"]);
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn a_stopped_write_drops_its_staging_on_trino() {
    let trino = Workspace::trino("memory");
    let write = trino.start(&format!("copy --from ./other --query `{ENDLESS}` --table $S.t --mode append --json"));
    let tables = || trino.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = '$S'");
    wait_until("there is a staging table", || !tables().is_empty());
    assert_cancelled(&stop("TERM", write));
    assert_eq!(tables(), [""; 0]);
}
