//! Running the binary in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// An empty working folder, and the source and schema that commands in it use.
pub struct Workspace {
    folder: TempDir,
    variables: Vec<(String, String)>,
    pub schema: String,
}

impl Workspace {
    /// On the default source, `./lake`.
    pub fn embedded() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new(), schema: "sales".into() }
    }

    /// On a new schema of a catalog of the test server.
    #[cfg(feature = "trino")]
    pub fn trino(catalog: &str) -> Self {
        let server = std::env::var("LAKEQL_TEST_TRINO").expect("LAKEQL_TEST_TRINO is not set; see scripts/servers");
        let mut workspace = Self::embedded();
        workspace.schema = format!("cli_{}", uuid::Uuid::new_v4().simple());
        workspace.variables.extend(std::env::vars().filter(|(name, _)| name.starts_with("AWS_")));
        workspace.variables.push(("LAKEQL_SOURCE".into(), format!("{server}/{catalog}")));
        workspace
    }

    /// Makes the Trino catalog a named source with these write settings.
    #[cfg(feature = "trino")]
    pub fn with_write_settings(self, settings: &str) -> Self {
        let (_, url) = self.variables.iter().rfind(|(name, _)| name == "LAKEQL_SOURCE").unwrap();
        self.save(
            "lakeql.toml",
            &format!("[sources.test]\nurl = '{url}'\naccess = 'read_write'\n[sources.test.write]\n{settings}"),
        );
        self.with_source("test")
    }

    #[cfg(feature = "trino")]
    pub fn with_source(mut self, source: &str) -> Self {
        self.variables.push(("LAKEQL_SOURCE".into(), source.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn save(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file below a folder, as sorted paths from it.
    pub fn files(&self, folder: &str) -> Vec<String> {
        files_below(&self.path(folder))
    }

    /// The binary with these words as arguments; what stands between backticks is one word.
    /// `$S` is the workspace's schema.
    pub fn command(&self, line: &str) -> Command {
        let line = line.replace("$S", &self.schema);
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakeql"));
        for (position, part) in line.split('`').enumerate() {
            if position % 2 == 1 {
                command.arg(part)
            } else {
                command.args(part.split_whitespace())
            };
        }
        // Nothing of the developer's own sources or credentials reaches a test.
        command.env_clear().envs(std::env::vars().filter(|(name, _)| ["TZ", "SYSTEMROOT"].contains(&name.as_str())));
        command.envs(self.variables.iter().cloned()).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    /// The standard output of a command that succeeds.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ended_with(0).stdout
    }

    /// The standard error of a command that ends with status 1.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        self.run(line).ended_with(1).stderr
    }

    /// The receipt of a write that succeeds with no warning.
    #[cfg(feature = "trino")]
    #[track_caller]
    pub fn writes(&self, arguments: &str) -> Value {
        let write = self.run(&format!("write {arguments} --json")).ended_with(0);
        let receipt = write.json();
        assert!(write.stderr.is_empty() && receipt["warnings"] == serde_json::json!([]), "{write:#?}");
        receipt
    }

    /// The error of a write that fails and changes nothing.
    #[cfg(feature = "trino")]
    #[track_caller]
    pub fn refuses(&self, arguments: &str) -> Value {
        let error = self.run(&format!("write {arguments} --json")).ended_with(1).json()["error"].take();
        assert_eq!(error["outcome"], "unchanged", "{error}");
        error
    }

    /// The tables and views of the schema in a catalog, sorted, with lakeql's own cut to `lakeql_<role>`.
    #[cfg(feature = "trino")]
    #[track_caller]
    pub fn names_in(&self, catalog: &str) -> Vec<String> {
        let name = "coalesce(regexp_extract(table_name, '^lakeql_[a-z]+'), table_name)";
        self.rows(&format!(
            "SELECT {name} FROM {catalog}.information_schema.tables WHERE table_schema = '$S' ORDER BY 1"
        ))
    }

    /// A query's rows as CSV lines, without the header.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.ok(&format!("sql `{sql}` --format csv")).lines().skip(1).map(Into::into).collect()
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ended_with(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// A process that is killed if its test fails first.
pub struct Running(Option<Child>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn finish(mut self) -> Finished {
        let Output { status, stdout, stderr } = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { status: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub fn files_below(root: &Path) -> Vec<String> {
    fn below(path: &Path) -> Vec<PathBuf> {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.flatten().flat_map(|entry| below(&entry.path())).collect(),
            Err(_) => Vec::from_iter(path.is_file().then(|| path.into())),
        }
    }
    let mut files: Vec<_> = below(root).iter().map(|f| f.strip_prefix(root).unwrap().display().to_string()).collect();
    files.sort();
    files
}

pub fn run(command: &mut Command) -> Finished {
    Running::start(command).finish()
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
