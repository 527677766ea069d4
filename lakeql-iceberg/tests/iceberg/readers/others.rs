//! A Python process that runs the functions of `main.py`.

use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

pub struct Others {
    process: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Others {
    pub fn start() -> Self {
        let python = std::env::var("LAKEQL_TEST_PYTHON").expect("this test needs scripts/servers");
        let mut command = Command::new(python);
        command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/iceberg/readers/main.py")]);
        command.env("AWS_EC2_METADATA_DISABLED", "true").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        Self { replies: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    /// Takes a function's name and arguments, and panics if it raises.
    pub async fn call(&mut self, call: Value) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{call}\n").as_bytes()).await.unwrap();
        let reply = self.replies.next_line().await.unwrap().expect("Python ended");
        let failure: Option<String> = serde_json::from_str(&reply).expect(&reply);
        assert!(failure.is_none(), "{call}\n{}", failure.unwrap_or_default());
    }
}
