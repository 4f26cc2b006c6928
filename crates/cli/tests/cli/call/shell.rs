//! Runs client commands in a folder and a home of their own, with no variables but a test's.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

/// Turns a hang into a failure. It is no target for speed.
pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("this hangs")
}

pub(crate) struct Shell {
    home: TempDir,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Shell {
    pub(crate) fn new() -> Self {
        let shell = Self { home: tempfile::tempdir().unwrap(), variables: Vec::new() };
        // Ends the search for a `.env` before it leaves this folder.
        shell.write(".env", "");
        shell.write("work/.keep", "");
        shell
    }

    /// A shell whose commands go to `agent`.
    pub(crate) fn of(agent: &str) -> Self {
        Self::new().with("A2ACLI_AGENT_CARD", agent)
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// A path under the home. Commands run in its folder `work`.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Whether any file in the default data directory has `text`.
    pub(crate) fn has_stored(&self, text: &str) -> bool {
        fn holds(path: &std::path::Path, text: &str) -> bool {
            match path.read_dir() {
                Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), text)),
                Err(_) => {
                    std::fs::read(path).is_ok_and(|it| String::from_utf8_lossy(&it).contains(text))
                }
            }
        }
        assert!(self.path("work/.duta").is_dir());
        holds(&self.path("work/.duta"), text)
    }

    /// `duta`, with the words of `line` as its arguments.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_duta"));
        command.args(shlex::split(line).unwrap()).current_dir(self.home.path().join("work"));
        command.env_clear().env("HOME", self.home.path()).envs(self.variables.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        command
    }

    pub(crate) async fn run(&self, line: &str) -> Ran {
        Ran::of(self.command(line).spawn().unwrap()).await
    }

    /// What a command that must succeed prints.
    pub(crate) async fn text(&self, line: &str) -> String {
        let ran = self.run(line).await;
        assert_eq!(ran.code, 0, "{line}: {ran:?}");
        ran.stdout
    }

    pub(crate) async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} -o json")).await).unwrap()
    }

    pub(crate) async fn json_lines(&self, line: &str) -> Vec<Value> {
        let text = self.text(&format!("{line} -o json --stream")).await;
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The exit code and the envelope's `error`.
    pub(crate) async fn error(&self, line: &str) -> (i32, Value) {
        let ran = self.run(&format!("{line} -o json")).await;
        let envelope = serde_json::from_str::<Value>(&ran.stdout);
        (ran.code, envelope.unwrap_or_else(|_| panic!("{line}: {ran:?}"))["error"].take())
    }
}

impl Ran {
    pub(crate) async fn of(child: tokio::process::Child) -> Self {
        let output = in_time(child.wait_with_output()).await.unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// The user's side of a terminal.
pub(crate) struct Screen(File);

impl Screen {
    /// With the side that a command is given.
    pub(crate) fn open() -> (Self, File) {
        let screen =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
        let name = ptsname(&screen, []).unwrap().into_string().unwrap();
        (Self(screen.into()), File::options().read(true).write(true).open(name).unwrap())
    }

    pub(crate) fn enter(&self, line: &str) {
        writeln!(&self.0, "{line}").unwrap();
    }

    pub(crate) async fn shows(&self, text: &'static str) {
        let mut screen = self.0.try_clone().unwrap();
        let watching = tokio::task::spawn_blocking(move || {
            let (mut shown, mut byte) = (Vec::new(), [0]);
            while !shown.ends_with(text.as_bytes()) {
                let read = screen.read_exact(&mut byte);
                assert!(read.is_ok(), "{}", String::from_utf8_lossy(&shown));
                shown.extend(byte);
            }
        });
        in_time(watching).await.unwrap();
    }
}
