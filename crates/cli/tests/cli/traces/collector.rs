//! The receiver in `testing/interop/otlp`, and the spans that it has decoded.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::call::shell::{Shell, in_time};

pub(super) struct Collector {
    pub(super) url: String,
    pub(super) spans: Vec<Value>,
    lines: Lines<BufReader<ChildStdout>>,
    _child: Child,
}

/// The command that runs a file of `testing/interop/otlp`.
pub(super) fn python(file: &str) -> [PathBuf; 2] {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    assert!(root.join("target/interop/otlp/pins").exists(), "run testing/interop/otlp/setup");
    [root.join("target/interop/otlp/bin/python"), root.join("testing/interop/otlp").join(file)]
}

impl Collector {
    pub(super) async fn start(protocol: &str) -> Self {
        let [python, file] = python("collector.py");
        let mut command = Command::new(python);
        command.arg(file).arg(protocol).stdout(std::process::Stdio::piped()).kill_on_drop(true);
        let mut child = command.stderr(std::process::Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = in_time(lines.next_line()).await.unwrap().expect("the collector did not start");
        Self { url, spans: Vec::new(), lines, _child: child }
    }

    /// A shell whose servers export here, promptly, as `service`.
    pub(super) fn shell(&self, service: &str) -> Shell {
        Shell::new()
            .with("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
            .with("OTEL_EXPORTER_OTLP_TIMEOUT", "30000")
            .with("OTEL_SERVICE_NAME", service)
            .with("OTEL_BSP_SCHEDULE_DELAY", "20")
    }

    /// The first span that is `wanted`, once it has come.
    pub(super) async fn find(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(span) = self.spans.iter().find(|span| wanted(span)) {
                return span.clone();
            }
            let line = in_time(self.lines.next_line()).await.unwrap().unwrap();
            self.spans.push(serde_json::from_str(&line).unwrap());
        }
    }

    pub(super) async fn named(&mut self, name: &str) -> Value {
        self.find(|span| span["name"] == name).await
    }

    /// The service, kind and name of each span from the one under `root` down to `leaf`.
    pub(super) async fn path(&mut self, root: &str, mut leaf: Value) -> Vec<String> {
        let mut path = Vec::new();
        loop {
            let words = [&leaf["resource"]["service.name"], &leaf["kind"], &leaf["name"]];
            path.insert(0, words.map(|word| word.as_str().unwrap()).join(" "));
            if leaf["parent"] == root {
                return path;
            }
            assert_ne!(leaf["parent"], "", "{path:?}");
            let (trace, parent) = (leaf["trace"].take(), leaf["parent"].take());
            leaf = self.find(|span| span["trace"] == trace && span["id"] == parent).await;
        }
    }
}

/// The `traceparent` of a call that `span` makes.
pub(super) fn traceparent(span: &Value) -> String {
    format!("00-{}-{}-01", span["trace"].as_str().unwrap(), span["id"].as_str().unwrap())
}
