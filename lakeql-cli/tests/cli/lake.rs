//! One table, `$S.t`, on any catalog and by any strategy.

use serde_json::Value;

use crate::harness::Workspace;

/// A workspace, and what differs between catalogs.
pub struct Lake {
    pub space: Workspace,
    pub flags: String,
    pub catalog: &'static str,
}

impl Lake {
    pub fn embedded() -> Self {
        Self { space: Workspace::embedded(), flags: String::new(), catalog: "" }
    }

    pub fn trino(catalog: &'static str, strategy: &str) -> Self {
        let (space, variable) = (Workspace::trino(catalog), |name| std::env::var(name).unwrap());
        let storage = format!("--storage {}/{}", variable("LAKEQL_TEST_STORAGE"), space.schema);
        let flags = match strategy {
            "iceberg" => format!("--iceberg-catalog {}", variable("LAKEQL_TEST_ICEBERG")),
            "storage" => format!("{storage} --staging-catalog hive"),
            "table" => format!("{storage} --publish table"),
            _ => "--strategy insert".into(),
        };
        Self { space, flags, catalog }
    }

    /// The receipt or the error of a write of these lines, which are parted by ` / `. It appends unless told otherwise.
    pub fn write(&self, lines: &str, flags: &str) -> Value {
        let name = if lines.starts_with('{') { "rows.jsonl" } else { "rows.csv" };
        self.space.save(name, &(lines.replace(" / ", "\n") + "\n"));
        self.write_paths(name, flags)
    }

    pub fn write_paths(&self, paths: &str, flags: &str) -> Value {
        let mode = if flags.contains("--mode") { "" } else { "--mode append" };
        self.space.run(&format!("write {paths} --table $S.t {mode} {flags} {} --json", self.flags)).json()
    }

    #[track_caller]
    pub fn loads(&self, lines: &str, flags: &str) -> Value {
        let receipt = self.write(lines, flags);
        assert!(receipt.get("error").is_none(), "{receipt}");
        receipt
    }

    /// A refusal names the options that would serve, and none of them is `--rejects`.
    #[track_caller]
    pub fn refuses(&self, lines: &str, flags: &str, options: &[&str]) {
        let error = self.write(lines, flags)["error"].take();
        let message = error["message"].as_str().unwrap_or_default();
        let names_them = options.iter().all(|option| message.contains(option)) && !message.contains("--rejects");
        assert!(names_them && error["outcome"] == "unchanged", "{lines} {flags}: {error}");
    }

    #[track_caller]
    pub fn holds(&self, columns: &str, rows: &[&str]) {
        let mut found = self.space.rows(&format!("SELECT {columns} FROM $S.t"));
        found.sort();
        assert_eq!(found, rows);
    }
}
