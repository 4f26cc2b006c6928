//! Starting the programs under `testing/interop/`, and reading what a child process prints.

use std::path::Path;
use std::process::Stdio;

use duta_types::{Binding, Version};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::call::shell::in_time;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    Python,
    Js,
    Rust,
}

/// One SDK, on one of its wires.
#[derive(Clone, Copy)]
pub(crate) struct Sdk {
    pub(crate) language: Language,
    /// The version that the SDK is written for. Those for 1.0 can convert to 0.3.
    pub(crate) release: Version,
    pub(crate) binding: Binding,
    pub(crate) version: Version,
}

impl Sdk {
    pub(crate) fn is_old(self) -> bool {
        self.release == Version::V0_3
    }

    /// Whether it is an SDK in `language`, converting to and from 0.3's proto.
    pub(crate) fn is_old_proto(self, language: Language) -> bool {
        self.language == language
            && self.version == Version::V0_3
            && self.binding != Binding::JsonRpc
    }

    /// The command that runs its `agent`, `caller` or `cards`.
    pub(crate) fn program(self, role: &str) -> Command {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let name = format!("{role}_{}", if self.is_old() { "v03" } else { "v1" });
        let (installed, program, argument) = match self.language {
            Language::Python => {
                let venv = root.join(format!("target/interop/python-{}", self.release));
                let script = root.join(format!("testing/interop/python/{name}.py"));
                (venv.join("pins"), venv.join("bin/python"), script)
            }
            Language::Js => {
                let script = root.join(format!("target/interop/js/{name}.js"));
                (script.clone(), "node".into(), script)
            }
            Language::Rust => {
                let binary = root.join("target/debug/duta-interop");
                (binary.clone(), binary, role.into())
            }
        };
        assert!(
            installed.exists(),
            "the official SDKs are not installed: run testing/interop/setup and testing/interop/rust/setup"
        );
        let mut command = Command::new(program);
        command.arg(argument);
        command
    }
}

/// A child process, which ends when this is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        // Through `eprintln`, so that it is shown only with a test that fails.
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                eprintln!("{line}");
            }
        });
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub(crate) async fn line(&mut self) -> Option<String> {
        in_time(self.lines.next_line()).await.unwrap()
    }

    /// The address that a server prints first.
    pub(crate) async fn url(&mut self) -> String {
        let line = self.line().await.expect("the server ended before it listened");
        let url = line.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:"));
        url.unwrap_or_else(|| panic!("no address in {line:?}")).to_owned()
    }
}
