//! A program that the operator named, and what any child of Duta's starts with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};

const INHERITED: [&str; 3] = ["PATH", "HOME", "LANG"];
const MAX_LOG_LINE: u64 = 4096;
const LOG_LINES_A_SECOND: u32 = 1000;

/// A program, and how to start it.
pub struct Program {
    /// Its full path.
    pub path: PathBuf,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// Its working directory.
    pub directory: PathBuf,
    /// Variables beside `PATH`, `HOME`, `LANG` and Duta's own.
    pub environment: BTreeMap<String, String>,
}

impl Program {
    /// With three pipes, in a process group of its own.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command
            .args(&self.arguments)
            .current_dir(&self.directory)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(&self.environment)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        command
    }
}

/// Each line is quoted, so that a command which repeats its input cannot forge lines of the log.
pub(crate) async fn log(stderr: ChildStderr) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    let (mut since, mut lines) = (Instant::now(), 0);
    while let Ok(1..) = (&mut stderr).take(MAX_LOG_LINE).read_until(b'\n', &mut line).await {
        if since.elapsed() >= Duration::from_secs(1) {
            (since, lines) = (Instant::now(), 0);
        }
        lines += 1;
        if lines <= LOG_LINES_A_SECOND {
            tracing::info!("stderr: {:?}", String::from_utf8_lossy(line.trim_ascii_end()));
        } else if lines == LOG_LINES_A_SECOND + 1 {
            tracing::warn!(
                "stderr has over {LOG_LINES_A_SECOND} lines a second; the rest are dropped"
            );
        }
        line.clear();
        // One read can hold thousands of lines, so reads alone would seldom let other tasks run.
        tokio::task::coop::consume_budget().await;
    }
}
