//! `fabric://` sources, against a warehouse on loopback.

use std::process::Command;

use lakeql_fabric_mock::{Fixture, Reply, Server, TOKEN, every_type, numbered_rows, shows_token, sys_views};

use crate::harness::{Finished, Workspace, run};

/// More rows than one batch holds.
const MANY: u32 = 40_000;
const COPY: &str = "copy --from fabric --query `SELECT * FROM dbo.Orders` --table $S.orders";

/// A warehouse, and a workspace whose `lakeql.toml` calls it `fabric`.
struct Setup {
    server: Server,
    workspace: Workspace,
}

impl Setup {
    fn new(workspace: Workspace, answer: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Self {
        let setup = Self { server: Server::start(answer), workspace };
        setup.configure("");
        setup
    }

    fn configure(&self, more: &str) {
        let (port, certificate) = (self.server.port(), self.server.certificate().path());
        let source = format!("url = 'fabric://127.0.0.1:{port}/Sales'\nserver_certificate = {certificate:?}");
        self.workspace.save("lakeql.toml", &format!("[sources.fabric]\n{source}\n{more}"));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.workspace.command(line);
        command.env("AZURE_ACCESS_TOKEN", TOKEN);
        command
    }

    fn run(&self, line: &str) -> Finished {
        run(&mut self.command(line))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.run(line).ended_with(0).stdout
    }

    /// Copies a table of every type, and compares each value with what Fabric itself gives.
    fn copies_every_type(workspace: Workspace, options: &str) {
        let setup = Self::new(workspace, |_| Fixture::table(&every_type()));
        setup.ok(&format!("{COPY} --mode full_load {options}"));
        let rows = |line| {
            let lines = setup.ok(line);
            let mut rows: Vec<serde_json::Value> = lines.lines().map(|row| row.parse().unwrap()).collect();
            rows.sort_by_key(|row| row["int"].as_i64());
            rows
        };
        let sent = rows("read Orders --source fabric --format jsonl");
        let stored = rows("read $S.orders --format jsonl");
        assert_eq!((sent.len(), stored.len()), (5, 5));
        assert_eq!(sent[3]["uniqueidentifier"], "00112233-4455-6677-8899-aabbccddeeff");
        for (sent, stored) in sent.iter().zip(&stored) {
            for Fixture { name, .. } in every_type() {
                assert_eq!(stored.get(name).unwrap(), sent.get(name).unwrap(), "{name}");
            }
        }
        setup.ok("drop $S.orders");
    }
}

#[test]
fn a_warehouse_is_listed_described_and_queried() {
    let setup = Setup::new(Workspace::embedded(), |sql| sys_views(sql).unwrap_or_else(|| numbered_rows(0..2, 3)));
    let listing = setup.ok("list --source fabric") + &setup.ok("list Sales --source fabric");
    assert!(listing.contains("dbo") && !listing.contains("master") && !listing.contains("guest"), "{listing}");
    assert!(setup.ok("list Sales.dbo --source fabric").contains("Orders"));
    assert!(setup.ok("describe orders --source fabric").contains("decimal(18,2)"));
    let rows = setup.ok("sql `SELECT TOP 2 * FROM Orders` --source fabric --format csv");
    assert_eq!(rows, "id,amount,label\n0,,0..\n1,0.01,1..\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_url_alone_needs_a_certificate_from_a_trusted_root_for_its_host() {
    let setup = Setup::new(Workspace::embedded(), |_| numbered_rows(0..1, 1));
    for (host, trusted, status) in [("localhost", false, 1), ("127.0.0.1", true, 1), ("localhost", true, 0)] {
        let url = format!("fabric://{host}:{}/Sales", setup.server.port());
        let mut command = setup.command(&format!("copy --from {url} --query `SELECT 1` --table t --mode full_load"));
        command.envs(trusted.then(|| ("SSL_CERT_FILE", setup.server.certificate().path())));
        let stderr = run(&mut command).ended_with(status).stderr;
        assert_eq!(stderr.contains("certificate verify failed"), status == 1, "{stderr}");
    }
    assert_eq!(setup.server.seen().logins.len(), 1);
}

#[test]
fn writes_and_write_settings_are_refused_before_any_connection() {
    let setup = Setup::new(Workspace::embedded(), |_| Reply::nothing());
    setup.workspace.save("rows.csv", "id\n1\n");
    for (setting, line) in [
        ("", "write rows.csv --table t --mode append --source fabric --json"),
        ("", "copy --from fabric --query `SELECT 1` --table t --mode append --source fabric --json"),
        ("", "copy --from fabric --query `SELECT * INTO u FROM t` --table t --mode append --json"),
        ("access = 'read_write'", "copy --from fabric --query `SELECT 1` --table t --mode append --json"),
        ("write.strategy = 'insert'", "copy --from fabric --query `SELECT 1` --table t --mode append --json"),
    ] {
        setup.configure(setting);
        assert_eq!(setup.run(line).ended_with(1).json()["error"]["kind"], "unsupported", "{setting} {line}");
    }
    assert_eq!(setup.server.seen().connections, 0);
}

#[test]
fn every_type_is_copied_into_the_embedded_lake() {
    Setup::copies_every_type(Workspace::embedded(), "");
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn every_type_is_copied_into_iceberg_by_insert() {
    let workspace = Workspace::trino("iceberg_rest");
    Setup::copies_every_type(workspace, "--strategy insert");
}

#[cfg(feature = "trino")]
#[test]
#[ignore = "needs scripts/servers"]
fn every_type_is_copied_into_iceberg_through_storage() {
    let workspace = Workspace::trino("iceberg_rest");
    let storage = std::env::var("LAKEQL_TEST_STORAGE").unwrap();
    Setup::copies_every_type(workspace, &format!("--storage {storage}/$S --staging-catalog hive"));
}

#[test]
fn a_read_that_fails_midway_commits_nothing() {
    let setup = Setup::new(Workspace::embedded(), |sql| match sql {
        "SELECT 'error'" => numbered_rows(0..MANY, 8).then_fail(8134, "Divide by zero error encountered."),
        "SELECT 'hang-up'" => numbered_rows(0..MANY, 8).then_hang_up(),
        _ => numbered_rows(0..3, 8),
    });
    setup.ok(&format!("{COPY} --mode append"));
    let files = setup.workspace.files("lake");
    for (query, kind, target) in [
        ("SELECT 'error'", "query", "$S.orders --mode full_load"),
        ("SELECT 'hang-up'", "network", "$S.orders --mode append"),
        ("SELECT 'error'", "query", "$S.fresh --mode append"),
    ] {
        let report = setup.run(&format!("copy --from fabric --query `{query}` --table {target} --json")).ended_with(1);
        let error = &report.json()["error"];
        assert!(error["kind"] == kind && error["outcome"] == "unchanged", "{error}");
    }
    assert_eq!(setup.workspace.rows("SELECT count(*) FROM $S.orders"), ["3"]);
    assert_eq!(setup.workspace.files("lake"), files);
}

#[test]
fn the_token_is_in_no_log_at_any_level() {
    let setup = Setup::new(Workspace::embedded(), |sql| match sql {
        "SELECT 0" => Reply::error(24804, "Couldn't complete the operation due to a system update."),
        _ => numbered_rows(0..3, 1),
    });
    setup.configure("retries = 1");
    for filter in ["trace", "info,mssql_tds::io::packet_writer=trace"] {
        let copied = run(setup.command(&format!("{COPY} --mode append")).env("RUST_LOG", filter)).ended_with(0);
        let failed = run(setup.command("sql `SELECT 0` --source fabric").env("RUST_LOG", filter)).ended_with(1);
        assert!(failed.stderr.contains("trying Fabric again"), "logging is off: {failed:?}");
        assert!(!shows_token(&format!("{copied:?} {failed:?}")));
    }
    assert!(setup.server.seen().logins.iter().all(|login| login.token == TOKEN));
}

#[cfg(target_os = "linux")]
#[test]
fn a_million_rows_are_copied_in_flat_memory() {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    const ROWS: u32 = 1_000_000;
    const WIDTH: usize = 400;
    static SENT: AtomicU32 = AtomicU32::new(0);

    let ids = || (0..ROWS).inspect(|id| SENT.store(*id, Relaxed));
    let setup = Setup::new(Workspace::embedded(), move |_| numbered_rows(ids(), WIDTH));
    let mut copy = crate::harness::Running::start(&mut setup.command(&format!("{COPY} --mode full_load")));
    let status = format!("/proc/{}/status", copy.child().id());
    let peak_kib = || {
        let status = std::fs::read_to_string(&status).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<usize>().ok()
    };
    let (mut halfway, mut end) = (0, 0);
    // A process that has ended has no peak to read.
    while let Some(peak) = peak_kib() {
        // The kernel counts in batches, so its figure can go down.
        end = (peak << 10).max(end);
        if SENT.load(Relaxed) < ROWS / 2 {
            halfway = end;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    copy.finish().ended_with(0);
    // Keeping the rows would add all of this to the peak.
    let second_half = ROWS as usize / 2 * WIDTH;
    println!("peak memory: {} MiB halfway, {} MiB at the end", halfway >> 20, end >> 20);
    assert!(halfway > 0 && end - halfway < second_half / 2, "the peak went from {halfway} to {end} bytes");

    let exact = format!(
        "SELECT count(*), count(DISTINCT id), min(id), max(id) FROM $S.orders \
         WHERE (amount * 100 = id AND id % 10 > 0 OR amount IS NULL AND id % 10 = 0) \
         AND label = concat(id, repeat('.', {WIDTH} - length(CAST(id AS varchar))))"
    );
    assert_eq!(setup.workspace.rows(&exact), ["1000000,1000000,0,999999"]);
    assert_eq!(setup.workspace.rows("SELECT count(*) FROM $S.orders"), ["1000000"]);
}

#[test]
fn a_cursor_filters_in_the_warehouse_which_may_sort_text_its_own_way() {
    let setup = Setup::new(Workspace::embedded(), |sql| match sql.split_once(" WHERE ").map(|(_, filter)| filter) {
        None => numbered_rows(1..4, 2),
        Some("1 = 0") => numbered_rows(0..0, 2),
        Some("[id] >= 3 OR [id] IS NULL") => numbered_rows([3, 3, 4].into_iter(), 2),
        Some("[label] >= N'4.' OR [label] IS NULL") => numbered_rows([4, 10].into_iter(), 2),
        Some(other) => Reply::error(102, other),
    });
    (0..2).for_each(|_| drop(setup.ok(&format!("{COPY} --mode append --cursor ID"))));
    let refused = setup.run(&format!("{COPY} --mode append --cursor label")).ended_with(1);
    assert!(refused.stderr.contains("binary collation"), "{refused:#?}");
    setup.ok(&format!("{COPY} --mode upsert --key id --cursor label"));
    assert_eq!(setup.workspace.rows("SELECT id FROM $S.orders ORDER BY id"), ["1", "2", "3", "3", "4", "10"]);
}
